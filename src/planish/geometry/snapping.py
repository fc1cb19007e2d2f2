"""Bring vertices onto the geometry, as far as their cells allow. What is left is tried again later."""

from planish.compute import Table, kernel
from planish.compute.primitives import add, add_scaled, sub, widen
from planish.domain.working import PINNED, Tables, metric_at, worst_shape_at
from planish.geometry.checks import folds, home_patch, on_surface
from planish.geometry.projection import Skin, project
from planish.numerics.simplex import FLAT

KEEP = 0.3  # of the worst shape round a vertex, in one step
HALVINGS = 5
UNFOLDED = 0.2  # a cosine


@kernel
def find_targets(i: int, vertices: Table, mesh: Tables, skin: Skin, keep_offset: int, targets: Table) -> None:
    """Only vertices that are still pending afterwards have a target."""
    vertex = widen(vertices[i])
    freedom, point, offset = widen(mesh.freedom[vertex]), mesh.points[vertex], skin.offsets[vertex]
    skin.pending[vertex] &= PINNED < freedom < len(point)
    targets[i] = point
    if skin.pending[vertex]:
        patch = home_patch(mesh.stars, skin, vertex, freedom)
        if skin.ranks[patch]:
            near = on_surface(mesh.points, skin, vertex)
            foot = project(skin, patch, near, near).point
            skin.offsets[vertex], targets[i] = sub(point, foot), add_scaled(foot, offset, keep_offset)
        else:
            skin.pending[vertex] = keep_offset


@kernel
def approach(
    i: int, vertices: Table, mesh: Tables, skin: Skin, targets: Table, least: float, moved: Table
) -> None:
    """No shape is taken below `least`, unless it is there already."""
    vertex = widen(vertices[i])
    if not skin.pending[vertex]:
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
            mesh.points[vertex], skin.offsets[vertex] = point, add(skin.offsets[vertex], sub(point, here))
            skin.pending[vertex], moved[vertex] = halving > 0, 2
            return
