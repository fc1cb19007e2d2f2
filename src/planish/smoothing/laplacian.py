"""Go to the centre of the neighbours: always (`laplacian`), where that helps (`smart-laplacian`), or to the
best point that bisection finds on the way there (`smart-laplacian-search`)."""

import numpy as np

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add, add_scaled, filled, pick, sub
from planish.domain.working import Tables, WorkingMesh, metric_at, worst_shape_at
from planish.memory import Array
from planish.numerics.tensors import diagonal, squared_length, tensor_of, times
from planish.smoothing.patch import bar_above, patch_quality
from planish.smoothing.visit import MOVE, STAY, Visits, allowed_step, offer, take_turn
from planish.topology.elements import ABSENT, present
from planish.topology.stars import Stars, element_at, first_at_edge, others_at, star

HALVINGS, BISECTIONS = 5, 10
STILL_VALID = 1e-9  # the least shape that `laplacian` leaves: clear of rounding
SETTLED = 1e-12  # a squared step, over the squared distances to the neighbours, that is no move


@kernel
def _mark_neighbours(vertex: int, stars: Stars, classification: Table, marks: Table) -> None:
    for place in star(stars, vertex):
        rest, element, bits = others_at(stars, place), element_at(stars, place), 0
        corners = present(rest) + 1
        for k in range(len(rest) if present(rest) == classification[vertex] else 0):
            other = pick(rest, k)
            if other >= 0 and first_at_edge(stars, vertex, other, corners, corners) == element:
                bits |= 1 << k
        marks[place] = bits


def neighbour_marks(work: WorkingMesh) -> Array:
    """For each member, a bit for each of its `others` that counts as a neighbour there.

    Each neighbour counts once. A vertex on the boundary has only the neighbours on its own face or line.
    """
    marks = work.device.empty(len(work.stars.members), np.uint8)
    work.device.run(_mark_neighbours, work.vertex_count, work.stars, work.classification, marks)
    return marks


@device_function
def laplacian_step(mesh: Tables, marks: Table, vertex: int) -> tuple[Row, bool]:
    """The way to the centre of the neighbours, each weighted by its edge's metric; and whether it is any."""
    point = mesh.points[vertex]
    own = tensor_of(metric_at(mesh.metric, vertex), point)
    stiffness, pull, reach = diagonal(point, 0.0), filled(point, 0.0), 0.0
    for place in star(mesh.stars, vertex):
        rest = others_at(mesh.stars, place)
        for k in range(len(rest)):
            if marks[place] >> k & 1:
                edge = sub(mesh.points[pick(rest, k)], point)
                tensor = add(own, tensor_of(metric_at(mesh.metric, pick(rest, k)), point))
                stiffness, pull = add(stiffness, tensor), add(pull, times(tensor, edge))
                reach += squared_length(tensor, edge)
    step = allowed_step(mesh, vertex, stiffness, pull)
    return step, squared_length(stiffness, step) > SETTLED * reach


@kernel
def laplacian(i: int, mesh: Tables, visits: Visits, marks: Table) -> None:
    vertex = take_turn(mesh, visits, i)
    if vertex != ABSENT:
        step, moves = laplacian_step(mesh, marks, vertex)
        for halving in range(HALVINGS if moves else 0):
            point = add_scaled(mesh.points[vertex], step, 1.0 / (1 << halving))
            if worst_shape_at(mesh, vertex, point, metric_at(mesh.metric, vertex)) >= STILL_VALID:
                offer(mesh, visits, i, (MOVE, point, STILL_VALID))
                break


@device_function
def smart_step(mesh: Tables, marks: Table, vertex: int) -> tuple[Row, float, float]:
    """The centre if it is better, else the vertex's place; the quality there; and the bar for a move."""
    here = mesh.points[vertex]
    target = add(here, laplacian_step(mesh, marks, vertex)[0])
    before, after = patch_quality(mesh, vertex, here), patch_quality(mesh, vertex, target)
    bar = bar_above(before)
    return (target, after, bar) if after >= bar else (here, before, bar)


@kernel
def smart_laplacian(i: int, mesh: Tables, visits: Visits, marks: Table) -> None:
    vertex = take_turn(mesh, visits, i)
    if vertex != ABSENT:
        point, quality, bar = smart_step(mesh, marks, vertex)
        offer(mesh, visits, i, (MOVE if quality >= bar else STAY, point, bar))


@device_function
def _search(mesh: Tables, vertex: int, step: Row) -> tuple[int, Row, float]:
    here = mesh.points[vertex]
    near, near_quality = 0.0, patch_quality(mesh, vertex, here)
    bar = bar_above(near_quality)
    far, far_quality = 2.0, -1.0
    for _ in range(HALVINGS):
        far *= 0.5
        far_quality = patch_quality(mesh, vertex, add_scaled(here, step, far))
        if far_quality > 0.0:
            break
    for _ in range(BISECTIONS):
        middle = 0.5 * (near + far)
        quality = patch_quality(mesh, vertex, add_scaled(here, step, middle))
        if quality <= min(near_quality, far_quality):
            break
        # The worse end gives way, so the best point seen is always one of the two ends.
        if near_quality < far_quality:
            near, near_quality = middle, quality
        else:
            far, far_quality = middle, quality
    best = near if near_quality > far_quality else far
    return MOVE if max(near_quality, far_quality) >= bar else STAY, add_scaled(here, step, best), bar


@kernel
def search(i: int, mesh: Tables, visits: Visits, marks: Table) -> None:
    vertex = take_turn(mesh, visits, i)
    if vertex != ABSENT:
        step, moves = laplacian_step(mesh, marks, vertex)
        if moves:
            offer(mesh, visits, i, _search(mesh, vertex, step))
