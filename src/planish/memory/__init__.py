"""Safe CUDA buffers and arrays that move data at the speed of the link.

Memory is of three kinds: "device", "pinned" and "host". The last needs no GPU and no CUDA package.
"""

from planish.memory.arena import Arena
from planish.memory.array import Array
from planish.memory.batch import download_many, upload_many
from planish.memory.buffer import Buffer
from planish.memory.copying import copy, upload
from planish.memory.creation import asarray, empty, empty_pitched, wrap
from planish.memory.driver import cuda_available, device_count
from planish.memory.errors import CudaError, OutOfMemoryError, check
from planish.memory.lanes import staging_bytes
from planish.memory.pools import Pool, free_bytes, pool
from planish.memory.streams import Stream, as_stream
from planish.memory.transfer import Pin, Transfer, copy_async, upload_async

__all__ = [
    "Arena",
    "Array",
    "Buffer",
    "CudaError",
    "OutOfMemoryError",
    "Pin",
    "Pool",
    "Stream",
    "Transfer",
    "as_stream",
    "asarray",
    "check",
    "copy",
    "copy_async",
    "cuda_available",
    "device_count",
    "download_many",
    "empty",
    "empty_pitched",
    "free_bytes",
    "pool",
    "staging_bytes",
    "upload",
    "upload_async",
    "upload_many",
    "wrap",
]
