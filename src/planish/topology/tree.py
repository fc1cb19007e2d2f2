"""A tree of boxes over elements, for the searches that a walk cannot do.

The elements are sorted along Morton's curve and halved again and again. Node 1 is the root, and node k has
the children 2k and 2k + 1, so only the boxes are stored.
"""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, kernel, reduce, sort_by_key
from planish.compute.primitives import (
    Row,
    add,
    add_scaled,
    dot,
    filled,
    lowest_bit,
    scale,
    scratch,
    sub,
    substitute,
    take,
    widen,
)
from planish.memory import Array
from planish.numerics.nearest import nearest
from planish.numerics.vectors import higher, lower
from planish.topology.elements import ABSENT, present
from planish.topology.location import Background
from planish.topology.ordering import curve_keys

LEAF = 4  # elements
KEY_BITS = 60  # a boundary layer's cells can be a ten-millionth of the domain
DEEPEST = 32


class Tree(NamedTuple):
    """Over the `length` elements from `first` on. `order` and `components` count from `first`."""

    first: int
    length: int
    leaves: int  # a power of two, and so the node of the first leaf
    order: Table
    lows: Table
    highs: Table
    components: Table


@device_function
def _corners(points: Table, row: Row) -> Row:
    return take(points, substitute(row, ABSENT, row[0]))


@device_function
def corners_of(mesh: Background, element: int) -> Row:
    """A boundary element's first corner stands in for those that it lacks."""
    return _corners(mesh.points, mesh.stars.elements[element])


@device_function
def box_of(corners: Row) -> tuple[Row, Row]:
    a, b, c, d = corners[0], corners[1], corners[2], corners[-1]
    return lower(lower(a, b), lower(c, d)), higher(higher(a, b), higher(c, d))


@kernel
def _find_centres(i: int, points: Table, elements: Table, first: int, centres: Table) -> None:
    low, high = box_of(_corners(points, elements[first + i]))
    centres[i] = scale(add(low, high), 0.5)


@device_function
def in_leaf(tree: Tree, node: int) -> range:
    """The places in `tree.order` of a leaf's elements."""
    start = (node - tree.leaves) * LEAF
    return range(start, min(start + LEAF, tree.length))


@device_function
def leaf_at(tree: Tree, place: int) -> int:
    return tree.leaves + place // LEAF


@device_function
def after(node: int) -> int:
    """The next node from left to right that is not below this one; 0 at the end."""
    node = (node + 1) >> lowest_bit(node + 1)
    return node if node > 1 else 0


@kernel
def _enclose(i: int, points: Table, elements: Table, tree: Tree, level: int) -> None:
    node = level + i
    if level < tree.leaves:
        low = lower(tree.lows[2 * node], tree.lows[2 * node + 1])
        high = higher(tree.highs[2 * node], tree.highs[2 * node + 1])
    else:
        low, high = filled(points[0], math.inf), filled(points[0], -math.inf)
        for place in in_leaf(tree, node):
            box = box_of(_corners(points, elements[tree.first + tree.order[place]]))
            low, high = lower(low, box[0]), higher(high, box[1])
    tree.lows[node], tree.highs[node] = low, high


