"""How many cells `adapt` adds to a metric to keep within the tolerance on curved boundaries."""

import numpy as np

from planish.compute.rows import arange
from planish.domain.working import CLASSIFICATION, METRIC, PARENTS, POINTS, WorkingMesh
from planish.geometry.model import GeometryModel
from planish.memory import Array
from planish.metric.corrections.curvature import resolve_curvature
from planish.metric.isotropic import metric_rows
from planish.metric.prediction import Predictor

# The cells that are made for each that curvature adds to a prediction. Tetrahedra in tensors that turn with
# a surface and grow steeply from it come out smaller than elsewhere, and a coarse input misses some of its
# bends. Measured: 1.14 to 1.41 on a wing, a hemisphere, a cylinder and an elbow.
MADE_FOR_EACH = {2: 1.0, 3: 1.25}


def added_by_curvature(work: WorkingMesh, model: GeometryModel, min_size: float, predict: Predictor) -> float:
    """For a working mesh that is still like the input. This leaves its metric resolving the curvature."""
    count, before = work.vertex_count, work.device.clone(metric_rows(work))
    if not resolve_curvature(work, model, min_size):
        return 0.0
    return max(predict(metric_rows(work)[:count], graded=True) - predict(before[:count], graded=True), 0.0)


class CurvedCount:
    """For a model that has patches, and any rows at the vertices of its input."""

    def __init__(self, model: GeometryModel, predict: Predictor, min_size: float) -> None:
        self._model, self._predict, self._min_size, mesh = model, predict, min_size, model.input
        self._work = work = WorkingMesh(mesh.topology)
        work.add(POINTS, mesh.points)
        work.add(CLASSIFICATION, model.classification)
        work.add(PARENTS, arange(mesh.device, mesh.element_count))
        model.attach(work, mesh.device.zeros(mesh.vertex_count, np.uint8))

    def __call__(self, rows: Array) -> float:
        self._work.add(METRIC, rows)
        added = added_by_curvature(self._work, self._model, self._min_size, self._predict)
        return MADE_FOR_EACH[self._work.dimension] * added
