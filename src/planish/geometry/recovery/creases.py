"""Creases below the feature angle.

A bend is curvature only where its neighbours bend in proportion to their widths. A lone or unequal bend is a
crease. On a rough surface many bends look lone, so there only those that form a line count.
"""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, kernel, select
from planish.compute.primitives import Row, add, atomic_add, dot, entry, filled, set_entry, sub, take, widen
from planish.geometry.recovery.adjacency import (
    BENT,
    MOST_DOUBT,
    SLIGHT,
    SLIGHT_BEND,
    FacetAdjacency,
    cut_side,
)
from planish.geometry.recovery.bends import ONWARD, Expectation, expectation, hinge_at
from planish.memory import Array
from planish.numerics.vectors import distance, norm, unit
from planish.topology.elements import (
    ABSENT,
    corner_at,
    corner_of,
    facet_ends,
    member_of,
    others,
    rank_of,
    wing_of,
)
from planish.topology.location import Background
from planish.topology.stars import element_at, member_at, row_at, star

# How sure it is that a side is a crease. Those that are LIKELY or SURE in the end are cut.
SMOOTH, POSSIBLE, LIKELY, SURE = range(4)

LONE, FAIRLY_LONE, CLEARLY_LONE = 3.0, 1.6, 30.0  # a bend over what its two sides explain together
FAR_WIDER, WIDER = 2.4, 1.5  # the ratios of widths that are unequal, within a face and at its end
SPARE = 10.0  # a ratio of widths beyond which the narrow element may be a scrap of a curve's chord
UNEVEN_ENDS = 1.2  # the same for a curve of only three lines
ALIKE = 2.0  # the most that the expected and the true bend differ where widths are unequal
COARSE_BEND = math.radians(12)  # whoever allows such bends has no cause to put narrow elements beside wide
NEEDLE = 0.25  # a width over a length: between two such, a doubtful crease costs more than it keeps
RIPPLE = math.radians(5)  # a curve that zigzags by less is rough, and not a row of corners
AT_CORNER = 6  # sharp sides at a vertex. An edge from corner to corner is part of something jagged
CREASE_ROUNDS = 2  # a crease can hide the one beside it
SHORTEST_RUN = 2  # rounds in which loose ends are taken off: a line needs more than twice as many edges


class Known(NamedTuple):
    entities: Table  # see `Labels`
    sharp_sides: Table  # of triangles, at each vertex
    sharp_before: Table  # the same as of the last round
    limit: float  # the chord of the feature angle, which only bends within an entity can pass


@device_function
def _is_unequal(bend: float, ratio: float, wide: Expectation, narrow: Expectation) -> bool:
    if not wide.paired or abs(wide.bend) > max(ALIKE * bend, narrow.bend / FAR_WIDER**2):
        return False
    if ratio > SPARE and not narrow.blind and ALIKE * abs(narrow.bend) < bend < LONE * wide.bend:
        return False
    if bend > COARSE_BEND and narrow.paired:
        return ratio > (WIDER if wide.blind else FAR_WIDER)
    alike = bend < ALIKE * min(wide.bend, narrow.bend) and narrow.bend < ALIKE * bend
    return ratio > FAR_WIDER and not alike


@device_function
def _is_end_piece(bend: float, ratio: float, first: Expectation, second: Expectation, rank: int) -> bool:
    """A CAD program cuts an arc evenly, so a last element of another width is a face of its own."""
    if not (first.blind or second.blind):
        return False
    if rank == 2:
        return ratio > WIDER and bend > RIPPLE
    return ratio > UNEVEN_ENDS and (first.ending or second.ending)


@device_function
def _loneliness(bend: float, first: Expectation, second: Expectation, rough: bool) -> float:
    """Where it may be `rough`, bends the other way on both sides explain one too."""
    explained = max(first.bend, 0.0) + max(second.bend, 0.0) + max(first.scatter, second.scatter)
    return bend / max(explained + rough * max(-max(first.bend, second.bend), 0.0), 1e-300)


