"""What `improve` and `smooth` do to a piece, and what all that reconnects does after a round."""

from collections import Counter
from functools import partial

import numpy as np

from planish.adaptation import tuning
from planish.adaptation.schedule import IMPROVE, IMPROVE_BELOW_THRESHOLD, follow
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import TO_COLLAPSE, TO_SPLIT, TO_SWAP, focus
from planish.distributed.exchange.shard import Shard
from planish.distributed.job import Job
from planish.distributed.pieces.piece import Piece, beside_cuts, moved, pose_piece, remeshed
from planish.distributed.pieces.tables import UNFINISHED
from planish.distributed.rounds import Plan, Task
from planish.domain.scoring import cells_below
from planish.domain.working import WorkingMesh
from planish.metric.isotropic import unstretched_shapes
from planish.numerics.simplex import shape_at
from planish.problem import Problem
from planish.progress import Progress
from planish.smoothing.smoother import Relaxation

SMOOTH_ENOUGH = 0.75  # a mean ratio; about the worst that smoothing leaves of a mesh without faults
OPERATIONS = {"splits": TO_SPLIT, "collapses": TO_COLLAPSE, "swaps": TO_SWAP}


class Reconnecting(Task):
    """`counts` are this rank's."""

    def start(self) -> Shard:
        self.counts, self.iterations = Counter[str](), 0
        return super().start()

    def take_note(self, run: Adaptation | None, last: bool) -> None:
        """`last` says that what the run has left is final, but for its cuts."""
        if run:
            self.counts.update({name: run.counts[task] for name, task in OPERATIONS.items()})
        endings = self.job.team.gather((run.iterations or run.rounds, run.converged) if run else (0, True))
        self.iterations += max(iterations for iterations, _ in endings)
        self.converged &= not last or all(converged for _, converged in endings)


class Improving(Reconnecting):
    def __init__(self, job: Job, threshold: float | None) -> None:
        super().__init__(job)
        self._threshold = threshold

    def work_on(self, piece: Piece, plan: Plan) -> tuple[Shard, bool]:
        shard, problem = piece.shard, pose_piece(self.job, piece)
        schedule = dict(IMPROVE_BELOW_THRESHOLD if self._threshold else IMPROVE)
        progress = Progress(lambda *_: self.job.team.heed())
        run = Adaptation(problem, progress, threshold=self._threshold) if problem else None
        stopped = self.stays_tangled(
            piece, partial(follow, {"load": schedule.pop("load")}, run) if run else None
        )
        if run and not stopped:
            follow(schedule, run)
        if run:  # thin cells are refined no further than the held edges beside them allow
            work, bar = run.work, min(tuning.THIN[run.work.dimension], self._threshold or 1.0)
            focus(
                work, cells_below(work, unstretched_shapes(work, run.shapes), shape_at(bar, work.dimension))
            )
            shard, cut = remeshed(piece, work, {"thin": work[TO_SWAP]})
            if (thin := shard.vertices.pop("thin") > 0).any() and plan.widening:
                shard = shard.with_vertices({UNFINISHED: beside_cuts(shard, cut, thin)})
        self.take_note(run, last=not stopped)
        return shard, stopped


class _PieceSmoother(Relaxation):
    def __init__(self, problem: Problem, method: str) -> None:
        self._method, self._input, self._device, self._in_place = (
            method,
            problem.input,
            problem.input.device,
            None,
        )
        self._take(problem)

    @property
    def work(self) -> WorkingMesh:
        return self._work

    def untangle(self) -> None:
        self._prepare()


class Smoothing(Task):
    def __init__(self, job: Job, method: str, sweeps: int) -> None:
        super().__init__(job)
        self._method, self._most, self.sweeps = method, sweeps, 0

    def plan_whole(self, shard: Shard, is_band: bool) -> Plan:
        self._was_cut = not (plan := super().plan_whole(shard, is_band)).is_alone
        return plan

    def worst_vertices(self, shard: Shard) -> np.ndarray | None:
        """The rim of a band came to rest beside a cut that had yet to move."""
        return self.near_worst(shard, SMOOTH_ENOUGH) if self._was_cut else None

    def work_on(self, piece: Piece, plan: Plan) -> tuple[Shard, bool]:
        shard, team, ending = piece.shard, self.job.team, (0, True)
        problem = pose_piece(self.job, piece)
        smoother = _PieceSmoother(problem, self._method) if problem else None
        stopped = self.stays_tangled(piece, smoother.untangle if smoother else None)
        if smoother and not stopped:
            ending = smoother.run(self._most, lambda _: team.heed()), smoother.converged
        if smoother:
            shard = moved(piece, smoother.work)
        sweeps, converged = zip(*team.gather(ending), strict=True)
        self.sweeps, self.converged = max(self.sweeps, *sweeps), self.converged and all(converged)
        return shard, stopped
