"""Recursive coordinate bisection, on a sample of the cells that stays where it is.

Its cuts are planes, which have fewer vertices than those of a space-filling curve. They are square to the
axes, as most walls and layers are: in the metric of a layer, any slanted plane crosses all of its sheets.
"""

import numpy as np

from planish.distributed.exchange.shard import Shard, migrated
from planish.distributed.exchange.team import Team

SAMPLES = 4096  # for each part; they balance it to about a hundredth
FEWER_SAMPLES = 512  # for the short rounds, where finding the planes is a good share of the work
BINS, PASSES = 256, 4  # of the search for a plane, which ends within 2⁻³² of the mesh's extent
UNEVEN = 0.3, 0.7  # the range of a half's share
# Where two cuts meet, further rounds are needed. A cell there costs as much as so many on one cut, unless to
# avoid that takes a plane that crosses more than this share of the cells, and so leaves slices that are thin.
JUNCTION, MOST_CROSSED = 40.0, 0.045
SKEW = 1e-3  # radians, by which the axes miss the planes of a lattice, where many centres would tie


def skewed(points: np.ndarray) -> np.ndarray:
    dimension = points.shape[1]
    noise = np.random.default_rng(0).normal(size=(dimension, dimension))
    return points @ np.linalg.qr(np.eye(dimension) + SKEW * noise)[0]


def _drawn(team: Team, weights: np.ndarray, count: int) -> np.ndarray:
    """This rank's cells among so many, drawn at even steps through the weights of all."""
    running = np.cumsum(weights)
    totals = team.gather(float(running[-1]) if len(running) else 0.0)
    before, step = sum(totals[: team.rank]), sum(totals) / count
    first, stop = (round(bound / step) for bound in (before, sum(totals[: team.rank + 1])))
    return np.searchsorted(running[:-1], (np.arange(first, stop) + 0.5) * step - before)


def _quantiles(team: Team, places: np.ndarray, groups: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For each group and axis, the place that has this share of the group below it. Places are in [0, 1]."""
    shape, dimension = (len(shares), places.shape[1], BINS), places.shape[1]
    lows, width = np.zeros(shape[:2]), 1.0
    slots = (groups[:, None] * dimension + np.arange(dimension)) * BINS
    for _ in range(PASSES):
        width /= BINS
        bins = np.clip((places - lows[groups]) / width, 0, BINS - 1).astype(np.int64)
        counts = np.bincount((slots + bins).ravel(), minlength=int(np.prod(shape)))
        below = team.add_up(counts).reshape(shape).cumsum(axis=2)
        lows += width * (below < shares[:, None, None] * below[..., -1:]).sum(axis=2)
    return lows + width


def _best_axes(
    team: Team, groups: np.ndarray, count: int, crossed: np.ndarray, harm: np.ndarray, on_cut: np.ndarray
) -> np.ndarray:
    """For each group, given for each sample whether the plane of each axis crosses it, and an earlier one."""
    costs = [harm * crossed.T, JUNCTION * harm**2 * on_cut * crossed.T, np.ones(crossed.T.shape)]
    sums = [[np.bincount(groups, np.ceil(BINS * each), count) for each in by_axis] for by_axis in costs]
    areas, junctions, sizes = team.add_up(np.array(sums))
    axes = (areas + junctions).argmin(axis=0)
    return np.where((areas <= MOST_CROSSED * sizes)[axes, np.arange(count)], axes, areas.argmin(axis=0))


def bisect(team: Team, shard: Shard, weights: np.ndarray, parts: int, turn: int = 0) -> np.ndarray:
    """A part for each cell, so that all have the same weight.

    With `turn` 0 the cuts are as small as may be. Each other has its own uneven halves, so that its cuts are
    elsewhere. For that, part 0 is made of two bits, the first and the last.
    """
    if parts == 1:
        return np.zeros(len(weights), np.int32)
    dimension, random = shard.points.shape[1], np.random.default_rng(turn)
    places = skewed(shard.points)
    bounds = np.array(team.gather((places.min(initial=np.inf), places.max(initial=-np.inf))))
    places = (places - bounds[:, 0].min()) / (bounds[:, 1].max() - bounds[:, 0].min())
    centres = sum(places.take(corner, axis=0) for corner in shard.rows.T) / (dimension + 1)
    samples = _drawn(team, weights, (FEWER_SAMPLES if turn else SAMPLES) * parts)
    corners = places[shard.rows[samples]]
    lows, highs = corners.min(axis=1), corners.max(axis=1)
    # A cell that is to become w has w^(1-1/d) of those on a plane through it, and is drawn w times as often.
    harm, on_cut = weights[samples] ** (-1 / dimension), np.zeros(len(samples), bool)
    ends = np.r_[0, np.arange(parts) + random.uniform(*UNEVEN), parts] if turn else np.arange(parts + 1)
    # The group k has the bits from `firsts[k]` to the next group's.
    firsts, groups = np.array([0, len(ends) - 1]), np.zeros(len(weights), np.int32)
    rows = np.arange(0, centres.size, dimension)
    while (counts := np.diff(firsts)).max() > 1:
        halves = np.round(counts * random.uniform(*UNEVEN, len(counts))).astype(int) if turn else counts // 2
        own, middles = groups[samples], firsts[:-1] + np.where(counts > 1, np.clip(halves, 1, counts - 1), 0)
        shares = (ends[middles] - ends[firsts[:-1]]) / np.diff(ends[firsts])
        planes = _quantiles(team, centres[samples], own, shares)
        crossed = (lows < planes[own]) & (planes[own] < highs)
        axes = _best_axes(team, own, len(counts), crossed, harm, on_cut)
        on_cut |= crossed[np.arange(len(own)), axes[own]] & (counts[own] > 1)
        chosen = np.where(counts > 1, planes[np.arange(len(counts)), axes], np.inf)
        beyond = centres.ravel().take(rows + axes.take(groups)) > chosen.take(groups)
        before, firsts = firsts, np.union1d(firsts, middles)
        groups = np.searchsorted(firsts, before).astype(np.int32).take(groups) + beyond
    return groups % parts


def balanced(team: Team, shard: Shard) -> Shard:
    """Compact shards with equal numbers of cells."""
    if team.size == 1:
        return shard
    return migrated(team, shard, bisect(team, shard, np.ones(len(shard.rows)), team.size))
