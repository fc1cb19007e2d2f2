"""Untyped, resizable memory. Every size and offset counts bytes."""

import math
from typing import Any, Self

import numpy as np

from planish.memory.allocation.blocks import Closing
from planish.memory.allocation.layout import as_count, as_dtype, as_shape
from planish.memory.allocation.views import View
from planish.memory.array import Array
from planish.memory.creation import empty, upload
from planish.memory.cuda.streams import Stream
from planish.memory.interop.foreign import as_download_target, as_source
from planish.memory.transfer.asynchronous import Transfer, copy_async
from planish.memory.transfer.copying import copy


def _of_bytes(name: str) -> Any:
    return property(lambda self: getattr(self._bytes, name))


class Buffer(Closing):
    """`nbytes` of uninitialised memory, ordered on `stream`.

    The memory is shared with the buffer's views and aliases, and freed with the last of them.
    `reset`, `resize`, `move` and `close` therefore change this buffer alone, and leave those valid.
    """

    def __init__(
        self, nbytes: int = 0, *, kind: str = "device", device: int | None = None, stream: Any = None
    ) -> None:
        self._bytes = empty(as_count("nbytes", nbytes), np.uint8, kind=kind, device=device, stream=stream)

    @classmethod
    def from_host(
        cls, data: Any, *, kind: str = "device", device: int | None = None, stream: Any = None
    ) -> Self:
        """A buffer that holds the bytes of `data`, in C order."""
        buffer = cls(kind=kind, device=device, stream=stream)
        buffer.allocate_from(data)
        return buffer

    @property
    def address(self) -> int:
        """Where the memory starts; 0 when the buffer is empty or closed."""
        return self._bytes.address if self.nbytes else 0

    @property
    def nbytes(self) -> int:
        return 0 if self.closed else self._bytes.nbytes

    kind: str = _of_bytes("kind")
    device: int | None = _of_bytes("device")
    stream: Stream | None = _of_bytes("stream")
    closed: bool = _of_bytes("closed")

    def allocate(self, nbytes: int) -> None:
        """Give an empty buffer uninitialised memory."""
        self._check_empty()
        self.resize(nbytes)

    def allocate_from(self, data: Any) -> None:
        """Give an empty buffer memory that holds the bytes of `data`."""
        self._check_empty()
        self._bytes = upload(data, self.kind, stream=self.stream).reshape(-1).view(np.uint8)

    def resize(self, nbytes: int, *, keep: bool = True) -> None:
        """Change the size, and the address with it. The contents that fit are kept, unless `keep` is false.

        If the new memory cannot be had, the buffer stays as it was.
        """
        old = self._open()
        if as_count("nbytes", nbytes) != old.nbytes:
            new = empty(nbytes, np.uint8, kind=old.kind, stream=old.stream)
            kept = min(old.nbytes, new.nbytes) if keep else 0
            copy(old[:kept], new[:kept])
            self._bytes = new

    def reset(self) -> None:
        """Become empty, ready to allocate again."""
        self.resize(0)

    def move(self, kind: str, *, device: int | None = None, stream: Any = None) -> None:
        """Carry the contents to memory of another kind or device, and let go of the old."""
        self._bytes = self._open().copy(kind, device=device, stream=stream)

    def share(self) -> "Buffer":
        """Another buffer for the same memory."""
        alias = Buffer.__new__(Buffer)
        alias._bytes = self._open()[:]
        return alias

    __copy__ = share

    def view(self, dtype: Any = np.uint8, shape: Any = None, *, offset: int = 0) -> Array:
        """The bytes from `offset` on as an array. Without a shape it holds as many whole items as fit."""
        dtype = as_dtype(dtype)
        if shape is None:
            shape = self._range(offset, None).nbytes // dtype.itemsize
        shape = as_shape(shape)
        return self._range(offset, math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)

    def write(self, data: Any, offset: int = 0, *, stream: Any = None) -> None:
        """Store the bytes of `data`, in C order. Returns once `data` may be overwritten."""
        copy(data, self._like(as_source(data, stream), offset), stream=stream)

    def write_async(self, data: Any, offset: int = 0, *, stream: Any = None) -> Transfer:
        """Start a `write` that borrows `data`: it must not change until the transfer is over."""
        return copy_async(data, self._like(as_source(data, stream), offset), stream=stream)

    def read(
        self, offset: int = 0, nbytes: int | None = None, *, out: Any = None, stream: Any = None
    ) -> np.ndarray:
        """The bytes from `offset` on, as uint8; or as many as fill `out`, which may have any dtype."""
        return self._to_read(offset, nbytes, out).download(out, stream=stream)

    def read_async(
        self, offset: int = 0, nbytes: int | None = None, *, out: Any = None, stream: Any = None
    ) -> Transfer:
        return self._to_read(offset, nbytes, out).download_async(out, stream=stream)

    def copy_to(
        self,
        target: "Buffer",
        nbytes: int | None = None,
        *,
        source_offset: int = 0,
        target_offset: int = 0,
        stream: Any = None,
    ) -> None:
        """Copy `nbytes`, or all from `source_offset` on, to a buffer of any kind or within this one."""
        copy(*self._to_copy(target, nbytes, source_offset, target_offset), stream=stream)

    def copy_to_async(
        self,
        target: "Buffer",
        nbytes: int | None = None,
        *,
        source_offset: int = 0,
        target_offset: int = 0,
        stream: Any = None,
    ) -> Transfer:
        return copy_async(*self._to_copy(target, nbytes, source_offset, target_offset), stream=stream)

    def close(self) -> None:
        """Let go of the memory for good. Closing twice is harmless."""
        self._bytes.close()

    def __repr__(self) -> str:
        return f"Buffer({'closed' if self.closed else self.nbytes}, kind={self.kind!r})"

    def _open(self) -> Array:
        if self.closed:
            raise ValueError("the buffer is closed; use reset() to empty one that is needed again")
        return self._bytes

    def _check_empty(self) -> None:
        if self._open().nbytes:
            raise ValueError(f"the buffer already holds {self.nbytes} bytes; call reset() or resize()")

    def _range(self, offset: int, nbytes: int | None) -> Array:
        whole = self._open()
        start = as_count("offset", offset)
        stop = max(start, whole.nbytes) if nbytes is None else start + as_count("nbytes", nbytes)
        if stop > whole.nbytes:
            raise ValueError(
                f"bytes {start} to {stop} are out of bounds for a buffer of {whole.nbytes} bytes; "
                "sizes and offsets count bytes"
            )
        return whole[start:stop]

    def _like(self, other: View, offset: int) -> Array:
        return self.view(other.dtype, other.shape, offset=offset)

    def _to_read(self, offset: int, nbytes: int | None, out: Any) -> Array:
        if out is None:
            return self._range(offset, nbytes)
        target = as_download_target(out)
        if nbytes is not None and nbytes != target.nbytes:
            raise ValueError(f"nbytes is {nbytes} but out holds {target.nbytes} bytes; leave nbytes out")
        return self._like(target, offset)

    def _to_copy(self, target: "Buffer", nbytes: int | None, start: int, offset: int) -> tuple[Array, Array]:
        if not isinstance(target, Buffer):
            name = type(target).__name__
            raise TypeError(f"target must be a Buffer, not a {name}; use read or memory.copy")
        source = self._range(start, nbytes)
        return source, target._range(offset, source.nbytes)
