"""The stage that brings edges to unit length, and how it knows that it is done."""

import math
from collections import deque
from collections.abc import Callable
from enum import Enum

from planish.adaptation import tuning
from planish.adaptation.moves import smooth_listed, snap_pending
from planish.adaptation.operators.collapse import CollapseRule
from planish.adaptation.operators.split import SplitRule
from planish.adaptation.passes import run_pass
from planish.adaptation.rules import Rules, in_units, polishing_rules, quartering_rule, resizing_rules
from planish.adaptation.sizing.complexity import ComplexityControl
from planish.adaptation.sizing.following import FollowedMetric
from planish.adaptation.stages import make_room, repair, repeat
from planish.adaptation.state import Adaptation
from planish.numerics.simplex import shape_at


class Mode(Enum):
    SHAKING = "collapses may overshoot, until the mesh settles"
    BIASED = "the unit range is shifted, until the count is near the prediction"
    CALMING = "only what is still far from unit length changes"


class Pace:
    """The mode of each iteration, from what the earlier ones have done."""

    def __init__(self, run: Adaptation, unit: float) -> None:
        self._run, self.unit = run, unit
        self._limits = tuning.FINAL_LIMITS if unit == 1 else tuning.LEVEL_LIMITS
        self._complexity = ComplexityControl(unit, self._limits.biases)
        self._recent = deque[int](maxlen=tuning.STEADY_ITERATIONS)  # counts of vertices
        self._stragglers = 0  # iterations that were settled but for a few edges
        self._calm = 0  # those of them that have come in a row
        self._stale_iterations = self._stale_changes = 0  # since the metric was renewed
        self.mode, self.converged, self.renewing = Mode.SHAKING, False, True

    @property
    def is_over(self) -> bool:
        run = self._run
        return (
            self.converged
            or run.iterations >= self._limits.iterations
            or (not self._limits.is_final and bool(run.followed and run.followed.capping))
            or self._stragglers > tuning.MOST_STRAGGLING
        )

    def rules(self) -> Rules:
        """The longer a few edges go round in circles, the fewer are split, and the warier are the moves."""
        dimension = self._run.work.dimension
        longest = tuning.CALM if self.mode is Mode.CALMING else tuning.SHAKEN
        bias = self._complexity.bias if self.mode is Mode.BIASED else 1.0
        lenience = tuning.LENIENCE ** max(self._calm - tuning.LENIENT_AFTER, 0)
        rules = resizing_rules(dimension, longest, bias, lenience)
        if self._calm > tuning.CAREFUL_AFTER:
            rules = rules._replace(smooth=polishing_rules(dimension, 0.0, True).smooth)
        return in_units(rules, self.unit)

    def _plan_renewal(self, changes: int, urgent: bool) -> None:
        """It costs as much as an iteration over the whole mesh, which one with few changes is not."""
        if self.renewing:
            self._stale_iterations = self._stale_changes = 0
        self._stale_iterations += 1
        self._stale_changes += changes
        many = self._stale_changes > tuning.STALE_CHANGES * self._run.live_vertices
        patience = tuning.STALE_ITERATIONS + self._stragglers // tuning.STRAGGLERS_PER_DELAY
        self.renewing = many or self._stale_iterations >= patience or not urgent

    def advance(self, changes: int, stepping: bool) -> None:
        """After an iteration with so many splits and collapses."""
        run, recent, urgent = self._run, self._recent, self._run.take_urgency()
        # A small feature may still be refined in a large, settled mesh. Then few changes are collapses.
        growing = run.live_vertices - max(recent, default=0) > (0 if stepping else changes / 2)
        urgent &= growing or self._limits.is_final  # stragglers are left to the last level
        recent.append(run.live_vertices)
        steady = len(recent) == recent.maxlen and max(recent) < (1 + self._limits.steady) * min(recent)
        few = self._limits.settled_if_subdivided if run.subdivided else tuning.SETTLED
        settled = steady or changes <= few * run.live_vertices
        waiting = stepping and not self.renewing  # for the next step
        self._plan_renewal(changes, urgent)
        if self.mode is Mode.BIASED:
            self.mode = Mode.BIASED if self._complexity.adjust(run) else Mode.CALMING
        elif settled and (urgent or waiting):
            self.mode = Mode.CALMING
            self._stragglers, self._calm = self._stragglers + (not growing), 0 if growing else self._calm + 1
        elif settled:
            self.mode, self.converged, self._calm = Mode.BIASED, not self._complexity.adjust(run), 0


