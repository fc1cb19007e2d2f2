"""Laplace's equation for a vector at the vertices, by linear elements and conjugate gradients.

Each cell is as much stiffer as it is smaller, after Tezduyar and others (1992), so the energy is the sum of
the squares of the cells' strains. Small, thin and poor cells are then spared.
"""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Table, device_function, kernel, reduce
from planish.compute.kernel import Kernel
from planish.compute.primitives import Row, add_scaled, dot, filled, pick, scale, sub, take, widen
from planish.domain.input import InputMesh
from planish.domain.working import FIXED, ON_CURVE
from planish.memory import Array
from planish.motion.aggregates import Aggregates
from planish.numerics.frames import duals
from planish.numerics.simplex import spokes_to, total
from planish.topology.adjacency import Neighbours, around, find_neighbours
from planish.topology.elements import is_cell
from planish.topology.location import Background
from planish.topology.ordering import along_curve
from planish.topology.stars import others_at, star

SETTLED = 1e-3  # the energy of the error that is left, over that of an even strain across the whole mesh
MOST_EFFORT = 40.0  # steps for each vertex across the mesh; fewer than one are usual


class System(NamedTuple):
    neighbours: Neighbours
    weights: Table  # for each of those
    diagonal: Table
    classification: Table
    guides: Table  # the unit tangent of the curve that a vertex slides on, or the unit normal of its face


class Iterate(NamedTuple):
    values: Table
    residuals: Table
    headings: Table
    responses: Table  # the matrix times the headings
    products: Table


@device_function
def allowed(vector: Row, classification: int, direction: Row) -> Row:
    """The part of a move that keeps a vertex on its curve or face, given its guide."""
    if classification == len(vector):
        return vector
    if classification == FIXED:
        return filled(vector, 0.0)
    along = scale(direction, dot(direction, vector))
    return along if classification == ON_CURVE else sub(vector, along)


@kernel
def _assemble(vertex: int, mesh: Background, system: System) -> None:
    point, classification, diagonal = mesh.points[vertex], widen(system.classification[vertex]), 0.0
    system.diagonal[vertex] = 1.0
    if classification == FIXED:
        return
    places = around(system.neighbours, vertex)
    for place in places:
        system.weights[place] = 0.0
    for member in star(mesh.stars, vertex):
        rest = others_at(mesh.stars, member)
        if is_cell(rest):
            gradients = duals(spokes_to(point, take(mesh.points, rest)))
            own = total(gradients)
            diagonal += dot(own, own)
            for corner in range(len(rest)):
                place = places.start
                while system.neighbours.vertices[place] != pick(rest, corner):
                    place += 1
                system.weights[place] += dot(own, pick(gradients, corner))
    system.diagonal[vertex] = diagonal


@kernel
def _respond(vertex: int, system: System, at: Iterate) -> None:
    own, classification = at.headings[vertex], widen(system.classification[vertex])
    force = filled(own, 0.0)
    for place in around(system.neighbours, vertex) if classification != FIXED else range(0):
        force = add_scaled(
            force, sub(own, at.headings[system.neighbours.vertices[place]]), system.weights[place]
        )
    at.responses[vertex] = force = allowed(force, classification, system.guides[vertex])
    at.products[vertex] = dot(own, force)


@kernel
def _advance(vertex: int, at: Iterate, length: float) -> None:
    at.values[vertex] = add_scaled(at.values[vertex], at.headings[vertex], length)
    at.residuals[vertex] = add_scaled(at.residuals[vertex], at.responses[vertex], -length)


@kernel
def _precondition(vertex: int, system: System, at: Iterate, places: Table, coarse: Table) -> None:
    """The way downhill takes the place of the response, which has been used."""
    residual, classification = at.residuals[vertex], widen(system.classification[vertex])
    step = allowed(coarse[places[vertex] >> len(residual)], classification, system.guides[vertex])
    at.responses[vertex] = downhill = add_scaled(step, residual, 1.0 / system.diagonal[vertex])
    at.products[vertex] = dot(residual, downhill)


@kernel
def _turn(vertex: int, at: Iterate, memory: float) -> None:
    at.headings[vertex] = add_scaled(at.responses[vertex], at.headings[vertex], memory)


def relax(
    mesh: InputMesh,
    points: Array,
    classification: Array,
    guides: Array,
    start: Array,
    effort: float = MOST_EFFORT,
) -> Array:
    """The solution that differs from `start` only by what each vertex's classification allows."""
    device, count = mesh.device, mesh.vertex_count
    neighbours = find_neighbours(device, mesh.stars, count)
    weights, diagonal, products = (
        device.empty(n, np.float64) for n in (len(neighbours.vertices), count, count)
    )
    values, residuals, responses = (device.zeros(start.shape, np.float64) for _ in range(3))
    system = System(neighbours, weights, diagonal, classification, guides)
    device.run(_assemble, count, Background(points, mesh.stars), system)
    at = Iterate(values, residuals, device.clone(start), responses, products)

    order = along_curve(device, points, mesh.box)
    aggregates = Aggregates(device, order, (neighbours, weights), classification, mesh.space)

    def summed(step: Kernel, *arguments: Array) -> float:
        device.run(step, count, system, at, *arguments)
        return float(reduce(device, products, "sum"))

    def advance(length: float) -> float:
        device.run(_advance, count, at, length)
        return summed(_precondition, aggregates.places, aggregates.steps(residuals))

    device.run(_respond, count, system, at)
    square, memory, across = advance(1.0), 0.0, count ** (1 / mesh.dimension)
    strain = np.max(reduce(device, start, "max") - reduce(device, start, "min")) / math.dist(*mesh.box)
    for _ in range(int(effort * across) if strain else 0):
        if not square > SETTLED * count * strain**2:
            break
        device.run(_turn, count, at, memory)
        square, earlier = advance(square / summed(_respond)), square
        memory = square / earlier
    return values
