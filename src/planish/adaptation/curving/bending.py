"""Open folded cells by moving mid-side nodes, so that inner edges bend as the boundary does.

Each Bézier coefficient of a cell's Jacobian is linear in the place of any one node. So a node's best place is
the least of a convex cost, here a sum of exponentials that the lowest coefficient rules.
"""

import math
from typing import NamedTuple

import numpy as np

from planish.adaptation.curving.placing import HELD, INNER, PLACED, SLIDING, Curved, onto_geometry
from planish.compute import Table, device_function, kernel, select
from planish.compute.primitives import (
    Row,
    add,
    add_scaled,
    atomic_max,
    dot,
    filled,
    scale,
    scratch,
    sub,
    widen,
)
from planish.domain.mid_nodes import STRAIGHT, is_quarter_point
from planish.domain.working import WorkingMesh
from planish.geometry.projection import Geometry
from planish.memory import Array
from planish.numerics.quadratic import (
    MOST_COEFFICIENTS,
    cell_net,
    jacobian_bounds,
    jacobian_coefficients,
    scaled_jacobian,
    solid_net,
    straight_jacobian,
)
from planish.numerics.simplex import corner_weights
from planish.numerics.tensors import add_diagonal, add_outer, diagonal, solve, trace
from planish.numerics.vectors import distance, perpendicular, unit
from planish.smoothing.second_order import FOLDED, SAFE_JACOBIAN
from planish.topology.elements import ABSENT, holds_all, is_cell, shuffled
from planish.topology.location import Background
from planish.topology.stars import element_at, row_at, smallest_star

SHARPNESS = 12.0  # the cost of a node's lowest coefficient is e to this power times that of a straight cell's
DAMPING = 1e-6  # of the Hessian's trace, for directions that no low coefficient depends on
LONGEST_STEP, TRIALS = 4.0, 4  # in Newton steps, which are short on an exponential; each trial halves it
REACH = 0.25  # of its edge, the most that a node moves at once
GAIN = 0.9  # of the cost, which a move must get below
WITH_DIFFERENCES = 4 * MOST_COEFFICIENTS  # those of a cell, and again after a step along each axis
MOST_VISITS = 40  # of one cell
BARELY_OPEN = 1e-3  # a scaled Jacobian that survives the rounding of a file
STRAIGHTENING, STRAIGHTENINGS = (
    0.75,
    12,
)  # what a step leaves of an edge's bend; after so many, nothing is left


class Visits(NamedTuple):
    """One row for each element."""

    jacobians: Table  # see `_rating`
    due: Table
    counts: Table
    claims: Table


@device_function
def _chord(curved: Curved, edge: int) -> tuple[Row, Row]:
    a, b = curved.edges.ends[edge]
    return curved.points[a], curved.points[b]


@device_function
def _rating(curved: Curved, cell: int) -> float:
    """A lower bound of the scaled Jacobian; or that itself, where held nodes may keep the bound low.

    A quarter point makes the Jacobian zero on purpose, so such a cell passes unless it is negative.
    """
    bent = held = singular = False
    for node in curved.nodes.mids[cell]:
        (start, stop), point = _chord(curved, node - curved.first), curved.points[node]
        offset, chord = sub(point, scale(add(start, stop), 0.5)), sub(stop, start)
        if dot(offset, offset) > (STRAIGHT * BARELY_OPEN) ** 2 * dot(chord, chord):
            bent = True
            if curved.freedoms[node - curved.first] == HELD:
                held, singular = True, singular or is_quarter_point(start, point, stop)
    if not bent:
        return 1.0
    net = cell_net(curved.points, curved.nodes, cell)
    bound = jacobian_bounds(net)[0]
    bound = scaled_jacobian(net) if held and bound <= BARELY_OPEN else bound
    return 1.0 if singular and bound > FOLDED else bound


@kernel
def _rate(element: int, curved: Curved, visits: Visits) -> None:
    visits.jacobians[element] = _rating(curved, element) if is_cell(curved.nodes.cells[element]) else 1.0
    visits.due[element] = visits.jacobians[element] < SAFE_JACOBIAN


@device_function
def _cell_at(mesh: Background, place: int, ends: Row) -> int:
    """The cell at a place of an edge's `smallest_star`, or ABSENT if it is not one of the edge's."""
    row = row_at(mesh.stars, place)
    return element_at(mesh.stars, place) if is_cell(row) and holds_all(row, ends) else ABSENT


