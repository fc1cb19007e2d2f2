"""Second derivatives of a field, by a least-squares quadratic round each vertex.

The fit is made in the frame in which the samples are evenly spread, so stretched cells cost no accuracy. It
takes in ring after ring of neighbours until it is well determined, which makes it exact on quadratics at
the boundary too. A cell field is sampled by its mean over each vertex's cells; that such a mean is not a
value at a point is made up for by the second moment of the cells' centres.
"""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, kernel
from planish.compute.primitives import Row, add, add_scaled, dot, filled, scale, scratch, sub, take, widen
from planish.memory import Array
from planish.numerics.ellipsoids import combine, in_frame, unit_frame
from planish.numerics.frames import apply_matrix, transposed
from planish.numerics.simplex import spokes_to, total
from planish.numerics.tensors import add_diagonal, add_outer, diagonal, trace
from planish.numerics.vectors import EPSILON, norm
from planish.topology.adjacency import Neighbours, forget, is_new
from planish.topology.elements import element_of, is_cell, others
from planish.topology.location import Background
from planish.topology.stars import member_at, star

SLOTS, MOST_SAMPLES = 256, 160
MOST_PER_VERTEX = 40  # of the neighbours of a hub, about this many are taken, evenly through its list
MOST_RINGS = 4
TERMS = 9  # of a quadratic in 3D that is zero at the origin
MATRIX = TERMS * TERMS
SPARE_SAMPLES = 1  # beyond the number of terms, before a fit is tried
WELL_DETERMINED = 0.02  # the least pivot, over the mean of the diagonal, for which no further ring is taken
DETERMINED = 1e-9  # and that below which a term is left out
MOST_GAIN = 1e5  # curvature of this many times the noise is real in any fit


class Noise(NamedTuple):
    """How wrong a value may be. Curvature that this explains counts as none."""

    floor: float
    values: float  # of their magnitude
    coordinates: float  # of theirs


class Samples(NamedTuple):
    """One for each vertex. Without moments, `stride` is 0 and `moments` has one row of zeros."""

    points: Table
    moments: Table
    stride: int
    width: int
    values: Table


@device_function
def _terms(samples: Samples, vertex: int, other: int, frame: Row) -> tuple[Row, float]:
    """The linear and quadratic terms at a sample, and its weight."""
    offset = apply_matrix(frame, sub(samples.points[other], samples.points[vertex]))
    square = add_outer(diagonal(offset, 0.0), offset, 1.0)
    if samples.stride:
        square = add(square, in_frame(sub(samples.moments[other], samples.moments[vertex]), frame))
    return offset + square, 1.0 / (1.0 + dot(offset, offset))


@device_function
def _as_tensor(c: Table, like: Row) -> Row:
    """The Hessian of the quadratic with these coefficients."""
    if len(like) == 2:
        return 2.0 * c[2], c[3], 2.0 * c[4]
    return 2.0 * c[3], c[4], c[5], 2.0 * c[6], c[7], 2.0 * c[8]


