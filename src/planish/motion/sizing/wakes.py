"""Thin layers away from any wall, such as the wake of a C-grid.

A wake bends with the mesh, and so ends up thousands of its thicknesses both from where it was and from where
the body would have carried it. In a mesh that has one, each thin tensor therefore rides with its vertex. No
tensor fits a thin layer that bends, so its cells are judged by how they have been strained instead.
"""

import math

import numpy as np

from planish.compute import Device, Table, device_function, kernel, reduce
from planish.compute.primitives import Row, add, contains, dot, filled, scale, take
from planish.compute.rows import gather, scatter
from planish.domain.input import InputMesh
from planish.domain.working import cell_metric
from planish.memory import Array
from planish.motion.wall import any_within, as_matrix, facet_frame
from planish.numerics.ellipsoids import FLATTEST, bounded, combine, greatest, in_frame, least, unit_frame
from planish.numerics.frames import duals, transposed
from planish.numerics.simplex import determinant, mean_ratio, shape, spokes_of, spokes_to
from planish.numerics.spectral import compose, eigen
from planish.numerics.tensors import as_metric, diagonal
from planish.numerics.vectors import distance, perpendicular
from planish.topology.elements import ABSENT, is_cell
from planish.topology.facet_tree import FacetTree
from planish.topology.location import Background
from planish.topology.stars import others_at, row_at, star

THIN_LAYER = 4.0  # the stretching from which cells are left as they are, by a wall or in a wake
LAYER_DEPTH = 2.0  # of its longest size: the furthest that a vertex of a layer is from one of its wall
# The next size over the least: from which a layer that is on no wall counts as a wake, and from which the
# passes cannot renew one that bends.
WAKE, SHEET = 8.0, 30.0
# The factor on any length that a thin layer takes before it may be reconnected; and that which a sheet does.
MOST_STRAIN, MOST_SHEET_STRAIN = 1.8, 4.0


@device_function
def is_thin(values: Row) -> bool:
    """Of a metric's eigenvalues."""
    return greatest(values) > THIN_LAYER * THIN_LAYER * least(values)


@device_function
def _second_greatest(values: Row) -> float:
    lower, higher = min(values[0], values[1]), max(values[0], values[1])
    return lower if len(values) == 2 else min(higher, max(lower, values[-1]))


@device_function
def _is_sheet(values: Row) -> bool:
    return greatest(values) > SHEET * SHEET * _second_greatest(values)


@kernel
def _seek_sheet(vertex: int, rows: Table, found: Table) -> None:
    if _is_sheet(eigen(rows[vertex][:-1])[0]):
        found[0] = 1


def has_sheet(device: Device, rows: Array) -> bool:
    device.run(_seek_sheet, len(rows), rows, found := device.zeros(1, np.uint8))
    return bool(device.fetch(found)[0])


@kernel
def _seek_wake(vertex: int, points: Table, rows: Table, feet: Table, walls: FacetTree, found: Table) -> None:
    values, _ = eigen(rows[vertex][:-1])
    if greatest(values) > WAKE * WAKE * _second_greatest(values):
        reach = LAYER_DEPTH / math.sqrt(_second_greatest(values))
        if distance(points[vertex], feet[vertex]) > reach and not any_within(walls, points[vertex], reach):
            found[0] = 1


def has_wake(mesh: InputMesh, rows: Array, feet: Array, walls: FacetTree) -> bool:
    """`feet` are the nearest points of the body, and `walls` a `point_tree` of the feet of layers."""
    found = mesh.device.zeros(1, np.uint8)
    mesh.device.run(_seek_wake, len(rows), mesh.points, rows, feet, walls, found)
    return bool(mesh.device.fetch(found)[0])


@kernel
def _thicken(vertex: int, rows: Table, logarithms: Table) -> None:
    values, _ = eigen(rows[vertex][:-1])
    if is_thin(values):
        logarithms[vertex] = diagonal(values, math.log(max(least(values), FLATTEST * greatest(values))))


def without_thin(device: Device, rows: Array, logarithms: Array) -> None:
    """Give the `logarithms` of the thin rows their longest size in all directions."""
    device.run(_thicken, len(rows), rows, logarithms)


@device_function
def _flat(vectors: Row) -> Row:
    """The reverse of `as_matrix`."""
    if len(vectors) == 2:
        return vectors[0] + vectors[1]
    return vectors[0] + vectors[1] + vectors[2]


@device_function
def _pushed(columns: Row, frame: Row) -> Row:
    """The images of some vectors under a matrix, `_flat`."""
    if len(frame) == 2:
        return combine(columns, frame[0]) + combine(columns, frame[1])
    return combine(columns, frame[0]) + combine(columns, frame[1]) + combine(columns, frame[2])


@device_function
def _deformation(old: Row, new: Row) -> Row:
    """The columns of the matrix that takes a cell's spokes to others, `_flat`."""
    return _pushed(new, transposed(duals(old)))


