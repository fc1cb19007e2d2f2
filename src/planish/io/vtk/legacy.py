"""VTK's legacy format: unstructured grids, and polygonal data of triangles."""

import bisect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import numpy as np

from planish.errors import PlanishError
from planish.io import render
from planish.io.ragged import record_starts
from planish.io.scan import Scanner, decode, narrowed, shown
from planish.io.source import Job, Source, warn, warn_if_unended
from planish.io.vtk import cells
from planish.mesh.blocks import KINDS, dimension_of, joined, with_z
from planish.mesh.mesh import Mesh

_TYPE_NAMES = {
    **{"i1": "char", "u1": "unsigned_char", "i2": "short", "u2": "unsigned_short", "i4": "int"},
    **{"u4": "unsigned_int", "f4": "float", "f8": "double"},
    **{"i8": "vtktypeint64", "u8": "vtktypeuint64"},  # on Windows VTK reads four bytes for a `long`
}
_TYPES = {name: code for code, name in _TYPE_NAMES.items()} | {"vtkidtype": "i4", "signed_char": "i1"}
_TYPES |= {"long": "i8", "unsigned_long": "u8"}
_TYPES |= {f"vtktype{s}int{8 * n}": f"{s or 'i'}{n}" for s in ("", "u") for n in (1, 2, 4, 8)}
_TEXT_TYPES = (b"string", b"utf8_string", b"variant")
_ID_ROLES = ("GLOBAL_IDS", "PEDIGREE_IDS")
_WIDTHS = {"VECTORS": 3, "NORMALS": 3, "TENSORS": 9, "TENSORS6": 6, "EDGE_FLAGS": 1}
_WIDTHS |= dict.fromkeys(_ID_ROLES, 1)
_FIRST_WITH_METADATA = "4.1"
# The lists of polygonal data, in the order that numbers its cells, with their dimension and cell type.
_POLY_LISTS = {"VERTICES": (0, 2), "LINES": (1, 4), "POLYGONS": (2, 7)}
_PLACES = {"POINT_DATA": "point", "CELL_DATA": "cell"}
_HEAD = re.compile(rb"(?i)\s*#\s*vtk\s+DataFile\s+Version\s+(\d)\.(\d).*\n(.*)\n\s*(ASCII|BINARY)\s")
_LOOKUP_TABLE = re.compile(rb"(?i)\s*LOOKUP_TABLE.*\n")
_METADATA = re.compile(rb"(?i)\s*METADATA[ \t\r]*\n")
_PLAIN = "".join(chr(code) for code in range(33, 127) if chr(code) not in '%"')


class Layout(NamedTuple):
    title: bytes
    polygonal: bool
    roles: dict[tuple[str, str], str]  # the keyword that introduced each field
    components: cells.Components
    grid_fields: dict[str, np.ndarray]


def read(path: Path, data: bytes) -> Mesh:
    head = _HEAD.match(data)
    if head is None:
        raise PlanishError(
            f"not a legacy VTK file: it starts with {shown(data)}, not a version, title and encoding"
        )
    version = f"{int(head[1])}.{int(head[2])}"
    reader = _Reader(path, Scanner(data, head[4].upper() == b"BINARY"), head.end(), version >= "5")
    layout = Layout(head[3].strip(), reader.polygonal, reader.roles, reader.components, reader.fields["grid"])
    source = Source("VTK", reader.scanner.binary, version, layout=layout)
    source.id_fields = {field for field, role in reader.roles.items() if role in _ID_ROLES}
    if reader.points is None or not reader.lists or not (reader.polygonal or reader.codes is not None):
        raise PlanishError("POINTS, CELLS or CELL_TYPES is missing; the file is cut short or holds no mesh")
    if not reader.scanner.binary:
        warn_if_unended(path, data)
    cells.warn_of_text(path, reader.unread)
    names = [name for name in (_POLY_LISTS if reader.polygonal else ["CELLS"]) if name in reader.lists]
    values, starts, sizes = zip(*(reader.lists[name] for name in names), strict=True)
    firsts = np.cumsum([0, *map(len, values)])
    starts = tuple(rows + first for rows, first in zip(starts, firsts, strict=False))
    codes = reader.codes
    if reader.polygonal or codes is None:
        codes = np.repeat([_POLY_LISTS[name][1] for name in names], [len(rows) for rows in sizes])
    blocks = cells.split_cells(joined(values), joined(starts), joined(sizes), codes, source)
    return cells.assemble(path, reader.points, blocks, reader.fields, source)


