"""The order of the passes."""

from collections import deque
from collections.abc import Callable

from planish.adaptation.cavity.apply import Rule, run_pass
from planish.adaptation.compaction import gather_up, is_untidy, tidy
from planish.adaptation.complexity import Counting
from planish.adaptation.operators.collapse import CollapseRule
from planish.adaptation.operators.smooth import relax, snap_pending
from planish.adaptation.operators.split import SplitRule
from planish.adaptation.state import State
from planish.adaptation.tuning import (
    CALM,
    Rules,
    mending_rules,
    polishing_rules,
    quartering_rule,
    sizing_rules,
)
from planish.domain.scoring import cells_below
from planish.progress import Progress
from planish.smoothing.newton import Tuning

MOST_ITERATIONS = 200
MOST_STRAGGLING = 40  # iterations in which the mesh is settled but for a few edges that are far off
SETTLED = 0.08  # splits and collapses in one iteration, for each vertex; fewer only shake the mesh
# Where the metric bends much within a cell, changes never die down, and a steady vertex count must do.
STEADY_ITERATIONS, STEADY_CHANGE = 6, 0.01
MENDING_ROUNDS = 12
LAST_FEW = 0.001
WORTH_QUARTERING = 0.2
CATCHING_UP = 10  # rounds
WORTH_REPEATING = 0.05  # of the operations of the passes before
COARSENING = 0.04  # collapses in one pass, for each vertex, at which further passes follow at once


def _repeat(state: State, rule: Rule, passes: int) -> int:
    total = 0
    for _ in range(passes):
        if is_untidy(state):
            tidy(state)
        done = run_pass(state, rule)
        total += done
        if done <= WORTH_REPEATING * total:
            break
    return total


def _coarsen(state: State, rule: CollapseRule) -> int:
    total = done = _repeat(state, rule, 2)
    while done > 2 * COARSENING * state.live_vertices and total < state.live_vertices:
        done = _repeat(state, rule, 2)
        total += done
    return total


def _refine(state: State, rule: SplitRule) -> int:
    """Splitting only a triangle's old edges, and then a flip, gives four like it and keeps a mesh regular."""
    total = 0
    if state.work.dimension == 2 and state.far_too_coarse:
        quartering = quartering_rule(state.work.vertex_count)
        while (done := run_pass(state, quartering)) > LAST_FEW * total:
            total += done
        total += done
        state.review(state.causes)  # the edges that were passed over are still to be split
    state.far_too_coarse = total > WORTH_QUARTERING * state.live_vertices
    return total if state.far_too_coarse else total + _repeat(state, rule, 2)


def _iterate(state: State, rules: Rules) -> bool:
    """One round of every pass. Returns whether it changed little."""
    if rules.causes != state.causes:
        state.review(rules.causes)
    changes = _coarsen(state, rules.collapse) + _refine(state, rules.split)
    _repeat(state, rules.swap, 2)
    relax(state, rules.smooth)
    snap_pending(state)
    return changes <= SETTLED * state.live_vertices


def resize(state: State, progress: Progress, before_each: Callable[[], None]) -> tuple[int, bool]:
    """Bring edges to unit length. Returns the iterations made, and whether the mesh settled in them."""
    gather_up(state)
    rules = shaking = sizing_rules(state.work.dimension)
    calm = shaking._replace(collapse=shaking.collapse._replace(longest=CALM))
    counting, straggling, recent = Counting(), 0, deque[int](maxlen=STEADY_ITERATIONS)
    for iteration in range(1, MOST_ITERATIONS + 1):
        before_each()
        settled, urgent = _iterate(state, rules), state.take_urgency()
        recent.append(state.live_vertices)
        settled |= len(recent) == STEADY_ITERATIONS and max(recent) < (1 + STEADY_CHANGE) * min(recent)
        progress.step(iteration)
        if rules is not shaking and rules is not calm:
            rules = counting.biased_rules(state) or calm
        elif settled and urgent:
            rules, straggling = calm, straggling + 1
            if straggling > MOST_STRAGGLING:
                break
        elif settled:
            if (biased := counting.biased_rules(state)) is None:
                return iteration, True
            rules = biased
    return iteration, False


def polish(state: State, rounds: int, unit_lengths: bool) -> int:
    """Swap and smooth, and return for how many rounds."""
    gather_up(state)
    rules = polishing_rules(state.work.dimension, state.worst(), unit_lengths)
    state.review(rules.causes)
    for done in range(rounds):
        if not _repeat(state, rules.swap, 3) + relax(state, rules.smooth) + snap_pending(state):
            return done
    return rounds


def mend(state: State, poor: float, unit_lengths: bool, moving: bool = True) -> int:
    """Work on the cells below the shape `poor` and on no others, gently first, and return the rounds."""
    rules = mending_rules(state.work.dimension, poor, unit_lengths)
    if state.surface:
        rules = rules._replace(insert=rules.insert._replace(on_walls=0))
    state.causes = rules.causes
    steps: list[Rule | Tuning] = [
        rules.swap,
        rules.swap,
        rules.smooth,
        rules.smooth,
        rules.collapse,
        rules.insert,
    ]
    before = None
    for done in range(MENDING_ROUNDS):
        for rule in steps:
            if not len(cells := cells_below(state.work, state.shapes, poor)):
                return done
            state.focus(cells)
            if not isinstance(rule, Tuning):
                run_pass(state, rule)
            elif moving:
                relax(state, rules.smooth)
        now = len(cells), state.worst()
        if before and now[0] > 0.9 * before[0] and now[1] < 1.01 * before[1]:
            return done + 1
        before = now
    return MENDING_ROUNDS


def catch_up(state: State, unit_lengths: bool) -> int:
    """Make room for the vertices that are still off the geometry, and return how many remain so."""
    if not state.surface:
        return 0
    rules = polishing_rules(state.work.dimension, 0.0, unit_lengths)
    for _ in range(CATCHING_UP):
        if not snap_pending(state) or not len(state.surface.pending()):
            return 0
        relax(state, rules.smooth)
        _repeat(state, rules.swap, 1)
    snap_pending(state)
    return len(state.surface.pending())
