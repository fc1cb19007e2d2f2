"""Halve every edge of all shards. Nothing is held for that, so it leaves no band."""

import numpy as np

from planish.adaptation.state import Adaptation
from planish.adaptation.subdivision import subdivide
from planish.distributed.exchange.directory import Directory
from planish.distributed.exchange.shard import (
    ID,
    POINT,
    ROW,
    Shard,
    flagged,
    judged,
    merged,
    numbered,
    picked,
)
from planish.distributed.job import Job
from planish.distributed.pieces.piece import Piece, pose_as_it_is, remeshed
from planish.distributed.pieces.tables import CLASSIFICATION, DENSITY, METRIC, OFFSET, PENDING, UNFINISHED
from planish.progress import Progress
from planish.topology.elements import ABSENT


def _by_width(rows: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """The facets and then the ridges among some boundary elements, with their numbers of vertices."""
    widths = (rows != ABSENT).sum(axis=1)
    return [(width, np.flatnonzero(widths == width)) for width in range(rows.shape[1], 1, -1)]


def _without_loose_boundary(shard: Shard) -> Shard:
    """An element that is on none of its cells is halved where those are."""
    rows = shard.boundary[ROW]
    kept = [alike[shard.incidences(rows[alike, :width])[0]] for width, alike in _by_width(rows)]
    return shard._replace(boundary=picked(shard.boundary, flagged(len(rows), np.concatenate(kept))))


def _halved(job: Job, shard: Shard) -> tuple[Shard, np.ndarray]:
    """By itself. The new vertices come last, without ids; returns the ends of their edges too."""
    old = len(shard.ids)
    if not old:
        return shard, np.empty((0, 2), np.int32)
    piece = Piece(_without_loose_boundary(shard), np.zeros(old, bool))
    run = Adaptation(pose_as_it_is(job, piece), Progress())
    ends = job.device.fetch(subdivide(run).ends)
    shard = remeshed(piece, run.work, {})[0]
    columns, rows = shard.vertices, shard.boundary[ROW]
    columns[DENSITY][old:] = np.sqrt(columns[DENSITY][ends]).prod(axis=1)
    columns[CLASSIFICATION][old:] = job.dimension  # the run has taken the cuts for a boundary
    for width, alike in _by_width(rows):
        vertices = rows[alike, :width]
        columns[CLASSIFICATION][vertices[vertices >= old]] = width - 1
    columns[UNFINISHED][:] = True
    return shard, ends


def _first_ids(met: np.ndarray) -> np.ndarray:
    """Of rows that have the ids of an edge's ends, and one for its middle."""
    firsts, sets = numbered(met[:, :2])
    return met[firsts[sets], 2]


def subdivided(job: Job, shard: Shard) -> tuple[Shard, int]:
    """Collective. Also returns how many of the new vertices no lower rank has.

    The lowest rank that has an edge decides on its new vertex, but not all may know it to be on the boundary.
    New vertices are left off the geometry, for the first round in which they are on no cut.
    """
    team, old, shared = job.team, len(shard.ids), Directory(job.team, shard.ids).shared()
    shard, ends = _halved(job, shard)
    columns, (first, total) = shard.vertices, team.span(len(ends))
    ids = columns[ID]
    ids[old:] = job.next_id + first + np.arange(len(ends))
    job.next_id += total
    on_cuts = np.flatnonzero(shared[ends].all(axis=1))
    middles = old + on_cuts
    offered = ids[middles]
    ids[middles] = judged(team, np.column_stack([ids[ends[on_cuts]], offered]), _first_ids)
    directory = Directory(team, ids[middles])
    for name in (name for name in (POINT, METRIC, DENSITY, OFFSET) if name in columns):
        columns[name][middles] = directory.best(columns[name][middles])
    columns[CLASSIFICATION][middles] = directory.reduce(columns[CLASSIFICATION][middles], np.minimum)
    if PENDING in columns:
        columns[PENDING][old:] = columns[CLASSIFICATION][old:] < job.dimension
    return merged([shard]), len(ends) - int(np.count_nonzero(ids[middles] != offered))
