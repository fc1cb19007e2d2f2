"""Where the level crosses an edge, and which vertices are near enough to be put on it."""

import math
from typing import NamedTuple

import numpy as np

from planish.adaptation.cavity.elements import COLOURS
from planish.adaptation.state import Adaptation
from planish.compute import Table, device_function, kernel, select
from planish.compute.primitives import add_scaled, contains, sub, take, widen
from planish.compute.rows import gather, scatter
from planish.cutting.layers.columns import has_thin_rows, thin_vertices
from planish.cutting.level_set import LevelSet
from planish.cutting.tuning import (
    DOUBT,
    NEAR_LEVEL,
    ON_LEVEL,
    ROUNDING,
    TAPER,
    WARP_FLOOR,
    WARP_KEEP,
    WARP_SHARES,
)
from planish.domain.attributes import AVERAGED, ELEMENTS, INHERITED, VERTICES, Attribute
from planish.domain.input import InputMesh
from planish.domain.level_sets.parabolas import (
    Samples,
    bend_along,
    recover_gradients,
    touches_level,
    with_neighbours,
)
from planish.domain.working import FIXED, ON_FACE, Tables, WorkingMesh, metric_at, worst_shape_at
from planish.errors import PlanishError
from planish.geometry.checks import UPRIGHT, folds
from planish.geometry.model import PENDING
from planish.memory import Array
from planish.metric.field import refresh
from planish.numerics.simplex import shape_at
from planish.numerics.vectors import magnitudes
from planish.topology.colouring import colour, group_by_colour
from planish.topology.elements import ABSENT, is_cell, present
from planish.topology.location import Background
from planish.topology.orbits import is_periodic, leader_of
from planish.topology.stars import Stars, element_at, others_at, row_at, star

# A cell's side. Until the cut is made, all that are to be cut are OUTSIDE.
UNCUT, INSIDE, OUTSIDE = range(3)

CELL_SIDES = Attribute("side of the level", ELEMENTS, np.int32, INHERITED)
LEVELS = Attribute("level", VERTICES, np.float64, AVERAGED)
GRADIENTS = Attribute("gradient of the level", VERTICES, np.float64, AVERAGED)  # only near the level
EXACT = Attribute("given on the level", VERTICES, np.uint8, 0)


class Field(NamedTuple):
    levels: Table
    gradients: Table
    sides: Table


class Crossings(NamedTuple):
    """One row for each edge."""

    vertices: Table
    others: Table  # or ABSENT for no edge
    shares: Table  # of the way from the vertex to the other end


def field_on(work: WorkingMesh) -> Field:
    return Field(work[LEVELS], work[GRADIENTS], work[CELL_SIDES])


def samples_on(work: WorkingMesh) -> Samples:
    return Samples(work[LEVELS], 0.0, work[CELL_SIDES], 1)


@device_function
def opposite(first: float, second: float) -> bool:
    return min(first, second) < 0.0 < max(first, second)


@device_function
def bend_of(mesh: Tables, field: Field, a: int, b: int) -> float:
    """The c for which the level along an edge exceeds the linear one by c t (1 - t).

    At a ridge of a surface, a gradient mixes those of two faces and says nothing.
    """
    on_surface = len(mesh.stars.elements[0]) == len(mesh.points[0])
    if on_surface and min(mesh.classification[a], mesh.classification[b]) < ON_FACE:
        return 0.0
    return bend_along(mesh.points, field.gradients, a, b)


@device_function
def share_of(mesh: Tables, field: Field, a: int, b: int) -> float:
    """The one root of that parabola between two opposite levels."""
    rise = field.levels[b] - field.levels[a]
    depth, bend = -field.levels[a] / rise, bend_of(mesh, field, a, b) / rise
    slope = 1.0 + bend
    root = math.sqrt(max(slope * slope - 4.0 * bend * depth, 0.0))
    return 2.0 * depth / (slope + root) if slope > 0.0 else (slope - root) / (2.0 * bend)


@kernel
def _mark_near(element: int, elements: Table, samples: Samples, near: Table) -> None:
    row = elements[element]
    if is_cell(row) and samples.counted[element] and touches_level(samples, row[0], row[1:]):
        for vertex in row:
            near[vertex] = 1


