"""Ridges and corners: where walls meet, end, change their tag or bend. They set each vertex's freedom."""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Table, kernel, shared
from planish.compute.primitives import Row, add_scaled, contains, dot, entry, filled, sub, widen
from planish.geometry.vectors import EPSILON, distance, norm, perpendicular, unit
from planish.memory import Array
from planish.mesh.elements import ABSENT, element_of, others, padded, present, wall_ends
from planish.mesh.facets import places_for
from planish.mesh.stars import Stars, smallest_star, star, star_size
from planish.mesh.working import ON_FACE, ON_LINE, PINNED, WorkMesh

# Walls that bend by less than this many radians, plus what rounding their coordinates explains, are flat.
FLAT_BEND = 1e-11
ROUNDING = 32 * EPSILON
UNLISTED = -(2**62)


class Walls(NamedTuple):
    """Which walls belong together. Elements from `first` on are walls, and the first `listed` have kinds."""

    first: int
    listed: int
    kinds: Table


@shared
def kind_of(walls: Walls, element: int) -> int:
    return walls.kinds[element - walls.first] if element < walls.first + walls.listed else UNLISTED


@shared
def direction_and_doubt(point: Row, a: Row, b: Row, along: bool) -> tuple[Row, float]:
    """The unit normal of the wall with spokes a and b, or a's direction; and how far rounding may turn it."""
    vector = a if along else perpendicular(a, b)
    reach = max(norm(a), norm(b))
    width = norm(vector) / (1.0 if along or len(a) == 2 else reach)
    return unit(vector), FLAT_BEND + ROUNDING * (norm(point) + reach) / width if width > 0.0 else -math.inf


@shared
def bends(first: tuple[Row, float], second: tuple[Row, float], limit: float) -> bool:
    """Whether two results of `direction_and_doubt` are further apart than the chord `limit`."""
    return not distance(first[0], second[0]) <= limit + min(first[1] + second[1], 1e-3)


@shared
def _starts_ridge(points: Table, stars: Stars, walls: Walls, facet: int, corner: int, limit: float) -> bool:
    """Whether a facet's edge opposite `corner` is an unlisted ridge, and this the lowest facet at it."""
    a, b = wall_ends(others(stars.elements, 4 * facet + corner))
    partners, partner, wing = 0, ABSENT, ABSENT
    for place in star(stars, smallest_star(stars, (a, b))):
        element = element_of(widen(stars.members[place]))
        row = stars.elements[element]
        if element >= walls.first and element != facet and contains(row, a) and contains(row, b):
            if element < facet or row[2] == ABSENT:
                return False
            partners, partner, wing = partners + 1, element, row[0] + row[1] + row[2] - a - b
    if partners != 1 or kind_of(walls, facet) != kind_of(walls, partner):
        return True
    start = points[a]
    edge, own = sub(points[b], start), sub(points[entry(stars.elements, facet, corner)], start)
    near = direction_and_doubt(start, edge, own, False)
    return bends(near, direction_and_doubt(start, sub(points[wing], start), edge, False), limit)


@kernel
def _mark_ridges(i: int, points: Table, stars: Stars, walls: Walls, limit: float, sides: Table) -> None:
    found = 0
    for corner in range(present(stars.elements[walls.first + i]) // 3 * 3):
        found |= _starts_ridge(points, stars, walls, walls.first + i, corner, limit) << corner
    sides[i] = found


@kernel
def _write_ridges(
    i: int, owners: Table, sides: Table, offsets: Table, elements: Table, walls: int, first: int
) -> None:
    place = first + offsets[i]
    for corner in range(3):
        if sides[owners[i]] >> corner & 1:
            a, b = wall_ends(others(elements, 4 * (walls + owners[i]) + corner))
            elements[place] = padded(elements[0], a, b, ABSENT)
            place += 1


@shared
def guide(points: Table, stars: Stars, vertex: int, freedom: int) -> Row:
    """The unit tangent of the line that a vertex is on, or the unit normal of its face.

    A step along the one or across the other keeps the size of every material.
    """
    point = points[vertex]
    total = filled(point, 0.0)
    for place in star(stars, vertex):
        rest = others(stars.elements, widen(stars.members[place]))
        if present(rest) == freedom:
            a, b = wall_ends(rest)
            part = sub(points[a], point)
            if freedom == ON_FACE:
                part = perpendicular(part, sub(points[b], point))
            total = add_scaled(total, part, math.copysign(1.0, dot(total, part)))
    return unit(total)


@shared
def _freedom(points: Table, stars: Stars, walls: Walls, vertex: int, limit: float) -> int:
    point = points[vertex]
    lines, kind, straight = 0, UNLISTED, True
    heading = filled(point, 0.0), 0.0
    for place in star(stars, vertex):
        member = widen(stars.members[place])
        rest = others(stars.elements, member)
        if present(rest) == 1:
            spoke = sub(points[wall_ends(rest)[0]], point)
            spoke = spoke if lines == 0 else sub(filled(point, 0.0), spoke)
            onward = direction_and_doubt(point, spoke, spoke, True)
            if lines == 1:
                straight = kind == kind_of(walls, element_of(member)) and not bends(heading, onward, limit)
            lines, kind, heading = lines + 1, kind_of(walls, element_of(member)), onward
    if lines != 0 and not (lines == 2 and straight):
        return PINNED
    # The tip of a cone is pinned too, and so is a point where a line or another sheet only touches a wall.
    freedom = ON_LINE if lines else ON_FACE
    allowed = guide(points, stars, vertex, freedom)
    for place in star(stars, vertex):
        rest = others(stars.elements, widen(stars.members[place]))
        if len(rest) == 3 and present(rest) == 2:
            a, b = wall_ends(rest)
            normal, doubt = direction_and_doubt(point, sub(points[a], point), sub(points[b], point), False)
            lean = dot(normal, allowed)
            misfit = abs(lean) if lines else norm(add_scaled(normal, allowed, -lean))
            if not misfit <= limit + min(4.0 * (doubt + heading[1]), 1e-3):
                return PINNED
    return freedom


@kernel
def _classify(
    vertex: int,
    points: Table,
    stars: Stars,
    walls: Walls,
    limit: float,
    held: Table,
    hold_walls: int,
    freedom: Table,
) -> None:
    if (
        held[vertex]
        or star_size(stars, vertex) == 0
        or element_of(widen(stars.members[stars.spans[vertex][0]])) >= walls.first
    ):
        freedom[vertex] = PINNED
    elif element_of(widen(stars.members[stars.spans[vertex][1] - 1])) < walls.first:
        freedom[vertex] = len(stars.elements[0]) - 1
    else:
        freedom[vertex] = PINNED if hold_walls else _freedom(points, stars, walls, vertex, limit)


def find_features(work: WorkMesh, walls: Walls, angle: float, held: Array, hold_walls: bool) -> None:
    """Add the ridges and set the freedoms. Walls that bend by more than `angle` degrees have a crease."""
    device, limit = work.device, 2 * math.sin(math.radians(angle) / 2)
    if work.dimension == 3:
        sides = device.empty(work.element_count - walls.first, np.uint8)
        device.run(_mark_ridges, len(sides), work.points, work.stars, walls, limit, sides)
        owners, offsets, total = places_for(work, sides)
        device.run(
            _write_ridges, len(owners), owners, sides, offsets, work.elements, walls.first, work.element_count
        )
        work.enter(total)
    device.run(
        _classify, work.vertex_count, work.points, work.stars, walls, limit, held, hold_walls, work.freedom
    )
