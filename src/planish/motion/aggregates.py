"""A preconditioner for Laplace's equation: Jacobi's method on ever larger aggregates of vertices, added up.

An aggregate is a run of vertices along Morton's curve, so it takes no search and is the same on any device.
Without them, a change spreads by one edge in each step of conjugate gradients.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, kernel
from planish.compute.primitives import add, add_scaled, filled, widen
from planish.compute.rows import arange, scatter
from planish.memory import Array
from planish.topology.adjacency import Neighbours, around


class Level(NamedTuple):
    """For each aggregate."""

    residuals: Table
    stiffness: Table  # in each column
    steps: Table


@kernel
def _sum_runs(aggregate: int, order: Table, count: int, values: Table, sums: Table) -> None:
    total, run = filled(values[0], 0.0), 1 << len(values[0])
    for place in range(aggregate * run, min((aggregate + 1) * run, count)):
        total = add(total, values[order[place]])
    sums[aggregate] = total


@kernel
def _weigh_cuts(
    vertex: int, graph: tuple[Neighbours, Table], free: Table, places: Table, bits: int, sums: Table
) -> None:
    """The weights of the edges that leave the free vertices of an aggregate, which shares all but `bits`."""
    (neighbours, weights), total = graph, 0.0
    for place in around(neighbours, vertex) if free[vertex] else range(0):
        other = neighbours.vertices[place]
        if not free[other] or widen(places[other]) >> bits != widen(places[vertex]) >> bits:
            total += weights[place]
    sums[vertex] = filled(sums[vertex], total)


@kernel
def _step(aggregate: int, level: Level, coarser: Table) -> None:
    step, stiffness = coarser[aggregate >> len(coarser[0])], level.stiffness[aggregate][0]
    share = 1.0 / stiffness if stiffness > 0.0 else 0.0
    level.steps[aggregate] = add_scaled(step, level.residuals[aggregate], share)


class Aggregates:
    """Over the vertices in this `order`, of which only those with a nonzero flag in `free` take part.

    Attributes:
        places: each vertex's in that order. Without its last 2 or 3 bits, that is its smallest aggregate.
    """

    def __init__(
        self, device: Device, order: Array, graph: tuple[Neighbours, Array], free: Array, space: int
    ):
        count = len(order)
        self._device, self._order, self._numbers = device, order, arange(device, count)
        scatter(device, self._numbers, order, places := device.empty(count, np.int32))
        sizes = [((count - 1) >> bits) + 1 for bits in range(space, count.bit_length() + space, space)]
        self._levels = [
            Level(*(device.zeros((size, space), np.float64) for _ in range(3))) for size in [*sizes, 1]
        ]
        self.places, cuts = places, device.zeros((count, space), np.float64)
        for depth, level in enumerate(self._levels[:-1], 1):
            device.run(_weigh_cuts, count, graph, free, places, depth * space, cuts)
            self._sum_up(cuts, self._levels[:depth])
            device.copy(level.residuals, level.stiffness)

    def _sum_up(self, values: Array, levels: list[Level]) -> None:
        order = self._order
        for level in levels:
            self._device.run(_sum_runs, len(level.residuals), order, len(values), values, level.residuals)
            order, values = self._numbers, level.residuals

    def steps(self, residuals: Array) -> Array:
        """For each of the smallest aggregates. The last level has none, and so ends the descent."""
        self._sum_up(residuals, self._levels[:-1])
        for coarser, level in pairwise(reversed(self._levels)):
            self._device.run(_step, len(level.steps), level, coarser.steps)
        return self._levels[0].steps
