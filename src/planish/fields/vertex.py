"""Vertex fields, read from the input mesh at new points."""

import math
from typing import Any, NamedTuple

import numpy as np

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import atomic_min, peek, pick, widen
from planish.compute.rows import convert_into
from planish.domain.input import InputMesh
from planish.domain.level_sets.finding import level_sets_of
from planish.fields.arrays import Fields, as_columns, from_columns, is_continuous, rows_of
from planish.fields.level_sets import add_bends, as_stored
from planish.fields.quadratic import read_quadratic
from planish.fields.source import FOUND, IN_CELLS, NO_WEIGHT, ON_BOUNDARY, Places, Source, new_places
from planish.memory import Array
from planish.mesh.level_sets import may_be_level_set
from planish.numerics.quadratic import Nodes
from planish.topology.components import is_sharp
from planish.topology.elements import ABSENT, is_cell, present
from planish.topology.location import Background, first_cell
from planish.topology.stars import Stars, element_at, star

NO_ANCESTOR = 2**62


class Remeshed(NamedTuple):
    """A reconnected mesh, without spare rows. An origin is an element's number in the input."""

    points: Table
    vertex_origins: Table  # the input vertex that this one was, though it may have moved; or ABSENT
    background_cells: Table  # an input cell near each vertex, to walk from
    cells: Table  # positively oriented
    cell_origins: Table  # an ancestor, which is of the same material but need not overlap the cell
    boundary: Table  # all facets and ridges, listed or not, padded with ABSENT
    boundary_origins: Table  # an ancestor, on the same face or line
    lookups: Table = None  # where vertex fields are read, if not at the points
    node_origins: Table = (
        None  # for mid-side nodes, which are the last points: the ancestor of an element at each
    )


@kernel
def _interpolate(i: int, elements: Table, places: Places, width: int, values: Table, result: Table) -> None:
    """A place without an element is the input's vertex `ancestor`."""
    if places.elements[i] == ABSENT:
        for column in range(width):
            result[i * width + column] = values[places.ancestor[i] * width + column]
        return
    corners, weights = elements[places.elements[i]], places.weights[i]
    for column in range(width):
        total, low, high = 0.0, math.inf, -math.inf
        for corner in range(len(corners)):
            if pick(weights, corner) > NO_WEIGHT:
                value = values[pick(corners, corner) * width + column]
                total += pick(weights, corner) * value
                low, high = min(low, value), max(high, value)
        result[i * width + column] = low if total < low else (high if total > high else total)


@device_function
def _feature_rank(mesh: Background, vertex: int) -> int:
    """1 at a corner, 2 on a line, and on a face or inside as many as its elements have corners."""
    rank, lines, line, corner = 4, 0, ABSENT, False
    for place in star(mesh.stars, vertex):
        element = element_at(mesh.stars, place)
        corners = present(mesh.stars.elements[element])
        rank = min(rank, corners)
        if corners == 2:
            corner = lines != 1 or is_sharp(mesh, line, element, vertex)
            lines, line = lines + 1, element
    return 1 if corner else rank


@kernel
def _find_donors(i: int, mesh: Background, places: Places, by_feature: int, donors: Table) -> None:
    """A vertex that has no donor yet takes the corner with the most weight.

    With `by_feature` it first passes over corners on lesser features, so that no boundary's mark spreads.
    """
    if donors[i] == ABSENT:
        corners, weights, best = mesh.stars.elements[places.elements[i]], places.weights[i], -1.0
        donors[i] = corners[0]
        for corner in range(len(weights)):
            vertex, merit = pick(corners, corner), pick(weights, corner)
            if merit > NO_WEIGHT:
                merit += _feature_rank(mesh, widen(vertex)) if by_feature else 0
                if merit > best:
                    donors[i], best = vertex, merit


def _interpolated(source: Source, places: Places, field: Any, level: float | None) -> Any:
    device, count = source.device, len(places.points)
    values = as_columns(device, field)
    width = values.shape[1]
    result = device.empty((count, width), np.float64)
    flat = values.reshape((values.size,)), result.reshape((result.size,))
    device.run(_interpolate, count, source.mesh.stars.elements, places, width, *flat)
    if level is not None and may_be_level_set(field):
        add_bends(source, places, flat[0], as_stored(level, field), flat[1])
    return from_columns(device, result, field)


