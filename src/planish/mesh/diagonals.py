"""A diagonal for each quad of a volume mesh, such that every cell can be cut into positive tetrahedra.

The usual rule, to start each diagonal at the lowest vertex, crosses those of a hexahedron's floor and roof.
That folds the cell where a layer is thinner than its quads are warped. So opposite edges are first given one
direction, after Agelek et al., "On orienting edges of unstructured two- and three-dimensional meshes", 2017.
Each diagonal starts where two edges do, which gives Kuhn's six tetrahedra, each with an edge across the
layer. A local search then turns diagonals where that is not enough.
"""

from collections.abc import Sequence
from functools import cache
from itertools import combinations, product

import numpy as np

from planish.mesh.blocks import Block, edge_keys, keys_of_edges
from planish.mesh.periodicity import ABSENT, both_ways, components, find_motions
from planish.mesh.solids import QUADS, Cuts, are_collapsed, best_cuts, volumes_of

PATIENCE = 60  # rounds without a gain. In that many, a hexahedron tries most pairs of its six quads


def _quad_keys(quads: np.ndarray) -> np.ndarray:
    """A quad is known by the diagonal through its lowest vertex."""
    return np.minimum(edge_keys(quads[:, 0], quads[:, 2]), edge_keys(quads[:, 1], quads[:, 3]))


