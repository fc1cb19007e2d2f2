"""The stages that `schedule` puts in order. Each takes the run, and leaves its mesh valid."""

from collections.abc import Callable

import numpy as np

from planish.adaptation import tuning
from planish.adaptation.compaction import compact_if_sparse
from planish.adaptation.moves import smooth_listed, snap_pending
from planish.adaptation.operators.insert import InsertRule
from planish.adaptation.passes import Rule, run_pass
from planish.adaptation.rules import Rules, clearing_rule, polishing_rules, repair_rules
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import focus
from planish.compute import reduce
from planish.domain.scoring import NOT_A_CELL, cells_below, refuse_tangle, worst_shape
from planish.domain.working import PARENTS
from planish.metric.corrections.kept import PartlyKeptMetric
from planish.metric.isotropic import store_isotropic, unstretched_shapes
from planish.numerics.simplex import FLAT, shape_at
from planish.smoothing.newton import Tuning
from planish.smoothing.random_step import RandomStep, random_step
from planish.smoothing.untangle import open_tangles


def make_room(run: Adaptation) -> int:
    """Remove the vertices that keep others off the geometry, and return how many they were."""
    rule, total = clearing_rule(run.work.dimension), 0
    for _ in range(tuning.ROOM_PASSES):
        if not (done := run_pass(run, rule, run.problem.geometry.in_the_way(run.work))):
            break
        total += done
        snap_pending(run)
    return total


def repeat(
    run: Adaptation, rule: Rule, passes: int, afterwards: Callable[[Adaptation], int] | None = None
) -> int:
    total = 0
    for _ in range(passes):
        compact_if_sparse(run)
        total += (done := run_pass(run, rule))
        if done and afterwards:
            afterwards(run)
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
        refuse_tangle(work, run.problem.input.mesh, advice, work[PARENTS])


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
    usual = tuning.SLIVER_IF_CORRECTED if isinstance(run.metric, PartlyKeptMetric) else tuning.SLIVER
    poor = shape_at(run.threshold or usual, run.work.dimension)
    run.rounds += repair(run, poor, run.sizes is not None)


def search_round_worst(run: Adaptation) -> None:
    """Lift the worst cells where the metric turns within them, which the other remedies cannot see."""
    work, corrected = run.work, isinstance(run.metric, PartlyKeptMetric)
    below = tuning.SEARCH_IF_CORRECTED if corrected else tuning.SEARCH_BELOW[work.dimension]
    for turn in range(tuning.SEARCH_ROUNDS if run.metric and work.metric is not None else 0):
        if (worst := run.worst()) >= shape_at(below, work.dimension):
            return
        poor = worst * shape_at(tuning.SEARCH_SPAN, work.dimension)
        for sweep in range(tuning.SEARCH_SWEEPS):
            focus(work, cells_below(work, run.shapes, poor))
            smooth_listed(
                run, RandomStep(tuning.SEARCH_REACH, turn * tuning.SEARCH_SWEEPS + sweep), random_step
            )
        repair(run, poor, unit_lengths=True)
        if run.worst() < tuning.BETTER * worst:
            return


def snap(run: Adaptation) -> None:
    """Make room for the vertices that are still off the geometry, gently first. Those that find none go."""
    work, geometry, removed = run.work, run.problem.geometry, 0
    rules = polishing_rules(work.dimension, 0.0, run.sizes is not None)
    for turn in range(tuning.SNAP_ROUNDS):
        if not snap_pending(run) or not len(geometry.pending(work)):
            break
        if turn >= tuning.GENTLE_ROUNDS:
            removed += make_room(run)
        if turn >= tuning.SNAP_ROUNDS - tuning.LAST_ROUNDS:
            removed += run_pass(run, clearing_rule(work.dimension), geometry.pending(work))
        smooth_listed(run, rules.smooth)
        repeat(run, rules.swap, 1)
    if removed:
        remove_slivers(run)
    snap_pending(run)
