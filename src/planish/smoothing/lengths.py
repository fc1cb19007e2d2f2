"""A cost on edges that are far from unit length, which adaptation adds to that of the cells."""

from planish.compute import Table, shared
from planish.compute.primitives import Row, add, add_scaled, dot, scale, sub, widen
from planish.geometry.tensors import add_outer, times
from planish.mesh.working import Tables, metric_at

SATURATION = 60.0


@shared
def _edge(mesh: Tables, point: Row, own: Row, other: int) -> tuple[float, float, Row]:
    """t⁴ and t⁻⁴ for the squared length t in the mean of the end metrics, and the gradient of ln t."""
    edge = sub(point, mesh.points[other])
    doubled = add(times(own, edge), times(metric_at(mesh.metric, other), edge))
    square = 0.5 * dot(edge, doubled)
    inverse = 1.0 / square
    square, twice = square * square, inverse * inverse
    return square * square, twice * twice, scale(doubled, inverse)


@shared
def _bounded(long: float, short: float) -> float:
    """Edges that are far off are for the other passes to mend."""
    return 1.0 / (1.0 + (long + short) / SATURATION)


@shared
def length_cost(mesh: Tables, point: Row, own: Row, neighbours: Table, count: int) -> float:
    cost = 0.0
    for k in range(count):
        long, short, _ = _edge(mesh, point, own, widen(neighbours[k]))
        cost += (long + short) * _bounded(long, short)
    return cost


@shared
def add_length_model(
    mesh: Tables,
    vertex: int,
    neighbours: Table,
    count: int,
    weight: float,
    cost: float,
    gradient: Row,
    curvature: Row,
) -> tuple[float, Row, Row]:
    point, own = mesh.points[vertex], metric_at(mesh.metric, vertex)
    for k in range(count):
        long, short, slope = _edge(mesh, point, own, widen(neighbours[k]))
        damping = _bounded(long, short)
        cost += weight * (long + short) * damping
        gradient = add_scaled(gradient, slope, 4.0 * weight * (long - short) * damping * damping)
        curvature = add_outer(curvature, slope, 16.0 * weight * (long + short) * damping * damping)
    return cost, gradient, curvature
