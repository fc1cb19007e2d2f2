"""How many cells a function asks for, however coarse the mesh and however thin a front.

The density is integrated along random chords through the cells. Each is halved where the density changes,
until its pieces have unit length, so a front costs a few samples for each halving of its width.
"""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Table, kernel
from planish.compute.primitives import take
from planish.compute.rows import gather
from planish.domain.input import InputMesh
from planish.geometry.distance import Walls, bulged, foot_on
from planish.memory import Array
from planish.metric.corrections.caps import impose_caps
from planish.metric.corrections.turning import CAPPED_CELLS, find_turning
from planish.metric.field import FunctionMetric
from planish.metric.fronts import Graph
from planish.metric.prediction import MEAN_CELL, box_of_sizes, within_box
from planish.numerics.simplex import cell_density, spokes_of
from planish.numerics.tensors import squared_length
from planish.topology.adjacency import Neighbours
from planish.topology.location import Background

CHORDS, MOST_CANDIDATES = 2000, 30_000  # and the cells that they are drawn from
BY_SIZE = 0.3  # the share of the chords that is spread evenly, for what no vertex sees
MOST_LEVELS, MOST_PIECES = 40, 200_000  # for a function that is singular, or noisy everywhere
UNEVEN = 0.7  # a range of the density's logarithm over a piece; one that holds a front has at least ln 3
COARSEST = 0.04  # of the diagonal: a piece that may hide a front between three even samples
LONG = 2.0  # a piece, in the metric
TURNING_SAMPLES = 1500
RESOLVED = 0.3  # of the thinnest size: the step of the differences that find the turning


class Chords(NamedTuple):
    starts: np.ndarray
    ways: np.ndarray
    cells: np.ndarray
    sizes: np.ndarray  # the part of the domain that each stands for


class Pieces(NamedTuple):
    """Of chords. `ends` has three numbers for each end: its share of the way, and those of `_weigh`."""

    chords: np.ndarray
    ends: np.ndarray


@kernel
def _weigh(
    i: int, mesh: Background, cells: Table, ways: Table, rows: Table, box: Table, results: Table
) -> None:
    """The logarithm of the density, and the length of the chord."""
    spokes = spokes_of(take(mesh.points, mesh.stars.elements[cells[i]]))
    density = cell_density(spokes, within_box(rows[i], box))
    results[i] = math.log(max(density, 1e-300)), math.sqrt(squared_length(rows[i], ways[i]))


@kernel
def _follow_walls(i: int, walls: Walls, points: Table) -> None:
    points[i] = bulged(foot_on(walls, points[i]), points[i])


