"""The model of the boundary, which is built once. All is projected onto it, so nothing drifts."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from planish.compute import DEBUG, Device, Table, kernel, select
from planish.compute.primitives import widen
from planish.compute.rows import arange, gather, scatter, select_between
from planish.domain.attributes import AVERAGED, VERTICES, Attribute
from planish.domain.input import InputMesh
from planish.domain.invariants import check_invariants
from planish.domain.options import Options, Projection
from planish.domain.periodicity import Periodicity
from planish.domain.scoring import worst_shape
from planish.domain.working import FIXED, PARENTS, POINTS, Tables, WorkingMesh
from planish.geometry.callback import asks_where, locate, true_points
from planish.geometry.carried import CarriedModel, Survivors, any_moved, carry
from planish.geometry.checks import mark_beyond, patch_at, update_parents
from planish.geometry.curvature import CurvatureMetric, find_curvature_metric
from planish.geometry.evidence import bind
from planish.geometry.patches import PLACES, Binding, Patches
from planish.geometry.projection import CLOSE, CLOSE_FOR_LAYERS, Geometry
from planish.geometry.recovery.features import ENTITY_ANGLE
from planish.geometry.recovery.raw_cuts import nonzero
from planish.geometry.snapping import KEEP, approach, find_targets, mark_in_the_way, place_corners
from planish.geometry.straddling import measure_offsets
from planish.geometry.tolerances import find_tolerances, ignore_noise
from planish.memory import Array
from planish.mesh.parts import PartFinder
from planish.topology.location import Background

MOST_TURN = 0.9  # of the feature angle, for an edge, so that the result is still smooth to the next run
# Coordinates over a mesh's size. Beyond it rounding can give a flat cell a size, so that even flat faces need
# the link condition and the last check.
REMOTE = 1e4
LEAST_TURN = 20.0  # degrees; a small feature angle asks for creases to be kept, not for a fine mesh


# For each vertex, how far it is off the surface, which moves along the surface keep.
OFFSETS = Attribute("offset", VERTICES, np.float64, AVERAGED)
PENDING = Attribute("pending", VERTICES, np.uint8, 1)  # it has yet to be brought onto the geometry


@kernel
def _mark_curved(vertex: int, mesh: Background, dimensions: Table, geometry: Geometry, flags: Table) -> None:
    own = widen(dimensions[vertex])
    sliding = FIXED < own < len(mesh.points[0])
    flags[vertex] = sliding and geometry.ranks[patch_at(mesh.stars, geometry, vertex, own)] != 0


@kernel
def _excuse_held(vertex: int, mesh: Tables, pending: Table) -> None:
    pending[vertex] = FIXED < mesh.classification[vertex] < len(mesh.points[0])


@dataclass(frozen=True)
class GeometryModel:
    """All that the passes know of the boundary."""

    binding: Binding
    patches: Geometry | None  # None if no vertex can move on anything curved, so that plainer kernels serve
    options: Options

    @property
    def input(self) -> InputMesh:
        """With its ridges."""
        return self.binding.input

    @property
    def classification(self) -> Array:
        """Of the input's vertices."""
        return self.binding.classification

    @property
    def projection(self) -> Projection | None:
        return self.options.projection

    @property
    def straddled(self) -> Array | None:
        """See `Patches`. Second-order facets follow them, and a projection puts vertices where it will."""
        if not self.patches or self.projection or self.input.mesh.mid_nodes is not None:
            return None
        return self.binding.patches and self.binding.patches.straddled

    def attach(self, work: WorkingMesh, constraints: Array) -> None:
        """Tie a working mesh that is still like the input to the patches."""
        if self.patches:
            work.add(OFFSETS, work.device.zeros(work.points.shape, np.float64))
            work.add(PENDING, work.device.full(work.vertex_count, self.binding.adrift, np.uint8))
            if self.binding.adrift:
                work.device.run(_excuse_held, work.vertex_count, work.tables, work[PENDING])
            if self.binding.places is not None:
                work.add(PLACES, self.binding.places)
            self.find_offsets(work, self.classification)
            if self.options.geometry is not None and not work.periodic:
                self._place_corners(work, constraints)

    def find_offsets(self, work: WorkingMesh, classification: Array) -> None:
        """Of the vertices that an earlier job has left astride their patches."""
        if (straddled := self.straddled) is not None:
            tables = work.tables, classification, self.on(work), straddled
            work.device.run(measure_offsets, work.vertex_count, *tables)

    def _place_corners(self, work: WorkingMesh, constraints: Array) -> None:
        """Unless that would squeeze a cell. `constraints` are those of the vertices."""
        trial = work.view()
        trial.add(POINTS, work.points)
        work.device.run(
            place_corners, work.vertex_count, work.tables, self.on(work), constraints, trial.points
        )
        if worst_shape(trial, None) > KEEP * worst_shape(work, None):
            work.add(POINTS, trial.points)

    def facets_beyond(self, work: WorkingMesh) -> int:
        """How many are further from the geometry than a `max_deviation` allows."""
        if not self.patches or self.options.max_deviation is None:
            return 0
        flags = work.device.empty(work.element_count, np.uint8)
        work.device.run(mark_beyond, len(flags), work.tables, self.on(work), flags)
        return len(select(work.device, flags))

    def on(self, work: WorkingMesh) -> Any:
        """What kernels take as their `geometry`."""
        if not self.patches:
            return None
        places = work[PARENTS if self.binding.places is None else PLACES]
        return self.patches._replace(parents=places, offsets=work[OFFSETS], pending=work[PENDING])

    @cached_property
    def curvature_metric(self) -> CurvatureMetric:
        assert self.patches
        device, (count, _, space) = self.input.device, self.patches.control_points.shape
        tensors, curvatures = (device.empty((count, space * (space + 1) // 2), np.float64) for _ in range(2))
        result = CurvatureMetric(tensors, device.empty(count, np.float64), curvatures)
        device.run(find_curvature_metric, count, self.patches, result)
        ignore_noise(device, self.binding.patches, self.patches.tolerances, result)
        return result

    def curved_vertices(self) -> Array:
        """A flag for each vertex of the input that slides on something curved."""
        device, flags = self.input.device, self.input.device.zeros(self.input.vertex_count, np.uint8)
        if self.patches:
            geometry = self.patches._replace(parents=self.binding.places_of_input()[0])
            device.run(_mark_curved, len(flags), self.input.background, self.classification, geometry, flags)
        return flags

    def pending(self, work: WorkingMesh) -> Array:
        """The vertices that are off the geometry."""
        if not self.patches:
            return work.device.empty(0, np.int32)
        return select(work.device, work[PENDING][: work.vertex_count])

    def in_the_way(self, work: WorkingMesh) -> Array:
        """The vertices that keep the pending ones off the geometry."""
        if not len(pending := self.pending(work)):
            return pending
        flags = work.device.zeros(work.vertex_count, np.uint8)
        work.device.run(mark_in_the_way, len(pending), pending, work.tables, self.on(work), flags)
        return select(work.device, flags)

    def snap(self, work: WorkingMesh, vertices: Array, least: float, moved: Array) -> None:
        """Move the pending ones of these vertices, no two of which may share an element, and flag them."""
        device, geometry, count = work.device, self.on(work), len(vertices)
        targets = device.empty((count, work.space), np.float64)
        device.run(find_targets, count, vertices, work.tables, geometry, self.projection is not None, targets)
        if self.projection and len(wanted := select(device, gather(device, geometry.pending, vertices))):
            where = None
            if asks_where(self.projection):
                where = locate(self.input, self.options.materials, work, gather(device, vertices, wanted))
            projected = true_points(self.input, self.projection, gather(device, targets, wanted), where)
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

    @cached_property
    def _host_patches(self) -> Patches | None:
        return self.binding.patches and self.binding.patches.fetched(self.input.device)

    def holds_at(self, work: WorkingMesh, points: Array) -> bool:
        """Whether there is a model to carry, and these points have the boundary where the mesh has it."""
        if self.binding.evident:
            return False
        vertices = select_between(work.device, self.classification, FIXED, work.space - 1)
        return not any_moved(work.device, vertices, gather(work.device, work.points, vertices), points)

    def carried(self, work: WorkingMesh, renumbering: Survivors | None = None) -> CarriedModel | None:
        """For the result."""
        if self.binding.evident or self.projection:
            return None
        adrift = bool(len(self.pending(work))) if self.patches else self.binding.adrift
        return carry(self.binding._replace(patches=self._host_patches, adrift=adrift), work, renumbering)


def build_geometry(input_mesh: InputMesh, options: Options, periodicity: Periodicity | None) -> GeometryModel:
    sliding = input_mesh.is_surface or options.boundary != "fixed"
    remote = np.abs(input_mesh.box).max() > REMOTE * math.dist(*input_mesh.box)
    binding = bind(input_mesh, options, periodicity, sliding and (remote or options.projection is not None))
    finder = PartFinder(input_mesh.mesh, options.materials, "max_deviation")
    for tag in options.deviations_by_tag:
        finder.find(tag)
    if not (sliding and (patches := binding.patches)):
        return GeometryModel(binding, None, options)
    places, first = binding.places_of_input()
    tolerances = find_tolerances(binding, places, first, options)
    geometry = tied(input_mesh, patches, first, tolerances, options)
    if _is_mostly_noise(input_mesh.device, patches):
        geometry = geometry._replace(tilt=math.inf)
    return GeometryModel(binding, geometry, options)


def _is_mostly_noise(device: Device, patches: Patches) -> bool:
    """Such patches lean every way, and a limit on the tilt against them would keep their tiny edges."""
    if patches.resolutions is None:
        return False
    return 2 * len(nonzero(device, patches.resolutions)) > len(select(device, patches.curved))


def tied(
    input_mesh: InputMesh, patches: Patches, first: int, tolerances: Array, options: Options
) -> Geometry:
    told = input_mesh.mesh.mid_nodes is not None and options.feature_angle is None  # by the result's nodes
    angle = math.radians(max(MOST_TURN * (ENTITY_ANGLE if told else options.angle), LEAST_TURN))
    limits = math.tan(angle / 4) / 2, math.sin(angle / 2), CLOSE_FOR_LAYERS if options.stretches else CLOSE
    return Geometry(first, patches.partners, patches.curved, patches.nets, tolerances, *limits)
