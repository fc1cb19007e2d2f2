"""Cubic curves and triangles through given points and tangents (Vlachos and others, 2001)."""

import math

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add, add_scaled, dot, entry, filled, scale, sub, widen
from planish.geometry.patches import CENTRE, NET_POINTS, evaluate
from planish.geometry.recovery.bends import hinge_at
from planish.geometry.recovery.normals import Outline, normal_at
from planish.numerics.simplex import blend
from planish.numerics.vectors import distance, norm, perpendicular, unit
from planish.topology.elements import ABSENT, facet_ends, member_of, others, rank_of
from planish.topology.location import Background
from planish.topology.stars import first_at_edge

MOST_HALVINGS = 6  # of a doubtful patch's rise, after which it is flat
UPRIGHT_PATCH = 0.5  # the least cosine between a patch's normal and its facet's
MOST_WARP = 0.5  # a patch's rise over its radius of curvature
LEAST_RISE = 1e-9  # of its length: below it a patch is its facet, whatever its normals
MOST_RISE = 0.4  # of a bend times its width; a sphere's edges sag by 1/4 of that, and a cylinder's by 1/8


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
def arc_controls(a: Row, middle: Row, b: Row) -> tuple[Row, Row]:
    """The `edge_controls` of the circular arc through three points."""
    before, after = sub(middle, a), sub(b, middle)
    tangent = circle_tangent(before, after)
    return edge_controls(a, b, _mirrored(tangent, unit(before)), _mirrored(tangent, unit(after)))


@device_function
def set_side(control_points: Table, net: int, corner: int, side: Row, centre: Row) -> Row:
    """Write a corner and the inner points of the side that leaves it, and add their part to the centre."""
    start, near, far = side
    control_points[net + corner] = start
    control_points[net + 3 + 2 * corner] = near
    control_points[net + 4 + 2 * corner] = far
    return add_scaled(add_scaled(centre, add(near, far), 0.25), start, -1.0 / 6.0)


@device_function
def _line_tangent(outline: Outline, line: int, end: int, other: int) -> Row:
    """At one end of a line, pointing into it; zero at a corner."""
    points, adjacency = outline.points, outline.adjacency
    partner = entry(adjacency.partners, line, widen(outline.stars.elements[adjacency.first + line][0] == end))
    if partner == ABSENT:
        return filled(points[end], 0.0)
    row = outline.stars.elements[adjacency.first + partner]
    before, after = sub(points[end], points[row[0] + row[1] - end]), sub(points[other], points[end])
    if outline.flat[line] or outline.flat[partner]:
        return unit(after if outline.flat[line] else before)
    return circle_tangent(before, after)


@device_function
def _tangent(outline: Outline, i: int, line: int, end: int, other: int) -> Row:
    """Of the element's edge from `end` to `other`."""
    if line != ABSENT:
        return _line_tangent(outline, line - outline.adjacency.first, end, other)
    chord = unit(sub(outline.points[other], outline.points[end]))
    normal = normal_at(outline, i, end)
    if outline.tips[end] or dot(normal, normal) == 0.0 or abs(dot(normal, chord)) > outline.steepest:
        return filled(chord, 0.0)
    return unit(add_scaled(chord, normal, -dot(normal, chord)))


@device_function
def _limited(tangent: Row, chord: Row, sine: float) -> Row:
    """The tangent, turned towards the unit chord until it leaves that at no more than this sine."""
    away = add_scaled(tangent, chord, -dot(tangent, chord))
    if norm(away) <= sine:
        return tangent
    return add_scaled(scale(chord, math.sqrt(1.0 - sine * sine)), unit(away), sine)


@device_function
def _tempered(edge: Row, leaving: Row, arriving: Row, rise: float) -> tuple[Row, Row]:
    """Tangents that make an edge sag by no more than `rise`. Both point into it."""
    chord, sine = unit(edge), 4.0 * rise / max(norm(edge), 1e-300)
    return _limited(leaving, chord, sine), _limited(arriving, scale(chord, -1.0), sine)


