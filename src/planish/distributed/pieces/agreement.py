"""Sizes that spread through the mesh must cross the cuts, so the pieces agree on them before a round."""

import numpy as np

from planish.adaptation.resizing import renew_metric
from planish.adaptation.state import Adaptation
from planish.distributed.exchange.directory import Directory
from planish.distributed.job import Job
from planish.distributed.pieces.piece import Piece
from planish.distributed.pieces.sizes import Floors, PieceSizes, SharedFollowing
from planish.distributed.pieces.tables import FLOORS, GRADED, REASON
from planish.domain.constraints import KEEPS_FACETS

NOTICED = 1.2  # a factor on a density that one piece passes to another
NOTICED_FLOOR = 1.02  # and on a floor, which is to fall through the cuts as it does elsewhere


def exchange_seeds(job: Job, piece: Piece, run: Adaptation | None, sizes: PieceSizes | None) -> None:
    """Until no piece asks more of a vertex on a cut than another does."""
    team, device, cut = job.team, job.device, np.flatnonzero(piece.cut)
    directory, seeds = Directory(team, piece.shard.ids[cut]), np.zeros_like(piece.shard.vertices[GRADED])
    best = own = piece.shard.vertices[GRADED][cut]
    stale = bool(len(cut))
    while True:
        if stale and run and sizes:
            own = device.fetch(sizes.asked_rows(run.work))[cut]
        offered = np.where(best[:, -1:] > own[:, -1:], best, own)
        best = directory.best(offered, offered[:, -1])
        raised = best[:, -1] > NOTICED * np.maximum(own[:, -1], seeds[cut, -1])
        if not team.any(stale := bool(raised.any())):
            return
        if stale and sizes:
            seeds[cut[raised]] = best[raised]
            sizes.seeds = device.borrow(seeds)


def exchange_floors(job: Job, piece: Piece, run: Adaptation | None, everywhere: bool, unit: float) -> None:
    """Until the pieces agree on those of each vertex on a cut. Beyond a band, they are as they were."""
    team, device, cut = job.team, job.device, np.flatnonzero(piece.cut)
    directory, seeds = Directory(team, piece.shard.ids[cut]), np.zeros_like(piece.shard.points)
    seeds[cut] = own = piece.shard.vertices[FLOORS][cut] * (not everywhere)
    held, stale = device.borrow((piece.shard.vertices[REASON] >= KEEPS_FACETS).astype(np.uint8)), True
    while team.any(stale):
        if stale and run and isinstance(followed := run.followed, SharedFollowing):
            followed.grading, followed.given_floors = True, Floors(held, device.borrow(seeds.copy()))
            if len(cut):
                renew_metric(run, final=False, unit=unit)
                assert followed.floors is not None
                own = device.fetch(followed.floors)[cut]
        best = directory.reduce(own, np.maximum)
        higher = (best > NOTICED_FLOOR * own).any(axis=1)
        seeds[cut[higher]], stale = best[higher], bool(higher.any())
