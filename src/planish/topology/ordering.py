"""An order of vertices and elements in which neighbours in space are mostly neighbours in memory."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from planish.compute import Device, Table, device_function, exclusive_scan, kernel, sort_by_key
from planish.compute.primitives import Row, atomic_add, widen
from planish.compute.rows import arange, gather, scatter
from planish.compute.sort import sort_run
from planish.domain.working import VERTEX_TABLES, WorkMesh
from planish.memory import Array
from planish.numerics.vectors import distance
from planish.topology.elements import ABSENT
from planish.topology.stars import StarPool

FEWEST_SCATTERED = 200_000  # cells
SAMPLES = 1000
NEAR = 6.0  # edges
SPARE_BITS = 12  # of a key, beyond those that would tell evenly spread points apart: meshes are graded


@kernel
def _interleave(
    i: int, points: Table, low: tuple[float, ...], per_length: float, levels: int, keys: Table
) -> None:
    point, key = points[i], 0
    for axis in range(len(point)):
        box = min(max(int((point[axis] - low[axis]) * per_length), 0), (1 << levels) - 1)
        for level in range(levels):
            key |= (box >> level & 1) << (level * len(point) + axis)
    keys[i] = key


def along_curve(device: Device, points: Array, box: np.ndarray) -> Array:
    """The numbers of the points along Morton's curve through `box`, their lowest and highest corner."""
    count, dimension = points.shape
    levels = (count.bit_length() + SPARE_BITS) // dimension
    keys, per_length = device.empty(count, np.int64), 2.0**levels / float((box[1] - box[0]).max())
    device.run(_interleave, count, points, tuple(box[0].tolist()), per_length, levels, keys)
    return sort_by_key(device, keys, levels * dimension)[1]


@device_function
def renumbered(row: Row, old_to_new: Table) -> Row:
    a, b, c = old_to_new[row[0]], old_to_new[row[1]], old_to_new[row[2]] if row[2] >= 0 else row[2]
    if len(row) == 3:
        return a, b, c
    return a, b, c, old_to_new[row[3]] if row[3] >= 0 else row[3]


@kernel
def _find_lowest(element: int, elements: Table, old_to_new: Table, rows: Table, counts: Table) -> None:
    row = elements[element]
    if row[0] != ABSENT:
        rows[element] = row = renumbered(row, old_to_new)
        atomic_add(counts, _lowest(row), 1)


@device_function
def _lowest(row: Row) -> int:
    lowest = widen(row[0])
    for vertex in row[1:]:
        lowest = min(lowest, vertex if vertex >= 0 else lowest)
    return lowest


@kernel
def _deal(element: int, elements: Table, rows: Table, offsets: Table, counts: Table, sources: Table) -> None:
    if elements[element][0] != ABSENT:
        lowest = _lowest(rows[element])
        sources[offsets[lowest + 1] - atomic_add(counts, lowest, -1)] = element


@kernel
def _sort_dealt(vertex: int, offsets: Table, sources: Table) -> None:
    sort_run(sources, offsets[vertex], offsets[vertex + 1])


def reorder(
    work: WorkMesh, vertices: Array, box: np.ndarray, growth: tuple[float, float, float]
) -> tuple[Array, Array]:
    """Keep these vertices, in curve order, and the live elements, in the order of their lowest vertex.

    The mesh gets new tables, with `growth` times the room that its vertices, elements and stars need.
    Returns the old number of each vertex and of each element.
    """
    device, count = work.device, len(vertices)
    new_to_old = gather(device, vertices, along_curve(device, gather(device, work.points, vertices), box))
    old_to_new, counts = device.empty(work.vertex_count, np.int32), device.zeros(count, np.int32)
    scatter(device, arange(device, count), new_to_old, old_to_new)
    rows = device.empty((work.element_count, work.dimension + 1), np.int32)
    device.run(_find_lowest, len(rows), work.elements, old_to_new, rows, counts)
    offsets, total = exclusive_scan(device, counts)
    sources = device.empty(total, np.int32)
    device.run(_deal, len(rows), work.elements, rows, offsets, counts, sources)
    device.run(_sort_dealt, count, offsets, sources)
    room = int(growth[0] * count)
    work.pool = StarPool(device, room, growth[2] - 1)
    work.elements = gather(device, rows, sources, int(growth[1] * total))
    work.map_vertex_tables(lambda table: gather(device, table, new_to_old, room))
    work.vertex_count, work.element_count = count, 0
    work.enter(total)
    return new_to_old, sources


@kernel
def _count_jumps(sample: int, stride: int, points: Table, elements: Table, last: int, jumps: Table) -> None:
    cell = elements[sample * stride]
    here = points[cell[0]]
    reach = NEAR * max(distance(here, points[cell[1]]), distance(here, points[cell[2]]))
    atomic_add(jumps, 0, distance(here, points[min(cell[0] + 1, last)]) > reach)
    atomic_add(jumps, 1, distance(here, points[elements[sample * stride + 1][0]]) > reach)


def is_scattered(work: WorkMesh, cell_count: int) -> bool:
    """Whether a mesh is too large for the caches, and its next vertex or next cell is mostly far away."""
    if cell_count < FEWEST_SCATTERED:
        return False
    jumps = work.device.zeros(2, np.int64)
    work.device.run(
        _count_jumps, SAMPLES, cell_count // SAMPLES, work.points, work.elements, work.vertex_count - 1, jumps
    )
    return bool(work.device.fetch(jumps).max() > SAMPLES // 2)


@contextmanager
def in_curve_order(work: WorkMesh, box: np.ndarray) -> Iterator[Array]:
    """Reorder a mesh for as long as only its vertices change, giving the old number of each."""
    before = copy.copy(work)
    try:
        new_to_old, sources = reorder(work, arange(work.device, work.vertex_count), box, (1, 1, 1))
        if work.anchors is not None:
            work.anchors = gather(work.device, work.anchors, sources)
        yield new_to_old
        for name in VERTEX_TABLES:
            if (table := getattr(work, name)) is not None:
                scatter(work.device, table, new_to_old, getattr(before, name))
    finally:
        vars(work).update(vars(before))
