"""Failures of CUDA calls, told from the caller's point of view."""

import os
import re
import sys
from collections.abc import Callable
from importlib import import_module
from types import FrameType
from typing import Any

OUT_OF_MEMORY = 2  # the driver and the runtime agree on this code
NO_DEVICE = 100
_OUT_OF_MEMORY_NAMES = ("CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorMemoryAllocation")

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep  # the folder of planish.memory


class CudaError(RuntimeError):
    """A CUDA call that failed, or a GPU that is not there.

    `code`, `name` and `description` are CUDA's own, and `call` names the function that failed.
    `file` and `line` are those of the nearest caller outside `planish.memory`.
    """

    def __init__(self, code: int, name: str, description: str, call: str) -> None:
        super().__init__(code, name, description, call)
        self.code = code
        self.name = name
        self.description = description
        self.call = call
        frame = sys._getframe(1)
        while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
            frame = frame.f_back
        self.file = frame.f_code.co_filename
        self.line = frame.f_lineno

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}"
        return f"{place}: {self.call} failed with {self.name} ({self.code}): {self.description}"


class OutOfMemoryError(CudaError, MemoryError):
    """A request that did not fit. `requested` and `free` count bytes, where they are known."""

    requested: int | None = None
    free: int | None = None


def out_of_memory(call: str, requested: int, free: int, where: str, advice: str) -> OutOfMemoryError:
    description = f"asked for {_format_bytes(requested)} {where}, with {_format_bytes(free)} free; {advice}"
    error = OutOfMemoryError(OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY", description, call)
    error.requested, error.free = requested, free
    return error


def check(result: Any, call: str | None = None) -> Any:
    """Unwrap what a driver, runtime or NVRTC function of cuda-bindings returned, or raise `CudaError`.

    Gives None, the one value, or a tuple of several. The failed function's name is read from the
    calling expression, as in `check(driver.cuInit(0))`; `call` supplies it otherwise.
    """
    if result[0]:
        status = result[0]
        error = OutOfMemoryError if status.name in _OUT_OF_MEMORY_NAMES else CudaError
        raise error(int(status), status.name, _describe(status), call or _call_in(sys._getframe(1)))
    if len(result) == 1:
        return None
    return result[1] if len(result) == 2 else result[1:]


def check_core(make: Callable[..., Any], *arguments: Any) -> Any:
    """Call into cuda.core, whose errors have no code, but a text that starts with the driver's name."""
    try:
        return make(*arguments)
    except Exception as error:
        statuses = import_module("cuda.bindings.driver").CUresult.__members__
        status = statuses.get(str(error).partition(":")[0])
        if status is None:
            raise
    return check((status,), make.__name__)


def one_line(error: BaseException) -> str:
    """Another library's error, to be quoted in ours."""
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__


def _describe(status: Any) -> str:
    module, function = {
        "cudaError_t": ("runtime", "cudaGetErrorString"),
        "nvrtcResult": ("nvrtc", "nvrtcGetErrorString"),
    }.get(type(status).__name__, ("driver", "cuGetErrorString"))
    try:
        text = getattr(import_module(f"cuda.bindings.{module}"), function)(status)[1]
    except (ImportError, RuntimeError):  # the library that holds the texts is not installed
        text = None
    return text.decode() if text else "CUDA gave no description"


def _call_in(frame: FrameType) -> str:
    """The outermost CUDA function named in the expression that `frame` is evaluating."""
    import dis

    def span(step: Any) -> tuple[tuple[int, int], tuple[int, int]]:
        first, last, left, right = (number or 0 for number in step.positions)
        return (first, left), (last, right)

    steps = [step for step in dis.get_instructions(frame.f_code) if step.offset <= frame.f_lasti]
    start, end = span(steps[-1])
    for step in steps:
        named = step.opname.startswith("LOAD") and re.match(r"(cu|cuda|nvrtc)[A-Z]", str(step.argval))
        if named and start <= span(step)[0] <= end:
            return step.argval
    return "a CUDA call"


def _format_bytes(nbytes: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20)):
        if nbytes >> shift:
            return f"{nbytes} bytes ({nbytes / (1 << shift):.1f} {unit})"
    return f"{nbytes} bytes"
