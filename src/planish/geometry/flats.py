"""Tell flat faces and straight runs from the facets of something curved, and make their borders sharp.

Level neighbours alone prove nothing, as a cylinder is tiled with level pairs. A flat shows itself by a vertex
with only level joints, or by being far wider than what bends away from it, as a face is beside a fillet.
"""

import numpy as np

from planish.compute import Device, Table, kernel
from planish.compute.primitives import entry, set_entry
from planish.domain.working import WorkMesh
from planish.geometry.adjacency import (
    BENT,
    FIRST_SHARP,
    LEVEL,
    NEARLY_LEVEL,
    OVERLOOKING,
    SHARP,
    Joints,
    rank_of,
)
from planish.memory import Array
from planish.topology.elements import ABSENT, others

ROUNDS_PER_CHECK = 4


@kernel
def _mark_rough(i: int, elements: Table, rank: int, joints: Joints, rough: Table) -> None:
    for corner in range(rank + 1 if rank_of(elements[joints.first + i]) == rank else 0):
        if not LEVEL <= entry(joints.kinds, i, corner) <= NEARLY_LEVEL:
            for vertex in others(elements, 4 * (joints.first + i) + corner):
                if vertex != ABSENT:
                    rough[vertex] = 1


@kernel
def _seed(i: int, elements: Table, rank: int, joints: Joints, rough: Table, flat: Table) -> None:
    level, overlooking = rank == 1, False
    for corner in range(rank + 1 if rank_of(elements[joints.first + i]) == rank else 0):
        level |= LEVEL <= entry(joints.kinds, i, corner) <= NEARLY_LEVEL
        overlooking |= entry(joints.kinds, i, corner) == OVERLOOKING
        flat[i] |= (level and overlooking) or not rough[entry(elements, joints.first + i, corner)]


@kernel
def _spread(i: int, joints: Joints, sharpest: int, flags: Table, changed: Table) -> None:
    for corner in range(0 if flags[i] else 3):
        partner = entry(joints.partners, i, corner)
        if partner != ABSENT and entry(joints.kinds, i, corner) <= sharpest and flags[partner]:
            flags[i] = changed[0] = 1


def flood(device: Device, joints: Joints, sharpest: int, flags: Array) -> None:
    """Spread flags as far as they go across joints of kinds up to `sharpest`."""
    while True:
        changed = device.zeros(1, np.uint8)
        for _ in range(ROUNDS_PER_CHECK):
            device.run(_spread, len(flags), joints, sharpest, flags, changed)
        if not device.fetch(changed)[0]:
            return


@kernel
def _cut(i: int, joints: Joints, flat: Table) -> None:
    for corner in range(3):
        partner = entry(joints.partners, i, corner)
        if entry(joints.kinds, i, corner) >= BENT and (flat[i] or flat[partner]):
            set_entry(joints.kinds, i, corner, FIRST_SHARP if i < partner else SHARP)
            set_entry(joints.partners, i, corner, ABSENT)


def cut_round_flats(work: WorkMesh, rank: int, joints: Joints, flat: Array) -> None:
    """Flag the flat elements of this rank in `flat`, and cut the joints where something bends away."""
    device, count = work.device, len(flat)
    rough = device.zeros(work.vertex_count, np.uint8)
    device.run(_mark_rough, count, work.elements, rank, joints, rough)
    device.run(_seed, count, work.elements, rank, joints, rough, flat)
    flood(device, joints, NEARLY_LEVEL, flat)
    device.run(_cut, count, joints, flat)
