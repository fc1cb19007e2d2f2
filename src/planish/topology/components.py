"""The components into which boundaries cut a mesh: regions of cells, faces of facets, curves of ridges.

A vertex or cell reads its values from the component that it descends from, so that none comes from another
material, from another part, or from the far side of a crack.
"""

import numpy as np

from planish.compute import Device, Table, device_function, kernel
from planish.compute.primitives import Row, atomic_min, dot, entry, peek, sub, substitute
from planish.memory import Array
from planish.numerics.vectors import unit
from planish.topology.adjacency import corner_off
from planish.topology.elements import ABSENT, holds_all, member_of, odd, others, present
from planish.topology.location import Background
from planish.topology.stars import Stars, element_at, smallest_star

SHARP = -0.5  # the cosine of a corner; the mouth of a crack has one even in a coarse, round hole


@device_function
def _partner(stars: Stars, element: int, side: Row) -> int:
    """The one other element of the same dimension at a side, unless a lesser element lies on that side."""
    corners = present(stars.elements[element])
    partner, partners = ABSENT, 0
    for place in smallest_star(stars, side):
        other = element_at(stars, place)
        row = stars.elements[other]
        if holds_all(row, side) & (other != element):
            if present(row) == corners:
                partner, partners = other, partners + 1
            elif present(row) < corners:
                return ABSENT
    return partner if partners == 1 else ABSENT


@device_function
def is_sharp(mesh: Background, line: int, partner: int, vertex: int) -> bool:
    """Whether two edges meet at a sharp corner, as they do at the tip of a crack and at its mouth."""
    own, theirs, tip = mesh.stars.elements[line], mesh.stars.elements[partner], mesh.points[vertex]
    near, far = mesh.points[own[0] + own[1] - vertex], mesh.points[theirs[0] + theirs[1] - vertex]
    return dot(unit(sub(near, tip)), unit(sub(far, tip))) > SHARP


@kernel
def _find_partners(i: int, mesh: Background, first: int, partners: Table) -> None:
    element, elements = first + i, mesh.stars.elements
    width, corners = len(elements[0]), present(elements[element])
    # Two cells that fill space see their facet in opposite orders, so one of them can search for both.
    for_both = corners > len(mesh.points[0])
    for corner in range(corners):
        vertex = entry(elements, element, 1 if corner == 0 else 0)
        side = substitute(others(elements, member_of(element, corner)), ABSENT, vertex)
        partner = ABSENT if for_both and odd(side) else _partner(mesh.stars, element, side)
        if partner != ABSENT and not (corners == 2 and is_sharp(mesh, element, partner, vertex)):
            partners[i * width + corner] = partner
            if for_both:
                partners[(partner - first) * width + corner_off(elements[partner], side)] = element


def find_partners(device: Device, mesh: Background, first: int, stop: int) -> Array:
    """For each corner of these elements, the element of the same component that faces it, or ABSENT. Flat."""
    partners = device.full((stop - first) * mesh.stars.elements.shape[1], ABSENT, np.int32)
    device.run(_find_partners, stop - first, mesh, first, partners)
    return partners


@kernel
def _hook(i: int, width: int, neighbours: Table, links: Table, hooked: Table, joined: Table) -> None:
    """Link the root of this element's tree to a neighbour's root of a lower number."""
    own = links[i]
    for neighbour in range(width * i, width * (i + 1)):
        theirs = links[neighbours[neighbour] >> 1]
        if theirs >> 1 < own >> 1:
            atomic_min(hooked, own >> 1, theirs ^ ((own ^ neighbours[neighbour]) & 1))
            joined[0] = 1


@kernel
def _link_to_root(i: int, links: Table) -> None:
    link = peek(links, i)
    onward = peek(links, link >> 1)
    while onward >> 1 != link >> 1:
        links[i] = link = onward ^ (link & 1)
        onward = peek(links, link >> 1)


def link_to_roots(device: Device, neighbours: Array, links: Array) -> Array:
    """Union and find. A link is twice an element's number, plus 1 if its orientation is the opposite.

    Given as many links to neighbours for each element, and one to itself, returns one to its lowest relative.
    """
    while True:
        hooked, joined = device.clone(links), device.zeros(1, np.int32)
        device.run(_hook, len(links), len(neighbours) // len(links), neighbours, links, hooked, joined)
        if not device.fetch(joined)[0]:
            return links
        device.run(_link_to_root, len(links), links := hooked)


@kernel
def _as_links(i: int, partners: Table, width: int, first: int, neighbours: Table, links: Table) -> None:
    links[i] = 2 * i
    for place in range(width * i, width * (i + 1)):
        neighbours[place] = 2 * (i if partners[place] == ABSENT else partners[place] - first)


def find_components(device: Device, partners: Array, first: int, stop: int) -> Array:
    """For each element from `first` on, a number that is the same throughout its component."""
    neighbours, links = device.empty(len(partners), np.int32), device.empty(stop - first, np.int32)
    device.run(_as_links, len(links), partners, len(partners) // len(links), first, neighbours, links)
    return link_to_roots(device, neighbours, links)
