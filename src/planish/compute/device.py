"""What a driver sees of the place where its kernels run."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from planish import memory
from planish.compute.debug import DEBUG
from planish.compute.kernel import Kernel
from planish.compute.supply import Supply
from planish.memory import Array

MOST_WORDS = 768 if DEBUG else 256  # of one kernel's arguments; a checked table takes three
MAILBOX_LENGTH = 1024


class Device(ABC):
    """CPU threads, or one stream of one GPU. Use each instance from one thread at a time."""

    name: str  # "cpu" or "cuda"
    description: str
    supply: Supply
    place: dict[str, Any]  # the keywords that put a new array here
    short_loop: int  # the light steps that one thread makes in about the time of two launches
    block_length: int  # of the pieces into which longer loops are cut
    few_blocks: int  # up to here, each block can add up those before it in about the time of a launch
    side_by_side: int  # so many items of a light kernel run at the same time, and may wait for each other

    def __init__(self, **mailbox_place: Any) -> None:
        self._words = (ctypes.c_int64 * MOST_WORDS)()
        # In host memory, where kernels leave small results for `collect`.
        self.mailbox = memory.empty(MAILBOX_LENGTH, np.int64, **mailbox_place)
        self._posted = np.asarray((ctypes.c_int64 * MAILBOX_LENGTH).from_address(self.mailbox.address))

    @abstractmethod
    def run(self, kernel: Kernel, count: int, *arguments: Any) -> None:
        """Call the kernel for the items 0 to count - 1, after all that was run before. See `kernel`."""

    def record(self, launches: Callable[[], None]) -> Callable[[], None]:
        """A cheaper way to repeat `launches`, which has run once already and calls nothing but `run`."""
        return launches

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        return memory.empty(shape, dtype, **self.place)

    def full(self, shape: int | tuple[int, ...], value: float, dtype: DTypeLike) -> Array:
        array = self.empty(shape, dtype)
        array.fill(value)
        return array

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        return self.full(shape, 0, dtype)

    def copy(self, source: Any, target: Any) -> None:
        memory.copy(source, target, stream=self.place.get("stream"))

    def clone(self, array: Array, rows: int | None = None) -> Array:
        """A copy, with `rows` rows if given: those beyond the original's are uninitialised."""
        rows = len(array) if rows is None else rows
        copy = self.empty((rows, *array.shape[1:]), array.dtype)
        source = array[:rows] if rows < len(array) else array
        self.copy(source, copy[: len(array)] if rows > len(array) else copy)
        return copy

    def borrow(self, values: Any) -> Array:
        """Any host or device array as a contiguous one here, copied only if need be. Do not write to it."""
        if not on_gpu(values) and not isinstance(values, Array):
            values = np.asarray(values)
            values = np.require(values, values.dtype.newbyteorder("="), "A")
        view = memory.asarray(values, stream=self.place.get("stream"))
        here = view.kind == self.place["kind"] and view.device == self.place.get("device")
        if here and view.contiguous:
            return view
        copy = self.empty(view.shape, view.dtype)
        self.copy(view, copy)
        return copy

    def collect(self) -> np.ndarray:
        """A view of the mailbox, once all kernels have finished. The next kernel may overwrite it."""
        return self._posted

    def fetch(self, array: Array) -> np.ndarray:
        """The values as NumPy. On the CPU this is a view, not a copy."""
        return np.asarray(array) if array.kind == "host" else array.download()


def on_gpu(values: Any) -> bool:
    if isinstance(values, np.ndarray):
        return False
    if hasattr(values, "__dlpack_device__"):
        return int(values.__dlpack_device__()[0]) in (2, 13)  # DLPack's CUDA and CUDA-managed memory
    return hasattr(values, "__cuda_array_interface__")
