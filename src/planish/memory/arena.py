"""A stack allocator over one block of any kind."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

from planish.memory.allocation.blocks import COUNTING, Block, Closing, Lease
from planish.memory.allocation.layout import Shape, as_alignment, as_count, as_dtype, as_shape, round_up
from planish.memory.array import Array
from planish.memory.creation import asarray, empty, pitch_of
from planish.memory.cuda.errors import out_of_memory
from planish.memory.cuda.streams import Stream

ALIGNMENT = 256

_RELEASED = "the array was released by its arena; copy what must outlive a scope"
_NO_MEMORY = "an array of a counting arena has no memory; skip the real work when arena.kind is 'counting'"


class _Allocation(Block):
    """One allocation. Whoever uses it uses the arena's block too."""

    owner: Lease | None

    def __init__(self, arena: "Arena", start: int, stop: int) -> None:
        whole = arena._memory
        super().__init__(whole.address + start if whole is not None else 0, None)
        self.kind, self.stream, self.stop = arena.kind, arena.stream, stop
        self.released = False
        if whole is None:
            self.closed = _NO_MEMORY
        else:
            self.owner = Lease(whole._open())
            self.one_registration = whole._block.one_registration

    def export(self) -> None:
        super().export()
        if self.owner:
            self.owner.block.export()

    def share_with(self, stream: Stream) -> None:
        super().share_with(stream)
        if self.owner:
            self.owner.block.share_with(stream)

    def release(self) -> None:
        self.released = True
        self.closed = self.closed or _RELEASED
        if not self.leases:
            self.owner = None


class _Scope:
    def __init__(self) -> None:
        self.pieces: list[_Allocation] = []


_entered: ContextVar[tuple[_Scope, ...]] = ContextVar("scopes", default=())  # by this thread or task


class Arena(Closing):
    """Hands out consecutive pieces of `capacity` bytes, each aligned, and takes them back last first.

    Leaving a `scope` releases what was allocated in it; those arrays then refuse all use. A range that
    another library still views is not reused until that view is gone.
    """

    def __init__(
        self,
        capacity: int,
        *,
        kind: str = "device",
        alignment: int = ALIGNMENT,
        device: int | None = None,
        stream: Any = None,
    ) -> None:
        capacity, alignment = as_count("capacity", capacity), as_alignment(alignment)
        memory = empty(capacity + alignment, np.uint8, kind=kind, device=device, stream=stream)
        self._start(memory[-memory.address % alignment :][:capacity], alignment)

    @classmethod
    def counting(cls, *, alignment: int = ALIGNMENT) -> Self:
        """An arena with no memory and no limit, for a dry run. Its `peak` is the capacity to ask for."""
        arena = cls.__new__(cls)
        arena._start(None, as_alignment(alignment))
        return arena

    @classmethod
    def over(cls, array: Any, *, alignment: int = ALIGNMENT, stream: Any = None) -> Self:
        """An arena in the memory of a contiguous array, from its first aligned byte on."""
        memory = asarray(array, stream=stream)
        memory._check_target()
        memory = memory.reshape(-1).view(np.uint8)
        alignment = as_alignment(alignment)
        arena = cls.__new__(cls)
        arena._start(memory[-memory.address % alignment :], alignment)
        return arena

    def _start(self, memory: Array | None, alignment: int) -> None:
        self._memory = memory
        self._lease = None if memory is None else Lease(memory._block)
        self._stack: list[_Allocation] = []
        self._scopes: list[_Scope] = []
        self._lock = threading.RLock()
        self.alignment = alignment
        self.kind = COUNTING if memory is None else memory.kind
        self.stream = None if memory is None else memory.stream
        self.capacity = None if memory is None else memory.nbytes
        self.peak = 0
        self.closed = False

    @property
    def used(self) -> int:
        """The bytes up to the top of the stack, padding included."""
        with self._lock:
            while self._stack and self._stack[-1].released and not self._stack[-1].leases:
                self._stack[-1].join_users()
                self._stack.pop().owner = None
            return self._stack[-1].stop if self._stack else 0

    def empty(self, shape: Any, dtype: Any) -> Array:
        """An uninitialised, contiguous array."""
        shape, dtype = as_shape(shape), as_dtype(dtype)
        return self._push(math.prod(shape) * dtype.itemsize, shape, None, dtype)

    def empty_pitched(self, shape: Any, dtype: Any, *, pitch: int | None = None) -> Array:
        """An uninitialised 2D array with every row aligned."""
        shape, dtype = as_shape(shape), as_dtype(dtype)
        pitch = pitch_of(shape, dtype, pitch, self.alignment)
        return self._push(shape[0] * pitch, shape, (pitch, dtype.itemsize), dtype)

    def _push(self, nbytes: int, shape: Shape, strides: Shape | None, dtype: np.dtype) -> Array:
        with self._lock:
            if self.closed:
                raise ValueError("the arena is closed")
            start = self.used
            if self.capacity is not None and start + nbytes > self.capacity:
                advice = "leave a scope, or size the arena with Arena.counting()"
                if any(piece.released for piece in self._stack):
                    advice = f"a released range is still viewed by another library; drop that view, {advice}"
                where = f"from an arena of {self.capacity} bytes"
                raise out_of_memory("Arena", nbytes, self.capacity - start, where, advice)
            stop = start + round_up(nbytes, self.alignment)
            piece = _Allocation(self, start, stop if self.capacity is None else min(stop, self.capacity))
            self._stack.append(piece)
            if self._scopes:
                self._innermost().pieces.append(piece)
            self.peak = max(self.peak, piece.stop)
        return Array._of(piece, piece.address, shape, strides, dtype, self.stream)

    @contextmanager
    def scope(self) -> Iterator[Self]:
        """Release, on leaving, everything that was allocated inside. Scopes nest."""
        scope = _Scope()
        with self._lock:
            self._scopes.append(scope)
        _entered.set((*_entered.get(), scope))
        try:
            yield self
        finally:
            _entered.set(tuple(other for other in _entered.get() if other is not scope))
            with self._lock:
                self._scopes.remove(scope)
                while scope.pieces:
                    scope.pieces.pop().release()

    def _innermost(self) -> _Scope:
        """The caller's own scope or, for a worker that has entered none, the newest."""
        return next((scope for scope in reversed(_entered.get()) if scope in self._scopes), self._scopes[-1])

    def release(self, array: Array) -> None:
        """Release the newest live allocation, which `array` must view."""
        with self._lock:
            newest = next((piece for piece in reversed(self._stack) if not piece.released), None)
            if newest is None or array._block is not newest:
                raise ValueError("only the newest live array of this arena can be released; go last first")
            newest.release()
            if self._scopes and self._innermost().pieces[-1:] == [newest]:
                self._innermost().pieces.pop()

    def reset(self) -> None:
        """Release everything. The peak stays."""
        with self._lock:
            for piece in self._stack:
                piece.release()

    def close(self) -> None:
        """Release everything, and let go of the memory. Closing twice is harmless."""
        with self._lock:
            self.reset()
            self.closed = True
            self._stack.clear()
            self._memory = self._lease = None

    def __repr__(self) -> str:
        return f"Arena(kind={self.kind!r}, used={self.used}, peak={self.peak}, capacity={self.capacity})"
