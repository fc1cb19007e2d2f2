"""A copy of rows of bytes on many cores that starts within microseconds.

Python threads hand the GIL to each other in about 50 µs, the time that the link takes for 2.5 MB.
The crew's threads stay in machine code instead, and stay awake from one piece of a transfer to the next.
"""

import sys
import threading
import time
from typing import Any

from planish.memory.allocation.capacity import usable_cores

MOST_THREADS = 16
THREAD_BYTES = 64 << 10  # the least share of a transfer for which a thread is woken
TICKET_BYTES = (16 << 10, 32 << 10)  # the least and the most that a thread takes at once

# Loading LLVM takes 50 ms or more, which a short program would not win back. Unless it is loaded
# already, the crew starts once transfers have earned this many points: one each, and one per 128 MiB.
POINTS_TO_START = 8
POINT_BYTES = 128 << 20

# A transfer this small is over before sleeping workers arrive. It wakes them only as part of a series.
BRIEF_BYTES = 2 << 20
SERIES_SECONDS = 1e-3

End = tuple[int, int]  # an address and a pitch


class Crew:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._points = 0.0
        self._last_request = 0.0
        self._workers = 0
        self._lead: Any = None

    def muster(self, nbytes: int) -> int:
        """How many workers stand ready to help with a transfer of this size. May be none."""
        wanted = min(nbytes // THREAD_BYTES, MOST_THREADS, usable_cores()) - 1
        if wanted > self._workers:
            self._points += 1 + nbytes / POINT_BYTES
            if self._points >= POINTS_TO_START or "llvmlite.binding" in sys.modules:
                with self._lock:
                    self._grow(wanted)
        before, self._last_request = self._last_request, time.monotonic()
        if nbytes < BRIEF_BYTES and self._last_request - before > SERIES_SECONDS:
            return 0
        return max(min(wanted, self._workers), 0)

    def _grow(self, wanted: int) -> None:
        if self._lead is None:
            from planish.memory.transfer.copy_loops import build

            self._board, self._serve, self._lead = build()
        while self._workers < wanted:
            try:
                threading.Thread(
                    target=self._serve, args=(self._board,), name="planish-crew", daemon=True
                ).start()
            except RuntimeError:  # the system allows no more threads, or the interpreter is shutting down
                return
            self._workers += 1

    def copy(self, helpers: int, target: End, source: End, width: int, size: int, streaming: bool) -> None:
        """Copy `size` bytes in rows of `width`, past the caches if `streaming`. Callers take turns."""
        step = min(max(size >> 7, TICKET_BYTES[0]), TICKET_BYTES[1])
        with self._lock:
            self._lead(self._board, helpers, *target, *source, width, size, step, streaming, -(-size // step))

    def touch(self, helpers: int, target: End, count: int) -> None:
        """Write some byte to each of `count` places, which are shared out one by one."""
        with self._lock:
            self._lead(self._board, helpers, *target, self._board, 0, 1, count, 1, False, count)


crew = Crew()
