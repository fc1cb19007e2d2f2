"""The facets between the two sides, and the ridges and corners where they meet other things.

Each of these elements has a cell of the input for its parent, which tells it from the input's own.
"""

from typing import NamedTuple

import numpy as np

from planish.adaptation.state import Adaptation
from planish.adaptation.tuning import GROWTH
from planish.compute import Table, device_function, kernel, select
from planish.compute.primitives import Row, add, add_scaled, contains, dot, entry, set_entry, sub, take, widen
from planish.compute.rows import arange
from planish.cutting.crossings import CELL_SIDES, EXACT, INSIDE, OUTSIDE
from planish.domain.attributes import ELEMENTS, INHERITED, Column, inherit
from planish.domain.input import InputMesh
from planish.domain.invariants import FIRST_POINTS
from planish.domain.working import FIXED, ON_CURVE, ON_FACE, PARENTS, Tables, WorkingMesh
from planish.geometry.recovery.features import chord_of
from planish.memory import Array
from planish.numerics.vectors import norm, unit
from planish.topology.elements import (
    ABSENT,
    facet_ends,
    holds_all,
    is_cell,
    member_of,
    others,
    padded,
    present,
    wing_of,
)
from planish.topology.location import Background
from planish.topology.stars import Stars, element_at, others_at, row_at, smallest_star, star

CORNERS = 4  # flags for each element, one for the side opposite each corner


class Creases(NamedTuple):
    exact: Table
    chord: float  # of the feature angle


@kernel
def _note_sides(element: int, elements: Table, sides: Table, side: int, touched: Table) -> None:
    if is_cell(elements[element]) and sides[element] == side:
        for vertex in elements[element]:
            touched[vertex] = 1


@kernel
def _mark_both(vertex: int, inside: Table, outside: Table) -> None:
    inside[vertex] &= outside[vertex]


def _touching(work: WorkingMesh, side: int) -> Array:
    touched = work.device.zeros(work.vertex_count, np.uint8)
    work.device.run(_note_sides, work.element_count, work.elements, work[CELL_SIDES], side, touched)
    return touched


def interface_vertices(work: WorkingMesh) -> Array:
    work.device.run(_mark_both, work.vertex_count, both := _touching(work, INSIDE), _touching(work, OUTSIDE))
    return select(work.device, both)


@kernel
def _mark_bordering(
    element: int, elements: Table, sides: Table, side: int, touched: Table, marks: Table
) -> None:
    row, count = elements[element], 0
    if is_cell(row) and sides[element] == side:
        for vertex in row:
            count += touched[vertex]
    marks[element] = count >= len(row) - 1


