"""A stable radix sort of a whole array, and a sort of a short run within one work item."""

import numpy as np

from planish.compute.device import Device
from planish.compute.kernel import Table, kernel, shared
from planish.compute.scan import running_sums
from planish.memory import Array

DIGIT_BITS = 6
DIGITS = 1 << DIGIT_BITS
BLOCK = 512  # long enough that the counts, one for each digit and block, are few beside the keys


@kernel
def _count_digits(block: int, keys: Table, count: int, shift: int, counts: Table) -> None:
    blocks = (count + BLOCK - 1) // BLOCK
    for digit in range(DIGITS):
        counts[digit * blocks + block] = 0
    for i in range(block * BLOCK, min(block * BLOCK + BLOCK, count)):
        counts[((keys[i] >> shift) & (DIGITS - 1)) * blocks + block] += 1


@kernel
def _deal(block: int, source: Table, target: Table, count: int, shift: int, places: Table) -> None:
    blocks = (count + BLOCK - 1) // BLOCK
    for i in range(block * BLOCK, min(block * BLOCK + BLOCK, count)):
        key = source[0][i]
        bucket = ((key >> shift) & (DIGITS - 1)) * blocks + block
        place = places[bucket]
        places[bucket] = place + 1
        target[0][place] = key
        target[1][place] = source[1][i] if shift > 0 else i


def sort_by_key(device: Device, keys: Array, bits: int) -> tuple[Array, Array]:
    """Sort integers in [0, 2**bits). Returns them, and the int32 position that each one came from."""
    count = len(keys)
    blocks = (count + BLOCK - 1) // BLOCK
    counts = device.empty(DIGITS * blocks, np.int64)
    source = keys, device.empty(0, np.int32)
    for shift in range(0, max(bits, 1), DIGIT_BITS):
        target = device.empty(count, keys.dtype), device.empty(count, np.int32)
        device.run(_count_digits, blocks, source[0], count, shift, counts)
        device.run(_deal, blocks, source, target, count, shift, running_sums(device, counts))
        source = target
    return source


@shared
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
