"""Find the vertices of sound boundary layers, which are held when no metric is given.

Along a curved boundary a thin cell is turned against its neighbour by many times its own thickness, so no
tensor at a vertex fits both, and any pass that trusts the tensors thickens the layer. A layer that was
extruded is known by its columns of short edges, which noise breaks up; and one that is too curved for its
tensors, by cells that fill little of the unit cell.
"""

import math

import numpy as np

from planish.compute import Table, device_function, kernel, select
from planish.compute.primitives import Row, dot, sub, take
from planish.domain.input import InputMesh
from planish.memory import Array
from planish.metric.prediction import UNIT_CELL
from planish.numerics.ellipsoids import greatest, least
from planish.numerics.simplex import measure, size, spokes_to
from planish.numerics.spectral import eigen
from planish.numerics.vectors import norm
from planish.topology.elements import ABSENT, is_cell
from planish.topology.location import Background
from planish.topology.stars import others_at, star

MOST_UNEVEN = 10.0  # the ratio of the largest cell to the smallest, in a star with nothing to repair
LEAST_FILL = 0.6  # of the unit cell, by the mean cell of a star that its tensor describes
FAR_TOO_THIN = 0.25  # a fill below which its tensor could not guide a repair, however uneven the star is
MOST_GROWTH = 2.5  # from one edge of a column to the next
STRAIGHT = 0.98  # the cosine between those edges
TALLEST = 1.5  # the edge at the foot of a column, over the least size of the tensor there


@device_function
def two_shortest(mesh: Background, vertex: int) -> tuple[int, int]:
    """The nearest two neighbours, the nearest first."""
    first, second, near, far = ABSENT, ABSENT, math.inf, math.inf
    for place in star(mesh.stars, vertex):
        for other in others_at(mesh.stars, place):
            if other != ABSENT and other != first and other != second:
                length = norm(sub(mesh.points[other], mesh.points[vertex]))
                if length < near:
                    first, second, near, far = other, first, length, near
                elif length < far:
                    second, far = other, length
    return first, second


@device_function
def is_column(a: Row, b: Row) -> bool:
    """Of a vertex's shortest edge and its next."""
    return norm(b) < MOST_GROWTH * norm(a) and -dot(a, b) > STRAIGHT * norm(a) * norm(b)


@device_function
def _survey(mesh: Background, vertex: int, metric: Row) -> tuple[float, float, bool]:
    """The least cell over the greatest, their mean size in the metric, and whether there is a facet."""
    smallest, largest, total, cells, on_boundary = math.inf, 0.0, 0.0, 0, False
    for place in star(mesh.stars, vertex):
        rest = others_at(mesh.stars, place)
        on_boundary |= not is_cell(rest)
        if is_cell(rest):
            spokes = spokes_to(mesh.points[vertex], take(mesh.points, rest))
            smallest, largest = min(smallest, size(spokes)), max(largest, size(spokes))
            total, cells = total + measure(spokes, metric), cells + 1
    return smallest / largest if largest else 0.0, total / max(cells, 1), on_boundary


@device_function
def is_far_too_thin(mesh: Background, vertex: int, metric: Row, unit: float) -> bool:
    """Whether the cells of a vertex are that for its tensor, and none is inverted."""
    evenness, mean_size, _ = _survey(mesh, vertex, metric)
    return evenness > 0.0 and mean_size < FAR_TOO_THIN * unit


@kernel
def _mark(vertex: int, mesh: Background, rows: Table, unit: float, flags: Table) -> None:
    values, _ = eigen(rows[vertex][:-1])
    if least(values) == greatest(values):
        return
    evenness, mean_size, on_boundary = _survey(mesh, vertex, rows[vertex])
    if not MOST_UNEVEN * evenness > 1.0:
        if is_far_too_thin(mesh, vertex, rows[vertex], unit):
            flags[vertex] = 1
        return
    first, second = two_shortest(mesh, vertex)
    a, b = sub(mesh.points[first], mesh.points[vertex]), sub(mesh.points[second], mesh.points[vertex])
    upright = dot(a, a) * greatest(values) < TALLEST * TALLEST
    at_foot = on_boundary and upright and norm(b) >= MOST_GROWTH * norm(a)
    if (is_column(a, b) and upright) or at_foot or mean_size < LEAST_FILL * unit:
        # The first cell keeps its height even where the next one is of any size.
        flags[vertex] = flags[first if at_foot else vertex] = 1


def layer_vertices(input_mesh: InputMesh, rows: Array) -> Array:
    """Given the rows of `deliberate_stretching`."""
    device, flags = input_mesh.device, input_mesh.device.zeros(input_mesh.vertex_count, np.uint8)
    device.run(_mark, len(flags), input_mesh.background, rows, UNIT_CELL[input_mesh.dimension + 1], flags)
    return select(device, flags)
