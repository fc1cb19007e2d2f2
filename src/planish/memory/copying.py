"""The copy between any two kinds, and uploads and downloads built on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from planish.memory import routes
from planish.memory.array import Array, allocate_array
from planish.memory.creation import asarray
from planish.memory.driver import cu
from planish.memory.errors import check
from planish.memory.host import copy_on_host
from planish.memory.pools import allocate
from planish.memory.streams import Stream, as_stream
from planish.memory.strided import copy_on_device


def upload(array: Any, kind: str = "device", *, device: int | None = None, stream: Any = None) -> Array:
    """A contiguous copy of `array` in memory of this kind. Returns once `array` may be overwritten."""
    if type(array) is np.ndarray and kind == "device":
        target = allocate_array(array.shape, array.dtype, kind, device, stream, allocate)
        if target.nbytes:
            routes.send_packed(array, target.address, target.stream)
        return target
    source = as_source(array)
    if stream is None and device is None and source.kind == "device":
        device = source.device
    target = allocate_array(source.shape, source.dtype, kind, device, stream, allocate)
    _copy(source, target, None, foreign=source is not array)
    return target


def download(source: Array, out: Any, stream: Any) -> np.ndarray:
    if out is None:
        out = np.empty(source.shape, source.dtype)
    target = as_download_target(out)
    _copy(source, target, stream, foreign=False)
    return out if isinstance(out, np.ndarray) else target._on_host()


def copy(source: Any, target: Any, *, stream: Any = None) -> None:
    """Copy between arrays of one shape and dtype, of any kinds, libraries and strides. They may overlap.

    Returns once a host source may be overwritten and a host target is complete. Within a device
    it does not block. It runs on `stream`, or on that of the device array (the target's, if both are),
    after earlier work on both arrays and before later work on them.
    """
    ends = as_source(source, stream), _as_array(target, stream)
    foreign = any(
        end.kind == "device" and end is not given for end, given in zip(ends, (source, target), strict=True)
    )
    _copy(*ends, stream, foreign)


def _copy(source: Array, target: Array, given: Any, foreign: bool) -> None:
    check_ends(source, target)
    if not target.nbytes:
        return
    if source.kind != "device" and target.kind != "device":
        if given is not None and (source.stream or target.stream):
            as_stream(given).synchronize()
        return copy_on_host(source._on_host(), target._on_host())
    if source.kind == target.kind and source.device != target.device:
        return _copy(asarray(source.download()), target, given, foreign)
    stream = stream_between(source, target, given)
    with ordered(stream, source, target):
        if source.kind != "device":
            _send(source, target, stream)
        elif target.kind != "device":
            _receive(source, target, stream)
        else:
            within_device(source, target, stream)
    if foreign and given is None and "device" in (source.kind, target.kind):
        stream.precede_device()  # the other library's next step may be on any stream


def _send(source: Array, target: Array, stream: Stream) -> None:
    if source.kind == "pinned" and source.contiguous and target.contiguous:
        return _straight(source, target, stream)
    if target.contiguous:
        return routes.send_packed(source._on_host(), target.address, stream)
    routes.send(source._on_host(), target._region(), stream)


def _receive(source: Array, target: Array, stream: Stream) -> None:
    if target.kind == "pinned" and source.contiguous and target.contiguous:
        return _straight(source, target, stream)
    if source.contiguous:
        return routes.receive_packed(source.address, target._on_host(), stream)
    routes.receive(source._region(), target._on_host(), stream)


def _straight(source: Array, target: Array, stream: Stream) -> None:
    with stream.context:
        result = cu.cuMemcpyAsync(target.address, source.address, target.nbytes, stream.raw)
        check(result, "cuMemcpyAsync")
        check(cu.cuStreamSynchronize(stream.raw))


def within_device(source: Array, target: Array, stream: Stream) -> None:
    with stream.context:
        if source.contiguous and target.contiguous and abs(source.address - target.address) >= target.nbytes:
            check(cu.cuMemcpyDtoDAsync(target.address, source.address, target.nbytes, stream.raw))
        else:
            copy_on_device(source._region(), target._region(), stream)


def _as_array(obj: Any, stream: Any) -> Array:
    return obj if isinstance(obj, Array) else asarray(obj, stream=stream)


def as_source(obj: Any, stream: Any = None) -> Array:
    """An Array to read from. Unlike a target, it may be made from lists and numbers."""
    if isinstance(obj, list | tuple | range | int | float | complex):
        obj = np.asarray(obj)
    return _as_array(obj, stream)


def as_download_target(out: Any) -> Array:
    target = _as_array(out, None)
    if target.kind == "device":
        raise TypeError("out must be in host memory; use memory.copy between device arrays")
    return target


def check_ends(source: Array, target: Array) -> None:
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


@contextmanager
def ordered(stream: Stream, source: Array, target: Array) -> Iterator[None]:
    """Splice the work queued on `stream` into the streams of both arrays."""
    others = {source.stream, target.stream} - {None, stream}
    for other in others:
        stream.wait(other)
    try:
        yield
    finally:
        for other in others:
            other.wait(stream)
