"""From faces to the cells that they bound, and back."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from planish.errors import PlanishError
from planish.mesh.blocks import KINDS, Block, joined
from planish.mesh.solids import SIDES, volumes_of

ABSENT = -1  # in place of a triangle's fourth vertex, where there are quadrilaterals too
ONLY_FOUR_SHAPES = "planish takes tetrahedra, pyramids, prisms and hexahedra, but no other polyhedra"

_MIRRORED = {
    "tetra": [0, 2, 1, 3],
    "pyramid": [0, 3, 2, 1, 4],
    "wedge": [0, 2, 1, 3, 5, 4],
    "hexahedron": [0, 3, 2, 1, 4, 7, 6, 5],
}


class Faces(NamedTuple):
    """Each face points out of its owner. The first ones have a neighbour on their other side."""

    rows: np.ndarray
    owner: np.ndarray
    neighbour: np.ndarray

    @property
    def cell_count(self) -> int:
        return 1 + int(max(self.owner.max(), self.neighbour.max(initial=0)))


def are_quads(rows: np.ndarray) -> np.ndarray:
    return rows[:, 3] != ABSENT if rows.shape[1] == 4 else np.zeros(len(rows), bool)


def padded(rows: np.ndarray, width: int) -> np.ndarray:
    return rows if rows.shape[1] == width else np.pad(rows, ((0, 0), (0, 1)), constant_values=ABSENT)


def turned(rows: np.ndarray, which: np.ndarray | bool = True) -> np.ndarray:
    """Faces that point the other way, from the same first vertex."""
    if rows.shape[1] == 3:
        other = rows[:, [0, 2, 1]]
    else:
        other = np.where(are_quads(rows)[:, None], rows[:, [0, 3, 2, 1]], rows[:, [0, 2, 1, 3]])
    return np.where(np.reshape(which, (-1, 1)), other, rows)


def sense(rows: np.ndarray) -> np.ndarray:
    """A flag for each face that changes when it is turned, but not with its first vertex."""
    a, b, c = rows.T[:3]
    flags = (a < b) ^ (b < c) ^ (c < a)
    if len(places := np.flatnonzero(are_quads(rows))):
        lowest = rows[places].argmin(axis=1)
        flags[places] = rows[places, (lowest + 1) % 4] < rows[places, lowest - 1]
    return flags


def face_numbers(rows: np.ndarray) -> np.ndarray:
    """A number from 0 for each row, which is the same for those with the same vertices."""
    columns = list(rows.T)
    for last in range(len(columns) - 1, 0, -1):  # a sorting network: short rows are slow in `np.sort`
        for k in range(last):
            columns[k : k + 2] = np.minimum(*columns[k : k + 2]), np.maximum(*columns[k : k + 2])
    base = int(columns[-1].max()) + 2
    keys, room = columns[0].astype(np.int64) + 1, base
    for column in columns[1:]:
        if room * base >= 2**63:
            keys, room = np.unique(keys, return_inverse=True)[1], len(keys)
        keys, room = keys * base + (column + 1), room * base
    return np.unique(keys, return_inverse=True)[1]


def _sums(faces: Faces, values: np.ndarray, count: int) -> np.ndarray:
    """For each cell, the sum over its faces."""
    sums = np.zeros(count, values.dtype)
    np.add.at(sums, faces.owner, values)
    np.add.at(sums, faces.neighbour, values[: len(faces.neighbour)])
    return sums


def _bases(faces: Faces, eligible: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    """One of the eligible faces of each of these cells, turned inwards."""
    chosen, numbers = np.empty(count, np.int64), np.flatnonzero(eligible)
    inner = numbers[: np.searchsorted(numbers, len(faces.neighbour))]
    chosen[faces.neighbour[inner]], chosen[faces.owner[numbers]] = inner, numbers
    return turned(faces.rows.take(chosen[cells], axis=0), faces.owner[chosen[cells]] == cells)


def _tops(faces: Faces, bases: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    """The other end of the edge that leaves the base at each of its vertices."""
    places, tops = np.full(count, ABSENT), bases.copy()
    places[cells] = np.arange(len(cells))
    for side in (faces.owner, faces.neighbour):
        sides = np.flatnonzero((places[side] != ABSENT) & are_quads(faces.rows[: len(side)]))
        rows, own = faces.rows[sides], places[side[sides]]
        corners = np.full(rows.shape, ABSENT, np.int8)
        for corner in range(bases.shape[1]):
            corners[rows == bases[own, corner, None]] = corner
        for step in (1, -1):
            face, k = np.nonzero((corners != ABSENT) & (np.roll(corners, -step, axis=1) == ABSENT))
            tops[own[face], corners[face, k]] = rows[face, (k + step) % 4]
    return tops


def cells_of(faces: Faces, point_count: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each kind of cell that there is, with their vertices and their numbers."""
    count, quads = faces.cell_count, are_quads(faces.rows)
    triangle_counts, quad_counts = (_sums(faces, flags.astype(np.int32), count) for flags in (~quads, quads))
    # A product of random factors stands for a face's vertices, and the sum of those for a cell's faces.
    factors = np.append(np.random.default_rng(0).integers(2**63, size=point_count) | 1, 1)
    signatures = _sums(faces, _product([factors[column] for column in faces.rows.T]), count)
    totals = _sums(faces, np.where(quads, 0, sum(faces.rows.T[:3], np.int64(0))), count)
    known = np.zeros(count, bool)
    for kind, sides in SIDES.items():
        sizes, width = [len(side) for side in sides], len(sides[0])
        cells = np.flatnonzero((triangle_counts == sizes.count(3)) & (quad_counts == sizes.count(4)))
        if not len(cells):
            continue
        bases = _bases(faces, quads == (width == 4), cells, count)[:, :width]
        if KINDS[kind].size == width + 1:  # the triangles hold the apex so often, and each other vertex so
            apexes, others = (3, 3) if kind == "tetra" else (4, 2)
            rest = ((totals[cells] - others * sum(bases.T, np.int64(0))) // apexes).clip(0, point_count - 1)
        else:
            rest = _tops(faces, bases, cells, count)
        vertices = np.column_stack([bases, rest.astype(np.int32)])
        own = [factors[column] for column in vertices.T]
        known[cells] = sum(_product([own[k] for k in side]) for side in sides) == signatures[cells]
        yield kind, vertices, cells
    if len(odd := np.flatnonzero(~known)):
        found = f"{triangle_counts[odd[0]]} triangles and {quad_counts[odd[0]]} quadrilaterals"
        raise PlanishError(f"the {found} of cell {odd[0]} make no known shape; {ONLY_FOUR_SHAPES}")


def _product(columns: Sequence[np.ndarray]) -> np.ndarray:
    product = columns[0] * columns[1]
    for column in columns[2:]:
        product *= column
    return product


def sides_of(
    points: np.ndarray, blocks: Sequence[Block], numbers: Sequence[np.ndarray], width: int
) -> tuple[np.ndarray, np.ndarray]:
    """All faces of all cells, turned outwards; and for each, the number of its cell."""
    rows, cells = [], []
    for (kind, vertices, *_), own in zip(blocks, numbers, strict=True):
        if (inverted := volumes_of(points, kind, vertices) < 0).any():
            vertices = np.where(inverted[:, None], vertices[:, _MIRRORED[kind]], vertices)
        rows += [padded(vertices[:, side], width) for side in SIDES[kind]]
        cells += [own] * len(SIDES[kind])
    return joined(rows), joined(cells)
