"""What each of meshlane's formats keeps. Many of its writers fail on anything more."""

import dataclasses
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from planish.mesh.blocks import KINDS, POLYGON, Block, dimension_of, flat_rows
from planish.mesh.mesh import Mesh, group_vertices
from planish.mesh.tagging import tags_to_field

# A field as a format stores it, or None if it cannot.
Store = Callable[[np.ndarray], np.ndarray | None]


def _scalars(rows: np.ndarray) -> np.ndarray | None:
    return rows if rows.ndim == 1 else None


def _integers(rows: np.ndarray) -> np.ndarray | None:
    return None if rows.dtype.kind == "f" else _scalars(rows)


def _real_vectors(rows: np.ndarray) -> np.ndarray:
    return rows if rows.ndim == 1 else rows.astype(np.float64)


def _c_types(rows: np.ndarray) -> np.ndarray:
    return rows.astype(np.float32 if rows.dtype == np.float16 else rows.dtype.newbyteorder("="), copy=False)


class Keeps(NamedTuple):
    """A writer is given the fields and names that it merely ignores; reading back finds them missing."""

    kinds: str = " ".join(KINDS) + " polygon"
    facets: bool = True  # whether elements of a lower dimension than the cells have a place
    point_data: Store = np.asarray
    cell_data: Store | None = np.asarray  # None: not even tags
    mixed_fields: int | None = None  # with several kinds, only so many integer cell fields, tags included
    bad_fields: str = "^$"  # patterns of the names that the format cannot spell
    bad_groups: str = "^$"
    shared_names: bool = True  # whether a cell field may have the name of a vertex field
    any_groups: bool = True  # or only those that have members, all of the first kind

    def holds(self, kind: str) -> bool:
        return ("polygon" if KINDS[kind].vtk == POLYGON else kind) in self.kinds.split()


_SOLIDS = "tetra pyramid wedge hexahedron"
_LINEAR = f"vertex line triangle quad {_SOLIDS}"
_SECOND = "triangle6 quad8 tetra10 hexahedron20"
_SERENDIPITY = f"{_SECOND} pyramid13 wedge15"
_LAGRANGE = f"{_SECOND} line3 quad9 hexahedron27"

KEEPS = {
    "ansys": Keeps(f"line triangle quad {_SOLIDS}"),
    "ansysInp": Keeps(f"line line3 triangle quad {_SOLIDS} {_SERENDIPITY}", bad_groups="[,\n]"),
    "avsucd": Keeps(_LINEAR, cell_data=_real_vectors, mixed_fields=1, bad_fields="\n"),
    "cgns": Keeps(f"{_LINEAR} line3 triangle6 tetra10"),
    "dolfin-xml": Keeps("triangle tetra", facets=False, cell_data=_scalars, bad_fields="/"),
    "exodus": Keeps(f"{_LINEAR} {_LAGRANGE}"),
    "flac3d": Keeps(_SOLIDS, bad_groups="\n", any_groups=False),
    "h5m": Keeps("line triangle tetra", cell_data=None, bad_fields="/"),
    "hmf": Keeps(f"{_LINEAR} {_SERENDIPITY} {_LAGRANGE} wedge18", mixed_fields=0, bad_fields="/"),
    "mdpa": Keeps(f"vertex line triangle quad tetra wedge hexahedron {_LAGRANGE}"),
    "med": Keeps(f"{_LINEAR} {_SERENDIPITY} line3 quad9 polygon", bad_fields="/", bad_groups=".{81}"),
    "nastran": Keeps(f"{_LINEAR} {_SERENDIPITY} quad9"),
    "netgen": Keeps(f"{_LINEAR} {_SERENDIPITY}"),
    "off": Keeps("triangle quad polygon"),
    "permas": Keeps(f"{_LINEAR} {_LAGRANGE} wedge15"),
    "ply": Keeps(
        "vertex line triangle quad polygon", point_data=_c_types, cell_data=None, bad_fields=r"\s|^[xyz]$"
    ),
    "tecplot": Keeps("triangle tetra", facets=False, bad_fields='["\n]', shared_names=False),
    "tetgen": Keeps("line triangle tetra", point_data=_scalars, cell_data=_scalars),
    "ugrid": Keeps(f"triangle quad {_SOLIDS}"),
    "wkt": Keeps("triangle"),
}
# The cell fields that writers take for the tags.
TAG_FIELDS = {
    **{"avsucd": "avsucd:material", "mdpa": "kratos:property", "med": "cell_tags"},
    **{"nastran": "nastran:ref", "ugrid": "ugrid:ref"},
}
ONLY_NAMES = ("ansysInp", "flac3d")  # a tag needs a name there
PLANAR = ("dolfin-xml", "med", "tecplot")  # the others need three coordinates
PACKAGES = {"exodus": "netCDF4", "cgns": "h5py", "h5m": "h5py", "hmf": "h5py", "med": "h5py"}


def positive(runs: list[np.ndarray]) -> list[np.ndarray]:
    """Property ids for negative tags, such as MED's: without the sign, or else after the highest."""
    tags = np.unique(np.concatenate(runs))
    taken = (tags < 0) & np.isin(-tags, tags)
    ids = np.where(taken, np.abs(tags).max() + np.cumsum(taken), np.abs(tags))
    return [ids[np.searchsorted(tags, run)] for run in runs]


def _too_mixed(blocks: list[Block], keeps: Keeps) -> bool:
    if keeps.mixed_fields is None or len(blocks) == 1:
        return False
    fields = {name: rows for block in tags_to_field(blocks) for name, rows in block.data.items()}
    return len(fields) > keeps.mixed_fields or any(_integers(rows) is None for rows in fields.values())


def reduced(mesh: Mesh, blocks: list[Block], keeps: Keeps) -> tuple[Mesh, list[Block]]:
    """The vertex fields and groups, in a mesh, and the elements that a format has a place for."""

    def stored(data: dict[str, np.ndarray], store: Store | None) -> dict[str, np.ndarray]:
        taken = () if keeps.shared_names or data is mesh.point_data else mesh.point_data
        named = [name for name in data if name not in taken and not re.search(keeps.bad_fields, name)]
        return {name: rows for name in named if store and (rows := store(flat_rows(data[name]))) is not None}

    blocks = [
        Block(kind, vertices, tags if keeps.cell_data else None, stored(data, keeps.cell_data))
        for kind, vertices, tags, data in blocks
        if keeps.holds(kind)
    ]
    if not keeps.facets or _too_mixed(blocks, keeps):
        blocks = [block for block in blocks if dimension_of(block) == mesh.cells.shape[1] - 1]
    if _too_mixed(blocks, keeps):
        blocks = [b._replace(tags=b.tags if keeps.mixed_fields else None, data={}) for b in blocks]
    groups = [group for group in mesh.groups if not re.search(keeps.bad_groups, group.name)]
    if not keeps.any_groups:
        kinds = {g: [b.kind for b in blocks if len(group_vertices(mesh, [b], [g]))] for g in groups}
        groups = [group for group in groups if kinds[group] == [blocks[0].kind]]
    point_data = stored(mesh.point_data, keeps.point_data)
    return dataclasses.replace(mesh, point_data=point_data, groups=tuple(groups)), blocks
