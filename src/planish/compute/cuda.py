"""Kernels on a CUDA GPU, launched straight through the driver."""

import ctypes
import struct
import weakref
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from planish import memory
from planish.compute.cache import machine_code
from planish.compute.debug import DEBUG, with_bounds_checks
from planish.compute.device import MAILBOX_LENGTH, MOST_WORDS, Device
from planish.compute.jit import toolchain
from planish.compute.kernel import Kernel, flatten, word_format
from planish.compute.teams import LARGEST_TEAM, TABLES_PER_BLOCK
from planish.memory import check

BLOCK = 64  # threads
MANY_WARPS = 1056  # warps, eight to each multiprocessor of a large GPU; few items are spread over so many
MANY_THREADS = 1 << 17  # threads that keep such a GPU busy; teams are as large as it takes to come near that
LEAST_TEAM = {False: 2, True: 4}  # by whether the kernel has `team_scratch`, as shared memory is scarce


class _Loaded(NamedTuple):
    function: Any
    pack: Callable[..., None]
    uses_shared: bool


@lru_cache(64)
def _launch_shape(count: int, in_teams: bool, uses_shared: bool) -> tuple[int, int, int]:
    """The blocks, the threads of a team and the teams of a block. The same on every card, so sums repeat."""
    fitting = (1 << (MANY_THREADS // count).bit_length()) >> 1
    team = min(max(fitting, LEAST_TEAM[uses_shared]), LARGEST_TEAM) if in_teams else 1
    # Items in one warp wait for each other at every branch.
    rows = -(-count // MANY_WARPS)
    rows = rows if rows * team <= LARGEST_TEAM else BLOCK // team
    rows = min(rows, TABLES_PER_BLOCK if uses_shared else BLOCK)
    return -(-count // rows), team, rows


@cache
def _mailboxes(index: int) -> memory.Pool:
    """Not the default pool, whose limit is the caller's to set."""
    return memory.Pool("pinned", device=index)


class Cuda(Device):
    name = "cuda"
    short_loop, block_length = 1024, 512
    few_blocks, side_by_side = MAILBOX_LENGTH, 1 << 16

    def __init__(self, stream: Any = None, index: int | None = None) -> None:
        self.stream = memory.as_stream(stream, index)
        self._index = self.stream.device
        super().__init__(pool=_mailboxes(self._index), stream=self.stream)
        from cuda.bindings import driver

        self._driver = driver
        self._queue = driver.CUstream(self.stream.handle)
        core_device = self.stream.context.core_device
        self._capability = tuple(core_device.compute_capability)
        self.description = f"cuda ({core_device.name})"
        self.place = {"kind": "device", "device": self._index, "stream": self.stream}
        first = ctypes.addressof(self._words)
        self._parameters = (ctypes.c_void_p * MOST_WORDS)(*range(first, first + 8 * MOST_WORDS, 8))
        self._parameters_address = ctypes.addressof(self._parameters)

    @with_bounds_checks
    def run(self, kernel: Kernel, count: int, *arguments: Any) -> None:
        if count <= 0:
            return
        words: list[Any] = [count]
        signature = flatten(arguments, words)
        self.stream.activate()
        loaded = kernel.loaded.get((self._index, signature)) or self._load(kernel, signature)
        function, pack, uses_shared = loaded
        pack(self._words, 0, *words)
        blocks, team, rows = _launch_shape(count, kernel.in_teams, uses_shared)
        result = self._driver.cuLaunchKernel(
            function, blocks, 1, 1, team, rows, 1, 0, self._queue, self._parameters_address, 0
        )
        if result[0]:
            check(result, "cuLaunchKernel")

    def collect(self) -> np.ndarray:
        self.stream.activate()
        check(self._driver.cuStreamSynchronize(self._queue))
        return self._posted

    def _load(self, kernel: Kernel, signature: Any) -> _Loaded:
        build = partial(toolchain.build, kernel, signature, self._capability)
        target = f"cuda {self._driver.CUDA_VERSION // 1000} {self._capability}"
        symbol, cubin = machine_code(kernel, signature, target, build)
        module = check(self._driver.cuModuleLoadData(cubin))
        function = check(self._driver.cuModuleGetFunction(module, symbol.encode()))
        shared_bytes = self._driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES
        uses_shared = check(self._driver.cuFuncGetAttribute(shared_bytes, function)) > 0
        loaded = _Loaded(function, struct.Struct("q" + word_format(signature)).pack_into, uses_shared)
        return kernel.loaded.setdefault((self._index, signature), loaded)

    def record(self, launches: Callable[[], None]) -> Callable[[], None]:
        if DEBUG:  # a checked launch waits, which a graph cannot
            return launches
        driver, queue, stream = self._driver, self._queue, self.stream
        # Capture happens on a stream of its own: the default stream refuses it, and the caller's may be busy.
        recorder = memory.Stream(self._index)
        self._queue = driver.CUstream(recorder.handle)
        relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        check(driver.cuStreamBeginCapture(self._queue, relaxed))
        try:
            launches()
        finally:
            captured, self._queue = driver.cuStreamEndCapture(self._queue), queue
        graph = check(captured)
        try:
            executable = check(driver.cuGraphInstantiate(graph, 0))
        finally:
            check(driver.cuGraphDestroy(graph))

        def replay() -> None:
            stream.activate()
            check(driver.cuGraphLaunch(executable, queue))

        weakref.finalize(replay, driver.cuGraphExecDestroy, executable).atexit = False  # type: ignore[misc]
        return replay
