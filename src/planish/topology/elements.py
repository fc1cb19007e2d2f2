"""Rows of the element table, which holds the cells and, in the same width, the boundary elements.

Those are facets of the boundary and of interfaces, listed facets, and ridges. Their rows end in one ABSENT or
two, so an operation that substitutes vertices in all the elements of a cavity keeps them in step for free.
Every cell is positively oriented. A *member* is one corner of one element: `4 * element + corner`.
"""

import numpy as np

from planish.compute import Table, device_function
from planish.compute.primitives import Row, contains, entry, widen

ABSENT = -1  # also in the first place of a removed element's row
MOST_ELEMENTS = 2**29 - 1  # members are int32

_MIX = np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)


@device_function
def member_of(element: int, corner: int) -> int:
    return 4 * element + corner


@device_function
def element_of(member: int) -> int:
    return member >> 2


@device_function
def corner_of(member: int) -> int:
    return member & 3


@device_function
def corner_at(row: Row, vertex: int) -> int:
    """The corner of a triangle or line that a vertex is at."""
    return (row[1] == vertex) + 2 * (row[2] == vertex)


@device_function
def wing_of(row: Row, a: int, b: int) -> int:
    """The vertex of a triangle that is not on its side ab; or of a line that is not its end a, which is b."""
    return row[0] + row[1] + (row[2] - b if a != b else 0) - a


@device_function
def _others(example: Row, elements: Table, member: int) -> Row:
    element, corner = member >> 2, member & 3
    if len(example) == 3:
        following, last = (9 >> 2 * corner) & 3, (18 >> 2 * corner) & 3
        return entry(elements, element, following), entry(elements, element, last)
    a, b = entry(elements, element, corner ^ 1), entry(elements, element, corner ^ 2)
    return a, b, entry(elements, element, corner ^ 3)


@device_function
def others(elements: Table, member: int) -> Row:
    """The element's other vertices, in an order that keeps its orientation when the member's comes first."""
    return _others(elements[0], elements, member)


@device_function
def other_member(elements: Table, member: int, position: int) -> int:
    """The member that has this position among the `others`."""
    if len(elements[0]) == 3:
        return member_of(element_of(member), (corner_of(member) + 1 + position) % 3)
    return member ^ (position + 1)


@device_function
def is_cell(vertices: Row) -> bool:
    """Whether a row, or the `others` of a member, has no vertex absent."""
    return (vertices[0] | vertices[1] | vertices[-2] | vertices[-1]) >= 0


@device_function
def present(vertices: Row) -> int:
    """How many are not absent. For the `others` of a member, that is the element's dimension."""
    count = 0
    for vertex in vertices:
        count += vertex >= 0
    return count


@device_function
def facet_ends(rest: Row) -> tuple[int, int]:
    """The two `others` of a boundary triangle, or twice the one of a line."""
    first = rest[0] if rest[0] >= 0 else (rest[1] if rest[1] >= 0 else rest[-1])
    return first, rest[-1] if rest[-1] >= 0 else (rest[1] if rest[1] >= 0 else rest[0])


@device_function
def holds_all(row: Row, vertices: Row) -> bool:
    """Whether an element has each of two or three vertices."""
    return contains(row, vertices[0]) & contains(row, vertices[1]) & contains(row, vertices[-1])


@device_function
def flipped(row: Row) -> Row:
    return (row[1], row[0]) + row[2:]  # noqa: RUF005


@device_function
def odd(row: Row) -> int:
    """1 if an odd number of exchanges sorts the row, else 0."""
    inversions = 0
    for i in range(len(row)):
        for j in range(i):
            inversions += row[j] > row[i]
    return inversions & 1


@device_function
def padded(example: Row, a: int, b: int, c: int) -> Row:
    """A boundary element in a table with rows like `example`. One of triangles has no place for `c`."""
    if len(example) == 3:
        return widen((a, b, ABSENT))
    return widen((a, b, c, ABSENT))


@device_function
def scramble(number: int) -> np.uint64:
    """64 bits that look random, and differ for different numbers."""
    bits = (np.uint64(number) + _MIX) * _MIX
    bits = (bits ^ (bits >> _HALF)) * _MIX
    return bits ^ (bits >> _HALF)


@device_function
def shuffled(number: int) -> int:
    """A fixed random order of the numbers below 2³¹, for breaking ties."""
    bits = (number * 0x2C1B3C6D) & 0x7FFFFFFF
    bits = ((bits ^ (bits >> 15)) * 0x297A2D39) & 0x7FFFFFFF
    return bits ^ (bits >> 15)


@device_function
def rank_of(row: Row) -> int:
    return present(row) - 1
