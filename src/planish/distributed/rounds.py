"""Work on pieces with their cuts held; then on the band round those, cut elsewhere; until none is left."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from planish.adaptation.tuning import BETTER
from planish.distributed.exchange.directory import Directory
from planish.distributed.exchange.partition import bisect
from planish.distributed.exchange.seams import NO_SEAM, by_seams, nearest_seams, seams_at
from planish.distributed.exchange.shard import ID, Shard, count_in_rows, flagged, merged, migrated
from planish.distributed.job import Job
from planish.distributed.pieces.piece import Piece
from planish.distributed.pieces.tables import SEAM, UNFINISHED, cell_shapes
from planish.errors import TangleError
from planish.numerics.simplex import shape_at
from planish.progress import Callback
from planish.topology.elements import ABSENT

RINGS = 2  # of cells round an unfinished vertex
SEAM_RINGS = 2  # more than those, as a few vertices beside a seam are unfinished too
FEWEST_CELLS = 1000  # for a piece: a smaller one is mostly cut, and takes no less time
THINNESS = 4  # a piece of a band needs so many times as many, as so much of it is at its rim
WHOLE_SEAM = 12  # and a seam with so many times as many takes no longer than the round that a cut would add
# So many rounds on bands may each add what lies beside their cuts. Later ones have ever fewer pieces, which
# makes sure of an end.
WIDENING_ROUNDS, FULL_ROUNDS = 6, 6
MOST_TANGLED_ROUNDS = 10
REPAIR_SPAN, MOST_REPAIRS = 1.25, 4  # such a round takes the cells within this factor of the worst


class Round(NamedTuple):
    """The times are in seconds: that of the slowest rank, and the means over all ranks."""

    kind: str  # "survey", "level", "growth", "whole", "band" or "repair"
    pieces: int
    cells: int  # that it started from
    seconds: float
    messages: float
    waiting: float


class Plan(NamedTuple):
    kind: str
    weights: np.ndarray  # the work that each cell stands for
    pieces: int
    everywhere: bool = True
    widening: bool = True
    final: bool = True  # or for a level that is to be subdivided

    @property
    def follows_whole(self) -> bool:
        """Whether the cells beyond its rim are finished."""
        return self.kind in ("band", "repair")

    @property
    def is_brief(self) -> bool:
        """Whether it only leads towards the sizes."""
        return self.kind in ("level", "growth")

    @property
    def is_alone(self) -> bool:
        """Whether one piece is the whole mesh."""
        return self.pieces == 1 and self.everywhere


def pieces_for(job: Job, cells: float) -> int:
    return max(min(int(cells / FEWEST_CELLS), job.team.size), 1)


class Task(ABC):
    """What a verb does to pieces. Its methods are collective."""

    growing = False  # whether the unfinished vertices need more rounds before the whole mesh has its turn
    needs_bands = True  # or the cuts of that turn can be left to the next level
    rings = RINGS

    def __init__(self, job: Job) -> None:
        self.job, self.notes, self.converged = job, list[str](), True

    def start(self) -> Shard:
        self.notes, self.converged, self._tangled_rounds = [], True, 0
        self.worst_before: list[float] = []  # each round of repair
        return self.job.start()

    def stays_tangled(self, piece: Piece, untangle: Callable[[], None] | None) -> bool:
        """Whether cuts may have kept any piece from being untangled, so that others are worth a round."""
        tangled = False
        try:
            if untangle:
                untangle()
        except TangleError:
            if not piece.cut.any() or self._tangled_rounds == MOST_TANGLED_ROUNDS:
                raise
            tangled = True
        tangled = self.job.team.any(tangled)
        self._tangled_rounds += tangled
        return tangled

    def plan_whole(self, shard: Shard, is_band: bool) -> Plan:
        return Plan(
            "whole", np.ones(len(shard.rows)), pieces_for(self.job, self.job.team.sum(len(shard.rows)))
        )

    def on_arrival(self, shard: Shard) -> Shard:
        """What a round starts from, given the cells that it has brought to this rank."""
        return shard

    def next_level(self, shard: Shard) -> bool:
        """Once no band is left, whether that has only finished a coarser mesh than is asked for."""
        return False

    def look_back(self, shard: Shard, stopped: bool) -> None:  # noqa: B027
        """At all the rank's cells, after a round."""

    def worst_vertices(self, shard: Shard) -> np.ndarray | None:
        """Once all is finished, flags on those that are worth a round of repair, if any rank has some."""
        return None

    def near_worst(self, shard: Shard, enough: float) -> np.ndarray | None:
        """For `worst_vertices`: up to a mean ratio, while the rounds after the first gain."""
        shapes, earlier = cell_shapes(self.job.host, shard), self.worst_before
        worst = min(self.job.team.gather(float(shapes.min(initial=math.inf))))
        enough, span = (shape_at(each, self.job.dimension) for each in (enough, REPAIR_SPAN))
        stalled = len(earlier) > 1 and worst < BETTER * earlier[-1]
        if worst >= enough or stalled or len(earlier) == MOST_REPAIRS:
            return None
        earlier.append(worst)
        return flagged(len(shard.ids), shard.rows[shapes <= min(span * worst, enough)])

    @abstractmethod
    def work_on(self, piece: Piece, plan: Plan) -> tuple[Shard, bool]:
        """What it has made of the piece; and whether, on any rank, it has stopped before its end."""


