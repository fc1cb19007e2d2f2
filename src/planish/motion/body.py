"""The vertices that move, and how they lie among the other boundaries. It is found on the host."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from planish.compute import Table, kernel
from planish.compute.primitives import dot, sub, take, widen
from planish.compute.rows import as_type, gather
from planish.domain.checks import checked_vertices
from planish.domain.input import InputMesh
from planish.errors import PlanishError
from planish.memory import Array
from planish.mesh.exchange import on_host
from planish.mesh.mesh import Mesh
from planish.mesh.parts import Part, frozen_parts
from planish.mesh.periodicity import components
from planish.motion.wall import Wall
from planish.numerics.vectors import perpendicular, unit
from planish.topology.components import find_components, find_partners
from planish.topology.elements import ABSENT, present
from planish.topology.facet_tree import as_triangle
from planish.topology.location import Background
from planish.topology.stars import count_at

JUMP = 2.0  # the slope of a displacement along an edge, over the steepest next to it


class Surroundings(NamedTuple):
    """The other vertices of the boundary."""

    adjoining: np.ndarray  # on the faces and curves that meet the body
    apart: np.ndarray


@kernel
def _measure_pulls(i: int, elements: Table, mesh: Background, shifts: Table, pulls: Table) -> None:
    """How far a facet between two cells is shifted along its normal."""
    row, pulls[i] = widen(mesh.stars.elements[elements[i]]), 0.0
    vertices = as_triangle(row)
    if present(row) == len(row) - 1 and count_at(mesh.stars, vertices, len(row)) == 2:
        a, b, c = take(mesh.points, vertices)
        for shift in take(shifts, vertices):
            pulls[i] = max(pulls[i], abs(dot(shift, unit(perpendicular(sub(b, a), sub(c, a))))))


def check_movable(mesh: InputMesh) -> None:
    if mesh.is_surface:
        raise PlanishError(
            "a surface in space has no volume to move; set its points, and smooth or improve it"
        )
    if mesh.mesh.mid_nodes is not None:
        raise PlanishError("second-order cells cannot follow a boundary; move the mesh of with_order(1)")


def boundary_rows(mesh: InputMesh) -> np.ndarray:
    """The facets and ridges, each with its first vertex in place of those that it lacks."""
    return padded(mesh.device.fetch(mesh.elements[mesh.cell_count : mesh.element_count]))


def padded(rows: np.ndarray) -> np.ndarray:
    return np.where(rows == ABSENT, rows[:, :1], rows)


def unit_normals(corners: np.ndarray) -> np.ndarray:
    """Of facets, to either side."""
    return np.linalg.svd(np.roll(corners, 1, axis=1) - corners)[2][:, -1]


def vertices_in(mesh: Mesh, parts: list[Part]) -> np.ndarray:
    found = [
        rows if kind == "vertices" else on_host(getattr(mesh, kind))[rows].ravel() for kind, rows in parts
    ]
    return np.unique(np.concatenate([np.empty(0, np.int64), *found]))


def named_vertices(mesh: Mesh, materials: str | None, moving: Any) -> np.ndarray:
    if not len(vertices := vertices_in(mesh, frozen_parts(mesh, materials, moving, "moving"))):
        raise PlanishError("moving: no vertex is named; give tags, names or a boolean mask, or leave it out")
    return checked_vertices("moving", vertices, len(mesh.points))


def with_pivots(rows: np.ndarray, points: np.ndarray, shifts: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """The flags `moves`, and those of the vertices at which the `shifts` of these facets pass through zero.

    Such a hinge or node is part of the body. At a wall that is merely beside that, the shifts jump to zero.
    """
    pivots = ~moves
    pivots[rows[~moves[rows].any(axis=1)]] = False
    if pivots.any():
        a, b = np.hstack([[rows.ravel(), np.roll(rows, turn, axis=1).ravel()] for turn in (1, -1)])
        lengths = np.maximum(np.linalg.norm(points[a] - points[b], axis=1), 1e-300)
        slopes, steepest = np.linalg.norm(shifts[a] - shifts[b], axis=1) / lengths, np.zeros(len(moves))
        np.maximum.at(steepest, a, slopes * (moves[a] & moves[b]))
        pivots[b[moves[a] & (slopes > JUMP * steepest[a])]] = False
    return moves | pivots


def refuse_torn_blocks(mesh: Mesh, moves: np.ndarray) -> None:
    """`moves` has a flag for each vertex."""
    for block in mesh.blocks:
        if len(
            torn := np.flatnonzero(moves[block.vertices].any(axis=1) & ~moves[block.vertices].all(axis=1))
        ):
            raise PlanishError(
                f"only some vertices of the {block.kind} {torn[0]} would move, and such elements cannot "
                "follow; name them all in moving, or cut them with to_simplices"
            )


class Body:
    """All the vertices that are told where to go, which may make up several pieces.

    Attributes:
        vertices: their numbers, in rising order until the mesh is reconnected.
        wall: their facets, or None if they have none.
    """

    def __init__(self, mesh: InputMesh, vertices: np.ndarray) -> None:
        self._device, self.vertices = mesh.device, vertices
        own = np.full(mesh.vertex_count, ABSENT, np.int32)
        own[vertices] = np.arange(len(vertices))
        rows = mesh.device.fetch(mesh.elements[mesh.cell_count : mesh.facets_end])
        self._rows = own[padded(rows)]
        whole = (self._rows != ABSENT).all(axis=1) & (rows[:, mesh.space - 1] != ABSENT)
        facets = np.where(rows == ABSENT, rows, self._rows)[whole]
        self._elements = [self._rows, *(own[block.vertices] for block in mesh.mesh.blocks)]
        if not np.isin(np.arange(len(vertices)), self._rows).all():  # a solid, which turns with its surface
            self._elements.append(own[mesh.device.fetch(mesh.cells)])
        self.wall = Wall(mesh.device, facets, len(vertices)) if len(facets) else None

    @cached_property
    def pieces(self) -> np.ndarray:
        """For each vertex, a number from 0 that it shares with those that elements join it to."""
        ends = np.hstack([[rows.ravel(), np.roll(rows, 1, axis=1).ravel()] for rows in self._elements])
        labels = components(len(self.vertices), *ends[:, (ends != ABSENT).all(axis=0)])
        return np.unique(labels, return_inverse=True)[1]

    @cached_property
    def afloat(self) -> np.ndarray:
        """For each piece, whether it meets no other boundary."""
        shared = self._rows[(self._rows == ABSENT).any(axis=1)]
        return np.bincount(self.pieces[shared[shared != ABSENT]], minlength=self.pieces.max() + 1) == 0

    @property
    def numbers(self) -> Array:
        """`vertices` on the device."""
        return as_type(self._device, self.vertices, np.int32)

    def points_in(self, points: Array) -> Array:
        return gather(self._device, points, self.numbers)

    def flags(self, count: int) -> np.ndarray:
        """For each of the mesh's vertices, whether it moves."""
        flags = np.zeros(count, bool)
        flags[self.vertices] = True
        return flags

    def surroundings(self, mesh: InputMesh) -> Surroundings:
        """`mesh` has its ridges."""
        rows, faces, meeting = self._faces(mesh)
        marks = np.zeros(mesh.vertex_count, np.uint8)
        marks[rows] = 1
        marks[rows[np.isin(faces, faces[meeting])]] = 2
        marks[self.vertices] = 0
        return Surroundings(np.flatnonzero(marks == 2), np.flatnonzero(marks == 1))

    def meeting(self, mesh: InputMesh) -> np.ndarray:
        """The `boundary_rows` that move in part."""
        rows = boundary_rows(mesh)
        return rows[self._in_part(rows, mesh.vertex_count)]

    def _in_part(self, rows: np.ndarray, count: int) -> np.ndarray:
        moves = self.flags(count)[rows]
        return np.flatnonzero(moves.any(axis=1) & ~moves.all(axis=1))

    def _faces(self, mesh: InputMesh) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The `boundary_rows`, the face or curve of each, and the numbers of those that move in part."""
        device, span, rows = mesh.device, (mesh.cell_count, mesh.element_count), boundary_rows(mesh)
        faces = device.fetch(find_components(device, find_partners(device, mesh.background, *span), *span))
        return rows, faces >> 1, self._in_part(rows, mesh.vertex_count)

    def dragged(self, mesh: InputMesh, points: Array, shifts: Array, slack: float) -> np.ndarray:
        """The inner vertices of the interfaces that the body pulls sideways by more than a length."""
        if self.afloat.all():
            return np.empty(0, np.int32)
        device, (rows, faces, meeting) = mesh.device, self._faces(mesh)
        elements, pulls = (
            as_type(device, meeting + mesh.cell_count, np.int32),
            device.empty(len(meeting), np.float64),
        )
        device.run(_measure_pulls, len(pulls), elements, Background(points, mesh.stars), shifts, pulls)
        bent = np.isin(faces, faces[meeting[device.fetch(pulls) > slack]])
        return np.setdiff1d(rows[bent], rows[~bent]).astype(np.int32)