@kernel
def _mark_facets(
    i: int, cells: Table, stars: Stars, sides: Table, parents: Table, known: Row, marks: Table
) -> None:
    """Of several cells of a surface that are on one side of an edge, the first has it."""
    cell, corner, marks[i] = widen(cells[i // CORNERS]), i % CORNERS, 0
    if corner >= len(stars.elements[0]):
        return
    facet, faced = others(stars.elements, member_of(cell, corner)), False
    for place in smallest_star(stars, facet):
        element, row = element_at(stars, place), row_at(stars, place)
        if element != cell and holds_all(row, facet):
            if not is_cell(row):
                if known[0] <= parents[element] < known[1]:
                    return
            elif sides[element] == sides[cell] and element < cell:
                return
            else:
                faced |= sides[element] == INSIDE + OUTSIDE - sides[cell]
    marks[i] = faced


@device_function
def _is_crease(points: Table, creases: Creases, ends: Row, wings: Row) -> bool:
    """Whether two elements of the input lie on the level and bend sharply. Two lines meet in equal `ends`."""
    start, side = points[ends[0]], unit(sub(points[ends[1]], points[ends[0]]))
    near, far = sub(points[wings[0]], start), sub(points[wings[1]], start)
    near, far = add_scaled(near, side, -dot(near, side)), add_scaled(far, side, -dot(far, side))
    return min(take(creases.exact, ends + wings)) != 0 and norm(add(unit(near), unit(far))) > creases.chord


@kernel
def _mark_ridges(i: int, facets: Table, mesh: Background, creases: Creases, marks: Table) -> None:
    """An edge is a ridge unless two of the new facets, and nothing else, meet there without a crease."""
    facet, corner, marks[i] = widen(facets[i // CORNERS]), i % CORNERS, 0
    if corner >= 3:
        return
    stars, own = mesh.stars, entry(mesh.stars.elements, facet, corner)
    edge, old, new, wing = facet_ends(others(stars.elements, member_of(facet, corner))), 0, 0, own
    for place in smallest_star(stars, edge):
        element, row = element_at(stars, place), widen(row_at(stars, place))
        if not is_cell(row) and holds_all(row, edge):
            if present(row) == 2 or facets[0] <= element < facet:
                return
            old, new = old + (element < facets[0]), new + (element >= facets[0])
            wing = wing_of(row, edge[0], edge[1])
    marks[i] = old > 0 or new != 2 or _is_crease(mesh.points, creases, edge, (own, wing))


@kernel
def _write_sides(i: int, chosen: Table, owners: Table, elements: Table, rows: Table) -> None:
    rest = others(elements, member_of(widen(owners[chosen[i] // CORNERS]), chosen[i] % CORNERS))
    (a, b), c = facet_ends(rest), ABSENT
    if is_cell(rest):
        a, b, c = rest[0], rest[1], rest[-1]
    rows[i] = padded(elements[0], a, b, c)


@kernel
def _inherit(i: int, chosen: Table, owners: Table, first: int, columns: tuple[Column, ...]) -> None:
    inherit(columns, first + i, widen(owners[chosen[i] // CORNERS]))


def _rows(work: WorkingMesh, owners: Array, chosen: Array) -> Array:
    rows = work.device.empty((len(chosen), work.dimension + 1), np.int32)
    work.device.run(_write_sides, len(chosen), chosen, owners, work.elements, rows)
    return rows


def _append(work: WorkingMesh, owners: Array, chosen: Array) -> None:
    if count := len(chosen):
        work.reserve(0, count, GROWTH)
        first = work.element_count
        work.device.copy(_rows(work, owners, chosen), work.elements[first : first + count])
        work.device.run(_inherit, count, chosen, owners, first, work.columns(ELEMENTS, INHERITED))
        work.topology.enter(count)


def _facing(work: WorkingMesh, side: int, known: tuple[int, int]) -> tuple[Array, Array]:
    """Cells of one side, and those of their facets that face the other and have no parent in `known`."""
    device, count, sides = work.device, work.element_count, work[CELL_SIDES]
    touched, bordering = _touching(work, INSIDE + OUTSIDE - side), device.empty(count, np.uint8)
    device.run(_mark_bordering, count, work.elements, sides, side, touched, bordering)
    cells = select(device, bordering)
    marks = device.empty(CORNERS * len(cells), np.uint8)
    device.run(_mark_facets, len(marks), cells, work.stars, sides, work[PARENTS], known, marks)
    return cells, select(device, marks)


def unlisted_facets(work: WorkingMesh, input_mesh: InputMesh, side: int) -> Array:
    """Rows for those between the sides that the input did not list. They face out of this one."""
    return _rows(work, *_facing(work, side, (input_mesh.first_of("facets"), input_mesh.first_of("edges"))))


@device_function
def _is_on_old_face(stars: Stars, vertex: int, other: int, first: int) -> bool:
    found = False
    for place in star(stars, vertex):
        rest = others_at(stars, place)
        found |= element_at(stars, place) < first and present(rest) == 2 and contains(rest, other)
    return found


@device_function
def _class_at(mesh: Tables, creases: Creases, vertex: int, first: int) -> int:
    """The elements from `first` on are the interface."""
    own, old_lines, new_lines, new_faces = widen(mesh.classification[vertex]), 0, 0, 0
    wings = vertex, vertex
    for place in star(mesh.stars, vertex):
        new, corners = element_at(mesh.stars, place) >= first, present(row_at(mesh.stars, place))
        old_lines, new_lines = old_lines + (corners == 2 and not new), new_lines + (corners == 2 and new)
        new_faces += corners == 3 and new
        if corners == 2:
            wings = wings[1], facet_ends(others_at(mesh.stars, place))[0]
    if new_lines:
        smooth = (
            new_lines == 2 and not old_lines and not _is_crease(mesh.points, creases, (vertex, vertex), wings)
        )
        for wing in wings:  # a curve that went on from a wall to the inside would pull the wall with it
            smooth &= own != ON_FACE or _is_on_old_face(mesh.stars, vertex, wing, first)
        return min(own, ON_CURVE) if smooth else FIXED
    if new_faces and not old_lines:
        return ON_FACE if own > ON_FACE else FIXED  # where it only touches another face
    return own


@kernel
def _classify(vertex: int, mesh: Tables, creases: Creases, first: int) -> None:
    places = star(mesh.stars, vertex)
    if len(places) and element_at(mesh.stars, places.stop - 1) >= first:
        mesh.classification[vertex] = _class_at(mesh, creases, vertex, first)


def add_interface(run: Adaptation) -> int:
    """Append its facets and ridges, classify their vertices, and return the number of the first."""
    work, device, first = run.work, run.work.device, run.work.element_count
    _append(work, *_facing(work, INSIDE, (0, run.problem.input.element_count)))
    creases = Creases(work[EXACT], chord_of(run.problem.geometry.options.angle))
    if work.dimension == 3:
        facets = arange(device, work.element_count - first, first)
        marks = device.empty(CORNERS * len(facets), np.uint8)
        device.run(_mark_ridges, len(marks), facets, Background(work.points, work.stars), creases, marks)
        _append(work, facets, select(device, marks))
    device.run(_classify, work.vertex_count, work.tables, creases, first)
    work.attributes.pop(FIRST_POINTS, None)  # the new corners were free to move until now
    run.assess(first)
    return first


@kernel
def _hide(element: int, parents: Table, cell_count: int, elements: Table) -> None:
    if parents[element] < cell_count and not is_cell(elements[element]):
        set_entry(elements, element, 0, ABSENT)


def without_interface(work: WorkingMesh, input_mesh: InputMesh) -> WorkingMesh:
    """A mesh to read, all of whose facets and ridges descend from the input's."""
    view, elements = work.view(), work.device.clone(work.elements, work.element_count)
    work.device.run(_hide, len(elements), work[PARENTS], input_mesh.cell_count, elements)
    view.topology = work.topology.extension()
    view.topology.stars = work.stars._replace(elements=elements)
    return view
