"""Ridges and corners: where walls meet, end, change their tag or bend. They set each vertex's freedom."""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add_scaled, dot, entry, filled, sub, widen
from planish.domain.working import ON_FACE, ON_LINE, PINNED, WorkMesh
from planish.geometry.adjacency import FIRST_SHARP, MOST_DOUBT, Joints, Walls, join, rank_of
from planish.geometry.flats import cut_round_flats
from planish.memory import Array
from planish.numerics.vectors import exact_unit, norm, perpendicular
from planish.topology.elements import ABSENT, element_of, is_cell, others, padded, present, wall_ends
from planish.topology.facets import places_for
from planish.topology.stars import Stars, star, star_size

DEFAULT_ANGLE = 40.0
WITHOUT_AREA = 1e-5  # the height over the length of a triangle of a surface whose normal means nothing


class Features(NamedTuple):
    joints: Joints
    flat: Array  # for each element of the skin: whether it is part of a flat beside something bent
    bent: bool  # whether any joint is neither sharp nor level
    angle: float


@kernel
def _mark_ridges(i: int, joints: Joints, sides: Table) -> None:
    a, b, c = joints.kinds[i]
    sides[i] = (a == FIRST_SHARP) | (b == FIRST_SHARP) << 1 | (c == FIRST_SHARP) << 2


@kernel
def _write_ridges(
    i: int, owners: Table, sides: Table, offsets: Table, elements: Table, skin: int, first: int
) -> None:
    place = first + offsets[i]
    for corner in range(3):
        if sides[owners[i]] >> corner & 1:
            a, b = wall_ends(others(elements, 4 * (skin + owners[i]) + corner))
            elements[place] = padded(elements[0], a, b, ABSENT)
            place += 1


def _add_ridges(work: WorkMesh, joints: Joints) -> None:
    sides = work.device.empty(len(joints.kinds), np.uint8)
    work.device.run(_mark_ridges, len(sides), joints, sides)
    owners, offsets, total = places_for(work, sides)
    work.device.run(
        _write_ridges, len(owners), owners, sides, offsets, work.elements, joints.first, work.element_count
    )
    work.enter(total)


@device_function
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
    return exact_unit(total)


@device_function
def _freedom(points: Table, stars: Stars, joints: Joints, vertex: int, limit: float) -> int:
    point, freedom = points[vertex], ON_FACE
    for place in star(stars, vertex):
        member = widen(stars.members[place])
        if rank_of(stars.elements[element_of(member)]) == 1:
            if entry(joints.partners, element_of(member) - joints.first, 1 - (member & 3)) == ABSENT:
                return PINNED
            freedom = ON_LINE
    # The tip of a cone is pinned too, and so is a point where a line or another sheet only touches a wall.
    allowed = guide(points, stars, vertex, freedom)
    for place in star(stars, vertex) if len(point) == 3 else range(0):
        rest = others(stars.elements, widen(stars.members[place]))
        if present(rest) == 2:
            a, b = wall_ends(rest)
            near, far = sub(points[a], point), sub(points[b], point)
            normal = perpendicular(near, far)
            lean = dot(normal, allowed)
            misfit = abs(lean) if freedom == ON_LINE else norm(add_scaled(normal, allowed, -lean))
            if misfit > max(limit, MOST_DOUBT) * norm(normal) + WITHOUT_AREA * norm(near) * norm(far) * (
                limit > 0.0
            ):
                return PINNED
    return freedom


@kernel
def _classify(
    vertex: int,
    points: Table,
    stars: Stars,
    joints: Joints,
    limit: float,
    held: Table,
    least: int,
    freedom: Table,
) -> None:
    """A vertex with less freedom than `least` is pinned."""
    first, stop = stars.spans[vertex]
    found = PINNED
    if (
        not held[vertex]
        and star_size(stars, vertex)
        and is_cell(stars.elements[element_of(widen(stars.members[first]))])
    ):
        inside = element_of(widen(stars.members[stop - 1])) < joints.first
        found = len(stars.elements[0]) - 1 if inside else _freedom(points, stars, joints, vertex, limit)
    freedom[vertex] = found if found >= least else PINNED


def find_features(work: WorkMesh, skin: Walls, angle: float, held: Array, hold_walls: bool) -> Features:
    """Add the ridges and set the freedoms. A bend of more than `angle` degrees is a crease."""
    device, limit = work.device, 2 * math.sin(math.radians(angle) / 2)
    limits = limit, WITHOUT_AREA if work.is_surface else 0.0
    tables = device.empty((0, 3), np.int32), device.empty((0, 3), np.uint8), device.empty(0, np.uint8)
    any_bent = False
    for rank in range(work.points.shape[1] - 1, 0, -1):
        count, earlier = work.element_count - skin.first, tables
        tables = (
            device.full((count, 3), ABSENT, np.int32),
            device.zeros((count, 3), np.uint8),
            device.zeros(count, np.uint8),
        )
        for old, new in zip(earlier, tables, strict=True):
            device.copy(old, new[: len(old)])
        joints, bent = Joints(skin.first, *tables[:2]), device.zeros(1, np.uint8)
        device.run(join, count, work.points, work.stars, skin, rank, limits, joints, bent)
        if device.fetch(bent)[0]:
            any_bent = True
            cut_round_flats(work, rank, joints, tables[2])
        if rank == 2:
            _add_ridges(work, joints)
    least = work.dimension if hold_walls else 0
    device.run(
        _classify, work.vertex_count, work.points, work.stars, joints, limit, held, least, work.freedom
    )
    return Features(joints, tables[2], any_bent, angle)
