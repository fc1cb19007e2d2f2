"""Transfers of pageable memory, chunk by chunk through rings of pinned slots that all threads share.

The driver stages such memory on one thread. Here many threads copy one chunk while the previous ones
are on the link. Everything is queued on the caller's stream, whose context must be current.
"""

import math
import mmap
import time
from contextlib import suppress
from itertools import cycle
from typing import Any

import numpy as np

from planish.memory.allocation.resources import PORTABLE
from planish.memory.cuda.driver import cu
from planish.memory.cuda.errors import check
from planish.memory.cuda.streams import Event, Stream
from planish.memory.transfer.host import HUGE_PAGE, PARALLEL_BYTES, copy_on_host, cut
from planish.memory.transfer.worker_pool import copy_workers

# Each chunk has a fixed cost, and the first or last one overlaps with nothing. The best size is the
# geometric mean of the transfer and of the bytes that the link could have carried during that cost.
CHUNK_COST = 2 << 20

# Non-temporal stores are faster up to here. Beyond, main memory is the limit, and the slots are better
# left in the last-level cache.
STREAMING_BYTES = 32 << 20


class Slot:
    """A pinned staging buffer, and the event that marks the end of its last copy over the link."""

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
        device = stream.device
        self.pending = self.events.get(device) or self.events.setdefault(device, Event(stream.context))
        check(cu.cuEventRecord(self.pending.raw, stream.raw))

    def wait(self) -> None:
        if self.pending:
            check(cu.cuEventSynchronize(self.pending.raw))  # spares entering the context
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


def request_workers(array: np.ndarray) -> int:
    """How many workers will help with this array, which `as_bytes` has shaped. They copy only rows."""
    rows = array.ndim <= 2 and array.strides[-1] == array.itemsize == 1
    return copy_workers.request(array.nbytes) if rows else 0


def send(source: np.ndarray, address: int, workers: int, stream: Stream) -> None:
    """Upload to packed device memory. Returns once `source` has been read."""
    pool, chunks = _prepare(source, workers, stream)
    ring = pool.take()
    try:
        for (offset, chunk), slot in zip(chunks, cycle(ring)):
            slot.wait()
            _copy_chunk(chunk, slot, workers, source.nbytes, to_device=True)
            slot.send(address + offset, chunk.nbytes, stream)
    finally:
        pool.idle.append(ring)


def receive(target: np.ndarray, address: int, workers: int, stream: Stream) -> None:
    """Download packed device memory. Returns once `target` is complete."""
    pool, chunks = _prepare(target, workers, stream)
    ring = pool.take()
    try:
        for (offset, chunk), slot in zip(chunks, ring, strict=False):
            slot.fetch(address + offset, chunk.nbytes, stream)
        if workers and target.ndim == 1:
            # The system clears a new huge page at its first write. Left to the copy, all threads would
            # wait on one page at a time. This also wakes the workers while the first chunk travels.
            copy_workers.prefault(workers, (target.ctypes.data, HUGE_PAGE), -(-target.nbytes // HUGE_PAGE))
        for following, ((_, chunk), slot) in enumerate(zip(chunks, cycle(ring)), len(ring)):
            slot.wait()
            _copy_chunk(chunk, slot, workers, target.nbytes, to_device=False)
            if following < len(chunks):
                offset, chunk = chunks[following]
                slot.fetch(address + offset, chunk.nbytes, stream)
    finally:
        pool.idle.append(ring)


def receive_small(address: int, shape: tuple[int, ...], dtype: np.dtype, out: Any, stream: Stream) -> Any:
    """Download one chunk, into `out` or else a new array, with the least delay."""
    ring = small.take()
    try:
        slot = ring[0]
        if slot.pending:
            slot.wait()
        arrived = np.ndarray(shape, dtype, slot.memory)
        check(cu.cuMemcpyDtoHAsync(slot.address, address, arrived.nbytes, stream.raw))
        if out is None:
            out = np.empty(shape, dtype)  # while the bytes travel
        check(cu.cuStreamSynchronize(stream.raw))
        out[...] = arrived
        return out
    finally:
        small.idle.append(ring)


def _prepare(array: np.ndarray, workers: int, stream: Stream) -> tuple[RingPool, list[tuple[int, Any]]]:
    """The rings to use, and the chunks of the array with their offsets."""
    # Slots are shared, so none is taken while the stream may be stuck behind a kernel.
    check(cu.cuStreamSynchronize(stream.raw))
    nbytes = array.nbytes
    most = math.isqrt(nbytes * CHUNK_COST) if workers or nbytes < PARALLEL_BYTES else nbytes
    pool = small if nbytes <= 4 * small.slot_bytes else large
    if nbytes <= min(most, pool.slot_bytes):
        return pool, [(0, array)]
    count = -(-nbytes // min(most, pool.slot_bytes))
    most = -(-nbytes // (count * 4096)) * 4096
    return pool, [(offset, array[index]) for offset, index in cut(array.shape, array.itemsize, most)]


def _copy_chunk(chunk: np.ndarray, slot: Slot, workers: int, total: int, to_device: bool) -> None:
    """Copy into or out of a slot, as part of a transfer of `total` bytes."""
    if workers:
        width = chunk.shape[-1]
        pageable, pinned = (chunk.ctypes.data, chunk.strides[0]), (slot.address, width)
        target, source = (pinned, pageable) if to_device else (pageable, pinned)
        copy_workers.copy(workers, target, source, width, chunk.nbytes, total <= STREAMING_BYTES)
    else:
        staged = np.ndarray(chunk.shape, chunk.dtype, slot.memory)
        copy_on_host(*((chunk, staged) if to_device else (staged, chunk)))
