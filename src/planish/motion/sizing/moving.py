"""The metric of a mesh whose body has moved: what was near the body goes along, and the rest stays in space.

Both parts are read from the first mesh, so that neither drifts. Where the body was, the sizes round that
place are continued inwards.
"""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, kernel, reduce
from planish.compute.primitives import Row, add, filled, scale, take
from planish.domain.input import InputMesh
from planish.domain.working import FIXED
from planish.fields.source import Places, Source
from planish.memory import Array
from planish.metric.field import FunctionMetric, MetricField, logarithms_of, metric_field
from planish.metric.isotropic import as_rows, implied_isotropic
from planish.metric.prediction import MEAN_CELL, UNIT_CELL
from planish.metric.stretching import deliberate_stretching
from planish.motion.body import Body
from planish.motion.fields import places_in
from planish.motion.laplace import relax
from planish.motion.spreading import Spread
from planish.motion.wall import Followers, any_within, as_matrix, point_tree
from planish.numerics.ellipsoids import greatest, in_frame, intersection, inverse, least
from planish.numerics.frames import extent_of, transposed
from planish.numerics.simplex import blend, spokes_to
from planish.numerics.spectral import eigen, exponential
from planish.numerics.tensors import as_metric, diagonal
from planish.numerics.vectors import distance
from planish.topology.elements import is_cell
from planish.topology.facet_tree import FacetTree
from planish.topology.location import Background
from planish.topology.stars import others_at, star, star_size

MILD_STRETCH = 1.5  # a vertex of a well-made isotropic mesh has less
ROUGHLY = 1.0  # the effort for continuing sizes, which a thin layer would draw out for no gain
LAYER_DEPTH = 2.0  # of its longest size: the furthest that a vertex of a layer is from one of its wall
SAME_DEPTH = 0.5  # a point that is looked up much nearer to the wall than it is has come to another piece


class Reference(NamedTuple):
    """At the first mesh's vertices."""

    elements: Table
    near: Table  # the logarithm of the metric
    far: Table  # the same without the body
    depths: Table  # the distance from the body, and whether that is nearer than any boundary apart from it


@kernel
def _survey(
    vertex: int,
    mesh: Background,
    feet: Table,
    others: FacetTree,
    reference: Reference,
    to: tuple[Table, ...],
) -> None:
    """The logarithm of the least eigenvalue is to be continued, through the vertices near the body."""
    (classification, coarsest, by_wall), point = to, mesh.points[vertex]
    depth = distance(point, feet[vertex])
    within = not any_within(others, point, depth) and star_size(mesh.stars, vertex) > 0
    reference.depths[vertex] = depth, 1.0 * within
    classification[vertex] = len(point) if within else FIXED
    coarsest[vertex] = filled(point, least(eigen(reference.near[vertex])[0]))
    by_wall[vertex] = not within and any_within(
        others, point, LAYER_DEPTH * math.exp(-0.5 * coarsest[vertex][0])
    )


@kernel
def _blank(vertex: int, flags: Table, value: float, values: Table) -> None:
    if flags[vertex]:
        values[vertex] = filled(values[vertex], value)


@kernel
def _fill(vertex: int, continued: Table, reference: Reference) -> None:
    own, like = reference.near[vertex], continued[vertex]
    within = reference.depths[vertex][1] > 0.0
    reference.far[vertex] = diagonal(like, min(like[0], least(eigen(own)[0]))) if within else own


@device_function
def _read(table: Table, elements: Table, places: Places, i: int) -> Row:
    return blend(take(table, elements[places.elements[i]]), places.weights[i])


@kernel
def _combine(
    i: int, reference: Reference, here: Places, there: Places, followers: Followers, rows: Table
) -> None:
    tensor = exponential(_read(reference.far, reference.elements, here, i))
    depth, within = _read(reference.depths, reference.elements, there, i)
    now = distance(here.points[i], followers.feet[i])
    carried = exponential(_read(reference.near, reference.elements, there, i))
    on_wall = now * now * least(eigen(carried)[0]) < 1.0
    if within > 0.0 and (on_wall or depth > SAME_DEPTH * now):
        tensor = intersection(in_frame(carried, transposed(as_matrix(followers.rotations[i]))), tensor)
    rows[i] = as_metric(tensor)


@kernel
def _in_space(i: int, reference: Reference, here: Places, rows: Table) -> None:
    rows[i] = as_metric(exponential(_read(reference.near, reference.elements, here, i)))


class Memory(NamedTuple):
    """The metric that one `move` leaves to the next, on the host, so that many short ones do not drift."""

    rows: np.ndarray
    isotropic: bool
    checksum: np.ndarray  # the sum of the points that it is for


