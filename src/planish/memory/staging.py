"""Transfers of pageable memory, piece by piece through pinned slots.

The driver stages such memory on one thread. Here many threads copy one piece while the previous ones
are on the link. Everything is queued on the caller's stream, whose context must be current.
"""

import math
from itertools import cycle
from typing import Any

import numpy as np

from planish.memory import lanes
from planish.memory.crew import crew
from planish.memory.driver import cu
from planish.memory.errors import check
from planish.memory.host import HUGE_PAGE, SHARED_COPY, as_bytes, copy_on_host, cut
from planish.memory.lanes import Lanes, Slot
from planish.memory.streams import Stream

ONE_PIECE = 256 << 10  # up to here a transfer is worth neither cutting nor sharing

# Each piece has a fixed cost, and the first or last one overlaps with nothing. The best size is the
# geometric mean of the transfer and of the bytes that the link could have carried during that cost.
PIECE_COST = 512 << 10


def send(source: np.ndarray, address: int, stream: Stream) -> None:
    """Upload to packed device memory. Returns once `source` has been read."""
    source = as_bytes(source)
    helpers, kind, pieces = _prepare(source, stream)
    ring = kind.take()
    try:
        for (offset, piece), slot in zip(pieces, cycle(ring)):
            slot.wait()
            if helpers:
                width = piece.shape[-1]
                crew.copy(helpers, (slot.address, width), _rows(piece), width, piece.nbytes)
            else:
                copy_on_host(piece, np.ndarray(piece.shape, piece.dtype, slot.memory))
            slot.send(address + offset, piece.nbytes, stream)
    finally:
        kind.idle.append(ring)


def receive(address: int, target: np.ndarray, stream: Stream) -> None:
    """Download packed device memory. Returns once `target` is complete."""
    target = as_bytes(target)
    helpers, kind, pieces = _prepare(target, stream)
    ring = kind.take()
    try:
        for (offset, piece), slot in zip(pieces, ring, strict=False):
            slot.fetch(address + offset, piece.nbytes, stream)
        if helpers and target.ndim == 1 and target.nbytes > 2 * HUGE_PAGE:
            _fault_in(target, helpers, ring[0])
        for following, ((_, piece), slot) in enumerate(zip(pieces, cycle(ring)), len(ring)):
            slot.wait()
            if helpers:
                width = piece.shape[-1]
                crew.copy(helpers, _rows(piece), (slot.address, width), width, piece.nbytes)
            else:
                copy_on_host(np.ndarray(piece.shape, piece.dtype, slot.memory), piece)
            if following < len(pieces):
                offset, piece = pieces[following]
                slot.fetch(address + offset, piece.nbytes, stream)
    finally:
        kind.idle.append(ring)


def send_small(source: np.ndarray, address: int, stream: Stream) -> None:
    check(cu.cuStreamSynchronize(stream.raw))
    ring = lanes.small.take()
    try:
        slot = ring[0]
        slot.wait()
        np.ndarray(source.shape, source.dtype, slot.memory)[...] = source
        slot.send(address, source.nbytes, stream)
    finally:
        lanes.small.idle.append(ring)


def receive_small(address: int, shape: tuple[int, ...], dtype: np.dtype, out: Any, stream: Stream) -> Any:
    """Download one piece, into `out` or else a new array, with the least delay."""
    ring = lanes.small.take()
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
        lanes.small.idle.append(ring)


def _prepare(array: np.ndarray, stream: Stream) -> tuple[int, Lanes, list[tuple[int, np.ndarray]]]:
    """The crew's helpers, if it can copy this layout; the lanes to use; the pieces and their offsets."""
    # Slots are shared, so none is taken while the stream may be stuck behind a kernel.
    check(cu.cuStreamSynchronize(stream.raw))
    nbytes = array.nbytes
    helpers = crew.muster(nbytes) if array.ndim <= 2 and array.strides[-1] == array.itemsize == 1 else 0
    most = math.isqrt(nbytes * PIECE_COST) if helpers or nbytes < SHARED_COPY else nbytes
    kind = lanes.small if nbytes <= 4 * lanes.small.slot_bytes else lanes.large
    count = -(-nbytes // min(most, kind.slot_bytes))
    most = -(-nbytes // (count * 4096)) * 4096
    return helpers, kind, [(offset, array[index]) for offset, index in cut(array.shape, array.itemsize, most)]


def _rows(piece: np.ndarray) -> tuple[int, int]:
    return piece.ctypes.data, piece.strides[0]


def _fault_in(target: np.ndarray, helpers: int, slot: Slot) -> None:
    """Write one byte to each huge page, each on a thread of its own.

    The system clears a new page at its first write. Left to the copy, all threads would wait on one page.
    """
    marks = target[::HUGE_PAGE]
    crew.copy(helpers, _rows(marks), (slot.address, 0), 1, len(marks), step=1)
