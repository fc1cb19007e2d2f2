"""Open the angles of the boundary that a stretched metric closes.

Where a thin front passes a corner, the corner's ridges all run across the front, and in the metric they are
nearly parallel. No cell between them can be good, so the long sizes are capped there.
"""

import math

import numpy as np

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add_scaled, contains, dot, scale, sub, widen
from planish.domain.working import FIXED, METRIC, ON_CURVE, Tables, WorkingMesh
from planish.metric.corrections.caps import NOTHING, impose_caps
from planish.metric.fronts import graph_of
from planish.numerics.tensors import add_outer, squared_length, times
from planish.numerics.vectors import distance
from planish.topology.elements import rank_of, wing_of
from planish.topology.stars import row_at, star

# As chords. An angle below the first is opened to the second, or to what it is in space if that is less.
NARROW, OPENED = (2 * math.sin(math.radians(degrees) / 2) for degrees in (14, 22))
GROWTH = 1.5  # see `impose_caps`; steep, as the cells that an opening costs go with its inverse cube


@device_function
def _direction(metric: Row, way: Row, side: Row) -> Row:
    """The part of a way that is square to a side, which may be zero, with unit length."""
    way = add_scaled(way, side, -dot(way, times(metric, side)) / max(squared_length(metric, side), 1e-300))
    return scale(way, 1.0 / math.sqrt(max(squared_length(metric, way), 1e-300)))


@device_function
def _opening(metric: Row, first: Row, second: Row, side: Row, most: float, cap: Row) -> Row:
    """Add to a cap what opens the angle between two ways from a side."""
    gap = sub(_direction(metric, first, side), _direction(metric, second, side))
    square = squared_length(metric, gap)
    if not 0.0 < square < NARROW * NARROW:
        return cap
    wanted = min(OPENED, distance(_direction(None, first, side), _direction(None, second, side)))
    return add_outer(cap, times(metric, gap), min(wanted * wanted / square, most * most) / square)


@device_function
def _open_at(mesh: Tables, vertex: int, other: int, most: float, cap: Row) -> Row:
    """Between each two facets at the ridge to `other`; or each two lines, if that is the vertex itself."""
    rank, point, places = 1 + (other != vertex), mesh.points[vertex], star(mesh.stars, vertex)
    for place in places:
        row = widen(row_at(mesh.stars, place))
        for earlier in range(places.start, place if rank_of(row) == rank and contains(row, other) else 0):
            rival = widen(row_at(mesh.stars, earlier))
            if rank_of(rival) == rank and contains(rival, other):
                first = sub(mesh.points[wing_of(row, vertex, other)], point)
                second = sub(mesh.points[wing_of(rival, vertex, other)], point)
                cap = _opening(mesh.metric[vertex], first, second, sub(mesh.points[other], point), most, cap)
    return cap


@kernel
def _find_caps(vertex: int, mesh: Tables, most: float, caps: Table, found: Table) -> None:
    cap = nothing = scale(mesh.metric[vertex][:-1], NOTHING)
    if mesh.classification[vertex] == FIXED:
        cap = _open_at(mesh, vertex, vertex, most, cap)
    in_volume = len(mesh.stars.elements[0]) == 4
    for place in (
        star(mesh.stars, vertex) if in_volume and mesh.classification[vertex] <= ON_CURVE else range(0)
    ):
        row = widen(row_at(mesh.stars, place))
        if rank_of(row) == 1:
            cap = _open_at(mesh, vertex, row[0] + row[1] - vertex, most, cap)
    caps[vertex] = cap
    if cap != nothing:
        found[0] = 1


def open_angles(work: WorkingMesh, most: float, min_size: float) -> bool:
    """Change the working metric in place, and say whether there was any need.

    No angle grows by more than the factor `most`, and `min_size` overrules it all.
    """
    device, rows, found = work.device, work[METRIC][: work.vertex_count], work.device.zeros(1, np.uint8)
    caps = device.empty((len(rows), rows.shape[1] - 1), np.float64)
    device.run(_find_caps, len(rows), work.tables, most, caps, found)
    return bool(device.fetch(found)[0]) and impose_caps(device, caps, rows, min_size, graph_of(work), GROWTH)
