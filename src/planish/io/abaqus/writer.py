"""An input file again: the original with new coordinates, or a fresh one for a new mesh."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from planish.errors import PlanishError
from planish.io import render
from planish.io.abaqus.cards import LINE3_ORDER, kind_of
from planish.io.abaqus.keywords import can_include, relocated
from planish.io.abaqus.reader import Layout
from planish.io.naming import distinct_names, named_groups
from planish.io.ragged import partition
from planish.io.source import Job
from planish.mesh.blocks import KINDS, SETS, dimension_of, joined
from planish.mesh.members import Members, held_vertices
from planish.mesh.mesh import Block, Group

_FIELD_WIDTH = 20  # Abaqus and CalculiX read no more of a number
_PER_LINE = 16


def _only_moved(job: Job) -> bool:
    return job.only_moved() and job.mesh.points.shape == job.source.layout.points.shape


def check(job: Job) -> None:
    if job.source.fixed_topology and not _only_moved(job):
        raise PlanishError(f"the mesh's elements or tags have changed, but {job.source.fixed_topology}")
    if job.source.layout and Path(os.path.realpath(job.path)) in job.source.layout.deck.files:
        raise PlanishError("the input deck reads this file; choose another name")


def _folder(job: Job) -> Path:
    return Path(os.path.realpath(job.path.parent))


def _relocated(job: Job, text: bytes) -> bytes:
    return relocated(text, job.source.layout.deck.folder, _folder(job))


def write(job: Job) -> dict[Path, render.Chunks]:
    return {job.path: (_patched if _only_moved(job) else _fresh)(job, job.source.layout)}


def _coordinates(points: np.ndarray) -> list[bytes]:
    words = [w if len(w) <= _FIELD_WIDTH else _shortened(w) for w in map(repr, points.ravel().tolist())]
    line = ", ".join(["%s"] * points.shape[1]) + "\n"
    return (line * len(points) % tuple(words)).encode().split(b"\n")[:-1]


def _shortened(word: str) -> str:
    value = float(word)
    exponent = f"e{int(f'{value:.12e}'.partition('e')[2])}"
    digits = _FIELD_WIDTH - len(exponent) - 2 - (value < 0)
    mantissa, _, power = f"{value:.{digits}e}".partition("e")
    return f"{mantissa}e{int(power)}" if len(f"e{int(power)}") <= len(exponent) else f"{value:.{digits - 2}e}"


def _patched(job: Job, layout: Layout) -> Iterator[bytes]:
    """Every byte stays, except the coordinates of nodes that moved and the paths to other files."""
    text, points = layout.deck.text, job.mesh.points
    moved = (points != layout.points).any(axis=1)
    spans = [(card.start, card.end) for card in layout.node_cards]
    old, new = layout.deck.folder, _folder(job)
    if text is not layout.original and old != new and (layout.deck.nested or not can_include(old, new)):
        job.warn("a solver would not find the included files from here, so they are written into this one")
    elif text is not layout.original:
        found = [layout.original.find(text[card.line : card.end].rstrip()) for card in layout.node_cards]
        if min(found) >= 0 and found == sorted(set(found)):
            cards = zip(found, layout.node_cards, strict=True)
            spans = [(at + c.start - c.line, at + len(text[c.line : c.end].rstrip())) for at, c in cards]
            text = layout.original
        else:
            job.warn("the nodes came from an included file, so the included files are written into this one")
    node, done = 0, 0
    for start, end in spans:
        lines = text[start:end].split(b"\n")
        numbers = [n for n, line in enumerate(lines) if line.lstrip(b" \t\r\f\v,")[:1] not in (b"", b"*")]
        chosen = np.flatnonzero(moved[node : node + len(numbers)])
        for index, place in zip(chosen.tolist(), _coordinates(points[node + chosen]), strict=True):
            line = lines[numbers[index]]
            label, *fields = line.split(b",", points.shape[1] + 1)
            label = label if fields else line.split()[0]
            rest = b"," + fields[-1] if len(fields) > points.shape[1] else b"\r" * line.endswith(b"\r")
            lines[numbers[index]] = label + b", " + place + rest
        yield from (_relocated(job, text[done:start]), b"\n".join(lines))
        node, done = node + len(numbers), max(start, end)
    yield _relocated(job, text[done:])


def _default_type(job: Job, kind: str) -> str:
    points, size = job.mesh.points, KINDS[kind].size
    if KINDS[kind].dimension == 3:
        return f"C3D{size}"
    if size == 9:
        return "M3D9"
    if points.shape[1] == 2 or np.ptp(points[:, 2]) == 0:
        return f"CPS{size}"
    return {6: "STRI65", 8: "S8R"}.get(size, f"S{size}")


def _type_of_piece(name: str, kind: str) -> str:
    """An element that was cut stays in its family, so CPE4RH becomes CPE3H."""
    found = re.fullmatch(r"([A-Z]+(?:[23]D)?)\d+(\w*)", name)
    if not found or kind not in ("triangle", "tetra") or kind_of(name) == kind:
        return name
    return f"{found[1]}{KINDS[kind].size}{re.sub('[^EHPT]', '', found[2])}"


def _typed(job: Job, block: Block, layout: Layout | None) -> list[tuple[str, slice | np.ndarray]]:
    """Runs of one element type. A solver wants a section for each element, so bare facets get none."""
    top = dimension_of(block) == job.top
    default = _default_type(job, block.kind) if top else ""
    labels = block.data.get(SETS)
    if layout is None or labels is None or labels.min() < 0 or labels.max() >= len(layout.types):
        return [(default, slice(None))]
    names, codes = np.unique(
        [_type_of_piece(name, block.kind) or default for name in layout.types], return_inverse=True
    )
    return [(str(names[code]), rows) for code, rows in partition(codes[labels])]


def _fresh(job: Job, layout: Layout | None) -> Iterator[bytes]:
    yield _relocated(job, layout.before) if layout else b""
    yield b"*NODE\n"
    for start in range(0, len(job.mesh.points), 1 << 16):
        lines = _coordinates(job.mesh.points[start : start + (1 << 16)])
        yield b"".join(b"%d, %s\n" % pair for pair in enumerate(lines, start + 1))
    ids, count = [], 0
    for block in job.blocks:
        runs = [(name, rows) for name, rows in _typed(job, block, layout) if name]
        written = np.zeros(len(block.vertices), bool)
        for _, rows in runs:
            written[rows] = True
        ids.append((count + np.cumsum(written)) * written)
        count += int(written.sum())
        vertices = block.vertices[:, LINE3_ORDER] if block.kind == "line3" else block.vertices
        for name, rows in runs:
            yield render.encode(f"*ELEMENT, TYPE={name}\n")
            yield from _lines(np.column_stack([ids[-1][rows], vertices[rows] + 1]))
    yield from _sets(job, ids, layout is None)
    yield _relocated(job, layout.after) if layout else b""


def _lines(table: np.ndarray) -> Iterator[bytes]:
    if table.shape[1] <= _PER_LINE:
        return render.table(table, separator=",")
    rest = ",".join(["%d"] * (table.shape[1] - _PER_LINE))
    return render.table(table, pattern="%d," * _PER_LINE + f"\n{rest}\n")


def _sets(job: Job, ids: list[np.ndarray], converted: bool) -> Iterator[bytes]:
    groups: dict[tuple[str, str, int], list[Group]] = {}
    written = {dimension_of(block) for block, rows in zip(job.blocks, ids, strict=True) if rows.any()}
    for dimension in range(3, -1, -1):
        for group in named_groups(job, dimension):
            if group.tag or group.name != "tag_0":
                keyword = "ELSET" if dimension in written and not group.nodal else "NSET"
                groups.setdefault((keyword, group.name, group.tag), []).append(group)
    if converted and any(not rows.all() for rows in ids):
        job.warn("facets, edges and corners are not written as elements; those with tags become node sets")
    mesh = job.mesh
    elements = Members([*job.blocks, held_vertices(mesh.point_data, mesh.pinned, mesh.required)])
    for keyword in ("ELSET", "NSET"):
        chosen = {key: parts for key, parts in groups.items() if key[0] == keyword}
        names = distinct_names(render.one_line(name, ',"*=')[:80] for _, name, _ in chosen)
        for name, parts in zip(names, chosen.values(), strict=True):
            if keyword == "ELSET":
                members = joined([ids[index][rows] for group in parts for index, rows in elements.of(group)])
                members = members[members > 0]
            else:
                members = elements.vertices(parts, len(mesh.points)) + 1
            quoted = f'"{name}"' if re.search(r"\s", name) else name
            yield render.encode(f"*{keyword}, {keyword}={quoted}\n")
            if len(members):
                ends = np.append(np.arange(_PER_LINE, len(members), _PER_LINE), len(members))
                yield from render.ragged(members, ends, ",")
