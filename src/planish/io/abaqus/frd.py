"""CalculiX's results, as text or binary: the nodal fields of the last increment of the last step."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from planish.errors import PlanishError
from planish.io.abaqus.layout import Layout
from planish.io.abaqus.model import SCOPE
from planish.io.ids import deck_layout
from planish.io.ragged import record_starts
from planish.io.scan import Numbering, Scanner, decode, parse, shown
from planish.io.source import Solution
from planish.mesh.blocks import dimension_of, joined, with_z
from planish.mesh.mesh import Mesh, to_blocks

_NODES, _ELEMENTS, _RESULTS, _STEP, _END = b"2C", b"3C", b"100C", b"1PSTEP", b"9999"
_FLOATS = {b"2": "<f4", b"3": "<f8"}  # by the last word of a block's first line; text has 0 or 1
_PER_LINE = 6
_SIZES = {1: 8, 2: 6, 3: 4, 4: 20, 5: 15, 6: 10, 7: 3, 8: 6, 9: 4, 10: 8, 11: 2, 12: 3}  # by element type
# Plane and shell elements may be written as solids. By kind: that type, and the two copies of each node.
_EXPANDED = {
    "triangle": (2, [[0, 1, 2], [3, 4, 5]]),
    "triangle6": (5, [[0, 1, 2, 6, 7, 8], [3, 4, 5, 12, 13, 14]]),
    "quad": (1, [[0, 1, 2, 3], [4, 5, 6, 7]]),
    "quad8": (4, [[0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 16, 17, 18, 19]]),
}
_PRINTED = 1e-5  # of the largest coordinate, as text has six digits
_SECTOR = 2e-4  # axisymmetric elements become a sector of 2°, whose chord is this much inside its arc
_ONLY_WHERE_IT_ACTS = ("CONTACT", "CONTACTI")
_ADVICE = "give the results that were computed on this mesh"


class _Block(NamedTuple):
    name: str
    rows: int
    width: int
    floats: str | None  # their type, if it is binary
    start: int
    end: int


def _components(scanner: Scanner) -> tuple[str, int]:
    """The name of a field, and how many of its components are stored and not derived from the others."""
    words = scanner.line().split()
    if len(words) < 3 or words[0] != b"-4":
        raise scanner.cut_short("the name of a field is missing")
    lines = [scanner.line() for _ in range(min(scanner.count(words[-2], "a count"), len(scanner.data)))]
    return decode(b" ".join(words[1:-2])), sum(not line.endswith(b"1ALL") for line in lines)


def _block(scanner: Scanner, line: bytes) -> _Block:
    data, floats = scanner.data, _FLOATS.get(line.split()[-1])
    if line.startswith(_RESULTS):
        count = scanner.count(line[22:34], "a count of nodes")
        name, width = _components(scanner)
    else:
        name, count, width = "", scanner.count(b"".join(line.split()[1:2]), "a count"), 3
    start = scanner.position
    if floats is None:
        end = data.find(b"\n -3", start - 1) + 1
    elif line.startswith(_ELEMENTS):
        ends = (data.find(mark, start) for mark in (b"    " + _STEP, b" " + _END + b"\n"))
        end = next((end for end in ends if end >= 0), 0)
    else:
        end = start + count * (4 + width * np.dtype(floats).itemsize)
    if not start <= end <= len(data):
        raise scanner.cut_short("a block has no end")
    scanner.position = end
    return _Block(name, count, width, floats, start, end)


def _outline(data: bytes) -> tuple[_Block, _Block, list[_Block]]:
    """The nodes, the elements and the last results. Earlier ones are only stepped over."""
    scanner, mesh, last = Scanner(data, binary=b"\0" in data), {}, b""
    results: list[_Block] = []
    if not scanner.line().startswith(b"1C"):
        raise PlanishError(f"not a file of CalculiX's results: it starts with {shown(data)}")
    while (line := scanner.line()) != _END:
        if not line:
            raise PlanishError("it has no last line 9999; the job is still running, or has failed")
        if line.startswith((_NODES, _ELEMENTS)):
            mesh[line[:2]] = _block(scanner, line)
        elif line.startswith(_RESULTS):
            increment = line[:22]  # its number and its time
            results, last = [*(results if increment == last else []), _block(scanner, line)], increment
    if len(mesh) < 2 or not results:
        raise PlanishError("it holds no results; ask for them with *NODE FILE and *EL FILE in the last step")
    return mesh[_NODES], mesh[_ELEMENTS], results


def _table(data: bytes, block: _Block) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of nodes, and their values."""
    if block.floats:
        layout = [("id", "<i4"), ("values", block.floats, (block.width,))]
        rows = np.frombuffer(data, layout, block.rows, block.start)
        return rows["id"], rows["values"].astype(np.float64)
    # Columns touch where a number is negative.
    text = data[block.start : block.end].replace(b"-", b" -").replace(b"E -", b"E-")
    values, lines = parse(text, np.float64), max(-(-block.width // _PER_LINE), 1)
    if values is None or len(values) % (block.width + lines + 1):
        raise Scanner(data).error(f"{block.name or 'the list of nodes'} has a damaged line", block.start + 1)
    table = values.reshape(-1, block.width + lines + 1)
    marks = [0, 1, *(1 + line * (_PER_LINE + 1) for line in range(1, lines))]
    return table[:, 1].astype(np.int64), np.delete(table, marks, axis=1)


def _elements(data: bytes, block: _Block) -> tuple[np.ndarray, np.ndarray]:
    """One list of each element's number, type, group, material and nodes; and where each starts."""
    if block.floats:
        values = np.frombuffer(data, "<i4", (block.end - block.start) // 4, block.start)
        types = np.append(values[1:], 0)
        return values, record_starts(types, block.rows, lambda at: 4 + _SIZES.get(types[at], -4), "3C")
    if (marked := parse(data[block.start : block.end], np.int64)) is None:
        raise Scanner(data).error("the list of elements has a damaged line", block.start + 1)
    return marked[marked >= 0], np.cumsum(marked >= 0)[marked == -1]


def _copies(
    data: bytes, block: _Block, mesh: Mesh, layout: Layout | None
) -> Iterator[tuple[np.ndarray, ...]]:
    """Vertices, and the file's two nodes for each, of the elements that it has as solids."""
    values, starts = _elements(data, block)
    first = 1
    for own in to_blocks(mesh):
        ids = layout.element_ids.get(own.kind) if layout else first + np.arange(len(own.vertices))
        first += len(own.vertices)
        if own.kind in _EXPANDED and ids is not None:
            code, places = _EXPANDED[own.kind]
            solids = starts[values.take(starts + 1, mode="clip") == code]
            numbering = Numbering(values[solids], "element")
            there = np.flatnonzero(numbering.has(ids % SCOPE))
            at = solids[numbering.rows(ids[there] % SCOPE, "")]
            nodes = values.take(at[:, None, None] + 4 + np.array(places).T, mode="clip")
            yield own.vertices[there].ravel(), nodes.reshape(-1, 2)


def _read(nodes: np.ndarray, ids: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean over each row of `nodes`, or NaN where the file has no value."""
    numbering, found = Numbering(ids, "node"), np.full((len(nodes), values.shape[1]), np.nan)
    there = numbering.has(nodes.ravel()).reshape(nodes.shape).all(axis=1)
    found[there] = values[numbering.rows(nodes[there], "")].mean(axis=1)
    return found


def _check_places(mesh: Mesh, ids: np.ndarray, places: np.ndarray, expanded: bool, adjusts: bool) -> None:
    ours = with_z(mesh.points)
    allowed = (_PRINTED + _SECTOR * expanded) * np.abs(ours).max()
    astray = (np.abs(places - ours) > allowed).any(axis=1)
    if adjusts:  # the solver moves the nodes of one surface onto the other
        facets = [
            block.vertices for block in to_blocks(mesh) if dimension_of(block) < mesh.cells.shape[1] - 1
        ]
        for rows in (*facets, mesh.required):
            astray[rows if rows is not None else []] = False
    if len(wrong := np.flatnonzero(astray)):
        raise PlanishError(
            f"{len(wrong):,} of its nodes are not where the mesh has them: node {ids[wrong[0]]} is at "
            f"{tuple(places[wrong[0]].tolist())}, and not at {tuple(ours[wrong[0]].tolist())}; {_ADVICE}"
        )


def load(path: Path, data: bytes, mesh: Mesh) -> Solution:
    """A node that takes no part in the job gets 0, and one that a field only leaves out gets NaN."""
    node_block, element_block, results = _outline(data)
    layout = deck_layout(mesh)
    ids = layout.node_ids % SCOPE if layout else np.arange(1, len(mesh.points) + 1)
    listed, places = _table(data, node_block)
    nodes, top = ids[:, None], mesh.cells.shape[1] - 1
    used = joined([block.vertices.ravel() for block in to_blocks(mesh) if dimension_of(block) == top])
    if expanded := top == 2 and not np.isin(ids[used], listed).all():
        nodes = np.repeat(nodes, 2, axis=1)
        for vertices, copies in _copies(data, element_block, mesh, layout):
            nodes[vertices] = copies
    places = _read(nodes, listed, places)
    cards = layout.deck.cards if layout else []
    adjusts = any(card.keyword == "TIE" or "ADJUST" in card.options for card in cards)
    _check_places(mesh, ids, places, expanded, adjusts)
    absent = np.isnan(places[:, 0])
    removes = any(card.keyword == "MODELCHANGE" for card in cards)
    if absent[used].all() if removes else absent[used].any():
        raise PlanishError(f"it lacks node {ids[used[absent[used]][0]]} of the mesh; {_ADVICE}")
    fields = {}
    for block in results:
        values = _read(nodes, *_table(data, block))
        values[np.isnan(values[:, 0]) if block.name in _ONLY_WHERE_IT_ACTS else absent] = 0.0
        fields[block.name] = values[:, 0] if block.width == 1 else values
    return Solution(fields)
