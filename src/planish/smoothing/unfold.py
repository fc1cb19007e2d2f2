"""Undo a tangle that is many cells deep, by moving all the inner vertices near it at once.

One vertex at a time, news of a moved face needs n² sweeps to cross n cells; conjugate gradients need n
steps. The region is first laid out by springs, which forgets the tangle and says how large each cell may
be. The folds that springs leave are then pressed out by a barrier that hardens in stages, after Garanzha
and others (2021). If that fails, a wider region is tried.
"""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Table, device_function, kernel, reduce, select
from planish.compute.primitives import Row, add, add_scaled, dot, filled, scale, take, widen
from planish.compute.rows import gather, scatter
from planish.domain.working import WorkingMesh
from planish.memory import Array
from planish.numerics.distortion import distortion_terms
from planish.numerics.simplex import FLAT, determinant, regular_determinant, spokes_of, spokes_to, spread
from planish.numerics.tensors import add_diagonal, add_outer, diagonal, solve
from planish.smoothing.visit import MOVE
from planish.topology.elements import element_of, others
from planish.topology.stars import Stars, element_at, member_at, others_at, star

FIRST_RINGS, WIDENING = 16, 4
HEADWAY = 0.99  # of the inverted volume, which a wider region must get below for another to be tried
SPRINGS = -1.0  # as a softness
SOFTEST, HARDEST, HARDENING = 0.3, 1e-4, 0.5
VOLUME_WEIGHT = 1.0  # the weight of keeping a cell's size; shape alone would shrink a fold to a point
FEWEST_STEPS = 40  # in one stage, which has one more for each vertex across the region
SPRING_STEPS = 8  # times as many
SETTLED, SPRINGS_SETTLED = 1e-7, 1e-12  # the share of the cost that a step must gain
SHORTENINGS = 30


class Region(NamedTuple):
    points: Table
    stars: Stars
    vertices: Table  # that move
    cells: Table  # that have any of those
    sizes: Table  # for each cell of the mesh, the determinant that it should have


class Course(NamedTuple):
    """One row for each vertex that moves."""

    start: Table
    downhill: Table  # the step that the vertex would take alone
    heading: Table
    products: Table  # of the gradient with `downhill`, the last `downhill` and the last `heading`


@device_function
def softened(volume: float, delta: float) -> tuple[float, float]:
    """(V + √(V² + 4δ²))/2, which is positive, and that root."""
    root = math.sqrt(volume * volume + 4.0 * delta * delta)
    return 0.5 * (volume + root) if volume > 0.0 else 2.0 * delta * delta / (root - volume), root


@device_function
def _cell_model(spokes: Row, size: float, softness: float) -> tuple[float, Row, Row]:
    """A cell's cost, with its gradient and a positive stand-in for its Hessian at the spokes' corner."""
    volume, volume_gradient, squares, spread_gradient = distortion_terms(spokes, None)
    dimension = len(volume_gradient)
    if softness == SPRINGS:
        return squares, spread_gradient, diagonal(volume_gradient, 2.0 * dimension)
    soft, root = softened(volume, softness * size)
    regular = regular_determinant(spokes, squares)
    cost = (regular + VOLUME_WEIGHT * (volume * volume / size + size)) / soft
    stiffness = 0.5 * dimension * regular / (squares * soft) if squares > 0.0 else 0.0
    volume_stiffness = 2.0 * VOLUME_WEIGHT / (size * soft)
    by_volume = volume_stiffness * volume - cost / root
    gradient = add_scaled(scale(spread_gradient, stiffness), volume_gradient, by_volume)
    second_by_volume = volume_stiffness + 2.0 * cost / (root * root)
    hessian = add_outer(diagonal(volume_gradient, 0.0), volume_gradient, second_by_volume)
    return cost, gradient, add_diagonal(hessian, 2.0 * dimension * stiffness)


@kernel
def _cost(i: int, region: Region, softness: float, costs: Table) -> None:
    cell = region.cells[i]
    spokes = spokes_of(take(region.points, region.stars.elements[cell]))
    costs[i] = _cell_model(spokes, region.sizes[cell], softness)[0]


@kernel
def _survey(i: int, region: Region, softness: float, course: Course) -> None:
    stars, point = region.stars, region.points[region.vertices[i]]
    gradient, hessian = filled(point, 0.0), diagonal(point, 0.0)
    for place in star(stars, widen(region.vertices[i])):
        member = member_at(stars, place)
        spokes = spokes_to(point, take(region.points, others(stars.elements, member)))
        _, slope, bend = _cell_model(spokes, region.sizes[element_of(member)], softness)
        gradient, hessian = add(gradient, slope), add(hessian, bend)
    step = scale(solve(hessian, gradient), -1.0)
    downhill, heading = course.downhill[i], course.heading[i]
    course.products[i] = dot(gradient, step), dot(gradient, downhill), dot(gradient, heading)
    course.start[i], course.downhill[i] = point, step


@kernel
def _advance(i: int, region: Region, course: Course, turning: int, memory: float, length: float) -> None:
    if turning:
        course.heading[i] = add_scaled(course.downhill[i], course.heading[i], memory)
    region.points[region.vertices[i]] = add_scaled(course.start[i], course.heading[i], length)


