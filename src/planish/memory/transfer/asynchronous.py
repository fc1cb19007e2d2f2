"""Asynchronous transfers. They borrow the host array, and never wait for the device.

To unpin an array, the driver waits for the running kernels and holds up every CUDA call in the process
meanwhile. So an upload pins its source only if that is very large, and a pin lasts until `wait` or a drop.
"""

from bisect import bisect_right
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from planish.memory.allocation.blocks import Lease
from planish.memory.allocation.deferred_free import defer_free, free_now
from planish.memory.allocation.pools import GRANULARITY, allocate, pool
from planish.memory.allocation.views import View
from planish.memory.cuda.driver import cu
from planish.memory.cuda.errors import CudaError
from planish.memory.cuda.streams import Event, Stream
from planish.memory.interop.foreign import as_download_target, as_source, as_view, is_foreign
from planish.memory.transfer import copying
from planish.memory.transfer.host import copy_on_host
from planish.memory.transfer.pinning import PinnedRange, is_pinned, pin_view
from planish.memory.transfer.routes import in_device_order
from planish.memory.transfer.strided import Axis, Plan, count_calls, enqueue, plan

MAX_POLL_SECONDS = 0.002  # between two polls of an awaited transfer
MAX_COPIED_BYTES = 256 << 20  # up to here, to copy a source takes about as long as to pin it
MAX_CALLS = 64  # for one borrowed upload; the driver's queue is short, and blocks its caller when full


class Transfer:
    """A copy under way. It keeps both ends alive until it is over, even if it is dropped.

    Until then, leave a host source unchanged and a host target unread. `wait()`, or `await`, gives the
    result. A device `target` can be used at once on its own stream; for a download it is None.
    """

    def __init__(
        self, result: Any, stream: Stream | None = None, held: object = None, hold: PinnedRange | None = None
    ) -> None:
        self._result = result
        self.target: Any = result if isinstance(result, View) and result.kind == "device" else None
        self.stream = stream
        self._event: Event | None = None
        # A deferred free holds both ends while the copy runs, so a drop finalises nothing, even in a cycle.
        self._hold = hold
        if stream:
            self._event = stream.record()
            defer_free(self._event, (hold, held))

    def done(self) -> bool:
        """Whether the copy is over. Does not block."""
        event = self._event
        if event:
            if not event.done():
                return False
            free_now(event)
        return True

    def wait(self) -> Any:
        """Block until the copy is over, and return its target."""
        event = self._event
        if event:
            event.wait()
            self._event = self._hold = None
            free_now(event)
        return self._result

    def __del__(self, cu: Any = cu) -> None:
        if self._event and self._hold and cu.usable:
            defer_free(self._event, self._hold)

    def __await__(self) -> Generator[Any, None, Any]:
        import asyncio

        delay = MAX_POLL_SECONDS / 64
        while not self.done():
            yield from asyncio.sleep(delay).__await__()
            delay = min(2 * delay, MAX_POLL_SECONDS)
        return self._result


def copy_async(source: Any, target: Any, *, stream: Any = None) -> Transfer:
    """Start what `copy` does, and return at once. From host to host the copy is made on the spot."""
    ends = as_source(source, stream), as_view(target, stream)
    transfer = _start(*ends, stream, target)
    if stream is None and transfer.stream and (is_foreign(ends[0], source) or is_foreign(ends[1], target)):
        transfer.stream.precede_device()
    return transfer


def download_async(source: View, out: Any = None, *, stream: Any = None) -> Transfer:
    """Start a download and return at once. The transfer's `wait` gives the NumPy array."""
    source._open()
    if source.kind != "device":
        return Transfer(copying.download(source, out, stream=stream))
    if out is None:
        target = View._allocate(source.shape, source.dtype, "pinned", source.stream)
    else:
        target = as_download_target(out)
    if not isinstance(out, np.ndarray):
        target._open().export()
        out = target._numpy(Lease(target._block))
    return _start(source, target, stream, out)


def _start(source: View, target: View, given: Any, result: Any) -> Transfer:
    copying.check_ends(source, target)
    if not target.nbytes or "device" not in (source.kind, target.kind):
        copying.copy_views(source, target, given)
        return Transfer(result)
    if source.kind == target.kind and source.device != target.device:
        between = View._allocate(source.shape, source.dtype, "pinned", source.stream)
        _start(source, between, None, None)
        source = between
    stream = copying.stream_between(source, target, given)
    held: list[object] = [source._block, target._block]
    hold = _pinned_in_place(source, target, stream) if source.kind == "host" else None
    if source.kind == "host" and hold is None:
        source, target = _with_pinned_copy(source, target, stream)
        held.append(source._block)
    with copying.Ordered(stream, source, target):
        if source.kind == target.kind:
            copying.within_device(source, target, stream)
        elif not copying.copy_pinned(source, target, stream, wait=False):
            host = target if source.kind == "device" else source
            held.append(Lease(host._block))
            hold = hold or pin_view(host, stream)
            whole = plan(source._region(), target._region())
            with stream.context:
                for part in _split(whole, hold.boundaries(), host is target):
                    enqueue(part, stream)
        return Transfer(result, stream, held, hold)


def _pinned_in_place(source: View, target: View, stream: Stream) -> PinnedRange | None:
    """Pin a source that suits the driver, if it is pinned already or there is no room for a copy."""
    with stream.context:
        wanted = source.nbytes > MAX_COPIED_BYTES or is_pinned(*source._region().span())
    pinned = pool("pinned", stream.device)
    if pinned.limit is not None:  # near its limit, a pool waits for the device
        used, cached, _, _ = pinned.statistics()
        wanted |= used + cached + max(2 * source.nbytes, GRANULARITY) > pinned.limit
    if wanted and count_calls(plan(source._region(), target._region())) <= MAX_CALLS:
        with suppress(CudaError):  # as for a file that is mapped for writing
            return pin_view(source, stream)
    return None


def _with_pinned_copy(source: View, target: View, stream: Stream) -> tuple[View, View]:
    """New ends for the same upload, with their axes in the order of the target's memory."""
    values, region = in_device_order(source._on_host(), target._region())
    # Few sizes, so that blocks are met again: to free pinned memory stalls the device, too.
    size = 1 << (source.nbytes - 1).bit_length() if source.nbytes <= MAX_COPIED_BYTES else source.nbytes
    block = allocate(size, "pinned", stream)
    packed = View._of(block, block.address, region.shape, None, source.dtype, stream)
    copy_on_host(values, packed._numpy(Lease(block)))
    layout = region.address, region.shape, region.strides, target.dtype
    return packed, View._of(target._block, *layout, target.stream)


def _split(whole: Plan, boundaries: list[int], in_target: bool) -> Iterator[Plan]:
    """Halve a copy until the host end of each part lies within one registration."""
    axes = [*whole.axes, Axis(whole.width, 1, 1)]
    reaches = [(axis.length - 1) * (axis.target if in_target else axis.source) for axis in axes]
    low = (whole.target if in_target else whole.source) + sum(reach for reach in reaches if reach < 0)
    if bisect_right(boundaries, low) == bisect_right(boundaries, low + sum(map(abs, reaches))):
        yield whole
        return
    place = max(range(len(axes)), key=lambda place: abs(reaches[place]))
    axis = axes[place]
    for start, stop in ((0, axis.length // 2), (axis.length // 2, axis.length)):
        axes[place] = axis._replace(length=stop - start)
        source, target = whole.source + start * axis.source, whole.target + start * axis.target
        yield from _split(Plan(source, target, tuple(axes[:-1]), axes[-1].length), boundaries, in_target)
