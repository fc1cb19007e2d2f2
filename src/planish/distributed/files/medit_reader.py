"""Binary Medit meshes and fields, read by all ranks at once."""

import mmap
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from planish.distributed.contents import contents_of
from planish.distributed.exchange.directory import Directory
from planish.distributed.exchange.shard import Columns, flagged
from planish.distributed.exchange.team import Team
from planish.distributed.files.slices import fetched, opened, own_rows, read_rows
from planish.distributed.part import Part
from planish.distributed.whole import shared_out
from planish.errors import PlanishError
from planish.io.medit import solution
from planish.io.medit.mesh import REFERENCE, REQUIRED, Layout
from planish.io.medit.sections import Encoding, Sections, field_width
from planish.io.source import Source
from planish.mesh.blocks import RIDGE, compact
from planish.mesh.mesh import Mesh

SIMPLICES = {"Edges": 2, "Triangles": 3, "Tetrahedra": 4}  # and their vertices
# Sections that single out rows of another, and the field that they become.
FLAGS = {"Ridges": ("Edges", RIDGE)} | {f"Required{name}": (name, REQUIRED) for name in SIMPLICES}
VERTEX_LISTS = {"Corners": "corners", "RequiredVertices": "pinned"}
SOLUTIONS = {"SolAtVertices": "Vertices", "SolAtTriangles": "Triangles", "SolAtTetrahedra": "Tetrahedra"}


class Extent(NamedTuple):
    offset: int  # of the first row
    rows: int
    dtype: np.dtype
    types: list[int]  # of a solution's fields


class Index(NamedTuple):
    path: Path
    encoding: Encoding
    dimension: int
    extents: dict[str, Extent]

    def read(self, name: str, rows: range | None = None) -> np.ndarray:
        extent = self.extents[name]
        with opened(self.path) as file:
            return read_rows(file, extent.offset, extent.dtype, range(extent.rows) if rows is None else rows)


def _extent(data: Any, sections: Sections, name: str, start: int) -> Extent:
    encoding, types = sections.encoding, []

    def numbers(dtype: str, count: int) -> list[int]:
        nonlocal start
        first, start = start, start + count * int(dtype[-1])
        return np.frombuffer(data[first:start], dtype).tolist()

    (rows,), reals, integers = numbers(encoding.integer, 1), 0, SIMPLICES.get(name, 0) + 1
    if name == "Vertices":
        reals = sections.dimension
    elif name in SOLUTIONS:
        types = numbers(encoding.word, *numbers(encoding.word, 1))
        if not types or not set(types) <= {1, 2, 3, 4}:
            raise ValueError(types)
        reals, integers = sum(field_width(code, sections.dimension) for code in types), 0
    layout = [("reals", encoding.real, (reals,)), ("integers", encoding.integer, (integers,))]
    return Extent(start, rows, np.dtype(layout), types)


def index_of(path: Path, known: Any) -> Index | None:
    """None unless the file is binary, sound, and has only `known` sections. The serial reader says what is
    wrong with it, or reads it."""
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data[:4] not in (b"\1\0\0\0", b"\0\0\0\1"):
                return None
            sections, extents = Sections(data), {}  # type: ignore[arg-type]
            for name, start, end in sections.spans:
                extent = _extent(data, sections, name, start)
                if name in extents or extent.offset + extent.rows * extent.dtype.itemsize != end:
                    return None
                extents[name] = extent
    except (OSError, ValueError, BufferError):
        return None
    extents = {name: extent for name, extent in extents.items() if extent.rows}
    return (
        Index(path, sections.encoding, sections.dimension, extents) if extents.keys() <= set(known) else None
    )


def mesh_indices(path: Path, solutions: list[Path]) -> list[Index] | None:
    """Those of a mesh and of its field files, if all ranks can read them."""
    index = index_of(path, ["Vertices", *SIMPLICES, *FLAGS, *VERTEX_LISTS])
    if not index or "Vertices" not in index.extents or not (cells := _cell_section(index)):
        return None
    if any(name in index.extents and counted not in index.extents for name, (counted, _) in FLAGS.items()):
        return None
    beside = next(filter(Path.is_file, solution.companions(path)), None)
    if len(paths := list(dict.fromkeys(each.resolve() for each in (beside, *solutions) if each))) > 1:
        return None
    found = [index_of(each, ["SolAtVertices", f"SolAt{cells}"]) for each in paths]
    for fields in found:
        if not fields or any(
            each.rows != index.extents[SOLUTIONS[name]].rows for name, each in fields.extents.items()
        ):
            return None
    return [index, *filter(None, found)]


def _cell_section(index: Index) -> str | None:
    return next((name for name in ("Tetrahedra", "Triangles") if name in index.extents), None)


