"""Host arrays cut into chunks for several threads, and the copy from host to host."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from planish.memory.transfer.thread_pool import share, thread_count

HUGE_PAGE = 2 << 20
NARROW_ROW = 256  # bytes; NumPy copies shorter rows faster as single items
PARALLEL_BYTES = 8 << 20  # from here on, waking threads costs less than it saves


def as_bytes(array: np.ndarray) -> np.ndarray:
    """The same bytes in the same order, in the shape and type that NumPy copies fastest."""
    if array.flags.c_contiguous:
        return array.reshape(-1).view(np.uint8)
    width = array.itemsize
    if array.strides[-1] != width:
        array = array[..., None]
    width *= array.shape[-1]
    return array.view(np.uint8) if width > NARROW_ROW else array.view(f"V{width}")[..., 0]


def cut(shape: tuple[int, ...], itemsize: int, most: int) -> list[tuple[int, Any]]:
    """Indices that cover an array in C order, each for at most `most` bytes, with their packed offsets."""
    axis, row = len(shape) - 1, itemsize
    while axis and row * shape[axis] <= most:
        row *= shape[axis]
        axis -= 1
    length, step = shape[axis], max(most // row, 1)
    return [
        ((number * length + start) * row, (*outer, slice(start, start + step)))
        for number, outer in enumerate(product(*map(range, shape[:axis])))
        for start in range(0, length, step)
    ]


def copy_on_host(source: np.ndarray, target: np.ndarray) -> None:
    """Copy between arrays of one shape and dtype. They may overlap."""
    if source.dtype.names:  # as raw items, or NumPy would go field by field and skip the padding
        source, target = source.view(f"V{source.itemsize}"), target.view(f"V{source.itemsize}")
    threads = thread_count(source.nbytes // HUGE_PAGE) if source.nbytes >= PARALLEL_BYTES else 1
    if threads == 1 or not source.ndim or np.may_share_memory(source, target):
        # NumPy's own care for overlap misses 1D arrays with different strides.
        target[...] = source.copy() if _interleaved(source, target) else source
        return

    def work(chunks: Iterator[tuple[int, Any]]) -> None:
        for _, index in chunks:
            target[index] = source[index]

    most = min(max(source.nbytes // (4 * threads), HUGE_PAGE), 8 * HUGE_PAGE)
    share(work, cut(source.shape, source.itemsize, most), threads)


def _interleaved(source: np.ndarray, target: np.ndarray) -> bool:
    return source.strides != target.strides and np.may_share_memory(source, target)
