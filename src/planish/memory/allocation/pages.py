"""Large NumPy arrays whose pages are used again, as new ones take about as long to clear as to download.

Pages are kept only for a moment. A loop that is slower than that loses a few percent to new ones.
"""

import math
import os
import time
from _thread import allocate_lock, start_new_thread
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np

LEAST_BYTES = 32 << 20  # glibc keeps smaller blocks by itself
MOST_SPARE_BYTES = 2 << 30
MOST_WASTE = 1.125  # of a block over the array in it
KEEP_SECONDS = 1.0

# Finalisers call in here, on any thread and at any moment, so nothing may wait for a lock.
_spare: dict[int, tuple[float, np.ndarray]] = {}  # each block with its expiry, the oldest first
_numbers, _expiring = count(), allocate_lock()


class _Loan:
    """The base of an array and of all its views."""

    __slots__ = ("__array_interface__", "block")

    def __init__(self, block: np.ndarray, nbytes: int) -> None:
        self.block = block
        self.__array_interface__: dict[str, Any] = block[:nbytes].__array_interface__

    def __del__(self) -> None:
        _give_back(self.block)


def spare_bytes() -> int:
    return sum(block.nbytes for _, block in _spare.copy().values())


def _give_back(block: np.ndarray) -> None:
    _spare[next(_numbers)] = time.monotonic() + KEEP_SECONDS, block
    for number in _spare.copy():
        if spare_bytes() > MOST_SPARE_BYTES:
            _spare.pop(number, None)
    if _expiring.acquire(blocking=False):
        try:
            start_new_thread(_expire, ())
        except RuntimeError:  # the system allows no more threads, or the interpreter is shutting down
            _forget()


def _expire() -> None:
    while True:
        # No block is named here, or this thread would hold it while it sleeps.
        for number, expiry in [(number, entry[0]) for number, entry in _spare.copy().items()]:
            time.sleep(max(expiry - time.monotonic(), 0.0))
            _spare.pop(number, None)
        _expiring.release()
        if not (_spare and _expiring.acquire(blocking=False)):
            return


def _forget() -> None:
    _spare.clear()
    with suppress(RuntimeError):  # it was not held
        _expiring.release()


if hasattr(os, "fork"):
    os.register_at_fork(after_in_child=_forget)


def _block_for(nbytes: int) -> np.ndarray:
    for number, (_, block) in reversed(_spare.copy().items()):
        if nbytes <= block.nbytes <= MOST_WASTE * nbytes and _spare.pop(number, None) is not None:
            return block
    return np.empty(nbytes, np.uint8)


def new_array(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """As `np.empty`."""
    nbytes = math.prod(shape) * dtype.itemsize
    if not LEAST_BYTES <= nbytes <= MOST_SPARE_BYTES:
        return np.empty(shape, dtype)
    return np.asarray(_Loan(_block_for(nbytes), nbytes)).view(dtype).reshape(shape)
