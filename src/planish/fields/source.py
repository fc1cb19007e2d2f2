"""The mesh that fields are read from, and where points lie in it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, kernel
from planish.compute.primitives import atomic_max, peek, widen
from planish.compute.rows import select_between
from planish.memory import Array
from planish.topology.components import find_components, find_partners
from planish.topology.elements import ABSENT, is_cell
from planish.topology.location import INSIDE, Background, walk
from planish.topology.stars import Stars, element_at, star
from planish.topology.tree import (
    Tree,
    after,
    box_gap,
    box_of,
    build_tree,
    corners_of,
    find_nearby,
    find_nearest,
    in_leaf,
    node_gap,
)

# How far the search for a point has come.
FOUND, IN_CELLS, ON_BOUNDARY = range(3)
NO_WEIGHT = 1e-13  # a corner that counts only by rounding must not pass on its NaN, nor undo an exact zero


class Places(NamedTuple):
    """Points, and where each lies in the source."""

    points: Table
    ancestor: Table  # an element of the component in which to look for it, or ABSENT for any cell
    states: Table
    elements: Table  # a cell to walk from; afterwards, the element at the point
    weights: Table  # of that element's corners


def new_places(device: Device, points: Array, corners: int) -> Places:
    count = len(points)
    ancestor, elements = device.empty(count, np.int32), device.empty(count, np.int32)
    weights = device.empty((count, corners), np.float64)
    return Places(points, ancestor, device.empty(count, np.uint8), elements, weights)


@kernel
def _find_counts(vertex: int, stars: Stars, counts: Table) -> None:
    cells = elements = 0
    for place in star(stars, vertex):
        elements = element_at(stars, place) + 1
        cells = elements if is_cell(stars.elements[elements - 1]) else cells
    if cells > peek(counts, 0):
        atomic_max(counts, 0, cells)
    if elements > peek(counts, 1):
        atomic_max(counts, 1, elements)


@kernel
def _walk(i: int, mesh: Background, materials: Table, stride: int, places: Places) -> None:
    if places.states[i] == IN_CELLS:
        cell, places.weights[i], least = walk(mesh, None, widen(places.elements[i]), None, places.points[i])
        places.elements[i], ancestor = cell, places.ancestor[i]
        alike = ancestor == ABSENT or materials[cell * stride] == materials[ancestor * stride]
        if least >= INSIDE and alike:
            places.states[i] = FOUND


@kernel
def _search(k: int, chosen: Table, mesh: Background, tree: Tree, places: Places) -> None:
    i = chosen[k]
    near = widen(places.ancestor[i])
    places.elements[i], places.weights[i], _ = find_nearest(mesh, tree, near, places.points[i])
    places.states[i] = FOUND


@kernel
def _start_nearby(i: int, mesh: Background, tree: Tree, places: Places) -> None:
    """In a cell whose box holds the point. That of a leaf may span the mesh, where Morton's curve jumps."""
    point, node = places.points[i], 1
    while node > 0:
        if node_gap(tree, node, point) > 0.0:
            node = after(node)
        elif node < tree.leaves:
            node *= 2
        else:
            for place in in_leaf(tree, node):
                places.elements[i] = cell = tree.first + tree.order[place]
                low, high = box_of(corners_of(mesh, cell))
                if box_gap(low, high, point) == 0.0:
                    return
            node = after(node)
    places.elements[i] = find_nearby(tree, point)


class Source:
    """A mesh with its boundaries. What only some searches need is built when the first of them does.

    Args:
        materials: a number for each cell, or None if all are of one material.
        regions: an int32 for each cell, in place of its component. For a target whose cells do not
            descend from these, and may lie across boundaries.
        level_sets: the vertex fields that are such, with their levels.
    """

    def __init__(
        self,
        device: Device,
        mesh: Background,
        materials: Array | None = None,
        regions: Array | None = None,
        level_sets: dict[str, float] | None = None,
    ) -> None:
        self.device, self.mesh, self._materials, self.regions = device, mesh, materials, regions
        self.corners, self.level_sets = mesh.stars.elements.shape[1], level_sets or {}
        counts = device.zeros(2, np.int64)
        device.run(_find_counts, len(mesh.points), mesh.stars, counts)
        self.cell_count, self.element_count = device.fetch(counts).tolist()

    @cached_property
    def partners(self) -> Array:
        return find_partners(self.device, self.mesh, 0, self.cell_count)

    @cached_property
    def cell_tree(self) -> Tree:
        components = self.regions
        if components is None:
            components = find_components(self.device, self.partners, 0, self.cell_count)
        return build_tree(self.device, self.mesh, 0, components)

    @cached_property
    def boundary_tree(self) -> Tree:
        span = self.cell_count, self.element_count
        components = find_components(self.device, find_partners(self.device, self.mesh, *span), *span)
        return build_tree(self.device, self.mesh, self.cell_count, components)

    def locate(self, places: Places) -> None:
        """Find the points that are not FOUND. One outside its component is put at its nearest point."""
        device, mesh = self.device, self.mesh
        # On a surface a walk can end at any triangle that the point is above, however far above.
        if mesh.points.shape[1] < self.corners:
            materials = (device.zeros(1, np.int64), 0) if self._materials is None else (self._materials, 1)
            device.run(_walk, len(places.points), mesh, *materials, places)
        self.search(places)

    def start_nearby(self, places: Places) -> None:
        """Give cells to walk from to points that have none."""
        self.device.run(_start_nearby, len(places.points), self.mesh, self.cell_tree, places)

    def search(self, places: Places) -> None:
        """`locate` without walks."""
        for state in (IN_CELLS, ON_BOUNDARY):
            if len(chosen := select_between(self.device, places.states, state, state)):
                tree = self.cell_tree if state == IN_CELLS else self.boundary_tree
                self.device.run(_search, len(chosen), chosen, self.mesh, tree, places)
