"""From a caller's `Mesh` to a checked, oriented one on a device, which nothing changes afterwards."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, cast

import numpy as np

from planish.compute import Device, Table, kernel, select
from planish.domain.checks import checked_points, copy_checked
from planish.domain.materials import find_materials, kinds_of, label_columns
from planish.domain.mid_nodes import MidNodes, checked_mid_nodes, find_curved_boundary, mark_mid_nodes
from planish.errors import PlanishError
from planish.io.ids import cell_name, vertex_names
from planish.memory import Array
from planish.mesh.exchange import like
from planish.mesh.mesh import Mesh
from planish.topology.elements import MOST_ELEMENTS
from planish.topology.facets import add_boundary_facets
from planish.topology.location import Background
from planish.topology.orientation import orient_by_neighbours, orient_by_size
from planish.topology.stars import Stars, Topology, count_gains

PLANAR = 1e-14  # the spread in z, over the mesh's extent, of a planar mesh
BOUNDARY_SHARE = 0.15  # room for unlisted facets and ridges, over the cells; if they need more, tables move


class Triangulation:
    """What the input and the working mesh both are. Arrays may have spare rows beyond the counts."""

    topology: Topology
    points: Array

    device: Device = cast(Any, property(attrgetter("topology.device")))
    stars: Stars = cast(Any, property(attrgetter("topology.stars")))
    elements: Array = cast(Any, property(attrgetter("topology.stars.elements")))
    vertex_count: int = cast(Any, property(attrgetter("topology.vertex_count")))
    element_count: int = cast(Any, property(attrgetter("topology.element_count")))

    @property
    def dimension(self) -> int:
        return self.elements.shape[1] - 1

    @property
    def space(self) -> int:
        """The number of coordinates. Planar triangles have two, however they were given."""
        return self.points.shape[1]

    @property
    def is_surface(self) -> bool:
        return self.dimension < self.space


@kernel
def _drop_height(vertex: int, given: Table, points: Table) -> None:
    points[vertex] = given[vertex][:2]


@kernel
def _add_height(vertex: int, points: Table, given: Table, stride: int, result: Table) -> None:
    result[vertex] = points[vertex][0], points[vertex][1], given[vertex * stride][2]


@dataclass(frozen=True)
class InputMesh(Triangulation):
    """The elements are numbered: cells, listed facets, listed edges, the other facets, the other ridges."""

    mesh: Mesh
    topology: Topology
    points: Array
    given: Array  # the points with all the caller's coordinates
    box: np.ndarray  # their lowest and highest values
    labels: Array  # for each listed facet and edge, a number that is equal where their tags are
    materials: Array | None  # the same for each cell, or None if all are alike
    turned: Array  # for each cell, whether its first two vertices were exchanged to make it positive
    cell_count: int
    facets_end: int  # the number of the first ridge that was not listed

    @property
    def cells(self) -> Array:
        return self.elements[: self.cell_count]

    @property
    def background(self) -> Background:
        return Background(self.points, self.stars)

    @cached_property
    def mid_nodes(self) -> MidNodes:
        """Of a second-order mesh. Only the jobs that move them ask."""
        return checked_mid_nodes(self.topology, self.mesh, self.turned)

    @cached_property
    def mid_node_numbers(self) -> Array:
        """The vertices that are the middle of a cell's edge, in rising order."""
        if self.mesh.mid_nodes is None:
            return self.device.empty(0, np.int32)
        marks = self.device.zeros(self.vertex_count, np.uint8)
        self.device.run(mark_mid_nodes, self.cell_count, self.mid_nodes.nodes.mids, 1, marks)
        return select(self.device, marks)

    @property
    def corner_count(self) -> int:
        """The vertices without the mid-side nodes."""
        return self.vertex_count - len(self.mid_node_numbers)

    @cached_property
    def is_curved(self) -> bool:
        """Whether mid-side nodes bend the boundary. If none does, they say nothing of the geometry."""
        if self.mesh.mid_nodes is None:
            return False
        first, found = 0 if self.is_surface else self.cell_count, self.device.zeros(1, np.uint8)
        tables = self.background, self.mid_nodes.nodes, first, found
        self.device.run(find_curved_boundary, self.facets_end - first, *tables)
        return bool(self.device.fetch(found)[0])

    def first_of(self, kind: str) -> int:
        """The number of the first of the caller's "cells", "facets" or "edges"."""
        facets = 0 if self.mesh.facets is None else len(self.mesh.facets)
        return {"cells": 0, "facets": self.cell_count, "edges": self.cell_count + facets}[kind]

    def facets_at(self) -> Array:
        """For each vertex, how many facets and listed edges it is on."""
        first, counts = self.cell_count, self.device.zeros(self.vertex_count, np.int32)
        self.device.run(count_gains, self.facets_end - first, self.elements, first, counts)
        return counts

    def moved_to(self, points: Any) -> "InputMesh":
        """The same elements at other coordinates."""
        given, box = checked_points(self.device, self.mesh, points)
        if given.shape[1] > self.space and not _is_planar(box):
            raise PlanishError("the mesh was loaded as planar, but these points do not have a constant z")
        given = self.device.clone(given)
        in_space = _in_space(self.device, given, self.space)
        return dataclasses.replace(self, points=in_space, given=given, box=box)

    def with_height(self, points: Array, own_rows: bool = False) -> Array:
        """Working points in the caller's dimension. `own_rows` says that they are the caller's vertices."""
        if self.given.shape[1] == points.shape[1]:
            return points
        result = self.device.empty((len(points), 3), np.float64)
        self.device.run(_add_height, len(points), points, self.given, own_rows, result)
        return result

    def hand_back(self, array: Array) -> Any:
        return like(self.device, array, self.mesh.points)


