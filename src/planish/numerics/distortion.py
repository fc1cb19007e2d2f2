"""The distortion D of a cell, which is 1/shape, and its derivatives by the corner that its spokes leave.

D is a power of the spread over the determinant. The first is quadratic in the corner and the second linear,
so the derivatives are exact and cheap.
"""

from typing import NamedTuple

from planish.compute import device_function
from planish.compute.primitives import Row, add_scaled, dot, scale
from planish.numerics.simplex import cell_density, determinant_gradient, spread, total
from planish.numerics.tensors import add_outer, tensor_of, times


class Terms(NamedTuple):
    """A cell's determinant and spread in the metric, each with its gradient."""

    volume: float
    volume_gradient: Row
    spread: float
    spread_gradient: Row


@device_function
def distortion_terms(spokes: Row, metric: Row) -> Terms:
    gradient = scale(determinant_gradient(spokes), cell_density(spokes, metric))
    spread_gradient = scale(times(metric, total(spokes)), -2.0)
    return Terms(-dot(gradient, spokes[0]), gradient, spread(spokes, metric), spread_gradient)


@device_function
def add_derivatives(sums: Row, spokes: Row, metric: Row, terms: Terms, reciprocals: Row, weights: Row) -> Row:
    """Add the gradient and the Hessian of a cell's cost to those in `sums`.

    Args:
        reciprocals: of the determinant and of the spread.
        weights: the cost's first and second derivatives by ln D, and its second by the spread's logarithm.
    """
    (gradient, hessian), (first, second, by_spread), d = sums, weights, len(spokes)
    of_volume = scale(terms.volume_gradient, reciprocals[0])
    of_spread = scale(terms.spread_gradient, reciprocals[1])
    slope = add_scaled(scale(of_spread, 0.5 * d), of_volume, -1.0)  # ∇ ln D
    hessian = add_scaled(hessian, tensor_of(metric, slope), first * d * d * reciprocals[1])
    hessian = add_outer(add_outer(hessian, of_volume, first), of_spread, by_spread - 0.5 * d * first)
    return add_scaled(gradient, slope, first), add_outer(hessian, slope, second)
