"""Make sound what is recovered deep in a boundary layer.

There the curvature along the wall is a small difference of steep values, which the solver's noise swamps.
And a tensor that is askew by a degree shortens the cells along the wall many times over. So tensors are taken
into the wall's frame, and their parts along the wall are averaged with those further out.
"""

import numpy as np

from planish.compute import Device, Table, device_function, kernel
from planish.compute.primitives import Row, add, scale
from planish.metric.gradation import Ellipsoids
from planish.metric.limits import free_along
from planish.metric.multiscale.nearness import Nearness, normal_of
from planish.numerics.ellipsoids import sizes_of, values_of
from planish.numerics.spectral import compose, eigen, exponential, logarithm
from planish.numerics.tensors import add_outer, squared_length, trace
from planish.topology.adjacency import Neighbours, around

DEEP = 50.0  # first heights from the wall; at the usual y+, about where the buffer layer has ended
SWEEPS = 20  # of averaging, which reach over about five cells


@device_function
def _tensor_at(shapes: Ellipsoids, vertex: int) -> Row:
    return compose(values_of(shapes.sizes[vertex], 0.0), shapes.axes[vertex])


@kernel
def _take_along(vertex: int, near: Nearness, shapes: Ellipsoids, logarithms: Table) -> None:
    """It is rounded across the wall, so that the wall's turning does not show in a mean."""
    normal = normal_of(near, vertex)
    along = free_along(_tensor_at(shapes, vertex), normal)
    logarithms[vertex] = logarithm(add_outer(along, normal, trace(along)))


@kernel
def _average(vertex: int, near: Nearness, neighbours: Neighbours, old: Table, new: Table) -> None:
    total, count = old[vertex], 1
    for place in around(neighbours, vertex) if near.depths[vertex] < DEEP else range(0):
        total, count = add(total, old[neighbours.vertices[place]]), count + 1
    new[vertex] = scale(total, 1.0 / count)


@kernel
def _put_along(vertex: int, near: Nearness, logarithms: Table, shapes: Ellipsoids) -> None:
    if near.depths[vertex] < DEEP:
        normal = normal_of(near, vertex)
        across = squared_length(_tensor_at(shapes, vertex), normal)
        values, axes = eigen(add_outer(free_along(exponential(logarithms[vertex]), normal), normal, across))
        shapes.sizes[vertex], shapes.axes[vertex] = sizes_of(values), axes


def smooth_along_walls(device: Device, near: Nearness, neighbours: Neighbours, shapes: Ellipsoids) -> None:
    """Change the ellipsoids in place."""
    old, new = (device.empty(near.across.shape, np.float64) for _ in range(2))
    device.run(_take_along, len(old), near, shapes, old)
    for _ in range(SWEEPS):
        device.run(_average, len(old), near, neighbours, old, new)
        old, new = new, old
    device.run(_put_along, len(old), near, old, shapes)
