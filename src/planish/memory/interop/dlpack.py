"""DLPack capsules for device memory. NumPy makes and frees them; only the header is read or set here.

cuda.core's `StridedMemoryView` will not do: it hands read-only memory to a consumer that cannot be told
so, and views a conjugated PyTorch tensor as if it were plain.
"""

import ctypes
from typing import Any

import numpy as np

from planish.memory.allocation.layout import Region, packed_strides

CPU, CUDA, CUDA_MANAGED = 1, 2, 13

_TYPE_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_READ_ONLY = 1


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _open(capsule: Any) -> tuple[_Tensor, int]:
    name = _name_of(capsule)
    if name == b"dltensor":
        return _Tensor.from_address(_pointer_in(capsule, name)), 0
    if name == b"dltensor_versioned":
        managed = _Versioned.from_address(_pointer_in(capsule, name))
        return managed.tensor, managed.flags
    raise BufferError(f"__dlpack__ gave a capsule named {name!r}, not an unused DLPack tensor")


def describe(capsule: Any) -> tuple[Region, np.dtype, bool]:
    """A capsule's region, dtype and read-only flag. It stays unconsumed, and keeps the memory valid."""
    tensor, flags = _open(capsule)
    if tensor.code not in _TYPE_KINDS or tensor.lanes != 1 or tensor.bits % 8:
        raise TypeError(
            f"NumPy has no dtype for DLPack type {tensor.code} of {tensor.bits} bits, such as bfloat16; "
            "convert the array, or view it as integers"
        )
    dtype = np.dtype(f"{_TYPE_KINDS[tensor.code]}{tensor.bits // 8}")
    shape = tuple(tensor.shape[axis] for axis in range(tensor.ndim))
    strides = packed_strides(shape, dtype.itemsize)
    if tensor.strides:
        strides = tuple(tensor.strides[axis] * dtype.itemsize for axis in range(tensor.ndim))
    region = Region((tensor.data or 0) + tensor.byte_offset, shape, strides, dtype.itemsize)
    return region, dtype, bool(flags & _READ_ONLY)


def move_to_device(capsule: Any, device: int, address: int) -> Any:
    """Relabel a capsule that NumPy made for a device address, which it took for a host address."""
    tensor = _open(capsule)[0]
    tensor.device_type, tensor.device_id, tensor.data = CUDA, device, address
    return capsule
