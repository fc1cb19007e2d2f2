"""A stable radix sort of a whole array, and a sort of a short run within one work item."""

import numpy as np

from planish.compute.device import Device
from planish.compute.kernel import Table, device_function, kernel
from planish.compute.scan import block_range, running_sums
from planish.memory import Array

DIGIT_BITS = 6
DIGITS = 1 << DIGIT_BITS
# Keys in a block: so many that its counts are few beside them, unless that leaves a GPU idle.
SHORTEST, LONGEST = 32, 512


@kernel
def _count_digits(block: int, keys: Table, count: int, length: int, shift: int, counts: Table) -> None:
    blocks = (count + length - 1) // length
    for digit in range(DIGITS):
        counts[digit * blocks + block] = 0
    for i in block_range(block, length, count):
        counts[((keys[i] >> shift) & (DIGITS - 1)) * blocks + block] += 1


@kernel
def _scatter_keys(
    block: int, source: Table, target: Table, count: int, length: int, shift: int, places: Table
) -> None:
    blocks = (count + length - 1) // length
    for i in block_range(block, length, count):
        key = source[0][i]
        bucket = ((key >> shift) & (DIGITS - 1)) * blocks + block
        place = places[bucket]
        places[bucket] = place + 1
        target[0][place] = key
        target[1][place] = source[1][i] if shift > 0 else i


def sort_by_key(device: Device, keys: Array, bits: int) -> tuple[Array, Array]:
    """Sort integers in [0, 2**bits). Returns them, and the int32 position that each one came from."""
    count = len(keys)
    length = min(max(4 * count // device.side_by_side, SHORTEST), LONGEST)
    blocks = (count + length - 1) // length
    counts = device.empty(DIGITS * blocks, np.int64)
    source = keys, device.empty(0, np.int32)
    for shift in range(0, max(bits, 1), DIGIT_BITS):
        target = device.empty(count, keys.dtype), device.empty(count, np.int32)
        device.run(_count_digits, blocks, source[0], count, length, shift, counts)
        device.run(_scatter_keys, blocks, source, target, count, length, shift, running_sums(device, counts))
        source = target
    return source


@device_function
def sort_run(values: Table, first: int, stop: int) -> None:
    """Shell's sort: insertion for the usual short and nearly sorted run, and no worse than n^1.5."""
    gap = 1
    while 40 * gap < stop - first:
        gap = 3 * gap + 1
    while gap > 0:
        for place in range(first + gap, stop):
            value, hole = values[place], place
            while hole - gap >= first and values[hole - gap] > value:
                values[hole] = values[hole - gap]
                hole -= gap
            values[hole] = value
        gap //= 3
