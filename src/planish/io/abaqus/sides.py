"""The numbered sides of elements, and the facets that they are."""

import re
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from planish.io.ragged import same_vertices
from planish.io.source import signed_sizes
from planish.mesh.blocks import KINDS, Block, joined

# The nodes of sides S1, S2, ... of each kind of cell, facing outwards.
SIDES = {
    "triangle": [[0, 1], [1, 2], [2, 0]],
    "triangle6": [[0, 1, 3], [1, 2, 4], [2, 0, 5]],
    "tetra": [[0, 2, 1], [0, 1, 3], [1, 2, 3], [2, 0, 3]],
    "tetra10": [[0, 2, 1, 6, 5, 4], [0, 1, 3, 4, 8, 7], [1, 2, 3, 5, 9, 8], [2, 0, 3, 6, 7, 9]],
    "quad": [[0, 1], [1, 2], [2, 3], [3, 0]],
    "pyramid": [[0, 3, 2, 1], [0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4]],
    "wedge": [[0, 2, 1], [3, 4, 5], [0, 1, 4, 3], [1, 2, 5, 4], [2, 0, 3, 5]],
    "hexahedron": [[0, 3, 2, 1], [4, 5, 6, 7], [0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7]],
    "quad8": [[0, 1, 4], [1, 2, 5], [2, 3, 6], [3, 0, 7]],
    "wedge15": [
        *([0, 2, 1, 8, 7, 6], [3, 4, 5, 9, 10, 11], [0, 1, 4, 3, 6, 13, 9, 12]),
        *([1, 2, 5, 4, 7, 14, 10, 13], [2, 0, 3, 5, 8, 12, 11, 14]),
    ],
    "hexahedron20": [
        *([0, 3, 2, 1, 11, 10, 9, 8], [4, 5, 6, 7, 12, 13, 14, 15], [0, 1, 5, 4, 8, 17, 12, 16]),
        *([1, 2, 6, 5, 9, 18, 13, 17], [2, 3, 7, 6, 10, 19, 14, 18], [3, 0, 4, 7, 11, 16, 15, 19]),
    ],
}
_SIDE_KINDS = {
    **{(2, 2): "line", (2, 3): "line3", (3, 3): "triangle"},
    **{(3, 4): "quad", (3, 6): "triangle6", (3, 8): "quad8"},
}
_MIRRORED = {
    **{"triangle": [0, 2, 1], "triangle6": [0, 2, 1, 5, 4, 3]},
    **{"tetra": [0, 2, 1, 3], "tetra10": [0, 2, 1, 3, 6, 5, 4, 7, 9, 8]},
}
_CORNER_COUNTS = {"line": 2, "triangle": 3, "quad": 4}
_LABEL = re.compile(r"([A-Z]+)([1-6])((?:[A-Z]\w*)?)")  # S2, P1, F3NU, TRVEC4
_FIRST_SHELL_EDGE = 3  # CalculiX counts a shell's bottom and top first


Facets = dict[str, np.ndarray]  # rows by their kind


class Label(NamedTuple):
    """How a side is named: the text round its number, and the number of the first side."""

    before: str
    first: int
    after: str

    def of(self, side: int) -> str:
        return f"{self.before}{self.first + side}{self.after}"


SURFACE_LABEL = Label("S", 1, "")


def parsed_label(field: str, keyword: str, shells: bool) -> tuple[Label | None, int]:
    """The label and the side, counted from 0. There is none for a whole element, or for a shell's face."""
    if not (found := _LABEL.fullmatch(field)):
        return None, 0
    first = _FIRST_SHELL_EDGE if shells and not field.startswith("E") else 1
    if int(found[2]) < first or (first > 1 and keyword in ("DLOAD", "DSLOAD")):
        return None, 0
    return Label(found[1], first, found[3]), int(found[2]) - first


def side_kind(kind: str, side: list[int]) -> str:
    return _SIDE_KINDS[KINDS[kind].dimension, len(side)]


def by_kind(pieces: Iterable[tuple[str, np.ndarray]]) -> Facets:
    found: dict[str, list[np.ndarray]] = {}
    for kind, rows in pieces:
        if len(rows):
            found.setdefault(kind, []).append(rows)
    return {kind: joined(own) for kind, own in found.items()}


def _shape(kind: str) -> str:
    return kind.rstrip("0123456789")


def corners_of(facets: Block) -> np.ndarray:
    return facets.vertices[:, : _CORNER_COUNTS[_shape(facets.kind)]]


def handedness(corners: np.ndarray) -> np.ndarray:
    """A flag that is equal for two facets with the same corners if they face the same way."""
    if corners.shape[1] == 4:
        rows, least = np.arange(len(corners)), corners.argmin(axis=1)
        return corners[rows, least - 1] > corners[rows, least - 3]
    inversions = [corners[:, a] > corners[:, b] for a, b in combinations(range(corners.shape[1]), 2)]
    return np.logical_xor.reduce(inversions)


def upright(cells: Block, points: np.ndarray) -> Block:
    """Solid or plane simplices, turned to positive Jacobians. A tangle stays, for the solver to refuse."""
    top = KINDS[cells.kind].dimension
    if cells.kind not in _MIRRORED or np.ptp(points[:, top:], axis=0).any():
        return cells
    with np.errstate(all="ignore"):
        negative = signed_sizes(points[:, :top], cells.vertices[:, : top + 1])[:, 0] < 0
    if not negative.any():
        return cells
    vertices = np.where(negative[:, None], cells.vertices[:, _MIRRORED[cells.kind]], cells.vertices)
    sides = vertices[:, SIDES[_shape(cells.kind)]].reshape(-1, top)
    overlapping = np.bincount(2 * same_vertices(sides)[1].astype(np.int64) + handedness(sides)).max() > 1
    return cells if overlapping else cells._replace(vertices=vertices)


def sides_at(facets: np.ndarray, cells: Sequence[Block], ids: Sequence[np.ndarray], count: int) -> np.ndarray:
    """For each facet, the id and the side of the cell behind it and of that before it: (n, 2, 2).

    A facet with one cell has it twice, and one with none has the id 0. The mesh has `count` vertices.
    """
    touched = np.zeros(count, bool)
    touched[facets] = True
    rows, owners = [facets], [np.empty((0, 2), np.int64)]
    for block, numbers in zip(cells, ids, strict=True):
        marks = touched[block.vertices]
        for side, corners in enumerate(SIDES[_shape(block.kind)]):
            if len(corners) == facets.shape[1]:
                near = np.flatnonzero(marks[:, corners].all(axis=1))
                rows.append(block.vertices[near[:, None], corners])
                owners.append(np.column_stack([numbers[near], np.full(len(near), side)]))
    found, split = np.concatenate(rows), len(facets)
    (firsts, which), facing = same_vertices(found), handedness(found).astype(np.intp)
    table = np.zeros((len(firsts), 2, 2), np.int64)
    table[which[split:], 1 - facing[split:]] = np.concatenate(owners)
    table[which[split:], facing[split:]] = np.concatenate(owners)
    return table[which[:split, None], np.column_stack([facing[:split], 1 - facing[:split]])]
