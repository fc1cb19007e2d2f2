"""From the options of `adapt` to the metric that it follows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from planish.adaptation.budget import predict_cells
from planish.adaptation.tag_sizes import TagSizes
from planish.adaptation.tuning import NOTICEABLE, TAG_GRADATION
from planish.compute import Table, kernel
from planish.domain.checks import checked_number
from planish.domain.input import InputMesh
from planish.domain.working import WorkingMesh
from planish.errors import PlanishError
from planish.memory import Array
from planish.metric.curvature import resolve_curvature
from planish.metric.field import FunctionMetric, MetricField, metric_field, refresh, vertex_metric
from planish.metric.gradation import growth_rate, limit_growth
from planish.metric.isotropic import as_rows, as_tensors, implied_isotropic
from planish.metric.limits import given_limits, limits_for
from planish.metric.periodic import share_with_images
from planish.problem import Problem


@kernel
def _compare(vertex: int, before: Table, after: Table, changes: Table) -> None:
    change = abs(after[vertex][-1] / before[vertex][-1] - 1.0)
    changes[vertex] = (change > 1e-9) + (change > NOTICEABLE)


def _densities(work: WorkingMesh) -> Array:
    """Rows whose last entry grows with the density of the metric."""
    table = work.metric if work.isotropic is None else work.isotropic
    assert table is not None
    return table.reshape((len(table), -1))


@dataclass(frozen=True)
class SizeOptions:
    """See `planish.adapt`."""

    metric: Any
    size: Any
    min_size: Any
    max_size: Any
    gradation: Any

    def __post_init__(self) -> None:
        limits_for(self.min_size, self.max_size)
        if self.gradation is not None:
            growth_rate(self.gradation)
        if self.metric is not None and self.size is not None:
            raise PlanishError("give a metric or a size, not both; min_size and max_size limit a metric")
        if all(option is None for option in vars(self).values()):
            raise PlanishError("adapt needs a metric or a size; improve keeps the sizes that the mesh has")


class SizeControl:
    """A metric at vertices is limited and graded once, on the input.

    Gradation of a function, of sizes by tag, of the curvature metric or of what periodic images share needs
    a mesh that resolves them. So it is done afresh on the working mesh before each iteration, within which
    each vertex keeps its tensor.

    Attributes:
        metric: what the passes start with.
    """

    def __init__(self, input_mesh: InputMesh, asked: SizeOptions, materials: str | None) -> None:
        self._input, self._tags, self._gradation, size = input_mesh, None, asked.gradation, asked.size
        self.min_size, limits = float(asked.min_size or 0.0), given_limits(asked.min_size, asked.max_size)
        if isinstance(size, Mapping):
            self._tags = TagSizes(input_mesh, materials, size, (self.min_size, asked.max_size or math.inf))
            self._gradation, size = asked.gradation or TAG_GRADATION, size.get(None)
        at_once = None if self._tags else asked.gradation
        given = asked.metric if size is None else checked_number("size", size)
        base = metric_field(input_mesh, given, limits, at_once)
        own = base.rows if base else as_rows(input_mesh, implied_isotropic(input_mesh))
        self._base = base or vertex_metric(input_mesh, own, True, limits, at_once)
        self._regraded = self._tags is not None or (at_once is not None and isinstance(base, FunctionMetric))
        self._altered = self._regraded  # whether the working metric differs from the base
        self.metric = self._base
        if self._regraded:
            self.metric = MetricField(input_mesh.device, self._base.rows, self._base.isotropic)

    def predict(self) -> float:
        if self._tags:
            return self._tags.predict(self._base.rows, self._gradation)
        return predict_cells(self._input, self._base)

    def renew(self, work: WorkingMesh, problem: Problem) -> Array | None:
        """How much each vertex's metric has changed, as `moved` flags; or None while it is the base's."""
        if not (self._altered or problem.geometry.patches or work.periodic):
            return None
        before = work.device.clone(_densities(work))
        changes = work.device.full(work.vertex_count, 1, np.uint8)
        if self._altered:
            refresh(work, self._base, changes)
        if self._regraded:
            with as_tensors(work) as rows:
                if self._tags:
                    self._tags.impose(work)
                limit_growth(work, rows, self._gradation)
        if problem.geometry.patches:
            self._altered |= resolve_curvature(work, problem.geometry, self.min_size)
        if work.periodic:
            self._altered |= share_with_images(work, self._input.box)
        if not self._altered:
            return None
        work.device.run(_compare, work.vertex_count, before, _densities(work), changes)
        return changes