def renew_metric(run: Adaptation, far: bool = False, final: bool = True, unit: float = 1.0) -> None:
    if run.followed and (changes := run.followed.renew(far, final, unit=unit)) is not None:
        run.metric = run.followed.live
        run.assess(moved=changes)


def lift_beside_held(run: Adaptation) -> None:
    """Floors make a stretched metric rounder, so the cells on held facets are poor in the one that was given.

    Only the worst are repaired in that, or collapses would wear away all the cells that lead to them.
    """
    followed, dimension = run.followed, run.work.dimension
    if not (followed and followed.raised and followed.restorable) or followed.frozen:
        return
    changes, run.metric = followed.restore_stretching(), followed.live
    run.assess(moved=changes)
    for _ in range(tuning.LIFT_ROUNDS):
        worst = run.worst()
        poor = min(
            worst * shape_at(tuning.LIFT_SPAN[dimension], dimension), shape_at(tuning.SLIVER, dimension)
        )
        repair(run, poor, unit_lengths=True)
        if run.worst() < tuning.BETTER * worst:
            break
    renew_metric(run)


def _coarsen(run: Adaptation, rule: CollapseRule) -> int:
    total = done = repeat(run, rule, tuning.RESIZING_PASSES)
    while done > tuning.RESIZING_PASSES * tuning.COARSENING * run.live_vertices and total < run.live_vertices:
        total += (done := repeat(run, rule, tuning.RESIZING_PASSES))
    return total


def _refine(run: Adaptation, rule: SplitRule, unit: float) -> int:
    """Splitting only a triangle's old edges, and then a flip, gives four like it and keeps a mesh regular."""
    total = 0
    if run.work.dimension == 2 and run.far_too_coarse:
        quartering = quartering_rule(run.work.vertex_count, unit)
        while (done := run_pass(run, quartering)) > tuning.LAST_FEW * total:
            total += done
            make_room(run)
        total += done
        run.review(run.thresholds)  # the edges that were passed over are still to be split
    run.far_too_coarse = total > tuning.WORTH_QUARTERING * run.live_vertices
    return total if run.far_too_coarse else total + repeat(run, rule, tuning.RESIZING_PASSES, make_room)


def iterate(run: Adaptation, rules: Rules, unit: float) -> int:
    """One round of every pass. Returns the number of splits and collapses."""
    if rules.thresholds != run.thresholds:
        run.review(rules.thresholds)
    changes = _coarsen(run, rules.collapse) + _refine(run, rules.split, unit)
    repeat(run, rules.swap, tuning.RESIZING_PASSES)
    smooth_listed(run, rules.smooth)
    snap_pending(run)
    return changes


def _brake(run: Adaptation, followed: FollowedMetric, expected: float) -> float:
    """Freeze the metric if the mesh has far more cells than it asks for. Returns the count to expect."""
    cells = run.live_vertices * tuning.CELLS_PER_VERTEX[run.work.dimension] - tuning.SPARE_CELLS
    if run.live_vertices <= run.problem.input.corner_count or cells < tuning.RUNAWAY * expected:
        return expected
    if cells < tuning.RUNAWAY * (expected := max(expected, followed.asked_cells())):
        return expected
    run.metric = None
    if (changes := followed.freeze()) is not None:
        run.assess(moved=changes)
    return math.inf


def resize(run: Adaptation, unit: float = 1.0, is_hopeless: Callable[[], bool] = lambda: False) -> None:
    """Bring edges to the length `unit`. `is_hopeless` is asked after each iteration that adds vertices."""
    assert run.budget and run.followed
    pace = Pace(run, unit)
    expected, far_off = run.budget.predicted, shape_at(tuning.FAR_OFF, run.work.dimension)
    while not pace.is_over:
        expected = _brake(run, run.followed, expected)
        run.budget.check_growth(run.live_vertices)
        if pace.renewing:
            far = not run.iterations or (pace.mode is Mode.SHAKING and run.worst() < far_off)
            renew_metric(run, far, final=False, unit=unit)
        vertices = run.live_vertices
        changes = iterate(run, pace.rules(), unit)
        run.iterations += 1
        run.progress.step(run.iterations)
        pace.advance(changes, run.followed.stepping)
        if run.live_vertices > vertices and is_hopeless():
            break
    run.converged = pace.converged and not run.followed.frozen
    if run.problem.geometry.patches:
        run.budget.check_curved_result(run.count_cells())
