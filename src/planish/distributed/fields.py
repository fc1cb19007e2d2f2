"""The fields of a result, read once in the input, wherever its cells have been in between."""

from typing import NamedTuple

import numpy as np

from planish.distributed.contents import as_columns, fields_in, no_boundary
from planish.distributed.exchange.directory import Directory
from planish.distributed.exchange.overlap import Background
from planish.distributed.exchange.shard import ID, ORIGIN, POINT, ROW, Columns, Shard, merged, places_in
from planish.distributed.job import Job
from planish.distributed.pieces.metric import MARGIN, cells_under, source_for
from planish.distributed.pieces.tables import KIND, cell_sizes, open_input, padded
from planish.fields.arrays import Fields, is_continuous
from planish.fields.cellwise import CHANGE_WORTH_A_NOTE, centres_of, read_cell_fields
from planish.fields.vertex import Remeshed, remeshed_vertex_fields
from planish.geometry.distance import flattened_points
from planish.mesh.mesh import Mesh
from planish.topology.elements import ABSENT


class Carried(NamedTuple):
    vertices: Columns
    cells: Columns
    notes: list[str]


def _integrals(job: Job, shard: Shard, field: np.ndarray) -> np.ndarray:
    """Of each column, and of its magnitude."""
    values = np.nan_to_num(field.reshape(len(field), int(np.prod(field.shape[1:]))), posinf=0.0, neginf=0.0)
    sizes = np.abs(cell_sizes(job.host, shard))
    return job.team.sum(np.array([sizes @ values, sizes @ np.abs(values)]))


def _changed_integrals(job: Job, shard: Shard, fields: Fields) -> list[str]:
    notes, old = [], fields_in(job.home.cells)
    for name in (name for name, field in fields.items() if is_continuous(field)):
        (before, magnitude), after = (
            _integrals(job, job.home, old[name]),
            _integrals(job, shard, fields[name])[0],
        )
        change, whole = np.abs(after - before).max(initial=0.0), np.abs(magnitude).max(initial=0.0)
        if change > CHANGE_WORTH_A_NOTE * whole:
            notes.append(f"the integral of the cell field {name!r} changed by {100 * change / whole:.3g}%")
    return notes


def _read(job: Job, under: Shard, shard: Shard, layered: bool) -> tuple[Fields, Fields]:
    """`under` has the whole boundary, so that a vertex reads the face that it has come from."""
    device, shell, kinds = job.device, job.shell, under.cells[KIND]
    old = open_input(device, Mesh(under.points, under.rows), [under.boundary[ROW]], job.frame.box)
    source, alike = source_for(old, under, shard)
    points, cells, ancestors = map(device.borrow, (shard.points, shard.rows, alike))
    point_data, cell_data = fields_in(under.vertices), fields_in(under.cells)
    if cell_data:
        source.start_nearby(centres := centres_of(device, points, cells, ancestors))
        source.locate(centres)
        cell_data = read_cell_fields(source, points, cells, centres, cell_data).cell_data
    if point_data:
        origins, lookups = places_in(under.ids, shard.ids).astype(np.int32), None
        if layered and shell.curved:
            flat = flattened_points(
                shell.problem.geometry, points, device.full(len(points), ABSENT, np.int32)
            )
            still = (origins != ABSENT) & (under.points[origins] == shard.points).all(axis=1)
            lookups = device.borrow(np.where(still[:, None], shard.points, device.fetch(flat)))
        parents = shard.boundary[ORIGIN] + np.int32(len(kinds) - len(shell.shard.rows))
        boundary = device.borrow(padded(shard.boundary[ROW], job.dimension + 1)), device.borrow(parents)
        new = Remeshed(
            points,
            device.borrow(origins),
            cells_under(source, shard, alike),
            cells,
            ancestors,
            *boundary,
            lookups,
        )
        point_data = remeshed_vertex_fields(source, new, point_data)
    return point_data, cell_data


def carried_fields(
    job: Job, shard: Shard, point_names: list[str], cell_names: list[str], layered: bool
) -> Carried:
    """Collective. `layered` says that vertices are looked up by their distance from the wall."""
    if not point_names and not cell_names:
        return Carried({}, {}, [])

    def with_fields(whole: Shard) -> Shard:
        vertices, cells = fields_in(whole.vertices), fields_in(whole.cells)
        return Shard(
            {ID: whole.ids, POINT: whole.points} | as_columns({name: vertices[name] for name in point_names}),
            {ROW: whole.rows, KIND: whole.cells[KIND]}
            | as_columns({name: cells[name] for name in cell_names}),
            no_boundary(job.dimension + 1),
        )

    under, walls = (
        Background(job.team, job.host, with_fields(job.home), MARGIN).under(shard),
        with_fields(job.shell.shard),
    )
    point_data, cell_data = fields_in(under.vertices), fields_in(under.cells)
    if len(shard.rows):
        boundary = {name: job.shell.boundary[name] for name in (ROW, ORIGIN)}
        under = merged([under, Shard(walls.vertices, walls.emptied().cells, boundary)])
        point_data, cell_data = _read(job, under, shard, layered)
    shared = np.flatnonzero(Directory(job.team, shard.ids).shared())
    directory = Directory(job.team, shard.ids[shared])
    for field in point_data.values():
        field[shared] = directory.best(field[shared])
    return Carried(as_columns(point_data), as_columns(cell_data), _changed_integrals(job, shard, cell_data))
