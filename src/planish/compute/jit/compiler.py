"""Numba's part: turn a kernel and a signature into machine code for the CPU or for a GPU."""

import re
import threading
from collections.abc import Callable
from functools import cache
from types import FunctionType, SimpleNamespace
from typing import Any
from unittest import mock

import numba
import numpy as np
from numba import types
from numba.extending import overload

from planish.compute.jit import lowering, team_lowering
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
_lock = threading.Lock()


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
    passes_none = hasattr(function, "passes_none")
    options: Any = {"forceinline": True, **_OPTIONS}

    @overload(copy, jit_options=options, strict=False)
    def choose(*kinds: Any) -> Any:
        return _nothing if passes_none and kinds[0] == types.none else copy

    return copy


def _nothing(*_: Any) -> None:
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
    return types.BaseTuple.from_types(members, signature[0])


def compile_for_cpu(kernel: Kernel, signature: Any) -> tuple[str, bytes]:
    """An object file and its symbol: `int32 f(void*, void*, void* arguments, int64 start, int64 stop)`."""
    with _lock:
        body = _link(kernel.function)

        def run(arguments: Any, start: int, stop: int) -> None:
            values = arguments[0]
            for item in range(start, stop):
                body(item, *values)

        compiled = numba.njit(**{"no_cpython_wrapper": True, **_OPTIONS})(run)
        compiled.compile((types.CPointer(_numba_type(signature)), types.int64, types.int64))
        (result,) = compiled.overloads.values()
        _, _, (machine_code, _) = result.library.serialize_using_object_code()
        return result.fndesc.mangled_name, machine_code


@cache
def _numba_cuda() -> Any:
    # numba-cuda 0.30 reads `np.row_stack` on import, which NumPy 2.5 has removed.
    with mock.patch.object(np, "row_stack", np.vstack, create=not hasattr(np, "row_stack")):
        import numba.cuda.np.arrayobj
    return numba.cuda


def compile_for_cuda(kernel: Kernel, signature: Any, capability: tuple[int, int]) -> tuple[str, bytes]:
    """A cubin and its entry point, whose parameters are the item count and the arguments. Needs no GPU.

    Each row of a block takes one item.
    """
    from cuda.core import Program, ProgramOptions

    with _lock:
        cuda, body = _numba_cuda(), _link(kernel.function)

        def run(count: int, values: Any) -> None:
            item = np.int64(cuda.blockIdx.x) * cuda.blockDim.y + cuda.threadIdx.y
            if item < count:
                body(item, *values)

        run.__qualname__ = kernel.function.__name__  # the name that profilers show
        # Callees are compiled for the current device unless they are told of another.
        target = SimpleNamespace(compute_capability=capability)
        with mock.patch("numba.cuda.dispatcher.get_current_device", lambda: target):
            ptx, _ = cuda.compile(
                run, types.void(types.int64, _numba_type(signature)), cc=capability, abi="numba", device=False
            )
    # A driver loads a cubin from a toolkit newer than itself, but not such PTX.
    options = ProgramOptions(arch="sm_{}{}".format(*capability))
    return re.findall(r"\.entry (\w+)", ptx)[0], bytes(Program(ptx, "ptx", options).compile("cubin").code)
