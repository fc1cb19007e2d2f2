"""Shrink a metric where the surface curves too much for it, and grade that shrinking into its surroundings.

Each tensor is only scaled, so an isotropic metric stays so, and one that resolves the curvature is untouched.
"""

import math

import numpy as np

from planish.compute import Table, kernel
from planish.compute.primitives import atomic_min, pick, scale, sub, widen
from planish.geometry.tensors import as_metric, squared_length
from planish.geometry.vectors import norm
from planish.memory import Array
from planish.mesh.elements import ABSENT, others
from planish.mesh.stars import star
from planish.mesh.working import Tables, WorkMesh
from planish.surface.projection import Skin, patch_of
from planish.surface.recovery import Surface
from planish.surface.soundness import is_skin

WHOLE = 2**48  # shares of the size are integers, for the sake of the atomic minimum
LONGEST_EDGE = 1.45  # that adaptation leaves
GROWTH = 0.25  # of the share, along a unit length of the metric
ROUNDS_PER_CHECK = 4


@kernel
def _limit(
    element: int,
    mesh: Tables,
    skin: Skin,
    reaches: Table,
    min_size: float,
    shares: Table,
    active: Table,
    found: Table,
) -> None:
    row = mesh.stars.elements[element]
    if not is_skin(mesh, row) or not skin.ranks[patch_of(skin, element)]:
        return
    patch = patch_of(skin, element)
    corners, metric, share = skin.nets[patch][:3], mesh.metric[row[0]], 1.0
    for side in range(3):
        edge = sub(pick(corners, (side + 1) % 3), pick(corners, side))
        if reaches[3 * patch + side] < math.inf:
            times = max(reaches[3 * patch + side] / LONGEST_EDGE, min_size / norm(edge))
            share = min(share, times * math.sqrt(squared_length(metric, edge)))
    for vertex in row:
        if share < 1.0 and vertex != ABSENT:
            atomic_min(shares, vertex, 1 + int(share * WHOLE))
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
                length = math.sqrt(
                    squared_length(mesh.metric[vertex], sub(mesh.points[other], mesh.points[vertex]))
                )
                share = shares[vertex] + int(min(GROWTH * length, 1.0) * WHOLE)
                if share < shares[other] and share < atomic_min(shares, other, share):
                    woken[other] = found[0] = 1


@kernel
def _shrink(vertex: int, shares: Table, metric: Table) -> None:
    if shares[vertex] < WHOLE:
        metric[vertex] = as_metric(scale(metric[vertex][:-1], (WHOLE / shares[vertex]) ** 2))


def resolve_curvature(work: WorkMesh, surface: Surface, min_size: float) -> bool:
    """Change the working metric in place, and say whether there was any need. `min_size` overrules it."""
    device, count = work.device, work.vertex_count
    shares, found = device.full(count, WHOLE, np.int64), device.zeros(1, np.uint8)
    flags: list[Array] = [device.zeros(count, np.uint8) for _ in range(2)]
    device.run(
        _limit,
        work.element_count,
        work.tables,
        surface.skin,
        surface.reaches,
        min_size,
        shares,
        flags[0],
        found,
    )
    needed = bool(device.fetch(found)[0])
    while device.fetch(found)[0]:
        for _ in range(ROUNDS_PER_CHECK):
            found = device.zeros(1, np.uint8)
            device.run(_spread, count, work.tables, shares, *flags, found)
            flags.reverse()
    if needed:
        device.run(_shrink, count, shares, work.metric)
    return needed
