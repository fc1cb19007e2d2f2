"""Transfers of pageable memory, piece by piece through pinned slots.

The driver stages such memory on one thread. Here many threads copy one piece while the previous ones
are on the link. Everything is queued on the caller's stream, whose context must be current.
"""

import math
from itertools import cycle
from typing import Any

import numpy as np

from planish.memory.cuda.driver import cu
from planish.memory.cuda.errors import check
from planish.memory.cuda.streams import Stream
from planish.memory.transfer import rings
from planish.memory.transfer.host import HUGE_PAGE, SHARED_COPY, copy_on_host, cut
from planish.memory.transfer.rings import Lanes
from planish.memory.transfer.worker_pool import crew

# Each piece has a fixed cost, and the first or last one overlaps with nothing. The best size is the
# geometric mean of the transfer and of the bytes that the link could have carried during that cost.
PIECE_COST = 2 << 20

# Stores that go past the caches are faster up to here. Beyond, main memory is the limit, and the slots
# are better left in the last cache.
STREAMING_BYTES = 32 << 20


def muster(array: np.ndarray) -> int:
    """How many of the crew will help with this array, which `as_bytes` has shaped. They copy only rows."""
    return crew.muster(array.nbytes) if array.ndim <= 2 and array.strides[-1] == array.itemsize == 1 else 0


def send(source: np.ndarray, address: int, helpers: int, stream: Stream) -> None:
    """Upload to packed device memory. Returns once `source` has been read."""
    kind, pieces = _prepare(source, helpers, stream)
    streaming = source.nbytes <= STREAMING_BYTES
    ring = kind.take()
    try:
        for (offset, piece), slot in zip(pieces, cycle(ring)):
            slot.wait()
            if helpers:
                width = piece.shape[-1]
                crew.copy(helpers, (slot.address, width), _rows(piece), width, piece.nbytes, streaming)
            else:
                copy_on_host(piece, np.ndarray(piece.shape, piece.dtype, slot.memory))
            slot.send(address + offset, piece.nbytes, stream)
    finally:
        kind.idle.append(ring)


def receive(address: int, target: np.ndarray, helpers: int, stream: Stream) -> None:
    """Download packed device memory. Returns once `target` is complete."""
    kind, pieces = _prepare(target, helpers, stream)
    streaming = target.nbytes <= STREAMING_BYTES
    ring = kind.take()
    try:
        for (offset, piece), slot in zip(pieces, ring, strict=False):
            slot.fetch(address + offset, piece.nbytes, stream)
        if helpers and target.ndim == 1:
            # The system clears a new huge page at its first write. Left to the copy, all threads would
            # wait on one page at a time. This also wakes the crew while the first piece travels.
            crew.touch(helpers, (target.ctypes.data, HUGE_PAGE), -(-target.nbytes // HUGE_PAGE))
        for following, ((_, piece), slot) in enumerate(zip(pieces, cycle(ring)), len(ring)):
            slot.wait()
            if helpers:
                width = piece.shape[-1]
                crew.copy(helpers, _rows(piece), (slot.address, width), width, piece.nbytes, streaming)
            else:
                copy_on_host(np.ndarray(piece.shape, piece.dtype, slot.memory), piece)
            if following < len(pieces):
                offset, piece = pieces[following]
                slot.fetch(address + offset, piece.nbytes, stream)
    finally:
        kind.idle.append(ring)


def receive_small(address: int, shape: tuple[int, ...], dtype: np.dtype, out: Any, stream: Stream) -> Any:
    """Download one piece, into `out` or else a new array, with the least delay."""
    ring = rings.small.take()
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
        rings.small.idle.append(ring)


def _prepare(array: np.ndarray, helpers: int, stream: Stream) -> tuple[Lanes, list[tuple[int, np.ndarray]]]:
    """The lanes to use, and the pieces of the array with their offsets."""
    # Slots are shared, so none is taken while the stream may be stuck behind a kernel.
    check(cu.cuStreamSynchronize(stream.raw))
    nbytes = array.nbytes
    most = math.isqrt(nbytes * PIECE_COST) if helpers or nbytes < SHARED_COPY else nbytes
    kind = rings.small if nbytes <= 4 * rings.small.slot_bytes else rings.large
    if nbytes <= min(most, kind.slot_bytes):
        return kind, [(0, array)]
    count = -(-nbytes // min(most, kind.slot_bytes))
    most = -(-nbytes // (count * 4096)) * 4096
    return kind, [(offset, array[index]) for offset, index in cut(array.shape, array.itemsize, most)]


def _rows(piece: np.ndarray) -> tuple[int, int]:
    return piece.ctypes.data, piece.strides[0]
