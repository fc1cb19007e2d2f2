"""The metric of a mesh whose body has moved: what was near the body goes along, and the rest stays in space.

Both parts are read from the first mesh, so that neither drifts. Where the body was, the sizes round that
place are continued inwards. A wake does neither; see `wakes`.
"""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, kernel, reduce
from planish.compute.primitives import Row, filled, sub, take, widen
from planish.compute.rows import as_type
from planish.domain.input import InputMesh
from planish.domain.working import FIXED
from planish.fields.source import Places, Source
from planish.memory import Array
from planish.metric.field import FunctionMetric, logarithms_of
from planish.motion.body import Body
from planish.motion.fields import places_in
from planish.motion.laplace import relax
from planish.motion.sizing.start import Start
from planish.motion.sizing.wakes import LAYER_DEPTH, Wakes, has_wake, is_thin, without_thin
from planish.motion.spreading import Spread
from planish.motion.wall import Followers, any_within, as_matrix, point_tree
from planish.numerics.ellipsoids import greatest, in_frame, intersection, least
from planish.numerics.frames import transposed
from planish.numerics.simplex import blend
from planish.numerics.spectral import eigen, exponential
from planish.numerics.tensors import as_metric, diagonal, squared_length
from planish.numerics.vectors import distance, perpendicular, unit
from planish.topology.elements import facet_ends, present
from planish.topology.facet_tree import FacetTree
from planish.topology.location import Background
from planish.topology.stars import others_at, star, star_size

ROUGHLY = 1.0  # the effort for continuing sizes, which a thin layer would draw out for no gain
ACROSS = 0.5  # the squared cosine between a wall's normal and the thin direction of a layer on it
SAME_DEPTH = 0.5  # a point that is looked up much nearer to the wall than it is has come to another piece


class Reference(NamedTuple):
    """At the first mesh's vertices."""

    elements: Table
    near: Table  # the logarithm of the metric
    far: Table  # the same without the body
    depths: Table  # the distance from the body, and whether that is nearer than any boundary apart from it


@kernel
def _find_layer_feet(i: int, vertices: Table, mesh: Background, rows: Table, flags: Table) -> None:
    """Those whose least size is across a wall, and not along it as where a wake or a shock ends."""
    vertex, flags[i] = widen(vertices[i]), 0
    point, tensor = mesh.points[vertex], rows[vertex][:-1]
    values, _ = eigen(tensor)
    for place in star(mesh.stars, vertex) if is_thin(values) else range(0):
        rest = others_at(mesh.stars, place)
        if present(rest) == len(rest) - 1:
            a, b = facet_ends(rest)
            normal = unit(perpendicular(sub(mesh.points[a], point), sub(mesh.points[b], point)))
            flags[i] |= squared_length(tensor, normal) > ACROSS * greatest(values)


@kernel
def _survey(
    vertex: int,
    mesh: Background,
    feet: Table,
    trees: tuple[FacetTree, FacetTree],
    reference: Reference,
    to: tuple[Table, ...],
) -> None:
    """The logarithm of the least eigenvalue is to be continued, through the vertices near the body."""
    (classification, coarsest, by_wall), point = to, mesh.points[vertex]
    (others, walls), depth = trees, distance(point, feet[vertex])
    within = not any_within(others, point, depth) and star_size(mesh.stars, vertex) > 0
    reference.depths[vertex] = depth, 1.0 * within
    classification[vertex] = len(point) if within else FIXED
    coarsest[vertex] = filled(point, least(eigen(reference.near[vertex])[0]))
    by_wall[vertex] = not within and any_within(
        walls, point, LAYER_DEPTH * math.exp(-0.5 * coarsest[vertex][0])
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


class MovingMetric:
    """A function is of space, and is only evaluated. `apart` are the vertices of the boundaries that stay.

    Attributes:
        by_wall: a flag for each vertex of the first mesh that may be in a layer on one of those.
        wakes: None unless the mesh has any. The rows that `at` gives then have no thin layers at all.
    """

    def __init__(self, mesh: InputMesh, start: Start, body: Body, apart: np.ndarray) -> None:
        metric = start.metric
        self.wakes: Wakes | None = None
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
            flags = device.empty(len(apart), np.uint8)
            device.run(
                _find_layer_feet,
                len(apart),
                as_type(device, apart, np.int32),
                mesh.background,
                metric.rows,
                flags,
            )
            walls = point_tree(device, mesh.points, apart[device.fetch(flags) != 0])
            if start.may_ride and has_wake(mesh, metric.rows, feet, walls):
                self.wakes = Wakes(mesh, metric.rows, start.frames)
            device.run(
                _survey,
                count,
                mesh.background,
                feet,
                (others, walls),
                self._reference,
                (near_body, coarsest, self.by_wall),
            )
            if self.wakes:
                without_thin(device, metric.rows, near)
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
