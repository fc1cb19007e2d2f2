"""The formats that meshlane knows. A file is read back before it replaces anything."""

import dataclasses
import gzip
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import meshlane
import numpy as np
from meshlane._helpers import reader_map  # `meshlane.read` ends the process on a bad file

from planish.errors import PlanishError
from planish.io import hdf5, render
from planish.io.naming import named_groups
from planish.io.others import (
    amended,
    cgns,
    exodus,
    fluent,
    kratos,
    med,
    nastran,
    netgen,
    off,
    ply,
    tetgen,
    wkt,
)
from planish.io.others.reading import Found, from_neutral, quietly
from planish.io.others.table import KEEPS, ONLY_NAMES, PACKAGES, PLANAR, TAG_FIELDS, Keeps, reduced
from planish.io.scan import contents
from planish.io.source import FormatWarning, Job, Source, is_bookkeeping, is_planar, listed, warn
from planish.io.surfaces.mending import mended
from planish.mesh.blocks import NODE_SETS, SETS, column, field_names, with_z
from planish.mesh.mesh import Block, Group, Mesh, to_blocks, to_meshio
from planish.mesh.tagging import tag_field, tags_to_field

READERS: dict[str, Callable[[Path, bytes], Found]] = {
    **{"ansys": fluent.read, "ansysInp": amended.mapdl, "avsucd": amended.avs, "cgns": cgns.read},
    **{"dolfin-xml": amended.dolfin, "exodus": exodus.read, "flac3d": amended.flac3d, "h5m": amended.moab},
    **{"mdpa": kratos.read, "med": med.read, "nastran": nastran.read, "off": off.read},
    **{"netgen": netgen.read, "permas": amended.permas, "ply": ply.read, "tecplot": amended.tecplot},
    **{"tetgen": tetgen.read, "ugrid": amended.ugrid, "wkt": wkt.read},
}
OWN_WRITERS = {
    **{"ansys": fluent.write, "cgns": cgns.write, "exodus": exodus.write, "netgen": netgen.write},
    **{"off": off.write, "tetgen": tetgen.write},
}
_AMENDED_WRITERS = {"mdpa": kratos.write, "med": med.write, "nastran": nastran.write, "ply": ply.write}
_HDF5_SIGNATURE = b"\x89HDF"
_ORIGINAL = "planish:original"  # in a layout: the file, if the mesh has only a part of it
_FIELDS = "planish:fields"  # in a layout: the names of those that were read


def formats_of(path: Path) -> list[str]:
    known = meshlane.extension_to_filetypes.items()
    found = [name for suffix, names in known if path.name.lower().endswith(suffix) for name in names]
    return [name for name in found if name != "gmsh" and name in reader_map]


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _load(path: Path, data: bytes, name: str) -> tuple[Found, str]:
    def load() -> Found:
        if data.startswith(_HDF5_SIGNATURE) and PACKAGES.get(name) == "h5py":
            with hdf5.h5py().File(path, "r") as file:
                for dataset in hdf5.datasets(file):
                    hdf5.check_backed(dataset)
        if name not in READERS:
            return from_neutral(reader_map[name](str(path)))
        return READERS[name](path, gzip.decompress(data) if _is_packed(path) else data)

    failure = (
        f"it is damaged, or has a part of the {name} format that is not supported; export it as .msh or .vtu"
    )
    return quietly(name, load, failure)


def read(path: Path, data: bytes) -> Mesh:
    name = formats_of(path)[0]
    (mesh, unread, attributes), printed = _load(path, data, name)
    mesh.source = Source("meshlane", version=name, layout=attributes or {})
    field = tag_field(blocks := to_blocks(mesh))
    mesh.source.layout[_FIELDS] = {*mesh.point_data, *field_names(blocks)}
    if field and all(map(np.array_equal, column(blocks, field), column(blocks, None))):
        mesh.source.tag_field = field
    if printed:
        warn(path, printed)
    if unread:
        warn(path, f"{'; '.join(unread)} are left out")
    if unread or printed:
        mesh.source.layout[_ORIGINAL] = os.path.realpath(path)
    return mended(path, mesh).mesh if name == "ply" else mesh


