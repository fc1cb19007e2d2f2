"""A vertex or an edge of a periodic boundary with all its images, which change together or not at all.

Functions whose first argument is `periodic` compile to nothing where that is None.
"""

from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, kernel
from planish.compute.kernel import returns_scratch
from planish.compute.primitives import Row, add, scratch, widen
from planish.memory import Array
from planish.numerics.ellipsoids import combine
from planish.numerics.frames import apply_matrix
from planish.topology.elements import ABSENT, holds_all
from planish.topology.stars import Stars, element_at, row_at, smallest_star

MOST_IMAGES = 8  # as the corner of a box has


class Periodic(NamedTuple):
    motions: int
    rotations: Table  # of each motion, and last the identity
    sides: Table  # for each element, the motion that carries it onto a facet, or ABSENT
    images: Table  # for each vertex, one for each motion, or ABSENT; flat
    leaders: Table  # for each vertex on a periodic facet, the one that stands for its orbit; else ABSENT


class Orbit(NamedTuple):
    """Row 0 of its tables is the original."""

    size: int
    ends: Table  # the two ends and the apex
    rotations: Table  # from the original
    complete: bool  # every image exists
    overlaps: int  # a bit for each image whose cavity shares an element with an earlier one's


@device_function
def is_periodic(periodic: Periodic, vertex: int) -> bool:
    if periodic is None:
        return False
    return periodic.leaders[vertex] != ABSENT


@device_function
def leader_of(periodic: Periodic, vertex: int) -> int:
    if periodic is None:
        return widen(vertex)
    return widen(periodic.leaders[vertex] if is_periodic(periodic, vertex) else vertex)


@device_function
def image_of(periodic: Periodic, vertex: int, motion: int) -> int:
    """A negative number stands for no vertex, and is its own image."""
    return widen(periodic.images[vertex * periodic.motions + motion] if vertex >= 0 else vertex)


@device_function
def _composed(later: Row, earlier: Row) -> Row:
    if len(later) == 2:
        return combine(earlier, later[0]), combine(earlier, later[1])
    return combine(earlier, later[0]), combine(earlier, later[1]), combine(earlier, later[2])


@device_function
def cavities_overlap(stars: Stars, first: Row, second: Row) -> bool:
    for place in smallest_star(stars, first[:2]):
        if holds_all(row_at(stars, place), first[:2]) & holds_all(row_at(stars, place), second[:2]):
            return True
    return False


@device_function
def _trace(periodic: Periodic, stars: Stars, cavity: Row, ends: Table, rotations: Table) -> Orbit:
    (vertex, other, _), ends[0], rotations[0] = cavity, cavity, periodic.rotations[periodic.motions]
    done, size, complete, overlaps = 0, widen(1), True, 0
    while done < size and is_periodic(periodic, vertex) and is_periodic(periodic, other):
        a, b, c = ends[done]
        for place in smallest_star(stars, (a, b)):
            side = widen(periodic.sides[element_at(stars, place)])
            if side == ABSENT or not holds_all(row_at(stars, place), (a, b)):
                continue
            image = (image_of(periodic, a, side), image_of(periodic, b, side), image_of(periodic, c, side))
            new = True
            for known in range(size):
                new &= ends[known] != image
            if new and (size == MOST_IMAGES or (image[2] == ABSENT and c != ABSENT)):
                complete = False
            elif new:
                for known in range(size):
                    overlaps |= cavities_overlap(stars, ends[known], image) << size
                ends[size], rotations[size] = image, _composed(periodic.rotations[side], rotations[done])
                size += 1
        done += 1
    return Orbit(size, ends, rotations, complete, overlaps)


@returns_scratch
def orbit_of(periodic: Periodic, stars: Stars, vertex: int, other: int, apex: int) -> Orbit:
    """The images of a cavity under the motions of its facets, and so on. A vertex is both ends of its own."""
    row, rotation = widen((vertex, other, apex)), periodic.rotations[0]
    return _trace(periodic, stars, row, scratch(MOST_IMAGES, row), scratch(MOST_IMAGES, rotation))


@device_function
def is_apart(orbit: Orbit) -> bool:
    """Whether each image can be judged and changed by itself."""
    return orbit.complete and not orbit.overlaps


@returns_scratch
def vertex_orbit(periodic: Periodic, stars: Stars, vertex: int) -> Orbit:
    return orbit_of(periodic, stars, vertex, vertex, widen(ABSENT))


@device_function
def shifted_image(points: Table, orbit: Orbit, image: int, shift: Row) -> tuple[int, Row]:
    """One vertex of an orbit, and where it goes if the original moves by `shift`."""
    vertex = orbit.ends[image][0]
    return vertex, add(points[vertex], apply_matrix(orbit.rotations[image], shift))


@kernel
def _find_leaders(i: int, periodic: Periodic, vertices: Table, leaders: Table) -> None:
    leaders[i] = leader_of(periodic, vertices[i])


def leaders_of(device: Device, periodic: Periodic | None, vertices: Array) -> Array:
    if periodic is None:
        return vertices
    leaders = device.empty(len(vertices), np.int32)
    device.run(_find_leaders, len(vertices), periodic, vertices, leaders)
    return leaders
