"""Fields in files of their own: a solver's restart, a .sol file, or another mesh file."""

from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from planish.errors import PlanishError
from planish.io import atomic, formats, render
from planish.io.ids import deck_layout
from planish.io.ragged import same_vertices
from planish.io.scan import contents
from planish.io.source import Solution, is_bookkeeping, listed, warn
from planish.io.surfaces.precision import rounding_of
from planish.mesh.blocks import Block, dimension_of
from planish.mesh.mesh import Mesh, to_blocks

# By suffix, a module with `load(path, data, mesh)`, which gives a `Solution` in the order of the mesh's
# vertices, or None to have the file read as a mesh. If such files can be written it also has
# `save(path, mesh, names, came)`, which refuses what it must and then gives the chunks of those fields.
MODULES = {
    ".csv": "su2.restart",
    ".dat": "su2.restart",
    ".frd": "abaqus.frd",
    ".sol": "medit.field_file",
    ".solb": "medit.field_file",
}
FOOT = 12.0  # with US units, SU2 reads a mesh in inches and writes its results in feet


def module_of(path: Path) -> ModuleType | None:
    name = MODULES.get(path.suffix.lower())
    return import_module(f"planish.io.{name}") if name else None


def _format_of(path: Path) -> formats.Format:
    """Of a solution that is a mesh file."""
    try:
        return formats.format_of(path)
    except PlanishError:
        raise PlanishError(
            f"a solution's name ends in {', '.join(MODULES)}, or as that of a mesh with fields, like .vtu"
        ) from None


def _cells(mesh: Mesh) -> dict[str, Block]:
    return {b.kind: b for b in to_blocks(mesh) if dimension_of(b) == mesh.cells.shape[1] - 1}


def _rows_in(other: Block | None, block: Block) -> np.ndarray | slice | None:
    """Where another file has the cells of a block, if it has them all."""
    if other is None:
        return None
    if np.array_equal(other.vertices, block.vertices):
        return slice(None)
    firsts, which = same_vertices(np.concatenate([other.vertices, block.vertices]))
    return firsts[which[len(other.vertices) :]] if firsts[-1] < len(other.vertices) else None


def _of_mesh_file(path: Path, other: Mesh, mesh: Mesh) -> Solution:
    """Tags and labels describe the mesh, which has its own."""

    def fields(data: dict[str, np.ndarray], rows: np.ndarray | slice = slice(None)) -> dict[str, np.ndarray]:
        skipped = other.source.tag_field, mesh.source.tag_field
        return {
            key: each[rows] for key, each in data.items() if not is_bookkeeping(key) and key not in skipped
        }

    found, theirs = _matched(Solution(fields(other.point_data), points=other.points), mesh), _cells(other)
    if names := [name for block in theirs.values() for name in fields(block.data)]:
        rows = {kind: _rows_in(theirs.get(kind), block) for kind, block in _cells(mesh).items()}
        cell_data = {kind: fields(theirs[kind].data, own) for kind, own in rows.items() if own is not None}
        if len(cell_data) == len(rows):
            return found._replace(cell_data=cell_data)
        warn(path, f"its cells are not those of the mesh, so the cell fields {listed(names)} are left out")
    return found


def _matched(found: Solution, mesh: Mesh) -> Solution:
    """The solution with its unit, if its vertices are those of the mesh."""
    if found.points is None:
        return found
    advice = "give the solution that was computed on this mesh"
    if len(found.points) != len(mesh.points):
        counts = f"{len(found.points):,} vertices, but the mesh has {len(mesh.points):,}"
        raise PlanishError(f"it has values for {counts}; {advice}")
    space = min(found.points.shape[1], mesh.points.shape[1])
    theirs, ours = found.points[:, :space].astype(np.float64, copy=False), mesh.points[:, :space]
    slack, their_slack = rounding_of(ours), rounding_of(np.where(np.isfinite(theirs), theirs, 0.0))

    def strays(unit: float) -> np.ndarray:
        return np.flatnonzero(~(np.abs(unit * theirs - ours) <= slack + unit * their_slack).all(axis=1))

    if not len(wrong := strays(1.0)):
        return found
    if mesh.source.format == formats.SU2.name and not len(strays(FOOT)):
        return found._replace(unit=FOOT)
    raise PlanishError(
        f"{len(wrong):,} of its vertices are not where the mesh has them: number {wrong[0]} is at "
        f"{tuple(theirs[wrong[0]].tolist())}, and not at {tuple(ours[wrong[0]].tolist())}; {advice}"
    )


