"""A copy of rows of bytes on many cores that starts within microseconds.

Python threads hand the GIL to each other in about 50 µs, the time that the link takes for 2.5 MB.
The crew's threads stay in machine code instead, and stay awake from one piece of a transfer to the next.
"""

import threading
from typing import Any

from planish.memory.capacity import usable_cores

MOST_THREADS = 16
THREAD_BYTES = 128 << 10  # the least share of a transfer for which a thread is woken
TICKET_BYTES = 64 << 10
FREE_RIDES = 3  # transfers that go without the crew, so that a short program does not pay for its start


class Crew:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests = 0
        self._workers = 0
        self._lead: Any = None

    def muster(self, nbytes: int) -> int:
        """How many workers stand ready to help with a transfer of this size. May be none."""
        wanted = min(nbytes // THREAD_BYTES, MOST_THREADS, usable_cores()) - 1
        if wanted > self._workers:
            self._requests += 1
            if self._requests > FREE_RIDES:
                with self._lock:
                    self._grow(wanted)
        return max(min(wanted, self._workers), 0)

    def _grow(self, wanted: int) -> None:
        if self._lead is None:
            from planish.memory.machine import build

            self._board, self._serve, self._lead = build()
        while self._workers < wanted:
            try:
                threading.Thread(
                    target=self._serve, args=(self._board,), name="planish-crew", daemon=True
                ).start()
            except RuntimeError:  # the system allows no more threads, or the interpreter is shutting down
                return
            self._workers += 1

    def copy(
        self,
        helpers: int,
        target: tuple[int, int],
        source: tuple[int, int],
        width: int,
        size: int,
        step: int = 0,
    ) -> None:
        """Copy `size` bytes in rows of `width`. Each end is an address and a pitch. Callers take turns."""
        step = step or TICKET_BYTES
        with self._lock:
            self._lead(self._board, helpers, *target, *source, width, size, step, -(-size // step))


crew = Crew()
