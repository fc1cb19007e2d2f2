"""A node set as the cells, boundary facets or edges that it covers, which the verbs know how to keep."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from planish.io.abaqus.sides import SIDES, Facets, by_kind, side_kind
from planish.io.ragged import same_vertices
from planish.mesh.blocks import MID_EDGES, Block, dimension_of, joined
from planish.mesh.members import Index, ascending

_CREASE = math.cos(math.radians(30))  # facets that bend by more are taken for different faces of a body
_SHORTEST_LINE = 4  # nodes; three neighbours may be the points of a support
_NONE = np.empty(0, np.int32)


class Cover(NamedTuple):
    cells: list[np.ndarray]  # rows of each block
    facets: Facets
    ends: np.ndarray  # of its lines
    loose: np.ndarray  # nodes that lie on neither


def _unshared(rows: np.ndarray) -> np.ndarray:
    firsts, which = same_vertices(rows)
    return rows[firsts[np.bincount(which) == 1]]


def facet_cover(facets: Facets, block_count: int, loose: np.ndarray = _NONE) -> Cover:
    ends = joined([_NONE, *(rows[:, :2].ravel() for kind, rows in facets.items() if kind.startswith("line"))])
    return Cover([_NONE] * block_count, facets, _unshared(ends[:, None]).ravel(), loose)


def covers(sets: list[np.ndarray], points: np.ndarray, blocks: Sequence[Block]) -> list[Cover]:
    """Each set is looked at among the cells that it touches."""
    indices, inside, found = [Index(block.vertices) for block in blocks], np.zeros(len(points), bool), []
    for nodes in sets:
        if len(nodes) == len(points) and len(ascending((b.vertices for b in blocks), len(points))) == len(
            points
        ):
            found.append(Cover([np.arange(len(block.vertices)) for block in blocks], {}, _NONE, _NONE))
            continue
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


def with_ends(nodes: np.ndarray, cells: Sequence[Block]) -> np.ndarray:
    """With the ends of the edges of those that are mid-side nodes, as a node follows them."""
    for block in cells:
        if block.kind in ("triangle6", "tetra10") and len(nodes):
            cell, edge = np.nonzero(np.isin(block.vertices[:, dimension_of(block) + 1 :], nodes))
            nodes = np.union1d(nodes, block.vertices[cell[:, None], MID_EDGES[edge]])
    return nodes


def between(
    sets: list[np.ndarray], union: np.ndarray, points: np.ndarray, blocks: Sequence[Block]
) -> np.ndarray:
    """The nodes of the cells or facets that the union covers, and that are in none of the sets alone."""
    (cover,), inside, found = covers([union], points, blocks), np.zeros(len(points), bool), [_NONE]
    cells = (block.vertices[rows] for block, rows in zip(blocks, cover.cells, strict=True))
    for rows in (*cells, *cover.facets.values()):
        index, whole = Index(rows[:, 0]), np.zeros(len(rows), bool)
        for nodes in sets:
            inside[nodes], near = True, index.places(nodes)
            whole[near] |= inside[rows[near]].all(axis=1)
            inside[nodes] = False
        found.append(rows[~whole].ravel())
    return np.unique(joined(found))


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
    return by_kind(facets.items())


def _edges_with_nodes(inside: np.ndarray, loose: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Of second-order tetrahedra: those that a set runs along, as their loose mid-side nodes show."""
    cell, edge = np.nonzero(np.isin(cells[:, 4:], loose))
    rows = cells[cell[:, None], np.column_stack([MID_EDGES[edge], 4 + edge])]
    rows = rows[inside[rows].all(axis=1)]
    return rows[same_vertices(rows)[0]]


def _chain(inside: np.ndarray, points: np.ndarray, cells: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """The edges of tetrahedra in a set, if they form lines. Those turn a corner round each of `triangles`."""
    sides = triangles[:, SIDES["triangle"]]
    lengths = np.linalg.norm(points[sides[..., 0]] - points[sides[..., 1]], axis=2)
    chords, rows = sides[np.arange(len(sides)), lengths.argmax(axis=1)], cells[:, MID_EDGES].reshape(-1, 2)
    rows = np.concatenate([chords, rows[inside[rows].all(axis=1)]])
    firsts = same_vertices(rows)[0]
    rows = rows[firsts[firsts >= len(chords)]]
    joins = np.unique(rows, return_counts=True)[1]
    long_enough = len(rows) and _SHORTEST_LINE * len(rows) >= (_SHORTEST_LINE - 1) * len(joins)
    return rows if long_enough and joins.max() == 2 else rows[:0]


def _with_lines(
    facets: Facets, nodes: np.ndarray, inside: np.ndarray, points: np.ndarray, cells: Sequence[Block]
) -> Facets:
    for block in cells if len(loose := _without(nodes, facets)) else ():
        if block.kind == "tetra10":
            return facets | by_kind([("line3", _edges_with_nodes(inside, loose, block.vertices))])
        if block.kind == "tetra":
            chain = _chain(inside, points, block.vertices, facets.get("triangle", block.vertices[:0, :3]))
            if not len(_without(nodes, {"line": chain})):
                return {"line": chain}
    return facets


def _without(nodes: np.ndarray, facets: Facets) -> np.ndarray:
    return np.setdiff1d(nodes, joined([_NONE, *(rows.ravel() for rows in facets.values())]))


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
    facets = _with_lines(_facets(inside, points, touched), nodes, inside, points, touched)
    loose = _without(nodes, facets)
    # A face may hold all nodes of a cell in a corner by chance, and a region has faces.
    if len(region.loose) < len(loose):
        return region
    return facet_cover(facets, len(blocks), loose)
