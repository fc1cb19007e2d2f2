"""The mid-side nodes of a second-order mesh, and the corners that they hold."""

from typing import Any, NamedTuple

import numpy as np

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import atomic_max, atomic_min, entry
from planish.domain.checks import copy_checked
from planish.errors import PlanishError
from planish.memory import Array
from planish.numerics.quadratic import Nodes, chord_middle, node_of
from planish.numerics.vectors import EPSILON, distance, norm
from planish.topology.elements import ABSENT, holds_all, is_cell, present
from planish.topology.faults import Faults
from planish.topology.location import Background
from planish.topology.stars import Stars, Topology, row_at, smallest_star, star, star_size

STRAIGHT = 1e-7  # the offset of a straight edge's node, over the edge's length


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


def checked_mid_nodes(topology: Topology, given: Any, turned: Array) -> MidNodes:
    device, faults = topology.device, Faults(topology.device)
    nodes = Nodes(topology.stars.elements, device.empty(tuple(given.shape), np.int32), turned)
    copy_checked(device, given, "mid_nodes row", topology.vertex_count, nodes.mids)
    owners = device.full(topology.vertex_count, ABSENT, np.int32)
    device.run(_find_owners, len(turned), topology.stars, nodes, owners, faults.table)
    if (node := faults.first()[0]) is not None:
        raise PlanishError(f"node {node} is the middle of an edge and also the corner of a cell")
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
