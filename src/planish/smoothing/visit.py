"""What every method does round its choice of a point: the active set, the boundary and the move itself.

A method chooses with the vertex's metric held and its face flat. If the metric varies or the face is curved,
the choice is only a trial: it is put on the geometry, the metric is read there for all of a colour at once,
and the move is made if the star still clears the method's bar.
"""

import math
from typing import NamedTuple

from planish.compute import Table, device_function, kernel, team_kernel
from planish.compute.primitives import Row, add, add_scaled, dot, scale, sub, widen
from planish.compute.teams import leads, team_wait
from planish.domain.prefetching import look_ahead
from planish.domain.working import FIXED, ON_CURVE, Tables, metric_at, worst_shape_at
from planish.geometry.checks import UPRIGHT, folds, leans_over, on_surface, patch_at, sag_round
from planish.geometry.projection import Geometry, project
from planish.geometry.recovery.features import guide
from planish.metric.field import Probes
from planish.numerics.tensors import solve, squared_length
from planish.topology.elements import ABSENT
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


class Visits(NamedTuple):
    """The vertices of one colour, and a row for the trial of each. `probes.live` holds its outcome."""

    vertices: Table
    size: int
    flags: Flags
    below: int  # vertices whose classification is less go on trial; others move at once, with their metric
    probes: Probes
    bars: Table
    background_cells: Table  # of the mesh's vertices


@device_function
def take_turn(mesh: Tables, visits: Visits, i: int) -> int:
    """The vertex to visit, which is then no longer active; or ABSENT."""
    vertex = widen(visits.vertices[i])
    if visits.below:
        visits.probes.live[i] = STAY
    if not visits.flags.active[vertex]:
        return ABSENT
    team_wait()
    visits.flags.active[vertex] = 0
    look_ahead(mesh, visits.vertices, i, visits.size)
    return vertex


@device_function
def allowed_step(mesh: Tables, vertex: int, hessian: Row, pull: Row) -> Row:
    """The step s that minimises ½ sᵀ hessian s − pull·s and keeps the vertex on its face or curve."""
    classification = widen(mesh.classification[vertex])
    step = solve(hessian, pull)
    if classification == len(pull):
        return step
    direction = guide(mesh.points, mesh.stars, vertex, classification)
    if classification == ON_CURVE:
        return scale(direction, dot(direction, pull) / squared_length(hessian, direction))
    yielding = solve(hessian, direction)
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
def offer(mesh: Tables, visits: Visits, i: int, choice: tuple[int, Row, float]) -> None:
    """Act on a method's choice: its outcome, its point, and the least quality that the star may have."""
    (outcome, point, bar), vertex = choice, widen(visits.vertices[i])
    if outcome == STAY or not leads():
        return
    if mesh.classification[vertex] >= visits.below:
        move(mesh, visits.flags, vertex, point, outcome)
    else:
        here, share = mesh.points[vertex], 1.0 / (1 << visits.flags.refusals[vertex])
        put_on_trial(mesh.metric, visits, i, (outcome, add_scaled(here, sub(point, here), share), bar))


@device_function
def put_on_trial(metric: Table, visits: Visits, i: int, choice: tuple[int, Row, float]) -> None:
    probes, vertex = visits.probes, visits.vertices[i]
    probes.live[i], probes.points[i], visits.bars[i] = choice
    if metric is not None:
        probes.metric[i], probes.background_cells[i] = metric[vertex], visits.background_cells[vertex]


@device_function
def refuse(flags: Flags, vertex: int) -> None:
    if flags.refusals[vertex] < MOST_REFUSALS:
        flags.refusals[vertex] += 1
        flags.active[vertex] = 1


@device_function
def conclude(metric: Table, mesh: Tables, visits: Visits, i: int, passed: bool) -> None:
    probes, vertex = visits.probes, widen(visits.vertices[i])
    if not passed:
        refuse(visits.flags, vertex)
        return
    if metric is not None:
        metric[vertex], visits.background_cells[vertex] = probes.metric[i], probes.background_cells[i]
    visits.flags.refusals[vertex] = 0
    move(mesh, visits.flags, vertex, probes.points[i], widen(probes.live[i]))


@device_function
def trial_of(mesh: Tables, visits: Visits, i: int) -> tuple[int, Row, Row]:
    """The vertex, its trial point and the metric there."""
    vertex = widen(visits.vertices[i])
    if is_periodic(mesh.periodic, vertex):  # see `exchange_trials`
        return vertex, mesh.points[vertex], metric_at(mesh.metric, vertex)
    return vertex, visits.probes.points[i], metric_at(visits.probes.metric, i)


@device_function
def settle(mesh: Tables, visits: Visits, i: int, worst: float) -> None:
    """Make or refuse a trial move, given the least quality that the star would have. Orbits only vote."""
    if not leads():
        return
    if not is_periodic(mesh.periodic, visits.vertices[i]):
        conclude(mesh.metric, mesh, visits, i, worst >= visits.bars[i])
    elif not worst >= visits.bars[i]:
        visits.bars[i] = math.inf


@team_kernel
def confirm_shape(i: int, mesh: Tables, visits: Visits) -> None:
    if visits.probes.live[i]:
        vertex, point, metric = trial_of(mesh, visits, i)
        settle(mesh, visits, i, worst_shape_at(mesh, vertex, point, metric))


@kernel
def slide(i: int, mesh: Tables, visits: Visits, geometry: Geometry, snapped_later: int) -> None:
    """A trial is refused if it folds a triangle, or makes one sag or tilt too much and more than it did."""
    vertex, point = widen(visits.vertices[i]), visits.probes.points[i]
    if not visits.probes.live[i] or mesh.classification[vertex] == len(point):
        return
    patch = patch_at(mesh.stars, geometry, vertex, widen(mesh.classification[vertex]))
    here = on_surface(mesh.points, geometry, vertex)
    offset, sag, sound = geometry.offsets[vertex], 0.0, True
    for before in range(2 if geometry.ranks[patch] else 0):
        frame = project(geometry, patch, here, here if before else sub(point, offset))
        now = sag_round(mesh, geometry, vertex, frame)
        if before:
            sound = sag <= now
        else:
            point, sag = add(frame.point, offset), now
        if sag <= 1.0:
            break
    sound = sound and not leans_over(mesh.metric, mesh, geometry, vertex, point)
    if sound and not folds(mesh, vertex, point, UPRIGHT):
        visits.probes.points[i] = point
        geometry.pending[vertex] |= snapped_later
    else:
        visits.probes.live[i] = STAY
        refuse(visits.flags, vertex)
