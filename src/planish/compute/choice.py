"""From the `device=`, `threads=` and `stream=` of a call to the device that runs it."""

import re
import sys
import warnings
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

from planish import memory
from planish.capacity import usable_cores
from planish.compute.cpu import MOST_THREADS, Cpu
from planish.compute.device import Device, on_gpu
from planish.compute.jit.toolchain import has_cuda_compiler
from planish.errors import PlanishError
from planish.memory.cuda.driver import HOST_ADVICE
from planish.memory.cuda.errors import NO_DEVICE

CUDA_START_SECONDS = 0.4  # to load the driver and make a context
THREAD_EFFICIENCY = 0.6  # of each thread after the first
SHARE_SECONDS = 0.03  # the least work that keeps a further thread busy


def choose_device(
    device: str = "auto",
    threads: int | None = None,
    *,
    data: Any = None,
    stream: Any = None,
    core_seconds: float = 0.0,
    launch_seconds: float = 0.0,
    turn: int | None = None,
    job: tuple[str, ...] = (),
) -> Device:
    """`auto` follows `data` to its GPU, and otherwise takes the GPU only where that should finish first.

    A GPU that nothing names is the calling thread's current one.

    Args:
        core_seconds: about how long the job takes on one core.
        launch_seconds: about how much longer it takes on a GPU if it is tiny.
        turn: which of the processes that share out the machine's GPUs this is, in place of the current GPU.
        job: what is known of it, so that kernels which it will need can be compiled on all its cores.
    """
    named = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", str(device))
    if not named:
        raise PlanishError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    if threads is not None and not (isinstance(threads, Integral) and 1 <= threads <= MOST_THREADS):
        raise PlanishError(f"threads must be a whole number from 1 to {MOST_THREADS}, not {threads!r}")
    threads = usable_cores() if threads is None else int(threads)
    resident, gpu = on_gpu(data), partial(_gpu, stream, threads, job)
    if device == "auto" and not resident and stream is None:
        speedup = 1 + min(THREAD_EFFICIENCY * (threads - 1), core_seconds / SHARE_SECONDS)
        started = "cuda.bindings.driver" in sys.modules
        worth_it = core_seconds / speedup > launch_seconds + (0.0 if started else CUDA_START_SECONDS)
        return (_working(gpu, turn) if worth_it and has_cuda_compiler() else None) or Cpu(threads, job)
    if device == "cpu":
        return Cpu(threads, job)
    try:
        if named[1] or resident:
            return gpu(int(named[1]) if named[1] else memory.asarray(data).device)
        return gpu(_index_for(turn))
    except memory.CudaError as error:
        error.description = error.description.replace(HOST_ADVICE, "or use device='cpu'")
        error.args = error.code, error.name, error.description, error.call
        raise


def _index_for(turn: int | None) -> int | None:
    return None if turn is None else turn % max(memory.device_count(), 1)


def _gpu(stream: Any, cores: int, job: tuple[str, ...], index: int | None) -> Device:
    from planish.compute.cuda import Cuda

    return Cuda(stream, index, cores, job)


def _working(gpu: Callable[[int | None], Device], turn: int | None) -> Device | None:
    """Says why there is none, unless the machine shows no GPU at all."""
    try:
        return gpu(_index_for(turn))
    except memory.CudaError as error:
        if error.code != NO_DEVICE:
            cause = error.description.removesuffix(f", {HOST_ADVICE}")
            warnings.warn(f"the job runs on the CPU, as the GPU cannot be used: {cause}", stacklevel=1)
        return None
