"""Tell stretching that was meant from noise, for the verbs that are given no metric.

A vertex's *extent* is the mean of e eᵀ over the edges of its cells. Flat cells barely show in it, so slivers
and jitter leave it nearly round, while a boundary layer flattens it as much as its cells. Stretching counts
as meant where several neighbours have only poor cells, and extents that are flat in the same way. From those
cores it is followed outwards for as long as it stays clear.
"""

import math

import numpy as np

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add, dot, scale, sub, take
from planish.domain.input import InputMesh
from planish.domain.scoring import worst_shape
from planish.memory import Array
from planish.metric.packing import row_width
from planish.metric.prediction import UNIT_CELL
from planish.numerics.ellipsoids import greatest, inverse, least
from planish.numerics.frames import extent_of, normal_extent
from planish.numerics.simplex import FLAT, measure, shape, spokes_to
from planish.numerics.spectral import eigen
from planish.numerics.tensors import as_metric, diagonal, trace
from planish.numerics.vectors import distance
from planish.topology.elements import ABSENT, facet_ends, is_cell
from planish.topology.location import Background
from planish.topology.stars import Stars, others_at, star

STRETCHING_KEPT = "stretching that looks meant was kept; the metric 'isotropic' asks for regular cells"

POOR_QUALITY = 0.55  # a mean ratio; a right triangle of 3:1 is just below
CORE_STRETCH = 3.5
BOUNDARY_STRETCH = 20.0  # of a core on the boundary, where a layer may be one cell thick
CLEAR_STRETCH = 2.5  # a grid of squares or cubes that are cut along a diagonal has 1.7 or 2
ALIKE = 0.15  # the squared difference of two extents of unit trace
RINGS = 6  # how far stretching is followed from a core

# Each state up to CORE needs neighbours that are alike and in the state before. Ring k is CORE + k.
PLAIN, CANDIDATE, SUPPORTED, CORE = range(4)


@kernel
def _screen(vertex: int, mesh: Background, states: Table, reached: Table) -> None:
    """Nearly every vertex of a plain mesh is cleared by its first or second cell."""
    states[vertex], poor = PLAIN, False
    for place in star(mesh.stars, vertex):
        rest = others_at(mesh.stars, place)
        if is_cell(rest):
            spokes = spokes_to(mesh.points[vertex], take(mesh.points, rest))
            poor = 0.0 < shape(spokes, None) < POOR_QUALITY ** (0.5 * len(rest))
            if not poor:
                return
    if poor:
        states[vertex] = reached[0] = CANDIDATE


@device_function
def _is_stretched(extent: Row, stretch: float) -> bool:
    values, _ = eigen(extent)
    return greatest(values) > stretch * stretch * least(values)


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
            states[vertex] = CANDIDATE if _is_stretched(extent, stretch) else PLAIN


@device_function
def _alike(a: Row, b: Row) -> bool:
    gap = sub(scale(a, 1.0 / trace(a)), scale(b, 1.0 / trace(b)))
    return dot(gap, gap) < ALIKE


@kernel
def _promote(vertex: int, stars: Stars, states: Table, state: int, extents: Table, reached: Table) -> None:
    """A vertex needs as many neighbours as a single layer gives it: two in 2D, and three in 3D."""
    if states[vertex] == state:
        first = second = ABSENT
        for place in star(stars, vertex):
            rest = others_at(stars, place)
            for other in rest:
                new = is_cell(rest) and other != first and other != second
                if new and states[other] >= state and _alike(extents[vertex], extents[other]):
                    if (first if len(rest) == 2 else second) != ABSENT:
                        states[vertex] = reached[0] = state + 1
                        return
                    first, second = other, first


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
    vertex: int, mesh: Background, states: Table, extents: Table, sizes: Table, unit: float, rows: Table
) -> None:
    if states[vertex] >= CORE and sizes[vertex] > 0.0:
        rows[vertex] = as_metric(inverse(extents[vertex]))
    else:
        density = unit / sizes[vertex] if sizes[vertex] > 0.0 else 1.0
        value = density ** (2.0 / (len(mesh.stars.elements[0]) - 1))
        rows[vertex] = as_metric(diagonal(mesh.points[vertex], value))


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
    for state in (CANDIDATE, SUPPORTED):
        device.run(_promote, count, mesh.stars, states, state, extents, reached)
    if device.fetch(reached)[0] != CORE:
        return None
    device.run(_measure, count, mesh, states, PLAIN, sound, extents, sizes)
    for ring in range(1, RINGS + 1):
        device.run(_follow, count, mesh.stars, states, extents, ring)
    unit = UNIT_CELL[mesh.stars.elements.shape[1]]
    device.run(_write_rows, count, mesh, states, extents, sizes, unit, rows)
    return rows
