"""A tree over the boundary alone: its lines in the plane, or its triangles in space.

The rows are copied in the tree's order, all three wide, so that surfaces and volumes share their kernels.
"""

from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, kernel, select
from planish.compute.primitives import Row, add_scaled, dot, scratch, sub, take, widen
from planish.compute.rows import arange, gather
from planish.memory import Array
from planish.numerics.vectors import EPSILON, cross
from planish.topology.elements import ABSENT, present
from planish.topology.tree import (
    DEEPEST,
    Tree,
    box_gap,
    box_of,
    curve_order,
    in_leaf,
    leaf_at,
    nearer_child,
    node_gap,
    tree_over,
)

DRIFT = 1e-12  # of the extent: how far many steps within a plane may take a vertex off it


class FacetTree(NamedTuple):
    """A *place* is a position in the tree's order."""

    points: Table
    rows: Table  # at each place; see `as_triangle`
    elements: Table  # at each place, the number of the row in the table that it came from
    tree: Tree
    rounding: float  # a length that cannot be told from zero


def rounding_in(box: np.ndarray) -> float:
    """The length that cannot be told from zero between these lowest and highest coordinates."""
    return float(DRIFT * np.ptp(box, axis=0).max() + 4 * EPSILON * np.abs(box).max())


@device_function
def as_triangle(row: Row) -> Row:
    """The vertices of a facet or ridge. A line has its second one twice."""
    return row[0], row[1], row[2] if row[2] != ABSENT else row[1]


@device_function
def corners_at(facets: FacetTree, place: int) -> Row:
    return take(facets.points, facets.rows[place])


@kernel
def _mark_rows(element: int, elements: Table, fewest: int, most: int, marks: Table) -> None:
    row = elements[element]
    marks[element] = (row[0] != ABSENT) & (fewest <= present(row) <= most)


@kernel
def _copy_rows(i: int, chosen: Table, elements: Table, rows: Table) -> None:
    rows[i] = as_triangle(elements[chosen[i]])


def _sorted_rows(device: Device, points: Array, elements: Array, fewest: int) -> tuple[Array, Array]:
    """The `rows` and the `elements` of a `FacetTree`."""
    marks = device.empty(len(elements), np.uint8)
    device.run(_mark_rows, len(elements), elements, fewest, points.shape[1], marks)
    chosen = select(device, marks)
    rows = device.empty((len(chosen), 3), np.int32)
    device.run(_copy_rows, len(chosen), chosen, elements, rows)
    order = curve_order(device, points, rows, 0, len(rows))
    return gather(device, rows, order), gather(device, chosen, order)


def facet_tree(device: Device, points: Array, elements: Array, with_ridges: bool = False) -> FacetTree:
    """Over the live rows of `elements` that have as many vertices as a point has coordinates.

    Those are the facets of a planar mesh or a volume, and the cells of a surface. There may be none.
    `points` may have spare rows, but `elements` may not.
    """
    rows, chosen = _sorted_rows(device, points, elements, 2 if with_ridges else points.shape[1])
    tree = tree_over(device, points, rows, 0, chosen, arange(device, len(rows)))
    box = np.concatenate([device.fetch(tree.lows[1:2]), device.fetch(tree.highs[1:2])])
    return FacetTree(points, rows, chosen, tree, rounding_in(box) if len(chosen) else 0.0)


@device_function
def _to_segment(edge: Row, way: Row) -> float:
    along = min(max(dot(way, edge) / max(dot(edge, edge), 1e-300), 0.0), 1.0)
    miss = add_scaled(way, edge, -along)
    return dot(miss, miss)


@device_function
def _to_facet(a: Row, b: Row, c: Row, point: Row) -> float:
    """The squared distance to a row of `as_triangle`."""
    first, second, way = sub(b, a), sub(c, a), sub(point, a)
    if len(point) == 2:
        return _to_segment(first, way)
    normal = cross(first, second)
    whole, s, t = dot(normal, normal), dot(cross(way, second), normal), dot(cross(first, way), normal)
    if (s > 0.0) & (t > 0.0) & (s + t < whole) & (whole > EPSILON * dot(first, first) * dot(second, second)):
        return dot(way, normal) ** 2 / whole
    return min(_to_segment(first, way), _to_segment(second, way), _to_segment(sub(c, b), sub(point, b)))


@device_function
def nearest_facet(facets: FacetTree, point: Row, start: int, enough: float) -> tuple[float, int]:
    """The squared distance to it and its place; or those of the first within `enough`, also a square.

    The search climbs from the place `start`, so it is short if that is near.
    """
    tree, waiting, count = facets.tree, scratch(DEEPEST, np.int32(0)), 1
    a, b, c = corners_at(facets, start)
    best, found, climbed = _to_facet(a, b, c, point), start, leaf_at(tree, start)
    waiting[0] = climbed
    while best > enough and (count > 0 or climbed > 1):
        if count > 0:
            count -= 1
            node = widen(waiting[count])
        else:
            node, climbed = climbed ^ 1, climbed >> 1
        if not node_gap(tree, node, point) < best:
            continue
        if node < tree.leaves:
            nearer = nearer_child(tree, node, point)
            waiting[count], waiting[count + 1] = nearer ^ 1, nearer
            count += 2
            continue
        for place in in_leaf(tree, node):
            a, b, c = corners_at(facets, place)
            low, high = box_of((a, b, c))
            if best > enough and place != start and box_gap(low, high, point) < best:
                square = _to_facet(a, b, c, point)
                best, found = min(best, square), place if square < best else found
    return best, found
