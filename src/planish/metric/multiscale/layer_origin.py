"""Tell a boundary layer that was designed from thin cells that a field has asked for in an earlier round.

The first is held at its height. The second must go on following the field, or the error would stop falling.
A designed layer grows from its very first cell, though the field is smooth there; cells that follow a field
grow so fast only while they fail to resolve it. Nor do the first cells of a layer for wall functions, but
those all have one height.
"""

import math

import numpy as np

from planish.compute.rows import select_between
from planish.domain.input import InputMesh
from planish.memory import Array
from planish.metric.inputs import Field
from planish.metric.multiscale.first_heights import FirstRow
from planish.metric.multiscale.steps import steps_at

FIRST_ROW = 0.5, 1.5  # its distance from the wall, in first heights, as the others are
# For rows between two distances, the spacing that shows a designed growth: of 1.13 in the rows that are
# held from round to round, or of 1.1 further out.
GROWN = {(4.0, 8.0): 1.85, (10.0, 20.0): 2.5}
UNEVEN = 1.1  # their spacing over that of the first row, in a layer that has been extruded
RESOLVED = 0.15  # of a field's range: the most that it may change across a first cell
MOSTLY = 75  # per cent of the first row must resolve it


def _spacing(mesh: InputMesh, depths: Array, rows: tuple[float, float]) -> float:
    vertices = select_between(mesh.device, depths, *rows)
    return float(np.median(steps_at(mesh, vertices, depths, False))) if len(vertices) else math.nan


def is_deliberate(mesh: InputMesh, depths: Array, fields: list[Field], row: FirstRow) -> bool:
    """`depths` are the distances of the vertices from the nearest wall with a layer, in its first heights.

    No field makes columns, so an extruded layer need only differ from a grid that is evenly stretched.
    """
    spacings = {rows: _spacing(mesh, depths, rows) for rows in GROWN}
    if row is FirstRow.EXTRUDED:
        return any(each > UNEVEN * _spacing(mesh, depths, FIRST_ROW) for each in spacings.values())
    first = select_between(mesh.device, depths, *FIRST_ROW)
    if not (len(first) and any(spacings[rows] > grown for rows, grown in GROWN.items())):
        return False
    return row is FirstRow.LEVEL or all(
        np.percentile(steps_at(mesh, first, field.columns, field.on_cells), MOSTLY) <= RESOLVED * field.span
        for field in fields
    )
