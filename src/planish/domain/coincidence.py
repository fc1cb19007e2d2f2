"""Hold vertices that lie on one another, as at a crack, on contact faces or between unmerged parts.

Only vertices of walls can coincide, and those are few enough to be sorted on the host.
"""

from typing import Any

import numpy as np

from planish.compute import Table, device_function, kernel, select
from planish.compute.primitives import atomic_max, contains, widen
from planish.compute.rows import as_type, gather
from planish.domain.constraints import KEEPS_WALLS, STAYS, Holds
from planish.domain.working import WorkMesh
from planish.numerics.vectors import EPSILON
from planish.topology.elements import ABSENT, element_of, is_cell, others
from planish.topology.stars import Stars, count_gains, smallest_star, star

SAME_PLACE = 1e-12  # of the mesh's extent, beside the rounding of the coordinates
SKEW = np.sqrt([0.2, 0.3, 0.5])  # a direction along which no two vertices of a grid are level
REACH = 2  # places in the sorted order, as an unrelated vertex may fall between two that coincide


@device_function
def _joined(stars: Stars, vertex: int, other: int, by_wall: bool) -> bool:
    for place in star(stars, smallest_star(stars, (vertex, other))):
        row = stars.elements[element_of(widen(stars.members[place]))]
        if contains(row, vertex) and contains(row, other) and not (by_wall and is_cell(row)):
            return True
    return False


@kernel
def _hold_twins(i: int, twins: Table, stars: Stars, level: int, held: Table) -> None:
    """The neighbours that twins share are a crack's front, or an axis. The ends of one edge are no twins."""
    vertex, twin = widen(twins[i])
    if _joined(stars, vertex, twin, False):
        return
    atomic_max(held, vertex, level)
    atomic_max(held, twin, level)
    for place in star(stars, vertex):
        rest = others(stars.elements, widen(stars.members[place]))
        for other in rest:
            if other != ABSENT and not is_cell(rest) and _joined(stars, other, twin, True):
                atomic_max(held, other, level)


def _twins(points: np.ndarray, tolerance: float) -> np.ndarray:
    """Pairs of rows of `points`, among which is each row that has another at its place."""
    heights = np.einsum("ij,j", points, SKEW[: points.shape[1]])
    if not (np.diff(np.sort(heights)) <= tolerance).any():
        return np.empty((0, 2), int)
    order = np.argsort(heights)
    heights, pairs = heights[order], []
    for step in range(1, REACH + 1):
        level = np.flatnonzero(heights[step:] - heights[:-step] <= tolerance)
        pairs.append(order[np.column_stack([level, level + step])])
    found = np.concatenate(pairs)
    return found[np.linalg.norm(points[found[:, 0]] - points[found[:, 1]], axis=1) <= tolerance]


def hold_coincident(work: WorkMesh, first_wall: int, box: np.ndarray, holds: Holds) -> None:
    """`box` holds the lowest and the highest coordinates."""
    device = work.device
    walls_at = device.zeros(work.vertex_count, np.int32)
    device.run(count_gains, work.element_count - first_wall, work.elements, first_wall, walls_at)
    vertices = select(device, walls_at)
    tolerance = SAME_PLACE * np.ptp(box, axis=0).max() + 4 * EPSILON * np.abs(box).max()
    if len(pairs := _twins(device.fetch(gather(device, work.points, vertices)), tolerance)):
        twins = device.borrow(device.fetch(vertices)[pairs])
        for held in (holds.vertices, holds.without_pairs):
            if held is not None:
                device.run(_hold_twins, len(twins), twins, work.stars, KEEPS_WALLS, held)


def hold_axes(work: WorkMesh, periodic: Any, holds: Holds) -> None:
    """A vertex on the axis of a periodic rotation coincides with its own image, and is often not listed."""
    if periodic is not None:
        pairs = as_type(work.device, periodic, np.int32)
        work.device.run(_hold_twins, len(pairs), pairs, work.stars, STAYS, holds.vertices)
