"""Shrink a metric where the surface curves too much for it, and grade that into the surroundings.

Sizes stay sizes. A tensor shrinks only in the directions that curve, so cells stay long along a cylinder.
"""

import math

import numpy as np

from planish.compute import Table, device_function, kernel, reduce
from planish.compute.primitives import Row, add_scaled, atomic_min, dot, scale, sub, widen
from planish.domain.working import Tables, WorkingMesh
from planish.geometry.checks import centre_on_surface, on_geometry
from planish.geometry.model import GeometryModel
from planish.geometry.projection import Frame, Geometry, patch_of, project
from planish.metric.field import MetricField
from planish.metric.gradation import ROUNDS_PER_CHECK, spread_sizes
from planish.numerics.ellipsoids import intersection, is_definite
from planish.numerics.spectral import eigen
from planish.numerics.tensors import as_metric, times
from planish.numerics.vectors import distance, norm, perpendicular
from planish.topology.adjacency import find_neighbours
from planish.topology.elements import ABSENT
from planish.topology.stars import element_at, others_at, star

WHOLE = 2**48  # sizes are integer shares of the metric's, for the sake of the atomic minimum
SIZE_GROWTH, TENSOR_GROWTH = 0.25, 0.5  # over a unit of distance; a tensor's growth costs far more cells
SAG_OVER_WIDTH = 0.17  # of an edge of unit length; more tilts a narrow facet so that it looks like a ridge
UNIT_TRIANGLE = math.sqrt(3) / 4
SLACK = 1.1  # on a tensor, which is not worth shrinking for less


@kernel
def _limit_sizes(
    element: int,
    mesh: Tables,
    geometry: Geometry,
    finest: Table,
    most: float,
    shares: Table,
    active: Table,
    found: Table,
) -> None:
    row = mesh.stars.elements[element]
    needed = min(finest[patch_of(geometry, element)], most) if on_geometry(mesh, row) else 0.0
    for vertex in row:
        if vertex != ABSENT and needed > mesh.isotropic[vertex]:
            atomic_min(shares, vertex, 1 + int(math.sqrt(mesh.isotropic[vertex] / needed) * WHOLE))
            active[vertex] = found[0] = 1


@kernel
def _spread(vertex: int, mesh: Tables, shares: Table, active: Table, woken: Table, found: Table) -> None:
    """The least shares are the same in whatever order they arrive."""
    if not active[vertex]:
        return
    active[vertex] = 0
    for place in star(mesh.stars, vertex):
        for other in others_at(mesh.stars, place):
            if other != ABSENT:
                length = distance(mesh.points[other], mesh.points[vertex]) * math.sqrt(mesh.isotropic[vertex])
                share = shares[vertex] + int(min(SIZE_GROWTH * length, 1.0) * WHOLE)
                if share < shares[other] and share < atomic_min(shares, other, share):
                    woken[other] = found[0] = 1


@kernel
def _shrink_sizes(vertex: int, shares: Table, isotropic: Table) -> None:
    isotropic[vertex] *= (WHOLE / shares[vertex]) ** 2


def _resolve_sizes(work: WorkingMesh, model: GeometryModel, most: float) -> bool:
    device, count = work.device, work.vertex_count
    shares, found = device.full(count, WHOLE, np.int64), device.zeros(1, np.uint8)
    flags = [device.zeros(count, np.uint8) for _ in range(2)]
    tables = work.tables, model.on(work), model.curvature_metric[1]
    device.run(_limit_sizes, work.element_count, *tables, most, shares, flags[0], found)
    if not device.fetch(found)[0]:
        return False
    while device.fetch(found)[0]:
        for _ in range(ROUNDS_PER_CHECK):
            found = device.zeros(1, np.uint8)
            device.run(_spread, count, work.tables, shares, *flags, found)
            flags.reverse()
    device.run(_shrink_sizes, count, shares, work.isotropic)
    return True


@device_function
def _against_crumpling(tensor: Row, frame: Frame, curvature: Row, most: float) -> Row:
    """The metric that keeps a narrow facet's long edges from sagging by more than a share of its width."""
    along, across = times(tensor, frame.along), times(tensor, frame.across)
    split = math.hypot(dot(along, frame.along) - dot(across, frame.across), 2.0 * dot(along, frame.across))
    total = dot(times(curvature, frame.along), frame.along) + dot(
        times(curvature, frame.across), frame.across
    )
    return scale(curvature, min(math.sqrt(split) / (8.0 * SAG_OVER_WIDTH), most / total))


@kernel
def _limit_tensors(
    vertex: int,
    mesh: Tables,
    geometry: Geometry,
    tensors: Table,
    finest: Table,
    curvatures: Table,
    most: float,
    shrunk: Table,
    found: Table,
) -> None:
    tensor, changed = mesh.metric[vertex][:-1], False
    for place in star(mesh.stars, vertex) if mesh.classification[vertex] < len(mesh.points[0]) else range(0):
        element = element_at(mesh.stars, place)
        row = widen(mesh.stars.elements[element])
        if on_geometry(mesh, row) and finest[patch_of(geometry, element)] > 0.0:
            patch = patch_of(geometry, element)
            needed = scale(tensors[patch], min(1.0, most / finest[patch]))
            if not is_definite(add_scaled(scale(tensor, SLACK), needed, -1.0)):
                tensor, changed = intersection(tensor, needed), True
            if geometry.ranks[patch] == 2:
                frame = project(
                    geometry, patch, centre_on_surface(mesh.points, geometry, row), mesh.points[vertex]
                )
                needed = _against_crumpling(mesh.metric[vertex][:-1], frame, curvatures[patch], most)
                if not is_definite(add_scaled(scale(tensor, SLACK), needed, -1.0)):
                    tensor, changed = intersection(tensor, needed), True
    shrunk[vertex] = changed
    if changed:
        mesh.metric[vertex], found[0] = as_metric(tensor), 1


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
    counts, most = device.empty(len(finest), np.float64), min_size**-2 if min_size else math.inf
    device.run(_count_facets, len(counts), model.patches, tensors, finest, metric.isotropic, most, counts)
    return float(reduce(device, counts, "sum"))


def resolve_curvature(work: WorkingMesh, model: GeometryModel, min_size: float) -> bool:
    """Change the working metric in place, and say whether there was any need. `min_size` overrules it."""
    device, count, most = work.device, work.vertex_count, min_size**-2 if min_size else math.inf
    if work.metric is None:
        return _resolve_sizes(work, model, most)
    shrunk, found = device.empty(count, np.uint8), device.zeros(1, np.uint8)
    device.run(
        _limit_tensors, count, work.tables, model.on(work), *model.curvature_metric, most, shrunk, found
    )
    if not device.fetch(found)[0]:
        return False
    neighbours = find_neighbours(device, work.stars, count)
    spread_sizes(device, work.points, neighbours, work.metric, TENSOR_GROWTH, None, shrunk)
    return True
