"""`linf`: a smart Laplacian step, then climbs up the gradient of the worst cell until another is as bad."""

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add_scaled, dot, filled, take
from planish.domain.working import Tables, metric_at
from planish.numerics.lipnikov import lipnikov_gradient
from planish.numerics.simplex import spokes_to
from planish.numerics.tensors import tensor_of
from planish.smoothing.laplacian import smart_step
from planish.smoothing.patch import bar_above, mean_metric, patch_quality
from planish.smoothing.visit import MOVE, STAY, Visits, allowed_step, offer, take_turn
from planish.topology.elements import ABSENT, is_cell
from planish.topology.stars import others_at, star

GOOD = 0.7
CLIMBS = 5
HALVINGS = 10


@device_function
def _slope(mesh: Tables, vertex: int, point: Row, place: int) -> tuple[float, Row]:
    """The quality of one of the vertex's cells and its gradient. A facet is perfect and stays so."""
    rest = others_at(mesh.stars, place)
    if not is_cell(rest):
        return 1.0, filled(point, 0.0)
    metric = mean_metric(mesh.metric, metric_at(mesh.metric, vertex), rest)
    return lipnikov_gradient(spokes_to(point, take(mesh.points, rest)), metric)


@device_function
def _climb(mesh: Tables, vertex: int, point: Row, quality: float) -> tuple[Row, float]:
    """A better point and its quality, or those given."""
    worst, uphill = 2.0, point
    for place in star(mesh.stars, vertex):
        cell_quality, gradient = _slope(mesh, vertex, point, place)
        if cell_quality < worst:
            worst, uphill = cell_quality, gradient
    # Steepest in the metric, so that the result does not depend on the axes or on the stretching.
    direction = allowed_step(mesh, vertex, tensor_of(metric_at(mesh.metric, vertex), point), uphill)
    rate = dot(direction, uphill)
    if not rate > 0.0:
        return point, quality
    length = (1.0 - worst) / rate
    for place in star(mesh.stars, vertex):
        cell_quality, gradient = _slope(mesh, vertex, point, place)
        closing = rate - dot(direction, gradient)
        if closing > 0.0 and cell_quality > worst:
            length = min(length, (cell_quality - worst) / closing)
    bar = bar_above(quality)
    for _ in range(HALVINGS):
        if worst + length * rate < bar:
            break
        trial = add_scaled(point, direction, length)
        reached = patch_quality(mesh, vertex, trial)
        if reached >= bar:
            return trial, reached
        length *= 0.5
    return point, quality


@kernel
def linf(i: int, mesh: Tables, visits: Visits, marks: Table) -> None:
    vertex = take_turn(mesh, visits, i)
    if vertex != ABSENT:
        point, quality, bar = smart_step(mesh, marks, vertex)
        for _ in range(CLIMBS):
            if quality > GOOD:
                break
            before = quality
            point, quality = _climb(mesh, vertex, point, quality)
            if quality == before:
                break
        offer(mesh, visits, i, (MOVE if quality >= bar else STAY, point, bar))
