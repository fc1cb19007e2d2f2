"""Page-locking of memory that belongs to someone else."""

import threading
from contextlib import suppress
from typing import Any

import numpy as np

from planish.memory.allocation.resources import PORTABLE
from planish.memory.cuda.driver import Context, cu
from planish.memory.cuda.errors import CudaError, check

_READ_ONLY = 8


class _Segment:
    """One registration with the driver."""

    def __init__(self, low: int, high: int, owner: object, context: Context) -> None:
        self.low, self.high, self.owner, self.context = low, high, owner, context
        self.holds = 1  # none while it is being unpinned


_segments: set[_Segment] = set()
_lock = threading.Condition()


class Hold:
    """Keeps pinned whatever part of a range we have pinned, until it is released or dropped."""

    def __init__(self, low: int, high: int) -> None:
        self._segments: list[_Segment] = []
        with _lock:
            while not self._take(low, high):
                _lock.wait()

    def _take(self, low: int, high: int) -> bool:
        """Hold what is not held yet, and tell whether that is all: a segment on its way out must go first."""
        complete = True
        for segment in list(_segments):
            if segment.low < high and low < segment.high and segment not in self._segments:
                if segment.holds:
                    segment.holds += 1
                    self._segments.append(segment)
                elif segment in _segments:  # a finaliser may have run in this very loop
                    complete = False
        return complete

    def seams(self) -> list[int]:
        """The addresses at which one registration meets the next. No single copy may cross one."""
        return sorted(segment.low for segment in self._segments)[1:]

    def release(self, cu: Any = cu) -> None:
        while self._segments and cu.usable:
            with _lock:
                segment = self._segments.pop()
                segment.holds -= 1
                if segment.holds:
                    continue
            try:
                with suppress(CudaError), segment.context:  # without the lock, as this waits for kernels
                    cu.cuMemHostUnregister(segment.low)
            finally:
                with _lock:
                    _segments.remove(segment)
                    _lock.notify_all()

    __del__ = release


def hold_pinned(low: int, high: int, owner: object, readonly: bool, context: Context) -> Hold:
    """Pin a range in place. The driver refuses to register a byte twice, so only the gaps are."""
    with _lock, context:
        hold = Hold(low, high)
        known = sorted((segment.low, segment.high) for segment in hold._segments)
        starts, ends = [low, *(end for _, end in known)], [*(start for start, _ in known), high]
        for start, end in zip(starts, ends, strict=True):
            if start < end and not is_pinned(start, end):
                # Pages that can be written are registered so, even when the view at hand is read-only.
                result = cu.cuMemHostRegister(start, end - start, PORTABLE)
                if result[0] and readonly:
                    result = cu.cuMemHostRegister(start, end - start, PORTABLE | _READ_ONLY)
                check(result, "cuMemHostRegister")
                hold._segments.append(_Segment(start, end, owner, context))
                _segments.add(hold._segments[-1])
    return hold


def _allocation_at(address: int) -> int:
    """The driver's number for it, or 0 for pageable memory. This form of the query does not fail on that."""
    attributes = [cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_BUFFER_ID]
    return int(check(cu.cuPointerGetAttributes(1, attributes, address))[0])


def is_pinned(low: int, high: int) -> bool:
    """Whether the range lies in one page-locked allocation, of any library. A context must be current."""
    first = _allocation_at(low)
    return first != 0 and _allocation_at(high - 1) == first


def starts_pinned(array: np.ndarray) -> bool:
    """The quick test that rules out nearly every pageable array."""
    return _allocation_at(array.ctypes.data) != 0
