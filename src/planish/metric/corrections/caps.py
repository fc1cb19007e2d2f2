"""Shorten long sizes at some vertices, and let them grow back over a few cells.

A cap is a tensor that asks for nothing in the thin direction, so it can spread along a curved layer without
thickening it. It grows by a factor for each unit of length in the metric.
"""

import math

from planish.compute import Device, Table, device_function, kernel
from planish.compute.primitives import Row, add_scaled, scale, sub, widen
from planish.memory import Array
from planish.metric.fronts import (
    Front,
    Graph,
    new_front,
    note_change,
    spread_values,
    take_turn,
)
from planish.metric.limits import finest_for
from planish.numerics.ellipsoids import intersection, is_definite
from planish.numerics.tensors import as_metric, squared_length, trace
from planish.topology.adjacency import around_listed

SLACK, OFFER_SLACK = 1.1, 1.3  # on a tensor, which is not worth shrinking for less
LEAST_GAIN = 1.02  # in density
NOTHING = 1e-6  # of a tensor: a cap that asks for nothing, but is definite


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
def _apply(vertex: int, rows: Table, finest: float, caps: Table, front: Front) -> None:
    cap, tensor = caps[vertex], rows[vertex][:-1]
    caps[vertex] = cap = scale(cap, min(1.0, finest / max(trace(cap) - NOTHING * trace(tensor), 1e-300)))
    if _bites(cap, tensor, SLACK) and _shrink(rows, vertex, cap):
        note_change(front, vertex, 1)


@kernel
def _take_offers(
    vertex: int, graph: Graph, caps: Table, offers: Table, front: Front, rows: Table, growth: float, turn: int
) -> None:
    if not take_turn(front, vertex):
        return
    for place in around_listed(graph.stars, graph.neighbours, vertex):
        other = widen(graph.neighbours.vertices[place])
        if front.fresh[other]:
            tensor = rows[vertex][:-1]
            length = math.sqrt(squared_length(tensor, sub(graph.points[other], graph.points[vertex])))
            offered = scale(offers[other], 1.0 / (1.0 + growth * length) ** 2)
            if _bites(offered, tensor, OFFER_SLACK) and _shrink(rows, vertex, offered):
                caps[vertex] = intersection(caps[vertex], offered)
                note_change(front, vertex, turn)


def impose_caps(
    device: Device, caps: Array, rows: Array, min_size: float, graph: Graph | None = None, growth: float = 0.0
) -> bool:
    """Change the rows in place, and say whether there was any need. The caps spread along a `graph`.

    A capped size grows by the share `growth` over an edge of unit length.
    """
    front = new_front(device, len(caps))
    device.run(_apply, len(caps), rows, finest_for(min_size), caps, front)
    if (needed := bool(device.fetch(front.last_round)[0])) and graph:
        spread_values(device, graph, caps, front, _take_offers, rows, growth)
    return needed
