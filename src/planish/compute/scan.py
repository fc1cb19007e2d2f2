"""Sums, running sums and compaction. Each work item takes one block, whose length follows from the count
and the kind of device alone, so that every result repeats to the bit."""

import math
from typing import Literal

import numpy as np

from planish.compute.device import Device
from planish.compute.kernel import Table, kernel
from planish.compute.primitives import widen
from planish.memory import Array

SUM, LEAST, GREATEST = range(3)


def _cut(device: Device, count: int) -> tuple[int, int]:
    """The length and the number of the blocks. A short array is one, which saves launches."""
    length = max(count, 1) if count <= device.short_loop else device.block_length
    return length, max((count + length - 1) // length, 1)


@kernel
def _sum_blocks(block: int, values: Table, count: int, length: int, sums: Table) -> None:
    total = 0
    for i in range(block * length, min(block * length + length, count)):
        total += values[i]
    sums[block] = total


@kernel
def _scan_blocks(block: int, values: Table, count: int, length: int, starts: Table, offsets: Table) -> None:
    total = starts[block] if count > length else 0
    stop = min(block * length + length, count)
    for i in range(block * length, stop):
        offsets[i] = total
        total += values[i]
    if stop == count:
        offsets[count] = total


def running_sums(device: Device, values: Array) -> Array:
    """The int64 sum of the integers before each one, and one entry more."""
    count = len(values)
    length, blocks = _cut(device, count)
    starts = offsets = device.empty(count + 1, np.int64)
    if blocks > 1:
        sums = device.empty(blocks, np.int64)
        device.run(_sum_blocks, blocks, values, count, length, sums)
        starts = running_sums(device, sums)
    device.run(_scan_blocks, blocks, values, count, length, starts, offsets)
    return offsets


def exclusive_scan(device: Device, values: Array) -> tuple[Array, int]:
    """The `running_sums`, and the last of them, which is the total."""
    offsets = running_sums(device, values)
    return offsets, device.last(offsets)


@kernel
def _count_set(block: int, flags: Table, count: int, length: int, counts: Table) -> None:
    total = 0
    for i in range(block * length, min(block * length + length, count)):
        total += flags[i] != 0
    counts[block] = total


@kernel
def _list_set(block: int, flags: Table, length: int, ends: Table, alone: int, chosen: Table) -> None:
    i, place, stop = block * length, 0 if alone else ends[block], ends[0 if alone else block + 1]
    while place < stop:
        chosen[place] = i
        place += flags[i] != 0
        i += 1


def select(device: Device, flags: Array) -> Array:
    """The int32 positions of the entries that are not zero, in order."""
    length, blocks = _cut(device, len(flags))
    counts = device.empty(blocks, np.int64)
    device.run(_count_set, blocks, flags, len(flags), length, counts)
    ends = counts if blocks == 1 else running_sums(device, counts)
    chosen = device.empty(device.last(ends), np.int32)
    if chosen.nbytes:
        device.run(_list_set, blocks, flags, length, ends, blocks == 1, chosen)
    return chosen


@kernel
def _reduce_blocks(
    item: int, values: Table, rows: int, width: int, length: int, how: int, results: Table
) -> None:
    block, column = item // width, item % width
    result = widen(values[block * length * width + column])
    for row in range(block * length + 1, min(block * length + length, rows)):
        value = values[row * width + column]
        if how == SUM:
            result += value
        elif value != value or (value < result if how == LEAST else value > result):
            result = value
    results[item] = result


def reduce(device: Device, values: Array, how: Literal["sum", "min", "max"]) -> np.ndarray:
    """The sum, least or greatest of each column of at least one row, as int64 or float64. NaN spreads."""
    rows, row_shape = len(values), values.shape[1:]
    width = math.prod(row_shape)
    operation = {"sum": SUM, "min": LEAST, "max": GREATEST}[how]
    values = values.reshape((rows * width,)) if row_shape else values
    while True:
        length, blocks = _cut(device, rows)
        results = device.empty(blocks * width, np.float64 if values.dtype.kind == "f" else np.int64)
        device.run(_reduce_blocks, blocks * width, values, rows, width, length, operation, results)
        values, rows = results, blocks
        if rows == 1:
            return device.fetch(values).reshape(row_shape)
