"""SU2's native meshes, with their markers."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from planish.errors import PlanishError
from planish.io import render
from planish.io.naming import named_groups, tags_for
from planish.io.ragged import gather, interleave_tables, partition
from planish.io.scan import Scanner, decode, parse, shown, without_comments
from planish.io.source import Job, Source, is_planar, listed, warn, warn_if_unended
from planish.mesh.blocks import KINDS, LINEAR, dimension_of
from planish.mesh.members import Members
from planish.mesh.mesh import Block, Group, Mesh, from_blocks

_KINDS = {KINDS[kind].vtk: kind for kind in LINEAR}
_MAIN = ("NDIME", "NELEM", "NPOIN", "NMARK")
_MOST_FREE_LINES = 10_000  # more than that are damaged lines, too many to look at one by one
_OF_BOXES = re.compile(rb"(?i)\s*(?:FFD|BSPLINE)_")


class Entry(NamedTuple):
    """A line `KEY= value`, and the span of the lines under it."""

    key: str
    value: bytes
    line: int
    start: int
    end: int


class Layout(NamedTuple):
    order: list[str | bytes]  # main keywords, and the text of all others
    boxed: np.ndarray | None = None  # the vertices that deformation boxes list, with their parameters
    places: Any = None  # where those were


class Marker(NamedTuple):
    name: str
    facets: dict[int, np.ndarray]  # rows, by the number of their block


def _entries(data: bytes) -> list[Entry]:
    lines, position = [], 0
    while (sign := data.find(b"=", position)) >= 0:
        position = data.find(b"\n", sign) + 1 or len(data)
        lines.append((data.rfind(b"\n", 0, sign) + 1, sign, position))
    ends = [*(line[0] for line in lines[1:]), len(data)]
    return [
        Entry(decode(data[line:sign]).strip().upper(), data[sign + 1 : start].strip(), line, start, end)
        for (line, sign, start), end in zip(lines, ends, strict=False)
    ]


def read(path: Path, data: bytes) -> Mesh:
    scanner = Scanner(without_comments(data, b"%"))
    entries, unmarked = _entries(scanner.data), False

    def count(entry: Entry) -> int:
        scanner.position = entry.start
        return scanner.count(b"".join(entry.value.split()[:1]), f"a count after {entry.key}=")

    def every(key: str) -> list[Entry]:
        return [entry for entry in entries if entry.key == key]

    if not every("NDIME"):
        raise PlanishError(f"not an SU2 mesh: it has no NDIME=, and starts with {shown(data)}")
    if not every("NMARK") and not every("MARKER_TAG"):  # as Gmsh writes a mesh without groups
        entries.append(Entry("NMARK", b"0", *(len(scanner.data),) * 3))
        unmarked = True
    if every("SEND_TO"):
        raise PlanishError(
            "SEND_TO= lists the halo of a partition or of an old periodic mesh; use the mesh without it"
        )
    for key in _MAIN:
        if len(every(key)) != 1:
            cause = "meshes of several zones are not supported" if every(key) else "the file is cut short"
            raise PlanishError(f"{key}= appears {len(every(key))} times; {cause}")
    dimension, cells, nodes, marks = (every(key)[0] for key in _MAIN)
    if (top := count(dimension)) not in (2, 3):
        raise scanner.error(f"NDIME must be 2 or 3, not {top}")
    values, starts, widths = _lines(scanner, nodes, count(nodes), np.float64)
    if not len(starts) or widths.min() < top:
        raise scanner.error(f"each point needs {top} coordinates")
    points = gather(values, starts, top)
    source = Source("SU2")
    blocks = []
    for block, rows in _elements(scanner, cells, count(cells), top):
        blocks.append(block)
        source.rows[block.kind] = rows
    names, sizes = [decode(entry.value) for entry in every("MARKER_TAG")], every("MARKER_ELEMS")
    if not count(marks) == len(names) == len(sizes):
        found = min(len(names), len(sizes))
        raise scanner.error(f"NMARK declares {count(marks)} markers, but {found} follow")
    groups = tuple(Group(name, top - 1, tag) for name, tag in zip(names, tags_for(names), strict=True))
    for group, entry in zip(groups, sizes, strict=True):
        for block, _ in _elements(scanner, entry, count(entry), top - 1):
            blocks.append(block._replace(tags=np.full(len(block.vertices), group.tag, np.int32)))
    others = [entry for entry in entries if entry.key not in (*_MAIN, "MARKER_TAG", "MARKER_ELEMS")]
    order: list[str | bytes] = [
        entry.key if entry.key in _MAIN else scanner.data[entry.line : entry.end].rstrip() + b"\n"
        for entry in entries
        if not entry.key.startswith("MARKER_")
    ]
    source.layout = Layout(order)
    if others:
        source.extras.append(f"the SU2 entries {listed([entry.key for entry in others])}")
    mesh = from_blocks(points, blocks, groups=groups, source=source)
    if any(count(entry) for entry in every("FFD_SURFACE_POINTS")):
        mesh.required = _on_boxes(scanner, every("FFD_SURFACE_POINTS"), len(points))
        source.layout = Layout(order, mesh.required.copy(), mesh.points[mesh.required])
    if unmarked:
        warn(path, "there is no NMARK=, so the mesh has no markers; the file may be cut short")
    elif entries[-1].key in (*_MAIN, "MARKER_ELEMS") and not (
        sizes and entries[-1] == sizes[-1] and _is_side(blocks, top)
    ):
        warn_if_unended(path, data)
    return mesh


def _is_side(blocks: list[Block], top: int) -> bool:
    """Whether the last facet lies on a cell, which one with its last number cut short would not."""
    last = blocks[-1].vertices[-1]
    cells = (block.vertices for block in blocks if dimension_of(block) == top)
    return any((np.isin(rows, last).sum(axis=1) == len(last)).any() for rows in cells)


def _before_free_text(scanner: Scanner, entry: Entry) -> int:
    """Where the lines of an entry end. SU2 passes over any other text before the next keyword."""
    end = entry.end
    for _ in range(_MOST_FREE_LINES):
        start = max(scanner.data.rfind(b"\n", entry.start, end - 1) + 1, entry.start)
        numbers = parse(scanner.data[start:end], np.float64)
        if start >= end or (numbers is not None and len(numbers) > 1):
            break
        end = start
    return end


def _lines(scanner: Scanner, entry: Entry, count: int, dtype: Any) -> tuple[np.ndarray, ...]:
    end = _before_free_text(scanner, entry)
    values, offsets = scanner.rows(entry.start, end, dtype)
    if len(offsets) - 1 < count:  # then the text is a damaged line, and this names it
        scanner.numbers(end, entry.end, dtype)
    if len(offsets) - 1 != count:
        raise scanner.error(
            f"{entry.key} declares {count} lines, but {len(offsets) - 1} follow; "
            "the file is cut short or the count is wrong"
        )
    return values, offsets[:-1], np.diff(offsets)


def _elements(scanner: Scanner, entry: Entry, count: int, dimension: int) -> Iterator[tuple[Block, Any]]:
    values, starts, widths = _lines(scanner, entry, count, np.int64)
    for code, rows in partition(values[starts]):
        if code not in _KINDS or KINDS[_KINDS[code]].dimension != dimension:
            raise scanner.error(
                f"{entry.key} lists type {code}, which is no element of dimension {dimension}"
            )
        kind, size = _KINDS[code], KINDS[_KINDS[code]].size
        if len(wrong := np.flatnonzero((widths[rows] <= size) | (widths[rows] > size + 2))):
            place = np.arange(count)[rows][wrong[0]]
            raise scanner.error(
                f"element {place} under {entry.key} does not have the {size} vertices of a {kind}"
            )
        yield Block(kind, gather(values, starts[rows] + 1, size), None, {}), rows


def _on_boxes(scanner: Scanner, entries: list[Entry], count: int) -> np.ndarray:
    """Lines of a marker's name, a vertex and its parameters. Those hold only where the vertex is."""
    pattern = re.compile(rb"(?m)^[ \t]*\S+[ \t]+(\d{1,10})\s")
    numbers = [int(word) for e in entries for word in pattern.findall(scanner.data, e.start, e.end)]
    if numbers and max(numbers) >= count:
        raise PlanishError(f"FFD_SURFACE_POINTS lists vertex {max(numbers)}, but there are only {count}")
    return np.unique(np.array(numbers, np.int32))


