"""Many small arrays in one call: they cross the link as one block."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from planish.memory.allocation.pools import allocate, stream_for
from planish.memory.array import Array, view_of
from planish.memory.cuda.driver import cu
from planish.memory.cuda.errors import check
from planish.memory.cuda.streams import Stream
from planish.memory.transfer.copying import upload
from planish.memory.transfer.rings import Slot, small

ALIGNMENT = 64
SMALL_BYTES = 256 << 10  # a larger array gains nothing from batching


def upload_many(
    arrays: Iterable[Any], kind: str = "device", *, device: int | None = None, stream: Any = None
) -> list[Array]:
    """`upload` for each array. The small ones share one allocation, which is freed with the last."""
    stream = stream_for(kind, device, stream)
    results: list[Any] = list(arrays)
    packed, total = [], 0
    largest = SMALL_BYTES if kind == "device" else 0
    for place, array in enumerate(results):
        if (
            type(array) is np.ndarray
            and 0 < (nbytes := array.nbytes) <= largest
            and not array.dtype.hasobject
        ):
            packed.append((place, array, total, nbytes))
            total += (nbytes + ALIGNMENT - 1) & -ALIGNMENT
        else:
            results[place] = upload(array, kind, stream=stream)
    if packed:
        block = allocate(total, kind, stream)
        address = block.address
        _send(packed, total, address, stream)
        for place, array, offset, _ in packed:
            results[place] = view_of(block, address + offset, array.shape, None, array.dtype, stream)
    return results


def _send(packed: list[tuple[int, Any, int, int]], total: int, address: int, stream: Stream) -> None:
    """Pack one slot while the other is on the link."""
    stream.synchronize()
    with stream.context:
        ring = slot, spare = small.take()
        try:
            start, room = 0, small.slot_bytes
            slot.wait()
            for _, array, offset, nbytes in packed:
                if offset + nbytes - start > room:
                    slot.send(address + start, offset - start, stream)
                    slot, spare, start = spare, slot, offset
                    slot.wait()
                # As bytes it is copied in the least time, whatever its dtype and strides.
                slot.bytes[offset - start : offset - start + nbytes] = array.tobytes()
            slot.send(address + start, total - start, stream)
        finally:
            small.idle.append(ring)


def download_many(arrays: Iterable[Array]) -> list[np.ndarray]:
    """`download` for each array, with one wait for all the small ones of a stream."""
    results: list[Any] = list(arrays)
    by_stream: dict[Stream, list[tuple[int, int]]] = {}
    for place, array in enumerate(results):
        if not isinstance(array, Array):
            raise TypeError(f"entry {place} is a {type(array).__name__}, not an Array; use memory.asarray")
        array._open()
        if array.kind == "device" and array.contiguous and 0 < array.nbytes <= SMALL_BYTES:
            by_stream.setdefault(array.stream, []).append((array.address, place))
        else:
            results[place] = array.download()
    for stream, members in by_stream.items():
        members.sort()
        with stream.context:
            ring = small.take()
            try:
                ring[0].wait()
                done = 0
                while done < len(members):
                    done = _receive(results, members, done, ring[0], stream)
            finally:
                small.idle.append(ring)
    return results


def _receive(
    results: list[Any], members: list[tuple[int, int]], first: int, slot: Slot, stream: Stream
) -> int:
    """Fetch the members from `first` on that fit the slot. Neighbours in one block share a copy."""
    runs: list[list[int]] = []  # the offset in the slot, the address, and the address after the end
    offsets, block = [], None
    for number in range(first, len(members)):
        address, place = members[number]
        array = results[place]
        used = runs[-1][0] + runs[-1][2] - runs[-1][1] if runs else 0
        if used + array.nbytes + ALIGNMENT > small.slot_bytes:
            break
        if array._block is not block or address > runs[-1][2] + ALIGNMENT:
            block = array._block
            runs.append([used, address, address])
        run = runs[-1]
        run[2] = max(run[2], address + array.nbytes)
        offsets.append((place, run[0] + address - run[1]))
    for offset, low, high in runs:
        check(cu.cuMemcpyDtoHAsync(slot.address + offset, low, high - low, stream.raw))
    check(cu.cuStreamSynchronize(stream.raw))
    for place, offset in offsets:
        array = results[place]
        results[place] = np.ndarray(array.shape, array.dtype, slot.memory, offset).copy()
    return first + len(offsets)
