"""Where the boundary passes through itself, and where a segment first meets it.

Two facets cross if an edge of one goes through the inside of the other, and has no vertex in common with it.
Facets that touch or lie in one plane do not, even if rounding has pushed one a little way into the other.
"""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, kernel, select
from planish.compute.primitives import (
    Row,
    add,
    contains,
    dot,
    filled,
    lowest_bit,
    pick,
    scratch,
    sub,
    take,
    widen,
)
from planish.memory import Array
from planish.numerics.ellipsoids import greatest, least
from planish.numerics.vectors import EPSILON, cross, higher, lower, norm, perpendicular, products
from planish.topology.elements import ABSENT
from planish.topology.facet_tree import FacetTree, corners_at, facet_tree
from planish.topology.tree import LEAF, after, box_of, in_leaf


class Crossings(NamedTuple):
    flags: Array  # a uint8 for each row of the table
    total: int  # of the facets that are flagged


@device_function
def _normal(corners: Row) -> Row:
    return perpendicular(sub(corners[1], corners[0]), sub(corners[2], corners[0]))


@device_function
def _span(a: Row, b: Row, c: Row) -> tuple[float, float]:
    """The determinant of the spokes, of which the plane has two; and how much it can change by moving
    each corner by a unit."""
    if len(a) == 2:
        return a[0] * c[1] - a[1] * c[0], norm(a) + norm(c) + norm(sub(a, c))
    ab, bc, ca = cross(a, b), cross(b, c), cross(c, a)
    return dot(ab, c), norm(ab) + norm(bc) + norm(ca) + norm(add(add(ab, bc), ca))


@device_function
def _side(a: Row, b: Row, c: Row, point: Row, rounding: float) -> int:
    """The side of the plane abc, or in 2D of the line ab, that a point is on: 1, -1, or 0 if in doubt."""
    first, second, third = sub(b, a), sub(c, a), sub(point, a)
    if len(a) == 3:  # most are clear by far more than this bound on the doubt, which is cheap
        volume = dot(cross(first, second), third)
        squares = dot(first, first) + dot(second, second) + dot(third, third)
        if abs(volume) > squares * (3.0 * rounding + 8.0 * EPSILON * math.sqrt(squares)):
            return (volume > 0.0) - (volume < 0.0)
    determinant, change = _span(first, second, third)
    doubt = rounding * change
    if len(a) == 3:  # four points in a row span no areas, and leave only the error of the products
        doubt += 8.0 * EPSILON * norm(first) * norm(second) * norm(third)
    return (determinant > doubt) - (determinant < -doubt)


@device_function
def _turns(start: Row, end: Row, corners: Row, rounding: float) -> tuple[int, int]:
    """How many borders of a facet a line passes surely on the one hand, and how many on the other."""
    left = right = 0
    for k in range(len(start)):
        here, following = pick(corners, k), pick(corners, (k + 1) % 3)
        if len(start) == 2:
            side = _side(start, end, end, here, rounding) * (1 - 2 * k)
        else:
            side = _side(start, end, here, following, rounding)
        left, right = left + (side > 0), right + (side < 0)
    return left, right


@device_function
def _pierces(start: Row, end: Row, corners: Row, rounding: float) -> bool:
    left, right = _turns(start, end, corners, rounding)
    a, b, c = corners
    return (
        max(left, right) == len(start) and _side(a, b, c, start, rounding) * _side(a, b, c, end, rounding) < 0
    )


@device_function
def _goes_through(facets: FacetTree, row: Row, other: Row) -> bool:
    """Whether an edge of the first facet pierces the other."""
    own, corners = take(facets.points, row), take(facets.points, other)
    normal = _normal(corners)
    margin, above, below = facets.rounding**2 * dot(normal, normal), 0, 0
    for k in range(3):
        height = dot(normal, sub(own[k], corners[0]))
        clear = (height * height > margin) & (not contains(other, row[k]))
        above, below = above | (clear & (height > 0.0)) << k, below | (clear & (height < 0.0)) << k
    if (above == 0) | (below == 0):
        return False
    for k in range(3):
        ends = 1 << k | 1 << (k + 1) % 3
        if (
            above & ends
            and below & ends
            and _pierces(pick(own, k), pick(own, (k + 1) % 3), corners, facets.rounding)
        ):
            return True
    return False


@device_function
def _overlap(first: tuple[Row, Row], second: tuple[Row, Row]) -> bool:
    a, b, c, d = first[0], first[1], second[0], second[1]
    level = (a[0] <= d[0]) & (c[0] <= b[0]) & (a[1] <= d[1]) & (c[1] <= b[1])
    return level & (a[-1] <= d[-1]) & (c[-1] <= b[-1])


