"""Know an interface that another program has cut along a level set, and left as it was.

Its bends come from the cells that it crosses and say nothing of the level, and its facets have any size. It
shows itself by its vertices: each lies on a straight edge, and those of one facet on the edges of one cell.
"""

import math

import numpy as np

from planish.compute import Device, Table, kernel, select
from planish.compute.primitives import add_scaled, contains, dot, entry, pick, scratch, set_entry, sub, widen
from planish.compute.rows import select_between
from planish.domain.input import InputMesh
from planish.geometry.recovery.adjacency import FacetAdjacency
from planish.memory import Array
from planish.numerics.vectors import distance, norm
from planish.topology.elements import ABSENT, present
from planish.topology.location import Background
from planish.topology.stars import Stars, count_at, others_at, star

MOST_NEIGHBOURS = 24  # off the interface, that are looked at
STRAIGHT = 1e-4  # of an edge: how far the rounding in a file takes a vertex off it
HALVED = 1e-3  # an edge that is divided this near its middle is a lattice's
FEWEST_FACETS = 6
# What is known of a facet.
INNER, ON_EDGES, IN_ONE_CELL = 1, 2, 3


@kernel
def _mark_inner(i: int, first: int, stars: Stars, kinds: Table, on_interface: Table) -> None:
    row = widen(stars.elements[first + i])
    corners = row[0], row[1], row[-2]
    kinds[i] = present(row) == len(row) - 1 and count_at(stars, corners, len(row)) == 2
    for vertex in corners:
        if kinds[i]:
            on_interface[vertex] = 1


@kernel
def _find_edges(i: int, vertices: Table, mesh: Background, on_interface: Table, edges: Table) -> None:
    """The two neighbours off the interface that a vertex lies between."""
    vertex, near, count = widen(vertices[i]), scratch(MOST_NEIGHBOURS, np.int32(0)), 0
    for place in star(mesh.stars, vertex):
        for other in others_at(mesh.stars, place):
            new = other != ABSENT and not on_interface[other] and count < MOST_NEIGHBOURS
            for k in range(count if new else 0):
                new &= near[k] != other
            if new:
                near[count], count = other, count + 1
    least = STRAIGHT
    for k in range(count):
        for j in range(k):
            start = mesh.points[near[k]]
            edge, way = sub(mesh.points[near[j]], start), sub(mesh.points[vertex], start)
            share = dot(way, edge) / dot(edge, edge)
            if 0.0 < share < 1.0 and norm(add_scaled(way, edge, -share)) < least * norm(edge):
                least, edges[vertex] = norm(add_scaled(way, edge, -share)) / norm(edge), (near[k], near[j])


@kernel
def _judge_facets(i: int, first: int, mesh: Background, edges: Table, kinds: Table) -> None:
    corners, meeting, uneven = widen(mesh.stars.elements[first + i][:-1]), False, False
    for k in range(len(corners) if kinds[i] else 0):
        vertex, onward = pick(corners, k), edges[pick(corners, (k + 1) % len(corners))]
        a, b = edges[vertex]
        if a == ABSENT:
            return
        share = distance(mesh.points[a], mesh.points[vertex]) / distance(mesh.points[a], mesh.points[b])
        meeting, uneven = (
            meeting or contains(onward, a) or contains(onward, b),
            uneven or abs(share - 0.5) > HALVED,
        )
    if kinds[i]:
        kinds[i] = IN_ONE_CELL if meeting and uneven else ON_EDGES


@kernel
def _measure_edges(i: int, facets: Table, first: int, mesh: Background, edges: Table, lengths: Table) -> None:
    for vertex in mesh.stars.elements[first + facets[i]][:-1]:
        lengths[vertex] = distance(mesh.points[edges[vertex][0]], mesh.points[edges[vertex][1]])


def find_raw_cuts(mesh: InputMesh) -> Array | None:
    """For each vertex of such an interface the length of its edge, and else 0. None if there is none."""
    if mesh.materials is None or mesh.is_surface:
        return None
    device, first, count = mesh.device, mesh.cell_count, mesh.facets_end - mesh.cell_count
    kinds, on_interface = device.empty(count, np.uint8), device.zeros(mesh.vertex_count, np.uint8)
    device.run(_mark_inner, count, first, mesh.stars, kinds, on_interface)
    vertices, edges = select(device, on_interface), device.full((mesh.vertex_count, 2), ABSENT, np.int32)
    device.run(_find_edges, len(vertices), vertices, mesh.background, on_interface, edges)
    device.run(_judge_facets, count, first, mesh.background, edges, kinds)
    raw = select_between(device, kinds, IN_ONE_CELL, IN_ONE_CELL)
    if len(raw) < max(FEWEST_FACETS, len(select_between(device, kinds, ON_EDGES, ON_EDGES))):
        return None
    lengths = device.zeros(mesh.vertex_count, np.float64)
    device.run(_measure_edges, len(raw), raw, first, mesh.background, edges, lengths)
    return lengths


@kernel
def _take_resolutions(i: int, first: int, elements: Table, lengths: Table, resolutions: Table) -> None:
    total, whole = 0.0, True
    for vertex in elements[first + i]:
        if vertex != ABSENT:
            total, whole = total + lengths[vertex], whole and lengths[vertex] > 0.0
    resolutions[i] = whole * total / present(elements[first + i])


def resolutions_of(mesh: InputMesh, lengths: Array) -> Array:
    """For each facet and ridge, the mean of the `lengths` at its vertices, or 0 unless all have one."""
    resolutions = mesh.device.empty(mesh.element_count - mesh.cell_count, np.float64)
    mesh.device.run(_take_resolutions, len(resolutions), mesh.cell_count, mesh.elements, lengths, resolutions)
    return resolutions


def nonzero(device: Device, lengths: Array) -> Array:
    return select_between(device, lengths, 1e-300, math.inf)


@kernel
def rejoin(i: int, resolutions: Table, uncut: FacetAdjacency, adjacency: FacetAdjacency) -> None:
    """Take back the creases between two elements of a raw cut."""
    for corner in range(3 if resolutions[i] else 0):
        partner = entry(uncut.partners, i, corner)
        if partner != ABSENT and resolutions[partner]:
            set_entry(adjacency.partners, i, corner, partner)
            set_entry(adjacency.kinds, i, corner, entry(uncut.kinds, i, corner))
