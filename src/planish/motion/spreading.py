"""From the displacement of a body to that of every vertex.

Near the body, vertices follow its wall. That *rigid zone* reaches part of the way to the nearest *conflict*:
a place where following would drag another boundary along, or tear an edge. Laplace's equation does the rest.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from planish.compute import Table, device_function, kernel, select
from planish.compute.primitives import Row, add, sub, widen
from planish.compute.rows import as_type, gather, scatter
from planish.domain.working import FIXED, ON_CURVE
from planish.geometry.checks import patch_at
from planish.geometry.projection import Geometry, project
from planish.geometry.recovery.features import guide
from planish.memory import Array
from planish.mesh.exchange import on_host
from planish.motion.body import Body
from planish.motion.images import sliding_images
from planish.motion.laplace import relax
from planish.motion.multigrid import allowed
from planish.motion.paths import inverting_cells, refuse_inverting, set_flags
from planish.motion.wall import Followers, any_within, as_matrix, point_tree
from planish.numerics.frames import apply_matrix
from planish.numerics.vectors import distance, norm, perpendicular
from planish.problem import Problem
from planish.topology.elements import ABSENT
from planish.topology.facet_tree import FacetTree
from planish.topology.location import Background
from planish.topology.stars import others_at, star, star_size

RIGID_SHARE = 0.5  # a vertex's distance from the wall over that from a conflict: a third of a gap is rigid
# Of the greatest displacement: what following may be off a boundary, and differ between two sides of a gap.
OFF_BOUNDARY, ACROSS_GAP = 1e-6, 1e-3
# A wall that bends swings its rods apart. An edge may be strained by this share of the greatest displacement
# over the body's size, and by no more than the second.
FANNING, MOST_FANNING = 0.5, 0.25
FIRST_ROWS = 0.5  # of a vertex's longest edge: nearer to the wall, a layer keeps its height however it fans
SIDEWAYS = 1e-3  # of the greatest displacement: what the end of an interface may move off it
STAGES = 4  # of a motion that is too large to be spread at once

ADJOINING, PERIODIC = 1, 2  # what else decides whether a vertex slides


class Spread(NamedTuple):
    points: Array
    rigid: Array  # a flag for each vertex that has followed the wall


class Slack(NamedTuple):
    off_boundary: float
    across_gap: float
    fanning: float


@kernel
def _classify(
    vertex: int, own: Table, space: int, reasons: Any, curved: Table, roles: Table, result: Table
) -> None:
    """A boundary that is curved or has a layer stays, unless it meets the body and so has to give way."""
    (lasting, present), role = reasons, roles[vertex]
    delicate = own[vertex] < space and role != ADJOINING and (curved[vertex] != 0 or present[vertex] != 0)
    result[vertex] = FIXED if delicate or lasting[vertex] != 0 or role == PERIODIC else own[vertex]


@kernel
def _find_guides(vertex: int, mesh: Background, classification: Table, guides: Table) -> None:
    own, point = widen(classification[vertex]), mesh.points[vertex]
    guides[vertex] = guide(mesh.points, mesh.stars, vertex, own) if FIXED < own < len(point) else point


@kernel
def _guide_by_patches(
    vertex: int, mesh: Background, geometry: Geometry, own: Table, curved: Table, guides: Table
) -> None:
    """The facets' normals are too rough: a long slide along a cylinder would go round it too."""
    if curved[vertex]:
        point, dimension = mesh.points[vertex], widen(own[vertex])
        frame = project(geometry, patch_at(mesh.stars, geometry, vertex, dimension), point, point)
        guides[vertex] = frame.along if dimension == ON_CURVE else perpendicular(frame.along, frame.across)


@device_function
def _is_torn(points: Table, followers: Followers, vertex: int, other: int, slack: Slack) -> bool:
    edge, rod = sub(points[other], points[vertex]), sub(points[other], followers.feet[other])
    rotation = followers.rotations[vertex]
    if norm(apply_matrix(as_matrix(sub(followers.rotations[other], rotation)), rod)) > slack.fanning * norm(
        edge
    ):
        return True
    if distance(followers.feet[vertex], followers.feet[other]) <= max(2.0 * norm(edge), norm(rod)):
        return False
    together = add(followers.images[vertex], apply_matrix(as_matrix(rotation), edge))
    return distance(together, followers.images[other]) > slack.across_gap