def checksum(mesh: InputMesh) -> np.ndarray:
    return reduce(mesh.device, mesh.points, "sum")


@kernel
def _amend(vertex: int, mesh: Background, layered: int, factor: float, rows: Table) -> None:
    """A layer fades out through stretching that alone would pass for noise.

    The passes make cells smaller than the unit one, which `factor` allows for, so that the count stays.
    """
    point, tensor = mesh.points[vertex], rows[vertex][:-1]
    extent, cells = diagonal(point, 0.0), 0
    for place in star(mesh.stars, vertex) if layered else range(0):
        rest = others_at(mesh.stars, place)
        if is_cell(rest):
            extent, cells = add(extent, extent_of(spokes_to(point, take(mesh.points, rest)))), cells + 1
    values, _ = eigen(extent)
    if greatest(values) > MILD_STRETCH * MILD_STRETCH * least(values):
        tensor = inverse(scale(extent, 1.0 / cells))
    rows[vertex] = as_metric(scale(tensor, factor))


def metric_to_keep(mesh: InputMesh, metric: object) -> MetricField:
    """The given one; or else that of the last `move`; or else the mesh's own sizes and stretching."""
    if given := metric_field(mesh, metric):
        return given
    known = getattr(mesh.mesh.summary, "memory", None) if metric is None else None
    if known and len(known.rows) == mesh.vertex_count and np.array_equal(known.checksum, checksum(mesh)):
        return MetricField(mesh.device, mesh.device.borrow(known.rows), known.isotropic)
    stretched = deliberate_stretching(mesh) if metric is None else None
    rows = as_rows(mesh, implied_isotropic(mesh)) if stretched is None else stretched
    corners = mesh.dimension + 1
    factor = (MEAN_CELL[corners] / UNIT_CELL[corners]) ** (2 / mesh.dimension)
    mesh.device.run(_amend, len(rows), mesh.background, stretched is not None, factor, rows)
    return MetricField(mesh.device, rows, isotropic=stretched is None)


class MovingMetric:
    """A function is of space, and is only evaluated. `apart` are the vertices of the boundaries that stay.

    Attributes:
        by_wall: a flag for each vertex of the first mesh that may be in a layer on one of those.
    """

    def __init__(self, mesh: InputMesh, metric: MetricField, body: Body, apart: np.ndarray) -> None:
        self._device, self._metric, self._body, self.isotropic = mesh.device, metric, body, metric.isotropic
        device, count, near = mesh.device, mesh.vertex_count, logarithms_of(mesh.device, metric.rows)
        self._source, self._start = Source(device, mesh.background), body.points_in(mesh.points)
        self._reference = Reference(
            mesh.elements, near, device.clone(near), device.zeros((count, 2), np.float64)
        )
        near_body, self.by_wall = (device.zeros(count, np.uint8) for _ in range(2))
        if body.wall:
            feet = body.wall.followers(self._start, self._start, mesh.points).feet
            others, coarsest = point_tree(device, mesh.points, apart), device.empty(feet.shape, np.float64)
            device.run(
                _survey,
                count,
                mesh.background,
                feet,
                others,
                self._reference,
                (near_body, coarsest, self.by_wall),
            )
            device.run(_blank, count, near_body, float(reduce(device, coarsest, "min")[0]), coarsest)
            if len(apart):  # no vertex slides, so any guides will do
                coarsest = relax(mesh, mesh.points, near_body, feet, coarsest, ROUGHLY)
            device.run(_fill, count, coarsest, self._reference)

    def at(self, points: Array) -> Array:
        """Metric rows for the vertices of the mesh as it is now."""
        if isinstance(self._metric, FunctionMetric):
            return self._metric.evaluate(points)
        device, body, here = self._device, self._body, places_in(self._source, points)
        rows = device.empty((len(points), self._metric.rows.shape[1]), np.float64)
        if not body.wall:
            device.run(_in_space, len(rows), self._reference, here, rows)
            return rows
        back = body.wall.followers(body.points_in(points), self._start, points)
        device.run(
            _combine, len(rows), self._reference, here, places_in(self._source, back.images), back, rows
        )
        return rows


@kernel
def _turn(i: int, rigid: Table, followers: Followers, rows: Table) -> None:
    if rigid[i]:
        rows[i] = as_metric(in_frame(rows[i][:-1], as_matrix(followers.rotations[i])))


def turned(device: Device, rows: Array, body: Body, before: Array, spread: Spread) -> Array:
    """The metric of vertices that have moved from `before`. In the rigid zone it turns with the wall."""
    rows = device.clone(rows)
    if body.wall:
        followers = body.wall.followers(body.points_in(before), body.points_in(spread.points), before)
        device.run(_turn, len(before), spread.rigid, followers, rows)
    return rows
