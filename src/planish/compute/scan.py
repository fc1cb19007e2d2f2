"""Sums, running sums and compaction. Blocks of a fixed length make every result repeat to the bit."""

from typing import Literal

import numpy as np

from planish.compute.device import Device
from planish.compute.kernel import Table, kernel
from planish.compute.primitives import widen
from planish.memory import Array

BLOCK = 128

SUM, LEAST, GREATEST = range(3)


def _blocks(count: int) -> int:
    return (count + BLOCK - 1) // BLOCK


@kernel
def _sum_blocks(block: int, values: Table, count: int, sums: Table) -> None:
    total = 0
    for i in range(block * BLOCK, min(block * BLOCK + BLOCK, count)):
        total += values[i]
    sums[block] = total


@kernel
def _scan_blocks(block: int, values: Table, count: int, starts: Table, offsets: Table) -> None:
    total = starts[block] if count > BLOCK else 0
    stop = min(block * BLOCK + BLOCK, count)
    for i in range(block * BLOCK, stop):
        offsets[i] = total
        total += values[i]
    if stop == count:
        offsets[count] = total


def _scan(device: Device, values: Array) -> Array:
    count, blocks = len(values), _blocks(len(values))
    starts = offsets = device.empty(count + 1, np.int64)
    if blocks > 1:
        sums = device.empty(blocks, np.int64)
        device.run(_sum_blocks, blocks, values, count, sums)
        starts = _scan(device, sums)
    device.run(_scan_blocks, max(blocks, 1), values, count, starts, offsets)
    return offsets


def exclusive_scan(device: Device, values: Array) -> tuple[Array, int]:
    """The int64 sum of the integers before each one, and one entry more; and that last one, their total."""
    offsets = _scan(device, values)
    return offsets, int(device.fetch(offsets[len(values) :])[0])


@kernel
def _count_set(block: int, flags: Table, count: int, counts: Table) -> None:
    total = 0
    for i in range(block * BLOCK, min(block * BLOCK + BLOCK, count)):
        total += flags[i] != 0
    counts[block] = total


@kernel
def _list_set(block: int, flags: Table, starts: Table, chosen: Table) -> None:
    i, place, stop = block * BLOCK, starts[block], starts[block + 1]
    while place < stop:
        chosen[place] = i
        place += flags[i] != 0
        i += 1


def select(device: Device, flags: Array) -> Array:
    """The int32 positions of the entries that are not zero, in order."""
    counts = device.empty(_blocks(len(flags)), np.int64)
    device.run(_count_set, len(counts), flags, len(flags), counts)
    starts, total = exclusive_scan(device, counts)
    chosen = device.empty(total, np.int32)
    if total:
        device.run(_list_set, len(counts), flags, starts, chosen)
    return chosen


@kernel
def _reduce_blocks(item: int, values: Table, rows: int, width: int, how: int, results: Table) -> None:
    block, column = item // width, item % width
    result = widen(values[block * BLOCK * width + column])
    for row in range(block * BLOCK + 1, min(block * BLOCK + BLOCK, rows)):
        value = values[row * width + column]
        if how == SUM:
            result += value
        elif value != value or (value < result if how == LEAST else value > result):
            result = value
    results[item] = result


def reduce(device: Device, values: Array, how: Literal["sum", "min", "max"]) -> np.ndarray:
    """The sum, least or greatest of each column of at least one row, as int64 or float64. NaN spreads."""
    rows, row_shape = len(values), values.shape[1:]
    width = int(np.prod(row_shape))
    operation = {"sum": SUM, "min": LEAST, "max": GREATEST}[how]
    while True:
        results = device.empty(_blocks(rows) * width, np.float64 if values.dtype.kind == "f" else np.int64)
        device.run(
            _reduce_blocks, len(results), values.reshape((rows * width,)), rows, width, operation, results
        )
        values, rows = results, _blocks(rows)
        if rows == 1:
            return device.fetch(values).reshape(row_shape)
