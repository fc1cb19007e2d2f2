"""The default method: a Newton step on the distortion of a vertex's cells, and a line search.

A cell of distortion D costs D + (D/knee)^POWER, which is convex: the first term raises the mean, and the
second takes over in bad cells. A further term evens out the sizes in the star, as measured by the metric or
against the mesh's own sizes: shape alone would let a mesh drift towards any conformal image of itself.
"""

import math
from typing import Any, NamedTuple

from planish.compute import Table, device_function, device_function_or_none, team_kernel
from planish.compute.kernel import returns_scratch
from planish.compute.primitives import Row, add, add_scaled, dot, filled, scale, sub, take, widen
from planish.compute.teams import own_part, team_max, team_min, team_sum
from planish.domain.working import Tables, corner_metric, metric_at
from planish.numerics.distortion import add_derivatives, distortion_terms
from planish.numerics.ellipsoids import combine, in_frame
from planish.numerics.frames import transposed
from planish.numerics.simplex import FLAT, determinant_gradient, regular_determinant, spokes_to
from planish.numerics.tensors import diagonal
from planish.smoothing.lengths import length_model
from planish.smoothing.visit import MOVE, NUDGE, STAY, Visits, allowed_step, offer, take_turn
from planish.topology.elements import ABSENT, is_cell
from planish.topology.links import Link, link_of, private_link_of
from planish.topology.orbits import Periodic, shifted_image, vertex_orbit
from planish.topology.stars import Stars, others_at, star

POWER = 5
HALVINGS = 4
LEAST_KEPT = 0.5  # of a star's worst shape, whatever the guard
TRUSTED = 0.1  # the share of the cost that a step may promise for the model to need no line search
BOLDEST = 3.0  # times the Newton step, which falls short where one bad cell dominates


class Tuning(NamedTuple):
    knee: float  # the distortion at which the steep term is 1
    guard: float  # a star's worst shape may fall, but not below this; with 0, it is not even looked at
    evenness: float | None  # the weight of the size term
    wake: float  # the gain for each cell that wakes the neighbours
    rest: float  # the gain for each cell below which a vertex stays
    stride: float  # over-relaxation
    units: float | None = None  # the weight of the cost on edges that are not of unit length
    unit: float = 1.0  # that length


class Model(NamedTuple):
    cost: float
    worst: float  # a shape
    cells: int
    gradient: Row
    hessian: Row


@device_function
def steep_cost(distortion: float, knee: float) -> float:
    return (distortion * (1.0 / knee)) ** POWER


@device_function
def _model(
    mesh: Tables, link: Link, vertex: int, point: Row, tuning: Tuning, evenness: float | None, full: Any
) -> Model:
    """Of a star whose vertex is at `point`. Its cost means nothing if its worst shape is 0."""
    own = metric_at(mesh.metric, vertex)
    cost, sums = length_model(link, mesh, vertex, point, tuning.units, tuning.unit)
    worst, cells, large, small = 1.0, 0, 0.0, 0.0
    growing = shrinking = filled(point, 0.0)
    for place in own_part(star(mesh.stars, vertex)):
        rest = others_at(mesh.stars, place)
        if not is_cell(rest):
            continue
        spokes = spokes_to(point, take(mesh.points, rest))
        metric = corner_metric(mesh.metric, vertex, own, rest)
        weight = _isotropic_weight(mesh.isotropic, vertex, rest)
        terms = distortion_terms(spokes, metric)
        size = terms.spread * weight
        per_both = 1.0 / (terms.volume * size)  # one division serves for all
        per_size, reciprocals = per_both * terms.volume, (per_both * size, per_both * terms.volume * weight)
        distortion = regular_determinant(spokes, terms.spread) * reciprocals[0]
        steep, by_spread = steep_cost(distortion, tuning.knee), 0.0
        cost, cells = cost + distortion + steep, cells + 1
        worst = max(worst, distortion if terms.volume > 0.0 else math.inf)
        if evenness is not None:
            large, small, by_spread = large + size, small + per_size, 2.0 * evenness
            growing = add_scaled(growing, terms.spread_gradient, weight)
            shrinking = add_scaled(shrinking, terms.spread_gradient, reciprocals[1] * per_size)
        weights = distortion + POWER * steep, distortion + POWER * POWER * steep, by_spread
        sums = add_derivatives(sums, spokes, metric, terms, reciprocals, weights)
    (gradient, hessian), cost, cells = sums, team_sum(cost), team_sum(cells)
    if evenness is not None:
        large, small = team_sum((large, small))
        cost += evenness / cells * large * small
        evening = add_scaled(scale(growing, small), shrinking, -large)
        gradient = add_scaled(gradient, evening, evenness / cells)
    if full is None:  # the compiler then drops all work on the derivatives
        return Model(cost, 1.0 / team_max(worst), cells, point, diagonal(point, 0.0))
    return Model(cost, 1.0 / team_max(worst), cells, team_sum(gradient), team_sum(hessian))


