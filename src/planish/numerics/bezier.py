"""Cubic curves and triangles through given points and tangents (Vlachos and others, 2001).

A net has ten points: the corners 0, 1, 2; the two on each of the edges 01, 12, 20, in that direction; and the
centre. A curve is the edge 01 of a net.
"""

from planish.compute import device_function
from planish.compute.primitives import Row, add_scaled, dot, scale, sub
from planish.numerics.simplex import blend
from planish.numerics.vectors import norm, unit

NET_POINTS = 10
CENTRE = 9


@device_function
def _mirrored(tangent: Row, chord: Row) -> Row:
    """The tangent at the other end of a circular arc."""
    return add_scaled(scale(tangent, -1.0), chord, 2.0 * dot(tangent, chord))


@device_function
def edge_controls(a: Row, b: Row, leaving: Row, arriving: Row) -> tuple[Row, Row]:
    """The inner points of the curve from a to b with these unit tangents, each zero if it is not known.

    They are spaced so that a circular arc is met to sixth order.
    """
    chord = unit(sub(b, a))
    if dot(leaving, leaving) == 0.0:
        leaving = chord if dot(arriving, arriving) == 0.0 else _mirrored(arriving, chord)
    if dot(arriving, arriving) == 0.0:
        arriving = _mirrored(leaving, chord)
    reach = norm(sub(b, a)) / (1.5 + 0.75 * (dot(leaving, chord) + dot(arriving, chord)))
    return add_scaled(a, leaving, reach), add_scaled(b, arriving, -reach)


@device_function
def circle_tangent(before: Row, after: Row) -> Row:
    """The unit tangent, where two chords meet, of the circle that has them both."""
    return unit(add_scaled(scale(before, dot(after, after)), after, dot(before, before)))


@device_function
def evaluate(net: Row, weights: Row) -> tuple[Row, Row, Row]:
    """The point with these barycentric weights, and the directions there towards corners 1 and 2."""
    p0, p1, p2, e01, e10, e12, e21, e20, e02, centre = net
    between01, between12 = blend((e01, e10, centre), weights), blend((centre, e12, e21), weights)
    between20 = blend((e02, centre, e20), weights)
    a = blend((blend((p0, e01, e02), weights), between01, between20), weights)
    b = blend((between01, blend((e10, p1, e12), weights), between12), weights)
    c = blend((between20, between12, blend((e20, e21, p2), weights)), weights)
    return blend((a, b, c), weights), sub(b, a), sub(c, a)
