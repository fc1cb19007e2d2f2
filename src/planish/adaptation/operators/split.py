"""Split the longest edge of a vertex, where it is too long; or the longest of a cell that is too thin."""

import math
from typing import NamedTuple

from planish.adaptation.cavity.elements import NEW_VERTEX, Candidates, Context, in_cavity, replaced_corners
from planish.adaptation.cavity.images import image_point, may_split
from planish.adaptation.cavity.measures import child_spokes, least_acceptable, length_of
from planish.adaptation.cavity.selection import GAIN_LEVELS, make_key
from planish.adaptation.tuning import (
    FAR_TOO_LONG,
    GAIN_PER_DOUBLING,
    LEADER_KEEP,
    MOST_OFF_CENTRE,
    TOWARDS_RING,
    VALID,
)
from planish.compute import Table, device_function, kernel, team_kernel
from planish.compute.primitives import Row, add, add_scaled, filled, lowest_bit, pick, scale, sub, widen
from planish.compute.teams import own_bits, own_part, team_choice, team_max, team_min, team_or, team_sum
from planish.domain.prefetching import look_ahead
from planish.domain.working import Tables, cell_metric, squared_at
from planish.numerics.simplex import shape
from planish.numerics.vectors import distance
from planish.topology.elements import ABSENT, MOST_ELEMENTS, is_cell
from planish.topology.links import Link, link_of, owns_edge, place_in, private_link_of
from planish.topology.orbits import Periodic, orbit_of
from planish.topology.stars import element_at, row_at, smallest_star, star


class SplitRule(NamedTuple):
    long: float
    floor: float  # see `least_acceptable`
    keep: float
    rival: float  # see RIVAL
    old: int = MOST_ELEMENTS  # only edges between vertices below this number are split, and at their middle
    far: float = FAR_TOO_LONG  # a longer edge is urgent


class BisectRule(NamedTuple):
    """Lengths are Euclidean, and shapes may fall."""

    thin: float  # only cells below this shape have their longest edge halved
    least: float  # the shape that every child must exceed
    # Two lengths for each vertex, the first as its logarithm. A cell is left whole unless it is longer than
    # the first at some corner, and than the second at all.
    finest: Table
    diagonal: float  # of the mesh's box, by which the longest edges go first in any units


@device_function
def middle(mesh: Tables, vertex: int, other: int) -> Row:
    """The point that halves an edge's length, if size varies linearly along it."""
    edge = sub(mesh.points[other], mesh.points[vertex])
    near = squared_at(mesh, vertex, edge)
    far = squared_at(mesh, other, edge)
    share = 1.0 / (1.0 + math.sqrt(math.sqrt(near / far)))
    share = min(max(share, 0.5 - MOST_OFF_CENTRE), 0.5 + MOST_OFF_CENTRE)
    return add_scaled(mesh.points[vertex], edge, share)


@device_function
def survey_ring(mesh: Tables, context: Context, vertex: int, other: int) -> tuple[float, Row, bool]:
    """An edge's worst cell, or -inf if it is held; the centre of its ring; and whether it is inside."""
    worst, centre, count = 1.0, filled(mesh.points[vertex], 0.0), 0
    inside = len(mesh.stars.elements[0]) > len(mesh.points[0])
    for place in own_part(smallest_star(mesh.stars, (vertex, other))):
        element, row = in_cavity(mesh.stars, place, vertex, other)
        if element != ABSENT:
            inside &= is_cell(row)
            worst = -math.inf if context.constraints[element] else min(worst, context.shapes[element])
            for corner in row:
                if (corner != vertex) & (corner != other) & (corner != ABSENT):
                    centre, count = add(centre, mesh.points[corner]), count + 1
    return team_min(worst), scale(team_sum(centre), 1.0 / team_sum(count)), team_min(inside) != 0


@device_function
def _longest_in_ring(mesh: Tables, link: Link, vertex: int, edge: int, enough: float) -> float:
    """Of the edges that join the ring to the ends of the link's `edge`, or to itself."""
    other, ring, corners = widen(link.vertices[edge]), link.shares[edge] & link.cells, 0
    for k in own_part(range(link.size)):
        corners |= ((link.shares[k] & ring != 0) & (k != edge)) << k
    corners = team_or(corners)
    own, longest = own_bits(corners), 0.0
    while own and longest <= enough:
        k, own = lowest_bit(own), own & (own - 1)
        corner, earlier = widen(link.vertices[k]), corners & ((1 << k) - 1)
        longest = max(longest, length_of(mesh, corner, vertex), length_of(mesh, corner, other))
        while earlier:
            j, earlier = lowest_bit(earlier), earlier & (earlier - 1)
            if link.shares[j] & link.shares[k] & ring:
                longest = max(longest, length_of(mesh, corner, widen(link.vertices[j])))
    return team_max(longest)


@device_function
def _longest_edge(mesh: Tables, link: Link, vertex: int, barred: int, rule: SplitRule) -> tuple[float, int]:
    """The length and the place in the link of the longest edge that is due, or ABSENT for the latter."""
    longest, edge = rule.long, ABSENT
    for k in own_part(range(link.size)):
        end = widen(link.vertices[k])
        if end < rule.old and owns_edge(mesh.stars, vertex, end) and not barred >> k & 1:
            length = length_of(mesh, vertex, end)
            if length > longest:
                longest, edge = length, k
    negative, edge = team_choice(-longest, edge)
    return -negative, edge