@device_function
def _lies_on_bends(mesh: Background, adjacency: FacetAdjacency, vertex: int) -> bool:
    """Whether a face at a vertex is curved there."""
    found = False
    for place in star(mesh.stars, vertex):
        i, own = element_at(mesh.stars, place) - adjacency.first, corner_of(member_at(mesh.stars, place))
        if i >= 0 and rank_of(row_at(mesh.stars, place)) == 2:
            found |= (
                max(entry(adjacency.kinds, i, (own + 1) % 3), entry(adjacency.kinds, i, (own + 2) % 3))
                == BENT
            )
    return found


@device_function
def _verdict(mesh: Background, adjacency: FacetAdjacency, pair: Row, ends: Row, known: Known) -> int:
    """On the side between a pair of elements. `ends` are its two, and the far vertex of the first."""
    (own, partner), (a, b, apex) = pair, ends
    hinge = hinge_at(mesh, adjacency, partner, a, b, apex)
    bend, (near, far), rank = norm(hinge.turn), hinge.widths, 1 if a == b else 2
    told = known.entities[own] != 0 and known.entities[partner] != 0  # then any widths will do
    ratio = 1.0 if told else max(near / far, far / near)
    sharp_sides = min(known.sharp_sides[a], known.sharp_sides[b])
    if bend < MOST_DOUBT:
        return SMOOTH
    if sharp_sides >= AT_CORNER and not told:
        return SURE
    first = expectation(mesh, adjacency, own, ends, hinge)
    if ratio <= (WIDER if rank == 2 else UNEVEN_ENDS) and FAIRLY_LONE * first.bend > bend:
        return SMOOTH
    reverse = hinge_at(mesh, adjacency, own, a, b, hinge.wing)
    second = expectation(mesh, adjacency, partner, (a, b, hinge.wing), reverse)
    exact = first.paired and second.paired and (rank == 2 or not _lies_on_bends(mesh, adjacency, a))
    if rank == 1 and not exact and first.blind and second.blind:  # its faces go on smoothly here
        return SMOOTH
    lonely = _loneliness(bend, first, second, not exact or (rank == 1 and bend < RIPPLE))
    wide, narrow = (first, second) if near > far else (second, first)
    if (bend > known.limit and lonely > LONE) or (exact and lonely > CLEARLY_LONE):
        return SURE
    if exact and _is_end_piece(bend, ratio, first, second, rank):
        return SURE if rank == 1 else LIKELY
    if not (_is_unequal(bend, ratio, wide, narrow) or (lonely > LONE and bend > SLIGHT_BEND)):
        return POSSIBLE if lonely > FAIRLY_LONE and rank == 2 else SMOOTH
    if rank == 1:
        return SURE
    length = distance(mesh.points[a], mesh.points[b])
    between_needles = max(near, far) < NEEDLE * length
    across_cusp = sharp_sides > 0 and length < NEEDLE * min(near, far) and bend < COARSE_BEND
    return POSSIBLE if (between_needles or across_cusp or told) and not exact else LIKELY


@kernel
def _count_sharp(i: int, elements: Table, adjacency: FacetAdjacency, counts: Table) -> None:
    for corner in range(3 if rank_of(elements[adjacency.first + i]) == 2 else 0):
        if entry(adjacency.partners, i, corner) == ABSENT:
            for vertex in facet_ends(others(elements, member_of(adjacency.first + i, corner))):
                atomic_add(counts, vertex, 1)


@kernel
def _judge(i: int, mesh: Background, adjacency: FacetAdjacency, rank: int, known: Known, found: Row) -> None:
    """The last round's verdict on a side stands, unless there has been a cut at a corner of its triangles."""
    (verdicts, doubted, any_found), elements, element = found, mesh.stars.elements, adjacency.first + i
    for corner in range(rank + 1 if rank_of(elements[element]) == rank else 0):
        partner, verdict = entry(adjacency.partners, i, corner), entry(verdicts, i, corner)
        if partner == ABSENT:
            set_entry(verdicts, i, corner, SMOOTH)
        elif partner > i and entry(adjacency.kinds, i, corner) >= SLIGHT:
            a, b = facet_ends(others(elements, member_of(element, corner)))
            row, apex = widen(elements[adjacency.first + partner]), entry(elements, element, corner)
            corners = a, b, apex, wing_of(row, a, b)
            if rank == 1 or take(known.sharp_sides, corners) != take(known.sharp_before, corners):
                verdict = _verdict(mesh, adjacency, (i, partner), (a, b, apex), known)
                set_entry(verdicts, i, corner, verdict)
                set_entry(verdicts, partner, corner_at(row, corners[3]), verdict)
            if verdict != SMOOTH:
                doubted[a] = doubted[b] = 1
            if verdict >= LIKELY:
                any_found[0] = 1


