"""Keeps objects alive until the device has finished with them, without blocking the caller."""

import time
from _thread import allocate_lock, start_new_thread
from queue import SimpleQueue

from planish.memory.driver import Context, cu
from planish.memory.errors import CudaError
from planish.memory.streams import Event, Stream

POLL_SECONDS = 0.002  # how late memory may come back; no result waits on it

# Finalisers call in here, on any thread and at any moment, so nothing may wait for a lock.
_arrivals: SimpleQueue[tuple[Context, Event, object]] = SimpleQueue()
_started = allocate_lock()


def keep_until_done(stream: Stream, thing: object) -> None:
    """Hold a reference to `thing` until the work now on `stream` is finished."""
    try:
        if stream.capturing():
            stream.held.append(thing)
        elif not stream.done():
            keep_until(stream.context, stream.record(), thing)
    except CudaError:
        pass  # the context has failed: it runs nothing more, and its next user is told


def keep_until(context: Context, event: Event, thing: object) -> None:
    _arrivals.put((context, event, thing))
    if cu.usable and _started.acquire(blocking=False):
        start_new_thread(_watch, ())


def _watch() -> None:
    # Otherwise a query from this thread would abort a graph capture on another.
    cu.cuThreadExchangeStreamCaptureMode(cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
    waiting: list[tuple[Context, Event, object]] = []
    while True:
        while not waiting or not _arrivals.empty():
            waiting.append(_arrivals.get())
        time.sleep(POLL_SECONDS)
        if not cu.usable:
            return
        waiting = [entry for entry in waiting if _pending(entry[0], entry[1])]


def _pending(context: Context, event: Event) -> bool:
    try:
        with context:
            return not event.done()
    except CudaError:
        return False
