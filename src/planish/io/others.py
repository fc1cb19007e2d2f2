"""Every other format that meshlane knows. What a file keeps is found by reading it back."""

import io
import tempfile
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import meshlane
from meshlane._helpers import reader_map  # `meshlane.read` ends the process on a bad file

from planish.errors import PlanishError
from planish.io import render
from planish.io.formats import is_bookkeeping, listed
from planish.io.source import Job, Source, warn
from planish.mesh.convert import column, dimension_of, field_names, from_meshio, to_blocks, to_meshio, with_z
from planish.mesh.mesh import Mesh

_PLANAR = ("dolfin-xml", "netgen", "med", "ansys", "tecplot", "exodus")  # the others need three coordinates
_TAG_FIELDS = {"med": "cell_tags", "ugrid": "ugrid:ref", "nastran": "nastran:ref", "netgen": "netgen:index"}


def formats_of(path: Path) -> list[str]:
    name = path.name.lower()
    known = meshlane.extension_to_filetypes.items()
    return [
        f
        for suffix, formats in known
        if name.endswith(suffix)
        for f in formats
        if f != "gmsh" and f in reader_map
    ]


def _quietly(name: str, action: Callable[[], Any]) -> tuple[Any, str]:
    """meshlane prints its warnings, and raises whatever a bad file happens to cause."""
    printed = io.StringIO()
    try:
        with redirect_stdout(printed), redirect_stderr(printed):
            return action(), " ".join(printed.getvalue().split())
    except ImportError as error:
        raise PlanishError(f"the {name} format needs the package {error.name}; install it") from None
    except (PlanishError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise PlanishError(f"meshlane failed on it as {name} ({type(error).__name__}: {error})") from error


def _load(path: Path, name: str) -> tuple[Mesh, str]:
    return _quietly(name, lambda: from_meshio(reader_map[name](str(path))))


def read(path: Path, data: bytes) -> Mesh:
    name = formats_of(path)[0]
    mesh, printed = _load(path, name)
    if printed:
        warn(path, printed)
    mesh.source = Source("meshlane", version=name)
    return mesh


def check(job: Job) -> None:
    if formats_of(job.path) == ["openfoam"]:
        raise PlanishError("OpenFOAM cases can be read but not written; write .msh and run gmshToFoam")


def write(job: Job) -> dict[Path, render.Chunks]:
    name = formats_of(job.path)[0]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, job.path.name)
        neutral = to_meshio(job.mesh, tag_name=_TAG_FIELDS.get(name, "MaterialID"))
        neutral.points = neutral.points if name in _PLANAR else with_z(neutral.points)
        _quietly(name, lambda: meshlane.write(path, neutral, name))
        _compare(job, _load(path, name)[0], name)
        files: dict[Path, render.Chunks] = {
            job.path.with_name(f.name): [f.read_bytes()] for f in Path(folder).iterdir()
        }
    if not job.path.exists() and (taken := [other.name for other in files if other.exists()]):
        raise PlanishError(f"it would overwrite {listed(taken)}; remove that or choose another name")
    return files


def _compare(job: Job, back: Mesh, name: str) -> None:
    mesh, kept = job.mesh, {block.kind: block for block in to_blocks(back)}
    lost = []
    for block in job.blocks:
        other = kept.get(block.kind)
        if other is None or len(other.vertices) < len(block.vertices):
            if dimension_of(block) == mesh.cells.shape[1] - 1:
                raise PlanishError(f"{name} files cannot hold cells of type {block.kind}; write .vtu instead")
            lost.append(f"{len(block.vertices)} elements of type {block.kind}")
        elif (
            block.tags is not None
            and block.tags.any()
            and set(block.tags.tolist()) != set(column([other], None)[0].tolist())
        ):
            lost.append(f"the tags of the elements of type {block.kind}")
    fields = [field for field in mesh.point_data if field not in back.point_data]
    fields += [field for field in field_names(job.blocks) if field not in field_names(kept.values())]
    if fields := [field for field in fields if not is_bookkeeping(field)]:
        lost.append(f"the fields {listed(fields)}")
    if names := [group for group in mesh.names if group not in back.names]:
        lost.append(f"the names {listed(names)}")
    if back.points.shape[0] == len(mesh.points):
        error = abs(with_z(back.points) - with_z(mesh.points)).max()
        if error > 1e-12 * abs(mesh.points).max():
            lost.append(f"all digits of the coordinates (they change by up to {error:.1g})")
    if lost:
        job.warn(f"this format does not keep {'; '.join(lost)}")