def own_fields(team: Team, index: Index, section: str, prefix: str) -> Columns:
    """This rank's `own_rows`."""
    if not (extent := index.extents.get(section)):
        return {}
    with np.errstate(invalid="ignore"):
        columns = index.read(section, own_rows(team, extent.rows))["reals"].astype(np.float64)
    return solution.split_fields(prefix, extent.types, columns, index.dimension)


def _numbers(index: Index, name: str, given: np.ndarray, counted: str, first: int = 0) -> np.ndarray:
    """Rows of numbers of the section `counted`, from 0."""
    count = index.extents[counted].rows
    if len(given) and not 1 <= given.min() <= given.max() <= count:
        row = np.flatnonzero(((given < 1) | (given > count)).any(axis=1))[0]
        raise PlanishError(
            f"{name} entry {first + row + 1} has {given[row].tolist()}, but there are {count} {counted}"
        )
    return given.astype(np.int64) - 1


def _elements(team: Team, index: Index, name: str) -> dict[str, Any]:
    rows = own_rows(team, index.extents[name].rows)
    table, data = index.read(name, rows)["integers"], {}
    for section, (counted, field) in FLAGS.items():
        if counted == name and section in index.extents:
            chosen = _numbers(index, section, index.read(section)["integers"], name)[:, 0]
            data[field] = flagged(
                len(rows), chosen[(rows.start <= chosen) & (chosen < rows.stop)] - rows.start
            ).astype(np.int32)
    vertices = _numbers(index, name, table[:, :-1], "Vertices", rows.start)
    return {
        "rows": vertices,
        "tags": compact(table[:, -1]),
        "data": data,
        "numbers": np.arange(rows.start, rows.stop),
    }


def _only_on_boundary(team: Team, part: Part) -> bool:
    """Whether only the vertices of listed elements have references."""
    assert part.mesh
    if (references := part.mesh.point_data.get(REFERENCE)) is None:
        return False
    listed = np.zeros(len(references), bool)
    for rows in (part.mesh.facets, part.mesh.edges, part.mesh.corners):
        listed[[] if rows is None else rows] = True
    return not team.any(references[~Directory(team, part.ids).reduce(listed, np.logical_or)].any())


def read(team: Team, index: Index, fields: Index | None = None) -> Part:
    count, top = index.extents["Vertices"].rows, _cell_section(index)
    names = [name for name in reversed(SIMPLICES) if SIMPLICES[name] <= SIMPLICES[top or ""]]
    kinds = zip(("cells", "facets", "edges"), names, strict=False)
    elements = {kind: _elements(team, index, name) for kind, name in kinds if name in index.extents}
    lists = {}
    for name, attribute in VERTEX_LISTS.items():
        if name in index.extents:
            rows = own_rows(team, index.extents[name].rows)
            lists[attribute] = _numbers(
                index, name, index.read(name, rows)["integers"], "Vertices", rows.start
            )[:, 0]
    rows = own_rows(team, count)
    table = index.read("Vertices", rows)
    columns = {"points": table["reals"].astype(np.float64)}
    if team.any(table["integers"].any()):
        columns[REFERENCE] = table["integers"][:, 0].astype(
            np.int64 if index.encoding.version == 4 else np.int32
        )
    if fields:
        columns |= own_fields(team, fields, "SolAtVertices", "sol")
        elements["cells"]["data"] |= own_fields(team, fields, f"SolAt{top}", "cell_sol")

    used = [
        np.arange(rows.start, rows.stop),
        *lists.values(),
        *(each["rows"].ravel() for each in elements.values()),
    ]
    ids, local = np.unique(np.concatenate(used), return_inverse=True)
    places = iter(np.split(local.astype(np.int32), np.cumsum([len(each) for each in used]))[1:])
    given: dict[str, Any] = {attribute: next(places) for attribute in lists}
    required = [np.empty(0, np.int32)]
    for kind, each in elements.items():
        given[kind] = next(places).reshape(each["rows"].shape)
        given |= {
            "tags" if kind == "cells" else f"{kind[:-1]}_tags": each["tags"],
            f"{kind[:-1]}_data": each["data"],
        }
        required.append(
            given[kind][each["data"][REQUIRED] > 0].ravel() if REQUIRED in each["data"] else required[0]
        )
    columns = fetched(team, columns, count, ids)
    mesh = Mesh(columns.pop("points"), point_data=columns, required=np.concatenate(required), **given)
    numbers = {kind: each["numbers"] for kind, each in elements.items()}
    if "corners" in lists:
        numbers["corners"] = np.array(own_rows(team, index.extents["Corners"].rows))
    del elements, used, local
    _, version, byte_order = index.encoding
    source = Source("Medit", True, str(version), byte_order, single=version == 1)
    part = shared_out(team, contents_of(team, Part(mesh, ids, numbers=numbers))[0], source)
    source.layout = Layout(
        list(index.extents), [], [], [], {}, boundary_references=_only_on_boundary(team, part)
    )
    return part
