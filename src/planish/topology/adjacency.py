"""The cell across a facet, and each vertex's neighbours, listed for passes that often go over the edges."""

from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, exclusive_scan, kernel
from planish.compute.primitives import Row, contains, pick, scratch
from planish.topology.elements import ABSENT, element_of, holds_all, is_cell, member_of, others
from planish.topology.stars import Stars, element_at, others_at, row_at, smallest_star, star, star_size

SLOTS = 64  # of a set of numbers that is private to a work item
MOST_SEEN = 56


class Neighbours(NamedTuple):
    """A vertex with more than MOST_SEEN neighbours may list some of them more than once."""

    starts: Table
    stops: Table
    vertices: Table


@device_function
def around(neighbours: Neighbours, vertex: int) -> range:
    """The places of a vertex's neighbours in `neighbours.vertices`."""
    return range(neighbours.starts[vertex], neighbours.stops[vertex])


@device_function
def forget(seen: Table, slots: int) -> None:
    for slot in range(slots):
        seen[slot] = ABSENT


@device_function
def is_new(seen: Table, slots: int, number: int) -> bool:
    """Put a number in a hash set that is not full, and whose length is a power of two."""
    slot = (number * 0x9E3779B1 >> 22) & (slots - 1)
    while (seen[slot] - number) * (seen[slot] - ABSENT) != 0:  # as two tests, one would be mispredicted
        slot = (slot + 1) & (slots - 1)
    new = seen[slot] != number
    seen[slot] = number
    return new


@kernel
def _find_room(vertex: int, stars: Stars, room: Table) -> None:
    room[vertex] = star_size(stars, vertex) * (len(stars.elements[0]) - 1)


@device_function
def list_above(bar: int, vertex: int, stars: Stars, neighbours: Neighbours) -> None:
    """List those of a vertex's neighbours whose numbers are above `bar`."""
    seen, stop, held = scratch(SLOTS, np.int32(0)), neighbours.starts[vertex], MOST_SEEN
    for place in star(stars, vertex):
        rest = others_at(stars, place)
        if is_cell(rest) and row_at(stars, place)[0] != ABSENT:
            if held >= MOST_SEEN:
                forget(seen, SLOTS)
                held = 0
            for other in rest:
                neighbours.vertices[stop] = other
                new = is_new(seen, SLOTS, other)
                stop, held = stop + (new & (other > bar)), held + new
    neighbours.stops[vertex] = stop


@kernel
def _list(vertex: int, stars: Stars, neighbours: Neighbours) -> None:
    list_above(ABSENT, vertex, stars, neighbours)


@device_function
def around_listed(stars: Stars | None, neighbours: Neighbours, vertex: int) -> range:
    """`around`, for lists that are made on first use, by the vertex's own work item, if `stars` are given."""
    if stars is not None and neighbours.stops[vertex] == ABSENT:
        list_above(ABSENT, vertex, stars, neighbours)
    return around(neighbours, vertex)


def find_neighbours(device: Device, stars: Stars, vertex_count: int, lazily: bool = False) -> Neighbours:
    """Each list has room for all that its star could name, which spares a pass to count."""
    stops = device.empty(vertex_count, np.int64)
    device.run(_find_room, vertex_count, stars, stops)
    starts, total = exclusive_scan(device, stops)
    neighbours = Neighbours(starts, stops, device.empty(total, np.int32))
    stops.fill(ABSENT)
    device.run(_list, 0 if lazily else vertex_count, stars, neighbours)
    return neighbours


@device_function
def corner_off(row: Row, facet: Row) -> int:
    """The corner of a cell that is not on one of its facets."""
    found = 0
    for corner in range(1, len(row)):
        if not contains(facet, pick(row, corner)):
            found = corner
    return found


@device_function
def across(stars: Stars, member: int) -> int:
    """The member that faces this one across the facet opposite it, or ABSENT on the boundary."""
    facet = others(stars.elements, member)
    for place in smallest_star(stars, facet):
        element = element_at(stars, place)
        row = stars.elements[element]
        if holds_all(row, facet) & is_cell(row) & (element != element_of(member)):
            return member_of(element, corner_off(row, facet))
    return ABSENT
