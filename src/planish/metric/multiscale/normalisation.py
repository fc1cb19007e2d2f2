"""From Hessians to the metric that has the least interpolation error for its cell count.

In the Lp norm that metric is a multiple of det|H|^(-1/(2p+d)) |H| (Loseille and Alauzet, 2011). Limits and
gradation change the count, so the multiple is found by iteration with both applied.
"""

import math
from collections.abc import Callable

from planish.compute import Device, Table, device_function, kernel
from planish.compute.primitives import Row, scale
from planish.memory import Array
from planish.metric.gradation import Ellipsoids, new_ellipsoids
from planish.metric.limits import Limits, limited
from planish.numerics.ellipsoids import bounded, greatest, intersection, product, sizes_of, values_of
from planish.numerics.spectral import compose, eigen
from planish.numerics.tensors import as_metric, trace
from planish.numerics.vectors import magnitudes

# What a flat part of a field is taken to have: a curvature that bends it by this share of its range over the
# whole domain. A share of the greatest curvature would let a wall layer decide the sizes of the far field.
FLATTEST = 1e-12
THINNEST = 1e-12  # the least ratio of two curvatures at one vertex, so that they can be intersected
MOST_TRIALS = 40
LONGEST_STEP = 12.0  # in the logarithm of the multiple
FARTHEST = 250.0  # that logarithm, when the limits keep the count from ever being met


@kernel
def merge_curvature(vertex: int, hessians: Table, width: int, weight: float, merged: Table) -> None:
    """Intersect `merged`, which may be zero, with the weighted |H| of each column."""
    tensor = merged[vertex]
    for column in range(width):
        values, axes = eigen(scale(hessians[vertex * width + column], weight))
        values = magnitudes(values)
        own = compose(bounded(values, THINNEST * greatest(values), math.inf), axes)
        if not trace(tensor) > 0.0:
            tensor = own
        elif trace(own) > 0.0:
            # The rounder of the two makes the frame, so that its rounding does not swamp the other.
            swap = _roundness(own) > _roundness(tensor)
            tensor = intersection(own if swap else tensor, tensor if swap else own)
    merged[vertex] = tensor


@device_function
def _roundness(tensor: Row) -> float:
    return as_metric(scale(tensor, 1.0 / trace(tensor)))[-1]


@kernel
def _normalise(i: int, merged: Table, peak: float, floors: Row, power: float, shapes: Ellipsoids) -> None:
    """The stretching is limited first, so that no eigenvalue near zero decides the determinant."""
    values, shapes.axes[i] = eigen(scale(merged[i], 1.0 / peak))
    flat, ratio = floors
    values = bounded(values, max(flat, ratio * greatest(values)), math.inf)
    shapes.sizes[i] = sizes_of(scale(values, product(values) ** power))


def gain_for(finer: float, directions: int, norm: float, dimension: int) -> float:
    """The factor on a curvature, in some directions, that makes the optimal sizes in those so much finer."""
    return float(finer ** (2.0 / (1.0 - directions / (2.0 * norm + dimension))))


def optimal_shapes(
    device: Device, merged: Array, peak: float, diagonal: float, norm: float, limits: Limits
) -> Ellipsoids:
    """The optimal metric, up to a factor, for the curvatures over their `peak`, which may be 0."""
    dimension = 2 if merged.shape[1] == 3 else 3
    shapes, power = new_ellipsoids(device, len(merged), dimension), -1.0 / (2.0 * norm + dimension)
    floors = FLATTEST / (peak * diagonal**2) if peak else 1.0, limits.ratio
    device.run(_normalise, len(merged), merged, peak or 1.0, floors, power, shapes)
    return shapes


@kernel
def write_scaled(
    vertex: int, shapes: Ellipsoids, factor: float, limits: Limits, rows: Table, written: Ellipsoids
) -> None:
    values, axes = limited(scale(values_of(shapes.sizes[vertex], 0.0), factor), limits), shapes.axes[vertex]
    rows[vertex] = compose(values, axes) + (math.sqrt(product(values)),)  # noqa: RUF005
    written.sizes[vertex], written.axes[vertex] = sizes_of(values), axes


def find_factor(
    count_at: Callable[[float], float], wanted: float, start: float, slope: float, tolerance: float
) -> float:
    """The factor at which a rising count is within `tolerance` of `wanted`. It is the last one tried.

    Secant steps on the logarithms, which are nearly linear with at most this slope; kept in their bracket.
    """
    x, low, high, steepest = math.log(start), -math.inf, math.inf, slope
    miss = math.log(count_at(start) / wanted)
    for _ in range(MOST_TRIALS):
        if abs(miss) < tolerance:
            break
        low, high = (x, high) if miss < 0.0 else (low, x)
        onward = x + max(-LONGEST_STEP, min(-miss / slope, LONGEST_STEP))
        onward = max(-FARTHEST, min(onward, FARTHEST))
        if onward == x:
            break
        if not low < onward < high:
            onward = 0.5 * (low + high)
        next_miss = math.log(count_at(math.exp(onward)) / wanted)
        if onward != x:
            slope = min(max((next_miss - miss) / (onward - x), 0.25 * slope), steepest)
        x, miss = onward, next_miss
    return math.exp(x)
