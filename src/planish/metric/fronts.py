"""Spread a change from vertex to vertex, in rounds, until nothing changes any more.

In each round, the vertices that have changed publish their values, and then their neighbours read those. No
value is read while it may be written, so the outcome does not depend on the order of the vertices.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, kernel
from planish.compute.kernel import Kernel
from planish.domain.input import Triangulation
from planish.memory import Array
from planish.topology.adjacency import Neighbours, around_listed, find_neighbours

ROUNDS_PER_CHECK = 2  # of `spread_values`


class Graph(NamedTuple):
    points: Table
    neighbours: Neighbours
    isotropic: Table = None  # a metric that the rows, which then have one number each, are shares of
    stars: Any = None  # if the neighbours are listed lazily, as they should be when few sizes change
    mixed: int = 0  # whether sizes grow by the mixed law


def graph_of(work: Triangulation, isotropic: Array | None = None) -> Graph:
    """Neighbours are listed as they are needed."""
    neighbours = find_neighbours(work.device, work.stars, work.vertex_count, lazily=True)
    return Graph(work.points, neighbours, isotropic, work.stars)


class Front(NamedTuple):
    """Flags at the vertices."""

    changed: Table  # its value is ahead of the one that it has published
    fresh: Table  # its neighbours have not read that one yet
    active: Table  # it has a fresh neighbour
    last_round: Table  # one number: the last round in which any value changed


def new_front(device: Device, count: int, changed: bool = False, fresh: bool = False) -> Front:
    flags = (device.full(count, flag, np.uint8) for flag in (changed, fresh, fresh))
    return Front._make([*flags, device.zeros(1, np.int64)])


@device_function
def announce(graph: Graph, front: Front, vertex: int) -> bool:
    """Whether a vertex has a new value, which the caller must then publish."""
    front.fresh[vertex] = changed = front.changed[vertex]
    if changed:
        front.changed[vertex] = 0
        for place in around_listed(graph.stars, graph.neighbours, vertex):
            front.active[graph.neighbours.vertices[place]] = 1
    return changed != 0


@device_function
def take_turn(front: Front, vertex: int) -> bool:
    """Whether a vertex has fresh neighbours, whose values the caller must then read."""
    active = front.active[vertex] != 0
    if active:
        front.active[vertex] = 0
    return active


@device_function
def note_change(front: Front, vertex: int, turn: int) -> None:
    front.changed[vertex], front.last_round[0] = 1, turn


def spread(device: Device, front: Front, run_round: Callable[[int], None], rounds_per_check: int) -> bool:
    """Run the rounds from 1 on, and say whether any value has changed. Each check waits for the device."""
    turn = last = 0
    while last == turn:
        for _ in range(rounds_per_check):
            run_round(turn := turn + 1)
        last = int(device.fetch(front.last_round)[0])
    return last > 0


@kernel
def _offer(vertex: int, graph: Graph, values: Table, offers: Table, front: Front) -> None:
    if announce(graph, front, vertex):
        offers[vertex] = values[vertex]


def spread_values(
    device: Device, graph: Graph, values: Array, front: Front, take: Kernel, *more: Any
) -> None:
    """Publish plain copies of the `values`. `take` gets the arguments of `_offer`, `more` and the round."""
    tables = graph, values, device.empty(values.shape, values.dtype), front

    def run_round(turn: int) -> None:
        device.run(_offer, len(values), *tables)
        device.run(take, len(values), *tables, *more, turn)

    spread(device, front, run_round, ROUNDS_PER_CHECK)