def check(job: Job) -> None:
    points = job.mesh.points
    if job.mesh.cells.shape[1] == 3 and points.shape[1] == 3 and np.ptp(points[:, 2]) > 0:
        raise PlanishError("SU2 holds triangles only in the x-y plane, and this is a surface in 3D")
    if not job.blocks_of(job.top - 1):
        raise PlanishError(
            "the mesh lists no boundary facets, so the file would have no markers, and SU2 no walls; "
            "read the mesh that has them, and give a file of results as `solution=`, or --solution"
        )


def write(job: Job) -> dict[Path, render.Chunks]:
    top, layout = job.top, job.source.layout or Layout(list(_MAIN))
    order = layout.order
    if layout.boxed is not None and not (
        job.intact and np.array_equal(job.mesh.points[layout.boxed, :top], layout.places)
    ):
        order = [item for item in order if isinstance(item, str) or not _OF_BOXES.match(item)]
        job.warn("the FFD boxes list vertices of the old mesh, and are left out; have SU2_DEF set them again")
    if top == 2 and not is_planar(job.mesh.points):
        job.warn_lost(f"the height of the plane, z = {job.mesh.points[0, 2]}")
    if lower := sum(len(block.vertices) for block in job.blocks if dimension_of(block) < top - 1):
        job.warn_lost(f"the {lower} listed edges")
    _warn_of_overlaps(job, markers := _markers(job))
    return {job.path: _document(job, order, top, markers)}


