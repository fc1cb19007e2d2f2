"""The stages that `schedule` puts in order. Each takes the run, and leaves its mesh valid."""

from collections import deque
from enum import Enum

import numpy as np

from planish.adaptation import tuning
from planish.adaptation.compaction import compact_if_sparse
from planish.adaptation.complexity import ComplexityControl
from planish.adaptation.moves import smooth_listed, snap_pending
from planish.adaptation.operators.collapse import CollapseRule
from planish.adaptation.operators.insert import InsertRule
from planish.adaptation.operators.split import SplitRule
from planish.adaptation.passes import Rule, run_pass
from planish.adaptation.rules import Rules, polishing_rules, quartering_rule, repair_rules, resizing_rules
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import focus
from planish.compute import reduce
from planish.domain.scoring import NOT_A_CELL, cells_below, refuse_tangle, worst_shape
from planish.domain.working import PARENTS
from planish.metric.isotropic import store_isotropic, unstretched_shapes
from planish.numerics.simplex import FLAT, shape_at
from planish.smoothing.newton import Tuning
from planish.smoothing.untangle import open_tangles


def repeat(run: Adaptation, rule: Rule, passes: int) -> int:
    total = 0
    for _ in range(passes):
        compact_if_sparse(run)
        total += (done := run_pass(run, rule))
        if done <= tuning.WORTH_REPEATING * total:
            break
    return total


def open_cells(run: Adaptation) -> None:
    """Moving vertices opens most flat and inverted cells; the rest may yet be swapped or collapsed away."""
    work, metric = run.work, run.problem.metric
    tangled = not worst_shape(work, None) > FLAT
    tangled = tangled and not open_tangles(run.problem, work, work.device.zeros(work.vertex_count, np.uint8))
    if metric and metric.isotropic:
        store_isotropic(work)
    run.review(run.thresholds)
    if tangled:
        repair(run, tuning.BARELY_OPEN, unit_lengths=False, moving=False)
        advice = "Neither moving vertices nor reconnecting repairs that; check the boundary there."
        refuse_tangle(work, advice, work[PARENTS])


def renew_metric(run: Adaptation) -> None:
    if run.sizes and (changes := run.sizes.renew(run.work, run.problem)) is not None:
        run.metric = None
        run.assess(moved=changes)


def _coarsen(run: Adaptation, rule: CollapseRule) -> int:
    total = done = repeat(run, rule, tuning.RESIZING_PASSES)
    while done > tuning.RESIZING_PASSES * tuning.COARSENING * run.live_vertices and total < run.live_vertices:
        total += (done := repeat(run, rule, tuning.RESIZING_PASSES))
    return total


def _refine(run: Adaptation, rule: SplitRule) -> int:
    """Splitting only a triangle's old edges, and then a flip, gives four like it and keeps a mesh regular."""
    total = 0
    if run.work.dimension == 2 and run.far_too_coarse:
        quartering = quartering_rule(run.work.vertex_count)
        while (done := run_pass(run, quartering)) > tuning.LAST_FEW * total:
            total += done
        total += done
        run.review(run.thresholds)  # the edges that were passed over are still to be split
    run.far_too_coarse = total > tuning.WORTH_QUARTERING * run.live_vertices
    return total if run.far_too_coarse else total + repeat(run, rule, tuning.RESIZING_PASSES)


def _iterate(run: Adaptation, rules: Rules) -> bool:
    """One round of every pass. Returns whether it changed little."""
    renew_metric(run)
    if rules.thresholds != run.thresholds:
        run.review(rules.thresholds)
    changes = _coarsen(run, rules.collapse) + _refine(run, rules.split)
    repeat(run, rules.swap, tuning.RESIZING_PASSES)
    smooth_listed(run, rules.smooth)
    snap_pending(run)
    return changes <= tuning.SETTLED * run.live_vertices


class Mode(Enum):
    SHAKING = "collapses may overshoot, until the mesh settles"
    BIASED = "the unit range is shifted, until the count is near the prediction"
    CALMING = "only what is still far from unit length changes"


