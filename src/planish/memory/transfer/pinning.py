"""Page-locking of memory that belongs to someone else."""

import threading
from contextlib import suppress
from typing import Any

from planish.memory.allocation.resources import PORTABLE
from planish.memory.allocation.views import View
from planish.memory.cuda.driver import Context, cu
from planish.memory.cuda.errors import CudaError, check
from planish.memory.cuda.streams import Stream

_READ_ONLY = 8


class _Registration:
    """One registration with the driver."""

    def __init__(self, low: int, high: int, owner: object, context: Context) -> None:
        self.low, self.high, self.owner, self.context = low, high, owner, context
        self.holds = 1  # none while it is being unpinned


_registrations: set[_Registration] = set()
_lock = threading.Condition()


class PinnedRange:
    """Keeps pinned whatever part of a range we have pinned, until it is released or dropped."""

    def __init__(self, low: int, high: int) -> None:
        self._registrations: list[_Registration] = []
        with _lock:
            while not self._take(low, high):
                _lock.wait()

    def _take(self, low: int, high: int) -> bool:
        """Hold what is not held yet, and tell whether that is all: one being unpinned must go first."""
        complete = True
        for other in list(_registrations):
            if other.low < high and low < other.high and other not in self._registrations:
                if other.holds:
                    other.holds += 1
                    self._registrations.append(other)
                elif other in _registrations:  # a finaliser may have run in this very loop
                    complete = False
        return complete

    def boundaries(self) -> list[int]:
        """The addresses at which one registration meets the next. No single copy may cross one."""
        return sorted(registration.low for registration in self._registrations)[1:]

    def release(self, cu: Any = cu) -> None:
        while self._registrations and cu.usable:
            with _lock:
                registration = self._registrations.pop()
                registration.holds -= 1
                if registration.holds:
                    continue
            try:
                with suppress(CudaError), registration.context:  # without the lock, as this waits for kernels
                    cu.cuMemHostUnregister(registration.low)
            finally:
                with _lock:
                    _registrations.remove(registration)
                    _lock.notify_all()

    __del__ = release


def pin_view(host: View, stream: Stream) -> PinnedRange:
    """Pin its span in place. The driver refuses to register a byte twice, so only the gaps are."""
    low, high = host._region().span()
    with _lock, stream.context:
        hold = PinnedRange(low, high)
        known = sorted((registration.low, registration.high) for registration in hold._registrations)
        starts, ends = [low, *(end for _, end in known)], [*(start for start, _ in known), high]
        for start, end in zip(starts, ends, strict=True):
            if start < end and not is_pinned(start, end):
                # Pages that can be written are registered so, even when the view at hand is read-only.
                result = cu.cuMemHostRegister(start, end - start, PORTABLE)
                if result[0] and host.readonly:
                    result = cu.cuMemHostRegister(start, end - start, PORTABLE | _READ_ONLY)
                check(result, "cuMemHostRegister")
                hold._registrations.append(_Registration(start, end, host._block, stream.context))
                _registrations.add(hold._registrations[-1])
    return hold


def allocation_at(address: int) -> int:
    """The driver's number for it, or 0 for pageable memory. This form of the query does not fail on that."""
    attributes = [cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_BUFFER_ID]
    return int(check(cu.cuPointerGetAttributes(1, attributes, address))[0])


def is_pinned(low: int, high: int) -> bool:
    """Whether the range lies in one page-locked allocation, of any library. A context must be current."""
    first = allocation_at(low)
    return first != 0 and allocation_at(high - 1) == first
