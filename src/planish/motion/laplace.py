"""Laplace's equation for a vector at the vertices, by linear elements and conjugate gradients.

Each cell is as much stiffer as it is smaller, after Tezduyar and others (1992), so the energy is the sum of
the squares of the cells' strains. Small, thin and poor cells are then spared.
"""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Table, kernel, reduce, select
from planish.compute.primitives import add, add_scaled, dot, filled, pick, sub, take, widen
from planish.compute.rows import arange, gather, scatter
from planish.domain.input import InputMesh
from planish.memory import Array
from planish.motion.multigrid import Level, Multigrid, allowed_at, new_level, new_matrix, product_at
from planish.numerics.frames import duals
from planish.numerics.simplex import spokes_to, total
from planish.numerics.tensors import diagonal
from planish.topology.adjacency import Neighbours, around, find_neighbours
from planish.topology.elements import ABSENT, is_cell
from planish.topology.location import Background
from planish.topology.ordering import along_curve
from planish.topology.stars import others_at, star

SETTLED = 1e-3  # the energy of the error that is left, over that of an even strain across the whole mesh
MOST_EFFORT = 40.0  # steps for each vertex across the mesh; 10 to 20 in all are usual


class Nodes(NamedTuple):
    """The vertices that are not fixed, along Morton's curve."""

    vertices: Table
    numbers: Table  # for each vertex its node, or ABSENT
    neighbours: Neighbours  # of the vertices


class Iterate(NamedTuple):
    changes: Table
    headings: Table
    responses: Table  # the matrix times the headings
    products: Table


@kernel
def _count_others(node: int, nodes: Nodes, lengths: Table) -> None:
    count = 0
    for place in around(nodes.neighbours, nodes.vertices[node]):
        count += nodes.numbers[nodes.neighbours.vertices[place]] != ABSENT
    lengths[node] = count


@kernel
def _assemble(node: int, mesh: Background, nodes: Nodes, start: Table, level: Level) -> None:
    vertex, matrix = widen(nodes.vertices[node]), level.matrix
    point, stop, stiffness = mesh.points[vertex], matrix.starts[node], 0.0
    for place in around(nodes.neighbours, vertex):
        number = nodes.numbers[nodes.neighbours.vertices[place]]
        if number != ABSENT:
            matrix.others[stop], stop = number, stop + 1
    force = filled(point, 0.0)
    for member in star(mesh.stars, vertex):
        rest = others_at(mesh.stars, member)
        if is_cell(rest):
            gradients = duals(spokes_to(point, take(mesh.points, rest)))
            own = total(gradients)
            stiffness += dot(own, own)
            for corner in range(len(rest)):
                other, weight = pick(rest, corner), dot(own, pick(gradients, corner))
                force, number = (
                    add_scaled(force, sub(start[other], start[vertex]), weight),
                    nodes.numbers[other],
                )
                if number != ABSENT:
                    place = matrix.starts[node]
                    while matrix.others[place] != number:
                        place += 1
                    matrix.weights[place] += weight
    matrix.diagonals[node] = diagonal(point, stiffness if stiffness else 1.0)
    level.residuals[node] = allowed_at(level, node, force)


@kernel
def _measure_descent(node: int, level: Level, at: Iterate) -> None:
    at.products[node] = dot(level.residuals[node], level.steps[node])


@kernel
def _turn(node: int, level: Level, at: Iterate, memory: float) -> None:
    at.headings[node] = add_scaled(level.steps[node], at.headings[node], memory)


@kernel
def _respond(node: int, level: Level, at: Iterate) -> None:
    at.responses[node] = force = product_at(level, node, at.headings)
    at.products[node] = dot(at.headings[node], force)


@kernel
def _advance(node: int, level: Level, at: Iterate, length: float) -> None:
    at.changes[node] = add_scaled(at.changes[node], at.headings[node], length)
    level.residuals[node] = add_scaled(level.residuals[node], at.responses[node], -length)


@kernel
def _apply(node: int, vertices: Table, changes: Table, values: Table) -> None:
    values[vertices[node]] = add(values[vertices[node]], changes[node])


def _assembled(
    mesh: InputMesh, points: Array, vertices: Array, sliding: tuple[Array, Array], start: Array
) -> Level:
    device, count, space = mesh.device, len(vertices), mesh.space
    numbers, lengths = device.full(mesh.vertex_count, ABSENT, np.int32), device.empty(count, np.int64)
    scatter(device, arange(device, count), vertices, numbers)
    nodes = Nodes(vertices, numbers, find_neighbours(device, mesh.stars, mesh.vertex_count))
    device.run(_count_others, count, nodes, lengths)
    matrix = new_matrix(device, lengths, device.empty((count, space * (space + 1) // 2), np.float64))
    level = new_level(device, matrix, *(gather(device, table, vertices) for table in sliding))
    device.run(_assemble, count, Background(points, mesh.stars), nodes, start, level)
    return level


def relax(
    mesh: InputMesh,
    points: Array,
    classification: Array,
    guides: Array,
    start: Array,
    effort: float = MOST_EFFORT,
) -> Array:
    """The solution that differs from `start` only by what each vertex's classification allows."""
    device, values, order = mesh.device, mesh.device.clone(start), along_curve(mesh.device, points, mesh.box)
    vertices = gather(device, order, select(device, gather(device, classification, order)))
    strain = np.max(reduce(device, start, "max") - reduce(device, start, "min")) / math.dist(*mesh.box)
    if not (strain and (count := len(vertices))):
        return values
    level = _assembled(mesh, points, vertices, (classification, guides), start)
    multigrid, earlier = Multigrid(device, level), math.inf
    changes, headings, responses = (device.zeros(level.steps.shape, np.float64) for _ in range(3))
    at = Iterate(changes, headings, responses, device.empty(count, np.float64))
    for _ in range(int(effort * mesh.vertex_count ** (1 / mesh.dimension))):
        multigrid.cycle()
        device.run(_measure_descent, count, level, at)
        if (
            not (square := float(reduce(device, at.products, "sum")))
            > SETTLED * mesh.vertex_count * strain**2
        ):
            break
        device.run(_turn, count, level, at, square / earlier)
        device.run(_respond, count, level, at)
        device.run(_advance, count, level, at, square / float(reduce(device, at.products, "sum")))
        earlier = square
    device.run(_apply, count, vertices, at.changes, values)
    return values
