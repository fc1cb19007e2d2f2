"""The syntax of an input file: keyword lines with their data, included files, and element type names."""

import re
from pathlib import Path
from typing import NamedTuple

from planish.errors import PlanishError
from planish.io.scan import Scanner, contents, decode, shown
from planish.mesh.blocks import KINDS

_INCLUDE = re.compile(rb'(?im)^[ \t]*\*include[ \t]*,\s*input[ \t]*=[ \t]*"?([^"\r\n]*?)"?[ \t,]*\r?$')
_MOST_INCLUDES = 1000
_DEEPEST_INCLUDE = 10
_COMMAS = bytes.maketrans(b",", b" ")

_LINEAR_SOLIDS = ("tetra", "pyramid", "wedge", "hexahedron")
_SOLIDS = {KINDS[kind].size: kind for kind in (*_LINEAR_SOLIDS, "tetra10", "wedge15", "hexahedron20")}
_SURFACES = {3: "triangle", 6: "triangle6", 4: "quad", 8: "quad8", 9: "quad9"}
_FAMILIES = (
    (re.compile(r"(?:[DAQF]?C3D|DCC3D|EMC3D|COH3D|SC)(\d{1,2})"), _SOLIDS),
    (re.compile(r"(?:CPS|CPEG?|CG?AX|[DA]C2D|[DA]CAX|COH2D|COHAX|STRI|D?S|M3D|SFM3D|R3D)(\d)"), _SURFACES),
    (re.compile(r"(?:T[23]D|R2D|RB[23]D|RAX|DC1D)(\d)"), {2: "line", 3: "line3"}),
    (re.compile(r"(?:B[23]|PIPE[23]|SAX)(\d)"), {1: "line", 2: "line3", 3: "line"}),
)
# A three-node line lists its middle node second. The permutation is its own inverse.
LINE3_ORDER = [0, 2, 1]


def kind_of(element_type: str) -> str | None:
    """None for springs, masses, connectors and the like, which only hold their nodes in place."""
    for pattern, kinds in _FAMILIES:
        if found := pattern.match(element_type):
            return kinds.get(int(found[1]))
    return None


class Card(NamedTuple):
    """A keyword, in upper case and without blanks, and the span of its data lines."""

    keyword: str
    options: dict[str, str]
    line: int
    start: int
    end: int


class Deck:
    """`text` has every included file in its place. `scanner` sees it without comments and commas."""

    def __init__(self, path: Path, data: bytes) -> None:
        self.includes = 0
        self.text = self._expanded(path.parent, data, 0)
        self.clean = self.text
        if b"**" in self.text:
            self.clean = re.sub(rb"\*\*[^\n]*", lambda comment: b" " * len(comment[0]), self.text)
        self.scanner = Scanner(self.clean.translate(_COMMAS))
        heads = []
        position = 0
        while (star := self.clean.find(b"*", position)) >= 0:
            line, position = self.clean.rfind(b"\n", 0, star) + 1, self._line_end(star)
            if not self.clean[line:star].strip():
                while self.clean[star:position].rstrip().endswith(b",") and re.match(
                    rb"[^*]*=", self.clean[position : self._line_end(position)]
                ):
                    position = self._line_end(position)
                heads.append((line, star, position))
        if not heads:
            raise PlanishError(f"not an Abaqus input file: it has no keyword, and starts with {shown(data)}")
        ends = [*(line for line, _, _ in heads[1:]), len(self.clean)]
        self.cards = [self._card(*head, end) for head, end in zip(heads, ends, strict=True)]

    def _expanded(self, folder: Path, data: bytes, depth: int) -> bytes:
        def included(line: re.Match[bytes]) -> bytes:
            self.includes += 1
            name = decode(line[1])
            if depth >= _DEEPEST_INCLUDE or self.includes > _MOST_INCLUDES:
                raise PlanishError(f"too many files are included; does {name!r} include itself?")
            if "\0" in name or not (folder / name).is_file():
                raise PlanishError(f"the included file {name!r} is missing")
            text = contents(folder / name) if (folder / name).stat().st_size else b""
            return self._expanded(folder, text, depth + 1).removesuffix(b"\n")

        return _INCLUDE.sub(included, data) if re.search(rb"\*(?i:include)", data) else data

    def _line_end(self, position: int) -> int:
        return self.clean.find(b"\n", position) + 1 or len(self.clean)

    def _card(self, line: int, star: int, start: int, end: int) -> Card:
        keyword, *settings = decode(self.clean[star + 1 : start]).split(",")
        pairs = (setting.partition("=") for setting in settings)
        options = {_squeezed(key): value.strip().strip('"') for key, _, value in pairs}
        return Card(_squeezed(keyword), options, line, start, end)

    def fields(self, card: Card) -> list[list[str]]:
        """The fields of each data line, in upper case."""
        lines = decode(self.clean[card.start : card.end]).upper().split("\n")
        rows = ([field.strip().strip('"') for field in line.split(",")] for line in lines)
        return [fields for row in rows if (fields := [field for field in row if field])]

    def error(self, card: Card, cause: str) -> PlanishError:
        return self.scanner.error(cause, card.line + 1)


def _squeezed(word: str) -> str:
    return "".join(word.split()).upper()