@device_function
def _add_ring(neighbours: Neighbours, seen: Table, stencil: Table, first: int, count: int) -> int:
    """Append the new neighbours of the stencil's vertices from `first` on, and return its length."""
    stop = count
    for k in range(first, stop):
        start, end = neighbours.starts[stencil[k]], neighbours.stops[stencil[k]]
        for place in range(start, end, 1 + (end - start) // MOST_PER_VERTEX):
            if count < MOST_SAMPLES:
                stencil[count] = other = widen(neighbours.vertices[place])
                count += is_new(seen, SLOTS, other)
    return count


@device_function
def _factor(matrix: Table, terms: int) -> float:
    """Turn the lower triangle into Cholesky's factor, with reciprocals on its diagonal.

    Returns the least pivot over the mean of the diagonal. A quadratic term that the samples leave open, as
    across a plate that is one cell thick, comes out as zero.
    """
    mean, worst = 0.0, 1.0
    for i in range(terms):
        mean += matrix[i * TERMS + i] / terms
    for i in range(terms):
        for j in range(i + 1):
            value = matrix[i * TERMS + j]
            for k in range(j):
                value -= matrix[i * TERMS + k] * matrix[j * TERMS + k]
            if j < i:
                matrix[i * TERMS + j] = value * matrix[j * TERMS + j]
            else:
                worst = min(worst, value / mean)
                matrix[i * TERMS + i] = 1.0 / math.sqrt(value) if value > DETERMINED * mean else 0.0
    return worst


@device_function
def _substitute(matrix: Table, terms: int, x: Table) -> None:
    for i in range(terms):
        for k in range(i):
            x[i] -= matrix[i * TERMS + k] * x[k]
        x[i] *= matrix[i * TERMS + i]
    for i in range(terms - 1, -1, -1):
        for k in range(i + 1, terms):
            x[i] -= matrix[k * TERMS + i] * x[k]
        x[i] *= matrix[i * TERMS + i]


@device_function
def _gain(matrix: Table, terms: int, linear: int, count: int, x: Table) -> float:
    """About the most that errors of 1 in the values add to the Hessian."""
    variance = 0.0
    for term in range(linear, terms):
        for i in range(terms):
            x[i] = i == term
        _substitute(matrix, terms, x)
        variance += x[term]
    return math.sqrt(count * variance)


@device_function
def _even_frame(points: Table, stencil: Table, count: int) -> Row:
    """Rows that take an offset to coordinates in which the stencil's second moment is the identity."""
    moment = diagonal(points[0], 0.0)
    for k in range(1, count):
        moment = add_outer(moment, sub(points[stencil[k]], points[stencil[0]]), 1.0 / count)
    return unit_frame(add_diagonal(moment, 16.0 * EPSILON * trace(moment) + 1e-300))


@kernel
def _fit(vertex: int, neighbours: Neighbours, samples: Samples, noise: Noise, hessians: Table) -> None:
    here = samples.points[vertex]
    terms = len(here) + len(hessians[0])
    seen, stencil = scratch(SLOTS, np.int32(0)), scratch(MOST_SAMPLES, np.int32(0))
    matrix, x = scratch(MATRIX, 0.0), scratch(TERMS, 0.0)
    forget(seen, SLOTS)
    is_new(seen, SLOTS, vertex)
    stencil[0], first, count = vertex, 0, 1
    frame = unit_frame(diagonal(here, 1.0))
    for ring in range(1, MOST_RINGS + 1):
        first, count = count, _add_ring(neighbours, seen, stencil, first, count)
        if count <= terms + SPARE_SAMPLES and ring < MOST_RINGS:
            continue
        frame = _even_frame(samples.points, stencil, count)
        for i in range(MATRIX):
            matrix[i] = 0.0
        for k in range(1, count):
            row, weight = _terms(samples, vertex, widen(stencil[k]), frame)
            for i in range(terms):
                x[i] = row[i]
            for i in range(terms):
                for j in range(i + 1):
                    matrix[i * TERMS + j] += weight * x[i] * x[j]
        if _factor(matrix, terms) > WELL_DETERMINED / ring**3:
            break
    for column in range(samples.width):
        own = samples.values[vertex * samples.width + column]
        sums, largest = filled(here + hessians[0], 0.0), abs(own)
        for k in range(1, count):
            row, weight = _terms(samples, vertex, widen(stencil[k]), frame)
            value = samples.values[stencil[k] * samples.width + column]
            sums, largest = add_scaled(sums, row, weight * (value - own)), max(largest, abs(value))
        for i in range(terms):
            x[i] = sums[i]
        _substitute(matrix, terms, x)
        curvature, slope = _as_tensor(x, here), combine(frame, _leading(x, here))
        doubt = noise.floor + noise.values * largest + noise.coordinates * norm(slope) * norm(here)
        ratio = norm(curvature) / doubt
        if not ratio > MOST_GAIN and not ratio > _gain(matrix, terms, len(here), count, x):
            curvature = filled(curvature, 0.0)
        hessians[vertex * samples.width + column] = in_frame(curvature, transposed(frame))


@device_function
def _leading(x: Table, like: Row) -> Row:
    if len(like) == 2:
        return x[0], x[1]
    return x[0], x[1], x[2]


@kernel
def _average_cells(vertex: int, mesh: Background, values: Table, samples: Samples) -> None:
    point, width = mesh.points[vertex], samples.width
    centre, moment, cells = filled(point, 0.0), diagonal(point, 0.0), 0
    for place in star(mesh.stars, vertex):
        member = member_at(mesh.stars, place)
        rest = others(mesh.stars.elements, member)
        if is_cell(rest):
            offset = scale(total(spokes_to(point, take(mesh.points, rest))), 1.0 / (len(rest) + 1))
            centre, moment, cells = add(centre, offset), add_outer(moment, offset, 1.0), cells + 1
            for column in range(width):
                samples.values[vertex * width + column] += values[element_of(member) * width + column]
    share = 1.0 / max(cells, 1)
    for column in range(width):
        samples.values[vertex * width + column] *= share
    centre = scale(centre, share)
    samples.points[vertex] = add(point, centre)
    samples.moments[vertex] = add_outer(scale(moment, share), centre, -1.0)


def recover(
    device: Device, mesh: Background, neighbours: Neighbours, columns: Array, on_cells: bool, noise: Noise
) -> Array:
    """The Hessian of each column at each vertex, as (vertices × columns) rows of symmetric tensors."""
    (count, dimension), width = mesh.points.shape, columns.shape[1]
    values, entries = columns.reshape((columns.size,)), dimension * (dimension + 1) // 2
    samples = Samples(mesh.points, device.zeros((1, entries), np.float64), 0, width, values)
    if on_cells:
        points = device.empty((count, dimension), np.float64)
        moments = device.empty((count, entries), np.float64)
        samples = Samples(points, moments, 1, width, device.zeros(count * width, np.float64))
        device.run(_average_cells, count, mesh, values, samples)
    hessians = device.empty((count * width, entries), np.float64)
    device.run(_fit, count, neighbours, samples, noise, hessians)
    return hessians
