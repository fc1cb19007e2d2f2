"""The vertices that share a cell with each vertex, stored for passes that go over the edges many times."""

from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, exclusive_scan, kernel
from planish.compute.primitives import scratch
from planish.topology.elements import ABSENT, is_cell
from planish.topology.stars import Stars, others_at, row_at, star, star_size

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
    while (seen[slot] != number) & (seen[slot] != ABSENT):
        slot = (slot + 1) & (slots - 1)
    new = seen[slot] != number
    seen[slot] = number
    return new


@kernel
def _find_room(vertex: int, stars: Stars, room: Table) -> None:
    room[vertex] = star_size(stars, vertex) * (len(stars.elements[0]) - 1)


@kernel
def _list(vertex: int, stars: Stars, neighbours: Neighbours) -> None:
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
                stop, held = stop + new, held + new
    neighbours.stops[vertex] = stop


def find_neighbours(device: Device, stars: Stars, vertex_count: int) -> Neighbours:
    """Each list has room for all that its star could name, which spares a pass to count."""
    stops = device.empty(vertex_count, np.int64)
    device.run(_find_room, vertex_count, stars, stops)
    starts, total = exclusive_scan(device, stops)
    neighbours = Neighbours(starts, stops, device.empty(total, np.int32))
    device.run(_list, vertex_count, stars, neighbours)
    return neighbours
