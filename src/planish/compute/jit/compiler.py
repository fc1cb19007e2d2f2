"""Numba's part: turn a kernel and a signature into machine code for the CPU or for a GPU."""

import gc
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from importlib.machinery import PathFinder, SourceFileLoader
from types import FunctionType, SimpleNamespace
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import typed_passes
from numba.extending import overload

from planish.compute.debug import CheckedLaunch, CheckedTable
from planish.compute.jit import bounds, lowering, team_lowering
from planish.compute.jit.libraries import lean_libraries
from planish.compute.kernel import DEVICE_FUNCTIONS, Kernel, used_globals
from planish.compute.primitives import PRIMITIVES
from planish.memory import Array

# Without reference counts, exceptions and wrappers, the machine code needs nothing of Numba to run.
_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}
_ENTRY = "compile_for_cpu.<locals>.run"
_lock = threading.Lock()
_linked: set[str] = set()  # the names of device functions
_target: ContextVar[Any] = ContextVar("target")  # the GPU for which this thread is compiling


@cache
def _link(function: Callable[..., Any]) -> Any:
    """A copy of a device function that Numba knows, and that calls such copies in turn."""
    if function in PRIMITIVES:
        module = team_lowering if function.__name__.startswith("team_") else lowering
        return getattr(module, function.__name__)
    if function not in DEVICE_FUNCTIONS:
        raise TypeError(f"kernel code calls {function.__qualname__}, which is not marked @device_function")
    scope = {
        name: _link(value) if isinstance(value, FunctionType) else value
        for name, value in used_globals(function).items()
    }
    scope["__name__"] = function.__module__
    copy = FunctionType(function.__code__, scope, function.__name__, function.__defaults__)
    _linked.add(copy.__qualname__)
    passes_none = hasattr(function, "passes_none")
    options: Any = {"forceinline": True, **_OPTIONS}

    @overload(copy, jit_options=options, strict=False, inline=getattr(function, "inline", "never"))
    def choose(*kinds: Any) -> Any:
        return _nothing if passes_none and kinds[0] == types.none else copy

    return copy


def _nothing(a: Any, b: Any = None, c: Any = None, d: Any = None) -> None:  # the inliner takes no star
    return None


def _numba_type(signature: Any) -> Any:
    if not isinstance(signature, tuple):
        return {None: types.none, int: types.int64, float: types.float64}[signature]
    if signature[0] is Array:
        item: Any = numba.from_dtype(signature[1])
        for length in reversed(signature[2]):
            item = types.UniTuple(item, length)
        return types.CPointer(item)
    members = [_numba_type(member) for member in signature[1:]]
    if signature[0] is CheckedTable:
        return bounds.CheckedPointer(members[0].dtype)
    return types.BaseTuple.from_types(members, signature[0])


def _body(kernel: Kernel, signature: Any) -> Any:
    checked = any(isinstance(member, tuple) and member[0] is CheckedLaunch for member in signature)
    return bounds.guarded(_link(kernel.function)) if checked else _link(kernel.function)


@contextmanager
def _without_collector() -> Iterator[None]:
    """The compiler makes many objects that live on, and the collector would go over them again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def _keeping_stores(passes: Any) -> Iterator[None]:
    """After it inlines, Numba drops stores to the tables of a local tuple as dead. LLVM knows what is."""
    eliminate, passes.dead_code_elimination = passes.dead_code_elimination, lambda *_, **__: None
    try:
        yield
    finally:
        passes.dead_code_elimination = eliminate


def compile_for_cpu(kernel: Kernel, signature: Any) -> tuple[str, bytes]:
    """An object file and its symbol: `int32 f(void*, void*, void* arguments, int64 start, int64 stop)`."""
    with _lock, _without_collector(), lean_libraries(_linked, _ENTRY), _keeping_stores(typed_passes):
        body = _body(kernel, signature)

        def run(arguments: Any, start: int, stop: int) -> None:
            values = arguments[0]
            for item in range(start, stop):
                body(item, *values)

        compiled = numba.njit(**{"no_cpython_wrapper": True, **_OPTIONS})(run)
        compiled.compile((types.CPointer(_numba_type(signature)), types.int64, types.int64))
        (result,) = compiled.overloads.values()
        _, _, (machine_code, _) = result.library.serialize_using_object_code()
        return result.fndesc.mangled_name, machine_code


class _WithoutRowStack(SourceFileLoader):
    """Finds and loads the one module of numba-cuda 0.30 that names `np.row_stack`, which NumPy 2.5 lacks."""

    @classmethod
    def find_spec(cls, name: str, path: Any, target: Any = None) -> Any:
        spec = PathFinder.find_spec(name, path) if name == "numba.cuda.np.arrayobj" else None
        if spec and spec.origin:
            spec.loader = cls(name, spec.origin)
        return spec

    def get_code(self, name: str) -> Any:
        source = self.get_data(self.path).replace(b"overload(np.row_stack)(impl_np_vstack)", b"pass")
        return self.source_to_code(source, self.path)


@cache
def _numba_cuda() -> Any:
    if "row_stack" not in vars(np):
        sys.meta_path.insert(0, _WithoutRowStack)
    from numba import cuda

    # Callees, numba-cuda's own among them, are compiled for the current device whatever `cc` says, and
    # asking for that starts numba-cuda's memory manager. All but our own compilations still get that device.
    current_device = cuda.dispatcher.get_current_device
    cuda.dispatcher.get_current_device = lambda: _target.get(None) or current_device()
    return cuda


def compile_to_ptx(kernel: Kernel, signature: Any, capability: tuple[int, int]) -> tuple[str, bytes]:
    """PTX and its entry point, whose parameters are the item count and the arguments. Needs no GPU.

    Each row of a block takes one item.
    """
    with _lock, _without_collector():
        cuda, body = _numba_cuda(), _body(kernel, signature)

        def run(count: int, values: Any) -> None:
            item = np.int64(cuda.blockIdx.x) * cuda.blockDim.y + cuda.threadIdx.y
            if item < count:
                body(item, *values)

        run.__qualname__ = kernel.function.__name__  # the name that profilers show
        context, kind = copy_context(), types.void(types.int64, _numba_type(signature))
        context.run(_target.set, SimpleNamespace(compute_capability=capability))
        with _keeping_stores(sys.modules["numba.cuda.core.typed_passes"]):
            ptx, _ = context.run(cuda.compile, run, kind, cc=capability, abi="numba", device=False)
    return re.findall(r"\.entry (\w+)", ptx)[0], ptx.encode()


def assemble(ptx: bytes, capability: tuple[int, int]) -> bytes:
    """A driver loads a cubin from a toolkit newer than itself, but not such PTX."""
    from cuda.core import Program, ProgramOptions

    options = ProgramOptions(arch="sm_{}{}".format(*capability))
    return bytes(Program(ptx.decode(), "ptx", options).compile("cubin").code)


def compile_for_cuda(kernel: Kernel, signature: Any, capability: tuple[int, int]) -> tuple[str, bytes]:
    symbol, ptx = compile_to_ptx(kernel, signature, capability)
    return symbol, assemble(ptx, capability)
