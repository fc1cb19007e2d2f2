"""The caller's own array of points, for a `Smoother` that works in place."""

from typing import Any

import numpy as np

from planish import memory
from planish.compute import Device, Table, kernel
from planish.compute.rows import as_type, convert_into
from planish.errors import PlanishError
from planish.memory import Array


@kernel
def _compare(i: int, first: Table, second: Table, differs: Table) -> None:
    if first[i] != second[i]:
        differs[0] = 1


class CallersPoints:
    """Keeps a copy of what was last read or written, so that the caller's changes are noticed."""

    def __init__(self, device: Device, points: Any) -> None:
        self._device, self._points = device, points
        if self._view().readonly:
            raise PlanishError("in_place needs points that can be written to")
        self.seen = self._snapshot()

    def _view(self) -> Array:
        """Made anew each time, which orders it after the work that the caller has queued."""
        return memory.asarray(self._points, stream=self._device.place.get("stream"))

    def _snapshot(self) -> Array:
        return self._device.clone(self._device.borrow(self._view()))

    def changed(self) -> Array | None:
        """The points, if they differ from `seen`."""
        now, differs = self._snapshot(), self._device.zeros(1, np.uint8)
        self._device.run(_compare, now.size, now.reshape((-1,)), self.seen.reshape((-1,)), differs)
        return now if self._device.fetch(differs)[0] else None

    def rounded(self, points: Array) -> Array:
        """As they come back from the caller's array."""
        return as_type(self._device, as_type(self._device, points, self.seen.dtype), np.float64)

    def write(self, points: Array) -> None:
        """Returns once they have arrived, as the caller's next kernel may be on any stream."""
        convert_into(self._device, points, self.seen)
        self._device.copy(self.seen, view := self._view())
        if view.stream:
            view.stream.synchronize()
