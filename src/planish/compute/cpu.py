"""Kernels on CPU threads.

The caller posts a job in a control block of shared counters and works on it too. Worker threads spin for
jobs in compiled code, without the GIL, so a hand-over costs about a microsecond; after an idle spell they go
back to their pool. Unlike Numba's own threading layers, this survives a fork and concurrent callers.

A job's chunks are divided into one queue for each thread, which empties its own before it steals from others.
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

from planish.compute.debug import with_bounds_checks
from planish.compute.device import Device
from planish.compute.jit import toolchain
from planish.compute.kernel import Kernel, Table, device_function, flatten, kernel, word_format
from planish.compute.primitives import atomic_add, atomic_max, call_range, peek, relax
from planish.compute.supply import Supply

MOST_THREADS = 1024
CHUNKS = 512  # per job: enough to balance uneven items, few enough that taking one costs nothing
SMALLEST_CHUNK = 16
WORTH_WAKING = 2048  # items; a sleeping worker arrives too late for fewer
# Waking goes through the GIL one worker after another, so many wait longer for the next job than few do.
IDLE_SPINS, MOST_IDLE_SPINS = 54_000, 800_000  # for each worker, about a millisecond; and in all

# Fields of the control block. Counters that threads write each have a cache line to themselves.
CODE, ARGUMENTS, COUNT, CHUNK, THREADS, FAILED, AWAKE, ARRIVALS = range(8)
CACHE_LINE = 16
UNFINISHED, QUEUES = CACHE_LINE, 2 * CACHE_LINE

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3, ctypes.c_int64, ctypes.c_int64)
_JOB = struct.Struct("4q")


@device_function
def _end_of_queue(control: Table, queue: int) -> int:
    """The number of chunks in this queue and those before it."""
    chunks = (control[COUNT] + control[CHUNK] - 1) // control[CHUNK]
    return (chunks * (queue + 1) + control[THREADS] - 1) // control[THREADS]


@device_function
def _take_chunks(control: Table, own_queue: int) -> bool:
    """Work until no chunk is unclaimed. The job cannot end, nor change, while a chunk of it is held."""
    done = 0
    for turn in range(control[THREADS]):
        queue = (own_queue + turn) % control[THREADS]
        while peek(control, QUEUES + CACHE_LINE * queue) > 0:
            left = atomic_add(control, QUEUES + CACHE_LINE * queue, -1)
            if left <= 0:
                break
            relax()
            start = (_end_of_queue(control, queue) - left) * control[CHUNK]
            code, arguments = control[CODE], control[ARGUMENTS]
            if call_range(code, arguments, start, min(start + control[CHUNK], control[COUNT])) != 0:
                control[FAILED] = 1
            done += 1
    if done > 0:
        atomic_add(control, UNFINISHED, -done)
    return done > 0


@kernel
def _work(is_worker: int, control: Table) -> None:
    """Item 0 posts the job and sees it through; item 1 works on jobs until none has come for a while."""
    queue = 1 + atomic_add(control, ARRIVALS, 1) % (control[THREADS] - 1) if is_worker else 0
    if not is_worker:
        control[UNFINISHED] = _end_of_queue(control, control[THREADS] - 1)
        relax()
        for other in range(control[THREADS]):
            chunks = _end_of_queue(control, other) - _end_of_queue(control, other - 1)
            if chunks:
                atomic_max(control, QUEUES + CACHE_LINE * other, chunks)
    idle, patience = 0, min(IDLE_SPINS * (control[THREADS] - 1), MOST_IDLE_SPINS)
    while idle < patience if is_worker else peek(control, UNFINISHED) > 0:
        idle = 0 if peek(control, UNFINISHED) > 0 and _take_chunks(control, queue) else idle + 1
        relax()
    if is_worker:
        atomic_add(control, AWAKE, -1)
    relax()


class _Loaded(NamedTuple):
    address: int
    pack: Callable[..., None]
    engine: Any  # owns the code


def _load(supply: Supply, kernel: Kernel, signature: Any) -> _Loaded:
    address, engine = toolchain.load_object(*supply.machine_code(kernel, signature))
    loaded = _Loaded(address, struct.Struct(word_format(signature)).pack_into, engine)
    return kernel.loaded.setdefault(signature, loaded)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, as a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(MOST_THREADS, "planish")


@kernel
def _count_awake(_: int, control: Table, more: int) -> None:
    atomic_add(control, AWAKE, more)


class Cpu(Device):
    name = "cpu"
    short_loop, block_length = 16384, 256
    few_blocks, side_by_side = 256, 1

    def __init__(self, threads: int, job: tuple[str, ...] = ()) -> None:
        super().__init__(kind="host")
        self.threads, self.supply = threads, Supply(threads, job)
        self.description = f"cpu ({threads} thread{'s' * (threads > 1)})"
        self.place = {"kind": "host"}
        control = self.zeros(QUEUES + CACHE_LINE * threads, np.int64)
        self._control = np.asarray(control).data
        self._control[THREADS] = threads
        self._work = self._bind(_work, control)
        self._add_worker = self._bind(_count_awake, control, 1)

    def _bind(self, kernel: Kernel, *arguments: Any) -> Callable[[int], None]:
        """A function that runs one item of the kernel on the calling thread."""
        words: list[Any] = []
        signature = flatten(arguments, words)
        entry = _ENTRY((kernel.loaded.get(signature) or _load(self.supply, kernel, signature)).address)
        packed = (ctypes.c_int64 * len(words))(*words)
        unread = ctypes.byref(ctypes.c_int64())

        def call(item: int, _alive: Any = arguments) -> None:
            entry(unread, unread, packed, item, item + 1)

        return call

    @with_bounds_checks
    def run(self, kernel: Kernel, count: int, *arguments: Any) -> None:
        if count <= 0:
            return
        words: list[Any] = []
        signature = flatten(arguments, words)
        loaded = kernel.loaded.get(signature) or _load(self.supply, kernel, signature)
        loaded.pack(self._words, 0, *words)
        # Chunks follow from the count alone, so that each item meets the same code on any number of threads.
        chunk = max(SMALLEST_CHUNK, count // CHUNKS)
        _JOB.pack_into(self._control, 0, loaded.address, ctypes.addressof(self._words), count, chunk)
        if count >= WORTH_WAKING and self._control[AWAKE] < self.threads - 1:
            # Pools take no work once the main thread has ended; the caller then works alone.
            with contextlib.suppress(RuntimeError):
                for _ in range(self.threads - 1 - self._control[AWAKE]):
                    self._add_worker(0)
                    _pool(os.getpid()).submit(self._work, 1)
        self._work(0)
        if self._control[FAILED]:
            self._control[FAILED] = 0
            raise RuntimeError(f"the kernel {kernel.name} raised an exception")
