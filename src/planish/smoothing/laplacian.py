"""Go to the centre of the neighbours: always (`laplacian`), or where that helps (`smart-laplacian`)."""

import numpy as np

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add, add_scaled, filled, pick, sub, widen
from planish.domain.prefetching import look_ahead
from planish.domain.working import Tables, WorkingMesh, metric_at, worst_shape_at
from planish.memory import Array
from planish.numerics.tensors import diagonal, squared_length, tensor_of, times
from planish.smoothing.patch import bar_above, patch_quality
from planish.smoothing.visit import MOVE, STAY, Flags, Trials, allowed_step, offer, take_turn
from planish.topology.elements import present
from planish.topology.stars import Stars, element_at, first_at_edge, others_at, star

HALVINGS = 5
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

    Each neighbour counts once. A vertex on a wall has only the neighbours on its own face or line.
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
def laplacian(
    i: int, vertices: Table, mesh: Tables, flags: Flags, trials: Trials, marks: Table, count: int
) -> None:
    vertex = widen(vertices[i])
    if take_turn(flags, trials, i, vertex):
        look_ahead(mesh, vertices, i, count)
        step, moves = laplacian_step(mesh, marks, vertex)
        for halving in range(HALVINGS if moves else 0):
            point = add_scaled(mesh.points[vertex], step, 1.0 / (1 << halving))
            if worst_shape_at(mesh, vertex, point, metric_at(mesh.metric, vertex)) >= STILL_VALID:
                offer(mesh, flags, trials, i, vertex, (MOVE, point, STILL_VALID))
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
def smart_laplacian(
    i: int, vertices: Table, mesh: Tables, flags: Flags, trials: Trials, marks: Table, count: int
) -> None:
    vertex = widen(vertices[i])
    if take_turn(flags, trials, i, vertex):
        look_ahead(mesh, vertices, i, count)
        point, quality, bar = smart_step(mesh, marks, vertex)
        offer(mesh, flags, trials, i, vertex, (MOVE if quality >= bar else STAY, point, bar))
