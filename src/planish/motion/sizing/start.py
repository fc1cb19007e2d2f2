"""The metric that a `move` starts from, and the table in which it leaves its own to the next.

Sizes that were read from the cells each time would drift, as cells that one move has squeezed would set them
for the next. The table goes with the result's summary, and as a vertex field through files.
"""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Table, kernel
from planish.compute.primitives import add, dot, scale, sub, take
from planish.domain.input import InputMesh
from planish.errors import PlanishError
from planish.memory import Array
from planish.mesh.exchange import on_host
from planish.metric.field import MetricField, VertexMetric, metric_field
from planish.metric.isotropic import as_rows, implied_isotropic
from planish.metric.packing import pack, unpack
from planish.metric.prediction import MEAN_CELL, UNIT_CELL
from planish.metric.stretching import deliberate_stretching
from planish.motion.sizing.wakes import WAKE, has_sheet
from planish.numerics.ellipsoids import greatest, inverse, least
from planish.numerics.frames import extent_of
from planish.numerics.simplex import spokes_to
from planish.numerics.spectral import eigen
from planish.numerics.tensors import as_metric, diagonal
from planish.topology.elements import ABSENT, is_cell
from planish.topology.location import Background
from planish.topology.stars import Stars, others_at, star

MILD_STRETCH = 1.5  # a vertex of a well-made isotropic mesh has less
FADING = 4  # rings of vertices round a layer
ROUNDING = 1e-6  # of the largest coordinate, which may have been through 32 bits


class Start(NamedTuple):
    metric: MetricField
    is_implied: bool = False  # by the cells
    may_ride: bool = True  # not a function, nor one value for all
    frames: Array | None = None  # see `Wakes`


class Stretching(NamedTuple):
    """For each vertex."""

    rows: Table  # the metric that its cells imply
    ratios: Table  # its longest size over its least
    rings: Table  # 1 in a layer, more where that fades out, and 0 elsewhere


@kernel
def _measure(vertex: int, mesh: Background, meant: Table, to: Stretching) -> None:
    point, tensor = mesh.points[vertex], meant[vertex][:-1]
    extent, cells = diagonal(point, 0.0), 0
    for place in star(mesh.stars, vertex):
        rest = others_at(mesh.stars, place)
        if is_cell(rest):
            extent, cells = add(extent, extent_of(spokes_to(point, take(mesh.points, rest)))), cells + 1
    own = inverse(scale(extent, 1.0 / cells)) if cells else tensor
    values, excess = eigen(own)[0], sub(tensor, diagonal(point, tensor[0]))
    to.rows[vertex], to.ratios[vertex] = (
        as_metric(own),
        math.sqrt(greatest(values) / max(least(values), 1e-300)),
    )
    to.rings[vertex] = dot(excess, excess) > 0.0 or to.ratios[vertex] > WAKE


@kernel
def _fade(vertex: int, stars: Stars, found: Stretching, ring: int) -> None:
    """A layer fades out through stretching that alone would pass for noise, and that falls all the way."""
    if found.rings[vertex] == 0 and found.ratios[vertex] > MILD_STRETCH:
        for place in star(stars, vertex):
            for other in others_at(stars, place):
                if (
                    other != ABSENT
                    and 0 < found.rings[other] < ring
                    and found.ratios[other] > found.ratios[vertex]
                ):
                    found.rings[vertex] = ring


@kernel
def _amend(vertex: int, found: Stretching | None, factor: float, rows: Table) -> None:
    """The passes make cells smaller than the unit one, which `factor` allows for."""
    tensor = rows[vertex][:-1]
    if found is not None and found.rings[vertex]:
        tensor = found.rows[vertex][:-1]
    rows[vertex] = as_metric(scale(tensor, factor))


def _implied(mesh: InputMesh, with_stretching: bool) -> MetricField:
    """Any stretching but a layer's may be what earlier moves have left, and would grow if it were kept.

    A sheet is a layer even if it does not look meant, as none does in a mesh that is one cell thick.
    """
    device, count, corners, found = mesh.device, mesh.vertex_count, mesh.dimension + 1, None
    meant = deliberate_stretching(mesh) if with_stretching else None
    rows = as_rows(mesh, implied_isotropic(mesh)) if meant is None else meant
    if with_stretching:
        own = Stretching(device.clone(rows), device.empty(count, np.float64), device.empty(count, np.uint8))
        device.run(_measure, count, mesh.background, rows, own)
        found = own if meant is not None or has_sheet(device, own.rows) else None
    for ring in range(2, 2 + FADING) if found else ():
        device.run(_fade, count, mesh.stars, found, ring)
    device.run(_amend, count, found, (MEAN_CELL[corners] / UNIT_CELL[corners]) ** (2 / mesh.dimension), rows)
    return MetricField(device, rows, isotropic=found is None)


def _stamps(mesh: InputMesh) -> np.ndarray:
    """A number for each vertex that no longer fits once anything else has moved or remeshed it."""
    offsets = mesh.device.fetch(mesh.points) - mesh.box[0][: mesh.space]
    return mesh.vertex_count * np.sqrt(np.einsum("ij,ij->i", offsets, offsets))


def memory_of(mesh: InputMesh, rows: Array, isotropic: bool, frames: Array | None) -> np.ndarray:
    """On the host, for each vertex: its stamp, its size or tensor, and its frame if the mesh has a wake."""
    device, count = mesh.device, mesh.vertex_count
    values = unpack(device, rows, mesh.space, device.empty(count, np.float64) if isotropic else None)
    columns = [device.fetch(each).reshape(count, -1) for each in (values, frames) if each is not None]
    return np.column_stack([_stamps(mesh), *columns])


def _recalled(mesh: InputMesh, memory: object) -> Start | None:
    """None unless it is a `memory_of` this very mesh."""
    if memory is None:
        return None
    table, device, count, width = on_host(memory), mesh.device, mesh.vertex_count, mesh.space**2
    # Gmsh's files pad two columns to three.
    if table.shape not in ((count, 2), (count, 3), (count, 1 + width), (count, 1 + 2 * width)):
        return None
    if not np.abs(table[:, 0] - _stamps(mesh)).max() <= ROUNDING * count * np.abs(mesh.box).max():
        return None
    isotropic, frames = table.shape[1] <= 3, np.ascontiguousarray(table[:, 1 + width :], np.float64)
    try:
        rows = pack(device, table[:, 1] if isotropic else table[:, 1 : 1 + width], mesh.points)
    except PlanishError:  # another program has rounded it
        return None
    return Start(MetricField(device, rows, isotropic), frames=device.borrow(frames) if frames.size else None)


def metric_to_keep(mesh: InputMesh, metric: object, stored: object) -> Start:
    """The given one; or else that of the last `move`; or else the mesh's own sizes and stretching."""
    if given := metric_field(mesh, metric):
        return Start(given, may_ride=isinstance(given, VertexMetric))
    for memory in (getattr(mesh.mesh.summary, "memory", None), stored) if metric is None else ():
        if known := _recalled(mesh, memory):
            return known
    return Start(_implied(mesh, metric is None), is_implied=True)
