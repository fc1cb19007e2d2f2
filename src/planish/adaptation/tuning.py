"""The rules that each stage of the schedule gives its passes. Qualities are written here as mean ratios."""

import math
from typing import NamedTuple

from planish.adaptation.cavity.assess import Causes
from planish.adaptation.operators.collapse import CollapseRule
from planish.adaptation.operators.insert import InsertRule
from planish.adaptation.operators.split import RIVAL, SplitRule
from planish.adaptation.operators.swap import SwapRule
from planish.numerics.simplex import shape_at
from planish.smoothing.methods import EVENNESS
from planish.smoothing.newton import Tuning

LONG = 1.44  # a little above √2, as smoothing shortens the edges at the limit
SHORT = 0.73  # a little above 1/√2, so that edges at the limit are not left to drift out of it
# A collapse may make edges a little too long. The splits that follow shake the mesh into a better one; at
# 1.6 that never dies down, and at `CALM` it stops at once.
SHAKEN, CALM = 1.45, 1.38

QUARTER_ABOVE = 1.5  # the halves of a shorter edge would be ripe for a collapse
QUARTER_RIVAL = 1.6  # more than `RIVAL`, since the longer edge is about to be split as well
GUARD = 0.4  # polishing trades a star's worst cell for its mean only above this
MEND_BELOW = 0.6  # few cells are poorer after polishing, so each can be given every remedy

# By dimension.
SWAP_BELOW = {2: 0.95, 3: 0.82}  # swaps are almost never found among better cells
KNEE = {2: 0.65, 3: 0.58}  # a cell's cost rises steeply below this; higher lifts the worst and costs the mean
UNITS = {2: 0.08, 3: 0.1}  # the weight of unit lengths against shape, in smoothing

# `SwapRule` explains these.
HOPED = {2: 0.9, 3: 0.85}
SWAP_KEEP = {2: 0.6, 3: 0.8}
ALLOWANCE = {2: 1.0, 3: 1.25}
REGULARITY = 0.8


class Rules(NamedTuple):
    causes: Causes
    split: SplitRule
    collapse: CollapseRule
    swap: SwapRule
    smooth: Tuning
    insert: InsertRule


def sizing_rules(dimension: int) -> Rules:
    """For bringing lengths to 1. Poor cells are accepted on the way, for swaps and smoothing to mend."""

    def shape(quality: float) -> float:
        return shape_at(quality, dimension)

    knee, poor = 1 / shape(KNEE[dimension]), shape(SWAP_BELOW[dimension])
    return Rules(
        Causes(LONG, SHORT, poor),
        SplitRule(LONG, floor=shape(0.3), keep=0.8, rival=RIVAL),
        CollapseRule(SHORT, SHAKEN, floor=shape(0.3), keep=0.7),
        SwapRule(
            poor,
            1.6,
            shape(0.2),
            least=0.0,
            knee=knee,
            hoped=shape(HOPED[dimension]),
            allowance=ALLOWANCE[dimension],
            regularity=REGULARITY,
            keep=SWAP_KEEP[dimension],
        ),
        Tuning(knee, guard=0.0, evenness=None, wake=0.025, rest=0.003, stride=1.6, units=UNITS[dimension]),
        InsertRule(0.0, 1.0),
    )


def quartering_rule(vertex_count: int) -> SplitRule:
    """For splitting all three edges of triangles that are far too large, so that none gets too short."""
    return SplitRule(QUARTER_ABOVE, floor=0.2, keep=0.4, rival=QUARTER_RIVAL, old=vertex_count)


def polishing_rules(dimension: int, worst: float, unit_lengths: bool) -> Rules:
    """For raising quality once sizes are settled. No shape falls below `worst`."""
    rules = sizing_rules(dimension)
    guard = max(shape_at(GUARD, dimension), worst * (1 + 1e-12))
    return rules._replace(
        causes=Causes(math.inf, 0.0, rules.causes.poor),
        swap=rules.swap._replace(
            least=guard, regularity=0.0, longest=rules.swap.longest if unit_lengths else math.inf
        ),
        smooth=rules.smooth._replace(
            guard=guard,
            wake=0.008,
            rest=0.001,
            stride=1.3,
            evenness=None if unit_lengths else EVENNESS,
            units=rules.smooth.units if unit_lengths else None,
        ),
    )


def mending_rules(dimension: int, poor: float, unit_lengths: bool) -> Rules:
    """For the cells below the shape `poor`: every step must better the worst cell that it touches."""
    rules = polishing_rules(dimension, 1.0, unit_lengths)
    longest = 2.0 if unit_lengths else math.inf
    knee = 0.7 / poor
    return rules._replace(
        causes=Causes(math.inf, 0.0, poor),
        collapse=CollapseRule(math.inf, longest, floor=1.0, keep=1.05),
        swap=rules.swap._replace(poor=poor, longest=longest, desperate=poor / 2, hoped=1.0, knee=knee),
        smooth=rules.smooth._replace(knee=knee),
        insert=InsertRule(poor, 1.05),
    )
