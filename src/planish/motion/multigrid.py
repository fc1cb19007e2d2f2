"""A preconditioner for Laplace's equation: a W-cycle on ever larger aggregates of vertices.

An aggregate is a run of four or eight along Morton's curve, so it takes no search and is the same on any
device. Its correction is constant, which is too stiff, so that a V-cycle would get worse with each level.
Two cycles that are scaled up make that good, and the steps of conjugate gradients do not grow with the mesh.

Runs would cut through the columns of a thin layer, which are so stiff that they can only move whole. Such
*lumps* are therefore merged first.
"""

from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, exclusive_scan, kernel
from planish.compute.primitives import Row, add, add_scaled, dot, filled, scale, sub, widen
from planish.domain.working import FIXED, ON_CURVE
from planish.numerics.tensors import add_diagonal, add_outer, solve, times, trace

DAMPING = 1.5  # of Jacobi's step over the sum of a row's magnitudes; below 2, it converges on any mesh
OVERCORRECTION = 1.8  # of each of a pair of cycles. Below 2 the pair stays definite, and overshoots nothing
WORTH_TWO = 1000  # nodes of a level: for fewer, a second cycle would cost more in launches than it gains
DEFINITE = 1e-12  # of a diagonal: what is added to it, for a part of the mesh that nothing holds


class Matrix(NamedTuple):
    """Sparse rows. A row's product is that of its tensor, less the weighted sum of the other nodes."""

    starts: Table  # one more than there are rows
    others: Table
    weights: Table
    diagonals: Table


class Level(NamedTuple):
    """For each node. Only those of the finest level slide."""

    matrix: Matrix
    classification: Table
    guides: Table  # the unit tangent of the curve that it slides on, or the unit normal of its face
    residuals: Table
    trials: Table
    steps: Table  # the cycle's answer to the residuals


class Aggregates(NamedTuple):
    """Of consecutive nodes."""

    starts: Table  # one more than there are aggregates
    numbers: Table  # for each node


def new_matrix(device: Device, lengths: Table, diagonals: Table) -> Matrix:
    starts, total = exclusive_scan(device, lengths)
    return Matrix(starts, device.empty(total, np.int32), device.zeros(total, np.float64), diagonals)


def new_level(device: Device, matrix: Matrix, classification: Table, guides: Table) -> Level:
    return Level(matrix, classification, guides, *(device.zeros(guides.shape, np.float64) for _ in range(3)))


@device_function
def allowed(vector: Row, classification: int, direction: Row) -> Row:
    """The part of a move that keeps a vertex on its curve or face, given its guide."""
    if classification == len(vector):
        return vector
    if classification == FIXED:
        return filled(vector, 0.0)
    along = scale(direction, dot(direction, vector))
    return along if classification == ON_CURVE else sub(vector, along)


@device_function
def allowed_at(level: Level, node: int, vector: Row) -> Row:
    own = widen(level.classification[node])
    return vector if own == len(vector) else allowed(vector, own, level.guides[node])


@device_function
def product_at(level: Level, node: int, values: Table) -> Row:
    matrix = level.matrix
    force = times(matrix.diagonals[node], values[node])
    for place in range(matrix.starts[node], matrix.starts[node + 1]):
        force = add_scaled(force, values[matrix.others[place]], -matrix.weights[place])
    return allowed_at(level, node, force)


@device_function
def _members(aggregates: Aggregates, aggregate: int) -> range:
    return range(aggregates.starts[aggregate], aggregates.starts[aggregate + 1])


@kernel
def _cut_runs(node: int, space: int, runs: Aggregates) -> None:
    runs.numbers[node] = node >> space
    if node % (1 << space) == 0:
        runs.starts[node >> space] = node


def _runs(device: Device, count: int, space: int) -> Aggregates:
    runs = Aggregates(device.full(((count - 1) >> space) + 2, count, np.int32), device.empty(count, np.int32))
    device.run(_cut_runs, count, space, runs)
    return runs


@device_function
def _held_across(level: Level, node: int) -> Row:
    """A node's diagonal, with as much again in the directions in which it cannot follow its aggregate."""
    tensor, own, guide = level.matrix.diagonals[node], level.classification[node], level.guides[node]
    if own == len(guide):
        return tensor
    stiffness = trace(tensor) / len(guide)
    if own == ON_CURVE:
        return add_outer(add_diagonal(tensor, stiffness), guide, -stiffness)
    return add_outer(tensor, guide, stiffness)


@kernel
def _merge_rows(aggregate: int, fine: Level, aggregates: Aggregates, merged: Matrix, lengths: Table) -> None:
    """Galerkin's product. A row is written where those of its members start."""
    matrix = fine.matrix
    first = stop = matrix.starts[aggregates.starts[aggregate]]
    tensor, within = filled(matrix.diagonals[0], 0.0), 0.0
    for node in _members(aggregates, aggregate):
        tensor = add(tensor, _held_across(fine, node))
        for place in range(matrix.starts[node], matrix.starts[node + 1]):
            other, found = aggregates.numbers[matrix.others[place]], first
            if other == aggregate:
                within += matrix.weights[place]
                continue
            while found < stop and merged.others[found] != other:
                found += 1
            if found == stop:
                merged.others[found], merged.weights[found], stop = other, 0.0, stop + 1
            merged.weights[found] += matrix.weights[place]
    merged.diagonals[aggregate] = add_diagonal(tensor, DEFINITE * trace(tensor) - within)
    lengths[aggregate] = stop - first


