"""Give each candidate on a periodic boundary its images, as further candidates with the same key.

Selection treats them like any others. Afterwards an orbit wins everywhere or nowhere.
"""

from typing import NamedTuple

import numpy as np

from planish.adaptation.cavity.apply import apply_winners
from planish.adaptation.cavity.elements import NEW_VERTEX, Candidates
from planish.compute import Table, device_function, exclusive_scan, kernel
from planish.compute.kernel import returns_scratch
from planish.compute.primitives import Row, add_scaled, atomic_max, dot, sub, widen
from planish.domain.working import Tables, WorkingMesh
from planish.memory import Array
from planish.topology.elements import ABSENT
from planish.topology.orbits import Orbit, cavities_overlap, image_of, is_periodic, orbit_of
from planish.topology.stars import Stars, element_at, star


class Images(NamedTuple):
    """Where the images are among the candidates."""

    first: int
    offsets: Table  # from `first`, of those of each candidate that a vertex has proposed
    turns: Table  # for each row 0, or if its cavity overlaps that of another image, when it is applied


@device_function
def may_split(stars: Stars, orbit: Orbit) -> bool:
    """Edges that leave an axis can share a cell. Split in turn, each leaves as many children."""
    allowed = orbit.complete
    for image in range(orbit.size if orbit.overlaps else 0):
        for earlier in range(image):
            own, theirs = orbit.ends[image], orbit.ends[earlier]
            share_one_end = (own[0] == theirs[0]) != (own[1] == theirs[1])
            allowed &= share_one_end or not cavities_overlap(stars, own, theirs)
    return allowed


@device_function
def image_point(points: Table, orbit: Orbit, image: int, point: Row) -> Row:
    """The image of a point on the orbit's first edge. It is on its own edge, however exact the pairs are."""
    start, edge = points[orbit.ends[0][0]], sub(points[orbit.ends[0][1]], points[orbit.ends[0][0]])
    (vertex, other, _), share = orbit.ends[image], dot(sub(point, start), edge) / dot(edge, edge)
    return add_scaled(points[vertex], sub(points[other], points[vertex]), share)


@returns_scratch
def _orbit(mesh: Tables, candidates: Candidates, i: int) -> Orbit:
    other, apex = widen(candidates.targets[i])
    return orbit_of(mesh.periodic, mesh.stars, widen(candidates.vertices[i]), other, apex)


@device_function
def _size(images: Images, i: int) -> int:
    return 1 + images.offsets[i + 1] - images.offsets[i]


@device_function
def _row(images: Images, i: int, image: int) -> int:
    return images.first + images.offsets[i] + image - 1 if image else i


@kernel
def _count_images(i: int, mesh: Tables, candidates: Candidates, counts: Table) -> None:
    counts[i] = _orbit(mesh, candidates, i).size - 1 if candidates.keys[i] else 0


@kernel
def _write_images(i: int, mesh: Tables, candidates: Candidates, images: Images) -> None:
    if _size(images, i) == 1:
        return
    orbit, key = _orbit(mesh, candidates, i), candidates.keys[i]
    for image in range(orbit.size - 1, -1, -1):
        row, (vertex, other, apex) = _row(images, i, image), orbit.ends[image]
        candidates.vertices[row], candidates.targets[row], candidates.keys[row] = vertex, (other, apex), key
        images.turns[row] = image * (orbit.overlaps >> image & 1)
        if apex == NEW_VERTEX:
            candidates.points[row] = image_point(mesh.points, orbit, image, candidates.points[i])


def with_images(work: WorkingMesh, candidates: Candidates) -> tuple[Candidates, Images]:
    device, counts = work.device, work.device.empty(candidates.size, np.int64)
    device.run(_count_images, len(counts), work.tables, candidates, counts)
    offsets, total = exclusive_scan(device, counts)
    images = Images(len(counts), offsets, device.zeros(len(counts) + total, np.uint8))
    if total:
        tables = (device.clone(table, len(images.turns)) if len(table) else table for table in candidates[:4])
        candidates = Candidates._make([*tables, *candidates[4:]])
        device.run(_write_images, len(counts), work.tables, candidates, images)
    return candidates, images


@kernel
def _award_together(i: int, images: Images, needs: Table, latest: Table) -> None:
    everywhere = True
    for image in range(_size(images, i)):
        everywhere &= needs[_row(images, i, image)] != 0
    for image in range(_size(images, i)):
        needs[_row(images, i, image)] *= everywhere
        if everywhere and images.turns[_row(images, i, image)]:
            atomic_max(latest, 0, image)


@kernel
def _take_turn(row: int, images: Images, turn: int, needs: Table, now: Table) -> None:
    now[row] = needs[row] * (images.turns[row] == turn)


@kernel
def _link_new_vertices(i: int, mesh: Tables, candidates: Candidates, images: Images, needs: Table) -> None:
    periodic, size = mesh.periodic, _size(images, i)
    for own in range(size if needs[i] and is_periodic(periodic, candidates.vertices[i]) else 0):
        row = _row(images, i, own)
        vertex, (other, new) = widen(candidates.vertices[row]), widen(candidates.targets[row])
        for place in star(mesh.stars, new):
            side = widen(periodic.sides[element_at(mesh.stars, place)])
            for image in range(size if side != ABSENT else 0):
                row = _row(images, i, image)
                ends = candidates.vertices[row], candidates.targets[row][0]
                if ends == (image_of(periodic, vertex, side), image_of(periodic, other, side)):
                    periodic.images[new * periodic.motions + side] = candidates.targets[row][1]
                    periodic.leaders[new] = candidates.targets[i][1]


def apply_orbits(work: WorkingMesh, candidates: Candidates, images: Images, needs: Array, split: bool) -> int:
    """`apply_winners`, for the orbits that have won everywhere."""
    device, latest, winners = work.device, work.device.zeros(1, np.int64), 0
    device.run(_award_together, images.first, images, needs, latest)
    if not split:
        return apply_winners(work, candidates, needs, split)
    for turn in range(1 + int(device.fetch(latest)[0])):
        now = device.empty(len(needs), np.int64)
        device.run(_take_turn, len(needs), images, turn, needs, now)
        winners += apply_winners(work, candidates, now, split)
    device.run(_link_new_vertices, images.first, work.tables, candidates, images, needs)
    return winners
