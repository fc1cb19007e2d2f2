"""What a reader remembers of a file, and what a writer is given."""

import warnings
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from planish.io.evidence import Evidence, with_other_cells
from planish.mesh.blocks import LABEL_FIELDS, NODE_SETS, dimension_of
from planish.mesh.mesh import Block, Group, Mesh, host_arrays, to_blocks

# Coordinates go back into 32 bits only if that changes no cell's size by more than this fraction.
_ROUNDING_ALLOWED = 0.01
MOVE_METRIC = "move:metric"  # the vertex field in which one `move` leaves its sizes to the next
_BOOKKEEPING = (
    MOVE_METRIC,
    *LABEL_FIELDS,
    NODE_SETS,
    "abaqus:nodes",
    "medit:ref",
    "medit:required",
    "gmsh:partition",
    "stl:attribute",
    "openfoam:zones",
)


class FormatWarning(UserWarning):
    """Something in a file or a mesh that reading or writing could not keep."""


def warn(path: Path, message: str) -> None:
    warnings.warn(f"{path}: {message}", FormatWarning, stacklevel=2)


def listed(names: Iterable[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(map(repr, names[:12])) + (f" and {len(names) - 12} more" if len(names) > 12 else "")


def warn_if_unended(path: Path, text: bytes) -> None:
    """For formats without a closing keyword, where a number that was cut is still a number."""
    if text[-1:].isdigit():
        warn(path, "the last line has no end, so its last number may be cut short")


def is_bookkeeping(name: str) -> bool:
    """Whether a field only carries a format's own labels, or the sizes of a `move`, through the verbs."""
    return name in _BOOKKEEPING


def checksum(array: np.ndarray, dtype: Any = np.int32) -> int:
    return zlib.crc32(np.ascontiguousarray(array, dtype).data)


def fingerprint(mesh: Mesh, blocks: Iterable[Block]) -> dict[str, Any]:
    """Tells, without keeping the arrays, whether a mesh still has the elements that it was read with."""
    elements = {block.kind: (len(block.vertices), checksum(block.vertices)) for block in blocks}
    return {"points": len(mesh.points), **elements}


def _tag_checksums(blocks: Iterable[Block]) -> dict[str, int]:
    return {block.kind: checksum(block.tags) for block in blocks if block.tags is not None}


class Solution(NamedTuple):
    """The fields of a file that goes with a mesh.

    Attributes:
        point_data: in the order of the mesh's vertices.
        cell_data: for each kind of cell, its fields.
        points: where the file has those vertices, if it says.
        unit: that of those coordinates, in the mesh's.
        layout: whatever else the writer of such files needs.
        module: the one that read it, unless it is a mesh file.
    """

    point_data: Mapping[str, Any]
    cell_data: Mapping[str, Mapping[str, Any]] = {}
    points: np.ndarray | None = None
    unit: float = 1.0
    layout: Any = None
    module: str = ""

    def without_values(self) -> "Solution":
        cell_data = {kind: dict.fromkeys(data) for kind, data in self.cell_data.items()}
        return self._replace(point_data=dict.fromkeys(self.point_data), cell_data=cell_data, points=None)


@dataclass(eq=False)
class Source:
    """How the file that a mesh came from was laid out.

    Attributes:
        single: whether coordinates were stored in 32 bits.
        fixed_topology: None, or the reason why cells may not be added, removed or reconnected.
        fixed_format: None, or the reason why the mesh would be wrong in another format.
        mirrored_prisms: whether the file has those of VTK before 9.7; see `mesh.prisms`.
        extras: contents that only this format can hold, for the warning on a change of format.
        tag_field: the cell field that the tags were taken from.
        id_fields: those that the file marks as ids, each with "point" or "cell" before it.
        rows: for each kind of element, in the file's order, its rows in the file's list.
        cell_codes: the number of each kind, where a format has several for it.
        layout: whatever else the format's writer needs.
        evidence: what the file says of the CAD model. Each verb gives its result its own.
        solutions: the names in each file that was read with it.
    """

    format: str
    binary: bool = False
    version: str = ""
    byte_order: str = "<"
    single: bool = False
    mirrored_prisms: bool = False
    fixed_topology: str | None = None
    fixed_format: str | None = None
    extras: list[str] = field(default_factory=list)
    tag_field: str | None = None
    id_fields: set[tuple[str, str]] = field(default_factory=set, repr=False)
    rows: dict[str, Any] = field(default_factory=dict, repr=False)
    cell_codes: dict[str, int] = field(default_factory=dict, repr=False)
    layout: Any = field(default=None, repr=False)
    evidence: Evidence | None = field(default=None, repr=False)
    solutions: tuple[Solution, ...] = field(default=(), repr=False)
    fingerprint: dict[str, Any] = field(default_factory=dict, repr=False)
    point_checksum: int = field(default=0, repr=False)
    tag_checksums: dict[str, int] = field(default_factory=dict, repr=False)
    groups: tuple[Group, ...] = field(default=(), repr=False)

    def remember(self, mesh: Mesh) -> None:
        blocks = to_blocks(mesh)
        self.fingerprint, self.point_checksum = fingerprint(mesh, blocks), checksum(mesh.points, np.float64)
        self.tag_checksums, self.groups = _tag_checksums(blocks), mesh.groups

    def after_cutting(self, old: Mesh, new: Mesh) -> "Source":
        return replace(self, evidence=with_other_cells(self.evidence, old, new))


@dataclass(eq=False)
class Job:
    """A checked host mesh on its way into a file.

    Attributes:
        blocks: all the mesh's elements, one block to a kind, in the order to write them.
        source: the mesh's own if the format stays the same, and otherwise a blank one.
        intact: whether the format is the same and the elements are still those that were read.
            Ids, and anything else in `source` that counts vertices or elements, hold only then.
        chosen: whether the caller asked for `binary`.
    """

    path: Path
    mesh: Mesh
    blocks: list[Block]
    source: Source
    intact: bool
    binary: bool
    version: str
    chosen: bool = False

    @property
    def top(self) -> int:
        """The dimension of the cells."""
        return self.mesh.cells.shape[1] - 1

    @property
    def tag_field(self) -> str | None:
        return self.mesh.source and self.mesh.source.tag_field

    @cached_property
    def unmoved(self) -> bool:
        """Whether the mesh is `intact` and no vertex has moved. What is tied to places holds only then."""
        return self.intact and checksum(self.mesh.points, np.float64) == self.source.point_checksum

    def blocks_of(self, dimension: int) -> list[Block]:
        return [block for block in self.blocks if dimension_of(block) == dimension]

    def warn_lost(self, *parts: str) -> None:
        if parts:
            self.warn(f"this format does not keep {'; '.join(parts)}")

    def warn(self, message: str) -> None:
        warn(self.path, message)

    def only_moved(self) -> bool:
        """Whether tags and groups too are as they were read, so that the original text still holds."""
        same_tags = self.intact and _tag_checksums(self.blocks) == self.source.tag_checksums
        return same_tags and self.mesh.groups == self.source.groups

    def positions(self, blocks: Sequence[Block]) -> list[np.ndarray] | None:
        """Where each block's elements stood in the file, if it mixed the kinds."""
        if not self.intact or not any(isinstance(rows, np.ndarray) for rows in self.source.rows.values()):
            return None
        found = [self.source.rows[block.kind] for block in blocks]
        return [np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows for rows in found]

    def stays_single(self) -> bool:
        """Whether the input had 32-bit coordinates, and the mesh survives being rounded to them."""
        if not self.source.single:
            return False
        if survives_rounding(self.mesh):
            return True
        self.warn("coordinates are written in 64 bits, as the input's 32 bits would distort small cells")
        return False


def survives_rounding(mesh: Mesh) -> bool:
    with np.errstate(all="ignore"):
        rounded = mesh.points.astype(np.float32).astype(np.float64)
        moved = (rounded != mesh.points).any(axis=1)
        cells = mesh.cells[moved[mesh.cells].any(axis=1)]
        before, after = signed_sizes(mesh.points, cells), signed_sizes(rounded, cells)
        change, size = np.abs(after - before).sum(axis=1), np.abs(before).sum(axis=1)
        return bool(np.isfinite(rounded).all() and (change <= _ROUNDING_ALLOWED * size).all())


def signed_sizes(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Volumes, areas or area vectors, up to a factor."""
    u, v, *w = (points[cells[:, corner]] - points[cells[:, 0]] for corner in range(1, cells.shape[1]))
    if points.shape[1] == 2:
        return u[:, :1] * v[:, 1:] - u[:, 1:] * v[:, :1]
    return (np.cross(u, v) * w[0]).sum(axis=1, keepdims=True) if w else np.cross(u, v)


def is_planar(points: np.ndarray) -> bool:
    return points.shape[1] == 2 or not points[:, 2].any()


def stated_dimension(mesh: Mesh, target: str) -> int:
    """For a file of the format `target`. Others store z = 0, but its 2D solvers expect two coordinates."""
    is_new = mesh.source is None or mesh.source.format != target
    if mesh.cells.shape[1] == 3 and is_new and is_planar(host_arrays(mesh.points)):
        return 2
    return mesh.points.shape[1]
