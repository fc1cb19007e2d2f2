"""How a kernel reports bad input: by the lowest number at fault, which is the same on every run."""

import numpy as np

from planish.compute import Device

_NONE = 2**62


class Faults:
    """One slot for each kind of fault. A kernel calls `atomic_min(table, kind, number)`."""

    def __init__(self, device: Device, kinds: int = 1) -> None:
        self._device = device
        self.table = device.full(kinds, _NONE, np.int64)

    def first(self) -> list[int | None]:
        """For each kind, the lowest number reported, or None."""
        return [None if number == _NONE else number for number in self._device.fetch(self.table).tolist()]
