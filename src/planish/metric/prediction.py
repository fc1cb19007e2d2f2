"""How many cells a mesh that is unit in a metric has."""

import math

import numpy as np

from planish.compute import Device, Table, kernel, reduce, shared
from planish.compute.primitives import Row, take
from planish.geometry.ellipsoids import least
from planish.geometry.frames import measure
from planish.geometry.simplex import spokes_of
from planish.memory import Array
from planish.mesh.elements import is_cell

# By the corners of a cell: the size of the regular cell with unit edges.
UNIT_CELL = {3: math.sqrt(3) / 4, 4: math.sqrt(2) / 12}
# And that of the mean cell that `adapt` makes, which is neither quite regular nor quite as large. Measured.
MEAN_CELL = {3: UNIT_CELL[3] / 1.12, 4: UNIT_CELL[4] / 1.34}
SERIES_ERROR = 1e-5
TERMS_PER_CHECK = 6  # as many as most cells need, so that the processor foresees the loop's end


@shared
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


@kernel
def _take_logarithm(vertex: int, rows: Table, logarithms: Table) -> None:
    logarithms[vertex] = math.log(rows[vertex][-1])


@kernel
def _measure(cell: int, points: Table, cells: Table, logarithms: Table, sizes: Table) -> None:
    row = cells[cell]
    sizes[cell] = (
        measure(spokes_of(take(points, row)), None) * _mean_exponential(take(logarithms, row))
        if is_cell(row)
        else 0.0
    )


@kernel
def _measure_on_surface(cell: int, points: Table, cells: Table, rows: Table, sizes: Table) -> None:
    """Only the part of a tensor that lies in the triangle's plane counts."""
    sizes[cell] = 0.0
    if is_cell(cells[cell]):
        spokes, (a, b, c) = spokes_of(take(points, cells[cell])), take(rows, cells[cell])
        areas = measure(spokes, a), measure(spokes, b), measure(spokes, c)
        if least(areas) > 0.0:
            sizes[cell] = _mean_exponential((math.log(areas[0]), math.log(areas[1]), math.log(areas[2])))


def predicted_cells(device: Device, points: Array, cells: Array, rows: Array) -> float:
    """For metric rows at the vertices, whose logarithm is interpolated. Walls among `cells` count nothing."""
    sizes = device.empty(len(cells), np.float64)
    if points.shape[1] == cells.shape[1]:
        device.run(_measure_on_surface, len(cells), points, cells, rows, sizes)
    else:
        logarithms = device.empty(len(rows), np.float64)
        device.run(_take_logarithm, len(rows), rows, logarithms)
        device.run(_measure, len(cells), points, cells, logarithms, sizes)
    return float(reduce(device, sizes, "sum")) / MEAN_CELL[cells.shape[1]]
