"""The functions that make arrays: by allocation, by upload, or as views of someone else's memory."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from planish.memory.allocation.layout import as_alignment, as_count, as_dtype, as_region, as_shape, round_up
from planish.memory.allocation.pools import Pool, allocate, device_pools, stream_for
from planish.memory.allocation.pools import pool as default_pool
from planish.memory.array import Array
from planish.memory.cuda.streams import Stream, as_stream, default_streams
from planish.memory.interop import foreign
from planish.memory.transfer import batch, routes
from planish.memory.transfer.asynchronous import Transfer, copy_async
from planish.memory.transfer.copying import copy_views

PITCH_ALIGNMENT = 512  # what the driver's own pitched allocator uses

_new = object.__new__
_dtypes: dict[Any, np.dtype] = {}  # those known to be plain, by the names under which they were asked for


def empty(
    shape: Any,
    dtype: Any,
    *,
    kind: str = "device",
    device: int | None = None,
    stream: Any = None,
    pool: Pool | None = None,
) -> Array:
    """An uninitialised, contiguous array, aligned to 64 bytes on the host and 256 otherwise.

    A `pool` sets the kind and the device.
    """
    # This is the hot path, hence the shortcuts before each general step.
    try:
        dtype = _dtypes[dtype]
    except (KeyError, TypeError):
        given, dtype = dtype, as_dtype(dtype)
        if dtype.isbuiltin == 1 and isinstance(given, type | str | np.dtype):
            _dtypes[given] = dtype
    if type(shape) is int and shape >= 0:
        nbytes, shape = shape * dtype.itemsize, (shape,)
    else:
        nbytes = dtype.itemsize
        for length in shape if type(shape) is tuple else (None,):
            if type(length) is not int or length < 0:
                shape = as_shape(shape)
                nbytes = math.prod(shape) * dtype.itemsize
                break
            nbytes *= length
    array = _new(Array)
    if pool is None and kind == "device":
        if type(stream) is not Stream or device is not None:
            stream = (stream is None and default_streams.get(device)) or as_stream(stream, device)
        pool = device_pools.get(stream.device) or default_pool(kind, stream.device)
        block = pool.allocate(nbytes, stream)
    elif pool is None:
        stream = stream_for(kind, device, stream)
        block = allocate(nbytes, kind, stream)
    else:
        kind, stream = pool.kind, as_stream(stream, pool.device)
        block = pool.allocate(nbytes, stream)
    array._block = block
    array._strides = None
    array.address = block.address
    array.dtype = dtype
    array.kind = kind
    array.nbytes = nbytes
    array.readonly = False
    array.shape = shape
    array.stream = stream
    return array


def empty_pitched(
    shape: Any,
    dtype: Any,
    *,
    pitch: int | None = None,
    alignment: int = PITCH_ALIGNMENT,
    kind: str = "device",
    device: int | None = None,
    stream: Any = None,
) -> Array:
    """An uninitialised 2D array whose rows start at multiples of `alignment`, `pitch` bytes apart.

    The pitch is `strides[0]`. Copies and fills never touch the padding.
    """
    shape, dtype, alignment = as_shape(shape), as_dtype(dtype), as_alignment(alignment)
    pitch = pitch_of(shape, dtype, pitch, alignment)
    stream = stream_for(kind, device, stream)
    block = allocate(shape[0] * pitch + alignment, kind, stream)
    return Array._of(block, round_up(block.address, alignment), shape, (pitch, dtype.itemsize), dtype, stream)


def pitch_of(shape: tuple[int, ...], dtype: np.dtype, pitch: int | None, alignment: int) -> int:
    if len(shape) != 2:
        raise ValueError(f"a pitched array has the shape (rows, columns), not {shape}")
    least = round_up(shape[1] * dtype.itemsize, alignment)
    if pitch is not None and (as_count("pitch", pitch) < least or pitch % alignment):
        raise ValueError(f"pitch must be a multiple of {alignment} bytes, from {least} up, not {pitch}")
    return least if pitch is None else int(pitch)


def wrap(
    address: int,
    shape: Any,
    dtype: Any,
    *,
    strides: Any = None,
    kind: str = "device",
    owner: object = None,
    readonly: bool = False,
    device: int | None = None,
    stream: Any = None,
) -> Array:
    """A view of memory at a raw address. It is never freed here; `owner` is kept while it is in use."""
    dtype = as_dtype(dtype)
    region = as_region(address, shape, dtype, strides)
    if kind == "device" and device is None:
        device = foreign.device_of(region)
    stream = stream_for(kind, device, stream)
    return Array._of(*foreign.fields_of(region, dtype, readonly, owner, kind, stream))


def asarray(obj: Any, *, stream: Any = None) -> Array:
    """A view, never a copy, of an array of NumPy, CuPy, PyTorch, JAX or Numba, or of any Python buffer.

    Work that the producer has queued comes before later work on the view's stream.
    """
    if not isinstance(obj, Array):
        return Array._of(*foreign.describe(obj, stream))
    block = obj._open()
    if stream is None or obj.stream is None:
        return obj
    stream = as_stream(stream, obj.device)
    if stream is obj.stream:
        return obj
    stream.wait(obj.stream)
    block.share_with(stream)
    return Array._of(block, obj.address, obj.shape, obj._strides, obj.dtype, stream, obj.readonly)


def upload(array: Any, kind: str = "device", *, device: int | None = None, stream: Any = None) -> Array:
    """A contiguous copy of `array` in memory of this kind. Returns once `array` may be overwritten."""
    if type(array) is np.ndarray and kind == "device":
        target = empty(array.shape, array.dtype, device=device, stream=stream)
        if target.nbytes:
            routes.send_packed(array, target.address, target.stream)
        return target
    source = foreign.as_source(array)
    if stream is None and device is None and source.kind == "device":
        device = source.device
    target = empty(source.shape, source.dtype, kind=kind, device=device, stream=stream)
    copy_views(source, target, foreign=foreign.is_foreign(source, array))
    return target


def upload_async(array: Any, *, device: int | None = None, stream: Any = None) -> Transfer:
    """Start an upload to a new device array, borrowing `array`: it must not change until the end."""
    source = foreign.as_source(array, stream)
    return copy_async(array, empty(source.shape, source.dtype, device=device, stream=stream))


def upload_many(
    arrays: Iterable[Any], kind: str = "device", *, device: int | None = None, stream: Any = None
) -> list[Array]:
    """`upload` for each array. The small ones share one allocation, which is freed with the last."""
    stream = stream_for(kind, device, stream)
    results: list[Any] = list(arrays)
    packed, total = [], 0
    largest = batch.SMALL_BYTES if kind == "device" else 0
    for place, array in enumerate(results):
        nbytes = array.nbytes if type(array) is np.ndarray else 0
        if 0 < nbytes <= largest and not array.dtype.hasobject:
            packed.append((place, array, total, nbytes))
            total += (nbytes + batch.ALIGNMENT - 1) & -batch.ALIGNMENT
        else:
            results[place] = upload(array, kind, stream=stream)
    if packed:
        block = allocate(total, kind, stream)
        address = block.address
        batch.send(packed, total, address, stream)
        for place, array, offset, _ in packed:
            results[place] = Array._of(block, address + offset, array.shape, None, array.dtype, stream)
    return results
