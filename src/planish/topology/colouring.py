"""Colour vertices so that no two of one colour share an element, and can all move at once.

Each vertex takes the first colour that its neighbours of higher rank have left, in a fixed random ranking.
That gives one result whatever the order in which the vertices get their turn. A periodic orbit
counts as one vertex, whose colour is kept at its leader.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from planish.compute import Device, Table, device_function, kernel, reduce, select, sort_by_key, team_kernel
from planish.compute.primitives import lowest_bit, peek, widen
from planish.compute.rows import gather, scatter
from planish.compute.teams import own_part, team_max, team_min, team_or
from planish.memory import Array
from planish.topology.elements import ABSENT, shuffled
from planish.topology.orbits import Periodic, leader_of, leaders_of, vertex_orbit
from planish.topology.stars import Stars, Topology, others_at, star

UNCOLOURED, PENDING = -1, -2
DONE = -1
FIRST_ROUNDS = 4  # before a check, which makes the host wait for the device; then half as many again
PATIENCE = 300  # looks at other vertices, where all have their turn at once and one round can do
WINDOW = 62  # colours that one word has a bit for


@kernel
def _begin(i: int, vertices: Table, stars: Stars, colours: Table, waiting: Table, progress: Table) -> None:
    colours[vertices[i]] = PENDING
    waiting[i] = vertices[i]
    progress[i] = star(stars, widen(vertices[i])).start, 0, 0


@device_function
def _read_on(
    periodic: Periodic, stars: Stars, colours: Table, vertex: int, places: range, base: int
) -> tuple[int, int, int]:
    """The first place with a neighbour that must choose first, that one or DONE, and the colours seen."""
    stuck, blocker, taken = places.stop, DONE, 0
    for place in own_part(places):
        for neighbour in others_at(stars, place):
            other = leader_of(periodic, neighbour) if neighbour >= 0 else ABSENT
            colour = peek(colours, other) if other >= 0 else UNCOLOURED
            if (colour == PENDING) & (shuffled(other) > shuffled(vertex)):
                stuck, blocker = place, other
            taken |= ((colour >= base) & (colour < base + WINDOW)) << ((colour - base) & 63)
        if blocker != DONE:
            break
    first = team_min(stuck)
    return first, team_max(blocker if stuck == first else DONE), team_or(taken)


@device_function
def _read_images(periodic: Periodic, stars: Stars, colours: Table, vertex: int, base: int) -> tuple[int, int]:
    blocker, taken = widen(DONE), 0
    if periodic is not None:
        orbit = vertex_orbit(periodic, stars, vertex)
        for image in range(1, orbit.size):
            places = star(stars, orbit.ends[image][0])
            _, found, seen = _read_on(periodic, stars, colours, vertex, places, base)
            blocker, taken = max(blocker, found), taken | seen
    return blocker, taken


@team_kernel
def _choose(
    i: int, vertices: Table, periodic: Periodic, stars: Stars, colours: Table, state: Any, looks: int
) -> None:
    """Read on through the star, until its end or a neighbour that has not chosen after so many `looks`."""
    waiting, progress = state
    vertex, blocker = widen(vertices[i]), widen(waiting[i])
    if blocker == DONE:
        return
    places = star(stars, vertex)
    resume, taken, base = progress[i]
    while looks:
        if blocker != vertex and team_or(peek(colours, blocker) == PENDING):
            looks -= 1
            continue
        resume, blocker, seen = _read_on(periodic, stars, colours, vertex, range(resume, places.stop), base)
        beyond = widen(0)
        if blocker == DONE:
            blocker, beyond = _read_images(periodic, stars, colours, vertex, base)
        taken |= seen | beyond
        if blocker == DONE:
            bit = lowest_bit(~taken)
            if bit < WINDOW:
                colours[vertex], waiting[i] = base + bit, DONE
                return
            resume, taken, base, blocker = places.start, 0, base + WINDOW, vertex
    waiting[i], progress[i] = blocker, (resume, taken, base)


def colour(topology: Topology, periodic: Periodic | None, vertices: Array, colours: Array) -> None:
    """Give these vertices colours that differ from those of all their neighbours."""
    device = topology.device
    if periodic and len(vertices):
        flags = device.zeros(topology.vertex_count, np.uint8)
        leaders = leaders_of(device, periodic, vertices)
        scatter(device, device.full(len(vertices), 1, np.uint8), leaders, flags)
        vertices = select(device, flags)
    count = len(vertices)
    waiting, progress = device.empty(count, np.int32), device.empty((count, 3), np.int64)
    device.run(_begin, count, vertices, topology.stars, colours, waiting, progress)
    rounds, looks = (1, PATIENCE) if count <= device.side_by_side else (FIRST_ROUNDS, 1)
    while count:
        for _ in range(rounds):
            state = waiting, progress
            device.run(_choose, count, vertices, periodic, topology.stars, colours, state, looks)
        if reduce(device, waiting, "max") == DONE:
            break
        rounds += (rounds + 1) // 2


@kernel
def _find_starts(i: int, sorted_colours: Table, starts: Table) -> None:
    if i == 0 or sorted_colours[i] != sorted_colours[i - 1]:
        starts[sorted_colours[i]] = i


def group_by_colour(
    device: Device, periodic: Periodic | None, vertices: Array, colours: Array
) -> list[Array]:
    """The vertices of each colour that any of them has, in order."""
    if not (count := len(vertices)):
        return []
    keys = gather(device, colours, leaders_of(device, periodic, vertices))
    used = int(reduce(device, keys, "max")) + 1
    keys, order = sort_by_key(device, keys, used.bit_length())
    starts = device.full(used, -1, np.int32)
    device.run(_find_starts, count, keys, starts)
    bounds = [start for start in device.fetch(starts).tolist() if start >= 0]
    grouped = gather(device, vertices, order)
    return [grouped[first:stop] for first, stop in pairwise([*bounds, count])]


def colour_all(topology: Topology, periodic: Periodic | None, movable: Array) -> tuple[Array, list[Array]]:
    """The colour of each vertex, UNCOLOURED unless it is flagged; and the vertices of each colour."""
    vertices = select(topology.device, movable)
    colours = topology.device.full(topology.vertex_count, UNCOLOURED, np.int32)
    colour(topology, periodic, vertices, colours)
    if periodic:
        own = gather(topology.device, colours, leaders_of(topology.device, periodic, vertices))
        scatter(topology.device, own, vertices, colours)
    return colours, group_by_colour(topology.device, periodic, vertices, colours)
