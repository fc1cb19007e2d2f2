"""The columns that a job keeps in its shards, and a shard as the input of the serial passes."""

import numpy as np

from planish.compute import Device
from planish.distributed.exchange.shard import Shard
from planish.domain import changes
from planish.domain.input import BOUNDARY_SHARE, InputMesh
from planish.domain.scoring import score
from planish.errors import PlanishError
from planish.mesh.mesh import Mesh
from planish.topology.elements import ABSENT, MOST_ELEMENTS
from planish.topology.stars import Topology

# Of vertices. One that a piece shares is held there, and keeps all these as they were.
CLASSIFICATION, REASON = "classification", "reason"
OFFSET, PENDING = "offset", "pending"  # only if the geometry is curved
METRIC = "metric"  # rows: at first what is asked for, and then what was followed
DENSITY = "density"  # of what is asked for
GRADED = "graded"  # the rows whose small sizes spread from piece to piece
FLOORS = "floors"  # that held edges put under the sizes
UNFINISHED = "unfinished"
SEAM = "seam"  # that it was on in the last round
# Of cells.
KIND = "kind"  # equal where tags and labels are
TURNED, FROZEN_CELL = "turned", "frozen"
# Of boundary elements.
PATCH = "patch"


def lifted(points: np.ndarray, height: float | None) -> np.ndarray:
    """In the caller's dimension, if those have a constant third coordinate."""
    return points if height is None else np.column_stack([points, np.full(len(points), height)])


def padded(rows: np.ndarray, width: int) -> np.ndarray:
    return np.pad(rows, ((0, 0), (0, width - rows.shape[1])), constant_values=ABSENT)


def topology_of(device: Device, tables: list[np.ndarray], corners: int, vertex_count: int) -> Topology:
    count = sum(map(len, tables))
    if count > MOST_ELEMENTS / (1 + BOUNDARY_SHARE):
        raise PlanishError(f"one rank would have {count:,} elements, which is too many; use more ranks")
    elements, first = device.empty((int(count * (1 + BOUNDARY_SHARE)), corners), np.int32), 0
    for rows in filter(len, tables):
        wide = rows if rows.shape[1] == corners else padded(rows, corners)
        device.copy(np.ascontiguousarray(wide, np.int32), elements[first : first + len(rows)])
        first += len(rows)
    topology = Topology(device, elements, vertex_count, 2 * BOUNDARY_SHARE)
    topology.enter(count)
    return topology


def open_input(device: Device, mesh: Mesh, boundary: list[np.ndarray], box: np.ndarray) -> InputMesh:
    """Of checked and oriented cells, with just these boundary elements. `box` is that of the whole mesh."""
    count, corners = mesh.cells.shape
    topology = topology_of(device, [mesh.cells, *boundary], corners, len(mesh.points))
    given, points = device.borrow(mesh.points), device.borrow(mesh.points[:, : corners - 1])
    labels, turned = device.empty(0, np.int64), device.zeros(count, np.uint8)
    return InputMesh(mesh, topology, points, given, box, labels, None, turned, count, topology.element_count)


def cell_shapes(device: Device, shard: Shard) -> np.ndarray:
    """In the shard's metric, if it has one."""
    shapes, rows = device.empty(len(shard.rows), np.float64), shard.vertices.get(METRIC)
    if len(shapes):
        metric = None if rows is None else device.borrow(rows)
        device.run(score, len(shapes), device.borrow(shard.points), metric, device.borrow(shard.rows), shapes)
    return device.fetch(shapes)


def cell_sizes(device: Device, shard: Shard) -> np.ndarray:
    """Areas or volumes."""
    return device.fetch(changes.cell_sizes(device, device.borrow(shard.points), device.borrow(shard.rows)))
