"""What `adapt` is asked for, over all ranks, and whether its cells fit."""

import dataclasses
import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from planish.adaptation import tuning
from planish.adaptation.sizing.forecast import forecast
from planish.adaptation.sizing.size_control import SizeOptions
from planish.adaptation.sizing.tag_sizes import TagSizes
from planish.distributed.exchange.shard import ORIGIN, places_in
from planish.distributed.job import Job
from planish.distributed.pieces.metric import AT_VERTICES, FUNCTION, NONE, graded, grader
from planish.distributed.pieces.piece import Piece, Pool, by_element, pose_piece
from planish.distributed.pieces.sizes import PieceSizes, PieceTagSizes, SharedBudget
from planish.distributed.pieces.tables import KIND, METRIC
from planish.domain.input import InputMesh
from planish.domain.options import ADAPT_COST
from planish.errors import PlanishError
from planish.metric.boundary_layer import DEFAULT_GROWTH, Layers
from planish.metric.corrections.curvature import least_facets
from planish.metric.field import FunctionMetric, MetricField
from planish.metric.layer_count import layer_cells
from planish.metric.prediction import predicted_cells
from planish.metric.sampling import sampled_cells


class Demand:
    """Making one poses the job. Its methods are collective.

    Attributes:
        predicted: the cells of the result.
        scalable: those of them that would go if all sizes grew, as those for curvature and layers do not.
        lacks_caps: whether they are still without those for capping a front, which only pieces can tell.
        spreading: whether small sizes spread on the working mesh, and so from piece to piece.
        composed: whether the base metric does not tell all that is asked for.
    """

    def __init__(self, job: Job, asked: SizeOptions, max_cells: Any) -> None:
        self.job = job
        if max_cells is not None and not (isinstance(max_cells, Real) and float(max_cells) >= 1):
            raise PlanishError(f"max_cells must be a number of at least 1, not {max_cells!r}")
        self._asked, by_tag, metric, team = asked, isinstance(asked.size, Mapping), job.metric, job.team
        own_sizes, self.min_size = metric.form == NONE, float(asked.min_size or 0.0)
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
        self.spreading = by_tag or job.shell.curved or bool(asked.gradation and metric.form == FUNCTION)
        self.lacks_caps = metric.form == AT_VERTICES and not (metric.isotropic or by_tag)
        self.by_tag, self.layered = by_tag, self._layers is not None
        self.composed = self.spreading or self.layered
        self._set_budgets(max_cells)

    def _forecast(self, mesh: InputMesh, field: MetricField | None) -> float:
        if isinstance(field, FunctionMetric):
            return sum(sampled_cells(mesh, field, None, self.min_size))
        return predicted_cells(
            mesh.device, mesh.points, mesh.cells, mesh.device.borrow(self.job.home.vertices[METRIC])
        )

    def _sizes_by_tag(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each kind of cell, and each element and vertex of the shell."""
        job, asked, shell = self.job, self._asked, self.job.shell
        shell.check_names("size", asked.size)
        bounds = self.min_size, asked.max_size or math.inf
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
        job, model = self.job, self.job.shell.problem.geometry
        at_shell = MetricField(
            job.device, job.device.borrow(job.shell.shard.vertices[METRIC]), job.metric.isotropic
        )
        counts, self.scalable = {"metric": self.predicted}, self.predicted
        if job.shell.curved:
            least = least_facets(model, at_shell, self.min_size)
            counts["curvature"] = max(least - self.predicted, 0.0)
        if self._layers:
            counts["layers"] = layer_cells(model, self._layers, at_shell.rows)
        counts, free = job.team.first(counts), job.placement.free_bytes(job.device)
        own, total = free / tuning.BYTES_PER_CELL, job.team.sum(free)
        limit = total / tuning.BYTES_PER_CELL, f"that fit the {total / 1e9:.1f} GB of free memory"
        self._own_limit = own, f"that fit the {free / 1e9:.1f} GB of free memory of rank {job.team.rank}"
        if max_cells is not None:
            limit = self._own_limit = float(max_cells), "that max_cells allows"
        self._counts, self._limit = counts, limit
        self.predict()

    def predict(self, **further: float) -> None:
        """Given cells that were not known before, by their cause. A job that is too large is refused."""
        counts = self._counts = self._counts | further
        self._cause, self.predicted = max(counts, key=counts.__getitem__), sum(counts.values())
        self.budget = SharedBudget(self.job.shell.problem.geometry.input, self._limit, self._cause)
        if not counts["metric"] + tuning.SURE_SHARE * (self.predicted - counts["metric"]) <= self._limit[0]:
            self.budget.check(self.predicted, "asks for")

    def sizes_for(self, piece: Piece, pool: Pool | None) -> PieceSizes | None:
        if not (problem := pose_piece(self.job, piece)):
            return None
        shard, mesh, tags = piece.shard, problem.input, None
        if self._tag_sizes:
            kinds, elements, vertices = self._tag_sizes
            sizes = by_element(mesh, kinds[shard.cells[KIND]], elements[shard.boundary[ORIGIN]], math.inf)
            tags = PieceTagSizes(mesh, sizes, vertices[places_in(self.job.shell.shard.ids, shard.ids)])
        return PieceSizes(dataclasses.replace(problem, pool=pool), self._asked, tags, self._layers)

    def budget_for(self, sizes: PieceSizes, others: int, undivided: bool) -> SharedBudget:
        """Not collective. With the cells of the `others`, it brakes a piece only as it would the whole mesh.

        A piece that is the `undivided` input needs the prediction of one process, to choose its levels.
        """
        budget = SharedBudget.of_rank(sizes.problem.input, self._own_limit, self._cause)
        whole = sum(forecast(sizes)) if undivided and self.job.shell.curved else self.predicted
        budget.predicted = whole - others / tuning.RUNAWAY
        return budget

    def predict_at_least(self, cells: float) -> None:
        """Only a survey tells how far the small sizes of curved walls spread."""
        self.predicted = max(self.predicted, cells)

    def predict_by_tag(self, sizes: PieceSizes | None) -> None:
        own = sizes.tags.predict(sizes.base.rows, sizes.gradation) if sizes and sizes.tags else 0.0
        self.predicted = self.scalable = self.job.team.sum(own)
        self.budget.check(self.predicted, "asks for")
