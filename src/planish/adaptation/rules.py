"""The rules that each stage of the schedule gives its passes."""

import math
from functools import partial
from typing import NamedTuple

from planish.adaptation.operators.collapse import CollapseRule
from planish.adaptation.operators.split import SplitRule
from planish.adaptation.operators.swap import SwapRule
from planish.adaptation.tuning import (
    ALLOWANCE,
    COLLAPSE_KEEP,
    DESPERATE,
    FLOOR,
    GUARD,
    HOPED,
    KNEE,
    LONG,
    POLISHING_MOVES,
    QUARTER_ABOVE,
    QUARTER_FLOOR,
    QUARTER_KEEP,
    QUARTER_RIVAL,
    REGULARITY,
    REPAIR_GAIN,
    REPAIR_KNEE,
    REPAIR_LONGEST,
    RIVAL,
    SHAKEN,
    SHORT,
    SIZING_MOVES,
    SPLIT_KEEP,
    SWAP_BELOW,
    SWAP_KEEP,
    SWAP_LONGEST,
    UNITS,
)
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


def sizing_rules(dimension: int, longest: float = SHAKEN, bias: float = 1.0) -> Rules:
    """For bringing lengths to `bias`. Poor cells are accepted on the way, to be repaired later."""
    shape = partial(shape_at, dimension=dimension)
    knee, poor = 1 / shape(KNEE[dimension]), shape(SWAP_BELOW[dimension])
    long, short = LONG * min(bias, math.sqrt(bias)), SHORT * max(bias, 1.0)
    return Rules(
        Thresholds(long, short, poor),
        SplitRule(long, shape(FLOOR), SPLIT_KEEP, RIVAL),
        CollapseRule(short, longest * max(bias, 1.0), shape(FLOOR), COLLAPSE_KEEP),
        SwapRule(
            poor,
            SWAP_LONGEST,
            shape(DESPERATE),
            least=0.0,
            knee=knee,
            hoped=shape(HOPED[dimension]),
            allowance=ALLOWANCE[dimension],
            regularity=REGULARITY,
            keep=SWAP_KEEP[dimension],
        ),
        Tuning(knee, guard=0.0, evenness=None, units=UNITS[dimension], **SIZING_MOVES),
    )


def quartering_rule(vertex_count: int) -> SplitRule:
    """For splitting all three edges of triangles that are far too large, so that none gets too short."""
    return SplitRule(QUARTER_ABOVE, QUARTER_FLOOR, QUARTER_KEEP, QUARTER_RIVAL, old=vertex_count)


def polishing_rules(dimension: int, worst: float, unit_lengths: bool) -> Rules:
    """For raising quality once sizes are settled. No shape falls below `worst`."""
    rules, guard = sizing_rules(dimension), max(shape_at(GUARD, dimension), worst * (1 + 1e-12))
    evenness, units = (None, UNITS[dimension]) if unit_lengths else (EVENNESS, None)
    return rules._replace(
        thresholds=Thresholds(math.inf, 0.0, rules.thresholds.poor),
        swap=rules.swap._replace(
            least=guard, regularity=0.0, longest=SWAP_LONGEST if unit_lengths else math.inf
        ),
        smooth=Tuning(rules.smooth.knee, guard, evenness, units=units, **POLISHING_MOVES),
    )


def repair_rules(dimension: int, poor: float, unit_lengths: bool) -> Rules:
    """For the cells below the shape `poor`: every step must better the worst cell that it touches."""
    rules = polishing_rules(dimension, 1.0, unit_lengths)
    longest, knee = REPAIR_LONGEST if unit_lengths else math.inf, REPAIR_KNEE / poor
    return rules._replace(
        thresholds=Thresholds(math.inf, 0.0, poor),
        collapse=CollapseRule(math.inf, longest, floor=1.0, keep=REPAIR_GAIN),
        swap=rules.swap._replace(poor=poor, longest=longest, desperate=poor / 2, hoped=1.0, knee=knee),
        smooth=rules.smooth._replace(knee=knee),
    )
