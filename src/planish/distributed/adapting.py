"""What `adapt` does to a piece, and how a small mesh is led to a large one."""

import dataclasses
import math
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from planish.adaptation import tuning
from planish.adaptation.resizing import renew_metric
from planish.adaptation.schedule import ADAPT, follow
from planish.adaptation.sizing.diagnosis import sizing_notes
from planish.adaptation.sizing.following import Cause, Departure, needs_cap
from planish.adaptation.sizing.size_control import SizeOptions
from planish.adaptation.sizing.tag_sizes import TagSizes
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import TO_COLLAPSE, TO_SPLIT, Thresholds
from planish.distributed.exchange.directory import Directory
from planish.distributed.exchange.shard import ORIGIN, Shard, count_in_rows, places_in
from planish.distributed.job import Job
from planish.distributed.pieces.metric import AT_VERTICES, FUNCTION, NONE, graded, grader
from planish.distributed.pieces.piece import Piece, beside_cuts, by_element, pose_piece, remeshed
from planish.distributed.pieces.sizes import Course, PieceSizes, PieceTagSizes, SharedBudget, SharedFollowing
from planish.distributed.pieces.tables import DENSITY, GRADED, KIND, METRIC, REASON, UNFINISHED, cell_sizes
from planish.distributed.rounds import FEWEST_CELLS, THINNESS, Plan, pieces_for
from planish.distributed.tasks import Reconnecting
from planish.domain.constraints import KEEPS_FACETS
from planish.domain.input import InputMesh
from planish.domain.options import ADAPT_COST
from planish.errors import PlanishError
from planish.memory import Array
from planish.metric.boundary_layer import DEFAULT_GROWTH, Layers
from planish.metric.corrections.caps import graph_of
from planish.metric.corrections.curvature import least_facets
from planish.metric.corrections.turning import find_turning, most_shear
from planish.metric.field import FunctionMetric, MetricField
from planish.metric.isotropic import metric_rows
from planish.metric.layer_count import layer_cells
from planish.metric.prediction import MEAN_CELL, predicted_cells
from planish.metric.sampling import sampled_cells
from planish.progress import Progress

# A cut stays as coarse as it was. So a mesh that is to grow much is first adapted to all sizes at a multiple,
# which falls by a step from one level to the next.
SCALE_STEP, LEVEL_ITERATIONS = 2.0, 8
STRICTNESS = 3  # a power on an excess of cells after such steps, which tend to leave a refined lattice
# And a mesh grows where it is far from the metric, in short rounds with other cuts in each, for as long as
# more than this share of the cells to come lies at edges that are longer than that.
MOST_FAR, FAR = 0.1, 3.0
MOST_FAR_AT_LEVEL, FAR_AT_LEVEL = 0.04, 2.0  # the next level doubles what is left
GROWTH = 8.0  # such a round ends at so many times its cells, or after these iterations
GROWTH_ITERATIONS, MOST_WHOLE_ROUNDS = 4, 60
LEAST_GROWTH = 0.01  # of the cells; long edges that outlast a round with less are held
PATIENCE = 10  # iterations for a piece that cuts keep from the metric; the next round will do better
SURPRISE = 3.0  # a piece that outgrows its prediction by this factor is stopped, and shared out
COARSENING_COST = 0.5  # of a cell that is to go, over that of one to come
TOO_LONG = 1.8  # an edge; beside a cut that is far too coarse, the metric is held back to leave them at 2
TINY = 1e-30  # a length that no edge is below
NOTICED = 1.2  # a factor on a density that one piece passes to another


class _Enough(Exception):
    """Ends a run between two iterations."""


def _far_vertices(run: Adaptation, long: float, short: float) -> tuple[Array, Array]:
    """Flags on those with an edge above the one length, and on those with one below the other."""
    lists = run.work[TO_SPLIT], run.work[TO_COLLAPSE]
    for flags in lists:
        flags.fill(0)
    run.review(Thresholds(long, short, 0.0))
    return lists


