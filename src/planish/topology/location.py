"""Find the cell that holds a point, by walking from a cell nearby."""

from typing import NamedTuple

from planish.compute import Table, device_function
from planish.compute.primitives import Row, dot, filled, pick, scale, take
from planish.numerics.simplex import barycentric
from planish.numerics.vectors import higher
from planish.topology.elements import ABSENT, element_of, is_cell, member_of, shuffled
from planish.topology.stars import Stars, across, element_at, row_at, star, star_size

INSIDE = -1e-12  # the least weight of a point that is on a facet but for rounding
LONGEST_WALK = 10_000


class Background(NamedTuple):
    """A mesh as it came, which stays as it is while a copy changes."""

    points: Table
    stars: Stars


@device_function
def first_cell(stars: Stars, vertex: int, otherwise: int) -> int:
    """A cell of a vertex to start walks from. If it has none, `otherwise` or cell 0 stands in."""
    if star_size(stars, vertex) and is_cell(row_at(stars, star(stars, vertex).start)):
        return element_at(stars, star(stars, vertex).start)
    return max(otherwise, 0)


@device_function
def _least(weights: Row) -> float:
    """Minus infinity for the weights in a flat cell."""
    least = min(weights[0], weights[1], weights[2], weights[-1])
    return least if abs(dot(weights, filled(weights, 1.0)) - 1.0) < 0.5 else -1e300


@device_function
def walk(background: Background, start: int, point: Row) -> tuple[int, Row, float]:
    """The cell of a point, the weights of its corners, and the least weight before they were clamped.

    A walk that the boundary stops gives the best cell that it met, and a least weight below INSIDE.
    """
    stars = background.stars
    cell, previous = start, ABSENT
    best, best_least = start, -1e300
    best_weights = filled(stars.elements[start], 1.0)
    for step in range(LONGEST_WALK):
        weights = barycentric(take(background.points, stars.elements[cell]), point)
        least = _least(weights)
        if least > best_least:
            best, best_least, best_weights = cell, least, weights
        if least >= INSIDE:
            break
        # Leaving by any facet that the point is behind, at random, cannot go round in circles for long.
        onward, turn = ABSENT, shuffled(step + cell)
        for k in range(len(weights)):
            corner = (turn + k) % len(weights)
            if onward == ABSENT and not pick(weights, corner) >= INSIDE:
                facing = across(stars, member_of(cell, corner))
                if facing != ABSENT and element_of(facing) != previous:
                    onward = element_of(facing)
        if onward == ABSENT:
            break
        cell, previous = onward, cell
    clamped = higher(best_weights, filled(best_weights, 0.0))
    return best, scale(clamped, 1.0 / dot(clamped, filled(clamped, 1.0))), best_least