def _check_cells(job: Job, name: str, is_kept: Callable[[Block], bool]) -> None:
    for block in job.blocks_of(job.top):
        if not is_kept(block):
            raise PlanishError(f"{name} files cannot hold cells of type {block.kind}; write .vtu instead")


def check(job: Job) -> None:
    name = formats_of(job.path)[0]
    origin = job.mesh.source
    if origin is job.source and origin.layout and origin.layout.get(_ORIGINAL) == os.path.realpath(job.path):
        raise PlanishError("it holds more than was read from it, and that would be lost; choose another name")
    quietly(name, lambda: import_module(PACKAGES.get(name, "meshlane")), "its package cannot be loaded")
    if name in ("ansys", "tetgen") and job.top == 2 and not is_planar(job.mesh.points):
        raise PlanishError(f"{name} files cannot hold a surface in 3D; write .vtu instead")
    _check_cells(job, name, lambda block: KEEPS.get(name, Keeps()).holds(block.kind))


class _SurfaceTags(list):
    """The UGRID writer wants one array of tags, and reshapes it for the triangles and again for the quads."""

    def reshape(self, *shape: int) -> np.ndarray:
        return self.pop(0).reshape(shape)


def _all_named(job: Job) -> Iterator[Group]:
    """Groups of one name are one set, so the made-up names of facets and edges differ from those of cells."""
    for dimension in range(4):
        for group in named_groups(job, dimension):
            if group.name != f"tag_{group.tag}" or dimension == job.top:
                yield from [group] * (group.name != "tag_0")
            elif group.tag:
                yield group._replace(name=f"{group.name}_{dimension}d")


def _neutral(job: Job, name: str) -> Any:
    """The `meshlane.Mesh` to write. What came from this format goes back whole, unless it has new fields."""
    same, keeps = job.source.version == name, KEEPS.get(name, Keeps())
    if name in ONLY_NAMES and not same:
        job = dataclasses.replace(job, mesh=dataclasses.replace(job.mesh, groups=tuple(_all_named(job))))
    own = [block for block in job.blocks if block.kind in job.source.fingerprint or keeps.holds(block.kind)]
    whole = same and job.source.layout.get(_FIELDS, set()) >= {*job.mesh.point_data, *field_names(own)}
    mesh, blocks = (job.mesh, own) if whole else reduced(job.mesh, job.blocks, keeps)
    neutral = to_meshio(mesh, blocks, tag_name=TAG_FIELDS.get(name, "MaterialID"))
    if name in TAG_FIELDS and any(block.tags is not None for block in blocks):
        tags = {TAG_FIELDS[name]: column(blocks, None)}
        if name == "avsucd":  # several kinds of element can have one field only
            neutral.cell_data.pop(tag_field(tags_to_field(blocks, TAG_FIELDS[name])))
        neutral.cell_data = tags | neutral.cell_data | tags  # AVS takes the first field of integers
    if name == "med":  # its families say what these do
        neutral.point_data.pop(NODE_SETS, None)
        neutral.cell_data.pop(SETS, None)
    neutral.points = neutral.points if name in PLANAR else with_z(neutral.points)
    # Dictionaries name things. Other attributes may be ids, one for each node or element.
    for key, value in job.source.layout.items() if same else ():
        if job.intact or isinstance(value, dict):
            setattr(neutral, key, value | neutral.field_data if key == "field_data" else value)
    if name == "ugrid":
        faces = [block for kind in ("triangle", "quad") for block in job.blocks if block.kind == kind]
        tagged = any(block.tags is not None for block in faces)
        neutral.cell_data = {TAG_FIELDS[name]: _SurfaceTags(column(faces, None))} if tagged else {}
    return neutral


