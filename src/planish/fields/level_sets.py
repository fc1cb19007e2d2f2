"""Carry the vertex fields that a mesh knows as level sets, by a cubic along each edge.

Linear interpolation overrates a convex field, so a body would shrink a little each time it is carried.
"""

import math
from typing import Any

import numpy as np

from planish.compute import Table, kernel, reduce, select
from planish.compute.primitives import Row, add_scaled, dot, filled, pick, sub, take, widen
from planish.compute.rows import as_type, select_between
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
from planish.numerics.vectors import distance, norm
from planish.topology.elements import ABSENT, holds_all, is_cell
from planish.topology.location import Background
from planish.topology.stars import Stars, row_at, smallest_star

USUAL_INTERFACE = 10  # MMG's tag
MOST_SPREAD = 0.1  # of the values on an interface that straddles their level, over their rise across it
RESOLVED = 0.1  # the misfit along an element's edges, over the rise across it, within which the cubic holds
MOST_APPROACH = 0.5  # of its distance from the level, for a value in an element that is all on one side


def may_be_level_set(field: Any) -> bool:
    return "float" in type_name(field) and math.prod(field.shape[1:]) == 1


def as_stored(level: float, field: Any) -> float:
    """As the field holds it on the interface."""
    return float(np.float32(level)) if type_name(field) == "float32" else level


@kernel
def _measure_parting(i: int, facets: Table, stars: Stars, values: Table, found: Row) -> None:
    """The mean value on each facet; and the rise across it, if it parts lower values from higher ones."""
    (means, rises), row = found, widen(stars.elements[facets[i]])
    own = take(values, row[:-1])
    low, high = min(own), max(own)
    for place in smallest_star(stars, row[:-1]):
        cell = row_at(stars, place)
        if is_cell(cell) and holds_all(cell, row[:-1]):
            low, high = min(low, min(take(values, cell))), max(high, max(take(values, cell)))
    means[i] = 0.5 * (min(own) + max(own))
    rises[i] = high - low if low < min(own) and max(own) < high else 0.0


def _level_on(input_mesh: InputMesh, facets: Array, field: Any) -> float | None:
    """The value that a field has on these elements, or all but has, if it passes through that at most."""
    device, count = input_mesh.device, len(facets)
    values, (means, rises) = as_columns(device, field), (device.empty(count, np.float64) for _ in range(2))
    device.run(
        _measure_parting, count, facets, input_mesh.stars, values.reshape((len(values),)), (means, rises)
    )
    low, high = (float(reduce(device, means, how)) for how in ("min", "max"))
    leeway = MOST_SPREAD * float(reduce(device, rises, "max"))
    if not (high - low < leeway and 2 * len(select_between(device, rises, 0.0, 0.0)) < count):
        return None
    return 0.0 if low < high and max(-low, high) < leeway else 0.5 * (low + high)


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
    """A point that is off its element, as on a curved boundary, also follows the gradient from there.

    Values that the cells do not resolve stay near the linear ones, and on their side of the level.
    """
    if places.elements[i] == ABSENT:
        return
    corners, weights, point = mesh.stars.elements[places.elements[i]], places.weights[i], places.points[i]
    misfit, longest = 0.0, 0.0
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
                    own = misfit_along(mesh.points, samples, gradients, vertex, other)
                    change += weight * theirs * (bend + (weight - theirs) * own)
                    misfit = max(misfit, abs(own))
                    longest = max(longest, distance(mesh.points[vertex], mesh.points[other]))
    change += dot(slope, away) if math.isfinite(dot(slope, away)) else 0.0
    if low == high or not misfit < RESOLVED * norm(slope) * longest:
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
    """To the values that were `read` linearly. There is no new extreme, and a constant stays."""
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