def _unquoted(word: bytes) -> str:
    return unquote(decode(word), errors="surrogateescape")


class _Reader:
    def __init__(self, path: Path, scanner: Scanner, start: int, has_offsets: bool) -> None:
        self.path, self.scanner, self.has_offsets = path, scanner, has_offsets
        self.points: np.ndarray | None = None
        self.codes: np.ndarray | None = None
        self.lists: dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}
        self.fields: cells.Fields = {"point": {}, "cell": {}, "grid": {}}
        self.roles: dict[tuple[str, str], str] = {}
        self.components: cells.Components = {}
        self.unread: list[str] = []
        self.place, self.rows = "grid", 0
        self.words = [] if scanner.binary else [word.start() for word in scanner.words()]
        self.words.append(len(scanner.data))
        scanner.position = start
        dataset = scanner.line().upper().split()
        if dataset not in ([b"DATASET", b"UNSTRUCTURED_GRID"], [b"DATASET", b"POLYDATA"]):
            raise scanner.error(
                f"expected DATASET UNSTRUCTURED_GRID or POLYDATA, not {shown(b' '.join(dataset))}"
            )
        self.polygonal = dataset[1] == b"POLYDATA"
        while line := self._header():
            self._section(decode(line[0]).upper(), [*line[1:], b"", b"", b""])

    def _header(self) -> list[bytes]:
        """The words of the next line that is no comment."""
        while (line := self.scanner.line()).startswith(b"#"):
            pass
        return line.split()

    def _raw_line(self) -> bytes:
        """The next line, also if it is blank."""
        scanner, start = self.scanner, self.scanner.position
        if start >= len(scanner.data):
            raise scanner.cut_short("a line is missing")
        scanner.position = scanner.data.find(b"\n", start) + 1 or len(scanner.data)
        return scanner.data[start : scanner.position].strip()

    def _metadata(self, width: int) -> dict[int, str]:
        """The names of the components of the array before. A blank line is no name, and else the end."""
        scanner, names = self.scanner, {}
        if found := _METADATA.match(scanner.data, scanner.position):
            scanner.position = found.end()
            while scanner.position < len(scanner.data) and (line := self._raw_line()):
                if line.upper() == b"COMPONENT_NAMES":
                    names = {k: _unquoted(word) for k in range(width) if (word := self._raw_line())}
        return names

    def _skip_strings(self, type_name: bytes, count: int, what: str) -> None:
        scanner = self.scanner
        for _ in range(count):
            if not scanner.binary or type_name == b"variant":
                self._raw_line()
            else:  # the first two bits say how many bytes the length takes
                first = int(scanner.array("u1", 1, what)[0])
                rest = scanner.array("u1", (8 >> (first >> 6)) - 1, what).tobytes()
                scanner.array("u1", int.from_bytes(bytes([first & 63]) + rest), what)

    def _count(self, word: bytes, what: str) -> int:
        return self.scanner.count(word, f"a count after {what}")

    def _array(self, type_name: bytes, rows: int, width: int, what: str) -> np.ndarray:
        scanner, bits = self.scanner, type_name.lower() == b"bit"
        code = "u1" if bits else _TYPES.get(decode(type_name).lower())
        if code is None or not 0 < width < 2**16:
            raise scanner.error(
                f"{what} has {width} components of type {shown(type_name)}, which is not supported"
            )
        if scanner.binary and bits:
            packed = scanner.array("u1", -(-rows * width // 8), what)
            return np.unpackbits(packed, count=rows * width).reshape(rows, width)
        if scanner.binary:
            return scanner.array(">" + code, rows * width, what).reshape(rows, width)
        start, dtype = scanner.position, np.float64 if code[0] == "f" else np.int64
        end = stop = self.words[bisect.bisect_left(self.words, start)]
        # The next header starts at the next word, or earlier in its line if a name starts with a digit.
        if end < len(scanner.data):
            end = max(scanner.data.rfind(b"\n", start, end) + 1, start)
        values = scanner.numbers(start, end, dtype)
        if len(values) < rows * width and scanner.data[end:stop].strip():  # the word is amid the numbers
            scanner.numbers(end, len(scanner.data), dtype)
        values = scanner.table(values, rows, width, what)
        scanner.position = end
        return narrowed(values, code, what)

    def _section(self, keyword: str, words: list[bytes]) -> None:
        if keyword == "POINTS":
            self.points = self._array(words[1], self._count(words[0], keyword), 3, keyword)
            self._metadata(3)
        elif keyword in (_POLY_LISTS if self.polygonal else ("CELLS",)):
            self.lists[keyword] = self._cells(keyword, *(self._count(word, keyword) for word in words[:2]))
        elif keyword == "CELL_TYPES":
            self.codes = self._array(b"int", self._count(words[0], keyword), 1, keyword).ravel()
        elif keyword in _PLACES:
            self.place, self.rows = _PLACES[keyword], self._count(words[0], keyword)
        elif keyword == "FIELD":
            for _ in range(self._count(words[1], keyword)):
                name, width, rows, type_name = [*self._header(), b"", b"", b"", b""][:4]
                if name != b"NULL_ARRAY":
                    counts = self._count(rows, keyword), self._count(width, keyword)
                    self._field(keyword, name, type_name, *counts)
        elif keyword == "SCALARS":
            components = self._count(words[2] or b"1", keyword)
            if table := _LOOKUP_TABLE.match(self.scanner.data, self.scanner.position):
                self.scanner.position = table.end()
            self._field(keyword, words[0], words[1], self.rows, components)
        elif keyword in _WIDTHS:
            self._field(keyword, words[0], words[1], self.rows, _WIDTHS[keyword])
        elif keyword == "METADATA":  # of an array that has no names for its components
            while self.scanner.position < len(self.scanner.data) and self._raw_line():
                pass
        elif keyword == "TEXTURE_COORDINATES":
            self._field("FIELD", words[0], words[2], self.rows, self._count(words[1], keyword))
        elif keyword in ("COLOR_SCALARS", "LOOKUP_TABLE"):
            colour = b"unsigned_char" if self.scanner.binary else b"float"
            count = self._count(words[1], keyword)
            if keyword == "COLOR_SCALARS":
                self._field("FIELD", words[0], colour, self.rows, count)
            else:
                self._array(colour, count, 4, keyword)
                warn(self.path, f"the colour table {shown(words[0])} is left out")
        else:
            raise self.scanner.error(
                f"{shown(render.encode(keyword))} is not a keyword that planish reads here"
            )

    def _field(self, keyword: str, word: bytes, type_name: bytes, rows: int, width: int) -> None:
        name = _unquoted(word)
        if type_name.lower() in _TEXT_TYPES:
            self._skip_strings(type_name.lower(), rows * width, f"the field {name!r}")
            self._metadata(width)
            self.unread.append(name)
            return
        while name in self.fields[self.place]:
            name += "'"
        self.fields[self.place][name] = self._array(type_name, rows, width, f"the field {name!r}")
        self.roles[self.place, name] = keyword
        if components := self._metadata(width):
            self.components[self.place, name] = components

    def _cells(self, keyword: str, count: int, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if not self.has_offsets:
            values = self._array(b"int", size, 1, keyword).ravel()
            starts = record_starts(values, count, lambda start: 1 + int(values[start]), keyword)
            return values, starts + 1, values[starts].astype(np.int64)
        arrays = []
        for name, length in ((b"OFFSETS", count), (b"CONNECTIVITY", size)):
            words = self._header()
            if len(words) != 2 or words[0].upper() != name:
                raise self.scanner.error(f"expected {name.decode()} and its type")
            arrays.append(self.scanner.integers(self._array(words[1], length, 1, keyword).ravel(), keyword))
            self._metadata(1)
        offsets = arrays[0].astype(np.int64)
        return arrays[1], offsets[:-1], np.diff(offsets)


def write(job: Job) -> dict[Path, render.Chunks]:
    roles = dict.fromkeys(cells.foreign_ids(job).items(), "GLOBAL_IDS")
    return {job.path: _document(job, job.source.layout or Layout(b"planish", False, roles, {}, {}))}


def _document(job: Job, layout: Layout) -> Iterator[Any]:
    polygonal = layout.polygonal and all(KINDS[block.kind].vtk in (1, 3, 5, 7, 9) for block in job.blocks)
    if polygonal:
        job.blocks.sort(key=dimension_of)
    yield f"# vtk DataFile Version {job.version}\n".encode() + layout.title
    yield f"\n{'BINARY' if job.binary else 'ASCII'}\nDATASET ".encode()
    yield b"POLYDATA\n" if polygonal else b"UNSTRUCTURED_GRID\n"
    fields = cells.grid_fields(job, layout.grid_fields)
    names = {name: fields.pop(name) for name in list(fields) if name not in layout.grid_fields}
    yield from _field_list(job, layout, "grid", fields)
    points = with_z(cells.coordinates(job))
    yield from _array(job, f"POINTS {len(points)} {_type_name(points)}", points)
    values, ends = cells.cell_table(job)
    if polygonal:
        first = 0
        for keyword, (dimension, _) in _POLY_LISTS.items():
            last = first + sum(len(block.vertices) for block in job.blocks_of(dimension))
            if last > first:
                start = ends[first - 1] if first else 0
                yield from _cells(job, keyword, values[start : ends[last - 1]], ends[first:last] - start)
            first = last
    else:
        yield from _cells(job, "CELLS", values, ends)
        yield from _array(job, f"CELL_TYPES {len(ends)}", cells.cell_codes(job).astype(np.int32))
    yield from _field_list(job, layout, "grid", names)  # Gmsh refuses a file that has them before its points
    yield from _attributes(job, layout, "POINT_DATA", len(points), cells.point_fields(job))
    yield from _attributes(job, layout, "CELL_DATA", len(ends), cells.cell_fields(job))


def _type_name(rows: np.ndarray) -> str:
    return _TYPE_NAMES[rows.dtype.str[1:]]


def _quoted(name: str) -> str:
    """Blanks become %20. So does a first letter that could be taken for part of a number or a comment."""
    word = quote(name, _PLAIN, errors="surrogateescape")
    numeric = re.match(r"(?i)[-+.#0-9]|(nan|inf|infinity|metadata|null_array)\b", word)
    return f"%{ord(word[0]):02X}{word[1:]}" if numeric else word


def _array(job: Job, header: str, rows: np.ndarray, ends: np.ndarray | None = None) -> Iterator[Any]:
    yield render.encode(header + "\n")
    if job.binary:
        yield from (np.ascontiguousarray(rows, rows.dtype.newbyteorder(">")), b"\n")
    else:
        yield from render.table(rows) if ends is None else render.ragged(rows, ends)


def _cells(job: Job, keyword: str, values: np.ndarray, ends: np.ndarray) -> Iterator[Any]:
    if job.version >= "5":
        yield f"{keyword} {len(ends) + 1} {len(values)}\n".encode()
        yield from _array(job, "OFFSETS vtktypeint64", np.append(0, ends))
        yield from _array(job, "CONNECTIVITY vtktypeint64", values.astype(np.int64), ends)
    else:
        sizes = np.diff(ends, prepend=0)
        counted = np.insert(values, ends - sizes, sizes)
        yield from _array(job, f"{keyword} {len(ends)} {len(counted)}", counted, np.cumsum(sizes + 1))


def _attributes(
    job: Job, layout: Layout, keyword: str, count: int, fields: dict[str, np.ndarray]
) -> Iterator[Any]:
    if fields:
        yield f"{keyword} {count}\n".encode()
    others, place = {}, _PLACES[keyword]
    for name, rows in fields.items():
        role, width = layout.roles.get((place, name), "FIELD"), rows[0].size
        head = f"{role} {_quoted(name)} {_type_name(rows)}"
        if role == "GLOBAL_IDS" and rows.dtype == np.int32:
            head = f"{role} {_quoted(name)} vtkIdType"  # VTK takes no other type for them
        if role == "SCALARS" and width <= 4:
            yield from _array(job, f"{head} {width}\nLOOKUP_TABLE default", rows)
        elif _WIDTHS.get(role) == width:
            yield from _array(job, head, rows)
        else:
            others[name] = rows
            continue
        yield from _component_names(job, layout.components.get((place, name)), width)
    yield from _field_list(job, layout, place, others)


def _component_names(job: Job, names: dict[int, str] | None, width: int) -> Iterator[bytes]:
    if names and job.version >= _FIRST_WITH_METADATA:
        lines = "".join(f"{_quoted(names.get(k, ''))}\n" for k in range(width))
        yield render.encode(f"METADATA\nCOMPONENT_NAMES\n{lines}\n")


def _field_list(job: Job, layout: Layout, place: str, fields: dict[str, np.ndarray]) -> Iterator[Any]:
    if fields:
        yield f"FIELD FieldData {len(fields)}\n".encode()
    for name, rows in fields.items():
        width = rows.shape[1] if rows.ndim == 2 else 1
        yield from _array(job, f"{_quoted(name)} {width} {len(rows)} {_type_name(rows)}", rows)
        yield from _component_names(job, layout.components.get((place, name)), width)
