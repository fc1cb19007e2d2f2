"""Put together the part and the summary that a verb returns."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from planish.adaptation.result import AdaptSummary, WorstCell
from planish.compute.rows import as_type
from planish.distributed import evidence
from planish.distributed.checking import Verdict, boundary_of, size_change
from planish.distributed.contents import (
    FIELD,
    HELD,
    NUMBER,
    Contents,
    consecutive_ids,
    fields_in,
    mesh_of,
    no_boundary,
    on_cells,
    part_of,
)
from planish.distributed.exchange.directory import Lookup
from planish.distributed.exchange.shard import (
    ID,
    ORIGIN,
    POINT,
    ROW,
    Columns,
    Shard,
    first_copies,
    merged,
    picked,
    places_in,
)
from planish.distributed.fields import Carried, carried_fields
from planish.distributed.job import PLACE, Job
from planish.distributed.part import Part
from planish.distributed.pieces import tables
from planish.distributed.pieces.metric import CARRIED, NONE
from planish.distributed.pieces.tables import KIND, METRIC, PATCH, REASON, TURNED, lifted, padded
from planish.distributed.rounds import Round
from planish.distributed.whole import given_ids
from planish.domain.constraints import REASONS
from planish.domain.entities import Descendants, source_after
from planish.domain.working import FIXED
from planish.fields.arrays import is_continuous
from planish.geometry.carried import CarriedModel
from planish.io.source import Source
from planish.mesh.mesh import host_mesh
from planish.metric.packing import unpack
from planish.metric.stretching import STRETCHING_KEPT
from planish.numerics.simplex import mean_ratio
from planish.smoothing.verb import SmoothSummary
from planish.topology.elements import ABSENT

NEW_ID = "new id"


@dataclass(frozen=True)
class RemeshedSummary(AdaptSummary):
    """The same on all ranks, but for two arrays: `old_to_new` has the new id of each vertex that this rank
    gave, or -1, and `metric` the tensors at those that it has now. `worst.cell` counts through the ranks."""

    rounds: list[Round] = field(repr=False)


@dataclass(frozen=True)
class SmoothedSummary(SmoothSummary):
    rounds: list[Round] = field(repr=False)


def _unpacked(job: Job, rows: np.ndarray, like: np.ndarray | None = None) -> np.ndarray:
    """Metric rows as tensors, or in the form of a field."""
    if not len(rows):
        return np.empty((0, job.dimension, job.dimension)) if like is None else like
    host = job.host
    into = None if like is None else host.clone(as_type(host, like, np.float64))
    values = host.fetch(unpack(host, host.borrow(rows), job.dimension, into))
    return values.astype(np.float32) if like is not None and like.dtype == np.float32 else values


def _with_metric_field(job: Job, shard: Shard, carried: Carried) -> Columns:
    """A metric that is a field gets the tensors that the passes used."""
    if (name := (FIELD, job.metric.name)) not in carried.vertices:
        return carried.vertices
    return carried.vertices | {name: _unpacked(job, shard.vertices[METRIC], carried.vertices[name])}


def _own_boundary(job: Job, shard: Shard) -> Columns:
    """Each element on one rank that has a cell at it, in the order of their ancestors, with rows of ids."""
    boundary, chosen = shard.boundary | {ROW: np.append(shard.ids, ABSENT)[shard.boundary[ROW]]}, []
    widths = (boundary[ROW] != ABSENT).sum(axis=1)
    for width in range(2, job.dimension + 1):
        alike = np.flatnonzero(widths == width)
        alike = alike[on_cells(shard, boundary[ROW][alike, :width])]
        keys = np.column_stack([np.sort(boundary[ROW][alike, :width], axis=1), boundary[ORIGIN][alike]])
        chosen.append(alike[first_copies(job.team, keys)])
    own = np.concatenate(chosen)
    return picked(boundary, own[np.argsort(boundary[ORIGIN][own], kind="stable")])


def _listed(job: Job, shard: Shard, boundary: Columns) -> dict[str, Columns]:
    """Only the descendants of listed facets and edges are listed."""
    listed, first = {}, len(job.shell.shard.rows)
    for kind, given in job.shell.listed.items():
        table = {name: column for name, column in given.items() if name != NUMBER or kind == "corners"}
        if kind == "corners":
            found = on_cells(shard, table[ROW])
            listed[kind] = picked(table, found[first_copies(job.team, found[:, None])])
        else:
            own = slice(*np.searchsorted(boundary[ORIGIN], [first, first + len(table[ROW])]))
            rows = boundary[ROW][own, : table[ROW].shape[1]]
            listed[kind], first = (
                picked(table, boundary[ORIGIN][own] - first) | {ROW: rows},
                first + len(table[ROW]),
            )
    return listed


def _model(job: Job, shard: Shard, boundary: Columns, ids: np.ndarray) -> CarriedModel | None:
    """This rank's share. `ids` are those that the shard's vertices are to have."""
    binding, team = job.shell.problem.geometry.binding, job.team
    if binding.evident or job.options.projection:
        return None
    rows = places_in(shard.ids, boundary[ROW])
    vertices = np.unique(rows[rows != ABSENT])
    corners = places_in(shard.ids, job.shell.shard.ids[job.shell.classification == FIXED])
    adrift = team.any(shard.vertices[tables.PENDING].any()) if job.shell.curved else binding.adrift
    patches = None if team.rank else binding.patches and binding.patches.fetched(job.device)
    rows = padded(np.append(ids, ABSENT)[rows], job.dimension + 1)
    ending = ids[corners[corners != ABSENT]], binding.given, adrift
    return CarriedModel(patches, rows, boundary[PATCH], ids[vertices], shard.points[vertices], *ending)


def _worst_cell(job: Job, shard: Shard) -> WorstCell:
    first, own, shapes = job.team.span(len(shard.rows))[0], None, tables.cell_shapes(job.host, shard)
    if len(shapes):
        cell = int(shapes.argmin())
        corners, quality = shard.rows[cell], mean_ratio(float(shapes[cell]), job.dimension)
        reasons, dimensions = (
            shard.vertices[name][corners].tolist() for name in (REASON, tables.CLASSIFICATION)
        )
        pairs = zip(reasons, dimensions, strict=True)
        places = [
            REASONS.get(reason, "on the boundary") for reason, each in pairs if reason or each < job.dimension
        ]
        counts = ", ".join(f"{places.count(place)} {place}" for place in dict.fromkeys(places))
        cause = f"of its {len(corners)} vertices, {counts}" if places else "nothing holds its vertices"
        own = WorstCell(first + cell, tuple(shard.points[corners].mean(axis=0).tolist()), quality, cause)
    return min(filter(None, job.team.gather(own)), key=lambda worst: worst.quality)


def _source_after(job: Job, shard: Shard, ids: np.ndarray) -> Source | None:
    """With the evidence that the new boundary inherits. `ids` are those that its vertices are to have."""
    source, device, shell, found = job.part.source, job.device, job.shell, None
    if shell.mesh.source.evidence is None:
        return evidence.source_with(source, None)
    if shards := job.team.deliver({0: boundary_of(shard.with_vertices({NEW_ID: ids}), NEW_ID)}):
        whole, corners = merged(list(shards.values())), job.dimension + 1
        cells = Descendants(device.empty((0, corners), np.int32), device.empty(0, np.int32))
        boundary = Descendants(
            *map(device.borrow, (padded(whole.boundary[ROW], corners), whole.boundary[ORIGIN]))
        )
        points = device.borrow(lifted(whole.points, job.frame.height))
        old_to_new = device.borrow(places_in(whole.ids, shell.shard.ids).astype(np.int32))
        found = source_after(shell.problem.geometry.input, points, cells, boundary, old_to_new).evidence
        found = found and evidence.by_ids(found, whole.vertices[NEW_ID])
    return evidence.source_with(source, found)


def _common(job: Job, shard: Shard, verdict: Verdict, notes: list[str]) -> dict[str, Any]:
    """Of both kinds of summary."""
    ranks = f"{job.team.size} rank{'s' * (job.team.size > 1)}"
    return {
        "device": f"{ranks} on {job.team.first(job.device.description)}",
        "deviation": verdict.deviation,
        "size_change": size_change(job, shard),
        "notes": notes + [STRETCHING_KEPT] * (job.metric.form == CARRIED) + verdict.notes,
    }


def remeshed_part(job: Job, shard: Shard, verdict: Verdict, layered: bool) -> tuple[Part, dict[str, Any]]:
    """And most of its summary."""
    team, strays = job.team, job.strays
    own = *job.kinds.columns, *job.kinds.numbering
    cell_names = [name for name in fields_in(job.home.cells) if (FIELD, name) not in own]
    carried = carried_fields(job, shard, list(fields_in(job.home.vertices)), cell_names, layered)
    notes = ["tags or labels that only numbered the cells were left out"] * bool(job.kinds.numbering)
    summary = _common(job, shard, verdict, notes + carried.notes) | {"worst": _worst_cell(job, shard)}
    boundary = _own_boundary(job, shard)

    rows, turned = shard.rows.copy(), shard.cells[TURNED] > 0
    rows[turned, :2] = rows[turned, 1::-1]
    columns = picked(job.kinds.columns, shard.cells[KIND]) | carried.cells
    cells = {ROW: rows} | {name: columns[name] for name in job.home.cells if name in columns}
    vertices = {name: shard.vertices[name] for name in (ID, POINT, METRIC, *HELD) if name in shard.vertices}
    whole = Shard(vertices | _with_metric_field(job, shard, carried), cells, no_boundary(rows.shape[1]))
    if len(strays.ids):  # one value or a function has no rows there, and any will do
        stand_in = np.repeat(job.shell.shard.vertices.get(METRIC, np.zeros(1))[:1], len(strays.ids), axis=0)
        passed = {name: strays.vertices.get(name, stand_in) for name in whole.vertices}
        whole = merged([whole, whole.emptied()._replace(vertices=passed)])
    whole = whole.with_vertices({POINT: lifted(whole.points, job.frame.height)})
    contents = Contents(whole, _listed(job, whole, boundary), job.contents.attributes)
    part = part_of(team, contents)
    part.ids = consecutive_ids(team, part)
    new_ids = part.ids[places_in(whole.ids, shard.ids)]
    assert part.mesh
    part.model, part.mesh.source = _model(job, shard, boundary, new_ids), _source_after(job, shard, new_ids)

    old = whole.ids < job.first_new_id
    summary["old_to_new"] = Lookup(team, whole.ids[old], given_ids(job.part))(part.ids[old], ABSENT)
    given = job.metric.form not in (NONE, CARRIED)
    return part, summary | {"metric": _unpacked(job, whole.vertices[METRIC]) if given else None}


def smoothed_part(job: Job, shard: Shard, verdict: Verdict) -> tuple[Part, dict[str, Any]]:
    """With the cells and the ids that the caller has. And most of its summary."""
    team, part = job.team, job.part
    point_names, cell_names = (
        [name for name, values in fields_in(table).items() if is_continuous(values)] for table in job.home[:2]
    )
    carried = carried_fields(job, shard, point_names, cell_names, layered=False)
    summary = _common(job, shard, verdict, carried.notes)
    model = _model(job, shard, _own_boundary(job, shard), shard.ids)
    count = 0 if part.mesh is None else len(part.mesh.cells)
    of_vertices = Lookup(team, shard.ids, given_ids(part))
    found = of_vertices(np.ones(len(shard.ids), bool))  # all but the vertices that are in no cell
    columns = {POINT: lifted(shard.points, job.frame.height)} | _with_metric_field(job, shard, carried)
    vertices = {name: of_vertices(column) for name, column in columns.items()}
    given = job.metric.form not in (NONE, CARRIED)
    summary["metric"] = of_vertices(_unpacked(job, shard.vertices[METRIC])) if given else None
    cells: Columns = {}
    if carried.cells:
        of_cells = Lookup(team, shard.cells[PLACE], team.span(count)[0] + np.arange(count))
        cells = {name: of_cells(column) for name, column in carried.cells.items()}
    if part.mesh is None or not len(part.mesh.points):
        empty = job.contents.shard.with_vertices({POINT: vertices[POINT]})
        mesh = mesh_of(Contents(empty, {}, job.contents.attributes))
    else:
        mesh = host_mesh(part.mesh)
        for name, column in vertices.items():
            column[~found] = (mesh.points if name == POINT else mesh.point_data[name[1]])[~found]
        mesh.points, mesh.point_data = vertices[POINT], mesh.point_data | fields_in(vertices)
        mesh.cell_data, mesh.model = mesh.cell_data | (fields_in(cells) if count else {}), None
    mesh.source = _source_after(job, shard, shard.ids)
    return dataclasses.replace(part, mesh=mesh, model=model), summary
