"""The elements round each vertex: the only adjacency that is stored.

Each star lists its members in rising order, so that sums over it repeat to the bit. Stars lie in one pool.
When elements are added, the stars that they touch are written afresh at the pool's end.
"""

import copy
from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, exclusive_scan, kernel, select, team_kernel
from planish.compute.primitives import Row, atomic_add, contains, entry, pick, set_entry, widen
from planish.compute.rows import arange
from planish.compute.sort import sort_run
from planish.compute.teams import team_rank, team_scan, team_size, team_wait
from planish.memory import Array
from planish.topology.elements import ABSENT, element_of, holds_all, is_cell, others


class Stars(NamedTuple):
    elements: Table
    spans: Table  # for each vertex, where its star starts and stops in `members`
    members: Table


@device_function
def star(stars: Stars, vertex: int) -> range:
    """The places of a vertex's members in `stars.members`."""
    first, stop = stars.spans[vertex]
    return range(first, stop)


@device_function
def star_size(stars: Stars, vertex: int) -> int:
    first, stop = stars.spans[vertex]
    return stop - first


@device_function
def smallest_star(stars: Stars, vertices: Row) -> int:
    """Searching from the vertex with the fewest elements keeps a vertex with thousands cheap."""
    best = vertices[0]
    for vertex in vertices[1:]:
        if star_size(stars, vertex) < star_size(stars, best):
            best = vertex
    return best


@device_function
def corner_off(row: Row, facet: Row) -> int:
    """The corner of a cell that is not on one of its facets."""
    found = 0
    for corner in range(1, len(row)):
        if not contains(facet, pick(row, corner)):
            found = corner
    return found


@device_function
def across(stars: Stars, member: int) -> int:
    """The member that faces this one across the facet opposite it, or ABSENT on the boundary."""
    facet = others(stars.elements, member)
    for place in star(stars, smallest_star(stars, facet)):
        element = element_of(widen(stars.members[place]))
        row = stars.elements[element]
        if holds_all(row, facet) & is_cell(row) & (element != element_of(member)):
            return 4 * element + corner_off(row, facet)
    return ABSENT


@kernel
def count_gains(i: int, elements: Table, first: int, gains: Table) -> None:
    for vertex in elements[first + i]:
        if vertex >= 0:
            atomic_add(gains, vertex, 1)


@kernel
def _count_room(i: int, vertices: Table, spans: Table, gains: Table, room: Table) -> None:
    first, stop = spans[vertices[i]]
    room[i] = stop - first + gains[vertices[i]]


@team_kernel
def _carry_over(
    i: int, vertices: Table, old: Stars, pool: Table, base: int, offsets: Table, gains: Table
) -> None:
    """Move a star without its removed elements, and leave a gap for the new ones."""
    vertex = widen(vertices[i])
    first = stop = base + offsets[i]
    places = star(old, vertex)
    for start in range(places.start, places.stop, team_size()):
        place = start + team_rank()
        member = widen(old.members[place]) if place < places.stop else 0
        kept = place < places.stop and entry(old.elements, element_of(member), 0) != ABSENT
        before, step = team_scan(kept)
        if kept:
            pool[stop + before] = member
        stop += step
    team_wait()
    old.spans[vertex] = first, stop + gains[vertex]


@kernel
def _enter(i: int, stars: Stars, first: int, gains: Table) -> None:
    row = stars.elements[first + i]
    for corner in range(len(row)):
        vertex = pick(row, corner)
        if vertex >= 0:
            stars.members[stars.spans[vertex][1] - atomic_add(gains, vertex, -1)] = 4 * (first + i) + corner


@kernel
def _sort(i: int, vertices: Table, stars: Stars) -> None:
    first, stop = stars.spans[vertices[i]]
    sort_run(stars.members, first, stop)


@kernel
def _forget(vertex: int, stars: Stars, kept: int) -> None:
    first, stop = stars.spans[vertex]
    while stop > first and element_of(widen(stars.members[stop - 1])) >= kept:
        stop -= 1
    set_entry(stars.spans, vertex, 1, stop)


class StarPool:
    """Owns the stars of a mesh, and keeps them up to date as elements come and go."""

    def __init__(self, device: Device, vertices: int, slack: float) -> None:
        self._device, self._slack = device, slack
        self.spans = device.zeros((vertices, 2), np.int64)
        self.members = device.empty(0, np.int32)
        self._gains = device.zeros(vertices, np.int32)
        self._used = 0

    def copy(self) -> "StarPool":
        twin = copy.copy(self)
        twin.spans, twin.members = self._device.clone(self.spans), self._device.clone(self.members)
        return twin

    def make_room(self, vertices: int) -> None:
        """The spans of the further vertices are left for the caller to set."""
        self.spans, self._gains = (
            self._device.clone(self.spans, vertices),
            self._device.zeros(vertices, np.int32),
        )

    def enter(self, elements: Array, first: int, stop: int, vertex_count: int) -> Array:
        """Add the elements from `first` to `stop`, and return the vertices that they have.

        Those vertices' stars also lose the elements that were removed.
        """
        device, gains = self._device, self._gains[:vertex_count]
        device.run(count_gains, stop - first, elements, first, gains)
        moving = touched = select(device, gains)
        old = Stars(elements, self.spans, self.members)
        offsets, room = self._room(moving)
        if self._used + room > len(self.members):
            moving = arange(device, vertex_count)
            offsets, room = self._room(moving)
            self.members, self._used = device.empty(int(room * (1 + self._slack)), np.int32), 0
        device.run(_carry_over, len(moving), moving, old, self.members, self._used, offsets, gains)
        self._used += room
        stars = Stars(elements, self.spans, self.members)
        device.run(_enter, stop - first, stars, first, gains)
        device.run(_sort, len(touched), touched, stars)
        return touched

    def _room(self, vertices: Array) -> tuple[Array, int]:
        room = self._device.empty(len(vertices), np.int64)
        self._device.run(_count_room, len(vertices), vertices, self.spans, self._gains, room)
        return exclusive_scan(self._device, room)

    def forget_from(self, elements: Array, kept: int) -> None:
        """Drop all but the first `kept` elements."""
        self._device.run(_forget, len(self.spans), Stars(elements, self.spans, self.members), kept)
