"""`from_field` for parts."""

import dataclasses
import math
from typing import Any

import numpy as np

from planish.compute import reduce
from planish.distributed.contents import as_columns, fields_in
from planish.distributed.exchange.directory import Directory, Lookup
from planish.distributed.exchange.shard import Shard, flagged, places_in, with_halo
from planish.distributed.exchange.team import Team
from planish.distributed.job import Job, check_same
from planish.distributed.part import Part
from planish.distributed.pieces.metric import graded
from planish.distributed.pieces.piece import Piece, pose_piece
from planish.distributed.rounds import FEWEST_CELLS
from planish.distributed.signatures import like
from planish.distributed.whole import gather, given_ids
from planish.domain.checks import checked_mesh
from planish.domain.input import InputMesh
from planish.domain.options import METRIC_COST, Options
from planish.errors import PlanishError
from planish.geometry.model import GeometryModel
from planish.io.source import listed
from planish.memory import Array
from planish.mesh.exchange import on_host
from planish.mesh.mesh import Mesh
from planish.metric.boundary_layer import check_layer_options
from planish.metric.gradation import growth_rate
from planish.metric.inputs import Field, is_field_list, take_field
from planish.metric.multiscale import solution
from planish.metric.multiscale.bodies import Body, find_body
from planish.metric.multiscale.first_heights import may_have_layer
from planish.metric.multiscale.fitting import Fitter
from planish.metric.packing import unpack
from planish.metric.prediction import Predictor
from planish.topology.adjacency import find_neighbours

RINGS = 3  # those that the fit of a Hessian reaches on all but the poorest meshes


class _SharedFitter(Fitter):
    """For a rank's `own` vertices and the rings round them. Only its own cells count, which come first."""

    def __init__(self, job: Job, wide: Shard, own: np.ndarray, mesh: InputMesh, rate: float | None) -> None:
        super().__init__(mesh, find_neighbours(mesh.device, mesh.stars, mesh.vertex_count), rate)
        self._team, self._ids, self._own, self.cell_count = job.team, wide.ids, own, job.cell_count
        self._shell = job.shell.problem
        extent = self.device.borrow(np.concatenate([wide.points, job.shell.shard.points]))
        self.predict = Predictor(self.device, extent, mesh.cells[: len(job.home.rows)])

    def in_whole(self, model: GeometryModel, body: Body) -> tuple[GeometryModel, Body]:
        return self._shell.geometry, find_body(self._shell.input) or body

    def total(self, cells: float) -> float:
        return float(self._team.sum(cells))

    def peak(self, curvatures: Array) -> float:
        """Those in the rings, where stars are cut, are first replaced with those of their ranks."""
        agreed = Directory(self._team, self._ids).best(self.device.fetch(curvatures), self._own)
        self.device.copy(agreed, curvatures)
        return float(max(self._team.gather(super().peak(curvatures))))

    def _packed(self) -> np.ndarray:
        return np.hstack(
            [self.device.fetch(table).reshape(len(table), -1) for table in (*self.written, self.rows)]
        )

    def _take(self, packed: np.ndarray) -> None:
        first = 0
        for table in (*self.written, self.rows):
            width = math.prod(table.shape[1:])
            self.device.copy(
                np.ascontiguousarray(packed[:, first : first + width]).reshape(table.shape), table
            )
            first += width

    def spread(self, rate: float) -> bool:
        changes = []

        def grade(packed: np.ndarray) -> np.ndarray:
            self._take(packed)
            changes.append(Fitter.spread(self, rate))
            return self._packed()

        self._take(graded(self._team, self._ids, self._packed(), grade))
        return self._team.any(any(changes))


def _named(team: Team, part: Part, values: Any, materials: str | None) -> tuple[Part, list[str]]:
    """A part with just these fields, and their names. Where both would fit, an array is on the vertices."""
    mesh = None if part.mesh is None or not len(checked_mesh(part.mesh).points) else part.mesh
    items = values if mesh and is_field_list(values, (len(mesh.points), len(mesh.cells))) else [values]
    if len(counts := set(team.gather(mesh and len(items))) - {None}) != 1 or 0 in counts:
        raise PlanishError("give the same fields on all ranks, and at least one")
    data: list[dict[str, Any]] = [{}, {}]
    names = [f"field {k}" for k in range(counts.pop())]
    for k, name in enumerate(names):
        fits, title = [True, True], name
        if mesh:
            item, tables = items[k], (mesh.point_data, mesh.cell_data)
            title = f"the field {item!r}" if isinstance(item, str) else title
            found: list[Any] = (
                [table.get(item) for table in tables] if isinstance(item, str) else [on_host(item)] * 2
            )
            fits = [
                np.shape(rows)[:1] == (len(each),)
                for rows, each in zip(found, (mesh.points, mesh.cells), strict=True)
            ]
        places = np.flatnonzero(np.all(team.gather(fits), axis=0))
        if mesh:
            if not len(places):
                raise PlanishError(
                    f"{title} must be there on every rank, with a row for each vertex or each cell; "
                    f"rank {team.rank} has {listed([*mesh.point_data, *mesh.cell_data]) or 'no fields'}"
                )
            rows = data[places[0]][name] = on_host(found[places[0]])
            if rows.dtype.kind not in "biufc" or not np.isfinite(rows).all():
                raise PlanishError(f"{title} must hold finite numbers, but does not on rank {team.rank}")
    if mesh:
        kept = {name: rows for name, rows in mesh.cell_data.items() if name in (*mesh.labels, materials)}
        mesh = dataclasses.replace(mesh, point_data=data[0], cell_data=kept | data[1])
    return dataclasses.replace(part, mesh=mesh), names


