"""Sums, running sums and compaction. Each work item takes one block, whose length follows from the count
and the kind of device alone, so that every result repeats to the bit."""

import math
from typing import Literal, NamedTuple

import numpy as np

from planish.compute.device import Device
from planish.compute.kernel import Table, device_function, team_kernel
from planish.compute.primitives import widen
from planish.compute.teams import (
    own_part,
    own_run,
    team_max,
    team_min,
    team_rank,
    team_scan,
    team_size,
    team_sum,
)
from planish.memory import Array

SUM, LEAST, GREATEST = range(3)


class _Blocks(NamedTuple):
    total: int  # of the entries in all blocks
    length: int
    sums: Table
    starts: Table  # the running sums of `sums`, if `many`; among few, each block adds up those before it
    many: int


def _partition(device: Device, count: int) -> tuple[int, int]:
    """The length and the number of the blocks. A short array is one, which saves launches."""
    length = max(count, 1) if count <= device.short_loop else device.block_length
    return length, max((count + length - 1) // length, 1)


@device_function
def block_range(block: int, length: int, count: int) -> range:
    return range(block * length, min(block * length + length, count))


@device_function
def _start(blocks: _Blocks, block: int) -> int:
    if blocks.many:
        return blocks.starts[block]
    total = 0
    for earlier in own_part(range(block)):
        total += blocks.sums[earlier]
    return team_sum(total)


@device_function
def _sum(values: Table, entries: range, as_flags: int) -> int:
    total = 0
    for i in entries:
        total += widen(values[i] != 0) if as_flags else widen(values[i])
    return total


@team_kernel
def _sum_blocks(block: int, values: Table, blocks: _Blocks, as_flags: int, mailbox: Table) -> None:
    entries = own_part(block_range(block, blocks.length, blocks.total))
    blocks.sums[block] = total = team_sum(_sum(values, entries, as_flags))
    if not blocks.many:
        mailbox[block] = total


def _block_sums(device: Device, values: Array, as_flags: bool) -> _Blocks:
    """Afterwards the mailbox has the sum of each block or, if they are many, of them all."""
    length, count = _partition(device, len(values))
    sums = device.empty(count, np.int64)
    blocks = _Blocks(len(values), length, sums, sums, count > device.few_blocks)
    if count > 1 or as_flags:
        device.run(_sum_blocks, count, values, blocks, as_flags, device.mailbox)
    return blocks._replace(starts=running_sums(device, sums)) if blocks.many else blocks


@team_kernel
def _scan_blocks(block: int, values: Table, blocks: _Blocks, offsets: Table, mailbox: Table) -> None:
    entries = block_range(block, blocks.length, blocks.total)
    own = own_run(entries)
    total = _start(blocks, block) + team_scan(_sum(values, own, False))[0]
    for i in own:
        offsets[i], total = total, total + values[i]
    if entries.stop == blocks.total and team_rank() == team_size() - 1:
        offsets[blocks.total] = mailbox[0] = total


def running_sums(device: Device, values: Array) -> Array:
    """The int64 sum of the integers before each one, and one entry more."""
    blocks, offsets = _block_sums(device, values, False), device.empty(len(values) + 1, np.int64)
    device.run(_scan_blocks, len(blocks.sums), values, blocks, offsets, device.mailbox)
    return offsets


def exclusive_scan(device: Device, values: Array) -> tuple[Array, int]:
    """The `running_sums`, and the last of them, which is the total."""
    return running_sums(device, values), int(device.collect()[0])


@team_kernel
def _compact(block: int, flags: Table, blocks: _Blocks, chosen: Table) -> None:
    if not blocks.sums[block]:
        return
    own = own_run(block_range(block, blocks.length, blocks.total))
    count = _sum(flags, own, True) if team_size() > 1 else blocks.sums[block]
    i, place = own.start, _start(blocks, block) + team_scan(count)[0]
    end = place + count
    while place < end:
        chosen[place] = i  # a store that is overwritten costs less than a branch
        i, place = i + 1, place + (flags[i] != 0)


def select(device: Device, flags: Array) -> Array:
    """The int32 positions of the entries that are not zero, in order."""
    blocks = _block_sums(device, flags, True)
    count, posted = len(blocks.sums), device.collect()
    chosen = device.empty(int(posted[0] if blocks.many or count == 1 else posted[:count].sum()), np.int32)
    if chosen.nbytes:
        device.run(_compact, count, flags, blocks, chosen)
    return chosen


@team_kernel
def _reduce_blocks(
    item: int, values: Table, rows: int, width: int, length: int, how: int, results: Table
) -> None:
    block, column = item // width, item % width
    result = widen(values[block * length * width + column]) if how != SUM else widen(0)
    for row in own_part(block_range(block, length, rows)):
        value = values[row * width + column]
        if how == SUM:
            result += value
        elif value != value or (value < result if how == LEAST else value > result):
            result = value
    result = team_sum(result) if how == SUM else team_min(result) if how == LEAST else team_max(result)
    if team_rank() == 0:  # members may differ in the sign of a zero
        results[item] = result


def reduce(device: Device, values: Array, how: Literal["sum", "min", "max"]) -> np.ndarray:
    """The sum, least or greatest of each column of at least one row, as int64 or float64. NaN spreads."""
    rows, row_shape = len(values), values.shape[1:]
    width, dtype = math.prod(row_shape), np.float64 if values.dtype.kind == "f" else np.int64
    operation = {"sum": SUM, "min": LEAST, "max": GREATEST}[how]
    values = values.reshape((rows * width,)) if row_shape else values
    while True:
        length, blocks = _partition(device, rows)
        last = blocks * width <= len(device.mailbox)
        results = device.mailbox.view(dtype) if last else device.empty(blocks * width, dtype)
        device.run(_reduce_blocks, blocks * width, values, rows, width, length, operation, results)
        values, rows = results, blocks
        if last or blocks == 1:
            partial = device.collect()[: blocks * width].view(dtype) if last else device.fetch(results)
            with np.errstate(all="ignore"):
                return np.asarray(getattr(partial.reshape(blocks, *row_shape), how)(axis=0))
