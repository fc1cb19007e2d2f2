"""The container that Medit meshes and solutions share: keywords, each with a table, as text or binary."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from planish.errors import PlanishError
from planish.io import render
from planish.io.scan import Scanner, decode, shown, without_comments
from planish.io.source import Job
from planish.mesh.blocks import Block

CODES = {
    **{"Dimension": 3, "Vertices": 4, "Edges": 5, "Triangles": 6, "Quadrilaterals": 7, "Tetrahedra": 8},
    **{"Prisms": 9, "Hexahedra": 10, "RequiredTetrahedra": 12, "Corners": 13, "Ridges": 14},
    **{"RequiredVertices": 15, "RequiredEdges": 16, "RequiredTriangles": 17, "RequiredQuadrilaterals": 18},
    **{"NormalAtVertices": 20, "TrianglesP2": 24, "EdgesP2": 25, "QuadrilateralsQ2": 27, "TetrahedraP2": 30},
    **{"VerticesOnGeometricVertices": 40, "VerticesOnGeometricEdges": 41},
    **{"VerticesOnGeometricTriangles": 42, "VerticesOnGeometricQuadrilaterals": 43},
    **{"Pyramids": 49, "End": 54, "Tangents": 59, "Normals": 60},
    **{"TangentAtVertices": 61, "SolAtVertices": 62, "SolAtTriangles": 64, "SolAtTetrahedra": 66},
    **{"Iterations": 77, "Time": 78, "Comments": 81, "AngleOfCornerBound": 23, "SubDomainFromGeom": 29},
    **{"TangentAtEdgeVertices": 19, "NormalAtTriangleVertices": 21, "NormalAtQuadrilateralVertices": 22},
    **{"EdgesOnGeometricEdges": 44, "TrianglesOnGeometricTriangles": 55, "BoundingBox": 50},
    **{"PeriodicVertices": 82, "PeriodicEdges": 83, "PeriodicTriangles": 84, "PeriodicQuadrilaterals": 85},
    **{"IRefGroups": 94, "DRefGroups": 95, "BezierBasis": 125, "ByteFlow": 126, "ReferenceStrings": 199},
    **{"EdgesP2Ordering": 127, "TrianglesP2Ordering": 129, "QuadrilateralsQ2Ordering": 131},
    **{"TetrahedraP2Ordering": 133, "Polyhedra": 46, "Polygons": 47, "Prisms9": 200, "Hexahedra12": 201},
    **{"Quadrilaterals6": 202, "BoundaryPolygonHeaders": 203, "PolyhedraHeaders": 207},
    **{"VerticesGID": 210, "EdgesGID": 211, "TrianglesGID": 212, "QuadrilateralsGID": 213},
    **{"TetrahedraGID": 214, "PyramidsGID": 215, "PrismsGID": 216, "HexahedraGID": 217},
}
_NAMES = {code: name for name, code in CODES.items()}
_SPELLINGS = {name.lower(): name for name in CODES} | {"pentahedra": "Prisms", "hexaedra": "Hexahedra"}
_COUNTED_LINES = ("Comments", "ReferenceStrings")  # of text, in which no word is a keyword
_COUNT = re.compile(rb"\s+(\d{1,9})[ \t\r]*\n")
# Solvers add their own settings, such as CFL: one value, or one line that starts with no count.
_SETTING = re.compile(rb"\s*+(?:[-+]?\d*\.[^\n]*+|\S*+)\s*")
_ONE_STRING = ("Geometry", "Identifier")
# Of the sections that planish does not interpret, these hold for any mesh of the same domain,
_FREE_STANDING = (
    *(*_COUNTED_LINES, *_ONE_STRING, "AngleOfCornerBound", "Iterations", "Time", "ByteFlow"),
    *("IRefGroups", "DRefGroups"),
)
# and these only count vertices or elements. Any other may hold values that belong to the vertices' places.
_OF_TOPOLOGY = re.compile(
    r"\w+GID|SubDomainFrom\w+|(?:Edge|Triangle|Quadrilateral)s?OnGeometric\w+|Required\w+"
)
_SHORT_FILE_BYTES = 2**31 - 2**20  # versions 1 and 2 hold positions in 32 bits


class Encoding(NamedTuple):
    binary: bool
    version: int
    byte_order: str = "<"

    @property
    def real(self) -> str:
        return self.byte_order + ("f4" if self.version == 1 else "f8")

    @property
    def integer(self) -> str:
        return self.byte_order + ("i8" if self.version == 4 else "i4")

    @property
    def position(self) -> str:
        return self.byte_order + ("i8" if self.version >= 3 else "i4")

    @property
    def word(self) -> str:
        return self.byte_order + "i4"


class Table(NamedTuple):
    """A section to write. `types` heads the table of a solution."""

    name: str
    columns: Sequence[np.ndarray]
    types: Sequence[int] = ()


class Verbatim(NamedTuple):
    """A section that planish does not interpret. It fits only a file of the same encoding."""

    name: str
    body: bytes

    def holds(self, job: Job) -> bool:
        is_foreign = self.name not in CODES and not self.name.startswith("keyword")
        if self.name in _FREE_STANDING or (is_foreign and _SETTING.fullmatch(self.body)):
            return True
        return job.intact if _OF_TOPOLOGY.fullmatch(self.name) else job.unmoved


Section = Table | Verbatim


def _keywords(scanner: Scanner) -> Iterator[re.Match[bytes]]:
    """The words of a text file, but for those in its strings."""
    for word in scanner.words():
        if word.start() >= scanner.position:
            yield word
            name, scanner.position = _SPELLINGS.get(decode(word[0]).lower(), decode(word[0])), word.end()
            if name in _COUNTED_LINES and (count := _COUNT.match(scanner.data, word.end())):
                lines = itertools.islice(
                    re.compile(rb"\n").finditer(scanner.data, count.end()), int(count[1])
                )
                scanner.position = max((line.end() for line in lines), default=count.end())
            elif name in _ONE_STRING and (string := re.compile(rb"\s*\S+").match(scanner.data, word.end())):
                scanner.position = string.end()


class Sections:
    """A file's sections. Reading one removes it, so those left over are the unknown ones."""

    def __init__(self, data: bytes) -> None:
        self.spans: list[tuple[str, int, int]] = []
        self.ended = False
        if data[:4] in (b"\1\0\0\0", b"\0\0\0\1"):
            self.scanner = Scanner(data, binary=True)
            self._index_binary("<" if data[0] else ">")
        else:
            self.scanner = Scanner(without_comments(data, b"#"))
            self._index_text()
        if not 1 <= self.encoding.version <= 4:
            raise PlanishError(f"Medit has versions 1 to 4, but the file states {self.encoding.version}")
        self.dimension = self._single("Dimension")
        if self.dimension not in (2, 3):
            raise PlanishError(f"Dimension must be 2 or 3, not {self.dimension}")

    def _index_binary(self, order: str) -> None:
        scanner = self.scanner
        self.encoding = Encoding(True, int(scanner.array(order + "i4", 2, "the header")[1]), order)
        while (code := self._number(order + "i4", "the next keyword")) != CODES["End"]:
            name = _NAMES.get(code, f"keyword {code}")
            end = self._number(self.encoding.position, name)
            if not scanner.position <= end <= len(scanner.data):
                raise scanner.cut_short(f"{name} is said to end at byte {end}")
            self.spans.append((name, scanner.position, end))
            scanner.position = end
        self.ended = True

    def _index_text(self) -> None:
        data = self.scanner.data
        masked = re.sub(rb'"[^"\n]*"', lambda text: b"0" * len(text[0]), data) if b'"' in data else data
        if not re.search(rb"(?i)MeshVersionFormatted\s", data[: 1 << 16].lstrip()) or b"\0" in data:
            raise PlanishError(f"not a Medit file: it starts with {shown(data)}, not MeshVersionFormatted")
        words = list(_keywords(Scanner(masked)))
        started = False
        for word, end in zip(words, [*(word.start() for word in words[1:]), len(data)], strict=False):
            name = decode(word[0])
            if name.lower() == "meshversionformatted":
                started, name = True, "MeshVersionFormatted"
            elif name.lower() == "end" and started:
                self.ended = True
                break
            if started:
                self.spans.append((_SPELLINGS.get(name.lower(), name), word.end(), end))
        self.encoding = Encoding(False, 0)
        self.encoding = Encoding(False, self._single("MeshVersionFormatted"))

    def __contains__(self, name: str) -> bool:
        return any(span[0] == name for span in self.spans)

    def _take(self, name: str) -> tuple[int, int]:
        found = [span for span in self.spans if span[0] == name]
        if not found:
            raise PlanishError(f"there is no {name} section; the file is cut short or of another kind")
        if len(found) > 1:
            raise self.scanner.error(f"a second {name} section; merge the two", found[1][1])
        self.spans.remove(found[0])
        self.scanner.position = found[0][1]
        return found[0][1:]

    def _number(self, dtype: str, what: str) -> int:
        return int(self.scanner.array(dtype, 1, what)[0])

    def _single(self, name: str) -> int:
        start, end = self._take(name)
        if self.encoding.binary:
            return self._number(self.encoding.word, name)
        return self.scanner.count(self.scanner.data[start:end].strip(), f"one number after {name}")

    def _records(self, name: str, end: int, count: int, reals: int, integers: int) -> np.ndarray:
        size = reals * int(self.encoding.real[-1]) + integers * int(self.encoding.integer[-1])
        if count * size != (held := end - self.scanner.position):
            raise self.scanner.error(
                f"{name} declares {count} entries of {size} bytes, but holds {held} bytes"
            )
        layout = [("reals", self.encoding.real, (reals,)), ("integers", self.encoding.integer, (integers,))]
        return self.scanner.array(layout, count, name)

    def _head(self, values: np.ndarray, count: int, name: str) -> list[int]:
        if len(values) < count or count < 0:
            raise self.scanner.error(f"{name} is cut short")
        return self.scanner.integers(values[:count], f"the counts of {name}").tolist()

    def table(self, name: str, reals: int, integers: int) -> tuple[np.ndarray, np.ndarray]:
        """The real columns, and the integer columns that follow them."""
        scanner, (start, end) = self.scanner, self._take(name)
        if self.encoding.binary:
            count = self._number(self.encoding.integer, name)
            records = self._records(name, end, count, reals, integers)
            return records["reals"], records["integers"]
        values = scanner.numbers(start, end, np.float64 if reals else np.int64)
        self._check_next(end, values, reals + integers)
        rows = scanner.table(values[1:], self._head(values, 1, name)[0], reals + integers, name)
        return rows[:, :reals], scanner.integers(rows[:, reals:], f"the references of {name}")

    def element_numbers(self, name: str, width: int, block: Block | None) -> np.ndarray:
        """Rows of elements of the block, range-checked and counted from 0."""
        rows, count = self.table(name, 0, width)[1], len(block.vertices) if block else 0
        if len(wrong := rows[(rows < 1) | (rows > count)]):
            raise self.scanner.error(f"{name} lists number {wrong[0]}, but there are {count} such elements")
        return rows.astype(np.int32) - 1

    def _check_next(self, end: int, values: np.ndarray, width: int) -> None:
        """A stray word in a table looks like the keyword of the next section."""
        word = self.scanner.data[end : end + 40].split()[:1]
        is_short = len(values) and len(values) - 1 < values[0] * width
        if is_short and word and decode(word[0]).lower() not in _SPELLINGS:
            raise self.scanner.error(f"expected a number, but found {shown(word[0])}", end + 1)

    def solution(self, name: str) -> tuple[list[int], np.ndarray]:
        """The type of each field, and all their columns."""
        scanner, (start, end) = self.scanner, self._take(name)
        if self.encoding.binary:
            count = self._number(self.encoding.integer, name)
            types = scanner.array(self.encoding.word, self._number(self.encoding.word, name), name).tolist()
        else:
            values = scanner.numbers(start, end, np.float64)
            count, fields = self._head(values, 2, name)
            types = self._head(values[2:], fields, name)
        if not types or not set(types) <= {1, 2, 3, 4}:
            raise scanner.error(f"the field types of {name} must be 1, 2, 3 or 4, not {types[:10]}")
        width = sum(field_width(code, self.dimension) for code in types)
        if self.encoding.binary:
            with np.errstate(invalid="ignore"):
                return types, self._records(name, end, count, width, 0)["reals"].astype(np.float64)
        return types, scanner.table(values[2 + len(types) :], count, width, name)

    def pairs_with_reals(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Two integer columns, and the real ones after them, whose number differs between programs."""
        scanner, (start, end), encoding = self.scanner, self._take(name), self.encoding
        if not encoding.binary:
            values = scanner.numbers(start, end, np.float64)
            count = self._head(values, 1, name)[0]
            rows = scanner.table(values[1:], count, max((len(values) - 1) // max(count, 1), 2), name)
            return scanner.integers(rows[:, :2], name), rows[:, 2:]
        count = self._number(encoding.integer, name)
        held, pair, real = end - scanner.position, 2 * int(encoding.integer[-1]), int(encoding.real[-1])
        reals = max(held // max(count, 1) - pair, 0) // real
        if count * (pair + reals * real) != held:
            raise scanner.error(f"{name} declares {count} entries, which do not fit its {held} bytes")
        layout = [("pairs", encoding.integer, (2,)), ("reals", encoding.real, (reals,))]
        records = scanner.array(layout, count, name)
        with np.errstate(invalid="ignore"):
            return records["pairs"], records["reals"].astype(np.float64)

    def rest(self) -> list[Verbatim]:
        return [Verbatim(name, self.scanner.data[start:end]) for name, start, end in self.spans]


def field_width(code: int, dimension: int) -> int:
    return (1, dimension, dimension * (dimension + 1) // 2, dimension**2)[code - 1]


def _text(version: int, dimension: int, sections: Sequence[Section]) -> Iterator[bytes]:
    yield f"MeshVersionFormatted {version}\n\nDimension {dimension}\n".encode()
    for section in sections:
        yield render.encode(f"\n{section.name}")
        if isinstance(section, Verbatim):
            yield section.body.rstrip().replace(b"\r", b"") + b"\n"
            continue
        yield b"\n%d\n" % len(section.columns[0])
        if section.types:
            yield from render.table(np.array([[len(section.types), *section.types]]))
        yield from render.table(*section.columns)
    yield b"\nEnd\n"


def code_of(name: str) -> int:
    return CODES[name] if name in CODES else int(name.removeprefix("keyword "))


def _binary(encoding: Encoding, dimension: int, sections: Sequence[Section]) -> render.Chunks:
    bodies = [("Dimension", [np.array([dimension], encoding.word).tobytes()])]
    bodies += [(section.name, body_of(encoding, section)) for section in sections]
    if encoding.version < 3 and sum(len(part) for _, body in bodies for part in body) > _SHORT_FILE_BYTES:
        return _binary(encoding._replace(version=3), dimension, sections)
    chunks = [np.array([1, encoding.version], encoding.word).tobytes()]
    end = len(chunks[0])
    for name, body in [*bodies, ("End", [])]:
        end += 4 + int(encoding.position[-1]) + sum(map(len, body))
        chunks.append(np.array([code_of(name)], encoding.word).tobytes())
        chunks += [np.array([0 if name == "End" else end], encoding.position).tobytes(), *body]
    return chunks


def body_of(encoding: Encoding, section: Section) -> list:
    if isinstance(section, Verbatim):
        return [section.body]
    head = np.array([len(section.columns[0])], encoding.integer).tobytes()
    if section.types:
        head += np.array([len(section.types), *section.types], encoding.word).tobytes()
    types = [encoding.real if rows.dtype.kind == "f" else encoding.integer for rows in section.columns]
    return [head, render.records(*zip(section.columns, types, strict=True))]


def encode(encoding: Encoding, dimension: int, sections: Sequence[Section]) -> render.Chunks:
    if encoding.binary:
        return _binary(encoding, dimension, sections)
    return _text(encoding.version, dimension, sections)
