"""A metric at vertices whose layers are thinner than the sag of the facets that they lie on.

The true wall then runs through the background's tenth or hundredth layer, and a new vertex on it would get
that layer's sizes. So a point is looked up where it would be if the wall were flat.
"""

import math

import numpy as np

from planish.compute import Table, device_function, kernel, reduce
from planish.compute.primitives import Row, add, add_scaled, dot, filled, pick, scale, sub, take
from planish.geometry.distance import (
    Walls,
    boundary_walls,
    fading,
    flattened,
    foot_on,
    middle_of,
    near_ridge,
    ridge_sag,
)
from planish.geometry.model import GeometryModel
from planish.metric.field import MetricField, Probes, VertexMetric, interpolate
from planish.numerics.ellipsoids import greatest
from planish.numerics.spectral import eigen
from planish.numerics.tensors import add_outer, as_metric, diagonal, squared_length, trace
from planish.numerics.vectors import norm, perpendicular, unit
from planish.topology.location import Background

# A thin axis within the first angle of a wall's normal is turned into it; beyond the second, not at all.
ALIGNED, ASKEW = math.cos(math.radians(5)), math.cos(math.radians(15))
FELT = 0.1  # the greatest sag, in a vertex's metric, below which its cells are looked up as they are
NOTICEABLE = 0.5  # a sag, in the metric, that changes sizes by a tenth in a usual layer
AT_WALL, AT_RIDGE = 1, 2  # the sags that a vertex's cells need


@kernel
def _measure_sags(i: int, walls: Walls, rows: Table, sags: Table) -> None:
    """In space and in the metric."""
    foot, vertices = middle_of(walls, i), walls.search.rows[i]
    sag = sub(foot.frame.point, foot.flat)
    sags[i] = norm(sag), math.sqrt(squared_length(rows[vertices[0]], sag))


@device_function
def _upright(tensor: Row, normal: Row, share: float) -> Row:
    """The tensor with its thin axis turned towards a wall's normal, if it nearly is that already."""
    values, axes = eigen(tensor)
    thin = axes[0]
    for k in range(1, len(values)):
        thin = pick(axes, k) if pick(values, k) == greatest(values) else thin
    cosine = dot(thin, normal)
    share *= min(max((abs(cosine) - ASKEW) / (ALIGNED - ASKEW), 0.0), 1.0)
    target = unit(add_scaled(scale(thin, 1.0 - share), normal, math.copysign(share, cosine)))
    result = diagonal(thin, 0.0)
    for k in range(len(values)):
        axis, both = pick(axes, k), add(thin, target)
        turned = add_scaled(axis, both, -2.0 * dot(axis, both) / dot(both, both))
        result = add_outer(result, turned, pick(values, k))
    return result


@kernel
def _interpolate(
    i: int, background: Background, logarithms: Table, walls: Walls, thin: Table, probes: Probes
) -> None:
    if not probes.live[i]:
        return
    point, normal, share = probes.points[i], probes.points[i], 0.0
    need = greatest(take(thin, background.stars.elements[probes.background_cells[i]]))
    if need:
        foot = foot_on(walls, point)
        normal = unit(perpendicular(foot.frame.along, foot.frame.across))
        sideways = ridge_sag(walls.ridges, foot, point) if need == AT_RIDGE else filled(point, 0.0)
        share, point = fading(foot.corners, foot.distance), sub(flattened(foot, point), sideways)
    interpolate(background, logarithms, probes, i, point)
    if share > 0.0:
        probes.metric[i] = as_metric(_upright(probes.metric[i][:-1], normal, share))


@kernel
def _mark_thin(vertex: int, points: Table, rows: Table, walls: Walls, sag: float, thin: Table) -> None:
    thin[vertex] = 0
    if trace(rows[vertex][:-1]) * sag * sag > FELT * FELT:
        foot = foot_on(walls, points[vertex])
        if fading(foot.corners, foot.distance) > 0.0:
            thin[vertex] = AT_RIDGE if near_ridge(walls.ridges, points[vertex]) else AT_WALL


class CurvedMetric(MetricField):
    varies = True

    def __init__(self, flat: VertexMetric, walls: Walls, sag: float) -> None:
        super().__init__(flat.device, flat.rows)
        thin = self.device.empty(len(flat.rows), np.uint8)  # the vertices whose cells need the wall's foot
        self.device.run(_mark_thin, len(thin), flat.background.points, flat.rows, walls, sag, thin)
        self._tables = flat.background, flat.logarithms, walls, thin

    def sample(self, probes: Probes, count: int) -> None:
        self.device.run(_interpolate, count, *self._tables, probes)


def sagging_walls(model: GeometryModel, metric: MetricField) -> tuple[Walls, float] | None:
    """The boundary and its greatest sag, if any facet's is noticeable in an anisotropic metric."""
    mesh, device = model.input, model.input.device
    if not model.patches or metric.isotropic or mesh.is_surface:
        return None
    walls = boundary_walls(model)
    sags = device.empty((len(walls.search.rows), 2), np.float64)
    device.run(_measure_sags, len(sags), walls, metric.rows, sags)
    sag, in_metric = reduce(device, sags, "max")
    return (walls, float(sag)) if in_metric > NOTICEABLE else None


def along_walls(metric: MetricField | None, model: GeometryModel) -> MetricField | None:
    """The same metric, or one that follows the patches if that makes a difference."""
    if isinstance(metric, VertexMetric) and (found := sagging_walls(model, metric)):
        return CurvedMetric(metric, *found)
    return metric
