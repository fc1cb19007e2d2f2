"""Mesh files. The extension chooses the format, and a mesh goes back out the way it came in."""

import os
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from planish.errors import PlanishError
from planish.io import atomic, formats, render, solutions
from planish.io.preparing import check_fields, fit_whole, keep_move_metric, prepare, reordered, vertex_order
from planish.io.scan import contents
from planish.io.source import FormatWarning
from planish.mesh.blocks import field_names
from planish.mesh.mesh import Mesh, host_arrays, host_mesh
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
        solutions.attach(mesh, solution_paths(solution), _read_mesh)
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
        target, job = prepare(path, mesh, binary, version)
    keep_move_metric(job, target)
    files: Files = {}
    elsewhere = solutions.names_in_deck(mesh) if target is formats.ABAQUS else []
    if solution is not None:
        if (order := vertex_order(job, target)) is not None:
            mesh = reordered(job.mesh, order)
        with atomic.naming("write", solution) as solution:
            elsewhere, contents_of = _prepare_solution(solution, path, mesh)
            files = contents_of()
    with atomic.naming("write", path):
        fit_whole(job, target, elsewhere)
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
        prepare(path, mesh, binary, version)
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
        check_fields(arrays)
        atomic.save({path: solution.standalone(path, arrays, mesh)})


def solution_paths(names: Any) -> list[Path]:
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
    target, job = prepare(path, mesh, None, None)

    def files() -> Files:
        fit_whole(job, target, only_fields=True)
        return target.load().write(job)

    return [*mesh.point_data, *field_names(job.blocks)], files
