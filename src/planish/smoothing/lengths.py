"""A cost on edges that are not of unit length, which adaptation adds to that of the cells.

With t the squared length, it is t⁴ + t⁻⁴: flat near 1, and steep at the ends of the unit range. It levels
off beyond, as edges that are far off are for splits and collapses to deal with.
"""

from planish.compute import device_function
from planish.compute.primitives import Row, add_scaled, dot, filled, scale, sub, widen
from planish.compute.teams import own_part, team_sum
from planish.domain.working import Tables, isotropic_at, metric_at
from planish.numerics.tensors import add_outer, diagonal, times
from planish.topology.links import Link

CEILING = 60.0


@device_function
def _edge(mesh: Tables, vertex: int, point: Row, other: int) -> tuple[float, float, float, Row]:
    """t⁴ and t⁻⁴ in the mean of the end metrics, the factor that levels them off, and ∇ ln t."""
    edge = sub(point, mesh.points[other])
    near = scale(times(metric_at(mesh.metric, vertex), edge), isotropic_at(mesh.isotropic, vertex))
    doubled = add_scaled(
        near, times(metric_at(mesh.metric, other), edge), isotropic_at(mesh.isotropic, other)
    )
    square = 0.5 * dot(edge, doubled)
    inverse = 1.0 / square
    long, short = (square * square) * (square * square), (inverse * inverse) * (inverse * inverse)
    return long, short, CEILING / (CEILING + long + short), scale(doubled, inverse)


@device_function
def length_cost(mesh: Tables, vertex: int, link: Link, point: Row) -> float:
    cost = 0.0
    for k in own_part(range(link.size)):
        long, short, damping, _ = _edge(mesh, vertex, point, widen(link.vertices[k]))
        cost += (long + short) * damping
    return team_sum(cost)


@device_function
def length_model(mesh: Tables, vertex: int, link: Link, weight: float) -> tuple[float, Row, Row]:
    """The weighted cost, its gradient, and the positive part of its Hessian."""
    point = mesh.points[vertex]
    cost, gradient, curvature = 0.0, filled(point, 0.0), diagonal(point, 0.0)
    for k in own_part(range(link.size)):
        long, short, damping, slope = _edge(mesh, vertex, point, widen(link.vertices[k]))
        cost += weight * (long + short) * damping
        gradient = add_scaled(gradient, slope, 4.0 * weight * (long - short) * damping * damping)
        curvature = add_outer(curvature, slope, 16.0 * weight * (long + short) * damping * damping)
    return team_sum(cost), team_sum(gradient), team_sum(curvature)
