"""Bring the vertices of the interface from its patches onto the level of a function."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from planish.compute import Table, device_function, kernel, select
from planish.compute.primitives import Row, add_scaled, dot, filled, pick, scale, sub, take, widen
from planish.compute.rows import gather
from planish.cutting.crossings import CELL_SIDES, INSIDE, OUTSIDE
from planish.cutting.level_set import LevelSet
from planish.cutting.tuning import GRAZING, HARMLESS, LEVEL_FLOOR, OFF_LEVEL, REACH
from planish.domain.input import InputMesh
from planish.domain.working import ON_CURVE, ON_FACE, PARENTS, Tables, WorkingMesh, metric_at, worst_shape_at
from planish.geometry.model import GeometryModel
from planish.geometry.snapping import approach, find_targets
from planish.memory import Array
from planish.numerics.simplex import determinant_gradient, shape_at, spokes_to
from planish.numerics.vectors import norm, perpendicular, unit
from planish.topology.adjacency import across
from planish.topology.elements import ABSENT, element_of, facet_ends, is_cell, member_of, others, present
from planish.topology.stars import element_at, others_at, row_at, star

SEARCHES = 1.0, 0.25, 2.0  # times the reach, which may pass through a thin part or stop short of a hollow


@device_function
def along_boundary(mesh: Tables, parents: Table, cell_count: int, vertex: int, way: Row) -> Row:
    """The part of a way that keeps a vertex on the input's curve or face, if it is on one."""
    point, rank, total = mesh.points[vertex], len(way), filled(way, 0.0)
    for place in star(mesh.stars, vertex):
        rest = others_at(mesh.stars, place)
        own = present(rest)
        if own <= min(rank, len(way) - 1) and (
            is_cell(rest) or parents[element_at(mesh.stars, place)] >= cell_count
        ):
            a, b = facet_ends(rest)
            part = sub(mesh.points[a], point)
            part = perpendicular(part, sub(mesh.points[b], point)) if own == ON_FACE else part
            total = add_scaled(total, part, -1.0 if dot(total, part) < 0.0 else 1.0) if own == rank else part
            rank = own
    guide = unit(total)
    return scale(guide, dot(way, guide)) if rank == ON_CURVE else add_scaled(way, guide, -dot(way, guide))


@device_function
def _outward_at(mesh: Tables, sides: Table, vertex: int) -> Row:
    """The sum of the area vectors of the interface's facets at a vertex."""
    stars, total = mesh.stars, filled(mesh.points[vertex], 0.0)
    for place in star(stars, vertex):
        cell, row = element_at(stars, place), row_at(stars, place)
        for corner in range(len(row) if is_cell(row) and sides[cell] == INSIDE else 0):
            member = member_of(cell, corner)
            beyond = element_of(across(stars, member)) if pick(row, corner) != vertex else ABSENT
            if beyond != ABSENT and sides[beyond] == OUTSIDE:
                facet = take(mesh.points, others(stars.elements, member))
                total = sub(total, determinant_gradient(spokes_to(mesh.points[pick(row, corner)], facet)))
    return total


@kernel
def _find_ways(
    i: int, vertices: Table, mesh: Tables, sides: Table, parents: Table, cells: int, ways: Table
) -> None:
    """Outward, as the inside grows fastest, and as long as the search may be. Zero off the interface."""
    vertex = widen(vertices[i])
    point, height = mesh.points[vertex], 0.0
    ways[i] = filled(point, 0.0)
    way = along_boundary(mesh, parents, cells, vertex, unit(_outward_at(mesh, sides, vertex)))
    if norm(way) > GRAZING:
        for place in star(mesh.stars, vertex):
            for other in others_at(mesh.stars, place):
                height = max(
                    height, abs(dot(sub(mesh.points[other], point), unit(way))) if other >= 0 else 0.0
                )
        ways[i] = scale(unit(way), REACH * height)


def ways_out(work: WorkingMesh, input_mesh: InputMesh, vertices: Array) -> Array:
    ways = work.device.empty((len(vertices), work.space), np.float64)
    tables = work.tables, work[CELL_SIDES], work[PARENTS], input_mesh.cell_count
    work.device.run(_find_ways, len(vertices), vertices, *tables, ways)
    return ways


@kernel
def _mark_harmless(i: int, vertices: Table, mesh: Tables, targets: Table, marks: Table) -> None:
    vertex = widen(vertices[i])
    metric = metric_at(mesh.metric, vertex)
    before = worst_shape_at(mesh, vertex, mesh.points[vertex], metric)
    marks[i] = worst_shape_at(mesh, vertex, targets[i], metric) >= HARMLESS * before


def onto_level(level_set: LevelSet, points: np.ndarray, ways: np.ndarray) -> np.ndarray:
    """A point stays if the level is not within its way, forward or back, or is not known there."""
    points, rows = points.copy(), np.flatnonzero(ways.any(axis=1))
    near = level_set.at(points[rows], finite=False)
    rows, near = (column[np.isfinite(near) & (near != 0)] for column in (rows, near))
    for share in SEARCHES:
        starts = points[rows]
        ends = starts - share * np.sign(near)[:, None] * ways[rows]
        far = level_set.at(ends, finite=False)
        found = np.isfinite(far) & (np.sign(far) == -np.sign(near))
        shares = level_set.roots(starts[found], ends[found], near[found], far[found])
        points[rows[found]] += shares[:, None] * (ends - starts)[found]
        rows, near = rows[~found], near[~found]
    return points


@dataclass(frozen=True)
class LevelGeometry(GeometryModel):
    """A vertex's offset from its patch takes it to the level."""

    level_set: LevelSet

    @property
    def projection(self) -> Any:
        return self.level_set.function

    def snap(self, work: WorkingMesh, vertices: Array, least: float, moved: Array) -> None:
        device, geometry, count = work.device, self.on(work), len(vertices)
        targets = device.empty((count, work.space), np.float64)
        device.run(find_targets, count, vertices, work.tables, geometry, True, targets)
        targets = device.borrow(
            onto_level(
                self.level_set, device.fetch(targets), work.device.fetch(ways_out(work, self.input, vertices))
            )
        )
        device.run(
            _mark_harmless, count, vertices, work.tables, targets, marks := device.empty(count, np.uint8)
        )
        near = [gather(device, table, select(device, marks)) for table in (vertices, targets)]
        device.run(approach, len(near[0]), near[0], work.tables, geometry, near[1], 0.0, moved)
        least = max(least, shape_at(LEVEL_FLOOR, work.dimension))
        device.run(approach, count, vertices, work.tables, geometry, targets, least, moved)

    def count_off_level(self, work: WorkingMesh, vertices: Array) -> int:
        """Of these vertices of the interface, those with no change of sign close by."""
        points, ways = (
            work.device.fetch(gather(work.device, work.points, vertices)),
            work.device.fetch(ways_out(work, self.input, vertices)),
        )
        probes = (points + way * OFF_LEVEL * ways for way in (-1, 0, 1))
        signs = sum(np.sign(self.level_set.at(each, finite=False)) for each in probes)
        return int(np.count_nonzero(~(np.abs(signs) < 3) & ways.any(axis=1)))


def on_level(geometry: GeometryModel, level_set: LevelSet) -> LevelGeometry:
    return LevelGeometry(geometry.binding, geometry.patches, geometry.options, level_set)
