"""The bend across a side of an element, and the bend that the elements behind it lead one to expect.

Triangles are unfolded into the plane of the first, and their bends become heights over it. A quadric through
its corners is fitted to those. That is the same for cells of any stretching, and for bends of any size.
"""

import math
from typing import NamedTuple

from planish.compute import device_function
from planish.compute.primitives import Row, add, add_scaled, dot, entry, filled, scale, sub, widen
from planish.geometry.recovery.adjacency import ROUNDED, FacetAdjacency
from planish.numerics.tensors import add_outer, diagonal, solve
from planish.numerics.vectors import norm, perpendicular, unit
from planish.topology.elements import ABSENT, corner_at, rank_of, wing_of
from planish.topology.location import Background

STIFFNESS = 2e-3  # the price of curvature that the samples leave open
ONWARD = -0.7  # the cosine below which two edges at a vertex continue each other
FAR_ROW = 1.6  # a distance from the side, over that of the far vertex, at which a sample lies behind that
NEARLY_LEVEL = 0.02  # of the bend that is being judged


class Hinge(NamedTuple):
    """Two elements at a side from a to b. For lines, a and b are one vertex."""

    wing: int  # the far vertex of the second element
    widths: tuple[float, float]
    feet: tuple[float, float]  # of the two far vertices on the side, as shares of the way from a to b
    turn: Row  # as long as the chord of the bend, and pointing to its inside


class Expectation(NamedTuple):
    bend: float  # negative if it goes the other way
    scatter: float  # of the samples about the fit, as a bend
    paired: bool  # whether the element has a level neighbour, as in the tessellation of a CAD face
    blind: bool  # whether the face or curve ends behind it
    ending: bool  # whether a curve ends behind the next line


@device_function
def hinge_at(mesh: Background, adjacency: FacetAdjacency, partner: int, a: int, b: int, own: int) -> Hinge:
    """`own` is the far vertex of the first element, and `partner` the second."""
    row, start = widen(mesh.stars.elements[adjacency.first + partner]), mesh.points[a]
    wing = wing_of(row, a, b)
    side, near, far = sub(mesh.points[b], start), sub(mesh.points[own], start), sub(mesh.points[wing], start)
    length = dot(side, side)
    feet = (dot(near, side) / length, dot(far, side) / length) if length > 0.0 else (0.0, 0.0)
    near, far = add_scaled(near, side, -feet[0]), add_scaled(far, side, -feet[1])
    widths = max(norm(near), 1e-100), max(norm(far), 1e-100)
    return Hinge(wing, widths, feet, add(scale(near, 1.0 / widths[0]), scale(far, 1.0 / widths[1])))


@device_function
def _signed(turn: Row, upward: Row) -> float:
    """A bend counts in full unless it is nearly square to the way up."""
    return min(max(2.0 * dot(turn, upward), -norm(turn)), norm(turn))


@device_function
def _unfolded(hinge: Hinge, a: Row, b: Row, own: Row, bend: float) -> Row:
    """The place of a hinge's wing, from those of its other vertices: two coordinates and a height."""
    side = sub(b, a)
    way = sub(own, add_scaled(a, side, hinge.feet[0]))
    x, y, z = add_scaled(add_scaled(a, side, hinge.feet[1]), way, -hinge.widths[1] / hinge.widths[0])
    return x, y, z + bend * hinge.widths[1]


@device_function
def _terms(place: Row) -> Row:
    x, y, _ = place
    return x * (1.0 - x - y), x * y, y * (1.0 - x - y)


@device_function
def _with_sample(sums: Row, place: Row) -> Row:
    """The normal equations of the fit, the sum of the squared heights, and the sum of the weights."""
    terms, height = _terms(place), place[2]
    weight = 1.0 / (1.0 + dot(terms, terms))
    matrix, loads = add_outer(sums[0], terms, weight), add_scaled(sums[1], terms, weight * height)
    return matrix, loads, sums[2] + weight * height * height, sums[3] + weight


@device_function
def _expect_of_triangle(
    mesh: Background, adjacency: FacetAdjacency, i: int, corners: Row, hinge: Hinge
) -> Expectation:
    """A crease may go on past the ends of the side, so nothing beyond an edge that continues it is asked."""
    (a, b, apex), points, elements = corners, mesh.points, mesh.stars.elements
    upward = unit(perpendicular(sub(points[b], points[a]), sub(points[apex], points[a])))
    upward, top = scale(upward, math.copysign(1.0, dot(upward, hinge.turn))), (0.0, 1.0, 0.0)
    sums, paired, seen = (diagonal(top, STIFFNESS), filled(top, 0.0), 0.0, 0.0), False, 0
    for k in range(2):
        end, other = (a, b) if k == 0 else (b, a)
        base, corner = (float(k), 0.0, 0.0), corner_at(widen(elements[adjacency.first + i]), other)
        near = entry(adjacency.partners, i, corner)
        if near == ABSENT:
            continue
        first = hinge_at(mesh, adjacency, near, end, apex, other)
        wing = _unfolded(first, base, top, (1.0 - k, 0.0, 0.0), _signed(first.turn, upward))
        sums, seen = _with_sample(sums, wing), seen + (wing[1] > FAR_ROW)
        level = entry(adjacency.kinds, i, corner) <= ROUNDED or norm(first.turn) < NEARLY_LEVEL * norm(
            hinge.turn
        )
        paired |= level
        onward = dot(unit(sub(points[first.wing], points[end])), unit(sub(points[other], points[end])))
        for j in range(1 if onward < ONWARD else 2):
            pivot, behind, at_pivot, at_behind = (apex, end, top, base) if j == 0 else (end, apex, base, top)
            far = entry(adjacency.partners, near, corner_at(widen(elements[adjacency.first + near]), behind))
            if far != ABSENT:
                second = hinge_at(mesh, adjacency, far, pivot, first.wing, behind)
                place = _unfolded(second, at_pivot, wing, at_behind, _signed(second.turn, upward))
                sums, seen = _with_sample(sums, place), seen + (j == 0 and (level or wing[1] > 0.5))
    sags = solve(sums[0], sums[1])
    scatter = math.sqrt(max(sums[2] - dot(sags, sums[1]), 0.0) / max(sums[3], 1e-300))
    height = dot(sags, _terms(_unfolded(hinge, (0.0, 0.0, 0.0), (1.0, 0.0, 0.0), top, 0.0)))
    if paired and not seen:  # samples along a strip say nothing of the bend across it
        height = 0.0
    return Expectation(height / hinge.widths[1], scatter / hinge.widths[0], paired, seen == 0, False)


@device_function
def expectation(
    mesh: Background, adjacency: FacetAdjacency, i: int, corners: Row, hinge: Hinge
) -> Expectation:
    """At a hinge, from the side of its first element. `corners` are the side's ends and the far vertex."""
    row = widen(mesh.stars.elements[adjacency.first + i])
    if rank_of(row) == 2:
        return _expect_of_triangle(mesh, adjacency, i, corners, hinge)
    end, _, far = corners
    partner = entry(adjacency.partners, i, corner_at(row, end))
    if partner == ABSENT:
        return Expectation(0.0, 0.0, True, True, False)
    behind = hinge_at(mesh, adjacency, partner, far, far, end)
    share = (hinge.widths[0] + hinge.widths[1]) / (behind.widths[0] + behind.widths[1])
    ending = min(adjacency.partners[partner][0], adjacency.partners[partner][1]) == ABSENT
    return Expectation(share * _signed(behind.turn, unit(hinge.turn)), 0.0, True, False, ending)