@device_function
def _is_by_wall(mesh: Background, vertex: int, foot: Row) -> bool:
    point, longest = mesh.points[vertex], 0.0
    for place in star(mesh.stars, vertex):
        for other in others_at(mesh.stars, place):
            longest = max(longest, distance(mesh.points[other], point) if other != ABSENT else 0.0)
    return distance(point, foot) < FIRST_ROWS * longest


@kernel
def _find_conflicts(
    vertex: int, mesh: Background, sliding: Any, followers: Followers, slack: Slack, flags: Table
) -> None:
    (classification, guides), point, conflict = sliding, mesh.points[vertex], False
    own = widen(classification[vertex])
    if own < len(point) and star_size(mesh.stars, vertex):
        shift = sub(followers.images[vertex], point)
        conflict = distance(shift, allowed(shift, own, guides[vertex])) > slack.off_boundary
    if _is_by_wall(mesh, vertex, followers.feet[vertex]):
        slack = Slack(slack.off_boundary, slack.across_gap, math.inf)
    for place in star(mesh.stars, vertex):
        for other in others_at(mesh.stars, place):
            if other > vertex and not conflict:
                conflict = _is_torn(mesh.points, followers, vertex, other, slack)
    flags[vertex] = conflict


@kernel
def _follow_in_zone(
    vertex: int, mesh: Background, conflicts: FacetTree, followers: Followers, sliding: Any, to: Any
) -> None:
    (classification, guides), (shifts, rigid) = sliding, to
    point, own = mesh.points[vertex], widen(classification[vertex])
    if own == FIXED:
        return
    if not any_within(conflicts, point, distance(point, followers.feet[vertex]) / RIGID_SHARE):
        shifts[vertex] = allowed(sub(followers.images[vertex], point), own, guides[vertex])
        classification[vertex], rigid[vertex] = FIXED, 1


@kernel
def _keep_on_patches(
    vertex: int, mesh: Background, geometry: Geometry, dimensions: Any, curved: Table, shifts: Table
) -> None:
    """Those that have slid along a tangent, which are then held. Past its face's end, the tangent must do."""
    (own, classification), point = dimensions, mesh.points[vertex]
    if curved[vertex] and classification[vertex] == own[vertex]:
        patch = patch_at(mesh.stars, geometry, vertex, widen(own[vertex]))
        start = project(geometry, patch, point, point)
        end = project(geometry, start.patch, point, add(start.point, shifts[vertex]))
        shifts[vertex] = shifts[vertex] if end.beyond > 0.0 else sub(end.point, start.point)
        classification[vertex] = FIXED


@kernel
def _shift(vertex: int, points: Table, shifts: Table) -> None:
    shifts[vertex] = add(points[vertex], shifts[vertex])


