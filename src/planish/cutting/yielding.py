"""Let the interface give way to poor cells, as far as the values leave its place in doubt.

Noise makes wedges and necks that no cell fits. The level of smooth values never gives way.
"""

import dataclasses
import math

import numpy as np

from planish.adaptation.cavity.elements import COLOURS
from planish.adaptation.stages import repair
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import TO_SMOOTH, focus
from planish.compute import Table, kernel, select
from planish.compute.primitives import add, add_scaled, sub, widen
from planish.cutting.projection import ways_out
from planish.cutting.tuning import ROUGH, YIELD_OVER_SAG, YIELD_ROUNDS, YIELD_STEPS
from planish.domain.scoring import cells_below
from planish.domain.working import FIXED, Tables, metric_at, worst_shape_at
from planish.geometry.checks import UPRIGHT, folds
from planish.geometry.curvature import greatest_sag
from planish.geometry.model import GeometryModel
from planish.geometry.projection import Geometry, patch_of
from planish.memory import Array
from planish.numerics.simplex import shape_at
from planish.numerics.vectors import norm
from planish.smoothing.visit import MOVE
from planish.topology.colouring import colour, group_by_colour
from planish.topology.elements import is_cell
from planish.topology.orbits import is_periodic
from planish.topology.stars import element_at, row_at, star


@kernel
def _give_way(
    i: int, vertices: Table, mesh: Tables, geometry: Geometry, leeways: Table, ways: Table, moved: Table
) -> None:
    vertex, sag, leeway = widen(vertices[i]), 0.0, 0.0
    if mesh.classification[vertex] == FIXED or is_periodic(mesh.periodic, vertex):
        return
    for place in star(mesh.stars, vertex):
        patch = patch_of(geometry, element_at(mesh.stars, place))
        if not is_cell(row_at(mesh.stars, place)) and geometry.ranks[patch] and leeways[patch]:
            leeway = max(leeway, leeways[patch])
            sag = max(sag, greatest_sag(geometry.control_points[patch]))
    start, offset, metric = mesh.points[vertex], geometry.offsets[vertex], metric_at(mesh.metric, vertex)
    best, worst = start, worst_shape_at(mesh, vertex, start, metric)
    for trial in range(2 * YIELD_STEPS):
        point = add_scaled(best, ways[i], (0.5 - trial % 2) / (1 << trial // 2))
        if norm(add(offset, sub(point, start))) < min(YIELD_OVER_SAG * sag, leeway):
            shape = worst_shape_at(mesh, vertex, point, metric)
            if shape > worst and not folds(mesh, vertex, point, UPRIGHT):
                best, worst, moved[vertex] = point, shape, MOVE
    mesh.points[vertex], geometry.offsets[vertex] = best, add(offset, sub(best, start))


def _yield_round(run: Adaptation, leeways: Array) -> None:
    """At the vertices on the smoother's work list."""
    work, device, geometry = run.work, run.work.device, run.problem.geometry
    vertices, moved = (
        select(device, work[TO_SMOOTH][: work.vertex_count]),
        device.zeros(work.vertex_count, np.uint8),
    )
    colour(work.topology, work.periodic, vertices, work[COLOURS])
    for group in group_by_colour(device, work.periodic, vertices, work[COLOURS]):
        ways = ways_out(work, run.problem.input, group)
        device.run(_give_way, len(group), group, work.tables, geometry.on(work), leeways, ways, moved)
    run.assess(moved=moved)


def lenient(geometry: GeometryModel) -> GeometryModel:
    """With no limit on how facets turn and tilt. The tolerances remain."""
    assert geometry.patches
    return dataclasses.replace(geometry, patches=geometry.patches._replace(turn=math.inf, tilt=math.inf))


def repair_roughly(run: Adaptation, leeways: Array | None) -> None:
    """`leeways` says how far each patch may give way."""
    problem, poor = run.problem, shape_at(ROUGH, run.work.dimension)
    run.problem = dataclasses.replace(problem, geometry=lenient(problem.geometry))
    for _ in range(YIELD_ROUNDS if leeways is not None else 1):
        if not len(cells := cells_below(run.work, run.shapes, poor)):
            break
        if leeways is not None:
            focus(run.work, cells)
            _yield_round(run, leeways)
        run.rounds += repair(run, poor, unit_lengths=False)
    run.problem = problem