@kernel
def _flag_crossings(leaf: int, facets: FacetTree, flags: Table) -> None:
    """Try the facets of one leaf against those after them in the tree's order, so each pair once."""
    tree, node = facets.tree, facets.tree.leaves + leaf
    own, reach = in_leaf(tree, node), (tree.lows[node], tree.highs[node])
    boxes = scratch(LEAF, reach)
    for k in range(LEAF):
        boxes[k] = box_of(corners_at(facets, min(own.start + k, own.stop - 1)))
    while node:
        if _overlap(reach, (tree.lows[node], tree.highs[node])):
            if node < tree.leaves:
                node *= 2
                continue
            others, near = in_leaf(tree, node), 0  # a bit for each pair, so that one loop serves them all
            for j in range(LEAF):
                place = min(others.start + j, others.stop - 1)
                box = box_of(corners_at(facets, place))
                for k in range(LEAF):
                    wanted = (own.start + k < place) & (place == others.start + j)
                    near |= (_overlap(boxes[k], box) & wanted) << (LEAF * j + k)
            while near:
                bit, near = lowest_bit(near), near & (near - 1)
                mine, place = own.start + bit % LEAF, others.start + bit // LEAF
                row, other = facets.rows[mine], facets.rows[place]
                shared = contains(other, row[0]) + contains(other, row[1]) + contains(other, row[2])
                if shared < len(reach[0]) - 1 and (
                    _goes_through(facets, row, other) or _goes_through(facets, other, row)
                ):
                    flags[facets.elements[mine]] = flags[facets.elements[place]] = 1
        node = after(node)


def find_crossings(device: Device, points: Array, elements: Array, rounding: float = 0.0) -> Crossings:
    """The facets that cross another. See `facet_tree` for the tables.

    Args:
        rounding: how far a point may be from where it was meant, if that is more than float64 explains.
    """
    facets, flags = facet_tree(device, points, elements), device.zeros(len(elements), np.uint8)
    facets = facets._replace(rounding=max(facets.rounding, float(rounding)))
    device.run(_flag_crossings, -(-facets.tree.length // LEAF), facets, flags)
    return Crossings(flags, len(select(device, flags)))


@device_function
def _paces(way: Row) -> Row:
    """The share of a segment for each unit along an axis; huge along one that it does not follow."""
    a, b = (
        math.copysign(1.0 / max(abs(way[0]), 1e-200), way[0]),
        math.copysign(1.0 / max(abs(way[1]), 1e-200), way[1]),
    )
    if len(way) == 2:
        return a, b
    return a, b, math.copysign(1.0 / max(abs(way[2]), 1e-200), way[2])


@device_function
def _enters(low: Row, high: Row, start: Row, paces: Row, rounding: float, before: float) -> bool:
    """Whether a segment is in a box at some share up to `before`."""
    margin = filled(start, rounding)
    near, far = products(sub(low, add(start, margin)), paces), products(sub(high, sub(start, margin)), paces)
    return (max(greatest(lower(near, far)), 0.0) <= min(least(higher(near, far)), before)) & (
        low[0] <= high[0]
    )


@device_function
def _share_to(start: Row, end: Row, corners: Row, rounding: float) -> float:
    """Of a segment, up to a facet or its border; infinite if it misses or starts in the facet's plane."""
    normal = _normal(corners)
    here, there = dot(normal, sub(start, corners[0])), dot(normal, sub(end, corners[0]))
    if (here > 0.0) == (there > 0.0) and there != 0.0:
        return math.inf
    left, right = _turns(start, end, corners, rounding)
    if min(left, right) > 0 or _side(corners[0], corners[1], corners[2], start, rounding) == 0:
        return math.inf
    return here / (here - there)


@device_function
def first_hit(facets: FacetTree, start: Row, end: Row, ignored: int) -> tuple[int, float]:
    """The first facet on a segment but for `ignored`, and the share of the segment before it.

    That is ABSENT and 1 if there is none. A segment cannot slip between two neighbours. Facets that `start`
    lies on are not hit, so it may be a vertex.
    """
    tree, paces = facets.tree, _paces(sub(end, start))
    node, best, soonest = 1, ABSENT, 1.0
    while node:
        if _enters(tree.lows[node], tree.highs[node], start, paces, facets.rounding, soonest):
            if node < tree.leaves:
                node *= 2
                continue
            for place in in_leaf(tree, node):
                element = widen(facets.elements[place])
                corners = corners_at(facets, place)
                low, high = box_of(corners)
                if element == ignored or not _enters(low, high, start, paces, facets.rounding, soonest):
                    continue
                share = _share_to(start, end, corners, facets.rounding)
                if share < soonest or (share == soonest and best == ABSENT):
                    best, soonest = element, share
        node = after(node)
    return best, soonest
