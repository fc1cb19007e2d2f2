"""Carry the vertex fields that a mesh knows as level sets, by a cubic along each edge.

Linear interpolation overrates a convex field, so a body would shrink a little each time it is carried.
"""

import math
from typing import Any

import numpy as np

from planish.compute import Table, kernel, reduce, select
from planish.compute.primitives import add_scaled, dot, filled, pick, sub, take, widen
from planish.compute.rows import as_type
from planish.domain.input import InputMesh
from planish.fields.arrays import as_columns, type_name
from planish.fields.parabolas import (
    SWEEPS,
    Samples,
    bend_along,
    misfit_along,
    recover_gradients,
    with_neighbours,
)
from planish.fields.source import NO_WEIGHT, Places, Source
from planish.memory import Array
from planish.mesh.exchange import on_host
from planish.topology.elements import ABSENT, holds_all, is_cell
from planish.topology.location import Background
from planish.topology.stars import Stars, row_at, smallest_star

USUAL_INTERFACE = 10  # MMG's tag
MOST_APPROACH = 0.5  # of its distance from the level, for a value in an element that is all on one side


def may_be_level_set(field: Any) -> bool:
    return "float" in type_name(field) and math.prod(field.shape[1:]) == 1


def as_stored(level: float, field: Any) -> float:
    """As the field holds it on the interface."""
    return float(np.float32(level)) if type_name(field) == "float32" else level


@kernel
def _mark_parting(i: int, facets: Table, stars: Stars, values: Table, levels: Table, marks: Table) -> None:
    """`levels` gets each facet's one value, or NaN. It parts a cell below that from one above."""
    row = widen(stars.elements[facets[i]])
    facet, level, below, above = row[:-1], values[row[0]], False, False
    for place in smallest_star(stars, facet):
        cell = row_at(stars, place)
        if is_cell(cell) and holds_all(cell, facet):
            below, above = below or min(take(values, cell)) < level, above or max(take(values, cell)) > level
    levels[i] = level if min(take(values, facet)) == max(take(values, facet)) else math.nan
    marks[i] = below and above


def _level_on(input_mesh: InputMesh, facets: Array, field: Any) -> float | None:
    """The one value that a field has on these elements, if it passes through that at most of them."""
    device, count = input_mesh.device, len(facets)
    values, found = (
        as_columns(device, field),
        (device.empty(count, np.float64), device.empty(count, np.uint8)),
    )
    device.run(_mark_parting, count, facets, input_mesh.stars, values.reshape((len(values),)), *found)
    level = float(reduce(device, found[0], "min"))
    parted = level == reduce(device, found[0], "max") and 2 * reduce(device, found[1], "sum") > count
    return level if parted else None


def level_sets_of(input_mesh: InputMesh) -> dict[str, float]:
    """No file has a place for their names, so a mesh that knows none is asked for that of its interface."""
    mesh, device = input_mesh.mesh, input_mesh.device
    scalars = {name: field for name, field in mesh.point_data.items() if may_be_level_set(field)}
    if mesh.level_sets or not scalars or mesh.facet_tags is None:
        return mesh.level_sets
    if not len(facets := np.flatnonzero(on_host(mesh.facet_tags) == USUAL_INTERFACE)):
        return {}
    elements = as_type(device, input_mesh.cell_count + facets, np.int32)
    levels = {name: _level_on(input_mesh, elements, field) for name, field in scalars.items()}
    return {name: level for name, level in levels.items() if level is not None}


@kernel
def _bend(
    i: int, mesh: Background, places: Places, samples: Samples, gradients: Table, bounds: Table, read: Table
) -> None:
    """A point that is off its element, as on a curved boundary, also follows the gradient from there."""
    if places.elements[i] == ABSENT:
        return
    corners, weights, point = mesh.stars.elements[places.elements[i]], places.weights[i], places.points[i]
    change, low, high, slope, away = 0.0, math.inf, -math.inf, filled(point, 0.0), filled(point, 0.0)
    for k in range(len(corners)):
        vertex, weight = pick(corners, k), pick(weights, k)
        if weight > NO_WEIGHT:
            low, high = min(low, samples.values[vertex]), max(high, samples.values[vertex])
            slope = add_scaled(slope, gradients[vertex], weight)
            away = add_scaled(away, sub(point, mesh.points[vertex]), weight)
            for j in range(k):
                other, theirs = pick(corners, j), pick(weights, j)
                if theirs > NO_WEIGHT:
                    bend = bend_along(mesh.points, gradients, vertex, other)
                    bend += (weight - theirs) * misfit_along(mesh.points, samples, gradients, vertex, other)
                    change += weight * theirs * bend
    change += dot(slope, away) if math.isfinite(dot(slope, away)) else 0.0
    change, most = min(max(change, low - high), high - low), MOST_APPROACH * (samples.level - read[i])
    change = max(change, most) if low >= samples.level else change
    change = min(change, most) if high <= samples.level else change
    value = read[i] + change
    if math.isfinite(value):
        read[i] = bounds[0] if value < bounds[0] else (bounds[1] if value > bounds[1] else value)


@kernel
def _mark_read(i: int, elements: Table, read: Table, marks: Table) -> None:
    if read[i] != ABSENT:
        for vertex in elements[read[i]]:
            if vertex != ABSENT:
                marks[vertex] = 1


def add_bends(source: Source, places: Places, values: Array, level: float, read: Array) -> None:
    """To the values that were `read` linearly. There is no new extreme, and the interface keeps the level."""
    device = source.device
    samples = Samples(values, level, device.full(1, 1, np.int32), 0)
    marks = device.zeros(len(values), np.uint8)
    device.run(_mark_read, len(read), source.mesh.stars.elements, places.elements, marks)
    vertices = select(device, marks)
    for _ in range(SWEEPS - 1):  # as far as their gradients depend on others
        vertices = with_neighbours(device, source.mesh.stars, vertices, len(values))
    gradients = recover_gradients(device, source.mesh, samples, vertices)
    bounds = np.array([reduce(device, values, "min"), reduce(device, values, "max")])
    device.run(_bend, len(read), source.mesh, places, samples, gradients, device.borrow(bounds), read)