@kernel
def _find_ends(
    item: int, vertices: Table, mesh: Background, adjacency: FacetAdjacency, verdicts: Table, ends: Table
) -> None:
    """The way along the one crease at a vertex; or zero, where there is none or there are several."""
    vertex = widen(vertices[item])
    point, count = mesh.points[vertex], 0
    way = filled(point, 0.0)
    for place in star(mesh.stars, vertex):
        i, own = element_at(mesh.stars, place) - adjacency.first, corner_of(member_at(mesh.stars, place))
        for k in range(1, 3 if i >= 0 and rank_of(row_at(mesh.stars, place)) == 2 else 0):
            if entry(adjacency.partners, i, (own + k) % 3) == ABSENT:
                count += 2
            elif entry(verdicts, i, (own + k) % 3) >= LIKELY:
                other = entry(mesh.stars.elements, adjacency.first + i, (own + 3 - k) % 3)
                way, count = add(way, sub(mesh.points[other], point)), count + 1
    ends[vertex] = unit(way) if count == 2 else filled(point, 0.0)


@kernel
def _revise(
    i: int, mesh: Background, adjacency: FacetAdjacency, ends: Table, extending: int, found: Row
) -> None:
    """Take the last edge off each loose end, or add the edge that continues it."""
    (verdicts, changed), elements = found, mesh.stars.elements
    for corner in range(3):
        if entry(verdicts, i, corner) == (POSSIBLE if extending else LIKELY):
            a, b = facet_ends(others(elements, member_of(adjacency.first + i, corner)))
            way = unit(sub(mesh.points[b], mesh.points[a]))
            if extending and min(dot(ends[a], way), -dot(ends[b], way)) < ONWARD:
                set_entry(verdicts, i, corner, LIKELY)
                changed[0] = 1
            elif not extending and norm(ends[a]) + norm(ends[b]) > 0.0:
                set_entry(verdicts, i, corner, POSSIBLE)


@kernel
def cut_marked(i: int, adjacency: FacetAdjacency, verdicts: Table) -> None:
    for corner in range(3):
        if entry(verdicts, i, corner) >= LIKELY:
            cut_side(adjacency, i, corner)


def _keep_lines(
    device: Device, mesh: Background, adjacency: FacetAdjacency, verdicts: Array, vertices: Array
) -> None:
    """`vertices` are the ends of all sides that are not SMOOTH."""
    ends = device.empty(mesh.points.shape, np.float64)

    def revise(extending: bool) -> Array:
        changed = device.zeros(1, np.uint8)
        device.run(_find_ends, len(vertices), vertices, mesh, adjacency, verdicts, ends)
        device.run(_revise, len(verdicts), mesh, adjacency, ends, extending, (verdicts, changed))
        return changed

    for _ in range(SHORTEST_RUN):
        revise(False)
    while device.fetch(revise(True))[0]:
        pass


def cut_creases(
    device: Device, mesh: Background, rank: int, adjacency: FacetAdjacency, entities: Array, limit: float
) -> None:
    """Make the creases between elements of this rank sharp."""
    count, vertex_count = len(entities), len(mesh.points)
    verdicts, before = device.zeros((count, 3), np.uint8), device.full(vertex_count, ABSENT, np.int32)
    for _ in range(CREASE_ROUNDS):
        sharp_sides, found = device.zeros(vertex_count, np.int32), device.zeros(1, np.uint8)
        device.run(_count_sharp, count if rank == 2 else 0, mesh.stars.elements, adjacency, sharp_sides)
        known, doubted = Known(entities, sharp_sides, before, limit), device.zeros(vertex_count, np.uint8)
        device.run(_judge, count, mesh, adjacency, rank, known, (verdicts, doubted, found))
        if not device.fetch(found)[0]:
            return
        revised, before = device.clone(verdicts), sharp_sides
        if rank == 2:
            _keep_lines(device, mesh, adjacency, revised, select(device, doubted))
        device.run(cut_marked, count, adjacency, revised)
