"""Lead the cell count to the prediction.

The unit range spans a factor of two in length, so a mesh can settle with half or twice the cells that its
metric implies, as a refined lattice does. Shifting the range for a few iterations unsettles it.
"""

import numpy as np

from planish.adaptation import tuning
from planish.adaptation.sizing.following import expected_cells
from planish.adaptation.state import Adaptation
from planish.compute import Table, kernel, select
from planish.compute.rows import gather
from planish.domain.constraints import CONSTRAINTS
from planish.domain.working import FIXED, Tables
from planish.metric.corrections.held import RAISED
from planish.topology.elements import is_cell


@kernel
def _mark_free(element: int, mesh: Tables, constraints: Table, raised: Table, flags: Table) -> None:
    row = mesh.stars.elements[element]
    flags[element] = free = is_cell(row) and not constraints[element]
    for vertex in row:
        if free and (mesh.classification[vertex] == FIXED or raised[vertex]):
            flags[element] = 0


def _counts(run: Adaptation) -> tuple[int, float]:
    """The cells, and how many the metric asks for, apart from what is held and the cells that lead to it."""
    work, device = run.work, run.work.device
    if not (run.followed and run.followed.holds):
        return run.count_cells(), expected_cells(work)
    flags = device.empty(work.element_count, np.uint8)
    raised = work[RAISED] if run.followed.raised else device.zeros(work.vertex_count, np.int32)
    device.run(_mark_free, len(flags), work.tables, work[CONSTRAINTS], raised, flags)
    free = select(device, flags)
    return len(free), expected_cells(work, gather(device, work.elements, free)) if len(free) else 0.0


class ComplexityControl:
    def __init__(self, unit: float, most_tries: int) -> None:
        """Edges are to be `unit` long in the metric."""
        self._unit, self._most_tries = unit, most_tries
        self.bias, self._tries = 1.0, 0  # a factor on the unit range

    def adjust(self, run: Adaptation) -> bool:
        """Set the bias for another iteration, unless the count is as near as it will get."""
        assert run.followed
        if self._tries == self._most_tries or run.followed.turns_freely:
            return False
        work, (cells, expected) = run.work, run.problem.in_all(*_counts(run))
        if (expected := expected / self._unit**work.dimension) < tuning.FEWEST_CELLS:
            return False
        ratio, regular = cells / expected, work.dimension == 2 and work.isotropic is not None
        near_enough = (
            tuning.NEAR_ENOUGH_IF_CAPPED[work.dimension] if run.followed.capping else tuning.NEAR_ENOUGH
        )
        if max(ratio, 1 / ratio) < (tuning.NEAR_ENOUGH_IF_REGULAR if regular else near_enough):
            return False
        kept = self.bias if (self.bias > 1) == (ratio > 1) else 1.0
        wanted = kept * ratio ** (tuning.BIAS_GAIN / work.dimension)
        self.bias = min(max(wanted, 1 / tuning.STRONGEST_BIAS), tuning.STRONGEST_BIAS)
        self._tries += 1
        return True
