"""The model of the boundary, built once from the input. All is projected onto it, so nothing drifts."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from planish.compute import DEBUG, Table, kernel, reduce, select
from planish.compute.primitives import widen
from planish.compute.rows import arange, as_type, gather, scatter
from planish.domain.attributes import AVERAGED, VERTICES, Attribute
from planish.domain.input import InputMesh
from planish.domain.invariants import check_invariants
from planish.domain.options import Options, Projection
from planish.domain.periodicity import Periodicity
from planish.domain.working import FIXED, PARENTS, WorkingMesh
from planish.errors import PlanishError
from planish.geometry.adjacency import BENT, LEVEL, FacetAdjacency
from planish.geometry.checks import patch_at, update_parents
from planish.geometry.control_points import NET_POINTS, find_rises, set_control_points
from planish.geometry.curvature import CurvatureMetric, find_curvature_metric
from planish.geometry.features import Features, find_features
from planish.geometry.flats import flood
from planish.geometry.normals import Outline, find_normals, find_tips
from planish.geometry.projection import Geometry
from planish.geometry.snapping import approach, find_targets
from planish.memory import Array
from planish.topology.elements import ABSENT, rank_of
from planish.topology.location import Background

DEFAULT_TOLERANCE = 0.005  # of the diagonal of the mesh's bounding box
# Shares of the feature angle: what an edge may turn through, so that the result is still smooth to the next
# run; and the angle to the tangent plane at which an edge is taken to leave a pointed tip.
MOST_TURN, STEEPEST = 0.9, 0.75
LEAST_TURN = 20.0  # degrees; a small feature angle asks for creases to be kept, not for a fine mesh


# For each vertex, how far it is off the surface, which moves along the surface keep.
OFFSETS = Attribute("offset", VERTICES, np.float64, AVERAGED)
PENDING = Attribute("pending", VERTICES, np.uint8, 1)  # it has yet to be brought onto the geometry


@kernel
def _mark_bent(i: int, adjacency: FacetAdjacency, curved: Table) -> None:
    a, b, c = adjacency.kinds[i]
    curved[i] = max(a, b, c) > LEVEL


@kernel
def _as_ranks(i: int, elements: Table, first: int, curved: Table) -> None:
    curved[i] *= rank_of(elements[first + i])


@kernel
def _mark_curved(vertex: int, mesh: Background, dimensions: Table, geometry: Geometry, flags: Table) -> None:
    own = widen(dimensions[vertex])
    sliding = FIXED < own < len(mesh.points[0])
    flags[vertex] = sliding and geometry.ranks[patch_at(mesh.stars, geometry, vertex, own)] != 0


@dataclass(frozen=True)
class GeometryModel:
    """All that the passes know of the boundary."""

    input: InputMesh  # with its ridges
    classification: Array  # of the input's vertices
    patches: Geometry | None  # None if no vertex can move on anything curved, so that plainer kernels serve
    projection: Projection | None

    def attach(self, work: WorkingMesh) -> None:
        """Tie a working mesh that is still like the input to the patches."""
        if self.patches:
            work.add(OFFSETS, work.device.zeros(work.points.shape, np.float64))
            work.add(PENDING, work.device.zeros(work.vertex_count, np.uint8))

    def on(self, work: WorkingMesh) -> Any:
        """What kernels take as their `geometry`."""
        own = (work[PARENTS], work[OFFSETS], work[PENDING]) if self.patches else ()
        return self.patches and Geometry._make((*self.patches[:-3], *own))

    @cached_property
    def curvature_metric(self) -> CurvatureMetric:
        assert self.patches
        device, (count, _, space) = self.input.device, self.patches.control_points.shape
        tensors, curvatures = (device.empty((count, space * (space + 1) // 2), np.float64) for _ in range(2))
        result = CurvatureMetric(tensors, device.empty(count, np.float64), curvatures)
        device.run(find_curvature_metric, count, self.patches, result)
        return result

    def curved_vertices(self) -> Array:
        """A flag for each vertex of the input that slides on something curved."""
        device, flags = self.input.device, self.input.device.zeros(self.input.vertex_count, np.uint8)
        if self.patches:
            geometry = self.patches._replace(parents=arange(device, self.input.element_count))
            device.run(_mark_curved, len(flags), self.input.background, self.classification, geometry, flags)
        return flags

    def pending(self, work: WorkingMesh) -> Array:
        """The vertices that are off the geometry."""
        if not self.patches:
            return work.device.empty(0, np.int32)
        return select(work.device, work[PENDING][: work.vertex_count])

    def snap(self, work: WorkingMesh, vertices: Array, least: float, moved: Array) -> None:
        """Move the pending ones of these vertices, no two of which may share an element, and flag them."""
        device, geometry, count = work.device, self.on(work), len(vertices)
        targets = device.empty((count, work.space), np.float64)
        device.run(find_targets, count, vertices, work.tables, geometry, self.projection is not None, targets)
        if self.projection and len(wanted := select(device, gather(device, geometry.pending, vertices))):
            projected = self._true_points(self.projection, gather(device, targets, wanted))
            scatter(device, projected, wanted, targets)
        device.run(approach, count, vertices, work.tables, geometry, targets, least, moved)
        if DEBUG:
            check_invariants(work, "snapping")

    def take_up(self, work: WorkingMesh, first_vertex: int, first_element: int, moved: Array) -> None:
        """Tie the elements that a pass has made to their patches, and snap its vertices."""
        if self.patches:
            tables = work.points, work.elements, self.on(work)
            work.device.run(update_parents, work.element_count - first_element, first_element, *tables)
            if count := work.vertex_count - first_vertex:
                self.snap(work, arange(work.device, count, first_vertex), 0.0, moved)

    def _true_points(self, projection: Projection, points: Array) -> Array:
        device, given = self.input.device, self.input.with_height(self.input.device.clone(points))
        if not np.isfinite(reduce(device, given, "sum")).all():
            raise PlanishError(
                "projection has crushed the boundary; it must return the geometry's nearest points"
            )
        result = projection(self.input.hand_back(given))
        result = result if hasattr(result, "shape") else np.asarray(result, np.float64)
        if tuple(result.shape) != given.shape:
            raise PlanishError(f"projection must return points of the shape that it is given, {given.shape}")
        result = as_type(device, result, np.float64)
        if not np.isfinite(reduce(device, result, "sum")).all():
            culprit = np.isfinite(device.fetch(result)).all(axis=1).argmin()
            raise PlanishError(f"projection is not finite at {tuple(device.fetch(points)[culprit].tolist())}")
        return device.borrow(result[:, : points.shape[1]])


def _curved_ranks(features: Features, options: Options) -> Array | None:
    """See `Geometry.ranks`."""
    mesh, device, adjacency = features.input, features.input.device, features.adjacency
    if not mesh.is_surface and (options.boundary == "fixed" or not (features.bent or options.projection)):
        return None
    ranks = device.empty(len(features.flat), np.uint8)
    device.run(_mark_bent, len(ranks), adjacency, ranks)
    if not (mesh.is_surface or options.projection or reduce(device, ranks, "sum")):
        return None
    flood(device, adjacency, BENT, ranks)
    device.run(_as_ranks, len(ranks), mesh.elements, adjacency.first, ranks)
    return ranks


def build_geometry(input_mesh: InputMesh, options: Options, periodicity: Periodicity | None) -> GeometryModel:
    features = find_features(input_mesh, angle := float(options.feature_angle), periodicity)
    mesh, classification, adjacency, flat, _ = features
    if (ranks := _curved_ranks(features, options)) is None:
        return GeometryModel(mesh, classification, None, None)
    device, count, space = mesh.device, len(ranks), mesh.space
    fans, normals = device.full(3 * count, ABSENT, np.int32), device.empty((3 * count, space), np.float64)
    steepest = math.sin(math.radians(min(STEEPEST * angle, 90)))
    tips, rises = device.zeros(mesh.vertex_count, np.uint8), device.empty(count, np.float64)
    outline = Outline(mesh.points, mesh.stars, adjacency, flat, ranks, fans, normals, tips, rises, steepest)
    if space == 3:
        device.run(find_normals, mesh.vertex_count, outline, classification)
        device.run(find_tips, mesh.vertex_count, outline, classification, tips)
        device.run(find_rises, count, outline)
    control_points = device.empty((count, NET_POINTS, space), np.float64)
    device.run(set_control_points, count, outline, control_points.reshape((-1, space)))
    tolerance = float(options.tolerance or DEFAULT_TOLERANCE) * math.dist(*mesh.box)
    turn = math.tan(math.radians(max(MOST_TURN * angle, LEAST_TURN)) / 4) / 2
    patches = Geometry(adjacency.first, adjacency.partners, ranks, control_points, tolerance, turn)
    return GeometryModel(mesh, classification, patches, options.projection)