@kernel
def _pack_rows(aggregate: int, merged: Matrix, aggregates: Aggregates, matrix: Matrix) -> None:
    shift = merged.starts[aggregates.starts[aggregate]] - matrix.starts[aggregate]
    for place in range(matrix.starts[aggregate], matrix.starts[aggregate + 1]):
        matrix.others[place], matrix.weights[place] = (
            merged.others[place + shift],
            merged.weights[place + shift],
        )


@kernel
def _sum_magnitudes(node: int, matrix: Matrix, sums: Table) -> None:
    total = 0.0
    for place in range(matrix.starts[node], matrix.starts[node + 1]):
        total += abs(matrix.weights[place])
    sums[node] = total


def _coarser(device: Device, fine: Level, aggregates: Aggregates) -> Level:
    size, space, matrix = len(aggregates.starts) - 1, fine.guides.shape[1], fine.matrix
    others, weights = (device.empty(table.shape, table.dtype) for table in (matrix.others, matrix.weights))
    merged = Matrix(
        matrix.starts, others, weights, device.empty((size, matrix.diagonals.shape[1]), np.float64)
    )
    device.run(_merge_rows, size, fine, aggregates, merged, lengths := device.empty(size, np.int64))
    device.run(_pack_rows, size, merged, aggregates, packed := new_matrix(device, lengths, merged.diagonals))
    return new_level(
        device, packed, device.full(size, space, np.uint8), device.zeros((size, space), np.float64)
    )


@device_function
def _jacobi(level: Level, magnitudes: Table, node: int, residual: Row) -> Row:
    return scale(solve(add_diagonal(level.matrix.diagonals[node], magnitudes[node]), residual), DAMPING)


@kernel
def _smooth_first(node: int, level: Level, magnitudes: Table) -> None:
    level.trials[node] = _jacobi(level, magnitudes, node, level.residuals[node])


@kernel
def _restrict(aggregate: int, fine: Level, aggregates: Aggregates, residuals: Table) -> None:
    total = filled(residuals[0], 0.0)
    for node in _members(aggregates, aggregate):
        total = add(total, sub(fine.residuals[node], product_at(fine, node, fine.trials)))
    residuals[aggregate] = total


@kernel
def _correct(node: int, level: Level, aggregates: Aggregates, coarse: Table, factor: float) -> None:
    step = allowed_at(level, node, coarse[aggregates.numbers[node]])
    level.trials[node] = add_scaled(level.trials[node], step, factor)


@kernel
def _deduct(node: int, level: Level, factor: float) -> None:
    level.residuals[node] = add_scaled(level.residuals[node], product_at(level, node, level.steps), -factor)


@kernel
def _smooth_last(node: int, level: Level, magnitudes: Table) -> None:
    left = sub(level.residuals[node], product_at(level, node, level.trials))
    level.steps[node] = add(level.trials[node], _jacobi(level, magnitudes, node, left))


class Multigrid:
    """For a level whose nodes are in the order of the curve."""

    def __init__(self, device: Device, finest: Level, lumps: Aggregates | None) -> None:
        self._device, self._levels, self._lumps = device, [finest], lumps
        self._aggregates: list[Aggregates] = []
        while len((level := self._levels[-1]).steps) > 1:
            aggregates = lumps if lumps and level is finest else _runs(device, *level.guides.shape)
            self._aggregates.append(aggregates)
            self._levels.append(_coarser(device, level, aggregates))
        self._magnitudes = [device.empty(len(level.steps), np.float64) for level in self._levels]
        for level, sums in zip(self._levels, self._magnitudes, strict=True):
            device.run(_sum_magnitudes, len(sums), level.matrix, sums)

    def cycle(self, depth: int = 0) -> None:
        """From a level's `residuals` to its `steps`."""
        run, level, magnitudes = self._device.run, self._levels[depth], self._magnitudes[depth]
        run(_smooth_first, count := len(magnitudes), level, magnitudes)
        for coarse in self._levels[depth + 1 : depth + 2]:
            size, aggregates = len(coarse.steps), self._aggregates[depth]
            run(_restrict, size, level, aggregates, coarse.residuals)
            if twice := size >= WORTH_TWO and aggregates is not self._lumps:
                self.cycle(depth + 1)
                run(_correct, count, level, aggregates, coarse.steps, OVERCORRECTION)
                run(_deduct, size, coarse, OVERCORRECTION)
            self.cycle(depth + 1)
            run(_correct, count, level, aggregates, coarse.steps, OVERCORRECTION if twice else 1.0)
        run(_smooth_last, count, level, magnitudes)
