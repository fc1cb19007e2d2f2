"""Compile launches of the manifest into the cache. As a program, it takes them from its standard input."""

import json
import sys
from functools import partial

from planish.compute import cache
from planish.compute.ahead import shipped
from planish.compute.ahead.manifest import Launch, read, resolve
from planish.compute.jit import toolchain
from planish.compute.jit.toolchain import Capability


def known_launches(capability: Capability) -> list[Launch]:
    return [one for one in read().launches if not (capability and one.module == "planish.compute.cpu")]


def is_ready(launch: Launch, capability: Capability) -> bool:
    kernel, signature = resolve(launch)
    if shipped.machine_code(kernel, signature, capability):
        return True
    return cache.stored(cache.entry(kernel, signature, toolchain.target(capability))) is not None


def compile_launch(launch: Launch, capability: Capability) -> None:
    kernel, signature = resolve(launch)
    build = partial(toolchain.build, kernel, signature, capability)
    cache.machine_code(kernel, signature, toolchain.target(capability), build)


if __name__ == "__main__":
    replies, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        (module, name, members), gpu = json.loads(line)
        compile_launch(Launch(module, name, tuple(members)), gpu and tuple(gpu))
        print(file=replies, flush=True)
