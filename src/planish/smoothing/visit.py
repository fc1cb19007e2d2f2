"""What every method does round its choice of a point: the active set, the walls and the move itself.

A method chooses with the vertex's metric held and its wall flat. If the metric varies or the wall is curved,
the choice is only a trial: it is put on the wall, the metric is read there for all of a colour at once, and
the move is made if the star still clears the method's bar.
"""

import math
from typing import NamedTuple

from planish.compute import Table, device_function
from planish.compute.primitives import Row, add_scaled, dot, scale, sub, widen
from planish.compute.teams import leads, team_wait
from planish.domain.working import FIXED, ON_CURVE, Tables
from planish.geometry.features import guide
from planish.metric.field import Probes
from planish.numerics.tensors import solve, squared_length
from planish.topology.orbits import is_periodic
from planish.topology.stars import others_at, star

# What comes of a visit. A nudge is a move too small to be worth waking the neighbours for.
STAY, NUDGE, MOVE = range(3)
MOST_REFUSALS = 3  # each halves the next trial


class Flags(NamedTuple):
    """One byte for each vertex."""

    active: Table
    moved: Table  # the greatest outcome so far
    refusals: Table
    waking: int = 1  # not an array: whether a move makes the neighbours active


class Trials(NamedTuple):
    """One row for each vertex of a colour. `probes.live` holds the outcome."""

    below: int  # vertices with less freedom go on trial; the others move at once, and keep their metric
    probes: Probes
    bars: Table
    background_cells: Table  # of the mesh's vertices


@device_function
def on_trial(mesh: Tables, trials: Trials, vertex: int) -> bool:
    if trials is None:
        return False
    return mesh.classification[vertex] < trials.below


@device_function
def take_turn(flags: Flags, trials: Trials, i: int, vertex: int) -> bool:
    """Whether the vertex is to be visited. It is then no longer active."""
    if trials is not None:  # noqa: SIM102
        if trials.below:
            trials.probes.live[i] = STAY
    if not flags.active[vertex]:
        return False
    team_wait()
    flags.active[vertex] = 0
    return True


@device_function
def allowed_step(mesh: Tables, vertex: int, curvature: Row, pull: Row) -> Row:
    """The step s that minimises ½ sᵀ curvature s − pull·s and keeps the vertex on its wall."""
    classification = widen(mesh.classification[vertex])
    step = solve(curvature, pull)
    if classification == len(pull):
        return step
    direction = guide(mesh.points, mesh.stars, vertex, classification)
    if classification == ON_CURVE:
        return scale(direction, dot(direction, pull) / squared_length(curvature, direction))
    yielding = solve(curvature, direction)
    step = add_scaled(step, yielding, -dot(direction, step) / dot(direction, yielding))
    return add_scaled(step, direction, -dot(direction, step))


@device_function
def move(mesh: Tables, flags: Flags, vertex: int, point: Row, outcome: int) -> None:
    mesh.points[vertex] = point
    flags.moved[vertex] = max(flags.moved[vertex], outcome)
    if outcome == MOVE and flags.waking:
        flags.active[vertex] = 1
        for place in star(mesh.stars, vertex):
            for other in others_at(mesh.stars, place):
                # Reading first spares threads from passing the cache line back and forth.
                if other >= 0 and not flags.active[other] and mesh.classification[other] != FIXED:
                    flags.active[other] = 1


@device_function
def offer(
    mesh: Tables, flags: Flags, trials: Trials, i: int, vertex: int, choice: tuple[int, Row, float]
) -> None:
    """Act on a method's choice: its outcome, its point, and the least quality that the star may have."""
    outcome, point, bar = choice
    if outcome == STAY or not leads():
        return
    if not on_trial(mesh, trials, vertex):
        move(mesh, flags, vertex, point, outcome)
    elif trials is not None:
        here = mesh.points[vertex]
        trials.probes.points[i] = add_scaled(here, sub(point, here), 1.0 / (1 << flags.refusals[vertex]))
        trials.probes.live[i], trials.bars[i] = outcome, bar
        copy_metric(
            mesh.metric,
            trials.background_cells,
            vertex,
            trials.probes.metric,
            trials.probes.background_cells,
            i,
        )


@device_function
def copy_metric(
    metric: Table, background_cells: Table, row: int, to_metric: Table, to_cells: Table, to_row: int
) -> None:
    if metric is not None:
        to_metric[to_row], to_cells[to_row] = metric[row], background_cells[row]


@device_function
def refuse(flags: Flags, vertex: int) -> None:
    if flags.refusals[vertex] < MOST_REFUSALS:
        flags.refusals[vertex] += 1
        flags.active[vertex] = 1


@device_function
def conclude(mesh: Tables, flags: Flags, trials: Trials, i: int, vertex: int, passed: bool) -> None:
    if passed:
        copy_metric(
            trials.probes.metric,
            trials.probes.background_cells,
            i,
            mesh.metric,
            trials.background_cells,
            vertex,
        )
        flags.refusals[vertex] = 0
        move(mesh, flags, vertex, trials.probes.points[i], widen(trials.probes.live[i]))
    else:
        refuse(flags, vertex)


@device_function
def settle(mesh: Tables, flags: Flags, trials: Trials, i: int, vertex: int, worst: float) -> None:
    """Make or refuse a trial move, given the least quality that the star would have. Orbits only vote."""
    if not leads():
        return
    if not is_periodic(mesh.periodic, vertex):
        conclude(mesh, flags, trials, i, vertex, worst >= trials.bars[i])
    elif not worst >= trials.bars[i]:
        trials.bars[i] = math.inf
