"""Curves and surfaces as piecewise polynomials, so that NumPy can evaluate many points of many at once.

Each interpolates exact points on a grid of cells, far more closely than the patches are to follow it. Its
parameters are scaled to the unit square.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from planish.io.cad.outline import Chart

ORDER = 8  # coefficients in each direction
MOST_HALVINGS = 10
MOST_CELLS = 20_000  # of one chart, beyond which none is halved
LAST_TERM = 0.2  # of the tolerance. The error is that of the next term, which is some thirty times less
NOISE = 1e-14  # of a coordinate
MOST_STEPS = 12  # of Newton's method
LONGEST_STEP = 0.25
DAMPING = 1e-14  # lets a step be found at a pole, and on a curve
BATCH = 2048  # points whose coefficients stay in the cache

_NODES = chebyshev.chebpts2(ORDER)
_TO_POWERS = np.linalg.inv(polynomial.polyvander(_NODES, ORDER - 1))
_TO_LAST_TERM = np.linalg.inv(chebyshev.chebvander(_NODES, ORDER - 1))[-1]
_SPACING = 4.0  # between the breaks of one chart and the next, in the table of all


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", a, b)


def norm(a: np.ndarray) -> np.ndarray:
    return np.sqrt(dot(a, a))


def unit(a: np.ndarray) -> np.ndarray:
    return a / np.maximum(norm(a), 1e-300)[..., None]


class Feet(NamedTuple):
    """The points of charts that are nearest to given ones."""

    parameters: np.ndarray
    points: np.ndarray  # on the tangent plane at `parameters`
    tangents: np.ndarray  # (n, 2, 3)
    slides: np.ndarray  # how far along that plane

    @property
    def normals(self) -> np.ndarray:
        return unit(np.cross(self.tangents[:, 0], self.tangents[:, 1]))


def _sample(chart: Chart, tolerance: float) -> tuple[list[np.ndarray], np.ndarray]:
    """Breaks that are close enough, and the points of each cell, with shape (u, v, ORDER, ORDER, 3)."""
    breaks = list(chart.breaks)
    for halvings in range(MOST_HALVINGS + 1):
        u, v = (ends[:-1, None] + np.diff(ends)[:, None] * (_NODES + 1) / 2 for ends in breaks)
        points = chart.on_grid(u.ravel(), v.ravel()).reshape(len(u), ORDER, len(v), ORDER, 3)
        allowed = max(LAST_TERM * tolerance, NOISE * np.abs(points).max())
        coarse = [
            np.abs(np.tensordot(_TO_LAST_TERM, points, (0, 1))).max(axis=(1, 2, 3)) > allowed,
            np.abs(np.tensordot(_TO_LAST_TERM, points, (0, 3))).max(axis=(0, 1, 3)) > allowed,
        ]
        if halvings == MOST_HALVINGS or len(u) * len(v) > MOST_CELLS or not any(map(np.any, coarse)):
            break
        breaks = [
            np.sort(np.r_[ends, (ends[:-1] + ends[1:])[chosen] / 2])
            for ends, chosen in zip(breaks, coarse, strict=True)
        ]
    return breaks, points.transpose(0, 2, 1, 3, 4)


def _coefficients(points: np.ndarray) -> np.ndarray:
    """Taken about one point of each cell, so that a coordinate that is constant stays exactly so."""
    points = points.reshape(-1, ORDER, ORDER, 3)
    terms = _TO_POWERS @ (points - points[:, :1, :1])
    terms = (_TO_POWERS @ terms.reshape(-1, ORDER, 3 * ORDER)).reshape(points.shape)
    terms[:, 0, 0] += points[:, 0, 0]
    return terms.reshape(-1, ORDER, 3 * ORDER)


def _powers(x: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """(n, 2, ORDER): the powers of x, and their derivatives by what x grows with at that rate."""
    table = np.zeros((2, ORDER, len(x)))
    table[0, 0] = 1.0
    for power in range(1, ORDER):
        table[0, power], table[1, power] = table[0, power - 1] * x, table[0, power - 1] * (power * rate)
    return np.ascontiguousarray(table.transpose(2, 0, 1))


def scaled(chart: Chart, parameters: np.ndarray) -> np.ndarray:
    low, high = np.array([ends[[0, -1]] for ends in chart.breaks]).T
    return (parameters - low) / (high - low)


class Atlas:
    def __init__(self, charts: Sequence[Chart], tolerances: np.ndarray) -> None:
        grids, cells = [], []
        for chart, tolerance in zip(charts, tolerances, strict=True):
            breaks, points = _sample(chart, tolerance)
            grids.append([(ends - ends[0]) / (ends[-1] - ends[0]) for ends in breaks])
            cells.append(_coefficients(points))
        self._cells = np.concatenate(cells)
        self._counts = np.array([[len(ends) - 1 for ends in grid] for grid in grids])
        self._first_cells = np.cumsum(self._counts.prod(axis=1)) - self._counts.prod(axis=1)
        self._first_breaks = np.cumsum(self._counts + 1, axis=0) - self._counts - 1
        self._breaks = [np.concatenate(each) for each in zip(*grids, strict=True)]
        self._keys = [
            ends + _SPACING * np.repeat(np.arange(len(grids)), counts + 1)
            for ends, counts in zip(self._breaks, self._counts.T, strict=True)
        ]
        # A curve may run a little outside its faces, so those reach on by half a cell.
        self._low = np.array([[-ends[1] / 2 for ends in grid] for grid in grids])
        self._high = np.array([[1.5 - ends[-2] / 2 for ends in grid] for grid in grids])

    def _locate(self, axis: int, charts: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first, breaks = self._first_breaks[charts, axis], self._breaks[axis]
        found = np.searchsorted(self._keys[axis], values + _SPACING * charts) - 1
        found = np.clip(found, first, first + self._counts[charts, axis] - 1)
        rate = 2 / (breaks[found + 1] - breaks[found])
        return found - first, _powers((values - breaks[found]) * rate - 1, rate)

    def evaluate(self, charts: np.ndarray, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Points, and their two derivatives."""
        result = np.empty((len(charts), 3, 3))
        for start in range(0, len(charts), BATCH):
            rows = slice(start, start + BATCH)
            (i, u), (j, v) = (self._locate(axis, charts[rows], parameters[rows, axis]) for axis in range(2))
            cells = self._cells[self._first_cells[charts[rows]] + i * self._counts[charts[rows], 1] + j]
            terms = v[:, None] @ (u @ cells).reshape(-1, 2, ORDER, 3)
            result[rows] = terms.reshape(-1, 4, 3)[:, [0, 2, 1]]
        return result[:, 0], result[:, 1:]

    def project(self, charts: np.ndarray, start: np.ndarray, targets: np.ndarray, close: np.ndarray) -> Feet:
        """From the parameters `start`, until what is left to slide is less than `close`."""
        count, parameters = len(charts), start.copy()
        feet = Feet(parameters, np.empty((count, 3)), np.empty((count, 2, 3)), np.empty(count))
        rows = np.arange(count)
        for remaining in reversed(range(MOST_STEPS)):
            points, tangents = self.evaluate(charts[rows], parameters[rows])
            way, u, v = targets[rows] - points, tangents[:, 0], tangents[:, 1]
            uu, uv, vv, along_u, along_v = dot(u, u), dot(u, v), dot(v, v), dot(way, u), dot(way, v)
            damping = DAMPING * (uu + vv) + 1e-100
            uu, vv = uu + damping, vv + damping
            step = np.column_stack([vv * along_u - uv * along_v, uu * along_v - uv * along_u])
            step /= (uu * vv - uv * uv)[:, None]
            slide = step[:, :1] * u + step[:, 1:] * v
            feet.points[rows], feet.tangents[rows], feet.slides[rows] = points + slide, tangents, norm(slide)
            going = feet.slides[rows] > close[rows]
            if not remaining or not going.any():
                break
            rows, step = rows[going], np.clip(step[going], -LONGEST_STEP, LONGEST_STEP)
            parameters[rows] = np.clip(
                parameters[rows] + step, self._low[charts[rows]], self._high[charts[rows]]
            )
        return feet