class Adapting(Reconnecting):
    def __init__(self, job: Job, asked: SizeOptions, max_cells: Any) -> None:
        super().__init__(job)
        if max_cells is not None and not (isinstance(max_cells, Real) and float(max_cells) >= 1):
            raise PlanishError(f"max_cells must be a number of at least 1, not {max_cells!r}")
        self._asked, by_tag, metric, team = asked, isinstance(asked.size, Mapping), job.metric, job.team
        own_sizes = metric.form == NONE
        if own_sizes:
            job.home = metric.implied(job.host, job.home, job.frame, bool(asked.first_layer), sizes=True)
        job.home, field = metric.evaluated(job.home, job.local)
        if asked.gradation and metric.form == AT_VERTICES and not by_tag:
            rows = graded(team, job.home.ids, job.home.vertices[METRIC], grader(job.local, asked.gradation))
            job.home = job.home.with_vertices({METRIC: rows})
        self.predicted = team.sum(self._forecast(job.local, field) if job.local else 0.0)
        del field
        device = job.placement.device(
            job.options.device, ADAPT_COST, job.dimension, max(self.predicted, job.cell_count)
        )
        stretches = bool(asked.first_layer) or not metric.isotropic
        job.pose(device, dataclasses.replace(job.options, stretches=stretches), reconnecting=True)
        self._tag_sizes = self._sizes_by_tag() if by_tag else None
        self._layers = (
            self._wall_layers(replacing=own_sizes and not metric.isotropic) if asked.first_layer else None
        )
        self._spreading = by_tag or job.shell.curved or bool(asked.gradation and metric.form == FUNCTION)
        self._set_budgets(max_cells)

    def _forecast(self, mesh: InputMesh, field: MetricField | None) -> float:
        if isinstance(field, FunctionMetric):
            return sum(sampled_cells(mesh, field, None, float(self._asked.min_size or 0.0)))
        return predicted_cells(
            mesh.device, mesh.points, mesh.cells, mesh.device.borrow(self.job.home.vertices[METRIC])
        )

    def _sizes_by_tag(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each kind of cell, and each element and vertex of the shell."""
        job, asked, shell = self.job, self._asked, self.job.shell
        shell.check_names("size", asked.size)
        bounds = float(asked.min_size or 0.0), asked.max_size or math.inf
        whole = TagSizes(shell.problem.input, job.options.materials, asked.size, bounds)
        (elements, vertices), kinds = PieceTagSizes.tables_of(whole), np.empty(job.kinds.total)
        kinds[shell.shard.cells[KIND]] = elements[: len(shell.shard.rows)]
        return kinds, elements, np.append(vertices, math.inf)

    def _wall_layers(self, replacing: bool) -> Layers:
        asked, shell = self._asked, self.job.shell
        shell.check_names("first_layer", asked.first_layer)
        return Layers(
            shell.problem.geometry, asked.first_layer, asked.layer_growth or DEFAULT_GROWTH, replacing
        )

    def _set_budgets(self, max_cells: Any) -> None:
        """And refuse a job that is too large."""
        job, model = self.job, self.job.shell.problem.geometry
        at_shell = MetricField(
            job.device, job.device.borrow(job.shell.shard.vertices[METRIC]), job.metric.isotropic
        )
        counts, self._scalable = {"metric": self.predicted}, self.predicted
        if job.shell.curved:
            least = least_facets(model, at_shell, float(self._asked.min_size or 0.0))
            counts["curvature"] = max(least - self.predicted, 0.0)
        if self._layers:
            counts["layers"] = layer_cells(model, self._layers, at_shell.rows)
        counts, free = job.team.first(counts), job.placement.free_bytes(job.device)
        own, total = free / tuning.BYTES_PER_CELL, job.team.sum(free)
        limit = total / tuning.BYTES_PER_CELL, f"that fit the {total / 1e9:.1f} GB of free memory"
        self._own_limit = own, f"that fit the {free / 1e9:.1f} GB of free memory of rank {job.team.rank}"
        if max_cells is not None:
            limit = self._own_limit = float(max_cells), "that max_cells allows"
        self._cause, self.predicted = max(counts, key=counts.__getitem__), sum(counts.values())
        self._budget = SharedBudget(model.input, limit, self._cause)
        if not counts["metric"] + tuning.SURE_SHARE * (self.predicted - counts["metric"]) <= limit[0]:
            self._budget.check(self.predicted, "asks for")

    def start(self) -> Shard:
        shard = super().start()
        self._whole_rounds, self._cells, self.growing, self._planned = 0, self.job.cell_count, False, False
        self._course = Course(1.0, self.job.team.any(shard.vertices[REASON].max(initial=0) >= KEEPS_FACETS))
        rows = shard.vertices[METRIC]
        return shard.with_vertices(
            {DENSITY: rows[:, -1]} | ({GRADED: np.zeros_like(rows)} if self._spreading else {})
        )

    def _asked_cells(self, shard: Shard) -> np.ndarray:
        logarithms, corners = np.log(shard.vertices[DENSITY]), shard.rows.shape[1]
        means = np.exp(sum(logarithms.take(corner) for corner in shard.rows.T) / corners)
        return (
            np.abs(cell_sizes(self.job.host, shard))
            * means
            / (MEAN_CELL[corners] * self._course.scale ** (corners - 1))
        )

    def _first_scale(self) -> float:
        """The greatest at which the mesh still grows. Cells for curvature and layers do not fall with it."""
        job, scale = self.job, 1.0
        fewest = max(self._cells, FEWEST_CELLS) * SCALE_STEP
        while job.team.size > 1 and self._scalable / (scale * SCALE_STEP) ** job.dimension > fewest:
            scale *= SCALE_STEP
        return scale

    def plan_whole(self, shard: Shard, is_band: bool) -> Plan:
        job, course, cells = self.job, self._course, self.job.team.sum(len(shard.rows))
        self._whole_rounds += 1
        composed = job.team.size > 1 and (self._spreading or self._layers)
        if self._whole_rounds == 1 and (self._tag_sizes or composed):
            return Plan("survey", np.ones(len(shard.rows)), pieces_for(job, cells))
        if not self._planned:
            self._course, self._planned = course._replace(scale=self._first_scale()), True
            self._levelled = self._course.scale > 1
        elif course.scale > 1 and not self.growing:
            self._course = Course(course.scale / SCALE_STEP, course.holding)
        asked = self._asked_cells(shard)
        if is_band:
            return Plan("growth", np.ones(len(asked)), pieces_for(job, cells / THINNESS), everywhere=False)
        if self.growing or self._course.scale > 1:
            return Plan("level", np.clip(asked, 1.0, GROWTH), pieces_for(job, cells / THINNESS))
        total = job.team.sum(asked.sum())
        return Plan("whole", np.maximum(asked, COARSENING_COST), pieces_for(job, max(cells, total)))

    def _most_cells(self, piece: Piece, plan: Plan) -> float:
        """At which a piece is stopped."""
        if plan.kind == "band" or self.job.team.size == 1 or self._whole_rounds >= MOST_WHOLE_ROUNDS:
            return math.inf
        if plan.kind != "growth" and not plan.is_alone:
            return (
                len(piece.shard.rows)
                + SURPRISE * self._asked_cells(piece.shard).sum()
                + GROWTH * FEWEST_CELLS
            )
        return GROWTH * max(len(piece.shard.rows), FEWEST_CELLS)

    def _is_far(self, shard: Shard, far: np.ndarray) -> bool:
        """Given the vertices that have a long edge."""
        asked = self._asked_cells(shard)
        beyond, total = self.job.team.sum(np.array([asked @ count_in_rows(far, shard.rows), asked.sum()]))
        most = MOST_FAR_AT_LEVEL if self._course.scale > 1 else MOST_FAR
        return bool(beyond > most * total * shard.rows.shape[1])

    def _sizes(self, piece: Piece, plan: Plan) -> PieceSizes | None:
        if not (problem := pose_piece(self.job, piece)):
            return None
        shard, mesh, tags = piece.shard, problem.input, None
        if self._tag_sizes:
            kinds, elements, vertices = self._tag_sizes
            sizes = by_element(mesh, kinds[shard.cells[KIND]], elements[shard.boundary[ORIGIN]], math.inf)
            tags = PieceTagSizes(mesh, sizes, vertices[places_in(self.job.shell.shard.ids, shard.ids)])
        pool = None if plan.is_alone else self._pooled
        return PieceSizes(dataclasses.replace(problem, pool=pool), self._asked, tags, self._layers)

    def _pooled(self, cells: int, expected: float) -> tuple[int, float]:
        """A piece that has settled waits for the others. One that has ended still counts, as it last did."""
        if self._kind != "whole":
            return 0, 0.0
        self._counted = cells, expected
        counts = self.job.team.gather((cells, expected, True))
        cells, expected = sum(each[0] for each in counts), sum(each[1] for each in counts)
        excess = max(cells / expected, 1.0) if self._levelled and expected else 1.0
        return cells, expected / excess ** (STRICTNESS - 1)

    def _outlast_pooling(self) -> None:
        while any(each[2] for each in self.job.team.gather((*self._counted, False))):
            pass

    def _exchange_seeds(self, piece: Piece, run: Adaptation | None, sizes: PieceSizes | None) -> None:
        """Until no piece asks more of a vertex on a cut than another does."""
        team, device, cut = self.job.team, self.job.device, np.flatnonzero(piece.cut)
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

    def _look_at_turning(self, piece: Piece, run: Adaptation | None) -> None:
        """At a cut, a star is too lopsided to tell how the metric turns."""
        found, device = (0.0, 0.0, False), self.job.device
        if (
            run
            and run.work.metric is not None
            and run.sizes
            and run.sizes.base.varies
            and not self._course.capping
        ):
            work = run.work
            shears = device.fetch(
                find_turning(device, graph_of(work), metric_rows(work)[: work.vertex_count])[1]
            )
            shear, on_walls = float(shears[~piece.cut].max(initial=0.0)), most_shear(work)[1]
            found = shear, on_walls, needs_cap(work, shear, on_walls)
        greatest, _, capping = zip(*self.job.team.gather(found), strict=True)
        self._course = self._course._replace(
            shear=max(greatest), capping=self._course.capping or any(capping)
        )

    def _state(self, run: Adaptation, sizes: PieceSizes, plan: Plan) -> dict[str, Array]:
        """What the later rounds need to know of each vertex."""
        work, device = run.work, run.work.device
        rows, state = metric_rows(work)[: work.vertex_count], {}
        densities = device.fetch(device.borrow(rows[:, -1])) * self._course.scale**work.dimension
        if self._spreading or plan.kind != "band":
            rows = sizes.asked_rows(work)
            state = {GRADED: device.clone(rows)} if self._spreading else {}
            if sizes.layers:
                sizes.layers.impose(work.points, rows)
            asked = device.fetch(device.borrow(rows[:, -1]))
            densities = asked if plan.kind == "survey" else np.maximum(densities, asked)
        return state | {DENSITY: device.borrow(densities)}

    def _result(self, piece: Piece, run: Adaptation, sizes: PieceSizes, plan: Plan, stopped: bool) -> Shard:
        """Of a round that was `stopped`, it has the vertices at long edges for the unfinished ones."""
        state = self._state(run, sizes, plan)
        if not (stopped or (plan.widening and piece.cut.any())):
            return remeshed(piece, run.work, state)[0]
        too_long = FAR_AT_LEVEL if self._course.scale > 1 else FAR
        long, short = _far_vertices(run, *((too_long, TINY) if stopped else (TOO_LONG, tuning.FAR_TOO_SHORT)))
        shard, cut = remeshed(piece, run.work, state | {"long": long, "short": short})
        far = (shard.vertices.pop("long") | shard.vertices.pop("short")) > 0
        return shard.with_vertices({UNFINISHED: far if stopped else beside_cuts(shard, cut, far)})

    def _tell(self, piece: Piece, run: Adaptation | None, plan: Plan) -> None:
        """Only whole rounds say where the metric was changed. Sizes beside a cut are not for the user."""
        team, merged = self.job.team, dict[Cause, Departure]()
        own = run.followed.departures if run and run.followed and plan.kind != "band" else []
        for each in team.gather([one for one in own if one.cause != Cause.STEPS or not piece.cut.any()]):
            for departure in each:
                earlier = merged.get(departure.cause, departure._replace(vertices=0))
                greatest = max(earlier, departure, key=lambda one: one.factor)
                merged[departure.cause] = greatest._replace(vertices=earlier.vertices + departure.vertices)
        if run and run.followed:
            run.followed.departures = list(merged.values())
        for note in (
            note for each in team.gather(list(sizing_notes(run, 0)) if run else []) for note in each
        ):
            if not any(known.partition(":")[0] == note.partition(":")[0] for known in self.notes):
                self.notes.append(note)

    def _prepared(self, piece: Piece, plan: Plan) -> tuple[Adaptation | None, PieceSizes | None, Plan]:
        """Settle what the pieces must agree on. A first round may turn out to be one of growth."""
        run, sizes = None, self._sizes(piece, plan)
        if sizes:
            budget = SharedBudget.of_rank(sizes.problem.input, self._own_limit, self._cause)
            run = Adaptation(sizes.problem, Progress(), sizes, budget)
        if self.stays_tangled(piece, partial(follow, {"load": ADAPT["load"]}, run) if run else None):
            plan = plan._replace(kind="survey")
        if self._spreading:
            self._exchange_seeds(piece, run, sizes)
        if plan.kind == "survey" and self._tag_sizes:
            self._check_tag_sizes(sizes)
        if plan.kind not in ("survey", "band") and not plan.is_alone:
            self._look_at_turning(piece, run)
        if plan.kind == "whole" and self._whole_rounds == 1 and not plan.is_alone:
            far = self.job.device.fetch(_far_vertices(run, FAR, TINY)[0]) if run else piece.cut
            plan = (
                plan._replace(kind="growth") if self._is_far(piece.shard, far[: len(piece.cut)] > 0) else plan
            )
        if run and sizes:
            rim, kept = piece.cut & ~piece.shard.vertices[UNFINISHED], None
            if plan.kind == "band":
                kept = self.job.device.borrow(piece.shard.vertices[METRIC] * rim[:, None])
            run.followed = SharedFollowing(sizes, run.work, self._course, plan.is_alone, kept)
        self._kind, self._counted = plan.kind, (0, 0.0)
        return run, sizes, plan

    def _run(self, run: Adaptation, piece: Piece, plan: Plan) -> bool:
        """Returns whether it has been stopped before polishing."""
        most, brief = self._most_cells(piece, plan), plan.kind in ("level", "growth")
        longest = {"level": LEVEL_ITERATIONS, "growth": GROWTH_ITERATIONS}.get(plan.kind, math.inf)
        first, per_vertex = len(piece.shard.rows), tuning.CELLS_PER_VERTEX[self.job.dimension]

        def is_grown() -> bool:
            return first + (run.live_vertices - len(piece.cut)) * per_vertex > most

        def after_iteration(phase: str, done: int, _: int | None) -> None:
            self.job.team.heed()
            hindered = done >= PATIENCE and piece.cut.any() and run.followed and run.followed.stepping
            if done and (is_grown() or hindered or (done >= longest and not plan.is_alone)):
                raise _Enough

        if plan.kind == "survey":
            renew_metric(run, far=True, final=False)
            return True
        run.progress = Progress(after_iteration)
        with suppress(_Enough):
            follow({"resize": ADAPT["resize"]}, run)
        if brief or is_grown():
            return True
        follow({phase: stages for phase, stages in ADAPT.items() if phase not in ("load", "resize")}, run)
        return False

    def work_on(self, piece: Piece, plan: Plan) -> tuple[Shard, bool]:
        team, shard, (run, sizes, plan) = self.job.team, piece.shard, self._prepared(piece, plan)
        stopped = run is not None and self._run(run, piece, plan)
        self._outlast_pooling()
        if stopped := team.any(stopped):
            followed = run and run.followed
            turning = followed.turning if isinstance(followed, SharedFollowing) else None
            shear, capping = max(filter(None, team.gather(turning)))
            self._course = self._course._replace(shear=shear, capping=capping)
        else:
            self._tell(piece, run, plan)
        self.take_note(run, last=not stopped)
        if run and sizes:
            shard = self._result(piece, run, sizes, plan, stopped)
        return shard, stopped

    def look_back(self, shard: Shard, stopped: bool) -> None:
        job, before = self.job, self._cells
        self._cells = job.team.sum(len(shard.rows))
        if self._cells > job.cell_count:
            self._budget.check(self._cells / tuning.OVERSHOOT, "has made")
        gaining = self._kind == "survey" or abs(self._cells - before) > LEAST_GROWTH * before
        may_grow = stopped and gaining and job.team.size > 1 and self._whole_rounds < MOST_WHOLE_ROUNDS
        if self._kind == "survey" and self._first_scale() > 1:
            return
        self.growing = may_grow and self._is_far(shard, shard.vertices[UNFINISHED])

    def _check_tag_sizes(self, sizes: PieceSizes | None) -> None:
        own = sizes.tags.predict(sizes.base.rows, sizes.gradation) if sizes and sizes.tags else 0.0
        self.predicted = self._scalable = self.job.team.sum(own)
        self._budget.check(self.predicted, "asks for")