def _cells_to_cut(mesh: InputMesh, rows: Array, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """A cell for each chord, its corners, and the size that it stands for.

    Most go where the corners' metrics ask for many cells, which they do on either side of a front too.
    """
    device, count = mesh.device, min(mesh.cell_count, MOST_CANDIDATES)
    stride = mesh.cell_count / count
    cells = ((np.arange(count) + random.random(count)) * stride).astype(np.int32)
    vertices = gather(device, mesh.elements, device.borrow(cells)).reshape((-1,))
    corners = device.fetch(gather(device, mesh.points, vertices)).reshape(count, mesh.dimension + 1, -1)
    densities = device.fetch(gather(device, rows, vertices))[:, -1].reshape(count, -1)
    spokes = (corners[:, 1:] - corners[:, :1]).swapaxes(0, 1)
    products = (
        np.linalg.norm(np.cross(*spokes), axis=1) if mesh.is_surface else np.linalg.det(spokes.swapaxes(0, 1))
    )
    sizes = np.abs(products) * (stride / math.factorial(mesh.dimension))
    guesses = sizes * np.median(densities, axis=1) ** (mesh.dimension / mesh.space)
    odds = (1 - BY_SIZE) * guesses / guesses.sum() + BY_SIZE * sizes / sizes.sum()
    chosen = _drawn(odds, CHORDS, random)
    return cells[chosen], corners[chosen], sizes[chosen] / (odds[chosen] * CHORDS)


def _drawn(odds: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Numbers with these probabilities, one from each of `count` equal strata."""
    return np.searchsorted(np.cumsum(odds)[:-1], (np.arange(count) + random.random(count)) / count)


def _chords(mesh: InputMesh, rows: Array, random: np.random.Generator) -> Chords:
    """A point that is uniform in a cell picks chords in proportion to their lengths, as their means need."""
    cells, corners, sizes = _cells_to_cut(mesh, rows, random)
    weights, steps = random.exponential(size=corners.shape[:2]), random.normal(size=corners.shape[:2])
    weights, steps = weights / weights.sum(axis=1)[:, None], steps - steps.mean(axis=1)[:, None]
    rates, spokes = -steps / weights, corners[:, 1:] - corners[:, :1]
    back, on = 1 / rates.min(axis=1)[:, None], 1 / rates.max(axis=1)[:, None]
    starts, ways = (
        np.einsum("nk,nkd->nd", w[:, 1:], spokes) for w in (weights + back * steps, (on - back) * steps)
    )
    return Chords(corners[:, 0] + starts, ways, cells, sizes)


class _Quadrature:
    def __init__(self, mesh: InputMesh, metric: FunctionMetric, walls: Walls | None) -> None:
        self._mesh, self._metric, self._walls, self._device = mesh, metric, walls, mesh.device
        self._random = np.random.default_rng(0)
        self._chords, self._box = (
            _chords(mesh, metric.rows, self._random),
            box_of_sizes(mesh.device, mesh.points, mesh.cells),
        )

    def _points(self, chords: np.ndarray, shares: np.ndarray) -> Array:
        points = self._device.borrow(
            self._chords.starts[chords] + shares[:, None] * self._chords.ways[chords]
        )
        if self._walls:
            self._device.run(_follow_walls, len(points), self._walls, points)
        return points

    def _ends(self, chords: np.ndarray, shares: np.ndarray) -> np.ndarray:
        device, rows = self._device, self._metric.evaluate(self._points(chords, shares))
        cells, ways = (device.borrow(table[chords]) for table in (self._chords.cells, self._chords.ways))
        results = device.empty((len(chords), 2), np.float64)
        device.run(_weigh, len(chords), self._mesh.background, cells, ways, rows, self._box, results)
        return np.column_stack([shares, device.fetch(results)])

    def pieces(self) -> Pieces:
        coarsest = COARSEST * math.dist(*self._mesh.box)
        chords, done = np.arange(len(self._chords.cells)), []
        ends = self._ends(np.repeat(chords, 2), np.tile([0.0, 1.0], len(chords))).reshape(-1, 2, 3)
        for level in range(MOST_LEVELS, -1, -1):
            low, middle, high = (
                ends[:, 0],
                self._ends(chords, (ends[:, 0, 0] + ends[:, 1, 0]) / 2),
                ends[:, 1],
            )
            uneven = np.ptp([low[:, 1], middle[:, 1], high[:, 1]], axis=0) > UNEVEN
            chords, ends = (
                np.repeat(chords, 2),
                np.stack([low, middle, middle, high], axis=1).reshape(-1, 2, 3),
            )
            long = np.maximum(ends[:, 0, 2], ends[:, 1, 2]) * (ends[:, 1, 0] - ends[:, 0, 0]) > LONG
            coarse = (ends[:, 1, 0] - ends[:, 0, 0]) * np.linalg.norm(
                self._chords.ways[chords], axis=1
            ) > coarsest
            again = (np.repeat(uneven, 2) | coarse) & long & bool(level and len(chords) < MOST_PIECES)
            done.append(Pieces(chords[~again], ends[~again]))
            if not again.any():
                break
            chords, ends = chords[again], ends[again]
        return Pieces(*map(np.concatenate, zip(*done, strict=True)))

    def contents(self, pieces: Pieces) -> np.ndarray:
        """The size in the metric that each piece stands for, if the size that it asks for varies linearly."""
        low, high = pieces.ends[:, 0], pieces.ends[:, 1]
        half = np.maximum(np.abs(high[:, 1] - low[:, 1]) / 2, 1e-9)
        means = np.exp((low[:, 1] + high[:, 1]) / 2) * half / np.sinh(half)
        return means * (high[:, 0] - low[:, 0]) * self._chords.sizes[pieces.chords]

    def added_by_turning(self, pieces: Pieces, contents: np.ndarray, min_size: float) -> float:
        """From a sample of the pieces, in which the densest count more, as a cap shrinks them most."""
        device, space, count = self._device, self._mesh.space, TURNING_SAMPLES
        dense = contents * np.exp((pieces.ends[:, 0, 1] - pieces.ends[:, 0, 1].max()) / 2)
        odds = (contents / contents.sum() + dense / dense.sum()) / 2
        chosen = _drawn(odds, count, self._random)
        centres = self._points(pieces.chords[chosen], pieces.ends[chosen, :, 0].mean(axis=1))
        own, places = device.fetch(self._metric.evaluate(centres)), device.fetch(centres)
        steps = RESOLVED * np.abs(own[:, :-1]).max(axis=1) ** -0.5
        beside = places[:, None] + steps[:, None, None] * np.eye(space)
        points = device.borrow(np.concatenate([places, beside.reshape(-1, space)]))
        starts, rows = space * np.arange(count), self._metric.evaluate(points)
        lists = starts, starts + space, count + np.arange(space * count, dtype=np.int32)
        graph = Graph(points, Neighbours(*map(device.borrow, lists)))
        impose_caps(device, find_turning(device, graph, rows)[0], rows, min_size)
        factors = device.fetch(rows[:count])[:, -1] / own[:, -1]
        return float(np.mean((factors - 1) * contents[chosen] / odds[chosen]))


def sampled_cells(
    mesh: InputMesh, metric: FunctionMetric, walls: Walls | None, min_size: float
) -> tuple[float, float]:
    """Those of the function itself, and those that a cap on its turning adds.

    With `walls`, in the domain that their patches bound.
    """
    quadrature, mean = _Quadrature(mesh, metric, walls), MEAN_CELL[mesh.dimension + 1]
    contents, turns = (
        quadrature.contents(pieces := quadrature.pieces()),
        not (metric.isotropic or mesh.is_surface),
    )
    added = quadrature.added_by_turning(pieces, contents, min_size) if turns else 0.0
    return float(contents.sum()) / mean, CAPPED_CELLS[mesh.dimension] * added / mean
