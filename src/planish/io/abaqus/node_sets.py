"""A node set as the cells or boundary facets that it covers, which the verbs know how to keep."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from planish.io.abaqus.sides import SIDES, Facets, by_kind, side_kind
from planish.io.ragged import same_vertices
from planish.mesh.blocks import Block, joined
from planish.mesh.members import Index, ascending

_CREASE = math.cos(math.radians(30))  # facets that bend by more are taken for different faces of a body
_NONE = np.empty(0, np.int32)


class Cover(NamedTuple):
    cells: list[np.ndarray]  # rows of each block
    facets: Facets
    ends: np.ndarray  # of a line of facets
    loose: np.ndarray  # nodes that lie on neither


def _unshared(rows: np.ndarray) -> np.ndarray:
    firsts, which = same_vertices(rows)
    return rows[firsts[np.bincount(which) == 1]]


def covers(sets: list[np.ndarray], points: np.ndarray, blocks: Sequence[Block]) -> list[Cover]:
    """Each set is looked at among the cells that it touches."""
    indices, inside, found = [Index(block.vertices) for block in blocks], np.zeros(len(points), bool), []
    for nodes in sets:
        near = [
            ascending([index.places(nodes) // block.vertices.shape[1]], len(block.vertices))
            if len(nodes) > 1
            else _NONE
            for block, index in zip(blocks, indices, strict=True)
        ]
        inside[nodes] = True
        found.append(_cover(nodes, inside, points, blocks, near))
        inside[nodes] = False
    return found


def _ears(facets: np.ndarray, covered: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Triangles in the corner of a face, which have their nodes in a set only as two faces beside them do."""
    which = same_vertices(facets[:, SIDES["triangle"]].reshape(-1, 2))[1]
    order = np.argsort(which, kind="stable")
    shared = np.flatnonzero(np.diff(which[order]) == 0)
    a, b = order[shared] // 3, order[shared + 1] // 3
    with np.errstate(all="ignore"):  # a facet without a normal is smooth with none
        normals = np.cross(*(points[facets[:, corner]] - points[facets[:, 0]] for corner in (1, 2)))
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        smooth = (normals[a] * normals[b]).sum(axis=1) > _CREASE

    def counted(edges: np.ndarray) -> np.ndarray:
        return np.bincount(np.concatenate([a[edges], b[edges]]), minlength=len(facets))

    creases, openings = ~smooth & covered[a] & covered[b], smooth & (covered[a] ^ covered[b])
    return (counted(creases) == 2) & (counted(openings) == 1)


def _facets(inside: np.ndarray, points: np.ndarray, cells: Sequence[Block]) -> Facets:
    pieces = []
    for block in cells:
        marks = inside[block.vertices]
        for side in SIDES[block.kind]:
            kind = side_kind(block.kind, side)
            least = 2 if kind == "triangle" else len(side)  # ears are told by their neighbours
            pieces.append((kind, block.vertices[marks[:, side].sum(axis=1) >= least][:, side]))
    facets = {kind: _unshared(rows) for kind, rows in by_kind(pieces).items()}
    if (triangles := facets.get("triangle")) is not None:
        covered = inside[triangles].all(axis=1)
        facets["triangle"] = triangles[covered & ~_ears(triangles, covered, points)]
    return facets


def _cover(
    nodes: np.ndarray, inside: np.ndarray, points: np.ndarray, blocks: Sequence[Block], near: list[np.ndarray]
) -> Cover:
    touched = [Block(b.kind, b.vertices[rows], None, {}) for b, rows in zip(blocks, near, strict=True)]
    wholes = [inside[block.vertices].all(axis=1) for block in touched]
    within = joined([block.vertices[whole].ravel() for block, whole in zip(touched, wholes, strict=True)])
    cells = [rows[whole] for rows, whole in zip(near, wholes, strict=True)]
    region = Cover(cells, {}, _NONE, nodes[~np.isin(nodes, within)])
    if len(within) and (not len(region.loose) or len(within) == sum(b.vertices.size for b in blocks)):
        return region
    facets = _facets(inside, points, touched)
    lines = joined(
        [_NONE, *(rows[:, :2].ravel() for kind, rows in facets.items() if kind.startswith("line"))]
    )
    loose = np.setdiff1d(nodes, joined([_NONE, *(rows.ravel() for rows in facets.values())]))
    # A face may hold all nodes of a cell in a corner by chance, and a region has faces.
    if len(region.loose) < len(loose):
        return region
    return Cover([_NONE] * len(blocks), facets, _unshared(lines[:, None]).ravel(), loose)
