"""The distinct neighbours of a vertex, each with a bit for every element that the two have in common."""

from typing import NamedTuple

import numpy as np

from planish.compute import Table, device_function
from planish.compute.kernel import returns_scratch
from planish.compute.primitives import Row, scratch, widen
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
def _list_neighbours(stars: Stars, vertex: int, keys: Table, bits: Table, ends: Table, shares: Table) -> Row:
    """Given an empty hash table. Returns the counts of neighbours and members, and the cells' bits."""
    first, size = star(stars, vertex).start, min(star_size(stars, vertex), MOST_MEMBERS)
    found, members = _hash_neighbours(stars, first, size, keys, bits, ends)
    count, cells = 0, (1 << members) - 1
    for k in range(found):
        slot = ends[k]
        ends[count], shares[count] = keys[slot], bits[slot]
        cells &= ~bits[slot] if keys[slot] == ABSENT else -1
        count += keys[slot] != ABSENT
    return count, members, cells


@device_function
def _as_link(stars: Stars, vertex: int, vertices: Table, shares: Table, found: Row) -> Link:
    count, members, cells = found
    whole = members == star_size(stars, vertex)
    return Link(star(stars, vertex).start, count, vertices, shares, (1 << members) - 1, cells, whole)


@device_function
def _team_link(stars: Stars, vertex: int, vertices: Table, shares: Table) -> Link:
    keys, bits = team_scratch(SLOTS, np.int32(0)), team_scratch(SLOTS, 0)
    for slot in own_part(range(SLOTS)):
        keys[slot], bits[slot] = _EMPTY, 0
    # One member does the hashing, so the others first bring what it will read into the cache.
    for k in own_part(range(min(star_size(stars, vertex), MOST_MEMBERS) if team_size() > 1 else 0)):
        shares[k] = row_at(stars, star(stars, vertex).start + k)[0]
    found = _list_neighbours(stars, vertex, keys, bits, vertices, shares) if leads() else widen((0, 0, 0))
    team_wait()
    return _as_link(stars, vertex, vertices, shares, team_or(found))


@returns_scratch
def link_of(stars: Stars, vertex: int) -> Link:
    """For team kernels, in one place of each."""
    return _team_link(stars, vertex, team_scratch(SLOTS, np.int32(0)), team_scratch(SLOTS, 0))


@device_function
def _private_link(stars: Stars, vertex: int, ends: Table, shares: Table) -> Link:
    keys, bits = scratch(SLOTS, np.int32(0)), scratch(SLOTS, 0)
    for slot in range(SLOTS):
        keys[slot], bits[slot] = _EMPTY, 0
    return _as_link(stars, vertex, ends, shares, _list_neighbours(stars, vertex, keys, bits, ends, shares))


@returns_scratch
def private_link_of(stars: Stars, vertex: int) -> Link:
    """The same, for a member of a team that works by itself."""
    return _private_link(stars, vertex, scratch(SLOTS, np.int32(0)), scratch(SLOTS, 0))


@device_function
def place_in(link: Link, neighbour: int) -> int:
    """ABSENT if the link is not whole."""
    for k in range(link.size if link.whole else 0):
        if link.vertices[k] == neighbour:
            return k
    return ABSENT


@device_function
def linked_element(stars: Stars, link: Link, bit: int) -> int:
    return element_at(stars, link.first + bit)
