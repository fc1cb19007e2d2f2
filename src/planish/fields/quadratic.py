"""Vertex fields of a second-order mesh, read with the cells' own shape functions."""

import numpy as np

from planish.compute import Table, kernel
from planish.compute.primitives import pick, widen
from planish.fields.arrays import Fields, as_columns, from_columns, is_continuous
from planish.fields.source import FOUND, IN_CELLS, Places, Source, new_places
from planish.fields.vertex import NO_WEIGHT
from planish.memory import Array
from planish.numerics.quadratic import Nodes, curved_weights, net_of, node_of
from planish.topology.elements import ABSENT


@kernel
def _aim(node: int, before: Table, owners: Table, places: Places) -> None:
    moved = places.points[node] != before[node]
    places.states[node] = IN_CELLS if moved else FOUND
    places.elements[node] = places.ancestor[node] = owners[node] if moved else ABSENT


@kernel
def _follow_curves(node: int, before: Table, nodes: Nodes, places: Places) -> None:
    cell, weights = widen(places.elements[node]), places.weights[node]
    if cell != ABSENT:
        net = net_of(weights, before, nodes, cell)
        places.weights[node] = curved_weights(net, places.points[node], weights)


@kernel
def _interpolate(node: int, nodes: Nodes, places: Places, width: int, values: Table, result: Table) -> None:
    cell, weights = widen(places.elements[node]), places.weights[node]
    for column in range(width):
        total = values[node * width + column] if cell == ABSENT else 0.0
        for i in range(0 if cell == ABSENT else len(weights)):
            for j in range(i + 1):
                a, b = pick(weights, i), pick(weights, j)
                weight = a * (2.0 * a - 1.0) if i == j else 4.0 * a * b
                if abs(weight) > NO_WEIGHT:
                    total += weight * values[node_of(nodes, cell, i, j) * width + column]
        result[node * width + column] = total


def quadratic_fields(source: Source, nodes: Nodes, owners: Array, points: Array, fields: Fields) -> Fields:
    """The fields once the nodes have moved from `source.mesh` to `points`. `owners` has a cell for each."""
    device, count = source.device, len(points)
    before = source.mesh
    places = new_places(device, points, source.corners)
    device.run(_aim, count, before.points, owners, places)
    source.locate(places)
    if points.shape[1] < source.corners:
        device.run(_follow_curves, count, before.points, nodes, places)
    moved = dict(fields)
    for name in filter(lambda name: is_continuous(fields[name]), fields):
        values = as_columns(device, fields[name])
        result = device.empty(values.shape, np.float64)
        flat = values.reshape((values.size,)), result.reshape((result.size,))
        device.run(_interpolate, count, nodes, places, values.shape[1], *flat)
        moved[name] = from_columns(device, result, fields[name])
    return moved
