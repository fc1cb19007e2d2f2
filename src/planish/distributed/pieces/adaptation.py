"""A run on a piece, whose last remedies pass over the cells that a later round will make anew."""

import numpy as np

from planish.adaptation.cavity.elements import ORIGINS
from planish.adaptation.state import Adaptation
from planish.compute import Table, kernel
from planish.domain.working import Tables
from planish.memory import Array
from planish.topology.elements import is_cell

PERFECT = 1.0  # a shape


@kernel
def _excuse(element: int, mesh: Tables, origins: Table, excused: Table, shapes: Table) -> None:
    row = mesh.stars.elements[element]
    for vertex in row:
        if is_cell(row) and origins[vertex] >= 0 and excused[origins[vertex]]:
            shapes[element] = PERFECT


class PieceAdaptation(Adaptation):
    """The cells at a cut are its worst, and would take all the attention that the others need."""

    _excused: Array | None = None

    def excuse(self, flags: np.ndarray) -> None:
        """From now on, the cells at these vertices of the input count as perfect."""
        self._excused = self.work.device.borrow(flags.astype(np.uint8)) if flags.any() else None

    @property
    def shapes(self) -> Array:
        work, shapes = self.work, super().shapes
        if self._excused is not None:
            shapes = work.device.clone(shapes)
            work.device.run(_excuse, len(shapes), work.tables, work[ORIGINS], self._excused, shapes)
        return shapes
