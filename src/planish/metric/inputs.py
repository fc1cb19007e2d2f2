"""The fields that users name or give, checked and on a device."""

import math
from typing import Any, NamedTuple

import numpy as np

from planish.compute import reduce
from planish.compute.device import on_gpu
from planish.domain.input import InputMesh
from planish.errors import PlanishError
from planish.fields.arrays import as_columns
from planish.memory import Array
from planish.mesh.exchange import type_name

DIGITS = {"float16": 2.0**-11, "float32": 2.0**-24, "complex64": 2.0**-24}
DOUBLE = 2.0**-50  # the rounding of a little arithmetic


class Field(NamedTuple):
    columns: Array
    row_shape: tuple[int, ...]
    on_cells: bool
    span: float  # the widest range of values of a column
    rounding: tuple[float, float]  # the relative precision of the values, and of the mesh's coordinates


def _precision(array: Any) -> float:
    return DIGITS.get(type_name(array), DOUBLE)


def _look_up(input_mesh: InputMesh, name: str) -> tuple[Any, bool]:
    mesh = input_mesh.mesh
    if name in mesh.point_data or name in mesh.cell_data:
        return (mesh.point_data[name], False) if name in mesh.point_data else (mesh.cell_data[name], True)
    vertex, cell = (", ".join(map(repr, data)) or "none" for data in (mesh.point_data, mesh.cell_data))
    raise PlanishError(
        f"there is no field {name!r}; the vertex fields are {vertex}, and the cell fields {cell}"
    )


def _as_array(input_mesh: InputMesh, values: Any, title: str) -> tuple[Any, bool]:
    if not on_gpu(values):
        try:
            values = np.asarray(values)
        except ValueError:
            raise PlanishError(f"{title} must be an array, but its rows differ in length") from None
    counts = len(input_mesh.mesh.points), input_mesh.cell_count
    if not len(values.shape) or values.shape[0] not in counts:
        raise PlanishError(
            f"{title} must have one row for each of the {counts[0]} vertices or of the {counts[1]} cells, "
            f"but its shape is {tuple(values.shape)}"
        )
    return values, values.shape[0] != counts[0]


def take_field(input_mesh: InputMesh, values: Any, title: str = "the field") -> Field:
    """`values` is an array, or the name of one. Where both would fit, it belongs to the vertices."""
    device = input_mesh.device
    title = f"the field {values!r}" if isinstance(values, str) else title
    named = isinstance(values, str)
    values, on_cells = _look_up(input_mesh, values) if named else _as_array(input_mesh, values, title)
    if not on_gpu(values) and np.asarray(values[:0]).dtype.kind not in "biufc":
        raise PlanishError(f"{title} must hold numbers, not {values.dtype}")
    if not math.prod(values.shape[1:]):
        raise PlanishError(f"{title} has no values: its shape is {tuple(values.shape)}")
    columns = as_columns(device, values)
    with np.errstate(over="ignore", invalid="ignore"):
        span = float((reduce(device, columns, "max") - reduce(device, columns, "min")).max())
    if not math.isfinite(span):
        given = device.fetch(columns)
        row = int(np.argmin((np.abs(given) < 0.5 * np.finfo(float).max).all(axis=1)))
        place = f"{'cell' if on_cells else 'vertex'} {row}"
        raise PlanishError(f"{title} is not finite at {place}: {given[row].squeeze().tolist()}")
    precisions = _precision(values), _precision(input_mesh.mesh.points)
    return Field(columns, tuple(values.shape[1:]), on_cells, span, precisions)


def is_field_list(values: Any, counts: tuple[int, int]) -> bool:
    """Whether these are several fields and not the rows of one, on so many vertices and cells."""
    if not isinstance(values, (list, tuple)):
        return False
    if not values:
        raise PlanishError("the list of fields is empty")
    first = values[0]
    is_row = np.isscalar(first) or (isinstance(first, (list, tuple)) and len(first) not in counts)
    return isinstance(first, str) or not is_row


def take_fields(input_mesh: InputMesh, values: Any) -> list[Field]:
    """One field, or a list or tuple of them."""
    if not is_field_list(values, (len(input_mesh.mesh.points), input_mesh.cell_count)):
        return [take_field(input_mesh, values)]
    return [take_field(input_mesh, item, f"field {k} of the list") for k, item in enumerate(values)]
