"""Transfers of pageable memory through pinned slots.

The driver stages such memory on one thread. Here each of several threads has a lane of two slots, and
copies to or from one slot while the other is on the link. Everything is queued on the caller's stream.
"""

import time
from collections.abc import Iterator
from ctypes import c_uint8
from typing import Any

import numpy as np

from planish.memory.driver import cu
from planish.memory.errors import check
from planish.memory.host import as_bytes, cut
from planish.memory.sources import PORTABLE
from planish.memory.streams import Event, Stream
from planish.memory.team import share, team_size

SLOT_BYTES = 4 << 20
MOST_LANES = 32  # with two slots each, 256 MiB
SMALLEST_PIECE = 256 << 10
THREAD_BYTES = 1 << 20  # the least work for which a thread is woken
PIECES_PER_THREAD = 2


class Slot:
    """Pinned memory, and the event that marks the end of its last trip over the link."""

    __slots__ = ("address", "events", "memory", "pending")

    def __init__(self, address: int) -> None:
        self.address = address
        self.memory = np.asarray((c_uint8 * SLOT_BYTES).from_address(address))
        self.events: dict[int, Event] = {}  # by device
        self.pending: Event | None = None

    def mark(self, stream: Stream) -> None:
        event = self.events.get(stream.device) or self.events.setdefault(stream.device, Event())
        self.pending = event
        check(cu.cuEventRecord(event.raw, stream.raw))

    def wait(self) -> None:
        if self.pending:
            self.pending.wait()
            self.pending = None

    def like(self, piece: np.ndarray) -> np.ndarray:
        return np.ndarray(piece.shape, piece.dtype, self.memory)


class _Lanes:
    """Lanes are made on demand and never freed. The stream's context must be current."""

    def __init__(self) -> None:
        self.idle: list[tuple[Slot, Slot]] = []
        self.count = 0

    def take(self) -> tuple[Slot, Slot]:
        while True:
            try:
                return self.idle.pop()
            except IndexError:
                if self.count < MOST_LANES:
                    return self._make()
                time.sleep(1e-4)

    def _make(self) -> tuple[Slot, Slot]:
        self.count += 1
        try:
            address = int(check(cu.cuMemHostAlloc(2 * SLOT_BYTES, PORTABLE)))
        except BaseException:
            self.count -= 1
            raise
        return Slot(address), Slot(address + SLOT_BYTES)


lanes = _Lanes()


def staging_bytes() -> int:
    """The pinned memory that transfers of ordinary arrays have taken so far. At most 256 MiB."""
    return lanes.count * 2 * SLOT_BYTES


def send(source: np.ndarray, address: int, stream: Stream) -> None:
    """Upload to packed device memory. Returns once `source` has been read."""
    source = as_bytes(source)

    def work(pieces: Iterator[tuple[int, Any]]) -> None:
        with stream.context:
            lane = slot, spare = lanes.take()
            try:
                for offset, index in pieces:
                    piece = source[index]
                    slot.wait()
                    slot.like(piece)[...] = piece
                    check(cu.cuMemcpyHtoDAsync(address + offset, slot.address, piece.nbytes, stream.raw))
                    slot.mark(stream)
                    slot, spare = spare, slot
            finally:
                lanes.idle.append(lane)

    _run(work, source, stream)


def receive(address: int, target: np.ndarray, stream: Stream) -> None:
    """Download packed device memory. Returns once `target` is complete."""
    target = as_bytes(target)

    def work(pieces: Iterator[tuple[int, Any]]) -> None:
        with stream.context:
            lane = slot, spare = lanes.take()
            try:
                arriving = None
                for offset, index in pieces:
                    piece = target[index]
                    slot.wait()
                    check(cu.cuMemcpyDtoHAsync(slot.address, address + offset, piece.nbytes, stream.raw))
                    slot.mark(stream)
                    _unload(spare, arriving)
                    slot, spare, arriving = spare, slot, piece
                _unload(spare, arriving)
            finally:
                lanes.idle.append(lane)

    _run(work, target, stream)


def receive_small(address: int, shape: tuple[int, ...], dtype: np.dtype, out: Any, stream: Stream) -> Any:
    """Download what fits one slot, into `out` or else a new array, with the least delay."""
    with stream.context:
        lane = lanes.take()
        try:
            slot = lane[0]
            if slot.pending:
                slot.wait()
            arrived = np.ndarray(shape, dtype, slot.memory)
            check(cu.cuMemcpyDtoHAsync(slot.address, address, arrived.nbytes, stream.raw))
            check(cu.cuStreamSynchronize(stream.raw))
            if out is None:
                return arrived.copy()
            out[...] = arrived
            return out
        finally:
            lanes.idle.append(lane)


def _unload(slot: Slot, piece: np.ndarray | None) -> None:
    if piece is not None:
        slot.wait()
        piece[...] = slot.like(piece)


def _run(work: Any, array: np.ndarray, stream: Stream) -> None:
    # Slots and threads are shared, so none is taken while the stream may be stuck behind a kernel.
    stream.synchronize()
    threads = team_size(array.nbytes // THREAD_BYTES)
    most = min(max(array.nbytes // (threads * PIECES_PER_THREAD), SMALLEST_PIECE), SLOT_BYTES)
    share(work, cut(array.shape, array.itemsize, 1 << most.bit_length() - 1), threads)
