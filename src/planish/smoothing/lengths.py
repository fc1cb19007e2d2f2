"""A cost on edges that are not of unit length, which adaptation adds to that of the cells.

With t the squared length, it is t⁴ + t⁻⁴: flat near 1, and steep at the ends of the unit range. It levels
off beyond, as edges that are far off are for splits and collapses to deal with.
"""

from typing import Any

from planish.compute import device_function
from planish.compute.primitives import Row, add_scaled, dot, filled, scale, sub, widen
from planish.compute.teams import own_part
from planish.domain.working import Tables, isotropic_at, metric_at
from planish.numerics.tensors import add_outer, diagonal, times
from planish.topology.links import Link

CEILING = 60.0


@device_function
def length_model(
    link: Link, mesh: Tables, vertex: int, point: Row, weight: Any, unit: float
) -> tuple[float, Row]:
    """A team member's share of the cost, and of its gradient and the positive part of its Hessian."""
    cost, gradient, hessian = 0.0, filled(point, 0.0), diagonal(point, 0.0)
    if link is None:
        return cost, (gradient, hessian)
    per_unit = 1.0 / (unit * unit)
    for k in own_part(range(link.size)):
        other = widen(link.vertices[k])
        edge = sub(point, mesh.points[other])
        near = scale(times(metric_at(mesh.metric, vertex), edge), isotropic_at(mesh.isotropic, vertex))
        far = times(metric_at(mesh.metric, other), edge)
        both = scale(add_scaled(near, far, isotropic_at(mesh.isotropic, other)), per_unit)
        square = 0.5 * dot(edge, both)  # in the mean of the two metrics
        inverse = 1.0 / square
        long, short, slope = square**4, inverse**4, scale(both, inverse)
        damping = CEILING / (CEILING + long + short)
        cost += weight * (long + short) * damping
        gradient = add_scaled(gradient, slope, 4.0 * weight * (long - short) * damping * damping)
        hessian = add_outer(hessian, slope, 16.0 * weight * (long + short) * damping * damping)
    return cost, (gradient, hessian)
