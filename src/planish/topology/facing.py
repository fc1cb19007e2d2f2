"""What `across` gives, for all cells at once and several times as fast.

Each facet is matched by its lowest vertex, which meets both its cells in one pass over its star.
"""

import numpy as np

from planish.compute import Device, Table, device_function, kernel
from planish.compute.primitives import pick, scratch, widen
from planish.memory import Array
from planish.topology.adjacency import across, forget
from planish.topology.elements import ABSENT, is_cell, other_member
from planish.topology.stars import Stars, member_at, others_at, star, star_size

SLOTS = 128
LARGEST_STAR = 64  # of tetrahedra; it has one and a half times as many facets at its vertex


@device_function
def _meet(keys: Table, waiting: Table, key: int, member: int) -> int:
    """The member that came before with this key. If there is none, this one waits for the next."""
    slot = ((key + (key >> 29)) * 0x9E3779B1 >> 22) & (SLOTS - 1)
    while waiting[slot] != ABSENT:
        if keys[slot] == key:
            return widen(waiting[slot])
        slot = (slot + 1) & (SLOTS - 1)
    keys[slot], waiting[slot] = key, member
    return ABSENT


@kernel
def _match_facets(vertex: int, stars: Stars, facing: Table) -> None:
    """An edge can have more than two triangles, so those are each left to `across`."""
    keys, waiting = scratch(SLOTS, 0), scratch(SLOTS, np.int32(0))
    hashing = len(stars.elements[0]) == 4 and star_size(stars, vertex) <= LARGEST_STAR
    forget(waiting, SLOTS * hashing)
    for place in star(stars, vertex):
        rest = others_at(stars, place)
        for off in range(len(rest) if is_cell(rest) else 0):
            a, b = pick(rest, (off + 1) % len(rest)), pick(rest, off - 1 if off else len(rest) - 1)
            if min(a, b) > vertex:
                member = other_member(stars.elements, member_at(stars, place), off)
                if not hashing:
                    facing[member] = across(stars, member)
                    continue
                other = _meet(keys, waiting, min(a, b) << 32 | max(a, b), member)
                if other != ABSENT:
                    facing[member], facing[other] = other, member


def find_facing(device: Device, stars: Stars, vertex_count: int, cell_count: int) -> Array:
    """For each member of a cell, the one across its facet, or ABSENT. The cells are the first elements."""
    facing = device.full(4 * cell_count, ABSENT, np.int32)
    device.run(_match_facets, vertex_count, stars, facing)
    return facing
