"""Shorten long sizes at some vertices, and let them grow back over a few cells.

A cap is a tensor that asks for nothing in the thin direction, so it can spread along a curved layer without
thickening it. It grows by a factor for each unit of length in the metric.
"""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, kernel
from planish.compute.primitives import Row, add_scaled, scale, sub, widen
from planish.domain.working import WorkingMesh
from planish.memory import Array
from planish.metric.gradation import Graph
from planish.metric.limits import finest_for
from planish.numerics.ellipsoids import intersection, is_definite
from planish.numerics.tensors import as_metric, squared_length, trace
from planish.topology.adjacency import around_listed, find_neighbours

SLACK, OFFER_SLACK = 1.1, 1.3  # on a tensor, which is not worth shrinking for less
LEAST_GAIN = 1.02  # in density
NOTHING = 1e-6  # of a tensor: a cap that asks for nothing, but is definite
ROUNDS_PER_CHECK = 2


class Front(NamedTuple):
    """The state of each vertex as caps spread."""

    caps: Table
    offered: Table  # the same as of the last round
    fresh: Table  # whether the vertex has changed in the last round
    changed: Table  # and in this one
    active: Table  # whether it has a fresh neighbour
    last_round: Table  # one number: the last round in which any has changed


@device_function
def _bites(cap: Row, tensor: Row, slack: float) -> bool:
    return not is_definite(add_scaled(scale(tensor, slack), cap, -1.0))


@device_function
def _shrink(rows: Table, vertex: int, cap: Row) -> bool:
    """Every change adds to the density, so that rounding cannot keep the rounds going."""
    shrunk = as_metric(intersection(rows[vertex][:-1], cap))
    if not LEAST_GAIN * rows[vertex][-1] < shrunk[-1] < math.inf:
        return False
    rows[vertex] = shrunk
    return True


@kernel
def _apply(vertex: int, rows: Table, finest: float, front: Front) -> None:
    cap, tensor = front.caps[vertex], rows[vertex][:-1]
    front.caps[vertex] = cap = scale(
        cap, min(1.0, finest / max(trace(cap) - NOTHING * trace(tensor), 1e-300))
    )
    if _bites(cap, tensor, SLACK) and _shrink(rows, vertex, cap):
        front.changed[vertex], front.last_round[0] = 1, 1


@kernel
def _offer(vertex: int, graph: Graph, front: Front) -> None:
    front.fresh[vertex] = front.changed[vertex]
    if front.changed[vertex]:
        front.offered[vertex], front.changed[vertex] = front.caps[vertex], 0
        for place in around_listed(graph.stars, graph.neighbours, vertex):
            front.active[graph.neighbours.vertices[place]] = 1


@kernel
def _take_offers(vertex: int, graph: Graph, rows: Table, front: Front, growth: float, turn: int) -> None:
    if not front.active[vertex]:
        return
    front.active[vertex] = 0
    for place in around_listed(graph.stars, graph.neighbours, vertex):
        other = widen(graph.neighbours.vertices[place])
        if front.fresh[other]:
            tensor = rows[vertex][:-1]
            length = math.sqrt(squared_length(tensor, sub(graph.points[other], graph.points[vertex])))
            offered = scale(front.offered[other], 1.0 / (1.0 + growth * length) ** 2)
            if _bites(offered, tensor, OFFER_SLACK) and _shrink(rows, vertex, offered):
                front.caps[vertex] = intersection(front.caps[vertex], offered)
                front.changed[vertex], front.last_round[0] = 1, turn


def impose_caps(
    device: Device, caps: Array, rows: Array, min_size: float, graph: Graph | None = None, growth: float = 0.0
) -> bool:
    """Change the rows in place, and say whether there was any need. The caps spread along a `graph`.

    A capped size grows by the share `growth` over an edge of unit length.
    """
    count, turn = len(caps), 1
    flags = (device.zeros(count, np.uint8) for _ in range(3))
    front = Front._make([caps, device.empty(caps.shape, np.float64), *flags, device.zeros(1, np.int64)])
    device.run(_apply, count, rows, finest_for(min_size), front)
    while (last := int(device.fetch(front.last_round)[0])) == turn and graph:
        for _ in range(ROUNDS_PER_CHECK):
            turn += 1
            device.run(_offer, count, graph, front)
            device.run(_take_offers, count, graph, rows, front, growth, turn)
    return last > 0


def graph_of(work: WorkingMesh) -> Graph:
    """Neighbours are listed as they are needed."""
    return Graph(
        work.points,
        find_neighbours(work.device, work.stars, work.vertex_count, lazily=True),
        None,
        work.stars,
    )
