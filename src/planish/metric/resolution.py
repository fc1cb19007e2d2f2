"""Shrink a metric where the surface curves too much for it, and grade that into the surroundings.

Sizes stay sizes. A tensor shrinks only in the directions that curve, so cells stay long along a cylinder.
"""

import math

import numpy as np

from planish.compute import Table, kernel
from planish.compute.primitives import add_scaled, atomic_min, scale, widen
from planish.geometry.ellipsoids import intersection, is_definite
from planish.geometry.tensors import as_metric
from planish.geometry.vectors import distance
from planish.mesh.elements import ABSENT, element_of, others
from planish.mesh.graph import find_neighbours
from planish.mesh.stars import star
from planish.mesh.working import Tables, WorkMesh
from planish.metric.gradation import ROUNDS_PER_CHECK, spread_sizes
from planish.surface.projection import Skin, patch_of
from planish.surface.recovery import Surface
from planish.surface.soundness import is_skin

WHOLE = 2**48  # sizes are integer shares of the metric's, for the sake of the atomic minimum
SIZE_GROWTH, TENSOR_GROWTH = 0.25, 0.5  # over a unit of distance; a tensor's growth costs far more cells
SLACK = 1.1  # on a tensor, which is not worth shrinking for less


@kernel
def _limit_sizes(
    element: int,
    mesh: Tables,
    skin: Skin,
    finest: Table,
    most: float,
    shares: Table,
    active: Table,
    found: Table,
) -> None:
    row = mesh.stars.elements[element]
    demand = min(finest[patch_of(skin, element)], most) if is_skin(mesh, row) else 0.0
    for vertex in row:
        if vertex != ABSENT and demand > mesh.fineness[vertex]:
            atomic_min(shares, vertex, 1 + int(math.sqrt(mesh.fineness[vertex] / demand) * WHOLE))
            active[vertex] = found[0] = 1


@kernel
def _spread(vertex: int, mesh: Tables, shares: Table, active: Table, woken: Table, found: Table) -> None:
    """The least shares are the same in whatever order they arrive."""
    if not active[vertex]:
        return
    active[vertex] = 0
    for place in star(mesh.stars, vertex):
        for other in others(mesh.stars.elements, widen(mesh.stars.members[place])):
            if other != ABSENT:
                length = distance(mesh.points[other], mesh.points[vertex]) * math.sqrt(mesh.fineness[vertex])
                share = shares[vertex] + int(min(SIZE_GROWTH * length, 1.0) * WHOLE)
                if share < shares[other] and share < atomic_min(shares, other, share):
                    woken[other] = found[0] = 1


@kernel
def _shrink_sizes(vertex: int, shares: Table, fineness: Table) -> None:
    fineness[vertex] *= (WHOLE / shares[vertex]) ** 2


def _resolve_sizes(work: WorkMesh, surface: Surface, most: float) -> bool:
    device, count = work.device, work.vertex_count
    shares, found = device.full(count, WHOLE, np.int64), device.zeros(1, np.uint8)
    flags = [device.zeros(count, np.uint8) for _ in range(2)]
    device.run(
        _limit_sizes,
        work.element_count,
        work.tables,
        surface.skin,
        surface.demands[1],
        most,
        shares,
        flags[0],
        found,
    )
    if not device.fetch(found)[0]:
        return False
    while device.fetch(found)[0]:
        for _ in range(ROUNDS_PER_CHECK):
            found = device.zeros(1, np.uint8)
            device.run(_spread, count, work.tables, shares, *flags, found)
            flags.reverse()
    device.run(_shrink_sizes, count, shares, work.fineness)
    return True


@kernel
def _limit_tensors(
    vertex: int,
    mesh: Tables,
    skin: Skin,
    demands: Table,
    finest: Table,
    most: float,
    shrunk: Table,
    found: Table,
) -> None:
    tensor, changed = mesh.metric[vertex][:-1], False
    for place in star(mesh.stars, vertex) if mesh.freedom[vertex] < len(mesh.points[0]) else range(0):
        element = element_of(widen(mesh.stars.members[place]))
        if is_skin(mesh, mesh.stars.elements[element]) and finest[patch_of(skin, element)] > 0.0:
            patch = patch_of(skin, element)
            demand = scale(demands[patch], min(1.0, most / finest[patch]))
            if not is_definite(add_scaled(scale(tensor, SLACK), demand, -1.0)):
                tensor, changed = intersection(tensor, demand), True
    shrunk[vertex] = changed
    if changed:
        mesh.metric[vertex], found[0] = as_metric(tensor), 1


def resolve_curvature(work: WorkMesh, surface: Surface, min_size: float) -> bool:
    """Change the working metric in place, and say whether there was any need. `min_size` overrules it."""
    device, count, most = work.device, work.vertex_count, min_size**-2 if min_size else math.inf
    if work.metric is None:
        return _resolve_sizes(work, surface, most)
    shrunk, found = device.empty(count, np.uint8), device.zeros(1, np.uint8)
    device.run(_limit_tensors, count, work.tables, surface.skin, *surface.demands, most, shrunk, found)
    if not device.fetch(found)[0]:
        return False
    neighbours = find_neighbours(device, work.stars, count)
    spread_sizes(device, work.points, neighbours, work.metric, TENSOR_GROWTH, None, shrunk)
    return True
