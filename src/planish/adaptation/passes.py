"""One pass: ask vertices for candidates, select among them, apply the winners, and assess the new cells."""

import numpy as np

from planish.adaptation.cavity.apply import apply_winners
from planish.adaptation.cavity.elements import SHAPES, Candidates, Context
from planish.adaptation.cavity.images import apply_orbits, with_images
from planish.adaptation.cavity.link_condition import enforce_link_condition
from planish.adaptation.cavity.selection import CLAIMS, TICKS_PER_PASS, select_winners
from planish.adaptation.operators.collapse import CollapseRule, propose_collapse
from planish.adaptation.operators.halve import HalveRule, propose_halve
from planish.adaptation.operators.insert import InsertRule, confirm_insertions, propose_insert
from planish.adaptation.operators.split import BisectRule, SplitRule, propose_bisect, propose_split
from planish.adaptation.operators.swap import SwapRule, propose_swap
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import CHECKED, TO_COLLAPSE, TO_SMOOTH, TO_SPLIT, TO_SWAP
from planish.compute import DEBUG, Table, kernel, select
from planish.domain.constraints import CONSTRAINTS
from planish.domain.invariants import check_invariants
from planish.memory import Array
from planish.metric.field import refresh

Rule = SplitRule | BisectRule | HalveRule | InsertRule | CollapseRule | SwapRule

# For each kind of rule, the kernel that proposes and the work list that it is asked for.
OPERATORS = {
    SplitRule: (propose_split, TO_SPLIT),
    BisectRule: (propose_bisect, TO_SPLIT),
    HalveRule: (propose_halve, TO_SPLIT),
    InsertRule: (propose_insert, TO_SPLIT),
    CollapseRule: (propose_collapse, TO_COLLAPSE),
    SwapRule: (propose_swap, TO_SWAP),
}


@kernel
def _strike_off(i: int, candidates: Candidates, listed: Table, checked: Table, element_count: int) -> None:
    if not candidates.keys[i]:
        vertex = candidates.vertices[i]
        listed[vertex] = 0
        checked[vertex] = max(checked[vertex], element_count)


def _propose(run: Adaptation, rule: Rule, vertices: Array) -> Candidates:
    work, device, count, (propose, task) = run.work, run.work.device, len(vertices), OPERATORS[type(rule)]
    targets, keys = device.empty((count, 2), np.int32), device.empty(count, np.int64)
    points = device.empty((count if task is TO_SPLIT else 0, work.space), np.float64)
    candidates = Candidates(vertices, targets, keys, points, run.urgent, count)
    geometry = None if task is TO_SPLIT else run.problem.geometry.on(work)  # new vertices are snapped later
    context = Context(work[SHAPES], work[CONSTRAINTS], work[CHECKED], geometry)
    device.run(propose, count, work.tables, context, candidates, rule)
    if isinstance(rule, InsertRule) and work.metric is not None and run.metric:
        confirm_insertions(work, run.metric, context, candidates)
    checked_up_to = work.element_count if task is TO_SWAP else 0
    device.run(_strike_off, count, candidates, work[task], work[CHECKED], checked_up_to)
    return candidates


def run_pass(run: Adaptation, rule: Rule, vertices: Array | None = None) -> int:
    """Split, collapse or swap in many places at once, and count them. `vertices` replace the work list."""
    work, device, geometry, task = run.work, run.work.device, run.problem.geometry, OPERATORS[type(rule)][1]
    if vertices is None:
        vertices = select(device, work[task][: work.vertex_count])
    if not len(vertices):
        return 0
    candidates, images, splitting = _propose(run, rule, vertices), None, task is TO_SPLIT
    if work.periodic:
        candidates, images = with_images(work, candidates)
    needs = select_winners(device, candidates, work.stars, work[CLAIMS], run.tick)
    run.tick += TICKS_PER_PASS
    if geometry.patches and not splitting:
        enforce_link_condition(device, candidates, work.tables, needs)
    first_vertex, first = work.vertex_count, work.element_count
    if images:
        winners = apply_orbits(work, candidates, images, needs, splitting)
    else:
        winners = apply_winners(work, candidates, needs, splitting)
    if winners:
        geometry.take_up(work, work.vertex_count if run.snap_floor else first_vertex, first, work[TO_SMOOTH])
        if run.metric and splitting:
            refresh(work, run.metric, device.full(winners, 1, np.uint8), first_vertex)
        run.assess(first)
        run.counts[task] += winners
    if DEBUG:
        check_invariants(work, f"a pass with a {type(rule).__name__}")
    return winners


def proposers(run: Adaptation, rule: Rule) -> Array:
    """The vertices on the rule's work list that have an operation to propose. Nothing is applied."""
    device, listed = run.work.device, run.work[OPERATORS[type(rule)][1]][: run.work.vertex_count]
    if len(vertices := select(device, listed)):
        _propose(run, rule, vertices)
    return select(device, listed)
