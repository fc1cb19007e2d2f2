"""Safe CUDA buffers and arrays that move data at the speed of the link.

Memory is of three kinds: "device", "pinned" and "host". The last needs no GPU and no CUDA package.
"""

from planish.memory.array import Array
from planish.memory.copying import copy, upload
from planish.memory.creation import asarray, empty, empty_pitched, wrap
from planish.memory.driver import cuda_available, device_count
from planish.memory.errors import CudaError, OutOfMemoryError, check
from planish.memory.pools import Pool, free_bytes, pool
from planish.memory.staging import staging_bytes
from planish.memory.streams import Stream, as_stream

__all__ = [
    "Array",
    "CudaError",
    "OutOfMemoryError",
    "Pool",
    "Stream",
    "as_stream",
    "asarray",
    "check",
    "copy",
    "cuda_available",
    "device_count",
    "empty",
    "empty_pitched",
    "free_bytes",
    "pool",
    "staging_bytes",
    "upload",
    "wrap",
]
