"""Binary Medit meshes and fields, written by all ranks at once."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from planish.distributed import evidence
from planish.distributed.contents import FIELD, NUMBER, TAG, Contents, all_listed, fields_in
from planish.distributed.exchange.directory import Directory, Lookup
from planish.distributed.exchange.shard import ID, POINT, ROW, Columns, Shard, flagged, picked, places_in
from planish.distributed.exchange.team import Team
from planish.distributed.files.medit_reader import FLAGS, SIMPLICES
from planish.distributed.files.slices import in_order, opened, own_rows, write_bytes
from planish.distributed.files.staging import staged
from planish.io import render
from planish.io.medit import solution
from planish.io.medit.mesh import REFERENCE, REQUIRED, further_sections
from planish.io.medit.sections import Encoding, Section, Table, body_of, code_of
from planish.io.source import Job, Source, listed, warn
from planish.mesh.mesh import Mesh

SECTIONS = {corners: name for name, corners in SIMPLICES.items()}
SHORT = 2**31 - 1  # the greatest position before version 3, and the greatest integer before version 4


class Document(NamedTuple):
    path: Path
    encoding: Encoding
    tables: list[Table]  # with this rank's rows
    further: Sequence[Section] = ()  # whole, on every rank


def _width(table: Table, encoding: Encoding) -> int:
    sizes = (
        int((encoding.real if rows.dtype.kind == "f" else encoding.integer)[-1]) for rows in table.columns
    )
    return sum(size * int(np.prod(rows.shape[1:])) for size, rows in zip(sizes, table.columns, strict=True))


def _write(team: Team, draft: Path, document: Document, dimension: int) -> None:
    """In the lowest version from the document's on that can hold it."""
    _, encoding, tables, further = document
    spans = [team.span(len(table.columns[0])) for table in tables]
    integers = [rows for table in tables for rows in table.columns if rows.dtype.kind != "f" and rows.size]
    largest = max(
        [0, *(max(int(rows.max()), -int(rows.min())) for rows in integers), *(total for _, total in spans)]
    )
    if team.any(largest > SHORT) and encoding.version < 4:
        further = [section for section in further if isinstance(section, Table)]  # the others no longer fit
        encoding = encoding._replace(version=4)
    elif (
        sum(
            (1 + total) * (_width(table, encoding) + 8)
            for table, (_, total) in zip(tables, spans, strict=True)
        )
        > SHORT
    ):
        encoding = encoding._replace(version=max(encoding.version, 3))

    def packed(dtype: str, *numbers: int) -> bytes:
        return np.array(numbers, dtype).tobytes()

    def framed(name: str, start: int, head: bytes, rest: int) -> tuple[bytes, int]:
        """A section's first bytes, and its end."""
        end = start + 4 + int(encoding.position[-1]) + len(head) + rest
        return packed(encoding.word, code_of(name)) + packed(
            encoding.position, end * (name != "End")
        ) + head, end

    head, end = framed("Dimension", 8, packed(encoding.word, dimension), 0)
    heads = {0: packed(encoding.word, 1, encoding.version) + head}
    with opened(draft, writing=True) as file:
        for table, (first, total) in zip(tables, spans, strict=True):
            if not total:
                continue
            counts = packed(encoding.integer, total) + (
                packed(encoding.word, len(table.types), *table.types) if table.types else b""
            )
            start, width = end, _width(table, encoding)
            heads[start], end = framed(table.name, start, counts, total * width)
            types = [encoding.real if rows.dtype.kind == "f" else encoding.integer for rows in table.columns]
            records = render.records(*zip(table.columns, types, strict=True))
            write_bytes(file, start + len(heads[start]) + first * width, records)
        for section in further:
            start = end
            heads[start], end = framed(section.name, start, b"".join(body_of(encoding, section)), 0)
        heads[end] = framed("End", end, b"", 0)[0]
        for start, head in () if team.rank else heads.items():
            write_bytes(file, start, head)


def field_table(team: Team, section: str, fields: dict[str, np.ndarray], dimension: int) -> Table:
    """A field is a symmetric tensor, or planar, only if it is so on all ranks."""
    types, columns = list[int](), []
    for rows in fields.values():
        whole = rows.astype(np.float64).reshape(len(rows), int(np.prod(rows.shape[1:])))
        own, packed = solution.pack(rows, dimension) if len(rows) else (None, whole)
        forms = {each for each in team.gather(own and (tuple(own), packed.shape[1])) if each}
        general = (
            (solution.MATRIX,) if whole.shape[1] == dimension**2 else (solution.SCALAR,) * whole.shape[1]
        )
        codes, width = forms.pop() if len(forms) == 1 else (general, whole.shape[1])
        types += codes
        columns.append(
            np.empty((0, width)) if not len(rows) else packed if packed.shape[1] == width else whole
        )
    return Table(section, columns, types)


def _references(vertices: Columns, lists: dict[str, Columns], source: Source | None) -> np.ndarray:
    ids, given = vertices[ID], vertices.get((FIELD, REFERENCE))
    references = np.append(np.zeros(len(ids)) if given is None else given.reshape(-1), 0).astype(np.int64)
    if TAG in (corners := lists.get("corners", {})):
        tagged = corners[TAG] != 0
        references[places_in(ids, corners[ROW][tagged, 0])] = corners[TAG][tagged]
    if getattr(source and source.layout, "boundary_references", False):  # inner vertices may have copied one
        references *= flagged(
            len(references),
            np.concatenate([ids[:0], *(places_in(ids, each[ROW]).ravel() for each in lists.values())]),
        )
    return references[:-1]


