"""Move the thin rows of a column together: along the wall onto the level, and with its foot onto the wall."""

from typing import NamedTuple

import numpy as np

from planish.adaptation.state import Adaptation
from planish.compute import Table, device_function, kernel, select
from planish.compute.primitives import Row, add_scaled, dot, filled, scale, sub, take, widen
from planish.compute.rows import gather, scatter, select_between
from planish.cutting.crossings import (
    LEVELS,
    UNCUT,
    Crossings,
    Field,
    field_on,
    find_exactly,
    may_follow,
    opposite,
    share_of,
)
from planish.cutting.layers.columns import SEATS, thin_vertices
from planish.cutting.layers.rows import MEAN_SEATS, feet_of
from planish.cutting.level_set import LevelSet
from planish.cutting.projection import onto_level, ways_out
from planish.cutting.tuning import CARRIED_SIZES, WARP_SHARES, WARPED_SIZES
from planish.domain.attributes import VERTICES, Attribute
from planish.domain.working import FIXED, Tables, WorkingMesh
from planish.geometry.model import OFFSETS, PENDING
from planish.geometry.snapping import find_targets
from planish.memory import Array
from planish.numerics.simplex import determinant, spokes_of
from planish.topology.colouring import UNCOLOURED, colour, group_by_colour
from planish.topology.elements import ABSENT, is_cell
from planish.topology.orbits import is_periodic
from planish.topology.stars import element_at, others_at, row_at, star

SHIFTS = Attribute("shift with the wall", VERTICES, np.float64, 0.0)


class Trial(NamedTuple):
    """One row for each vertex that is to move onto the level, or along it."""

    vertices: Table
    points: Table
    levels: Table


@kernel
def _mark_refused(
    i: int, before: Trial, mesh: Tables, levels: Table, first: Table, factors: Row, refused: Table
) -> None:
    """A thin cell has an edge of a column, so its size is that height times an area of the wall."""
    vertex, refused[i] = widen(before.vertices[i]), 0
    for place in star(mesh.stars, vertex) if mesh.points[vertex] != before.points[i] else range(0):
        row = row_at(mesh.stars, place)
        if is_cell(row):
            ratio = determinant(spokes_of(take(mesh.points, row))) / determinant(spokes_of(take(first, row)))
            on_level = min(take(levels, row)) == max(take(levels, row)) == 0.0
            refused[i] |= on_level or not factors[0] < ratio < factors[1]


def _put(work: WorkingMesh, trial: Trial) -> None:
    scatter(work.device, trial.points, trial.vertices, work.points)
    scatter(work.device, trial.levels, trial.vertices, work[LEVELS])


def _move_together(work: WorkingMesh, trial: Trial, first: Array, factors: tuple[float, float]) -> None:
    """All at once. Those that change the size of a cell too much from that at the `first` points go back."""
    device, count = work.device, len(trial.vertices)
    before = Trial(
        trial.vertices, *(gather(device, own, trial.vertices) for own in (work.points, work[LEVELS]))
    )
    refused = device.empty(count, np.uint8)
    while len(trial.vertices):
        _put(work, trial)
        device.run(_mark_refused, count, before, work.tables, work[LEVELS], first, factors, refused)
        rows = select(device, refused)
        trial = Trial._make(gather(device, column, rows) for column in before)


@device_function
def _is_free(mesh: Tables, vertex: int) -> bool:
    return mesh.classification[vertex] != FIXED and not is_periodic(mesh.periodic, vertex)


@kernel
def _choose_edges(i: int, mesh: Tables, field: Field, seats: Table, most: float, edges: Crossings) -> None:
    """That in the vertex's row which is crossed first."""
    vertex, least, chosen = widen(edges.vertices[i]), most, widen(ABSENT)
    for place in star(mesh.stars, vertex) if _is_free(mesh, vertex) else range(0):
        rest = others_at(mesh.stars, place)
        if is_cell(rest) and field.sides[element_at(mesh.stars, place)] != UNCUT:
            for other in rest:
                beside = seats[other][0] != ABSENT and seats[other][1] == seats[vertex][1]
                if beside and opposite(field.levels[vertex], field.levels[other]):
                    share = share_of(mesh, field, vertex, other)
                    if share < least and may_follow(mesh, vertex, other):
                        least, chosen = share, widen(other)
    edges.others[i], edges.shares[i] = chosen, least


