"""Recover the smooth surface once from the input. Everything is projected onto that, so nothing drifts."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from planish.compute import Table, kernel, reduce, select
from planish.compute.rows import arange, as_type, gather, scatter
from planish.domain.checks import checked_number
from planish.domain.input import Loaded
from planish.domain.working import PINNED, Tables
from planish.errors import PlanishError
from planish.geometry.adjacency import LEVEL, OVERLOOKING, Joints, rank_of
from planish.geometry.checks import home_patch
from planish.geometry.control_points import Outline, build_net
from planish.geometry.curvature import find_demands
from planish.geometry.flats import flood
from planish.geometry.normals import find_normals
from planish.geometry.projection import Skin
from planish.geometry.snapping import approach, find_targets
from planish.memory import Array
from planish.numerics.bezier import NET_POINTS
from planish.topology.elements import ABSENT

DEFAULT_TOLERANCE = 0.005  # of the diagonal of the mesh's bounding box
# Shares of the feature angle: what an edge may turn through, so that the result is still smooth to the next
# run; and the angle to the tangent plane at which an edge is taken to leave a pointed tip.
MOST_TURN, STEEPEST = 0.9, 0.75
LEAST_TURN = 20.0  # degrees; a small feature angle asks for creases to be kept, not for a fine mesh

Projection = Callable[[Any], Any]


@kernel
def _mark_bent(i: int, joints: Joints, curved: Table) -> None:
    a, b, c = joints.kinds[i]
    curved[i] = max(a, b, c) > LEVEL


@kernel
def _as_ranks(i: int, elements: Table, first: int, curved: Table) -> None:
    curved[i] *= rank_of(elements[first + i])


@kernel
def _pin_curved(vertex: int, mesh: Tables, skin: Skin, freedom: Table) -> None:
    own = mesh.freedom[vertex]
    sliding = PINNED < own < len(mesh.points[0])
    freedom[vertex] = PINNED if sliding and skin.ranks[home_patch(mesh.stars, skin, vertex, own)] else own


class Surface:
    """The patches, and the caller's true geometry if there is one."""

    def __init__(self, loaded: Loaded, ranks: Array, tolerance: float, projection: Projection | None) -> None:
        self._loaded, self.projection = loaded, projection
        device, work, (joints, flat, _, angle) = loaded.device, loaded.work, loaded.features
        count, space = len(ranks), work.points.shape[1]
        fans, normals = device.full(3 * count, ABSENT, np.int32), device.empty((3 * count, space), np.float64)
        if space == 3:
            tables = work.points, work.stars, joints, flat, ranks, fans, normals, work.freedom
            device.run(find_normals, work.vertex_count, *tables)
        steepest = math.sin(math.radians(min(STEEPEST * angle, 90)))
        outline = Outline(work.points, work.stars, joints, flat, ranks, fans, normals, steepest)
        length = tolerance * math.dist(*loaded.box)
        turn = math.tan(math.radians(max(MOST_TURN * angle, LEAST_TURN)) / 4) / 2
        nets = device.empty((count, NET_POINTS, space), np.float64)
        device.run(build_net, count, outline, nets.reshape((-1, space)))
        work.offsets = device.zeros((work.vertex_count, space), np.float64)
        work.pending = device.zeros(work.vertex_count, np.uint8)
        work.anchors = arange(device, len(work.elements))
        self._patches = joints.first, joints.partners, ranks, nets, length, turn

    @property
    def skin(self) -> Skin:
        work = self._loaded.work
        return Skin(*self._patches, work.anchors, work.offsets, work.pending)

    @cached_property
    def demands(self) -> tuple[Array, Array, Array]:
        """See `find_demands`."""
        device, (count, _, space) = self._loaded.device, self.skin.nets.shape
        shape = count, space * (space + 1) // 2
        tables = (
            device.empty(shape, np.float64),
            device.empty(count, np.float64),
            device.empty(shape, np.float64),
        )
        device.run(find_demands, count, self.skin, *tables)
        return tables

    def freedom_on_flats(self) -> Array:
        """The freedoms, with the vertices on anything curved pinned."""
        work = self._loaded.work
        freedom = work.device.empty(work.vertex_count, np.uint8)
        work.device.run(_pin_curved, work.vertex_count, work.tables, self.skin, freedom)
        return freedom

    def pending(self) -> Array:
        work = self._loaded.work
        return select(work.device, self.skin.pending[: work.vertex_count])

    def snap(self, vertices: Array, least: float, moved: Array) -> None:
        """Move the pending ones of these vertices, no two of which may share an element, and flag them."""
        work, skin, count = self._loaded.work, self.skin, len(vertices)
        targets = work.device.empty((count, work.points.shape[1]), np.float64)
        work.device.run(
            find_targets, count, vertices, work.tables, skin, self.projection is not None, targets
        )
        if self.projection and len(
            wanted := select(work.device, gather(work.device, skin.pending, vertices))
        ):
            scatter(
                work.device,
                self._true_points(self.projection, gather(work.device, targets, wanted)),
                wanted,
                targets,
            )
        work.device.run(approach, count, vertices, work.tables, skin, targets, least, moved)

    def _true_points(self, projection: Projection, points: Array) -> Array:
        loaded, device = self._loaded, self._loaded.device
        given = loaded.with_height(device.clone(points))
        if not np.isfinite(reduce(device, given, "sum")).all():
            raise PlanishError("projection has crushed a wall; it must return the geometry's nearest points")
        result = projection(loaded.hand_back(given))
        result = result if hasattr(result, "shape") else np.asarray(result, np.float64)
        if tuple(result.shape) != given.shape:
            raise PlanishError(f"projection must return points of the shape that it is given, {given.shape}")
        result = as_type(device, result, np.float64)
        if not np.isfinite(reduce(device, result, "sum")).all():
            culprit = np.isfinite(device.fetch(result)).all(axis=1).argmin()
            raise PlanishError(f"projection is not finite at {tuple(device.fetch(points)[culprit].tolist())}")
        return device.borrow(result[:, : points.shape[1]])


def recover(loaded: Loaded, tolerance: float | None, projection: Projection | None) -> Surface | None:
    """None if no vertex can move on anything curved, so that plainer kernels serve."""
    tolerance = DEFAULT_TOLERANCE if tolerance is None else checked_number("tolerance", tolerance)
    if projection is not None and not callable(projection):
        raise PlanishError(
            "projection must be a function from (n, d) points to the nearest points on the geometry"
        )
    device, work, (joints, flat, bent, _) = loaded.device, loaded.work, loaded.features
    if not work.is_surface and (loaded.boundary == "fixed" or not (bent or projection)):
        return None
    ranks = device.empty(len(flat), np.uint8)
    device.run(_mark_bent, len(ranks), joints, ranks)
    if not (work.is_surface or projection or reduce(device, ranks, "sum")):
        return None
    flood(device, joints, OVERLOOKING, ranks)
    device.run(_as_ranks, len(ranks), work.elements, joints.first, ranks)
    return Surface(loaded, ranks, tolerance, projection)