def _descend(work: WorkingMesh, region: Region, softness: float, steps: int, settled: float) -> None:
    """Polak and Ribière's conjugate gradients, with a parabola for the line search."""
    device, count = work.device, len(region.vertices)
    course = Course(*(device.zeros((count, width), np.float64) for width in [work.dimension] * 3 + [3]))
    costs = device.empty(len(region.cells), np.float64)

    def total() -> float:
        device.run(_cost, len(costs), region, softness, costs)
        return float(reduce(device, costs, "sum"))

    def cost_at(length: float, turning: int = 0, memory: float = 0.0) -> float:
        device.run(_advance, count, region, course, turning, memory, length)
        return total()

    cost, length, previous = total(), 1.0, -math.inf
    for _ in range(steps):
        device.run(_survey, count, region, softness, course)
        steepest, repeated, along = reduce(device, course.products, "sum").tolist()
        if not steepest < 0:
            return
        memory = max((steepest - repeated) / previous, 0.0)
        memory = memory if steepest + memory * along < 0 else 0.0
        slope, previous = steepest + memory * along, steepest
        reached = cost_at(length, 1, memory)
        for _ in range(SHORTENINGS):
            rise = reached - cost - slope * length
            length *= min(max(-0.5 * slope * length / rise, 0.1), 4.0) if rise > 0 else 2.0
            if (reached := cost_at(length)) < cost:
                break
        else:
            cost_at(0.0)
            return
        if cost - reached < settled * cost:
            return
        cost = reached


@kernel
def _seed(i: int, cells: Table, elements: Table, classification: Table, rings: Table) -> None:
    for vertex in elements[cells[i]]:
        if classification[vertex] == len(elements[0]) - 1:
            rings[vertex] = 1


@kernel
def _widen(vertex: int, stars: Stars, classification: Table, ring: int, rings: Table) -> None:
    """An inner vertex has only cells in its star."""
    for place in star(stars, vertex) if rings[vertex] == ring else range(0):
        for other in others_at(stars, place):
            if classification[other] == classification[vertex] and rings[other] == 0:
                rings[other] = ring + 1


@kernel
def _mark_cells(i: int, vertices: Table, stars: Stars, marks: Table) -> None:
    for place in star(stars, widen(vertices[i])):
        marks[element_at(stars, place)] = 1


def _region(work: WorkingMesh, tangled: Array, depth: int) -> tuple[Region, int]:
    """The inner vertices within so many rings of some cells, and how many rings there really are."""
    device = work.device
    rings, marks = device.zeros(work.vertex_count, np.int32), device.zeros(work.element_count, np.uint8)
    device.run(_seed, len(tangled), tangled, work.elements, work.classification, rings)
    for ring in range(1, depth):
        device.run(_widen, work.vertex_count, work.stars, work.classification, ring, rings)
    vertices = select(device, rings)
    device.run(_mark_cells, len(vertices), vertices, work.stars, marks)
    sizes = device.zeros(work.element_count, np.float64)
    region = Region(work.points, work.stars, vertices, select(device, marks), sizes)
    return region, int(reduce(device, rings, "max"))


@kernel
def _measure(i: int, region: Region, resizing: int, results: Table) -> None:
    cell = region.cells[i]
    spokes = spokes_of(take(region.points, region.stars.elements[cell]))
    volume, regular = determinant(spokes), regular_determinant(spokes, spread(spokes, None))
    results[i] = max(100.0 * FLAT * regular - volume, 0.0) if regular > 0.0 else math.inf
    if resizing:
        region.sizes[cell] = regular


def _overlap(work: WorkingMesh, region: Region, resizing: int = 0) -> float:
    """The volume of the inverted cells, which is 0 only if none is flat either."""
    results = work.device.empty(len(region.cells), np.float64)
    work.device.run(_measure, len(results), region, resizing, results)
    return float(reduce(work.device, results, "sum"))


def _lay_out(work: WorkingMesh, region: Region) -> float:
    """Returns the overlap that is left."""
    steps = FEWEST_STEPS + int(len(region.vertices) ** (1 / work.dimension))
    _descend(work, region, SPRINGS, SPRING_STEPS * steps, SPRINGS_SETTLED)
    overlap, softness = _overlap(work, region, resizing=1), SOFTEST
    while softness > HARDEST and overlap < math.inf:
        _descend(work, region, softness, steps, SETTLED)
        if not (overlap := _overlap(work, region)):
            break
        softness *= HARDENING
    return overlap


def unfold(work: WorkingMesh, tangled: Array, moved: Array) -> None:
    """Open the cells round the `tangled` ones and set `moved`; or, if that fails, change nothing."""
    device, depth, least = work.device, FIRST_RINGS, math.inf
    while True:
        region, rings = _region(work, tangled, depth)
        if not rings:
            return
        before = gather(device, work.points, region.vertices)
        if not (overlap := _lay_out(work, region)):
            scatter(device, device.full(len(before), MOVE, np.uint8), region.vertices, moved)
            return
        scatter(device, before, region.vertices, work.points)
        if rings < depth or not overlap < HEADWAY * least:
            return
        depth, least = WIDENING * depth, overlap
