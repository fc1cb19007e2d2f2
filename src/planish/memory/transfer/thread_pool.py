"""Python threads that share one large NumPy copy, of any layout. NumPy releases the GIL meanwhile."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import Any, TypeVar

from planish.memory.allocation.capacity import usable_cores

MAX_THREADS = 8  # more only contend for the GIL

Chunk = TypeVar("Chunk")


class _ThreadPool:
    """Threads are made on demand and shared by all callers. An idle one sleeps on its own inbox."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.idle: list[SimpleQueue[Any]] = []
        self.size = 0

    def acquire(self, most: int) -> SimpleQueue[Any] | None:
        try:
            return self.idle.pop()
        except IndexError:
            if self.size >= most:
                return None
        self.size += 1
        inbox: SimpleQueue[Any] = SimpleQueue()
        try:
            threading.Thread(target=self._serve, args=(inbox,), name="planish-copy", daemon=True).start()
        except RuntimeError:  # the system allows no more threads, or the interpreter is shutting down
            self.size -= 1
            return None
        return inbox

    def _serve(self, inbox: SimpleQueue[Any]) -> None:
        while True:
            work, chunks, reports = inbox.get()
            failure = _attempt(work, chunks)
            del work, chunks  # the caller's arrays must not outlive its call
            self.idle.append(inbox)
            reports.put(failure)
            del failure, reports


_threads = _ThreadPool()
if hasattr(os, "fork"):
    os.register_at_fork(after_in_child=_threads.reset)


def thread_count(wanted: int) -> int:
    """How many threads, the caller included, may work on one copy."""
    return min(wanted, MAX_THREADS, usable_cores()) if wanted > 1 else 1


def share(work: Callable[[Iterator[Chunk]], None], chunks: list[Chunk], threads: int) -> None:
    """Run `work` here and on idle workers. All draw from one iterator, so a slow thread takes less."""
    remaining = iter(chunks)
    reports: SimpleQueue[BaseException | None] = SimpleQueue()
    workers, most = 0, thread_count(MAX_THREADS) - 1
    while workers < threads - 1 and (inbox := _threads.acquire(most)):
        inbox.put((work, remaining, reports))
        workers += 1
    failures = [_attempt(work, remaining), *(reports.get() for _ in range(workers))]
    for failure in filter(None, failures):
        raise failure


def _attempt(work: Callable[[Iterator[Chunk]], None], chunks: Iterator[Chunk]) -> BaseException | None:
    try:
        work(chunks)
    except BaseException as error:
        deque(chunks, maxlen=0)  # leaves the other threads nothing more to do
        return error
    return None
