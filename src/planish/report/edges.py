"""The length of every edge, once each."""

import numpy as np

from planish.compute import Table, kernel
from planish.compute.primitives import sub
from planish.domain.input import Triangulation
from planish.domain.working import metric_at
from planish.memory import Array
from planish.numerics.simplex import edge_length
from planish.topology.edges import find_edges

SHORTEST, LONGEST = 0.5**0.5, 2**0.5  # of a unit edge


@kernel
def measure_edges(i: int, points: Table, metric: Table, edges: Table, lengths: Table) -> None:
    a, b = edges[i]
    lengths[i] = edge_length(sub(points[b], points[a]), metric_at(metric, a), metric_at(metric, b))


def edge_lengths(work: Triangulation, metric: Array | None) -> Array:
    ends = find_edges(work.topology).ends
    lengths = work.device.empty(len(ends), np.float64)
    work.device.run(measure_edges, len(ends), work.points, metric, ends, lengths)
    return lengths
