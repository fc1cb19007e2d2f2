"""Many small arrays in one call: they cross the link as one block."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from planish.memory.allocation.views import View
from planish.memory.cuda.driver import cu
from planish.memory.cuda.errors import check
from planish.memory.cuda.streams import Stream
from planish.memory.transfer.copying import download
from planish.memory.transfer.staging import Slot, small

ALIGNMENT = 64
SMALL_BYTES = 256 << 10  # a larger array gains nothing from batching


def send(packed: list[tuple[int, Any, int, int]], total: int, address: int, stream: Stream) -> None:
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


def download_many(arrays: Iterable[View]) -> list[np.ndarray]:
    """`download` for each array, with one wait for all the small ones of a stream."""
    results: list[Any] = list(arrays)
    by_stream: dict[Stream, list[tuple[int, int]]] = {}
    for place, array in enumerate(results):
        if not isinstance(array, View):
            raise TypeError(f"entry {place} is a {type(array).__name__}, not an Array; use memory.asarray")
        array._open()
        if array.kind == "device" and array.contiguous and 0 < array.nbytes <= SMALL_BYTES:
            by_stream.setdefault(array.stream, []).append((array.address, place))
        else:
            results[place] = download(array)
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


def _receive(results: list[Any], parts: list[tuple[int, int]], first: int, slot: Slot, stream: Stream) -> int:
    """Fetch the parts from `first` on that fit the slot. Neighbours in one block share a copy."""
    runs: list[list[int]] = []  # the offset in the slot, the address, and the address after the end
    offsets, block = [], None
    for number in range(first, len(parts)):
        address, place = parts[number]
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
