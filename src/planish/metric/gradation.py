"""Limit how fast sizes grow.

Each vertex's ellipsoid must fit inside that of each neighbour, once all the neighbour's half-axes have grown
by ln(gradation) times their distance. Size then grows by at most `gradation` over an edge of unit length.
This is the law that Alauzet (2010) calls homogeneous in physical space. It rounds a thin ellipsoid within a
few of its own thicknesses. His mixed law lets all half-axes grow by nearly the same factor, so that a shock
or a wake keeps its stretching as it fades.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, kernel, select
from planish.compute.primitives import Row, add_scaled, dot, scale, scratch, sub, widen
from planish.domain.checks import checked_number
from planish.domain.input import Triangulation
from planish.memory import Array
from planish.metric.fronts import Front, Graph, announce, new_front, note_change, spread, take_turn
from planish.numerics.ellipsoids import intersection, is_definite, sizes_of, values_of
from planish.numerics.frames import apply_matrix
from planish.numerics.spectral import compose, eigen
from planish.numerics.tensors import as_metric
from planish.numerics.vectors import norm, products, unit
from planish.topology.adjacency import around_listed, find_neighbours

SLACK = 1.1  # growth that is faster by no more than this is let be, which ends the iteration
ROUNDING = 1e-3  # of a tensor, at the most stretching that is allowed
ROUNDS_PER_CHECK = 4
FEW, ROUNDS_PER_CHASE = 32, 128  # vertices in a front that one thread follows; and how often that is tried


class Ellipsoids(NamedTuple):
    """The half-axes of a tensor at each vertex, and their directions. For shares, one size and no axes."""

    sizes: Table
    axes: Table


def new_ellipsoids(device: Device, count: int, dimension: int) -> Ellipsoids:
    sizes = device.empty((count, dimension), np.float64)
    return Ellipsoids(sizes, device.empty((count if dimension > 1 else 0, dimension, dimension), np.float64))


@device_function
def _show(row: Row, shown: Ellipsoids, vertex: int) -> None:
    if len(row) == 1:
        shown.sizes[vertex] = (1.0 / math.sqrt(row[0]),)
    else:
        values, shown.axes[vertex] = eigen(row[:-1])
        shown.sizes[vertex] = sizes_of(values)


@device_function
def _publish_at(vertex: int, graph: Graph, rows: Table, shown: Ellipsoids, front: Front) -> None:
    if announce(graph, front, vertex):
        _show(rows[vertex], shown, vertex)


@device_function
def _mixed_size(size: float, growth: float, factor: float) -> float:
    """One eighth, in the logarithm, of adding `growth` to a size, and seven of multiplying it by `factor`."""
    return size * factor * math.sqrt(math.sqrt(math.sqrt((size + growth) / (size * factor))))


@device_function
def _grown(sizes: Row, axes: Row, way: Row, growth: float, mixed: int) -> Row:
    """The tensor of an ellipsoid at the end of a way, over which a size may grow by the length `growth`."""
    if not mixed:
        return compose(values_of(sizes, growth), axes)
    along = scale(apply_matrix(axes, unit(way)), growth)
    factor = 1.0 + math.sqrt(dot(products(along, along), values_of(sizes, 0.0)))
    a, b = _mixed_size(sizes[0], growth, factor), _mixed_size(sizes[1], growth, factor)
    if len(sizes) == 2:
        return compose(values_of((a, b), 0.0), axes)
    return compose(values_of((a, b, _mixed_size(sizes[2], growth, factor)), 0.0), axes)


@device_function
def tensor_in(row: Row) -> Row:
    """A share stands for itself."""
    return row if len(row) == 1 else row[:-1]


@device_function
def row_of(tensor: Row) -> Row:
    return tensor if len(tensor) == 1 else as_metric(tensor)


@device_function
def _tightened(
    isotropic: Table, tensor: Row, shown: Ellipsoids, ends: Row, way: Row, rate: float, mixed: int
) -> tuple[Row, bool]:
    """A tensor within the grown ellipsoid of a neighbour, and whether that has changed it."""
    vertex, other = ends
    sizes = shown.sizes[other]
    if len(tensor) == 1:  # where the metric is finer, the same size is a greater share
        finer = max(math.sqrt(isotropic[vertex] / isotropic[other]), 1.0)
        size, rate = sizes[0] * finer, rate * finer * math.sqrt(isotropic[other])
        changed = (1.0 + ROUNDING) * tensor[0] * (size + SLACK * rate) ** 2 < 1.0
        return (1.0 / (size + rate) ** 2,) if changed else tensor, changed
    loose = _grown(sizes, shown.axes[other], way, SLACK * rate, mixed)
    if is_definite(add_scaled(scale(tensor, 1.0 + ROUNDING), loose, -1.0)):
        return tensor, False
    tighter = intersection(tensor, _grown(sizes, shown.axes[other], way, rate, mixed))
    # Every change adds to the density, so that rounding cannot keep the rounds going.
    changed = as_metric(tighter)[-1] > (1.0 + 0.25 * ROUNDING) * as_metric(tensor)[-1]
    return tighter if changed else tensor, changed


@device_function
def _shrink_at(
    vertex: int, graph: Graph, rows: Table, shown: Ellipsoids, front: Front, rate: float, turn: int
) -> None:
    if not take_turn(front, vertex):
        return
    (points, neighbours, isotropic, stars, mixed), tensor, shrunk = graph, tensor_in(rows[vertex]), False
    for place in around_listed(stars, neighbours, vertex):
        other = widen(neighbours.vertices[place])
        if front.fresh[other]:
            way, ends = sub(points[vertex], points[other]), (vertex, other)
            tensor, changed = _tightened(isotropic, tensor, shown, ends, way, rate * norm(way), mixed)
            shrunk |= changed
    if shrunk:
        rows[vertex] = row_of(tensor)
        note_change(front, vertex, turn)


_publish, _shrink = kernel(_publish_at), kernel(_shrink_at)


@kernel
def _chase(
    _: int, graph: Graph, rows: Table, shown: Ellipsoids, front: Front, rate: float, fresh: Row
) -> None:
    """The same rounds for the few `fresh` vertices, in one work item, until they end or are many.

    Along a strip there are as many rounds as vertices, so each must not look at them all.
    """
    (first, count), vertices, following = fresh, scratch(FEW, np.int32(0)), scratch(FEW, np.int32(0))
    for k in range(count):
        vertices[k] = first[k]
    while 0 < count <= FEW:
        found = 0
        for k in range(count):
            for place in around_listed(graph.stars, graph.neighbours, widen(vertices[k])):
                other = widen(graph.neighbours.vertices[place])
                if front.active[other]:
                    _shrink_at(other, graph, rows, shown, front, rate, front.last_round[0])
                    if front.changed[other]:
                        following[min(found, FEW - 1)], found = other, found + 1
        for k in range(count):
            front.fresh[vertices[k]] = 0
        count = found
        for k in range(count if count <= FEW else 0):
            vertices[k] = following[k]
            _publish_at(widen(vertices[k]), graph, rows, shown, front)


def growth_rate(gradation: Any) -> float:
    """How much size may grow for each unit of distance."""
    return math.log(checked_number("gradation", gradation, 1))


def spread_sizes(
    device: Device, graph: Graph, rows: Array, rate: float, shown: Ellipsoids | None, seeds: Any = None
) -> bool:
    """`shown`, if given, holds the ellipsoids of the rows, and is kept in step with them.

    Without it, `seeds` may flag the only vertices whose sizes are to spread.
    """
    count, known = len(graph.neighbours.stops), shown is not None
    space = graph.points.shape[1] if graph.isotropic is None else 1
    front, shown = new_front(device, count, not known, known), shown or new_ellipsoids(device, count, space)
    front = front if seeds is None else front._replace(changed=seeds)
    tables = graph, rows, shown, front

    def run_round(turn: int) -> None:
        device.run(_shrink, count, *tables, rate, turn)
        device.run(_publish, count, *tables)
        if not turn % ROUNDS_PER_CHASE and 0 < len(few := select(device, front.fresh)) <= FEW:
            device.run(_chase, 1, *tables, rate, (few, len(few)))
            device.run(_publish, count, *tables)

    if not known:
        device.run(_publish, count, *tables)
    return spread(device, front, run_round, ROUNDS_PER_CHECK)


def limit_growth(work: Triangulation, rows: Array, gradation: float) -> bool:
    """Shrink sizes, in place, until none grows too fast along an edge. Returns whether any changed."""
    rate = growth_rate(gradation)
    neighbours = find_neighbours(work.device, work.stars, work.vertex_count)
    return spread_sizes(work.device, Graph(work.points, neighbours), rows, rate, None)
