"""Tell stretching that was meant from noise, for the verbs that are given no metric.

A vertex's *extent* is the mean of e eᵀ over the edges of its cells. Flat cells barely show in it, so slivers
and jitter leave it nearly round, while a boundary layer flattens it as much as its cells. Stretching counts
as meant where several neighbours have only poor cells, and extents that are flat in the same way. From those
cores it is followed outwards for as long as it stays clear.

Geometry stretches cells too, and that is not meant. A narrow gap makes no cores. Long thin facets leave a
shallow sheath of needles, so needles, and triangles on a curved surface, are meant only where all their
neighbours are alike. And a surface most of whose stretched vertices are on folds is a CAD tessellation, in
which nothing is meant.
"""

import math

import numpy as np

from planish.compute import Device, Table, device_function, kernel
from planish.compute.primitives import Row, add, dot, filled, scale, sub, take
from planish.compute.rows import select_between
from planish.domain.input import InputMesh
from planish.domain.scoring import worst_shape
from planish.memory import Array
from planish.metric.layers import is_column, two_shortest
from planish.metric.packing import row_width
from planish.metric.prediction import UNIT_CELL
from planish.numerics.ellipsoids import greatest, inverse, least
from planish.numerics.frames import extent_of, normal_extent
from planish.numerics.simplex import FLAT, measure, shape, spokes_to
from planish.numerics.spectral import eigen
from planish.numerics.tensors import as_metric, diagonal, trace
from planish.numerics.vectors import distance, norm, perpendicular, unit
from planish.topology.elements import ABSENT, facet_ends, is_cell
from planish.topology.location import Background
from planish.topology.stars import Stars, first_at_edge, others_at, star

STRETCHING_KEPT = "stretching that looks meant was kept; the metric 'isotropic' asks for regular cells"

POOR_QUALITY = 0.55  # a mean ratio; a right triangle of 3:1 is just below
CORE_STRETCH = 3.5
BOUNDARY_STRETCH = 20.0  # of a core on the boundary, where a layer may be one cell thick
CLEAR_STRETCH = 2.5  # a grid of squares or cubes that are cut along a diagonal has 1.7 or 2
ALIKE = 0.15  # the squared difference of two extents of unit trace
RINGS = 6  # how far stretching is followed from a core
SLAB = 2.5  # the middle axis of an extent over the least; a tetrahedron that is less flat is a needle
LEAST_BEND = 1e-3  # radians between two triangles, above what single precision leaves in a plane
FOLDED = 0.3  # see `_bending`: strips give about 1, and the crumples of a stretched mesh mostly cancel

# Each state up to CORE needs neighbours that are alike and in the state before. Ring k is CORE + k.
PLAIN, ON_FOLD, CANDIDATE, SUPPORTED, CORE = range(5)


@device_function
def _has_only_poor_cells(mesh: Background, vertex: int) -> bool:
    """Nearly every vertex of a plain mesh is cleared by its first or second cell."""
    poor = False
    for place in star(mesh.stars, vertex):
        rest = others_at(mesh.stars, place)
        if is_cell(rest):
            spokes = spokes_to(mesh.points[vertex], take(mesh.points, rest))
            poor = 0.0 < shape(spokes, None) < POOR_QUALITY ** (0.5 * len(rest))
            if not poor:
                break
    return poor


@kernel
def _screen(vertex: int, mesh: Background, states: Table, reached: Table) -> None:
    states[vertex] = PLAIN
    if _has_only_poor_cells(mesh, vertex):
        states[vertex] = reached[0] = CANDIDATE


@device_function
def _is_stretched(extent: Row, stretch: float) -> bool:
    values, _ = eigen(extent)
    return greatest(values) > stretch * stretch * least(values)


@device_function
def _on_boundary(stars: Stars, vertex: int) -> bool:
    found = False
    for place in star(stars, vertex):
        found |= not is_cell(others_at(stars, place))
    return found


@device_function
def _bending(mesh: Background, vertex: int) -> tuple[bool, bool]:
    """Whether a surface bends at a vertex; and whether one way, about the long edges, as a fillet does.

    In such a fold the gradient of the area is about the length of those edges times the angle of the bend.
    """
    point = mesh.points[vertex]
    normal = gradient = filled(point, 0.0)
    longest = bend = 0.0
    for place in star(mesh.stars, vertex) if len(mesh.stars.elements[0]) == len(point) else range(0):
        rest = others_at(mesh.stars, place)
        if is_cell(rest):
            a, b = sub(mesh.points[rest[0]], point), sub(mesh.points[rest[1]], point)
            own = unit(perpendicular(a, b))
            normal = own if longest == 0.0 else normal
            bend = max(bend, min(distance(own, normal), norm(add(own, normal))))
            gradient, longest = add(gradient, perpendicular(own, sub(b, a))), max(longest, norm(a), norm(b))
    return bend > LEAST_BEND, bend > LEAST_BEND and 0.5 * norm(gradient) > FOLDED * longest * bend


@device_function
def _spans_gap(mesh: Background, vertex: int) -> bool:
    """Whether the shortest edge of a vertex on the boundary runs along it, or across to another side."""
    nearest, second = two_shortest(mesh, vertex)
    if not _on_boundary(mesh.stars, nearest):
        return False
    a, b = sub(mesh.points[nearest], mesh.points[vertex]), sub(mesh.points[second], mesh.points[vertex])
    along = first_at_edge(mesh.stars, vertex, nearest, 2, len(mesh.stars.elements[0]) - 1) != ABSENT
    return along or (_has_only_poor_cells(mesh, nearest) and not is_column(a, b))


