"""Which side of the level each cell is on; removing islands, and discarding a side."""

from typing import NamedTuple

import numpy as np

from planish.adaptation.cavity.elements import ORIGINS, REMOVED, SHAPES
from planish.compute import Table, device_function, kernel, reduce, select
from planish.compute.primitives import (
    Row,
    atomic_add,
    atomic_max,
    peek,
    pick,
    set_entry,
    substitute,
    take,
    widen,
)
from planish.compute.rows import gather, scatter
from planish.cutting.crossings import CELL_SIDES, INSIDE, OUTSIDE, UNCUT, Field, bend_of, field_on
from planish.cutting.level_set import LevelSet
from planish.domain.scoring import NOT_A_CELL
from planish.domain.working import FIXED, Tables, WorkingMesh
from planish.numerics.simplex import size, spokes_of
from planish.topology.adjacency import across
from planish.topology.components import find_components
from planish.topology.elements import ABSENT, element_of, holds_all, is_cell, member_of
from planish.topology.orbits import is_periodic
from planish.topology.stars import Stars, element_at, others_at, row_at, smallest_star, star

# What a cell borders on. The greatest number counts.
OTHER_SIDE, PERIODIC_BOUNDARY = 1, 2
UNITS = 2.0**60  # into which the size of all that is cut is divided, as atomic sums take whole numbers


class Parts(NamedTuple):
    """For each cell, or for each part at its first cell."""

    sizes: Table
    borders: Table


@device_function
def _sags_inward(mesh: Tables, field: Field, cell: Row) -> bool:
    """For a cell with all corners on the level, as at the edge of a box.

    A plateau of zeros is outside. It has inner corners from which the values do not rise.
    """
    bends, lowest, plateau = 0.0, 0.0, False
    for i in range(len(cell)):
        for j in range(i):
            bends += bend_of(mesh, field, pick(cell, i), pick(cell, j))
        highest = 0.0
        for place in star(mesh.stars, pick(cell, i)):
            if is_cell(others_at(mesh.stars, place)):
                levels = take(field.levels, others_at(mesh.stars, place))
                lowest, highest = min(lowest, min(levels)), max(highest, max(levels))
        plateau |= highest == 0.0 and mesh.classification[pick(cell, i)] == len(cell) - 1
    return bends < 0.0 and lowest < 0.0 and not plateau


@kernel
def _take_sides(element: int, mesh: Tables, field: Field, level: Table) -> None:
    row, level[element] = widen(mesh.stars.elements[element]), 0
    if is_cell(row) and field.sides[element] != UNCUT:
        levels = take(field.levels, row)
        level[element] = min(levels) == max(levels) and levels[0] == 0.0
        if min(levels) < 0.0 or (level[element] and _sags_inward(mesh, field, row)):
            field.sides[element] = INSIDE


def take_sides(work: WorkingMesh, level_set: LevelSet) -> None:
    """A function is asked at the centres of the cells whose corners do not tell."""
    device, level = work.device, work.device.empty(work.element_count, np.uint8)
    device.run(_take_sides, len(level), work.tables, field_on(work), level)
    if level_set.function and len(cells := select(device, level)):
        corners = gather(device, work.points, gather(device, work.elements, cells).reshape((-1,)))
        centres = device.fetch(corners).reshape(len(cells), -1, work.space).mean(axis=1)
        sides = np.where(level_set.at(centres) < 0, INSIDE, OUTSIDE).astype(np.int32)
        scatter(device, device.borrow(sides), cells, work[CELL_SIDES])


@kernel
def _survey(element: int, mesh: Tables, sides: Table, partners: Table, sizes: Table, borders: Table) -> None:
    row = widen(mesh.stars.elements[element])
    if not is_cell(row) or sides[element] == UNCUT:
        return
    sizes[element] = size(spokes_of(take(mesh.points, row)))
    for corner in range(len(row)):
        other = element_of(across(mesh.stars, member_of(element, corner)))
        if other != ABSENT and sides[other] == sides[element]:
            partners[len(row) * element + corner] = other
            continue
        if other != ABSENT and sides[other] != UNCUT:
            borders[element] |= OTHER_SIDE
        if other == ABSENT and is_periodic(mesh.periodic, pick(row, (corner + 1) % len(row))):
            borders[element] |= PERIODIC_BOUNDARY


