"""A node set as the cells or boundary facets that it covers, which the verbs know how to keep."""

from typing import NamedTuple

import numpy as np

from planish.io.ragged import same_vertices
from planish.mesh.members import Index, ascending

# The nodes of sides S1, S2, ... of each kind of cell, facing outwards.
SIDES = {
    "triangle": [[0, 1], [1, 2], [2, 0]],
    "triangle6": [[0, 1, 3], [1, 2, 4], [2, 0, 5]],
    "tetra": [[0, 2, 1], [0, 1, 3], [1, 2, 3], [2, 0, 3]],
    "tetra10": [[0, 2, 1, 6, 5, 4], [0, 1, 3, 4, 8, 7], [1, 2, 3, 5, 9, 8], [2, 0, 3, 6, 7, 9]],
}
SIDE_KINDS = {"triangle": "line", "triangle6": "line3", "tetra": "triangle", "tetra10": "triangle6"}


class Cover(NamedTuple):
    cells: np.ndarray
    facets: np.ndarray
    border: np.ndarray
    loose: np.ndarray  # nodes that lie on neither


def _unshared(rows: np.ndarray) -> np.ndarray:
    firsts, which = same_vertices(rows)
    return rows[firsts[np.bincount(which) == 1]]


def border_of(facets: np.ndarray, kind: str) -> np.ndarray:
    """The vertices on the border of a patch of sides of cells of `kind`."""
    if kind.startswith("tetra"):
        return np.unique(_unshared(facets[:, SIDES["triangle"]].reshape(-1, 2)))
    return np.unique(_unshared(facets[:, :2].reshape(-1, 1)))


def covers(sets: list[np.ndarray], cells: np.ndarray, kind: str, count: int) -> list[Cover]:
    """Each set is looked at among the cells that it touches."""
    corners, inside, found = Index(cells), np.zeros(count, bool), []
    for nodes in sets:
        near = np.empty(0, np.int32)
        if len(nodes) >= len(SIDES[kind][0]):
            near = ascending([corners.places(nodes) // cells.shape[1]], len(cells))
        inside[nodes] = True
        found.append(_cover(nodes, inside, cells, near, kind))
        inside[nodes] = False
    return found


def _cover(nodes: np.ndarray, inside: np.ndarray, cells: np.ndarray, near: np.ndarray, kind: str) -> Cover:
    sides, rows = np.array(SIDES[kind]), cells[near]
    hits = inside[rows].sum(axis=1, dtype=np.int8)
    whole = hits == cells.shape[1]
    loose = nodes[~np.isin(nodes, rows[whole])]
    # A boundary set may hold all nodes of a cell in a corner by chance; a region holds nothing else.
    if 0 < whole.sum() == len(cells) or (whole.any() and not len(loose)):
        touching = rows[~whole]
        return Cover(near[whole], sides[:0].astype(np.int32), np.unique(touching[inside[touching]]), loose)
    facets = rows[hits >= sides.shape[1]][:, sides].reshape(-1, sides.shape[1])
    facets = _unshared(facets[inside[facets].all(axis=1)])
    return Cover(near[:0], facets, border_of(facets, kind), np.setdiff1d(nodes, facets))
