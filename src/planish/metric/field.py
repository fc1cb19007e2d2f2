"""A metric in any of its forms, as something that can be read at new points."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from planish.compute import Table, kernel, select
from planish.compute.primitives import take, widen
from planish.compute.rows import as_type, gather, scatter
from planish.domain.input import Loaded
from planish.domain.working import WorkMesh
from planish.errors import PlanishError
from planish.memory import Array
from planish.mesh.exchange import like
from planish.metric.isotropic import own_fineness, take_fineness
from planish.metric.layers import hold_layers
from planish.metric.packing import pack, row_width, side_of, unpack
from planish.metric.stretching import deliberate_stretching
from planish.numerics.simplex import blend
from planish.numerics.spectral import exponential, logarithm
from planish.numerics.tensors import as_metric
from planish.topology.location import Background, first_cell, walk
from planish.topology.stars import Stars

ISOTROPIC = "isotropic"
STRETCHING_KEPT = "stretching that looks meant was kept; the metric 'isotropic' asks for regular cells"


class Probes(NamedTuple):
    """Points at which the metric is wanted."""

    live: Table  # uint8: 0 for a row to pass over
    points: Table
    homes: Table  # a cell of the background near the point; afterwards, the point's own
    metric: Table  # the answers


def new_probes(work: WorkMesh, count: int) -> Probes:
    empty, dimension = work.device.empty, work.points.shape[1]
    points, metric = empty((count, dimension), np.float64), empty((count, row_width(dimension)), np.float64)
    return Probes(
        empty(count, np.uint8), points, empty(count, np.int32), None if work.metric is None else metric
    )


class Sizing:
    """A metric that is the same everywhere, and the base of those that are not.

    Attributes:
        rows: the metric at the input's vertices.
        isotropic: whether it was given as sizes.
    """

    varies = isotropic = False
    recordable = True  # `sample` does nothing but launch kernels

    def __init__(self, loaded: Loaded, rows: Array) -> None:
        self.loaded, self.rows = loaded, rows

    def sample(self, probes: Probes, count: int) -> None:
        self.loaded.device.run(_repeat, count, self.rows, probes.metric)

    def refresh(self, live: Array, first: int = 0) -> None:
        """Read the metric again at the flagged vertices of the working mesh, from vertex `first` on."""
        work = self.loaded.work
        assert work.homes is not None
        count = work.vertex_count - first
        rows = (
            work.device.empty((count, self.rows.shape[1]), np.float64)
            if work.metric is None
            else work.metric[first:]
        )
        self.sample(Probes(live, work.points[first:], work.homes[first:], rows), count)
        if work.fineness is not None:
            work.device.run(take_fineness, count, live, rows, work.fineness[first:])


@kernel
def _repeat(i: int, rows: Table, metric: Table) -> None:
    metric[i] = rows[0]


@kernel
def _find_homes(vertex: int, stars: Stars, homes: Table) -> None:
    homes[vertex] = first_cell(stars, vertex)


def find_homes(work: WorkMesh) -> Array:
    homes = work.device.empty(work.vertex_count, np.int32)
    work.device.run(_find_homes, work.vertex_count, work.stars, homes)
    return homes


@kernel
def _take_logarithm(vertex: int, rows: Table, logarithms: Table) -> None:
    logarithms[vertex] = logarithm(rows[vertex][:-1])


@kernel
def _interpolate(i: int, background: Background, logarithms: Table, probes: Probes) -> None:
    if probes.live[i]:
        cell, weights, _ = walk(background, widen(probes.homes[i]), probes.points[i])
        probes.homes[i] = cell
        probes.metric[i] = as_metric(
            exponential(blend(take(logarithms, background.stars.elements[cell]), weights))
        )


class VertexSizing(Sizing):
    """Given at the input's vertices. Its logarithm is interpolated, always in the input mesh."""

    varies = True

    def __init__(self, loaded: Loaded, rows: Array) -> None:
        super().__init__(loaded, rows)
        self._background = loaded.background
        self._logarithms = loaded.device.empty((len(rows), rows.shape[1] - 1), np.float64)
        loaded.device.run(_take_logarithm, len(rows), rows, self._logarithms)

    def sample(self, probes: Probes, count: int) -> None:
        self.loaded.device.run(_interpolate, count, self._background, self._logarithms, probes)


