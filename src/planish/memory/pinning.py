"""Page-locking of memory that belongs to someone else."""

import threading
from typing import Any
from weakref import WeakSet

from planish.memory.driver import Context, cu
from planish.memory.errors import check
from planish.memory.sources import PORTABLE

_READ_ONLY = 8

_lock = threading.RLock()


class Segment:
    """A registered range. It keeps its memory alive, and is unregistered with its last reference."""

    def __init__(self, low: int, high: int, owner: object, readonly: bool, context: Context) -> None:
        self.context = None
        with context:
            # Pages that can be written must be registered so, even when the view at hand is read-only.
            result = cu.cuMemHostRegister(low, high - low, PORTABLE)
            if result[0] and readonly:
                result = cu.cuMemHostRegister(low, high - low, PORTABLE | _READ_ONLY)
            check(result, "cuMemHostRegister")
        self.low, self.high, self.owner, self.context = low, high, owner, context

    def __del__(self, cu: Any = cu) -> None:
        if self.context and cu.usable:
            with self.context:
                cu.cuMemHostUnregister(self.low)


_segments: WeakSet[Segment] = WeakSet()


def registered(low: int, high: int) -> list[Segment]:
    """Our segments that meet the range, in order. They stay registered while the list is held."""
    with _lock:
        return sorted((s for s in _segments if s.low < high and low < s.high), key=lambda s: s.low)


def is_pinned(low: int, high: int) -> bool:
    """Whether the range lies in one page-locked allocation, of any library. A context must be current."""
    attribute = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_BUFFER_ID
    status, first = cu.cuPointerGetAttribute(attribute, low)
    return not status and cu.cuPointerGetAttribute(attribute, high - 1) == (status, first)


def register(low: int, high: int, owner: object, readonly: bool, context: Context) -> list[Segment]:
    """Segments that cover the range, in order; none if another library has pinned it already.

    The driver refuses overlapping registrations, so only the gaps between ours are registered.
    """
    with _lock, context:
        known = registered(low, high)
        if not known and is_pinned(low, high):
            return []
        starts = [low, *(segment.high for segment in known)]
        ends = [*(segment.low for segment in known), high]
        gaps = [Segment(a, b, owner, readonly, context) for a, b in zip(starts, ends, strict=True) if a < b]
        _segments.update(gaps)
    return sorted(known + gaps, key=lambda segment: segment.low)
