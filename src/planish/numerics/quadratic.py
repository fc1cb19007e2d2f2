"""One triangle or tetrahedron of second order, as a Bézier simplex.

Its control points are its corners and one point for each edge. Row j of that symmetric net is itself a
simplex, and the rows blended by barycentric weights give the simplex that is tangent to the cell there, at
half its scale.
"""

import math
from typing import NamedTuple

from planish.compute import Table, device_function
from planish.compute.primitives import (
    Row,
    add,
    add_scaled,
    dot,
    entry,
    filled,
    pick,
    scale,
    scratch,
    sub,
    widen,
)
from planish.numerics.simplex import barycentric, blend, corner_weights, determinant, size, spokes_of
from planish.numerics.vectors import unit

NEWTON_STEPS = 6
NEWTON_SETTLED = 1e-16  # the square of a step in the weights; the next step would be lost in rounding
MOST_COEFFICIENTS = 20  # of the Jacobian, which is cubic in a tetrahedron
# The search for the least Jacobian ends when that is known to this share, or to this much near zero.
JACOBIAN_DIGITS, JACOBIAN_ROUNDING = 1e-3, 1e-6
DEEPEST, MOST_PIECES = 30, 4000  # bisections of one piece, and pieces of one cell


class Nodes(NamedTuple):
    cells: Table
    mids: Table  # on the edges 01, 12, 20, 03, 13, 23 of each cell as it was given
    turned: Table  # whether its first two corners have been exchanged since


@device_function
def edge_of(i: int, j: int) -> int:
    """The column of `mids` for two corners that differ."""
    low, high = min(i, j), max(i, j)
    return 3 + low if high == 3 else (2 if high - low == 2 else low)


@device_function
def node_of(nodes: Nodes, cell: int, i: int, j: int) -> int:
    """The node between two corners, or the corner itself if they are the same."""
    if i == j:
        return entry(nodes.cells, cell, i)
    turned = widen(nodes.turned[cell])
    return entry(nodes.mids, cell, edge_of(i ^ turned if i < 2 else i, j ^ turned if j < 2 else j))


@device_function
def chord_middle(points: Table, nodes: Nodes, cell: int, i: int, j: int) -> Row:
    return scale(add(points[entry(nodes.cells, cell, i)], points[entry(nodes.cells, cell, j)]), 0.5)


@device_function
def _control(points: Table, nodes: Nodes, cell: int, i: int, j: int) -> Row:
    node = points[node_of(nodes, cell, i, j)]
    return add_scaled(scale(node, 2.0), chord_middle(points, nodes, cell, i, j), -1.0)


@device_function
def _net_row(like: Row, points: Table, nodes: Nodes, cell: int, j: int) -> Row:
    a, b = _control(points, nodes, cell, 0, j), _control(points, nodes, cell, 1, j)
    if len(like) == 3:
        return a, b, _control(points, nodes, cell, 2, j)
    return a, b, _control(points, nodes, cell, 2, j), _control(points, nodes, cell, 3, j)


@device_function
def net_of(like: Row, points: Table, nodes: Nodes, cell: int) -> Row:
    """The rows of the control net, for cells with as many corners as `like`."""
    a, b = _net_row(like, points, nodes, cell, 0), _net_row(like, points, nodes, cell, 1)
    if len(like) == 3:
        return a, b, _net_row(like, points, nodes, cell, 2)
    return a, b, _net_row(like, points, nodes, cell, 2), _net_row(like, points, nodes, cell, 3)


@device_function
def cell_net(points: Table, nodes: Nodes, cell: int) -> Row:
    return net_of(nodes.cells[cell], points, nodes, cell)


@device_function
def tangent(net: Row, weights: Row) -> Row:
    a, b, c = blend(net[0], weights), blend(net[1], weights), blend(net[2], weights)
    if len(weights) == 3:
        return a, b, c
    return a, b, c, blend(net[3], weights)


@device_function
def _mixed(a: Row, b: Row, c: Row) -> float:
    """The mean determinant over all ways to take one spoke from each of a, b and, in 3D, c."""
    if len(a) == 2:
        return 0.5 * (determinant((a[0], b[1])) + determinant((b[0], a[1])))
    return (
        (determinant((a[0], b[1], c[2])) + determinant((a[0], c[1], b[2])))
        + (determinant((b[0], a[1], c[2])) + determinant((b[0], c[1], a[2])))
        + (determinant((c[0], a[1], b[2])) + determinant((c[0], b[1], a[2])))
    ) / 6.0


@device_function
def _seen_along(row: Row, x: Row, y: Row) -> Row:
    a, b, c = row
    return (dot(a, x), dot(a, y)), (dot(b, x), dot(b, y)), (dot(c, x), dot(c, y))


@device_function
def _plane_net(net: Row, corner: Row) -> Row:
    if len(corner) == 2:
        return net
    x, spoke = unit(sub(net[1][1], corner)), sub(net[2][2], corner)
    y = unit(add_scaled(spoke, x, -dot(spoke, x)))
    return _seen_along(net[0], x, y), _seen_along(net[1], x, y), _seen_along(net[2], x, y)


@device_function
def solid_net(net: Row) -> Row:
    """A net whose Jacobian has a sign: that of a triangle in space is laid into the plane of its corners."""
    if len(net) == 4:
        return net
    return _plane_net(net, net[0][0])


