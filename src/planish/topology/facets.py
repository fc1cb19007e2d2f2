"""Find the facets of the boundary and of the interfaces of materials that were not listed."""

from collections.abc import Callable

import numpy as np

from planish.compute import Table, device_function, exclusive_scan, kernel, select
from planish.compute.primitives import Row, atomic_min, bit_count, widen
from planish.errors import PlanishError
from planish.memory import Array
from planish.topology.adjacency import corner_off
from planish.topology.elements import (
    ABSENT,
    corner_of,
    element_of,
    facet_ends,
    holds_all,
    is_cell,
    member_of,
    others,
    padded,
    scramble,
)
from planish.topology.faults import Faults
from planish.topology.orientation import disagree
from planish.topology.stars import Stars, Topology, element_at, others_at, smallest_star, star

CROWDED, DISAGREEING = range(2)
_ONE, _HALF = np.uint64(1), np.uint64(32)


@device_function
def material_of(materials: Table, cell: int) -> int:
    if materials is None:
        return 0
    return widen(materials[cell])


@device_function
def _winding(rest: Row) -> np.uint64:
    """The signed size, modulo 2⁶⁴, of a facet whose vertices are put at random places."""
    first = scramble(rest[0])
    x = scramble(rest[1]) - first
    if len(rest) == 2:
        return x
    last = scramble(rest[2])
    rise = (last >> _HALF) - (first >> _HALF)
    return x * rise - (last - first) * (((x + first) >> _HALF) - (first >> _HALF))


@kernel
def _mark_exposed(vertex: int, stars: Stars, materials: Table, exposed: Table) -> None:
    """The facets opposite an inner vertex close up round it, so their windings cancel, for each material.

    This clears nearly all vertices in one pass, and only the others' facets need to be matched.
    """
    winding = np.uint64(0)
    for place in star(stars, vertex):
        rest = others_at(stars, place)
        if is_cell(rest):
            winding += _winding(rest) * (scramble(material_of(materials, element_at(stars, place))) | _ONE)
    exposed[vertex] = winding != 0


@device_function
def _needs_facet(stars: Stars, materials: Table, member: int, facet: Row, faults: Table) -> bool:
    """Of two cells at an interface, the one of the lower number says yes."""
    cell, facing, listed = element_of(member), ABSENT, False
    for place in smallest_star(stars, facet):
        element = element_at(stars, place)
        row = stars.elements[element]
        if element != cell and holds_all(row, facet):
            if not is_cell(row):
                listed = True
            elif facing == ABSENT:
                facing = member_of(element, corner_off(row, facet))
            else:
                atomic_min(faults, CROWDED, member)
    if facing == ABSENT:
        return not listed
    if disagree(stars.elements, member, facing):
        atomic_min(faults, DISAGREEING, cell)
    other = element_of(facing)
    return not listed and cell < other and material_of(materials, cell) != material_of(materials, other)


@kernel
def _mark_facets(cell: int, stars: Stars, kinds: Table, exposed: Table, sides: Table, faults: Table) -> None:
    row = stars.elements[cell]
    count = 0
    for vertex in row:
        count += exposed[vertex]
    found = 0
    for corner in range(len(row) if count >= len(row) - 1 else 0):
        facet = others(stars.elements, member_of(cell, corner))
        if exposed[facet[0]] & exposed[facet[1]] & exposed[facet[-1]]:
            found |= _needs_facet(stars, kinds, member_of(cell, corner), facet, faults) << corner
    sides[cell] = found


@kernel
def _count_sides(i: int, owners: Table, sides: Table, counts: Table) -> None:
    counts[i] = bit_count(sides[owners[i]])


@kernel
def _write_sides(i: int, owners: Table, sides: Table, offsets: Table, elements: Table, firsts: Row) -> None:
    place = firsts[1] + offsets[i]
    for corner in range(4):
        if sides[owners[i]] >> corner & 1:
            rest = others(elements, member_of(firsts[0] + owners[i], corner))
            (a, b), c = facet_ends(rest), ABSENT
            if is_cell(rest):
                a, b, c = rest[0], rest[1], rest[-1]
            elements[place] = padded(elements[0], a, b, c)
            place += 1


def add_sides(topology: Topology, first: int, sides: Array) -> None:
    """`sides` has bits for the corners of the elements from `first` on. Add the sides opposite those."""
    device, owners = topology.device, select(topology.device, sides)
    counts = device.empty(len(owners), np.int64)
    device.run(_count_sides, len(owners), owners, sides, counts)
    offsets, total = exclusive_scan(device, counts)
    topology.reserve_elements(total)
    firsts = first, topology.element_count
    device.run(_write_sides, len(owners), owners, sides, offsets, topology.stars.elements, firsts)
    topology.enter(total)


def add_boundary_facets(
    topology: Topology,
    cell_count: int,
    materials: Array | None,
    name: Callable[[int], str] = "cell {}".format,
    name_vertices: Callable[[list[int]], str] = "the vertices {}".format,
) -> int | None:
    """Add the missing facets, facing out of their cells, and return None.

    If neighbours disagree in orientation, add nothing and return the number of such a cell.
    """
    device = topology.device
    exposed, sides = device.empty(topology.vertex_count, np.uint8), device.empty(cell_count, np.uint8)
    faults = Faults(device, 2)
    device.run(_mark_exposed, topology.vertex_count, topology.stars, materials, exposed)
    device.run(_mark_facets, cell_count, topology.stars, materials, exposed, sides, faults.table)
    crowded, disagreeing = faults.first()
    if crowded is not None:
        cell = element_of(crowded)
        row = device.fetch(topology.stars.elements[cell : cell + 1])
        facet = sorted(np.delete(row, corner_of(crowded)).tolist())
        raise PlanishError(
            f"{name(cell)} and two or more others share the facet with {name_vertices(facet)}: "
            "remove the cells that overlap or are listed twice"
        )
    if disagreeing is None:
        add_sides(topology, 0, sides)
    return disagreeing
