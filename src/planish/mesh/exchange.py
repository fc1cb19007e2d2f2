"""Hand results back as the kind of array that the caller gave."""

from importlib import import_module
from typing import Any

import numpy as np

from planish import memory
from planish.compute import Device
from planish.compute.device import on_gpu
from planish.memory import Array

_LIBRARIES = {"cupy": "cupy", "torch": "torch", "jax": "jax.numpy", "jaxlib": "jax.numpy"}


def type_name(field: Any) -> str:
    """Such as "float32", in any byte order. The array libraries share these names, but no dtype class."""
    return field.dtype.name if isinstance(field.dtype, np.dtype) else str(field.dtype).rpartition(".")[2]


def on_host(values: Any) -> np.ndarray:
    if on_gpu(values) or (hasattr(values, "__dlpack__") and not hasattr(values, "__array__")):
        return memory.asarray(values).download()
    return np.asarray(values)


def like(device: Device, array: Array | np.ndarray, example: Any) -> Any:
    """NumPy for a host `example`; else a device array of the example's library. It may share memory."""
    if not on_gpu(example):
        return array if isinstance(array, np.ndarray) else device.fetch(array)
    if isinstance(array, np.ndarray) or array.kind != "device":
        array = memory.upload(np.asarray(array), device=memory.asarray(example).device)
    library = _LIBRARIES.get(type(example).__module__.partition(".")[0])
    if not library:
        return array
    with array.stream.context:  # CuPy ends by making a primary context current, whichever the thread had
        return import_module(library).from_dlpack(array)
