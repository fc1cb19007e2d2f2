"""The distinct neighbours of a vertex, each with a bit for every element that the two have in common."""

from typing import NamedTuple

import numpy as np

from planish.compute import Table, device_function
from planish.compute.teams import leads, own_part, team_or, team_scratch, team_size, team_wait
from planish.topology.elements import ABSENT
from planish.topology.stars import Stars, element_at, others_at, row_at, star, star_size

SLOTS = 64
MOST_MEMBERS = 60  # a vertex with more is a hub: its edges are left to their other ends
_EMPTY = -2


class Link(NamedTuple):
    """Bit k stands for the member at `first + k`. Of a hub, only the first members are looked at."""

    first: int
    size: int  # the number of neighbours
    vertices: Table
    shares: Table
    members: int  # all the bits
    cells: int  # the bits of all the cells
    whole: bool


@device_function
def is_hub(stars: Stars, vertex: int) -> bool:
    return star_size(stars, vertex) > MOST_MEMBERS


@device_function
def owns_edge(stars: Stars, vertex: int, other: int) -> bool:
    """Exactly one end of each edge does."""
    own, theirs = is_hub(stars, vertex), is_hub(stars, other)
    return vertex < other if own == theirs else theirs


@device_function
def _hash_neighbours(
    stars: Stars, first: int, members: int, keys: Table, bits: Table, slots: Table
) -> tuple[int, int]:
    """How many slots were filled, which are listed in that order, and how many members there was room for."""
    found = 0
    for k in range(members):
        for other in others_at(stars, first + k):
            slot = (other * 0x2545F491) >> 25 & (SLOTS - 1)
            while (keys[slot] != other) & (keys[slot] != _EMPTY):
                slot = (slot + 1) & (SLOTS - 1)
            # Whether a neighbour is new cannot be predicted, so nothing branches on it.
            slots[found] = slot
            found += keys[slot] == _EMPTY
            keys[slot] = other
            bits[slot] |= 1 << k
        if found > SLOTS - 4:
            return found, k + 1
    return found, members


@device_function
def link_of(stars: Stars, vertex: int) -> Link:
    """For team kernels. Its tables are scratch, and last until the next call."""
    keys, bits = team_scratch(SLOTS, np.int32(0)), team_scratch(SLOTS, 0)
    vertices, shares = team_scratch(SLOTS, np.int32(0)), team_scratch(SLOTS, 0)
    for slot in own_part(range(SLOTS)):
        keys[slot], bits[slot] = _EMPTY, 0
    first, size, count, members, cells = star(stars, vertex).start, star_size(stars, vertex), 0, 0, 0
    # One member does the hashing, so the others first bring what it will read into the cache.
    for k in own_part(range(min(size, MOST_MEMBERS) if team_size() > 1 else 0)):
        shares[k] = row_at(stars, first + k)[0]
    if leads():
        found, members = _hash_neighbours(stars, first, min(size, MOST_MEMBERS), keys, bits, vertices)
        cells = (1 << members) - 1
        for k in range(found):
            slot = vertices[k]
            vertices[count], shares[count] = keys[slot], bits[slot]
            cells &= ~bits[slot] if keys[slot] == ABSENT else -1
            count += keys[slot] != ABSENT
    team_wait()
    count, members, cells = team_or((count, members, cells))
    return Link(first, count, vertices, shares, (1 << members) - 1, cells, members == size)


@device_function
def linked_element(stars: Stars, link: Link, bit: int) -> int:
    return element_at(stars, link.first + bit)
