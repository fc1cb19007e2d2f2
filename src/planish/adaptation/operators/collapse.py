"""Remove a vertex that has a short edge, by merging it into the neighbour that leaves the best cells."""

import math
from typing import NamedTuple

from planish.adaptation.cavity.elements import Candidates, Context
from planish.adaptation.cavity.measures import geometry_allows, least_acceptable, length_of
from planish.adaptation.cavity.selection import make_key
from planish.adaptation.tuning import FAR_TOO_SHORT, GAIN_PER_HALVING
from planish.compute import Table, device_function, team_kernel
from planish.compute.primitives import Row, lowest_bit, substitute, widen
from planish.compute.teams import (
    leads,
    own_bits,
    own_part,
    team_max,
    team_min,
    team_or,
    team_scratch,
    team_wait,
)
from planish.domain.prefetching import look_ahead
from planish.domain.working import FIXED, Tables, cell_shape
from planish.topology.elements import ABSENT, present
from planish.topology.links import SLOTS, Link, link_of, linked_element, place_in, private_link_of
from planish.topology.orbits import Periodic, is_apart, orbit_of
from planish.topology.stars import star_size


class CollapseRule(NamedTuple):
    short: float
    longest: float  # that a new edge may be, unless the vertex has a longer one already
    floor: float  # see `least_acceptable`
    keep: float
    far: float = FAR_TOO_SHORT  # a shorter edge is urgent


@device_function
def _worst_after(mesh: Tables, link: Link, cells: int, vertex: int, heir: int, bar: float) -> float:
    """The least shape that the merge leaves in these cells, or some value below `bar` if that is."""
    worst, cells = 1.0, own_bits(cells)
    while cells and worst >= bar:
        row = mesh.stars.elements[linked_element(mesh.stars, link, lowest_bit(cells))]
        worst = min(worst, cell_shape(mesh.points, mesh.metric, substitute(row, vertex, heir)))
        cells &= cells - 1
    return team_min(worst)


@device_function
def _overstretches(mesh: Tables, link: Link, k: int, longest: float) -> bool:
    """Whether merging into neighbour k makes an edge that is too long."""
    found = False
    for j in own_part(range(link.size)):
        new = not link.shares[j] & link.shares[k]
        if new and length_of(mesh, widen(link.vertices[k]), widen(link.vertices[j])) > longest:
            found = True
            break
    return team_or(found) != 0


@device_function
def _shortest(lengths: Table, count: int) -> int:
    best = 0
    for k in range(1, count):
        best = k if lengths[k] < lengths[best] else best
    return best


@device_function
def _survey(mesh: Tables, context: Context, link: Link, vertex: int) -> tuple[float, int]:
    """The worst shape, and the bits of the vertex's own curve or face, on which its heir must be."""
    worst, feature = 1.0, 0
    for k in own_part(range(star_size(mesh.stars, vertex) if link.whole else 0)):
        element = linked_element(mesh.stars, link, k)
        worst = min(worst, context.shapes[element])
        feature |= (present(mesh.stars.elements[element]) == mesh.classification[vertex] + 1) << k
    return team_min(worst), team_or(feature)


@device_function
def _images_allow(
    periodic: Periodic, mesh: Tables, context: Context, ends: Row, rule: CollapseRule, own: Row
) -> bool:
    """`own` holds the worst shape at the vertex itself, and the longest edge that it may make."""
    if periodic is None:
        return True
    orbit = orbit_of(periodic, mesh.stars, ends[0], ends[0], ends[1])
    for image in range(1, orbit.size):
        vertex, _, heir = orbit.ends[image]
        link = private_link_of(mesh.stars, vertex)
        k, (worst, feature) = place_in(link, heir), _survey(mesh, context, link, vertex)
        if k == ABSENT or not link.shares[k] & feature or _overstretches(mesh, link, k, own[1]):
            return False
        bar = least_acceptable(rule.floor, rule.keep, min(worst, own[0]))
        if not _worst_after(mesh, link, link.cells & ~link.shares[k], vertex, heir, bar) >= bar:
            return False
        if not geometry_allows(mesh, context.geometry, link, vertex, vertex, link.members, k):
            return False
    return is_apart(orbit)


@team_kernel
def propose_collapse(
    i: int, mesh: Tables, context: Context, candidates: Candidates, rule: CollapseRule
) -> None:
    vertex = widen(candidates.vertices[i])
    look_ahead(mesh, candidates.vertices, i, candidates.size)
    candidates.keys[i] = 0
    if mesh.classification[vertex] == FIXED:
        return
    link = link_of(mesh.stars, vertex)
    worst, feature = _survey(mesh, context, link, vertex)
    lengths, own_longest = team_scratch(SLOTS, 0.0), 0.0
    for k in own_part(range(link.size)):
        length = length_of(mesh, vertex, widen(link.vertices[k]))
        lengths[k], own_longest = length if link.shares[k] & feature else math.inf, max(own_longest, length)
    team_wait()
    own_longest = team_max(own_longest)
    bar, longest = least_acceptable(rule.floor, rule.keep, worst), max(rule.longest, own_longest)
    for _ in range(link.size):
        k = _shortest(lengths, link.size)
        heir, length = widen(link.vertices[k]), lengths[k]
        if leads():
            lengths[k] = math.inf
        team_wait()
        if not length < rule.short:
            return
        if length + own_longest > longest and _overstretches(mesh, link, k, longest):
            continue
        after = _worst_after(mesh, link, link.cells & ~link.shares[k], vertex, heir, bar)
        allowed = after >= bar and geometry_allows(
            mesh, context.geometry, link, vertex, vertex, link.members, k
        )
        if allowed and _images_allow(mesh.periodic, mesh, context, (vertex, heir), rule, (worst, longest)):
            bar, candidates.targets[i] = after, (vertex, heir)
            halvings = -math.log2(length / min(rule.short, own_longest))
            candidates.keys[i] = make_key(GAIN_PER_HALVING * halvings, vertex)
            if length < rule.far:
                candidates.urgent[0] = 1
                if after >= rule.floor:  # these cells will not last, so there is no point in finding the best
                    return
