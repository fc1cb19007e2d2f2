"""What `adapt` does to a piece."""

from contextlib import suppress
from functools import partial

import numpy as np

from planish.adaptation import tuning
from planish.adaptation.compaction import reorder_if_scattered
from planish.adaptation.levels import resume_subdivided
from planish.adaptation.resizing import lift_beside_held, renew_metric, resize
from planish.adaptation.schedule import ADAPT, Schedule, follow
from planish.adaptation.sizing.diagnosis import sizing_notes
from planish.adaptation.sizing.following import Cause, Departure, affords_opening, graded_cells
from planish.adaptation.stages import remove_slivers, search_round_worst, snap
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import TO_COLLAPSE, TO_SPLIT, Thresholds
from planish.distributed.demand import Demand
from planish.distributed.exchange.shard import Shard
from planish.distributed.growth import TOO_LONG, Growth
from planish.distributed.pieces.adaptation import Patience, PieceAdaptation, calm
from planish.distributed.pieces.agreement import exchange_floors, exchange_seeds
from planish.distributed.pieces.piece import Piece, beside_cuts, remeshed
from planish.distributed.pieces.sizes import (
    PieceSizes,
    SharedFollowing,
    added_by_caps,
    cells_if_opened,
    turning_within,
)
from planish.distributed.pieces.subdivision import subdivided
from planish.distributed.pieces.tables import DENSITY, FLOORS, GRADED, METRIC, REASON, UNFINISHED
from planish.distributed.rounds import RINGS, Plan
from planish.distributed.tasks import Reconnecting
from planish.domain.constraints import KEEPS_FACETS
from planish.domain.working import WorkingMesh
from planish.memory import Array
from planish.metric.isotropic import metric_rows
from planish.progress import Progress

STRICTNESS = 3  # a power on an excess of cells after coarser levels, which tend to leave a refined lattice
SHAKES = 3  # a band looks settled at once, as most of it is; resized only once, its old cuts would show
SUBDIVIDED_RINGS = {2: 4, 3: RINGS}  # whole rows of triangles shift then, which a narrow band cannot follow
SATURATION = 1.05  # a band that grows by less has only pressed a few more cells in
TINY = 1e-30  # a length that no edge is below
REPAIR: Schedule = {"polish": (partial(renew_metric, far=True), remove_slivers, search_round_worst, snap)}
LIFT: Schedule = {"polish": (partial(renew_metric, far=True), lift_beside_held, snap)}
LIFTS = 3  # such rounds come last, as any other would undo them; each reaches cells on the cuts of the others


class _Enough(Exception):
    """Ends a run between two iterations."""


def _far_vertices(run: Adaptation, long: float, short: float) -> tuple[Array, Array]:
    """Flags on those with an edge above the one length, and on those with one below the other."""
    lists = run.work[TO_SPLIT], run.work[TO_COLLAPSE]
    for flags in lists:
        flags.fill(0)
    run.review(Thresholds(long, short, 0.0))
    return lists


def _holds_elements(shard: Shard) -> bool:
    """For the caller; cuts do not count."""
    return bool(shard.vertices[REASON].max(initial=0) >= KEEPS_FACETS)


def _with_varying_tensors(run: Adaptation | None) -> WorkingMesh | None:
    return run.work if run and run.work.metric is not None and run.sizes and run.sizes.base.varies else None


