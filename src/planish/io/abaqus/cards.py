"""The syntax of an input file: keyword lines with their data, included files, and element type names."""

import os
import re
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from planish.errors import PlanishError
from planish.io.abaqus.keywords import blanked, heads, links, without
from planish.io.scan import Scanner, contents, decode, shown
from planish.mesh.blocks import KINDS

MESH_KEYWORDS = ("NODE", "ELEMENT", "NSET", "ELSET")
_MOST_INCLUDES = 1000
_DEEPEST_INCLUDE = 10
_NAME_SHOWN = 256  # characters, which is the longest line that Abaqus reads
_COMMAS = bytes.maketrans(b",", b" ")

BEAMS = "B[23]|PIPE[23]"  # in space, these may end with a node that gives the direction of their section
_LINEAR_SOLIDS = ("tetra", "pyramid", "wedge", "hexahedron")
_SOLIDS = {KINDS[kind].size: kind for kind in (*_LINEAR_SOLIDS, "tetra10", "wedge15", "hexahedron20")}
_SURFACES = {3: "triangle", 6: "triangle6", 4: "quad", 8: "quad8", 9: "quad9"}
_FAMILIES = (
    (re.compile(r"(?:[DAQF]?C3D|DCC3D|EMC3D|COH3D|SC)(\d{1,2})"), _SOLIDS),
    (re.compile(r"(?:CPS|CPEG?|CG?AX|[DA]C2D|[DA]CAX|COH2D|COHAX|STRI|D?S|M3D|SFM3D|R3D)(\d)"), _SURFACES),
    (re.compile(r"(?:T[23]D|R2D|RB[23]D|RAX|DC1D)(\d)"), {2: "line", 3: "line3"}),
    (re.compile(rf"(?:{BEAMS}|SAX)(\d)"), {1: "line", 2: "line3", 3: "line"}),
)
_INTEGRATION = r"[RIMS5]"  # reduced, incompatible, modified and so on, which only some shapes have
# A three-node line lists its middle node second. The permutation is its own inverse.
LINE3_ORDER = [0, 2, 1]


def kind_of(element_type: str) -> str | None:
    """None for springs, masses, connectors and the like, which only hold their nodes in place."""
    for pattern, kinds in _FAMILIES:
        if found := pattern.match(element_type):
            return kinds.get(int(found[1]))
    return None


def retyped(element_type: str, kind: str) -> str:
    """The type of the same family for elements of another order or shape."""
    size = KINDS[kind].size
    if kind_of(element_type) == kind:
        return element_type
    if element_type.startswith("STRI"):
        return "S3" if size == 3 else "STRI65"
    found = next(found for pattern, _ in _FAMILIES if (found := pattern.match(element_type)))
    number = size - 1 if re.match(f"{BEAMS}|SAX", element_type) else size
    physics = re.sub(_INTEGRATION, "", element_type[found.end() :])
    return f"{element_type[: found.start(1)]}{number}{physics}"


def is_shell(element_type: str) -> bool:
    """Whether a triangle or quad has a top and a bottom besides its edges."""
    return bool(re.match(r"D?S|M3D|R3D", element_type))


class Card(NamedTuple):
    """A keyword, in upper case and without blanks, and the span of its data lines."""

    keyword: str
    options: dict[str, str]
    line: int
    start: int
    end: int


class _Origin(NamedTuple):
    """Where a piece of a deck's text starts, and the file and line that it has come from."""

    start: int
    name: str
    line: int


class _Scanner(Scanner):
    """Its errors count the lines of each file apart."""

    def __init__(self, data: bytes, origins: list[_Origin]) -> None:
        super().__init__(data)
        self.origins = origins

    def place(self, at: int, own_name: str = "") -> str:
        start, name, line = next(origin for origin in reversed(self.origins) if origin.start <= at)
        line += self.data.count(b"\n", start, at)
        return f"line {line} of {name or own_name!r}" if name or own_name else f"line {line}"

    def error(self, cause: str, at: int | None = None) -> PlanishError:
        return PlanishError(f"{self.place(max((self.position if at is None else at) - 1, 0))}: {cause}")


