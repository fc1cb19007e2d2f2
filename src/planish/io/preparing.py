"""From a mesh to the checked `Job` that a format's writer takes."""

from collections.abc import Container, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from planish.errors import PlanishError
from planish.io import formats, groups, ids
from planish.io.source import MOVE_METRIC, Job, Source, checksum, fingerprint
from planish.mesh.blocks import PARTS, dimension_of, vertex_numbers, with_field
from planish.mesh.mesh import Block, Mesh, host_mesh, to_blocks
from planish.mesh.prisms import mirrored


def _blank_source(target: formats.Format) -> Source:
    """The defaults of a new file in this format."""
    version, mirror = "".join(target.versions[:1]), target in formats.EITHER_HANDEDNESS
    return Source(target.name, bool(target.binary), version, mirrored_prisms=mirror)


def prepare(path: Path, mesh: Mesh, binary: bool | None, version: str | None) -> tuple[formats.Format, Job]:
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
        check_fields(fields)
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


def check_fields(fields: Mapping[str, np.ndarray]) -> None:
    for name, rows in fields.items():
        if not isinstance(name, str) or not name:
            raise PlanishError(f"the name of a field must be a string that is not empty, not {name!r}")
        if rows.dtype.kind not in "biuf" or rows.itemsize > 8 or rows.ndim == 0 or 0 in rows.shape[1:]:
            raise PlanishError(f"the field {name!r} must hold real numbers, not {rows.dtype} {rows.shape}")


def keep_move_metric(job: Job, target: formats.Format) -> None:
    """Give a result of `move` its sizes as a field, in the formats that hold any field under its name."""
    memory, mesh = getattr(job.mesh.summary, "memory", None), job.mesh
    named = target in (formats.GMSH, formats.VTU, formats.VTK, formats.XDMF)
    if named and memory is not None and len(memory) == len(mesh.points):
        mesh.point_data = mesh.point_data | {MOVE_METRIC: memory}


def vertex_order(job: Job, target: formats.Format) -> np.ndarray | None:
    """The vertices as the file will list them, if it has an order of its own. Files of fields follow that."""
    order = getattr(target.load(), "vertex_order", None)
    return order(job) if order else None


def reordered(mesh: Mesh, order: np.ndarray) -> Mesh:
    """A host mesh with its vertices in this order."""
    new = np.argsort(order).astype(np.int32)
    names = "corners", "pinned", "required", "periodic", *(name for part in PARTS for name in part[::3])
    changed: dict[str, Any] = {name: new[rows] for name in names if (rows := getattr(mesh, name)) is not None}
    changed["blocks"] = tuple(block._replace(vertices=new[block.vertices]) for block in mesh.blocks)
    point_data = {name: rows[order] for name, rows in mesh.point_data.items()}
    return replace(mesh, points=mesh.points[order], point_data=point_data, model=None, **changed)


def fit(job: Job, target: formats.Format, elsewhere: Container[str] = (), only_fields: bool = False) -> None:
    """Take out what the format has no place for, and say so. A solution needs `only_fields`."""
    ids.drop_repeated_ids(job)
    job.warn_lost(*formats.losses(job, target, elsewhere, only_fields))
    job.blocks = [block for block in job.blocks if block.kind in target.kinds]
    if job.source.mirrored_prisms:
        job.blocks = mirrored(job.blocks)


def fit_whole(
    job: Job, target: formats.Format, elsewhere: Container[str] = (), only_fields: bool = False
) -> None:
    """`fit`, and the groups too. A piece of a mesh cannot tell what those cover."""
    keeps = target.keeps.split()
    if job.source is not job.mesh.source or target is formats.OTHER:
        groups.name_tags(job, several="overlaps" not in keeps or target is formats.OTHER)
    fit(job, target, elsewhere, only_fields)
    if "nodal" not in keeps:
        groups.replace_node_sets(job, with_points="points" in keeps)
    elif target is formats.OTHER:
        groups.add_faces(job)
    if "overlaps" not in keeps:
        groups.drop_hidden(job)
