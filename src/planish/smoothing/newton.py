"""The default method: a Newton step on the distortion of a vertex's cells, and a line search.

Distortion D is 1/shape. A cell costs D + (D/knee)⁵: the first term raises the mean, and the second takes
over in bad cells. The determinant is linear in the vertex and the spread quadratic, so the derivatives are
exact and cheap, and the cost is convex. A further term evens out the sizes in the star, as
measured by the metric or against the mesh's own sizes: shape alone would let a mesh drift towards any
conformal image of itself.
"""

import math
from typing import NamedTuple

from planish.compute import Table, device_function, team_kernel
from planish.compute.primitives import Row, add, add_scaled, dot, filled, scale, sub, take
from planish.compute.teams import own_part, team_max, team_min, team_sum
from planish.domain.working import Tables, corner_metric, metric_at, worst_shape_at
from planish.numerics.ellipsoids import combine, in_frame
from planish.numerics.frames import transposed
from planish.numerics.simplex import (
    FLAT,
    cell_density,
    determinant,
    determinant_gradient,
    regular_determinant,
    spokes_to,
    spread,
    total,
)
from planish.numerics.tensors import add_outer, diagonal, tensor_of, times
from planish.smoothing.lengths import length_cost, length_model
from planish.smoothing.visit import (
    MOVE,
    NUDGE,
    STAY,
    Visits,
    allowed_step,
    offer,
    settle,
    take_turn,
    trial_of,
)
from planish.topology.elements import ABSENT, is_cell
from planish.topology.links import link_of, private_link_of
from planish.topology.orbits import Periodic, shifted_image, vertex_orbit
from planish.topology.stars import others_at, star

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


@device_function
def distortion_terms(spokes: Row, metric: Row) -> tuple[float, Row, float, Row]:
    """A cell's determinant and spread in the metric, each with its gradient."""
    volume_gradient = scale(determinant_gradient(spokes), cell_density(spokes, metric))
    return (
        -dot(volume_gradient, spokes[0]),
        volume_gradient,
        spread(spokes, metric),
        scale(times(metric, total(spokes)), -2.0),
    )


@device_function
def add_curvature(
    curvature: Row,
    spokes: Row,
    metric: Row,
    log_volume_gradient: Row,
    log_spread_gradient: Row,
    per_spread: float,
    weight: float,
) -> Row:
    """Add a multiple of the Hessian of ln D."""
    dimension = len(spokes)
    curvature = add_scaled(
        curvature, tensor_of(metric, log_volume_gradient), weight * dimension * dimension * per_spread
    )
    return add_outer(
        add_outer(curvature, log_volume_gradient, weight), log_spread_gradient, -0.5 * dimension * weight
    )


@device_function
def steep_cost(distortion: float, knee: float) -> float:
    ratio = distortion * (1.0 / knee)
    square = ratio * ratio
    return square * square * ratio


@device_function
def _model(
    mesh: Tables, vertex: int, tuning: Tuning, evenness: float | None
) -> tuple[float, float, int, Row, Row]:
    """The star's cost, worst shape and number of cells, and the cost's gradient and Hessian."""
    point, own = mesh.points[vertex], metric_at(mesh.metric, vertex)
    gradient, curvature = filled(point, 0.0), diagonal(point, 0.0)
    cost, worst, cells = 0.0, 1.0, 0
    large, small, growing, shrinking = 0.0, 0.0, gradient, gradient
    for place in own_part(star(mesh.stars, vertex)):
        rest = others_at(mesh.stars, place)
        if not is_cell(rest):
            continue
        spokes = spokes_to(point, take(mesh.points, rest))
        metric = corner_metric(mesh.metric, vertex, own, rest)
        volume, volume_gradient, squares, spread_gradient = distortion_terms(spokes, metric)
        isotropic = _isotropic_weight(mesh.isotropic, vertex, rest)
        per_all = 1.0 / (volume * squares * isotropic)
        per_volume, per_weighted = per_all * squares * isotropic, per_all * volume
        distortion, per_spread = regular_determinant(spokes, squares) * per_volume, per_weighted * isotropic
        log_volume_gradient = scale(volume_gradient, per_volume)
        log_spread_gradient = scale(spread_gradient, per_spread)
        slope = add_scaled(scale(log_spread_gradient, 0.5 * len(spokes)), log_volume_gradient, -1.0)
        steep = steep_cost(distortion, tuning.knee)
        first, second = distortion + POWER * steep, distortion + POWER * POWER * steep
        gradient = add_scaled(gradient, slope, first)
        cost, worst, cells = cost + distortion + steep, max(worst, distortion), cells + 1
        # This is `add_curvature`, with the terms in `log_spread_gradient` gathered into one product.
        spread_weight = -0.5 * len(spokes) * first
        if evenness is not None:
            large, small = large + squares * isotropic, small + per_weighted
            growing = add_scaled(growing, spread_gradient, isotropic)
            shrinking = add_scaled(shrinking, log_spread_gradient, per_weighted)
            spread_weight = spread_weight + 2.0 * evenness
        curvature = add_scaled(
            curvature, tensor_of(metric, point), first * len(spokes) * len(spokes) * per_spread
        )
        curvature = add_outer(
            add_outer(add_outer(curvature, log_volume_gradient, first), log_spread_gradient, spread_weight),
            slope,
            second,
        )
    cost, worst, cells = team_sum(cost), team_max(worst), team_sum(cells)
    gradient, curvature = team_sum(gradient), team_sum(curvature)
    if evenness is not None:
        (large, small), growing, shrinking = team_sum((large, small)), team_sum(growing), team_sum(shrinking)
        weight = evenness / cells
        cost += weight * large * small
        gradient = add_scaled(add_scaled(gradient, growing, weight * small), shrinking, -weight * large)
    return cost, 1.0 / worst, cells, gradient, curvature


