"""What happens to each cell while its corners go straight from one place to another."""

import dataclasses
import math

import numpy as np

from planish.compute import Device, Table, device_function, kernel, reduce, select
from planish.compute.primitives import Row, add, add_scaled, filled, sub, take, widen
from planish.compute.rows import gather, scatter
from planish.domain.changes import cell_sizes
from planish.domain.input import InputMesh
from planish.domain.scoring import name_cells
from planish.errors import PlanishError, RemeshNeeded
from planish.memory import Array
from planish.motion.body import Body
from planish.motion.course import moments
from planish.numerics.simplex import (
    FLAT,
    determinant,
    determinant_gradient,
    shape,
    shape_at,
    spokes_of,
    spokes_to,
)
from planish.numerics.vectors import distance
from planish.topology.crossings import Crossings, find_crossings
from planish.topology.elements import is_cell
from planish.topology.stars import Stars, others_at, star

VANISHED = 1e-9  # of a cell's size at both ends; half way through a half turn, only rounding is left of it
WORN_OUT = 0.05  # the share of its mean ratio that a cell has kept
HOLLOW = 1e-6  # of the square or cube of its radius: a piece that encloses less is a crack or an interface
THROWN = 2.0  # a vertex's way over the longest that the caller gave to any


@device_function
def _size_at(old: Row, new: Row, share: float) -> float:
    a, b = add_scaled(old[0], sub(new[0], old[0]), share), add_scaled(old[1], sub(new[1], old[1]), share)
    if len(old) == 2:
        return determinant((a, b))
    return determinant((a, b, add_scaled(old[2], sub(new[2], old[2]), share)))


@device_function
def _least_size(old: Row, new: Row) -> float:
    """The determinant is a cubic in the share of the way, so four values give its one inner minimum."""
    first, last = determinant(old), determinant(new)
    early, late = _size_at(old, new, 1.0 / 3.0) - first, _size_at(old, new, 2.0 / 3.0) - first
    second, third = late - 2.0 * early, last - first - 3.0 * (late - early)
    a, b, c = 0.5 * third, second - third, early - 0.5 * second + third / 3.0  # of the slope, in thirds
    root = math.sqrt(max(b * b - 4.0 * a * c, 0.0))
    above, below = (-2.0 * c, b + root) if b > 0.0 else (root - b, 2.0 * a)
    if below > 0.0 and 0.0 < above < 3.0 * below:
        return min(first, last, _size_at(old, new, above / below / 3.0))
    return min(first, last)


@kernel
def _mark_inverting(cell: int, cells: Table, before: Table, after: Table, least: float, flags: Table) -> None:
    old, new = spokes_of(take(before, cells[cell])), spokes_of(take(after, cells[cell]))
    ends = min(determinant(old), determinant(new))
    flags[cell] = not (shape(new, None) > FLAT and _least_size(old, new) > least * abs(ends))


def inverting_cells(mesh: InputMesh, before: Array, after: Array, least: float = VANISHED) -> Array:
    """Those that are flat or inverted anywhere on the way between two sets of points.

    Flat is below the share `least` of the lesser of a cell's sizes at the two ends.
    """
    flags = mesh.device.empty(mesh.cell_count, np.uint8)
    mesh.device.run(_mark_inverting, len(flags), mesh.elements, before, after, least, flags)
    return select(mesh.device, flags)


@kernel
def _measure(cell: int, cells: Table, before: Table, after: Table, strains: Table) -> None:
    old, new = spokes_of(take(before, cells[cell])), spokes_of(take(after, cells[cell]))
    growth, form = determinant(new) / determinant(old), shape(new, None) / shape(old, None)
    strains[cell] = growth, form, min(_least_size(old, new) / determinant(old), form, 1.0 / max(growth, 1.0))


def strains(mesh: InputMesh, after: Array) -> Array:
    """For each cell, the factors on its size and on its shape, and the share of either that it keeps.

    That share counts the whole way, and growth as it does shrinking.
    """
    result = mesh.device.empty((mesh.cell_count, 3), np.float64)
    mesh.device.run(_measure, len(result), mesh.elements, mesh.points, after, result)
    return result


def volume_of(mesh: InputMesh) -> float:
    return float(reduce(mesh.device, cell_sizes(mesh.device, mesh.points, mesh.cells), "sum"))


def corners_of(mesh: InputMesh, cells: Array) -> Array:
    return gather(mesh.device, mesh.elements, cells).reshape((-1,))


def set_flags(device: Device, flags: Array, vertices: Array, value: int = 1) -> None:
    scatter(device, device.full(len(vertices), value, np.uint8), vertices, flags)


