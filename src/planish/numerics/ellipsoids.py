"""A positive definite tensor as the ellipsoid of the vectors whose length in it is at most 1."""

import math

from planish.compute import device_function
from planish.compute.primitives import Row, add_scaled, dot, scale
from planish.numerics.spectral import compose, eigen
from planish.numerics.tensors import add_outer, times
from planish.numerics.vectors import EPSILON

FLATTEST = 1e-14  # the least ratio of two eigenvalues that rounding leaves positive


@device_function
def bounded(values: Row, low: float, high: float) -> Row:
    a, b = min(max(values[0], low), high), min(max(values[1], low), high)
    if len(values) == 2:
        return a, b
    return a, b, min(max(values[2], low), high)


@device_function
def least(values: Row) -> float:
    """Of two to four numbers."""
    return min(values[0], values[1], values[-2], values[-1])


@device_function
def greatest(values: Row) -> float:
    return max(values[0], values[1], values[-2], values[-1])


@device_function
def product(values: Row) -> float:
    if len(values) == 2:
        return values[0] * values[1]
    return values[0] * values[1] * values[2]


@device_function
def sizes_of(values: Row) -> Row:
    """The half-axes for these eigenvalues."""
    v = bounded(values, EPSILON * greatest(values), math.inf)
    if len(values) == 2:
        return 1.0 / math.sqrt(v[0]), 1.0 / math.sqrt(v[1])
    return 1.0 / math.sqrt(v[0]), 1.0 / math.sqrt(v[1]), 1.0 / math.sqrt(v[2])


@device_function
def values_of(sizes: Row, growth: float) -> Row:
    """The eigenvalues for these half-axes, each longer by `growth`."""
    a, b, c = sizes[0] + growth, sizes[1] + growth, sizes[-1] + growth
    if len(sizes) == 2:
        return 1.0 / (a * a), 1.0 / (b * b)
    return 1.0 / (a * a), 1.0 / (b * b), 1.0 / (c * c)


@device_function
def _reciprocals(values: Row) -> Row:
    if len(values) == 2:
        return 1.0 / values[0], 1.0 / values[1]
    return 1.0 / values[0], 1.0 / values[1], 1.0 / values[2]


@device_function
def inverse(tensor: Row) -> Row:
    """Of a tensor that may be flat, but for which a definite result is needed."""
    values, axes = eigen(tensor)
    return compose(_reciprocals(bounded(values, FLATTEST * greatest(values), math.inf)), axes)


@device_function
def combine(vectors: Row, weights: Row) -> Row:
    """The weighted sum of two or three vectors."""
    mixed = add_scaled(scale(vectors[0], weights[0]), vectors[1], weights[1])
    if len(weights) == 2:
        return mixed
    return add_scaled(mixed, vectors[2], weights[2])


@device_function
def is_definite(t: Row) -> bool:
    """By elimination without divisions."""
    if len(t) == 3:
        return (t[0] > 0.0) & (t[0] * t[2] > t[1] * t[1])
    yy, yz, zz = t[0] * t[3] - t[1] * t[1], t[0] * t[4] - t[1] * t[2], t[0] * t[5] - t[2] * t[2]
    return (t[0] > 0.0) & (yy > 0.0) & (yy * zz > yz * yz)


@device_function
def unit_frame(t: Row) -> Row:
    """Vectors that are orthonormal in a positive definite tensor, by Gram and Schmidt."""
    x = 1.0 / math.sqrt(t[0])
    yx = t[1] * x * x
    if len(t) == 3:
        y = 1.0 / math.sqrt(t[2] - yx * t[1])
        return (x, 0.0), (-yx * y, y)
    y, zx = 1.0 / math.sqrt(t[3] - yx * t[1]), t[2] * x * x
    coupling = t[4] - yx * t[2]
    zy = coupling * y * y
    z = 1.0 / math.sqrt(t[5] - zx * t[2] - zy * coupling)
    return (x, 0.0, 0.0), (-yx * y, y, 0.0), ((yx * zy - zx) * z, -zy * z, z)


@device_function
def in_frame(tensor: Row, frame: Row) -> Row:
    """The tensor's products of each two of these vectors."""
    a, b = times(tensor, frame[0]), times(tensor, frame[1])
    if len(frame) == 2:
        return dot(a, frame[0]), dot(a, frame[1]), dot(b, frame[1])
    c = frame[2]
    first_row = dot(a, frame[0]), dot(a, frame[1]), dot(a, c)
    return (*first_row, dot(b, frame[1]), dot(b, c), dot(times(tensor, c), c))


@device_function
def intersection(first: Row, second: Row) -> Row:
    """The largest ellipsoid inside both. Only the first must be definite.

    Where the first is the unit ball, the second's eigenvalues are raised to at least 1.
    """
    frame = unit_frame(first)
    values, axes = eigen(in_frame(second, frame))
    result = first
    for k in range(len(values)):
        result = add_outer(result, times(first, combine(frame, axes[k])), max(values[k] - 1.0, 0.0))
    return result
