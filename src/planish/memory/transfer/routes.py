"""The fastest way between a host array and device memory, by size, layout and pinning."""

from typing import Any

import numpy as np

from planish.memory.allocation.deferred_free import defer_small_free_on
from planish.memory.allocation.layout import Region, is_packed, region_of
from planish.memory.allocation.pools import allocate
from planish.memory.cuda.driver import cu
from planish.memory.cuda.errors import check
from planish.memory.cuda.streams import Stream
from planish.memory.transfer import staging
from planish.memory.transfer.host import PARALLEL_BYTES, as_bytes
from planish.memory.transfer.pinning import PinnedRange, allocation_at, is_pinned
from planish.memory.transfer.strided import WIDE_ROW, enqueue, enqueue_on_device, plan

INLINE_BYTES = 64 << 10  # the driver puts an upload this small into the command queue itself
DRIVER_BYTES = 512 << 10  # up to here a copy is over before more threads could wake


def send_packed(source: np.ndarray, address: int, stream: Stream) -> None:
    """Upload to packed device memory. Returns once `source` may be overwritten."""
    with stream.context:
        if source.nbytes <= INLINE_BYTES:
            # CUDA does not promise to have read even pageable memory when the call returns.
            snapshot = source.tobytes()
            check(cu.cuMemcpyHtoDAsync(address, snapshot, source.nbytes, stream.raw))
            defer_small_free_on(stream, snapshot)
        else:
            _move_packed(source, address, stream, to_device=True)


def receive_packed(target: np.ndarray, address: int, stream: Stream) -> None:
    """Download packed device memory. Returns once `target` is complete."""
    with stream.context:
        if target.nbytes <= INLINE_BYTES:
            staging.receive_small(address, target.shape, target.dtype, target, stream)
        else:
            _move_packed(target, address, stream, to_device=False)


def _move_packed(array: np.ndarray, address: int, stream: Stream, to_device: bool) -> None:
    if array.nbytes <= DRIVER_BYTES and _by_driver(array, address, stream, to_device):
        return
    if allocation_at(array.ctypes.data):  # the quick test that rules out nearly every pageable array
        host = region_of(array)
        if _direct(host, host.packed_at(address), stream, to_device):
            return
    array = as_bytes(array)
    workers = staging.request_workers(array)
    if not workers and array.nbytes < PARALLEL_BYTES and _by_driver(array, address, stream, to_device):
        return
    (staging.send if to_device else staging.receive)(array, address, workers, stream)


def _by_driver(array: np.ndarray, address: int, stream: Stream, to_device: bool) -> bool:
    """Leave a contiguous array to the driver, the best that one thread can do, and wait."""
    if not array.flags.c_contiguous:
        return False
    if to_device:
        result = cu.cuMemcpyHtoDAsync(address, array, array.nbytes, stream.raw)
    else:
        result = cu.cuMemcpyDtoHAsync(array, address, array.nbytes, stream.raw)
    if result[0]:  # it refuses memory that is pinned in part; any other failure will come again
        return False
    check(cu.cuStreamSynchronize(stream.raw))
    return True


def move(host: np.ndarray, device: Region, stream: Stream, to_device: bool) -> None:
    """Upload to, or download from, device memory of any layout."""
    if not is_packed(*device[1:]):
        host, device = in_device_order(host, device)
    if is_packed(*device[1:]):
        (send_packed if to_device else receive_packed)(host, device.address, stream)
    elif not _direct(region_of(host), device, stream, to_device):
        block = allocate(device.nbytes, "device", stream)
        packed = device.packed_at(block.address)
        with stream.context:
            if to_device:
                send_packed(host, block.address, stream)
                enqueue_on_device(plan(packed, device), stream)
            else:
                enqueue_on_device(plan(device, packed), stream)
                receive_packed(host, block.address, stream)


def in_device_order(host: np.ndarray, device: Region) -> tuple[np.ndarray, Region]:
    """Both ends flipped and transposed alike, so that the device's strides are positive and fall."""
    order = sorted(range(host.ndim), key=lambda axis: -abs(device.strides[axis]))
    flips: Any = (*(slice(None, None, -1 if stride < 0 else 1) for stride in device.strides), ...)
    shape = tuple(device.shape[axis] for axis in order)
    strides = tuple(abs(device.strides[axis]) for axis in order)
    return host[flips].transpose(order), Region(device.span()[0], shape, strides, device.itemsize)


def _direct(host: Region, device: Region, stream: Stream, to_device: bool) -> bool:
    """If the host end is pinned, and one call can do it, copy without staging and wait."""
    span = host.span()
    with stream.context:
        if not is_pinned(*span):
            return False
        hold = PinnedRange(*span)  # a finishing transfer must not unpin the range under this copy
        copy = plan(host, device) if to_device else plan(device, host)
        simple = all(WIDE_ROW <= copy.width <= axis.source for axis in copy.axes) and len(copy.axes) <= 1
        if not simple or not is_pinned(*span):
            return False
        enqueue(copy, stream)
        check(cu.cuStreamSynchronize(stream.raw))
    hold.release()
    return True
