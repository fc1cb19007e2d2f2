"""The spokes of a cell as a basis. Triangles may lie in the plane or in space."""

import math

from planish.compute import shared
from planish.compute.primitives import Row, dot, scale, sub
from planish.geometry.simplex import determinant
from planish.geometry.tensors import density, squared_length
from planish.geometry.vectors import cross


@shared
def _triangle_duals(a: Row, b: Row) -> Row:
    if len(a) == 2:
        inverse = 1.0 / determinant((a, b))
        return scale((b[1], -b[0]), inverse), scale((-a[1], a[0]), inverse)
    normal = cross(a, b)
    normal = scale(normal, 1.0 / dot(normal, normal))
    return cross(b, normal), cross(normal, a)


@shared
def duals(spokes: Row) -> Row:
    """The gradient of the barycentric coordinate of each spoke's end. Not finite in a flat cell."""
    if len(spokes) == 2:
        return _triangle_duals(spokes[0], spokes[1])
    a, b, c = spokes
    inverse = 1.0 / determinant(spokes)
    return scale(cross(b, c), inverse), scale(cross(c, a), inverse), scale(cross(a, b), inverse)


@shared
def coordinates(gradients: Row, offset: Row) -> Row:
    """The barycentric coordinates of the point at `offset` from the first corner, given the `duals`."""
    a, b = dot(gradients[0], offset), dot(gradients[1], offset)
    if len(gradients) == 2:
        return 1.0 - a - b, a, b
    c = dot(gradients[2], offset)
    return 1.0 - a - b - c, a, b, c


@shared
def _triangle_measure(a: Row, b: Row, metric: Row) -> float:
    if len(a) == 2:
        return 0.5 * abs(determinant((a, b))) * density(metric)
    aa, bb = squared_length(metric, a), squared_length(metric, b)
    along = 0.5 * (aa + bb - squared_length(metric, sub(a, b))) / aa if aa > 0.0 else 0.0
    return 0.5 * math.sqrt(max(aa * squared_length(metric, sub(b, scale(a, along))), 0.0))


@shared
def measure(spokes: Row, metric: Row) -> float:
    """The area or volume in a metric, without a sign."""
    if len(spokes) == 2:
        return _triangle_measure(spokes[0], spokes[1], metric)
    return abs(determinant(spokes)) * density(metric) / 6.0
