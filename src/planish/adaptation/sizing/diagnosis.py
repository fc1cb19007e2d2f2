"""Tell where the followed metric is not the one that was asked for, and why a run has not converged."""

import math
from collections.abc import Iterator

import numpy as np

from planish.adaptation import tuning
from planish.adaptation.sizing.following import Cause, Departure, peak_of
from planish.adaptation.state import Adaptation
from planish.compute import Table, kernel
from planish.compute.primitives import sub, widen
from planish.domain.constraints import CONSTRAINTS, REASONS
from planish.domain.working import Tables, WorkingMesh, squared_at
from planish.numerics.simplex import mean_length
from planish.topology.elements import ABSENT
from planish.topology.stars import others_at, star

JUMP = 3.0  # a ratio between an edge's lengths at its two ends


@kernel
def _survey(vertex: int, mesh: Tables, misfits: Table, jumps: Table) -> None:
    """The factor by which a vertex's worst edge is off unit length, and the most that its ends disagree."""
    misfit = jump = 1.0
    for place in star(mesh.stars, vertex):
        for other in others_at(mesh.stars, place):
            if other != ABSENT:
                edge = sub(mesh.points[other], mesh.points[vertex])
                near, far = squared_at(mesh, vertex, edge), squared_at(mesh, widen(other), edge)
                length = mean_length(near, far)
                misfit, jump = max(misfit, length, 1.0 / length), max(jump, near / far, far / near)
    misfits[vertex], jumps[vertex] = misfit, math.sqrt(jump)


def _place(position: tuple[float, ...]) -> str:
    return "(" + ", ".join(f"{coordinate:.6g}" for coordinate in position) + ")"


def _why_unsettled(work: WorkingMesh, held: Departure | None) -> str:
    if held:
        return f"edges near {_place(held.position)} could not be split, and are far too long for the metric"
    device = work.device
    misfits, jumps = (device.empty(work.vertex_count, np.float64) for _ in range(2))
    device.run(_survey, len(misfits), work.tables, misfits, jumps)
    jump, _, position = peak_of(work, jumps)
    if jump > JUMP:
        return f"the metric changes by a factor of {jump:.3g} along one edge near {_place(position)}"
    misfit, vertex, position = peak_of(work, misfits)
    on_boundary = device.fetch(work.classification[vertex : vertex + 1])[0] < work.dimension
    cause = "the boundary is held or has finer features" if on_boundary else "no operation gains"
    return f"an edge is off unit length by a factor of {misfit:.3g} near {_place(position)}, where {cause}"


def sizing_notes(run: Adaptation) -> Iterator[str]:
    assert run.followed
    departures = {departure.cause: departure for departure in run.followed.departures}
    frozen = run.followed.frozen
    if frozen:
        held = departures.pop(Cause.STEPS, None)  # by the brake, and not by the mesh
        found = departures.get(Cause.TURNING) or departures.get(Cause.ANGLES) or held
        where = f" near {_place(found.position)}" if found else ""
        yield (
            f"not converged: refinement was stopped at {tuning.RUNAWAY:g} times the cells that were asked "
            f"for, as the metric's thin direction turns too sharply{where}; stretch it less, or set min_size"
        )
    elif not run.converged:
        yield f"not converged: {_why_unsettled(run.work, departures.get(Cause.STEPS))}"
    if run.sizes and run.sizes.layers and run.followed.holds and Cause.STEPS in departures:
        yield "the first cells are higher than first_layer asks where the layer lies on or meets what is held"
    for cause, count, factor, position in departures.values():
        yield (
            f"at {count:,} vertices sizes were {cause.value}; "
            f"most near {_place(position)}, by {factor:.3g} times in a cell's size"
        )


def count_notes(run: Adaptation, cells: int) -> Iterator[str]:
    """A mesh counts as converged once nothing can be split, however large its held elements are."""
    assert run.followed and run.budget
    work, predicted = run.work, run.budget.predicted
    if run.followed.frozen:
        return
    if cells > tuning.OVER_PREDICTION * predicted + tuning.FEWEST_CELLS:
        yield "there are more cells than predicted, for curved boundaries, small features or held parts"
    elif run.followed.holds and predicted > tuning.OVER_PREDICTION * cells + tuning.FEWEST_CELLS:
        reasons = np.bincount(work.device.fetch(work[CONSTRAINTS][: work.element_count]))
        yield (
            f"there are {cells:,} cells where the sizes ask for {predicted:,.0f}, as those beside held "
            f"elements stay large; most of these are {REASONS[1 + int(reasons[1:].argmax())]}"
        )