def resize(run: Adaptation) -> None:
    """Bring edges to unit length."""
    assert run.budget
    mode, complexity, budget, patience = Mode.SHAKING, ComplexityControl(), run.budget, tuning.MOST_STRAGGLING
    recent, run.converged = deque[int](maxlen=tuning.STEADY_ITERATIONS), False
    while not run.converged and run.iterations < tuning.MOST_ITERATIONS and patience >= 0:
        budget.check_growth(run.live_vertices)
        longest = tuning.CALM if mode is Mode.CALMING else tuning.SHAKEN
        bias = complexity.bias if mode is Mode.BIASED else 1.0
        settled, urgent = _iterate(run, resizing_rules(run.work.dimension, longest, bias)), run.take_urgency()
        recent.append(run.live_vertices)
        steady = max(recent) < (1 + tuning.STEADY_CHANGE) * min(recent)
        settled |= steady and len(recent) == tuning.STEADY_ITERATIONS
        run.iterations += 1
        run.progress.step(run.iterations)
        if mode is Mode.BIASED:
            mode = Mode.BIASED if complexity.adjust(run) else Mode.CALMING
        elif settled and urgent:
            mode, patience = Mode.CALMING, patience - 1
        elif settled:
            mode, run.converged = Mode.BIASED, not complexity.adjust(run)
    if run.problem.geometry.patches:
        budget.check_curved_result(run.count_cells())


def worst_unstretched(run: Adaptation) -> float:
    """The least shape outside what is stretched on purpose, or NOT_A_CELL if all is."""
    return float(reduce(run.work.device, unstretched_shapes(run.work, run.shapes), "min"))


def polish(run: Adaptation) -> None:
    """Swap and smooth."""
    worst = run.worst()
    if run.work.metric is not None and not (run.sizes or run.metric):
        outside = worst_unstretched(run)  # a poorer cell in a layer must not lower the bar for the rest
        worst = worst if outside == NOT_A_CELL else outside
    rules = polishing_rules(run.work.dimension, worst, run.sizes is not None)
    run.review(rules.thresholds)
    polish_listed(run, rules)


def polish_listed(run: Adaptation, rules: Rules) -> None:
    """From the vertices on the work lists, and on as far as there are gains."""
    for _ in range(tuning.ADAPT_POLISH if run.sizes else tuning.IMPROVE_POLISH):
        swapped = repeat(run, rules.swap, tuning.POLISHING_PASSES)
        if not swapped + smooth_listed(run, rules.smooth) + snap_pending(run):
            return
        run.rounds += 1


def repair(
    run: Adaptation, poor: float, unit_lengths: bool, moving: bool = True, inserting: bool = True
) -> int:
    """Work on the cells below the shape `poor` and on no others, gently first, and return the rounds."""
    rules, before = repair_rules(run.work.dimension, poor, unit_lengths), None
    insert = InsertRule(poor, tuning.REPAIR_GAIN, on_boundary=not run.problem.geometry.patches)
    remedies: list[Rule | Tuning] = [rules.swap, rules.swap, rules.smooth, rules.smooth, rules.collapse]
    remedies += [insert] if inserting else []
    run.thresholds = rules.thresholds
    for done in range(tuning.SLIVER_ROUNDS):
        for rule in remedies:
            if not len(cells := cells_below(run.work, run.shapes, poor)):
                return done
            focus(run.work, cells)
            if not isinstance(rule, Tuning):
                run_pass(run, rule)
            elif moving:
                smooth_listed(run, rule)
        now = len(cells), run.worst()
        if before and now[0] > tuning.FEWER * before[0] and now[1] < tuning.BETTER * before[1]:
            return done + 1
        before = now
    return tuning.SLIVER_ROUNDS


def remove_slivers(run: Adaptation) -> None:
    poor = shape_at(run.threshold or tuning.SLIVER, run.work.dimension)
    run.rounds += repair(run, poor, run.sizes is not None)


def snap(run: Adaptation) -> None:
    """Make room for the vertices that are still off the geometry."""
    rules = polishing_rules(run.work.dimension, 0.0, run.sizes is not None)
    for _ in range(tuning.SNAP_ROUNDS):
        if not snap_pending(run) or not len(run.problem.geometry.pending(run.work)):
            return
        smooth_listed(run, rules.smooth)
        repeat(run, rules.swap, 1)
    snap_pending(run)
