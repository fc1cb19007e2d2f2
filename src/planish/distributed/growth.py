"""The rounds that lead a mesh to its size, before the one that finishes all but its cuts."""

import math

import numpy as np

from planish.adaptation import tuning
from planish.adaptation.levels import Level, least_median, levels_between
from planish.distributed.demand import Demand
from planish.distributed.exchange.shard import Shard, count_in_rows
from planish.distributed.pieces.piece import Piece
from planish.distributed.pieces.sizes import Course
from planish.distributed.pieces.tables import DENSITY, METRIC, UNFINISHED, cell_shapes, cell_sizes
from planish.distributed.rounds import FEWEST_CELLS, THINNESS, Plan, pieces_for
from planish.metric.prediction import MEAN_CELL, predicted_cells

# A cut stays as coarse as it was. So a mesh that is to grow much is first adapted to all sizes at a multiple,
# which falls by a step from one such round to the next. That leads to the first level to be subdivided.
SCALE_STEP, LEVEL_ITERATIONS = 2.0, 6
LEVEL_PIECE = 2  # times the fewest cells; a smaller piece leaves its work to the rounds of growth
WHOLE_PIECE = {2: 4, 3: 8}  # likewise; the bands would go through most of a smaller one again
KEPT = 0.1  # the fewest cells that a level may ask for in place of one of the input
# Not so triangles. Their count depends by a tenth on the way to it, so they take that of one process:
# while more than this share is far too large, each round quarters all once. A cut leaves a flaw in their
# pattern that grows with them, so such a piece has many times the fewest cells.
MOST_QUARTERED, QUARTERED_PIECE = 0.5, 16
# And a mesh grows where it is far from the metric, in short rounds with other cuts in each, for as long as
# more than this share of the cells to come lies at edges that are longer than that.
MOST_FAR, FAR = 0.1, 3.0
MOST_FAR_AT_LEVEL, FAR_AT_LEVEL = 0.04, 2.0  # the next level doubles what is left
TOO_LONG = 1.8  # an edge; beside what is held and far too coarse, the metric is held back to leave them at 2
GROWTH = 8.0  # such a round ends at so many times its cells, or after these iterations
GROWTH_ITERATIONS = {2: 1, 3: 4}  # triangles that settle here, and again in the next round, end up too many
MOST_WHOLE_ROUNDS = 60
LEAST_GROWTH = 0.01  # of the cells; long edges that outlast a round with less are held
LEAST_GROWTH_IF_HELD = 0.03  # beside held elements, each round presses a few more cells in
RESTLESS_SHEAR = 4.0  # of a front that is not capped; beyond it, splits and collapses do not die down
SURPRISE = 3.0  # a piece that outgrows its prediction by this factor is stopped, and shared out
COARSENING_COST = 0.5  # of a cell that is to go, over that of one to come


