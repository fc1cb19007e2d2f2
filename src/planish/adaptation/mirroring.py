"""Judge changes to periodic walls by the cells on all their sides, and choose those that can be made."""

import math
from typing import NamedTuple

import numpy as np

from planish.adaptation.cavity.elements import NEW_VERTEX, Ledger, Plans, in_cavity, search_span
from planish.adaptation.cavity.measures import VALID, least_acceptable, length_of
from planish.adaptation.cavity.selection import RANK_BITS, TICKS_PER_PASS, choose
from planish.adaptation.seams import Wishes
from planish.adaptation.state import State
from planish.adaptation.tuning import CALM
from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add_scaled, contains, dot, pick, sub, take, widen
from planish.domain.working import Tables, cell_metric
from planish.geometry.adjacency import Walls, kind_of
from planish.memory import Array
from planish.numerics.simplex import shape, shape_at, spokes_to
from planish.numerics.vectors import EPSILON, norm, perpendicular, unit
from planish.topology.elements import ABSENT, element_of, is_cell, others, present, shuffled
from planish.topology.stars import star

SPLIT, COLLAPSE, SWAP, MOVE = range(4)
FLOOR, KEEP = 0.3, 0.7  # a mean ratio and a share, for `least_acceptable`
FLAT_WALL = 1e-11  # radians
LEAST_SAVING = 0.01  # by a move, of the cost of its cells
URGENCY_LEVELS = 8  # to a unit of urgency; within one level the order is random


class Trial(NamedTuple):
    change: int
    floor: float
    walls: Walls
    sides: Table  # for each element of the input, the motion that carries it to its image, or ABSENT
    ends: Table  # the tail and head of each wish's edge
    shares: Table
    savings: Table  # the share of the cells' cost that the change saves; -inf if it may not be made


@kernel
def measure_edges(i: int, mesh: Tables, ends: Table, lengths: Table) -> None:
    tail, head = widen(ends[i])
    lengths[i] = length_of(mesh, tail, head)


@device_function
def _lies_on(points: Table, wall: Row, point: Row) -> bool:
    """Whether a point is in the line or plane of a wall."""
    start = points[wall[0]]
    along, offset = unit(sub(points[wall[1]], start)), sub(point, start)
    miss = norm(add_scaled(offset, along, -dot(offset, along)))
    if wall[2] != ABSENT:
        miss = abs(dot(offset, unit(perpendicular(along, sub(points[wall[2]], start)))))
    return miss <= FLAT_WALL * norm(offset) + 32 * EPSILON * norm(point)


@device_function
def _saving(mesh: Tables, ledger: Ledger, trial: Trial, ends: Row, apex: int, point: Row) -> float:
    """Of joining the cavity's hull to `point`, which is the vertex `apex` if that is not negative."""
    vertex, other = ends
    before, after, old_cost, new_cost = 1.0, 1.0, 0.0, 0.0
    for place in search_span(mesh.stars, vertex, other):
        element, row = in_cavity(mesh.stars, place, vertex, other)
        if element == ABSENT:
            continue
        if ledger.locked[element] and trial.sides[ledger.origins[element]] == ABSENT:
            return -math.inf
        if not is_cell(row):
            if trial.change != SPLIT and not _lies_on(mesh.points, row, point):
                return -math.inf
            continue
        before, old_cost = min(before, ledger.shapes[element]), old_cost + ledger.shapes[element] ** -2.0
        for corner in range(0 if apex >= 0 and contains(row, apex) else len(row)):
            if contains(ends, pick(row, corner)):
                hull = take(mesh.points, others(mesh.stars.elements, 4 * element + corner))
                child = shape(spokes_to(point, hull), cell_metric(mesh.metric, row))
                after, new_cost = min(after, child), new_cost + child**-2.0
    bar = VALID if trial.change == SPLIT else least_acceptable(trial.floor, KEEP, before)
    return 1.0 - new_cost / old_cost if after >= bar else -math.inf


