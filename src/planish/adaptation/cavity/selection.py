"""Choose plans whose cavities share no element, without building a graph of their conflicts.

Each plan writes its key into its elements by an atomic maximum, and wins if it then holds them all. A key
is a coarse gain and then the vertex's rank, so it is unique. A claim has the round above the key, so later
claims override earlier ones and the table never needs clearing.
"""

import numpy as np

from planish.adaptation.cavity.elements import Plans, in_cavity, search_span
from planish.compute import Device, Table, device_function, team_kernel
from planish.compute.primitives import atomic_max, contains, widen
from planish.compute.teams import own_part, team_or, team_sum
from planish.memory import Array
from planish.topology.elements import ABSENT, shuffled
from planish.topology.stars import Stars

ROUNDS = 2  # a third adds little that the next pass would not
TICKS_PER_PASS = ROUNDS + 1  # the last marks the elements that have been won
GAIN_LEVELS = 128
RANK_BITS, TICK_SHIFT = 31, 39
WINNER_SHIFT = 32  # one scan counts the winners, above, and the elements that they make, below


@device_function
def make_key(gain: float, vertex: int) -> int:
    """Plans of about the same whole `gain` are taken in random order, which keeps chains of waiting short."""
    return (1 + int(min(max(gain, 0.0), GAIN_LEVELS - 1.0))) << RANK_BITS | shuffled(vertex)


@device_function
def gain_of_mending(shape: float) -> float:
    return 16.0 * (1.0 - shape)


@team_kernel
def _claim(i: int, plans: Plans, stars: Stars, claims: Table, tick: int, won: int, needs: Table) -> None:
    if tick == won - ROUNDS:
        needs[i] = 0
    if plans.keys[i]:
        key, vertex, other = plans.keys[i], widen(plans.vertices[i]), widen(plans.targets[i][0])
        places, lost = own_part(search_span(stars, vertex, other)), False
        for place in places if tick > won - ROUNDS else range(0):
            element, _ = in_cavity(stars, place, vertex, other)
            if element != ABSENT and claims[element] >> TICK_SHIFT == won:
                lost = True
                break
        if team_or(lost):
            plans.keys[i] = 0
            return
        for place in places:
            element, _ = in_cavity(stars, place, vertex, other)
            if element != ABSENT:
                atomic_max(claims, element, tick << TICK_SHIFT | key)


@team_kernel
def _award(i: int, plans: Plans, stars: Stars, claims: Table, tick: int, won: int, needs: Table) -> None:
    if plans.keys[i]:
        vertex, (other, apex) = widen(plans.vertices[i]), widen(plans.targets[i])
        places, lost = own_part(search_span(stars, vertex, other)), False
        for place in places:
            element, _ = in_cavity(stars, place, vertex, other)
            if element != ABSENT and claims[element] != tick << TICK_SHIFT | plans.keys[i]:
                lost = True
                break
        if team_or(lost):
            return
        children = 0
        for place in places:
            element, row = in_cavity(stars, place, vertex, other)
            if element != ABSENT:
                claims[element] = won << TICK_SHIFT
                children += 0 if contains(row, apex) else 1 if other == vertex else 2
        plans.keys[i], needs[i] = 0, 1 << WINNER_SHIFT | team_sum(children)


def choose(device: Device, plans: Plans, stars: Stars, claims: Array, tick: int) -> Array:
    """For each plan 0, or if it has won, 1 << WINNER_SHIFT plus the number of elements that it makes.

    `tick` must be positive, and have grown by TICKS_PER_PASS since `claims` was last used.
    """
    needs = device.empty(len(plans.keys), np.int64)
    for turn in range(ROUNDS):
        for step in (_claim, _award):
            device.run(step, len(needs), plans, stars, claims, tick + turn, tick + ROUNDS, needs)
    return needs
