"""Split the thin rows so that they stay rows of prisms over one triangulation of the wall.

Every cell then has an edge of a column, and keeps its height when whole columns move.
"""

import math
from typing import NamedTuple, cast

import numpy as np

from planish.adaptation.cavity.elements import Candidates, Context
from planish.adaptation.cavity.selection import make_key
from planish.adaptation.passes import OPERATORS, Rule, run_pass
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import TO_COLLAPSE
from planish.compute import Table, device_function, kernel, select
from planish.compute.primitives import contains, substitute, take, widen
from planish.cutting.crossings import CELL_SIDES, LEVELS, UNCUT, Crossings, may_follow, opposite
from planish.cutting.layers.columns import IS_THIN, SEATS
from planish.cutting.tuning import CLOSED_SIZE
from planish.domain.attributes import AVERAGED, VERTICES, Attribute
from planish.domain.working import FIXED, Tables, WorkingMesh
from planish.memory import Array
from planish.numerics.simplex import determinant, spokes_of
from planish.numerics.vectors import distance
from planish.topology.elements import ABSENT, is_cell
from planish.topology.orbits import Periodic, is_apart, orbit_of
from planish.topology.stars import Stars, element_at, others_at, row_at, star

MEAN_SEATS = Attribute("mean of the ends' seats", VERTICES, np.float64, AVERAGED)


class Layer(NamedTuple):
    seats: Table
    thin: Table
    levels: Table
    sides: Table
    old: int  # the number of vertices before the first split


@kernel
def _copy_seats(vertex: int, seats: Table, means: Table) -> None:
    foot, row = seats[vertex]
    means[vertex] = math.nan if foot == ABSENT else float(foot), float(row)


def note_seats(work: WorkingMesh) -> None:
    """So that a new vertex tells what kind of edge it has split."""
    means = work.device.empty((work.vertex_count, 2), np.float64)
    work.device.run(_copy_seats, len(means), work[SEATS], means)
    work.add(MEAN_SEATS, means)


@device_function
def feet_of(seats: Table, means: Table, vertex: int) -> tuple[int, int]:
    """Those of the two columns that a new vertex is between; else twice its own, which may be ABSENT."""
    own, mean = widen(seats[vertex][0]), means[vertex][0]
    return own, int(2.0 * mean) - own if math.isfinite(mean) else own


@device_function
def _turn_of(layer: Layer, a: int, b: int) -> tuple[float, float, float]:
    """The same for all edges between two columns, and the least where the feet are parted most evenly."""
    crossed = max(a, b) < layer.old and opposite(layer.levels[a], layer.levels[b])
    first, second = layer.seats[a][0], layer.seats[b][0]
    if not crossed or min(first, second) == ABSENT or layer.thin[a] + layer.thin[b] == 0.0:
        return math.inf, 0.0, 0.0
    near, far = layer.levels[first], layer.levels[second]
    uneven = abs(near + far) / abs(near - far) if opposite(near, far) else 1.0
    return uneven, float(min(first, second)), float(max(first, second))


@kernel
def _keep_turns(i: int, stars: Stars, layer: Layer, edges: Crossings, keys: Table) -> None:
    vertex, other = widen(edges.vertices[i]), widen(edges.others[i])
    own = _turn_of(layer, vertex, other)
    for place in star(stars, vertex):
        row = widen(row_at(stars, place))
        if is_cell(row) and contains(row, other) and layer.sides[element_at(stars, place)] != UNCUT:
            for a in row:
                for b in row:
                    if _turn_of(layer, a, b) < own:
                        keys[i] = 0


def keep_turns(work: WorkingMesh, edges: Crossings, old: int, keys: Array) -> None:
    """Strike off the edges that must wait, so that all the prisms over a facet are split in one order."""
    layer = Layer(work[SEATS], work[IS_THIN], work[LEVELS], work[CELL_SIDES], old)
    work.device.run(_keep_turns, len(keys), work.stars, layer, edges, keys)


class DiagonalRule(NamedTuple):
    on_diagonal: Table
    levels: Table


@kernel
def _mark_diagonals(vertex: int, seats: Table, means: Table, thin: Table, marks: Table) -> None:
    a, b = feet_of(seats, means, vertex)
    marks[vertex] = thin[vertex] != 0.0 and a != b and seats[vertex][1] != means[vertex][1]


@device_function
def _may_collapse(mesh: Tables, vertex: int, heir: int) -> bool:
    for place in star(mesh.stars, vertex):
        old = widen(row_at(mesh.stars, place))
        if is_cell(old) and not contains(old, heir):
            after = determinant(spokes_of(take(mesh.points, substitute(old, vertex, heir))))
            if after < CLOSED_SIZE * determinant(spokes_of(take(mesh.points, old))):
                return False
    return mesh.classification[vertex] != FIXED and may_follow(mesh, vertex, heir)


@device_function
def _images_allow(periodic: Periodic, mesh: Tables, vertex: int, heir: int) -> bool:
    if periodic is None:
        return True
    orbit = orbit_of(periodic, mesh.stars, vertex, vertex, heir)
    for image in range(1, orbit.size):
        own, _, its_heir = orbit.ends[image]
        if its_heir == ABSENT or not _may_collapse(mesh, own, its_heir):
            return False
    return is_apart(orbit)


@kernel
def _propose(i: int, mesh: Tables, context: Context, candidates: Candidates, rule: DiagonalRule) -> None:
    """Onto the nearest vertex of the level that is to stay."""
    vertex, least = widen(candidates.vertices[i]), math.inf
    candidates.keys[i] = 0
    for place in star(mesh.stars, vertex):
        for heir in widen(others_at(mesh.stars, place)):
            if heir != ABSENT and rule.levels[heir] == 0.0 and not rule.on_diagonal[heir]:
                length = distance(mesh.points[vertex], mesh.points[heir])
                allowed = length < least and _may_collapse(mesh, vertex, heir)
                if allowed and _images_allow(mesh.periodic, mesh, vertex, heir):
                    least, candidates.targets[i] = length, (vertex, heir)
                    candidates.keys[i] = make_key(0.0, vertex)


OPERATORS[DiagonalRule] = _propose, TO_COLLAPSE


def close_diagonals(run: Adaptation) -> None:
    """Remove the new vertices that lie between two rows, on an edge from one column to the next."""
    work, device, marks = run.work, run.work.device, run.work.device.empty(run.work.vertex_count, np.uint8)
    device.run(_mark_diagonals, len(marks), work[SEATS], work[MEAN_SEATS], work[IS_THIN], marks)
    vertices = select(device, marks)
    while run_pass(run, cast(Rule, DiagonalRule(marks, work[LEVELS])), vertices):
        pass