@device_function
def _coefficients(curved: Curved, cell: int, table: Table, first: int) -> int:
    net = solid_net(cell_net(curved.points, curved.nodes, cell))
    return jacobian_coefficients(net, straight_jacobian(net), table, first)


@device_function
def _is_unsafe(curved: Curved, cell: int) -> bool:
    table, unsafe = scratch(MOST_COEFFICIENTS, 0.0), False
    for k in range(_coefficients(curved, cell, table, 0)):
        unsafe |= table[k] < SAFE_JACOBIAN
    return unsafe


@device_function
def _cost(mesh: Background, curved: Curved, edge: int, lowest: float) -> tuple[float, float]:
    """Of the cells at an edge, on the scale of a `lowest` coefficient; and their lowest one now."""
    ends, table, cost, least = widen(curved.edges.ends[edge]), scratch(MOST_COEFFICIENTS, 0.0), 0.0, math.inf
    for place in smallest_star(mesh.stars, ends):
        cell = _cell_at(mesh, place, ends)
        for k in range(_coefficients(curved, cell, table, 0) if cell != ABSENT else 0):
            cost, least = (
                cost + math.exp(SHARPNESS * (lowest - table[k]) / (1.0 - lowest)),
                min(least, table[k]),
            )
    return cost, least


@device_function
def _axis(like: Row, axis: int) -> Row:
    if len(like) == 2:
        return 1.0 * (axis == 0), 1.0 * (axis == 1)
    return corner_weights(like, axis)


@device_function
def _newton_step(
    mesh: Background, curved: Curved, edge: int, lowest: float, normal: Row
) -> tuple[float, Row]:
    """The cost, and the step at right angles to `normal`. Differences of linear functions are exact."""
    ends, node = widen(curved.edges.ends[edge]), curved.first + edge
    here, length = curved.points[node], distance(curved.points[ends[0]], curved.points[ends[1]])
    table, rate = scratch(WITH_DIFFERENCES, 0.0), SHARPNESS / (1.0 - lowest)
    cost, downhill, hessian = 0.0, filled(here, 0.0), diagonal(here, 0.0)
    for place in smallest_star(mesh.stars, ends):
        cell, count = _cell_at(mesh, place, ends), 0
        for axis in range(len(here), -1, -1) if cell != ABSENT else range(0, 0, -1):
            curved.points[node] = add_scaled(here, _axis(here, axis - 1), length) if axis else here
            count = _coefficients(curved, cell, table, axis * MOST_COEFFICIENTS)
        for k in range(count):
            slope, weight = filled(here, 0.0), math.exp(rate * (lowest - table[k]))
            for axis in range(len(here)):
                change = table[(axis + 1) * MOST_COEFFICIENTS + k] - table[k]
                slope = add_scaled(slope, _axis(here, axis), rate * change)
            slope = add_scaled(slope, normal, -dot(slope, normal))
            cost, downhill = cost + weight, add_scaled(downhill, slope, weight)
            hessian = add_outer(hessian, slope, weight)
    step = solve(add_diagonal(hessian, DAMPING * (trace(hessian) + 1.0)), downhill)
    step = add_scaled(step, normal, -dot(step, normal))
    return cost, scale(step, length * min(1.0, REACH / (LONGEST_STEP * math.sqrt(dot(step, step) + 1e-300))))


@device_function
def _move(mesh: Background, geometry: Geometry, curved: Curved, edge: int) -> bool:
    """Says whether the node has found a better place."""
    node, lowest = curved.first + edge, _cost(mesh, curved, edge, 0.0)[1]
    if not lowest < SAFE_JACOBIAN:
        return False
    here, sliding = curved.points[node], curved.freedoms[edge] == SLIDING
    a, b, c = mesh.stars.elements[curved.supports[edge]][:3]
    facet = perpendicular(sub(mesh.points[b], mesh.points[a]), sub(mesh.points[c], mesh.points[a]))
    cost, step = _newton_step(mesh, curved, edge, lowest, scale(unit(facet), 1.0 * sliding))
    best, bar = here, GAIN * cost
    for trial in range(TRIALS):
        point = add_scaled(here, step, LONGEST_STEP / (1 << trial))
        curved.points[node] = onto_geometry(geometry, mesh, curved, edge, point) if sliding else point
        cost = _cost(mesh, curved, edge, lowest)[0]
        if cost < bar:
            best, bar = curved.points[node], cost
        elif best != here:
            break
    curved.points[node] = best
    return best != here