class FunctionSizing(Sizing):
    """The caller's function of points, called in batches."""

    varies = True
    recordable = False

    def __init__(self, loaded: Loaded, function: Callable[[Any], Any]) -> None:
        self.loaded, self.function = loaded, function
        self.adjust: Callable[[Array], None] = lambda rows: None  # applied in place to all later results
        self._side: int | None = None
        self.rows = self.evaluate(loaded.background.points)
        self.isotropic = self._side == 1

    def evaluate(self, points: Array) -> Array:
        device = self.loaded.device
        values = self.function(self.loaded.hand_back(self.loaded.with_height(device.clone(points))))
        rows = pack(
            device,
            values,
            points,
            lambda i: f"the point {tuple(device.fetch(points[i : i + 1])[0].tolist())}",
        )
        side = side_of(_shape_of(values), *points.shape)[0]
        if self._side == 1 and side > 1:
            raise PlanishError("the metric function has returned both sizes and tensors; it must keep to one")
        self._side = self._side or side
        self.adjust(rows)
        return rows

    def sample(self, probes: Probes, count: int) -> None:
        device = self.loaded.device
        if len(chosen := select(device, probes.live[:count])):
            scatter(device, self.evaluate(gather(device, probes.points, chosen)), chosen, probes.metric)


def _shape_of(values: Any) -> tuple[int, ...]:
    return tuple(values.shape) if hasattr(values, "shape") else np.shape(values)


def field_name(loaded: Loaded, metric: Any) -> str | None:
    """The vertex field that the metric is, if it is one."""
    fields = loaded.mesh.point_data
    if not isinstance(metric, str):
        return next((name for name, values in fields.items() if values is metric), None)
    if metric != ISOTROPIC and metric not in fields:
        known = ", ".join(map(repr, fields)) or "none"
        raise PlanishError(f"metric: there is no vertex field {metric!r}; the mesh has {known}")
    return None if metric == ISOTROPIC else metric


def sizing_for(loaded: Loaded, metric: Any, reconnecting: bool = False) -> Sizing | None:
    """None stands for shape alone: under "isotropic", or with no metric where nothing is stretched.

    Stretching that was meant becomes tensors that stay with their vertices, and sound layers are held.
    """
    if metric is None and (stretched := deliberate_stretching(loaded)) is not None:
        hold_layers(loaded, stretched, keep_cells=reconnecting)
        return Sizing(loaded, stretched)
    if (name := field_name(loaded, metric)) is not None:
        metric = loaded.mesh.point_data[name]
    if metric is None or isinstance(metric, str):
        return None
    if callable(metric):
        return FunctionSizing(loaded, metric)
    rows = pack(loaded.device, metric, loaded.background.points, lambda vertex: f"vertex {vertex}")
    side, common = side_of(_shape_of(metric), *loaded.background.points.shape)
    sizing = Sizing(loaded, rows) if common else VertexSizing(loaded, rows)
    sizing.isotropic = side == 1
    return sizing


def attach(work: WorkMesh, sizing: Sizing | None) -> None:
    """Give a working mesh that still has the input's vertices its metric, or else its own sizes."""
    if sizing is None:
        work.metric, work.fineness = None, own_fineness(work)
    else:
        work.metric, work.fineness, work.homes = work.device.clone(sizing.rows), None, find_homes(work)


def with_metric_field(loaded: Loaded, metric: Any, rows: Array, fields: dict[str, Any]) -> dict[str, Any]:
    """If the metric is one of the carried vertex fields, put there the tensors that the passes used."""
    if (name := field_name(loaded, metric)) is None:
        return fields
    device, carried = loaded.device, fields[name]
    values = unpack(
        device, rows, loaded.work.points.shape[1], device.clone(as_type(device, carried, np.float64))
    )
    single = "32" in str(carried.dtype)
    return fields | {name: like(device, as_type(device, values, np.float32) if single else values, carried)}
