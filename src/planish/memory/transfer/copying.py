"""The copy between any two kinds, and uploads and downloads built on it."""

from typing import Any

import numpy as np

from planish.memory.allocation.blocks import COUNTING
from planish.memory.array import Array
from planish.memory.creation import asarray, empty
from planish.memory.cuda.driver import cu
from planish.memory.cuda.errors import check
from planish.memory.cuda.streams import Stream, as_stream
from planish.memory.transfer import routes
from planish.memory.transfer.host import copy_on_host
from planish.memory.transfer.strided import copy_on_device


def upload(array: Any, kind: str = "device", *, device: int | None = None, stream: Any = None) -> Array:
    """A contiguous copy of `array` in memory of this kind. Returns once `array` may be overwritten."""
    if type(array) is np.ndarray and kind == "device":
        target = empty(array.shape, array.dtype, device=device, stream=stream)
        if target.nbytes:
            routes.send_packed(array, target.address, target.stream)
        return target
    source = as_source(array)
    if stream is None and device is None and source.kind == "device":
        device = source.device
    target = empty(source.shape, source.dtype, kind=kind, device=device, stream=stream)
    _copy(source, target, None, foreign=is_foreign(source, array))
    return target


def download(source: Array, out: Any, stream: Any) -> np.ndarray:
    if out is None:
        out = np.empty(source.shape, source.dtype)
    target = as_download_target(out)
    _copy(source, target, stream, foreign=False)
    return out if isinstance(out, np.ndarray) else target._on_host(export=True)


def copy(source: Any, target: Any, *, stream: Any = None) -> None:
    """Copy between arrays of one shape and dtype, of any kinds, libraries and strides. They may overlap.

    Returns once a host source may be overwritten and a host target is complete. Within a device
    it does not block. It runs on `stream`, or on that of the device array (the target's, if both are),
    after earlier work on both arrays and before later work on them.
    """
    if type(source) is type(target) is Array:
        check_ends(source, target)
        own = source.stream  # on one stream there is nothing to order
        if not (stream is None and own is target.stream and copy_pinned(source, target, own, True)):
            _copy(source, target, stream, False)
        return
    # NumPy to or from a contiguous device array, as a whole, is common enough to skip the wrapping.
    if type(source) is Array and type(target) is np.ndarray and source.kind == "device":
        source.download(target, stream=stream)
        return
    whole = type(target) is Array and target.kind == "device" and target.contiguous and target.nbytes
    fits = (
        whole and type(source) is np.ndarray and (source.shape, source.dtype) == (target.shape, target.dtype)
    )
    if fits and stream is None:
        target._check_target()
        return routes.send_packed(source, target.address, target.stream)
    ends = as_source(source, stream), as_array(target, stream)
    _copy(*ends, stream, is_foreign(ends[0], source) or is_foreign(ends[1], target))


def is_foreign(view: Array, given: Any) -> bool:
    """Whether `given` is another library's device array, whose next use may be on any stream."""
    return view is not given and view.kind == "device"


def _copy(source: Array, target: Array, given: Any, foreign: bool) -> None:
    check_ends(source, target)
    if not target.nbytes or target.kind == COUNTING:
        return
    if source.kind != "device" and target.kind != "device":
        if given is not None and (source.stream or target.stream):
            as_stream(given).synchronize()
        return copy_on_host(source._on_host(), target._on_host())
    if source.kind == target.kind and source.device != target.device:
        return _copy(asarray(source.download()), target, given, foreign)
    stream = stream_between(source, target, given)
    if source.stream is target.stream is stream:
        _move(source, target, stream)
    else:
        with Ordered(stream, source, target):
            _move(source, target, stream)
    if foreign and given is None:
        stream.precede_device()


def _move(source: Array, target: Array, stream: Stream) -> None:
    if source.kind == target.kind:
        within_device(source, target, stream)
    elif copy_pinned(source, target, stream, wait=True):
        return
    elif source.kind == "device":
        routes.receive(source._region(), target._on_host(), stream)
    else:
        routes.send(source._on_host(), target._region(), stream)


def copy_pinned(source: Array, target: Array, stream: Stream, wait: bool) -> bool:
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


def within_device(source: Array, target: Array, stream: Stream) -> None:
    with stream.context:
        if source.contiguous and target.contiguous and abs(source.address - target.address) >= target.nbytes:
            check(cu.cuMemcpyDtoDAsync(target.address, source.address, target.nbytes, stream.raw))
        else:
            copy_on_device(source._region(), target._region(), stream)


def as_array(obj: Any, stream: Any) -> Array:
    return obj if isinstance(obj, Array) else asarray(obj, stream=stream)


def as_source(obj: Any, stream: Any = None) -> Array:
    """An Array to read from. Unlike a target, it may be made from lists and numbers."""
    if isinstance(obj, list | tuple | range | int | float | complex):
        obj = np.asarray(obj)
    return as_array(obj, stream)


def as_download_target(out: Any) -> Array:
    target = as_array(out, None)
    if target.kind == "device":
        raise TypeError("out must be in host memory; use memory.copy between device arrays")
    return target


def check_ends(source: Array, target: Array) -> None:
    if (source._block.closed or target._block.closed or target.readonly) and not (
        source.kind == target.kind == COUNTING
    ):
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


def stream_between(source: Array, target: Array, given: Any) -> Stream:
    own = target.stream if target.kind == "device" else source.stream
    return own if given is None else as_stream(given, own.device)


class Ordered:
    """Splices the work that a `with` block queues on `stream` into the streams of both arrays."""

    __slots__ = ("others", "stream")

    def __init__(self, stream: Stream, source: Array, target: Array) -> None:
        self.stream = stream
        self.others = {source.stream, target.stream} - {None, stream}

    def __enter__(self) -> None:
        for other in self.others:
            self.stream.wait(other)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        for other in self.others:
            other.wait(self.stream)
