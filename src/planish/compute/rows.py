"""Moving and converting the rows of arrays on a device."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from planish.compute.device import Device
from planish.compute.kernel import Pointer, Table, kernel
from planish.compute.scan import select
from planish.memory import Array

_BYTE, _WORD = np.dtype(np.uint8), np.dtype(np.int32)


@kernel
def _move_rows(i: int, source: Table, target: Table, rows: Table, width: int, scatters: int) -> None:
    read, written = (i * width, rows[i] * width) if scatters else (rows[i] * width, i * width)
    for word in range(width):
        target[written + word] = source[read + word]


def _move(device: Device, source: Array, target: Array, rows: Array, scatters: bool) -> None:
    """Rows travel as plain words, so that two compiled kernels serve every type and shape."""
    if source.nbytes and target.nbytes:
        assert source.contiguous and target.contiguous
        row_bytes = source.nbytes // len(source)
        word = _BYTE if (row_bytes | source.address | target.address) % 4 else _WORD
        ends = [Pointer(end.address, word, end.nbytes // word.itemsize) for end in (source, target)]
        device.run(_move_rows, len(rows), *ends, rows, row_bytes // word.itemsize, scatters)


def gather(device: Device, values: Array, rows: Array, room: int | None = None) -> Array:
    """`values[rows]`, in an array with `room` rows if that is given."""
    result = device.empty((len(rows) if room is None else room, *values.shape[1:]), values.dtype)
    _move(device, values, result, rows, False)
    return result


def scatter(device: Device, values: Array, rows: Array, target: Array) -> None:
    """`target[rows] = values`, for rows that differ and arrays of one type."""
    _move(device, values, target, rows, True)


@kernel
def _iota(i: int, first: int, numbers: Table) -> None:
    numbers[i] = first + i


def arange(device: Device, count: int, first: int = 0) -> Array:
    numbers = device.empty(count, np.int32)
    device.run(_iota, count, first, numbers)
    return numbers


@kernel
def _convert(i: int, source: Table, target: Table) -> None:
    target[i] = source[i]


def convert_into(device: Device, source: Array, target: Array) -> None:
    size = source.nbytes // source.dtype.itemsize
    device.run(_convert, size, source.reshape((size,)), target.reshape((size,)))


def as_type(device: Device, values: Any, dtype: DTypeLike) -> Array:
    """Any array of numbers as one of this type on the device, copied only if need be."""
    if isinstance(values, np.ndarray) and values.dtype.char in "egO":  # types that kernels cannot read
        values = values.astype(dtype)
    array = device.borrow(values)
    if array.dtype == dtype:
        return array
    if array.dtype == np.float16:
        return as_type(device, array.download(), dtype)
    converted = device.empty(array.shape, dtype)
    convert_into(device, array.view(np.uint8) if array.dtype == bool else array, converted)
    return converted


@kernel
def mark_nonzero(i: int, values: Table, marks: Table) -> None:
    marks[i] = values[i] != 0


@kernel
def _mark_between(i: int, values: Table, low: float, high: float, marks: Table) -> None:
    marks[i] = not (values[i] < low or values[i] > high)


def select_between(device: Device, values: Array, low: float, high: float) -> Array:
    """The positions of the values from `low` to `high`, and of any NaN."""
    marks = device.empty(len(values), np.uint8)
    device.run(_mark_between, len(values), values, float(low), float(high), marks)
    return select(device, marks)
