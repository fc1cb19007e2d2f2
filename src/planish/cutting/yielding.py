"""Let the interface give way to poor cells, as far as the values leave its place in doubt.

Noise makes wedges and necks that no cell fits. The level of smooth values never gives way.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from planish.adaptation.cavity.elements import COLOURS
from planish.adaptation.stages import repair
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import TO_SMOOTH, focus
from planish.compute import Table, device_function, kernel, select
from planish.compute.primitives import Row, add, add_scaled, scale, sub, take, widen
from planish.cutting.projection import along_boundary, ways_out
from planish.cutting.tuning import DESPERATE, ROUGH, YIELD_OVER_SAG, YIELD_ROUNDS, YIELD_STEPS
from planish.domain.attributes import VERTICES, Attribute
from planish.domain.invariants import FIRST_POINTS
from planish.domain.scoring import cells_below
from planish.domain.working import FIXED, PARENTS, Tables, WorkingMesh, metric_at, worst_shape_at
from planish.geometry.checks import UPRIGHT, folds
from planish.geometry.curvature import greatest_sag
from planish.geometry.model import GeometryModel
from planish.geometry.projection import Geometry, patch_of
from planish.memory import Array
from planish.numerics.simplex import determinant_gradient, shape_at, spokes_to
from planish.numerics.vectors import norm, unit
from planish.smoothing.visit import MOVE
from planish.topology.colouring import colour, group_by_colour
from planish.topology.elements import ABSENT, is_cell
from planish.topology.orbits import is_periodic
from planish.topology.stars import element_at, others_at, row_at, star

PINCHED = Attribute("fixed by the interface alone", VERTICES, np.uint8, 0)


@kernel
def _mark_pinched(vertex: int, before: Table, classification: Table, pinched: Table) -> None:
    pinched[vertex] = classification[vertex] == FIXED and before[vertex] != FIXED


def note_pinches(work: WorkingMesh, before: Array) -> None:
    """`before` is the classification without the interface."""
    work.add(PINCHED)
    work.device.run(_mark_pinched, len(before), before, work.classification, work[PINCHED])


@device_function
def _doubt_at(mesh: Tables, geometry: Geometry, leeways: Table, vertex: int) -> tuple[float, float]:
    """The greatest sag and leeway of the patches there."""
    sag, leeway = 0.0, 0.0
    for place in star(mesh.stars, vertex):
        patch = patch_of(geometry, element_at(mesh.stars, place))
        if not is_cell(row_at(mesh.stars, place)) and geometry.ranks[patch] and leeways[patch]:
            leeway = max(leeway, leeways[patch])
            sag = max(sag, greatest_sag(geometry.control_points[patch]))
    return sag, leeway


@kernel
def _excuse(i: int, vertices: Table, mesh: Tables, geometry: Geometry, leeways: Table) -> None:
    vertex = widen(vertices[i])
    geometry.pending[vertex] = norm(geometry.offsets[vertex]) >= _doubt_at(mesh, geometry, leeways, vertex)[1]


def excuse_pending(run: Adaptation, leeways: Array) -> None:
    """Vertices that have not reached their patches, but are within the leeway, are near enough."""
    work, geometry = run.work, run.problem.geometry
    vertices = geometry.pending(work)
    work.device.run(_excuse, len(vertices), vertices, work.tables, geometry.on(work), leeways)


@device_function
def _search(mesh: Tables, geometry: Geometry, vertex: int, way: Row, limit: float, moved: Table) -> None:
    """Forward and back, for a better worst cell at an offset below the limit."""
    start, offset, metric = mesh.points[vertex], geometry.offsets[vertex], metric_at(mesh.metric, vertex)
    best, worst = start, worst_shape_at(mesh, vertex, start, metric)
    for trial in range(2 * YIELD_STEPS):
        point = add_scaled(best, way, (0.5 - trial % 2) / (1 << trial // 2))
        if norm(add(offset, sub(point, start))) < limit:
            shape = worst_shape_at(mesh, vertex, point, metric)
            if shape > worst and not folds(mesh, vertex, point, UPRIGHT):
                best, worst, moved[vertex] = point, shape, MOVE
    mesh.points[vertex], geometry.offsets[vertex] = best, add(offset, sub(best, start))


@kernel
def _give_way(
    i: int, vertices: Table, mesh: Tables, geometry: Geometry, leeways: Table, ways: Table, moved: Table
) -> None:
    vertex = widen(vertices[i])
    if mesh.classification[vertex] != FIXED and not is_periodic(mesh.periodic, vertex):
        sag, leeway = _doubt_at(mesh, geometry, leeways, vertex)
        _search(mesh, geometry, vertex, ways[i], min(YIELD_OVER_SAG * sag, leeway), moved)


class Freedom(NamedTuple):
    leeways: Table
    pinched: Table
    shapes: Table
    parents: Table
    cell_count: int  # of the input


@kernel
def _break_free(
    i: int, vertices: Table, mesh: Tables, geometry: Geometry, freedom: Freedom, moved: Table
) -> None:
    """Along the height and the edges of the vertex's worst cell, as far as its whole leeway."""
    vertex, worst = widen(vertices[i]), widen(ABSENT)
    leeway = _doubt_at(mesh, geometry, freedom.leeways, vertex)[1]
    free = mesh.classification[vertex] != FIXED or freedom.pinched[vertex]
    if not (leeway and free) or is_periodic(mesh.periodic, vertex):
        return
    least = math.inf
    for place in star(mesh.stars, vertex):
        if freedom.shapes[element_at(mesh.stars, place)] < least:
            worst, least = place, freedom.shapes[element_at(mesh.stars, place)]
    spokes = spokes_to(mesh.points[vertex], take(mesh.points, others_at(mesh.stars, worst)))
    for way in (determinant_gradient(spokes),) + spokes:  # noqa: RUF005
        along = along_boundary(mesh, freedom.parents, freedom.cell_count, vertex, unit(way))
        _search(mesh, geometry, vertex, scale(along, leeway), leeway, moved)


