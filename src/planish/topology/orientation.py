"""Turn all cells the same way round.

Turning each cell by the sign of its size is right unless the mesh is tangled, and the search for facets
notices when it was not. Then the cells of each connected part are turned to agree with their neighbours,
and the part as a whole so that its size is positive. Cells that are still negative are the tangled ones.
"""

import numpy as np

from planish.compute import Device, Table, device_function, kernel, reduce
from planish.compute.primitives import atomic_add, entry, substitute, take, widen
from planish.memory import Array
from planish.numerics.simplex import determinant, spokes_of
from planish.topology.adjacency import across
from planish.topology.components import link_to_roots
from planish.topology.elements import ABSENT, corner_of, element_of, flipped, member_of, odd
from planish.topology.stars import Stars

VOTE_STEPS = 2.0**32  # sizes are summed as integers, so that the order of the additions does not matter


@kernel
def _turn_negative(cell: int, points: Table, elements: Table, turned: Table) -> None:
    row = elements[cell]
    turned[cell] = negative = determinant(spokes_of(take(points, row))) < 0.0
    if negative:
        elements[cell] = flipped(row)


def orient_by_size(device: Device, points: Array, cells: Array) -> Array:
    """Turn the negative cells, and return a flag for each cell that says whether it was turned."""
    turned = device.empty(len(cells), np.uint8)
    device.run(_turn_negative, len(cells), points, cells, turned)
    return turned


@device_function
def disagree(elements: Table, member: int, facing: int) -> int:
    """1 if two cells that share a facet have opposite orientations, else 0."""
    own, other = element_of(member), element_of(facing)
    own_apex, other_apex = entry(elements, own, corner_of(member)), entry(elements, other, corner_of(facing))
    mirrored = substitute(elements[own], own_apex, other_apex)
    return 1 ^ odd(mirrored) ^ odd(widen(elements[other]))


@kernel
def _find_neighbours(cell: int, stars: Stars, neighbours: Table, links: Table) -> None:
    """See `link_to_roots`."""
    links[cell] = 2 * cell
    corners = len(stars.elements[0])
    for corner in range(corners):
        facing = across(stars, member_of(cell, corner))
        link = 2 * cell
        if facing != ABSENT:
            link = 2 * element_of(facing) + disagree(stars.elements, member_of(cell, corner), facing)
        neighbours[corners * cell + corner] = link


@kernel
def _measure(cell: int, points: Table, elements: Table, sizes: Table) -> None:
    sizes[cell] = determinant(spokes_of(take(points, elements[cell])))


@kernel
def _vote(cell: int, sizes: Table, step: float, links: Table, votes: Table) -> None:
    atomic_add(votes, links[cell] >> 1, (1 + int(sizes[cell] / step)) * (1 - 2 * (links[cell] & 1)))


@kernel
def _turn_outvoted(cell: int, links: Table, votes: Table, elements: Table, turned: Table) -> None:
    if (links[cell] & 1) != (votes[links[cell] >> 1] < 0):
        elements[cell] = flipped(elements[cell])
        turned[cell] ^= 1


def orient_by_neighbours(device: Device, points: Array, stars: Stars, turned: Array) -> None:
    """Follows `orient_by_size`, and updates its flags. The stars are out of date afterwards."""
    count, corners = len(turned), stars.elements.shape[1]
    neighbours, links = device.empty(corners * count, np.int32), device.empty(count, np.int32)
    device.run(_find_neighbours, count, stars, neighbours, links)
    links = link_to_roots(device, neighbours, links)
    sizes, votes = device.empty(count, np.float64), device.zeros(count, np.int64)
    device.run(_measure, count, points, stars.elements, sizes)
    device.run(_vote, count, sizes, float(reduce(device, sizes, "max")) / VOTE_STEPS or 1.0, links, votes)
    device.run(_turn_outvoted, count, links, votes, stars.elements, turned)
