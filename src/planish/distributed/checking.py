"""The last check of a job on a curved or tagged boundary, for which rank 0 collects the new boundary."""

import dataclasses
from typing import NamedTuple

import numpy as np

from planish.distributed.exchange.shard import ID, ORIGIN, POINT, ROW, Shard, flagged, merged, picked
from planish.distributed.job import Job
from planish.distributed.pieces import tables
from planish.distributed.pieces.tables import KIND, PATCH, cell_sizes, topology_of
from planish.distributed.rounds import Rounds
from planish.domain import working
from planish.domain.changes import NO_CHANGE, deviation
from planish.geometry.markers import broken_matches
from planish.geometry.model import OFFSETS, PENDING
from planish.geometry.patches import PLACES
from planish.mesh.mesh import Mesh
from planish.topology.elements import ABSENT


class Verdict(NamedTuple):
    deviation: float
    notes: list[str]


def boundary_of(shard: Shard, *further: str) -> Shard:
    """Without cells, and with these `further` columns of vertices."""
    used = flagged(len(shard.ids) + 1, shard.boundary[ROW])[:-1]
    old_to_new = np.append(np.cumsum(used) - 1, ABSENT).astype(np.int32)
    names = ID, POINT, tables.CLASSIFICATION, tables.OFFSET, tables.PENDING, *further
    vertices = picked({name: shard.vertices[name] for name in names if name in shard.vertices}, used)
    return Shard(vertices, {ROW: shard.rows[:0]}, shard.boundary | {ROW: old_to_new[shard.boundary[ROW]]})


def _broken_matches(job: Job, whole: Shard) -> list[str]:
    given, mesh = job.shell.problem.input, job.shell.mesh
    if mesh.facet_tags is None:
        return []
    own = picked(whole.boundary, whole.boundary[ORIGIN] < given.cell_count + len(mesh.facet_tags))
    listed = {"facets": own[ROW], "facet_tags": mesh.facet_tags[own[ORIGIN] - given.cell_count]}
    return broken_matches(given, None, Mesh(whole.points, whole.rows, groups=mesh.groups, **listed))


def _judge(job: Job, whole: Shard) -> Verdict | np.ndarray:
    """If surfaces cross, the reasons of the shell's vertices for another attempt."""
    if not job.shell.curved:
        return Verdict(0.0, _broken_matches(job, whole))
    device, shell = job.device, job.shell
    work = working.WorkingMesh(topology_of(device, [whole.boundary[ROW]], job.dimension + 1, len(whole.ids)))
    for attribute, column in (
        (working.POINTS, whole.points),
        (working.CLASSIFICATION, whole.vertices[tables.CLASSIFICATION]),
        (OFFSETS, whole.vertices[tables.OFFSET]),
        (PENDING, whole.vertices[tables.PENDING]),
        (working.PARENTS, whole.boundary[ORIGIN]),
        (PLACES, whole.boundary[PATCH]),
    ):
        work.add(attribute, device.borrow(column))
    if stricter := shell.problem.after_check(work):
        shell.problem = stricter
        return device.fetch(stricter.constraints.vertices)
    geometry = shell.model_for(shell.problem.input, work.classification, work[PLACES])
    notes = list(dataclasses.replace(shell.problem, geometry=geometry).notes(work))
    if job.reconnecting and (stranded := len(geometry.pending(work))):
        notes.append(f"{stranded} boundary vertices could not reach the geometry without inverting a cell")
    return Verdict(deviation(shell.problem.input, work), notes + _broken_matches(job, whole))


def valid_result(job: Job, rounds: Rounds) -> tuple[Shard, Verdict]:
    """Where surfaces have come to cross, hold them and start again."""
    while True:
        shard = rounds.run()
        if not job.shell.curved and job.shell.mesh.facet_tags is None:
            return shard, Verdict(0.0, [])
        shards = list(job.team.deliver({0: boundary_of(shard)}).values())
        outcome = job.team.first(_judge(job, merged(shards)) if shards else None)
        if isinstance(outcome, Verdict):
            return shard, outcome
        job.held = outcome


def size_change(job: Job, shard: Shard) -> dict[int | None, float]:
    def sizes_in(each: Shard) -> dict[int | None, float]:
        return job.kinds.totals(job.team, job.options.materials, each.cells[KIND], cell_sizes(job.host, each))

    before = sizes_in(job.home)
    after = sizes_in(shard) if job.shell.curved else before
    shares = {tag: (after[tag] - size) / abs(size) for tag, size in before.items() if size}
    return {tag: share if abs(share) > NO_CHANGE else 0.0 for tag, share in shares.items()}
