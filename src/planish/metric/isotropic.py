"""Sizes in place of tensors: for an isotropic metric, and the mesh's own where there is no metric."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from planish.compute import Table, kernel
from planish.compute.primitives import dot, sub, take
from planish.domain.input import Triangulation
from planish.domain.scoring import NOT_A_CELL
from planish.domain.working import ISOTROPIC_METRIC, METRIC, WorkingMesh
from planish.memory import Array
from planish.metric.packing import row_width
from planish.numerics.simplex import determinant, spokes_to
from planish.numerics.tensors import as_metric, diagonal
from planish.topology.elements import ABSENT, is_cell
from planish.topology.stars import Stars, others_at, star


@kernel
def _measure(vertex: int, points: Table, stars: Stars, isotropic: Table) -> None:
    total, cells = 0.0, 0
    for place in star(stars, vertex):
        rest = others_at(stars, place)
        if is_cell(rest):
            total += abs(determinant(spokes_to(points[vertex], take(points, rest))))
            cells += 1
    dimension = len(stars.elements[0]) - 1
    regular = math.sqrt(0.75 if dimension == 2 else 0.5)  # the determinant of a unit cell
    isotropic[vertex] = (regular * cells / total) ** (2.0 / dimension) if total > 0.0 else 1.0


def implied_isotropic(work: Triangulation) -> Array:
    """For each vertex 1/h², from the mean size of its cells, which its own jitter does not alter."""
    isotropic = work.device.empty(len(work.points), np.float64)
    work.device.run(_measure, work.vertex_count, work.points, work.stars, isotropic)
    return isotropic


@kernel
def _as_rows(vertex: int, points: Table, isotropic: Table, rows: Table) -> None:
    rows[vertex] = as_metric(diagonal(points[vertex], isotropic[vertex]))


def as_rows(work: Triangulation, isotropic: Array) -> Array:
    """Sizes as isotropic metric rows."""
    rows = work.device.empty((len(isotropic), row_width(work.space)), np.float64)
    work.device.run(_as_rows, work.vertex_count, work.points, isotropic, rows)
    return rows


@kernel
def take_isotropic(i: int, live: Table, rows: Table, isotropic: Table) -> None:
    if live[i]:
        isotropic[i] = rows[i][0]


def store_isotropic(work: WorkingMesh) -> None:
    """Turn an isotropic working metric into sizes, with which the passes run far faster."""
    rows, everywhere = work.attributes.pop(METRIC), work.device.full(work.vertex_count, 1, np.uint8)
    work.add(ISOTROPIC_METRIC)
    work.device.run(take_isotropic, work.vertex_count, everywhere, rows, work.isotropic)


def metric_rows(work: WorkingMesh) -> Array:
    """The working metric as rows to read, even if it is stored as sizes."""
    return work[METRIC] if work.isotropic is None else as_rows(work, work.isotropic)


@contextmanager
def as_tensors(work: WorkingMesh) -> Iterator[Array]:
    """The same as rows that may be changed."""
    work.attributes[METRIC] = metric_rows(work)
    was_isotropic = work.attributes.pop(ISOTROPIC_METRIC, None) is not None
    yield work[METRIC]
    if was_isotropic:
        store_isotropic(work)


@kernel
def _mark_stretched(vertex: int, points: Table, rows: Table, flags: Table) -> None:
    tensor = rows[vertex][:-1]
    excess = sub(tensor, diagonal(points[vertex], tensor[0]))
    flags[vertex] = dot(excess, excess) > 0.0


def stretched_vertices(work: WorkingMesh) -> Array:
    """A flag for each vertex whose metric is not a multiple of the identity."""
    flags = work.device.zeros(work.vertex_count, np.uint8)
    if work.metric is not None:
        work.device.run(_mark_stretched, len(flags), work.points, work.metric, flags)
    return flags


@kernel
def _pass_over(element: int, elements: Table, flags: Table, shapes: Table) -> None:
    for vertex in elements[element]:
        if vertex != ABSENT and flags[vertex]:
            shapes[element] = NOT_A_CELL


def unstretched_shapes(work: WorkingMesh, shapes: Array) -> Array:
    """The elements' `shapes`, to read, without those of the cells at `stretched_vertices`."""
    if work.metric is not None:
        shapes = work.device.clone(shapes)
        work.device.run(_pass_over, len(shapes), work.elements, stretched_vertices(work), shapes)
    return shapes
