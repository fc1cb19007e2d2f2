"""Between a mesh on one rank and its parts on all."""

import dataclasses
from typing import Any

import numpy as np

from planish.distributed import evidence
from planish.distributed.contents import (
    LISTED,
    NUMBER,
    Contents,
    all_listed,
    contents_of,
    mesh_of,
    own_listed,
    part_of,
    team_of,
    with_shared_agreed,
)
from planish.distributed.exchange.partition import balanced
from planish.distributed.exchange.shard import merged, picked
from planish.distributed.exchange.team import Team, together
from planish.distributed.part import Part
from planish.domain.checks import checked_mesh
from planish.mesh.exchange import on_host
from planish.mesh.mesh import Mesh, host_mesh


def given_ids(part: Part) -> np.ndarray:
    return on_host(() if part.mesh is None or part.ids is None else part.ids).astype(np.int64)


def shared_out(team: Team, contents: Contents, source: Any) -> Part:
    """Compact parts with equal numbers of cells."""
    shard, strays = with_shared_agreed(team, contents.shard)
    shard = merged([balanced(team, shard), strays])
    listed = own_listed(team, shard, all_listed(team, contents.listed))
    return part_of(team, Contents(shard, listed, contents.attributes), source=source)


def scatter(mesh: Mesh | None, comm: Any = None) -> Part:
    """Share out the mesh of rank 0. Each vertex has its number there for its id."""
    with together(comm) as team:
        whole, source = Part(None), None
        if not team.rank:
            mesh = checked_mesh(mesh)
            tables = {kind: getattr(mesh, kind) for kind in ("cells", *LISTED)}
            numbers = {kind: np.arange(len(rows)) for kind, rows in tables.items() if rows is not None}
            whole, source = (
                Part(mesh, np.arange(len(mesh.points)), numbers=numbers, model=mesh.model),
                mesh.source,
            )
            if known := getattr(source, "evidence", None):  # later, only places tell whether it holds
                on_cpu = host_mesh(mesh)
                source = evidence.source_with(source, known.renumbered(on_cpu, on_cpu, whole.ids))
        return dataclasses.replace(shared_out(team, contents_of(team, whole)[0], source), model=whole.model)


def gather(part: Part) -> Mesh | None:
    """The whole mesh on rank 0, with its vertices in the order of their ids; None on the others."""
    with team_of(part) as team:
        contents = contents_of(team, part)[0]
        listed = all_listed(team, contents.listed)
        shards = team.deliver({0: merged(with_shared_agreed(team, contents.shard))})
        models = team.deliver({0: part.model})
        if team.rank:
            return None
        shard = merged(list(shards.values()))
        if NUMBER in shard.cells:
            shard = shard._replace(cells=picked(shard.cells, np.argsort(shard.cells[NUMBER])))
        model = evidence.model_in(shard.ids, list(models.values()))
        whole, source = mesh_of(Contents(shard, listed, contents.attributes), model=model), part.source
        whole.source = evidence.source_with(
            source, evidence.in_mesh(source and source.evidence, whole, shard.ids)
        )
        return whole
