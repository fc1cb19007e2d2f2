"""An order of points in which neighbours in space are mostly neighbours in memory."""

import numpy as np

from planish.compute import Device, Table, kernel, sort_by_key
from planish.memory import Array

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
