"""The point of the recovered surface that is nearest to a given one."""

import math
from typing import NamedTuple

from planish.compute import Table, device_function
from planish.compute.primitives import Row, add, add_scaled, dot, entry, filled, pick, scale, sub, widen
from planish.numerics.bezier import evaluate
from planish.numerics.vectors import unit
from planish.topology.elements import ABSENT

LONGEST_WALK = 2000
CORRECTIONS = 4
CLOSE = 1e-4  # a squared distance along the surface, over the facet's size, that the tangent plane covers


class Geometry(NamedTuple):
    """The recovered surface, and how a working mesh is tied to it.

    Tables of patches have a row for each element of the input's skin, counted from `first`.
    """

    first: int
    partners: Table
    ranks: Table  # 1 for a curve, 2 for a curved sheet, and 0 where all is flat up to the next ridge
    control_points: Table
    tolerance: float  # a length
    turn: float  # the most that an edge may sag, over its length
    # Attributes of the working mesh.
    parents: Table = None
    offsets: Table = None
    pending: Table = None


class Frame(NamedTuple):
    """A point of the surface, and unit tangents at right angles there. On a curve the second is zero."""

    point: Row
    along: Row
    across: Row
    patch: int


@device_function
def patch_of(geometry: Geometry, element: int) -> int:
    return widen(geometry.parents[element]) - geometry.first


@device_function
def off_plane(frame: Frame, point: Row) -> Row:
    """The part of the way from the frame to a point that leaves the surface."""
    way = sub(point, frame.point)
    return add_scaled(
        add_scaled(way, frame.along, -dot(way, frame.along)), frame.across, -dot(way, frame.across)
    )


@device_function
def _weights(net: Row, rank: int, point: Row) -> Row:
    """Of the point's foot in the plane or on the line of the corners; not finite if they span none."""
    side, spoke, way = sub(net[1], net[0]), sub(net[2], net[0]), sub(point, net[0])
    lean = dot(spoke, side) / dot(side, side)
    height = add_scaled(spoke, side, -lean)
    third = dot(way, height) / dot(height, height) if rank == 2 else 0.0
    second = dot(way, side) / dot(side, side) - third * lean
    return 1.0 - second - third, second, third


@device_function
def walk_facets(geometry: Geometry, patch: int, start: Row, point: Row) -> tuple[int, Row]:
    """Follow the line from `start` to `point` over the input's facets, until it ends or meets a ridge."""
    rank, previous = widen(geometry.ranks[patch]), ABSENT
    weights = 1.0, 0.0, 0.0
    for _ in range(LONGEST_WALK):
        net = geometry.control_points[patch]
        weights = _weights(net, rank, point)
        if min(weights[0], weights[1], weights[2]) >= 0.0 and math.isfinite(weights[0]):
            return patch, weights
        behind, onward, soonest = _weights(net, rank, start), ABSENT, math.inf
        for corner in range(3):
            partner = entry(geometry.partners, patch, corner)
            there = pick(weights, corner)
            here = pick(behind, corner)
            when = max(here, 0.0) / (max(here, 0.0) - there) if math.isfinite(there) else 1.0
            if (
                not (there >= 0.0 and there < math.inf)
                and partner != ABSENT
                and partner != previous
                and when < soonest
            ):
                onward, soonest = partner, when
        if onward == ABSENT:
            break
        patch, previous = onward, patch
    weights = max(weights[0], 0.0), max(weights[1], 0.0), max(weights[2], 0.0)
    total = weights[0] + weights[1] + weights[2]
    return patch, scale(weights, 1.0 / total) if math.isfinite(total) else (1.0, 0.0, 0.0)


@device_function
def project(geometry: Geometry, patch: int, start: Row, point: Row) -> Frame:
    """`patch` must be curved, and `start` near it. The way from there to `point` should cross no ridge."""
    guess, least = point, math.inf
    best = Frame(point, filled(point, 0.0), filled(point, 0.0), patch)
    for _ in range(CORRECTIONS):
        patch, weights = walk_facets(geometry, patch, start, guess)
        place, first, second = evaluate(geometry.control_points[patch], weights)
        along = unit(first)
        across = (
            unit(add_scaled(second, along, -dot(second, along)))
            if geometry.ranks[patch] == 2
            else filled(point, 0.0)
        )
        way = sub(point, place)
        slide = add_scaled(scale(along, dot(way, along)), across, dot(way, across))
        if dot(way, way) < least:
            best, least = Frame(add(place, slide), along, across, patch), dot(way, way)
        if dot(slide, slide) <= CLOSE * 9.0 * min(dot(first, first), dot(second, second)):
            break
        start, guess = place, add(guess, slide)
    return best
