"""The Lipnikov quality of a cell, which scores shape and size together. With no metric, shape alone."""

import math

from planish.compute import device_function
from planish.compute.primitives import Row, add_scaled, filled, scale, sub
from planish.numerics.simplex import cell_density, determinant, determinant_gradient
from planish.numerics.tensors import squared_length, times

TRIANGLE = 12 * math.sqrt(3) / 2
TETRAHEDRON = 6**4 * math.sqrt(2) / 6


@device_function
def _perimeter(spokes: Row, metric: Row) -> float:
    length = 0.0
    for i in range(len(spokes)):
        length += math.sqrt(squared_length(metric, spokes[i]))
        for j in range(i):
            length += math.sqrt(squared_length(metric, sub(spokes[i], spokes[j])))
    return length


@device_function
def _size_factor(mean_length: float, metric: Row) -> tuple[float, float]:
    """(f (2 - f))³ with f = min(t, 1/t), and the derivative of its logarithm by that of t."""
    if metric is None:
        return 1.0, 0.0
    f = min(mean_length, 1.0 / mean_length)
    base = f * (2.0 - f)
    return base * base * base, math.copysign(6.0 * (1.0 - f) / (2.0 - f), 1.0 - mean_length)


@device_function
def _per_determinant(spokes: Row, metric: Row) -> tuple[float, float]:
    """Quality per unit of determinant, and the derivative of its logarithm by the perimeter."""
    length = _perimeter(spokes, metric)
    if not length > 0.0:
        return 0.0, 0.0
    planar = len(spokes) == 2
    factor, slope = _size_factor(length / (3.0 if planar else 6.0), metric)
    regular = TRIANGLE if planar else TETRAHEDRON / length
    return regular * cell_density(spokes, metric) * factor / (length * length), (slope - len(spokes)) / length


@device_function
def lipnikov(spokes: Row, metric: Row) -> float:
    """`metric` is the mean of the tensors at the cell's corners."""
    return determinant(spokes) * _per_determinant(spokes, metric)[0]


@device_function
def lipnikov_gradient(spokes: Row, metric: Row) -> tuple[float, Row]:
    """The quality, and how it changes as the corner that the spokes leave moves in a fixed metric."""
    weight, slope = _per_determinant(spokes, metric)
    quality = determinant(spokes) * weight
    spread_gradient = filled(spokes[0], 0.0)
    for spoke in spokes:
        length = math.sqrt(squared_length(metric, spoke))
        spread_gradient = add_scaled(spread_gradient, times(metric, spoke), -1.0 / length)
    return quality, add_scaled(scale(determinant_gradient(spokes), weight), spread_gradient, quality * slope)
