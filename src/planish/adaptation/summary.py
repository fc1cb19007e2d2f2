"""How `adapt` or `improve` ended."""

import bisect
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from planish.adaptation.cavity.elements import ORIGINS
from planish.adaptation.state import Adaptation
from planish.domain.constraints import CONSTRAINTS, REASONS
from planish.domain.scoring import cells_below, centre_of
from planish.domain.working import FIXED, ON_CURVE
from planish.memory import Array
from planish.numerics.simplex import mean_ratio


class WorstCell(NamedTuple):
    cell: int
    position: tuple[float, ...]
    quality: float
    pinned_by: str


@dataclass(frozen=True)
class AdaptSummary:
    """`old_to_new` has each input vertex's new number, or -1. `metric` has the new vertices' tensors."""

    device: str
    converged: bool
    iterations: int
    splits: int
    collapses: int
    swaps: int
    predicted_cells: int
    worst: WorstCell
    seconds: dict[str, float]
    notes: list[str]
    old_to_new: Any = field(repr=False)
    metric: Any = field(repr=False)


def _row(run: Adaptation, table: Array, number: int) -> Any:
    return run.work.device.fetch(table[number : number + 1])[0].tolist()


def _what_holds(run: Adaptation, element: int) -> str:
    work, places = run.work, []
    if reason := _row(run, work[CONSTRAINTS], element):
        return f"it is {REASONS[reason]}"
    for vertex in _row(run, work.elements, element):
        origin, dimension = _row(run, work[ORIGINS], vertex), _row(run, work.classification, vertex)
        if origin >= 0 and (reason := _row(run, run.problem.constraints.vertices, origin)):
            places.append(REASONS[reason])
        elif dimension < work.dimension:
            on_ridge = dimension == ON_CURVE and work.space == 3
            sliding = "on a ridge" if on_ridge else "on the boundary"
            places.append("at a corner" if dimension == FIXED else sliding)
    if not places:
        return "nothing holds its vertices, but no step near it gains"
    counts = ", ".join(f"{places.count(place)} {place}" for place in dict.fromkeys(places))
    return f"of its {work.dimension + 1} vertices, {counts}"


def worst_cell(run: Adaptation, cells: Array) -> WorstCell:
    """`cells` holds the working number of each cell of the result."""
    shape = run.worst()
    element = _row(run, cells_below(run.work, run.shapes, shape), 0)
    number = bisect.bisect_left(range(len(cells)), element, key=lambda cell: _row(run, cells, cell))
    quality = mean_ratio(shape, run.work.dimension)
    return WorstCell(number, centre_of(run.work, element), quality, _what_holds(run, element))
