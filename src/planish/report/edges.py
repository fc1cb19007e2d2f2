"""The length of every edge, once each."""

import numpy as np

from planish.compute import Device, Table, device_function, exclusive_scan, kernel, reduce
from planish.compute.primitives import contains, scratch, sub, widen
from planish.domain.working import WorkMesh, metric_at
from planish.memory import Array
from planish.numerics.simplex import edge_length
from planish.topology.elements import element_of, is_cell, others
from planish.topology.stars import Stars, smallest_star, star

REMEMBERED = 32  # neighbours; a vertex with more looks the others up in their stars
SHORTEST, LONGEST = 0.5**0.5, 2**0.5  # of a unit edge


@device_function
def _first_cell_with(stars: Stars, a: int, b: int) -> int:
    for place in star(stars, smallest_star(stars, (a, b))):
        element = element_of(widen(stars.members[place]))
        if contains(stars.elements[element], a) & contains(stars.elements[element], b):
            return element
    return -1


@kernel
def _walk_edges(
    vertex: int, points: Table, metric: Table, stars: Stars, places: Table, writing: int, lengths: Table
) -> None:
    """Count the edges to vertices of higher numbers into `places`, or write their lengths from there on."""
    seen, count = scratch(REMEMBERED, vertex), 0
    for place in star(stars, vertex):
        member = widen(stars.members[place])
        rest = others(stars.elements, member)
        if not is_cell(rest):
            break
        for end in rest:
            if end < vertex:
                continue
            known = False
            for slot in range(min(count, REMEMBERED)):
                known |= seen[slot] == end
            if known or (count >= REMEMBERED and _first_cell_with(stars, vertex, end) != element_of(member)):
                continue
            if count < REMEMBERED:
                seen[count] = end
            if writing:
                edge, own = sub(points[end], points[vertex]), metric_at(metric, vertex)
                lengths[places[vertex] + count] = edge_length(edge, own, metric_at(metric, end))
            count += 1
    if not writing:
        places[vertex] = count


def edge_lengths(work: WorkMesh) -> Array:
    device, mesh = work.device, (work.points, work.metric, work.stars)
    counts = device.empty(work.vertex_count, np.int64)
    device.run(_walk_edges, len(counts), *mesh, counts, False, device.empty(1, np.float64))
    places, count = exclusive_scan(device, counts)
    lengths = device.empty(count, np.float64)
    device.run(_walk_edges, len(counts), *mesh, places, True, lengths)
    return lengths


@kernel
def _mark_unit(edge: int, lengths: Table, unit: Table) -> None:
    unit[edge] = SHORTEST <= lengths[edge] <= LONGEST


def unit_share(device: Device, lengths: Array) -> float:
    unit = device.empty(len(lengths), np.uint8)
    device.run(_mark_unit, len(lengths), lengths, unit)
    return int(reduce(device, unit, "sum")) / len(lengths)
