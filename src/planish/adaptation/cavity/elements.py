"""The one operator: remove the elements that have both ends of an edge, and join their hull to an apex.

A split has a new vertex for its apex, and a swap one of the ring's. A collapse is the case where both ends
are the same vertex, and the apex a neighbour. Each removed element that lacks the apex leaves one child for
each end, with the apex in that end's place, which keeps its orientation and its tags.
"""

from typing import Any, NamedTuple

import numpy as np

from planish.compute import Table, device_function
from planish.compute.primitives import Row, contains, lowest_bit, pick, widen
from planish.domain.attributes import COMPUTED, ELEMENTS, VERTICES, Attribute
from planish.topology.colouring import UNCOLOURED
from planish.topology.elements import ABSENT, is_cell, member_of
from planish.topology.stars import Stars, element_at

NEW_VERTEX = -2  # as an apex
REMOVED = -2  # as an origin

SHAPES = Attribute("shape", ELEMENTS, np.float64, COMPUTED)
ORIGINS = Attribute("origin", VERTICES, np.int32, ABSENT)  # the vertex's number in the input, or REMOVED
COLOURS = Attribute("colour", VERTICES, np.int32, UNCOLOURED)


class Context(NamedTuple):
    """What the operators read beside the mesh."""

    shapes: Table
    constraints: Table
    checked: Table  # see `propose_swap`
    geometry: Any  # a `Geometry`, or None


class Candidates(NamedTuple):
    """One row for each vertex that is asked for an operation."""

    vertices: Table
    targets: Table  # the other end of the edge, and the apex
    keys: Table  # 0 for no operation; see `selection`
    points: Table  # where a new vertex would be
    urgent: Table  # one flag for all: some edge is far from unit length, and can be dealt with
    size: int = 0  # how many vertices were asked; periodic images come after those


@device_function
def in_cavity(stars: Stars, place: int, vertex: int, other: int) -> tuple[int, Row]:
    """The element at a place of the `smallest_star`, or ABSENT if it lacks an end; and its row."""
    element = element_at(stars, place)
    row = widen(stars.elements[element])
    return element if contains(row, vertex) & contains(row, other) else ABSENT, row


@device_function
def replaced_corners(stars: Stars, place: int, vertex: int, other: int) -> range:
    """The two members of a cell at an edge, each of which leaves a child when the edge is split.

    There are none if the element at this place of the `smallest_star` is not such a cell.
    """
    element, row = in_cavity(stars, place, vertex, other)
    if element == ABSENT or not is_cell(row):
        return range(0, 0, 1)
    ends = 0
    for corner in range(len(row)):
        ends |= ((pick(row, corner) == vertex) | (pick(row, corner) == other)) << corner
    first, second = lowest_bit(ends), lowest_bit(ends & (ends - 1))
    return range(member_of(element, first), member_of(element, second) + 1, second - first)