class Spreader:
    """For one body in one mesh, whose vertices are at `points`."""

    def __init__(self, problem: Problem, points: Array, body: Body) -> None:
        self._problem, self._body, self._mesh = problem, body, Background(points, problem.input.stars)
        self._device = device = problem.input.device
        mesh, geometry, constraints = problem.input, problem.geometry, problem.constraints
        adjoining, self._curved = body.surroundings(mesh).adjoining, geometry.curved_vertices()
        roles, self._classification = (device.zeros(mesh.vertex_count, np.uint8) for _ in range(2))
        set_flags(device, roles, as_type(device, adjoining, np.int32), ADJOINING)
        if mesh.mesh.periodic is not None:
            set_flags(
                device, roles, as_type(device, np.unique(on_host(mesh.mesh.periodic)), np.int32), PERIODIC
            )
        self._images = sliding_images(problem, adjoining, self._curved)
        if self._images:
            set_flags(device, roles, self._images.vertices, ADJOINING)
        facts = geometry.classification, mesh.space, (constraints.lasting, constraints.vertices), self._curved
        device.run(_classify, len(roles), *facts, roles, self._classification)
        self._guides, self._patches = device.empty(points.shape, np.float64), None
        device.run(_find_guides, len(points), self._mesh, geometry.classification, self._guides)
        if geometry.patches and device.fetch(self._curved)[adjoining].any():
            self._patches = geometry.patches._replace(parents=geometry.binding.places_of_input()[0])
            curved = self._patches, geometry.classification, self._curved
            device.run(_guide_by_patches, len(points), self._mesh, *curved, self._guides)

    def _free_dragged(self, classification: Array, shifts: Array, most: float) -> None:
        """An interface that ends on the body cannot keep its shape if that moves sideways, and so bends."""
        mesh, device = self._problem.input, self._device
        vertices = self._body.dragged(mesh, self._mesh.points, shifts, SIDEWAYS * most)
        held = device.fetch(gather(device, self._problem.constraints.lasting, device.borrow(vertices))) != 0
        set_flags(device, classification, device.borrow(vertices[~held]), mesh.space)

    def _conflicts(
        self, classification: Array, followers: Followers, before: np.ndarray, after: np.ndarray
    ) -> FacetTree:
        device, classification = self._device, self._device.clone(classification)
        set_flags(device, classification, self._body.numbers, before.shape[1])
        most, size = np.linalg.norm(after - before, axis=1).max(), np.linalg.norm(np.ptp(before, axis=0))
        slack = Slack(OFF_BOUNDARY * most, ACROSS_GAP * most, min(FANNING * most / size, MOST_FANNING))
        flags = device.empty(len(classification), np.uint8)
        device.run(
            _find_conflicts, len(flags), self._mesh, (classification, self._guides), followers, slack, flags
        )
        return point_tree(device, self._mesh.points, device.fetch(select(device, flags)))

    def to(self, after: np.ndarray) -> Spread:
        """With the body's vertices at these points."""
        device, body, mesh, geometry = self._device, self._body, self._mesh, self._problem.geometry
        count, before = len(mesh.points), body.points_in(mesh.points)
        shifts, rigid = device.zeros(mesh.points.shape, np.float64), device.zeros(count, np.uint8)
        classification = device.clone(self._classification)
        set_flags(device, rigid, body.numbers, 1)
        scatter(device, device.borrow(after - device.fetch(before)), body.numbers, shifts)
        self._free_dragged(classification, shifts, np.abs(after - device.fetch(before)).max())
        set_flags(device, classification, body.numbers, FIXED)
        if body.wall and not np.array_equal(after, device.fetch(before)):
            followers = body.wall.followers(before, device.borrow(after), mesh.points)
            conflicts = self._conflicts(classification, followers, device.fetch(before), after)
            device.run(
                _follow_in_zone,
                count,
                mesh,
                conflicts,
                followers,
                (classification, self._guides),
                (shifts, rigid),
            )
        shifts = relax(self._problem.input, mesh.points, classification, self._guides, shifts)
        if self._patches:
            dimensions = geometry.classification, classification
            device.run(_keep_on_patches, count, mesh, self._patches, dimensions, self._curved, shifts)
        if self._images:
            self._images.follow_leaders(device, shifts)
            set_flags(device, classification, self._images.vertices, FIXED)
        if self._patches or self._images:
            shifts = relax(self._problem.input, mesh.points, classification, self._guides, shifts)
        device.run(_shift, count, mesh.points, shifts)
        scatter(device, device.borrow(after), body.numbers, shifts)
        return Spread(shifts, rigid)


def spread_straight(
    problem: Problem, points: Array, body: Body, place: Callable[[float], np.ndarray]
) -> Spread:
    """A whole motion, with no cell inverted on the straight way. `place` is as `Course.at`."""
    mesh, spread = problem.input, Spreader(problem, points, body).to(place(1.0))
    if not len(inverting_cells(mesh, points, spread.points)):
        return spread
    # In stages, the cells that have been squeezed grow stiffer.
    reached = points
    for stage in range(1, STAGES + 1):
        spread = Spreader(problem, reached, body).to(place(stage / STAGES))
        refuse_inverting(mesh, points, reached := spread.points)
    return spread