@kernel
def _follow_feet(
    i: int, mesh: Tables, seats: Table, partners: Table, shares: Table, edges: Crossings
) -> None:
    """The edge over that which the foot has chosen, and the foot's share."""
    vertex = widen(edges.vertices[i])
    foot, row = seats[vertex]
    edges.others[i], edges.shares[i] = ABSENT, shares[foot]
    for place in (
        star(mesh.stars, vertex) if _is_free(mesh, vertex) and partners[foot] != ABSENT else range(0)
    ):
        for other in others_at(mesh.stars, place):
            if other != ABSENT and seats[other] == (partners[foot], row) and may_follow(mesh, vertex, other):
                edges.others[i] = other


@kernel
def _go_along(
    i: int, points: Table, levels: Table, seats: Table, following: int, edges: Crossings, trial: Trial
) -> None:
    vertex, other, share = edges.vertices[i], edges.others[i], edges.shares[i]
    trial.points[i], trial.levels[i] = points[vertex], levels[vertex]
    if other != ABSENT:
        trial.points[i] = add_scaled(points[vertex], sub(points[other], points[vertex]), share)
        off_level = following and seats[vertex][0] != vertex
        trial.levels[i] = levels[vertex] + share * (levels[other] - levels[vertex]) if off_level else 0.0


@kernel
def _keep_zeros(i: int, exact: Table, levels: Table) -> None:
    levels[i] = exact[i] if levels[i] else 0.0


def _warp_rows(work: WorkingMesh, level_set: LevelSet, vertices: Array, most: float, first: Array) -> None:
    """First each column follows its foot, which keeps it sound even if the level slants away from it."""
    device, count, seats = work.device, len(vertices), work[SEATS]
    edges = Crossings(vertices, device.empty(count, np.int32), device.empty(count, np.float64))
    trial = Trial(vertices, device.empty((count, work.space), np.float64), device.empty(count, np.float64))
    for following in (True, False):
        device.run(_choose_edges, count, work.tables, field_on(work), seats, most, edges)
        find_exactly(work, level_set, edges)
        if following:
            partners = device.full(work.vertex_count, ABSENT, np.int32)
            scatter(device, edges.others, vertices, partners)
            scatter(device, edges.shares, vertices, shares := device.zeros(work.vertex_count, np.float64))
            device.run(_follow_feet, count, work.tables, seats, partners, shares, edges)
        device.run(_go_along, count, work.points, work[LEVELS], seats, following, edges, trial)
        if following and level_set.function:
            device.run(_keep_zeros, count, level_set.on_device(trial.points), trial.levels)
        _move_together(work, trial, first, WARPED_SIZES)


@kernel
def _list_feet(i: int, vertices: Table, seats: Table, feet: Table) -> None:
    feet[i] = seats[vertices[i]][0]


def _coloured_columns(work: WorkingMesh) -> list[Array]:
    device, vertices = work.device, thin_vertices(work)
    device.run(
        _list_feet, len(vertices), vertices, work[SEATS], feet := device.empty(len(vertices), np.int32)
    )
    seated = select_between(device, feet, 0, work.vertex_count)
    vertices, feet = gather(device, vertices, seated), gather(device, feet, seated)
    flags, colours = (
        device.zeros(work.vertex_count, np.uint8),
        device.full(work.vertex_count, UNCOLOURED, np.int32),
    )
    scatter(device, device.full(len(feet), 1, np.uint8), feet, flags)
    colour(work.topology, None, select(device, flags), colours)
    scatter(device, gather(device, colours, feet), vertices, colours)
    return group_by_colour(device, None, vertices, colours)


@kernel
def _mark_moved(vertex: int, first: Table, points: Table, moved: Table) -> None:
    moved[vertex] = 2 * (first[vertex] != points[vertex])


def _moved_since(run: Adaptation, first: Array) -> Array:
    work, moved = run.work, run.work.device.empty(len(first), np.uint8)
    work.device.run(_mark_moved, len(first), first, work.points, moved)
    run.assess(moved=moved)
    return select(work.device, moved)


