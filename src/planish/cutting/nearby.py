"""Resize and polish the cells near the interface, and leave the others as they are."""

import numpy as np

from planish.adaptation import tuning as adapting
from planish.adaptation.moves import smooth_listed, snap_pending
from planish.adaptation.rules import Rules, polishing_rules, resizing_rules
from planish.adaptation.stages import make_room, repeat
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import WORK_LISTS, focus
from planish.compute import Table, kernel, select
from planish.compute.primitives import Row
from planish.compute.rows import gather, scatter
from planish.cutting.interface import interface_vertices
from planish.cutting.tuning import BIAS, ITERATIONS, LENIENCE, RINGS, SETTLED
from planish.domain.attributes import VERTICES, Attribute
from planish.domain.working import WorkingMesh
from planish.memory import Array
from planish.metric.isotropic import unstretched_shapes
from planish.topology.elements import is_cell

NEARBY = Attribute("near the interface", VERTICES, np.uint8, 1)


@kernel
def _mark_cells(element: int, elements: Table, nearby: Table, marks: Table) -> None:
    row, marks[element] = elements[element], 0
    if is_cell(row):
        for vertex in row:
            marks[element] |= nearby[vertex]


@kernel
def _mark_corners(i: int, cells: Table, elements: Table, nearby: Table) -> None:
    for vertex in elements[cells[i]]:
        nearby[vertex] = 1


def _add_ring(work: WorkingMesh) -> Array:
    """Returns the cells at the vertices that were `NEARBY` before."""
    device, marks = work.device, work.device.empty(work.element_count, np.uint8)
    device.run(_mark_cells, len(marks), work.elements, work[NEARBY], marks)
    cells = select(device, marks)
    device.run(_mark_corners, len(cells), cells, work.elements, work[NEARBY])
    return cells


def _pass_over_layers(run: Adaptation, cells: Array) -> None:
    """Stretched cells other than these count as sound until `review_all`, so that no repair seeks them."""
    work, device = run.work, run.work.device
    if work.metric is not None:
        own = gather(device, run.shapes, cells)
        device.copy(unstretched_shapes(work, run.shapes), run.shapes)
        scatter(device, own, cells, run.shapes)


def review_all(run: Adaptation) -> None:
    if run.work.metric is not None:
        run.review(run.thresholds)


def focus_on_interface(run: Adaptation) -> None:
    work, device, vertices = run.work, run.work.device, interface_vertices(run.work)
    work.add(NEARBY, device.zeros(work.vertex_count, np.uint8))
    scatter(device, device.full(len(vertices), 1, np.uint8), vertices, work[NEARBY])
    focus(work, cells := _add_ring(work))
    _pass_over_layers(run, cells)
    for _ in range(RINGS - 1):
        _add_ring(work)


@kernel
def _strike_off(vertex: int, nearby: Table, lists: Row) -> None:
    for listed in lists:
        listed[vertex] &= nearby[vertex]


def _confine(run: Adaptation) -> int:
    """Each change lists its neighbours, and would spread through a mesh that has any room for gains."""
    work = run.work
    work.device.run(_strike_off, work.vertex_count, work[NEARBY], tuple(map(work.__getitem__, WORK_LISTS)))
    return 0


def _swap_and_smooth(run: Adaptation, rules: Rules, passes: int) -> int:
    """Returns how many changes and visits there were."""
    _confine(run)
    done = repeat(run, rules.swap, passes, _confine) + smooth_listed(run, rules.smooth) + snap_pending(run)
    _confine(run)
    return done


def resize_nearby(run: Adaptation) -> None:
    """Bring edges back to the input's sizes, and the vertices to their number."""
    most = 0
    for _ in range(ITERATIONS):
        bias = BIAS if run.live_vertices > run.problem.input.vertex_count else 1.0
        rules = resizing_rules(run.work.dimension, adapting.CALM, bias, LENIENCE)
        run.thresholds = rules.thresholds
        changes = repeat(run, rules.collapse, adapting.RESIZING_PASSES, _confine)
        changes += repeat(run, rules.split, adapting.RESIZING_PASSES, make_room)
        _swap_and_smooth(run, rules, adapting.RESIZING_PASSES)
        run.iterations += 1
        run.progress.step(run.iterations)
        if changes <= SETTLED * (most := max(most, changes)):
            break


def polish_nearby(run: Adaptation) -> None:
    rules = polishing_rules(run.work.dimension, 0.0, True)
    run.thresholds = rules.thresholds
    for _ in range(adapting.ADAPT_POLISH):
        if not _swap_and_smooth(run, rules, adapting.POLISHING_PASSES):
            break
