"""One triangle or tetrahedron of second order, as a Bézier simplex.

Its control points are its corners and one point for each edge. Row j of that symmetric net is itself a
simplex, and the rows blended by barycentric weights give the simplex that is tangent to the cell there.
"""

from typing import NamedTuple

from planish.compute import Table, device_function
from planish.compute.primitives import Row, add, add_scaled, entry, pick, scale, widen
from planish.numerics.simplex import barycentric, blend, determinant, spokes_of

NEWTON_STEPS = 6


class Nodes(NamedTuple):
    cells: Table
    mids: Table  # on the edges 01, 12, 20, 03, 13, 23 of each cell as it was given
    turned: Table  # whether its first two corners have been exchanged since


@device_function
def node_of(nodes: Nodes, cell: int, i: int, j: int) -> int:
    """The node between two corners, or the corner itself if they are the same."""
    if i == j:
        return entry(nodes.cells, cell, i)
    turned = widen(nodes.turned[cell])
    a, b = (i ^ turned if i < 2 else i), (j ^ turned if j < 2 else j)
    low, high = min(a, b), max(a, b)
    return entry(nodes.mids, cell, 3 + low if high == 3 else (2 if high - low == 2 else low))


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
def jacobian_bounds(net: Row) -> tuple[float, float]:
    """Two numbers between which the least Jacobian lies, in the units of a straight cell's `determinant`.

    The Jacobian is a polynomial, and nowhere below the least of its Bézier coefficients (Johnen, Remacle and
    Geuzaine 2013). The upper number is its least value at the corners and the middles of the edges.
    """
    lower = upper = determinant(spokes_of(net[0]))
    for i in range(len(net)):
        a = spokes_of(pick(net, i))
        for j in range(i + 1):
            b = spokes_of(pick(net, j))
            halfway = _mean(a, b)
            upper = min(upper, determinant(halfway))
            for k in range(j + 1 if len(net) == 4 else 1):
                lower = min(lower, _mixed(a, b, spokes_of(pick(net, k))))
    return lower, upper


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
        weights = scale(add(weights, barycentric(tangent(net, weights), point)), 0.5)
    for weight in weights:
        if not weight > -1.0:
            return start
    return weights
