"""Medit's .sol and .solb files, alone or beside their mesh."""

import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from planish.errors import PlanishError
from planish.io import render
from planish.io.medit.sections import Encoding, Sections, Table, Verbatim, encode, field_width
from planish.io.scan import contents
from planish.io.source import Job, is_bookkeeping, listed, stated_dimension, warn
from planish.mesh.mesh import Mesh

SCALAR, VECTOR, SYMMETRIC, MATRIX = 1, 2, 3, 4
_ASYMMETRY = 1e-10  # relative to a tensor's largest entry; interpolation leaves less than this


class Solution(NamedTuple):
    point_data: dict[str, np.ndarray]
    cell_data: dict[str, np.ndarray]
    encoding: Encoding
    rest: list[Verbatim]
    checksum: int


def _cell_section(mesh: Mesh) -> str:
    return "SolAtTetrahedra" if mesh.cells.shape[1] == 4 else "SolAtTriangles"


def load(data: bytes, mesh: Mesh | None) -> Solution:
    sections = Sections(data)

    def fields(section: str, prefix: str, count: int | None, what: str) -> dict[str, np.ndarray]:
        if section not in sections:
            return {}
        types, columns = sections.solution(section)
        if count is not None and len(columns) != count:
            raise PlanishError(f"it has values for {len(columns)} {what}, but the mesh has {count}")
        return split_fields(prefix, types, columns, sections.dimension)

    point_data = fields("SolAtVertices", "sol", mesh.points.shape[0] if mesh else None, "vertices")
    cell_data = fields(_cell_section(mesh), "cell_sol", mesh.cells.shape[0], "cells") if mesh else {}
    if not sections.ended and not data[-1:].isspace():
        raise PlanishError("it stops in mid-line without End; if it is not cut short, add End")
    return Solution(point_data, cell_data, sections.encoding, sections.rest(), zlib.crc32(data))


def split_fields(prefix: str, types: list[int], columns: np.ndarray, dimension: int) -> dict[str, np.ndarray]:
    """The numbered fields in a section's columns."""
    ends = np.cumsum([field_width(code, dimension) for code in types])
    parts = zip(types, np.split(columns, ends[:-1], axis=1), strict=True)
    return {f"{prefix}{k}": _unpack(*part, dimension) for k, part in enumerate(parts)}


def _unpack(code: int, columns: np.ndarray, dimension: int) -> np.ndarray:
    if code != SYMMETRIC:
        return columns.reshape(len(columns), *(dimension,) * min(code - 1, 2)).copy()
    tensors = np.empty((len(columns), dimension, dimension))
    i, j = np.tril_indices(dimension)  # xx, xy, yy, xz, yz, zz
    tensors[:, i, j] = tensors[:, j, i] = columns
    return tensors


def pack(rows: np.ndarray, dimension: int) -> tuple[list[int], np.ndarray]:
    """A field's types and columns. One that is no scalar, vector or tensor becomes several scalars."""
    rows = rows.astype(np.float64, copy=False).reshape(len(rows), -1)
    if dimension == 2 and rows.shape[1] == 3 and not rows[:, 2].any():
        rows = rows[:, :2]
    if dimension == 2 and rows.shape[1] == 9 and not rows[:, [2, 5, 6, 7]].any() and np.ptp(rows[:, 8]) == 0:
        rows = rows[:, [0, 1, 3, 4]]
    if rows.shape[1] == dimension:
        return [VECTOR], rows
    if rows.shape[1] != dimension**2:
        return [SCALAR] * rows.shape[1], rows
    i, j = np.tril_indices(dimension)
    lower, upper = rows[:, i * dimension + j], rows[:, j * dimension + i]
    with np.errstate(invalid="ignore"):
        skewed = (np.abs(lower - upper) > _ASYMMETRY * np.abs(lower).max(axis=1, keepdims=True)).any()
    return ([MATRIX], rows) if skewed else ([SYMMETRIC], lower)


def _table(path: Path, section: str, fields: Mapping[str, np.ndarray], dimension: int) -> Table:
    packed = {name: pack(rows, dimension) for name, rows in fields.items()}
    if split := [name for name, (types, _) in packed.items() if len(types) > 1]:
        cause = f"no vector or tensor in {dimension}D"
        warn(path, f"{listed(split)}: {cause}, so written as one scalar per column")
    types = [code for codes, _ in packed.values() for code in codes]
    return Table(section, [columns for _, columns in packed.values()], types)


def standalone(path: Path, fields: Mapping[str, np.ndarray], mesh: Mesh | None) -> render.Chunks:
    if path.suffix.lower() not in (".sol", ".solb"):
        raise PlanishError("the name of a field file must end in .sol or .solb")
    counts = {len(rows) for rows in fields.values()} | ({mesh.points.shape[0]} if mesh else set())
    if not fields or len(counts) > 1 or 0 in counts:
        raise PlanishError(
            f"give at least one field, each with a row per vertex; found {sorted(counts)} rows"
        )
    widths = {rows[0].size for rows in fields.values()}
    of_fields = 2 if widths & {2, 4} and not widths & {3, 9} else 3
    dimension = stated_dimension(mesh, "Medit") if mesh else of_fields
    encoding = Encoding(path.suffix.lower() == ".solb", 2)
    return encode(encoding, dimension, [_table(path, "SolAtVertices", fields, dimension)])