class Adapting(Reconnecting):
    def __init__(self, demand: Demand) -> None:
        super().__init__(demand.job)
        self._demand = demand

    def start(self) -> Shard:
        shard = super().start()
        holding = self.job.team.any(_holds_elements(shard))
        self._growth, self._halving = Growth(self._demand, holding), False
        self._lifts = 0  # such rounds so far
        self._cut_short = self._unsettled = False  # whether patience ran out with this piece, and with any
        self._saturated = False  # whether a band has added few cells, where long edges outlast any number
        self._ratios: list[float] = []  # of the cells to those expected, each time that all have been counted
        rows = shard.vertices[METRIC]
        self._grading = holding and not self._demand.layered  # as of `FollowedMetric`, for all pieces
        columns = {DENSITY: rows[:, -1]} | ({GRADED: np.zeros_like(rows)} if self._demand.spreading else {})
        return shard.with_vertices(columns | ({FLOORS: np.zeros_like(shard.points)} if self._grading else {}))

    def plan_whole(self, shard: Shard, is_band: bool) -> Plan:
        return self._growth.plan(shard, is_band)

    def on_arrival(self, shard: Shard) -> Shard:
        """A level travels before it is subdivided, while it has fewer cells."""
        if self._halving:
            (shard, added), self._halving = subdivided(self.job, shard), False
            self.counts["splits"] += added
        return shard

    def next_level(self, shard: Shard) -> bool:
        if not self._growth.levels:
            return False
        self._halving, self.converged = self._growth.leave_level(shard, self.converged), True
        return True

    def look_back(self, shard: Shard, stopped: bool) -> None:
        self._growth.look_back(shard, self._kind, stopped)
        self.growing = self._growth.growing
        self.needs_bands = not (self._growth.subdivided and self._growth.levels)
        self.rings = SUBDIVIDED_RINGS[self.job.dimension] if self._growth.subdivided else RINGS

    def worst_vertices(self, shard: Shard) -> np.ndarray | None:
        """A piece's last remedies reach neither the rim of its band, nor what later rounds change.

        After those repairs come the rounds for `lift_beside_held`.
        """
        corrected = self._growth.course.capping or self._demand.layered
        enough = tuning.SLIVER_IF_CORRECTED if corrected else tuning.SLIVER
        flags = self.near_worst(shard, enough) if self._was_cut and not self._lifts else None
        if flags is None and self._was_cut and self._growth.raised and self.job.options.stretches:
            self._lifts += 1
            held = (shard.vertices[REASON] >= KEEPS_FACETS) & shard.vertices[FLOORS].any(axis=1)
            return held if self._lifts <= LIFTS else None
        return flags

    @property
    def _is_first_repair(self) -> bool:
        """That resizes too: a corrected metric depends on the mesh, and was made for one with other cuts."""
        return len(self.worst_before) == 1

    @property
    def _keeps_opening(self) -> bool:
        """That of the level before."""
        return self._growth.subdivided and self._growth.course.opening > 0.0

    def _is_saturated(self, piece: Piece) -> bool:
        """Then its long edges are owed to held elements or to the metric, and no longer to cuts."""
        return self._saturated and (self._growth.turns_freely or _holds_elements(piece.shard))

    def _is_hindered(self, run: Adaptation, piece: Piece) -> bool:
        """Whether resizing would go on for long, and to no purpose."""
        return bool(piece.cut.any() and run.followed and (run.followed.stepping or self._growth.turns_freely))

    def _count_all(self, resizing: bool) -> tuple[int, float, bool]:
        """The cells and those that are expected on all ranks, and whether any still resizes."""
        cells, expected, busy = map(sum, zip(*self.job.team.gather((*self._counted, resizing)), strict=True))
        if busy and expected:
            self._ratios.append(cells * self._growth.unit**self.job.dimension / expected)
        return cells, expected, bool(busy)

    def _pooled(self, cells: int, expected: float) -> tuple[int, float]:
        """A piece that has settled waits for the others. One that has ended still counts, as it last did.

        If the whole mesh had to be led to its count, and got there, each piece of a band is led to the same
        density. But beside held elements cells are lacking for good, and each try would press a few more in.
        """
        if self._kind != "whole":
            if self._kind != "band" or not 1 < len(self._ratios) <= tuning.FINAL_LIMITS.biases:
                return 0, 0.0
            expected *= self._ratios[-1]
            return cells, min(expected, cells) if self._growth.course.holding else expected
        self._counted = cells, expected
        self._patience.renew()
        cells, expected = self._count_all(resizing=True)[:2]
        excess = max(self._ratios[-1], 1.0) if self._growth.levelled and expected else 1.0
        return cells, expected / excess ** (STRICTNESS - 1)

    def _agree_on_grading(self, run: Adaptation | None) -> None:
        """One piece whose floors reach a thin layer ends them for all."""
        team, growth, followed = self.job.team, self._growth, run.followed if run else None
        self._grading = not team.any(followed and not followed.grading)
        growth.raised = self._grading and (growth.raised or team.any(followed and followed.raised))
        if followed:
            followed.grading = self._grading

    def _look_at_turning(self, piece: Piece, run: Adaptation | None, plan: Plan) -> None:
        """A piece that is alone looks for itself. The first look also completes the prediction."""
        growth, demand, team = self._growth, self._demand, self.job.team
        deciding = not (plan.kind == "survey" or plan.follows_whole or plan.is_alone or growth.subdivided)
        if not (deciding or demand.lacks_caps):
            return
        work = _with_varying_tensors(run)
        found = turning_within(work, piece.cut) if work and not growth.course.capping else (0.0, False)
        shear, capping = map(max, zip(*team.gather(found), strict=True))
        if deciding:
            growth.course = growth.course._replace(
                shear=shear, capping=growth.course.capping or bool(capping)
            )
        if demand.lacks_caps and capping:
            demand.predict(turning=team.sum(added_by_caps(work, demand.min_size) if work else 0.0))
        demand.lacks_caps = False

    def _choose_opening(self, run: Adaptation | None) -> bool:
        """The greatest factor that the whole mesh can afford, which only one at its sizes can tell.

        Returns whether that changes this piece's metric.
        """
        team, factors, opening = self.job.team, tuning.OPENINGS, tuning.OPENINGS[0]
        work = _with_varying_tensors(run)
        opened = cells_if_opened(work, self._demand.min_size, factors) if work else []
        if anywhere := team.any(opened):
            own = graded_cells(work) if work else 0.0
            cells, *counts = team.sum(np.array([own, *opened] + [own] * (len(factors) - len(opened))))
            opening = next(
                (
                    factor
                    for factor, count in zip(factors, counts, strict=True)
                    if affords_opening(cells, count)
                ),
                0.0,
            )
        if run and isinstance(run.followed, SharedFollowing) and work:
            run.followed.opening = opening
        opening = opening if team.any(work) else 0.0
        self._growth.course = self._growth.course._replace(opening=opening, opened=anywhere and opening > 0.0)
        return bool(opening and opened)

    def _resize(self, run: Adaptation | None, plan: Plan) -> None:
        """Collective. Pieces go on together, or one that still resizes would wait for another's polishing."""
        growth = self._growth
        stages = reorder_if_scattered, partial(resize, unit=growth.unit)
        shakes = SHAKES if plan.kind == "band" and not growth.subdivided else 1
        with suppress(_Enough):
            if run:
                follow({"resize": ADAPT["resize"] if growth.undivided else stages * shakes}, run)
        while plan.kind == "whole" and self._count_all(resizing=False)[2]:
            pass

    def _reach_sizes(self, run: Adaptation | None, plan: Plan) -> None:
        if run and self._growth.subdivided:
            reorder_if_scattered(run)
            resume_subdivided(run, self._growth.unit)
        self._resize(run, plan)
        if plan.kind == "whole" and not (plan.is_alone or self._keeps_opening):
            again = run if self._choose_opening(run) else None
            if again:
                self._patience.renew()
                renew_metric(again, far=True, final=False, unit=self._growth.unit)
            self._resize(again, plan)

    def _state(self, run: Adaptation, sizes: PieceSizes, plan: Plan) -> dict[str, Array]:
        """What the later rounds need to know of each vertex."""
        work, device = run.work, run.work.device
        rows, state = metric_rows(work)[: work.vertex_count], {}
        densities = device.fetch(device.borrow(rows[:, -1])) * self._growth.course.scale**work.dimension
        if self._demand.spreading or not plan.follows_whole:
            rows = sizes.asked_rows(work)
            state = {GRADED: device.clone(rows)} if self._demand.spreading else {}
            if sizes.layers:
                sizes.layers.impose(work.points, rows)
            asked = device.fetch(device.borrow(rows[:, -1]))
            densities = asked if plan.kind == "survey" else np.maximum(densities, asked)
        if self._grading and isinstance(run.followed, SharedFollowing):
            state[FLOORS] = run.followed.asked_floors()
        return state | {DENSITY: device.borrow(densities)}

    def _result(self, piece: Piece, run: Adaptation, sizes: PieceSizes, plan: Plan, stopped: bool) -> Shard:
        """Of a round that was `stopped`, it has the vertices at long edges for the unfinished ones."""
        state = self._state(run, sizes, plan)
        if not (stopped or (plan.widening and piece.cut.any() and not self._is_saturated(piece))):
            return remeshed(piece, run.work, state)[0]
        unit = self._growth.unit
        limits = (self._growth.too_long, TINY) if stopped else (unit * TOO_LONG, unit * tuning.FAR_TOO_SHORT)
        long, short = _far_vertices(run, *limits)
        shard, cut = remeshed(piece, run.work, state | {"long": long, "short": short})
        far = (shard.vertices.pop("long") | shard.vertices.pop("short")) > 0
        return shard.with_vertices({UNFINISHED: far if stopped else beside_cuts(shard, cut, far)})

    def _tell(self, piece: Piece, run: Adaptation | None, plan: Plan) -> None:
        """Only whole rounds say where the metric was changed. Sizes beside a cut are not for the user."""
        team, merged = self.job.team, dict[Cause, Departure]()
        own = run.followed.departures if run and run.followed and not plan.follows_whole else []
        for each in team.gather([one for one in own if one.cause != Cause.STEPS or not piece.cut.any()]):
            for departure in each:
                earlier = merged.get(departure.cause, departure._replace(vertices=0))
                greatest = max(earlier, departure, key=lambda one: one.factor)
                merged[departure.cause] = greatest._replace(vertices=earlier.vertices + departure.vertices)
        if run and run.followed:
            run.followed.departures = list(merged.values())
        for note in (note for each in team.gather(list(sizing_notes(run)) if run else []) for note in each):
            if not any(known.partition(":")[0] == note.partition(":")[0] for known in self.notes):
                self.notes.append(note)

    def _prepared(self, piece: Piece, plan: Plan) -> tuple[PieceAdaptation | None, PieceSizes | None, Plan]:
        """Settle what the pieces must agree on. A first round may turn out to be one of growth."""
        leads_itself = plan.is_alone and not (plan.is_brief and self._growth.course.holding)
        run, sizes = None, self._demand.sizes_for(piece, None if leads_itself else self._pooled)
        if sizes:
            run = PieceAdaptation(sizes.problem, Progress(), sizes)
            run.far_too_coarse = self._growth.far_too_coarse
        if self.stays_tangled(piece, partial(follow, {"load": ADAPT["load"]}, run) if run else None):
            plan = plan._replace(kind="survey")
        if self._demand.spreading:
            exchange_seeds(self.job, piece, run, sizes)
        if plan.kind == "survey" and self._demand.by_tag:
            self._demand.predict_by_tag(sizes)
        self._look_at_turning(piece, run, plan)
        if plan.kind == "whole" and self._growth.untried and not plan.is_alone:
            too_long = self._growth.too_long
            far = self.job.device.fetch(_far_vertices(run, too_long, TINY)[0]) if run else piece.cut
            plan = (
                plan._replace(kind="growth")
                if self._growth.is_far(piece.shard, far[: len(piece.cut)] > 0)
                else plan
            )
        if plan.kind == "whole":
            self._ratios, self._was_cut = [], not plan.is_alone
            if not self._keeps_opening:
                self._growth.course = self._growth.course._replace(opening=0.0, opened=False)
        if run and sizes:
            others = self._growth.cells - len(piece.shard.rows)
            run.budget = self._demand.budget_for(sizes, others, self._growth.undivided)
            finished, kept = piece.cut & ~piece.shard.vertices[UNFINISHED], None
            if plan.kind == "repair":
                finished = piece.cut | (not self._is_first_repair)
            if plan.follows_whole and not self._lifts:
                kept = self.job.device.borrow(piece.shard.vertices[METRIC] * finished[:, None])
            run.followed = SharedFollowing(sizes, run.work, self._growth.course, plan.is_alone, kept)
        if self._grading:
            exchange_floors(self.job, piece, run, plan.everywhere, self._growth.unit)
            self._agree_on_grading(run)
        self._kind, self._counted, self._patience = plan.kind, (0, 0.0), Patience()
        self._cut_short = False
        return run, sizes, plan

    def _run(self, run: PieceAdaptation, piece: Piece, plan: Plan) -> bool:
        """Returns whether it has been stopped before polishing."""
        assert run.followed
        most, brief = self._growth.most_cells(piece, plan), plan.is_brief
        longest = self._growth.most_iterations(plan)
        first, per_vertex = len(piece.shard.rows), tuning.CELLS_PER_VERTEX[self.job.dimension]

        def is_grown() -> bool:
            return first + (run.live_vertices - len(piece.cut)) * per_vertex > most

        def after_iteration(phase: str, done: int, _: int | None) -> None:
            self.job.team.heed()
            hindered = self._patience.is_spent(run, done) and self._is_hindered(run, piece)
            self._cut_short |= hindered and not brief
            if done and (is_grown() or hindered or done >= longest):
                raise _Enough

        if plan.kind == "survey":
            renew_metric(run, far=True, final=False)
            return True
        stirring = not (self._is_saturated(piece) and self._unsettled)
        if self._lifts:
            run.excuse(piece.cut)
            follow(LIFT, run)
            return False
        if plan.kind == "repair":
            resizing = self._is_first_repair and stirring
            follow({"resize": (reorder_if_scattered, resize) * resizing} | REPAIR, run)
            return False
        if not stirring:
            renew_metric(run, far=True, final=False)
        run.progress = Progress(after_iteration)
        if not self._is_hindered(run, piece) or stirring:
            self._reach_sizes(run, plan)
        if self._growth.is_restless and self._is_hindered(run, piece) and (self._cut_short or not stirring):
            calm(run, self.job.team.heed)
        if brief and self.job.dimension == 2 and run.followed.stepping:
            # Once quartered, no triangle is far from the step that it was quartered for.
            renew_metric(run, far=True, final=False, unit=self._growth.unit)
        if brief or is_grown():
            return True
        if self._growth.levels:
            return run.followed.capping and not self._growth.subdivided
        run.note_cut(piece.cut)
        run.excuse(piece.cut & piece.shard.vertices[UNFINISHED])
        stages = (stage for stage in ADAPT["polish"] if not (stage is lift_beside_held and self._was_cut))
        follow({"polish": tuple(stages)}, run)
        return False

    def work_on(self, piece: Piece, plan: Plan) -> tuple[Shard, bool]:
        team, shard, (run, sizes, plan) = self.job.team, piece.shard, self._prepared(piece, plan)
        stopped = run is not None and self._run(run, piece, plan)
        if not run:
            self._reach_sizes(None, plan)
        if (stopped := team.any(stopped)) or self._growth.levels:
            followed = run and run.followed
            turning = followed.turning if isinstance(followed, SharedFollowing) else None
            shear, capping = max(filter(None, team.gather(turning)))
            self._growth.course = self._growth.course._replace(shear=shear, capping=capping)
        else:
            self._tell(piece, run, plan)
        if self._grading:
            self._agree_on_grading(run)
        self.take_note(run, last=not stopped)
        if run and sizes:
            shard = self._result(piece, run, sizes, plan, stopped)
        self._unsettled |= self._growth.is_restless and team.any(self._cut_short)
        if plan.kind == "band" and (self._growth.course.holding or self._growth.turns_freely):
            before, after = team.sum(np.array([len(piece.shard.rows), len(shard.rows)]))
            self._saturated |= bool(after < SATURATION * before)
        return shard, stopped
