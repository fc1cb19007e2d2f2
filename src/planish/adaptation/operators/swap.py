"""Remove an edge by joining its ring to one of the ring's vertices, where that lowers the cost of the cells.

The cost is the smoother's, so that the two work towards the same mesh.
"""

import math
from typing import NamedTuple

from planish.adaptation.cavity.elements import Candidates, Context
from planish.adaptation.cavity.measures import geometry_allows, length_of
from planish.adaptation.cavity.selection import gain_of_repair, make_key
from planish.adaptation.tuning import LARGEST_RING, LEAST_SAVING, VALID
from planish.compute import device_function, team_kernel
from planish.compute.primitives import Row, bit_count, lowest_bit, substitute, widen
from planish.compute.teams import own_bits, own_part, team_choice, team_or
from planish.domain.constraints import FREE
from planish.domain.prefetching import look_ahead
from planish.domain.working import FIXED, ON_FACE, Tables, cell_shape
from planish.smoothing.newton import steep_cost
from planish.topology.elements import ABSENT
from planish.topology.links import Link, link_of, linked_element, owns_edge, place_in, private_link_of
from planish.topology.orbits import Periodic, is_apart, orbit_of
from planish.topology.stars import star_size

NO_SWAP = 2.0  # in place of a ring's worst shape


class SwapRule(NamedTuple):
    poor: float  # only rings with a cell below this shape are tried
    longest: float  # that a new edge may be, unless the old one is longer or its ring below `desperate`
    desperate: float
    least: float  # a ring's worst shape may fall a little, but not below this
    knee: float  # see `newton.Tuning`
    hoped: float  # the shape that children not yet scored are assumed to have, to give up on an apex early
    allowance: float  # taken off each cell's cost; near a typical cost, so that fewer cells are not favoured
    regularity: float  # the cost of a vertex with other than six triangles, which smoothing cannot take away
    keep: float  # the share of a ring's worst shape that must remain


@device_function
def _cost(shape: float, rule: SwapRule) -> float:
    distortion = 1.0 / max(shape, 1e-3 * VALID)
    return distortion + steep_cost(distortion, rule.knee) - rule.allowance


@device_function
def _cost_after(mesh: Tables, link: Link, parents: int, ends: Row, bars: Row, rule: SwapRule) -> float:
    """The cost of the children, if it is below `bars[0]` and no shape below `bars[1]`; else no less."""
    hoped = 2.0 * _cost(rule.hoped, rule)
    cost = hoped * bit_count(parents)
    while parents and cost < bars[0]:
        row = mesh.stars.elements[linked_element(mesh.stars, link, lowest_bit(parents))]
        first = cell_shape(mesh.points, mesh.metric, substitute(row, ends[0], ends[2]))
        second = cell_shape(mesh.points, mesh.metric, substitute(row, ends[1], ends[2]))
        acceptable = min(first, second) >= bars[1]
        cost += _cost(first, rule) + _cost(second, rule) - hoped if acceptable else math.inf
        parents &= parents - 1
    return cost


@device_function
def _overstretches(mesh: Tables, link: Link, ring: int, k: int, longest: float) -> bool:
    """Whether neighbour k, as the apex, gets an edge that is too long."""
    for j in range(link.size):
        joined_anew = (link.shares[j] & ring != 0) & (link.shares[j] & link.shares[k] & ring == 0)
        if joined_anew and length_of(mesh, widen(link.vertices[k]), widen(link.vertices[j])) > longest:
            return True
    return False


@device_function
def _excess(mesh: Tables, vertex: int) -> float:
    """How many triangles a vertex has beyond six, or three on the boundary. Nothing is known of a corner."""
    size, classification = star_size(mesh.stars, vertex), mesh.classification[vertex]
    regular = 6.0 if classification == ON_FACE else 8.0 if size > 6 else 5.0
    return 0.0 if classification == FIXED else size - regular


@device_function
def _added_irregularity(mesh: Tables, link: Link, vertex: int, other: int, wings: int) -> float:
    """Of a flip between two triangles: half the rise in the sum of the squared excesses."""
    change = 2.0 - _excess(mesh, vertex) - _excess(mesh, other)
    while wings:
        change, wings = change + _excess(mesh, widen(link.vertices[lowest_bit(wings)])), wings & (wings - 1)
    return change


@device_function
def _survey(mesh: Tables, context: Context, link: Link, edge: int, rule: SwapRule) -> tuple[float, float]:
    """The worst shape and the cost of an edge's cells."""
    worst, cost, cells = 1.0, 0.0, link.shares[edge] & link.cells
    while cells:
        shape = context.shapes[linked_element(mesh.stars, link, lowest_bit(cells))]
        worst, cost, cells = min(worst, shape), cost + _cost(shape, rule), cells & (cells - 1)
    return worst, cost


@device_function
def _is_barred(mesh: Tables, context: Context, element: int) -> bool:
    """No edge of a held element is swapped, and no ridge."""
    return (context.constraints[element] != FREE) | (mesh.stars.elements[element][2] == ABSENT)


