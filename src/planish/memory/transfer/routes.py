"""The fastest way between a host array and device memory, by size, layout and pinning."""

from typing import Any

import numpy as np

from planish.memory.allocation.layout import Region, is_packed, region_of
from planish.memory.allocation.pools import allocate
from planish.memory.cuda.driver import cu
from planish.memory.cuda.errors import check
from planish.memory.cuda.streams import Stream
from planish.memory.transfer import staging
from planish.memory.transfer.host import PARALLEL_BYTES, as_bytes
from planish.memory.transfer.pinning import PinnedRange, is_pinned, starts_pinned
from planish.memory.transfer.strided import enqueue, plan

INLINE_BYTES = 64 << 10  # the driver puts an upload this small into the command queue itself
DRIVER_BYTES = 512 << 10  # up to here a copy is over before more threads could wake
WIDE_ROW = 512  # bytes; narrower rows use the link badly, and are packed first


def send_packed(source: np.ndarray, address: int, stream: Stream) -> None:
    """Upload to packed device memory. Returns once `source` may be overwritten."""
    with stream.context:
        if source.nbytes <= INLINE_BYTES:
            # A private copy is surely pageable, and the driver has read such memory when it returns.
            check(cu.cuMemcpyHtoDAsync(address, source.tobytes(), source.nbytes, stream.raw))
        else:
            _move_packed(source, address, stream, to_device=True)


def receive_packed(address: int, target: np.ndarray, stream: Stream) -> None:
    """Download packed device memory. Returns once `target` is complete."""
    with stream.context:
        if target.nbytes <= INLINE_BYTES:
            staging.receive_small(address, target.shape, target.dtype, target, stream)
        else:
            _move_packed(target, address, stream, to_device=False)


def _move_packed(array: np.ndarray, address: int, stream: Stream, to_device: bool) -> None:
    if array.nbytes <= DRIVER_BYTES and _by_driver(array, address, stream, to_device):
        return
    if starts_pinned(array):
        host = region_of(array)
        ends = (host, host.packed_at(address)) if to_device else (host.packed_at(address), host)
        if _direct(*ends, host, stream):
            return
    array = as_bytes(array)
    workers = staging.request_workers(array)
    if not workers and array.nbytes < PARALLEL_BYTES and _by_driver(array, address, stream, to_device):
        return
    if to_device:
        staging.send(array, address, workers, stream)
    else:
        staging.receive(address, array, workers, stream)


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


def send(source: np.ndarray, target: Region, stream: Stream) -> None:
    """Upload to device memory of any layout."""
    if not is_packed(*target[1:]):
        source, target = in_device_order(source, target)
    if is_packed(*target[1:]):
        return send_packed(source, target.address, stream)
    host = region_of(source)
    if not _direct(host, target, host, stream):
        block = allocate(target.nbytes, "device", stream)
        send_packed(source, block.address, stream)
        with stream.context:
            enqueue(plan(target.packed_at(block.address), target), stream)


def receive(source: Region, target: np.ndarray, stream: Stream) -> None:
    """Download device memory of any layout."""
    if not is_packed(*source[1:]):
        target, source = in_device_order(target, source)
    if is_packed(*source[1:]):
        return receive_packed(source.address, target, stream)
    host = region_of(target)
    if not _direct(source, host, host, stream):
        block = allocate(source.nbytes, "device", stream)
        with stream.context:
            enqueue(plan(source, source.packed_at(block.address)), stream)
        receive_packed(block.address, target, stream)


def in_device_order(host: np.ndarray, device: Region) -> tuple[np.ndarray, Region]:
    """Both ends flipped and transposed alike, so that the device's strides are positive and fall."""
    axes = list(zip(device.shape, device.strides, strict=True))
    order = sorted(range(len(axes)), key=lambda axis: -abs(device.strides[axis]))
    flips: Any = (*(slice(None, None, -1 if stride < 0 else 1) for stride in device.strides), ...)
    shape = tuple(device.shape[axis] for axis in order)
    strides = tuple(abs(device.strides[axis]) for axis in order)
    return host[flips].transpose(order), Region(device.span()[0], shape, strides, device.itemsize)


def _direct(source: Region, target: Region, host: Region, stream: Stream) -> bool:
    """If the host end is pinned, and one call can do it, copy without staging and wait."""
    span = host.span()
    with stream.context:
        if not is_pinned(*span):
            return False
        hold = PinnedRange(*span)  # a finishing transfer must not unpin the range under this copy
        copy = plan(source, target)
        simple = all(WIDE_ROW <= copy.width <= axis.source for axis in copy.axes) and len(copy.axes) <= 1
        if not simple or not is_pinned(*span):
            return False
        enqueue(copy, stream)
        check(cu.cuStreamSynchronize(stream.raw))
    hold.release()
    return True
