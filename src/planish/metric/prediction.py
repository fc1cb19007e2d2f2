"""How many cells a mesh that is unit in a metric has."""

import math

import numpy as np

from planish.compute import Device, Table, kernel, reduce, shared
from planish.compute.primitives import Row, take
from planish.geometry.frames import measure
from planish.geometry.simplex import spokes_of
from planish.memory import Array
from planish.mesh.elements import is_cell

# By the corners of a cell: the size of the regular cell with unit edges.
UNIT_CELL = {3: math.sqrt(3) / 4, 4: math.sqrt(2) / 12}
# And that of the mean cell that `adapt` makes, which is neither quite regular nor quite as large. Measured.
MEAN_CELL = {3: UNIT_CELL[3] / 1.12, 4: UNIT_CELL[4] / 1.34}
SERIES_ERROR = 1e-5


@shared
def _geometric_mean(a: float, b: float, c: float, d: float, corners: int) -> float:
    """The mean over a cell of the function with a linear logarithm and these corner values, a the least.

    It is a divided difference of exp, summed as a series of positive terms so that nothing cancels.
    """
    x, y, z = math.log(b / a), math.log(c / a), math.log(d / a)
    first = second = term = total = 1.0
    order = corners
    while term > SERIES_ERROR * total:
        shrink = 1.0 / order
        first *= x * shrink
        second = first + second * y * shrink
        term = second + term * z * shrink
        total += term
        order += 1
    return a * total


@shared
def _metric_size(spokes: Row, metrics: Row) -> float:
    a, b, c = measure(spokes, metrics[0]), measure(spokes, metrics[1]), measure(spokes, metrics[2])
    a, b = min(a, b), max(a, b)
    a, c = min(a, c), max(a, c)
    d = a if len(spokes) == 2 else measure(spokes, metrics[-1])
    a, d = min(a, d), max(a, d)
    return _geometric_mean(a, b, c, d, len(metrics)) if a > 0.0 else 0.0


@kernel
def _measure(cell: int, points: Table, cells: Table, rows: Table, sizes: Table) -> None:
    row = cells[cell]
    sizes[cell] = _metric_size(spokes_of(take(points, row)), take(rows, row)) if is_cell(row) else 0.0


def predicted_cells(device: Device, points: Array, cells: Array, rows: Array) -> float:
    """For metric rows at the vertices, whose logarithm is interpolated. Walls among `cells` count nothing."""
    sizes = device.empty(len(cells), np.float64)
    device.run(_measure, len(cells), points, cells, rows, sizes)
    return float(reduce(device, sizes, "sum")) / MEAN_CELL[cells.shape[1]]