class Rounds:
    def __init__(self, task: Task, progress: Callback | None) -> None:
        self._task, self._job, self._team, self._progress = task, task.job, task.job.team, progress
        self.records: list[Round] = []
        self._everywhere: list[bool] = []  # of each round
        self._clock, self._smallest_used = self._read_clock(), False

    def _read_clock(self) -> np.ndarray:
        return np.array([time.perf_counter(), self._team.messaging, self._team.waiting])

    def _with_new_ids(self, shard: Shard) -> Shard:
        ids, count = shard.ids.copy(), int(np.count_nonzero(shard.ids == ABSENT))
        first, total = self._team.span(count)
        ids[len(ids) - count :] = self._job.next_id + first + np.arange(count)
        self._job.next_id += total
        return shard.with_vertices({ID: ids})

    def _ranks_for(self, shard: Shard, plan: Plan) -> np.ndarray:
        team = self._team
        # The second band lies along lines, which planes cut only at points, and seams into crumbs.
        second = self._everywhere[-2:] == [True, False]
        if not (plan.everywhere or second or plan.kind == "repair") and plan.pieces > 1:
            seams = nearest_seams(team, shard, shard.vertices[SEAM], self._task.rings + SEAM_RINGS)
            if (ranks := by_seams(team, shard, seams, plan.pieces, WHOLE_SEAM * FEWEST_CELLS)) is not None:
                return ranks
        # The cuts that stay longest are the smallest.
        smallest = plan.kind == "whole" and plan.final and not self._smallest_used
        self._smallest_used |= smallest
        return bisect(team, shard, plan.weights, plan.pieces, 0 if smallest else 1 + len(self.records))

    def _play(self, shard: Shard, rest: Shard, plan: Plan) -> tuple[Shard, bool]:
        team, cells = self._team, len(shard.rows)
        if self._progress:
            self._progress("round", len(self.records), None)
        shard = self._task.on_arrival(migrated(team, shard, self._ranks_for(shard, plan)))
        cut = Directory(team, np.concatenate([shard.ids, rest.ids])).shared()[: len(shard.ids)]
        shard, rest = (each.with_vertices({SEAM: np.full(len(each.ids), NO_SEAM)}) for each in (shard, rest))
        self._everywhere.append(plan.everywhere)
        open_cut = cut & (shard.vertices[UNFINISHED] | plan.everywhere)
        shard.vertices[SEAM][open_cut] = seams_at(team, shard.ids[open_cut])
        shard, stopped = self._task.work_on(Piece(shard, cut), plan)
        shard = merged([self._with_new_ids(shard), rest] if len(rest.rows) else [self._with_new_ids(shard)])
        self._task.look_back(shard, stopped)
        before, self._clock = self._clock, self._read_clock()
        figures = np.array(team.gather((cells, *(self._clock - before).tolist())))
        times = float(figures[:, 1].max()), *figures[:, 2:].mean(axis=0).tolist()
        self.records.append(Round(plan.kind, plan.pieces, int(figures[:, 0].sum()), *times))
        return shard, stopped

    def _band(self, shard: Shard) -> tuple[Shard, np.ndarray]:
        """The shard with the same flags on all copies of a vertex, and a flag for each cell of the band."""
        shared = np.flatnonzero(Directory(self._team, shard.ids).shared())
        directory, near = Directory(self._team, shard.ids[shared]), shard.vertices[UNFINISHED].copy()
        for ring in range(self._task.rings):
            near[shared] = directory.reduce(near[shared], np.logical_or)
            if not ring:
                shard = shard.with_vertices({UNFINISHED: near.copy()})
            band = count_in_rows(near, shard.rows) > 0
            near[shard.rows[band]] = True
        return shard, band

    def _split(self, shard: Shard) -> tuple[Shard, Shard]:
        shard, flags = self._band(shard)
        return (shard, shard.emptied()) if flags.all() else (shard.select(flags), shard.select(~flags))

    def _finish_level(self, shard: Shard) -> Shard:
        team, task, stopped = self._team, self._task, True
        while stopped:
            if not task.growing:
                shard = shard.with_vertices({UNFINISHED: np.ones(len(shard.ids), bool)})
            shard, rest = self._split(shard) if task.growing else (shard, shard.emptied())
            shard, stopped = self._play(shard, rest, task.plan_whole(shard, team.any(len(rest.rows))))
        done = 0
        while task.needs_bands and team.any(shard.vertices[UNFINISHED].any()):
            shard, rest = self._split(shard)
            pieces = pieces_for(self._job, team.sum(len(shard.rows)) / THINNESS) >> max(done - FULL_ROUNDS, 0)
            plan = Plan("band", np.ones(len(shard.rows)), max(pieces, 1), False, done < WIDENING_ROUNDS)
            shard, done = self._play(shard, rest, plan)[0], done + 1
        return shard

    def run(self) -> Shard:
        team, task = self._team, self._task
        shard, self._clock = task.start(), self._read_clock()
        shard = self._finish_level(shard)
        while task.next_level(shard):
            shard = self._finish_level(shard)
        while (flags := task.worst_vertices(shard)) is not None:
            shard, rest = self._split(shard.with_vertices({UNFINISHED: flags}))
            pieces = pieces_for(self._job, team.sum(len(shard.rows)) / THINNESS)
            shard = self._play(shard, rest, Plan("repair", np.ones(len(shard.rows)), pieces, False, False))[0]
        return shard