@device_function
def _cost_with(
    mesh: Tables, context: Context, link: Link, vertex: int, places: Row, bars: Row, rule: SwapRule
) -> float:
    """Of swapping the link's edge `places[0]` to the apex `places[1]`; infinite unless that is allowed.

    `bars` holds the cost to beat, and the worst shape before.
    """
    (edge, k), (cost, worst) = places, bars
    other, apex, ring = widen(link.vertices[edge]), widen(link.vertices[k]), link.shares[edge] & link.cells
    least = max(rule.keep * worst, min(worst, rule.least), VALID)
    after = _cost_after(mesh, link, ring & ~link.shares[k], (vertex, other, apex), (cost, least), rule)
    if after < cost:
        longest = max(rule.longest, length_of(mesh, vertex, other))
        fits = worst < rule.desperate or not _overstretches(mesh, link, ring, k, longest)
        if fits and geometry_allows(mesh, context.geometry, link, vertex, other, link.shares[edge], k):
            return after
    return math.inf


@device_function
def _added_by_images(
    periodic: Periodic, mesh: Tables, context: Context, ends: Row, worst: float, rule: SwapRule
) -> float:
    """The rise in cost on the periodic images of a swap, given by its two ends and its apex."""
    if periodic is None:
        return 0.0
    orbit = orbit_of(periodic, mesh.stars, ends[0], ends[1], ends[2])
    added = 0.0 if is_apart(orbit) else math.inf
    for image in range(1, orbit.size):
        vertex, other, apex = orbit.ends[image]
        link = private_link_of(mesh.stars, vertex)
        edge, k = place_in(link, other), place_in(link, apex)
        if edge == ABSENT or k == ABSENT:
            return math.inf
        for bit in range(star_size(mesh.stars, vertex)):
            in_ring = link.shares[edge] >> bit & 1
            if in_ring and _is_barred(mesh, context, linked_element(mesh.stars, link, bit)):
                return math.inf
        least, cost = _survey(mesh, context, link, edge, rule)
        no_bar = math.inf, min(least, worst)
        added += _cost_with(mesh, context, link, vertex, (edge, k), no_bar, rule) - cost
    return added


@device_function
def _best_apex(
    mesh: Tables, context: Context, link: Link, vertex: int, edge: int, before: Row, rule: SwapRule
) -> int:
    (worst, cost), other, ring = before, widen(link.vertices[edge]), link.shares[edge] & link.cells
    # An edge within a face must give way to the other diagonal of its two facets.
    facets, apexes = link.shares[edge] & ~link.cells, 0
    for k in range(link.size):
        apexes |= ((link.shares[k] & (facets if facets else ring) != 0) & (k != edge)) << k
    if len(mesh.stars.elements[0]) == 3:
        cost -= rule.regularity * _added_irregularity(mesh, link, vertex, other, apexes)
    if not facets and bit_count(ring) < len(mesh.stars.elements[0]):
        apexes &= -apexes  # the smallest rings have one outcome, whichever the apex
    best, cost = ABSENT, cost - LEAST_SAVING
    while apexes:
        k, apexes = lowest_bit(apexes), apexes & (apexes - 1)
        ends = vertex, other, widen(link.vertices[k])
        added = _added_by_images(mesh.periodic, mesh, context, ends, worst, rule) if facets else 0.0
        after = _cost_with(mesh, context, link, vertex, (edge, k), (cost - added, worst), rule) + added
        if after < cost:
            best, cost = ends[2], after
    return best


@team_kernel
def propose_swap(i: int, mesh: Tables, context: Context, candidates: Candidates, rule: SwapRule) -> None:
    """`context.checked` holds how many of the first elements each vertex is known to have no swap among."""
    vertex = widen(candidates.vertices[i])
    look_ahead(mesh, candidates.vertices, i, candidates.size)
    link = link_of(mesh.stars, vertex)
    fresh, poor, barred = 0, 0, 0
    for k in own_part(range(star_size(mesh.stars, vertex) if link.whole else 0)):
        element = linked_element(mesh.stars, link, k)
        fresh |= (element >= context.checked[vertex]) << k
        poor |= (context.shapes[element] < rule.poor) << k
        barred |= _is_barred(mesh, context, element) << k
    (fresh, poor, barred), edges = team_or((fresh, poor, barred)), 0
    for edge in own_part(range(link.size)):
        other, ring = widen(link.vertices[edge]), link.shares[edge]
        wanted = (ring & fresh != 0) & (ring & poor != 0) & (ring & barred == 0)
        small = bit_count(ring & link.cells) <= LARGEST_RING
        edges |= (wanted & small & owns_edge(mesh.stars, vertex, other)) << edge
    edges, least, choice = own_bits(team_or(edges)), NO_SWAP, 0
    while edges:
        edge, edges = lowest_bit(edges), edges & (edges - 1)
        worst, cost = _survey(mesh, context, link, edge, rule)
        apex = _best_apex(mesh, context, link, vertex, edge, (worst, cost), rule) if worst < least else ABSENT
        if apex != ABSENT:
            least, choice = worst, edge << 32 | apex
    least, choice = team_choice(least, choice)
    candidates.keys[i] = make_key(gain_of_repair(least), vertex) if least < NO_SWAP else 0
    if least < NO_SWAP:
        candidates.targets[i] = widen(link.vertices[choice >> 32]), choice & 0xFFFFFFFF
