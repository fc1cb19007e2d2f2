"""STL surfaces. The file repeats each vertex for every triangle; its copies are merged."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from planish.errors import PlanishError
from planish.io import render
from planish.io.naming import named_groups, tags_for
from planish.io.ragged import distinct, partition
from planish.io.scan import Scanner, decode, parse, shown
from planish.io.source import Job, Source, survives_rounding
from planish.io.surfaces.mending import mended
from planish.mesh.blocks import column, with_z
from planish.mesh.mesh import Block, Group, Mesh, from_blocks

ATTRIBUTE = "stl:attribute"
_HEADER_BYTES = 80
_RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_SOLID = re.compile(rb"\s*solid([^\n]*)")
_VERTEX = re.compile(rb"vertex\s+(\S+\s+\S+\s+\S+)")
_FACET = "facet normal %r %r %r\n outer loop\n" + "  vertex %r %r %r\n" * 3 + " endloop\nendfacet\n"


def read(path: Path, data: bytes) -> Mesh:
    count = int.from_bytes(data[_HEADER_BYTES : _HEADER_BYTES + 4], "little")
    spare = len(data) - _HEADER_BYTES - 4 - count * _RECORD.itemsize
    if 0 <= spare < _RECORD.itemsize:  # a binary header, too, may start with "solid"
        records = np.frombuffer(data, _RECORD, count, _HEADER_BYTES + 4)
        attributes = {ATTRIBUTE: records["attribute"].astype(np.int32)} if records["attribute"].any() else {}
        source = Source("STL", True, layout=data[:_HEADER_BYTES])
        return _merged(path, Block("triangle", records["corners"], None, attributes), source=source)
    if b"\0" in data:
        held = max(len(data) - _HEADER_BYTES - 4, 0) // _RECORD.itemsize
        raise PlanishError(
            f"it declares {count} triangles but holds {held}; it is cut short, or not an STL file"
        )
    return _read_text(path, data)


def _read_text(path: Path, data: bytes) -> Mesh:
    scanner = Scanner(data.lower())
    names: list[str] = []
    corners: list[np.ndarray] = []
    while not corners or scanner.data[scanner.position : scanner.position + 4096].strip():
        if not (solid := _SOLID.match(scanner.data, scanner.position)):
            raise scanner.error(
                f"expected `solid`, but found {shown(scanner.line())}; this is not an STL file"
            )
        if (end := scanner.data.find(b"endsolid", solid.end())) < 0:
            raise scanner.error("this solid has no `endsolid`; the file is cut short", solid.end())
        rows = _VERTEX.findall(scanner.data, solid.end(), end)
        values = parse(b" ".join(rows), np.float64)
        if values is None:
            for vertex in _VERTEX.finditer(scanner.data, solid.end(), end):
                scanner.numbers(*vertex.span(1), np.float64)
        if values is None or len(values) != 9 * scanner.data.count(b"endfacet", solid.end(), end):
            raise scanner.error("not every facet of this solid has three vertices", solid.end())
        names.append(decode(data[solid.start(1) : solid.end(1)].strip()))
        corners.append(values.reshape(-1, 3))
        scanner.position = end
        scanner.line()
    solids = list(dict.fromkeys(names))
    tag_of = dict(zip(solids, tags_for(solids), strict=True))
    counts = [len(rows) // 3 for rows in corners]
    tags = np.repeat(np.array([tag_of[name] for name in names], np.int32), counts)
    groups = tuple(Group(name, 2, tag) for name, tag in tag_of.items() if name)
    triangles = Block("triangle", np.concatenate(corners), tags if groups else None, {})
    return _merged(path, triangles, groups=groups, source=Source("STL", layout=b""))


def _merged(path: Path, triangles: Block, **attributes: Any) -> Mesh:
    """`triangles` has the coordinates of corners in place of their numbers."""
    corners = triangles.vertices.reshape(-1, 3)
    firsts, vertices = distinct(list(corners.T.copy()))
    mesh = from_blocks(corners[firsts], [triangles._replace(vertices=vertices.reshape(-1, 3))], **attributes)
    return mended(path, mesh, numbered=False).mesh


def write(job: Job) -> dict[Path, render.Chunks]:
    cells = job.blocks[0]
    tags = column([cells], None)[0]
    corners = with_z(job.mesh.points)[cells.vertices]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), np.finfo(float).tiny)
    binary = job.binary and (job.chosen or tags.min() == tags.max())  # only text has several solids
    if binary and not survives_rounding(job.mesh):
        job.warn("written as text, as the 32-bit coordinates of binary STL would distort small cells")
        binary = False
    if not binary:
        if ATTRIBUTE in cells.data:
            job.warn("STL text does not keep the attribute bytes of the triangles")
        return {job.path: _solids(job, tags, normals, corners)}
    if tags.min() < tags.max() or job.mesh.names:
        job.warn("binary STL does not keep tags or names; pass binary=False for that")
    records = np.zeros(len(corners), _RECORD)
    records["normal"], records["corners"] = normals, corners
    records["attribute"] = cells.data.get(ATTRIBUTE, 0)
    header = (job.source.layout or b"planish").ljust(_HEADER_BYTES)
    return {job.path: [header, len(records).to_bytes(4, "little"), records.view(np.uint8)]}


def _solids(job: Job, tags: np.ndarray, normals: np.ndarray, corners: np.ndarray) -> Iterator[bytes]:
    names = {group.tag: render.one_line(group.name) for group in named_groups(job, 2)}
    for tag, rows in partition(tags):
        name = "" if job.mesh.tags is None else f" {names[tag]}"
        yield render.encode(f"solid{name}\n")
        yield from render.table(normals[rows], corners[rows], pattern=_FACET)
        yield render.encode(f"endsolid{name}\n")
