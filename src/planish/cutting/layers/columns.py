"""Find the columns of short edges that stand on a wall, and hold their thin rows."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from planish.compute import Table, device_function, kernel, reduce
from planish.compute.primitives import Row, atomic_min, dot, filled, scale, sub, widen
from planish.compute.rows import select_between
from planish.cutting.tuning import LEAST_ASPECT, ON_WALL, THIN_ROW, UP_COLUMN
from planish.domain.attributes import AVERAGED, INHERITED, VERTICES, Attribute
from planish.domain.constraints import CONSTRAINTS, LAYER
from planish.domain.input import InputMesh
from planish.domain.invariants import FIRST_POINTS
from planish.domain.working import FIXED, WorkingMesh
from planish.memory import Array
from planish.metric.layers import is_far_too_thin, two_shortest
from planish.metric.prediction import UNIT_CELL
from planish.numerics.vectors import distance, norm, perpendicular, unit
from planish.topology.elements import ABSENT, facet_ends, is_cell, present
from planish.topology.location import Background
from planish.topology.stars import others_at, star

# The foot of a vertex's column, or ABSENT; and its row, which is negative behind a wall with two sides.
SEATS = Attribute("seat in a column", VERTICES, np.int32, INHERITED)
IS_THIN = Attribute("in a thin row", VERTICES, np.float64, AVERAGED)  # or on an edge that ends in one
RELEASED = Attribute("classification without the hold", VERTICES, np.uint8, FIXED)

MOST_ROWS = 255
# The least claim on a vertex wins: that of an outer wall, and then that of the nearest foot.
FOOT_BITS, UNCLAIMED = 32, 1 << 62


@device_function
def _wall_at(mesh: Background, vertex: int) -> tuple[Row, float]:
    """The normal of the widest facet at a vertex, and its width."""
    point, widest = mesh.points[vertex], 0.0
    normal = filled(point, 0.0)
    for place in star(mesh.stars, vertex):
        rest = others_at(mesh.stars, place)
        if present(rest) == len(point) - 1:
            ends = facet_ends(rest)
            a, b = sub(mesh.points[ends[0]], point), sub(mesh.points[ends[1]], point)
            own = perpendicular(a, b)
            width = norm(own) / (max(norm(a), norm(b), distance(a, b)) if len(point) == 3 else 1.0)
            if width > widest:
                normal, widest = unit(own), width
    return normal, widest


@device_function
def _step(mesh: Background, vertex: int, way: Row, cosine: float, longest: float) -> int:
    """The nearest neighbour in a cone round a unit vector, or ABSENT."""
    found = widen(ABSENT)
    for place in star(mesh.stars, vertex):
        for other in others_at(mesh.stars, place):
            if other != ABSENT:
                edge = sub(mesh.points[other], mesh.points[vertex])
                if norm(edge) < longest and dot(edge, way) > cosine * norm(edge):
                    found, longest = widen(other), norm(edge)
    return found


@kernel
def _claim(foot: int, mesh: Background, claims: Table) -> None:
    normal, width = _wall_at(mesh, foot)
    if not width:
        return
    front = _step(mesh, foot, normal, ON_WALL, width / LEAST_ASPECT)
    back = _step(mesh, foot, scale(normal, -1.0), ON_WALL, width / LEAST_ASPECT)
    rank = 2 * (MOST_ROWS + 1) * (min(front, back) != ABSENT)
    for behind in range(2):
        below, vertex, row = widen(foot), min(front, back) if behind else max(front, back), 1
        if vertex != ABSENT:
            atomic_min(claims, foot, rank << FOOT_BITS | foot)
        while vertex != ABSENT and row <= MOST_ROWS:
            atomic_min(claims, vertex, (rank + 2 * row + behind) << FOOT_BITS | foot)
            way = unit(sub(mesh.points[vertex], mesh.points[below]))
            below, vertex, row = vertex, _step(mesh, vertex, way, UP_COLUMN, width), row + 1


@kernel
def _seat(vertex: int, claims: Table, seats: Table) -> None:
    claim = claims[vertex]
    row = (claim >> FOOT_BITS + 1 & MOST_ROWS) * (1 - 2 * (claim >> FOOT_BITS & 1))
    seats[vertex] = ABSENT if claim == UNCLAIMED else claim & (1 << FOOT_BITS) - 1, row


@device_function
def _kink_at(mesh: Background, seats: Table, foot: int) -> float:
    """How far the feet next to this one are from the plane of a facet at it."""
    normal, kink = _wall_at(mesh, foot)[0], 0.0
    for place in star(mesh.stars, foot):
        rest = others_at(mesh.stars, place)
        for other in rest:
            if other != ABSENT and not is_cell(rest) and seats[other][0] == other:
                kink = max(kink, abs(dot(sub(mesh.points[other], mesh.points[foot]), normal)))
    return kink


@kernel
def _measure_kinks(foot: int, mesh: Background, seats: Table, kinks: Table) -> None:
    """The greatest of the neighbours', as a foot in the middle of a flat facet has none of its own."""
    kink = 0.0
    for place in star(mesh.stars, foot) if seats[foot][0] == foot else range(0):
        rest = others_at(mesh.stars, place)
        for other in rest:
            if other != ABSENT and not is_cell(rest) and seats[other][0] == other:
                kink = max(kink, _kink_at(mesh, seats, widen(other)))
    kinks[foot] = kink


