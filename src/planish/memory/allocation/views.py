"""Strided views of blocks: what a copy needs to know about each of its ends."""

import math
from typing import Any, Self

import numpy as np

from planish.memory.allocation.blocks import Block, Lease
from planish.memory.allocation.layout import Region, Shape, is_packed, packed_strides
from planish.memory.allocation.pools import allocate
from planish.memory.cuda.streams import Stream

_new = object.__new__


class View:
    """Items of one dtype in a block. Transfers work on views, and `Array` adds the public methods."""

    __slots__ = (
        "__weakref__",
        "_block",
        "_lease",
        "_strides",
        "address",
        "dtype",
        "kind",
        "nbytes",
        "readonly",
        "shape",
        "stream",
    )  # fmt: skip

    address: int
    dtype: np.dtype
    kind: str
    nbytes: int
    readonly: bool
    shape: Shape
    stream: Any  # a Stream, or None
    _block: Block
    _lease: Lease
    _strides: Shape | None  # None when contiguous

    @classmethod
    def _of(
        cls,
        block: Block,
        address: int,
        shape: Shape,
        strides: Shape | None,
        dtype: np.dtype,
        stream: Stream | None,
        readonly: bool = False,
    ) -> Self:
        view = _new(cls)
        view._block = block
        view._strides = None if strides is None or is_packed(shape, strides, dtype.itemsize) else strides
        view.address = address
        view.dtype = dtype
        view.kind = block.kind
        view.nbytes = math.prod(shape) * dtype.itemsize
        view.readonly = readonly
        view.shape = shape
        view.stream = stream
        return view

    @classmethod
    def _allocate(cls, shape: Shape, dtype: np.dtype, kind: str, stream: Stream | None) -> Self:
        block = allocate(math.prod(shape) * dtype.itemsize, kind, stream)
        return cls._of(block, block.address, shape, None, dtype, stream)

    @property
    def device(self) -> int | None:
        """The index of the device, or None for the host kind."""
        return self.stream.device if self.stream else None

    @property
    def contiguous(self) -> bool:
        """Whether the items follow each other in C order without gaps."""
        return self._strides is None

    @property
    def strides(self) -> Shape:
        """The bytes from one index to the next, along each axis."""
        return self._strides or packed_strides(self.shape, self.dtype.itemsize)

    def _open(self) -> Block:
        block = self._block
        if block.closed:
            raise ValueError(block.closed)
        return block

    def _check_target(self) -> None:
        self._open()
        if self.readonly:
            raise ValueError("the target is read-only; write to a copy of it")

    def _region(self) -> Region:
        return Region(self.address, self.shape, self.strides, self.dtype.itemsize)

    def _numpy(self, lease: Lease) -> np.ndarray:
        """NumPy's view of the address. For device memory it must never be read."""
        lease.__array_interface__ = {
            "version": 3,
            "shape": self.shape,
            "strides": self._strides,
            "typestr": f"|V{self.dtype.itemsize}",
            "data": (self.address or 64, self.readonly),  # NumPy refuses a null address, even for no items
        }
        return np.asarray(lease).view(self.dtype)

    def _on_host(self, export: bool = False) -> np.ndarray:
        """NumPy's view of host or pinned memory, once the work queued on it is finished."""
        lease = Lease(self._open())
        if export:
            lease.block.export()
        if self.stream:
            self.stream.synchronize()
        return self._numpy(lease)
