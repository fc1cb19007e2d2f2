"""An order of vertices and elements in which neighbours in space are mostly neighbours in memory."""

from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, exclusive_scan, kernel, sort_by_key
from planish.compute.primitives import Row, atomic_add, scale, sub, widen
from planish.compute.rows import arange, gather, scatter
from planish.compute.sort import sort_run
from planish.memory import Array
from planish.numerics.vectors import distance, morton_key
from planish.topology.elements import ABSENT
from planish.topology.stars import Topology

FEWEST_SCATTERED = 200_000  # cells
SAMPLES = 1000
NEAR = 6.0  # edges
SPARE_BITS = 12  # of a key, beyond those that would tell evenly spread points apart: meshes are graded


@kernel
def _interleave(i: int, points: Table, low: Row, per_length: float, levels: int, keys: Table) -> None:
    keys[i] = morton_key(scale(sub(points[i], low), per_length), levels)


def curve_keys(device: Device, points: Array, box: np.ndarray, levels: int) -> Array:
    """Places on Morton's curve through `box`, the lowest and highest corner, which it halves so often."""
    count, dimension = points.shape
    keys, per_length = device.empty(count, np.int64), 2.0**levels / (float((box[1] - box[0]).max()) or 1.0)
    device.run(_interleave, count, points, tuple(box[0, :dimension].tolist()), per_length, levels, keys)
    return keys


def along_curve(device: Device, points: Array, box: np.ndarray) -> Array:
    """The numbers of the points in the order of their `curve_keys`, as fine as a graded mesh needs."""
    count, dimension = points.shape
    levels = (count.bit_length() + SPARE_BITS) // dimension
    return sort_by_key(device, curve_keys(device, points, box, levels), levels * dimension)[1]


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


class Renumbering(NamedTuple):
    topology: Topology
    vertex_new_to_old: Array
    vertex_old_to_new: Array
    element_new_to_old: Array


def reordered(
    old: Topology, points: Array, vertices: Array, box: np.ndarray, growth: tuple[float, ...]
) -> Renumbering:
    """These vertices in curve order, and the live elements in the order of their lowest vertex.

    The new tables have `growth` times the room that the vertices, the elements and the stars need.
    """
    device, count, elements = old.device, len(vertices), old.stars.elements
    new_to_old = gather(device, vertices, along_curve(device, gather(device, points, vertices), box))
    old_to_new, counts = device.empty(old.vertex_count, np.int32), device.zeros(count, np.int32)
    scatter(device, arange(device, count), new_to_old, old_to_new)
    rows = device.empty((old.element_count, elements.shape[1]), np.int32)
    device.run(_find_lowest, len(rows), elements, old_to_new, rows, counts)
    offsets, total = exclusive_scan(device, counts)
    sources = device.empty(total, np.int32)
    device.run(_deal, len(rows), elements, rows, offsets, counts, sources)
    device.run(_sort_dealt, count, offsets, sources)
    rows = gather(device, rows, sources, int(growth[1] * total))
    new = Topology(device, rows, count, growth[2] - 1, int(growth[0] * count))
    new.enter(total)
    return Renumbering(new, new_to_old, old_to_new, sources)


@kernel
def _count_jumps(sample: int, stride: int, points: Table, elements: Table, last: int, jumps: Table) -> None:
    cell = elements[sample * stride]
    here = points[cell[0]]
    reach = NEAR * max(distance(here, points[cell[1]]), distance(here, points[cell[2]]))
    atomic_add(jumps, 0, distance(here, points[min(cell[0] + 1, last)]) > reach)
    atomic_add(jumps, 1, distance(here, points[elements[sample * stride + 1][0]]) > reach)


def is_scattered(device: Device, points: Array, cells: Array) -> bool:
    """Whether a mesh is too large for the caches, and its next vertex or next cell is mostly far away."""
    if len(cells) < FEWEST_SCATTERED:
        return False
    jumps = device.zeros(2, np.int64)
    device.run(_count_jumps, SAMPLES, len(cells) // SAMPLES, points, cells, len(points) - 1, jumps)
    return bool(device.fetch(jumps).max() > SAMPLES // 2)
