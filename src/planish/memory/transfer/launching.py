"""Load and launch the kernel of `strided_kernel`. The stream's context must be current."""

import ctypes
import math
import struct
import time
from collections.abc import Sequence
from typing import Any

from planish.memory.cuda.driver import cu
from planish.memory.cuda.errors import check
from planish.memory.cuda.streams import Stream

LARGEST_WORD = 16  # bytes
WORDS = [1 << power for power in range(LARGEST_WORD.bit_length())]
AXES = 4
THREADS = 256  # in a block
IDLE_SECONDS = 1e-3  # within which an idle device reaches an event
ARGUMENTS = 5 + 3 * AXES

_pack = struct.Struct(f"3q16s{3 * AXES}q").pack_into
_Words = ctypes.c_int64 * (2 * ARGUMENTS)  # the arguments, and then their addresses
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


def launch(
    size: int, source: int | bytes, target: int, axes: Sequence[Sequence[int]], stream: Stream
) -> None:
    """`source` is an address, or the word to fill with. Each axis is a length and two strides."""
    count, words = math.prod(axis[0] for axis in axes), _Words()
    address, word = (0, source) if isinstance(source, bytes) else (source, b"")
    numbers = [number for axis in axes for number in axis] + [1, 0, 0] * (AXES - len(axes))
    _pack(words, 0, count, address, target, word, *numbers)
    first = ctypes.addressof(words)
    addresses = first + 8 * ARGUMENTS
    words[ARGUMENTS:] = list(range(first, addresses, 8))
    function, blocks = _functions[stream.device][size], -(-count // THREADS)
    check(cu.cuLaunchKernel(function, blocks, 1, 1, THREADS, 1, 1, 0, stream.raw, addresses, 0))
