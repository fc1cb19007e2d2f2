"""How many cells a mesh that is unit in a metric has."""

import math

import numpy as np

from planish.compute import Device, Table, device_function, kernel, reduce
from planish.compute.primitives import Row, sub, take
from planish.memory import Array
from planish.metric.limits import MOST_STRETCH
from planish.numerics.ellipsoids import combine, greatest, intersection, is_definite, least
from planish.numerics.simplex import measure, spokes_of
from planish.numerics.tensors import as_metric
from planish.topology.elements import is_cell

# By the corners of a cell: the size of the regular cell with unit edges.
UNIT_CELL = {3: math.sqrt(3) / 4, 4: math.sqrt(2) / 12}
# And that of the mean cell that `adapt` makes, which is neither quite regular nor quite as large. Measured.
MEAN_CELL = {3: UNIT_CELL[3] / 1.02, 4: UNIT_CELL[4] / 1.235}
ONE_LAYER = {2: 1.2, 3: 1.5}  # the size, over a plate's thickness, at which the count is that of one layer
AXIS_SAMPLES = 2000
SERIES_ERROR = 1e-5
TERMS_PER_CHECK = 6  # as many as most cells need, so that the processor foresees the loop's end


@device_function
def _mean_exponential(logarithms: Row) -> float:
    """The mean over a cell of the function whose logarithm is linear, with these corner values.

    It is a divided difference of exp, summed as a series of positive terms so that nothing cancels.
    """
    a, b = min(logarithms[0], logarithms[1]), max(logarithms[0], logarithms[1])
    a, c = min(a, logarithms[2]), max(a, logarithms[2])
    a, d = min(a, logarithms[-1]), max(a, logarithms[-1])
    x, y, z = b - a, c - a, (d - a) * (len(logarithms) - 3)
    first = second = term = total = 1.0
    order = len(logarithms)
    while term > SERIES_ERROR * total:
        for _ in range(TERMS_PER_CHECK):
            shrink = 1.0 / order
            first *= x * shrink
            second = first + second * y * shrink
            term = second + term * z * shrink
            total += term
            order += 1
    return math.exp(a) * total


@device_function
def within_box(metric: Row, box: Table) -> Row:
    """`box` is one tensor, whose sizes no cell can exceed; or None."""
    if box is None:
        return metric
    return metric if is_definite(sub(metric[:-1], box[0])) else as_metric(intersection(metric[:-1], box[0]))


@kernel
def _take_logarithm(vertex: int, rows: Table, box: Table, logarithms: Table) -> None:
    logarithms[vertex] = math.log(within_box(rows[vertex], box)[-1])


@device_function
def _mean_graded(logarithms: Row) -> float:
    """The same where size varies linearly: right but for a logarithm, however unlike the corners are."""
    dimension, top = len(logarithms) - 1, greatest(logarithms)
    total, product = 0.0, 0.0
    for logarithm in logarithms:
        total, product = total + math.exp((logarithm - top) / dimension), product + logarithm / dimension
    return math.exp(product - top / dimension) * len(logarithms) / total


@kernel
def _measure(cell: int, points: Table, cells: Table, logarithms: Table, graded: int, sizes: Table) -> None:
    row = cells[cell]
    sizes[cell] = 0.0
    if is_cell(row):
        corners = take(logarithms, row)
        mean = _mean_graded(corners) if graded else _mean_exponential(corners)
        sizes[cell] = measure(spokes_of(take(points, row)), None) * mean


@kernel
def _measure_on_surface(cell: int, points: Table, cells: Table, rows: Table, sizes: Table) -> None:
    """Only the part of a tensor that lies in the triangle's plane counts."""
    sizes[cell] = 0.0
    if is_cell(cells[cell]):
        spokes, (a, b, c) = spokes_of(take(points, cells[cell])), take(rows, cells[cell])
        areas = measure(spokes, a), measure(spokes, b), measure(spokes, c)
        if least(areas) > 0.0:
            sizes[cell] = _mean_exponential((math.log(areas[0]), math.log(areas[1]), math.log(areas[2])))


@kernel
def _turn(vertex: int, points: Table, axes: Table, turned: Table) -> None:
    turned[vertex] = combine(axes[0], sub(points[vertex], points[0]))


def box_of_sizes(device: Device, points: Array, cells: Array) -> Array | None:
    """A plate or a rod has one layer of cells whatever size the metric allows. A surface has no box."""
    if (dimension := points.shape[1]) == cells.shape[1]:
        return None
    some = device.fetch(device.borrow(points[:: 1 + len(points) // AXIS_SAMPLES]))
    axes, turned = np.linalg.eigh(np.cov(some.T))[1], device.empty(points.shape, np.float64)
    device.run(_turn, len(points), points, device.borrow(axes[None]), turned)
    widths = reduce(device, turned, "max") - reduce(device, turned, "min")
    sizes = ONE_LAYER[dimension] * np.maximum(widths, widths.max() / MOST_STRETCH)
    return device.borrow((axes / sizes**2 @ axes.T)[np.triu_indices(dimension)][None])


class Predictor:
    """Predicts for one mesh and any metric rows at its vertices, whose logarithm is interpolated."""

    def __init__(self, device: Device, points: Array, cells: Array) -> None:
        self._device, self._points, self._cells = device, points, cells
        self._box = box_of_sizes(device, points, cells)

    def __call__(self, rows: Array, in_box: bool = True, graded: bool = False) -> float:
        """Without `in_box` the count is in proportion to the size of the domain in the metric.

        `graded` says that sizes are interpolated, and not their logarithms. On a surface, rows of one number
        stand for an isotropic metric.
        """
        device, points, cells = self._device, self._points, self._cells
        sizes = device.empty(len(cells), np.float64)
        if self._box is None and rows.shape[1] > 1:
            device.run(_measure_on_surface, len(cells), points, cells, rows, sizes)
        else:
            logarithms = device.empty(len(rows), np.float64)
            box = self._box if in_box or self._box is None else device.zeros(self._box.shape, np.float64)
            device.run(_take_logarithm, len(rows), rows, box, logarithms)
            device.run(_measure, len(cells), points, cells, logarithms, graded, sizes)
        return float(reduce(device, sizes, "sum")) / MEAN_CELL[cells.shape[1]]


def predicted_cells(device: Device, points: Array, cells: Array, rows: Array) -> float:
    """About how many cells `adapt` makes for these rows. Facets among `cells` count nothing."""
    return Predictor(device, points[: len(rows)], cells)(rows)
