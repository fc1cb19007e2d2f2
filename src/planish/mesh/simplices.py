"""Cut quads into triangles, and pyramids, prisms and hexahedra into tetrahedra."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from planish.mesh.blocks import KINDS, Block, dimension_of, with_z
from planish.mesh.diagonals import Diagonals
from planish.mesh.solids import FOLDED, HALVES, QUADS, Cuts, are_collapsed, cones

CUT = ("quad", *QUADS)
# Radians by which the second diagonal must be better, so that rounding does not vary those of a regular grid.
CLEAR_GAIN = 0.02


class Simplices(NamedTuple):
    """`around` has, block by block, the corners of the cells whose centres are to follow the old vertices."""

    blocks: list[Block]
    around: list[np.ndarray]


def _pieces(kind: str, block: Block, rows: np.ndarray, parents: np.ndarray) -> Block:
    whole = ~are_collapsed(rows)
    rows, parents = rows[whole], parents[whole]
    tags = None if block.tags is None else block.tags[parents]
    return Block(kind, rows, tags, {name: values[parents] for name, values in block.data.items()})


def _triangles(quads: Block, bits: np.ndarray) -> Block:
    rows = np.take_along_axis(quads.vertices, HALVES.reshape(2, -1)[bits.astype(np.intp)], axis=1)
    return _pieces("triangle", quads, rows.reshape(-1, 3), np.arange(2 * len(rows)) // 2)


def _delaunay_bits(points: np.ndarray, quads: np.ndarray) -> np.ndarray:
    """The diagonal joins the corners with the larger sum of angles, so it cuts a reflex one."""
    corners = with_z(points)[quads.T]
    onward, back = (np.roll(corners, step, axis=0) - corners for step in (-1, 1))
    normals = np.cross(corners[2] - corners[0], corners[3] - corners[1])
    sines = np.einsum("kni,ni->kn", np.cross(onward, back), normals)
    cosines = np.einsum("kni,kni->kn", onward, back) * np.linalg.norm(normals, axis=1)
    angles = np.arctan2(sines, cosines) % (2 * np.pi)
    return angles[1] + angles[3] > angles[0] + angles[2] + CLEAR_GAIN


def _tetrahedra(block: Block, cuts: Cuts, patterns: np.ndarray, turned: np.ndarray, first: int) -> Block:
    """Centres are numbered from `first`. A cell's pieces stay together, in the order of the cells."""
    centre, options = KINDS[block.kind].size, cones(block.kind)
    vertices = np.insert(block.vertices, centre, first - 1 + np.cumsum(cuts.apexes == centre), axis=1)
    counts = np.array([cone.pieces.shape[1] for cone in options])[cuts.apexes]
    rows, starts = np.empty((counts.sum(), 4), np.int32), np.cumsum(counts) - counts
    for apex, cone in enumerate(options):
        cells = np.flatnonzero(cuts.apexes == apex)
        places = starts[cells, None] + np.arange(cone.pieces.shape[1])
        rows[places] = vertices[cells[:, None, None], cone.pieces[patterns[cells]]]
    parents = np.repeat(np.arange(len(counts)), counts)
    rows[turned[parents], :2] = rows[turned[parents], 1::-1]
    return _pieces("tetra", block, rows, parents)


def _warn_of_folds(points: np.ndarray, block: Block, cuts: Cuts) -> None:
    if len(folded := np.flatnonzero(cuts.costs == FOLDED)):
        place = ", ".join(f"{x:.6g}" for x in points[block.vertices[folded[0]]].mean(axis=0))
        warnings.warn(
            f"{block.kind} {folded[0]} at ({place}) is flat or tangled, and so are some of its tetrahedra; "
            f"that holds for {len(folded):,} of {len(cuts.costs):,}. The verbs untangle them",
            stacklevel=5,
        )


def _cut_solids(points: np.ndarray, kinds: dict[str, Block], pairs: np.ndarray | None) -> Simplices:
    solids, none = [block for kind, block in kinds.items() if kind in QUADS], np.empty((0, 4), np.int32)
    listed, tetrahedra = (kinds[kind].vertices if kind in kinds else none for kind in ("quad", "tetra"))
    diagonals, result = Diagonals(points, solids, listed, tetrahedra, pairs), Simplices([], [])
    for number, (block, cuts) in enumerate(zip(solids, diagonals.settle(), strict=True)):
        _warn_of_folds(points, block, cuts)
        first, turned = len(points) + sum(map(len, result.around)), diagonals.volumes[number] < 0
        result.blocks.append(_tetrahedra(block, cuts, diagonals.patterns(number), turned, first))
        result.around.append(block.vertices[cuts.apexes == KINDS[block.kind].size])
    if len(listed):
        result.blocks.append(_triangles(kinds["quad"], diagonals.bits(diagonals.listed)))
    return result


def cut(points: np.ndarray, blocks: Sequence[Block], pairs: np.ndarray | None) -> Simplices:
    """`blocks` are one to a kind, and begin with cells. `pairs` are those of periodic vertices."""
    kinds, kept = (
        {block.kind: block for block in blocks},
        [block for block in blocks if block.kind not in CUT],
    )
    if dimension_of(blocks[0]) == 3:
        pieces, around = _cut_solids(points, kinds, pairs)
        return Simplices(kept + pieces, around)
    quads = kinds["quad"]
    return Simplices([*kept, _triangles(quads, _delaunay_bits(points, quads.vertices))], [])


def with_centres(values: np.ndarray, around: Sequence[np.ndarray]) -> np.ndarray:
    """Coordinates or a vertex field. What cannot be averaged is taken from the cell's first corner."""
    if not any(map(len, around)):
        return values
    averaged = values.dtype.kind in "fc"
    more = [values[rows].mean(axis=1) if averaged else values[rows[:, 0]] for rows in around]
    return np.concatenate([values, *more])
