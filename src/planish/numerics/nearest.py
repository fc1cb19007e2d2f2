"""The point of a segment, triangle or tetrahedron that is nearest to another point."""

import math

from planish.compute import device_function
from planish.compute.primitives import Row, add_scaled, dot, filled, pick, sub
from planish.numerics.ellipsoids import combine, least
from planish.numerics.frames import coordinates, duals
from planish.numerics.simplex import corner_weights, spokes_of


@device_function
def _spread(like: Row, corners: Row, weights: Row) -> Row:
    """The weights of three corners as a row of weights for all."""
    row = filled(like, 0.0)
    for k in range(3):
        row = add_scaled(row, corner_weights(like, corners[k]), weights[k])
    return row


@device_function
def nearest(corners: Row, count: int, point: Row) -> tuple[Row, float]:
    """The weights of the nearest point of the first `count` corners' simplex, and its squared distance."""
    if count == len(corners) and count == len(point) + 1:
        inside = coordinates(duals(spokes_of(corners)), sub(point, corners[0]))
        if least(inside) >= 0.0 and dot(inside, inside) < 2.0:
            return inside, 0.0
    best, best_gap = corner_weights(corners, 0), math.inf
    for i in range(count):
        start = pick(corners, i)
        offset = sub(point, start)
        for j in range(i):
            edge = sub(pick(corners, j), start)
            along = min(max(dot(offset, edge) / dot(edge, edge), 0.0), 1.0) if dot(edge, edge) > 0.0 else 0.0
            miss = add_scaled(offset, edge, -along)
            if dot(miss, miss) < best_gap:
                best, best_gap = _spread(corners, (i, j, j), (1.0 - along, along, 0.0)), dot(miss, miss)
            for k in range(j if len(point) == 3 else 0):
                spokes = edge, sub(pick(corners, k), start)
                weights = coordinates(duals(spokes), offset)
                miss = sub(offset, combine(spokes, weights[1:]))
                if least(weights) > 0.0 and dot(miss, miss) < best_gap:
                    best, best_gap = _spread(corners, (i, j, k), weights), dot(miss, miss)
    return best, best_gap
