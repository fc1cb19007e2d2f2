"""How many cells a job will make, and whether they fit."""

import math
from numbers import Real
from typing import Any

import numpy as np

from planish import memory
from planish.compute import Device, Table, device_function, kernel, reduce
from planish.compute.primitives import Row, add_scaled, dot, filled, scale, take
from planish.errors import PlanishError
from planish.metric.field import FunctionSizing, Sizing
from planish.metric.prediction import MEAN_CELL, predicted_cells
from planish.numerics.simplex import blend, cell_density, size, spokes_of
from planish.topology.elements import MOST_ELEMENTS, shuffled
from planish.topology.location import Background

BYTES_PER_CELL = 450  # the peak that is measured, with a margin
MOST_CELLS = MOST_ELEMENTS // 3  # the tables also hold walls and removed elements
SAMPLES = 30_000  # of a function: enough for a front that fills a thousandth of the domain


def cell_limit(device: Device, max_cells: Any) -> tuple[int, str]:
    """The most cells allowed, and the reason for it."""
    if max_cells is not None and not (isinstance(max_cells, Real) and float(max_cells) >= 1):
        raise PlanishError(f"max_cells must be a number of at least 1, not {max_cells!r}")
    if max_cells is None:
        free = memory.free_bytes(device.place["kind"], device.place.get("device"))
        limit, reason = free // BYTES_PER_CELL, f"that fit the {free / 1e9:.1f} GB of free memory"
    else:
        limit, reason = int(min(float(max_cells), 2 * MOST_CELLS)), "that max_cells allows"
    return (limit, reason) if limit <= MOST_CELLS else (MOST_CELLS, "that 32-bit numbers can index")


def refuse_beyond(
    limit: tuple[int, str],
    cells: float,
    verb: str,
    cause: str = "the metric",
    remedy: str = "check its units",
) -> None:
    if not cells <= limit[0]:
        count = f"{cells:,.0f}" if cells < 1e12 else f"{cells:.1e}"
        raise PlanishError(
            f"{cause} {verb} about {count} cells, more than the {limit[0]:,} {limit[1]}; "
            f"{remedy}, or set min_size"
        )


@kernel
def _scatter_samples(i: int, background: Background, each: int, points: Table, sizes: Table) -> None:
    """Exponential variates, normalised, are uniform weights for a simplex."""
    corners = take(background.points, background.stars.elements[i // each])
    weights = filled(corners, 0.0)
    for corner in range(len(corners)):
        variate = -math.log((shuffled(4 * i + corner + 1) + 0.5) / 2.0**31)
        weights = add_scaled(weights, _only(weights, corner), variate)
    points[i] = blend(corners, scale(weights, 1.0 / dot(weights, filled(weights, 1.0))))
    sizes[i] = size(spokes_of(corners)) / each


@device_function
def _only(like: Row, corner: int) -> Row:
    first = 1.0 * (corner == 0), 1.0 * (corner == 1), 1.0 * (corner == 2)
    if len(like) == 3:
        return first
    return first[0], first[1], first[2], 1.0 * (corner == 3)


@kernel
def _weigh(i: int, background: Background, each: int, rows: Table, sizes: Table) -> None:
    sizes[i] *= cell_density(
        spokes_of(take(background.points, background.stars.elements[i // each])), rows[i]
    )


def predict(sizing: Sizing) -> float:
    """A function on a coarse mesh is sampled inside the cells, as the vertices may all miss a front."""
    loaded = sizing.loaded
    device, background, count = loaded.device, loaded.background, loaded.cell_count
    if not isinstance(sizing, FunctionSizing) or count > SAMPLES:
        return predicted_cells(device, background.points, background.stars.elements[:count], sizing.rows)
    each = math.ceil(SAMPLES / count)
    points, sizes = (
        device.empty((each * count, background.points.shape[1]), np.float64),
        device.empty(each * count, np.float64),
    )
    device.run(_scatter_samples, len(points), background, each, points, sizes)
    device.run(_weigh, len(points), background, each, sizing.evaluate(points), sizes)
    return float(reduce(device, sizes, "sum")) / MEAN_CELL[loaded.dimension + 1]