@device_function
def _isotropic_weight(isotropic: Table, vertex: int, rest: Row) -> float:
    """What makes the spreads of a star's cells comparable. A metric does so by itself."""
    if isotropic is None:
        return 1.0
    theirs = take(isotropic, rest)
    return isotropic[vertex] + dot(theirs, filled(theirs, 1.0))


@device_function
def _stays_open(mesh: Tables, vertex: int, point: Row) -> bool:
    """Whether every cell keeps a fair share of its size, which is far cheaper to learn than its shape."""
    step, room = sub(point, mesh.points[vertex]), True
    for place in own_part(star(mesh.stars, vertex)):
        rest = others_at(mesh.stars, place)
        if is_cell(rest):
            spokes = spokes_to(point, take(mesh.points, rest))
            volume_gradient = determinant_gradient(spokes)
            room &= dot(volume_gradient, spokes[0]) < min(0.0, dot(volume_gradient, step))
    return team_min(room) != 0


@returns_scratch
@device_function_or_none
def _link(units: float | None, stars: Stars, vertex: int) -> Link:
    return link_of(stars, vertex)


@returns_scratch
@device_function_or_none
def _image_link(units: float | None, stars: Stars, vertex: int) -> Link:
    return private_link_of(stars, vertex)  # the team's tables still hold the leader's


@device_function
def _add_images(
    periodic: Periodic, mesh: Tables, vertex: int, shift: Row, tuning: Tuning, full: int | None, model: Model
) -> Model:
    """Add to a vertex's model those of its periodic images, turned back to its own axes."""
    if periodic is None:
        return model
    orbit = vertex_orbit(periodic, mesh.stars, vertex)
    for image in range(1, orbit.size):
        (other, point), rotation = shifted_image(mesh.points, orbit, image, shift), orbit.rotations[image]
        its_link = _image_link(tuning.units, mesh.stars, other)
        more = _model(mesh, its_link, other, point, tuning, tuning.evenness, full)
        gradient = add(model.gradient, combine(rotation, more.gradient))
        hessian = add(model.hessian, in_frame(more.hessian, transposed(rotation)))
        cost, worst = model.cost + more.cost, min(model.worst, more.worst)
        model = Model(cost, worst, model.cells + more.cells, gradient, hessian)
    return model


@device_function
def _choose(mesh: Tables, vertex: int, tuning: Tuning, judged: bool) -> tuple[int, Row, float]:
    """`judged` says that the choice is only a trial, whose worst cell will be looked at again."""
    here, link = mesh.points[vertex], _link(tuning.units, mesh.stars, vertex)
    model = _model(mesh, link, vertex, here, tuning, tuning.evenness, widen(1))
    model = _add_images(mesh.periodic, mesh, vertex, filled(here, 0.0), tuning, widen(1), model)
    cost, worst, cells, gradient, hessian = model
    step = allowed_step(mesh, vertex, hessian, scale(gradient, -1.0))
    promise = -dot(gradient, step)
    bar = max(min(worst * (1.0 + 1e-12), tuning.guard), LEAST_KEPT * worst, FLAT)
    if not 0.5 * promise > tuning.rest * cells:
        return STAY, here, bar
    # Newton's step on the logarithm of the cost is the same but for this factor.
    length = max(tuning.stride, 1.0 / max(1.0 - promise / cost, 1.0 / BOLDEST))
    point = add_scaled(here, step, length)
    if promise < TRUSTED * cost and (judged or (tuning.guard == 0.0 and _stays_open(mesh, vertex, point))):
        return MOVE if 0.5 * promise > tuning.wake * cells else NUDGE, point, bar
    for _ in range(HALVINGS):
        new = _model(mesh, link, vertex, point, tuning, tuning.evenness, None)
        new = _add_images(mesh.periodic, mesh, vertex, sub(point, here), tuning, None, new)
        if new.worst >= bar and new.cost < cost:
            return MOVE if cost - new.cost > tuning.wake * cells else NUDGE, point, bar
        length *= 0.4
        point = add_scaled(here, step, length)
    return STAY, here, bar


@team_kernel
def newton(i: int, mesh: Tables, visits: Visits, tuning: Tuning) -> None:
    vertex = take_turn(mesh, visits, i)
    if vertex != ABSENT:
        judged = mesh.classification[vertex] < visits.below
        offer(mesh, visits, i, _choose(mesh, vertex, tuning, judged))
