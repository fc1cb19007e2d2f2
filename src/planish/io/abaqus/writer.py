"""An input file again: the original with new coordinates or with a new mesh, or a fresh one."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from planish.errors import PlanishError
from planish.io import render
from planish.io.abaqus.keywords import can_include, relocated
from planish.io.abaqus.layout import Layout, LoadLines
from planish.io.abaqus.rewriter import Rewriter, coordinates
from planish.io.abaqus.sides import upright
from planish.io.abaqus.tractions import Face
from planish.io.source import Job, checksum
from planish.mesh.blocks import dimension_of


def _only_moved(job: Job) -> bool:
    """Whether the old lines still hold. Forces on a face do not, once its nodes have slid over it."""
    layout, points = job.source.layout, job.mesh.points
    if not job.only_moved() or points.shape != layout.points.shape:
        return False
    loaded = (item.facets for items in layout.plan.values() for item in items if isinstance(item, LoadLines))
    alike = all(Face.of(points, facets).is_like(Face.of(layout.points, facets)) for facets in loaded)
    fields = {name: job.mesh.point_data[name] for name in layout.fields if name in job.mesh.point_data}
    same = all(checksum(values, np.float64) == layout.fields[name] for name, values in fields.items())
    return (alike and same) or bool(job.source.fixed_topology)


def check(job: Job) -> None:
    if job.source.layout and not _only_moved(job):
        if job.source.fixed_topology:
            raise PlanishError(f"the mesh's elements or tags have changed, but {job.source.fixed_topology}")
        Rewriter(job).check()
    if job.source.layout and Path(os.path.realpath(job.path)) in job.source.layout.deck.files:
        raise PlanishError("the input deck reads this file; choose another name")


def vertex_order(job: Job) -> np.ndarray | None:
    """The vertices as the file will list them, if that may differ from the mesh."""
    layout = job.source.layout
    if layout is None or not layout.owners or _only_moved(job):
        return None
    return Rewriter(job).vertex_order(layout)


def _folder(job: Job) -> Path:
    return Path(os.path.realpath(job.path.parent))


def _relocated(job: Job, text: bytes) -> bytes:
    return relocated(text, job.source.layout.deck.folder, _folder(job))


def write(job: Job) -> dict[Path, render.Chunks]:
    if job.source.layout is None:
        job.blocks = [upright(b, job.mesh.points) if dimension_of(b) == job.top else b for b in job.blocks]
        return {job.path: Rewriter(job).mesh_alone()}
    return {job.path: (_patched if _only_moved(job) else _rewritten)(job, job.source.layout)}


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
        for index, place in zip(chosen.tolist(), coordinates(points[node + chosen]), strict=True):
            line = lines[numbers[index]]
            label, *fields = line.split(b",", points.shape[1] + 1)
            label = label if fields else line.split()[0]
            rest = b"," + fields[-1] if len(fields) > points.shape[1] else b"\r" * line.endswith(b"\r")
            lines[numbers[index]] = label + b", " + place + rest
        yield from (_relocated(job, text[done:start]), b"\n".join(lines))
        node, done = node + len(numbers), max(start, end)
    yield _relocated(job, text[done:])


def _rewritten(job: Job, layout: Layout) -> Iterator[bytes]:
    """Every byte stays, except the cards that list nodes and elements and the paths to other files."""
    text, rewriter, done = layout.deck.text, Rewriter(job), 0
    if text is not layout.original:
        job.warn("the mesh is new, so the included files are written into this one")
    for card in layout.deck.cards:
        if card.line in layout.plan:
            yield _relocated(job, text[done : card.line])
            yield from rewriter.card(text[card.line : card.end], layout.plan[card.line])
            done = card.end
    yield _relocated(job, text[done:])
