"""Cell fields: continuous ones keep their integrals, and the others are copied."""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, kernel, reduce
from planish.compute.primitives import add_scaled, take
from planish.fields.arrays import Fields, as_columns, from_columns, is_continuous, rows_of
from planish.fields.projection import project
from planish.fields.source import IN_CELLS, Places, Source, new_places
from planish.memory import Array
from planish.numerics.simplex import measure, spokes_of, total

CHANGE_WORTH_A_NOTE = 1e-9  # of the integral of a field's magnitude
CELLS_PER_SUM = 128


class CellFields(NamedTuple):
    cell_data: Fields
    notes: list[str]


@kernel
def _aim(cell: int, points: Table, cells: Table, ancestor: Table, centres: Places) -> None:
    corners = take(points, cells[cell])
    centres.points[cell] = add_scaled(corners[0], total(spokes_of(corners)), 1.0 / len(corners))
    centres.ancestor[cell] = centres.elements[cell] = ancestor[cell]
    centres.states[cell] = IN_CELLS


def centres_of(device: Device, points: Array, cells: Array, ancestor: Array) -> Places:
    """The centres of cells, to be located in the components of the old cells `ancestor`."""
    centres = new_places(device, device.empty((len(cells), points.shape[1]), np.float64), cells.shape[1])
    device.run(_aim, len(cells), points, cells, ancestor, centres)
    return centres


@kernel
def _integrate(
    block: int, points: Table, cells: Table, count: int, width: int, values: Table, sums: Table
) -> None:
    """Each column's integral, and then that of its magnitude, where it is finite."""
    for cell in range(block * CELLS_PER_SUM, min((block + 1) * CELLS_PER_SUM, count)):
        size = measure(spokes_of(take(points, cells[cell])), None)
        for column in range(width):
            value = values[cell * width + column]
            if math.isfinite(value):
                sums[2 * block * width + column] += size * value
                sums[(2 * block + 1) * width + column] += size * abs(value)


def _integrals(device: Device, points: Array, cells: Array, columns: Array) -> np.ndarray:
    count, width = columns.shape
    sums = device.zeros((-(-count // CELLS_PER_SUM), 2, width), np.float64)
    flat = columns.reshape((columns.size,)), sums.reshape((sums.size,))
    device.run(_integrate, len(sums), points, cells, count, width, *flat)
    return reduce(device, sums, "sum")


def _averaged(source: Source, points: Array, cells: Array, centres: Places, fields: Fields) -> CellFields:
    """All fields go through the overlaps at once, side by side in one table."""
    device = source.device
    parts = [as_columns(device, field) for field in fields.values()]
    stops = np.cumsum([part.shape[1] for part in parts]).tolist()
    spans = [slice(stop - part.shape[1], stop) for stop, part in zip(stops, parts, strict=True)]
    old = device.empty((source.cell_count, stops[-1]), np.float64)
    for span, part in zip(spans, parts, strict=True):
        device.copy(part, old[:, span])
    new = project(source, points, cells, centres, old)
    before, magnitude = _integrals(device, source.mesh.points, source.mesh.stars.elements, old)
    after, _ = _integrals(device, points, cells, new)
    result = CellFields({}, [])
    for (name, field), span in zip(fields.items(), spans, strict=True):
        result.cell_data[name] = from_columns(device, device.borrow(new[:, span]), field)
        change, whole = np.abs(after - before)[span].max(), magnitude[span].max()
        if change > CHANGE_WORTH_A_NOTE * whole:
            percent = 100 * change / whole
            result.notes.append(f"the integral of the cell field {name!r} changed by {percent:.3g}%")
    return result


def read_cell_fields(
    source: Source, points: Array, cells: Array, centres: Places, fields: Fields
) -> CellFields:
    """A field that cannot be averaged is read at the cells' centres, which must be located."""
    continuous = {name: f for name, f in fields.items() if is_continuous(f) and math.prod(f.shape)}
    means, notes = _averaged(source, points, cells, centres, continuous) if continuous else ({}, [])
    rest = [name for name in fields if name not in means]
    copied = {name: rows_of(source.device, fields[name], centres.elements) for name in rest}
    return CellFields({name: (means | copied)[name] for name in fields}, notes)
