"""A number for each edge of the cells."""

from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, exclusive_scan, kernel
from planish.compute.primitives import entry, widen
from planish.compute.sort import sort_run
from planish.memory import Array
from planish.numerics.quadratic import edge_of
from planish.topology.adjacency import Neighbours, find_neighbours, list_above
from planish.topology.elements import ABSENT
from planish.topology.stars import Stars, Topology

FEW = 16  # edges, which are quicker to go through than to bisect


class Edges(NamedTuple):
    """In the order of their ends, the lower first."""

    ends: Table
    firsts: Table  # for each vertex, the first edge whose lower end it is; and last, their count


@kernel
def _list_higher(vertex: int, stars: Stars, neighbours: Neighbours, counts: Table) -> None:
    """Leave each higher neighbour once, in rising order."""
    list_above(vertex, vertex, stars, neighbours)
    listed, first, stop = neighbours.vertices, neighbours.starts[vertex], neighbours.stops[vertex]
    sort_run(listed, first, stop)
    count = 0
    for place in range(first, stop):
        if not count or listed[place] != listed[first + count - 1]:
            listed[first + count] = listed[place]
            count += 1
    counts[vertex] = count


@kernel
def _write_ends(vertex: int, neighbours: Neighbours, edges: Edges) -> None:
    first = edges.firsts[vertex]
    for k in range(edges.firsts[vertex + 1] - first):
        edges.ends[first + k] = vertex, widen(neighbours.vertices[neighbours.starts[vertex] + k])


def find_edges(topology: Topology) -> Edges:
    device, stars, count = topology.device, topology.stars, topology.vertex_count
    neighbours, counts = find_neighbours(device, stars, count, lazily=True), device.zeros(count + 1, np.int64)
    device.run(_list_higher, count, stars, neighbours, counts)
    firsts, total = exclusive_scan(device, counts)
    edges = Edges(device.empty((total, 2), np.int32), firsts)
    device.run(_write_ends, count, neighbours, edges)
    return edges


@device_function
def edge_between(edges: Edges, a: int, b: int) -> int:
    """ABSENT if no cell has that edge."""
    low, high = min(a, b), max(a, b)
    first, stop = widen(edges.firsts[low]), widen(edges.firsts[low + 1])
    while stop - first > FEW:
        middle = (first + stop) >> 1
        first, stop = (middle, stop) if entry(edges.ends, middle, 1) <= high else (first, middle)
    found = widen(ABSENT)
    for edge in range(first, stop):
        found = edge if entry(edges.ends, edge, 1) == high else found
    return found


@kernel
def _look_up(
    i: int, rows: Table, vertices: Table, edges: Edges, first: int, width: int, nodes: Table
) -> None:
    for k in range(len(rows[0])):
        for earlier in range(k):
            a, b, edge = entry(rows, i, k), entry(rows, i, earlier), widen(ABSENT)
            if min(a, b, entry(rows, i, 0)) != ABSENT:
                edge = edge_between(edges, widen(vertices[a]), widen(vertices[b]))
            nodes[i * width + edge_of(k, earlier)] = ABSENT if edge == ABSENT else first + edge


def nodes_of(device: Device, edges: Edges, rows: Array, vertices: Array, first: int) -> Array:
    """The mid-side nodes of some elements, if the node of edge 0 is `first`; ABSENT where there is none.

    `vertices` has the working number for each vertex number in `rows`.
    """
    count, corners = rows.shape
    nodes = device.empty((count, width := corners * (corners - 1) // 2), np.int32)
    device.run(_look_up, count, rows, vertices, edges, first, width, nodes.reshape((-1,)))
    return nodes
