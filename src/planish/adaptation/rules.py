"""The rules that each stage of the schedule gives its passes."""

import math
from functools import partial
from typing import NamedTuple

from planish.adaptation import tuning
from planish.adaptation.operators.collapse import CollapseRule
from planish.adaptation.operators.split import SplitRule
from planish.adaptation.operators.swap import SwapRule
from planish.adaptation.work_lists import Thresholds
from planish.numerics.simplex import shape_at
from planish.smoothing.methods import EVENNESS
from planish.smoothing.newton import Tuning


class Rules(NamedTuple):
    thresholds: Thresholds
    split: SplitRule
    collapse: CollapseRule
    swap: SwapRule
    smooth: Tuning


def resizing_rules(
    dimension: int, longest: float = tuning.SHAKEN, bias: float = 1.0, lenience: float = 1.0
) -> Rules:
    """For bringing lengths to `bias`. Poor cells are accepted on the way, to be repaired later.

    An edge is split only if it is longer than the unit range by the factor `lenience`.
    """
    shape = partial(shape_at, dimension=dimension)
    knee, poor = 1 / shape(tuning.KNEE[dimension]), shape(tuning.SWAP_BELOW[dimension])
    long, short = tuning.LONG * min(bias, math.sqrt(bias)), tuning.SHORT * max(bias, 1.0)
    return Rules(
        Thresholds(long, short, poor),
        SplitRule(
            min(long * lenience, tuning.FAR_TOO_LONG), shape(tuning.FLOOR), tuning.SPLIT_KEEP, tuning.RIVAL
        ),
        CollapseRule(short, longest * max(bias, 1.0), shape(tuning.FLOOR), tuning.COLLAPSE_KEEP),
        SwapRule(
            poor,
            tuning.SWAP_LONGEST,
            shape(tuning.DESPERATE),
            least=0.0,
            knee=knee,
            hoped=shape(tuning.HOPED[dimension]),
            allowance=tuning.ALLOWANCE[dimension],
            regularity=tuning.REGULARITY,
            keep=tuning.SWAP_KEEP[dimension],
        ),
        Tuning(knee, guard=0.0, evenness=None, units=tuning.UNITS[dimension], **tuning.RESIZING_MOVES),
    )


def in_units(rules: Rules, unit: float) -> Rules:
    """The same for edges that are to be `unit` long in the metric."""
    (long, short, poor), split, collapse, swap, smooth = rules
    return Rules(
        Thresholds(unit * long, unit * short, poor),
        split._replace(long=unit * split.long, far=unit * split.far),
        collapse._replace(
            short=unit * collapse.short, longest=unit * collapse.longest, far=unit * collapse.far
        ),
        swap._replace(longest=unit * swap.longest),
        smooth._replace(unit=unit),
    )


def quartering_rule(vertex_count: int, unit: float) -> SplitRule:
    """For splitting all three edges of triangles that are far too large, so that none gets too short."""
    limits = unit * tuning.QUARTER_ABOVE, tuning.QUARTER_FLOOR, tuning.QUARTER_KEEP, tuning.QUARTER_RIVAL
    return SplitRule(*limits, old=vertex_count, far=unit * tuning.FAR_TOO_LONG)


def polishing_rules(dimension: int, worst: float, unit_lengths: bool) -> Rules:
    """For raising quality once sizes are settled. No shape falls below `worst`."""
    rules, guard = resizing_rules(dimension), max(shape_at(tuning.GUARD, dimension), worst * (1 + 1e-12))
    evenness, units = (None, tuning.UNITS[dimension]) if unit_lengths else (EVENNESS, None)
    return rules._replace(
        thresholds=Thresholds(math.inf, 0.0, rules.thresholds.poor),
        swap=rules.swap._replace(
            least=guard, regularity=0.0, longest=tuning.SWAP_LONGEST if unit_lengths else math.inf
        ),
        smooth=Tuning(rules.smooth.knee, guard, evenness, units=units, **tuning.POLISHING_MOVES),
    )


def repair_rules(dimension: int, poor: float, unit_lengths: bool) -> Rules:
    """For the cells below the shape `poor`: every step must better the worst cell that it touches."""
    rules = polishing_rules(dimension, 1.0, unit_lengths)
    longest, knee = tuning.REPAIR_LONGEST if unit_lengths else math.inf, tuning.REPAIR_KNEE / poor
    return rules._replace(
        thresholds=Thresholds(math.inf, 0.0, poor),
        collapse=CollapseRule(math.inf, longest, floor=1.0, keep=tuning.REPAIR_GAIN),
        swap=rules.swap._replace(poor=poor, longest=longest, desperate=poor / 2, hoped=1.0, knee=knee),
        smooth=rules.smooth._replace(knee=knee),
    )


def clearing_rule(dimension: int) -> CollapseRule:
    """For removing a vertex at almost any price."""
    return CollapseRule(math.inf, math.inf, shape_at(tuning.FLOOR, dimension), tuning.ROOM_KEEP)