@kernel
def _mark_exact(i: int, vertices: Table, stars: Stars, samples: Samples, exact: Table) -> None:
    """Only the cells on the level give the scale, as those beyond a narrow band may hold any number."""
    vertex, greatest = widen(vertices[i]), 0.0
    for place in star(stars, vertex):
        rest = others_at(stars, place)
        if is_cell(rest) and touches_level(samples, vertex, rest):
            greatest = max(greatest, max(magnitudes(take(samples.values, rest))))
    exact[vertex] = abs(samples.values[vertex]) <= ROUNDING * greatest


@kernel
def _zero_marked(vertex: int, mesh: Tables, marks: Table, levels: Table) -> None:
    if marks[vertex] or marks[leader_of(mesh.periodic, vertex)]:
        levels[vertex] = 0.0


def touched_vertices(mesh: InputMesh | WorkingMesh, samples: Samples) -> Array:
    """Those of the cells that the level touches."""
    flags = mesh.device.zeros(mesh.vertex_count, np.uint8)
    mesh.device.run(_mark_near, mesh.element_count, mesh.elements, samples, flags)
    return select(mesh.device, flags)


def near_level(work: WorkingMesh) -> Array:
    """The `touched_vertices`, which are given their gradients, and `EXACT`."""
    device, near = work.device, touched_vertices(work, samples_on(work))
    work.add(EXACT)
    device.run(_mark_exact, len(near), near, work.stars, samples_on(work), work[EXACT])
    device.run(_zero_marked, work.vertex_count, work.tables, work[EXACT], work[LEVELS])
    add_gradients(work, near)
    return near


def add_gradients(work: WorkingMesh, near: Array) -> None:
    """At these vertices and their neighbours. Thin rows get none, as their roots must line up precisely."""
    mesh = Background(work.points, work.stars)
    vertices = with_neighbours(work.device, work.stars, near, work.vertex_count)
    work.add(GRADIENTS, recover_gradients(work.device, mesh, samples_on(work), vertices))
    if has_thin_rows(work):
        thin = thin_vertices(work)
        scatter(
            work.device,
            work.device.full((len(thin), work.space), math.nan, np.float64),
            thin,
            work[GRADIENTS],
        )


def find_exactly(work: WorkingMesh, level_set: LevelSet, crossings: Crossings) -> None:
    """Put a function's own roots in place of the estimates."""
    if not level_set.function:
        return
    device, others = work.device, work.device.fetch(crossings.others)
    if len(rows := device.borrow(np.flatnonzero(others != ABSENT).astype(np.int32))):
        ends = [gather(device, column, rows) for column in crossings[:2]]
        known = (
            device.fetch(gather(device, table, end)) for table in (work.points, work[LEVELS]) for end in ends
        )
        scatter(device, device.borrow(level_set.roots(*known)), rows, crossings.shares)


@device_function
def may_follow(mesh: Tables, vertex: int, other: int) -> bool:
    """Whether an edge lies in the face or curve that its vertex must stay on, if there is one."""
    found = mesh.classification[vertex] == len(mesh.stars.elements[0]) - 1
    for place in range(0) if found else star(mesh.stars, vertex):
        rest = others_at(mesh.stars, place)
        found |= present(rest) == mesh.classification[vertex] and contains(rest, other)
    return found


@kernel
def _choose_edges(i: int, mesh: Tables, field: Field, most: float, crossings: Crossings) -> None:
    """None is chosen if the move would leave a cell with all its corners on the level."""
    vertex, least, chosen = widen(crossings.vertices[i]), most, ABSENT
    free = mesh.classification[vertex] != FIXED and not is_periodic(mesh.periodic, vertex)
    for place in star(mesh.stars, vertex) if free and field.levels[vertex] != 0.0 else range(0):
        rest = others_at(mesh.stars, place)
        if is_cell(rest) and field.sides[element_at(mesh.stars, place)] != UNCUT:
            levels = take(field.levels, rest)
            if min(levels) == max(levels) == 0.0:
                chosen = ABSENT
                break
            for other in rest:
                if other != chosen and opposite(field.levels[vertex], field.levels[other]):
                    share = share_of(mesh, field, vertex, other)
                    if share < least and may_follow(mesh, vertex, other):
                        least, chosen = share, other
    crossings.others[i], crossings.shares[i] = chosen, least


