"""Let sizes grow from those that are asked for to the lengths of held edges, at a bounded rate.

An edge is not split while a longer one shares a cell with it. So a held edge that is far too long stops the
refinement round it, and those edges stop the next, wherever the order of the passes has left them. Here such
an edge puts a floor under the sizes, which falls with the distance from it, and which the passes can reach.

A vertex has a floor for each of its sizes, from the least to the greatest. These spread without their
directions, so a layer that curves keeps its height.
"""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add_scaled, contains, dot, filled, pick, scale, sub, widen
from planish.domain.attributes import INHERITED, VERTICES, Attribute
from planish.domain.constraints import CONSTRAINTS
from planish.domain.working import FIXED, WorkingMesh
from planish.memory import Array
from planish.metric.corrections.steps import TINY
from planish.metric.fronts import (
    Front,
    Graph,
    graph_of,
    new_front,
    note_change,
    spread_values,
    take_turn,
)
from planish.metric.isotropic import as_tensors, metric_rows
from planish.numerics.ellipsoids import greatest, least, sizes_of, values_of
from planish.numerics.frames import apply_matrix
from planish.numerics.spectral import compose, eigen
from planish.numerics.tensors import as_metric, squared_length
from planish.numerics.vectors import higher, lower, norm, products
from planish.topology.adjacency import around_listed
from planish.topology.elements import is_cell
from planish.topology.stars import Stars, element_at, row_at, star

SLACK = 1.01  # on a floor, which is not worth raising for less

RAISED = Attribute("raised", VERTICES, np.int32, INHERITED)  # whether a vertex's sizes are on their floors


class Transition(NamedTuple):
    """How sizes lead from a held edge to those that are asked for. Lengths are in the metric."""

    tolerated: float  # a held edge up to this length is let be
    length: float  # that a longer one is given
    rate: float  # the share by which sizes fall over an edge of unit length


class Holding(NamedTuple):
    """A held edge is on an element with a constraint, and has both ends FIXED."""

    stars: Stars
    constraints: Table
    classification: Table


@device_function
def _sorted(sizes: Row, axes: Row) -> tuple[Row, Row]:
    a, b, c = (sizes[0], axes[0]), (sizes[1], axes[1]), (sizes[-1], axes[-1])
    a, b = (b, a) if b[0] < a[0] else (a, b)
    if len(sizes) == 2:
        return (a[0], b[0]), (a[1], b[1])
    b, c = (c, b) if c[0] < b[0] else (b, c)
    a, b = (b, a) if b[0] < a[0] else (a, b)
    return (a[0], b[0], c[0]), (a[1], b[1], c[1])


@device_function
def _ascending(row: Row) -> tuple[Row, Row]:
    """The sizes of a metric from the least to the greatest, and their directions."""
    values, axes = eigen(row[:-1])
    return _sorted(sizes_of(values), axes)


@device_function
def _span(size: float, sizes: Row, edge: Row) -> float:
    """How much of an edge, which is given along the axes of the `sizes`, one of those must allow for.

    Where one size has to grow, another grows less by their ratio. So a layer on a held wall keeps its height,
    and regular cells do not become needles.
    """
    total = 0.0
    for axis in range(len(sizes)):
        total += (edge[axis] * min(size / sizes[axis], 1.0) ** 2) ** 2
    return math.sqrt(total)


@device_function
def _spans(sizes: Row, edge: Row) -> Row:
    a, b = _span(sizes[0], sizes, edge), _span(sizes[1], sizes, edge)
    if len(sizes) == 2:
        return a, b
    return a, b, _span(sizes[2], sizes, edge)


@device_function
def _fall(floor: Row, sizes: Row, way: Row, rate: float) -> float:
    """The factor on floors over a way, which is given along the axes of the `sizes` at its end.

    They fall linearly along axes that are on their floors, as the cells shrink with them. Along the others,
    and along those once they have reached their sizes, they fall exponentially.
    """
    raised = lowered = asked = TINY  # parts of the way's squared length; the second is the first in the end
    for axis in range(len(sizes)):
        if floor[axis] > sizes[axis]:
            raised += (way[axis] / floor[axis]) ** 2
            lowered += (way[axis] / sizes[axis]) ** 2
        else:
            asked += (way[axis] / sizes[axis]) ** 2
    pace = rate / math.sqrt(raised + asked)
    linear = min((1.0 - math.sqrt(raised / lowered)) / (pace * raised), 1.0)  # the share of the way
    exponent = linear * pace * asked + (1.0 - linear) * rate * math.sqrt(lowered + asked)
    return (1.0 - linear * pace * raised) * math.exp(-exponent)


@device_function
def _fallen(own: float, size: float, floor: Row, sizes: Row, way: Row, rate: float) -> float:
    """Given one of the floors and its size. Below that it still goes on, as smaller sizes may lie beyond.

    A greater floor does not slow its fall, or it would run far along a wall whose cells that one lengthens.
    """
    if own <= size:
        return max(own - rate * norm(way), 0.0)
    return own * _fall(lower(floor, filled(floor, own)), sizes, way, rate)


@device_function
def _carried(floor: Row, sizes: Row, way: Row, rate: float) -> Row:
    a = _fallen(floor[0], sizes[0], floor, sizes, way, rate)
    b = max(_fallen(floor[1], sizes[1], floor, sizes, way, rate), a)
    if len(sizes) == 2:
        return a, b
    return a, b, max(_fallen(floor[2], sizes[2], floor, sizes, way, rate), b)


