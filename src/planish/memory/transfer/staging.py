"""Transfers of pageable memory, chunk by chunk through pinned slots.

The driver stages such memory on one thread. Here many threads copy one chunk while the previous ones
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
from planish.memory.transfer.host import HUGE_PAGE, PARALLEL_BYTES, copy_on_host, cut
from planish.memory.transfer.rings import RingPool
from planish.memory.transfer.worker_pool import copy_workers

# Each chunk has a fixed cost, and the first or last one overlaps with nothing. The best size is the
# geometric mean of the transfer and of the bytes that the link could have carried during that cost.
CHUNK_COST = 2 << 20

# Non-temporal stores are faster up to here. Beyond, main memory is the limit, and the slots
# are better left in the last cache.
STREAMING_BYTES = 32 << 20


def request_workers(array: np.ndarray) -> int:
    """How many workers will help with this array, which `as_bytes` has shaped. They copy only rows."""
    return (
        copy_workers.request(array.nbytes)
        if array.ndim <= 2 and array.strides[-1] == array.itemsize == 1
        else 0
    )


def send(source: np.ndarray, address: int, workers: int, stream: Stream) -> None:
    """Upload to packed device memory. Returns once `source` has been read."""
    pool, chunks = _prepare(source, workers, stream)
    streaming = source.nbytes <= STREAMING_BYTES
    ring = pool.take()
    try:
        for (offset, chunk), slot in zip(chunks, cycle(ring)):
            slot.wait()
            if workers:
                width = chunk.shape[-1]
                copy_workers.copy(
                    workers, (slot.address, width), _rows(chunk), width, chunk.nbytes, streaming
                )
            else:
                copy_on_host(chunk, np.ndarray(chunk.shape, chunk.dtype, slot.memory))
            slot.send(address + offset, chunk.nbytes, stream)
    finally:
        pool.idle.append(ring)


def receive(address: int, target: np.ndarray, workers: int, stream: Stream) -> None:
    """Download packed device memory. Returns once `target` is complete."""
    pool, chunks = _prepare(target, workers, stream)
    streaming = target.nbytes <= STREAMING_BYTES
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
            if workers:
                width = chunk.shape[-1]
                copy_workers.copy(
                    workers, _rows(chunk), (slot.address, width), width, chunk.nbytes, streaming
                )
            else:
                copy_on_host(np.ndarray(chunk.shape, chunk.dtype, slot.memory), chunk)
            if following < len(chunks):
                offset, chunk = chunks[following]
                slot.fetch(address + offset, chunk.nbytes, stream)
    finally:
        pool.idle.append(ring)


def receive_small(address: int, shape: tuple[int, ...], dtype: np.dtype, out: Any, stream: Stream) -> Any:
    """Download one chunk, into `out` or else a new array, with the least delay."""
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


def _prepare(
    array: np.ndarray, workers: int, stream: Stream
) -> tuple[RingPool, list[tuple[int, np.ndarray]]]:
    """The rings to use, and the chunks of the array with their offsets."""
    # Slots are shared, so none is taken while the stream may be stuck behind a kernel.
    check(cu.cuStreamSynchronize(stream.raw))
    nbytes = array.nbytes
    most = math.isqrt(nbytes * CHUNK_COST) if workers or nbytes < PARALLEL_BYTES else nbytes
    pool = rings.small if nbytes <= 4 * rings.small.slot_bytes else rings.large
    if nbytes <= min(most, pool.slot_bytes):
        return pool, [(0, array)]
    count = -(-nbytes // min(most, pool.slot_bytes))
    most = -(-nbytes // (count * 4096)) * 4096
    return pool, [(offset, array[index]) for offset, index in cut(array.shape, array.itemsize, most)]


def _rows(chunk: np.ndarray) -> tuple[int, int]:
    return chunk.ctypes.data, chunk.strides[0]
