"""The point of the model that is nearest to a given one."""

import math
from typing import NamedTuple

from planish.compute import Table, device_function
from planish.compute.primitives import Row, add, add_scaled, dot, filled, scale, sub, widen
from planish.geometry.patches import evaluate
from planish.numerics.simplex import blend
from planish.numerics.vectors import norm, unit
from planish.topology.location import INSIDE, walk

CORRECTIONS = 4
LONGEST_STEP = 3.0  # on a facet, over the slide that it stands for, where a patch is pinched
# A squared distance along the surface, over the facet's width, that the tangent plane covers. Patches meet in
# slight kinks, so the first leaves steps that are higher than the cells of a thin layer.
CLOSE, CLOSE_FOR_LAYERS = 1e-4, 1e-9


class Geometry(NamedTuple):
    """`Patches`, and how a working mesh is tied to them: an element is on the patch `parents - first`."""

    first: int
    partners: Table
    ranks: Table  # 1 for a curve, 2 for a curved triangle, and 0 where all is flat up to the next ridge
    control_points: Table
    tolerances: Table  # lengths
    turn: float  # the most that an edge may sag, over its length
    tilt: float  # the sine of the most that a triangle may lean from the surface
    close: float = CLOSE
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
    beyond: float  # how far the point is past the ridge or corner that stopped the search


@device_function
def patch_of(geometry: Geometry, element: int) -> int:
    return widen(geometry.parents[element]) - geometry.first


@device_function
def centre_of_patch(geometry: Geometry, patch: int) -> Row:
    net = geometry.control_points[patch]
    return add_scaled(scale(add(net[0], net[1]), 1.0 / 3.0), net[2], 1.0 / 3.0)


@device_function
def off_plane(frame: Frame, point: Row) -> Row:
    """The part of the way from the frame to a point that leaves the surface."""
    way = sub(point, frame.point)
    sideways = add_scaled(way, frame.along, -dot(way, frame.along))
    return add_scaled(sideways, frame.across, -dot(way, frame.across))


@device_function
def _slid(net: Row, flat: Row, frame: Frame, tangents: Row, slide: Row) -> Row:
    """The point in the plane of a facet that lies under the end of a slide along its patch."""
    first, second = tangents
    width = dot(second, frame.across)
    to_second = dot(slide, frame.across) / width if width > 0.0 else 0.0
    to_first = (dot(slide, frame.along) - to_second * dot(second, frame.along)) / max(norm(first), 1e-300)
    step = add_scaled(scale(sub(net[1], net[0]), to_first / 3.0), sub(net[2], net[0]), to_second / 3.0)
    return add_scaled(flat, step, min(1.0, LONGEST_STEP * norm(slide) / max(norm(step), 1e-300)))


@device_function
def project(geometry: Geometry, patch: int, start: Row, point: Row) -> Frame:
    """`patch` must be curved, and `start` near it. The way from there to `point` should cross no ridge.

    The steps are Gauss and Newton's, taken on the flat facets. A guess that stayed as far from those as the
    point is would be over neither facet beside a convex edge, and could not get past it.
    """
    guess, least = point, math.inf
    best = Frame(point, filled(point, 0.0), filled(point, 0.0), patch, 0.0)
    for _ in range(CORRECTIONS):
        patch, weights, lowest = walk(None, geometry, patch, start, guess)
        net = geometry.control_points[patch]
        place, first, second = evaluate(net, weights)
        along = unit(first)
        sideways = add_scaled(second, along, -dot(second, along))
        across = unit(sideways) if geometry.ranks[patch] == 2 else filled(point, 0.0)
        way = sub(point, place)
        slide = add_scaled(scale(along, dot(way, along)), across, dot(way, across))
        frame = Frame(add(place, slide), along, across, patch, norm(slide) if lowest < INSIDE else 0.0)
        if dot(way, way) < least:
            best, least = frame, dot(way, way)
        width = sideways if geometry.ranks[patch] == 2 else second
        if dot(slide, slide) <= geometry.close * 9.0 * min(dot(first, first), dot(width, width)):
            break
        start = blend((net[0], net[1], net[2]), weights)
        guess = _slid(net, start, frame, (first, second), slide)
    return best
