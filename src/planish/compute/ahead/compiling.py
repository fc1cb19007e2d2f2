"""Compile launches of the manifest into the cache. As a program, it takes them from its standard input."""

import json
import sys

from planish.compute.ahead.manifest import Launch, read, resolve
from planish.compute.jit.toolchain import Capability
from planish.compute.supply import compiled_code, ready_code


def known_launches(capability: Capability) -> list[Launch]:
    return [one for one in read().launches if not (capability and one.module == "planish.compute.cpu")]


def is_ready(launch: Launch, capability: Capability) -> bool:
    return ready_code(*resolve(launch), capability) is not None


def compile_launch(launch: Launch, capability: Capability) -> None:
    compiled_code(*resolve(launch), capability)


if __name__ == "__main__":
    replies, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        (module, name, members), gpu = json.loads(line)
        compile_launch(Launch(module, name, tuple(members)), gpu and tuple(gpu))
        print(file=replies, flush=True)