class Deck:
    """`text` has every included file in its place. `scanner` sees it without comments and commas.

    Attributes:
        folder: where the solver runs, and so where every name of a file starts from.
        files: those that have been read besides the deck's own.
        nested: whether an included file names another.
    """

    def __init__(self, path: Path, data: bytes) -> None:
        self.name, self.folder = path.name, Path(os.path.realpath(path.parent))
        self.files: set[Path] = set()
        self.includes, self.nested = 0, False
        pieces = list(self._pieces(data, "", 0))
        self.text = b"".join(text for text, _, _ in pieces) if len(pieces) > 1 else data
        starts = accumulate((len(text) for text, _, _ in pieces), initial=0)
        origins = [_Origin(start, *piece[1:]) for start, piece in zip(starts, pieces, strict=False)]
        self.clean = blanked(self.text)
        self.scanner = _Scanner(self.clean.translate(_COMMAS), origins)
        if not (found := list(heads(self.clean))):
            raise PlanishError(f"not an Abaqus input file: it has no keyword, and starts with {shown(data)}")
        ends = [*(head.start for head in found[1:]), len(self.clean)]
        self.cards = [
            Card(head.keyword, {each.key: each.value for each in head.settings}, head.start, head.end, end)
            for head, end in zip(found, ends, strict=True)
        ]

    def _file(self, name: str, depth: int) -> bytes:
        self.includes += 1
        if depth >= _DEEPEST_INCLUDE or self.includes > _MOST_INCLUDES:
            raise PlanishError(f"too many files are included; does {name!r} include itself?")
        if not os.path.isfile(path := self.folder / name):
            raise PlanishError(f"the included file {name[:_NAME_SHOWN]!r} is missing")
        self.files.add(Path(os.path.realpath(path)))
        return contents(path, may_be_empty=True)

    def _pieces(self, data: bytes, name: str, depth: int) -> Iterator[tuple[bytes, str, int]]:
        """Of the text, each with its file and first line. The mesh's own `INPUT=` files are included too."""
        done, line = 0, 1
        for head in heads(blanked(data)):
            link = next((each for each in head.settings if each.key == "INPUT"), None)
            if head.keyword == "INCLUDE" or (link and head.keyword in MESH_KEYWORDS):
                text = self._file(inner := link.value if link else "", depth)
                self.nested = self.nested or bool(links(text, self.folder))
                kept = without(data, head, link) if link and head.keyword != "INCLUDE" else b""
                yield data[done : head.start] + kept, name, line
                yield from self._pieces(text.removesuffix(b"\n") + b"\n", inner, depth + 1)
                done, line = head.end, line + data.count(b"\n", done, head.end)
        yield data[done:], name, line

    def fields(self, card: Card, linked: bool = True) -> list[list[str]]:
        """The fields of each data line, in upper case; if `linked`, also of the file that `INPUT=` names."""
        text = self.clean[card.start : card.end]
        if linked and "INPUT" in card.options:
            text += b"\n" + blanked(self._file(card.options["INPUT"], 0))
        lines = (line.rstrip(" \t\r\f\v,") for line in decode(text).upper().split("\n"))
        return [[field.strip().replace('"', "") for field in line.split(",")] for line in lines if line]

    def head(self, card: Card) -> bytes:
        """The keyword's own line, for data lines that are all written below it."""
        text = self.text[card.line : card.start]
        head = next(heads(blanked(text)))
        link = next((each for each in head.settings if each.key == "INPUT"), None)
        return (without(text, head, link) if link else text).rstrip() + b"\n"

    def cited(self, card: Card) -> str:
        """The keyword as it is spelt, and where it is."""
        keyword = decode(self.clean[card.line : card.start].partition(b",")[0].strip()[:_NAME_SHOWN])
        return f"{keyword} on {self.scanner.place(card.line, self.name)}"

    def error(self, card: Card, cause: str) -> PlanishError:
        return self.scanner.error(cause, card.line + 1)
