"""Split the edges that the level crosses, with the cavity operator."""

import math

import numpy as np

from planish.adaptation.cavity.apply import apply_winners
from planish.adaptation.cavity.elements import NEW_VERTEX, Candidates
from planish.adaptation.cavity.images import apply_orbits, with_images
from planish.adaptation.cavity.selection import CLAIMS, TICKS_PER_PASS, make_key, select_winners
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import TO_SMOOTH, TO_SPLIT
from planish.compute import DEBUG, Table, device_function, exclusive_scan, kernel, select
from planish.compute.primitives import add_scaled, contains, sub, widen
from planish.compute.rows import gather
from planish.cutting.crossings import (
    LEVELS,
    UNCUT,
    Crossings,
    Field,
    field_on,
    find_exactly,
    place_of,
    share_of,
)
from planish.cutting.layers.columns import has_thin_rows
from planish.cutting.layers.rows import keep_turns
from planish.cutting.level_set import LevelSet
from planish.cutting.tuning import ON_LEVEL
from planish.domain.constraints import CONSTRAINTS, FROZEN, FROZEN_PART, REASONS, REQUIRED, UNMATCHED
from planish.domain.invariants import check_invariants
from planish.domain.working import FIXED, PARENTS, Tables, WorkingMesh
from planish.errors import PlanishError
from planish.memory import Array
from planish.metric.field import refresh
from planish.topology.elements import ABSENT, is_cell
from planish.topology.stars import Stars, element_at, first_at_edge, others_at, star

# What is held for these reasons must come back as it is. Other held facets keep their shape, and are split.
UNSPLITTABLE = UNMATCHED, FROZEN_PART, REQUIRED, FROZEN
EVEN_SHARES = 8.0  # the gain of an edge that is crossed in its middle, which is split before the others


@device_function
def _next_outside(stars: Stars, field: Field, vertex: int, after: int) -> int:
    """The lowest neighbour above `after` that is outside, along an edge of a cell to be cut; or ABSENT."""
    found = ABSENT
    for place in star(stars, vertex) if field.levels[vertex] < 0.0 else range(0):
        rest = others_at(stars, place)
        if is_cell(rest) and field.sides[element_at(stars, place)] != UNCUT:
            for other in rest:
                if other > after and (other < found or found == ABSENT) and field.levels[other] > 0.0:
                    found = other
    return found


@kernel
def _count_edges(i: int, vertices: Table, stars: Stars, field: Field, counts: Table) -> None:
    count, other = 0, _next_outside(stars, field, widen(vertices[i]), widen(ABSENT))
    while other != ABSENT:
        count, other = count + 1, _next_outside(stars, field, widen(vertices[i]), other)
    counts[i] = count


@kernel
def _list_edges(
    i: int, vertices: Table, mesh: Tables, field: Field, offsets: Table, edges: Crossings
) -> None:
    vertex, other = widen(vertices[i]), widen(ABSENT)
    for row in range(offsets[i], offsets[i + 1]):
        other = _next_outside(mesh.stars, field, vertex, other)
        edges.vertices[row], edges.others[row] = vertex, other
        edges.shares[row] = share_of(mesh, field, vertex, other)


def _crossed_edges(work: WorkingMesh, near: Array) -> Crossings:
    device, counts = work.device, work.device.empty(len(near), np.int64)
    device.run(_count_edges, len(near), near, work.stars, field_on(work), counts)
    offsets, total = exclusive_scan(device, counts)
    edges = Crossings(*(device.empty(total, dtype) for dtype in (np.int32, np.int32, np.float64)))
    device.run(_list_edges, len(near), near, work.tables, field_on(work), offsets, edges)
    return edges


@kernel
def _find_holds(i: int, stars: Stars, constraints: Table, edges: Crossings, reasons: Table) -> None:
    reasons[i] = 0
    for place in star(stars, widen(edges.vertices[i])):
        reason = widen(constraints[element_at(stars, place)])
        if contains(UNSPLITTABLE, reason) and contains(others_at(stars, place), widen(edges.others[i])):
            reasons[i] = reason


