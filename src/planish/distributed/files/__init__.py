"""Mesh files in parts. Binary Medit and .pvtu go through all ranks at once, and the rest through rank 0."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from planish import io
from planish.distributed.contents import Contents, contents_of, mesh_of, team_of
from planish.distributed.exchange.directory import Lookup
from planish.distributed.exchange.shard import ROW, picked
from planish.distributed.exchange.team import Team, together
from planish.distributed.files import medit_reader, medit_writer, pvtu
from planish.distributed.files.slices import fetched, in_order
from planish.distributed.job import check_same
from planish.distributed.part import Part
from planish.distributed.whole import gather, scatter
from planish.errors import PlanishError
from planish.io import FileName, atomic, formats
from planish.io.medit.sections import Encoding
from planish.io.preparing import check_fields, prepare
from planish.io.source import Source
from planish.mesh.mesh import Mesh

FEWEST_DIGITS = "1"  # the version of Medit that has 32-bit coordinates


def _suffix(path: FileName) -> str:
    return Path(path).suffix.lower()


@contextmanager
def _naming(team: Team, action: str, path: FileName) -> Iterator[Path]:
    with atomic.naming(action, path) as named, together(team.given):
        yield named


def read(path: FileName, comm: Any = None, *, solution: FileName | Iterable[FileName] | None = None) -> Part:
    """Read a mesh into balanced parts, as `planish.read` does. A vertex's id is its number in the file."""
    with together(comm) as team:
        check_same(team, path=os.fspath(path))
        solutions = [] if solution is None else io.solution_paths(solution)
        with _naming(team, "read", path) as path:
            if _suffix(path) == ".meshb":
                if indices := team.first(None if team.rank else medit_reader.mesh_indices(path, solutions)):
                    return medit_reader.read(team, *indices)
            elif _suffix(path) == ".pvtu" and not solutions and (part := pvtu.read(team, path)):
                return part
        return scatter(None if team.rank else io.read(path, solution=solutions), team.given)


def read_solution(path: FileName, part: Part) -> dict[str, np.ndarray]:
    """The vertex fields of a .sol or .solb file, whose rows are numbered by the part's ids."""
    with team_of(part) as team:
        ids = np.asarray(() if part.ids is None else part.ids, np.int64)
        count = 1 + max(team.gather(int(ids.max(initial=0))))
        index = team.first(None if team.rank else medit_reader.index_of(Path(path), medit_reader.SOLUTIONS))
        extent, whole = index and index.extents.get("SolAtVertices"), {}
        if not extent and not team.rank:
            whole = io.read_solution(path)
        forms, rows = team.first(
            ({name: field[:0] for name, field in whole.items()}, max(map(len, whole.values()), default=0))
        )
        with _naming(team, "read", path):
            if (rows := extent.rows if extent else rows) != count:
                raise PlanishError(f"it has values for {rows} vertices, but the mesh has {count}")
            if extent:
                return fetched(team, medit_reader.own_fields(team, index, "SolAtVertices", "sol"), count, ids)
        lookup = Lookup(team, np.arange(0 if team.rank else count), ids)
        return {name: lookup(whole.get(name, blank)) for name, blank in forms.items()}


def _source_of(team: Team, part: Part) -> Source | None:
    """What all ranks must know of the first that there is."""
    source = part.source
    if source:
        kept = "format", "binary", "version", "byte_order", "tag_field", "fixed_format"
        layout = (
            source.layout._replace(directions=[], ties=[], rest=[], pairs=None, fields=None)
            if source.format == "Medit" and source.layout
            else None
        )
        source = Source(**{name: getattr(source, name) for name in kept}, layout=layout)
    return next(filter(None, team.gather(source)), None)


