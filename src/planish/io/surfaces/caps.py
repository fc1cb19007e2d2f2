"""Remove triangles whose three corners lie apart on one line.

Exporters use them to close T-junctions. Leaving one out would open a slit, so the triangles across its long
edge are split at its middle corner.
"""

import heapq
import itertools
import math
from collections import defaultdict

import numpy as np

from planish.io.surfaces.precision import DOUBLE_NOISE
from planish.io.surfaces.welding import lengths_of
from planish.mesh.blocks import with_z

SLENDER = 1e-5  # the height over the length beyond which a triangle has an area, however coarse the rounding

Edge = frozenset[int]


def are_flat(points: np.ndarray, triangles: np.ndarray, rounding: float) -> np.ndarray:
    """Whether the height of each is lost in `rounding`, or beside its own length."""
    a, b, c = (with_z(points).take(corners, axis=0) for corners in triangles.T)
    first, second = b - a, c - a
    length = np.maximum(lengths_of(first), lengths_of(second))
    return (
        lengths_of(np.cross(first, second))
        <= np.clip(rounding, DOUBLE_NOISE * length, SLENDER * length) * length
    )


def _edges(row: list[int]) -> list[Edge]:
    """Each is opposite the corner in its place."""
    return [frozenset(row[:k] + row[k + 1 :]) for k in range(3)]


class _Patch:
    """The triangles near the caps, by number. New ones are numbered on from the last of the mesh."""

    def __init__(self, points: np.ndarray, first_new: int) -> None:
        self.points, self.numbers = points, itertools.count(first_new)
        self.rows: dict[int, list[int]] = {}
        self.parents: dict[int, int] = {}
        self.at_edge: dict[Edge, set[int]] = defaultdict(set)

    def add(self, number: int, row: list[int], parent: int) -> None:
        self.rows[number], self.parents[number] = row, parent
        for edge in _edges(row):
            self.at_edge[edge].add(number)

    def remove(self, number: int) -> tuple[list[int], int]:
        for edge in _edges(self.rows[number]):
            self.at_edge[edge].remove(number)
        return self.rows.pop(number), self.parents.pop(number)

    def length(self, edge: Edge) -> float:
        return math.dist(*self.points[list(edge)])

    def turn(self, number: int) -> tuple[float, int, int]:
        """For a heap with the longest edge on top: that, the triangle, and the corner opposite the edge."""
        lengths = list(map(self.length, _edges(self.rows[number])))
        return -max(lengths), number, lengths.index(max(lengths))

    def split(self, edge: Edge, middle: int) -> list[int]:
        made = []
        for row, parent in map(self.remove, sorted(self.at_edge[edge])):
            for end in sorted(edge) if middle not in row else ():
                made.append(next(self.numbers))
                self.add(made[-1], [middle if vertex == end else vertex for vertex in row], parent)
        return made


def without_caps(
    points: np.ndarray, triangles: np.ndarray, held: np.ndarray, rounding: float
) -> tuple[np.ndarray, np.ndarray, int]:
    """The new triangles, the old one that each is part of, and how many caps are gone.

    `held` has the ends of the edges of other elements, which must stay.
    """
    if not len(caps := np.flatnonzero(are_flat(points, triangles, rounding))):
        return triangles, np.arange(len(triangles)), 0
    patch, near = _Patch(points, len(triangles)), np.isin(triangles, triangles[caps]).sum(axis=1) > 1
    for number in np.flatnonzero(near).tolist():
        patch.add(number, triangles[number].tolist(), number)
    kept = set(map(frozenset, held[np.isin(held, triangles[caps]).all(axis=1)].tolist()))
    waiting = sorted(map(patch.turn, caps.tolist()))
    while waiting:
        minus_length, cap, corner = heapq.heappop(waiting)
        if cap not in patch.rows:
            continue
        row = patch.rows[cap]
        edges = _edges(row)
        lost = edges if len(patch.at_edge[edges[corner]]) == 1 else [edges[corner]]
        is_needle = min(map(patch.length, edges)) <= rounding
        if is_needle or kept.intersection(lost):
            continue
        for new in patch.split(edges[corner], row[corner]):
            flat = are_flat(points[patch.rows[new]], np.array([[0, 1, 2]]), rounding)[0]
            if flat and patch.turn(new)[0] > minus_length:  # only shorter ones, so that this ends
                heapq.heappush(waiting, patch.turn(new))
    rows = np.concatenate([triangles[~near], np.array(list(patch.rows.values()), np.int32).reshape(-1, 3)])
    parents = np.r_[np.flatnonzero(~near), np.array(list(patch.parents.values()), int)]
    order = np.argsort(parents, kind="stable")
    return rows[order], parents[order], sum(cap not in patch.rows for cap in caps.tolist())
