"""One triangle or tetrahedron, given by its `spokes`: the edges from one corner to the others.

Kernels compare cells by `shape`, the mean ratio to the power d/2, which needs no cube root. It is 1 for a
regular cell, 0 for a flat one and negative for an inverted one.
"""

import math

from planish.compute import device_function
from planish.compute.primitives import Row, add, add_scaled, dot, scale, sub
from planish.numerics.tensors import density, solve, squared_length, tensor_of
from planish.numerics.vectors import cross, norm, unit

FLAT = 1e-14  # a shape that rounding cannot tell from zero


@device_function
def spokes_to(point: Row, ends: Row) -> Row:
    if len(ends) == 2:
        return sub(ends[0], point), sub(ends[1], point)
    return sub(ends[0], point), sub(ends[1], point), sub(ends[2], point)


@device_function
def spokes_of(corners: Row) -> Row:
    return spokes_to(corners[0], corners[1:])


@device_function
def total(vectors: Row) -> Row:
    if len(vectors) == 2:
        return add(vectors[0], vectors[1])
    return add(add(vectors[0], vectors[1]), vectors[2])


@device_function
def _triangle_determinant(a: Row, b: Row) -> float:
    if len(a) == 2:
        return a[0] * b[1] - a[1] * b[0]
    return norm(cross(a, b))


@device_function
def _triangle_gradient(a: Row, b: Row) -> Row:
    side = sub(b, a)
    if len(a) == 2:
        return -side[1], side[0]
    return cross(unit(cross(a, b)), side)


@device_function
def _triangle_density(a: Row, b: Row, metric: Row) -> float:
    if len(a) == 2:
        return density(metric)
    normal = unit(cross(a, b))
    return density(metric) * math.sqrt(dot(normal, solve(tensor_of(metric, a), normal)))


@device_function
def cell_density(spokes: Row, metric: Row) -> float:
    """The cell's size in the metric over its size. On a surface, only the part in its plane counts."""
    if metric is None:
        return 1.0
    if len(spokes) == 2:
        return _triangle_density(spokes[0], spokes[1], metric)
    return density(metric)


@device_function
def determinant(spokes: Row) -> float:
    """The signed area times 2, or the signed volume times 6. A triangle in space has no sign."""
    if len(spokes) == 2:
        return _triangle_determinant(spokes[0], spokes[1])
    return dot(spokes[0], cross(spokes[1], spokes[2]))


@device_function
def determinant_gradient(spokes: Row) -> Row:
    """How the determinant changes as the corner that the spokes leave moves."""
    if len(spokes) == 2:
        return _triangle_gradient(spokes[0], spokes[1])
    return cross(sub(spokes[2], spokes[0]), sub(spokes[1], spokes[0]))


@device_function
def size(spokes: Row) -> float:
    """The signed area or volume."""
    return determinant(spokes) / (2.0 if len(spokes) == 2 else 6.0)


@device_function
def spread(spokes: Row, metric: Row) -> float:
    """The sum of the squares of all edge lengths."""
    own = squared_length(metric, spokes[0]) + squared_length(metric, spokes[1])
    if len(spokes) == 2:
        return own + squared_length(metric, sub(spokes[1], spokes[0]))
    return 4.0 * (own + squared_length(metric, spokes[2])) - squared_length(metric, total(spokes))


@device_function
def regular_determinant(spokes: Row, squares: float) -> float:
    """The determinant of a regular cell of this kind whose `spread` is `squares`."""
    if len(spokes) == 2:
        return squares * (1.0 / math.sqrt(12.0))
    return squares * math.sqrt(squares) * (1.0 / math.sqrt(432.0))


@device_function
def shape(spokes: Row, metric: Row) -> float:
    regular = regular_determinant(spokes, spread(spokes, metric))
    return determinant(spokes) * cell_density(spokes, metric) / regular if regular > 0.0 else 0.0


@device_function
def mean_ratio(cell_shape: float, dimension: int) -> float:
    return cell_shape if dimension == 2 else math.copysign(abs(cell_shape) ** (2.0 / 3.0), cell_shape)


def shape_at(quality: float, dimension: int) -> float:
    """The shape of a cell with this mean ratio."""
    return float(quality ** (dimension / 2))


@device_function
def edge_length(edge: Row, first: Row, second: Row) -> float:
    """The length of an edge whose ends have these metrics, if size varies geometrically between them."""
    return mean_length(squared_length(first, edge), squared_length(second, edge))


@device_function
def mean_length(first_square: float, second_square: float) -> float:
    """The logarithmic mean of two lengths."""
    a, b = math.sqrt(first_square), math.sqrt(second_square)
    gap = (a - b) / (a + b) if a > 0.0 else 0.0
    if abs(gap) > 0.1:
        return (a - b) / math.log(a / b)
    square = gap * gap  # the series of the same mean, which has no 0/0
    return 0.5 * (a + b) / (1.0 + square * (1 / 3 + square * (1 / 5 + square * (1 / 7 + square * (1 / 9)))))


@device_function
def _facing_areas(a: Row, b: Row, c: Row) -> Row:
    if len(a) == 2:
        return determinant((b, c)), determinant((c, a)), determinant((a, b))
    normal = cross(sub(b, a), sub(c, a))
    return dot(normal, cross(b, c)), dot(normal, cross(c, a)), dot(normal, cross(a, b))


@device_function
def barycentric(corners: Row, point: Row) -> Row:
    """The weight of each corner in `point`, or in its foot on the plane of a triangle in space."""
    a, b, c = sub(corners[0], point), sub(corners[1], point), sub(corners[2], point)
    if len(corners) == 3:
        weights = _facing_areas(a, b, c)
        return scale(weights, 1.0 / (weights[0] + weights[1] + weights[2]))
    d = sub(corners[3], point)
    near, far = cross(a, b), cross(c, d)
    volumes = dot(b, far), -dot(a, far), dot(d, near), -dot(c, near)
    return scale(volumes, 1.0 / (volumes[0] + volumes[1] + volumes[2] + volumes[3]))


@device_function
def blend(rows: Row, weights: Row) -> Row:
    """The weighted sum of one tuple for each corner."""
    mixed = add_scaled(add_scaled(scale(rows[0], weights[0]), rows[1], weights[1]), rows[2], weights[2])
    if len(weights) == 3:
        return mixed
    return add_scaled(mixed, rows[3], weights[3])


@device_function
def corner_weights(like: Row, corner: int) -> Row:
    """The barycentric weights of one corner."""
    a, b, c = 1.0 * (corner == 0), 1.0 * (corner == 1), 1.0 * (corner == 2)
    if len(like) == 3:
        return a, b, c
    return a, b, c, 1.0 * (corner == 3)


@device_function
def foot_weights(corners: Row, rank: int, point: Row) -> Row:
    """Of the point's foot in the plane or on the line of the first corners; not finite if they span none."""
    side, spoke, way = sub(corners[1], corners[0]), sub(corners[2], corners[0]), sub(point, corners[0])
    lean = dot(spoke, side) / dot(side, side)
    height = add_scaled(spoke, side, -lean)
    third = dot(way, height) / dot(height, height) if rank == 2 else 0.0
    second = dot(way, side) / dot(side, side) - third * lean
    return 1.0 - second - third, second, third


@device_function
def measure(spokes: Row, metric: Row) -> float:
    """The area or volume in a metric, without a sign."""
    return abs(size(spokes)) * cell_density(spokes, metric)
