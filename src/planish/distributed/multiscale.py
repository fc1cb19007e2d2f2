"""`from_field` for parts."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from planish import metric as serial
from planish.compute import reduce
from planish.distributed.contents import fields_in, team_of
from planish.distributed.exchange.directory import Directory, Lookup
from planish.distributed.exchange.shard import Shard, places_in, with_halo
from planish.distributed.exchange.team import Team
from planish.distributed.job import Job, check_same
from planish.distributed.part import Part
from planish.distributed.pieces.metric import graded
from planish.distributed.rounds import FEWEST_CELLS
from planish.distributed.whole import gather, given_ids
from planish.domain.checks import checked_mesh, checked_number
from planish.domain.input import InputMesh, load
from planish.domain.options import METRIC_COST, Options
from planish.errors import PlanishError
from planish.fields.arrays import as_columns
from planish.io.source import listed
from planish.mesh.exchange import on_host
from planish.mesh.mesh import Mesh
from planish.metric.gradation import Ellipsoids, growth_rate, spread_sizes
from planish.metric.inputs import take_field
from planish.metric.limits import Limits, limits_for
from planish.metric.multiscale import solution
from planish.metric.multiscale.bodies import find_body, sharpen_body
from planish.metric.multiscale.first_heights import may_have_layer
from planish.metric.multiscale.fitting import Fitter, default_max_size, reachable, uniform
from planish.metric.multiscale.knife_edges import sharpen_knife_edges
from planish.metric.multiscale.normalisation import optimal_shapes
from planish.metric.packing import unpack
from planish.topology.adjacency import find_neighbours

RINGS = 3  # those that the fit of a Hessian reaches on all but the poorest meshes


class _SharedFitter(Fitter):
    """Its counts are those of all ranks, and its sizes spread over all."""

    def __init__(self, team: Team, ids: np.ndarray, mesh: InputMesh, rate: float | None) -> None:
        super().__init__(mesh, find_neighbours(mesh.device, mesh.stars, mesh.vertex_count), rate)
        self._team, self._ids, own = team, ids, self.predict
        self.predict = lambda *rows, **how: team.sum(own(*rows, **how))  # type: ignore[assignment]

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

    def _grade(self, packed: np.ndarray) -> np.ndarray:
        assert self.rate is not None
        self._take(packed)
        self.shrunk |= spread_sizes(self.device, self.graph, self.rows, self.rate, self.written)
        return self._packed()

    def write(self, shapes: Ellipsoids, factor: float, limits: Limits, graded: bool = False) -> None:
        super().write(shapes, factor, limits)
        if graded and self.rate is not None:
            self.shrunk = False
            self._spread()
            self.shrunk = self._team.any(self.shrunk)

    def _spread(self) -> None:
        self._take(graded(self._team, self._ids, self._packed(), self._grade))


def _named(team: Team, part: Part, values: Any) -> tuple[Part, list[str]]:
    """A part with just these fields, and their names. Where both would fit, an array is on the vertices."""
    items = list(values) if isinstance(values, list | tuple) else [values]
    mesh = None if part.mesh is None or not len(checked_mesh(part.mesh).points) else part.mesh
    if len(counts := set(team.gather(mesh and len(items))) - {None}) != 1 or 0 in counts:
        raise PlanishError("give the same fields on all ranks, and at least one")
    data: list[dict[str, Any]] = [{}, {}]
    names = [str(k) for k in range(counts.pop())]
    for k, name in enumerate(names):
        fits, title = [True, True], f"field {k}"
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
        kept = {name: rows for name, rows in mesh.cell_data.items() if name in mesh.labels}
        mesh = dataclasses.replace(mesh, point_data=data[0], cell_data=kept | data[1])
    return dataclasses.replace(part, mesh=mesh), names


def _curvatures(job: Job, names: list[str], norm: float, extent: float) -> np.ndarray:
    """At the home vertices."""
    team, device, home = job.team, job.device, job.home
    wide: Shard = with_halo(team, home, RINGS)
    data: dict[str, Any] = {"point_data": fields_in(wide.vertices), "cell_data": fields_in(wide.cells)}
    mesh, fields = load(device, Mesh(wide.points, wide.rows, **data)), []
    for name in names:
        field = take_field(mesh, name)
        columns = as_columns(device, (data["point_data"] | data["cell_data"])[name])
        ends = np.array(team.gather([reduce(device, columns, end) for end in ("min", "max")]))
        span = float((ends[:, 1].max(axis=0) - ends[:, 0].min(axis=0)).max())
        fields.append(field._replace(span=span))
    merged = solution.merged_curvatures(mesh, find_neighbours(device, mesh.stars, mesh.vertex_count), fields)
    sharpen_knife_edges(mesh, merged, norm, extent)
    return Directory(team, home.ids).best(device.fetch(merged)[places_in(wide.ids, home.ids)])


def _fitted(job: Job, names: list[str], asked: dict[str, Any]) -> np.ndarray:
    """The tensors at the home vertices."""
    team, device, home, dimension = job.team, job.device, job.home, job.dimension
    cells, error, sizes = (
        asked["cells"],
        asked["error"],
        {key: asked[key] for key in ("min_size", "max_size")},
    )
    limits = limits_for(asked["min_size"], asked["max_size"], asked["max_stretch"])
    rate = None if asked["gradation"] is None else growth_rate(asked["gradation"])
    mesh = dataclasses.replace(load(device, Mesh(home.points, home.rows)), box=job.frame.box)
    fitter, diagonal = _SharedFitter(team, home.ids, mesh, rate), math.dist(*job.frame.box)
    body = find_body(job.shell.problem.input)
    norm = asked["norm"] or (solution.FLOW_NORM if error is None and body else solution.NORM)
    merged = device.clone(device.borrow(_curvatures(job, names, norm, body.extent if body else diagonal)))
    if body:
        own = places_in(home.ids, job.shell.shard.ids[device.fetch(body.vertices)])
        sharpen_body(
            mesh, body._replace(vertices=device.borrow(own[own >= 0].astype(np.int32))), merged, norm
        )
    peak = max(team.gather(float(reduce(device, merged, "max").max())))
    shapes = optimal_shapes(device, merged, peak, diagonal, norm, limits)
    if not (complexity := fitter.volume(shapes, limits_for())) > 0.0:
        raise PlanishError("all cells of the mesh are flat")
    wanted = float(job.cell_count if cells is None else cells)
    if sizes["max_size"] is None:
        largest = default_max_size(fitter, shapes, diagonal, wanted if error is None else math.inf)
        limits = limits._replace(low=min(largest**-2.0, limits.high))
    if error is None:
        wanted = reachable(fitter, shapes, limits, wanted, sizes)
        fitter.meet(shapes, limits, wanted, (wanted / complexity) ** (2.0 / dimension))
    else:
        mean = complexity / fitter.volume(shapes, uniform(1.0))
        fitter.write(
            shapes, dimension / (4 * (dimension + 2)) * peak / error * mean ** (1 / norm), limits, True
        )
    return device.fetch(unpack(device, fitter.rows, dimension))


def _is_shared(job: Job, asked: dict[str, Any]) -> bool:
    """Layers are measured, and small meshes handled, by the serial code."""
    if asked["first_layer"] or job.team.size == 1 or job.team.any(len(job.home.rows) < FEWEST_CELLS):
        return False
    device = job.placement.device(job.options.device, METRIC_COST, job.dimension, job.cell_count)
    job.pose(device, job.options, reconnecting=False)
    return not (asked["keep_layers"] and may_have_layer(job.shell.problem.input))


def from_field(
    part: Part,
    values: Any,
    *,
    cells: float | None = None,
    error: float | None = None,
    norm: float | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    max_stretch: float | None = solution.MAX_STRETCH,
    gradation: float | None = solution.GRADATION,
    first_layer: Mapping[Any, float] | None = None,
    layer_growth: float | None = None,
    keep_layers: bool = True,
    device: str = "auto",
    threads: int | None = None,
) -> np.ndarray:
    """As `planish.metric.from_field`: the tensors at this rank's vertices, for a count of cells on all ranks.

    With `first_layer`, or with stretched cells on a wall and `keep_layers`, rank 0 does the work alone.
    """
    asked: dict[str, Any] = {
        "cells": cells,
        "error": error,
        "norm": norm,
        "min_size": min_size,
        "max_size": max_size,
    }
    asked |= {"max_stretch": max_stretch, "gradation": gradation, "first_layer": first_layer}
    asked |= {"layer_growth": layer_growth, "keep_layers": keep_layers}
    with team_of(part) as team:
        check_same(team, **asked)
        solution.check_goal(cells, error)
        if norm is not None:
            checked_number("norm", norm, 1, or_equal=True)
        part, names = _named(team, part, values)
        job = Job(team, part, Options(device, threads), None)
        blank = np.empty((0, job.dimension, job.dimension))
        if _is_shared(job, asked):
            ids, tensors = job.home.ids, _fitted(job, names, asked)
            if len(job.strays.ids):  # any tensor will do for a vertex that is in no cell
                ids = np.concatenate([ids, job.strays.ids])
                tensors = np.concatenate([tensors, np.repeat(tensors[:1], len(job.strays.ids), axis=0)])
        else:
            whole, known = gather(part), team.deliver({0: given_ids(part)}).values()
            ids = np.unique(np.concatenate([np.empty(0, np.int64), *known]))
            tensors = (
                serial.from_field(whole, names, **asked, device=device, threads=threads) if whole else blank
            )
        return Lookup(team, ids, given_ids(part))(tensors)
