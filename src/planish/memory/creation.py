"""New arrays, and views of memory that belongs to someone else."""

import math
import sys
from typing import Any

import numpy as np

from planish.memory.allocation.blocks import Block, ForeignBlock
from planish.memory.allocation.layout import (
    Region,
    as_alignment,
    as_count,
    as_dtype,
    as_shape,
    packed_strides,
    region_of,
    round_up,
)
from planish.memory.allocation.pools import Pool, allocate, device_pools, stream_for
from planish.memory.allocation.pools import pool as default_pool
from planish.memory.array import Array, view_of
from planish.memory.cuda.driver import cu, device_count
from planish.memory.cuda.errors import check
from planish.memory.cuda.streams import Stream, as_stream, default_streams
from planish.memory.interop import dlpack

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
    return view_of(block, round_up(block.address, alignment), shape, (pitch, dtype.itemsize), dtype, stream)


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
    shape, dtype = as_shape(shape), as_dtype(dtype)
    strides = packed_strides(shape, dtype.itemsize) if strides is None else tuple(map(int, strides))
    if len(strides) != len(shape):
        raise ValueError(f"strides {strides} must have one entry for each axis of shape {shape}")
    region = Region(as_count("address", address), shape, strides, dtype.itemsize)
    if not address and region.nbytes:
        raise ValueError(f"address is null, but shape {shape} is not empty")
    if kind == "device" and device is None and region.nbytes:
        device = _device_of(region.address)
    return _foreign(dlpack.Described(region, dtype, readonly), owner, kind, stream_for(kind, device, stream))


def asarray(obj: Any, *, stream: Any = None) -> Array:
    """A view, never a copy, of an array of NumPy, CuPy, PyTorch, JAX or Numba, or of any Python buffer.

    Work that the producer has queued comes before later work on the view's stream.
    """
    if isinstance(obj, Array):
        return _on_stream(obj, stream)
    if not isinstance(obj, np.ndarray) and (view := device_view(obj, stream)) is not None:
        return view
    host = host_view(obj)
    described = dlpack.Described(region_of(host), host.dtype, not host.flags.writeable)
    return _foreign(described, host, "host", None)


def host_view(obj: Any) -> np.ndarray:
    """NumPy's view of an object in host memory."""
    if type(obj) is not np.ndarray:
        masked = getattr(sys.modules.get("numpy.ma"), "MaskedArray", None)
        if masked and isinstance(obj, masked) and np.count_nonzero(obj.mask):
            raise TypeError("a masked array would lose its mask; pass its filled() or its data")
        if isinstance(obj, np.ndarray):
            obj = np.asarray(obj)
        elif isinstance(obj, np.generic):
            obj = np.asarray(obj).view()
            obj.flags.writeable = False  # it may be a copy, and a write to that would be lost
        elif hasattr(obj, "__dlpack__"):
            obj = np.from_dlpack(obj)
        else:
            try:
                obj = np.asarray(obj if hasattr(obj, "__array_interface__") else memoryview(obj))
            except TypeError:
                name = type(obj).__name__
                raise TypeError(f"a {name} has no memory to view; convert it with numpy.asarray") from None
    as_dtype(obj.dtype)
    return obj


def device_view(obj: Any, stream: Any) -> Array | None:
    """A view of another library's device array, or None if `obj` is not one."""
    if hasattr(obj, "__dlpack_device__"):
        place, device = obj.__dlpack_device__()
        if place not in (dlpack.CUDA, dlpack.CUDA_MANAGED):
            return None
        # CuPy can hold items that DLPack cannot describe, and its other interface names the stream too.
        if not hasattr(obj, "__cuda_array_interface__") or not type(obj).__module__.startswith("cupy"):
            return _from_dlpack(obj, as_stream(stream, device))
    if hasattr(obj, "__cuda_array_interface__"):
        return _from_interface(obj, stream)
    return None


def _from_dlpack(obj: Any, stream: Stream) -> Array:
    try:
        capsule = obj.__dlpack__(stream=stream.handle, max_version=(1, 0))
    except TypeError:  # the protocol's own way to tell a producer from before version 1
        capsule = obj.__dlpack__(stream=stream.handle)
    described = dlpack.describe(capsule)
    # JAX arrays are immutable, but their capsules do not say so.
    if isinstance(obj, getattr(sys.modules.get("jax"), "Array", ())):
        described = described._replace(readonly=True)
    return _foreign(described, capsule, "device", stream)


def _from_interface(obj: Any, stream: Any) -> Array:
    interface = obj.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise TypeError("a masked array would lose its mask; pass its data")
    dtype = getattr(obj, "dtype", None)
    if not isinstance(dtype, np.dtype):
        dtype = np.dtype(interface["typestr"])
        if dtype.kind == "V" and "descr" in interface:
            dtype = np.lib.format.descr_to_dtype(interface["descr"])
    address, readonly = interface["data"]
    shape, strides = interface["shape"], interface.get("strides")
    array = wrap(address or 0, shape, dtype, strides=strides, owner=obj, readonly=readonly, stream=stream)
    if interface.get("stream") is not None:
        array.stream.wait(as_stream(interface["stream"], array.device))
    return array


def _foreign(described: dlpack.Described, owner: object, kind: str, stream: Stream | None) -> Array:
    (address, shape, strides, _), dtype, readonly = described
    block = ForeignBlock(address, owner, kind, stream) if stream else Block(address, owner)
    # Where items share memory, as in a broadcast, a write has no one meaning.
    repeats = any(stride == 0 and length > 1 for length, stride in zip(shape, strides, strict=True))
    return view_of(block, address, shape, strides, dtype, stream, readonly or (repeats and 0 not in shape))


def _on_stream(array: Array, stream: Any) -> Array:
    block = array._open()
    if stream is None or array.stream is None:
        return array
    stream = as_stream(stream, array.device)
    if stream is array.stream:
        return array
    stream.wait(array.stream)
    block.share_with(stream)
    return view_of(block, array.address, array.shape, array._strides, array.dtype, stream, array.readonly)


def _device_of(address: int) -> int:
    device_count()
    result = cu.cuPointerGetAttribute(cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address)
    if result[0] == cu.CUresult.CUDA_ERROR_INVALID_VALUE:
        raise ValueError(f"address {address:#x} is not device memory; for host memory pass kind='host'")
    return int(check(result, "cuPointerGetAttribute"))
