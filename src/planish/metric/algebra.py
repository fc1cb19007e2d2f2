"""The public operations on metrics. Each takes a metric in any form and returns (n, d, d) tensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from planish.compute import Table, kernel
from planish.compute.primitives import add, add_scaled, filled, scale, take
from planish.domain.checks import checked_number
from planish.domain.input import InputMesh, load
from planish.domain.options import METRIC_COST, Options
from planish.errors import PlanishError
from planish.memory import Array
from planish.mesh.mesh import Mesh
from planish.metric import prediction
from planish.metric.field import metric_field
from planish.metric.gradation import limit_growth
from planish.metric.limits import clamp, given_limits, intersect_rows
from planish.metric.packing import row_width, unpack
from planish.numerics.frames import extent_of, normal_extent
from planish.numerics.simplex import measure, spokes_of
from planish.numerics.spectral import exponential, logarithm
from planish.numerics.tensors import add_diagonal, as_metric
from planish.topology.elements import is_cell
from planish.topology.location import Background
from planish.topology.stars import element_at, star


def load_for_metric(mesh: Mesh, device: str, threads: int | None) -> InputMesh:
    return load(Options(device, threads).device_for(mesh, METRIC_COST), mesh)


def rows_for(input_mesh: InputMesh, metric: Any) -> Array:
    """New rows, for a metric in any form."""
    if (field := metric_field(input_mesh, metric)) is None:
        raise PlanishError(f"a metric with sizes is needed, not {metric!r}")
    return field.rows


def tensors_of(input_mesh: InputMesh, rows: Array) -> Any:
    return input_mesh.hand_back(unpack(input_mesh.device, rows, input_mesh.space))


def intersect(mesh: Mesh, *metrics: Any, device: str = "auto", threads: int | None = None) -> Any:
    """A metric that asks for no longer an edge, in any direction, than any of these does."""
    if not metrics:
        raise PlanishError("intersect needs at least one metric")
    input_mesh = load_for_metric(mesh, device, threads)
    rows = rows_for(input_mesh, metrics[0])
    for metric in metrics[1:]:
        input_mesh.device.run(intersect_rows, len(rows), rows, rows_for(input_mesh, metric))
    return tensors_of(input_mesh, rows)


@kernel
def _add_logarithm(vertex: int, rows: Table, weight: float, sums: Table) -> None:
    """Each row is left as the exponential of the sum so far."""
    sums[vertex] = add_scaled(sums[vertex], logarithm(rows[vertex][:-1]), weight)
    rows[vertex] = as_metric(exponential(sums[vertex]))


def average(
    mesh: Mesh,
    *metrics: Any,
    weights: Sequence[float] | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Any:
    """The mean of the metrics' logarithms, which for sizes is their geometric mean."""
    given = [1.0] * len(metrics) if weights is None else list(weights)
    shares = [checked_number("a weight", weight, or_equal=True) for weight in given]
    if len(shares) != len(metrics) or not 0.0 < sum(shares) < math.inf:
        raise PlanishError(
            "average needs at least one metric, and for each a finite weight; not all may be 0"
        )
    input_mesh = load_for_metric(mesh, device, threads)
    count, dimension = input_mesh.points.shape
    sums = input_mesh.device.zeros((count, row_width(dimension) - 1), np.float64)
    for metric, share in zip(metrics, shares, strict=True):
        rows = rows_for(input_mesh, metric)
        input_mesh.device.run(_add_logarithm, count, rows, share / sum(shares), sums)
    return tensors_of(input_mesh, rows)


@kernel
def _imply_cell(cell: int, mesh: Background, sizes: Table, logarithms: Table) -> None:
    spokes = spokes_of(take(mesh.points, mesh.stars.elements[cell]))
    sizes[cell] = measure(spokes, None)
    logarithms[cell] = scale(logarithm(add(extent_of(spokes), normal_extent(spokes))), -1.0)


@kernel
def _imply(vertex: int, mesh: Background, sizes: Table, logarithms: Table, loose: float, rows: Table) -> None:
    """Cells count by their size, so that slivers barely do. A vertex without cells gets the size `loose`."""
    total, weight = filled(logarithms[0], 0.0), 0.0
    for place in star(mesh.stars, vertex):
        cell = element_at(mesh.stars, place)
        if is_cell(mesh.stars.elements[cell]) and sizes[cell] > 0.0:
            total, weight = add_scaled(total, logarithms[cell], sizes[cell]), weight + sizes[cell]
    mean = scale(total, 1.0 / weight) if weight > 0.0 else add_diagonal(total, -2.0 * math.log(loose))
    rows[vertex] = as_metric(exponential(mean))


def implied(mesh: Mesh, *, device: str = "auto", threads: int | None = None) -> Any:
    """The metric in which the mesh is about unit as it is. Times 4, it halves every edge."""
    input_mesh = load_for_metric(mesh, device, threads)
    place, background, cells = input_mesh.device, input_mesh.background, input_mesh.cell_count
    count, dimension = background.points.shape
    rows = place.empty((count, row_width(dimension)), np.float64)
    sizes, logarithms = place.empty(cells, np.float64), place.empty((cells, rows.shape[1] - 1), np.float64)
    place.run(_imply_cell, cells, background, sizes, logarithms)
    place.run(_imply, count, background, sizes, logarithms, math.dist(*input_mesh.box), rows)
    return tensors_of(input_mesh, rows)


def limit(
    mesh: Mesh,
    metric: Any,
    *,
    min_size: float | None = None,
    max_size: float | None = None,
    max_stretch: float | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Any:
    """Bound the sizes in every direction, and their ratio. Stretching is cut by shortening the long sizes."""
    input_mesh = load_for_metric(mesh, device, threads)
    rows = rows_for(input_mesh, metric)
    clamp(input_mesh.device, rows, given_limits(min_size, max_size, max_stretch))
    return tensors_of(input_mesh, rows)


def grade(
    mesh: Mesh, metric: Any, gradation: float, *, device: str = "auto", threads: int | None = None
) -> Any:
    """Shrink sizes until none grows by more than the factor `gradation` over an edge of unit length."""
    input_mesh = load_for_metric(mesh, device, threads)
    rows = rows_for(input_mesh, metric)
    limit_growth(input_mesh, rows, gradation)
    return tensors_of(input_mesh, rows)


def predicted_cells(mesh: Mesh, metric: Any, *, device: str = "auto", threads: int | None = None) -> float:
    """About how many cells `adapt` makes. A function is read at this mesh's vertices only."""
    input_mesh = load_for_metric(mesh, device, threads)
    rows = rows_for(input_mesh, metric)
    return prediction.predicted_cells(input_mesh.device, input_mesh.points, input_mesh.cells, rows)