def _yield_round(run: Adaptation, leeways: Array, desperate: bool) -> None:
    """At the vertices on the smoother's work list."""
    work, device, geometry = run.work, run.work.device, run.problem.geometry
    vertices, moved = (
        select(device, work[TO_SMOOTH][: work.vertex_count]),
        device.zeros(work.vertex_count, np.uint8),
    )
    colour(work.topology, work.periodic, vertices, work[COLOURS])
    for group in group_by_colour(device, work.periodic, vertices, work[COLOURS]):
        arguments = len(group), group, work.tables, geometry.on(work)
        if desperate:
            freedom = Freedom(leeways, work[PINCHED], run.shapes, work[PARENTS], run.problem.input.cell_count)
            device.run(_break_free, *arguments, freedom, moved)
        else:
            device.run(_give_way, *arguments, leeways, ways_out(work, run.problem.input, group), moved)
    work.attributes.pop(FIRST_POINTS, None)  # pinches are fixed for all else
    run.assess(moved=moved)


def lenient(geometry: GeometryModel) -> GeometryModel:
    """With no limit on how facets turn and tilt. The tolerances remain."""
    assert geometry.patches
    return dataclasses.replace(geometry, patches=geometry.patches._replace(turn=math.inf, tilt=math.inf))


def repair_roughly(run: Adaptation, leeways: Array | None) -> None:
    """`leeways` says how far each patch may give way."""
    problem = run.problem
    run.problem = dataclasses.replace(problem, geometry=lenient(problem.geometry))
    for quality in (ROUGH,) if leeways is None else (ROUGH, DESPERATE):
        poor = shape_at(quality, run.work.dimension)
        for _ in range(YIELD_ROUNDS if leeways is not None else 1):
            if not len(cells := cells_below(run.work, run.shapes, poor)):
                break
            if leeways is not None:
                focus(run.work, cells)
                _yield_round(run, leeways, quality == DESPERATE)
            run.rounds += repair(run, poor, unit_lengths=False)
    run.problem = problem
