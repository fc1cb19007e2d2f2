"""Carry the vertex fields that a mesh knows as level sets, by a cubic along each edge.

Linear interpolation overrates a convex field, so a body would shrink a little each time it is carried.
"""

import math
from typing import Any

import numpy as np

from planish.compute import Table, kernel, reduce, select
from planish.compute.primitives import add_scaled, dot, filled, pick, sub
from planish.domain.level_sets.parabolas import (
    SWEEPS,
    Samples,
    bend_along,
    misfit_along,
    recover_gradients,
    with_neighbours,
)
from planish.fields.source import NO_WEIGHT, Places, Source
from planish.memory import Array
from planish.mesh.exchange import type_name
from planish.numerics.vectors import distance, norm
from planish.topology.elements import ABSENT
from planish.topology.location import Background

RESOLVED = 0.1  # the misfit along an element's edges, over the rise across it, within which the cubic holds
MOST_APPROACH = 0.5  # of its distance from the level, for a value in an element that is all on one side


def as_stored(level: float, field: Any) -> float:
    """As the field holds it on the interface."""
    return float(np.float32(level)) if type_name(field) == "float32" else level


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
    least = -1.0 if max(weights) > 1.0 - NO_WEIGHT else NO_WEIGHT  # one corner cannot tell what is resolved
    change, low, high, slope, away = 0.0, math.inf, -math.inf, filled(point, 0.0), filled(point, 0.0)
    for k in range(len(corners)):
        vertex, weight = pick(corners, k), pick(weights, k)
        if weight > least and vertex != ABSENT:
            low, high = min(low, samples.values[vertex]), max(high, samples.values[vertex])
            slope = add_scaled(slope, gradients[vertex], weight)
            away = add_scaled(away, sub(point, mesh.points[vertex]), weight)
            for j in range(k):
                other, theirs = pick(corners, j), pick(weights, j)
                if theirs > least and other != ABSENT:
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
