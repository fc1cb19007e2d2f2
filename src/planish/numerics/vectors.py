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


@device_function
def higher(a: Row, b: Row) -> Row:
    """The greater number in each place of two tuples of two to four."""
    first = a[0] if a[0] > b[0] else b[0], a[1] if a[1] > b[1] else b[1]
    if len(a) == 2:
        return first
    if len(a) == 3:
        return first[0], first[1], a[2] if a[2] > b[2] else b[2]
    return first[0], first[1], a[2] if a[2] > b[2] else b[2], a[3] if a[3] > b[3] else b[3]


@device_function
def lower(a: Row, b: Row) -> Row:
    return scale(higher(scale(a, -1.0), scale(b, -1.0)), -1.0)


@device_function
def magnitudes(a: Row) -> Row:
    return higher(scale(a, -1.0), a)


@device_function
def _spread_bits(number: int, dimension: int) -> int:
    """Move bit k to the place k times the dimension, which must be below 63."""
    if dimension == 2:
        number = (number | number << 16) & 0x0000FFFF0000FFFF
        number = (number | number << 8) & 0x00FF00FF00FF00FF
        number = (number | number << 4) & 0x0F0F0F0F0F0F0F0F
        number = (number | number << 2) & 0x3333333333333333
        return (number | number << 1) & 0x5555555555555555
    number = (number | number << 32) & 0x001F00000000FFFF
    number = (number | number << 16) & 0x001F0000FF0000FF
    number = (number | number << 8) & 0x100F00F00F00F00F
    number = (number | number << 4) & 0x10C30C30C30C30C3
    return (number | number << 2) & 0x1249249249249249


@device_function
def morton_key(place: Row, levels: int) -> int:
    """Interleave the bits of a point's coordinates, which run from 0 to 2**levels."""
    key = 0
    for axis in range(len(place)):
        box = min(max(int(place[axis]), 0), (1 << levels) - 1)
        key |= _spread_bits(box, len(place)) << axis
    return key


@device_function
def products(a: Row, b: Row) -> Row:
    """Of each two components."""
    if len(a) == 2:
        return a[0] * b[0], a[1] * b[1]
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]