def _keys(device: Device, points: Array, elements: Array, first: int, count: int) -> Array:
    centres = device.empty((count, space := points.shape[1]), np.float64)
    device.run(_find_centres, count, points, elements, first, centres)
    box = np.array([reduce(device, centres, "min"), reduce(device, centres, "max")])
    return curve_keys(device, centres, box, KEY_BITS // space)


def curve_order(device: Device, points: Array, elements: Array, first: int, count: int) -> Array:
    """Of so many rows from `first` on, counted from there."""
    if not count:
        return device.empty(0, np.int32)
    return sort_by_key(device, _keys(device, points, elements, first, count), KEY_BITS)[1]


def tree_over(
    device: Device, points: Array, elements: Array, first: int, components: Array, order: Array | None = None
) -> Tree:
    """Over as many rows as there are `components`. Points that those do not name are not read.

    `order` is their `curve_order`, if that is known.
    """
    count = len(components)
    order = curve_order(device, points, elements, first, count) if order is None else order
    leaves = 1 << (max(count - 1, 0) // LEAF).bit_length()
    lows, highs = (device.empty((2 * leaves, points.shape[1]), np.float64) for _ in range(2))
    tree = Tree(first, count, leaves, order, lows, highs, components)
    for depth in reversed(range(leaves.bit_length())):
        device.run(_enclose, 1 << depth, points, elements, tree, 1 << depth)
    return tree


def build_tree(device: Device, mesh: Background, first: int, components: Table) -> Tree:
    return tree_over(device, mesh.points, mesh.stars.elements, first, components)


@device_function
def box_gap(low: Row, high: Row, point: Row) -> float:
    """The squared distance to a box; infinite for an empty one."""
    miss = sub(higher(low, lower(point, high)), point)
    return dot(miss, miss)


@device_function
def node_gap(tree: Tree, node: int, point: Row) -> float:
    return box_gap(tree.lows[node], tree.highs[node], point)


@device_function
def _off_centre(tree: Tree, node: int, point: Row) -> float:
    miss = add_scaled(add(tree.lows[node], tree.highs[node]), point, -2.0)
    return dot(miss, miss)


@device_function
def nearer_child(tree: Tree, node: int, point: Row) -> int:
    """Boxes overlap, so a point is often in both."""
    first, second = node_gap(tree, 2 * node, point), node_gap(tree, 2 * node + 1, point)
    if first == second:
        first, second = _off_centre(tree, 2 * node, point), _off_centre(tree, 2 * node + 1, point)
    return 2 * node + (second < first)


@device_function
def place_near(tree: Tree, point: Row) -> int:
    """The first place of the leaf that the nearer boxes lead to."""
    node = 1
    while node < tree.leaves:
        node = nearer_child(tree, node, point)
    return (node - tree.leaves) * LEAF


@device_function
def find_nearby(tree: Tree, point: Row) -> int:
    """An element of any component to start a walk from."""
    return tree.first + tree.order[place_near(tree, point)]


@device_function
def in_component(mesh: Background, tree: Tree, element: int, ancestor: int) -> bool:
    """Whether an element is in that of `ancestor`; if that is ABSENT, whether it is a cell or a facet."""
    if ancestor == ABSENT:
        return present(mesh.stars.elements[element]) >= len(mesh.stars.elements[0]) - 1
    return tree.components[element - tree.first] == tree.components[ancestor - tree.first]


@device_function
def find_nearest(mesh: Background, tree: Tree, ancestor: int, point: Row) -> tuple[int, Row, float]:
    """The nearest element of a component, the weights of its nearest point, and the squared distance."""
    waiting, count = scratch(DEEPEST, np.int32(0)), 1
    waiting[0] = 0 if ancestor != ABSENT else 1  # node 0 stands for `ancestor`, which gives a first bound
    best, best_weights, best_gap = ABSENT, filled(mesh.stars.elements[0], 0.0), math.inf
    while count > 0 and best_gap > 0.0:
        count -= 1
        node = widen(waiting[count])
        if node == 0:
            waiting[0], count = 1, 1
        elif not node_gap(tree, node, point) < best_gap:
            continue
        elif node < tree.leaves:
            nearer = nearer_child(tree, node, point)
            waiting[count], waiting[count + 1] = nearer ^ 1, nearer
            count += 2
            continue
        for place in in_leaf(tree, node) if node else range(1):
            element = tree.first + tree.order[place] if node else ancestor
            corners = corners_of(mesh, element)
            low, high = box_of(corners)
            if box_gap(low, high, point) < best_gap and in_component(mesh, tree, element, ancestor):
                weights, gap = nearest(corners, present(mesh.stars.elements[element]), point)
                if gap < best_gap:
                    best, best_weights, best_gap = element, weights, gap
    return best, best_weights, best_gap
