"""The Lipnikov quality of the cells round a vertex, by which the Laplacian and L∞ methods judge a move."""

from planish.compute import Table, device_function, device_function_or_none, kernel
from planish.compute.primitives import Row, add, scale, take, widen
from planish.domain.working import Tables, metric_at
from planish.numerics.lipnikov import lipnikov
from planish.numerics.simplex import spokes_to, total
from planish.numerics.tensors import as_metric
from planish.smoothing.visit import Visits, settle, trial_of
from planish.topology.elements import is_cell, member_of, others
from planish.topology.stars import others_at, star

LEAST_GAIN = 1e-4
LEAST_SHARE = 0.01  # of the quality, where that is less: a mesh far from its metric's size scores near 0
BARELY_VALID = 1e-300


@device_function_or_none
def mean_metric(metric: Table, own: Row, rest: Row) -> Row:
    return as_metric(scale(add(own, total(take(metric, rest))), 1.0 / (len(rest) + 1))[:-1])


@device_function
def _worst(mesh: Tables, vertex: int, point: Row, own: Row) -> float:
    worst = 1.0
    for place in star(mesh.stars, vertex):
        rest = others_at(mesh.stars, place)
        if is_cell(rest):
            quality = lipnikov(spokes_to(point, take(mesh.points, rest)), mean_metric(mesh.metric, own, rest))
            worst = min(worst, quality) if quality == quality else -1.0
    return worst


@device_function
def patch_quality(mesh: Tables, vertex: int, point: Row) -> float:
    """The least quality of the vertex's cells if it were at `point`, with the metric that it has."""
    return _worst(mesh, vertex, point, metric_at(mesh.metric, vertex))


@device_function
def bar_above(quality: float) -> float:
    """What a patch of this quality must reach for a move to count. It is always positive."""
    return max(quality + min(LEAST_GAIN, LEAST_SHARE * quality), BARELY_VALID)


@kernel
def confirm_lipnikov(i: int, mesh: Tables, visits: Visits) -> None:
    if visits.probes.live[i]:
        vertex, point, metric = trial_of(mesh, visits, i)
        settle(mesh, visits, i, _worst(mesh, vertex, point, metric))


@kernel
def score_lipnikov(cell: int, points: Table, metric: Table, elements: Table, qualities: Table) -> None:
    vertex, rest = widen(elements[cell][0]), others(elements, member_of(cell, 0))
    spokes = spokes_to(points[vertex], take(points, rest))
    qualities[cell] = lipnikov(spokes, mean_metric(metric, metric_at(metric, vertex), rest))
