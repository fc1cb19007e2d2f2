"""Values that saturate within a cell or two, as in a phase field or an exponential profile at a wall.

No parabola fits those. The logarithm of their distance from the limit is smooth, and has the same level.
"""

import math

import numpy as np

from planish.compute import Table, kernel, reduce
from planish.compute.primitives import Row
from planish.cutting.crossings import LEVELS, add_gradients
from planish.cutting.noise import measure_noise
from planish.cutting.tuning import BETTER_FIT, SATURATED, STEEP, TRIAL_VERTICES
from planish.domain.working import WorkingMesh
from planish.memory import Array


@kernel
def _take_logarithms(vertex: int, given: Table, limits: Row, levels: Table) -> None:
    """A limit that is infinite has no effect. One that is huge must not round the values to zero."""
    above, below = -given[vertex] / limits[0], -given[vertex] / limits[1]
    levels[vertex] = math.log1p(max(above, SATURATED - 1.0)) - math.log1p(max(below, SATURATED - 1.0))


def _candidates(low: float, high: float) -> list[tuple[float, float]]:
    """The limits of a tanh, of an exponential, and of the half of a tanh that starts at a wall."""
    return [(low, high), (low, math.inf), (-math.inf, high), (low, 2 * high - low), (2 * low - high, high)]


def _misfit_with(work: WorkingMesh, limits: tuple[float, float], near: Array) -> tuple[float, WorkingMesh]:
    """Also a view of the mesh with those logarithms for its `LEVELS`."""
    trial, levels = work.view(), work.device.empty(work.vertex_count, np.float64)
    work.device.run(_take_logarithms, len(levels), work[LEVELS], limits, levels)
    trial.add(LEVELS, levels)
    add_gradients(trial, near)
    return measure_noise(trial, near), trial


def straighten(work: WorkingMesh, near: Array, misfit: float) -> float:
    """Take logarithms of the `LEVELS` if that leaves far less than this misfit, and return what is left."""
    if misfit < STEEP:
        return misfit
    low, high = (float(reduce(work.device, work[LEVELS][: work.vertex_count], how)) for how in ("min", "max"))
    if not low < 0.0 < high:
        return misfit
    best = min(
        _candidates(low, high), key=lambda limits: _misfit_with(work, limits, near[:TRIAL_VERTICES])[0]
    )
    left, trial = _misfit_with(work, best, near)
    if not left < BETTER_FIT * misfit:
        return misfit
    work.attributes = trial.attributes
    return left
