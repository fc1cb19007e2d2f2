"""The vertices that share a cell with each vertex, stored for passes that go over the edges many times."""

from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, exclusive_scan, kernel, shared
from planish.compute.primitives import entry, scratch, widen
from planish.mesh.elements import ABSENT, element_of, is_cell, others
from planish.mesh.stars import Stars, star

SLOTS = 64  # of a set of numbers that is private to a work item
MOST_SEEN = 56


class Neighbours(NamedTuple):
    """A vertex with more than MOST_SEEN neighbours may list some of them more than once."""

    starts: Table
    vertices: Table


@shared
def around(neighbours: Neighbours, vertex: int) -> range:
    """The places of a vertex's neighbours in `neighbours.vertices`."""
    return range(neighbours.starts[vertex], neighbours.starts[vertex + 1])


@shared
def forget(seen: Table, slots: int) -> None:
    for slot in range(slots):
        seen[slot] = ABSENT


@shared
def is_new(seen: Table, slots: int, number: int) -> bool:
    """Put a number in a hash set that is not full, and whose length is a power of two."""
    slot = (number * 0x9E3779B1 >> 22) & (slots - 1)
    while (seen[slot] != number) & (seen[slot] != ABSENT):
        slot = (slot + 1) & (slots - 1)
    new = seen[slot] != number
    seen[slot] = number
    return new


@kernel
def _list(vertex: int, stars: Stars, counts: Table, neighbours: Neighbours, write: int) -> None:
    seen, count, held = scratch(SLOTS, np.int32(0)), 0, MOST_SEEN
    for place in star(stars, vertex):
        member = widen(stars.members[place])
        rest = others(stars.elements, member)
        if is_cell(rest) and entry(stars.elements, element_of(member), 0) != ABSENT:
            if held >= MOST_SEEN:
                forget(seen, SLOTS)
                held = 0
            for other in rest:
                new = is_new(seen, SLOTS, other)
                if write and new:
                    neighbours.vertices[neighbours.starts[vertex] + count] = other
                count, held = count + new, held + new
    counts[vertex] = count


def find_neighbours(device: Device, stars: Stars, vertex_count: int) -> Neighbours:
    counts = device.empty(vertex_count, np.int64)
    device.run(_list, vertex_count, stars, counts, Neighbours(counts, stars.members), False)
    starts, total = exclusive_scan(device, counts)
    neighbours = Neighbours(starts, device.empty(total, np.int32))
    device.run(_list, vertex_count, stars, counts, neighbours, True)
    return neighbours
