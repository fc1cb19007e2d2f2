"""Between the arrays in which users give a metric and the rows that kernels read."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from planish.compute import Device, Table, device_function, kernel
from planish.compute.primitives import Row, add, atomic_min, dot, entry, scale, sub
from planish.compute.rows import as_type
from planish.errors import PlanishError
from planish.memory import Array
from planish.numerics.tensors import as_metric, diagonal
from planish.topology.faults import Faults

ASYMMETRY = 1e-4  # of the diagonal: what rounding to a few digits explains

NOT_FINITE, NOT_POSITIVE, NOT_SYMMETRIC = range(3)


def row_width(dimension: int) -> int:
    return dimension * (dimension + 1) // 2 + 1


@device_function
def _upper(values: Table, first: int, down: int, right: int, like: Row) -> Row:
    xx, xy, yy = values[first], values[first + right], values[first + down + right]
    if len(like) == 2:
        return xx, xy, yy
    xz, yz = values[first + 2 * right], values[first + down + 2 * right]
    return xx, xy, xz, yy, yz, values[first + 2 * (down + right)]


@kernel
def _pack(i: int, values: Table, stride: int, side: int, points: Table, rows: Table, faults: Table) -> None:
    """`side` is the order of the given matrices, and 1 for sizes."""
    like, first = points[0], i * stride
    if side == 1:
        size = values[first]
        tensor = diagonal(like, 1.0 / (size * abs(size)) if math.isfinite(size) and size != 0.0 else size)
    else:
        upper, lower = _upper(values, first, side, 1, like), _upper(values, first, 1, side, like)
        tensor, skew = scale(add(upper, lower), 0.5), sub(upper, lower)
        if dot(skew, skew) > ASYMMETRY * ASYMMETRY * dot(tensor, tensor):
            atomic_min(faults, NOT_SYMMETRIC, i)
    rows[i] = metric = as_metric(tensor)
    if not math.isfinite(dot(tensor, tensor) + metric[-1]):
        atomic_min(faults, NOT_FINITE, i)
    elif not metric[-1] > 0.0:
        atomic_min(faults, NOT_POSITIVE, i)


def side_of(shape: tuple[int, ...], count: int, dimension: int) -> tuple[int, bool]:
    """The order of the matrices in an array of this shape, 1 for sizes; and whether all points share one."""
    for side in (1, *range(dimension, 4)):
        if shape in ((count, side, side), (count, side * side)) or (side == 1 and shape == (count,)):
            return side, False
        if shape == ((side, side) if side > 1 else ()):
            return side, True
    raise PlanishError(
        f"a metric for {count} points must be one size, or have the shape ({count},) of sizes or "
        f"({count}, {dimension}, {dimension}) of tensors, not {shape}"
    )


def pack(
    device: Device, metric: Any, points: Array, name_point: Callable[[int], str] = "vertex {}".format
) -> Array:
    """Checked metric rows for these points, from sizes or tensors."""
    count, dimension = points.shape
    if "complex" in str(getattr(metric, "dtype", "")):
        raise PlanishError(f"a metric must be real numbers, not {metric.dtype}")
    if not hasattr(metric, "shape") or isinstance(metric, np.generic | np.ndarray):
        try:
            metric = np.asarray(metric, np.float64)
        except (TypeError, ValueError) as error:
            raise PlanishError(f"a metric must be sizes or tensors: {error}") from None
    side, common = side_of(tuple(metric.shape), count, dimension)
    values = as_type(device, metric, np.float64).reshape(((1 if common else count) * side * side,))
    rows, faults = device.empty((count, row_width(dimension)), np.float64), Faults(device, 3)
    device.run(_pack, count, values, 0 if common else side * side, side, points, rows, faults.table)
    causes = "is not finite", "is not positive" + " definite" * (side > 1), "is not symmetric"
    for point, cause in zip(faults.first(), causes, strict=True):
        if point is not None:
            first = 0 if common else point * side * side
            given = device.fetch(values[first : first + side * side]).reshape(side, side).squeeze().tolist()
            if side == 1 and 0 < given < math.inf:
                cause = "is too far from 1 to compute with"
            place = "" if common else f" at {name_point(point)}"
            raise PlanishError(f"the {'metric' if side > 1 else 'size'}{place} {cause}: {given}")
    return rows


@kernel
def _unpack(i: int, rows: Table, dimension: int, side: int, values: Table) -> None:
    """Beyond the mesh's dimension, `values` keeps what it holds."""
    if side == 1:
        values[i] = rows[i][-1] ** (-1.0 / dimension)
        return
    packed = 0
    for row in range(dimension):
        for column in range(row, dimension):
            value = entry(rows, i, packed)
            values[(i * side + row) * side + column] = values[(i * side + column) * side + row] = value
            packed += 1


def unpack(device: Device, rows: Array, dimension: int, into: Array | None = None) -> Array:
    """Metric rows as (n, d, d) tensors, or written into float64 sizes or tensors of any accepted shape."""
    count = len(rows)
    into = device.empty((count, dimension, dimension), np.float64) if into is None else into
    side, _ = side_of(into.shape, count, dimension)
    device.run(_unpack, count, rows, dimension, side, into.reshape((count * side * side,)))
    return into
