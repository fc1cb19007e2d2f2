"""What planish raises when it refuses a job. The command prints these without a traceback."""

from collections.abc import Sequence


class PlanishError(ValueError):
    """A file, mesh, metric or option that cannot be used. The message names the cause."""


class TangleError(PlanishError):
    """Cells that are still flat or inverted after untangling; `cells` holds their numbers."""

    def __init__(self, message: str, cells: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.cells = cells


class RemeshNeeded(TangleError):
    """A motion that would invert `cells` on its way. A `Smoother` that raises it keeps its last good mesh."""
