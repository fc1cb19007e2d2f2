"""Remove a vertex that has a short edge, by merging it into the neighbour that leaves the best cells."""

import math
from typing import NamedTuple

from planish.adaptation.bending import skin_allows
from planish.adaptation.cavity import Ledger, Plans, element_at
from planish.adaptation.measures import least_acceptable, length_of
from planish.adaptation.selection import make_key
from planish.compute import kernel, shared
from planish.compute.primitives import lowest_bit, scratch, substitute, widen
from planish.mesh.elements import element_of, present
from planish.mesh.neighbours import SLOTS, Link, link_of
from planish.mesh.stars import star
from planish.mesh.working import PINNED, Tables, cell_shape
from planish.surface.projection import Skin

GAIN_PER_HALVING = 4.0
FAR_TOO_SHORT = 0.4


class CollapseRule(NamedTuple):
    short: float
    longest: float  # that a new edge may be, unless the vertex has a longer one already
    floor: float  # see `least_acceptable`
    keep: float


@shared
def _worst_after(mesh: Tables, link: Link, cells: int, vertex: int, heir: int, bar: float) -> float:
    """The least shape that the merge leaves in these cells, or some value below `bar` if that is."""
    worst = 1.0
    while cells and worst >= bar:
        row = mesh.stars.elements[element_at(mesh.stars, link, lowest_bit(cells))]
        worst = min(worst, cell_shape(mesh.points, mesh.metric, substitute(row, vertex, heir)))
        cells &= cells - 1
    return worst


@shared
def _overstretches(mesh: Tables, link: Link, k: int, longest: float) -> bool:
    """Whether merging into neighbour k makes an edge that is too long."""
    for j in range(link.count):
        new = not link.shares[j] & link.shares[k]
        if new and length_of(mesh, widen(link.vertices[k]), widen(link.vertices[j])) > longest:
            return True
    return False


@kernel
def propose_collapse(
    i: int, mesh: Tables, ledger: Ledger, plans: Plans, rule: CollapseRule, skin: Skin
) -> None:
    vertex = widen(plans.vertices[i])
    plans.keys[i] = 0
    if mesh.freedom[vertex] == PINNED:
        return
    link = link_of(mesh.stars, vertex)
    # Only a neighbour on the vertex's own line or face can take its place.
    worst, feature = 1.0, 0
    for place in star(mesh.stars, vertex) if link.whole else range(0):
        element = element_of(widen(mesh.stars.members[place]))
        worst = min(worst, ledger.shapes[element])
        feature |= (present(mesh.stars.elements[element]) == mesh.freedom[vertex] + 1) << (place - link.first)
    bar, own_longest = least_acceptable(rule.floor, rule.keep, worst), 0.0
    lengths = scratch(SLOTS, 0.0)
    for k in range(link.count):
        lengths[k] = length_of(mesh, vertex, widen(link.vertices[k]))
        own_longest = max(own_longest, lengths[k])
    longest = max(rule.longest, own_longest)
    for k in range(link.count):
        heir, length = widen(link.vertices[k]), lengths[k]
        if length < rule.short and link.shares[k] & feature and not _overstretches(mesh, link, k, longest):
            after = _worst_after(mesh, link, link.cells & ~link.shares[k], vertex, heir, bar)
            if after >= bar and skin_allows(mesh, skin, link, vertex, vertex, -1, k):
                bar, plans.targets[i] = after, (vertex, heir)
                plans.keys[i] = make_key(
                    -GAIN_PER_HALVING * math.log2(length / min(rule.short, own_longest)), vertex
                )
                if length < FAR_TOO_SHORT:
                    plans.urgent[0] = 1
