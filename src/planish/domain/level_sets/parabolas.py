"""A level set is read as a parabola or cubic along each edge, from gradients recovered at the vertices."""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, kernel, select
from planish.compute.primitives import Row, add, add_scaled, dot, filled, pick, scale, sub, take, widen
from planish.domain.working import Tables
from planish.memory import Array
from planish.numerics.frames import duals
from planish.numerics.simplex import determinant, spokes_to
from planish.numerics.tensors import add_outer, diagonal, times
from planish.numerics.vectors import norm, perpendicular, unit
from planish.topology.elements import ABSENT, facet_ends, is_cell
from planish.topology.location import Background
from planish.topology.stars import Stars, element_at, others_at, row_at, star

SWEEPS = (
    4  # the first is exact for a linear field, and each further one more than halves the error of a cubic
)
OFF_BAND = 4.0  # a slope, over that in a cell beside it, which no smooth field has
CREASE = 0.8  # the cosine between two triangles of a surface, below which their vertex has no gradient


class Samples(NamedTuple):
    """A level set at the vertices."""

    values: Table
    level: float
    counted: Table  # for each element, an int32 that is zero if the values mean nothing in it
    stride: int  # 1, or 0 if one such number stands for all


@device_function
def bend_along(points: Table, gradients: Table, a: int, b: int) -> float:
    """The c for which the values along an edge exceed the linear ones by c t (1 - t)."""
    bend = 0.5 * dot(sub(gradients[a], gradients[b]), sub(points[b], points[a]))
    return bend if math.isfinite(bend) else 0.0


@device_function
def misfit_along(points: Table, samples: Samples, gradients: Table, a: int, b: int) -> float:
    """By how much the slopes at the ends of an edge overrate its rise. Zero for a quadratic field."""
    slope = 0.5 * dot(add(gradients[a], gradients[b]), sub(points[b], points[a]))
    misfit = slope - (samples.values[b] - samples.values[a])
    return misfit if math.isfinite(misfit) else 0.0


@device_function
def excess_at(mesh: Background | Tables, gradients: Table, on_interface: Table, vertex: int) -> float:
    """By how much the values at the corners of an interface's facets exceed their mean, round a vertex."""
    point, total, whole = mesh.points[vertex], 0.0, 0.0
    for place in star(mesh.stars, vertex):
        rest, a, b, found = widen(others_at(mesh.stars, place)), vertex, vertex, 0
        for other in rest:
            if other != ABSENT and on_interface[other]:
                a, b, found = b if found else other, other, found + 1
        if is_cell(rest) and found == len(rest) - 1:  # in 2D, a and b are the same
            area = norm(perpendicular(sub(mesh.points[a], point), sub(mesh.points[b], point)))
            for start, end in ((vertex, a), (a, b), (b, vertex)):
                total -= area * bend_along(mesh.points, gradients, start, end) / 12.0
            whole += area
    return total / whole if whole else 0.0


@device_function
def is_counted(mesh: Background, samples: Samples, place: int) -> bool:
    cell = is_cell(others_at(mesh.stars, place))
    return cell and samples.counted[element_at(mesh.stars, place) * samples.stride] != 0


@device_function
def touches_level(samples: Samples, vertex: int, rest: Row) -> bool:
    values, own = take(samples.values, rest), samples.values[vertex]
    return min(min(values), own) <= samples.level <= max(max(values), own)


@device_function
def _gradient_in(
    mesh: Background, samples: Samples, earlier: Table, hessian: Row, vertex: int, rest: Row
) -> tuple[Row, float]:
    """At a corner of a cell, and the cell's size.

    Given a `hessian`, it is exact for a cubic. Taking the edges for parabolas overrates the slope of a
    ripple, which then grows each time the field is carried.
    """
    point = mesh.points[vertex]
    spokes, gradient = spokes_to(point, take(mesh.points, rest)), filled(point, 0.0)
    slopes = duals(spokes)
    for k in range(len(rest)):
        other, spoke = pick(rest, k), pick(spokes, k)
        rise = samples.values[other] - samples.values[vertex]
        if hessian is not None:
            rise -= (
                dot(add_scaled(sub(earlier[other], earlier[vertex]), times(hessian, spoke), 0.5), spoke) / 3.0
            )
        gradient = add_scaled(gradient, pick(slopes, k), rise)
    return gradient, determinant(spokes)


