"""The typed, shaped view of memory of any kind."""

import math
from typing import Any

import numpy as np

from planish.memory.allocation.blocks import COUNTING, Block, Closing, Lease
from planish.memory.allocation.layout import Shape, as_dtype, fit_shape, select
from planish.memory.allocation.pools import stream_for
from planish.memory.allocation.views import View
from planish.memory.cuda.streams import as_stream
from planish.memory.interop import dlpack
from planish.memory.transfer import asynchronous, copying, strided

_CLOSED = Block(0, None)
_CLOSED.closed = "the array is closed"


class Array(View, Closing):
    """Items of one dtype in `device`, `pinned` or `host` memory. Views share it and keep it alive.

    All work on an array is ordered on its `stream` (None for the host kind): queue your own kernels
    there, and downloads, copies, exports and the free will follow them. Make one with `empty`,
    `upload`, `asarray`, `wrap`, a `Buffer`, a `Pool` or an `Arena`. Attributes are for reading only.
    """

    __slots__ = ()

    def __init__(self) -> None:
        raise TypeError("make an Array with memory.empty, memory.upload, memory.asarray or memory.wrap")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def closed(self) -> bool:
        return self._block is _CLOSED or (self._block.closed is not None and self.kind != COUNTING)

    @property
    def T(self) -> "Array":
        """A view with the axes in reverse order."""
        return self._view(0, self.shape[::-1], self.strides[::-1], self.dtype)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array without axes has no length")
        return self.shape[0]

    def __getitem__(self, key: Any) -> "Array":
        """A view, as in NumPy's basic indexing. One item is an array without axes."""
        shape = self.shape
        if type(key) is slice and key.step is None and self._strides is None and shape and self.nbytes:
            start, stop, _ = key.indices(shape[0])
            shape, row = (max(stop - start, 0), *shape[1:]), self.nbytes // shape[0]
            return self._view(start * row, shape, None, self.dtype)
        return self._view(*select(shape, self.strides, key), self.dtype)

    def reshape(self, *shape: Any) -> "Array":
        """A view of a contiguous array in another shape. One length may be -1."""
        lengths = fit_shape(shape[0] if len(shape) == 1 else shape, self.size)
        if self._strides and lengths != self.shape:
            raise ValueError("only a contiguous array can be reshaped; call copy() first")
        return self._view(0, lengths, self._strides, self.dtype)

    def view(self, dtype: Any) -> "Array":
        """The same bytes as another dtype. With another item size the last axis changes its length."""
        dtype = as_dtype(dtype)
        if dtype.itemsize == self.itemsize:
            return self._view(0, self.shape, self._strides, dtype)
        if not self.shape or (self._strides and self.shape[-1] > 1 and self._strides[-1] != self.itemsize):
            raise ValueError(f"a view as {dtype} needs a last axis without gaps; call copy() or reshape()")
        length, left = divmod(self.shape[-1] * self.itemsize, dtype.itemsize)
        if left:
            raise ValueError(
                f"the last axis holds {self.shape[-1] * self.itemsize} bytes, "
                f"which is no whole number of {dtype} items; slice it first"
            )
        return self._view(0, (*self.shape[:-1], length), (*self.strides[:-1], dtype.itemsize), dtype)

    def fill(self, value: Any) -> None:
        """Set every item. On a device this is queued on the array's stream, and does not block."""
        item = np.zeros((), self.dtype)
        try:
            item[()] = value
        except OverflowError as error:
            raise ValueError(f"{value!r} does not fit the array's dtype, {self.dtype}") from error
        if self.kind == COUNTING:
            return
        self._check_target()
        if self.kind != "device":
            self._on_host()[...] = item
        elif self.nbytes:
            with self.stream.context:
                if self._strides:
                    strided.fill(self._region(), item.tobytes(), self.stream)
                else:
                    strided.fill_packed(self.address, self.size, item.tobytes(), self.stream)

    download = copying.download
    download_async = asynchronous.download_async

    def copy(self, kind: str | None = None, *, device: int | None = None, stream: Any = None) -> "Array":
        """A contiguous copy, by default of the same kind, on the same device and stream."""
        if stream is None and device in (None, self.device):
            stream = self.stream
        kind = kind or self.kind
        target = Array._allocate(self.shape, self.dtype, kind, stream_for(kind, device, stream))
        copying.copy_views(self, target)
        return target

    def close(self) -> None:
        """Let go of the memory. It is freed once no view, export or transfer needs it."""
        self._block = _CLOSED
        self.address = 0

    def __repr__(self) -> str:
        place = self.kind if self.stream is None else f"{self.kind}, device={self.device}"
        return f"Array(shape={self.shape}, dtype={self.dtype}, {place}{', closed' * self.closed})"

    def __reduce__(self) -> Any:
        raise TypeError("an Array cannot be pickled or copied this way; call download() or copy()")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self.kind == "device":
            raise TypeError("NumPy cannot view device memory; call download()")
        return np.array(self._on_host(export=True), dtype, copy=copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.kind != "device":
            raise AttributeError(f"a {self.kind} array has no CUDA array interface; NumPy can view it")
        # The consumer holds on to this very object, so the lease has to outlast `close`.
        self._lease = self._export()
        if not (self.stream.capturing() or self.stream.done()):
            self.stream.precede_device()  # a consumer is free to ignore the stream that is named below
        return {
            "version": 3,
            "shape": self.shape,
            "strides": self._strides,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "data": (self.address if self.nbytes else 0, self.readonly),
            "stream": self.stream.handle,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return (dlpack.CUDA, self.stream.device) if self.kind == "device" else (dlpack.CPU, 0)

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        if self.kind != "device":
            host = self._on_host(export=True)
            return host.__dlpack__(max_version=max_version, dl_device=dl_device, copy=copy)
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if copy is False or dl_device[0] != dlpack.CPU:
                raise BufferError(f"the array is on device {self.device}; move it with copy() or download()")
            return self.download().__dlpack__(max_version=max_version)
        array = self.copy() if copy else self
        capsule = array._numpy(array._export()).__dlpack__(max_version=max_version)
        if stream != -1:
            as_stream(stream, self.device).wait(self.stream)
        return dlpack.move_to_device(capsule, self.stream.device, array.address if self.nbytes else 0)

    def _export(self) -> Lease:
        block = self._open()
        if self.nbytes and any(step % self.dtype.alignment for step in (self.address, *self.strides)):
            raise BufferError(f"a kernel cannot read {self.dtype} items that are misaligned; export a copy()")
        block.export()
        return Lease(block)

    def _view(self, offset: int, shape: Shape, strides: Shape | None, dtype: np.dtype) -> "Array":
        address = self.address and self.address + offset
        block = self._block if self.kind == COUNTING else self._open()
        return Array._of(block, address, shape, strides, dtype, self.stream, self.readonly)