def _fields(job: Job, wide: Shard, mesh: InputMesh, names: list[str]) -> list[Field]:
    """With their ranges on all ranks. What counts as noise depends on the type of the caller's points too."""
    team, given = job.team, job.part.mesh
    single = team.any(given is not None and len(given.points) and "float32" in str(given.points.dtype))
    points, data = wide.points.astype(np.float32) if single else wide.points, fields_in(wide.vertices)
    named = Mesh(points, wide.rows, point_data=data, cell_data=fields_in(wide.cells))
    fields = []
    for field in (take_field(dataclasses.replace(mesh, mesh=named), name) for name in names):
        ends = np.array(team.gather([reduce(mesh.device, field.columns, end) for end in ("min", "max")]))
        fields.append(field._replace(span=float((ends[:, 1].max(axis=0) - ends[:, 0].min(axis=0)).max())))
    return fields


def _body(job: Job, wide: Shard) -> Body | None:
    if not (body := find_body(job.shell.problem.input)):
        return None
    places = places_in(wide.ids, job.shell.shard.ids[job.device.fetch(body.vertices)])
    return body._replace(vertices=job.device.borrow(places[places >= 0].astype(np.int32)))


def _fitted(job: Job, names: list[str], goal: solution.Goal, rate: float | None) -> np.ndarray:
    """The tensors at the home vertices."""
    home, shard = job.home, job.start()
    shard = shard.with_vertices(as_columns(fields_in(home.vertices)))
    wide = with_halo(job.team, shard.with_cells(as_columns(fields_in(home.cells))), RINGS)
    own = flagged(len(wide.ids), places_in(wide.ids, home.ids))
    problem = pose_piece(job, Piece(wide, ~own))
    assert problem
    fitter, fields = (
        _SharedFitter(job, wide, own, problem.input, rate),
        _fields(job, wide, problem.input, names),
    )
    solution.fit(fitter, problem.geometry, fields, goal, _body(job, wide), layers=None)
    return job.device.fetch(unpack(job.device, fitter.rows, job.dimension))[own]


def _is_shared(job: Job, given: dict[str, Any]) -> bool:
    """Layers are measured, and small meshes handled, by the serial code."""
    if given["first_layer"] or job.team.size == 1 or job.team.any(len(job.home.rows) < FEWEST_CELLS):
        return False
    device = job.placement.device(job.options.device, METRIC_COST, job.dimension, job.cell_count)
    job.pose(device, job.options, reconnecting=False)
    return not (given["keep_layers"] and may_have_layer(job.shell.problem.input))


@like(solution.from_field)
def from_field(team: Team, part: Part, values: Any, **given: Any) -> np.ndarray:
    """As `planish.metric.from_field`: the tensors at this rank's vertices, for a count of cells on all ranks.

    With `first_layer`, or with stretched cells on a wall and `keep_layers`, rank 0 does the work alone.
    """
    shared = {field.name: given[field.name] for field in dataclasses.fields(Options) if field.name in given}
    check_same(team, **{name: value for name, value in given.items() if name not in shared})
    goal = solution.Goal(*map(given.get, solution.Goal._fields)).checked()
    check_layer_options(given["first_layer"], given["layer_growth"], may_be_kept=True)
    rate = None if given["gradation"] is None else growth_rate(given["gradation"])
    part, names = _named(team, part, values, given["materials"])
    job = Job(team, part, Options(**shared, stretches=True), None)
    if _is_shared(job, given):
        ids, tensors = job.home.ids, _fitted(job, names, goal, rate)
        if len(job.strays.ids):  # any tensor will do for a vertex that is in no cell
            ids = np.concatenate([ids, job.strays.ids])
            tensors = np.concatenate([tensors, np.repeat(tensors[:1], len(job.strays.ids), axis=0)])
    else:
        whole, known = gather(part), team.deliver({0: given_ids(part)}).values()
        ids = np.unique(np.concatenate([np.empty(0, np.int64), *known]))
        blank = np.empty((0, job.dimension, job.dimension))
        tensors = solution.from_field(whole, names, **given) if whole else blank
    return Lookup(team, ids, given_ids(part))(tensors)