def _refuse(mesh: InputMesh, before: Array, faulty: Array, fault: str, advice: str) -> None:
    if len(cells := mesh.device.fetch(faulty)):
        count = "1 cell" if len(cells) == 1 else f"{len(cells)} cells"
        named = name_cells(dataclasses.replace(mesh, points=before), mesh.mesh, cells, cells.tolist())
        raise RemeshNeeded(
            f"{count} would {fault} on the way from the last valid mesh, which is kept: {named}. {advice} "
            "that mesh to planish.move, which reconnects.",
            cells.tolist(),
        )


def refuse_inverting(mesh: InputMesh, before: Array, after: Array) -> None:
    _refuse(mesh, before, inverting_cells(mesh, before, after), "invert", "Take a shorter step, or give")


@kernel
def _measure_ways(vertex: int, before: Table, after: Table, lengths: Table) -> None:
    lengths[vertex] = distance(before[vertex], after[vertex])


def _ways(device: Device, before: Array, after: Array) -> Array:
    device.run(_measure_ways, len(before), before, after, lengths := device.empty(len(before), np.float64))
    return lengths


@kernel
def _mark_thrown(cell: int, cells: Table, ends: Row, ways: Table, limits: Row, flags: Table) -> None:
    (first, last), (share, furthest), corners = ends, limits, cells[cell]
    worn = shape(spokes_of(take(last, corners)), None) < share * shape(spokes_of(take(first, corners)), None)
    flags[cell] = 0
    for vertex in corners:
        if worn and ways[vertex] > furthest:
            flags[cell] = 1


def refuse_thrown(mesh: InputMesh, loaded: Array, before: Array, given: Array, after: Array) -> None:
    """For a repair of the `given` points. Cells that are worn out since they were `loaded` hold their
    vertices so loosely that it can go far beyond the step that was asked for."""
    device, flags = mesh.device, mesh.device.empty(mesh.cell_count, np.uint8)
    step, ways = float(reduce(device, _ways(device, before, given), "max")), _ways(device, before, after)
    limits = shape_at(WORN_OUT, mesh.dimension), THROWN * step
    device.run(_mark_thrown, len(flags), mesh.elements, (loaded, after), ways, limits, flags)
    _refuse(mesh, before, select(device, flags), "outrun the boundary", "They are worn out, so give")


@kernel
def _find_normals(i: int, vertices: Table, stars: Stars, points: Table, normals: Table) -> None:
    """How the cells grow as a vertex moves, which is not at all unless it is on the boundary."""
    point = points[vertices[i]]
    total = filled(point, 0.0)
    for place in star(stars, widen(vertices[i])):
        rest = others_at(stars, place)
        if is_cell(rest):
            total = add(total, determinant_gradient(spokes_to(point, take(points, rest))))
    normals[i] = total


def enclosed_signs(mesh: InputMesh, body: Body) -> np.ndarray:
    """For each piece that is afloat, -1 if it bounds a hole and 1 if it bounds the mesh. Else 0."""
    if not len(body.vertices):
        return np.empty(0)
    device, points = mesh.device, mesh.device.fetch(body.points_in(mesh.points))
    normals = device.empty(points.shape, np.float64)
    device.run(_find_normals, len(points), body.numbers, mesh.stars, mesh.points, normals)
    offsets = moments(body.pieces, points, points).offsets[0]
    sizes = np.bincount(body.pieces, np.vecdot(device.fetch(normals), offsets))
    reach = np.bincount(body.pieces, np.vecdot(offsets, offsets)) / np.bincount(body.pieces)
    return np.sign(sizes) * body.afloat * (np.abs(sizes) > HOLLOW * reach ** (mesh.space / 2))


def refuse_everted(before: np.ndarray, mesh: InputMesh, body: Body) -> None:
    """A thin body whose sides have passed wholly through each other has no crossing left to show it."""
    if before.any() and (everted := (before * enclosed_signs(mesh, body) < 0)[body.pieces]).any():
        place = mesh.device.fetch(body.points_in(mesh.points))[everted.argmax()]
        raise PlanishError(
            f"the displacement turns the boundary through ({', '.join(f'{x:.6g}' for x in place)}) inside "
            "out, so that cells would overlap. Make it smaller."
        )


def refuse_crossing(first: InputMesh, last: InputMesh) -> None:
    """Valid cells keep walls apart, but not two walls that have no cells between them."""
    device = last.device

    def crossings(mesh: InputMesh) -> Crossings:
        return find_crossings(device, mesh.points, mesh.elements[: mesh.facets_end])

    if (found := crossings(last)).total and not crossings(first).total:
        row = device.fetch(last.elements)[device.fetch(found.flags).argmax(), : last.space]
        place = ", ".join(f"{x:.6g}" for x in device.fetch(last.points)[row].mean(axis=0))
        raise PlanishError(
            f"the displacement takes the boundary through itself, at the facet round ({place}). Make it "
            "smaller; or, if a thin part bends there, refine that with adapt first."
        )
