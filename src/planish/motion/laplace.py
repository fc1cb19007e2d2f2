"""Laplace's equation for a vector at the vertices, by linear elements and conjugate gradients.

Each cell is as much stiffer as it is smaller, after Tezduyar and others (1992), so the energy is the sum of
the squares of the cells' strains. Small, thin and poor cells are then spared.
"""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Table, kernel, reduce, select
from planish.compute.primitives import add, add_scaled, dot, filled, pick, set_entry, sub, take, widen
from planish.compute.rows import arange, as_type, gather, scatter
from planish.domain.input import InputMesh
from planish.memory import Array
from planish.mesh.periodicity import components
from planish.motion.multigrid import (
    Aggregates,
    Level,
    Multigrid,
    allowed_at,
    new_level,
    new_matrix,
    product_at,
)
from planish.numerics.frames import duals
from planish.numerics.simplex import spokes_to, total
from planish.numerics.tensors import diagonal
from planish.numerics.vectors import distance
from planish.topology.adjacency import Neighbours, around, find_neighbours
from planish.topology.elements import ABSENT, is_cell
from planish.topology.location import Background
from planish.topology.ordering import along_curve
from planish.topology.stars import others_at, star

SETTLED = 1e-3  # the energy of the error that is left, over that of an even strain across the whole mesh
REDUCTION = 1e-3  # of its first estimate, which falls far short in thin cells
MOST_EFFORT = 40.0  # steps for each vertex across the mesh; 10 to 20 in all are usual
LUMPED = 40.0  # a vertex's longest edge over one that ties it into a lump
TIES = 4  # that are noted for each vertex: across a layer and across a thin slab
LARGEST_LUMP = 1024  # a larger one is a plane of needles, which needs the runs itself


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


@kernel
def _find_ties(node: int, points: Table, nodes: Nodes, ties: Table, tied: Table) -> None:
    vertex, neighbours, longest, count = nodes.vertices[node], nodes.neighbours, 0.0, 0
    for place in around(neighbours, vertex):
        longest = max(longest, distance(points[vertex], points[neighbours.vertices[place]]))
    for place in around(neighbours, vertex):
        other = neighbours.vertices[place]
        short = LUMPED * distance(points[vertex], points[other]) < longest
        if short and count < TIES and nodes.numbers[other] != ABSENT:
            set_entry(ties, node, count, nodes.numbers[other])
            count, tied[0] = count + 1, 1


def _numbered(mesh: InputMesh, vertices: Array, neighbours: Neighbours) -> Nodes:
    numbers = mesh.device.full(mesh.vertex_count, ABSENT, np.int32)
    scatter(mesh.device, arange(mesh.device, len(vertices)), vertices, numbers)
    return Nodes(vertices, numbers, neighbours)


def _lumped(mesh: InputMesh, points: Array, nodes: Nodes) -> tuple[Nodes, Aggregates | None]:
    """The nodes in an order that keeps each lump together, and the lumps if there are any."""
    device, count = mesh.device, len(nodes.vertices)
    table, tied = device.full((count, TIES), ABSENT, np.int32), device.zeros(1, np.uint8)
    device.run(_find_ties, count, points, nodes, table, tied)
    if not device.fetch(tied)[0]:
        return nodes, None
    present = (ties := device.fetch(table)) != ABSENT
    leaders = components(count, np.nonzero(present)[0], ties[present])
    leaders = np.where(np.bincount(leaders)[leaders] > LARGEST_LUMP, np.arange(count), leaders)
    order = np.argsort(leaders, kind="stable")
    _, starts, numbers = np.unique(leaders[order], return_index=True, return_inverse=True)
    lumps = Aggregates(as_type(device, np.r_[starts, count], np.int32), as_type(device, numbers, np.int32))
    vertices = gather(device, nodes.vertices, as_type(device, order, np.int32))
    return _numbered(mesh, vertices, nodes.neighbours), lumps


def _assembled(
    mesh: InputMesh, points: Array, nodes: Nodes, sliding: tuple[Array, Array], start: Array
) -> Level:
    device, vertices, space = mesh.device, nodes.vertices, mesh.space
    lengths = device.empty(count := len(vertices), np.int64)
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
    neighbours = find_neighbours(device, mesh.stars, mesh.vertex_count)
    nodes, lumps = _lumped(mesh, points, _numbered(mesh, vertices, neighbours))
    level = _assembled(mesh, points, nodes, (classification, guides), start)
    multigrid, earlier, enough = (
        Multigrid(device, level, lumps),
        math.inf,
        SETTLED * mesh.vertex_count * strain**2,
    )
    changes, headings, responses = (device.zeros(level.steps.shape, np.float64) for _ in range(3))
    at = Iterate(changes, headings, responses, device.empty(count, np.float64))
    for _ in range(int(effort * mesh.vertex_count ** (1 / mesh.dimension))):
        multigrid.cycle()
        device.run(_measure_descent, count, level, at)
        square = float(reduce(device, at.products, "sum"))
        if earlier == math.inf:
            enough = min(enough, REDUCTION * square)
        if not square > enough:
            break
        device.run(_turn, count, level, at, square / earlier)
        device.run(_respond, count, level, at)
        device.run(_advance, count, level, at, square / float(reduce(device, at.products, "sum")))
        earlier = square
    device.run(_apply, count, nodes.vertices, at.changes, values)
    return values
