"""The mid-side nodes of a second-order mesh, and the corners that they hold."""

from typing import Any, NamedTuple, cast

import numpy as np

from planish.compute import Device, Table, device_function, kernel
from planish.compute.primitives import Row, add_scaled, atomic_max, atomic_min, dot, entry, pick, sub, widen
from planish.domain.checks import copy_checked
from planish.errors import PlanishError
from planish.io.ids import vertex_names
from planish.memory import Array
from planish.mesh.mesh import Mesh
from planish.numerics.quadratic import Nodes, chord_middle, node_of
from planish.numerics.vectors import EPSILON, distance, norm, unit
from planish.topology.elements import ABSENT, holds_all, is_cell, present
from planish.topology.faults import Faults
from planish.topology.location import Background
from planish.topology.stars import (
    Stars,
    Topology,
    element_at,
    first_at_edge,
    row_at,
    smallest_star,
    star,
    star_size,
)

STRAIGHT = 1e-7  # the offset of a straight edge's node, over the edge's length
# A node's offset may be the rounding of a file that has six digits, but not beyond a share of its edge.
SIX_DIGITS, MOST_ROUNDING = 1e-5, 1e-3
QUARTER_POINT = 0.248, 0.3  # where on a straight edge a node is put to model the tip of a crack


class MidNodes(NamedTuple):
    nodes: Nodes
    owners: Array  # a cell of each corner and mid-side node, or ABSENT


@kernel
def _find_owners(cell: int, stars: Stars, nodes: Nodes, owners: Table, faults: Table) -> None:
    for i in range(len(nodes.cells[0])):
        for j in range(i + 1):
            node = node_of(nodes, cell, i, j)
            atomic_max(owners, node, cell)
            if i != j and star_size(stars, node) and is_cell(row_at(stars, star(stars, node).start)):
                atomic_min(faults, 0, node)


def checked_mid_nodes(topology: Topology, mesh: Mesh, turned: Array) -> MidNodes:
    device, faults, given = topology.device, Faults(topology.device), cast(Any, mesh.mid_nodes)
    nodes = Nodes(topology.stars.elements, device.empty(tuple(given.shape), np.int32), turned)
    copy_checked(device, mesh, given, "mid_nodes row", nodes.mids)
    owners = device.full(topology.vertex_count, ABSENT, np.int32)
    device.run(_find_owners, len(turned), topology.stars, nodes, owners, faults.table)
    if (node := faults.first()[0]) is not None:
        name = vertex_names(mesh, [node], "node")
        raise PlanishError(f"{name} is the middle of an edge and also the corner of a cell")
    return MidNodes(nodes, owners)


@device_function
def _is_curved(points: Table, nodes: Nodes, cell: int, i: int, j: int) -> bool:
    node, middle = points[node_of(nodes, cell, i, j)], chord_middle(points, nodes, cell, i, j)
    length = 2.0 * distance(middle, points[entry(nodes.cells, cell, i)])
    return distance(node, middle) > STRAIGHT * length + 8 * EPSILON * norm(middle)


@kernel
def hold_second_order(
    cell: int, mesh: Background, nodes: Nodes, held: Table, reason: int, reasons: Table
) -> None:
    """The ends of an edge whose node is `held`, and the corners of a boundary facet with a curved edge."""
    corners = len(nodes.cells[0])
    for i in range(corners):
        for j in range(i):
            ends = entry(nodes.cells, cell, i), entry(nodes.cells, cell, j)
            if held[node_of(nodes, cell, i, j)]:
                atomic_max(reasons, ends[0], reason)
                atomic_max(reasons, ends[1], reason)
            curved = _is_curved(mesh.points, nodes, cell, i, j)
            for place in smallest_star(mesh.stars, ends) if curved else range(0):
                row = row_at(mesh.stars, place)
                for vertex in row:
                    if vertex != ABSENT and holds_all(row, ends) and present(row) <= len(mesh.points[0]):
                        atomic_max(reasons, vertex, reason)


@device_function
def position_in(row: Row, vertex: int) -> int:
    """The corner of a cell that a vertex is at."""
    found = 0
    for corner in range(1, len(row)):
        found += corner * (pick(row, corner) == vertex)
    return found