@kernel
def _mark_thin(vertex: int, mesh: Background, rows: Table, unit: float, columns: Row, thin: Table) -> None:
    """An earlier cut may have left vertices among the thin rows that are in no column."""
    (seats, kinks), found = columns, is_far_too_thin(mesh, vertex, rows[vertex], unit)
    if seats[vertex][0] != ABSENT:
        height = distance(mesh.points[vertex], mesh.points[two_shortest(mesh, vertex)[0]])
        found |= height < THIN_ROW * kinks[seats[vertex][0]]
    thin[vertex] = found


def find_thin_rows(input_mesh: InputMesh, rows: Array) -> dict[Attribute, Array]:
    """`SEATS` and `IS_THIN`, if any vertex is thin. `rows` are those of `deliberate_stretching`."""
    if input_mesh.is_surface:
        return {}
    device, count, mesh = input_mesh.device, input_mesh.vertex_count, input_mesh.background
    claims, seats = device.full(count, UNCLAIMED, np.int64), device.empty((count, 2), np.int32)
    kinks, thin = (device.empty(count, np.float64) for _ in range(2))
    device.run(_claim, count, mesh, claims)
    device.run(_seat, count, claims, seats)
    device.run(_measure_kinks, count, mesh, seats, kinks)
    device.run(_mark_thin, count, mesh, rows, UNIT_CELL[input_mesh.dimension + 1], (seats, kinks), thin)
    return {SEATS: seats, IS_THIN: thin} if reduce(device, thin, "max") else {}


def has_thin_rows(work: WorkingMesh) -> bool:
    return IS_THIN in work.attributes


def thin_vertices(work: WorkingMesh) -> Array:
    return select_between(work.device, work[IS_THIN][: work.vertex_count], 0.5, 1.0)


@kernel
def _hold(vertex: int, thin: Table, holding: int, classification: Table, released: Table) -> None:
    if not holding:
        classification[vertex], released[vertex] = max(classification[vertex], released[vertex]), FIXED
    elif thin[vertex]:
        classification[vertex], released[vertex] = FIXED, max(classification[vertex], released[vertex])


def hold_thin_vertices(work: WorkingMesh, holding: bool = True) -> None:
    """Or let them go again."""
    if has_thin_rows(work):
        if RELEASED not in work.attributes:
            work.add(RELEASED)
        work.attributes.pop(FIRST_POINTS, None)  # they may have moved until now
        work.device.run(_hold, work.vertex_count, work[IS_THIN], holding, work.classification, work[RELEASED])


@contextmanager
def thin_vertices_held(work: WorkingMesh) -> Iterator[None]:
    hold_thin_vertices(work)
    yield
    hold_thin_vertices(work, holding=False)


@kernel
def _hold_elements(element: int, elements: Table, thin: Table, constraints: Table) -> None:
    held = elements[element][0] != ABSENT
    for vertex in elements[element]:
        held &= vertex == ABSENT or thin[vertex] != 0.0
    if held:
        constraints[element] = max(constraints[element], LAYER)


def hold_thin_cells(work: WorkingMesh) -> None:
    """With their vertices."""
    if has_thin_rows(work):
        hold_thin_vertices(work)
        work.device.run(_hold_elements, work.element_count, work.elements, work[IS_THIN], work[CONSTRAINTS])
