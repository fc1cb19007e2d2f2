"""Where a job gets its machine code: from the wheel, from the cache, or from the compiler."""

import contextlib
import os
from functools import partial
from typing import Any

from planish.compute import cache
from planish.compute.ahead import shipped
from planish.compute.debug import DEBUG
from planish.compute.jit import toolchain
from planish.compute.jit.toolchain import Capability
from planish.compute.kernel import Kernel


def ready_code(kernel: Kernel, signature: Any, capability: Capability) -> tuple[str, bytes] | None:
    """The wheel comes first, so that results do not depend on what the cache happens to hold."""
    found = shipped.machine_code(kernel, signature, capability)
    return found or cache.stored(cache.entry(kernel, signature, toolchain.target(capability)))


def compiled_code(kernel: Kernel, signature: Any, capability: Capability) -> tuple[str, bytes]:
    build = partial(toolchain.build, kernel, signature, capability)
    return cache.machine_code(kernel, signature, toolchain.target(capability), build)


class Supply:
    def __init__(self, cores: int, job: tuple[str, ...], capability: Capability = None) -> None:
        self._cores, self.capability = cores, capability
        self._asked: list[tuple[Kernel, Any]] = []
        self.job = job  # what is known of it, in the words of the manifest

    def machine_code(self, kernel: Kernel, signature: Any) -> tuple[str, bytes]:
        self._asked.append((kernel, signature))
        if found := ready_code(kernel, signature, self.capability):
            return found
        with self._compiling_ahead():
            return compiled_code(kernel, signature, self.capability)

    def _compiling_ahead(self) -> contextlib.AbstractContextManager[None]:
        from planish.compute.ahead import manifest, workers
        from planish.compute.ahead.forecast import forecast

        others = workers.most_processes(self._cores) - 1
        if DEBUG or not (self.job and others and workers.can_help()):
            return contextlib.nullcontext()
        made = [manifest.as_launch(*asked) for asked in self._asked]
        likely = forecast(manifest.read(), self.job, set(made))
        return workers.workers(os.getpid()).beside(made[-1], likely, self.capability, others)
