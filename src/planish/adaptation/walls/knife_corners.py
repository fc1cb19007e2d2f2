"""Make the fan of cells at a trailing edge in 2D symmetric about the wedge.

A solver that keeps its unknowns at vertices takes the wall's normal there from the sum of the two facets'. On
a thin wedge that sum turns far with the least difference in their lengths, and the flow leaves as from a
flap. The other edges of the fan deflect it too, as it is their dissipation that imposes the Kutta condition.
"""

import math

from planish.adaptation.moves import smooth_listed
from planish.adaptation.rules import polishing_rules
from planish.adaptation.state import Adaptation
from planish.adaptation.walls.stepping import take_steps
from planish.adaptation.work_lists import TO_SMOOTH
from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add, add_scaled, contains, dot, scale, sub, widen
from planish.domain.working import FIXED, Tables
from planish.metric.multiscale.knife_edges import is_knife
from planish.numerics.vectors import norm, perpendicular, unit
from planish.topology.elements import ABSENT, is_cell
from planish.topology.location import Background
from planish.topology.stars import others_at, star

NEAR_ENOUGH = 1e-3  # of a spoke's length
SWEEPS = 10  # each halves what is left for a vertex whose partner cannot move


@device_function
def _lips(mesh: Tables, corner: int) -> tuple[int, int]:
    """The two neighbours of a corner that are in only one of its cells."""
    first = second = widen(ABSENT)
    for place in star(mesh.stars, corner):
        rest = others_at(mesh.stars, place)
        for other in rest:
            cells = 0
            for again in star(mesh.stars, corner):
                cells += is_cell(others_at(mesh.stars, again)) and contains(
                    others_at(mesh.stars, again), other
                )
            if is_cell(rest) and cells == 1:
                first, second = widen(other), first
    return first, second


@device_function
def _bearing(mesh: Tables, corner: int, vertex: int, axis: Row) -> float:
    spoke = sub(mesh.points[vertex], mesh.points[corner])
    return math.atan2(dot(spoke, perpendicular(axis, axis)), dot(spoke, axis))


@device_function
def _rank(mesh: Tables, corner: int, vertex: int, axis: Row, lips: Row) -> int:
    """The place of an inner spoke in the fan, in steps that count from its middle to either side."""
    rank, bearing = 0, _bearing(mesh, corner, vertex, axis)
    for place in star(mesh.stars, corner):
        rest = others_at(mesh.stars, place)
        for other in rest:
            if is_cell(rest) and other != vertex and not contains(lips, other):
                rank += 1 if _bearing(mesh, corner, widen(other), axis) < bearing else -1
    return rank


@device_function
def _partner(mesh: Tables, corner: int, vertex: int, axis: Row, lips: Row) -> int:
    """The end of the spoke that has the same place on the other side. The middle one is its own partner."""
    if contains(lips, vertex):
        return lips[0] + lips[1] - vertex
    rank = _rank(mesh, corner, vertex, axis, lips)
    for place in star(mesh.stars, corner):
        rest = others_at(mesh.stars, place)
        for other in rest:
            is_inner = is_cell(rest) and not contains(lips, other)
            if is_inner and _rank(mesh, corner, widen(other), axis, lips) == -rank:
                return widen(other)
    return vertex


@device_function
def _knife_beside(mesh: Tables, vertex: int) -> int:
    for place in star(mesh.stars, vertex):
        for other in others_at(mesh.stars, place):
            is_corner = other != ABSENT and mesh.classification[other] == FIXED
            if is_corner and is_knife(Background(mesh.points, mesh.stars), widen(other), widen(other)):
                return widen(other)
    return ABSENT


@kernel
def _plan(vertex: int, mesh: Tables, near_enough: float, ways: Table, listed: Table) -> None:
    """A vertex goes half way to the mirror image of its partner, which does the same."""
    listed[vertex] = 0
    corner = ABSENT if mesh.classification[vertex] == FIXED else _knife_beside(mesh, vertex)
    if corner == ABSENT:
        return
    lips, tip = _lips(mesh, corner), mesh.points[corner]
    axis = unit(add(unit(sub(tip, mesh.points[lips[0]])), unit(sub(tip, mesh.points[lips[1]]))))
    own, other = (
        sub(mesh.points[vertex], tip),
        sub(mesh.points[_partner(mesh, corner, vertex, axis, lips)], tip),
    )
    gap = sub(add_scaled(scale(other, -1.0), axis, 2.0 * dot(other, axis)), own)
    listed[vertex], ways[vertex] = norm(gap) > near_enough * norm(own), scale(gap, 0.5)


@kernel
def _list_next_ring(vertex: int, mesh: Tables, listed: Table) -> None:
    for place in star(mesh.stars, vertex) if _knife_beside(mesh, vertex) != ABSENT else range(0):
        for other in others_at(mesh.stars, place):
            if other != ABSENT and _knife_beside(mesh, widen(other)) == ABSENT:
                listed[other] = 1


def even_knife_corners(run: Adaptation) -> None:
    """The next ring of vertices is smoothed between the steps, to make room for them."""
    work = run.work
    for _ in range(SWEEPS if work.metric is not None and work.space == 2 else 0):
        if not take_steps(run, _plan, NEAR_ENOUGH):
            return
        work[TO_SMOOTH].fill(0)
        work.device.run(_list_next_ring, work.vertex_count, work.tables, work[TO_SMOOTH])
        smooth_listed(run, polishing_rules(work.dimension, run.worst(), unit_lengths=True).smooth)
