"""Shrink a metric where the surface curves too much for it, and grade that into the surroundings.

Sizes stay sizes. A tensor shrinks only in the directions that curve, so cells stay long along a cylinder.
"""

import math

import numpy as np

from planish.compute import Table, device_function, kernel, reduce
from planish.compute.primitives import Row, add_scaled, dot, scale, sub, widen
from planish.domain.working import METRIC, Tables, WorkingMesh
from planish.geometry.checks import centre_on_surface, on_geometry
from planish.geometry.model import GeometryModel
from planish.geometry.projection import Frame, Geometry, patch_of, project
from planish.metric.field import MetricField
from planish.metric.fronts import graph_of
from planish.metric.gradation import row_of, spread_sizes, tensor_in
from planish.metric.limits import finest_for
from planish.numerics.ellipsoids import intersection, is_definite
from planish.numerics.spectral import eigen
from planish.numerics.tensors import diagonal, times
from planish.numerics.vectors import distance, norm, perpendicular
from planish.topology.stars import element_at, row_at, star

SIZE_GROWTH, TENSOR_GROWTH = 0.25, 0.5  # a tensor's growth costs far more cells
SAG_OVER_WIDTH = 0.17  # of an edge of unit length; more tilts a narrow facet so that it looks like a ridge
UNIT_TRIANGLE = math.sqrt(3) / 4
SLACK = 1.1  # on a tensor, which is not worth shrinking for less


@device_function
def _against_crumpling(tensor: Row, frame: Frame, curvature: Row, most: float) -> Row:
    """The metric that keeps a narrow facet's long edges from sagging by more than a share of its width."""
    along, across = times(tensor, frame.along), times(tensor, frame.across)
    split = math.hypot(dot(along, frame.along) - dot(across, frame.across), 2.0 * dot(along, frame.across))
    bends = times(curvature, frame.along), times(curvature, frame.across)
    total = dot(bends[0], frame.along) + dot(bends[1], frame.across)
    return scale(curvature, min(math.sqrt(split) / (8.0 * SAG_OVER_WIDTH), most / total))


@device_function
def _resolving(
    given: Row, mesh: Tables, geometry: Geometry, limits: Row, vertex: int, element: int
) -> tuple[Row, bool]:
    """A vertex's tensor or share within what an element's patch asks, and whether that has changed it."""
    (tensors, finest, curvatures), most = limits
    patch, point, tensor, changed = patch_of(geometry, element), mesh.points[vertex], given, False
    if len(given) == 1:
        share = min(finest[patch], most) / mesh.isotropic[vertex]
        return ((share,), True) if share >= SLACK * given[0] else (given, False)
    for_sag, against_crumpling = scale(tensors[patch], min(1.0, most / finest[patch])), diagonal(point, 0.0)
    if geometry.ranks[patch] == 2:
        centre = centre_on_surface(mesh.points, geometry, widen(mesh.stars.elements[element]))
        frame = project(geometry, patch, centre, point)
        against_crumpling = _against_crumpling(mesh.metric[vertex][:-1], frame, curvatures[patch], most)
    for needed in (for_sag, against_crumpling):
        if not is_definite(add_scaled(scale(tensor, SLACK), needed, -1.0)):
            tensor, changed = intersection(tensor, needed), True
    return tensor, changed


@kernel
def _limit(vertex: int, mesh: Tables, geometry: Geometry, limits: Row, rows: Table, flags: Row) -> None:
    """`rows` are the metric; or, where that is sizes, shares of it."""
    (shrunk, found), tensor, changed = flags, tensor_in(rows[vertex]), False
    for place in star(mesh.stars, vertex) if mesh.classification[vertex] < len(mesh.points[0]) else range(0):
        element = element_at(mesh.stars, place)
        row = row_at(mesh.stars, place)
        if on_geometry(mesh, row) and limits[0].finest[patch_of(geometry, element)] > 0.0:
            tensor, now = _resolving(tensor, mesh, geometry, limits, vertex, element)
            changed |= now
    shrunk[vertex] = changed
    if changed:
        found[0], rows[vertex] = 1, row_of(tensor)


@kernel
def _shrink_sizes(vertex: int, relative: Table, isotropic: Table) -> None:
    isotropic[vertex] *= relative[vertex][0]


@kernel
def _count_facets(
    patch: int, geometry: Geometry, tensors: Table, finest: Table, sized: int, most: float, counts: Table
) -> None:
    net, isotropic = geometry.control_points[patch], min(finest[patch], most)
    counts[patch] = 0.0
    if isotropic > 0.0 and geometry.ranks[patch] == 1:
        counts[patch] = distance(net[0], net[1]) * math.sqrt(isotropic)
    elif isotropic > 0.0:
        area = 0.5 * norm(perpendicular(sub(net[1], net[0]), sub(net[2], net[0])))
        roundness = 1.0 if sized else _roundness(tensors[patch], finest[patch])
        counts[patch] = area * isotropic * roundness / UNIT_TRIANGLE


@device_function
def _roundness(needed: Row, finest: float) -> float:
    """The width over the length of the cells that a metric leads to."""
    total = 0.0
    for value in eigen(needed)[0]:
        total += value
    return math.sqrt(max(total / finest - 1.0, 0.0))


def least_facets(model: GeometryModel, metric: MetricField, min_size: float) -> float:
    """About how many elements the curvature of the geometry alone asks for."""
    device, (tensors, finest, _) = model.input.device, model.curvature_metric
    counts, most = device.empty(len(finest), np.float64), finest_for(min_size)
    device.run(_count_facets, len(counts), model.patches, tensors, finest, metric.isotropic, most, counts)
    return float(reduce(device, counts, "sum"))


def resolve_curvature(work: WorkingMesh, model: GeometryModel, min_size: float) -> bool:
    """Change the working metric in place, and say whether there was any need. `min_size` overrules it."""
    device, count, most = work.device, work.vertex_count, finest_for(min_size)
    sizes, flags = work.isotropic, (device.empty(count, np.uint8), device.zeros(1, np.uint8))
    rows = work[METRIC] if sizes is None else device.full((count, 1), 1.0, np.float64)
    device.run(_limit, count, work.tables, model.on(work), (model.curvature_metric, most), rows, flags)
    if not device.fetch(flags[1])[0]:
        return False
    # Sizes are graded as shares of the metric's, so that the metric's own steps stay as steep as they are.
    graph = graph_of(work, sizes)
    spread_sizes(device, graph, rows, TENSOR_GROWTH if sizes is None else SIZE_GROWTH, None, flags[0])
    if sizes is not None:
        device.run(_shrink_sizes, count, rows, sizes)
    return True
