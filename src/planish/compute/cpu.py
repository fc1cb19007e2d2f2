"""Kernels on CPU threads.

The caller posts a job on a board of shared counters and works on it too. Helper threads wait for jobs in
compiled code, without the GIL, so a hand-over costs about a microsecond; after an idle spell they go back
to their pool. Unlike Numba's own threading layers, this survives a fork and concurrent callers.

A job's chunks are dealt into one lane for each thread, which empties its own before it helps with others.
Threads then work far apart, and on much the same items from one job to the next.
"""

import contextlib
import ctypes
import os
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from planish import memory
from planish.compute.cache import machine_code
from planish.compute.device import MAILBOX_LENGTH, Device
from planish.compute.jit import toolchain
from planish.compute.kernel import Kernel, Table, device_function, flatten, kernel, word_format
from planish.compute.primitives import atomic_add, atomic_max, call_range, peek, relax

MOST_THREADS = 1024
CHUNKS = 512  # per job: enough to balance uneven items, few enough that taking one costs nothing
SMALLEST_CHUNK = 16
WORTH_WAKING = 2048  # items; a sleeping helper arrives too late for fewer
IDLE_SPINS = 40_000  # about a millisecond, longer than Python takes between two launches

# Places on the board. Counters that threads write each have a cache line to themselves.
CODE, ARGUMENTS, COUNT, CHUNK, THREADS, FAILED, AWAKE, ARRIVALS = range(8)
LINE = 16
UNFINISHED, FIRST_LANE = LINE, 2 * LINE

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3, ctypes.c_int64, ctypes.c_int64)
_JOB = struct.Struct("4q")


@device_function
def _end_of_lane(board: Table, lane: int) -> int:
    """The number of chunks in this lane and those before it."""
    chunks = (board[COUNT] + board[CHUNK] - 1) // board[CHUNK]
    return (chunks * (lane + 1) + board[THREADS] - 1) // board[THREADS]


@device_function
def _take_chunks(board: Table, own_lane: int) -> bool:
    """Work until no chunk is unclaimed. The job cannot end, nor change, while a chunk of it is held."""
    done = 0
    for turn in range(board[THREADS]):
        lane = (own_lane + turn) % board[THREADS]
        while peek(board, FIRST_LANE + LINE * lane) > 0:
            left = atomic_add(board, FIRST_LANE + LINE * lane, -1)
            if left <= 0:
                break
            relax()
            start = (_end_of_lane(board, lane) - left) * board[CHUNK]
            if call_range(board[CODE], board[ARGUMENTS], start, min(start + board[CHUNK], board[COUNT])) != 0:
                board[FAILED] = 1
            done += 1
    if done > 0:
        atomic_add(board, UNFINISHED, -done)
    return done > 0


@kernel
def _serve(helping: int, board: Table) -> None:
    """Item 0 posts the job and sees it through; item 1 helps with jobs until none has come for a while."""
    lane = 1 + atomic_add(board, ARRIVALS, 1) % (board[THREADS] - 1) if helping else 0
    if not helping:
        board[UNFINISHED] = _end_of_lane(board, board[THREADS] - 1)
        relax()
        for other in range(board[THREADS]):
            chunks = _end_of_lane(board, other) - _end_of_lane(board, other - 1)
            if chunks:
                atomic_max(board, FIRST_LANE + LINE * other, chunks)
    idle = 0
    while idle < IDLE_SPINS if helping else peek(board, UNFINISHED) > 0:
        idle = 0 if peek(board, UNFINISHED) > 0 and _take_chunks(board, lane) else idle + 1
        relax()
    if helping:
        atomic_add(board, AWAKE, -1)
    relax()


class _Loaded(NamedTuple):
    address: int
    pack: Callable[..., None]
    engine: Any  # owns the code


def _load(kernel: Kernel, signature: Any) -> _Loaded:
    def build() -> tuple[str, bytes]:
        from planish.compute.jit.compiler import compile_for_cpu

        return compile_for_cpu(kernel, signature)

    address, engine = toolchain.load_object(*machine_code(kernel, signature, toolchain.processor(), build))
    loaded = _Loaded(address, struct.Struct(word_format(signature)).pack_into, engine)
    return kernel.loaded.setdefault(signature, loaded)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, as a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(MOST_THREADS, "planish")


@kernel
def _count_awake(_: int, board: Table, more: int) -> None:
    atomic_add(board, AWAKE, more)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Cpu(Device):
    name = "cpu"
    short_loop, block_length = 16384, 256
    few_blocks, side_by_side = 256, 1

    def __init__(self, threads: int) -> None:
        super().__init__(memory.empty(MAILBOX_LENGTH, np.int64, kind="host"))
        self.threads = threads
        self.description = f"cpu ({threads} thread{'s' * (threads > 1)})"
        self.place = {"kind": "host"}
        board = self.zeros(FIRST_LANE + LINE * threads, np.int64)
        self._board = np.asarray(board).data
        self._board[THREADS] = threads
        self._serve = self._bind(_serve, board)
        self._one_more_awake = self._bind(_count_awake, board, 1)

    @staticmethod
    def _bind(kernel: Kernel, *arguments: Any) -> Callable[[int], None]:
        """A function that runs one item of the kernel on the calling thread."""
        words: list[Any] = []
        signature = flatten(arguments, words)
        entry = _ENTRY((kernel.loaded.get(signature) or _load(kernel, signature)).address)
        packed = (ctypes.c_int64 * len(words))(*words)
        unread = ctypes.byref(ctypes.c_int64())

        def call(item: int, _alive: Any = arguments) -> None:
            entry(unread, unread, packed, item, item + 1)

        return call

    def run(self, kernel: Kernel, count: int, *arguments: Any) -> None:
        if count <= 0:
            return
        words: list[Any] = []
        signature = flatten(arguments, words)
        loaded = kernel.loaded.get(signature) or _load(kernel, signature)
        loaded.pack(self._words, 0, *words)
        # Chunks follow from the count alone, so that each item meets the same code on any number of threads.
        chunk = max(SMALLEST_CHUNK, count // CHUNKS)
        _JOB.pack_into(self._board, 0, loaded.address, ctypes.addressof(self._words), count, chunk)
        if count >= WORTH_WAKING and self._board[AWAKE] < self.threads - 1:
            # Pools take no work once the main thread has ended; the caller then works alone.
            with contextlib.suppress(RuntimeError):
                for _ in range(self.threads - 1 - self._board[AWAKE]):
                    self._one_more_awake(0)
                    _pool(os.getpid()).submit(self._serve, 1)
        self._serve(0)
        if self._board[FAILED]:
            self._board[FAILED] = 0
            raise RuntimeError(f"the kernel {kernel.name} raised an exception")
