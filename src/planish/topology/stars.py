"""The elements round each vertex: the only adjacency that is stored.

Each star lists its members in rising order, so that sums over it repeat to the bit. Stars lie in one pool.
When elements are added, the stars that they touch are written afresh at the pool's end.
"""

import copy
from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, exclusive_scan, kernel, select, team_kernel
from planish.compute.primitives import Row, atomic_add, contains, entry, pick, widen
from planish.compute.rows import arange
from planish.compute.sort import sort_run
from planish.compute.teams import team_rank, team_scan, team_size, team_wait
from planish.errors import PlanishError
from planish.memory import Array
from planish.topology.elements import ABSENT, MOST_ELEMENTS, element_of, holds_all, member_of, others, present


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
def clear_star(stars: Stars, vertex: int) -> None:
    stars.spans[vertex] = 0, 0


@device_function
def member_at(stars: Stars, place: int) -> int:
    return widen(stars.members[place])


@device_function
def element_at(stars: Stars, place: int) -> int:
    return element_of(member_at(stars, place))


@device_function
def row_at(stars: Stars, place: int) -> Row:
    return stars.elements[element_at(stars, place)]


@device_function
def others_at(stars: Stars, place: int) -> Row:
    """The vertices of the element at a place, but for the one whose star it is. See `others`."""
    return others(stars.elements, member_at(stars, place))


@device_function
def smallest_star(stars: Stars, vertices: Row) -> range:
    """Places among which are all elements with these vertices. A vertex with thousands stays cheap."""
    best = vertices[0]
    for vertex in vertices[1:]:
        if star_size(stars, vertex) < star_size(stars, best):
            best = vertex
    return star(stars, best)


@device_function
def first_at_edge(stars: Stars, a: int, b: int, fewest: int, most: int) -> int:
    """The first element at an edge that has from `fewest` to `most` corners, or ABSENT."""
    for place in smallest_star(stars, (a, b)):
        row = row_at(stars, place)
        if contains(row, a) & contains(row, b) and fewest <= present(row) <= most:
            return element_at(stars, place)
    return ABSENT


@device_function
def count_at(stars: Stars, vertices: Row, corners: int) -> int:
    """How many elements with so many corners have all of two or three vertices."""
    count = 0
    for place in smallest_star(stars, vertices):
        count += holds_all(row_at(stars, place), vertices) and present(row_at(stars, place)) == corners
    return count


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
        member = member_at(old, place) if place < places.stop else 0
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
            place = star(stars, vertex).stop - atomic_add(gains, vertex, -1)
            stars.members[place] = member_of(first + i, corner)


@kernel
def _sort(i: int, vertices: Table, stars: Stars) -> None:
    first, stop = stars.spans[vertices[i]]
    sort_run(stars.members, first, stop)


class Topology:
    """A table of elements with spare rows, and the stars, which it keeps in step with them.

    Args:
        slack: the spare room of a new pool of members, over what it must hold.
        vertex_room: how many vertices there is room for, if more than `vertex_count`.
    """

    def __init__(
        self, device: Device, elements: Array, vertex_count: int, slack: float, vertex_room: int = 0
    ) -> None:
        self.device, self.vertex_count, self.element_count = device, vertex_count, 0
        self._gains = device.zeros(max(vertex_count, vertex_room), np.int32)
        self.stars = Stars(elements, device.zeros((len(self._gains), 2), np.int64), device.empty(0, np.int32))
        self._slack, self._used = slack, 0

    def copy(self) -> "Topology":
        other = copy.copy(self)
        other.stars = Stars(*map(self.device.clone, self.stars))
        return other

    def extension(self) -> "Topology":
        """A cheap copy that may only gain elements. It takes our spare rows from any earlier extension."""
        other = copy.copy(self)
        other.stars = self.stars._replace(spans=self.device.clone(self.stars.spans))
        return other

    def reserve_elements(self, count: int, growth: float = 1.0) -> None:
        """See that this many more elements fit the table, which grows by `growth` if it must grow."""
        needed, elements = self.element_count + count, self.stars.elements
        if needed > MOST_ELEMENTS:
            raise PlanishError(f"the mesh needs {needed:,} cells and facets; the limit is {MOST_ELEMENTS:,}")
        if needed > len(elements):
            self.stars = self.stars._replace(elements=self.device.clone(elements, int(growth * needed)))

    def reserve_vertices(self, count: int, growth: float) -> None:
        """The same for vertices. Each new one must be given to `clear_star`."""
        if (needed := self.vertex_count + count) > len(self._gains):
            self._gains = self.device.zeros(int(growth * needed), np.int32)
            self.stars = self.stars._replace(spans=self.device.clone(self.stars.spans, len(self._gains)))

    def enter(self, count: int) -> None:
        """Take in the rows written after the last element. Their vertices' stars lose the removed ones."""
        device, gains = self.device, self._gains[: self.vertex_count]
        old, first = self.stars, self.element_count
        device.run(count_gains, count, old.elements, first, gains)
        moving = touched = select(device, gains)
        offsets, room = self._room(moving)
        if self._used + room > len(old.members):
            moving = arange(device, self.vertex_count)
            offsets, room = self._room(moving)
            self.stars = old._replace(members=device.empty(int(room * (1 + self._slack)), np.int32))
            self._used = 0
        device.run(_carry_over, len(moving), moving, old, self.stars.members, self._used, offsets, gains)
        self._used, self.element_count = self._used + room, first + count
        device.run(_enter, count, self.stars, first, gains)
        device.run(_sort, len(touched), touched, self.stars)

    def _room(self, vertices: Array) -> tuple[Array, int]:
        room = self.device.empty(len(vertices), np.int64)
        self.device.run(_count_room, len(vertices), vertices, self.stars.spans, self._gains, room)
        return exclusive_scan(self.device, room)