def _merge_images(points: np.ndarray, quads: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The quads, with the vertices of one periodic image in place of those of the others."""
    vertices, local = np.unique(pairs, return_inverse=True)
    paired = np.flatnonzero(np.isin(quads, vertices).all(axis=1))
    if not len(paired):
        return quads
    rows, local = np.searchsorted(vertices, quads[paired]), local.reshape(pairs.shape)
    maps = [motion.images for motion in both_ways(find_motions(points[vertices], rows, local))]
    if not maps:  # a scaling or a reflection
        maps = list(np.full((2, len(vertices)), ABSENT))
        maps[0][local[:, 1]], maps[1][local[:, 0]] = local.T
    changed = True
    while changed:
        changed = False
        for images in maps:
            moved = images[rows]
            lower = (moved != ABSENT).all(axis=1) & (_quad_keys(moved) < _quad_keys(rows))
            rows[lower], changed = moved[lower], changed or bool(lower.any())
    merged = quads.copy()
    merged[paired] = vertices[rows]
    return merged


@cache
def _shared_edges(kind: str) -> list[tuple[int, int, int, int]]:
    """Two quads of a cell, each with the corner at which it starts along their common edge."""
    return [
        (a, i, b, j)
        for (a, first), (b, second) in combinations(enumerate(QUADS[kind]), 2)
        for i, j in product(range(4), repeat=2)
        if (first[i], first[(i + 1) % 4]) == (second[(j + 1) % 4], second[j])
    ]


class Diagonals:
    """A *slot* is a quad as one cell or one listed facet has it; a *face* is what its slots share.

    Attributes:
        crossed: for each face, whether its diagonal avoids its lowest vertex.
        slots: for each block of cells, those of each cell. The listed facets have the last ones.
    """

    def __init__(
        self,
        points: np.ndarray,
        solids: Sequence[Block],
        listed: np.ndarray,
        tetrahedra: np.ndarray,
        pairs: np.ndarray | None,
    ) -> None:
        self.points, self.solids = points, solids
        self.volumes = [volumes_of(points, block.kind, block.vertices) for block in solids]
        own = [block.vertices[:, QUADS[block.kind]] for block in solids]
        given = np.concatenate([*(rows.reshape(-1, 4) for rows in own), listed])
        starts = np.cumsum([0, *(rows.size // 4 for rows in own)])
        self.slots = [
            np.arange(start, stop).reshape(rows.shape[:2])
            for rows, start, stop in zip(own, starts, starts[1:], strict=False)
        ]
        self.listed = np.arange(starts[-1], len(given))
        self.firsts = np.cumsum([0, *map(len, own)])  # the cells of all blocks are numbered in one run
        quads = given if pairs is None else _merge_images(points, given, pairs)
        keys = np.where(are_collapsed(quads), -1 - np.arange(len(quads)), _quad_keys(quads))
        distinct, self.faces = np.unique(keys, return_inverse=True)
        self.lowest = quads.argmin(axis=1).astype(np.int8)
        self.crossed = self._along_parallel_edges(quads, len(distinct))
        self.free = np.ones(len(distinct), bool)
        self._follow(given, tetrahedra)

    def _along_parallel_edges(self, quads: np.ndarray, count: int) -> np.ndarray:
        """A face has two axes, from its lowest vertex, and an axis two senses: four nodes of a graph."""
        slots = np.arange(len(quads))
        mirrored = quads[slots, (self.lowest + 1) % 4] > quads[slots, self.lowest - 1]

        def node(slots: np.ndarray, corner: int) -> np.ndarray:
            step = (corner - self.lowest[slots]) % 4
            return 4 * self.faces[slots] + 2 * (step & 1 ^ mirrored[slots]) + (step >> 1)

        links = [np.empty((2, 0), np.int32)]
        for block, own in zip(self.solids, self.slots, strict=True):
            for a, i, b, j in _shared_edges(block.kind):
                links.append(np.stack([node(own[:, a], i), node(own[:, b], j) ^ 1], dtype=np.int32))
        first, second = np.concatenate(links, axis=1)
        labels = components(4 * count, np.r_[first, first ^ 1], np.r_[second, second ^ 1]).reshape(-1, 2, 2)
        against = labels[:, :, 0] > labels[:, :, 1]
        return against[:, 0] != against[:, 1]

    def _follow(self, quads: np.ndarray, tetrahedra: np.ndarray) -> None:
        """A quad that two tetrahedra lie on has its diagonal already."""
        on_quad = np.zeros(len(self.points), bool)
        on_quad[quads] = True
        near = tetrahedra[on_quad[tetrahedra].sum(axis=1) >= 3]
        edges = keys_of_edges(near)
        for bit in (0, 1) if len(near) else ():
            slots = np.flatnonzero(np.isin(edge_keys(quads[:, bit], quads[:, bit + 2]), edges))
            faces = self.faces[slots]
            self.crossed[faces], self.free[faces] = self.lowest[slots] & 1 ^ bit, False

    def bits(self, slots: np.ndarray) -> np.ndarray:
        return self.lowest[slots] & 1 ^ self.crossed[self.faces[slots]]

    def patterns(self, block: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        bits = self.bits(self.slots[block][rows])
        return bits @ (1 << np.arange(bits.shape[1]))

    def _cuts(self, block: int, rows: np.ndarray | slice = slice(None)) -> Cuts:
        kind, vertices, *_ = self.solids[block]
        return best_cuts(
            self.points, kind, vertices[rows], self.volumes[block][rows], self.patterns(block, rows)
        )

    def _costs(self, cells: np.ndarray) -> np.ndarray:
        costs, blocks = np.zeros(len(cells), int), np.searchsorted(self.firsts, cells, "right") - 1
        for block in np.unique(blocks):
            costs[blocks == block] = self._cuts(block, cells[blocks == block] - self.firsts[block]).costs
        return costs

    def _search(self, costs: np.ndarray) -> None:
        """Each cell with a cost turns one diagonal, which stays so unless its two cells lose by it."""
        widths = np.repeat([len(QUADS[block.kind]) for block in self.solids], np.diff(self.firsts))
        owners, starts = np.repeat(np.arange(len(widths)), widths), np.cumsum(widths) - widths
        beside = np.zeros((2, len(self.crossed)), int)  # on the boundary, the one cell twice
        beside[0] = len(widths)
        np.minimum.at(beside[0], self.faces[: len(owners)], owners)
        np.maximum.at(beside[1], self.faces[: len(owners)], owners)
        random, claims = np.random.default_rng(0), np.zeros(len(widths), int)
        costly, idle = np.flatnonzero(costs), 0
        while len(costly) and idle < PATIENCE:
            faces = np.unique(self.faces[starts[costly] + random.integers(widths[costly])])
            faces = random.permutation(faces[self.free[faces]])
            claims[beside[:, faces].T] = faces[:, None]
            faces = faces[(claims[beside[:, faces]] == faces).all(axis=0)]
            cells = beside[:, faces]
            self.crossed[faces] ^= True
            new = self._costs(cells.ravel()).reshape(cells.shape)
            gains = (costs[cells] - new).sum(axis=0)
            self.crossed[faces[gains < 0]] ^= True
            costs[cells[:, gains >= 0]] = new[:, gains >= 0]
            costly = np.union1d(costly, cells)
            costly, idle = costly[costs[costly] > 0], 0 if (gains > 0).any() else idle + 1

    def settle(self) -> list[Cuts]:
        """The cuts of each block, after the search."""
        cuts = [self._cuts(block) for block in range(len(self.solids))]
        if not any(each.costs.any() for each in cuts):
            return cuts
        self._search(np.concatenate([each.costs for each in cuts]))
        return [self._cuts(block) for block in range(len(self.solids))]
