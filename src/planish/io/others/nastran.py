"""Nastran bulk data, in small, large and free fields. Only grid points and elements are read."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import meshlane
import numpy as np

from planish.errors import PlanishError
from planish.io.others.reading import Found
from planish.io.others.table import positive
from planish.io.scan import Numbering, decode
from planish.io.source import listed
from planish.mesh.blocks import KINDS, compact
from planish.mesh.mesh import Block, from_blocks

PROPERTY = "nastran:ref"
# The kinds that each card can be, by the number of its points. These cards are the ones that are written.
_WRITTEN = {
    **{"CELAS1": "vertex", "CBAR": "line", "CTRIA3": "triangle", "CTRIA6": "triangle6", "CQUAD4": "quad"},
    **{"CQUAD8": "quad8", "CQUAD9": "quad9", "CTETRA": "tetra tetra10", "CPYRAM": "pyramid pyramid13"},
    **{"CPENTA": "wedge wedge15", "CHEXA": "hexahedron hexahedron20"},
}
_CARDS = _WRITTEN | dict.fromkeys(("CBEAM", "CROD", "CTUBE"), "line") | {"CPYRA": _WRITTEN["CPYRAM"]}
_CARDS |= {"CTRIAR": "triangle", "CQUADR": "quad", "CSHEAR": "quad"}
_CARDS |= dict.fromkeys(("CTRAX6", "CTRIAX6"), "triangle6")
_ORDERS = {
    "wedge15": [*range(9), 12, 13, 14, 9, 10, 11],
    "hexahedron20": [*range(12), 16, 17, 18, 19, 12, 13, 14, 15],
    "CTRIAX6": [0, 2, 4, 1, 3, 5],
}
_BULK = re.compile(r"(?mi)^[ \t]*BEGIN[ \t]+BULK.*")
_BARE_EXPONENT = re.compile(r"(?<=[0-9.])(?=[-+])")
_FIELD, _LINE = 8, 72  # columns; what follows only names the continuation
_MOST_DIGITS = 12  # of a positive number with a short exponent, in a large field


def _cards(text: str, start: int) -> Iterator[tuple[int, list[str]]]:
    """The line of each card, and its name and fields."""
    card: list[str] = []
    first = 0
    for number, line in enumerate(text[start:].upper().split("\n"), text.count("\n", 0, start) + 1):
        line = line.partition("$")[0].expandtabs(_FIELD).rstrip()
        if not line or line.startswith(("//", "#")):
            continue
        name, *fields = line.split(",") if "," in line else [line[:_FIELD]]
        width = 2 * _FIELD if "*" in name else _FIELD
        count = (_LINE - _FIELD) // width
        if not fields:
            fields = [line[at : at + width] for at in range(_FIELD, _LINE, width)]
        elif len(fields) <= count + 1:
            fields = (fields + [""] * count)[:count]
        fields, name = [field.strip() for field in fields], name.strip()
        if card and name[:1] in ("", "+", "*"):
            card += fields
            continue
        if card:
            yield first, card
        if name == "ENDDATA":
            return
        first, card = number, [name.rstrip("*"), *fields]
    if start:  # a file of bulk data alone is meant to be included, and need not end
        raise PlanishError("it has no ENDDATA; the file is cut short")
    if card:
        yield first, card


def _real(field: str) -> float:
    try:
        return float(field or 0)
    except ValueError:
        return float(_BARE_EXPONENT.sub("E", field.replace("D", "E")))


def _says_something(fields: list[str]) -> bool:
    return any(field.strip("+-.0E") for field in fields)


def read(path: Path, data: bytes) -> Found:
    bulk = _BULK.search(text := decode(data))
    ids, points, unread = [], [], {}
    elements: dict[str, list[list[int]]] = {}
    for line, (name, *fields) in _cards(text, bulk.end() if bulk else 0):
        if name.startswith("INCLUDE"):
            raise PlanishError(f"line {line}: INCLUDE is not followed; put the mesh in a file of its own")
        if name in ("GRID", "GRDSET") and _says_something(fields[1:2]):
            raise PlanishError(
                f"line {line}: {name} uses the coordinate system {fields[1]}; export it in the basic system"
            )
        try:
            if name == "GRID":
                ids.append(int(fields[0]))
                points.append([_real(field) for field in [*fields, ""][2:5]])
                rest = fields[5:]
            elif name in _CARDS:
                low, *high = _CARDS[name].split()
                kind = high[0] if high and _says_something(fields[2 + KINDS[low].size :]) else low
                corners, rest = fields[2 : 2 + KINDS[kind].size], fields[2 + KINDS[kind].size :]
                order = _ORDERS.get(kind) or _ORDERS.get(name) or range(KINDS[kind].size)
                elements.setdefault(kind, []).append([int(fields[1] or 0), *(int(corners[k]) for k in order)])
            else:
                unread[name] = True
                continue
        except (ValueError, IndexError):
            raise PlanishError(f"line {line}: a field of {name} is missing, or is not a number") from None
        if _says_something(rest) or not (name == "GRID" or name in _WRITTEN):
            unread.setdefault(name, False)
    nodes, blocks = Numbering(np.array(ids, np.int64), "GRID"), []
    tagged = any(row[0] for rows in elements.values() for row in rows)
    for kind, rows in elements.items():
        table = np.array(rows, np.int64)
        fields_of = {PROPERTY: compact(table[:, 0])} if tagged else {}
        blocks.append(Block(kind, nodes.rows(table[:, 1:], f"a {kind}"), fields_of.get(PROPERTY), fields_of))
    lost = (
        ["the case control statements"]
        if bulk and re.search(r"(?m)^\s*[A-Za-z]", text[: bulk.start()])
        else []
    )
    for whole_card, words in ((True, "the cards"), (False, "the types or further fields of the cards")):
        if names := [name for name in unread if unread[name] == whole_card]:
            lost.append(f"{words} {listed(names)}")
    if ids != list(range(1, len(ids) + 1)):
        lost.append("the numbers of the grid points")
    return Found(from_blocks(np.array(points).reshape(-1, 3), blocks), lost)


def _fitted(value: float) -> float:
    """Rounded to the digits that a large field has room for."""
    exponent = abs(int(f"{value:e}".partition("e")[2]))
    return float(f"{value:.{_MOST_DIGITS - int(value < 0) - len(str(exponent))}e}")


def write(path: Path, neutral: Any) -> None:
    """meshlane fails at a number that is too long for its field, and makes up names for some solids."""
    neutral.points = np.vectorize(_fitted)(neutral.points)
    neutral.point_data.pop(PROPERTY, None)  # it would name coordinate systems
    if PROPERTY in neutral.cell_data:
        neutral.cell_data[PROPERTY] = positive(neutral.cell_data[PROPERTY])
    meshlane.write(path, neutral, "nastran")
    cards = re.compile(rb"(?m)^(CTETRA|CPYRA|CPENTA|CHEXA)_? *(?=[0-9])")
    path.write_bytes(
        cards.sub(lambda card: card[1].replace(b"PYRA", b"PYRAM").ljust(_FIELD), path.read_bytes())
    )