def _is_planar(box: np.ndarray) -> bool:
    extent = box[1] - box[0]
    return len(extent) == 2 or extent[2] <= PLANAR * max(extent.max(), abs(box[0, 2]))


def _in_space(device: Device, given: Array, space: int) -> Array:
    if given.shape[1] == space:
        return given
    points = device.empty((len(given), 2), np.float64)
    device.run(_drop_height, len(points), given, points)
    return points


def _listed_elements(device: Device, mesh: Mesh) -> tuple[Array, Array]:
    """A table with the cells, the listed facets and the listed edges; and the labels of the last two."""
    groups = [
        (name, rows, label_columns(mesh, getattr(mesh, f"{name}_tags"), getattr(mesh, f"{name}_data")))
        for name, rows in (("facet", mesh.facets), ("edge", mesh.edges))
        if rows is not None and len(rows)
    ]
    vertex_count, cell_count, listed = len(mesh.points), len(mesh.cells), sum(len(g[1]) for g in groups)
    if max(vertex_count, cell_count + listed) > MOST_ELEMENTS:
        raise PlanishError(
            f"the mesh has more than {MOST_ELEMENTS:,} vertices or elements, which is the limit"
        )
    elements = device.empty((listed + int(cell_count * (1 + BOUNDARY_SHARE)), mesh.cells.shape[1]), np.int32)
    copy_checked(device, mesh, mesh.cells, "cell", elements)
    labels, first = device.zeros(listed, np.int64), 0
    for name, rows, columns in groups:
        copy_checked(device, mesh, rows, name, elements[cell_count + first :])
        kinds_of(device, columns, labels[first : first + len(rows)])
        first += len(rows)
    return elements, labels


def load(device: Device, mesh: Mesh, material_field: str | None = None) -> InputMesh:
    """With its boundary and interfaces, but without the ridges, which the geometry adds."""
    if not (count := len(mesh.cells)) or not len(mesh.points):
        advice = "; `mesh.to_simplices()` cuts its other cells into those" * bool(mesh.blocks)
        raise PlanishError(f"the mesh has no triangles or tetrahedra{advice}")
    given, box = checked_points(device, mesh, mesh.points)
    given, triangles = device.clone(given), mesh.cells.shape[1] == 3
    points = _in_space(device, given, 2 if triangles and _is_planar(box) else 3)
    materials = find_materials(device, mesh, material_field)
    elements, labels = _listed_elements(device, mesh)

    def connected() -> Topology:
        topology = Topology(device, elements, len(points), 2 * BOUNDARY_SHARE)
        topology.enter(count + len(labels))
        return topology

    if triangles and points.shape[1] == 3:  # a surface has no signs, and is bounded by ridges
        turned, topology = device.zeros(count, np.uint8), connected()
    else:
        turned, topology = orient_by_size(device, points, elements[:count]), connected()
        names = partial(cell_name, mesh), partial(vertex_names, mesh)
        if add_boundary_facets(topology, count, materials, *names) is not None:
            orient_by_neighbours(device, points, topology.stars, turned)
            if (cell := add_boundary_facets(topology := connected(), count, materials)) is not None:
                raise PlanishError(
                    f"the cells round {cell_name(mesh, cell)} are joined like a Möbius strip "
                    "and have no inside"
                )
    end = topology.element_count
    return InputMesh(mesh, topology, points, given, box, labels, materials, turned, count, end)
