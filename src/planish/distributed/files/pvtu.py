"""A .pvtu file with a piece for each rank. The pieces name their vertices by VTK's global ids."""

import dataclasses
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from planish import io
from planish.distributed.contents import Contents, contents_of, mesh_of
from planish.distributed.exchange.shard import merged, stacked
from planish.distributed.exchange.team import Team, together
from planish.distributed.files.staging import staged
from planish.distributed.part import Part
from planish.distributed.whole import shared_out
from planish.errors import PlanishError
from planish.io.preparing import fit, prepare
from planish.io.scan import contents as read_bytes
from planish.io.source import Source
from planish.io.vtk import markup, pvtu, vtu
from planish.mesh.convert import GHOST_FIELDS
from planish.mesh.mesh import Mesh

IDS = "GlobalIds"


def _listed_pieces(path: Path) -> tuple[list[Path], str | None]:
    """And the field of global ids, unless there are ghost cells. An index that cannot be read has neither."""
    with suppress(PlanishError, OSError):
        root = markup.parse(read_bytes(path), "VTKFile", "VTU")
        fields = root.find(f"{pvtu.INDEX_TYPE}/PPointData")
        ghosts = any(array.get("Name") in GHOST_FIELDS for array in root.iter("PDataArray"))
        return pvtu.pieces_of(path, root), None if fields is None or ghosts else fields.get(IDS)
    return [], None


def _read_piece(path: Path, name: str) -> Part:
    mesh = io.read(path)
    if name not in mesh.point_data:
        raise PlanishError(f"{path.name} has no {name}")
    return Part(mesh, mesh.point_data.pop(name))


def read(team: Team, path: Path) -> Part | None:
    """None unless the pieces have global ids and are alike. The serial reader can join them by position."""
    pieces, name = team.first(None if team.rank else _listed_pieces(path))
    if not name or not pieces:
        return None
    batches, source = [], None
    with suppress(PlanishError), together(team.given):
        for first in range(0, len(pieces), team.size):
            own = pieces[first + team.rank :][:1]
            part = _read_piece(own[0], name) if own else Part(None)
            source = source or (
                part.mesh and Source("VTU", True, "1.0", tag_field=part.mesh.source.tag_field)
            )
            batches.append(contents_of(team, part)[0])
        if len({(*map(tuple, each.shard[:2]), each.shard.rows.shape[1]) for each in batches}) > 1:
            return None
        kinds = dict.fromkeys(kind for each in batches for kind in each.listed)
        listed = {
            kind: stacked([each.listed[kind] for each in batches if kind in each.listed]) for kind in kinds
        }
        attributes = {
            key: tuple(dict.fromkeys(item for each in batches for item in each.attributes[key]))
            for key in batches[0].attributes
        }
        whole = Contents(merged([each.shard for each in batches]), listed, attributes)
        return shared_out(team, whole, team.first(source))
    return None


def _piece_mesh(contents: Contents, source: Source | None) -> Mesh:
    """With a cell field for each field of the listed elements, so that a piece without those has it too."""
    mesh, name = mesh_of(contents), IDS
    while name in mesh.point_data:
        name += "_"
    mesh.point_data[name] = contents.shard.ids
    for data in (mesh.facet_data, mesh.edge_data, mesh.corner_data):
        for field, rows in data.items():
            mesh.cell_data.setdefault(field, np.zeros((len(mesh.cells), *rows.shape[1:]), rows.dtype))
    given = {key: getattr(mesh, key) for key in ("tags", "facet_tags", "edge_tags", "corner_tags")}
    if tags := {key: rows for key, rows in given.items() if rows is not None}:
        tags.setdefault("tags", np.zeros(len(mesh.cells), np.int32))
        mesh = dataclasses.replace(
            mesh, **{key: rows.astype(np.result_type(*tags.values())) for key, rows in tags.items()}
        )
    origin = "" if source is None or source.format == "VTU" else source.format
    mesh.source = Source(origin, tag_field=getattr(source, "tag_field", None), id_fields={("point", name)})
    mesh.source.fixed_format = getattr(source, "fixed_format", None)
    return mesh


def write(team: Team, path: Path, contents: Contents, source: Source | None, binary: bool | None) -> None:
    """A rank without cells has no piece."""
    ranks = [rank for rank, count in enumerate(team.gather(len(contents.shard.rows))) if count]
    names = [path.with_name(f"{path.stem}_{number}.vtu") for number in range(len(ranks))]
    old = [] if team.rank else _listed_pieces(path)[0]
    for name in () if team.rank else names:
        if name.exists() and name not in old:
            raise PlanishError(f"its piece would overwrite {name.name}; remove that or choose another name")
    team.agree()
    files = {}
    if team.rank in ranks:
        target, job = prepare(path, _piece_mesh(contents, source), binary, None)
        fit(job, target)
        files = vtu.write(job)
    with staged(team, [*names, path]) as drafts:
        if files:
            (first, document), (_, index) = files.items()
            with open(drafts[ranks.index(team.rank)], "wb") as file:
                file.writelines(document)
                file.flush()
                os.fsync(file.fileno())
        if team.rank == ranks[0]:
            one, *entries = (
                markup.start("Piece", {"Source": name.name}, close=True) for name in (first, *names)
            )
            drafts[-1].write_bytes(b"".join(index).replace(one, b"".join(entries)))
    for number in range(len(names), len(old)):  # of an earlier run on more ranks
        if (stale := path.with_name(f"{path.stem}_{number}.vtu")) in old:
            stale.unlink(missing_ok=True)