@device_function
def _isotropic_weight(isotropic: Table, vertex: int, rest: Row) -> float:
    """What makes the spreads of a star's cells comparable. A metric does so by itself."""
    if isotropic is None:
        return 1.0
    theirs = take(isotropic, rest)
    return isotropic[vertex] + dot(theirs, filled(theirs, 1.0))


@device_function
def _cost_at(
    mesh: Tables, vertex: int, point: Row, own: Row, tuning: Tuning, evenness: float | None
) -> tuple[float, float]:
    """The star's cost and worst shape with the vertex at `point`. The cost means nothing if that is 0."""
    cost, worst, cells, large, small = 0.0, 1.0, 0, 0.0, 0.0
    for place in own_part(star(mesh.stars, vertex)):
        rest = others_at(mesh.stars, place)
        if not is_cell(rest):
            continue
        spokes = spokes_to(point, take(mesh.points, rest))
        metric = corner_metric(mesh.metric, vertex, own, rest)
        volume, squares = determinant(spokes) * cell_density(spokes, metric), spread(spokes, metric)
        weighted = squares * _isotropic_weight(mesh.isotropic, vertex, rest)
        per_both = 1.0 / (volume * weighted)
        distortion = regular_determinant(spokes, squares) * per_both * weighted
        cost, cells = cost + distortion + steep_cost(distortion, tuning.knee), cells + 1
        worst = max(worst, distortion if volume > 0.0 else math.inf)
        large, small = large + weighted, small + per_both * volume
    cost = team_sum(cost)
    if evenness is not None:
        large, small = team_sum((large, small))
        cost += evenness / team_sum(cells) * large * small
    return cost, 1.0 / team_max(worst)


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


@device_function
def _add_images(
    periodic: Periodic, mesh: Tables, vertex: int, tuning: Tuning, units: float | None, model: Row
) -> Row:
    """Add to a vertex's `_model` those of its periodic images, turned back to its own axes."""
    if periodic is None:
        return model
    (cost, worst, cells, gradient, curvature), orbit = model, vertex_orbit(periodic, mesh.stars, vertex)
    for image in range(1, orbit.size):
        other, rotation = orbit.ends[image][0], orbit.rotations[image]
        more, least, count, slope, bend = _model(mesh, other, tuning, tuning.evenness)
        if units is not None:
            lengths = length_model(mesh, other, private_link_of(mesh.stars, other), units)
            more, slope, bend = more + lengths[0], add(slope, lengths[1]), add(bend, lengths[2])
        cost, worst, cells = cost + more, min(worst, least), cells + count
        gradient = add(gradient, combine(rotation, slope))
        curvature = add(curvature, in_frame(bend, transposed(rotation)))
    return cost, worst, cells, gradient, curvature


@device_function
def _add_images_at(
    periodic: Periodic, mesh: Tables, vertex: int, shift: Row, tuning: Tuning, units: float | None, own: Row
) -> tuple[float, float]:
    """The same for `_cost_at`."""
    if periodic is None:
        return own
    (cost, worst), orbit = own, vertex_orbit(periodic, mesh.stars, vertex)
    for image in range(1, orbit.size):
        other, point = shifted_image(mesh.points, orbit, image, shift)
        more, least = _cost_at(mesh, other, point, metric_at(mesh.metric, other), tuning, tuning.evenness)
        if units is not None:
            more += units * length_cost(mesh, other, private_link_of(mesh.stars, other), point)
        cost, worst = cost + more, min(worst, least)
    return cost, worst


@device_function
def _choose(
    mesh: Tables, vertex: int, tuning: Tuning, units: float | None, judged: bool
) -> tuple[int, Row, float]:
    """`judged` says that the choice is only a trial, whose worst cell will be looked at again."""
    here = mesh.points[vertex]
    cost, gradient, curvature = 0.0, filled(here, 0.0), diagonal(here, 0.0)
    if units is not None:
        link = link_of(mesh.stars, vertex)
        cost, gradient, curvature = length_model(mesh, vertex, link, units)
    model = _add_images(
        mesh.periodic, mesh, vertex, tuning, units, _model(mesh, vertex, tuning, tuning.evenness)
    )
    cells_cost, worst, cells, cells_gradient, cells_curvature = model
    cost, gradient = cost + cells_cost, add(gradient, cells_gradient)
    step = allowed_step(mesh, vertex, add(curvature, cells_curvature), scale(gradient, -1.0))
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
        own = _cost_at(mesh, vertex, point, metric_at(mesh.metric, vertex), tuning, tuning.evenness)
        new_cost, new_worst = _add_images_at(
            mesh.periodic, mesh, vertex, sub(point, here), tuning, units, own
        )
        if units is not None:
            new_cost += units * length_cost(mesh, vertex, link, point)
        if new_worst >= bar and new_cost < cost:
            return MOVE if cost - new_cost > tuning.wake * cells else NUDGE, point, bar
        length *= 0.4
        point = add_scaled(here, step, length)
    return STAY, here, bar


@team_kernel
def newton(i: int, mesh: Tables, visits: Visits, tuning: Tuning) -> None:
    vertex = take_turn(mesh, visits, i)
    if vertex != ABSENT:
        judged = mesh.classification[vertex] < visits.below
        offer(mesh, visits, i, _choose(mesh, vertex, tuning, tuning.units, judged))


@team_kernel
def confirm_shape(i: int, mesh: Tables, visits: Visits) -> None:
    if visits.probes.live[i]:
        vertex, point, metric = trial_of(visits, i)
        settle(mesh, visits, i, worst_shape_at(mesh, vertex, point, metric))
