"""The phases of a job: timed, logged, and told to the caller's `progress` function."""

import logging
import time
from collections.abc import Callable

log = logging.getLogger("planish")

# Called with the phase's name, the steps done, and the most that there will be if that is known.
Callback = Callable[[str, int, int | None], None]


class Progress:
    def __init__(self, callback: Callback | None = None) -> None:
        self.seconds: dict[str, float] = {}
        self._callback = callback
        self._phase: str | None = None
        self._total: int | None = None
        self._since = 0.0

    def begin(self, phase: str | None, total: int | None = None) -> None:
        """End the current phase, and start another unless it is None."""
        now = time.perf_counter()
        if self._phase is not None:
            self.seconds[self._phase] = self.seconds.get(self._phase, 0.0) + now - self._since
            log.debug("%s took %.3f s", self._phase, now - self._since)
        self._phase, self._total, self._since = phase, total, now
        self.step(0)

    def step(self, done: int) -> None:
        if self._callback and self._phase:
            self._callback(self._phase, done, self._total)
