"""How many cells a job will make, and whether they fit."""

import math
from numbers import Real
from typing import Any

import numpy as np

from planish import memory
from planish.adaptation.tuning import BYTES_PER_CELL, CELLS_PER_VERTEX, FUNCTION_SAMPLES, OVERSHOOT
from planish.compute import Table, kernel, reduce
from planish.compute.primitives import add_scaled, dot, filled, scale, take
from planish.domain.input import InputMesh
from planish.errors import PlanishError
from planish.metric.field import FunctionMetric, MetricField
from planish.metric.prediction import MEAN_CELL, predicted_cells
from planish.numerics.simplex import blend, cell_density, corner_weights, size, spokes_of
from planish.topology.elements import MOST_ELEMENTS, shuffled
from planish.topology.location import Background

MOST_CELLS = MOST_ELEMENTS // 3  # the tables also hold facets and removed elements


class Budget:
    """The most cells that a job may make. A prediction beyond that is refused at once."""

    def __init__(self, input_mesh: InputMesh, max_cells: Any, predicted: float) -> None:
        if max_cells is not None and not (isinstance(max_cells, Real) and float(max_cells) >= 1):
            raise PlanishError(f"max_cells must be a number of at least 1, not {max_cells!r}")
        self.predicted, self._input, self._given = predicted, input_mesh, max_cells is not None
        if max_cells is None:
            free = memory.free_bytes(input_mesh.device.place["kind"], input_mesh.device.place.get("device"))
            limit, reason = free // BYTES_PER_CELL, f"that fit the {free / 1e9:.1f} GB of free memory"
        else:
            limit, reason = int(min(float(max_cells), 2 * MOST_CELLS)), "that max_cells allows"
        self._limit = min((limit, reason), (MOST_CELLS, "that 32-bit numbers can index"))
        self.check(predicted, "asks for")

    def check(self, cells: float, verb: str, curved: bool = False) -> None:
        limit, reason = self._limit
        if not cells <= limit:
            cause = "the tolerance on curved boundaries" if curved else "the metric"
            remedy = "raise it" if curved else "check its units"
            count = f"{cells:,.0f}" if cells < 1e12 else f"{cells:.1e}"
            raise PlanishError(
                f"{cause} {verb} about {count} cells, more than the {limit:,} {reason}; "
                f"{remedy}, or set min_size"
            )

    def check_growth(self, vertices: int) -> None:
        """The prediction misses a front that is too thin for its samples."""
        if vertices > self._input.vertex_count:
            self.check(vertices * CELLS_PER_VERTEX[self._input.dimension] / OVERSHOOT, "has made")

    def check_curved_result(self, cells: int) -> None:
        if self._given and cells > OVERSHOOT * self.predicted:
            self.check(cells, "has made", curved=True)


@kernel
def _scatter_samples(i: int, background: Background, each: int, points: Table, sizes: Table) -> None:
    """Exponential variates, normalised, are uniform weights for a simplex."""
    corners = take(background.points, background.stars.elements[i // each])
    weights = filled(corners, 0.0)
    for corner in range(len(corners)):
        variate = -math.log((shuffled(4 * i + corner + 1) + 0.5) / 2.0**31)
        weights = add_scaled(weights, corner_weights(weights, corner), variate)
    points[i] = blend(corners, scale(weights, 1.0 / dot(weights, filled(weights, 1.0))))
    sizes[i] = size(spokes_of(corners)) / each


@kernel
def _weigh(i: int, background: Background, each: int, rows: Table, sizes: Table) -> None:
    row = background.stars.elements[i // each]
    sizes[i] *= cell_density(spokes_of(take(background.points, row)), rows[i])


def predict_cells(input_mesh: InputMesh, metric: MetricField) -> float:
    """A function on a coarse mesh is sampled inside the cells, as the vertices may all miss a front."""
    device, background, count = input_mesh.device, input_mesh.background, input_mesh.cell_count
    if not isinstance(metric, FunctionMetric) or count > FUNCTION_SAMPLES:
        return predicted_cells(device, input_mesh.points, input_mesh.cells, metric.rows)
    each = math.ceil(FUNCTION_SAMPLES / count)
    sizes = device.empty(each * count, np.float64)
    points = device.empty((len(sizes), input_mesh.space), np.float64)
    device.run(_scatter_samples, len(points), background, each, points, sizes)
    device.run(_weigh, len(points), background, each, metric.evaluate(points), sizes)
    return float(reduce(device, sizes, "sum")) / MEAN_CELL[input_mesh.dimension + 1]
