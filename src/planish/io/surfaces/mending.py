"""Mend what STL, OBJ and PLY files commonly have: copies of vertices, faces without area, doubled faces."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from planish.errors import PlanishError
from planish.io.naming import tags_for
from planish.io.ragged import partition, same_vertices
from planish.io.source import listed, warn
from planish.io.surfaces import welding
from planish.io.surfaces.caps import without_caps
from planish.io.surfaces.precision import SINGLE_NOISE, full_precision, precision_of
from planish.mesh.blocks import KINDS, dimension_of, merge_kinds
from planish.mesh.mesh import Block, Group, Mesh, from_blocks, to_blocks

FACE_KINDS = {kind.size: name for name, kind in KINDS.items() if kind.vtk in (5, 7, 9)}
MOST_ROUNDS = 8  # one kind of mending can lay bare work for another
_MIX = np.uint64(0xD6E8FEB86659FD93)


class Mended(NamedTuple):
    mesh: Mesh
    old_to_new: np.ndarray  # of the vertices
    reconnected: bool  # whether it has faces that the file does not
    tags: dict[int, int]  # the new one for each that is left; empty if nothing was mended


def _rows_of(block: Block, rows: np.ndarray | slice) -> Block:
    tags = None if block.tags is None else block.tags[rows]
    return Block(block.kind, block.vertices[rows], tags, {name: f[rows] for name, f in block.data.items()})


def _differ(values: np.ndarray, rows: np.ndarray) -> bool:
    return not np.array_equal(values, values[rows], equal_nan=True)


def _may_repeat(faces: np.ndarray) -> bool:
    """A quick test by a sum that does not depend on the order of the corners."""
    sums = np.zeros(len(faces), np.uint64)
    for corners in faces.T:
        bits = (corners.astype(np.uint64) + _MIX) * _MIX
        sums += (bits ^ bits >> np.uint64(32)) * _MIX
    sums.sort()
    return bool((sums[1:] == sums[:-1]).any())


class _Surface:
    """The elements of a file as they are mended. Vertices keep their numbers until the end."""

    def __init__(self, mesh: Mesh) -> None:
        self.points, self.blocks = mesh.points, to_blocks(mesh)
        self.full, self.given = full_precision(mesh.points), precision_of(mesh.points)
        self.roots = np.arange(len(mesh.points), dtype=np.int32)  # the vertex that stands for each
        self.collapsed = self.caps = self.doubled = 0
        self.overruled: list[str] = []  # what differed between doubled faces

    def tidy(self) -> welding.Outline:
        """Drop repeated corners and repeated faces."""
        pieces = [piece for block in self.blocks for piece in self._without_repeated_corners(block)]
        self.blocks = [self._without_doubles(block) for block in merge_kinds(pieces).values()]
        if not any(block.kind in ("triangle", "quad") for block in self.blocks):
            raise PlanishError("none of its triangles has an area")
        return welding.outline_of(self.points, [b.vertices for b in self.blocks if dimension_of(b) == 2])

    def _without_repeated_corners(self, block: Block) -> list[Block]:
        fresh = block.vertices != np.roll(block.vertices, 1, axis=1)
        if block.kind == "vertex" or fresh.all():
            return [block]
        pieces, sizes = [], fresh.sum(axis=1)
        for size, rows in partition(sizes):
            if size > dimension_of(block):
                piece = _rows_of(block, rows)
                vertices = piece.vertices[fresh[rows]].reshape(-1, size)
                pieces.append(piece._replace(kind=FACE_KINDS.get(size, block.kind), vertices=vertices))
        self.collapsed += int(np.count_nonzero(sizes <= dimension_of(block)))
        return pieces

    def _without_doubles(self, block: Block) -> Block:
        if dimension_of(block) < 2 or not _may_repeat(block.vertices):
            return block
        firsts, faces = same_vertices(block.vertices)
        self.doubled += len(faces) - len(firsts)
        fields = block.data | ({} if block.tags is None else {"tags": block.tags})
        self.overruled += [name for name, values in fields.items() if _differ(values, firsts[faces])]
        return _rows_of(block, firsts)

    def weld(self, search: Callable[[welding.Outline], np.ndarray], outline: welding.Outline) -> bool:
        if ((roots := search(outline)) == np.arange(len(roots))).all():
            return False
        self.roots = roots[self.roots]
        self.blocks = [block._replace(vertices=roots[block.vertices]) for block in self.blocks]
        return True

    def remove_caps(self) -> bool:
        if (triangles := next((block for block in self.blocks if block.kind == "triangle"), None)) is None:
            return False
        others = [block for block in self.blocks if block is not triangles]
        sides = welding.sides_of([triangles.vertices[:0], *(block.vertices for block in others)])
        rounding = float(np.linalg.norm(self.given.steps))
        rows, parents, count = without_caps(
            self.points, triangles.vertices, np.column_stack(sides[:2]), rounding
        )
        if count:
            self.blocks = [_rows_of(triangles, parents)._replace(vertices=rows), *others]
            self.caps += count
        return count > 0

    def mend(self) -> None:
        searches: list[Callable[[welding.Outline], np.ndarray]] = [
            welding.equal_copies,
            partial(welding.needle_ends, full=self.full, given=self.given),
            partial(welding.near_copies, precision=self.full),
            partial(welding.seam_copies, precision=self.given),
        ]
        outline = self.tidy()
        for _ in range(MOST_ROUNDS):
            for search in searches:
                if self.weld(search, outline):
                    outline = self.tidy()
            if not self.remove_caps():
                return
            outline = self.tidy()


def _retagged(
    blocks: list[Block], groups: tuple[Group, ...]
) -> tuple[list[Block], tuple[Group, ...], dict[int, int]]:
    """Without the groups that are empty. Tags count the groups of a file, so the others close up."""
    tagged = [(dimension_of(b), b.tags) for b in blocks if b.tags is not None]
    used = {(dimension, tag) for dimension, tags in tagged for tag in np.unique(tags).tolist()}
    left = [group for group in groups if (group.dimension, group.tag) in used]
    if len(left) == len(groups):
        return blocks, groups, {tag: tag for _, tag in used}
    names = {tag: "" for tag in sorted(tag for _, tag in used) if tag} | {
        group.tag: group.name for group in left
    }
    new = {0: 0} | dict(zip(names, tags_for(list(names.values())), strict=True))
    renumbered = np.vectorize(new.get, [np.int32])
    blocks = [b if b.tags is None else b._replace(tags=renumbered(b.tags)) for b in blocks]
    return blocks, tuple(group._replace(tag=new[group.tag]) for group in left), new


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def _notes(old: Mesh, new: Mesh, surface: _Surface, numbered: bool) -> list[str]:
    notes, roots = [], surface.roots
    gap = float(welding.lengths_of(old.points[roots] - old.points).max())
    welded = len(old.points) - len(new.points)
    if welded and (numbered or gap > SINGLE_NOISE * np.ptp(old.points, axis=0).max()):
        notes.append(f"welded {_counted(welded, 'copy of a vertex', 'copies of vertices')}")
        notes[-1] += f", up to {gap:.2g} away" * (gap > 0)
        if names := [name for name, values in old.point_data.items() if _differ(values, roots)]:
            notes[-1] += f", keeping the first one's {listed(names)}"
    if flat := surface.caps + surface.collapsed * numbered:
        notes.append(f"removed {_counted(flat, 'element', 'elements')} without area")
    if surface.doubled:
        notes.append(f"merged {_counted(surface.doubled, 'doubled face', 'doubled faces')}")
        notes[-1] += f", keeping the first one's {listed(surface.overruled)}" * bool(surface.overruled)
    if len(new.groups) < len(old.groups):
        gone = Counter(group.name for group in old.groups) - Counter(group.name for group in new.groups)
        notes.append(f"nothing is left of {_counted(gone.total(), 'group', 'groups')} named {listed(gone)}")
    return notes


def mended(path: Path, mesh: Mesh, numbered: bool = True) -> Mended:
    """A sound mesh is returned as it is. Otherwise a warning says what was done.

    Args:
        numbered: whether the file numbers its vertices. If not, nothing is lost by welding equal ones, or by
            leaving out a triangle with two of those, and that goes without saying.
    """
    surface = _Surface(mesh)
    corners = sum(block.vertices.size for block in surface.blocks)
    with np.errstate(over="ignore", invalid="ignore"):
        surface.mend()
    stays = surface.roots == np.arange(len(mesh.points))
    if stays.all() and not surface.caps and corners == sum(block.vertices.size for block in surface.blocks):
        return Mended(mesh, surface.roots, False, {})
    old_to_new = (np.cumsum(stays, dtype=np.int32) - 1)[surface.roots]
    blocks = [block._replace(vertices=old_to_new[block.vertices]) for block in surface.blocks]
    blocks, groups, tags = _retagged(blocks, mesh.groups)
    point_data = {name: values[stays] for name, values in mesh.point_data.items()}
    result = from_blocks(mesh.points[stays], blocks, point_data=point_data, groups=groups, source=mesh.source)
    if notes := _notes(mesh, result, surface, numbered):
        warn(path, "; ".join(notes))
    return Mended(result, old_to_new, surface.caps > 0, tags)
