"""How `adapt` or `improve` ended."""

import bisect
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from planish.adaptation.state import State
from planish.domain.scoring import cells_below, centre_of
from planish.domain.working import ON_FACE, ON_LINE, PINNED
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


def _row(state: State, table: Array, number: int) -> Any:
    return state.device.fetch(table[number : number + 1])[0]


def _what_pins(state: State, element: int) -> str:
    work = state.work
    if _row(state, state.ledger.locked, element):
        return "it is frozen, required or in a layer"
    places = []
    for vertex in _row(state, work.elements, element).tolist():
        origin, freedom = (
            int(_row(state, state.register.origins, vertex)),
            int(_row(state, work.freedom, vertex)),
        )
        if origin >= 0 and _row(state, state.loaded.holds.vertices, origin):
            places.append("frozen, required or in a layer")
        elif freedom < work.dimension:
            on_line = "on a ridge" if work.points.shape[1] == 3 else "on a wall"
            fixed = "on the fixed boundary" if state.loaded.boundary == "fixed" else "at a corner"
            places.append({PINNED: fixed, ON_LINE: on_line, ON_FACE: "on a wall"}[freedom])
    if not places:
        return "nothing holds its vertices, but no step near it gains"
    counts = ", ".join(f"{places.count(place)} {place}" for place in dict.fromkeys(places))
    return f"of its {work.dimension + 1} vertices, {counts}"


def worst_cell(state: State, cells: Array) -> WorstCell:
    """`cells` holds the working number of each cell of the result."""
    shape = state.worst()
    element = int(_row(state, cells_below(state.work, state.shapes, shape), 0))
    number = bisect.bisect_left(range(len(cells)), element, key=lambda cell: _row(state, cells, cell))
    quality = mean_ratio(shape, state.work.dimension)
    return WorstCell(number, centre_of(state.work, element), quality, _what_pins(state, element))
