"""Vectors as tuples of two or three floats."""

import math

from planish.compute import device_function
from planish.compute.primitives import Row, dot, scale, sub

EPSILON = 2.0**-52


@device_function
def cross(a: Row, b: Row) -> Row:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@device_function
def norm(a: Row) -> float:
    return math.sqrt(dot(a, a))


@device_function
def unit(a: Row) -> Row:
    """The direction of a vector; zero for zero."""
    length = norm(a)
    return scale(a, 1.0 / length if length > 0.0 else 0.0)


@device_function
def exact_unit(a: Row) -> Row:
    """`unit` by division, which gives exactly 1 along an axis."""
    length = max(norm(a), 1e-300)
    if len(a) == 2:
        return a[0] / length, a[1] / length
    return a[0] / length, a[1] / length, a[2] / length


@device_function
def distance(a: Row, b: Row) -> float:
    return norm(sub(a, b))


@device_function
def perpendicular(a: Row, b: Row) -> Row:
    """A normal of the plane through a and b; in 2D, of the line along a."""
    if len(a) == 2:
        return -a[1], a[0]
    return cross(a, b)
