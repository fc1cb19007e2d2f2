"""Bring vertices onto the geometry, as far as their cells allow. What is left is tried again later."""

from planish.compute import Table, kernel
from planish.compute.primitives import add, add_scaled, sub, widen
from planish.domain.working import FIXED, Tables, metric_at, worst_shape_at
from planish.geometry.checks import folds, on_surface, patch_at
from planish.geometry.projection import Geometry, project
from planish.numerics.simplex import FLAT

KEEP = 0.3  # of the worst shape round a vertex, in one step
HALVINGS = 5
UNFOLDED = 0.2  # a cosine


@kernel
def find_targets(
    i: int, vertices: Table, mesh: Tables, geometry: Geometry, keep_offset: int, targets: Table
) -> None:
    """Only vertices that are still pending afterwards have a target."""
    vertex = widen(vertices[i])
    classification, point, offset = (
        widen(mesh.classification[vertex]),
        mesh.points[vertex],
        geometry.offsets[vertex],
    )
    geometry.pending[vertex] &= FIXED < classification < len(point)
    targets[i] = point
    if geometry.pending[vertex]:
        patch = patch_at(mesh.stars, geometry, vertex, classification)
        if geometry.ranks[patch]:
            near = on_surface(mesh.points, geometry, vertex)
            foot = project(geometry, patch, near, near).point
            geometry.offsets[vertex], targets[i] = sub(point, foot), add_scaled(foot, offset, keep_offset)
        else:
            geometry.pending[vertex] = keep_offset


@kernel
def approach(
    i: int, vertices: Table, mesh: Tables, geometry: Geometry, targets: Table, least: float, moved: Table
) -> None:
    """No shape is taken below `least`, unless it is there already."""
    vertex = widen(vertices[i])
    if not geometry.pending[vertex]:
        return
    here, own, bar = mesh.points[vertex], metric_at(mesh.metric, vertex), 0.0
    for halving in range(-1, HALVINGS):
        point = (
            here if halving < 0 else add_scaled(targets[i], sub(here, targets[i]), 1.0 - 1.0 / (1 << halving))
        )
        worst = worst_shape_at(mesh, vertex, point, own)
        if halving < 0:
            bar = max(KEEP * worst, min(worst, least), 10.0 * FLAT)
        elif worst >= bar and not folds(mesh, vertex, point, UNFOLDED):
            mesh.points[vertex], geometry.offsets[vertex] = (
                point,
                add(geometry.offsets[vertex], sub(point, here)),
            )
            geometry.pending[vertex], moved[vertex] = halving > 0, 2
            return
