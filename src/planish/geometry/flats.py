"""Tell flat faces and straight runs from the facets of something curved, and make their borders sharp.

Level neighbours alone prove nothing, as a cylinder is tiled with level pairs. A flat shows itself by a vertex
with only level neighbours, or by being far wider than what bends away from it, as a face is beside a fillet.
"""

import numpy as np

from planish.compute import Device, Table, kernel
from planish.compute.primitives import entry, set_entry
from planish.geometry.adjacency import BENT, FIRST_SHARP, LEVEL, OVERLOOKING, ROUNDED, SHARP, FacetAdjacency
from planish.memory import Array
from planish.topology.elements import ABSENT, member_of, others, rank_of
from planish.topology.stars import Topology

ROUNDS_PER_CHECK = 4


@kernel
def _mark_rough(i: int, elements: Table, rank: int, adjacency: FacetAdjacency, rough: Table) -> None:
    for corner in range(rank + 1 if rank_of(elements[adjacency.first + i]) == rank else 0):
        if not LEVEL <= entry(adjacency.kinds, i, corner) <= ROUNDED:
            for vertex in others(elements, member_of(adjacency.first + i, corner)):
                if vertex != ABSENT:
                    rough[vertex] = 1


@kernel
def _seed(i: int, elements: Table, rank: int, adjacency: FacetAdjacency, rough: Table, flat: Table) -> None:
    level, overlooking = rank == 1, False
    for corner in range(rank + 1 if rank_of(elements[adjacency.first + i]) == rank else 0):
        level |= LEVEL <= entry(adjacency.kinds, i, corner) <= ROUNDED
        overlooking |= entry(adjacency.kinds, i, corner) == OVERLOOKING
        flat[i] |= (level and overlooking) or not rough[entry(elements, adjacency.first + i, corner)]


@kernel
def _spread(i: int, adjacency: FacetAdjacency, sharpest: int, flags: Table, changed: Table) -> None:
    for corner in range(0 if flags[i] else 3):
        partner = entry(adjacency.partners, i, corner)
        if partner != ABSENT and entry(adjacency.kinds, i, corner) <= sharpest and flags[partner]:
            flags[i] = changed[0] = 1


def flood(device: Device, adjacency: FacetAdjacency, sharpest: int, flags: Array) -> None:
    """Spread flags as far as they go across sides of kinds up to `sharpest`."""
    while True:
        changed = device.zeros(1, np.uint8)
        for _ in range(ROUNDS_PER_CHECK):
            device.run(_spread, len(flags), adjacency, sharpest, flags, changed)
        if not device.fetch(changed)[0]:
            return


@kernel
def _cut(i: int, adjacency: FacetAdjacency, flat: Table) -> None:
    for corner in range(3):
        partner = entry(adjacency.partners, i, corner)
        if entry(adjacency.kinds, i, corner) >= BENT and (flat[i] or flat[partner]):
            set_entry(adjacency.kinds, i, corner, FIRST_SHARP if i < partner else SHARP)
            set_entry(adjacency.partners, i, corner, ABSENT)


def cut_round_flats(topology: Topology, rank: int, adjacency: FacetAdjacency, flat: Array) -> None:
    """Flag the flat elements of this rank in `flat`, and cut the adjacency where something bends away."""
    device, count = topology.device, len(flat)
    rough = device.zeros(topology.vertex_count, np.uint8)
    device.run(_mark_rough, count, topology.stars.elements, rank, adjacency, rough)
    device.run(_seed, count, topology.stars.elements, rank, adjacency, rough, flat)
    flood(device, adjacency, ROUNDED, flat)
    device.run(_cut, count, adjacency, flat)
