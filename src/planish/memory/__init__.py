"""Safe CUDA buffers and arrays that move data at the speed of the PCIe link.

Memory is of three kinds: "device", "pinned" and "host". The last needs no GPU and no CUDA package.
"""

from planish.memory.allocation.pools import Pool, free_bytes, pool
from planish.memory.arena import Arena
from planish.memory.array import Array
from planish.memory.buffer import Buffer
from planish.memory.creation import asarray, empty, empty_pitched, upload, upload_async, upload_many, wrap
from planish.memory.cuda.driver import cuda_available, device_count
from planish.memory.cuda.errors import CudaError, OutOfMemoryError, check
from planish.memory.cuda.streams import Stream, as_stream
from planish.memory.pin import Pin
from planish.memory.transfer.asynchronous import Transfer, copy_async
from planish.memory.transfer.batch import download_many
from planish.memory.transfer.copying import copy
from planish.memory.transfer.staging import staging_bytes

__all__ = ["Arena", "Array", "Buffer", "CudaError", "OutOfMemoryError", "Pin", "Pool", "Stream", "Transfer"]
__all__ += ["as_stream", "check", "cuda_available", "device_count", "free_bytes", "pool", "staging_bytes"]
__all__ += ["asarray", "empty", "empty_pitched", "wrap"]
__all__ += ["copy", "copy_async", "download_many", "upload", "upload_async", "upload_many"]