@kernel
def _measure(
    vertex: int, mesh: Background, states: Table, lowest: int, sound: int, extents: Table, sizes: Table
) -> None:
    """The extent and the mean cell size of the vertices whose state is at least `lowest`.

    Unless the mesh is `sound`, no vertex on the boundary stays a candidate.
    """
    if states[vertex] >= lowest:
        point = mesh.points[vertex]
        extent, size, cells, along_boundary = diagonal(point, 0.0), 0.0, 0, 0.0
        for place in star(mesh.stars, vertex):
            rest = others_at(mesh.stars, place)
            if is_cell(rest):
                spokes = spokes_to(point, take(mesh.points, rest))
                extent = add(extent, add(extent_of(spokes), normal_extent(spokes)))
                size, cells = size + measure(spokes, None), cells + 1
            else:
                along_boundary = max(along_boundary, distance(point, mesh.points[facet_ends(rest)[0]]))
        extents[vertex], sizes[vertex] = scale(extent, 1.0 / max(cells, 1)), size / max(cells, 1)
        if states[vertex] == CANDIDATE:
            # One ring of cells along a boundary is also what moving that boundary leaves behind.
            lying = sound and 16.0 * along_boundary * along_boundary > trace(extents[vertex])
            stretch = CORE_STRETCH if along_boundary == 0.0 else (BOUNDARY_STRETCH if lying else math.inf)
            if not _is_stretched(extent, stretch) or (along_boundary > 0.0 and _spans_gap(mesh, vertex)):
                states[vertex] = PLAIN
            elif along_boundary == 0.0 and _bending(mesh, vertex)[1]:
                states[vertex] = ON_FOLD


@device_function
def _alike(a: Row, b: Row) -> bool:
    gap = sub(scale(a, 1.0 / trace(a)), scale(b, 1.0 / trace(b)))
    return dot(gap, gap) < ALIKE


@device_function
def _is_needle(extent: Row) -> bool:
    values, _ = eigen(extent)
    middle = dot(values, filled(values, 1.0)) - greatest(values) - least(values)
    return middle < SLAB * SLAB * least(values) or middle * middle < greatest(values) * least(values)


@kernel
def _promote(
    vertex: int, mesh: Background, states: Table, state: int, extents: Table, reached: Table
) -> None:
    """A vertex needs as many neighbours as a single layer gives it: two in 2D, and three in 3D."""
    if states[vertex] != state:
        return
    stars, first, second, enough = mesh.stars, ABSENT, ABSENT, False
    needs_all = _is_needle(extents[vertex]) if len(stars.elements[0]) == 4 else _bending(mesh, vertex)[0]
    if needs_all and _on_boundary(stars, vertex):
        return
    for place in star(stars, vertex):
        rest = others_at(stars, place)
        for other in rest:
            if not is_cell(rest) or (other == first) | (other == second):
                continue
            if states[other] >= state and _alike(extents[vertex], extents[other]):
                enough |= (first if len(rest) == 2 else second) != ABSENT
                first, second = other, first
            elif needs_all and not (
                _on_boundary(stars, other) if len(rest) == 3 else states[other] == ON_FOLD
            ):
                return
    if enough:
        states[vertex] = reached[0] = state + 1


@kernel
def _follow(vertex: int, stars: Stars, states: Table, extents: Table, ring: int) -> None:
    if states[vertex] < CORE:
        beside = False
        for place in star(stars, vertex):
            for other in others_at(stars, place):
                beside |= other != ABSENT and CORE <= states[other] < CORE + ring
        if beside and _is_stretched(extents[vertex], CLEAR_STRETCH):
            states[vertex] = CORE + ring


@kernel
def _write_rows(
    vertex: int, mesh: Background, states: Table, extents: Table, sizes: Table, unit_cell: float, rows: Table
) -> None:
    if states[vertex] >= CORE and sizes[vertex] > 0.0:
        rows[vertex] = as_metric(inverse(extents[vertex]))
    else:
        density = unit_cell / sizes[vertex] if sizes[vertex] > 0.0 else 1.0
        value = density ** (2.0 / (len(mesh.stars.elements[0]) - 1))
        rows[vertex] = as_metric(diagonal(mesh.points[vertex], value))


def _count(device: Device, states: Array, state: int) -> int:
    return len(select_between(device, states, state, state))


def deliberate_stretching(input_mesh: InputMesh) -> Array | None:
    """Metric rows that keep the stretching that was meant, or None if there is none.

    Elsewhere the rows are multiples of the identity, for the mean size of the vertex's cells. Tensors alone
    do not keep a thin layer on a curved boundary: see `layers`.
    """
    device, mesh = input_mesh.device, input_mesh.background
    count, dimension = mesh.points.shape
    states, reached = device.empty(count, np.uint8), device.zeros(1, np.uint8)
    device.run(_screen, count, mesh, states, reached)
    if device.fetch(reached)[0] != CANDIDATE:
        return None
    rows = device.empty((count, row_width(dimension)), np.float64)
    extents, sizes = device.empty((count, rows.shape[1] - 1), np.float64), device.empty(count, np.float64)
    sound = worst_shape(input_mesh, None) > FLAT
    device.run(_measure, count, mesh, states, CANDIDATE, sound, extents, sizes)
    if input_mesh.is_surface and _count(device, states, ON_FOLD) > _count(device, states, CANDIDATE):
        return None
    for state in (CANDIDATE, SUPPORTED):
        device.run(_promote, count, mesh, states, state, extents, reached)
    if device.fetch(reached)[0] != CORE:
        return None
    device.run(_measure, count, mesh, states, PLAIN, sound, extents, sizes)
    for ring in range(1, RINGS + 1):
        device.run(_follow, count, mesh.stars, states, extents, ring)
    unit_cell = UNIT_CELL[mesh.stars.elements.shape[1]]
    device.run(_write_rows, count, mesh, states, extents, sizes, unit_cell, rows)
    return rows