def _document(job: Job, order: list[str | bytes], top: int, markers: list[Marker]) -> Iterator[bytes]:
    for item in order:
        if isinstance(item, bytes):
            yield item.replace(b"\r", b"")
        elif item == "NDIME":
            yield b"NDIME= %d\n" % top
        elif item == "NPOIN":
            yield b"NPOIN= %d\n" % len(job.mesh.points)
            yield from render.table(job.mesh.points[:, :top], np.arange(len(job.mesh.points)), separator="\t")
        elif item == "NELEM":
            cells = job.blocks_of(top)
            counts, positions = [len(block.vertices) for block in cells], job.positions(cells)
            numbers = positions or np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])
            tables = [_table(block, slice(None), ids) for block, ids in zip(cells, numbers, strict=True)]
            yield b"NELEM= %d\n" % sum(counts)
            yield from render.ragged(*interleave_tables(tables, positions), "\t")
        else:
            yield from _marker_lines(job, markers)


def _table(block: Block, rows: Any, *numbers: np.ndarray) -> np.ndarray:
    vertices = block.vertices[rows]
    codes = np.full(len(vertices), KINDS[block.kind].vtk, np.int32)
    return np.column_stack([codes, vertices, *(ids.astype(np.int32) for ids in numbers)])


def _markers(job: Job) -> list[Marker]:
    """SU2 finds a marker by its name, so groups of one name that come from elsewhere are one marker."""
    members, markers = Members(job.blocks), dict[Any, Marker]()
    for group in named_groups(job, job.top - 1):
        name = render.one_line(group.name, "%" if job.source.layout else "%= ,;()")
        facets = markers.setdefault(group if job.source.layout else name, Marker(name, {})).facets
        for index, rows in members.of(group):
            facets[index] = np.union1d(facets.get(index, rows), rows)
    return list(markers.values())


def _warn_of_overlaps(job: Job, markers: list[Marker]) -> None:
    uses = [np.zeros(len(block.vertices), np.int32) for block in job.blocks]
    for _, facets in markers:
        for index, rows in facets.items():
            uses[index][rows] += 1
    if names := [name for name, own in markers if any((uses[k][rows] > 1).any() for k, rows in own.items())]:
        job.warn(f"the markers {listed(names)} share facets, where SU2 applies the conditions of all")


def _marker_lines(job: Job, markers: list[Marker]) -> Iterator[bytes]:
    yield b"NMARK= %d\n" % len(markers)
    for name, facets in markers:
        tables = [_table(job.blocks[index], rows) for index, rows in facets.items()]
        yield render.encode(f"MARKER_TAG= {name}\nMARKER_ELEMS= {sum(map(len, tables))}\n")
        for table in tables:
            yield from render.table(table, separator="\t")
