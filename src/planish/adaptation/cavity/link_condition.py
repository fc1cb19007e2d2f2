"""The link condition: no operation makes an edge or a triangle that the mesh has already, or another makes.

Within a flat face or a volume, positive sizes see to that, as a cavity is filled again exactly. On a curved
boundary it is not: both pairs of the four triangles round a vertex may flip to one diagonal.
"""

import numpy as np

from planish.adaptation.cavity.elements import Candidates, in_cavity
from planish.adaptation.tuning import SLOTS_PER_CANDIDATE
from planish.compute import Device, Table, device_function, kernel
from planish.compute.primitives import atomic_max, contains, widen
from planish.domain.working import Tables
from planish.geometry.checks import joined_on_geometry, on_geometry
from planish.memory import Array
from planish.topology.elements import ABSENT, present, shuffled
from planish.topology.links import MOST_MEMBERS, Link, linked_element
from planish.topology.stars import count_at, first_at_edge, smallest_star


@device_function
def meets_link_condition(mesh: Tables, link: Link, cavity: int, boundary: int, k: int) -> bool:
    """With neighbour k for the apex. `cavity` has the bits of the elements, and `boundary` some of those."""
    stars, apex, own = mesh.stars, widen(link.vertices[k]), link.shares[k]
    lines = 0
    for bit in range(MOST_MEMBERS if len(mesh.points[0]) == 3 else 0):
        if boundary >> bit & 1:
            lines |= (present(stars.elements[linked_element(stars, link, bit)]) == 2) << bit
    for j in range(link.size):
        end, shared = widen(link.vertices[j]), link.shares[j] & cavity
        for among, corners in ((cavity, 4), (boundary, len(mesh.points[0])), (lines, 2)):
            if (
                shared & among
                and not shared & among & own
                and first_at_edge(stars, apex, end, 2, corners) != ABSENT
            ):
                return False
        for other in range(j if shared & own and len(mesh.points[0]) == 3 else 0):
            both = shared & link.shares[other]
            new = both and not both & own and link.shares[other] & cavity & own
            if new and count_at(stars, (apex, end, widen(link.vertices[other])), len(stars.elements[0])):
                return False
    return True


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