@device_function
def _in_order(values: Row) -> Row:
    """That of the axes of a `facet_frame`."""
    if len(values) == 2:
        return least(values), greatest(values)
    return least(values), greatest(values), _second_greatest(values)


@device_function
def _turned(values: Row, axes: Row, columns: Row) -> Row:
    """The tensor with the same sizes, whose long axes are where the matrix takes them."""
    along = normal = axes[0]
    for k in range(len(values)):
        along = axes[k] if values[k] == least(values) else along
        normal = axes[k] if values[k] == greatest(values) else normal
    frame = facet_frame(combine(columns, along), combine(columns, perpendicular(normal, along)))
    return compose(_in_order(bounded(values, FLATTEST * greatest(values), math.inf)), frame)


@kernel
def _carry(vertex: int, mesh: Background, before: Table, earlier: Table, to: tuple[Table, ...]) -> None:
    (rows, frames, held), tensor = to, earlier[vertex][:-1]
    values, axes = eigen(tensor)
    total, cells = filled(frames[vertex], 0.0), 0
    for place in star(mesh.stars, vertex) if is_thin(values) else range(0):
        rest = others_at(mesh.stars, place)
        if is_cell(rest):
            old = spokes_to(before[vertex], take(before, rest))
            new = spokes_to(mesh.points[vertex], take(mesh.points, rest))
            total, cells = add(total, _deformation(old, new)), cells + 1
    if cells:
        columns, frame = as_matrix(scale(total, 1.0 / cells)), frames[vertex]
        frame = frame if dot(frame, frame) > 0.0 else _flat(unit_frame(tensor))
        tensor, frame = _turned(values, axes, columns), _pushed(columns, as_matrix(frame))
        squares, _ = eigen(in_frame(tensor, as_matrix(frame)))
        most = MOST_SHEET_STRAIN if _is_sheet(values) else MOST_STRAIN
        rows[vertex], frames[vertex] = as_metric(tensor), frame
        held[vertex] |= greatest(squares) < most * most and least(squares) * most * most > 1.0


class Wakes:
    """The tensors that ride.

    Attributes:
        rows: the whole metric, at the vertices as they are now.
        frames: for each vertex, what the motion has made of vectors that were orthonormal in its tensor; or
            zeros if it has not been strained.
    """

    def __init__(self, mesh: InputMesh, rows: Array, frames: Array | None) -> None:
        self._device, self.rows = mesh.device, rows
        self.frames = mesh.device.zeros((len(rows), mesh.space**2), np.float64) if frames is None else frames

    def follow(self, mesh: InputMesh, before: Array, others: Array, held: Array) -> None:
        """The vertices have moved from `before`. Write the rows of those that ride into `others`.

        Also flag them as `held` while their cells are good enough.
        """
        earlier, self.rows, self.frames = self.rows, others, self._device.clone(self.frames)
        self._device.run(_carry, len(others), mesh.background, before, earlier, (others, self.frames, held))

    def renumber(self, rows: Array, old: Array, new: Array) -> None:
        """For a reconnected mesh, in which the vertices `old` have become `new`."""
        frames = self._device.zeros((len(rows), self.frames.shape[1]), np.float64)
        scatter(self._device, gather(self._device, self.frames, old), new, frames)
        self.rows, self.frames = rows, frames


@device_function
def _is_cell_of(mesh: Background, corners: Row) -> bool:
    found = False
    for place in star(mesh.stars, corners[0]) if least(corners) != ABSENT else range(0):
        same = True
        for vertex in corners:
            same &= contains(row_at(mesh.stars, place), vertex)
        found |= same
    return found


@kernel
def _judge(
    cell: int, mesh: Background, rows: Table, first: Background, origins: Table, shapes: Table
) -> None:
    corners = mesh.stars.elements[cell]
    spokes, metric = spokes_of(take(mesh.points, corners)), cell_metric(rows, corners)
    shapes[cell] = shape(spokes, metric)
    if is_thin(eigen(metric[:-1])[0]) and _is_cell_of(first, take(origins, corners)):
        matrix = _deformation(spokes_of(take(first.points, take(origins, corners))), spokes)
        stretch = math.sqrt(dot(matrix, matrix) / len(spokes))
        shapes[cell] = max(shapes[cell], determinant(as_matrix(scale(matrix, 1.0 / stretch))))


def worst_as_kept(first: InputMesh, last: InputMesh, rows: Array, old_to_new: np.ndarray) -> float:
    """The least mean ratio in the metric. A thin cell that was kept may be measured against itself."""
    device, origins = last.device, np.full(last.vertex_count, ABSENT, np.int32)
    kept = old_to_new != ABSENT
    origins[old_to_new[kept]] = np.flatnonzero(kept)
    shapes = device.empty(last.cell_count, np.float64)
    device.run(_judge, len(shapes), last.background, rows, first.background, device.borrow(origins), shapes)
    return mean_ratio(float(reduce(device, shapes, "min")), last.dimension)
