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
    scale,
    scratch,
    sub,
    substitute,
    take,
    widen,
)
from planish.numerics.nearest import nearest
from planish.numerics.vectors import higher, lower, morton_key
from planish.topology.elements import ABSENT, present
from planish.topology.location import Background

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
def corners_of(mesh: Background, element: int) -> Row:
    """A boundary element's first corner stands in for those that it lacks."""
    row = mesh.stars.elements[element]
    return take(mesh.points, substitute(row, ABSENT, row[0]))


@device_function
def box_of(corners: Row) -> tuple[Row, Row]:
    a, b, c, d = corners[0], corners[1], corners[2], corners[-1]
    return lower(lower(a, b), lower(c, d)), higher(higher(a, b), higher(c, d))


@kernel
def _find_keys(i: int, mesh: Background, first: int, origin: Table, extent: float, keys: Table) -> None:
    low, high = box_of(corners_of(mesh, first + i))
    centre, levels = scale(add(low, high), 0.5), KEY_BITS // len(low)
    keys[i] = morton_key(scale(sub(centre, origin[0]), ((1 << levels) - 1) / extent), levels)


@device_function
def in_leaf(tree: Tree, node: int) -> range:
    """The places in `tree.order` of a leaf's elements."""
    start = (node - tree.leaves) * LEAF
    return range(start, min(start + LEAF, tree.length))


@kernel
def _enclose(i: int, mesh: Background, tree: Tree, level: int) -> None:
    node = level + i
    if level < tree.leaves:
        low = lower(tree.lows[2 * node], tree.lows[2 * node + 1])
        high = higher(tree.highs[2 * node], tree.highs[2 * node + 1])
    else:
        low, high = filled(mesh.points[0], math.inf), filled(mesh.points[0], -math.inf)
        for place in in_leaf(tree, node):
            box = box_of(corners_of(mesh, tree.first + tree.order[place]))
            low, high = lower(low, box[0]), higher(high, box[1])
    tree.lows[node], tree.highs[node] = low, high


def build_tree(device: Device, mesh: Background, first: int, components: Table) -> Tree:
    count = len(components)
    low, high = reduce(device, mesh.points, "min"), reduce(device, mesh.points, "max")
    keys = device.empty(count, np.int64)
    device.run(_find_keys, count, mesh, first, device.borrow(low[None]), float((high - low).max()), keys)
    leaves = 1 << ((count - 1) // LEAF).bit_length()
    lows, highs = (device.empty((2 * leaves, len(low)), np.float64) for _ in range(2))
    tree = Tree(first, count, leaves, sort_by_key(device, keys, KEY_BITS)[1], lows, highs, components)
    for depth in reversed(range(leaves.bit_length())):
        device.run(_enclose, 1 << depth, mesh, tree, 1 << depth)
    return tree


@device_function
def _box_gap(low: Row, high: Row, point: Row) -> float:
    """The squared distance to a box; infinite for an empty one."""
    miss = sub(higher(low, lower(point, high)), point)
    return dot(miss, miss)


@device_function
def _gap(tree: Tree, node: int, point: Row) -> float:
    return _box_gap(tree.lows[node], tree.highs[node], point)


@device_function
def _off_centre(tree: Tree, node: int, point: Row) -> float:
    miss = add_scaled(add(tree.lows[node], tree.highs[node]), point, -2.0)
    return dot(miss, miss)


@device_function
def _nearer_child(tree: Tree, node: int, point: Row) -> int:
    """Boxes overlap, so a point is often in both."""
    first, second = _gap(tree, 2 * node, point), _gap(tree, 2 * node + 1, point)
    if first == second:
        first, second = _off_centre(tree, 2 * node, point), _off_centre(tree, 2 * node + 1, point)
    return 2 * node + (second < first)


@device_function
def find_nearby(tree: Tree, point: Row) -> int:
    """An element of any component to start a walk from."""
    node = 1
    while node < tree.leaves:
        node = _nearer_child(tree, node, point)
    return tree.first + tree.order[(node - tree.leaves) * LEAF]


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
        elif not _gap(tree, node, point) < best_gap:
            continue
        elif node < tree.leaves:
            nearer = _nearer_child(tree, node, point)
            waiting[count], waiting[count + 1] = nearer ^ 1, nearer
            count += 2
            continue
        for place in in_leaf(tree, node) if node else range(1):
            element = tree.first + tree.order[place] if node else ancestor
            corners = corners_of(mesh, element)
            low, high = box_of(corners)
            if _box_gap(low, high, point) < best_gap and in_component(mesh, tree, element, ancestor):
                weights, gap = nearest(corners, present(mesh.stars.elements[element]), point)
                if gap < best_gap:
                    best, best_weights, best_gap = element, weights, gap
    return best, best_weights, best_gap