@device_function
def node_between(stars: Stars, nodes: Nodes, a: int, b: int) -> int:
    """The node on the edge between two vertices, or ABSENT if no cell has that edge."""
    corners = len(nodes.cells[0])
    cell = first_at_edge(stars, a, b, corners, corners) if a != b else ABSENT
    if cell == ABSENT:
        return widen(ABSENT)
    return node_of(nodes, cell, position_in(nodes.cells[cell], a), position_in(nodes.cells[cell], b))


@device_function
def lowest_at_edge(stars: Stars, a: int, b: int) -> int:
    """The first of the elements at an edge that have the fewest corners: a ridge, a facet or else a cell."""
    lowest, fewest = widen(ABSENT), len(stars.elements[0]) + 1
    for place in smallest_star(stars, (a, b)):
        row = row_at(stars, place)
        if holds_all(row, (a, b)) and present(row) < fewest:
            lowest, fewest = element_at(stars, place), present(row)
    return lowest


@device_function
def off_chord(start: Row, node: Row, stop: Row) -> Row:
    """The way from the line of an edge's ends to its node."""
    way, along = sub(node, start), unit(sub(stop, start))
    return add_scaled(way, along, -dot(way, along))


@device_function
def rounding_of(start: Row, stop: Row) -> float:
    """How far rounding may have taken the node of a straight edge off it."""
    length = distance(start, stop)
    return STRAIGHT * length + min(SIX_DIGITS * max(norm(start), norm(stop)), MOST_ROUNDING * length)


@device_function
def is_quarter_point(start: Row, node: Row, stop: Row) -> bool:
    share = min(distance(start, node), distance(node, stop)) / distance(start, stop)
    near = QUARTER_POINT[0] < share < QUARTER_POINT[1] and dot(sub(node, start), sub(stop, node)) > 0.0
    return near and norm(off_chord(start, node, stop)) <= rounding_of(start, stop)


@kernel
def _hold_edges(
    cell: int, mesh: Background, mid_nodes: MidNodes, reason: int, held: Row, faults: Table
) -> None:
    (nodes, owners), (reasons, marks), points = mid_nodes, held, mesh.points
    for i in range(len(nodes.cells[0])):
        for j in range(i):
            a, b, node = entry(nodes.cells, cell, i), entry(nodes.cells, cell, j), node_of(nodes, cell, i, j)
            if owners[node] != cell:
                continue
            if node_between(mesh.stars, nodes, a, b) != node:
                atomic_min(faults, 0, node)
            if reasons[node] or is_quarter_point(points[a], points[node], points[b]):
                element = lowest_at_edge(mesh.stars, a, b)
                marks[element] = reason
                for vertex in mesh.stars.elements[element]:
                    if vertex != ABSENT:
                        atomic_max(reasons, vertex, reason)


def hold_edges(
    device: Device,
    given: Mesh,
    mesh: Background,
    mid_nodes: MidNodes,
    reason: int,
    reasons: Array,
    marks: Array,
) -> None:
    """For a job that reconnects: an edge must stay if its node has a reason to, or is a quarter point.

    So one of its elements gets a mark, and that element's vertices a reason.
    """
    faults = Faults(device)
    device.run(
        _hold_edges, len(mid_nodes.nodes.mids), mesh, mid_nodes, reason, (reasons, marks), faults.table
    )
    if (node := faults.first()[0]) is not None:
        place = ", ".join(f"{x:.6g}" for x in device.fetch(mesh.points[node : node + 1])[0])
        name = vertex_names(given, [node], "node")
        raise PlanishError(
            f"{name} at ({place}) is the middle of an edge for which another cell has another node; "
            "merge the two, or give each side its own corners too"
        )


@kernel
def mark_mid_nodes(cell: int, mids: Table, mark: int, marks: Table) -> None:
    for node in mids[cell]:
        marks[node] = mark


@kernel
def find_curved_boundary(i: int, mesh: Background, nodes: Nodes, first: int, found: Table) -> None:
    row, points = widen(mesh.stars.elements[first + i]), mesh.points
    for k in range(present(row)):
        for earlier in range(k):
            a, b = pick(row, k), pick(row, earlier)
            node = node_between(mesh.stars, nodes, a, b)
            if node != ABSENT:
                start, stop = points[a], points[b]
                if norm(off_chord(start, points[node], stop)) > rounding_of(start, stop):
                    found[0] = 1
