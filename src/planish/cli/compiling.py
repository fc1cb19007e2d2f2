"""`planish compile`: fill the cache with all that the manifest lists and the wheel did not bring."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

from planish import memory
from planish.capacity import usable_cores
from planish.cli import files
from planish.cli.console import Console
from planish.compute import cache, choose_device
from planish.compute.ahead.compiling import compile_launch, is_ready, known_launches
from planish.compute.ahead.workers import most_processes
from planish.errors import PlanishError
from planish.memory.cuda.errors import one_line


def run(console: Console, device: str, processes: int | None = None) -> None:
    files.check_device(device)
    folder, start = cache.folder(), time.perf_counter()
    try:
        cache.check_writable()
    except OSError as error:
        raise PlanishError(
            f"cannot keep kernels in {folder}: {error.strerror}; set PLANISH_CACHE_DIR to another folder"
        ) from None
    devices = [device] if device != "auto" else ["cpu", "cuda"][: 1 + memory.cuda_available()]
    targets = [choose_device(name, 1).supply.capability for name in devices]
    tasks = [
        (one, target) for target in targets for one in known_launches(target) if not is_ready(one, target)
    ]
    # A fresh process for each, as CUDA does not survive a fork.
    pool = ProcessPoolExecutor(
        processes or most_processes(usable_cores()), multiprocessing.get_context("spawn")
    )
    try:
        for done, job in enumerate([pool.submit(compile_launch, *task) for task in tasks]):
            console.progress("compile", done, len(tasks))
            if failure := job.exception():
                raise PlanishError(f"cannot compile {tasks[done][0].name}: {one_line(failure)}")
    finally:
        pool.shutdown(cancel_futures=True)
    new, seconds = len(tasks), time.perf_counter() - start
    record = {"command": "compile", "devices": devices, "compiled": new, "folder": str(folder)}
    line = f"compiled {new} kernels for {' and '.join(devices)} in {seconds:.0f} s; they are in {folder}"
    console.result({**record, "seconds": seconds}, [line])
