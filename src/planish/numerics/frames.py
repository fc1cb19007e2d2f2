"""The spokes of a cell as a basis. Triangles may lie in the plane or in space."""

import math

from planish.compute import device_function
from planish.compute.primitives import Row, dot, scale
from planish.numerics.simplex import determinant, total
from planish.numerics.tensors import add_outer, diagonal
from planish.numerics.vectors import cross


@device_function
def _triangle_duals(a: Row, b: Row) -> Row:
    if len(a) == 2:
        inverse = 1.0 / determinant((a, b))
        return scale((b[1], -b[0]), inverse), scale((-a[1], a[0]), inverse)
    normal = cross(a, b)
    normal = scale(normal, 1.0 / dot(normal, normal))
    return cross(b, normal), cross(normal, a)


@device_function
def duals(spokes: Row) -> Row:
    """The gradient of the barycentric coordinate of each spoke's end. Not finite in a flat cell."""
    if len(spokes) == 2:
        return _triangle_duals(spokes[0], spokes[1])
    a, b, c = spokes
    inverse = 1.0 / determinant(spokes)
    return scale(cross(b, c), inverse), scale(cross(c, a), inverse), scale(cross(a, b), inverse)


@device_function
def coordinates(gradients: Row, offset: Row) -> Row:
    """The barycentric coordinates of the point at `offset` from the first corner, given the `duals`."""
    weights = apply_matrix(gradients, offset)
    if len(gradients) == 2:
        return 1.0 - weights[0] - weights[1], weights[0], weights[1]
    return 1.0 - weights[0] - weights[1] - weights[2], weights[0], weights[1], weights[2]


@device_function
def extent_of(spokes: Row) -> Row:
    """The inverse of the metric in which all the cell's edges have unit length."""
    corners = len(spokes) + 1.0
    extent = add_outer(diagonal(spokes[0], 0.0), total(spokes), -2.0 / corners)
    for spoke in spokes:
        extent = add_outer(extent, spoke, 2.0)
    return extent


@device_function
def _triangle_normal_extent(a: Row, b: Row) -> Row:
    if len(a) == 2:
        return diagonal(a, 0.0)
    normal = cross(a, b)
    length = math.sqrt(dot(normal, normal))
    return add_outer(diagonal(a, 0.0), normal, 2.0 / math.sqrt(3.0) / length if length > 0.0 else 0.0)


@device_function
def normal_extent(spokes: Row) -> Row:
    """What makes the extent of a triangle in space definite: its mean size, along its normal. Else zero."""
    if len(spokes) == 2:
        return _triangle_normal_extent(spokes[0], spokes[1])
    return diagonal(spokes[0], 0.0)


@device_function
def transposed(m: Row) -> Row:
    if len(m) == 2:
        return (m[0][0], m[1][0]), (m[0][1], m[1][1])
    return (m[0][0], m[1][0], m[2][0]), (m[0][1], m[1][1], m[2][1]), (m[0][2], m[1][2], m[2][2])


@device_function
def apply_matrix(matrix: Row, vector: Row) -> Row:
    if len(matrix) == 2:
        return dot(matrix[0], vector), dot(matrix[1], vector)
    return dot(matrix[0], vector), dot(matrix[1], vector), dot(matrix[2], vector)
