"""Cut second-order quads and solids: as their corners, and then with a node on each edge of the pieces."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from planish.mesh.blocks import KINDS, MID_EDGES, PARTS, Block, edge_keys, first_order, keys_of_edges
from planish.mesh.order import corner_block, with_order

_QUAD, _TOP = "01 12 23 30", "45 56 67 74"
# The ends of the edges that a kind's nodes lie on, in their order; then the quads, each with a node or not.
_EDGES = {
    "quad": _QUAD,
    "pyramid": f"{_QUAD} 04 14 24 34",
    "wedge": "01 12 20 34 45 53 03 14 25",
    "hexahedron": f"{_QUAD} {_TOP} 04 15 26 37",
}
_FACES = {
    "quad": "0123",
    "pyramid": "0123",
    "wedge": "0143 1254 2035",
    "hexahedron": "0374 1265 0154 3267 0123 4567 01234567",  # the last is the whole cell
}
_DIAGONALS = {4: [(0, 2), (1, 3)], 8: [(0, 6), (1, 7), (2, 4), (3, 5)]}


def _numbers(words: str) -> list[list[int]]:
    return [list(map(int, word)) for word in words.split()]


def _edges(kind: str) -> list[list[int]]:
    plain = KINDS[first_order(kind)].size
    if KINDS[kind].size == plain:
        return []
    shape = first_order(kind)
    return _numbers(_EDGES[shape]) if shape in _EDGES else MID_EDGES[: KINDS[kind].size - plain].tolist()


def _diagonals(block: Block) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    """The keys of one diagonal of each element, the weights of its nodes at the middle, and the node there.

    That is the mean of the corners, and a half of what each edge of a quad bulges, or a quarter of a cube's.
    """
    edges, shape = _edges(block.kind), first_order(block.kind)
    first, size = KINDS[shape].size, KINDS[block.kind].size
    for centre, corners in enumerate(_numbers(_FACES.get(shape, "")) if edges else (), first + len(edges)):
        weights = np.zeros(size)
        weights[corners] = -1 / 4
        weights[[first + k for k, ends in enumerate(edges) if set(ends) <= set(corners)]] = 2 / len(corners)
        for a, b in _DIAGONALS[len(corners)]:
            keys = edge_keys(block.vertices[:, corners[a]], block.vertices[:, corners[b]])
            yield keys, weights, centre if centre < size else -1


def as_corners(mesh: Any) -> Any:
    """The mesh with all its nodes, of which the elements have only their corners."""
    blocks = tuple(map(corner_block, mesh.blocks))
    return dataclasses.replace(mesh, blocks=blocks, **dict.fromkeys(part[-1] for part in PARTS))


def with_nodes_of(blocks: Sequence[Block], pieces: Any) -> Any:
    """The `pieces` of these blocks get their mid-side nodes back, and one on each new edge."""
    mesh, count = with_order(pieces, 2), len(pieces.points)
    parts = [(getattr(mesh, part[0]), part[-1]) for part in PARTS if getattr(mesh, part[0]) is not None]
    keys = np.empty(len(mesh.points) - count, np.int64)  # of the new nodes, and so in rising order
    for corners, name in parts:
        keys[getattr(mesh, name) - count] = keys_of_edges(corners)

    def nodes_on(wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = np.searchsorted(keys, wanted) % len(keys)
        rows = np.flatnonzero(keys[places] == wanted)
        return rows, count + places[rows]

    new = np.arange(len(mesh.points), dtype=np.int32)
    smooth = [values for values in (mesh.points, *mesh.point_data.values()) if values.dtype.kind in "fc"]
    for block in blocks:
        for node, (a, b) in enumerate(_edges(block.kind), KINDS[first_order(block.kind)].size):
            rows, nodes = nodes_on(edge_keys(block.vertices[:, a], block.vertices[:, b]))
            new[nodes] = block.vertices[rows, node]
        for wanted, weights, centre in _diagonals(block):
            rows, nodes = nodes_on(wanted)
            if centre >= 0:
                new[nodes] = block.vertices[rows, centre]
            for values in smooth if centre < 0 else ():
                values[nodes] = sum(w * values[block.vertices[rows, k]] for k, w in enumerate(weights) if w)
    kept = new == np.arange(len(new))
    new = (np.cumsum(kept, dtype=np.int32) - 1)[new]
    changed: dict[str, Any] = {name: new[getattr(mesh, name)] for _, name in parts}
    if mesh.required is not None:
        changed["required"] = new[mesh.required[kept[mesh.required]]]
    if mesh.periodic is not None:
        more = new[mesh.periodic[len(pieces.periodic) :]]
        more = more[~np.isin(more, pieces.periodic).all(axis=1)]
        changed["periodic"] = np.concatenate([pieces.periodic, more])
    point_data = {name: values[kept] for name, values in mesh.point_data.items()}
    return dataclasses.replace(mesh, points=mesh.points[kept], point_data=point_data, **changed)
