"""Processes that compile a job's next kernels while it waits for one. Threads would share the GIL.

They are plain subprocesses, since `multiprocessing` would run the caller's script again in each.
"""

import atexit
import contextlib
import json
import math
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from planish.capacity import free_host_bytes
from planish.compute.ahead.compiling import compile_launch, is_ready
from planish.compute.ahead.manifest import Launch
from planish.compute.cache import check_writable
from planish.compute.jit.toolchain import Capability
from planish.errors import PlanishError

MOST_PROCESSES = 16
PROCESS_BYTES = 1 << 30  # free memory for each; one takes up to half of that
# Once a job has run so long without a wait it may well have all that it needs, and it gets its cores back.
PAUSE_SECONDS = 0.5
IDLE_SECONDS = 10.0  # after which a process ends, and the callees that it has typed are lost


def most_processes(cores: int) -> int:
    """How many may compile at once, the job's own among them."""
    given = os.environ.get("PLANISH_COMPILE_PROCESSES") or None
    if given is None:
        return max(1, min(cores, MOST_PROCESSES, free_host_bytes() // PROCESS_BYTES))
    if not given.isdecimal() or int(given) < 1:
        raise PlanishError(f"PLANISH_COMPILE_PROCESSES must be a whole number from 1, not {given!r}")
    return int(given)


def can_help() -> bool:
    """In a program that embeds Python, `sys.executable` is that program."""
    with contextlib.suppress(OSError):
        check_writable()
        return Path(sys.executable or "").name.startswith("python")
    return False


def _start() -> "subprocess.Popen[str]":
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "planish.compute.ahead.compiling"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # the job meets the same error, if it ever needs that kernel
        text=True,
    )


class Workers:
    """A thread feeds each process. A failure here does no harm, as the job compiles what is missing."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._wanted: dict[tuple[Launch, Capability], float] = {}  # with their chances
        self._taken: set[tuple[Launch, Capability]] = set()
        self._under_way: set[tuple[Launch, Capability]] = set()
        self._until = 0.0
        self._threads: list[threading.Thread] = []
        self._processes: list[subprocess.Popen[str]] = []
        self._owner = os.getpid()
        atexit.register(self.stop)

    @contextlib.contextmanager
    def beside(
        self, needed: Launch, likely: dict[Launch, float], capability: Capability, count: int
    ) -> Iterator[None]:
        """`count` processes work on the `likely` launches, while the caller gets the one that is `needed`."""
        with self._changed:
            self._wanted = {(launch, capability): chance for launch, chance in likely.items()}
            self._until = math.inf
            self._threads = [thread for thread in self._threads if thread.is_alive()]
            while len(self._threads) < min(count, len(likely)):
                self._threads.append(threading.Thread(target=self._feed, name="planish-compile", daemon=True))
                self._threads[-1].start()
            self._changed.notify_all()
        try:
            while (needed, capability) in self._under_way and (task := self._take(least_chance=1.0)):
                with self._working_on(task):
                    compile_launch(*task)
            yield
        finally:
            self._until = time.monotonic() + PAUSE_SECONDS

    def stop(self) -> None:
        if os.getpid() == self._owner:
            with self._changed:
                self._wanted = {}
                for process in self._processes:
                    process.kill()
                    process.wait()

    def _take(self, least_chance: float = 0.0) -> tuple[Launch, Capability] | None:
        with self._changed:
            for task, chance in self._wanted.items():
                if task not in self._taken and chance >= least_chance and time.monotonic() < self._until:
                    self._taken.add(task)
                    return task
        return None

    @contextlib.contextmanager
    def _working_on(self, task: tuple[Launch, Capability]) -> Iterator[None]:
        self._under_way.add(task)
        try:
            with contextlib.suppress(Exception):  # the manifest may be out of date
                yield
        finally:
            self._under_way.discard(task)

    def _next(self) -> tuple[Launch, Capability] | None:
        with self._changed:
            return self._changed.wait_for(self._take, IDLE_SECONDS)

    def _feed(self) -> None:
        with contextlib.suppress(OSError), contextlib.ExitStack() as closing:
            process = None
            while task := self._next():
                with self._working_on(task):
                    if is_ready(*task):
                        continue
                    if not process or process.poll() is not None:
                        with self._changed:
                            self._processes.append(process := closing.enter_context(_start()))
                            closing.callback(self._processes.remove, process)
                            closing.callback(process.kill)
                    assert process.stdin and process.stdout
                    print(json.dumps(task), file=process.stdin, flush=True)
                    if not process.stdout.readline():
                        process.wait()


@cache
def workers(process: int) -> Workers:
    """One for each process, as a forked child has none of its parent's threads."""
    return Workers()