def warp_columns(run: Adaptation, level_set: LevelSet) -> None:
    """As `warp` does with single vertices."""
    work, device = run.work, run.work.device
    groups, first = _coloured_columns(work), device.clone(work.points, work.vertex_count)
    for most in WARP_SHARES:
        for group in groups:
            _warp_rows(work, level_set, group, most, first)
    moved = _moved_since(run, first)
    if run.problem.geometry.patches:
        scatter(device, device.full(len(moved), 1, np.uint8), moved, work[PENDING])


@device_function
def _share_between(points: Table, vertex: int, a: int, b: int) -> float:
    edge = sub(points[b], points[a])
    return min(max(dot(sub(points[vertex], points[a]), edge) / dot(edge, edge), 0.0), 1.0) if a != b else 0.0


@kernel
def _find_shifts(
    i: int, vertices: Table, mesh: Tables, seats: Table, means: Table, targets: Table, shifts: Table
) -> None:
    """Those of its two columns' feet, and the bulge of the wall between them if that has a new vertex."""
    vertex, points = widen(vertices[i]), mesh.points
    a, b = feet_of(seats, means, vertex)
    shifts[i] = filled(points[vertex], 0.0)
    if a == ABSENT or not _is_free(mesh, vertex):
        return
    share, bulge = _share_between(points, vertex, a, b), shifts[i]
    for place in star(mesh.stars, a) if a != b else range(0):
        for other in others_at(mesh.stars, place):
            if other != ABSENT and means[other][1] == 0.0 and feet_of(seats, means, widen(other)) == (a, b):
                own = _share_between(points, widen(other), a, b)
                rise = share * (1.0 - share) / (own * (1.0 - own)) if 0.0 < own < 1.0 else 0.0
                bulge = scale(sub(targets[other], points[other]), rise)
    bulge = add_scaled(bulge, sub(targets[a], points[a]), 1.0 - share)
    shifts[i] = add_scaled(bulge, sub(targets[b], points[b]), share)


def _along_wall(ways: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """The part of each way that is at right angles to its shift."""
    squares = np.maximum(np.vecdot(shifts, shifts), np.finfo(float).tiny)
    return ways - shifts * (np.vecdot(ways, shifts) / squares)[:, None]


@kernel
def _subtract(vertex: int, points: Table, others: Table, rests: Table) -> None:
    rests[vertex] = sub(points[vertex], others[vertex])


def _less(work: WorkingMesh, others: Array) -> Array:
    rests = work.device.empty((work.vertex_count, work.space), np.float64)
    work.device.run(_subtract, len(rests), work.points, others, rests)
    return rests


def points_on_chords(work: WorkingMesh) -> Array | None:
    """As they were before `carry_columns`, if that has run. There they are in their own rows of the input."""
    return _less(work, work[SHIFTS]) if SHIFTS in work.attributes else None


def carry_columns(run: Adaptation, level_set: LevelSet) -> None:
    """Snap the feet that were put on the wall's chords. No vertex of a thin row is pending afterwards."""
    work, device, geometry = run.work, run.work.device, run.problem.geometry
    if not geometry.patches:
        return
    pending, first = geometry.pending(work), device.clone(work.points, work.vertex_count)
    found, targets = device.empty((len(pending), work.space), np.float64), device.clone(first)
    device.run(find_targets, len(pending), pending, work.tables, geometry.on(work), False, found)
    scatter(device, found, pending, targets)
    thin = thin_vertices(work)
    shifts = device.empty((len(thin), work.space), np.float64)
    device.run(_find_shifts, len(thin), thin, work.tables, work[SEATS], work[MEAN_SEATS], targets, shifts)
    rows = np.flatnonzero(device.fetch(shifts).any(axis=1))
    vertices, moves = gather(device, thin, device.borrow(rows.astype(np.int32))), device.fetch(shifts)[rows]
    points = device.fetch(gather(device, first, vertices)) + moves
    if level_set.function:
        ways = device.fetch(ways_out(work, geometry.input, vertices))
        points = onto_level(level_set, points, _along_wall(ways, moves))
    trial = Trial(vertices, device.borrow(points), gather(device, work[LEVELS], vertices))
    _move_together(work, trial, first, CARRIED_SIZES)
    work.add(SHIFTS, _less(work, first))
    moved = _moved_since(run, first)
    scatter(device, device.zeros((len(moved), work.space), np.float64), moved, work[OFFSETS])
    scatter(device, device.zeros(len(thin), np.uint8), thin, work[PENDING])
