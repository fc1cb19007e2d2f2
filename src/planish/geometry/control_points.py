"""Give each curved element of the geometry its cubic patch. Neighbours share their edge curves."""

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add, add_scaled, dot, entry, filled, scale, sub, widen
from planish.geometry.normals import Outline, normal_at
from planish.numerics.bezier import CENTRE, NET_POINTS, circle_tangent, edge_controls
from planish.numerics.vectors import unit
from planish.topology.elements import ABSENT
from planish.topology.stars import first_at_edge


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
def _tangent(outline: Outline, i: int, line: int, corner: int, end: int, other: int) -> Row:
    """Of the edge from `end`, which is the element's `corner`, to `other`."""
    if line != ABSENT:
        return _line_tangent(outline, line - outline.adjacency.first, end, other)
    chord = unit(sub(outline.points[other], outline.points[end]))
    normal = normal_at(outline, i, corner)
    if dot(normal, normal) == 0.0 or abs(dot(normal, chord)) > outline.steepest:
        return filled(chord, 0.0)
    return unit(add_scaled(chord, normal, -dot(normal, chord)))


@kernel
def set_control_points(i: int, outline: Outline, control_points: Table) -> None:
    rank, elements = widen(outline.ranks[i]), outline.stars.elements
    element, net = outline.adjacency.first + i, NET_POINTS * i
    centre = filled(outline.points[0], 0.0)
    for corner in range(3 if rank else 0):
        onward = (corner + 1) % 3
        a, b = entry(elements, element, min(corner, rank)), entry(elements, element, min(onward, rank))
        smooth = rank == 2 and entry(outline.adjacency.partners, i, (corner + 2) % 3) != ABSENT
        line = ABSENT if smooth else element if rank == 1 else first_at_edge(outline.stars, a, b, 2, 2)
        start, stop = outline.points[a], outline.points[b]
        leaving, arriving = _tangent(outline, i, line, corner, a, b), _tangent(outline, i, line, onward, b, a)
        near, far = edge_controls(start, stop, leaving, scale(arriving, -1.0))
        control_points[net + corner] = start
        control_points[net + 3 + 2 * corner] = near
        control_points[net + 4 + 2 * corner] = far
        centre = add_scaled(add_scaled(centre, add(near, far), 0.25), start, -1.0 / 6.0)
    control_points[net + CENTRE] = centre