@device_function
def _floor_from(row: Row, start: Row, edge: Row, transition: Transition) -> Row:
    """At the origin, whose metric is `row`, for a held edge from the point `start`."""
    sizes, axes = _ascending(row)
    start, edge = apply_matrix(axes, start), apply_matrix(axes, edge)
    floor = scale(_spans(sizes, edge), 1.0 / transition.length)
    weighted = products(edge, values_of(higher(sizes, floor), 0.0))
    nearest = min(max(-dot(weighted, start) / dot(weighted, edge), 0.0), 1.0)
    return _carried(floor, sizes, add_scaled(start, edge, nearest), transition.rate)


@device_function
def _is_held(holding: Holding, vertex: int, other: int) -> bool:
    stars = holding.stars
    for place in star(stars, vertex):
        if holding.constraints[element_at(stars, place)] and contains(row_at(stars, place), other):
            return True
    return False


@kernel
def _seed(
    vertex: int, points: Table, rows: Table, holding: Holding, transition: Transition, results: Row
) -> None:
    """From all held edges of the vertex's free cells. Their ends alone would let it near their middles."""
    (stars, constraints, classification), (floors, front), row = holding, results, rows[vertex]
    floor = floors[vertex]
    for place in star(stars, vertex):
        cell = row_at(stars, place)
        for i in range(1, len(cell) if is_cell(cell) and not constraints[element_at(stars, place)] else 0):
            for j in range(i if classification[pick(cell, i)] == FIXED else 0):
                a, b = widen(pick(cell, i)), widen(pick(cell, j))
                edge = sub(points[b], points[a])
                too_long = squared_length(row, edge) > transition.tolerated**2
                if too_long and classification[b] == FIXED and _is_held(holding, a, b):
                    floor = higher(floor, _floor_from(row, sub(points[a], points[vertex]), edge, transition))
    if greatest(floor) > 0.0:
        floors[vertex] = floor
        note_change(front, vertex, 1)


@kernel
def _take_offers(
    vertex: int, graph: Graph, floors: Table, offers: Table, front: Front, rows: Table, rate: float, turn: int
) -> None:
    if not take_turn(front, vertex):
        return
    (sizes, axes), floor = _ascending(rows[vertex]), floors[vertex]
    for place in around_listed(graph.stars, graph.neighbours, vertex):
        other = widen(graph.neighbours.vertices[place])
        if front.fresh[other]:
            way = apply_matrix(axes, sub(graph.points[other], graph.points[vertex]))
            floor = higher(floor, _carried(offers[other], sizes, way, rate))
    if least(sub(scale(floors[vertex], SLACK), floor)) < 0.0:
        floors[vertex] = floor
        note_change(front, vertex, turn)


@kernel
def _raise(vertex: int, floors: Table, restored: float, rows: Table, raised: Table, found: Table) -> None:
    raised[vertex] = 0
    if greatest(floors[vertex]) > 0.0:
        sizes, axes = _ascending(rows[vertex])
        grown = higher(sizes, floors[vertex])
        even = min(grown[0] / sizes[0], grown[1] / sizes[1], grown[-1] / sizes[-1])
        grown = higher(scale(grown, 1.0 / restored), scale(sizes, even))
        if grown != sizes:
            rows[vertex], raised[vertex], found[0] = as_metric(compose(values_of(grown, 0.0), axes)), 1, 1


@kernel
def _look_for_layer(vertex: int, floors: Table, rows: Table, stretching: float, found: Table) -> None:
    if greatest(floors[vertex]) > 0.0:
        sizes = _ascending(rows[vertex])[0]
        if sizes[-1] > stretching * sizes[0] and higher(sizes, floors[vertex]) != sizes:
            found[0] = 1


def find_floors(work: WorkingMesh, transition: Transition, classification: Array, floors: Array) -> bool:
    """Add to `floors` those of the held edges, and spread them all. Returns whether there are any.

    Only the edges count whose ends are FIXED by this `classification`.
    """
    device, count, rows = work.device, work.vertex_count, metric_rows(work)
    holding, front = Holding(work.stars, work[CONSTRAINTS], classification), new_front(device, count)
    device.run(_seed, count, work.points, rows, holding, transition, (floors, front))
    if found := bool(device.fetch(front.last_round)[0]):
        spread_values(device, graph_of(work), floors, front, _take_offers, rows, transition.rate)
    return found


def reach_layer(work: WorkingMesh, floors: Array, stretching: float) -> bool:
    """Whether the floors would change a metric that is stretched by more than this ratio."""
    found = work.device.zeros(1, np.uint8)
    if work.metric is not None:
        work.device.run(_look_for_layer, len(floors), floors, work.metric, stretching, found)
    return bool(work.device.fetch(found)[0])


def raise_to(work: WorkingMesh, floors: Array, restored: float) -> bool:
    """Change the working metric in place, flag the vertices as RAISED, and say whether there was any need.

    Sizes that have grown more than others stay below their floors by up to the factor `restored`, which
    gives back so much of the stretching that was asked for.
    """
    found = work.device.zeros(1, np.uint8)
    work.add(RAISED)
    with as_tensors(work) as rows:
        work.device.run(_raise, len(floors), floors, restored, rows, work[RAISED], found)
    return bool(work.device.fetch(found)[0])
