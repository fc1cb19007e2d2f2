"""Facet adjacency: how the elements of the geometry meet.

Those are the elements of fewer dimensions than space: boundary elements, and the cells of a surface mesh.
Their triangles meet at edges, and their lines at vertices.
"""

import math
from typing import Any, NamedTuple

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add, add_scaled, contains, dot, entry, set_entry, sub, take, widen
from planish.numerics.simplex import determinant, spokes_to
from planish.numerics.vectors import EPSILON, distance, norm, unit
from planish.topology.elements import ABSENT, facet_ends, is_cell, member_of, others, rank_of, wing_of
from planish.topology.location import Background
from planish.topology.stars import Stars, element_at, others_at, smallest_star, star

# How an element goes on across one of its sides.
SHARP = 0  # it does not: there is a crease, an end, a junction or a change of tag
FIRST_SHARP = 1  # the same, for the lowest triangle at an edge that has no line yet
LEVEL = 2  # in the same plane or line, but for rounding
ROUNDED = 3  # level but for rounding to single precision, as in an STL file
SLIGHT = 4
BENT = 5

LEVEL_BEND = 1e-11  # radians
DOUBLE_ROUNDING, SINGLE_ROUNDING = 32 * EPSILON, 2.0**-22
MOST_DOUBT = 1e-3
SLIGHT_BEND = math.radians(0.5)
UNLISTED = -(2**62)


class Labels(NamedTuple):
    """The elements from `first` on. Those with equal `kinds` belong together; the first `listed` have one."""

    first: int
    listed: int
    kinds: Table
    entities: Table  # for each element, the CAD face or curve that the file has it on, or 0


class FacetAdjacency(NamedTuple):
    """One row for each element of the geometry, and in it one entry for the side opposite each corner."""

    first: int
    partners: Table  # the element across the side, counted from `first`; ABSENT where it is sharp
    kinds: Table


@device_function
def kind_of(labels: Labels, element: int) -> int:
    return labels.kinds[element - labels.first] if element < labels.first + labels.listed else UNLISTED


@device_function
def cut_side(adjacency: FacetAdjacency, i: int, corner: int) -> None:
    """Make a side sharp. The element across it must do the same."""
    set_entry(adjacency.kinds, i, corner, FIRST_SHARP if i < entry(adjacency.partners, i, corner) else SHARP)
    set_entry(adjacency.partners, i, corner, ABSENT)


@device_function
def _meeting(stars: Stars, element: int, a: int, b: int) -> tuple[int, int, int, bool]:
    """Who else of the element's rank is at its side ab: how many, one of them, and that one's far vertex.

    The last result says whether the element is the lowest there, and no line lies along the side.
    """
    rank = rank_of(stars.elements[element])
    count, partner, wing, first = 0, ABSENT, ABSENT, True
    for place in smallest_star(stars, (a, b)):
        other = element_at(stars, place)
        row = stars.elements[other]
        if other != element and contains(row, a) and contains(row, b) and rank_of(row) <= rank:
            count, partner = count + 1 + (rank_of(row) < rank), other
            wing = wing_of(widen(row), a, b)
            first &= rank_of(row) == rank and element < other
    return count, partner, wing, first


@device_function
def _away(
    points: Table, stars: Stars, element: int, a: int, b: int, wing: int, thin: float
) -> tuple[Row, float]:
    """The way from the side ab to the far vertex, square to the side; and how much that magnifies rounding.

    A triangle without area has no direction of its own. Across its longest edge the way is zero, and across
    the others it is that of the neighbour at the longest, so that a crease that runs through it is seen once.
    """
    start, side = points[a], sub(points[b], points[a])
    for borrowed in range(2):
        spoke = sub(points[wing], start)
        along = dot(spoke, side) / dot(side, side) if dot(side, side) > 0.0 else 0.0
        way = add_scaled(spoke, side, -along)
        if borrowed or norm(way) > thin * max(norm(spoke), norm(side)):
            return way, 1.0 + abs(along)
        count, _, wing, _ = _meeting(stars, element, a if along > 1.0 else b, wing)
        if 0.0 <= along <= 1.0 or count != 1:
            break
    return sub(start, start), 1.0


@device_function
def _kind_of_bend(own: tuple[Row, float], theirs: tuple[Row, float], magnitude: float, limit: float) -> int:
    near, far = norm(own[0]), norm(theirs[0])
    if near == 0.0 or far == 0.0:
        return ROUNDED if limit > 0.0 else SHARP
    bend = norm(add(unit(own[0]), unit(theirs[0])))
    doubt = (magnitude + near + far) * (own[1] / near + theirs[1] / far)
    if bend <= LEVEL_BEND + min(DOUBLE_ROUNDING * doubt, MOST_DOUBT):
        return LEVEL
    if bend > limit:
        return SHARP
    if bend <= SLIGHT_BEND:
        return ROUNDED if bend <= min(SINGLE_ROUNDING * doubt, MOST_DOUBT) else SLIGHT
    return BENT


@device_function
def _is_folded(points: Table, stars: Stars, vertex: int, own: Row, theirs: Row) -> bool:
    """Whether a flat face doubles back because the mesh is tangled there, and not at a knife edge."""
    if len(stars.elements[0]) > len(own) and distance(unit(own), unit(theirs)) <= 100.0 * LEVEL_BEND:
        for place in star(stars, vertex):
            rest = others_at(stars, place)
            if is_cell(rest) and determinant(spokes_to(points[vertex], take(points, rest))) < 0.0:
                return True
    return False


@kernel
def find_adjacency(i: int, mesh: Background, labels: Labels, rank: int, limits: Row, found: Any) -> None:
    """`limits` are the chords of the sharpest smooth bend, elsewhere and within an entity; and the height
    over the length of a triangle without area."""
    (points, stars), (adjacency, bent), element = mesh, found, labels.first + i
    if rank_of(stars.elements[element]) != rank:
        return
    adjacency.partners[i], adjacency.kinds[i] = (ABSENT, ABSENT, ABSENT), (SHARP, SHARP, SHARP)
    for corner in range(rank + 1):
        a, b = facet_ends(others(stars.elements, member_of(element, corner)))
        count, partner, wing, first = _meeting(stars, element, a, b)
        kind = SHARP
        entity, rival = labels.entities[i], labels.entities[partner - labels.first if count == 1 else i]
        told = entity != 0 and rival != 0
        if (
            count == 1
            and kind_of(labels, element) == kind_of(labels, partner)
            and not (told and entity != rival)
        ):
            own = _away(points, stars, element, a, b, entry(stars.elements, element, corner), limits[2])
            theirs = _away(points, stars, partner, a, b, wing, limits[2])
            kind = _kind_of_bend(
                own, theirs, max(norm(points[a]), norm(points[b])), limits[1] if told else limits[0]
            )
            if kind == SHARP and _is_folded(points, stars, a, own[0], theirs[0]):
                kind = LEVEL
        if kind != SHARP:
            set_entry(adjacency.partners, i, corner, partner - labels.first)
        if kind > LEVEL:
            bent[0] = 1
        set_entry(adjacency.kinds, i, corner, FIRST_SHARP if kind == SHARP and first else kind)
