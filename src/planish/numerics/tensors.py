"""Symmetric tensors as tuples: (xx, xy, yy) or (xx, xy, xz, yy, yz, zz).

A metric is such a tensor followed by its density, the root of its determinant. None is the identity.
"""

import math

from planish.compute import device_function
from planish.compute.primitives import Row, add_scaled, dot


@device_function
def times(tensor: Row, a: Row) -> Row:
    """The product of a tensor or metric with a vector."""
    if tensor is None:
        return a
    t = tensor
    if len(a) == 2:
        return t[0] * a[0] + t[1] * a[1], t[1] * a[0] + t[2] * a[1]
    return dot((t[0], t[1], t[2]), a), dot((t[1], t[3], t[4]), a), dot((t[2], t[4], t[5]), a)


@device_function
def squared_length(metric: Row, a: Row) -> float:
    if metric is None:
        return dot(a, a)
    return dot(a, times(metric, a))


@device_function
def density(metric: Row) -> float:
    """Volume in the metric, per unit of volume."""
    if metric is None:
        return 1.0
    return metric[-1]


@device_function
def diagonal(like: Row, value: float) -> Row:
    """A multiple of the identity, for vectors like `like`."""
    if len(like) == 2:
        return value, 0.0, value
    return value, 0.0, 0.0, value, 0.0, value


@device_function
def tensor_of(metric: Row, like: Row) -> Row:
    """A metric without its density, for vectors like `like`."""
    if metric is None:
        return diagonal(like, 1.0)
    return metric[:-1]


@device_function
def add_outer(tensor: Row, a: Row, factor: float) -> Row:
    """`tensor + factor * a aᵀ`."""
    x, y = factor * a[0], factor * a[1]
    t = tensor
    if len(a) == 2:
        return t[0] + x * a[0], t[1] + x * a[1], t[2] + y * a[1]
    z = factor * a[2]
    xx, xy, xz = t[0] + x * a[0], t[1] + x * a[1], t[2] + x * a[2]
    return xx, xy, xz, t[3] + y * a[1], t[4] + y * a[2], t[5] + z * a[2]


@device_function
def trace(tensor: Row) -> float:
    if len(tensor) == 3:
        return tensor[0] + tensor[2]
    return tensor[0] + tensor[3] + tensor[5]


@device_function
def add_diagonal(tensor: Row, value: float) -> Row:
    if len(tensor) == 3:
        return add_scaled(tensor, (1.0, 0.0, 1.0), value)
    return add_scaled(tensor, (1.0, 0.0, 0.0, 1.0, 0.0, 1.0), value)


@device_function
def _eliminate(t: Row) -> tuple[float, float, float, float, float]:
    """L and the later pivots of a 3D tensor's L D Lᵀ. Cofactors would lose all digits at 10,000:1."""
    yx, zx = t[1] / t[0], t[2] / t[0]
    second = t[3] - yx * t[1]
    coupling = t[4] - yx * t[2]
    zy = coupling / second
    return yx, zx, zy, second, t[5] - zx * t[2] - zy * coupling


@device_function
def as_metric(tensor: Row) -> Row:
    """The tensor with its density, which is 0 unless the tensor is positive definite."""
    t = tensor
    if len(tensor) == 3:
        second = t[2] - t[1] / t[0] * t[1]
        return t[0], t[1], t[2], math.sqrt(t[0] * second) if t[0] > 0.0 and second > 0.0 else 0.0
    _, _, _, second, third = _eliminate(t)
    definite = t[0] > 0.0 and second > 0.0 and third > 0.0
    return t[0], t[1], t[2], t[3], t[4], t[5], math.sqrt(t[0] * second * third) if definite else 0.0


@device_function
def solve(tensor: Row, b: Row) -> Row:
    """The x of `tensor x = b`, for a positive definite tensor."""
    t = tensor
    if len(b) == 2:
        yx = t[1] / t[0]
        y = (b[1] - yx * b[0]) / (t[2] - yx * t[1])
        return b[0] / t[0] - yx * y, y
    yx, zx, zy, second, third = _eliminate(t)
    reduced = b[1] - yx * b[0]
    z = (b[2] - zx * b[0] - zy * reduced) / third
    y = reduced / second - zy * z
    return b[0] / t[0] - yx * y - zx * z, y, z
