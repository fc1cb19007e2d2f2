"""Tell flat faces and straight runs from the facets of something curved, and make their borders sharp.

Level neighbours alone prove nothing, as a cylinder is tiled with level pairs. A flat shows itself by a vertex
with only level neighbours, or by level triangles whose vertices do not lie on two lines.
"""

import numpy as np

from planish.compute import Device, Table, device_function, kernel
from planish.compute.primitives import bit_count, dot, entry, lowest_bit, sub
from planish.geometry.recovery.adjacency import BENT, LEVEL, ROUNDED, FacetAdjacency, cut_side
from planish.geometry.recovery.bends import hinge_at
from planish.memory import Array
from planish.numerics.vectors import unit
from planish.topology.elements import ABSENT, member_of, others, rank_of
from planish.topology.location import Background

ROUNDS_PER_CHECK = 4
IN_LINE = 0.9  # a cosine; the top of a torus is a level strip between two circles


@kernel
def _mark_rough(i: int, elements: Table, rank: int, adjacency: FacetAdjacency, rough: Table) -> None:
    for corner in range(rank + 1 if rank_of(elements[adjacency.first + i]) == rank else 0):
        if not LEVEL <= entry(adjacency.kinds, i, corner) <= ROUNDED:
            for vertex in others(elements, member_of(adjacency.first + i, corner)):
                if vertex != ABSENT:
                    rough[vertex] = 1


@device_function
def _in_line(points: Table, a: int, b: int, c: int) -> bool:
    return dot(unit(sub(points[b], points[a])), unit(sub(points[c], points[b]))) > IN_LINE


@device_function
def _is_no_strip(mesh: Background, adjacency: FacetAdjacency, i: int, corner: int) -> bool:
    """Of a triangle that is level across both sides at this corner, together with those two neighbours."""
    elements, points, element = mesh.stars.elements, mesh.points, adjacency.first + i
    a, b = entry(elements, element, (corner + 1) % 3), entry(elements, element, (corner + 2) % 3)
    apex = entry(elements, element, corner)
    left = hinge_at(mesh, adjacency, entry(adjacency.partners, i, (corner + 2) % 3), a, apex, b).wing
    right = hinge_at(mesh, adjacency, entry(adjacency.partners, i, (corner + 1) % 3), b, apex, a).wing
    return not (
        _in_line(points, left, a, b) or _in_line(points, a, b, right) or _in_line(points, left, apex, right)
    )


@kernel
def _seed(i: int, mesh: Background, rank: int, adjacency: FacetAdjacency, rough: Table, flat: Table) -> None:
    elements, level = mesh.stars.elements, 0
    for corner in range(rank + 1 if rank_of(elements[adjacency.first + i]) == rank else 0):
        level |= (LEVEL <= entry(adjacency.kinds, i, corner) <= ROUNDED) << corner
        flat[i] |= not rough[entry(elements, adjacency.first + i, corner)]
    if rank == 2 and bit_count(level) >= 2 and not flat[i]:
        flat[i] = level == 7 or _is_no_strip(mesh, adjacency, i, lowest_bit(7 - level))


@kernel
def _spread(i: int, adjacency: FacetAdjacency, sharpest: int, flags: Table, changed: Table) -> None:
    for corner in range(0 if flags[i] else 3):
        partner = entry(adjacency.partners, i, corner)
        if partner != ABSENT and entry(adjacency.kinds, i, corner) <= sharpest and flags[partner]:
            flags[i] = changed[0] = 1


def flood(device: Device, adjacency: FacetAdjacency, sharpest: int, flags: Array) -> None:
    """Spread flags as far as they go across sides of kinds up to `sharpest`."""
    while True:
        changed = device.zeros(1, np.uint8)
        for _ in range(ROUNDS_PER_CHECK):
            device.run(_spread, len(flags), adjacency, sharpest, flags, changed)
        if not device.fetch(changed)[0]:
            return


@kernel
def _cut(i: int, adjacency: FacetAdjacency, flat: Table) -> None:
    for corner in range(3):
        partner = entry(adjacency.partners, i, corner)
        if entry(adjacency.kinds, i, corner) >= BENT and (flat[i] or flat[partner]):
            cut_side(adjacency, i, corner)


def cut_round_flats(
    device: Device, mesh: Background, rank: int, adjacency: FacetAdjacency, flat: Array
) -> None:
    """Flag the flat elements of this rank in `flat`, and cut the adjacency where something bends away."""
    count, rough = len(flat), device.zeros(len(mesh.points), np.uint8)
    device.run(_mark_rough, count, mesh.stars.elements, rank, adjacency, rough)
    device.run(_seed, count, mesh, rank, adjacency, rough, flat)
    flood(device, adjacency, ROUNDED, flat)
    device.run(_cut, count, adjacency, flat)
