"""A node set as the cells or boundary facets that it covers, which the verbs know how to keep."""

import math
from typing import NamedTuple

import numpy as np

from planish.io.abaqus.sides import SIDES
from planish.io.ragged import same_vertices
from planish.mesh.members import Index, ascending

_CREASE = math.cos(math.radians(30))  # facets that bend by more are taken for different faces of a body


class Cover(NamedTuple):
    cells: np.ndarray
    facets: np.ndarray
    ends: np.ndarray  # of a line of facets between triangles
    loose: np.ndarray  # nodes that lie on neither


def _unshared(rows: np.ndarray) -> np.ndarray:
    firsts, which = same_vertices(rows)
    return rows[firsts[np.bincount(which) == 1]]


def covers(sets: list[np.ndarray], points: np.ndarray, cells: np.ndarray, kind: str) -> list[Cover]:
    """Each set is looked at among the cells that it touches."""
    corners, inside, found = Index(cells), np.zeros(len(points), bool), []
    for nodes in sets:
        near = np.empty(0, np.int32)
        if len(nodes) >= len(SIDES[kind][0]):
            near = ascending([corners.places(nodes) // cells.shape[1]], len(cells))
        inside[nodes] = True
        found.append(_cover(nodes, inside, points, cells, near, kind))
        inside[nodes] = False
    return found


def _ears(facets: np.ndarray, covered: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Triangles in the corner of a face, which have their nodes in a set only as two faces beside them do."""
    which = same_vertices(facets[:, SIDES["triangle"]].reshape(-1, 2))[1]
    order = np.argsort(which, kind="stable")
    shared = np.flatnonzero(np.diff(which[order]) == 0)
    a, b = order[shared] // 3, order[shared + 1] // 3
    normals = np.cross(
        points[facets[:, 1]] - points[facets[:, 0]], points[facets[:, 2]] - points[facets[:, 0]]
    )
    areas = np.linalg.norm(normals, axis=1)
    smooth = (normals[a] * normals[b]).sum(axis=1) > _CREASE * areas[a] * areas[b]

    def counted(edges: np.ndarray) -> np.ndarray:
        return np.bincount(np.concatenate([a[edges], b[edges]]), minlength=len(facets))

    return (counted(~smooth & covered[a] & covered[b]) == 2) & (
        counted(smooth & (covered[a] ^ covered[b])) == 1
    )


def _cover(
    nodes: np.ndarray, inside: np.ndarray, points: np.ndarray, cells: np.ndarray, near: np.ndarray, kind: str
) -> Cover:
    sides, rows = np.array(SIDES[kind]), cells[near]
    hits = inside[rows].sum(axis=1, dtype=np.int8)
    whole = hits == cells.shape[1]
    loose = nodes[~np.isin(nodes, rows[whole])]
    region = Cover(near[whole], sides[:0].astype(np.int32), nodes[:0], loose)
    if whole.sum() == len(cells) or (whole.any() and not len(loose)):
        return region
    least = 2 if kind == "tetra" else sides.shape[1]  # ears are told by their neighbours
    facets = rows[hits >= least][:, sides].reshape(-1, sides.shape[1])
    facets = _unshared(facets[inside[facets].sum(axis=1) >= least])
    if kind == "tetra":
        covered = inside[facets].all(axis=1)
        facets = facets[covered & ~_ears(facets, covered, points)]
    ends = _unshared(facets[:, :2].reshape(-1, 1)).ravel() if kind.startswith("triangle") else nodes[:0]
    face = Cover(near[:0], facets, ends, np.setdiff1d(nodes, facets))
    # A face may hold all nodes of a cell in a corner by chance, and a region has faces.
    return region if len(region.loose) < len(face.loose) else face
