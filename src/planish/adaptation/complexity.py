"""Lead the cell count to the prediction.

The unit range spans a factor of two in length, so a mesh can settle with half or twice the cells that its
metric implies, as a refined lattice does. Shifting the range for a few iterations unsettles it.
"""

import math

from planish.adaptation.state import State
from planish.adaptation.tuning import Rules, sizing_rules
from planish.compute import reduce
from planish.metric.isotropic import as_tensors
from planish.metric.prediction import predicted_cells

NEAR_ENOUGH = 1.085
NEAR_ENOUGH_IF_REGULAR = 1.5  # triangles of one size lose more by losing their regular pattern
FEWEST_CELLS = 300  # in a coarser mesh the boundary decides the count
MOST_TRIES = 8
GAIN = 1.2
STRONGEST = 1.25  # the factor on a length limit


class Counting:
    def __init__(self) -> None:
        self._bias, self._tries = 1.0, 0

    def biased_rules(self, state: State) -> Rules | None:
        """The rules for another iteration, or None if the count is as near as it will get."""
        work, device = state.work, state.device
        if self._tries == MOST_TRIES or reduce(device, state.ledger.locked[: work.element_count], "max"):
            return None
        regular = work.dimension == 2 and work.fineness is not None
        with as_tensors(work) as rows:
            expected = predicted_cells(
                device, work.points, work.elements[: work.element_count], rows[: work.vertex_count]
            )
        ratio = state.count_cells() / expected
        if expected < FEWEST_CELLS or max(ratio, 1 / ratio) < (
            NEAR_ENOUGH_IF_REGULAR if regular else NEAR_ENOUGH
        ):
            return None
        kept = self._bias if (self._bias > 1) == (ratio > 1) else 1.0
        self._bias = min(max(kept * ratio ** (GAIN / work.dimension), 1 / STRONGEST), STRONGEST)
        self._tries += 1
        rules = sizing_rules(work.dimension)
        long, short = (
            rules.split.long * min(self._bias, math.sqrt(self._bias)),
            rules.collapse.short * max(self._bias, 1.0),
        )
        return rules._replace(
            causes=rules.causes._replace(long=long, short=short),
            split=rules.split._replace(long=long),
            collapse=rules.collapse._replace(
                short=short, longest=rules.collapse.longest * max(self._bias, 1.0)
            ),
        )
