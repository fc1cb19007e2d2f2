"""Sizes in place of tensors: for an isotropic metric, and the mesh's own where there is no metric."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from planish.compute import Table, kernel
from planish.compute.primitives import take, widen
from planish.domain.working import WorkMesh
from planish.memory import Array
from planish.metric.packing import row_width
from planish.numerics.simplex import determinant, spokes_to
from planish.numerics.tensors import as_metric, diagonal
from planish.topology.elements import is_cell, others
from planish.topology.stars import Stars, star


@kernel
def _measure(vertex: int, points: Table, stars: Stars, fineness: Table) -> None:
    total, cells = 0.0, 0
    for place in star(stars, vertex):
        rest = others(stars.elements, widen(stars.members[place]))
        if is_cell(rest):
            total += abs(determinant(spokes_to(points[vertex], take(points, rest))))
            cells += 1
    dimension = len(stars.elements[0]) - 1
    regular = math.sqrt(0.75 if dimension == 2 else 0.5)  # the determinant of a unit cell
    fineness[vertex] = (regular * cells / total) ** (2.0 / dimension) if total > 0.0 else 1.0


def own_fineness(work: WorkMesh) -> Array:
    """For each vertex 1/h², from the mean size of its cells, which its own jitter does not alter."""
    fineness = work.device.empty(len(work.points), np.float64)
    work.device.run(_measure, work.vertex_count, work.points, work.stars, fineness)
    return fineness


@kernel
def _as_rows(vertex: int, points: Table, fineness: Table, rows: Table) -> None:
    rows[vertex] = as_metric(diagonal(points[vertex], fineness[vertex]))


def as_rows(work: WorkMesh, fineness: Array) -> Array:
    """Sizes as isotropic metric rows."""
    rows = work.device.empty((len(fineness), row_width(work.points.shape[1])), np.float64)
    work.device.run(_as_rows, work.vertex_count, work.points, fineness, rows)
    return rows


@kernel
def take_fineness(i: int, live: Table, rows: Table, fineness: Table) -> None:
    if live[i]:
        fineness[i] = rows[i][0]


def hold_as_sizes(work: WorkMesh) -> None:
    """Turn an isotropic working metric into sizes, with which the passes run far faster."""
    device, rows = work.device, work.metric
    work.metric, work.fineness = None, device.empty(len(work.points), np.float64)
    device.run(
        take_fineness, work.vertex_count, device.full(work.vertex_count, 1, np.uint8), rows, work.fineness
    )


@contextmanager
def as_tensors(work: WorkMesh) -> Iterator[Array]:
    """The working metric as rows, which may be changed, even if it is held as sizes."""
    if work.fineness is None:
        assert work.metric is not None
        yield work.metric
    else:
        work.metric, work.fineness = as_rows(work, work.fineness), None
        yield work.metric
        hold_as_sizes(work)
