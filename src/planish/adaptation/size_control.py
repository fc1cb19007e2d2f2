"""From the options of `adapt` to the metric that it follows."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from planish.adaptation.budget import predict
from planish.adaptation.state import State
from planish.adaptation.tag_sizes import TagSizes
from planish.compute import Table, kernel
from planish.domain.checks import checked_number
from planish.domain.input import Loaded
from planish.domain.working import WorkMesh
from planish.errors import PlanishError
from planish.memory import Array
from planish.metric.curvature import resolve_curvature
from planish.metric.field import FunctionSizing, Sizing, VertexSizing, sizing_for
from planish.metric.gradation import grade, growth_rate
from planish.metric.isotropic import as_rows, as_tensors, own_fineness
from planish.metric.limits import clamp, limits_for

TAG_GRADATION = 1.3  # sizes by tag jump, so they are always graded
NOTICEABLE = 0.1  # a change in the density of a vertex's metric that is worth a new look at its cells


@kernel
def _compare(vertex: int, before: Table, after: Table, changes: Table) -> None:
    change = abs(after[vertex][-1] / before[vertex][-1] - 1.0)
    changes[vertex] = (change > 1e-9) + (change > NOTICEABLE)


def _densities(work: WorkMesh) -> Array:
    """Rows whose last entry grows with the fineness of the metric."""
    table = work.metric if work.fineness is None else work.fineness
    assert table is not None
    return table.reshape((len(table), -1))


class Steering:
    """A metric at vertices is limited and graded once, on the input.

    Gradation of a function, of sizes by tag or of the sizes that curvature demands needs a mesh that
    resolves them. So it is done afresh on the working mesh before each iteration, within which each vertex
    keeps its tensor.

    Attributes:
        sizing: what the passes read at new points.
    """

    def __init__(
        self, loaded: Loaded, metric: Any, size: Any, min_size: Any, max_size: Any, gradation: Any
    ) -> None:
        limits_for(min_size, max_size)
        if gradation is not None:
            growth_rate(gradation)
        if metric is not None and size is not None:
            raise PlanishError("give a metric or a size, not both; min_size and max_size limit a metric")
        if all(option is None for option in (metric, size, min_size, max_size, gradation)):
            raise PlanishError("adapt needs a metric or a size; improve keeps the sizes that the mesh has")
        self._clamp = partial(clamp, loaded.device, min_size=min_size, max_size=max_size)
        self._tags, self._gradation = None, gradation
        if isinstance(size, Mapping):
            self._gradation = gradation or TAG_GRADATION
            self._tags = TagSizes(loaded, size, min_size or 0.0, max_size or math.inf)
            size = size.get(None)
        if size is not None:
            metric = checked_number("size", size)
        self._base = self._limited(loaded, None if metric is None else sizing_for(loaded, metric))
        self._min_size = float(min_size or 0.0)
        self._regraded = self._tags is not None or (
            gradation is not None and isinstance(self._base, FunctionSizing)
        )
        self.sizing = Sizing(loaded, self._base.rows) if self._regraded else self._base
        self.sizing.isotropic = self._base.isotropic

    def _limited(self, loaded: Loaded, sizing: Sizing | None) -> Sizing:
        rows = as_rows(loaded.work, own_fineness(loaded.work)) if sizing is None else sizing.rows
        self._clamp(rows)
        if isinstance(sizing, FunctionSizing):
            sizing.adjust = self._clamp
        elif sizing is None or sizing.varies:
            if self._gradation is not None and self._tags is None:
                grade(loaded.work, rows, self._gradation)
            limited = VertexSizing(loaded, rows)
            limited.isotropic = sizing is None or sizing.isotropic
            return limited
        return sizing

    def predict(self) -> float:
        return self._tags.predict(self._base.rows, self._gradation) if self._tags else predict(self._base)

    def renew(self, state: State) -> None:
        work, device, surface = state.work, state.device, state.surface
        if self.sizing is self._base and not surface:
            return
        before, changes = device.clone(_densities(work)), device.full(work.vertex_count, 1, np.uint8)
        if self.sizing is not self._base:
            self._base.refresh(changes)
        if self._regraded:
            with as_tensors(work) as rows:
                if self._tags:
                    self._tags.impose(state)
                grade(work, rows, self._gradation)
        if surface and resolve_curvature(work, surface, self._min_size) and self.sizing is self._base:
            state.sizing = self.sizing = Sizing(state.loaded, self._base.rows)
        if self.sizing is not self._base:
            device.run(_compare, work.vertex_count, before, _densities(work), changes)
            state.assess(moved=changes)
