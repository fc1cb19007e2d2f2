"""Resize and polish the cells near the interface, and leave the others as they are."""

import math
from typing import Any, NamedTuple

import numpy as np

from planish.adaptation import tuning as adapting
from planish.adaptation.cavity.measures import length_of
from planish.adaptation.moves import smooth_listed, snap_pending
from planish.adaptation.passes import run_pass
from planish.adaptation.rules import Rules, polishing_rules, resizing_rules
from planish.adaptation.stages import make_room, repeat
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import WORK_LISTS, focus
from planish.compute import Table, kernel, select
from planish.compute.primitives import Row, widen
from planish.compute.rows import gather, scatter
from planish.compute.sort import sort_by_key
from planish.cutting.interface import interface_vertices
from planish.cutting.tuning import BALANCING_PASSES, BIAS, ITERATIONS, LENIENCE, RINGS, SETTLED, SPARE_LENGTHS
from planish.domain.attributes import VERTICES, Attribute
from planish.domain.working import Tables, WorkingMesh
from planish.memory import Array
from planish.metric.isotropic import implied_isotropic, unstretched_shapes
from planish.topology.elements import ABSENT, is_cell
from planish.topology.links import owns_edge
from planish.topology.stars import others_at, star

NEARBY = Attribute("near the interface", VERTICES, np.uint8, 1)
KEY_BITS = 12  # by which edges are sorted


class KeptSizes(NamedTuple):
    """What a cut has aimed at, for the next. Sizes that each measured anew would wander."""

    vertex_count: int  # of the result
    wanted: int  # as many as the first cut was given
    ratios: Any  # of each vertex's isotropic metric to the one that the result implies; None for tensors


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


@kernel
def _rank_edges(i: int, vertices: Table, mesh: Tables, missing: int, keys: Table) -> None:
    """Low keys go to the owners of the longest edges if vertices are missing, and else of the shortest."""
    vertex, greatest = widen(vertices[i]), 1.0
    for place in star(mesh.stars, vertex):
        for other in others_at(mesh.stars, place):
            if other != ABSENT and owns_edge(mesh.stars, vertex, widen(other)):
                length = length_of(mesh, vertex, widen(other))
                greatest = max(greatest, length if missing > 0 else 1.0 / length)
    keys[i] = int(((1 << KEY_BITS) - 1) / greatest)


def _balance(run: Adaptation, rules: Rules, wanted: int) -> None:
    """Split the longest edges or collapse the shortest, or else what each cut loses or gains would add up."""
    work, device, refused = run.work, run.work.device, 0
    split = rules.split._replace(long=SPARE_LENGTHS[1], rival=math.inf)
    collapse = rules.collapse._replace(short=SPARE_LENGTHS[0], longest=rules.split.long)
    for _ in range(BALANCING_PASSES):
        if not (missing := wanted - run.live_vertices):
            return
        vertices = select(device, work[NEARBY][: work.vertex_count])
        keys = device.empty(len(vertices), np.int64)
        device.run(_rank_edges, len(vertices), vertices, work.tables, missing, keys)
        order = sort_by_key(device, keys, KEY_BITS)[1][refused : refused + abs(missing)]
        done = run_pass(run, split if missing > 0 else collapse, gather(device, vertices, order))
        refused += len(order) - done
        if done:
            _swap_and_smooth(run, rules, 1)


@kernel
def _rescale(i: int, factors: Table, power: int, isotropic: Table) -> None:
    isotropic[i] = isotropic[i] * factors[i] if power > 0 else isotropic[i] / factors[i]


def kept_sizes(run: Adaptation, vertices: Array, wanted: int) -> KeptSizes:
    """For the result, which has these vertices."""
    work, device = run.work, run.work.device
    if work.isotropic is None:
        return KeptSizes(len(vertices), wanted, None)
    ratios, implied = (gather(device, table, vertices) for table in (work.isotropic, implied_isotropic(work)))
    device.run(_rescale, len(ratios), implied, -1, ratios)
    return KeptSizes(len(vertices), wanted, run.problem.input.hand_back(ratios))


def resume_sizes(work: WorkingMesh, kept: KeptSizes | None) -> int:
    """Returns the number of vertices to aim at."""
    if kept is None or kept.vertex_count != work.vertex_count:
        return work.vertex_count
    if kept.ratios is not None and work.isotropic is not None:
        work.device.run(_rescale, work.vertex_count, work.device.borrow(kept.ratios), 1, work.isotropic)
    return kept.wanted


def resize_nearby(run: Adaptation, wanted: int) -> None:
    """Bring edges back to the input's sizes, and the vertices to the number that is `wanted`."""
    most = 0
    for _ in range(ITERATIONS):
        bias = BIAS if run.live_vertices > wanted else 1.0
        rules = resizing_rules(run.work.dimension, adapting.CALM, bias, LENIENCE)
        run.thresholds = rules.thresholds
        changes = repeat(run, rules.collapse, adapting.RESIZING_PASSES, _confine)
        changes += repeat(run, rules.split, adapting.RESIZING_PASSES, make_room)
        _swap_and_smooth(run, rules, adapting.RESIZING_PASSES)
        run.iterations += 1
        run.progress.step(run.iterations)
        if changes <= SETTLED * (most := max(most, changes)):
            break
    _balance(run, rules, wanted)


def polish_nearby(run: Adaptation) -> None:
    rules = polishing_rules(run.work.dimension, 0.0, True)
    run.thresholds = rules.thresholds
    for _ in range(adapting.ADAPT_POLISH):
        if not _swap_and_smooth(run, rules, adapting.POLISHING_PASSES):
            break