def _sample(team: Team, contents: Contents, source: Source | None) -> Mesh | None:
    """On one rank, a mesh with one element of each kind; for the checks and warnings of the serial writer."""
    own = {kind: picked(table, np.arange(1)) for kind, table in contents.listed.items() if len(table[ROW])}
    counts, samples = zip(*team.gather((len(contents.shard.rows), own)), strict=True)
    if team.rank != np.flatnonzero(counts)[0]:
        return None
    shard = contents.shard.select(np.arange(1))
    listed = {
        kind: table | {ROW: shard.ids[None, : table[ROW].shape[1]]}
        for each in samples
        for kind, table in each.items()
    }
    return mesh_of(Contents(shard, listed, contents.attributes), source=source)


def _is_plain_medit(path: FileName, solution: FileName | None, version: str | None) -> bool:
    return (
        _suffix(path) == ".meshb"
        and (solution is None or _suffix(solution) == ".solb")
        and str(version) != FEWEST_DIGITS
    )


def _is_as_read(team: Team, part: Part) -> bool:
    """Whether it has the cells of a Medit file that rank 0 has read, with sections that may count those."""
    source = part.source
    layout = source.layout if source and source.format == "Medit" and part.numbers else None
    return team.any(layout and (layout.directions or layout.rest or (layout.fields and layout.fields.rest)))


def check_writable(path: FileName, part: Part, **options: Any) -> None:
    """Raise now what `write` would raise later about the names, the folders or the change of format."""
    with team_of(part) as team:
        if _suffix(path) not in (".meshb", ".pvtu") and team.any(part.source and part.source.fingerprint):
            if whole := gather(part):  # rank 0 has read it, and a deck may name any of its nodes
                io.check_writable(path, whole, **options)
            return
        contents, source = contents_of(team, part)[0], part.source
        if sample := _sample(team, contents, source):
            if _is_plain_medit(path, options.get("solution"), options.get("version")):
                sample.point_data, sample.cell_data, options = {}, {}, options | {"solution": None}
            io.check_writable(path, sample, **options)


def write(
    path: FileName,
    part: Part,
    *,
    solution: FileName | None = None,
    binary: bool | None = None,
    version: str | None = None,
) -> None:
    """Write the parts as one mesh, whole or not at all, as `planish.write` does.

    Vertices go in the order of their ids. The fields of a .meshb file go into a .solb file beside it.
    """
    with team_of(part) as team:
        check_same(
            team,
            path=os.fspath(path),
            solution=solution and os.fspath(solution),
            binary=binary,
            version=version,
        )
        in_pieces = _suffix(path) == ".pvtu" and solution is None and version is None
        if not (in_pieces or (_is_plain_medit(path, solution, version) and not _is_as_read(team, part))):
            if whole := gather(part):
                io.write(path, whole, solution=solution, binary=binary, version=version)
            return
        contents, source = contents_of(team, part)[0], _source_of(team, part)
        with _naming(team, "write", path) as path:
            if in_pieces:
                pvtu.write(team, path, contents, source, binary)
                return
            job = None
            if sample := _sample(team, contents, part.source or source):
                check_fields(sample.point_data | sample.cell_data)
                sample.point_data, sample.cell_data = {}, {}
                target, job = prepare(path, sample, binary, version)
                job.warn_lost(*formats.losses(job, target))
            medit_writer.write(
                team, path, contents, source, job, None if solution is None else Path(solution)
            )


def write_solution(path: FileName, fields: Mapping[str, np.ndarray], part: Part) -> None:
    """Write fields at the part's vertices to a .sol or .solb file, in the order of the ids."""
    with team_of(part) as team:
        table = in_order(team, dict(fields), np.asarray(part.ids, np.int64))[0]
        if _suffix(path) != ".solb":
            tables = team.deliver({0: table}).values()
            if not team.rank:
                io.write_solution(
                    path, {name: np.concatenate([each[name] for each in tables]) for name in fields}
                )
            return
        dimension = max(team.gather(part.mesh.cells.shape[1] - 1 if part.mesh else 0))
        with _naming(team, "write", path) as path:
            sections = [medit_writer.field_table(team, "SolAtVertices", table, dimension)]
            medit_writer.save(team, [medit_writer.Document(path, Encoding(True, 2), sections)], dimension)
