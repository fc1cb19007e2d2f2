"""The one operator: remove the elements that have both ends of an edge, and join their hull to an apex.

A split has a new vertex for its apex, and a swap one of the ring's. A collapse is the case where both ends
are the same vertex, and the apex a neighbour. Each removed element that lacks the apex leaves one child for
each end, with the apex in that end's place, which keeps its orientation and its origin.
"""

from typing import NamedTuple

from planish.compute import Table, device_function
from planish.compute.primitives import Row, contains, widen
from planish.topology.elements import ABSENT, element_of
from planish.topology.links import Link
from planish.topology.stars import Stars, smallest_star, star

NEW_VERTEX = -2  # as an apex


class Ledger(NamedTuple):
    """What adaptation notes of each element."""

    shapes: Table
    origins: Table  # its ancestor in the input
    locked: Table  # it must not be removed
    claims: Table  # see `selection`


class Plans(NamedTuple):
    """One row for each vertex that is asked for an operation."""

    vertices: Table
    targets: Table  # the other end of the edge, and the apex
    keys: Table  # 0 for no plan; see `selection`
    points: Table  # where a new vertex would be
    urgent: Table  # one flag for all: some edge is far from unit length, and can be dealt with
    size: int = 0  # the number of rows, where it is needed


@device_function
def search_span(stars: Stars, vertex: int, other: int) -> range:
    """Places of members among whose elements are all those of the edge."""
    return star(stars, smallest_star(stars, (vertex, other)))


@device_function
def in_cavity(stars: Stars, place: int, vertex: int, other: int) -> tuple[int, Row]:
    """The element at a place of the `search_span`, or ABSENT if it lacks an end; and its row."""
    element = element_of(widen(stars.members[place]))
    row = widen(stars.elements[element])
    return element if contains(row, vertex) & contains(row, other) else ABSENT, row


@device_function
def element_at(stars: Stars, link: Link, bit: int) -> int:
    return element_of(widen(stars.members[link.first + bit]))
