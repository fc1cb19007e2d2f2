"""Load and launch the kernel of `strided_kernel`. The stream's context must be current."""

import ctypes
import math
import struct
import threading
import time
from functools import lru_cache
from typing import Any

from planish.memory.allocation.layout import LAYOUTS
from planish.memory.cuda.driver import cu
from planish.memory.cuda.errors import check
from planish.memory.cuda.streams import Stream

LARGEST_WORD = 16  # bytes
WORDS = [1 << power for power in range(LARGEST_WORD.bit_length())]
AXES = 4
THREADS = 256  # in a block
IDLE_SECONDS = 1e-3  # within which an idle device reaches an event
ARGUMENTS = 5 + 3 * AXES

Axes = tuple[tuple[int, int, int], ...]  # each a length and two strides

_pack = struct.Struct(f"3q16s{24 * AXES}s").pack_into
_functions: dict[int, dict[int, Any]] = {}  # by device and size of word


def _device_is_idle(stream: Stream) -> bool:
    if not stream.context.has_events or stream.capturing() or not stream.done():
        return False
    event, deadline = stream.record_device(), time.perf_counter() + IDLE_SECONDS
    while not (idle := event.done()) and time.perf_counter() < deadline:
        pass
    return idle


def is_ready(stream: Stream, worth_loading: bool) -> bool:
    """Loading waits for all work on the device, which a copy must not, so it is left until there is none."""
    if stream.device not in _functions and worth_loading and _device_is_idle(stream):
        from planish.memory.transfer.strided_kernel import ptx

        module = check(cu.cuModuleLoadData(ptx(WORDS, AXES, THREADS)))
        _functions[stream.device] = {
            size: check(cu.cuModuleGetFunction(module, b"move%d" % size)) for size in WORDS
        }
    return stream.device in _functions


class _Arguments(threading.local):
    """The driver copies them during a launch."""

    def __init__(self) -> None:
        self.words = (ctypes.c_int64 * ARGUMENTS)()
        first = ctypes.addressof(self.words)
        self.addresses = (ctypes.c_int64 * ARGUMENTS)(*range(first, first + 8 * ARGUMENTS, 8))


_arguments = _Arguments()


@lru_cache(LAYOUTS)
def _count_and_bytes(axes: Axes) -> tuple[int, bytes]:
    numbers = [number for axis in axes for number in axis] + [1, 0, 0] * (AXES - len(axes))
    return math.prod(numbers[::3]), struct.pack(f"{3 * AXES}q", *numbers)


def launch(size: int, source: int | bytes, target: int, axes: Axes, stream: Stream) -> None:
    """`source` is an address, or the word to fill with."""
    count, packed = _count_and_bytes(axes)
    address, word = (0, source) if isinstance(source, bytes) else (source, b"")
    _pack(_arguments.words, 0, count, address, target, word, packed)
    function, blocks = _functions[stream.device][size], -(-count // THREADS)
    addresses = ctypes.addressof(_arguments.addresses)
    check(cu.cuLaunchKernel(function, blocks, 1, 1, THREADS, 1, 1, 0, stream.raw, addresses, 0))
