"""Kratos's .mdpa files. meshlane takes the ids of the nodes for their places, and drops the properties."""

import re
from pathlib import Path
from typing import Any

import meshlane
import numpy as np

from planish.errors import PlanishError
from planish.io.others.reading import Found, Lines, integers
from planish.io.others.table import positive
from planish.io.scan import Numbering, Scanner, decode, without_comments
from planish.io.source import listed
from planish.mesh.blocks import KINDS, compact
from planish.mesh.mesh import Block, from_blocks

PROPERTY = "kratos:property"
_MARK = re.compile(rb"(?m)^[ \t]*(Begin|End)[ \t]+(\w+)[ \t]*(\S*)")
_LISTS = {"Elements": 2, "Conditions": 2, "Geometries": 1}  # the numbers before the nodes
_SHAPES = {"Point": 0, "Line|Beam|Truss|Cable": 1, "Triangle|Quadrilateral|Surface|Shell|Membrane": 2}


def _kind(section: str, name: str, size: int) -> str:
    """Most names end as 3D4N does, with the dimension of the space."""
    dimension = (2 if "2D" in name else 3) - (section == "Conditions")
    dimension = next((found for words, found in _SHAPES.items() if re.search(words, name)), dimension)
    for kind, shape in KINDS.items():
        if shape[:2] == (min(dimension, size - 1), size):
            return kind
    raise PlanishError(f"the {section.lower()} {name} with {size} nodes are not supported")


def read(path: Path, data: bytes) -> Found:
    scanner, depth, nodes, lists, unread = (
        Scanner(without_comments(data, b"//")),
        0,
        [np.empty((0, 4))],
        [],
        [],
    )
    for mark in _MARK.finditer(scanner.data):
        depth += 1 if mark[1] == b"Begin" else -1
        if mark[1] == b"Begin" and depth == 1:
            section, name, start = decode(mark[2]), decode(mark[3]), mark.end()
        elif depth < 0:
            raise scanner.error("this End has no Begin", mark.end())
        elif depth == 0 and scanner.data[start : mark.start()].strip():
            if section == "Nodes":
                nodes.append(Lines.of(scanner, start, mark.start()).columns(4, "nodes"))
            elif section in _LISTS:
                lines = Lines.of(scanner, start, mark.start())
                table = integers(lines.columns(int(np.diff(lines.offsets).max()), section), f"the {section}")
                lists.append((section, name, table))
            else:
                unread.append(f"{section} {name}".strip())
    if depth:
        raise scanner.cut_short(f"{section} has no End")
    table, blocks = np.concatenate(nodes), []
    numbering = Numbering(integers(table[:, 0], "the ids of the nodes"), "node")
    tagged = any(_LISTS[section] == 2 and rows[:, 1:2].any() for section, _, rows in lists)
    for section, name, rows in lists:
        vertices = numbering.rows(rows[:, _LISTS[section] :], name)
        tags = compact(rows[:, 1]) if tagged and _LISTS[section] == 2 else None
        blocks.append(Block(_kind(section, name, vertices.shape[1]), vertices, tags, {}))
    types = [name for _, name, _ in lists if name.endswith("N")]  # others name only a shape
    lost = [f"the {what} {listed(names)}" for what, names in (("blocks", unread), ("types", types)) if names]
    return Found(from_blocks(table[:, 1:], blocks), lost)


def write(path: Path, neutral: Any) -> None:
    """meshlane gives every element the property 0."""
    runs = neutral.cell_data.pop(PROPERTY, None)
    meshlane.write(path, neutral, "mdpa")
    if runs is None:
        return
    tags, text = np.concatenate(positive(runs)).tolist(), path.read_bytes()
    start, end = text.index(b"Begin Elements"), text.rindex(b"End Elements")
    lines = re.sub(
        rb"(?m)^ (\d+) 0 ", lambda line: b" %s %d " % (line[1], tags[int(line[1]) - 1]), text[start:end]
    )
    declared = b"".join(b"Begin Properties %d\nEnd Properties\n\n" % tag for tag in sorted(set(tags) - {0}))
    path.write_bytes(text[:start].replace(b"Begin Nodes", declared + b"Begin Nodes", 1) + lines + text[end:])