@device_function
def _claim_key(cell: int, turn: int) -> int:
    return turn << 31 | shuffled(cell + turn)


@kernel
def _claim(i: int, cells: Table, mesh: Background, curved: Curved, turn: int, claims: Table) -> None:
    for node in curved.nodes.mids[cells[i]]:
        ends = widen(curved.edges.ends[node - curved.first])
        for place in smallest_star(mesh.stars, ends):
            if _cell_at(mesh, place, ends) != ABSENT:
                atomic_max(claims, element_at(mesh.stars, place), _claim_key(widen(cells[i]), turn))


@kernel
def _visit(
    i: int, cells: Table, mesh: Background, geometry: Geometry, curved: Curved, turn: int, visits: Visits
) -> None:
    """A cell that has won all the cells at its edges moves its nodes, one after the other."""
    cell = widen(cells[i])
    for node in curved.nodes.mids[cell]:
        ends = widen(curved.edges.ends[node - curved.first])
        for place in smallest_star(mesh.stars, ends):
            other = _cell_at(mesh, place, ends)
            if other != ABSENT and visits.claims[other] != _claim_key(cell, turn):
                return
    visits.due[cell], visits.counts[cell] = 0, visits.counts[cell] + 1
    for node in curved.nodes.mids[cell]:
        edge = node - curved.first
        if curved.freedoms[edge] < PLACED and _move(mesh, geometry, curved, edge):
            ends = widen(curved.edges.ends[edge])
            for place in smallest_star(mesh.stars, ends):
                other = _cell_at(mesh, place, ends)
                if other != ABSENT:
                    visits.due[other] = visits.counts[other] < MOST_VISITS and _is_unsafe(curved, other)


def bend(work: WorkingMesh, geometry: Geometry | None, curved: Curved) -> Visits:
    """Lift the cells that are below SAFE_JACOBIAN as far as moving nodes does."""
    device, count, turn = work.device, work.element_count, 0
    visits = Visits(*(device.zeros(count, dtype) for dtype in (np.float64, np.uint8, np.uint8, np.int64)))
    mesh, geometry = Background(work.points, work.stars), geometry if work.space == 3 else None  # for faces
    device.run(_rate, count, curved, visits)
    while len(cells := select(device, visits.due)):
        turn += 1
        device.run(_claim, len(cells), cells, mesh, curved, turn, visits.claims)
        device.run(_visit, len(cells), cells, mesh, geometry, curved, turn, visits)
    device.run(_rate, count if turn else 0, curved, visits)
    return visits


@device_function
def _leader(curved: Curved, edge: int) -> int:
    return edge if curved.leaders[edge] == ABSENT else widen(curved.leaders[edge])


@kernel
def _blame(element: int, curved: Curved, jacobians: Table, steps: Table, blamed: Table) -> None:
    if not jacobians[element] > BARELY_OPEN:
        for node in curved.nodes.mids[element]:
            edge = _leader(curved, node - curved.first)
            blamed[edge] = curved.freedoms[edge] != HELD and steps[edge] <= STRAIGHTENINGS


@kernel
def _straighten(edge: int, curved: Curved, blamed: Table, steps: Table, left: Table) -> None:
    if blamed[_leader(curved, edge)] and curved.freedoms[edge] != HELD:
        (start, stop), node = _chord(curved, edge), curved.first + edge
        middle, steps[edge] = scale(add(start, stop), 0.5), steps[edge] + 1
        offset = sub(curved.points[node], middle)
        left[edge] |= (
            curved.freedoms[edge] != INNER and dot(offset, offset) > (STRAIGHT * distance(start, stop)) ** 2
        )
        curved.points[node] = add_scaled(middle, offset, STRAIGHTENING * (steps[edge] <= STRAIGHTENINGS))


def straighten(work: WorkingMesh, curved: Curved, visits: Visits) -> Array:
    """Draw the nodes of folded cells towards their chords. Returns the boundary's edges among them."""
    device, count = work.device, len(curved.origins)
    steps, left = device.zeros(count, np.uint8), device.zeros(count, np.uint8)
    while True:
        blamed = device.zeros(count, np.uint8)
        device.run(_blame, work.element_count, curved, visits.jacobians, steps, blamed)
        if not len(select(device, blamed)):
            return select(device, left)
        device.run(_straighten, count, curved, blamed, steps, left)
        device.run(_rate, work.element_count, curved, visits)
