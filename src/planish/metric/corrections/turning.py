"""Cap the long sizes of a metric whose thin direction turns, so that a mesh can follow it.

A chord of length L on a radius R leaves its ends at the angle L/2R, so in a layer of height h it is long
unless the *shear* L²/hR is small. The radius is that of the metric's own axes, which serves for a layer on a
wall and for a free front alike. Each principal direction is capped by its own curvature.
"""

import math

import numpy as np

from planish.compute import Device, Table, device_function, kernel, reduce
from planish.compute.primitives import Row, add, dot, filled, pick, scale, sub
from planish.domain.working import METRIC, ON_CURVE, Tables, WorkingMesh
from planish.geometry.recovery.features import guide
from planish.memory import Array
from planish.metric.corrections.caps import NOTHING, impose_caps
from planish.metric.field import logarithms_of
from planish.metric.fronts import Graph, graph_of
from planish.numerics.ellipsoids import combine, greatest, least, sizes_of
from planish.numerics.frames import apply_matrix
from planish.numerics.spectral import eigen
from planish.numerics.tensors import add_outer, diagonal, solve, times
from planish.numerics.vectors import distance, lower, magnitudes, products
from planish.topology.adjacency import around, around_listed

SHEAR = 1.4  # what the cap leaves; at 2, a layer of tetrahedra has fewer cells and a mean quality below 0.85
GROWTH = 0.4  # see `impose_caps`
CAPPED_CELLS = {2: 1.15, 3: 1.0}  # that `adapt` makes in a capped layer, over what its metric implies
THIN = 2.0  # a ratio of sizes below which the direction of the thinner is of no account
ALONG_WALL = 0.5  # the sine of the angle between a wall's normal and a thin direction, in a layer on it
REGULARISER = 1e-6  # of the shortest edge's square, for a star that does not span space


@device_function
def _weight(thin: float, long: float) -> float:
    """The shear for each unit of the logarithm's entry between two axes with these eigenvalues."""
    ratio = math.sqrt(thin / long)
    return ratio / (2.0 * math.log(ratio)) if ratio > THIN else 0.0


@device_function
def _weights(thin: float, values: Row) -> Row:
    if len(values) == 2:
        return _weight(thin, values[0]), _weight(thin, values[1])
    return _weight(thin, values[0]), _weight(thin, values[1]), _weight(thin, values[2])


@device_function
def _way_to(graph: Graph, vertex: int, place: int, axes: Row, scales: Row) -> Row:
    """To a neighbour, in the frame in which the vertex's metric is the identity."""
    way = sub(graph.points[graph.neighbours.vertices[place]], graph.points[vertex])
    return products(apply_matrix(axes, way), scales)


@device_function
def _spread_of(graph: Graph, vertex: int, axes: Row, scales: Row) -> Row:
    """The matrix of the normal equations for a gradient."""
    point, shortest = graph.points[vertex], math.inf
    spread = diagonal(point, 0.0)
    for place in around_listed(graph.stars, graph.neighbours, vertex):
        spread = add_outer(spread, _way_to(graph, vertex, place, axes, scales), 1.0)
        shortest = min(shortest, distance(graph.points[graph.neighbours.vertices[place]], point))
    for axis in axes:
        spread = add_outer(spread, products(apply_matrix(axes, axis), scales), REGULARISER * shortest**2)
    return spread


@device_function
def together(shears: Row) -> float:
    """Shears along two directions harm a cell together, by this factor."""
    return dot(shears, shears) / max(greatest(magnitudes(shears)) ** 2, 1e-300)


@device_function
def _cap_at(graph: Graph, rows: Table, logarithms: Table, vertex: int) -> tuple[Row, float, Row]:
    """The tensor that brings each shear down to SHEAR; the greatest shear; and the thinnest direction."""
    values, axes = eigen(rows[vertex][:-1])
    scales, needed = products(sizes_of(values), values), scale(rows[vertex][:-1], NOTHING)
    most, thinnest = 0.0, axes[0]
    if greatest(values) < THIN * THIN * least(values):
        return needed, most, thinnest
    spread = _spread_of(graph, vertex, axes, scales)
    for k in range(len(values)):
        weights, shear = _weights(pick(values, k), values), diagonal(values, 0.0)
        thinnest = pick(axes, k) if pick(values, k) == greatest(values) else thinnest
        if greatest(weights) == 0.0:
            continue
        for place in around(graph.neighbours, vertex):
            theirs = times(logarithms[graph.neighbours.vertices[place]], pick(axes, k))
            turn = products(apply_matrix(axes, theirs), weights)
            dual = solve(spread, _way_to(graph, vertex, place, axes, scales))
            dual = products(dual, lower(weights, filled(weights, 1.0)))  # only along the longer axes
            shear = add_outer(add_outer(shear, add(turn, dual), 0.25), sub(turn, dual), -0.25)
        shears, directions = eigen(shear)
        for j in range(len(values)):
            direction = combine(axes, products(pick(directions, j), scales))
            needed = add_outer(needed, direction, abs(pick(shears, j)) * together(shears) / SHEAR)
            most = max(most, abs(pick(shears, j)))
    return needed, most, thinnest


@kernel
def _keep_on_walls(vertex: int, mesh: Tables, thin: Table, shears: Table, result: Table) -> None:
    """The shear of a vertex whose face lies across its thin direction, and else 0."""
    dimension, result[vertex] = len(mesh.points[0]) - 1, 0.0
    if mesh.classification[vertex] == dimension:
        cosine = abs(dot(guide(mesh.points, mesh.stars, vertex, dimension), thin[vertex]))
        if (cosine if dimension == ON_CURVE else math.sqrt(max(1.0 - cosine * cosine, 0.0))) < ALONG_WALL:
            result[vertex] = shears[vertex]


@kernel
def _find_caps(vertex: int, graph: Graph, rows: Table, logarithms: Table, found: Row) -> None:
    caps, shears, thin = found
    caps[vertex], shears[vertex], thin[vertex] = _cap_at(graph, rows, logarithms, vertex)


def find_turning(device: Device, graph: Graph, rows: Array) -> tuple[Array, Array, Array]:
    """The caps, the greatest shears and the thinnest directions, at the points that have neighbours."""
    count, space = len(graph.neighbours.stops), graph.points.shape[1]
    caps, shears, thin = (
        device.empty(shape, np.float64) for shape in ((count, rows.shape[1] - 1), count, (count, space))
    )
    device.run(_find_caps, count, graph, rows, logarithms_of(device, rows), (caps, shears, thin))
    return caps, shears, thin


def most_shear(work: WorkingMesh) -> tuple[float, float]:
    """Anywhere in the working metric, and in the layers on its walls."""
    device, count = work.device, work.vertex_count
    _, shears, thin = find_turning(device, graph_of(work), work[METRIC][:count])
    on_walls = device.empty(count, np.float64)
    device.run(_keep_on_walls, count, work.tables, thin, shears, on_walls)
    return float(reduce(device, shears, "max")), float(reduce(device, on_walls, "max"))


def cap_turning(work: WorkingMesh, min_size: float) -> bool:
    """Change the working metric in place, and say whether there was any need. `min_size` overrules it."""
    graph, rows = graph_of(work), work[METRIC][: work.vertex_count]
    return impose_caps(work.device, find_turning(work.device, graph, rows)[0], rows, min_size, graph, GROWTH)