@kernel
def _warp(i: int, mesh: Tables, levels: Table, crossings: Crossings, floor: float, moved: Table) -> None:
    vertex, other = widen(crossings.vertices[i]), widen(crossings.others[i])
    if other == ABSENT:
        return
    here, metric = mesh.points[vertex], metric_at(mesh.metric, vertex)
    point = add_scaled(here, sub(mesh.points[other], here), crossings.shares[i])
    after = worst_shape_at(mesh, vertex, point, metric)
    sound = after >= floor or after >= WARP_KEEP * worst_shape_at(mesh, vertex, here, metric)
    if sound and not folds(mesh, vertex, point, UPRIGHT):
        mesh.points[vertex], levels[vertex], moved[vertex] = point, 0.0, 2


def warp(run: Adaptation, level_set: LevelSet, near: Array) -> None:
    """Move vertices along an edge onto the level, which spares the cut its shortest edges."""
    work, device = run.work, run.work.device
    moved, floor = device.zeros(work.vertex_count, np.uint8), shape_at(WARP_FLOOR, work.dimension)
    colour(work.topology, work.periodic, near, work[COLOURS])
    groups = group_by_colour(device, work.periodic, near, work[COLOURS])
    for most in WARP_SHARES:
        for group in groups:
            edges = Crossings(group, device.empty(len(group), np.int32), device.empty(len(group), np.float64))
            device.run(_choose_edges, len(group), work.tables, field_on(work), most, edges)
            find_exactly(work, level_set, edges)
            device.run(_warp, len(group), work.tables, work[LEVELS], edges, floor, moved)
    if run.problem.geometry.patches:
        vertices = select(device, moved)
        scatter(device, device.full(len(vertices), 1, np.uint8), vertices, work[PENDING])
    refresh(work, run.metric, moved)
    run.assess(moved=moved)


@device_function
def is_tapering(stars: Stars, levels: Table, vertex: int) -> bool:
    """Whether the level closes in on the boundary beside this vertex, as it does not in a coating."""
    found = False
    for place in star(stars, vertex):
        rest = others_at(stars, place)
        for other in rest:
            found |= not is_cell(rest) and other != ABSENT and levels[other] / levels[vertex] < TAPER
    return found


@kernel
def _mark_level(i: int, vertices: Table, mesh: Tables, field: Field, doubt: float, marks: Table) -> None:
    vertex = widen(vertices[i])
    level = field.levels[vertex]
    for place in star(mesh.stars, vertex) if level != 0.0 else range(0):
        row = row_at(mesh.stars, place)
        cut = is_cell(row) and field.sides[element_at(mesh.stars, place)] != UNCUT
        for other in row:
            if cut and opposite(level, field.levels[other]):
                share, bound = (
                    share_of(mesh, field, vertex, widen(other)),
                    mesh.classification[vertex] < len(row) - 1,
                )
                doubtful = (
                    bound
                    and not is_periodic(mesh.periodic, vertex)
                    and abs(level) < doubt * abs(bend_of(mesh, field, vertex, widen(other)))
                )
                if share < ON_LEVEL or (
                    share < NEAR_LEVEL and doubtful and is_tapering(mesh.stars, field.levels, vertex)
                ):
                    marks[leader_of(mesh.periodic, vertex)] = 1


def round_to_level(work: WorkingMesh, level_set: LevelSet, near: Array) -> None:
    """Count the vertices that are all but on the level as on it, together with their periodic images."""
    device, marks = work.device, work.device.zeros(work.vertex_count, np.uint8)
    doubt = 0.0 if level_set.function else DOUBT[work.dimension]
    device.run(_mark_level, len(near), near, work.tables, field_on(work), doubt, marks)
    device.run(_zero_marked, work.vertex_count, work.tables, marks, work[LEVELS])


@kernel
def _mark_unlike(vertex: int, mesh: Tables, levels: Table, marks: Table) -> None:
    marks[vertex] = opposite(levels[vertex], levels[leader_of(mesh.periodic, vertex)])


def place_of(work: WorkingMesh, vertex: int) -> str:
    return f"({', '.join(f'{x:.6g}' for x in work.device.fetch(work.points[vertex : vertex + 1])[0])})"


def check_periodic(work: WorkingMesh) -> None:
    if work.periodic:
        marks = work.device.empty(work.vertex_count, np.uint8)
        work.device.run(_mark_unlike, len(marks), work.tables, work[LEVELS], marks)
        if len(unlike := work.device.fetch(select(work.device, marks))):
            raise PlanishError(
                f"level_set is not periodic as the mesh is: the vertex at {place_of(work, int(unlike[0]))} "
                "and its image are on different sides. Give images like values, or drop mesh.periodic"
            )
