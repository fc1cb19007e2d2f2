"""Which cells a step has spoilt, and the passes that renew them."""

import math
from typing import NamedTuple

import numpy as np

from planish.adaptation import tuning
from planish.adaptation.moves import smooth_listed, snap_pending
from planish.adaptation.rules import polishing_rules, resizing_rules
from planish.adaptation.stages import make_room, open_cells, polish_listed, repair, repeat, snap
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import focus
from planish.compute import Table, device_function, kernel, select
from planish.compute.primitives import Row, take
from planish.compute.rows import select_between
from planish.domain.input import InputMesh
from planish.domain.working import cell_metric
from planish.memory import Array
from planish.metric.prediction import MEAN_CELL
from planish.numerics.ellipsoids import greatest, least
from planish.numerics.simplex import determinant, measure, shape, shape_at, spokes_of, spokes_to
from planish.numerics.spectral import eigen
from planish.topology.elements import is_cell
from planish.topology.stars import Stars, others_at, star

# Mean ratios and lengths in the metric. A cell that a step takes past the first pair starts a reconnection,
# which works on all which the step takes past the second, so that the next steps have room.
FAILING = {2: 0.5, 3: 0.4}, 1.8
WORN = {2: 0.85, 3: 0.75}, 1.25
# A cell that was past the first pair already must pass the next of a row of such bars, this factor apart. So
# a poor cell of the input does not set off a short move, nor can many short moves wear it down unnoticed.
NEXT_BAR = 1.2
NOTICED = 1e-6  # a change of a cell's size or shape that is more than the rounding of a rigid motion
RIGID = 1e-3  # one that a rigid motion in single precision explains
ROUNDS = 3  # of every pass
PINCHED = 0.4  # a cell's size over the mean at each of its corners, below which even a layer must give way
THIN_LAYER = 4.0  # the stretching from which the cells by a wall are left as they are


class Limits(NamedTuple):
    poor: float  # a shape
    smallest: float  # sizes in the metric
    largest: float


class Measured(NamedTuple):
    points: Table
    rows: Table  # the metric


class Step(NamedTuple):
    before: Measured
    after: Measured
    strains: Table


class Spoilt(NamedTuple):
    """The cells that a step has taken past either pair of bars."""

    worn: Array
    failing: Array
    pinched: Array  # and failing


@device_function
def _excess(mesh: Measured, corners: Row, strain: Row, limits: Limits) -> float:
    """The factor by which a cell is beyond those limits that its strain may have brought it nearer to."""
    (growth, form, _), spokes = strain, spokes_of(take(mesh.points, corners))
    metric = cell_metric(mesh.rows, corners)
    size, excess = measure(spokes, metric), 1e-300
    if abs(form - 1.0) > NOTICED:
        excess = limits.poor / shape(spokes, metric)
    if abs(growth - 1.0) > NOTICED:
        excess = max(excess, size / limits.largest if growth > 1.0 else limits.smallest / size)
    return excess


@device_function
def _is_pinched(points: Table, stars: Stars, corners: Row) -> bool:
    """No metric is asked, as none fits a thin layer on a curved wall."""
    own, pinched = determinant(spokes_of(take(points, corners))), True
    for vertex in corners:
        sizes, cells = 0.0, 0
        for place in star(stars, vertex):
            rest = others_at(stars, place)
            if is_cell(rest):
                sizes, cells = sizes + determinant(spokes_to(points[vertex], take(points, rest))), cells + 1
        pinched &= own * cells < PINCHED * sizes
    return pinched


@kernel
def _grade(cell: int, stars: Stars, step: Step, bars: Row, in_layers: Table, grades: Table) -> None:
    """The number of the lists of `Spoilt` that the cell is on."""
    (worn, failing), corners, strain = bars, stars.elements[cell], step.strains[cell]
    grades[cell] = _excess(step.after, corners, strain, worn) > 1.0
    passed = math.log(_excess(step.after, corners, strain, failing)) // math.log(NEXT_BAR)
    if passed >= 0.0 and _excess(step.before, corners, strain, failing) < NEXT_BAR**passed:
        for vertex in corners:
            if not in_layers[vertex]:
                grades[cell] = 2
        if _is_pinched(step.after.points, stars, corners):
            grades[cell] = 3


def _limits(bars: tuple[dict[int, float], float], dimension: int) -> Limits:
    mean, factor = MEAN_CELL[dimension + 1], bars[1] ** dimension
    return Limits(shape_at(bars[0][dimension], dimension), mean / factor, mean * factor)


def spoilt_cells(mesh: InputMesh, step: Step, in_layers: Array) -> Spoilt:
    """A cell whose vertices are all flagged as `in_layers` fails only if it is pinched."""
    device, bars = mesh.device, (_limits(WORN, mesh.dimension), _limits(FAILING, mesh.dimension))
    grades = device.empty(mesh.cell_count, np.uint8)
    device.run(_grade, len(grades), mesh.stars, step, bars, in_layers, grades)
    return Spoilt(*(select_between(device, grades, lowest, 3) for lowest in (1, 2, 3)))


@kernel
def _mark_layer(vertex: int, rows: Table, chosen: Table, flags: Table) -> None:
    values, _ = eigen(rows[vertex][:-1])
    flags[vertex] = chosen[vertex] != 0 and greatest(values) > THIN_LAYER * THIN_LAYER * least(values)


def in_layer(mesh: InputMesh, rows: Array, chosen: Array) -> Array:
    """Flags for those of the vertices flagged as `chosen` whose metric is that of a thin layer."""
    flags = mesh.device.empty(len(chosen), np.uint8)
    mesh.device.run(_mark_layer, len(flags), rows, chosen, flags)
    return flags


@kernel
def _free_strained(cell: int, cells: Table, strains: Table, flags: Table) -> None:
    if abs(strains[cell][0] - 1.0) > RIGID or abs(strains[cell][1] - 1.0) > RIGID:
        for vertex in cells[cell]:
            flags[vertex] = 0


def unstrained(mesh: InputMesh, strains: Array, chosen: Array) -> Array:
    """Of the vertices that are flagged as `chosen`, those whose cells have all moved rigidly."""
    mesh.device.run(
        _free_strained, mesh.cell_count, mesh.elements, strains, flags := mesh.device.clone(chosen)
    )
    return select(mesh.device, flags)


def reconnect(run: Adaptation, cells: Array) -> None:
    """Start at these cells of the input, and go on as far as there is something to gain."""
    dimension = run.work.dimension
    rules = resizing_rules(dimension, tuning.CALM)
    open_cells(run)
    run.thresholds = rules.thresholds
    focus(run.work, cells)
    for _ in range(ROUNDS):
        repeat(run, rules.swap, tuning.RESIZING_PASSES)
        repeat(run, rules.collapse, tuning.RESIZING_PASSES)
        repeat(run, rules.split, tuning.RESIZING_PASSES, make_room)
        repeat(run, rules.swap, tuning.RESIZING_PASSES)
        smooth_listed(run, rules.smooth)
        snap_pending(run)
    rules = polishing_rules(dimension, 0.0, unit_lengths=True)
    run.thresholds = rules.thresholds
    polish_listed(run, rules)
    repair(run, shape_at(tuning.SLIVER, dimension), unit_lengths=True)
    snap(run)
