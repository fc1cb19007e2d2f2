"""Fetch what the next vertices of a list will need while this one is worked on.

A visit follows pointers from the list to a span, members, elements and points. Each step is taken one visit
earlier than the next, so that none waits for memory. On a GPU this compiles to nothing.
"""

from planish.compute import Table, device_function
from planish.compute.primitives import prefetch, widen
from planish.domain.working import Tables
from planish.topology.stars import element_at, row_at, star

MEMBERS_PER_LINE = 16


@device_function
def look_ahead(mesh: Tables, vertices: Table, i: int, count: int) -> None:
    stars = mesh.stars
    prefetch(stars.spans, vertices[min(i + 4, count - 1)])
    first = star(stars, widen(vertices[min(i + 3, count - 1)])).start
    for line in range(3):
        prefetch(stars.members, first + line * MEMBERS_PER_LINE)
    for place in star(stars, widen(vertices[min(i + 2, count - 1)])):
        prefetch(stars.elements, element_at(stars, place))
    for place in star(stars, widen(vertices[min(i + 1, count - 1)])):
        for vertex in row_at(stars, place):
            prefetch(mesh.points, vertex)
            prefetch(mesh.metric, vertex)
            prefetch(mesh.isotropic, vertex)