def _refuse_held(work: WorkingMesh, edges: Crossings) -> None:
    device, reasons = work.device, work.device.empty(len(edges.vertices), np.uint8)
    device.run(_find_holds, len(reasons), work.stars, work[CONSTRAINTS], edges, reasons)
    if len(held := select(device, reasons)):
        vertex, reason = (
            int(device.fetch(gather(device, table, held))[0]) for table in (edges.vertices, reasons)
        )
        raise PlanishError(
            f"the level crosses {len(held):,} edges that may not be split, as one at "
            f"{place_of(work, vertex)}, which is {REASONS[reason]}. Release that part, or leave the "
            "materials at it uncut with tags="
        )


@kernel
def _propose(i: int, points: Table, edges: Crossings, candidates: Candidates) -> None:
    vertex, other = edges.vertices[i], edges.others[i]
    share = min(max(edges.shares[i], ON_LEVEL), 1.0 - ON_LEVEL)
    candidates.points[i] = add_scaled(points[vertex], sub(points[other], points[vertex]), share)
    candidates.targets[i] = other, NEW_VERTEX
    candidates.keys[i] = make_key(EVEN_SHARES * (1.0 - 2.0 * math.fabs(share - 0.5)), i)


@kernel
def _mark_whole(i: int, stars: Stars, edges: Crossings, whole: Table) -> None:
    whole[i] = first_at_edge(stars, widen(edges.vertices[i]), widen(edges.others[i]), 2, 4) != ABSENT


def _split_some(run: Adaptation, edges: Crossings, first_vertex: int) -> Crossings:
    """One pass, which returns the edges that are left."""
    work, device, count = run.work, run.work.device, len(edges.vertices)
    targets, keys = device.empty((count, 2), np.int32), device.empty(count, np.int64)
    points = device.empty((count, work.space), np.float64)
    candidates, images = Candidates(edges.vertices, targets, keys, points, run.urgent, count), None
    device.run(_propose, count, work.points, edges, candidates)
    if has_thin_rows(work):
        keep_turns(work, edges, first_vertex, keys)
    if work.periodic:
        candidates, images = with_images(work, candidates)
    needs = select_winners(device, candidates, work.stars, work[CLAIMS], run.tick)
    run.tick += TICKS_PER_PASS
    if images:
        run.counts[TO_SPLIT] += apply_orbits(work, candidates, images, needs, True)
    else:
        run.counts[TO_SPLIT] += apply_winners(work, candidates, needs, True)
    device.run(_mark_whole, count, work.stars, edges, whole := device.empty(count, np.uint8))
    if len(left := select(device, whole)) == count:
        raise PlanishError(
            f"the level cannot be cut alike in all periodic images of the edge at "
            f"{place_of(work, int(device.fetch(edges.vertices)[0]))}; drop mesh.periodic"
        )
    return Crossings._make(gather(device, column, left) for column in edges)


@kernel
def _hold_children(
    i: int, firsts: tuple[int, int], mesh: Tables, parents: Table, given: Table, own: Table
) -> None:
    element = firsts[1] + i
    row = mesh.stars.elements[element]
    own[element] = given[parents[element]]
    for vertex in row:
        if own[element] and row[0] != ABSENT and vertex >= firsts[0]:
            mesh.classification[vertex] = FIXED


def split_crossed(run: Adaptation, level_set: LevelSet, near: Array) -> None:
    """Afterwards no cell that is to be cut has corners on both sides. New vertices are not yet snapped."""
    work, device, edges = run.work, run.work.device, _crossed_edges(run.work, near)
    first_vertex, first = work.vertex_count, work.element_count
    _refuse_held(work, edges)
    find_exactly(work, level_set, edges)
    while len(edges.vertices):
        edges = _split_some(run, edges, first_vertex)
    if count := work.vertex_count - first_vertex:
        work[LEVELS][first_vertex:].fill(0.0)
        holds = work[PARENTS], run.problem.constraints.elements, work[CONSTRAINTS]
        device.run(_hold_children, work.element_count - first, (first_vertex, first), work.tables, *holds)
        run.problem.geometry.take_up(work, work.vertex_count, first, work[TO_SMOOTH])
        refresh(work, run.metric, device.full(count, 1, np.uint8), first_vertex)
        run.assess(first)
    if DEBUG:
        check_invariants(work, "cutting")
