"""Where machine code comes from: the wheel, the cache, or the compiler."""

from functools import partial
from typing import Any

from planish.compute import cache
from planish.compute.ahead import shipped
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