def interpolated(source: Source, places: Places, fields: Fields) -> Fields:
    """Linearly, but for the source's level sets."""
    levels = source.level_sets
    return {name: _interpolated(source, places, field, levels.get(name)) for name, field in fields.items()}


def read_fields(
    source: Source, places: Places, origins: Array | None, fields: Fields, nodes: Nodes | None = None
) -> Fields:
    """A vertex with an origin keeps its integers. Without any origins, the meshes are not related.

    `nodes` are those of a second-order source.
    """
    device, count = source.device, len(places.points)
    donors = device.full(count, ABSENT, np.int32) if origins is None else device.clone(origins)
    if not all(map(is_continuous, fields.values())):
        device.run(_find_donors, count, source.mesh, places, origins is not None, donors)
    continuous = {name: field for name, field in fields.items() if is_continuous(field)}
    if nodes is None:
        read = interpolated(source, places, continuous)
    else:
        read = read_quadratic(source, nodes, places, continuous)
    return {name: read[name] if name in read else rows_of(device, fields[name], donors) for name in fields}


@device_function
def _aim(mesh: Background, places: Places, vertex: int, origin: int, ancestor: int, start: int) -> None:
    if origin != ABSENT and places.points[vertex] == mesh.points[origin]:
        places.states[vertex], places.elements[vertex], places.ancestor[vertex] = FOUND, ABSENT, origin
    else:
        on_boundary = ancestor != ABSENT and not is_cell(mesh.stars.elements[ancestor])
        places.states[vertex] = ON_BOUNDARY if on_boundary else IN_CELLS
        places.elements[vertex], places.ancestor[vertex] = start, ancestor


@device_function
def lowest_element(stars: Stars, vertex: int) -> int:
    """One of the vertex's elements with the fewest corners, or ABSENT if it has none."""
    lowest, fewest = ABSENT, 5
    for place in star(stars, vertex):
        element = element_at(stars, place)
        if present(stars.elements[element]) < fewest:
            lowest, fewest = element, present(stars.elements[element])
    return lowest


@kernel
def _aim_moved(vertex: int, mesh: Background, places: Places) -> None:
    _aim(mesh, places, vertex, vertex, lowest_element(mesh.stars, vertex), first_cell(mesh.stars, vertex, 0))


def moved_fields(input_mesh: InputMesh, source: Background, points: Array) -> Fields:
    """The vertex fields once the vertices have moved from `source.points` to `points`."""
    device, fields = input_mesh.device, input_mesh.mesh.point_data
    continuous = {name: field for name, field in fields.items() if is_continuous(field)}
    if not continuous:
        return dict(fields)
    old = Source(device, source, input_mesh.materials, level_sets=level_sets_of(input_mesh))
    places = new_places(device, points, old.corners)
    device.run(_aim_moved, len(points), source, places)
    old.locate(places)
    return fields | interpolated(old, places, continuous)


@kernel
def _offer_ancestors(i: int, elements: Table, origins: Table, offers: Table) -> None:
    """Each vertex keeps the ancestor of one of its elements with the fewest corners."""
    row = elements[i]
    offer = present(row) << 32 | origins[i]
    for vertex in row:
        if vertex != ABSENT and offer < peek(offers, vertex):
            atomic_min(offers, vertex, offer)


@kernel
def _aim_remeshed(
    vertex: int, mesh: Background, origins: Table, background_cells: Table, offers: Table, places: Places
) -> None:
    ancestor = ABSENT if offers[vertex] == NO_ANCESTOR else offers[vertex] & 0xFFFFFFFF
    _aim(mesh, places, vertex, widen(origins[vertex]), ancestor, widen(background_cells[vertex]))


def remeshed_vertex_fields(
    source: Source, new: Remeshed, fields: Fields, nodes: Nodes | None = None
) -> Fields:
    if not fields:
        return {}
    device, count, points = source.device, len(new.points), new.points if new.lookups is None else new.lookups
    offers, places = device.full(count, NO_ANCESTOR, np.int64), new_places(device, points, source.corners)
    device.run(_offer_ancestors, len(new.boundary), new.boundary, new.boundary_origins, offers)
    device.run(_offer_ancestors, len(new.cells), new.cells, new.cell_origins, offers)
    if new.node_origins is not None:
        convert_into(device, new.node_origins, offers[count - len(new.node_origins) :])
    device.run(_aim_remeshed, count, source.mesh, new.vertex_origins, new.background_cells, offers, places)
    source.locate(places)
    return read_fields(source, places, new.vertex_origins, fields, nodes)
