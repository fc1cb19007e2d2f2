"""The boundary that moves, and the motion that it gives to the space round it.

A point follows the wall as if it were on a stiff rod from its foot, the wall's nearest point. That is exact
for a rigid motion, and keeps the height of a layer on a wall that bends or stretches.
"""

from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, kernel
from planish.compute.primitives import Row, add, filled, scale, sub, take, widen
from planish.memory import Array
from planish.numerics.ellipsoids import combine
from planish.numerics.frames import apply_matrix, transposed
from planish.numerics.nearest import nearest
from planish.numerics.simplex import blend
from planish.numerics.vectors import distance, norm, perpendicular, unit
from planish.topology.elements import ABSENT, facet_ends
from planish.topology.facet_tree import FacetTree, corners_at, facet_tree, nearest_facet
from planish.topology.stars import Stars, Topology, others_at, star
from planish.topology.tree import after as next_node
from planish.topology.tree import in_leaf, node_gap, place_near


class Followers(NamedTuple):
    """A row for each point."""

    images: Table  # where it goes
    feet: Table  # before it does
    rotations: Table  # by rows; see `as_matrix`


@device_function
def as_matrix(m: Row) -> Row:
    if len(m) == 4:
        return (m[0], m[1]), (m[2], m[3])
    return (m[0], m[1], m[2]), (m[3], m[4], m[5]), (m[6], m[7], m[8])


@device_function
def facet_frame(a: Row, b: Row) -> Row:
    """Orthonormal axes of the facet with these spokes."""
    along, normal = unit(a), unit(perpendicular(a, b))
    if len(a) == 2:
        return along, normal
    return along, normal, perpendicular(along, normal)


@device_function
def _rotation(old: Row, new: Row) -> Row:
    """From one frame to another."""
    columns = transposed(new)
    if len(old) == 2:
        return combine(old, columns[0]) + combine(old, columns[1])
    return combine(old, columns[0]) + combine(old, columns[1]) + combine(old, columns[2])


@kernel
def _find_rotations(vertex: int, stars: Stars, before: Table, after: Table, rotations: Table) -> None:
    """The mean of those of the vertex's facets, by their sizes."""
    total, sizes = filled(rotations[vertex], 0.0), 1e-300
    for place in star(stars, vertex):
        a, b = facet_ends(others_at(stars, place))
        near, far = sub(before[a], before[vertex]), sub(before[b], before[vertex])
        new = facet_frame(sub(after[a], after[vertex]), sub(after[b], after[vertex]))
        size = norm(perpendicular(near, far))
        total, sizes = add(total, scale(_rotation(facet_frame(near, far), new), size)), sizes + size
    rotations[vertex] = scale(total, 1.0 / sizes)


@kernel
def _follow(i: int, search: FacetTree, after: Table, rotations: Table, points: Table, to: Followers) -> None:
    place = widen(nearest_facet(search, points[i], place_near(search.tree, points[i]), 0.0)[1])
    row, corners = search.rows[place], corners_at(search, place)
    weights = nearest(corners, len(points[i]), points[i])[0]
    to.feet[i] = foot = blend(corners, weights)
    to.rotations[i] = rotation = blend(take(rotations, row), weights)
    rod = apply_matrix(as_matrix(rotation), sub(points[i], foot))
    to.images[i] = add(blend(take(after, row), weights), rod)


class Wall:
    """The facets that move, as rows of elements that number only the `count` vertices that move."""

    def __init__(self, device: Device, facets: np.ndarray, count: int) -> None:
        self._device, self._topology = device, Topology(device, device.borrow(facets), count, 0.0)
        self._topology.enter(len(facets))

    def followers(self, before: Array, after: Array, points: Array) -> Followers:
        """What becomes of some points as the wall's vertices go from `before` to `after`."""
        device, stars, (count, space) = self._device, self._topology.stars, points.shape
        rotations = device.empty((len(before), space * space), np.float64)
        device.run(_find_rotations, len(before), stars, before, after, rotations)
        result = Followers(*(device.empty((count, width), np.float64) for width in (space, space, space**2)))
        device.run(
            _follow, count, facet_tree(device, before, stars.elements), after, rotations, points, result
        )
        return result


def point_tree(device: Device, points: Array, vertices: np.ndarray) -> FacetTree:
    """Over some vertices, each taken as a facet without size."""
    rows = np.full((len(vertices), points.shape[1] + 1), ABSENT, np.int32)
    rows[:, :2] = vertices[:, None]
    return facet_tree(device, points, device.borrow(rows), with_ridges=True)


@device_function
def any_within(search: FacetTree, point: Row, reach: float) -> bool:
    """For a `point_tree`. Finding the nearest instead would take ever longer as the mesh gets finer."""
    tree, node = search.tree, min(search.tree.length, 1)
    if node and distance(corners_at(search, place_near(tree, point))[0], point) <= reach:
        return True
    while node > 0:
        if node_gap(tree, node, point) > reach * reach:
            node = next_node(node)
        elif node < tree.leaves:
            node *= 2
        else:
            for place in in_leaf(tree, node):
                if distance(corners_at(search, place)[0], point) <= reach:
                    return True
            node = next_node(node)
    return False
