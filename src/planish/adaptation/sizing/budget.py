"""Whether the cells of a job fit."""

from numbers import Real
from typing import Any

from planish import memory
from planish.adaptation.sizing.forecast import Forecast
from planish.adaptation.tuning import BYTES_PER_CELL, CELLS_PER_VERTEX, OVERSHOOT, SURE_SHARE
from planish.domain.input import InputMesh
from planish.errors import PlanishError
from planish.topology.elements import MOST_ELEMENTS

MOST_CELLS = MOST_ELEMENTS // 3  # the tables also hold facets and removed elements
# For each field of a `Forecast`, what asks for those cells and how to get fewer.
CAUSES = {
    "metric": ("the metric", "check its units, or set min_size"),
    "turning": (
        "the metric, whose thin layers curve too much for its long sizes,",
        "thicken them, or set min_size",
    ),
    "curvature": ("the tolerance on curved boundaries", "raise it, or set min_size"),
    "layers": ("first_layer", "check its units, or raise it or layer_growth"),
}


class Budget:
    """The most cells that a job may make. A prediction beyond that is refused at once."""

    def __init__(self, input_mesh: InputMesh, max_cells: Any, counts: Forecast) -> None:
        if max_cells is not None and not (isinstance(max_cells, Real) and float(max_cells) >= 1):
            raise PlanishError(f"max_cells must be a number of at least 1, not {max_cells!r}")
        self.predicted, self._input, self._given = sum(counts), input_mesh, max_cells is not None
        if max_cells is None:
            free = memory.free_bytes(input_mesh.device.place["kind"], input_mesh.device.place.get("device"))
            limit, reason = free // BYTES_PER_CELL, f"that fit the {free / 1e9:.1f} GB of free memory"
        else:
            limit, reason = int(min(float(max_cells), 2 * MOST_CELLS)), "that max_cells allows"
        self._limit = min((limit, reason), (MOST_CELLS, "that 32-bit numbers can index"))
        self._cause = max(counts._fields, key=lambda name: getattr(counts, name))
        if not counts.metric + SURE_SHARE * (self.predicted - counts.metric) <= self._limit[0]:
            self._check(self.predicted, "asks for", self._cause)

    def _check(self, cells: float, verb: str, cause: str) -> None:
        (limit, reason), (subject, remedy) = self._limit, CAUSES[cause]
        if not cells <= limit:
            count = f"{cells:,.0f}" if cells < 1e12 else f"{cells:.1e}"
            raise PlanishError(
                f"{subject} {verb} about {count} cells, more than the {limit:,} {reason}; {remedy}"
            )

    def check_growth(self, vertices: int) -> None:
        """The prediction misses a feature that is too small for its samples."""
        if vertices > self._input.corner_count:
            self._check(
                vertices * CELLS_PER_VERTEX[self._input.dimension] / OVERSHOOT, "has made", self._cause
            )

    def check_curved_result(self, cells: int) -> None:
        if self._given and cells > OVERSHOOT * self.predicted:
            self._check(cells, "has made", "curvature")