def _beside(path: Path, stem: str, binary: bool) -> Path:
    suffix = stem + "b" * binary
    lower, upper = path.with_suffix(suffix), path.with_suffix(suffix.upper())
    return upper if path.suffix.isupper() and not lower.exists() else lower


def companions(path: Path) -> list[Path]:
    """The field files that belong to a mesh file: its own kind, and the other unless another mesh owns it."""
    binary = path.suffix.lower() == ".meshb"
    encodings = [binary] if _beside(path, ".mesh", not binary).exists() else [binary, not binary]
    return [_beside(path, ".sol", encoding) for encoding in encodings]


def attach(path: Path, mesh: Mesh) -> Solution | None:
    """Add the fields of the file beside a mesh file, if there is one and it fits."""
    for companion in filter(Path.is_file, companions(path)):
        try:
            found = load(contents(companion), mesh)
        except (PlanishError, OSError) as error:
            warn(companion, f"not loaded with {path.name}: {error}")
        else:
            mesh.point_data.update(found.point_data)
            mesh.cell_data.update(found.cell_data)
            return found._replace(point_data={}, cell_data={})
    return None


def user_fields(data: Mapping[str, np.ndarray], tag_field: str | None) -> dict[str, np.ndarray]:
    return {name: rows for name, rows in data.items() if not is_bookkeeping(name) and name != tag_field}


def _fields(job: Job) -> list[dict[str, np.ndarray]]:
    return [user_fields(data, job.tag_field) for data in (job.mesh.point_data, job.mesh.cell_data)]


def need_file(point_names: Collection[str], cell_names: Collection[str]) -> bool:
    # MMG stops at a file without vertex fields beside its mesh, so other cell fields alone make none.
    return bool(point_names) or "cell_sol0" in cell_names


def check_unowned(path: Path, targets: list[Path]) -> None:
    """Field files that belong to no mesh at `path` are not overwritten."""
    for target in () if path.exists() else filter(Path.exists, targets):
        raise PlanishError(
            f"the mesh's fields would overwrite {target.name}, which is there without {path.name}; "
            "remove it or choose another name"
        )


def warn_of_names(
    path: Path, target: Path, point_names: Collection[str], cell_names: Collection[str]
) -> None:
    usual = [f"sol{k}" for k in range(len(point_names))] + [f"cell_sol{k}" for k in range(len(cell_names))]
    if (names := [*point_names, *cell_names]) != usual:
        warn(path, f"{target.name} holds the fields without their names, in the order {listed(names)}")


def _targets(job: Job) -> list[Path]:
    """The files that get the fields.

    MMG looks for a .sol even beside a .meshb, so only fields that came from a .solb go into one. A .solb
    that is there as well would be read first, and must not stay behind.
    """
    paths, loaded = companions(job.path), job.source.layout and job.source.layout.fields
    if job.path.exists() and (own := [path for path in paths if _is_loaded(path, loaded)]):
        return own[:1]  # in-place work updates the file that was read
    if not (loaded and loaded.encoding.binary) and paths[-1].suffix.lower() == ".sol":
        return [path for path in reversed(paths) if path == paths[-1] or path.exists()]
    return paths[:1]


def _is_loaded(path: Path, loaded: Solution | None) -> bool:
    return loaded is not None and path.is_file() and zlib.crc32(path.read_bytes()) == loaded.checksum


def check(job: Job) -> None:
    if need_file(*_fields(job)) and not job.path.exists():
        check_unowned(job.path, _targets(job))


def beside(job: Job, dimension: int, loaded: Solution | None) -> dict[Path, render.Chunks]:
    """The field file for a mesh that is being written, if it needs one."""
    (point_data, cell_data), paths = _fields(job), companions(job.path)
    if not need_file(point_data, cell_data):
        if cell_data:
            job.warn_lost(f"the cell fields {listed(list(cell_data))} on their own")
        for stale in filter(Path.exists, paths):
            job.warn(f"{stale.name} was left as it is, and does not belong to the new mesh")
        return {}
    first, *_ = targets = _targets(job)
    for other in filter(Path.exists, paths):
        if other not in targets:
            job.warn(f"{other.name} was left as it is; the fields of the new mesh are in {first.name}")
        elif not _is_loaded(other, loaded):
            job.warn(f"{other.name}, which held the fields of the mesh being replaced, is replaced too")
    warn_of_names(job.path, first, point_data, cell_data)
    parts = (("SolAtVertices", point_data), (_cell_section(job.mesh), cell_data))
    tables = [_table(first, name, data, dimension) for name, data in parts if data]
    return {target: _encoded(job, target, dimension, tables, loaded) for target in targets}


def further_sections(job: Job, target: Path, loaded: Solution | None) -> tuple[Encoding, list[Verbatim]]:
    """The encoding of a field file, and what it keeps of the one that was `loaded`."""
    encoding, kept = Encoding(target.suffix.lower() == ".solb", 2), []
    if loaded and loaded.encoding.binary == encoding.binary:
        encoding, kept = loaded.encoding, [section for section in loaded.rest if section.holds(job)]
    if loaded and (lost := dict(loaded.rest).keys() - dict(kept).keys()):
        job.warn(f"{target.name} does not keep the sections {listed(sorted(lost))}")
    return encoding, kept


def _encoded(
    job: Job, target: Path, dimension: int, tables: list[Table], loaded: Solution | None
) -> render.Chunks:
    encoding, kept = further_sections(job, target, loaded)
    return encode(encoding, dimension, [*tables, *kept])
