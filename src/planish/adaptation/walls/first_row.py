"""Bring the first cells of a boundary layer to the height that the metric gives them.

Unit edges leave those heights scattered by a quarter. A flow solver's y+ and its wall friction would scatter
with them, and it is the highest cell that decides whether a wall is resolved.
"""

import math

from planish.adaptation.state import Adaptation
from planish.adaptation.walls.stepping import take_steps
from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, dot, scale, take
from planish.domain.working import FIXED, Tables
from planish.metric.boundary_layer import CELL_HEIGHT, MADE
from planish.numerics.ellipsoids import greatest
from planish.numerics.simplex import determinant_gradient, spokes_to
from planish.numerics.tensors import squared_length, trace
from planish.numerics.vectors import unit
from planish.topology.elements import is_cell
from planish.topology.stars import count_at, others_at, star

ACROSS = 0.95  # of a tensor's trace that lies across the wall, in a layer: cells of about 4:1 or thinner
RATES = 0.03, 0.9  # of the size across a layer with the distance from its wall: growths of 1.03 to 2
NEAR_ENOUGH = 0.01  # of a height
SWEEPS = 3  # a move that a neighbour is in the way of may succeed once that has moved


@device_function
def _rise_over(mesh: Tables, vertex: int, facet: Row, unit_height: float) -> tuple[float, Row]:
    """The share by which a cell on a facet must rise, infinite if it is in no layer; and its height."""
    spokes = spokes_to(mesh.points[vertex], take(mesh.points, facet))
    normal, at_wall = unit(determinant_gradient(spokes)), 0.0
    height = -dot(normal, spokes[0])
    for corner in facet:
        tensor = mesh.metric[corner][:-1]
        if squared_length(tensor, normal) < ACROSS * trace(tensor):
            return math.inf, normal
        at_wall += squared_length(tensor, normal) ** -0.5 / len(facet)
    rate = (squared_length(mesh.metric[vertex][:-1], normal) ** -0.5 - at_wall) / abs(height)
    if not RATES[0] < rate < RATES[1]:
        return math.inf, normal
    return unit_height * at_wall / (1.0 - 0.5 * unit_height * rate) / abs(height) - 1.0, scale(normal, height)


@kernel
def _plan(vertex: int, mesh: Tables, unit_height: float, ways: Table, listed: Table) -> None:
    """The highest of the first cells that a vertex is the apex of decides."""
    rise, point = math.inf, mesh.points[vertex]
    for place in star(mesh.stars, vertex):
        rest = others_at(mesh.stars, place)
        on_wall = is_cell(rest) and FIXED < greatest(take(mesh.classification, rest)) < len(point)
        if on_wall and count_at(mesh.stars, rest, len(rest)):
            own, up = _rise_over(mesh, vertex, rest, unit_height)
            if own < rise:
                rise, ways[vertex] = own, scale(up, own)
    listed[vertex] = NEAR_ENOUGH < abs(rise) < math.inf


def level_first_row(run: Adaptation) -> None:
    work, height = run.work, CELL_HEIGHT[run.work.dimension] * MADE[run.work.dimension]
    if work.metric is None or work.dimension < work.space:
        return
    for _ in range(SWEEPS):
        if not take_steps(run, _plan, height):
            return