def _load(path: Path, mesh: Mesh, read_mesh: Callable[[Path], Mesh]) -> Solution:
    module = module_of(path)
    if module and (found := module.load(path, contents(path), mesh)):
        found = _matched(found._replace(module=module.__name__), mesh)
    else:
        _format_of(path)
        found = _of_mesh_file(path, read_mesh(path), mesh)
    if not found.point_data and not any(found.cell_data.values()):
        raise PlanishError("it holds no fields")
    return found


def attach(mesh: Mesh, paths: Sequence[Path], read_mesh: Callable[[Path], Mesh]) -> None:
    """Add the fields of these files to a mesh that has just been read. The first of a name wins."""
    point_data: dict[str, np.ndarray] = {}
    cell_data: dict[str, dict[str, np.ndarray]] = {kind: {} for kind in _cells(mesh)}
    for path in paths:
        with atomic.naming("read", path):
            found = _load(path, mesh, read_mesh)
        point_data |= {name: rows for name, rows in found.point_data.items() if name not in point_data}
        for kind, data in found.cell_data.items():
            cell_data[kind] |= {name: rows for name, rows in data.items() if name not in cell_data[kind]}
        mesh.source.solutions += (found.without_values(),)
    mesh.point_data |= point_data
    mesh.blocks = tuple(b._replace(data=b.data | cell_data.pop(b.kind, {})) for b in mesh.blocks)
    mesh.cell_data |= next(iter(cell_data.values()), {})


def _earlier(mesh: Mesh) -> tuple[Solution, ...]:
    return getattr(mesh.source, "solutions", ())


def names_read(mesh: Mesh) -> list[str]:
    """The vertex fields that came from other mesh files."""
    return [name for each in _earlier(mesh) if not each.module for name in each.point_data]


def names_of_calculix(mesh: Mesh) -> list[str]:
    return [name for each in _earlier(mesh) if each.module.endswith(".frd") for name in each.point_data]


def names_in_deck(mesh: Mesh) -> list[str]:
    """The fields that a deck does not lose: those of its own cards, and CalculiX's, which it finds anew."""
    layout = deck_layout(mesh)
    return [*names_of_calculix(mesh), *(layout.fields if layout else ())]


def check_target(path: Path) -> None:
    if module := module_of(path):
        writable = hasattr(module, "save")
    else:
        writable = "point_data" in _format_of(path).keeps.split()
    if not writable:
        raise PlanishError("fields cannot be written in this format; use .vtu, .sol, or SU2's .csv or .dat")
    atomic.check_target(path)


def save(module: ModuleType, path: Path, mesh: Mesh) -> tuple[list[str], render.Chunks]:
    """The vertex fields that go into a file, and its contents: those of the first like it, or else all."""
    came = next((each for each in _earlier(mesh) if each.module == module.__name__ and each.point_data), None)
    names = list(came.point_data) if came else [name for name in mesh.point_data if not is_bookkeeping(name)]
    if missing := [name for name in names if name not in mesh.point_data]:
        raise PlanishError(f"the solution came with the fields {listed(missing)}, which the mesh has no more")
    if not names:
        raise PlanishError("the mesh has no vertex fields; read it with `solution=`, or --solution")
    return names, module.save(path, mesh, names, came)
