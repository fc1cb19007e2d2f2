"""Kernels on a CUDA GPU, launched straight through the driver."""

import ctypes
import struct
import weakref
from collections.abc import Callable
from typing import Any

from planish import memory
from planish.compute.cache import machine_code
from planish.compute.device import MOST_WORDS, Device
from planish.compute.kernel import Kernel, flatten, word_format
from planish.memory import check

BLOCK = 64  # threads; small blocks spread the short launches of late passes over more of the chip


class Cuda(Device):
    name = "cuda"
    short_loop, block_length = 256, 64

    def __init__(self, stream: Any = None, index: int | None = None) -> None:
        super().__init__()
        self.stream = memory.as_stream(stream, index)
        from cuda.bindings import driver

        self._driver = driver
        self._index = self.stream.device
        self._queue = driver.CUstream(self.stream.handle)
        card = self.stream.context.card
        self._capability = tuple(card.compute_capability)
        self.description = f"cuda ({card.name})"
        self.place = {"kind": "device", "device": self._index, "stream": self.stream}
        first = ctypes.addressof(self._words)
        self._parameters = (ctypes.c_void_p * MOST_WORDS)(*range(first, first + 8 * MOST_WORDS, 8))

    def run(self, kernel: Kernel, count: int, *arguments: Any) -> None:
        if count <= 0:
            return
        words: list[Any] = [count]
        signature = flatten(arguments, words)
        self.stream.activate()
        function, pack = kernel.loaded.get((self._index, signature)) or self._load(kernel, signature)
        pack(self._words, 0, *words)
        blocks = (count + BLOCK - 1) // BLOCK
        parameters = ctypes.addressof(self._parameters)
        check(self._driver.cuLaunchKernel(function, blocks, 1, 1, BLOCK, 1, 1, 0, self._queue, parameters, 0))

    def _load(self, kernel: Kernel, signature: Any) -> tuple[Any, Callable[..., None]]:
        def build() -> tuple[str, bytes]:
            from planish.compute.compiler import compile_for_cuda

            return compile_for_cuda(kernel, signature, self._capability)

        target = f"cuda {self._driver.CUDA_VERSION // 1000} {self._capability}"
        symbol, cubin = machine_code(kernel, signature, target, build)
        module = check(self._driver.cuModuleLoadData(cubin))
        function = check(self._driver.cuModuleGetFunction(module, symbol.encode()))
        loaded = function, struct.Struct("q" + word_format(signature)).pack_into
        return kernel.loaded.setdefault((self._index, signature), loaded)

    def record(self, launches: Callable[[], None]) -> Callable[[], None]:
        driver, queue, stream = self._driver, self._queue, self.stream
        # Capture happens on a stream of its own: the default stream refuses it, and the caller's may be busy.
        recorder = memory.Stream(self._index)
        self._queue = driver.CUstream(recorder.handle)
        check(
            driver.cuStreamBeginCapture(
                self._queue, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            )
        )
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
