"""What can be known and done without importing Numba, which would double the time of a short job."""

import hashlib
import os
import re
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import llvmlite

from planish.compute.debug import DEBUG
from planish.compute.kernel import Kernel

# All of Numba's settings, but those of its own cache and threads, which we do not use, and of its messages.
_SHAPES_CODE = re.compile(r"NUMBA_(?!.*(CACHE|THREADS|THREADING|WARN|_LOG|COLOR|SHOW_HELP|TRACEBACKS))")
# What code is made for: a GPU of this compute capability, or else the CPU.
Capability = tuple[int, int] | None


@cache
def our_part() -> bytes:
    here = Path(__file__).parent
    files = [*sorted(here.glob("*.py")), here.with_name("debug.py"), here.with_name("teams.py")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()


def settings() -> list[tuple[str, str]]:
    return sorted(item for item in os.environ.items() if _SHAPES_CODE.match(item[0]))


@cache
def digest() -> bytes:
    """What the compiler is: our part of it, Numba's version and settings, and LLVM's version."""
    numba = PathFinder.find_spec("numba")
    theirs = Path(numba.origin).with_name("_version.py").read_bytes() if numba and numba.origin else b""
    state = repr((llvmlite.__version__, settings(), DEBUG)).encode()
    return hashlib.sha256(our_part() + theirs + state).digest()


def target(capability: Capability) -> str:
    """All that code depends on beside the `digest`, the kernel and its signature."""
    return f"cuda {cuda_release()} {capability} {cuda_compiler()}" if capability else processor()


def build(kernel: Kernel, signature: Any, capability: Capability = None) -> tuple[str, bytes]:
    """Import Numba after all, and compile."""
    from planish.compute.jit.compiler import compile_for_cpu, compile_for_cuda

    if capability:
        return compile_for_cuda(kernel, signature, capability)
    return compile_for_cpu(kernel, signature)


def has_cuda_compiler() -> bool:
    return find_spec("numba_cuda") is not None


def cuda_release() -> int:
    from cuda.bindings import driver

    return int(driver.CUDA_VERSION) // 1000


@cache
def cuda_compiler() -> str:
    """What compiles for a GPU. NVVM gives one version for many releases, so its size stands for that."""
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib
    from numba_cuda import __version__

    try:
        nvvm = load_nvidia_dynamic_lib("nvvm").abs_path
    except DynamicLibNotFoundError:  # numba-cuda then takes the one that came with NVRTC
        nvvm = load_nvidia_dynamic_lib("nvrtc").abs_path
    return f"numba-cuda {__version__}, NVVM {nvvm and os.path.getsize(nvvm)}"


@cache
def processor() -> str:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return f"{llvm.get_process_triple()} {llvm.get_host_cpu_name()} {llvm.get_host_cpu_features().flatten()}"


def load_object(symbol: str, code: bytes) -> tuple[int, Any]:
    """The address of a function in an object file for the `processor`, and the owner of its code."""
    import llvmlite.binding as llvm

    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine.get_function_address(symbol), engine
