"""Kernels on a CUDA GPU, launched straight through the driver."""

import ctypes
import struct
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from planish import memory
from planish.compute.debug import DEBUG, with_bounds_checks
from planish.compute.device import MAILBOX_LENGTH, MOST_WORDS, Device
from planish.compute.kernel import Kernel, flatten, word_format
from planish.compute.rows import arange
from planish.compute.supply import Supply
from planish.compute.teams import LARGEST_TEAM, TABLES_PER_BLOCK
from planish.memory import check
from planish.memory.cuda.driver import EXTRAS, Context, cu
from planish.memory.cuda.errors import one_line
from planish.memory.cuda.streams import callers_stream

BLOCK = 64  # threads
MANY_WARPS = 1056  # warps, eight to each multiprocessor of a large GPU; few items are spread over so many
MANY_THREADS = 1 << 17  # threads that keep such a GPU busy; teams are as large as it takes to come near that
LEAST_TEAM = {False: 2, True: 4}  # by whether the kernel has `team_scratch`, as shared memory is scarce

_proven: set[int] = set()  # the GPUs on which a kernel has been launched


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


class _Graph:
    """A chain of launches, built node by node.

    A stream capture would not do: any thread ends it that waits for the whole device meanwhile.
    """

    def __init__(self) -> None:
        self.handle = check(cu.cuGraphCreate(0))
        self._last: list[Any] = []

    def append(self, function: Any, blocks: int, team: int, rows: int, parameters: int) -> None:
        """The driver copies the values of the parameters at once."""
        node = cu.CUDA_KERNEL_NODE_PARAMS()
        node.func, node.kernelParams = function, parameters
        node.gridDimX, node.gridDimY, node.gridDimZ = blocks, 1, 1
        node.blockDimX, node.blockDimY, node.blockDimZ = team, rows, 1
        self._last = [check(cu.cuGraphAddKernelNode(self.handle, self._last, len(self._last), node))]


def _destroy(executable: Any, context: Context) -> None:
    if cu.usable:
        with suppress(memory.CudaError), context:  # a context that has failed tells its next user
            cu.cuGraphExecDestroy(executable)


class Cuda(Device):
    name = "cuda"
    short_loop, block_length = 1024, 512
    few_blocks, side_by_side = MAILBOX_LENGTH, 1 << 16

    def __init__(
        self, stream: Any = None, index: int | None = None, cores: int = 1, job: tuple[str, ...] = ()
    ) -> None:
        """Raises a `CudaError` unless kernels can run there. The thread's context is never left changed."""
        self.stream = callers_stream(stream, index)
        self._index, self._context = self.stream.device, self.stream.context
        super().__init__(pool=_mailboxes(self._index), stream=self.stream)
        from cuda.bindings import driver

        self._driver = driver
        self._queue = driver.CUstream(self.stream.handle)
        major, minor = self._context.core_device.compute_capability
        self.supply = Supply(cores, job, (major, minor))
        self.description = f"cuda ({self._context.core_device.name})"
        self.place = {"kind": "device", "device": self._index, "stream": self.stream}
        first = ctypes.addressof(self._words)
        self._parameters = (ctypes.c_void_p * MOST_WORDS)(*range(first, first + 8 * MOST_WORDS, 8))
        self._parameters_address = ctypes.addressof(self._parameters)
        self._recording: _Graph | None = None
        if self._index not in _proven:
            self._prove()

    def _prove(self) -> None:
        """Run a first kernel: the compiler may be missing or broken, or not suit this GPU or its driver."""
        try:
            arange(self, 1)
        except memory.CudaError:
            raise
        except Exception as error:
            cause = f"no kernel compiles for {self.description}: {one_line(error)}; install {EXTRAS}"
            raise memory.CudaError(209, "CUDA_ERROR_NO_BINARY_FOR_GPU", cause, "the compiler") from error
        _proven.add(self._index)

    @with_bounds_checks
    def run(self, kernel: Kernel, count: int, *arguments: Any) -> None:
        if count <= 0:
            return
        words: list[Any] = [count]
        signature = flatten(arguments, words)
        with self._context:
            loaded = kernel.loaded.get((self._index, signature)) or self._load(kernel, signature)
            function, pack, uses_shared = loaded
            pack(self._words, 0, *words)
            blocks, team, rows = _launch_shape(count, kernel.in_teams, uses_shared)
            if self._recording:
                return self._recording.append(function, blocks, team, rows, self._parameters_address)
            result = self._driver.cuLaunchKernel(
                function, blocks, 1, 1, team, rows, 1, 0, self._queue, self._parameters_address, 0
            )
        if result[0]:
            check(result, "cuLaunchKernel")

    def collect(self) -> np.ndarray:
        with self._context:
            check(self._driver.cuStreamSynchronize(self._queue))
        return self._posted

    def _load(self, kernel: Kernel, signature: Any) -> _Loaded:
        symbol, cubin = self.supply.machine_code(kernel, signature)
        module = check(self._driver.cuModuleLoadData(cubin))
        function = check(self._driver.cuModuleGetFunction(module, symbol.encode()))
        shared_bytes = self._driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES
        uses_shared = check(self._driver.cuFuncGetAttribute(shared_bytes, function)) > 0
        loaded = _Loaded(function, struct.Struct("q" + word_format(signature)).pack_into, uses_shared)
        return kernel.loaded.setdefault((self._index, signature), loaded)

    def record(self, launches: Callable[[], None]) -> Callable[[], None]:
        if DEBUG:  # a checked launch waits, which a graph cannot
            return launches
        driver, queue, context = self._driver, self._queue, self._context
        with context:
            graph = self._recording = _Graph()
            try:
                launches()
                executable = check(driver.cuGraphInstantiate(graph.handle, 0))
            finally:
                self._recording = None
                check(driver.cuGraphDestroy(graph.handle))

        def replay() -> None:
            with context:
                check(driver.cuGraphLaunch(executable, queue))

        weakref.finalize(replay, _destroy, executable, context).atexit = False  # type: ignore[misc]
        return replay
