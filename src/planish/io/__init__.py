"""Mesh files. The extension chooses the format, and a mesh goes back out the way it came in."""

import os
from collections.abc import Callable, Container, Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from planish.errors import PlanishError
from planish.io import atomic, formats, ids, render, solutions
from planish.io.scan import contents
from planish.io.source import FormatWarning, Job, Source, checksum, fingerprint
from planish.mesh.blocks import dimension_of, field_names, vertex_numbers, with_field
from planish.mesh.mesh import Block, Mesh, host_arrays, host_mesh, to_blocks
from planish.mesh.prisms import are_mirrored, mirrored

__all__ = ["FormatWarning", "check_writable", "read", "read_solution", "write", "write_solution"]

FileName = str | os.PathLike[str]
Files = Mapping[Path, render.Chunks]


def __getattr__(name: str) -> Any:
    if name == "cad":  # on first use, as reading a mesh needs none of it
        return import_module(f"planish.io.{name}")
    raise AttributeError(f"module 'planish.io' has no attribute {name!r}")


def read(path: FileName, *, solution: FileName | Iterable[FileName] | None = None) -> Mesh:
    """Read a mesh. A Medit mesh brings the fields of the .sol or .solb file beside it.

    `solution` names files of fields for it: SU2's restarts, .sol files or mesh files with the same vertices.
    Of two fields with one name, the first of these files gives the values.
    """
    with atomic.naming("read", path) as path:
        mesh = _read_mesh(path)
    if solution is not None:
        solutions.attach(mesh, _paths(solution), _read_mesh)
    return mesh


def write(
    path: FileName,
    mesh: Mesh,
    *,
    solution: FileName | None = None,
    binary: bool | None = None,
    version: str | None = None,
) -> None:
    """Write a mesh atomically. A `FormatWarning` says what the file cannot keep.

    `solution` names a file for the fields: an SU2 restart, a .sol file or a mesh file. A restart gets the
    columns that it was read with.

    `binary` and `version` default to those of the file that the mesh came from, if it had this format.
    """
    with atomic.naming("write", path) as path:
        target, job = _prepare(path, mesh, binary, version)
    files: Files = {}
    elsewhere = solutions.names_in_deck(mesh) if target is formats.ABAQUS else []
    if solution is not None:
        with atomic.naming("write", solution) as solution:
            elsewhere, contents_of = _prepare_solution(solution, path, mesh)
            files = contents_of()
    with atomic.naming("write", path):
        _fit(job, target, elsewhere)
        if target is formats.OPENFOAM:
            target.load().save(job)
        else:
            own = target.load().write(job)
            taken = set(map(os.path.realpath, own))  # the solution may be the .sol file beside a Medit mesh
            files = {
                name: chunks for name, chunks in files.items() if os.path.realpath(name) not in taken
            } | own
        atomic.save(files)


def check_writable(
    path: FileName,
    mesh: Mesh,
    *,
    solution: FileName | None = None,
    binary: bool | None = None,
    version: str | None = None,
) -> None:
    """Raise now what `write` would raise later about the names, the folders or the change of format."""
    with atomic.naming("write", path) as path:
        _prepare(path, mesh, binary, version)
    if solution is not None:
        with atomic.naming("write", solution) as solution:
            _prepare_solution(solution, path, mesh)


def read_solution(path: FileName, mesh: Mesh | None = None) -> dict[str, np.ndarray]:
    """The vertex fields of a .sol or .solb file, as sol0, sol1, ... Tensors have shape (n, d, d).

    With `mesh`, a file that has another number of vertices is refused.
    """
    from planish.io.medit import solution

    with atomic.naming("read", path) as path:
        fields = solution.load(contents(path), mesh).point_data
        if not fields:
            raise PlanishError("it has no SolAtVertices section, so it holds no vertex fields")
        return fields


def write_solution(path: FileName, fields: Mapping[str, Any], mesh: Mesh | None = None) -> None:
    """Write vertex fields of shape (n,), (n, d) or (n, d, d), in order, to a .sol or .solb file.

    The file states a dimension: that of `mesh`, or else that of the fields, or else 3.
    """
    from planish.io.medit import solution

    with atomic.naming("write", path) as path:
        arrays = {name: np.asarray(host_arrays(rows)) for name, rows in fields.items()}
        _check_fields(arrays)
        atomic.save({path: solution.standalone(path, arrays, mesh)})


def _paths(names: Any) -> list[Path]:
    names = list(names) if isinstance(names, Iterable) and not isinstance(names, str | Mapping) else [names]
    if strays := [name for name in names if not isinstance(name, str | os.PathLike)]:
        raise PlanishError(
            f"solution must be a file's name or a list of them, not {type(strays[0]).__name__}"
        )
    return list(map(Path, names))


def _read_mesh(path: Path) -> Mesh:
    if formats.is_openfoam(path):
        origin, mesh = formats.OPENFOAM, formats.OPENFOAM.load().read(path)
    else:
        data = contents(path)
        origin = formats.format_of(path)
        mesh = origin.load().read(path, data)
    if origin in formats.EITHER_HANDEDNESS and are_mirrored(mesh.points, mesh.blocks):
        mesh.source.mirrored_prisms, mesh.blocks = True, tuple(mirrored(mesh.blocks))
    mesh.source.remember(mesh)
    return mesh


