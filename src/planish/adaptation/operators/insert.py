"""Mend a bad cell that nothing else does by splitting one of its edges, with the new vertex placed well."""

import math
from typing import NamedTuple

from planish.adaptation.cavity.elements import NEW_VERTEX, Ledger, Plans, in_cavity, search_span
from planish.adaptation.cavity.measures import VALID
from planish.adaptation.cavity.selection import gain_of_mending, make_key
from planish.adaptation.operators.split import middle, survey_ring
from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add_scaled, dot, filled, pick, scale, sub, take, widen
from planish.domain.working import Tables, WorkMesh, cell_metric, corner_metric
from planish.metric.field import Probes, Sizing, new_probes
from planish.numerics.simplex import regular_determinant, shape, spokes_to
from planish.numerics.tensors import add_outer, diagonal, solve, squared_length
from planish.smoothing.newton import add_curvature, distortion_terms
from planish.topology.elements import ABSENT, MOST_ELEMENTS, element_of, is_cell, others
from planish.topology.stars import star

STEPS = 12
POWER = 4.0


class InsertRule(NamedTuple):
    poor: float  # only cells below this shape are mended
    gain: float  # the factor by which the worst shape of the ring must rise
    on_walls: int = 1  # not where they are curved, as the new vertex would then be moved onto them


@device_function
def _model(mesh: Tables, vertex: int, other: int, point: Row) -> tuple[float, float, Row, Row]:
    """The children's worst shape, the sum of their distortions to the POWER, and its derivatives."""
    worst, cost, gradient, curvature = 1.0, 0.0, filled(point, 0.0), diagonal(point, 0.0)
    for place in search_span(mesh.stars, vertex, other):
        element, row = in_cavity(mesh.stars, place, vertex, other)
        for corner in range(len(row) if element != ABSENT and is_cell(row) else 0):
            if (pick(row, corner) == vertex) | (pick(row, corner) == other):
                spokes = spokes_to(
                    point, take(mesh.points, others(mesh.stars.elements, 4 * element + corner))
                )
                metric = cell_metric(mesh.metric, row)
                volume, rise, squares, lengthening = distortion_terms(spokes, metric)
                cell_shape = volume / regular_determinant(spokes, squares)
                swell, stretch = scale(rise, 1.0 / volume), scale(lengthening, 1.0 / squares)
                slope = add_scaled(scale(stretch, 0.5 * len(point)), swell, -1.0)
                weight = 1.0 / ((cell_shape * cell_shape) * (cell_shape * cell_shape))
                worst, cost = min(worst, cell_shape), cost + weight
                gradient = add_scaled(gradient, slope, weight)
                curvature = add_curvature(curvature, spokes, metric, swell, stretch, 1.0 / squares, weight)
                curvature = add_outer(curvature, slope, POWER * weight)
    return worst, cost, gradient, curvature


@device_function
def _place(mesh: Tables, vertex: int, other: int, centre: Row, inside: bool) -> tuple[float, Row]:
    """The best point found and its worst child. On a wall the point stays on the edge."""
    best, edge = middle(mesh, vertex, other), sub(mesh.points[other], mesh.points[vertex])
    step, least, reached = scale(sub(centre, best), 0.5 * inside), math.inf, 0.0
    for _ in range(STEPS):
        point = add_scaled(best, step, 1.0)
        worst, cost, gradient, curvature = _model(mesh, vertex, other, point)
        if worst > 0.0 and cost < least:
            best, least, reached = point, cost, worst
            along = scale(edge, dot(edge, gradient) / squared_length(curvature, edge))
            step = solve(curvature, gradient) if inside else along
            step = scale(step, -1.0 / max(1.0 - POWER * dot(step, gradient) / cost, 0.25))
        else:
            step = scale(step, 0.3)
    return reached, best


@kernel
def propose_insert(i: int, mesh: Tables, ledger: Ledger, plans: Plans, rule: InsertRule) -> None:
    vertex = widen(plans.vertices[i])
    worst, member = rule.poor, ABSENT
    for place in star(mesh.stars, vertex):
        if ledger.shapes[element_of(widen(mesh.stars.members[place]))] < worst:
            member = widen(mesh.stars.members[place])
            worst = ledger.shapes[element_of(member)]
    plans.keys[i], bar = 0, max(rule.gain * worst, VALID)
    if member == ABSENT:
        return
    for other in others(mesh.stars.elements, member):
        before, centre, inside = survey_ring(mesh, ledger, vertex, other)
        if other > vertex and before > -math.inf and (inside or rule.on_walls):
            after, point = _place(mesh, vertex, other, centre, inside)
            if after > bar:
                bar, plans.points[i], plans.targets[i] = after, point, (other, NEW_VERTEX)
                plans.keys[i] = make_key(gain_of_mending(worst) + gain_of_mending(1.0 - after), vertex)


@kernel
def _prepare_probes(i: int, plans: Plans, homes: Table, probes: Probes) -> None:
    probes.live[i], probes.homes[i] = plans.keys[i] != 0, homes[plans.vertices[i]]


@kernel
def _confirm(i: int, mesh: Tables, ledger: Ledger, plans: Plans, metric: Table) -> None:
    if not plans.keys[i]:
        return
    vertex, other = widen(plans.vertices[i]), widen(plans.targets[i][0])
    before = after = 1.0
    for place in search_span(mesh.stars, vertex, other):
        element, row = in_cavity(mesh.stars, place, vertex, other)
        for corner in range(len(row) if element != ABSENT and is_cell(row) else 0):
            if (pick(row, corner) == vertex) | (pick(row, corner) == other):
                rest = others(mesh.stars.elements, 4 * element + corner)
                own = corner_metric(mesh.metric, MOST_ELEMENTS, metric[i], rest)
                after = min(after, shape(spokes_to(plans.points[i], take(mesh.points, rest)), own))
                before = min(before, ledger.shapes[element])
    if after <= before:
        plans.keys[i] = 0


def confirm_insertions(work: WorkMesh, sizing: Sizing, ledger: Ledger, plans: Plans) -> None:
    """Drop the plans that are no gain once the metric at their new vertex is known."""
    device, count = work.device, len(plans.keys)
    probes = new_probes(work, count)._replace(points=plans.points)
    device.run(_prepare_probes, count, plans, work.homes, probes)
    sizing.sample(probes, count)
    device.run(_confirm, count, work.tables, ledger, plans, probes.metric)
