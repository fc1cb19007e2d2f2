"""Fields of any type and shape, as rows that kernels can read."""

import math
from typing import Any

import numpy as np

from planish.compute import Device
from planish.compute.device import on_gpu
from planish.compute.rows import as_type, gather
from planish.memory import Array
from planish.mesh.exchange import like, type_name

Fields = dict[str, Any]


def is_continuous(field: Any) -> bool:
    """Whether values may be averaged."""
    return "float" in type_name(field) or "complex" in type_name(field)


def _real_type(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def as_columns(device: Device, field: Any) -> Array:
    """A field of numbers as float64, with one row for each of its own. A complex number is two columns."""
    count = field.shape[0]
    if not on_gpu(field):
        wide = np.complex128 if "complex" in type_name(field) else np.float64
        values = np.ascontiguousarray(np.asarray(field), wide).reshape(count, math.prod(field.shape[1:]))
        return device.borrow(values.view(np.float64))
    array = device.borrow(field)
    array = array.reshape((count, array.size // count)).view(_real_type(array.dtype))
    return as_type(device, array, np.float64)


def from_columns(device: Device, columns: Array, field: Any) -> Any:
    """The inverse of `as_columns`: an array of the kind, type and row shape of `field`."""
    shape = len(columns), *field.shape[1:]
    dtype = np.dtype(type_name(field)) if on_gpu(field) else np.asarray(field[:0]).dtype
    if on_gpu(field) and dtype != np.float16:
        return like(device, as_type(device, columns, _real_type(dtype)).view(dtype).reshape(shape), field)
    values = device.fetch(columns)
    values = values.view(np.complex128) if dtype.kind == "c" else values
    return like(device, values.astype(dtype, copy=False).reshape(shape), field)


def rows_of(device: Device, field: Any, rows: Array) -> Any:
    """`field[rows]`, for a field of any type."""
    if on_gpu(field):
        return like(device, gather(device, device.borrow(field), rows), field)
    return np.asarray(field)[device.fetch(rows)]
