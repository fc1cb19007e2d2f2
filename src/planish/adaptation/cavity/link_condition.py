"""The link condition among winners: two that made the same edge would pinch a curved surface.

Within a flat face or a volume, cavities that share no element cannot span the same edge. On a curved one
they can: both pairs of the four triangles round a vertex may flip to one diagonal.
"""

import numpy as np

from planish.adaptation.cavity.elements import Candidates, in_cavity
from planish.adaptation.tuning import SLOTS_PER_CANDIDATE
from planish.compute import Device, Table, kernel
from planish.compute.primitives import atomic_max, contains, widen
from planish.domain.working import Tables
from planish.geometry.checks import joined_on_geometry, on_geometry
from planish.memory import Array
from planish.topology.elements import ABSENT, shuffled
from planish.topology.stars import smallest_star


@kernel
def _contest(
    i: int, candidates: Candidates, mesh: Tables, slots: Table, size: int, decide: int, needs: Table
) -> None:
    """Each winner bids for the slots of its new edges, and with `decide` gives way if it lacks one."""
    if not needs[i]:
        return
    vertex, (other, apex) = widen(candidates.vertices[i]), widen(candidates.targets[i])
    for place in smallest_star(mesh.stars, (vertex, other)):
        element, row = in_cavity(mesh.stars, place, vertex, other)
        if element != ABSENT and on_geometry(mesh, row) and not contains(row, apex):
            for end in row:
                if end != ABSENT and end != vertex and not joined_on_geometry(mesh, apex, end):
                    slot = (shuffled(min(apex, end)) + max(apex, end)) % size
                    if not decide:
                        atomic_max(slots, slot, i)
                    elif slots[slot] != i:
                        needs[i] = 0


def enforce_link_condition(device: Device, candidates: Candidates, mesh: Tables, needs: Array) -> None:
    """Clear the `needs` of collapses or swaps, so that no edge of a surface is made twice."""
    slots = device.zeros(SLOTS_PER_CANDIDATE * len(needs), np.int32)
    for decide in range(2):
        device.run(_contest, len(needs), candidates, mesh, slots, len(slots), decide, needs)
