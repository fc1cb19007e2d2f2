"""Meshes of quads, prisms, pyramids and hexahedra."""

import itertools

import numpy as np

from planish import Mesh
from planish.mesh.mesh import Block, Group, from_blocks
from planish.mesh.solids import SIDES

CUBE = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)])


def grid(shape):
    """The points of a unit square or cube, and the corners of its boxes."""
    size = len(shape)
    numbers = np.arange(np.prod(np.add(shape, 1))).reshape(np.add(shape, 1))
    origins = np.indices(shape).reshape(size, -1).T
    corners = origins[:, None] + CUBE[: 2**size, :size]
    return np.indices(numbers.shape).reshape(size, -1).T / shape, numbers[tuple(np.moveaxis(corners, 2, 0))]


def outer_sides(cells):
    """By number of corners, the sides that only one of the cells has."""
    found = {}
    for kind, rows in cells.items():
        for side in SIDES.get(kind) or list(itertools.pairwise([*range(rows.shape[1]), 0])):
            found.setdefault(len(side), []).append(rows[:, list(side)])
    for size, parts in found.items():
        rows = np.concatenate(parts)
        _, firsts, counts = np.unique(np.sort(rows), axis=0, return_index=True, return_counts=True)
        assert counts.max() <= 2
        found[size] = rows[firsts[counts == 1]]
    return found


def boxes(shape, mixed=False, seed=None):
    """Materials 1 and 2 meet at x = 1/2; x = 0 is "inlet", x = 1 "outlet", and the other sides "wall".

    A `mixed` cube has columns of hexahedra, of prisms and of pyramids. A `seed` shuffles vertices and cells.
    """
    points, rows = grid(shape)
    cells = {"quad" if len(shape) == 2 else "hexahedron": rows}
    if mixed:
        column = np.arange(len(rows)) // shape[2] % 3
        split = rows[column == 2]
        centres = np.repeat(len(points) + np.arange(len(split)), 6)
        points = np.vstack([points, points[split].mean(axis=1)])
        cells = {
            "hexahedron": rows[column == 0],
            "wedge": rows[column == 1][:, [[0, 1, 2, 4, 5, 6], [0, 2, 3, 4, 6, 7]]].reshape(-1, 6),
            "pyramid": np.c_[split[:, SIDES["hexahedron"]].reshape(-1, 4)[:, ::-1], centres],
        }
    if seed is not None:
        random = np.random.default_rng(seed)
        new = random.permutation(len(points))
        points = points[np.argsort(new)]
        cells = {kind: random.permutation(new[rows]) for kind, rows in cells.items()}
    blocks = []
    for kind, rows in cells.items():
        middles = points[rows, 0].mean(axis=1)
        blocks.append(Block(kind, rows, 1 + (middles > 0.5).astype(np.int32), {"middle": middles}))
    for size, rows in outer_sides(cells).items():
        tags = np.select([(points[rows, 0] == x).all(axis=1) for x in (0, 1)], [11, 12], 13).astype(np.int32)
        blocks.append(Block({2: "line", 3: "triangle", 4: "quad"}[size], rows, tags, {}))
    groups = [Group(name, len(shape) - 1, tag) for tag, name in enumerate(("inlet", "outlet", "wall"), 11)]
    return from_blocks(points, blocks, groups=groups, point_data={"x": points[:, 0].copy()})


def lone(kind, points, rows):
    """A mesh of one block."""
    none = np.empty((0, 3 if kind == "quad" else 4), int)
    return Mesh(points, none, blocks=[Block(kind, np.array(rows), None, {})])


def signed_sizes(mesh):
    size = mesh.cells.shape[1] - 1
    corners = mesh.points[mesh.cells, :size]
    return np.linalg.det(corners[:, 1:] - corners[:, :1]) / (2 if size == 2 else 6)


def assert_conforms(mesh):
    """Cells are positive, and the sides that they do not share are the listed facets, turned outwards."""
    assert not mesh.blocks and signed_sizes(mesh).min() > 0
    (outer,) = outer_sides({"tetra" if mesh.cells.shape[1] == 4 else "triangle": mesh.cells}).values()

    def oriented(rows):
        rows = rows.tolist()
        return sorted(row if len(row) == 2 else min(row[k:] + row[:k] for k in range(3)) for row in rows)

    assert oriented(outer) == oriented(mesh.facets)