def _fit(job: Job, target: formats.Format, elsewhere: Container[str] = ()) -> None:
    """Take out what the format has no place for, and say so."""
    ids.drop_repeated_ids(job)
    job.warn_lost(*formats.losses(job, target, elsewhere))
    job.blocks = [block for block in job.blocks if block.kind in target.kinds]
    if job.source.mirrored_prisms:
        job.blocks = mirrored(job.blocks)


def _prepare_solution(path: Path, mesh_path: Path, mesh: Mesh) -> tuple[list[str], Callable[[], Files]]:
    """The fields that need no place in the mesh's file, and a function that gives the solution's files.

    A field that came from a file of results is still in that file, and the solver derives it anew.
    """
    if os.path.realpath(path) == os.path.realpath(mesh_path):
        raise PlanishError("the solution needs another name than the mesh")
    solutions.check_target(path)
    if module := solutions.module_of(path):
        names, chunks = solutions.save(module, path, host_mesh(mesh))
        return [*names, *solutions.names_read(mesh)], lambda: {path: chunks}
    target, job = _prepare(path, mesh, None, None)

    def files() -> Files:
        _fit(job, target)
        return target.load().write(job)

    return [*mesh.point_data, *field_names(job.blocks)], files


def _blank_source(target: formats.Format) -> Source:
    """The defaults of a new file in this format."""
    version, mirror = "".join(target.versions[:1]), target in formats.EITHER_HANDEDNESS
    return Source(target.name, bool(target.binary), version, mirrored_prisms=mirror)


def _prepare(path: Path, mesh: Mesh, binary: bool | None, version: str | None) -> tuple[formats.Format, Job]:
    if not isinstance(mesh, Mesh):
        raise PlanishError(f"expected a planish.Mesh, not {type(mesh).__name__}")
    target = formats.format_of(path)
    if target is formats.GMSH and mesh.source is not None and mesh.source.version == "ansys":
        target = formats.OTHER  # a Fluent mesh, which has the same extension
    formats.check_target(path)
    if version is not None and str(version) not in target.versions:
        choices = ", ".join(sorted(target.versions)) or "none"
        raise PlanishError(f"no version {version!r} of {target.name}; the choices are: {choices}")
    if binary is not None and target.binary is None:
        raise PlanishError(
            "the extension decides between text and binary here; leave out `binary`, or --binary and --text"
        )
    mesh = host_mesh(mesh)
    mesh.points = mesh.points.astype(np.float64, copy=False)
    blocks = _checked_blocks(mesh)
    same = mesh.source is not None and mesh.source.format == target.name
    source = mesh.source if same else _blank_source(target)
    places = {kind: place for place, kind in enumerate(source.rows)}
    blocks.sort(key=lambda block: places.get(block.kind, len(places)))
    intact = same and source.fingerprint == fingerprint(mesh, blocks)
    encoding = (source.binary if binary is None else binary, str(version or source.version))
    job = Job(path, mesh, blocks, source, intact, *encoding, chosen=binary is not None)
    if not same and mesh.source is not None and mesh.source.fixed_format:
        raise PlanishError(mesh.source.fixed_format)
    formats.check_kinds(job, target)
    if check := getattr(target.load(), "check", None):
        check(job)
    return target, job


def _checked_blocks(mesh: Mesh) -> list[Block]:
    count, listed = len(mesh.points), to_blocks(mesh)
    if not any(dimension_of(block) == mesh.cells.shape[1] - 1 for block in listed):
        raise PlanishError("the mesh has no cells")
    if not np.isfinite(mesh.points).all():
        raise PlanishError(f"vertex {np.argwhere(~np.isfinite(mesh.points))[0, 0]} is not finite")
    for name in ("pinned", "required", "periodic"):
        if getattr(mesh, name) is not None:
            vertex_numbers(getattr(mesh, name), count, f"{name} entry")
    blocks = [b._replace(vertices=vertex_numbers(b.vertices, count, b.kind)) for b in listed]
    for fields in (mesh.point_data, *(block.data for block in blocks)):
        _check_fields(fields)
    return [_reconciled(block, mesh.source) for block in blocks] if mesh.source else blocks


def _reconciled(block: Block, source: Source) -> Block:
    """Tags taken from a field stay visible in it, and a user may have changed either of the two."""
    rows = block.data.get(name := source.tag_field or "")
    if rows is None or block.tags is None or rows.dtype.kind not in "iu" or rows.size != len(rows):
        return block
    if checksum(block.tags) == source.tag_checksums.get(block.kind):
        return block._replace(tags=rows.reshape(-1))
    narrowed = block.tags.astype(rows.dtype)
    tags = narrowed if (narrowed == block.tags).all() else block.tags
    return with_field(block, name, tags.reshape(rows.shape))


def _check_fields(fields: Mapping[str, np.ndarray]) -> None:
    for name, rows in fields.items():
        if not isinstance(name, str) or not name:
            raise PlanishError(f"the name of a field must be a string that is not empty, not {name!r}")
        if rows.dtype.kind not in "biuf" or rows.itemsize > 8 or rows.ndim == 0 or 0 in rows.shape[1:]:
            raise PlanishError(f"the field {name!r} must hold real numbers, not {rows.dtype} {rows.shape}")
