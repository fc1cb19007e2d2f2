"""Vertex fields of a second-order mesh, read with the cells' own shape functions."""

import math

import numpy as np

from planish.compute import Device, Table, device_function, kernel
from planish.compute.primitives import Row, add, add_scaled, filled, pick, scale, sub, take, widen
from planish.domain.mid_nodes import node_between, position_in
from planish.fields.arrays import Fields, as_columns, from_columns, is_continuous
from planish.fields.source import FOUND, IN_CELLS, NO_WEIGHT, Places, Source, new_places
from planish.memory import Array
from planish.numerics.ellipsoids import least
from planish.numerics.quadratic import Nodes, cell_net, curved_weights, node_of, tangent
from planish.numerics.simplex import barycentric, blend, corner_weights, foot_weights
from planish.numerics.vectors import distance
from planish.topology.adjacency import across
from planish.topology.elements import ABSENT, element_of, holds_all, is_cell, member_of, present
from planish.topology.facet_tree import as_triangle
from planish.topology.location import INSIDE, Background
from planish.topology.stars import element_at, row_at, smallest_star

LONGEST_WALK = 8  # cells
FACET_STEPS = 8


@kernel
def _aim(node: int, before: Table, owners: Table, places: Places) -> None:
    moved = places.points[node] != before[node]
    places.states[node] = IN_CELLS if moved else FOUND
    places.elements[node] = owners[node] if moved else ABSENT
    places.ancestor[node] = owners[node] if moved else node


@kernel
def _follow_cells(i: int, mesh: Background, nodes: Nodes, places: Places) -> None:
    """A point of one straight cell may be in a neighbour once they are curved, so this walks on."""
    cell, start, best = widen(places.elements[i]), places.weights[i], -math.inf
    for _ in range(LONGEST_WALK if cell != ABSENT and is_cell(mesh.stars.elements[max(cell, 0)]) else 0):
        weights = curved_weights(cell_net(mesh.points, nodes, cell), places.points[i], start)
        lowest, corner = least(weights), 0
        if not lowest > best:
            return
        places.elements[i], places.weights[i], best = cell, weights, lowest
        while pick(weights, corner) != lowest:
            corner += 1
        cell = element_of(across(mesh.stars, member_of(cell, corner))) if lowest < INSIDE else ABSENT
        if cell == ABSENT:
            return
        start = barycentric(take(mesh.points, mesh.stars.elements[cell]), places.points[i])


@device_function
def _control(mesh: Background, nodes: Nodes, a: int, b: int) -> Row:
    """The control point between two vertices; their middle if they have no node."""
    node, middle = node_between(mesh.stars, nodes, a, b), scale(add(mesh.points[a], mesh.points[b]), 0.5)
    return middle if node == ABSENT else sub(scale(mesh.points[node], 2.0), middle)


@device_function
def _facet_weights(mesh: Background, nodes: Nodes, row: Row, point: Row, start: Row) -> Row:
    """Of the place on a curved triangle or line that is nearest to `point`, by the Gauss-Newton method."""
    a, b, c = as_triangle(row)
    ab, bc, ca = _control(mesh, nodes, a, b), _control(mesh, nodes, b, c), _control(mesh, nodes, c, a)
    net = (mesh.points[a], ab, ca), (ab, mesh.points[b], bc), (ca, bc, mesh.points[c])
    weights, best, nearest = start, start, math.inf
    for _ in range(FACET_STEPS):
        touching = tangent(net, weights)
        miss = distance(blend(touching, weights), point)
        if not (miss < nearest and least(weights) > -1.0):
            break
        best, nearest = weights, miss
        weights = scale(add(weights, foot_weights(touching, present(row) - 1, point)), 0.5)
    return best


@kernel
def _follow_facets(i: int, mesh: Background, nodes: Nodes, places: Places) -> None:
    """A place on a facet, a ridge or a surface becomes one in a cell, where other corners have no weight."""
    element, given = widen(places.elements[i]), places.weights[i]
    row = widen(mesh.stars.elements[max(element, 0)])
    if element == ABSENT or present(row) > len(mesh.points[0]):
        return
    triangle, weights = as_triangle(row), _facet_weights(mesh, nodes, row, places.points[i], given[:3])
    for place in smallest_star(mesh.stars, triangle):
        cell = row_at(mesh.stars, place)
        if is_cell(cell) and holds_all(cell, triangle):
            spread = filled(given, 0.0)
            for k in range(3):
                corner = corner_weights(given, position_in(cell, pick(triangle, k)))
                spread = add_scaled(spread, corner, pick(weights, k))
            places.elements[i], places.weights[i] = element_at(mesh.stars, place), spread
            return
    places.elements[i], places.ancestor[i] = ABSENT, row[0]  # of a loose facet


@kernel
def _interpolate(node: int, nodes: Nodes, places: Places, width: int, values: Table, result: Table) -> None:
    """A place without an element is the input's node `ancestor`."""
    cell, weights = widen(places.elements[node]), places.weights[node]
    for column in range(width):
        total = values[places.ancestor[node] * width + column] if cell == ABSENT else 0.0
        for i in range(0 if cell == ABSENT else len(weights)):
            for j in range(i + 1):
                a, b = pick(weights, i), pick(weights, j)
                weight = a * (2.0 * a - 1.0) if i == j else 4.0 * a * b
                if abs(weight) > NO_WEIGHT:
                    total += weight * values[node_of(nodes, cell, i, j) * width + column]
        result[node * width + column] = total


def _follow_curves(source: Source, nodes: Nodes, places: Places) -> None:
    if places.points.shape[1] < source.corners:
        source.device.run(_follow_cells, len(places.points), source.mesh, nodes, places)
    source.device.run(_follow_facets, len(places.points), source.mesh, nodes, places)


def _at_places(device: Device, nodes: Nodes, places: Places, values: Array) -> Array:
    result = device.empty((len(places.points), values.shape[1]), np.float64)
    flat = values.reshape((values.size,)), result.reshape((result.size,))
    device.run(_interpolate, len(result), nodes, places, values.shape[1], *flat)
    return result


def nearest_points(source: Source, nodes: Nodes, places: Places) -> Array:
    """Of the curved elements, for places that were located among the straight ones. Those are used up."""
    _follow_curves(source, nodes, places)
    return _at_places(source.device, nodes, places, source.mesh.points)


def read_quadratic(source: Source, nodes: Nodes, places: Places, fields: Fields) -> Fields:
    """Continuous fields, for places as above."""
    device = source.device
    if fields:
        _follow_curves(source, nodes, places)
    return {
        name: from_columns(device, _at_places(device, nodes, places, as_columns(device, field)), field)
        for name, field in fields.items()
    }


def quadratic_fields(source: Source, nodes: Nodes, owners: Array, points: Array, fields: Fields) -> Fields:
    """The fields once the nodes have moved from `source.mesh` to `points`. `owners` has a cell for each."""
    places = new_places(source.device, points, source.corners)
    source.device.run(_aim, len(points), source.mesh.points, owners, places)
    source.locate(places)
    continuous = {name: field for name, field in fields.items() if is_continuous(field)}
    return fields | read_quadratic(source, nodes, places, continuous)
