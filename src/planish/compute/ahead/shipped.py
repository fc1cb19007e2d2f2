"""The machine code that comes in the wheel: one archive for each kind of processor.

An entry's key is made from source files and constants, so it holds for any release of Python or Numba.
"""

import hashlib
import os
import zipfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

from planish.compute.debug import DEBUG
from planish.compute.jit import toolchain
from planish.compute.jit.toolchain import Capability
from planish.compute.kernel import Kernel, describe, fingerprint

FOLDER = Path(__file__).with_name("kernels")
LEVEL = "x86-64-v3"
LEVEL_FEATURES = {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}


@cache
def _file_digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def _source(code: CodeType) -> Iterator[str]:
    yield _file_digest(code.co_filename)


def key(kernel: Kernel, signature: Any) -> str:
    identity = "\n".join([describe(signature), *fingerprint(kernel.function, set(), _source)])
    return f"{kernel.name}-{hashlib.sha256(toolchain.our_part() + identity.encode()).hexdigest()[:32]}"


def archive_name(capability: Capability, release: int = 0) -> str:
    """A cubin runs on the later GPUs of its generation too, under any driver since its `release` of CUDA."""
    return f"sm_{capability[0]}0-cuda{release}.zip" if capability else f"linux-{LEVEL}.zip"


def _suitable(capability: Capability) -> list[str]:
    if capability:
        from cuda.bindings import driver

        newest = driver.cuDriverGetVersion()[1] // 1000
        return [archive_name(capability, release) for release in range(newest, 0, -1)]
    triple, _, features = toolchain.processor().split(" ")
    has_level = {name[1:] for name in features.split(",") if name.startswith("+")} >= LEVEL_FEATURES
    return [archive_name(None)] if triple.startswith("x86_64") and "linux" in triple and has_level else []


@cache
def _archive(capability: Capability, process: int) -> zipfile.ZipFile | None:
    """One for each process, as a forked child would share its parent's place in the file."""
    if DEBUG or toolchain.settings() or not FOLDER.is_dir():
        return None
    present = [FOLDER / name for name in _suitable(capability) if (FOLDER / name).exists()]
    return zipfile.ZipFile(present[0]) if present else None


def machine_code(kernel: Kernel, signature: Any, capability: Capability) -> tuple[str, bytes] | None:
    """The symbol and the code, if they came with the package."""
    archive = _archive(capability, os.getpid())
    if not archive or not kernel.name.startswith("planish."):
        return None
    try:
        symbol, _, code = archive.read(key(kernel, signature)).partition(b"\0")
    except KeyError:
        return None
    return symbol.decode(), code
