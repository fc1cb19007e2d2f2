"""VTK's XML format for unstructured grids."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from planish.errors import PlanishError
from planish.io import render
from planish.io.source import Job, Source, warn
from planish.io.vtk import cells, markup
from planish.io.vtk.vtu_arrays import LZMA, TYPES, ZLIB, ArrayWriter, Storage, read_array, split_appended
from planish.mesh.blocks import joined, vertex_numbers, with_z
from planish.mesh.mesh import Mesh
from planish.mesh.tagging import groups_to_field_data

_PLACES = {"point": "PointData", "cell": "CellData"}


class Layout(NamedTuple):
    storage: Storage
    roles: dict[str, dict[str, str]]  # which field of each place is its Scalars, Vectors, ...
    components: dict[tuple[str, str], dict[str, str]]  # their names
    grid_fields: dict[str, np.ndarray]
    pieces: int = 1


def read(path: Path, data: bytes) -> Mesh:
    storage = Storage()
    text, appended = split_appended(data, storage)
    root = markup.parse(text, "VTKFile", "VTU")
    _read_storage(root, storage)
    grid = markup.child(root, "UnstructuredGrid")
    storage.format = markup.child(grid, "Piece/Points/DataArray").get("format", "ascii")
    layout = Layout(storage, {}, {}, {}, len(grid.findall("Piece")))

    def fields(parent: Element | None, place: str, rows: int | None) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {}
        for index, element in enumerate(() if parent is None else parent):
            name = element.get("Name") or f"array{index}"
            if element.get("type") in ("String", "Bit") or element.tag != "DataArray":
                warn(path, f"the array {name!r} does not hold numbers, and is left out")
                continue
            while name in found:
                name += "'"
            found[name] = read_array(element, storage, appended, rows)
            names = {key: text for key, text in element.items() if key.startswith("ComponentName")}
            layout.components[place, name] = names
        layout.roles[place] = {} if parent is None else dict(parent.attrib)
        return found

    pieces: list[cells.Fields] = []
    for piece in grid.iterfind("Piece"):
        counts = {place: markup.count(piece, f"NumberOf{place.title()}s") for place in _PLACES}
        if counts["point"] or counts["cell"]:
            found = {place: fields(piece.find(tag), place, counts[place]) for place, tag in _PLACES.items()}
            pieces.append(found | {"mesh": _read_piece(piece, storage, appended, *counts.values())})
    merged = _merge(pieces)
    layout.grid_fields.update(fields(grid.find("FieldData"), "grid", None))
    source = Source("VTU", storage.format != "ascii", root.get("version", "0.1"), layout=layout)
    points, values, sizes, codes = merged["mesh"].values()
    blocks = cells.split_cells(values, np.cumsum(sizes) - sizes, sizes, codes, source)
    return cells.assemble(points, blocks, merged | {"grid": layout.grid_fields}, source)


def _read_storage(root: Element, storage: Storage) -> None:
    if root.get("type") != "UnstructuredGrid":
        raise PlanishError(f"it holds a {root.get('type')}; save it as an UnstructuredGrid")
    storage.byte_order = ">" if root.get("byte_order") == "BigEndian" else "<"
    storage.header_type = root.get("header_type", "UInt32")
    storage.compressor = root.get("compressor") or None
    if storage.header_type not in ("UInt32", "UInt64"):
        raise PlanishError(f"header_type must be UInt32 or UInt64, not {storage.header_type!r}")
    if storage.compressor not in (None, ZLIB, LZMA):
        raise PlanishError(f"{storage.compressor} is not supported; save with zlib, LZMA or no compression")


def _read_piece(
    piece: Element, storage: Storage, appended: Any, points: int, cells: int
) -> dict[str, np.ndarray]:
    def listing(name: str, rows: int) -> np.ndarray:
        element = markup.child(piece, f"Cells/DataArray[@Name='{name}']")
        if TYPES.get(element.get("type", ""), "f")[0] == "f":
            raise PlanishError(f"the array {name!r} must have an integer type")
        element.attrib.pop("NumberOfComponents", None)
        return read_array(element, storage, appended, rows).ravel()

    coordinates = read_array(markup.child(piece, "Points/DataArray"), storage, appended, points)
    if coordinates.shape[1] not in (2, 3):
        raise PlanishError(f"the points have {coordinates.shape[1]} components, not 3")
    ends = listing("offsets", cells).astype(np.int64)
    values = listing("connectivity", int(ends[-1]) if cells else 0)
    values = vertex_numbers(values, points, "connectivity entry")
    sizes, codes = np.diff(ends, prepend=0), listing("types", cells)
    return {"points": coordinates, "values": values, "sizes": sizes, "codes": codes}


def _merge(pieces: list[cells.Fields]) -> cells.Fields:
    if not pieces:
        raise PlanishError("the grid has no points and no cells")
    shapes = [
        {(p, name, rows.shape[1:]) for p in piece for name, rows in piece[p].items()} for piece in pieces
    ]
    if any(other != shapes[0] for other in shapes):
        raise PlanishError("its pieces do not all have the same fields")
    first = 0
    for piece in pieces:
        piece["mesh"]["values"] += first
        first += len(piece["mesh"]["points"])
    return {
        place: {name: joined([piece[place][name] for piece in pieces]) for name in names}
        for place, names in pieces[0].items()
    }


def write(job: Job) -> dict[Path, render.Chunks]:
    layout = job.source.layout or Layout(Storage(), {}, {}, {})
    if layout.pieces > 1:
        job.warn(f"the input's {layout.pieces} pieces are written as one")
    storage = dataclasses.replace(layout.storage)
    if job.binary != (storage.format != "ascii"):
        storage.format = "binary" if job.binary else "ascii"
    return {job.path: _document(job, layout, storage)}


def _document(job: Job, layout: Layout, storage: Storage) -> Iterator[Any]:
    fields = {"point": cells.point_fields(job), "cell": cells.cell_fields(job)}
    points, (values, ends) = with_z(cells.coordinates(job)), cells.cell_table(job)
    contents = (points, values, *fields["point"].values(), *fields["cell"].values())
    if max(rows.nbytes for rows in contents) >= 2**32:
        storage.header_type = "UInt64"
    arrays = ArrayWriter(storage)
    root = {"type": "UnstructuredGrid", "version": job.version or "1.0"}
    root["byte_order"] = "BigEndian" if storage.byte_order == ">" else "LittleEndian"
    root["header_type"] = storage.header_type
    if storage.compressor:
        root["compressor"] = storage.compressor
    yield b'<?xml version="1.0"?>\n' + markup.start("VTKFile", root) + b"<UnstructuredGrid>\n"
    if grid_fields := layout.grid_fields | groups_to_field_data(job.mesh.groups):
        yield b"<FieldData>\n"
        for name, rows in grid_fields.items():
            yield from arrays.element(cells.owned(rows), {"Name": name, "NumberOfTuples": len(rows)})
        yield b"</FieldData>\n"
    yield markup.start("Piece", {"NumberOfPoints": len(points), "NumberOfCells": len(ends)})
    for place, tag in _PLACES.items():
        roles = {role: name for role, name in layout.roles.get(place, {}).items() if name in fields[place]}
        yield markup.start(tag, roles)
        for name, rows in fields[place].items():
            yield from arrays.element(rows, {"Name": name, **layout.components.get((place, name), {})})
        yield f"</{tag}>\n".encode()
    yield b"<Points>\n"
    yield from arrays.element(points, {"Name": "Points"})
    yield b"</Points>\n<Cells>\n"
    yield from arrays.element(values, {"Name": "connectivity"})
    yield from arrays.element(ends.astype(np.int32) if ends[-1] < 2**31 else ends, {"Name": "offsets"})
    yield from arrays.element(cells.cell_codes(job), {"Name": "types"})
    yield b"</Cells>\n</Piece>\n</UnstructuredGrid>\n"
    yield from arrays.tail()
    yield b"</VTKFile>\n"
