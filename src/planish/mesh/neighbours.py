"""The distinct neighbours of a vertex, found from its star by way of a small hash set."""

import numpy as np

from planish.compute import Table, shared
from planish.compute.primitives import scratch, widen
from planish.mesh.elements import ABSENT, others
from planish.mesh.stars import Stars, star

SET_SLOTS = 64
SET_ROOM = SET_SLOTS + 1
MOST_NEIGHBOURS = 48


@shared
def clear_set(slots: Table) -> None:
    """Empty a set of vertices, kept in a scratch table of SET_ROOM whose last entry counts them."""
    for slot in range(SET_SLOTS):
        slots[slot] = ABSENT
    slots[SET_SLOTS] = 0


@shared
def _slot_of(vertex: int) -> int:
    return (vertex * 0x2545F491) >> 25 & (SET_SLOTS - 1)


@shared
def first_sight(slots: Table, vertex: int) -> bool:
    """Add a vertex to the set, and say if it is new. A full set forgets, which only repeats some work."""
    slot = _slot_of(vertex)
    while slots[slot] != vertex:
        if slots[slot] == ABSENT:
            if slots[SET_SLOTS] < MOST_NEIGHBOURS:
                slots[slot] = vertex
                slots[SET_SLOTS] += 1
            return True
        slot = (slot + 1) & (SET_SLOTS - 1)
    return False


@shared
def list_neighbours(stars: Stars, vertex: int, above: int, found: Table) -> int:
    """Fill `found`, of SET_ROOM, with the neighbours numbered higher than `above`, and count them.

    A vertex with more than MOST_NEIGHBOURS gets only the first, which is enough for choosing among them.
    """
    slots = scratch(SET_ROOM, np.int32(0))
    clear_set(slots)
    count = 0
    for place in star(stars, vertex):
        for other in others(stars.elements, widen(stars.members[place])):
            slot = _slot_of(other)
            while (slots[slot] != other) & (slots[slot] != ABSENT):
                slot = (slot + 1) & (SET_SLOTS - 1)
            # Whether a neighbour is new cannot be predicted, so nothing branches on it.
            new = (slots[slot] != other) & (other > above) & (count < MOST_NEIGHBOURS)
            slots[slot], found[count] = other if new else slots[slot], other
            count += new
    return count
