"""Put the facets of a level set's interface astride their patches, so that each side keeps its size.

Flat facets whose corners are on a ball of radius R lose 3h²/8R² of it. So the corners get offsets from the
patches, which make up for what their facets cut off. The patches stay on the level.
"""

import math

import numpy as np

from planish.compute import Table, device_function, kernel, select
from planish.compute.primitives import Row, add_scaled, dot, scale, sub, widen
from planish.domain.working import Tables, WorkingMesh, metric_at
from planish.geometry.checks import centre_on_surface, on_surface, patch_at
from planish.geometry.projection import Geometry, patch_of, project
from planish.memory import Array
from planish.numerics.tensors import squared_length
from planish.numerics.vectors import perpendicular
from planish.topology.elements import ABSENT, facet_ends, present
from planish.topology.orbits import is_periodic
from planish.topology.stars import element_at, others_at, row_at, star

MOST_LENGTH = 0.15  # of an offset in the metric. A longer one would spoil a layer, and is not made

ELSEWHERE, ON_LEVEL, ON_CHORDS = range(3)  # the last is a curved face whose corners stay on it


@device_function
def mean_sag(points: Table, geometry: Geometry, facet: int, row: Row) -> Row:
    """The way to its patches from a facet without offsets, by a rule that is exact for a parabola."""
    centre = centre_on_surface(points, geometry, row)
    sag = sub(project(geometry, patch_of(geometry, facet), centre, centre).point, centre)
    return scale(sag, 2.0 / 3.0 if len(centre) == 2 else 0.75)


@kernel
def measure_offsets(vertex: int, mesh: Tables, own: Table, geometry: Geometry, straddled: Table) -> None:
    """`own` is a classification, in which held vertices may still be on their faces."""
    point = mesh.points[vertex]
    if own[vertex] == len(point) - 1:
        patch = patch_at(mesh.stars, geometry, vertex, len(point) - 1)
        if geometry.ranks[patch] and straddled[patch]:
            geometry.offsets[vertex] = sub(point, project(geometry, patch, point, point).point)


@kernel
def _find_kinds(vertex: int, mesh: Tables, geometry: Geometry, straddled: Table, kinds: Table) -> None:
    space, kind = len(mesh.points[0]), ELSEWHERE
    for place in star(mesh.stars, vertex) if mesh.classification[vertex] < space else range(0):
        if present(row_at(mesh.stars, place)) == space:
            patch = patch_of(geometry, element_at(mesh.stars, place))
            if geometry.ranks[patch]:
                kind = max(kind, ON_LEVEL if straddled[patch] else ON_CHORDS)
    kinds[vertex] = kind


@kernel
def _mark_free(vertex: int, mesh: Tables, pending: Table, kinds: Table, free: Table) -> None:
    """Next to another curved face, as in a coating, the sags of the two cancel as they are."""
    sliding = mesh.classification[vertex] == len(mesh.points[0]) - 1 and not pending[vertex]
    found = kinds[vertex] == ON_LEVEL and sliding and not is_periodic(mesh.periodic, vertex)
    for place in star(mesh.stars, vertex) if found else range(0):
        for other in others_at(mesh.stars, place):
            if other != ABSENT and kinds[other] == ON_CHORDS:
                found = False
    free[vertex] = found


def free_to_straddle(work: WorkingMesh, geometry: Geometry, straddled: Array) -> tuple[Array, Array]:
    """The vertices that may leave their patches, and a flag for each of the mesh's."""
    device, count = work.device, work.vertex_count
    kinds, free = (device.empty(count, np.uint8) for _ in range(2))
    device.run(_find_kinds, count, work.tables, geometry, straddled, kinds)
    device.run(_mark_free, count, work.tables, geometry.pending, kinds, free)
    return select(device, free), free


@device_function
def _is_short(metric: Row, way: Row) -> bool:
    if metric is None:
        return True
    return squared_length(metric, way) <= MOST_LENGTH * MOST_LENGTH


@kernel
def find_straddling(
    i: int, vertices: Table, mesh: Tables, geometry: Geometry, free: Table, targets: Table
) -> None:
    """The size between a facet and its patches is shared out among its free corners."""
    vertex, space = widen(vertices[i]), len(mesh.points[0])
    foot = on_surface(mesh.points, geometry, vertex)
    frame = project(geometry, patch_at(mesh.stars, geometry, vertex, space - 1), foot, foot)
    normal, lost, rate = perpendicular(frame.along, frame.across), 0.0, 0.0
    for place in star(mesh.stars, vertex):
        row = widen(row_at(mesh.stars, place))
        if present(row) == space:
            a, b = facet_ends(others_at(mesh.stars, place))
            area = perpendicular(
                sub(on_surface(mesh.points, geometry, a), foot),
                sub(on_surface(mesh.points, geometry, b), foot),
            )
            sag, sharing = mean_sag(mesh.points, geometry, element_at(mesh.stars, place), row), 0
            for corner in row[:-1]:
                sag = add_scaled(sag, geometry.offsets[corner], 0.0 if free[corner] else -1.0 / space)
                sharing += free[corner]
            lost += dot(sag, area) * math.copysign(1.0, dot(area, normal)) / sharing
            rate += abs(dot(area, normal)) / space
    most = geometry.tolerances[frame.patch]
    offset = scale(normal, min(max(lost / rate, -most), most) if rate > 0.0 else 0.0)
    targets[i] = add_scaled(foot, offset, 1.0 if _is_short(metric_at(mesh.metric, vertex), offset) else 0.0)
