"""Limits on a metric's sizes and on its stretching."""

import math
from typing import Any, NamedTuple

from planish.compute import Device, Table, device_function, kernel
from planish.compute.primitives import Row, dot, sub
from planish.domain.checks import checked_number
from planish.errors import PlanishError
from planish.memory import Array
from planish.numerics.ellipsoids import bounded, greatest, intersection, is_definite
from planish.numerics.spectral import compose, eigen
from planish.numerics.tensors import add_outer, as_metric, times

# Beyond this, rounding takes the least eigenvalue of a tensor that is not aligned with the axes.
MOST_STRETCH = 1e6
SIZE_RANGE = 1e-35, 1e35  # their inverse sixth powers are finite and not zero


class Limits(NamedTuple):
    """Bounds on the eigenvalues, and on the ratio of the least to the greatest."""

    low: float
    high: float
    ratio: float


def limits_for(min_size: Any = None, max_size: Any = None, max_stretch: Any = None) -> Limits:
    smallest = 0.0 if min_size is None else checked_number("min_size", min_size, or_equal=True)
    largest = math.inf if max_size is None else checked_number("max_size", max_size)
    if smallest > largest:
        raise PlanishError(f"min_size, {smallest:g}, is above max_size, {largest:g}")
    given = math.inf if max_stretch is None else max_stretch
    stretch = checked_number("max_stretch", given, 1, or_equal=True)
    low, high = (min(max(size, SIZE_RANGE[0]), SIZE_RANGE[1]) ** -2.0 for size in (largest, smallest))
    return Limits(low, high, min(stretch, MOST_STRETCH) ** -2.0)


@device_function
def limited(values: Row, limits: Limits) -> Row:
    """Too much stretching is taken out of the long sizes, so that it never costs resolution."""
    return bounded(values, max(limits.low, min(greatest(values), limits.high) * limits.ratio), limits.high)


@kernel
def _clamp(vertex: int, rows: Table, limits: Limits) -> None:
    values, axes = eigen(rows[vertex][:-1])
    allowed = limited(values, limits)
    if allowed != values:
        rows[vertex] = as_metric(compose(allowed, axes))


def clamp(device: Device, rows: Array, limits: Limits | None) -> None:
    """Bring metric rows within the limits, in place. Rows that are within them keep their bits."""
    if limits is not None:
        device.run(_clamp, len(rows), rows, limits)


def given_limits(*bounds: Any) -> Limits | None:
    """`limits_for`, unless no bound is given."""
    return None if all(bound is None for bound in bounds) else limits_for(*bounds)


@device_function
def at_least(row: Row, needed: Row) -> Row:
    """A metric row within a tensor that may be singular. One that is within it already keeps its bits."""
    return row if is_definite(sub(row[:-1], needed)) else as_metric(intersection(row[:-1], needed))


@device_function
def free_along(tensor: Row, way: Row) -> Row:
    """The tensor of the cylinder that an ellipsoid sweeps along a way. Either may be zero."""
    image = times(tensor, way)
    square = dot(image, way)
    return add_outer(tensor, image, -1.0 / square if square > 0.0 else 0.0)


@kernel
def intersect_rows(vertex: int, rows: Table, other: Table) -> None:
    rows[vertex] = as_metric(intersection(rows[vertex][:-1], other[vertex][:-1]))


def finest_for(min_size: float) -> float:
    """The greatest eigenvalue that a `min_size`, which may be 0, allows."""
    return min_size**-2 if min_size else math.inf
