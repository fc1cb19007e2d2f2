"""Every other format that meshlane knows. What a file keeps is found by reading it back."""

import dataclasses
import io
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import meshlane
import numpy as np
from meshlane._helpers import reader_map  # `meshlane.read` ends the process on a bad file

from planish.errors import PlanishError
from planish.io import render
from planish.io.source import Job, Source, is_bookkeeping, listed, warn
from planish.mesh.blocks import column, dimension_of, field_names, with_z
from planish.mesh.mesh import Block, Mesh, from_blocks, to_blocks, to_meshio

_PLANAR = ("dolfin-xml", "netgen", "med", "ansys", "tecplot", "exodus")  # the others need three coordinates
_CARRIED = ("points", "cells", "point_data", "cell_data", "point_sets", "cell_sets", "gmsh_periodic")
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
    def load() -> Mesh:
        neutral = reader_map[name](str(path))
        mesh = Mesh.from_meshio(neutral)
        extras = {key: value for key, value in vars(neutral).items() if key not in _CARRIED}
        mesh.source = Source("meshlane", version=name, layout=extras)
        return mesh

    return _quietly(name, load)


def read(path: Path, data: bytes) -> Mesh:
    mesh, printed = _load(path, formats_of(path)[0])
    if printed:
        warn(path, printed)
    return mesh


def check(job: Job) -> None:
    """Try the format on one cell of each kind."""
    if formats_of(job.path) == ["openfoam"]:
        raise PlanishError("OpenFOAM cases can be read but not written; write .msh and run gmshToFoam")
    cells = _cells(job)
    used = np.unique(np.concatenate([block.vertices[0] for block in cells]))
    blocks = [Block(block.kind, np.searchsorted(used, block.vertices[:1]), None, {}) for block in cells]
    _attempt(job, from_blocks(job.mesh.points[used], blocks), {})


def _cells(job: Job) -> list[Block]:
    return [block for block in job.blocks if dimension_of(block) == job.mesh.cells.shape[1] - 1]


def _attempt(job: Job, mesh: Mesh, extras: dict[str, Any]) -> tuple[dict[Path, render.Chunks], Mesh]:
    """The files that meshlane makes of a mesh, and the mesh that it finds in them."""
    name = formats_of(job.path)[0]
    neutral = to_meshio(mesh, tag_name=_TAG_FIELDS.get(name, "MaterialID"))
    neutral.points = neutral.points if name in _PLANAR else with_z(neutral.points)
    vars(neutral).update(extras | {"field_data": extras.get("field_data", {}) | neutral.field_data})
    facet_tags = [block.tags for block in to_blocks(mesh) if dimension_of(block) == 2]
    if name == "ugrid" and len(facet_tags) == 1 and facet_tags[0] is not None:
        neutral.cell_data = {_TAG_FIELDS[name]: facet_tags[0]}  # one array, not one to a block
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, job.path.name)
        _quietly(name, lambda: meshlane.write(path, neutral, name))
        files: dict[Path, render.Chunks] = {
            job.path.with_name(f.name): [f.read_bytes()] for f in Path(folder).iterdir()
        }
        try:
            back = _load(path, name)[0]
        except PlanishError as error:
            raise PlanishError(
                f"the {name} format does not hold this mesh; on reading it back, {error}"
            ) from None
    kept = {block.kind: len(block.vertices) for block in to_blocks(back)}
    for block in to_blocks(mesh):
        if dimension_of(block) == mesh.cells.shape[1] - 1 and kept.get(block.kind) != len(block.vertices):
            raise PlanishError(f"{name} files cannot hold cells of type {block.kind}; write .vtu instead")
    return files, back


def _simplified(job: Job) -> Iterator[Mesh]:
    """The mesh, and then less and less of it: many writers fail on what they have no place for."""
    yield job.mesh
    yield dataclasses.replace(job.mesh, groups=())
    yield from_blocks(job.mesh.points, _cells(job), point_data=job.mesh.point_data)
    yield from_blocks(job.mesh.points, [block._replace(tags=None, data={}) for block in _cells(job)])


def write(job: Job) -> dict[Path, render.Chunks]:
    same = job.source.version == formats_of(job.path)[0]
    extras = job.source.layout if same else {}
    # Dictionaries name things. Other attributes may be ids, one for each node or element.
    extras = {key: value for key, value in extras.items() if job.intact or isinstance(value, dict)}
    for mesh in [job.mesh] if same else _simplified(job):  # what came from this format must go back whole
        try:
            files, back = _attempt(job, mesh, extras)
            break
        except PlanishError as error:
            failure = error
    else:
        raise failure
    if not job.path.exists() and (taken := [other.name for other in files if other.exists()]):
        raise PlanishError(f"it would overwrite {listed(taken)}; remove that or choose another name")
    _compare(job, back)
    return files


def _compare(job: Job, back: Mesh) -> None:
    mesh, kept = job.mesh, {block.kind: block for block in to_blocks(back)}
    lost = []
    for block in job.blocks:
        other = kept.get(block.kind)
        if other is None or len(other.vertices) < len(block.vertices):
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
