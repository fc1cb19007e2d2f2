"""How finely a file's coordinates were rounded, judged by their values: to 32 bits, to few digits, or not."""

from typing import NamedTuple

import numpy as np

EPSILON = float(np.finfo(np.float64).eps)
# What a program's arithmetic may leave between two copies of a point, over the extent of the mesh.
DOUBLE_NOISE, SINGLE_NOISE = 1e-13, 2.0**-21
SAMPLE = 4000  # vertices
MOST_DIGITS = 13  # significant ones; more cannot be told from a float64
# Dimensions that someone typed are short without being rounded. Rounded numbers are many, and have this many
# digits: in all, and behind the point unless they are long.
FEWEST_NUMBERS, FEWEST_DIGITS, FEWEST_DECIMALS, LONG = 12, 3, 2, 6


class Precision(NamedTuple):
    steps: np.ndarray  # for each axis, the unit in the last place of the largest coordinates
    noise: float

    @property
    def length(self) -> float:
        """Two points that are further apart than this differ by more than rounding."""
        return 1.5 * float(np.linalg.norm(self.steps)) + self.noise


def _bounds(points: np.ndarray) -> tuple[np.ndarray, float]:
    """The largest magnitude on each axis, and the extent."""
    low, high = np.array([(axis.min(), axis.max()) for axis in points.T]).T
    return np.maximum(-low, high), float((high - low).max())


def full_precision(points: np.ndarray) -> Precision:
    largest, extent = _bounds(points)
    return Precision(np.full(len(largest), 2 * np.spacing(largest.max())), DOUBLE_NOISE * extent)


def _last_places(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The powers of ten of the first digit of positive numbers, and of the last that is not zero."""
    first = np.floor(np.log10(values))
    last, mantissas = first - MOST_DIGITS, values / 10.0**first
    for decimals in reversed(range(MOST_DIGITS)):
        shifted = mantissas * 10.0**decimals
        last = np.where(np.abs(shifted - np.rint(shifted)) <= 4 * EPSILON * shifted, first - decimals, last)
    return first, last


def _decimal_steps(values: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The unit in the last place at some magnitudes, if the values have fixed decimals or fixed digits."""
    first, last = _last_places(values)
    digits, finest = (first - last).max() + 1, last.min()

    def place(leading: np.ndarray) -> np.ndarray:
        return np.maximum(leading + 1 - digits, finest)

    filling = np.count_nonzero(last == place(first))
    is_long = digits >= LONG or (digits >= FEWEST_DIGITS and -finest >= FEWEST_DECIMALS)
    if digits > MOST_DIGITS or not is_long or filling < max(FEWEST_NUMBERS, len(values) / 2):
        return np.zeros(len(at))
    return 10.0 ** place(np.floor(np.log10(np.maximum(at, values.min()))))


def _sample(points: np.ndarray) -> np.ndarray:
    values = np.unique(np.abs(points[:: 1 + len(points) // SAMPLE]))
    return values[values > np.finfo(np.float32).tiny]


def rounding_of(points: np.ndarray) -> np.ndarray:
    """For each coordinate, the most that rounding can have moved it. Short numbers count as `LONG` ones."""
    values, sizes, whole = _sample(points), np.abs(points), precision_of(points)
    noise = full_precision(points).noise
    if not len(values):
        return np.full(points.shape, noise)
    if single := whole.noise > noise:  # perhaps text of fewer digits, which was read into 32 bits
        values = values.astype(np.float32).astype(str).astype(np.float64)
    first, last = _last_places(values)
    digits = max((first - last).max() + 1, LONG)
    share = 0.5 * 10.0 ** (1 - digits) + single * float(np.finfo(np.float32).eps)
    return np.maximum(share * sizes, _decimal_steps(values, values[:1])) + noise


def precision_of(points: np.ndarray) -> Precision:
    (largest, extent), full, values = _bounds(points), full_precision(points), _sample(points)
    if not len(values) or largest.max() > np.finfo(np.float32).max:
        return full
    steps = np.maximum(_decimal_steps(values, largest), full.steps)
    off_single = np.abs(values.astype(np.float32) - values)
    printing = np.maximum(_decimal_steps(values, values), 10.0 ** (1 - MOST_DIGITS) * values)
    if (off_single > 0.51 * printing).any():
        return Precision(steps, full.noise)
    return Precision(np.maximum(steps, np.spacing(np.float32(largest.max()))), SINGLE_NOISE * extent)
