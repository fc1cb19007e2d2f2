"""`planish.metric.from_error`.

With elements of order p in d dimensions, a cell of size h has the squared error c·h^(2p+d). For a given
count, their sum is least when all cells have the same. So a cell with the error η is replaced by a number of
cells in proportion to η^(2d/(2p+d)).
"""

import math
from typing import Any

import numpy as np

from planish.compute import Table, kernel, reduce
from planish.compute.primitives import take
from planish.domain.checks import checked_number
from planish.domain.input import InputMesh
from planish.errors import PlanishError
from planish.memory import Array
from planish.mesh.mesh import Mesh
from planish.metric.algebra import load_for_metric, tensors_of
from planish.metric.fronts import Graph
from planish.metric.gradation import growth_rate, spread_sizes
from planish.metric.inputs import take_field
from planish.metric.isotropic import as_rows
from planish.metric.limits import Limits, clamp, limits_for
from planish.metric.multiscale.fitting import COUNT_TOLERANCE, FLAT_SHARE, LARGEST_SHARE, UNMET
from planish.metric.multiscale.normalisation import find_factor
from planish.metric.multiscale.solution import GRADATION
from planish.metric.prediction import MEAN_CELL, Predictor
from planish.numerics.quadratic import Nodes, node_of
from planish.numerics.simplex import measure, spokes_of
from planish.topology.adjacency import find_neighbours
from planish.topology.elements import is_cell
from planish.topology.stars import Stars, element_at, star

LEAST_ERROR = 1e-30  # of the greatest: what a cell without error is taken to have


@kernel
def _share_out(
    cell: int, points: Table, cells: Table, errors: Table, peak: float, power: float, shares: Table
) -> None:
    """The cell's share of the new cells, and its size."""
    error = abs(errors[cell]) / peak if peak > 0.0 else 0.0
    size = abs(measure(spokes_of(take(points, cells[cell])), None))
    shares[cell] = max(error, LEAST_ERROR) ** power if peak > 0.0 else size, size


@kernel
def _gather_density(vertex: int, stars: Stars, shares: Table, isotropic: Table) -> None:
    """Up to a factor, 1/h² from the new cells in the star over its size, so that slivers barely count."""
    share = size = 0.0
    for place in star(stars, vertex):
        cell = element_at(stars, place)
        if is_cell(stars.elements[cell]):
            share, size = share + shares[cell][0], size + shares[cell][1]
    isotropic[vertex] = (share / size) ** (2.0 / (len(stars.elements[0]) - 1)) if size > 0.0 else 0.0


@kernel
def _scale_within(vertex: int, isotropic: Table, factor: float, limits: Limits, scaled: Table) -> None:
    scaled[vertex] = min(max(isotropic[vertex] * factor, limits.low), limits.high)


@kernel
def _copy_to_mid_nodes(cell: int, nodes: Nodes, rows: Table) -> None:
    """The finer end decides, so that every cell of an edge writes the same."""
    for i in range(len(nodes.cells[0])):
        for j in range(i):
            a, b = rows[node_of(nodes, cell, i, i)], rows[node_of(nodes, cell, j, j)]
            rows[node_of(nodes, cell, i, j)] = a if a[0] > b[0] else b


def _cell_errors(input_mesh: InputMesh, indicator: Any) -> Array:
    mesh = input_mesh.mesh
    named = isinstance(indicator, str)
    title = f"the indicator {indicator!r}" if named else "the indicator"
    field = take_field(input_mesh, mesh.cell_data.get(indicator, indicator) if named else indicator, title)
    if len(field.columns) != input_mesh.cell_count or (named and indicator not in mesh.cell_data):
        raise PlanishError(
            f"{title} has a value for each vertex, but needs an error for each cell; "
            "to adapt to a vertex field, use from_field or --field"
        )
    if field.columns.shape[1] != 1:
        raise PlanishError(f"{title} must have one real number for each cell, not {field.row_shape or 'two'}")
    return field.columns.reshape((len(field.columns),))


