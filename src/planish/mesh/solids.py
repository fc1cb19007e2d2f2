"""The tetrahedra of one pyramid, prism or hexahedron, once its quads have their diagonals.

They form a cone: an apex is joined to the triangles of all the sides that it is not on. A corner can be the
apex if the diagonals of its own sides pass through it, and the centre always can.

A pattern has a bit for each quad of a cell, which is set if the diagonal runs from its corner 1 to 3.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from planish.mesh.blocks import KINDS

# The faces of each kind of cell, turned outwards. The first is the base, whose vertices the cell lists first.
SIDES: dict[str, tuple[tuple[int, ...], ...]] = {
    "tetra": ((0, 2, 1), (0, 1, 3), (1, 2, 3), (2, 0, 3)),
    "pyramid": ((0, 3, 2, 1), (0, 1, 4), (1, 2, 4), (2, 3, 4), (3, 0, 4)),
    "wedge": ((0, 2, 1), (3, 4, 5), (0, 1, 4, 3), (1, 2, 5, 4), (2, 0, 3, 5)),
    "hexahedron": ((0, 3, 2, 1), (4, 5, 6, 7), (0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7)),
}
QUADS = {kind: [side for side in sides if len(side) == 4] for kind, sides in SIDES.items() if kind != "tetra"}
HALVES = np.array([[(0, 1, 2), (0, 2, 3)], [(0, 1, 3), (1, 2, 3)]])  # of a quad, by its bit

LEAST_SHARE = 1e-6  # of a cell's volume. A piece with less is flat but for the rounding of a file
CHUNK = 1 << 13  # cells at a time, so that their pieces stay in cache
# What a cut costs. One folded cell is worse than a new vertex in both cells at a quad.
FROM_CORNER, FROM_CENTRE, FOLDED = 0, 1, 3


class Cone(NamedTuple):
    """For each pattern, whether this apex suits it, and the corners of the tetrahedra."""

    suits: np.ndarray
    pieces: np.ndarray


class Cuts(NamedTuple):
    """For each cell. The apex after the last corner is the centre."""

    apexes: np.ndarray
    costs: np.ndarray


@cache
def cones(kind: str) -> list[Cone]:
    """That of each corner, and last that of the centre."""
    quads = np.array(QUADS[kind])
    bits = np.arange(1 << len(quads))[:, None] >> np.arange(len(quads)) & 1
    halves = quads[np.arange(len(quads))[:, None, None], HALVES[bits]]
    found = []
    for apex in range(KINDS[kind].size + 1):
        own = (quads == apex).any(axis=1)
        whole = np.array([side for side in SIDES[kind] if len(side) == 3 and apex not in side], int)
        parts = np.tile(whole.reshape(1, -1, 3), (len(bits), 1, 1)), halves[:, ~own].reshape(len(bits), -1, 3)
        pieces = np.insert(np.concatenate(parts, axis=1), 0, apex, axis=2).astype(np.int8)
        found.append(Cone((halves[:, own] == apex).any(axis=3).all(axis=(1, 2)), pieces))
    return found


def are_collapsed(rows: np.ndarray) -> np.ndarray:
    """Whether elements name a vertex twice, as where a file gives a prism as a hexahedron."""
    found = np.zeros(len(rows), bool)
    for first, second in zip(*np.triu_indices(rows.shape[1], 1), strict=True):
        found |= rows[:, first] == rows[:, second]
    return found


def _triple(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i", a, np.cross(b, c))


def volumes_of(points: np.ndarray, kind: str, vertices: np.ndarray) -> np.ndarray:
    """Six times the signed volumes, with each quadrilateral taken as the mean of its two triangulations."""
    x, y, z = ([axis[column] - axis[vertices[:, 0]] for column in vertices.T] for axis in points.T.copy())
    volumes = np.zeros(len(vertices))
    for side in SIDES[kind]:
        for k in range(4 if len(side) == 4 else 1):
            a, b, c = (side + side)[k : k + 3]
            if a and b and c:
                six = x[a] * (y[b] * z[c] - z[b] * y[c]) + y[a] * (z[b] * x[c] - x[b] * z[c])
                volumes += (six + z[a] * (x[b] * y[c] - y[b] * x[c])) / (len(side) - 2)
    return volumes


def best_cuts(
    points: np.ndarray, kind: str, rows: np.ndarray, volumes: np.ndarray, patterns: np.ndarray
) -> Cuts:
    """The first apex whose pieces are all turned as their cell is, or else the first that suits."""
    centre = KINDS[kind].size
    first_suited = np.argmax([cone.suits for cone in cones(kind)], axis=0)
    cuts = Cuts(first_suited[patterns], np.full(len(rows), FOLDED))
    for start in range(0, len(rows), CHUNK):
        chunk = slice(start, start + CHUNK)
        corners, vertices = points[rows[chunk]], np.insert(rows[chunk], centre, -1, axis=1)
        corners = np.concatenate([corners, corners.mean(axis=1, keepdims=True)], axis=1)
        for apex, cone in enumerate(cones(kind)):
            cells = np.flatnonzero(cone.suits[patterns[chunk]] & (cuts.costs[chunk] == FOLDED))
            if not len(cells):
                continue
            places = cone.pieces[patterns[start + cells]] + (centre + 1) * cells[:, None, None]
            tips, *bases = corners.reshape(-1, 3).take(np.moveaxis(places, 2, 0), axis=0)
            whole = volumes[start + cells, None]
            sound = _triple(*(base - tips for base in bases)) * np.sign(whole) > LEAST_SHARE * np.abs(whole)
            sound[~sound] = are_collapsed(vertices.take(places[~sound]))
            done = start + cells[sound.all(axis=1)]
            cuts.apexes[done], cuts.costs[done] = apex, FROM_CENTRE if apex == centre else FROM_CORNER
    return cuts
