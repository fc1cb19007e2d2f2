"""How many cells a job will make, with all that will be laid over its metric."""

from typing import NamedTuple

import numpy as np

from planish.adaptation.cavity.elements import ORIGINS
from planish.adaptation.sizing.following import expected_cells, needs_cap
from planish.adaptation.sizing.size_control import SizeControl
from planish.compute.rows import arange
from planish.domain.working import METRIC, WorkingMesh
from planish.metric.corrections.curvature import least_facets
from planish.metric.corrections.turning import cap_turning, most_shear
from planish.metric.curved import CurvedMetric, sagging_walls
from planish.metric.field import FunctionMetric, refresh
from planish.metric.isotropic import as_tensors, store_isotropic
from planish.metric.layer_count import layer_cells
from planish.metric.multiscale.curved_count import added_by_curvature
from planish.metric.prediction import Predictor, predicted_cells
from planish.metric.sampling import sampled_cells


class Forecast(NamedTuple):
    """Counts of cells, by what asks for them."""

    metric: float
    turning: float = 0.0
    curvature: float = 0.0
    layers: float = 0.0


def _sampled(sizes: SizeControl) -> Forecast | None:
    """For the metrics that the input's vertices say too little about."""
    base, geometry = sizes.base, sizes.problem.geometry
    if sizes.tags:
        return Forecast(sizes.tags.predict(base.rows, sizes.gradation))
    if not isinstance(base, FunctionMetric):
        return None
    sagging = sagging_walls(geometry, base)
    return Forecast(*sampled_cells(geometry.input, base, sagging[0] if sagging else None, sizes.min_size))


def _at_vertices(sizes: SizeControl, work: WorkingMesh) -> Forecast:
    """This leaves the working metric capped, and resolving the curvature."""
    geometry, rows = sizes.problem.geometry, work[METRIC][: work.vertex_count]
    if isinstance(sizes.base, CurvedMetric):
        refresh(work, sizes.base, work.device.full(work.vertex_count, 1, np.uint8))
    if sizes.layers:
        sizes.layers.clear(work.points, rows)
    if sizes.base.isotropic:
        store_isotropic(work)
    asked = capped = expected_cells(work)
    if sizes.base.varies and not sizes.base.isotropic and needs_cap(work, *most_shear(work)):
        cap_turning(work, sizes.min_size)
        capped = expected_cells(work)
    if not geometry.patches:
        return Forecast(asked, capped - asked)
    predict = Predictor(work.device, work.points[: work.vertex_count], sizes.problem.input.cells)
    return Forecast(asked, capped - asked, added_by_curvature(work, geometry, sizes.min_size, predict))


def forecast(sizes: SizeControl) -> Forecast:
    base, geometry, mesh, sampled = sizes.base, sizes.problem.geometry, sizes.problem.input, _sampled(sizes)
    if not (geometry.patches or sizes.layers or (base.varies and not base.isotropic and not sampled)):
        return sampled or Forecast(predicted_cells(mesh.device, mesh.points, mesh.cells, base.rows))
    counts = _at_vertices(sizes, work := sizes.problem.working_mesh())
    if sampled:  # where the vertices overrate a front, they overrate what the curvature adds to it alike
        share = min(sum(sampled) / (counts.metric + counts.turning), 1.0)
        counts = sampled._replace(curvature=share * counts.curvature)
    if geometry.patches:  # a fine geometry has curves that the input's vertices miss
        least = least_facets(geometry, base, sizes.min_size)
        counts = counts._replace(curvature=max(counts.curvature, least - counts.metric))
    if sizes.layers:
        with as_tensors(work) as rows:
            if sizes.tags:
                work.add(ORIGINS, arange(work.device, work.vertex_count))
                sizes.tags.impose(work)
            counts = counts._replace(layers=layer_cells(geometry, sizes.layers, rows))
    return counts
