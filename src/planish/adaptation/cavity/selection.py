"""Choose candidates whose cavities share no element, without building a graph of their conflicts.

Each candidate writes its key into its elements by an atomic maximum, and wins if it then holds them all.
A key is a coarse gain and then the vertex's rank, so it is unique. A claim has the round above the key, so
later claims override earlier ones and the table never needs clearing.
"""

import numpy as np

from planish.adaptation.cavity.elements import Candidates, in_cavity
from planish.adaptation.tuning import GAIN_PER_SHAPE, SELECTION_ROUNDS
from planish.compute import Device, Table, device_function, team_kernel
from planish.compute.primitives import Row, atomic_max, contains, widen
from planish.compute.teams import own_part, team_or, team_sum
from planish.domain.attributes import ELEMENTS, Attribute
from planish.memory import Array
from planish.topology.elements import ABSENT, shuffled
from planish.topology.stars import Stars, smallest_star

TICKS_PER_PASS = SELECTION_ROUNDS + 1  # the last marks the elements that have been won
GAIN_LEVELS = 128
RANK_BITS, TICK_SHIFT = 31, 39
WINNER_SHIFT = 32  # one scan counts the winners, above, and the elements that they make, below

CLAIMS = Attribute("claim", ELEMENTS, np.int64, 0, transient=True)


@device_function
def make_key(gain: float, vertex: int) -> int:
    """Those of about the same whole `gain` are taken in random order, which keeps chains of waiting short."""
    return (1 + int(min(max(gain, 0.0), GAIN_LEVELS - 1.0))) << RANK_BITS | shuffled(vertex)


@device_function
def gain_of_repair(shape: float) -> float:
    return GAIN_PER_SHAPE * (1.0 - shape)


@device_function
def child_count(row: Row, vertex: int, other: int, apex: int) -> int:
    return 0 if contains(row, apex) else 1 if other == vertex else 2


@team_kernel
def _claim(
    i: int, candidates: Candidates, stars: Stars, claims: Table, tick: int, won: int, needs: Table
) -> None:
    if tick == won - SELECTION_ROUNDS:
        needs[i] = 0
    if candidates.keys[i]:
        key = candidates.keys[i]
        vertex = widen(candidates.vertices[i])
        other = widen(candidates.targets[i][0])
        places, lost = own_part(smallest_star(stars, (vertex, other))), False
        for place in places if tick > won - SELECTION_ROUNDS else range(0):
            element, _ = in_cavity(stars, place, vertex, other)
            if element != ABSENT and claims[element] >> TICK_SHIFT == won:
                lost = True
                break
        if team_or(lost):
            candidates.keys[i] = 0
            return
        for place in places:
            element, _ = in_cavity(stars, place, vertex, other)
            if element != ABSENT:
                atomic_max(claims, element, tick << TICK_SHIFT | key)


@team_kernel
def _award(
    i: int, candidates: Candidates, stars: Stars, claims: Table, tick: int, won: int, needs: Table
) -> None:
    if candidates.keys[i]:
        vertex, (other, apex) = widen(candidates.vertices[i]), widen(candidates.targets[i])
        places, lost, key = own_part(smallest_star(stars, (vertex, other))), False, candidates.keys[i]
        own = tick << TICK_SHIFT | key, won << TICK_SHIFT | key  # a periodic image may have won it already
        for place in places:
            element, _ = in_cavity(stars, place, vertex, other)
            if element != ABSENT and not contains(own, claims[element]):
                lost = True
                break
        if team_or(lost):
            return
        children = 0
        for place in places:
            element, row = in_cavity(stars, place, vertex, other)
            if element != ABSENT:
                claims[element] = own[1]
                children += child_count(row, vertex, other, apex)
        candidates.keys[i], needs[i] = 0, 1 << WINNER_SHIFT | team_sum(children)


def select_winners(device: Device, candidates: Candidates, stars: Stars, claims: Array, tick: int) -> Array:
    """For each candidate 0, or if it has won, 1 << WINNER_SHIFT plus the number of elements that it makes.

    `tick` must be positive, and have grown by TICKS_PER_PASS since `claims` was last used.
    """
    needs = device.empty(len(candidates.keys), np.int64)
    for turn in range(SELECTION_ROUNDS):
        for step in (_claim, _award):
            ticks = tick + turn, tick + SELECTION_ROUNDS
            device.run(step, len(needs), candidates, stars, claims, *ticks, needs)
    return needs