@device_function
def _hessian_at(mesh: Background, samples: Samples, gradients: Table, vertex: int, limit: float) -> Row:
    """The mean over the cells whose slope is within the limit, and whose corners all have gradients."""
    point = mesh.points[vertex]
    total, weight = diagonal(point, 0.0), 0.0
    for place in star(mesh.stars, vertex):
        if is_counted(mesh, samples, place):
            rest = others_at(mesh.stars, place)
            spokes = spokes_to(point, take(mesh.points, rest))
            slopes, own, plain = duals(spokes), diagonal(point, 0.0), filled(point, 0.0)
            for k in range(len(rest)):
                change, slope = sub(gradients[pick(rest, k)], gradients[vertex]), pick(slopes, k)
                own = add_outer(add_outer(own, add(change, slope), 0.25), sub(change, slope), -0.25)
                plain = add_scaled(plain, slope, samples.values[pick(rest, k)] - samples.values[vertex])
            if norm(plain) <= limit and math.isfinite(own[0]):
                total, weight = add_scaled(total, own, determinant(spokes)), weight + determinant(spokes)
    return scale(total, 1.0 / weight) if weight else total


@device_function
def _is_on_crease(mesh: Background, samples: Samples, vertex: int) -> bool:
    point, least = mesh.points[vertex], 1.0
    first = filled(point, 0.0)
    for place in star(mesh.stars, vertex) if len(mesh.stars.elements[0]) == len(point) else range(0):
        if is_counted(mesh, samples, place):
            a, b = facet_ends(others_at(mesh.stars, place))
            normal = unit(perpendicular(sub(mesh.points[a], point), sub(mesh.points[b], point)))
            first = first if norm(first) else normal
            least = min(least, abs(dot(first, normal)))
    return least < CREASE


@kernel
def _find_limits(
    i: int, vertices: Table, mesh: Background, samples: Samples, gradients: Table, limits: Table
) -> None:
    """A cell that is far steeper than those on the level, or else than any, reaches out of a narrow band."""
    vertex, on_level, gentlest = widen(vertices[i]), 0.0, math.inf
    for place in star(mesh.stars, vertex):
        if is_counted(mesh, samples, place):
            rest = others_at(mesh.stars, place)
            slope = norm(_gradient_in(mesh, samples, gradients, None, vertex, rest)[0])
            on_level = slope if slope > on_level and touches_level(samples, vertex, rest) else on_level
            gentlest = slope if slope < gentlest else gentlest
    limits[i] = -1.0 if _is_on_crease(mesh, samples, vertex) else OFF_BAND * max(on_level, gentlest)


@kernel
def _sweep(
    i: int, vertices: Table, limits: Table, mesh: Background, samples: Samples, curved: int, gradients: Row
) -> None:
    """The mean over the cells that are within the limit, which those with an unknown corner are not."""
    (earlier, later), vertex = gradients, widen(vertices[i])
    total, weight = filled(mesh.points[vertex], 0.0), 0.0
    hessian = _hessian_at(mesh, samples, earlier, vertex, limits[i]) if curved else diagonal(total, 0.0)
    for place in star(mesh.stars, vertex):
        if is_counted(mesh, samples, place):
            rest = others_at(mesh.stars, place)
            if curved:
                gradient, size = _gradient_in(mesh, samples, earlier, hessian, vertex, rest)
            else:
                gradient, size = _gradient_in(mesh, samples, earlier, None, vertex, rest)
            if norm(gradient) <= limits[i]:
                total, weight = add_scaled(total, gradient, size), weight + size
    later[vertex] = scale(total, 1.0 / weight) if weight else earlier[vertex]


@kernel
def _mark_neighbours(i: int, vertices: Table, stars: Stars, marks: Table) -> None:
    for place in star(stars, widen(vertices[i])):
        for vertex in row_at(stars, place):
            if vertex != ABSENT:
                marks[vertex] = 1


def with_neighbours(device: Device, stars: Stars, vertices: Array, count: int) -> Array:
    """Of a mesh with so many vertices."""
    device.run(_mark_neighbours, len(vertices), vertices, stars, marks := device.zeros(count, np.uint8))
    return select(device, marks)


def recover_gradients(device: Device, mesh: Background, samples: Samples, vertices: Array) -> Array:
    """A row for each of the values: NaN but at these vertices, and at a crease of a surface."""
    shape, count = (len(samples.values), mesh.points.shape[1]), len(vertices)
    earlier, later = (device.full(shape, math.nan, np.float64) for _ in range(2))
    device.run(
        _find_limits, count, vertices, mesh, samples, earlier, limits := device.empty(count, np.float64)
    )
    for sweep in range(SWEEPS):
        device.run(_sweep, count, vertices, limits, mesh, samples, sweep, (earlier, later))
        earlier, later = later, earlier
    return earlier
