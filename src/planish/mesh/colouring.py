"""Colour vertices so that no two of one colour share an element, and can all move at once.

Each vertex takes the first colour that its neighbours of higher rank have left, in a fixed random ranking.
That gives one result whatever the order in which the vertices get their turn.
"""

import numpy as np

from planish.compute import Table, kernel, reduce, shared, sort_by_key
from planish.compute.primitives import peek, widen
from planish.compute.rows import gather
from planish.memory import Array
from planish.mesh.elements import others, shuffled
from planish.mesh.stars import Stars, star
from planish.mesh.working import WorkMesh

UNCOLOURED, PENDING = -1, -2
DONE = -1
ROUNDS_PER_CHECK = 8  # a check makes the host wait for the device
WINDOW = 62  # colours that one word has a bit for


@kernel
def _begin(i: int, vertices: Table, colours: Table, waiting: Table) -> None:
    colours[vertices[i]] = PENDING
    waiting[i] = vertices[i]


@shared
def _first_free(stars: Stars, colours: Table, vertex: int) -> tuple[int, int]:
    """The colour and DONE; or PENDING and the neighbour that is likely to be the last to choose before it."""
    rank, base = shuffled(vertex), 0
    while True:
        taken, blocker, lowest = 0, DONE, 2**31
        for place in star(stars, vertex):
            for other in others(stars.elements, widen(stars.members[place])):
                colour = peek(colours, other) if other >= 0 else UNCOLOURED
                taken |= (1 << (colour - base)) if base <= colour < base + WINDOW else 0
                theirs = shuffled(other)
                later = (colour == PENDING) & (theirs > rank) & (theirs < lowest)
                blocker, lowest = (other if later else blocker), (theirs if later else lowest)
        if blocker != DONE:
            return PENDING, blocker
        for bit in range(WINDOW):
            if not taken >> bit & 1:
                return base + bit, DONE
        base += WINDOW


@kernel
def _choose(i: int, vertices: Table, stars: Stars, colours: Table, waiting: Table) -> None:
    vertex, blocker = widen(vertices[i]), waiting[i]
    if blocker == vertex or (blocker != DONE and peek(colours, blocker) != PENDING):
        colours[vertex], waiting[i] = _first_free(stars, colours, vertex)


@kernel
def _find_starts(i: int, sorted_colours: Table, starts: Table) -> None:
    if i == 0 or sorted_colours[i] != sorted_colours[i - 1]:
        starts[sorted_colours[i]] = i


def colour(work: WorkMesh, vertices: Array) -> tuple[Array, list[Array]]:
    """The colour of each vertex of the mesh, -1 for those not listed; and the vertices of each colour."""
    device, count = work.device, len(vertices)
    colours, waiting = device.full(work.vertex_count, UNCOLOURED, np.int32), device.empty(count, np.int32)
    if not count:
        return colours, []
    device.run(_begin, count, vertices, colours, waiting)
    while reduce(device, waiting, "max") != DONE:
        for _ in range(ROUNDS_PER_CHECK):
            device.run(_choose, count, vertices, work.stars, colours, waiting)
    keys = gather(device, colours, vertices)
    used = int(reduce(device, keys, "max")) + 1
    keys, order = sort_by_key(device, keys, used.bit_length())
    starts = device.empty(used, np.int32)
    device.run(_find_starts, count, keys, starts)
    bounds = [*device.fetch(starts).tolist(), count]
    grouped = gather(device, vertices, order)
    return colours, [grouped[first:stop] for first, stop in zip(bounds, bounds[1:], strict=False)]
