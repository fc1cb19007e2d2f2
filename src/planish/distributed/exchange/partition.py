"""Recursive coordinate bisection, on a sample of the cells that stays where it is.

Its cuts are planes, which have fewer vertices than those of a space-filling curve, and its axes can be
turned, so that one round's cuts lie across those of the round before.
"""

import numpy as np

from planish.distributed.exchange.shard import Shard, migrated
from planish.distributed.exchange.team import Team

SAMPLES = 8192  # for each part; they balance it to about a hundredth
BINS, PASSES = 256, 4  # of the search for a plane, which ends within 2⁻³² of the mesh's extent
SKEW = 1e-3  # radians, by which unturned axes miss the planes of a lattice, where many centres would tie


def _axes(dimension: int, turn: int) -> np.ndarray:
    noise = np.random.default_rng(turn).normal(size=(dimension, dimension))
    return np.linalg.qr(noise if turn else np.eye(dimension) + SKEW * noise)[0]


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


def bisect(team: Team, shard: Shard, weights: np.ndarray, parts: int, turn: int = 0) -> np.ndarray:
    """A part for each cell, so that all have the same weight. Each `turn` has other axes, and 0 the mesh's."""
    if parts == 1:
        return np.zeros(len(weights), np.int32)
    dimension = shard.points.shape[1]
    places = shard.points @ _axes(dimension, turn)
    bounds = np.array(team.gather((places.min(initial=np.inf), places.max(initial=-np.inf))))
    places = (places - bounds[:, 0].min()) / (bounds[:, 1].max() - bounds[:, 0].min())
    centres = sum(places.take(corner, axis=0) for corner in shard.rows.T) / (dimension + 1)
    samples = _drawn(team, weights, SAMPLES * parts)
    corners = places[shard.rows[samples]]
    lows, highs = corners.min(axis=1), corners.max(axis=1)
    # A cell that is to become w has w^(1-1/d) of those on a plane through it, and is drawn w times as often.
    harm = np.ceil(BINS * weights[samples] ** (-1 / dimension))
    firsts, counts, groups = np.array([0]), np.array([parts]), np.zeros(len(weights), np.int32)
    while counts.max() > 1:
        own, halves = groups[samples], counts // 2
        planes = _quantiles(team, centres[samples], own, halves / counts)
        crossed = (lows < planes[own]) & (planes[own] < highs)
        costs = team.add_up(np.array([np.bincount(own, harm * each, len(counts)) for each in crossed.T]))
        axes = costs.argmin(axis=0)
        chosen = np.where(halves > 0, planes[np.arange(len(counts)), axes], -np.inf)
        along = centres.ravel().take(np.arange(0, centres.size, dimension) + axes.take(groups))
        groups = 2 * groups + (along > chosen.take(groups))
        firsts, counts = (
            np.column_stack(pair).ravel() for pair in ((firsts, firsts + halves), (halves, counts - halves))
        )
        counts = np.maximum(counts, 1)  # an empty half has no cells, whatever its count
    return firsts.take(groups)


def balanced(team: Team, shard: Shard) -> Shard:
    """Compact shards with equal numbers of cells."""
    if team.size == 1:
        return shard
    return migrated(team, shard, bisect(team, shard, np.ones(len(shard.rows)), team.size))
