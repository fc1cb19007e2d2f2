"""Lead the cell count to the prediction.

The unit range spans a factor of two in length, so a mesh can settle with half or twice the cells that its
metric implies, as a refined lattice does. Shifting the range for a few iterations unsettles it.
"""

from planish.adaptation import tuning
from planish.adaptation.state import Adaptation
from planish.compute import reduce
from planish.domain.constraints import CONSTRAINTS
from planish.metric.isotropic import metric_rows
from planish.metric.prediction import predicted_cells


class ComplexityControl:
    def __init__(self) -> None:
        self.bias, self._tries = 1.0, 0  # a factor on the unit range

    def adjust(self, run: Adaptation) -> bool:
        """Set the bias for another iteration, unless the count is as near as it will get."""
        work, device = run.work, run.work.device
        constraints = work[CONSTRAINTS][: work.element_count]
        if self._tries == tuning.MOST_BIASES or reduce(device, constraints, "max"):
            return False
        elements, rows = work.elements[: work.element_count], metric_rows(work)[: work.vertex_count]
        expected = predicted_cells(device, work.points, elements, rows)
        ratio, regular = run.count_cells() / expected, work.dimension == 2 and work.isotropic is not None
        near_enough = tuning.NEAR_ENOUGH_IF_REGULAR if regular else tuning.NEAR_ENOUGH
        if expected < tuning.FEWEST_CELLS or max(ratio, 1 / ratio) < near_enough:
            return False
        kept = self.bias if (self.bias > 1) == (ratio > 1) else 1.0
        wanted = kept * ratio ** (tuning.BIAS_GAIN / work.dimension)
        self.bias = min(max(wanted, 1 / tuning.STRONGEST_BIAS), tuning.STRONGEST_BIAS)
        self._tries += 1
        return True
