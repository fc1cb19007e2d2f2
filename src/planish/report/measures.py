"""Kernels for what one cell shows by itself: its angles, its aspect ratio and its Jacobian."""

import math
from typing import NamedTuple

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add, dot, filled, scale, sub, take
from planish.numerics.quadratic import JACOBIAN_ROUNDING, Nodes, cell_net, scaled_jacobian
from planish.numerics.simplex import size, spokes_of, total
from planish.numerics.vectors import cross, magnitudes, norm, unit

DEGREES = 180 / math.pi
ENDLESS = math.inf


class CellMeasures(NamedTuple):
    min_angle: Table
    max_angle: Table
    aspect_ratio: Table


@kernel
def measure_jacobian(cell: int, points: Table, nodes: Nodes, jacobians: Table) -> None:
    jacobians[cell] = scaled_jacobian(cell_net(points, nodes, cell))


@kernel
def turn_folded(cell: int, jacobians: Table, values: Table) -> None:
    """Make the shapes or mean ratios of folded cells negative. A quarter point's Jacobian of 0 is no fold."""
    if jacobians[cell] < -JACOBIAN_ROUNDING:
        values[cell] = -abs(values[cell])


@device_function
def _sides(spokes: Row) -> Row:
    """One vector for each facet, which add up to zero: a triangle's edges, a tetrahedron's face areas."""
    if len(spokes) == 2:
        return spokes[0], sub(spokes[1], spokes[0]), scale(spokes[1], -1.0)
    a, b, c = spokes
    areas = scale(cross(b, c), 0.5), scale(cross(c, a), 0.5), scale(cross(a, b), 0.5)
    return areas[0], areas[1], areas[2], scale(total(areas), -1.0)


@device_function
def _widened(span: Row, a: Row, b: Row) -> tuple[float, float]:
    """A range of squared tangents of half angles, with that between two sides of these directions."""
    rise, run = add(a, b), sub(a, b)
    square = dot(rise, rise) / dot(run, run)
    return square if square < span[0] else span[0], square if square > span[1] else span[1]


@device_function
def _angle_range(sides: Row) -> tuple[float, float]:
    """From the tangents of the half angles, which keep their digits near 0 and 180 degrees."""
    a, b, c, d = unit(sides[0]), unit(sides[1]), unit(sides[2]), unit(sides[-1])
    if dot(a, a) * dot(b, b) * dot(c, c) * dot(d, d) == 0.0:
        return 0.0, 180.0
    least, most = _widened(_widened(_widened((ENDLESS, 0.0), a, b), a, c), b, c)
    if len(sides) == 4:
        least, most = _widened(_widened(_widened((least, most), a, d), b, d), c, d)
    return 2.0 * DEGREES * math.atan(math.sqrt(least)), 2.0 * DEGREES * math.atan(math.sqrt(most))


@device_function
def _aspect_ratio(sides: Row, like: Row, own_size: float) -> float:
    """OpenFOAM's: it compares the shadows that the facets cast along the axes."""
    shadows, longest = filled(like, 0.0), 0.0
    for side in sides:
        shadows, longest = add(shadows, magnitudes(side)), max(longest, norm(side))
    ratio = max(shadows[0], shadows[1], shadows[-1]) / min(shadows[0], shadows[1], shadows[-1])
    if len(sides) == 4:
        return max(ratio, (shadows[0] + shadows[1] + shadows[-1]) / (6.0 * own_size ** (2.0 / 3.0)))
    # A surface has no axes, so the triangle's longest edge stands for one.
    return ratio if len(like) == 2 else longest * longest / (2.0 * own_size)


@kernel
def measure_cell(cell: int, points: Table, elements: Table, results: CellMeasures) -> None:
    spokes = spokes_of(take(points, elements[cell]))
    sides, own_size = _sides(spokes), abs(size(spokes))
    results.min_angle[cell], results.max_angle[cell] = _angle_range(sides)
    results.aspect_ratio[cell] = _aspect_ratio(sides, spokes[0], own_size) if own_size > 0.0 else ENDLESS