def _element_tables(team: Team, elements: Columns) -> list[Table]:
    """The rows count from 1."""
    name, count = SECTIONS[elements[ROW].shape[1]], len(elements[ROW])
    tables, first = (
        [Table(name, [elements[ROW], elements.get(TAG, np.zeros(count, np.int32))])],
        team.span(count)[0],
    )
    for section, (counted, field) in FLAGS.items():
        if counted == name and (FIELD, field) in elements:
            tables.append(Table(section, [first + 1 + np.flatnonzero(elements[FIELD, field])]))
    return tables


def _field_file(team: Team, path: Path, chosen: Path | None, fields: list[Columns]) -> Path | None:
    """Where these vertex and cell fields go. Rank 0 warns."""
    beside = solution.companions(path)
    target = chosen or (beside[0] if solution.need_file(*fields) else None)
    if team.rank:
        return target
    if target and not chosen:
        solution.check_unowned(path, [target])
    for other in beside:
        if other.exists() and other != target:
            warn(path, f"{other.name} was left as it is, and does not belong to the new mesh")
    if target:
        solution.warn_of_names(path, target, *fields)
    elif fields[1]:
        warn(path, f"this format does not keep the cell fields {listed(list(fields[1]))} on their own")
    return target


def _further_sections(
    team: Team,
    shard: Shard,
    job: Job | None,
    encoding: Encoding,
    numbers_of: Callable[[np.ndarray], np.ndarray],
) -> list[Section]:
    """Rank 0 judges them by just the vertices that are on the CAD model."""
    layout = job.source.layout if job and not team.rank else None
    if not team.first(bool(layout and (layout.ties or layout.directions or layout.rest))):
        return []
    known = job.source.evidence if job and layout else None
    ids, sections = known.vertices if known else shard.ids[:0], []
    points = Lookup(team, shard.ids, ids)(shard.points, np.nan)
    ids, points = (each[np.isfinite(points[:, 0])] for each in (ids, points))
    numbers = numbers_of(ids)
    if job and layout:
        mesh = Mesh(points, shard.rows[:0])
        source = dataclasses.replace(job.source, evidence=evidence.in_mesh(known, mesh, ids))
        sections = further_sections(
            dataclasses.replace(job, mesh=mesh, source=source, intact=False), layout, encoding
        )
    for section in (each for each in sections if isinstance(each, Table)):
        section.columns[0][:] = numbers[section.columns[0] - 1]
    return team.first(sections)


def write(
    team: Team,
    path: Path,
    contents: Contents,
    source: Source | None,
    job: Job | None,
    field_path: Path | None,
) -> None:
    """Vertices go in the order of their ids. All ranks have one `source`, and one has a sample's `job`."""
    version = next(filter(None, team.gather(job and max(int(job.version), 2))))
    shard, lists = contents.shard, all_listed(team, contents.listed)
    directory = Directory(team, shard.ids)
    held = {name: directory.reduce(shard.vertices[name], np.logical_or) for name in ("pinned", "required")}
    vertices, ids = in_order(team, shard.vertices | held, shard.ids)
    first, total = team.span(len(ids))
    gapless = max(team.gather(int(ids.max(initial=0)))) == total - 1

    def numbers_of(wanted: np.ndarray) -> np.ndarray:
        found = wanted if gapless else Lookup(team, ids, wanted.ravel())(first + np.arange(len(ids)))
        return (found + 1).reshape(wanted.shape).astype(np.int32 if total < SHORT else np.int64)

    is_own = source is not None and source.format == "Medit"
    points, cells = vertices[POINT], shard.cells | {ROW: numbers_of(shard.ids).take(shard.rows)}
    if shard.rows.shape[1] == 3 and not is_own and not team.any(points[:, 2:].any()):
        points = points[:, :2]
    if NUMBER in cells:
        cells = in_order(team, cells, cells[NUMBER])[0]
    tables = [
        Table("Vertices", [points, _references(vertices, lists, source)]),
        *_element_tables(team, cells),
    ]
    for kind, table in lists.items():
        rows = own_rows(team, len(table[ROW]))
        own = picked(table, np.arange(rows.start, rows.stop))
        own[ROW] = numbers_of(own[ROW])
        tables += [Table("Corners", [own[ROW]])] if kind == "corners" else _element_tables(team, own)
    flags_all = is_own and any((FIELD, REQUIRED) in each for each in (cells, *lists.values()))
    fixed = vertices["pinned"] if flags_all else vertices["pinned"] | vertices["required"]
    tables.append(Table("RequiredVertices", [first + 1 + np.flatnonzero(fixed)]))

    encoding = Encoding(True, version, source.byte_order if source and is_own else "<")
    documents = [Document(path, encoding, tables, _further_sections(team, shard, job, encoding, numbers_of))]
    tag_field, dimension = source.tag_field if source else None, points.shape[1]
    fields = [solution.user_fields(fields_in(table), tag_field) for table in (vertices, cells)]
    if target := _field_file(team, path, field_path, fields):
        sections = zip(("SolAtVertices", f"SolAt{SECTIONS[shard.rows.shape[1]]}"), fields, strict=True)
        tables = [field_table(team, name, each, dimension) for name, each in sections if each]
        loaded = job and job.source.layout and job.source.layout.fields
        encoding, kept = team.first(job and loaded and solution.further_sections(job, target, loaded)) or (
            encoding,
            (),
        )
        documents.insert(0, Document(target, encoding, tables, kept))
    save(team, documents, dimension)


def save(team: Team, documents: list[Document], dimension: int) -> None:
    with staged(team, [document.path for document in documents]) as drafts:
        for draft, document in zip(drafts, documents, strict=True):
            _write(team, draft, document, dimension)
