"""Keep two plans from making the same edge of a curved skin, which would pinch it.

Within a flat wall or a volume, cavities that share no element cannot span the same edge. On a curved skin
they can: both pairs of the four triangles round a vertex may flip to one diagonal.
"""

import numpy as np

from planish.adaptation.cavity.elements import Plans, in_cavity, search_span
from planish.compute import Device, Table, kernel
from planish.compute.primitives import atomic_max, contains, widen
from planish.domain.working import Tables
from planish.geometry.checks import is_skin, joined_in_skin
from planish.memory import Array
from planish.topology.elements import ABSENT, shuffled

SLOTS_PER_PLAN = 8  # two edges that meet in a slot only make one of their plans wait for the next pass


@kernel
def _contest(i: int, plans: Plans, mesh: Tables, slots: Table, size: int, decide: int, needs: Table) -> None:
    """Each winner bids for the slots of its new edges, and with `decide` gives way if it lacks one."""
    if not needs[i]:
        return
    vertex, (other, apex) = widen(plans.vertices[i]), widen(plans.targets[i])
    for place in search_span(mesh.stars, vertex, other):
        element, row = in_cavity(mesh.stars, place, vertex, other)
        if element != ABSENT and is_skin(mesh, row) and not contains(row, apex):
            for end in row:
                if end != ABSENT and end != vertex and not joined_in_skin(mesh, apex, end):
                    slot = (shuffled(min(apex, end)) + max(apex, end)) % size
                    if not decide:
                        atomic_max(slots, slot, i)
                    elif slots[slot] != i:
                        needs[i] = 0


def drop_twins(device: Device, plans: Plans, mesh: Tables, needs: Array) -> None:
    """Clear the `needs` of collapses or swaps, so that no edge of the skin is made twice."""
    slots = device.zeros(SLOTS_PER_PLAN * len(needs), np.int32)
    for decide in range(2):
        device.run(_contest, len(needs), plans, mesh, slots, len(slots), decide, needs)
