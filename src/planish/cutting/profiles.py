"""Values that saturate within a cell or two, as in a phase field or an exponential profile at a wall.

No parabola fits those. The logarithm of their distance from the limit is smooth, and has the same level.
"""

import math

import numpy as np

from planish.compute import Table, kernel, reduce
from planish.compute.primitives import Row
from planish.cutting.crossings import LEVELS, add_gradients
from planish.cutting.noise import measure_noise
from planish.cutting.tuning import BETTER_FIT, SATURATED, STEEP
from planish.domain.working import WorkingMesh
from planish.memory import Array


@kernel
def _take_logarithms(vertex: int, given: Table, limits: Row, levels: Table) -> None:
    """A limit that is infinite has no effect."""
    above, below = 1.0 - given[vertex] / limits[0], 1.0 - given[vertex] / limits[1]
    levels[vertex] = math.log(max(above, SATURATED) / max(below, SATURATED))


def _candidates(low: float, high: float) -> list[tuple[float, float]]:
    """The limits of a tanh, of an exponential, and of the half of a tanh that starts at a wall."""
    return [(low, high), (low, math.inf), (-math.inf, high), (low, 2 * high - low), (2 * low - high, high)]


def _with_levels(work: WorkingMesh, levels: Array, near: Array) -> tuple[float, WorkingMesh]:
    trial = work.view()
    trial.add(LEVELS, levels)
    add_gradients(trial, near)
    return measure_noise(trial, near), trial


def straighten(work: WorkingMesh, near: Array, misfit: float) -> float:
    """Take logarithms of the `LEVELS` if that leaves far less than this misfit.

    Returns the misfit that is left.
    """
    device, given = work.device, work[LEVELS][: work.vertex_count]
    if misfit < STEEP:
        return misfit
    low, high, least = float(reduce(device, given, "min")), float(reduce(device, given, "max")), misfit
    for limits in _candidates(low, high) if low < 0.0 < high else ():
        device.run(
            _take_logarithms, len(given), given, limits, levels := device.empty(len(given), np.float64)
        )
        left, trial = _with_levels(work, levels, near)
        if left < min(least, BETTER_FIT * misfit):
            least, work.attributes = left, trial.attributes
    return least
