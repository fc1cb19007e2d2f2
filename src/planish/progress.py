"""The phases of a job: timed, logged, told to the caller's `progress` function, and open to Ctrl-C."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

log = logging.getLogger("planish")

# Called with the phase's name, the steps done, and the most that there will be if that is known.
Callback = Callable[[str, int, int | None], None]

_dropped = threading.local()


def heed_interrupt() -> None:
    if vars(_dropped).pop("interrupt", False):
        raise KeyboardInterrupt


@contextmanager
def interruptible() -> Iterator[None]:
    """Python drops a Ctrl-C that lands in a finaliser. Raise it at the next step, or at the block's end."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def note(unraisable: Any) -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            _dropped.interrupt = True
        else:
            before(unraisable)

    before, sys.unraisablehook = sys.unraisablehook, note
    try:
        yield
    finally:
        sys.unraisablehook = before
        heed_interrupt()


class Progress:
    def __init__(self, callback: Callback | None = None) -> None:
        self.seconds: dict[str, float] = {}
        self._callback = callback
        self._phase: str | None = None
        self._total: int | None = None
        self._since = 0.0

    def begin(self, phase: str | None, total: int | None = None) -> None:
        """End the current phase, and start another unless it is None."""
        if phase == self._phase:
            return
        now = time.perf_counter()
        if self._phase is not None:
            self.seconds[self._phase] = self.seconds.get(self._phase, 0.0) + now - self._since
            log.debug("%s took %.3f s", self._phase, now - self._since)
        self._phase, self._total, self._since = phase, total, now
        self.step(0)

    def step(self, done: int) -> None:
        heed_interrupt()
        if self._callback and self._phase:
            self._callback(self._phase, done, self._total)
