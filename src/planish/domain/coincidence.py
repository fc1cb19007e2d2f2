"""Find vertices that lie on one another, as at a crack, on contact faces or between unmerged parts.

Only boundary vertices can coincide, and those are few enough to be sorted on the host.
"""

import numpy as np

from planish.compute import Table, kernel, select
from planish.compute.primitives import atomic_max, widen
from planish.compute.rows import gather
from planish.domain.input import InputMesh
from planish.domain.materials import vertex_parts
from planish.mesh.pairing import SKEW
from planish.numerics.vectors import EPSILON
from planish.topology.elements import ABSENT, is_cell
from planish.topology.stars import Stars, first_at_edge, others_at, star

SAME_PLACE = 1e-12  # of the mesh's extent, beside the rounding of the coordinates
REACH = 2  # places in the sorted order, as an unrelated vertex may fall between two that coincide


@kernel
def hold_pairs(i: int, pairs: Table, stars: Stars, reason: int, reasons: Table) -> None:
    """Hold a pair, and the neighbours that they share: a crack's front, or an axis. An edge is no pair."""
    (vertex, mate), corners = widen(pairs[i]), len(stars.elements[0])
    if first_at_edge(stars, vertex, mate, 2, corners) != ABSENT:
        return
    atomic_max(reasons, vertex, reason)
    atomic_max(reasons, mate, reason)
    for place in star(stars, vertex):
        rest = others_at(stars, place)
        for other in rest:
            beside = other != ABSENT and not is_cell(rest)
            if beside and first_at_edge(stars, other, mate, 2, corners - 1) != ABSENT:
                atomic_max(reasons, other, reason)


def _pairs_at_one_place(points: np.ndarray, tolerance: float) -> np.ndarray:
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


def coincident_pairs(input_mesh: InputMesh) -> np.ndarray:
    device, box = input_mesh.device, input_mesh.box
    vertices = select(device, input_mesh.facets_at())
    tolerance = SAME_PLACE * np.ptp(box, axis=0).max() + 4 * EPSILON * np.abs(box).max()
    pairs = _pairs_at_one_place(device.fetch(gather(device, input_mesh.points, vertices)), tolerance)
    if not len(pairs):
        return pairs
    pairs, parts = device.fetch(vertices)[pairs], vertex_parts(input_mesh.mesh)
    return pairs if parts is None else pairs[parts[pairs[:, 0]] == parts[pairs[:, 1]]]
