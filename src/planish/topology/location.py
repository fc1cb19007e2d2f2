"""Find the cell that holds a point, or the facet under it, by walking from one nearby."""

import math
from typing import Any, NamedTuple

from planish.compute import Table, device_function
from planish.compute.primitives import Row, dot, entry, filled, pick, scale, take, widen
from planish.numerics.ellipsoids import least
from planish.numerics.nearest import nearest
from planish.numerics.simplex import barycentric, corner_weights, foot_weights
from planish.numerics.vectors import distance, higher
from planish.topology.adjacency import across
from planish.topology.elements import ABSENT, element_of, is_cell, member_of, shuffled
from planish.topology.stars import Stars, element_at, row_at, star, star_size

INSIDE = -1e-12  # the least weight of a point that is on a facet but for rounding
LONGEST_WALK = 10_000
FIRST_LAP = 4  # steps; the lap that is looked for doubles from this, as in Brent's method
BARELY_OUTSIDE = -0.05  # a weight that may be taken for 0
MOST_DETOURS = 16


class Background(NamedTuple):
    """A mesh as it came, which stays as it is while a copy changes."""

    points: Table
    stars: Stars


@device_function
def first_cell(stars: Stars, vertex: int, otherwise: int) -> int:
    """A cell of a vertex to start walks from. If it has none, `otherwise` or cell 0 stands in."""
    if star_size(stars, vertex) and is_cell(row_at(stars, star(stars, vertex).start)):
        return element_at(stars, star(stars, vertex).start)
    return max(otherwise, 0)


@device_function
def _weights(mesh: Any, patches: Any, element: int, point: Row) -> Row:
    if mesh is not None:
        weights = barycentric(take(mesh.points, mesh.stars.elements[element]), point)
    if patches is not None:
        weights = foot_weights(patches.control_points[element], widen(patches.ranks[element]), point)
    return weights


@device_function
def _beyond(mesh: Any, patches: Any, element: int, corner: int) -> int:
    if mesh is not None:
        other = element_of(across(mesh.stars, member_of(element, corner)))  # which keeps ABSENT
    if patches is not None:
        other = entry(patches.partners, element, corner)
    return other


@device_function
def walk(mesh: Any, patches: Any, start: int, origin: Row, point: Row) -> tuple[int, Row, float]:
    """The element of a point, the weights of its corners, and the least weight before they were clamped.

    That is below INSIDE if the walk was stopped. Either `mesh` or `patches` is None. A point outside the
    mesh, or above a peak of the facets, is in no element, and the walk ends once it has gone round a circle.

    Args:
        mesh: a `Background`. Each cell is left by any facet that the point is behind, at random, which leads
            out of any other circle. If the boundary stops the walk, the best cell that it met is given.
        patches: a `Geometry`. Its facets are crossed along the line from `origin`, up to a ridge.
    """
    element, previous, best, best_least = start, ABSENT, start, -math.inf
    mark, lap_least, blocked, enough = (start, start), -math.inf, False, INSIDE
    best_weights = weights = _weights(mesh, patches, start, point)
    for step in range(LONGEST_WALK):
        finite = abs(dot(weights, filled(weights, 1.0)) - 1.0) < 0.5  # not in a flat element
        lowest = least(weights) if finite else -1e300
        if lowest > best_least or patches is not None:
            best = element
            best_least = lowest
            best_weights = weights if finite else corner_weights(weights, 0)
        if lowest >= enough:
            break
        behind = weights if patches is None else _weights(mesh, patches, element, origin)
        onward, soonest, turn = ABSENT, math.inf, shuffled(step + element) if patches is None else 0
        for k in range(len(weights)):
            corner = (turn + k) % len(weights)
            there, here = pick(weights, corner), max(pick(behind, corner), 0.0)
            when = here / (here - there) if patches is not None and math.isfinite(there) else 1.0
            if when < soonest and not INSIDE <= there < math.inf:
                other = _beyond(mesh, patches, element, corner)
                blocked |= other == ABSENT
                if other != ABSENT and other != previous:
                    onward, soonest = other, when
        if onward == ABSENT:
            break
        lap_least = max(lap_least, lowest)
        if (element, onward) == mark and (blocked or patches is not None):
            enough = -math.inf if patches is None else lap_least
        elif step >= FIRST_LAP and not step & (step - 1):
            mark, lap_least, blocked = (element, onward), -math.inf, False
        element, previous, weights = onward, element, _weights(mesh, patches, onward, point)
    clamped = higher(best_weights, filled(best_weights, 0.0))
    return best, scale(clamped, 1.0 / dot(clamped, filled(clamped, 1.0))), best_least


@device_function
def _round_the_corner(mesh: Background, cell: int, point: Row, least_weight: float) -> int:
    """Of the cells at this one's nearest corner, the one that comes nearest to holding a point."""
    corner = mesh.stars.elements[cell][0]
    for other in mesh.stars.elements[cell]:
        if distance(mesh.points[other], point) < distance(mesh.points[corner], point):
            corner = other
    for place in star(mesh.stars, corner):
        row = row_at(mesh.stars, place)
        weight = least(barycentric(take(mesh.points, row), point)) if is_cell(row) else -math.inf
        if weight > least_weight:
            cell, least_weight = element_at(mesh.stars, place), weight
    return cell


@device_function
def _facing(mesh: Background, vertex: int, point: Row) -> int:
    """The cell through which a line leaves a vertex for a point, or the one that comes nearest to that."""
    cell, best = first_cell(mesh.stars, vertex, 0), -math.inf
    for place in star(mesh.stars, vertex):
        row = row_at(mesh.stars, place)
        if is_cell(row):
            weights, lowest = barycentric(take(mesh.points, row), point), math.inf
            for k in range(len(row)):
                lowest = lowest if pick(row, k) == vertex else min(lowest, pick(weights, k))
            if lowest > best:
                cell, best = element_at(mesh.stars, place), lowest
    return cell


@device_function
def locate(mesh: Background, start: int, point: Row) -> tuple[int, Row]:
    """The cell of a point and its weights there, or those of the nearest place that a walk gets to.

    In a thin layer on a convex wall, the wall is often the only side of a cell that the point is behind.
    And a start that has a corner on a knife edge may lie on the wrong side of the blade.
    """
    first = mesh.stars.elements[start]
    for _ in range(MOST_DETOURS):
        cell, weights, lowest = walk(mesh, None, start, None, point)
        if lowest > BARELY_OUTSIDE:
            return cell, weights
        start = _round_the_corner(mesh, cell, point, lowest)
        if start == cell:
            break
    for corner in first:
        other, weights, lowest = walk(mesh, None, _facing(mesh, widen(corner), point), None, point)
        if lowest > BARELY_OUTSIDE:
            return other, weights
    corners = take(mesh.points, mesh.stars.elements[cell])
    return cell, nearest(corners, len(corners), point)[0]