@device_function
def straight_jacobian(net: Row) -> float:
    """The `determinant` of each tangent simplex of the straight cell with these corners, without a sign."""
    if len(net) == 3:
        return abs(determinant(spokes_of((net[0][0], net[1][1], net[2][2])))) / 4.0
    return abs(determinant(spokes_of((net[0][0], net[1][1], net[2][2], net[3][3])))) / 8.0


@device_function
def jacobian_coefficients(net: Row, unit_size: float, coefficients: Table, first: int) -> int:
    """Write the Bézier coefficients of the Jacobian of a `solid_net`, over `unit_size`, and count them.

    The Jacobian is nowhere below the least of them (Johnen, Remacle and Geuzaine 2013).
    """
    count = 0
    for i in range(len(net)):
        a = spokes_of(pick(net, i))
        for j in range(i + 1):
            b = spokes_of(pick(net, j))
            for k in range(j + 1 if len(net) == 4 else 1):
                coefficients[first + count] = _mixed(a, b, spokes_of(pick(net, k))) / unit_size
                count += 1
    return count


@device_function
def _bounds(rows: Row, straight: float) -> tuple[float, float]:
    coefficients, lower, upper = scratch(MOST_COEFFICIENTS, 0.0), math.inf, math.inf
    for k in range(jacobian_coefficients(rows, straight, coefficients, 0)):
        lower = min(lower, coefficients[k])
    for i in range(len(rows)):
        for j in range(i + 1):
            upper = min(upper, determinant(_mean(spokes_of(pick(rows, i)), spokes_of(pick(rows, j)))))
    return lower, upper / straight


@device_function
def jacobian_bounds(net: Row) -> tuple[float, float]:
    """Two numbers between which the scaled Jacobian lies: the least Jacobian over the straight cell's.

    The lower is the least Bézier coefficient, and the upper the least value at a node. Both are -1 if the
    corners span nothing.
    """
    solid = solid_net(net)
    straight = straight_jacobian(solid)
    return _bounds(solid, straight) if straight > 0.0 else (-1.0, -1.0)


@device_function
def _piece(net: Row, like: Row, path: int, depth: int) -> Row:
    """The tangent simplices at the corners of a piece. Each bit of `path` picks a half (Maubach 1995)."""
    corners, last = scratch(4, like), len(like) - 1
    for corner in range(len(like)):
        corners[corner] = corner_weights(like, corner)
    for level in range(depth):
        end = last - level % last
        middle = scale(add(corners[0], corners[end]), 0.5)
        for corner in range(end if path >> (depth - 1 - level) & 1 else 0):
            corners[corner] = corners[corner + 1]
        corners[end] = middle
    a, b, c = tangent(net, corners[0]), tangent(net, corners[1]), tangent(net, corners[2])
    if len(like) == 3:
        return a, b, c
    return a, b, c, tangent(net, corners[3])


@device_function
def scaled_jacobian(net: Row) -> float:
    """The least Jacobian over the straight cell's. Pieces that might hold a lower one are bisected."""
    solid, like = solid_net(net), corner_weights(net, 0)
    straight, least, path, depth = straight_jacobian(solid), math.inf, 0, 0
    if not straight > 0.0:
        return -1.0
    for _ in range(MOST_PIECES):
        lower, upper = _bounds(_piece(solid, like, path, depth), straight)
        least = min(least, upper)
        if depth < DEEPEST and lower < least - max(JACOBIAN_DIGITS * abs(least), JACOBIAN_ROUNDING):
            path, depth = 2 * path, depth + 1
            continue
        while path & 1:
            path, depth = path >> 1, depth - 1
        if not depth:
            break
        path += 1
    return least


@device_function
def curved_size(net: Row) -> float:
    """The area or volume, by Stroud's rule for cubics: the centre, and one point towards each corner."""
    d = len(net) - 1
    centre = filled(corner_weights(net, 0), 1.0 / (d + 1))
    total = -((d + 1) ** 2) / (4 * (d + 2)) * size(spokes_of(tangent(net, centre)))
    for corner in range(len(net)):
        weights = add_scaled(filled(centre, 1.0 / (d + 3)), corner_weights(net, corner), 2.0 / (d + 3))
        total += (d + 3) ** 2 / (4 * (d + 1) * (d + 2)) * size(spokes_of(tangent(net, weights)))
    return total * (1 << d)


@device_function
def _mean(a: Row, b: Row) -> Row:
    first, second = scale(add(a[0], b[0]), 0.5), scale(add(a[1], b[1]), 0.5)
    if len(a) == 2:
        return first, second
    return first, second, scale(add(a[2], b[2]), 0.5)


@device_function
def curved_weights(net: Row, point: Row, start: Row) -> Row:
    """The barycentric weights that the cell maps to `point`, by Newton's method; `start` if that strays."""
    weights = start
    for _ in range(NEWTON_STEPS):
        step = scale(sub(barycentric(tangent(net, weights), point), weights), 0.5)
        weights = add(weights, step)
        if dot(step, step) < NEWTON_SETTLED:
            break
    for weight in weights:
        if not weight > -1.0:
            return start
    return weights