def _save(job: Job, name: str, path: Path) -> None:
    if name in OWN_WRITERS:
        for file, chunks in OWN_WRITERS[name](path, *reduced(job.mesh, job.blocks, KEEPS[name])).items():
            file.write_bytes(b"".join(chunks))
    elif name in _AMENDED_WRITERS:
        _AMENDED_WRITERS[name](path, _neutral(job, name))
    else:
        meshlane.write(path, _neutral(job, name), name)
    if _is_packed(path):
        path.write_bytes(gzip.compress(path.read_bytes(), mtime=0))


def _outdated(job: Job, name: str, files: dict[Path, bytes]) -> list[str]:
    """Files beside the output that describe the mesh which it replaces."""
    found = amended.dolfin_functions(job.path) if name == "dolfin-xml" else []
    if name == "tetgen" and not job.intact:
        found = [tetgen.beside(job.path, suffix) for suffix in tetgen.COMPANIONS]
    return [file.name for file in found if file.exists() and file not in files and job.path.exists()]


def write(job: Job) -> dict[Path, render.Chunks]:
    name = formats_of(job.path)[0]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, job.path.name)
        quietly(
            name, lambda: _save(job, name, path), f"the {name} format does not hold this mesh; write .vtu"
        )
        files = {job.path.with_name(file.name): file.read_bytes() for file in Path(folder).iterdir()}
        try:
            with warnings.catch_warnings(action="ignore", category=FormatWarning):
                back = _load(path, contents(path), name)[0].mesh
        except PlanishError as error:
            cause = f"the {name} format does not hold this mesh; on reading it back, {error}"
            raise PlanishError(cause) from None
    if name == "tetgen":
        files = tetgen.emptied(job.path) | files
    counts = {block.kind: len(block.vertices) for block in to_blocks(back)}
    _check_cells(job, name, lambda block: counts.get(block.kind) == len(block.vertices))
    if not job.path.exists() and (taken := [other.name for other in files if other.exists()]):
        raise PlanishError(f"it would overwrite {listed(taken)}; remove that or choose another name")
    if outdated := _outdated(job, name, files):
        raise PlanishError(f"{listed(outdated)} would no longer fit it; remove that or choose another name")
    _compare(job, back)
    return {path: [content] for path, content in files.items()}


def _tag_set(block: Block) -> set[int]:
    return set(column([block], None)[0].tolist())


def _compare(job: Job, back: Mesh) -> None:
    mesh, kept = job.mesh, {block.kind: block for block in to_blocks(back)}
    lost, renumbered = [], []
    for block in job.blocks:
        other = kept.get(block.kind)
        if other is None or len(other.vertices) < len(block.vertices):
            lost.append(f"{len(block.vertices)} elements of type {block.kind}")
        elif (tags := _tag_set(block)) not in ({0}, found := _tag_set(other)):
            if len(tags) == len(found) and found != {0}:
                renumbered.append(block.kind)
            else:
                lost.append(f"the tags of the elements of type {block.kind}")
    if renumbered:
        lost.append(f"the numbers of the tags of the elements of type {', '.join(renumbered)}")
    fields = [field for field in mesh.point_data if field not in back.point_data]
    fields += [field for field in field_names(job.blocks) if field not in field_names(kept.values())]
    fields = [field for field in fields if not is_bookkeeping(field) and field != job.tag_field]
    new = {*back.point_data, *field_names(kept.values())} - {*mesh.point_data, *field_names(job.blocks)}
    if split := [field for field in fields if sum(name.startswith(field) for name in new) > 1]:
        job.warn(f"the fields {listed(split)} are written as one scalar for each component")
    if fields := [field for field in fields if field not in split]:
        lost.append(f"the fields {listed(fields)}")
    if names := [group for group in mesh.names if group not in back.names]:
        lost.append(f"the names {listed(names)}")
    if mesh.periodic is not None and len(mesh.periodic) and back.periodic is None:
        lost.append(f"{len(mesh.periodic)} periodic pairs")
    if back.points.shape[0] == len(mesh.points):
        error = abs(with_z(back.points) - with_z(mesh.points)).max()
        if error > 1e-12 * abs(mesh.points).max():
            lost.append(f"all digits of the coordinates (they change by up to {error:.1g})")
    job.warn_lost(*lost)
