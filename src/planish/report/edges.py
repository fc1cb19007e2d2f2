"""The length of every edge, once each."""

import numpy as np

from planish.compute import Table, exclusive_scan, kernel
from planish.compute.primitives import scratch, sub
from planish.domain.input import Triangulation
from planish.domain.working import metric_at
from planish.memory import Array
from planish.numerics.simplex import edge_length
from planish.topology.elements import is_cell
from planish.topology.stars import Stars, element_at, first_at_edge, others_at, star

REMEMBERED = 32  # neighbours; a vertex with more looks the others up in their stars
SHORTEST, LONGEST = 0.5**0.5, 2**0.5  # of a unit edge


@kernel
def _walk_edges(
    vertex: int, points: Table, metric: Table, stars: Stars, places: Table, writing: int, lengths: Table
) -> None:
    """Count the edges to vertices of higher numbers into `places`, or write their lengths from there on."""
    seen, count = scratch(REMEMBERED, vertex), 0
    for place in star(stars, vertex):
        rest, cell = others_at(stars, place), element_at(stars, place)
        if not is_cell(rest):
            break
        for end in rest:
            if end < vertex:
                continue
            known = False
            for slot in range(min(count, REMEMBERED)):
                known |= seen[slot] == end
            if known or (count >= REMEMBERED and first_at_edge(stars, vertex, end, 2, 4) != cell):
                continue
            if count < REMEMBERED:
                seen[count] = end
            if writing:
                edge, own = sub(points[end], points[vertex]), metric_at(metric, vertex)
                lengths[places[vertex] + count] = edge_length(edge, own, metric_at(metric, end))
            count += 1
    if not writing:
        places[vertex] = count


def edge_lengths(work: Triangulation, metric: Array | None) -> Array:
    device, mesh = work.device, (work.points, metric, work.stars)
    counts = device.empty(work.vertex_count, np.int64)
    device.run(_walk_edges, len(counts), *mesh, counts, False, device.empty(1, np.float64))
    places, count = exclusive_scan(device, counts)
    lengths = device.empty(count, np.float64)
    device.run(_walk_edges, len(counts), *mesh, places, True, lengths)
    return lengths