class Growth:
    """Its methods are collective, but for `most_cells` and `most_iterations`.

    Attributes:
        course: what the pieces of the next round follow.
        growing: whether that round is only for where the mesh is far from the metric.
        rounds: how many have been planned.
        cells: of the whole mesh.
        levelled: whether the present sizes have been reached through coarser ones, with no subdivision.
        levels: those of one process that are still to be subdivided. The rounds lead to the first.
        subdivided: whether the mesh has been, or is to be in the next round.
        far_too_coarse: as of one process, which quarters no triangles after a level that has been capped.
        raised: whether held edges have put floors under the sizes in any piece.
        untried: whether no round before the one that is planned has told how far the mesh is from its sizes.
        undivided: whether that round leaves the job, levels and all, to one rank.
    """

    def __init__(self, demand: Demand, holding: bool) -> None:
        self.job, self._demand, self.course = demand.job, demand, Course(1.0, holding)
        self.rounds, self.cells = 0, demand.job.cell_count
        self.growing = self.levelled = self._planned = self._quartering = False
        self.levels, self._may_subdivide = list[Level](), not (holding or demand.layered)
        self.far_too_coarse = True
        self.raised = self.subdivided = self.untried = self.undivided = False
        self._scale, self._surveyed = 1.0, False  # a factor on the sizes that the rounds lead to

    @property
    def unit(self) -> float:
        """The length that edges are to have in the metric that the pieces follow."""
        return self._scale * self.levels[0].unit if self.levels else 1.0

    @property
    def steps_stay(self) -> bool:
        """Whether the metric is held back by short steps to the end, so that no edge ever looks far off.

        Floors leave those steps little to do.
        """
        return self.course.holding and bool(self.job.options.stretches) and not self.raised

    @property
    def turns_freely(self) -> bool:
        """Whether a front turns too fast to settle, but not so fast as to be capped. A level need not."""
        return not (self.course.capping or self.levels) and self.course.shear > RESTLESS_SHEAR

    @property
    def is_restless(self) -> bool:
        """Whether some edges are split and collapsed again for as long as the rules allow that."""
        return self.steps_stay or self.turns_freely

    @property
    def too_long(self) -> float:
        return self.unit * (TOO_LONG if self.steps_stay else FAR_AT_LEVEL if self._scale > 1 else FAR)

    def _set_scale(self, scale: float) -> None:
        """Without levels the metric itself is scaled, as a capped one can only be followed to unit length."""
        self._scale = scale
        if not self.levels:
            self.course = Course(scale, self.course.holding)

    def _asked_cells(self, shard: Shard) -> np.ndarray:
        logarithms, corners = np.log(shard.vertices[DENSITY]), shard.rows.shape[1]
        means = np.exp(sum(logarithms.take(corner) for corner in shard.rows.T) / corners)
        return (
            np.abs(cell_sizes(self.job.host, shard))
            * means
            / (MEAN_CELL[corners] * (self.course.scale * self.unit) ** (corners - 1))
        )

    def _first_scale(self, shard: Shard) -> float:
        """The greatest at which the mesh still grows, and loses no detail that only its vertices see."""
        job, scale, fewest = self.job, 1.0, max(self.cells, FEWEST_CELLS) * SCALE_STEP
        least = min(job.team.gather(float(self._asked_cells(shard).min(initial=math.inf))))
        scalable = self._demand.scalable / (self.levels[0].unit ** job.dimension if self.levels else 1.0)
        room = min(scalable / fewest, least * self._scale**job.dimension / KEPT)
        while job.team.size > 1 and job.dimension == 3 and (scale * SCALE_STEP) ** job.dimension < room:
            scale *= SCALE_STEP
        return scale

    def _are_most(self, far: np.ndarray) -> bool:
        """Of the triangles, given a flag for each."""
        if self.job.team.size == 1 or self.job.dimension != 2:
            return False
        return bool(self.job.team.sum(far.sum() - MOST_QUARTERED * len(far)) > 0)

    def _levels(self) -> list[Level]:
        job = self.job
        levels = levels_between(job.dimension, job.cell_count, self._demand.predicted)
        return levels if self._may_subdivide else []

    def _set_out(self, shard: Shard) -> None:
        job, self._planned, self._scale = self.job, True, 1.0
        cells = max(self.cells, self._demand.predicted, job.team.sum(self._asked_cells(shard).sum()))
        levels, alone = self._levels(), pieces_for(job, cells / WHOLE_PIECE[job.dimension]) == 1
        self.undivided = alone and (bool(levels) or job.team.size == 1)
        self.levels = [] if alone else levels
        if not self.undivided:
            if (scale := self._first_scale(shard)) > 1:
                self._set_scale(scale)
            self.levelled = scale > 1
            self._quartering |= self.untried and self._are_most(self._asked_cells(shard) > FAR**2)

    def plan(self, shard: Shard, is_band: bool) -> Plan:
        job, cells = self.job, self.job.team.sum(len(shard.rows))
        self.rounds += 1
        self.untried, self.undivided = not (self._planned or self._surveyed), False
        if self.rounds == 1 and (self._demand.by_tag or (self._demand.composed and job.team.size > 1)):
            return Plan("survey", np.ones(len(shard.rows)), pieces_for(job, cells))
        if not self._planned:
            self._set_out(shard)
        elif self._scale > 1 and not self.growing:
            self._set_scale(self._scale / SCALE_STEP)
            self.untried = self.steps_stay
        asked = self._asked_cells(shard)
        if self._quartering:
            return Plan("growth", np.ones(len(asked)), pieces_for(job, cells / QUARTERED_PIECE))
        if is_band:
            return Plan("growth", np.ones(len(asked)), pieces_for(job, cells / THINNESS), everywhere=False)
        if self.growing or self._scale > 1:
            return Plan("level", np.clip(asked, 1.0, GROWTH), pieces_for(job, cells / LEVEL_PIECE))
        pieces = pieces_for(job, max(cells, job.team.sum(asked.sum())) / WHOLE_PIECE[job.dimension])
        return Plan("whole", np.maximum(asked, COARSENING_COST), pieces, final=not self.levels)

    def most_cells(self, piece: Piece, plan: Plan) -> float:
        """At which a piece is stopped."""
        if plan.follows_whole or self.job.team.size == 1 or self.rounds >= MOST_WHOLE_ROUNDS:
            return math.inf
        if plan.kind == "whole" or (plan.kind == "level" and not plan.is_alone):
            return (
                len(piece.shard.rows)
                + SURPRISE * self._asked_cells(piece.shard).sum()
                + GROWTH * FEWEST_CELLS
            )
        return GROWTH * max(len(piece.shard.rows), FEWEST_CELLS)

    def most_iterations(self, plan: Plan) -> float:
        """Likewise."""
        if self.job.dimension == 3 and plan.is_alone and not self.steps_stay:
            return math.inf
        by_kind = {"level": LEVEL_ITERATIONS, "growth": GROWTH_ITERATIONS[self.job.dimension]}
        return by_kind.get(plan.kind, math.inf)

    def is_far(self, shard: Shard, far: np.ndarray) -> bool:
        """Given the vertices that have a long edge."""
        asked = self._asked_cells(shard)
        beyond, total = self.job.team.sum(np.array([asked @ count_in_rows(far, shard.rows), asked.sum()]))
        most = MOST_FAR_AT_LEVEL if self._scale > 1 else MOST_FAR
        return bool(beyond > most * total * shard.rows.shape[1])

    def look_back(self, shard: Shard, kind: str, stopped: bool) -> None:
        job, before = self.job, self.cells
        self.cells = job.team.sum(len(shard.rows))
        if self.cells > job.cell_count:
            self._demand.budget.check(self.cells / tuning.OVERSHOOT, "has made")
        least = LEAST_GROWTH_IF_HELD if self.steps_stay else LEAST_GROWTH
        gaining = kind == "survey" or abs(self.cells - before) > least * before
        may_grow = stopped and gaining and job.team.size > 1 and self.rounds < MOST_WHOLE_ROUNDS
        if self.levels and self.course.capping and not self.subdivided:  # set out anew, with none
            self.levels, self._may_subdivide, self.far_too_coarse = [], False, kind != "whole"
            self._planned = self._surveyed = self.growing = self._quartering = False
            return
        if kind == "survey" and not self._planned and job.shell.curved and not self._demand.layered:
            self._demand.predict_at_least(job.team.sum(self._asked_cells(shard).sum()))
        if kind == "survey" and ((not self._planned and self._levels()) or self._first_scale(shard) > 1):
            return
        self._surveyed |= kind == "survey"
        far = shard.vertices[UNFINISHED]
        growing = may_grow and self.is_far(shard, far)
        self._quartering = growing and self._are_most(count_in_rows(far, shard.rows) > 0)
        self.growing = growing and not self._quartering

    def leave_level(self, shard: Shard, converged: bool) -> bool:
        """Once the first of the `levels` is finished. Returns whether it is to be subdivided."""
        job, host, level = self.job, self.job.host, self.levels.pop(0)
        poor, expected = np.count_nonzero(cell_shapes(host, shard) < least_median(job.dimension)), 0.0
        if len(shard.rows):
            tables = shard.points, shard.rows, shard.vertices[METRIC]
            expected = predicted_cells(host, *map(host.borrow, tables))
        counts = job.team.sum(np.array([len(shard.rows), poor, expected]))
        worthy = converged and not self.course.capping and level.is_worth_subdividing(job.dimension, *counts)
        self.subdivided, self.levelled = worthy, not worthy and job.dimension == 3
        if self.course.capping:
            self.levels = []
        return worthy