@kernel
def find_rises(i: int, outline: Outline) -> None:
    """A patch that rose further than the bends round it imply would be a guess, and its facet is better."""
    mesh, adjacency, rise = Background(outline.points, outline.stars), outline.adjacency, 0.0
    element, elements = adjacency.first + i, outline.stars.elements
    for corner in range(3 if outline.ranks[i] == 2 else 0):
        partner = entry(adjacency.partners, i, corner)
        if partner != ABSENT:
            a, b = facet_ends(others(elements, member_of(element, corner)))
            hinge = hinge_at(mesh, adjacency, partner, a, b, entry(elements, element, corner))
            near, far = hinge.widths
            rise = max(rise, norm(hinge.turn) * min(0.5 * (near + far), 2.0 * min(near, far)))
    outline.rises[i] = MOST_RISE * rise


@kernel
def set_control_points(i: int, outline: Outline, control_points: Table) -> None:
    elements, element, net = outline.stars.elements, outline.adjacency.first + i, NET_POINTS * i
    rank, centre = rank_of(elements[element]), filled(outline.points[0], 0.0)
    for corner in range(3):
        onward = (corner + 1) % 3
        a, b = entry(elements, element, min(corner, rank)), entry(elements, element, min(onward, rank))
        smooth = rank == 2 and entry(outline.adjacency.partners, i, (corner + 2) % 3) != ABSENT
        line = ABSENT if smooth else element if rank == 1 else first_at_edge(outline.stars, a, b, 2, 2)
        start, stop = outline.points[a], outline.points[b]
        leaving = arriving = filled(start, 0.0)
        if outline.ranks[i] or line != ABSENT:
            leaving, arriving = (
                _tangent(outline, i, line, a, b),
                _tangent(outline, i, line, b, a),
            )
        if smooth:
            rise = max(
                outline.rises[i], outline.rises[entry(outline.adjacency.partners, i, (corner + 2) % 3)]
            )
            leaving, arriving = _tempered(sub(stop, start), leaving, arriving, rise)
        near, far = edge_controls(start, stop, leaving, scale(arriving, -1.0))
        halvings, third = min(outline.halvings[a], outline.halvings[b]), scale(sub(stop, start), 1.0 / 3.0)
        if halvings:
            lost = 1.0 - 0.5**halvings if halvings < MOST_HALVINGS else 1.0
            near, far = (
                add_scaled(near, sub(add(start, third), near), lost),
                add_scaled(far, sub(sub(stop, third), far), lost),
            )
        centre = set_side(control_points, net, corner, (start, near, far), centre)
    control_points[net + CENTRE] = centre


@device_function
def _is_doubtful(net: Row) -> bool:
    """Whether a patch turns over, or is no graph over its facet."""
    corners, longest = (net[0], net[1], net[2]), sub(net[1], net[0])
    for side in (sub(net[2], net[1]), sub(net[0], net[2])):
        longest = side if norm(side) > norm(longest) else longest
    facet = perpendicular(sub(net[1], net[0]), sub(net[2], net[0]))
    upward, across = unit(facet), unit(perpendicular(facet, longest))
    upright, rise, low, high = 1.0, 0.0, 1.0, -1.0
    for k in range(3):
        weights = 0.5 * (k != 0), 0.5 * (k != 1), 0.5 * (k != 2)
        place, first, second = evaluate(net, weights)
        normal = unit(perpendicular(first, second))
        lean = dot(normal, across) * math.copysign(1.0, dot(normal, upward))
        upright, low, high = min(upright, abs(dot(normal, upward))), min(low, lean), max(high, lean)
        rise = max(rise, distance(place, blend(corners, weights)))
    warped = 2.0 * (high - low) * rise * norm(longest) > MOST_WARP * norm(facet)
    return rise > LEAST_RISE * norm(longest) and (upright < UPRIGHT_PATCH or warped)


@kernel
def find_doubtful(i: int, outline: Outline, nets: Table, marks: Table, found: Table) -> None:
    if outline.ranks[i] == 2 and _is_doubtful(nets[i]):
        found[0] = 1
        for vertex in outline.stars.elements[outline.adjacency.first + i][:3]:
            marks[vertex] = 1


@kernel
def count_halvings(vertex: int, marks: Table, halvings: Table) -> None:
    halvings[vertex], marks[vertex] = min(halvings[vertex] + marks[vertex], MOST_HALVINGS), 0
