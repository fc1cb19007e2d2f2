"""How near each vertex is to the walls that have a boundary layer."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, take
from planish.compute.rows import as_type, gather
from planish.geometry.distance import Walls, foot_on
from planish.geometry.model import GeometryModel
from planish.memory import Array
from planish.metric.boundary_layer import across_wall, wall_parts
from planish.numerics.ellipsoids import combine, greatest
from planish.numerics.spectral import eigen


class Nearness(NamedTuple):
    """For each vertex, of the nearest of some walls, of their sharp edges or of their corners."""

    heights: Table  # of the first cells there
    depths: Table  # its distance, in those heights
    across: Table  # the projector onto the directions that leave it


@kernel
def _find_nearest(
    vertex: int, points: Table, walls: Walls, rank: int, heights: Table, near: Nearness
) -> None:
    foot = foot_on(walls, points[vertex])
    near.heights[vertex] = height = greatest(take(heights, walls.search.rows[foot.place]))
    near.depths[vertex], near.across[vertex] = foot.distance / height, across_wall(rank, foot, points[vertex])


def nearness_to(model: GeometryModel, heights: np.ndarray, points: Array | None = None) -> Iterator[Nearness]:
    """To the elements that have a height, then to their sharp edges and to their corners.

    It is that of the input's vertices, unless other `points` are given.
    """
    mesh, device, count = model.input, model.input.device, model.input.vertex_count
    points = mesh.points if points is None else points
    chosen = np.flatnonzero(heights)
    rows = device.fetch(gather(device, mesh.elements, as_type(device, chosen, np.int32)))
    lowest = np.full(count + 1, math.inf)  # the last is for ABSENT
    np.minimum.at(lowest, rows, heights[chosen, None])
    at_vertices = device.borrow(lowest)
    for part in wall_parts(model, ((heights > 0.0).astype(np.uint8), np.zeros(count, np.uint8))):
        shapes = len(points), len(points), (len(points), mesh.space * (mesh.space + 1) // 2)
        near = Nearness(*(device.empty(shape, np.float64) for shape in shapes))
        device.run(_find_nearest, len(points), points, part.walls, part.rank, at_vertices, near)
        yield near


@device_function
def normal_of(near: Nearness, vertex: int) -> Row:
    """Of either sign, where the nearest is a wall."""
    values, axes = eigen(near.across[vertex])
    return combine(axes, values)