class _Fit:
    """Scales 1/h² into `rows`, within the limits and the gradation."""

    def __init__(self, input_mesh: InputMesh, isotropic: Array, limits: Limits, rate: float | None) -> None:
        self._mesh, self._isotropic, self._limits, self._rate = input_mesh, isotropic, limits, rate
        device, points = input_mesh.device, input_mesh.points
        self._graph = Graph(points, find_neighbours(device, input_mesh.stars, len(points)))
        self._predict = Predictor(device, points, input_mesh.cells)

    def count(self, factor: float) -> float:
        device, scaled = self._mesh.device, self._mesh.device.empty(len(self._isotropic), np.float64)
        device.run(_scale_within, len(scaled), self._isotropic, factor, self._limits, scaled)
        self.rows = as_rows(self._mesh, scaled)
        if self._rate is not None and spread_sizes(device, self._graph, self.rows, self._rate, None):
            clamp(device, self.rows, self._limits)
        return self._predict(self.rows)


def from_error(
    mesh: Mesh,
    indicator: Any,
    *,
    cells: float | None = None,
    order: int | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    gradation: float | None = GRADATION,
    device: str = "auto",
    threads: int | None = None,
) -> Any:
    """The isotropic (n, d, d) metric in which `adapt` makes the mesh that spreads an error evenly.

    Args:
        indicator: a cell field or its name: each cell's error in the energy norm, not squared. Its scale
            and its signs do not matter.
        cells: how many cells the adapted mesh is to have. By default, as many as the mesh has now.
        order: the degree of the solver's elements, with which that error falls. By default the mesh's own.
        min_size, max_size, gradation: as for `from_field`.

    Raises:
        PlanishError: the indicator is unknown, not finite or not on cells, or the limits rule out the count.
    """
    for name, number in (("cells", cells), ("order", order)):
        if number is not None and math.isinf(checked_number(name, number)):
            raise PlanishError(f"{name} must be finite")
    limits, rate = limits_for(min_size, max_size, 1), None if gradation is None else growth_rate(gradation)
    input_mesh = load_for_metric(mesh, device, threads)
    place, dimension, count = input_mesh.device, input_mesh.dimension, input_mesh.cell_count
    errors, wanted = _cell_errors(input_mesh, indicator), float(count if cells is None else cells)
    order = order or (1 if mesh.mid_nodes is None else 2)

    peak = max(float(reduce(place, errors, "max")), -float(reduce(place, errors, "min")))
    shares, power = place.empty((count, 2), np.float64), 2 * dimension / (2 * order + dimension)
    place.run(_share_out, count, input_mesh.points, input_mesh.cells, errors, peak, power, shares)
    total, size = reduce(place, shares, "sum").tolist()
    if not size > 0.0:
        raise PlanishError("all cells of the mesh are flat")
    isotropic = place.empty(len(input_mesh.points), np.float64)
    place.run(_gather_density, len(isotropic), input_mesh.stars, shares, isotropic)

    filled = wanted * MEAN_CELL[dimension + 1]  # the size of the domain in the metric
    if max_size is None:  # it must leave most of the cells for the error
        largest = max(
            LARGEST_SHARE * math.dist(*input_mesh.box), (size / (FLAT_SHARE * filled)) ** (1 / dimension)
        )
        limits = limits._replace(low=min(largest**-2.0, limits.high))
    fit = _Fit(input_mesh, isotropic, limits, rate)
    factor = find_factor(
        fit.count, wanted, (filled / total) ** (2 / dimension), dimension / 2, COUNT_TOLERANCE
    )
    excess = math.log((found := fit.count(factor)) / wanted)
    name, given, word = ("max_size", max_size, "least") if excess > 0.0 else ("min_size", min_size, "most")
    if given and abs(excess) > UNMET:
        raise PlanishError(
            f"cells={wanted:,.0f} cannot be met: {name}={given:g} makes at {word} {found:,.0f} cells. "
            "Change one of the two"
        )
    if mesh.mid_nodes is not None:
        place.run(_copy_to_mid_nodes, count, input_mesh.mid_nodes.nodes, fit.rows)
    return tensors_of(input_mesh, fit.rows)
