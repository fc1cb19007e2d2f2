"""The metric that a `move` starts from, and the table in which it leaves its own to the next.

Sizes that were read from the cells each time would drift, as cells that one move has squeezed would set them
for the next. The table goes with the result's summary, and as a vertex field through files.
"""

from typing import NamedTuple

import numpy as np

from planish.compute import Table, kernel
from planish.compute.primitives import add, scale, take
from planish.domain.input import InputMesh
from planish.errors import PlanishError
from planish.memory import Array
from planish.mesh.exchange import on_host
from planish.metric.field import MetricField, VertexMetric, metric_field
from planish.metric.isotropic import as_rows, implied_isotropic
from planish.metric.packing import pack, unpack
from planish.metric.prediction import MEAN_CELL, UNIT_CELL
from planish.metric.stretching import deliberate_stretching
from planish.motion.sizing.wakes import has_sheet
from planish.numerics.ellipsoids import greatest, inverse, least
from planish.numerics.frames import extent_of
from planish.numerics.simplex import spokes_to
from planish.numerics.spectral import eigen
from planish.numerics.tensors import as_metric, diagonal
from planish.topology.elements import is_cell
from planish.topology.location import Background
from planish.topology.stars import others_at, star

MILD_STRETCH = 1.5  # a vertex of a well-made isotropic mesh has less
ROUNDING = 1e-6  # of the largest coordinate, which may have been through 32 bits


class Start(NamedTuple):
    metric: MetricField
    is_implied: bool = False  # by the cells
    may_ride: bool = True  # not a function, nor one value for all
    frames: Array | None = None  # see `Wakes`


@kernel
def _amend(vertex: int, mesh: Background, layered: int, factor: float, rows: Table) -> None:
    """A layer fades out through stretching that alone would pass for noise.

    The passes make cells smaller than the unit one, which `factor` allows for, so that the count stays.
    """
    point, tensor = mesh.points[vertex], rows[vertex][:-1]
    extent, cells = diagonal(point, 0.0), 0
    for place in star(mesh.stars, vertex) if layered else range(0):
        rest = others_at(mesh.stars, place)
        if is_cell(rest):
            extent, cells = add(extent, extent_of(spokes_to(point, take(mesh.points, rest)))), cells + 1
    values, _ = eigen(extent)
    if greatest(values) > MILD_STRETCH * MILD_STRETCH * least(values):
        tensor = inverse(scale(extent, 1.0 / cells))
    rows[vertex] = as_metric(scale(tensor, factor))


def _implied(mesh: InputMesh, with_stretching: bool) -> MetricField:
    """A sheet is kept even if it does not look meant, as none does in a mesh that is one cell thick."""
    device, corners = mesh.device, mesh.dimension + 1
    factor = (MEAN_CELL[corners] / UNIT_CELL[corners]) ** (2 / mesh.dimension)
    stretched = deliberate_stretching(mesh) if with_stretching else None
    rows = as_rows(mesh, implied_isotropic(mesh)) if stretched is None else stretched
    if with_stretching:
        device.run(_amend, len(rows), mesh.background, True, factor, layered := device.clone(rows))
        if stretched is not None or has_sheet(device, layered):
            return MetricField(device, layered)
    device.run(_amend, len(rows), mesh.background, False, factor, rows)
    return MetricField(device, rows, isotropic=True)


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