@device_function
def _may_leave(mesh: Tables, ledger: Ledger, trial: Trial, vertex: int, heir: int) -> bool:
    """Whether no line ends or changes its tag at a vertex, and its collapse makes no edge too long."""
    lines, kind, alike, own, new = 0, 0, True, CALM, 0.0
    for place in star(mesh.stars, vertex):
        member = widen(mesh.stars.members[place])
        rest = others(mesh.stars.elements, member)
        if present(rest) == 1:
            found = kind_of(trial.walls, widen(ledger.origins[element_of(member)]))
            lines, kind, alike = lines + 1, found, lines == 0 or found == kind
        for other in rest:
            if other != ABSENT and trial.change == COLLAPSE:
                own, new = max(own, length_of(mesh, vertex, other)), max(new, length_of(mesh, heir, other))
    return (lines == 0 or (lines == 2 and alike)) and new <= own


@kernel
def _judge(i: int, mesh: Tables, ledger: Ledger, trial: Trial, plans: Plans) -> None:
    """The two wings of a swap make the same facets, so each image takes the one that suits its cells."""
    tail, head = widen(trial.ends[i])
    point = add_scaled(mesh.points[tail], sub(mesh.points[head], mesh.points[tail]), trial.shares[i])
    other, apexes = head, (NEW_VERTEX, NEW_VERTEX)
    if trial.change == SWAP:
        for place in search_span(mesh.stars, tail, head):
            element, row = in_cavity(mesh.stars, place, tail, head)
            if element != ABSENT and not is_cell(row) and row[2] != ABSENT:
                apexes = row[0] + row[1] + row[2] - tail - head, apexes[0]
    elif trial.change != SPLIT:
        other, apexes = tail, (head if trial.change == COLLAPSE else NEW_VERTEX, NEW_VERTEX)
    best, plans.points[i], plans.targets[i] = -math.inf, point, (other, apexes[0])
    if other == head or _may_leave(mesh, ledger, trial, tail, head):
        for k in range(1 if apexes[1] < 0 else 2):
            apex = pick(apexes, k)
            saving = _saving(
                mesh, ledger, trial, (tail, other), apex, point if apex < 0 else mesh.points[apex]
            )
            if saving > best:
                best, plans.targets[i] = saving, (other, apex)
    trial.savings[i] = best


def _all_of(orbits: np.ndarray, flags: np.ndarray) -> np.ndarray:
    return np.bincount(orbits, ~flags)[orbits] == 0


def choose_orbits(
    state: State, change: int, wishes: Wishes, ends: np.ndarray, sides: Array
) -> tuple[Plans, np.ndarray]:
    """A plan for each wish, and what `choose` says of it; but an orbit wins everywhere or nowhere."""
    work, device, orbits, count = state.work, state.device, wishes.orbits, len(ends)
    targets, points = device.empty((count, 2), np.int32), device.empty((count, work.dimension), np.float64)
    plans = Plans(
        device.borrow(ends[:, 0].copy()), targets, device.empty(count, np.int64), points, state.urgent
    )
    tables = sides, device.borrow(ends), device.borrow(wishes.shares), device.empty(count, np.float64)
    trial = Trial(change, shape_at(FLOOR, work.dimension), state.loaded.walls, *tables)
    device.run(_judge, count, work.tables, state.ledger, trial, plans)
    savings = np.bincount(orbits, device.fetch(trial.savings))[orbits]
    allowed = savings > (LEAST_SAVING if change == MOVE else -math.inf)
    levels = np.floor(URGENCY_LEVELS * (np.maximum(savings, 0) if change == MOVE else wishes.urgency))
    keys = np.empty(count, np.int64)
    keys[np.lexsort((shuffled(orbits + state.tick), levels))] = (1 << RANK_BITS) + np.arange(count)
    device.copy(keys * allowed, plans.keys)
    needs = device.fetch(choose(device, plans, work.stars, state.ledger.claims, state.tick))
    state.tick += TICKS_PER_PASS
    return plans, needs * _all_of(orbits, needs != 0)
