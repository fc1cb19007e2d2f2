"""The pinned memory through which pageable arrays travel: rings of slots, shared by all threads."""

import mmap
import time
from contextlib import suppress

import numpy as np

from planish.memory.allocation.resources import PORTABLE
from planish.memory.cuda.driver import cu
from planish.memory.cuda.errors import check
from planish.memory.cuda.streams import Event, Stream


class Slot:
    """Pinned memory, and the event that marks the end of its last trip over the link."""

    __slots__ = ("address", "bytes", "events", "memory", "pending")

    def __init__(self, memory: np.ndarray) -> None:
        self.memory = memory
        self.bytes = memory.data
        self.address = memory.ctypes.data
        self.events: dict[int, Event] = {}  # by device
        self.pending: Event | None = None

    def send(self, address: int, nbytes: int, stream: Stream) -> None:
        check(cu.cuMemcpyHtoDAsync(address, self.address, nbytes, stream.raw))
        self._mark(stream)

    def fetch(self, address: int, nbytes: int, stream: Stream) -> None:
        self.wait()
        check(cu.cuMemcpyDtoHAsync(self.address, address, nbytes, stream.raw))
        self._mark(stream)

    def _mark(self, stream: Stream) -> None:
        self.pending = self.events.get(stream.device) or self.events.setdefault(
            stream.device, Event(stream.context)
        )
        check(cu.cuEventRecord(self.pending.raw, stream.raw))

    def wait(self) -> None:
        if self.pending:
            self.pending.wait()
            self.pending = None


class RingPool:
    """Up to `most` rings, made on demand and never freed. Put a ring back in `idle` after use."""

    def __init__(self, most: int, slots: int, slot_bytes: int) -> None:
        self.most, self.slots, self.slot_bytes = most, slots, slot_bytes
        self.idle: list[list[Slot]] = []
        self.count = 0

    def take(self) -> list[Slot]:
        """A ring for the caller alone. A context must be current."""
        while True:
            try:
                return self.idle.pop()
            except IndexError:
                if self.count < self.most:
                    return self._make()
                time.sleep(1e-4)

    def _make(self) -> list[Slot]:
        self.count += 1
        try:
            # Registering huge pages takes under half the time of the driver's own pinned allocation.
            mapping = mmap.mmap(-1, self.slots * self.slot_bytes, mmap.MAP_PRIVATE)
            mapping.madvise(mmap.MADV_DONTFORK)
            with suppress(OSError):  # a kernel without huge pages
                mapping.madvise(mmap.MADV_HUGEPAGE)
            ring = [Slot(memory) for memory in np.frombuffer(mapping, np.uint8).reshape(self.slots, -1)]
            check(cu.cuMemHostRegister(ring[0].address, len(mapping), PORTABLE))
        except BaseException:
            self.count -= 1
            raise
        return ring


small = RingPool(most=32, slots=2, slot_bytes=1 << 20)
large = RingPool(most=4, slots=3, slot_bytes=16 << 20)


def staging_bytes() -> int:
    """The pinned memory that transfers of ordinary arrays have taken so far. At most 256 MiB."""
    return sum(rings.count * rings.slots * rings.slot_bytes for rings in (small, large))
