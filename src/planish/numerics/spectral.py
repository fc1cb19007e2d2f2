"""Eigenvalues of a symmetric tensor, and the functions of a tensor that are built on them."""

import math

from planish.compute import device_function
from planish.compute.primitives import Row, add_scaled, dot, filled, scale
from planish.numerics.tensors import add_diagonal, add_outer, diagonal, trace
from planish.numerics.vectors import EPSILON

JACOBI_SWEEPS = 12  # convergence is quadratic: five are nearly always enough
TAYLOR_TERMS = 8  # with the next constant, an error near 1e-13
TAYLOR_REACH = 0.125


@device_function
def _rotate(pp: float, qq: float, pq: float, p: Row, q: Row) -> tuple[float, float, float, float, Row, Row]:
    """The Jacobi rotation that zeroes `pq`: the new diagonal, its cosine and sine, and the turned axes."""
    half = 0.5 * (qq - pp)
    tangent = 0.0 if pq == 0.0 else pq / (half + math.copysign(math.sqrt(half * half + pq * pq), half))
    c = 1.0 / math.sqrt(1.0 + tangent * tangent)
    s = tangent * c
    new_p, new_q = add_scaled(scale(p, c), q, -s), add_scaled(scale(q, c), p, s)
    return pp - tangent * pq, qq + tangent * pq, c, s, new_p, new_q


@device_function
def eigen(tensor: Row) -> tuple[Row, Row]:
    """The eigenvalues, in no order, and a unit eigenvector for each."""
    if len(tensor) == 3:
        first, second, _, _, p, q = _rotate(tensor[0], tensor[2], tensor[1], (1.0, 0.0), (0.0, 1.0))
        return (first, second), (p, q)
    xx, xy, xz, yy, yz, zz = tensor
    x, y, z = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
    for _ in range(3 * JACOBI_SWEEPS):
        if xy * xy + xz * xz + yz * yz <= EPSILON * EPSILON * min(abs(xx * yy), abs(xx * zz), abs(yy * zz)):
            break
        xx, yy, c, s, x, y = _rotate(xx, yy, xy, x, y)
        # Renaming the axes in a cycle brings the next entry to xy.
        xx, xy, xz, yy, yz, zz = yy, s * xz + c * yz, 0.0, zz, c * xz - s * yz, xx
        x, y, z = y, z, x
    return (xx, yy, zz), (x, y, z)


@device_function
def compose(values: Row, axes: Row) -> Row:
    """The tensor with these eigenvalues and eigenvectors."""
    tensor = add_outer(add_outer(diagonal(values, 0.0), axes[0], values[0]), axes[1], values[1])
    if len(values) == 2:
        return tensor
    return add_outer(tensor, axes[2], values[2])


@device_function
def _logarithms(values: Row) -> Row:
    # Rounding can take the least eigenvalue of a barely definite tensor below zero.
    floor = EPSILON * max(values[0], values[1], values[-1])
    first, second = math.log(max(values[0], floor)), math.log(max(values[1], floor))
    if len(values) == 2:
        return first, second
    return first, second, math.log(max(values[2], floor))


@device_function
def logarithm(tensor: Row) -> Row:
    values, axes = eigen(tensor)
    return compose(_logarithms(values), axes)


@device_function
def _commuting_product(a: Row, b: Row) -> Row:
    if len(a) == 3:
        return a[0] * b[0] + a[1] * b[1], a[0] * b[1] + a[1] * b[2], a[1] * b[1] + a[2] * b[2]
    ax, ay, az = (a[0], a[1], a[2]), (a[1], a[3], a[4]), (a[2], a[4], a[5])
    bx, by, bz = (b[0], b[1], b[2]), (b[1], b[3], b[4]), (b[2], b[4], b[5])
    return dot(ax, bx), dot(ax, by), dot(ax, bz), dot(ay, by), dot(ay, bz), dot(az, bz)


@device_function
def exponential(tensor: Row) -> Row:
    """By scaling and squaring, which is several times cheaper than finding the eigenvectors."""
    mean = trace(tensor) / (2.0 if len(tensor) == 3 else 3.0)
    small = add_diagonal(tensor, -mean)
    halvings = 0
    while 2.0 * dot(small, small) > TAYLOR_REACH * TAYLOR_REACH and halvings < 64:
        small = scale(small, 0.5)
        halvings += 1
    result = add_diagonal(filled(tensor, 0.0), 1.0)
    for term in range(TAYLOR_TERMS, 0, -1):
        result = add_diagonal(scale(_commuting_product(small, result), 1.0 / term), 1.0)
    for _ in range(halvings):
        result = _commuting_product(result, result)
    return scale(result, math.exp(mean))
