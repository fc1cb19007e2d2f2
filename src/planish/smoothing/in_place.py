"""The caller's own array of points, for a `Smoother` that works in place."""

from collections.abc import Callable
from typing import Any

import numpy as np

from planish import memory
from planish.compute import Device, Table, kernel
from planish.compute.rows import convert_into
from planish.errors import PlanishError
from planish.memory import Array


@kernel
def _take_changes(i: int, now: Table, seen: Table, points: Table, differs: Table) -> None:
    if now[i] != seen[i]:
        points[i], differs[0] = now[i], 1


class CallersPoints:
    """Keeps a copy of what was last read or written, so that the caller's changes are noticed."""

    def __init__(self, device: Device, points: Any) -> None:
        self._device, self._points = device, points
        if self._view().readonly:
            raise PlanishError("in_place needs points that can be written to")
        self._seen = self._snapshot()

    def _view(self) -> Array:
        """Made anew each time, which orders it after the work that the caller has queued."""
        return memory.asarray(self._points, stream=self._device.place.get("stream"))

    def _snapshot(self) -> Array:
        return self._device.clone(self._device.borrow(self._view()))

    def take_changes(self, points: Array, enter: Callable[[Array], None]) -> None:
        """If the caller has changed any coordinates, put them into a copy of `points` and `enter` that.

        The others are not read back, as single precision would make it seem that every wall has moved.
        """
        now, differs, points = self._snapshot(), self._device.zeros(1, np.uint8), self._device.clone(points)
        self._device.run(
            _take_changes, now.size, *(a.reshape((-1,)) for a in (now, self._seen, points)), differs
        )
        if self._device.fetch(differs)[0]:
            enter(points)
            self._seen = now

    def write(self, points: Array) -> None:
        """Returns once they have arrived, as the caller's next kernel may be on any stream."""
        convert_into(self._device, points, self._seen)
        self._device.copy(self._seen, view := self._view())
        if view.stream:
            view.stream.synchronize()