@kernel
def _add_to_part(element: int, parts: Table, cells: Parts, unit: float, totals: Parts) -> None:
    root = parts[element] >> 1
    if cells.sizes[element]:
        atomic_add(totals.sizes, root, int(cells.sizes[element] / unit))
    if cells.borders[element] > peek(totals.borders, root):
        atomic_max(totals.borders, root, widen(cells.borders[element]))


@kernel
def _join_other_side(
    element: int, parts: Table, totals: Parts, least: float, side: int, sides: Table, roots: Table
) -> None:
    root = parts[element] >> 1
    if sides[element] == side and totals.sizes[root] < least and totals.borders[root] == OTHER_SIDE:
        sides[element], roots[element] = INSIDE + OUTSIDE - side, root == element


def _remove(work: WorkingMesh, side: int, share: float) -> int:
    device, count = work.device, work.element_count
    partners = device.full(count * (work.dimension + 1), ABSENT, np.int32)
    cells = Parts(device.zeros(count, np.float64), device.zeros(count, np.uint8))
    device.run(_survey, count, work.tables, work[CELL_SIDES], partners, *cells)
    if not (whole := float(reduce(device, cells.sizes, "sum"))):
        return 0
    parts, roots = find_components(device, partners, 0, count), device.zeros(count, np.uint8)
    totals = Parts(device.zeros(count, np.int64), device.zeros(count, np.int64))
    device.run(_add_to_part, count, parts, cells, whole / UNITS, totals)
    device.run(_join_other_side, count, parts, totals, share * UNITS, side, work[CELL_SIDES], roots)
    return len(select(device, roots))


def remove_islands(work: WorkingMesh, share: float) -> int:
    """Give the parts below a share of all that is cut to the side round them, and return their number."""
    return _remove(work, INSIDE, share) + _remove(work, OUTSIDE, share) if share else 0


@device_function
def _is_orphaned(stars: Stars, sides: Table, side: int, vertices: Row) -> bool:
    """Whether these vertices share cells, and only such as are on this side."""
    found = False
    for place in smallest_star(stars, vertices):
        row = row_at(stars, place)
        if is_cell(row) and holds_all(row, vertices):
            if sides[element_at(stars, place)] != side:
                return False
            found = True
    return found


@kernel
def _mark_discarded(element: int, stars: Stars, sides: Table, side: int, marks: Table) -> None:
    row = widen(stars.elements[element])
    if is_cell(row):
        marks[element] = sides[element] == side
    else:
        marks[element] = row[0] != ABSENT and _is_orphaned(
            stars, sides, side, substitute(row[:3], ABSENT, row[0])
        )


@kernel
def _remove_marked(element: int, elements: Table, marks: Table, shapes: Table) -> None:
    if marks[element]:
        set_entry(elements, element, 0, ABSENT)
        shapes[element] = NOT_A_CELL


@kernel
def _remove_bare(vertex: int, mesh: Tables, origins: Table) -> None:
    """A vertex that the input did not use is passed through."""
    places, used = star(mesh.stars, vertex), False
    for place in places:
        used |= row_at(mesh.stars, place)[0] != ABSENT
    if len(places) and not used:
        origins[vertex], mesh.classification[vertex] = REMOVED, FIXED


def discard(work: WorkingMesh, side: int) -> None:
    """The last change to a mesh, as its stars still list what is gone."""
    device, marks = work.device, work.device.empty(work.element_count, np.uint8)
    device.run(_mark_discarded, len(marks), work.stars, work[CELL_SIDES], side, marks)
    device.run(_remove_marked, len(marks), work.elements, marks, work[SHAPES])
    device.run(_remove_bare, work.vertex_count, work.tables, work[ORIGINS])
