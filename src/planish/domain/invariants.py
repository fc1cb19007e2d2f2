"""What must hold of a working mesh after every pass. It is checked with PLANISH_DEBUG=1."""

import math

import numpy as np

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import atomic_min, pick, widen
from planish.domain.attributes import VERTICES, Attribute
from planish.domain.scoring import cells_below, shapes_of
from planish.domain.working import FIXED, Tables, WorkingMesh
from planish.numerics.vectors import distance
from planish.topology.adjacency import across
from planish.topology.elements import ABSENT, corner_of, is_cell, member_of, others, present
from planish.topology.faults import Faults
from planish.topology.orbits import Periodic, image_of
from planish.topology.orientation import disagree
from planish.topology.stars import Stars, count_at, member_at, row_at, star

BROKEN = (
    "the star of vertex {} is out of order, or lists an element that lacks it",
    "the fixed vertex {} has moved",
    "element {} is missing from the star of one of its vertices",
    "a facet of cell {} has neither a neighbour that agrees with it nor a boundary element",
    "the periodic facet {} has no image",
)
STAR, MOVED, UNLISTED_ELEMENT, OPEN_FACET, NO_IMAGE = range(len(BROKEN))

FIRST_POINTS = Attribute("first points", VERTICES, np.float64, math.nan)


@kernel
def _check_vertex(vertex: int, mesh: Tables, first_points: Table, faults: Table) -> None:
    stars, previous, first = mesh.stars, ABSENT, first_points[vertex]
    for place in star(stars, vertex):
        member, row = member_at(stars, place), row_at(stars, place)
        if member <= previous or row[0] == ABSENT or pick(row, corner_of(member)) != vertex:
            atomic_min(faults, STAR, vertex)
        if mesh.classification[vertex] == FIXED and distance(mesh.points[vertex], first) > 0.0:
            atomic_min(faults, MOVED, vertex)
        previous = member


@device_function
def _has_image(periodic: Periodic, stars: Stars, element: int) -> bool:
    if periodic is None:
        return True
    if periodic.sides[element] == ABSENT:
        return True
    row, side = widen(stars.elements[element]), widen(periodic.sides[element])
    a, b = image_of(periodic, row[0], side), image_of(periodic, row[1], side)
    image = a, b, image_of(periodic, row[-2], side)
    return min(image) >= 0 and count_at(stars, image, len(row) - 1) > 0


@kernel
def _check_element(element: int, mesh: Tables, faults: Table) -> None:
    stars, row = mesh.stars, mesh.stars.elements[element]
    for corner in range(present(row) if row[0] != ABSENT else 0):
        member, listed = member_of(element, corner), False
        for place in star(stars, widen(pick(row, corner))):
            listed |= member_at(stars, place) == member
        if not listed:
            atomic_min(faults, UNLISTED_ELEMENT, element)
        if is_cell(row) and len(row) > len(mesh.points[0]):
            facet, facing = others(stars.elements, member), across(stars, member)
            bounded = facing == ABSENT and count_at(stars, facet, len(row) - 1) > 0
            closed = bounded or (facing != ABSENT and not disagree(stars.elements, member, facing))
            if not closed or count_at(stars, facet, len(row)) > 2:
                atomic_min(faults, OPEN_FACET, element)
    if row[0] != ABSENT and not _has_image(mesh.periodic, stars, element):
        atomic_min(faults, NO_IMAGE, element)


def check_invariants(work: WorkingMesh, after: str) -> None:
    """The first call notes where the vertices are. Once no cell is inverted, none may be again."""
    if FIRST_POINTS not in work.attributes:
        work.add(FIRST_POINTS, work.points[: work.vertex_count])
    faults = Faults(work.device, len(BROKEN))
    work.device.run(_check_vertex, work.vertex_count, work.tables, work[FIRST_POINTS], faults.table)
    work.device.run(_check_element, work.element_count, work.tables, faults.table)
    for message, number in zip(BROKEN, faults.first(), strict=True):
        assert number is None, f"after {after}, {message.format(number)}"
    inverted = cells_below(work, shapes_of(work, None), 0.0)
    if work.untangled:
        assert not len(inverted), f"after {after}, cell {work.device.fetch(inverted)[0]} is inverted"
    work.untangled = not len(inverted)
