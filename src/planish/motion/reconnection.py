"""Which cells a step has spoilt, and the passes that renew them."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from planish.adaptation import tuning
from planish.adaptation.moves import smooth_listed, snap_pending
from planish.adaptation.passes import proposers, run_pass
from planish.adaptation.rules import Rules, polishing_rules, resizing_rules
from planish.adaptation.stages import make_room, open_cells, polish_listed, repair, repeat, snap
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import TO_COLLAPSE, TO_SPLIT, focus
from planish.compute import Table, device_function, kernel, select
from planish.compute.primitives import Row, take
from planish.compute.rows import convert_into, select_between
from planish.domain.attributes import VERTICES, Attribute
from planish.domain.constraints import LAYER
from planish.domain.input import InputMesh
from planish.domain.working import cell_metric
from planish.memory import Array
from planish.metric.prediction import MEAN_CELL
from planish.motion.sizing.wakes import is_thin
from planish.numerics.simplex import determinant, measure, shape, shape_at, spokes_of, spokes_to
from planish.numerics.spectral import eigen
from planish.problem import Problem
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
# Where the count is kept: the rounds of swaps and moves before and after resizing; the factor beyond which a
# length is mended in any case; and those from which edges are taken, in turn, to make up for that.
EVENINGS, FAR_OFF, NEARER = 2, 2.0, (1.65, 1.5, 1.4, 1.3, 1.2, 1.15, 1.1, 1.1)

WORN_CORNERS = Attribute("worn corners", VERTICES, np.uint8, 1)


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
    flags[vertex] = chosen[vertex] != 0 and is_thin(eigen(rows[vertex][:-1])[0])


def in_layer(mesh: InputMesh, rows: Array, chosen: Array) -> Array:
    """Flags for those of the vertices flagged as `chosen` whose metric is that of a thin layer."""
    flags = mesh.device.empty(len(chosen), np.uint8)
    mesh.device.run(_mark_layer, len(flags), rows, chosen, flags)
    return flags


@device_function
def _is_rigid(strain: Row) -> bool:
    return abs(strain[0] - 1.0) <= RIGID and abs(strain[1] - 1.0) <= RIGID


@kernel
def _free_strained(cell: int, cells: Table, strains: Table, flags: Table) -> None:
    if not _is_rigid(strains[cell]):
        for vertex in cells[cell]:
            flags[vertex] = 0


def unstrained(mesh: InputMesh, strains: Array, chosen: Array) -> Array:
    """Of the vertices that are flagged as `chosen`, those whose cells have all moved rigidly."""
    mesh.device.run(
        _free_strained, mesh.cell_count, mesh.elements, strains, flags := mesh.device.clone(chosen)
    )
    return select(mesh.device, flags)


@kernel
def _hold_carried(cell: int, cells: Table, strains: Table, moving: Table, reasons: Table) -> None:
    carried = _is_rigid(strains[cell])
    for vertex in cells[cell]:
        carried &= moving[vertex] != 0
    if carried:
        reasons[cell] = max(reasons[cell], LAYER)


def holding_solids(problem: Problem, strains: Array, moving: Array) -> Problem:
    """The problem with those cells held too that have moved rigidly, and whose corners are all `moving`."""
    mesh, constraints = problem.input, problem.constraints
    assert constraints.elements is not None
    reasons = mesh.device.clone(constraints.elements)
    mesh.device.run(_hold_carried, mesh.cell_count, mesh.elements, strains, moving, reasons)
    return dataclasses.replace(problem, constraints=constraints._replace(elements=reasons))


def _even_out(run: Adaptation, rules: Rules) -> None:
    repeat(run, rules.swap, tuning.RESIZING_PASSES)
    smooth_listed(run, rules.smooth)
    snap_pending(run)


def _resize(run: Adaptation, rules: Rules) -> None:
    repeat(run, rules.swap, tuning.RESIZING_PASSES)
    repeat(run, rules.collapse, tuning.RESIZING_PASSES)
    repeat(run, rules.split, tuning.RESIZING_PASSES, make_room)
    _even_out(run, rules)


def _settle(run: Adaptation, rules: Rules, surplus: int, length: float) -> None:
    """Remove at most so many vertices, or add them, at edges that are off by more than this factor."""
    work, device = run.work, run.work.device
    collapse = rules.collapse._replace(short=1 / length, longest=tuning.SWAP_LONGEST)
    rule, listed = (collapse, TO_COLLAPSE) if surplus > 0 else (rules.split._replace(long=length), TO_SPLIT)
    convert_into(device, work[WORN_CORNERS], work[listed])
    able = device.fetch(proposers(run, rule))
    chosen = device.borrow(able[:: 1 + len(able) // (abs(surplus) + 1)].copy())
    if run_pass(run, rule, chosen) and surplus < 0:
        make_room(run)


def _trade(run: Adaptation, rules: Rules, vertices: int) -> None:
    """Resize so that the mesh ends with this many vertices: collapses pay for splits, and splits for those.

    Sizes that are read from the cells include what earlier moves have left of their strain, so that an excess
    of either operation would compound from call to call. Swaps and moves go first, as they keep the count.
    """
    run.work.add(WORN_CORNERS, run.work[TO_SPLIT][: run.work.vertex_count])
    for _ in range(EVENINGS):
        _even_out(run, rules)
    split, collapse = rules.split._replace(long=FAR_OFF), rules.collapse._replace(short=1 / FAR_OFF)
    _resize(run, rules._replace(split=split, collapse=collapse))
    for length in NEARER:
        if surplus := run.live_vertices - vertices:
            _settle(run, rules, surplus, length)
    for _ in range(EVENINGS):
        _even_out(run, rules)


def reconnect(run: Adaptation, cells: Array, vertices: int | None) -> None:
    """Start at these cells of the input, and go on as far as there is something to gain.

    `vertices` is the count to keep to, if the metric cannot be trusted for that.
    """
    dimension = run.work.dimension
    rules = resizing_rules(dimension, tuning.CALM)
    open_cells(run)
    run.thresholds = rules.thresholds
    focus(run.work, cells)
    if vertices is None:
        for _ in range(ROUNDS):
            _resize(run, rules)
    else:
        _trade(run, rules, vertices)
    rules = polishing_rules(dimension, 0.0, unit_lengths=True)
    run.thresholds = rules.thresholds
    polish_listed(run, rules)
    repair(run, shape_at(tuning.SLIVER, dimension), unit_lengths=True)
    snap(run)
