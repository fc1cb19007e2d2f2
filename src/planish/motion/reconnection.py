"""Which cells a step has spoilt, and the passes that renew them."""

from typing import NamedTuple

import numpy as np

from planish.adaptation import tuning
from planish.adaptation.moves import smooth_listed, snap_pending
from planish.adaptation.rules import polishing_rules, resizing_rules
from planish.adaptation.stages import make_room, open_cells, polish_listed, repair, repeat, snap
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import focus
from planish.compute import Table, kernel, select
from planish.compute.primitives import take
from planish.domain.input import InputMesh
from planish.domain.working import cell_metric
from planish.memory import Array
from planish.metric.prediction import MEAN_CELL
from planish.numerics.ellipsoids import greatest, least
from planish.numerics.simplex import measure, shape, shape_at, spokes_of
from planish.numerics.spectral import eigen

# Mean ratios and lengths in the metric. A cell that a step takes past the first pair starts a reconnection,
# which works on all which the step takes past the second, so that the next steps have room.
FAILING = {2: 0.5, 3: 0.4}, 1.8
WORN = {2: 0.85, 3: 0.75}, 1.25
NOTICED = 1e-6  # a change of a cell's size or shape that is more than the rounding of a rigid motion
RIGID = 1e-3  # one that a rigid motion in single precision explains
ROUNDS = 3  # of every pass
THIN_LAYER = 4.0  # the stretching from which the cells by a wall are left as they are


class Limits(NamedTuple):
    poor: float  # a shape
    smallest: float  # sizes in the metric
    largest: float


@kernel
def _mark(cell: int, mesh: tuple[Table, Table, Table], strains: Table, limits: Limits, flags: Table) -> None:
    (cells, points, rows), (growth, form, _) = mesh, strains[cell]
    spokes, metric = spokes_of(take(points, cells[cell])), cell_metric(rows, cells[cell])
    size = measure(spokes, metric)
    poor = abs(form - 1.0) > NOTICED and shape(spokes, metric) < limits.poor
    large, small = (
        growth > 1.0 + NOTICED and size > limits.largest,
        growth < 1.0 - NOTICED and size < limits.smallest,
    )
    flags[cell] = poor or large or small


def cells_past(mesh: InputMesh, rows: Array, strains: Array, bars: tuple[dict[int, float], float]) -> Array:
    """The cells that are beyond `FAILING` or `WORN` in a metric, and may be worse for their `strains`."""
    (qualities, factor), dimension = bars, mesh.dimension
    mean, flags = MEAN_CELL[dimension + 1], mesh.device.empty(mesh.cell_count, np.uint8)
    limits = Limits(
        shape_at(qualities[dimension], dimension), mean / factor**dimension, mean * factor**dimension
    )
    mesh.device.run(_mark, len(flags), (mesh.elements, mesh.points, rows), strains, limits, flags)
    return select(mesh.device, flags)


@kernel
def _mark_layer(vertex: int, rows: Table, chosen: Table, flags: Table) -> None:
    values, _ = eigen(rows[vertex][:-1])
    flags[vertex] = chosen[vertex] != 0 and greatest(values) > THIN_LAYER * THIN_LAYER * least(values)


def in_layer(mesh: InputMesh, rows: Array, chosen: Array) -> Array:
    """Of the vertices that are flagged as `chosen`, those whose metric is that of a thin layer."""
    flags = mesh.device.empty(len(chosen), np.uint8)
    mesh.device.run(_mark_layer, len(flags), rows, chosen, flags)
    return select(mesh.device, flags)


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