@device_function
def worst_child(mesh: Tables, vertex: int, other: int, point: Row) -> float:
    """The least shape that a split at `point` leaves, each child taken in its parent's metric."""
    worst = 1.0
    for place in own_part(smallest_star(mesh.stars, (vertex, other))):
        for member in replaced_corners(mesh.stars, place, vertex, other):
            metric = cell_metric(mesh.metric, row_at(mesh.stars, place))
            worst = min(worst, shape(child_spokes(mesh, member, point), metric))
    return team_min(worst)


@device_function
def survey_images(
    periodic: Periodic, mesh: Tables, context: Context, vertex: int, other: int, point: Row
) -> tuple[float, float, float]:
    """Over an edge's periodic images: the worst cell, or -inf; the worst child; and the longest rival."""
    before, after, rival = 1.0, 1.0, 0.0
    if periodic is not None:
        orbit = orbit_of(periodic, mesh.stars, vertex, other, widen(NEW_VERTEX))
        before = 1.0 if may_split(mesh.stars, orbit) else -math.inf
        for image in range(1, orbit.size):
            a, b, _ = orbit.ends[image]
            before = min(before, survey_ring(mesh, context, a, b)[0])
            after = min(after, worst_child(mesh, a, b, image_point(mesh.points, orbit, image, point)))
            link = private_link_of(mesh.stars, a)
            edge = place_in(link, b)
            rival = max(rival, _longest_in_ring(mesh, link, a, edge, math.inf) if edge != ABSENT else 0.0)
    return before, after, rival


@team_kernel
def propose_split(i: int, mesh: Tables, context: Context, candidates: Candidates, rule: SplitRule) -> None:
    vertex = widen(candidates.vertices[i])
    look_ahead(mesh, candidates.vertices, i, candidates.size)
    candidates.keys[i] = 0
    if vertex >= rule.old:
        return
    link = link_of(mesh.stars, vertex)
    barred = 0
    while True:
        longest, edge = _longest_edge(mesh, link, vertex, barred, rule)
        if edge == ABSENT:
            return
        other = widen(link.vertices[edge])
        before, centre, inside = survey_ring(mesh, context, vertex, other)
        halfway = middle(mesh, vertex, other)
        images = survey_images(mesh.periodic, mesh, context, vertex, other, halfway)
        images_before, images_after, rival = images
        before = min(before, images_before)
        if before > 0.0:
            break
        barred |= 1 << edge
    rival = max(_longest_in_ring(mesh, link, vertex, edge, rule.rival * longest), rival)
    if rival > rule.rival * longest:
        return
    bar = least_acceptable(rule.floor, rule.keep, before)
    if rival <= longest * (1.0 + 1e-9):
        bar = max(min(bar, LEADER_KEEP * before), VALID)
    for trial in range(2 if inside and rule.old == MOST_ELEMENTS else 1):
        point = add_scaled(halfway, sub(centre, halfway), TOWARDS_RING * trial)
        after = min(worst_child(mesh, vertex, other, point), images_after)
        if after >= bar:
            bar, candidates.points[i], candidates.targets[i] = after, point, (other, NEW_VERTEX)
            candidates.keys[i] = make_key(GAIN_PER_DOUBLING * math.log2(longest), vertex)
            if longest > rule.far:
                candidates.urgent[0] = 1


@device_function
def _longest_of_cell(points: Table, cell: Row) -> tuple[float, int, int]:
    """The length and the ends of a cell's longest edge."""
    longest = 0.0, widen(cell[0]), widen(cell[0])
    for i in range(1, len(cell)):
        for j in range(i):
            a, b = widen(pick(cell, i)), widen(pick(cell, j))
            length = distance(points[a], points[b])
            if length > longest[0]:
                longest = length, a, b
    return longest


@kernel
def propose_bisect(i: int, mesh: Tables, context: Context, candidates: Candidates, rule: BisectRule) -> None:
    vertex, longest = widen(candidates.vertices[i]), 0.0
    candidates.keys[i] = 0
    for place in star(mesh.stars, vertex):
        if not context.shapes[element_at(mesh.stars, place)] < rule.thin:
            continue
        cell = row_at(mesh.stars, place)
        length, a, b = _longest_of_cell(mesh.points, cell)
        wanted = (a == vertex or b == vertex) and length > longest
        finest, bound = math.inf, 0.0
        for corner in cell:
            finest, bound = min(finest, rule.finest[corner][0]), max(bound, rule.finest[corner][1])
        if not (wanted and length > max(math.exp(finest), bound)):
            continue
        other, point = a + b - vertex, scale(add(mesh.points[a], mesh.points[b]), 0.5)
        before, after, _ = survey_images(mesh.periodic, mesh, context, vertex, other, point)
        before = min(before, survey_ring(mesh, context, vertex, other)[0])
        if before > 0.0 and min(after, worst_child(mesh, vertex, other, point)) > rule.least:
            longest, candidates.points[i], candidates.targets[i] = length, point, (other, NEW_VERTEX)
            gain = GAIN_LEVELS + GAIN_PER_DOUBLING * math.log2(length / rule.diagonal)
            candidates.keys[i] = make_key(gain, vertex)
