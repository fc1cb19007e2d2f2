"""The copy between any two kinds, and the download built on it."""

from typing import Any

import numpy as np

from planish.memory.allocation.blocks import COUNTING
from planish.memory.allocation.pages import new_array
from planish.memory.allocation.views import View
from planish.memory.cuda.driver import cu
from planish.memory.cuda.errors import check
from planish.memory.cuda.streams import Stream, as_stream
from planish.memory.interop.foreign import as_download_target, as_source, as_view, is_foreign
from planish.memory.transfer import routes, staging
from planish.memory.transfer.host import copy_on_host
from planish.memory.transfer.strided import copy_on_device


def download(source: View, out: Any = None, *, stream: Any = None) -> np.ndarray:
    """The finished values, in a new NumPy array or in `out`, which may have any strides."""
    if source._block.closed:
        source._open()
    packed = stream is None and source.kind == "device" and source._strides is None and source.nbytes
    if out is None:
        if packed and source.nbytes <= routes.DRIVER_BYTES:
            with source.stream.context:
                return staging.receive_small(source.address, source.shape, source.dtype, None, source.stream)
        out = new_array(source.shape, source.dtype)
        if source.kind == "host":
            copy_on_host(source._on_host(), out)
            return out
    plain = packed and type(out) is np.ndarray and out.flags.carray
    if plain and out.shape == source.shape and out.dtype == source.dtype:
        routes.receive_packed(out, source.address, source.stream)
        return out
    target = as_download_target(out)
    copy_views(source, target, stream)
    return out if isinstance(out, np.ndarray) else target._on_host(export=True)


def copy(source: Any, target: Any, *, stream: Any = None) -> None:
    """Copy between arrays of one shape and dtype, of any kinds, libraries and strides. They may overlap.

    Returns once a host source may be overwritten and a host target is complete. Within a device
    it does not block. It runs on `stream`, or on that of the device array (the target's, if both are),
    after earlier work on both arrays and before later work on them.
    """
    if isinstance(source, View) and isinstance(target, View):
        check_ends(source, target)
        own = source.stream  # on one stream there is nothing to order
        if not (stream is None and own is target.stream and copy_pinned(source, target, own, True)):
            copy_views(source, target, stream)
        return
    # NumPy to or from a contiguous device array, as a whole, is common enough to skip the wrapping.
    if type(target) is np.ndarray and isinstance(source, View) and source.kind == "device":
        download(source, target, stream=stream)
        return
    whole = stream is None and isinstance(target, View) and target.kind == "device" and target.contiguous
    plain = whole and target.nbytes and type(source) is np.ndarray
    if plain and source.shape == target.shape and source.dtype == target.dtype:
        target._check_target()
        return routes.send_packed(source, target.address, target.stream)
    ends = as_source(source, stream), as_view(target, stream)
    copy_views(*ends, stream, is_foreign(ends[0], source) or is_foreign(ends[1], target))


def copy_views(source: View, target: View, given: Any = None, foreign: bool = False) -> None:
    """The general case of `copy`, on the stream `given` if there is one."""
    check_ends(source, target)
    if not target.nbytes or target.kind == COUNTING:
        return
    if source.kind != "device" and target.kind != "device":
        if given is not None and (source.stream or target.stream):
            as_stream(given).synchronize()
        return copy_on_host(source._on_host(), target._on_host())
    if source.kind == target.kind and source.device != target.device:
        return copy_views(as_view(download(source), None), target, given, foreign)
    stream = stream_between(source, target, given)
    if source.stream is target.stream is stream:
        _move(source, target, stream)
    else:
        with Ordered(stream, source, target):
            _move(source, target, stream)
    if foreign and given is None:
        stream.precede_device()


def _move(source: View, target: View, stream: Stream) -> None:
    if source.kind == target.kind:
        within_device(source, target, stream)
    elif not copy_pinned(source, target, stream, wait=True):
        host, device = (target, source) if source.kind == "device" else (source, target)
        routes.move(host._on_host(), device._region(), stream, to_device=device is target)


def copy_pinned(source: View, target: View, stream: Stream, wait: bool) -> bool:
    """Queue the copy if it is one run of bytes between pinned and device memory."""
    if source.kind == "pinned" and target.kind == "device":
        host, call = source, cu.cuMemcpyHtoDAsync
    elif source.kind == "device" and target.kind == "pinned":
        host, call = target, cu.cuMemcpyDtoHAsync
    else:
        return False
    if source._strides or target._strides or not host._block.one_registration or not host.nbytes:
        return False
    # A copy of a megabyte feels every microsecond, and to enter the context takes one.
    if cu.cuCtxGetCurrent()[1] != stream.context.handle:
        with stream.context:
            return copy_pinned(source, target, stream, wait)
    result = call(target.address, source.address, host.nbytes, stream.raw)
    if wait and not result[0]:
        result = cu.cuStreamSynchronize(stream.raw)
    if result[0]:
        check(result, call.__name__)
    return True


def within_device(source: View, target: View, stream: Stream) -> None:
    with stream.context:
        if source.contiguous and target.contiguous and abs(source.address - target.address) >= target.nbytes:
            check(cu.cuMemcpyDtoDAsync(target.address, source.address, target.nbytes, stream.raw))
        else:
            copy_on_device(source._region(), target._region(), stream)


def check_ends(source: View, target: View) -> None:
    unusable = source._block.closed or target._block.closed or target.readonly
    if unusable and not source.kind == target.kind == COUNTING:
        source._open()
        target._check_target()
    if source.shape != target.shape:
        raise ValueError(
            f"the source has shape {source.shape} but the target {target.shape}; slice or reshape one of them"
        )
    if source.dtype != target.dtype:
        raise TypeError(
            f"the source has dtype {source.dtype} but the target {target.dtype}; "
            "a copy converts nothing, so use astype or view"
        )


def stream_between(source: View, target: View, given: Any) -> Stream:
    own = target.stream if target.kind == "device" else source.stream
    return own if given is None else as_stream(given, own.device)


class Ordered:
    """Splices the work that a `with` block queues on `stream` into the streams of both arrays."""

    __slots__ = ("others", "stream")

    def __init__(self, stream: Stream, source: View, target: View) -> None:
        self.stream = stream
        self.others = {source.stream, target.stream} - {None, stream}

    def __enter__(self) -> None:
        for other in self.others:
            self.stream.wait(other)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        for other in self.others:
            other.wait(self.stream)
