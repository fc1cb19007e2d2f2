"""The normal at each corner of each curved triangle, from a quadric fitted on its own side of any ridge.

The fit takes the vertex's neighbours and the vertices across their edges. Where those leave it open, as on a
cylinder that has vertices only at its rims, it takes the least curvature. Where the curvature varies, a
second fit uses the neighbours' normals too.
"""

import math
from typing import NamedTuple

from planish.compute import Table, device_function, kernel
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
from planish.domain.working import FIXED, ON_FACE
from planish.geometry.recovery.adjacency import MOST_DOUBT, FacetAdjacency
from planish.numerics.spectral import eigen
from planish.numerics.vectors import cross, distance, norm, unit
from planish.topology.elements import (
    ABSENT,
    corner_at,
    corner_of,
    element_of,
    facet_ends,
    others,
    rank_of,
    wing_of,
)
from planish.topology.stars import Stars, element_at, member_at, others_at, row_at, star

MOST_SAMPLES = 96  # a vertex with more takes the mean of its facets' normals
POINTED = 0.5  # a vertex has no normal if the cosine between a facet's and their mean is less
FAR_WEIGHT = 0.1
# The price of curvature, for a fan that closes and for one that ends at ridges.
CLOSED_STIFFNESS, OPEN_STIFFNESS = 1e-5, 1e-3
TIP, LEAST_TIP = 3.0, 0.02  # edges leave a tip this much more steeply than they arrive, and at this sine
TANGENT, UNLIKE = 0.7, 2.0  # see `_share_normal`
PLAUSIBLE = 0.9  # the cosine between a normal from the file and that of the facets
UNEVEN = 0.1  # the cubic part of the heights, over the quadratic, at which a second fit is worth while
TERMS, COLUMNS, ENTRIES = 5, 6, 30


class Outline(NamedTuple):
    """What the patches are made from."""

    points: Table
    stars: Stars
    adjacency: FacetAdjacency
    flat: Table
    ranks: Table
    fans: Table
    normals: Table
    given: Table  # the file's normals, or one row of zeros
    given_stride: int  # 1, or 0 for that
    tips: Table  # for each vertex, whether it has no normal
    rises: Table  # for each triangle, the most that its edges may sag
    halvings: Table  # for each vertex; an edge rises less by the lower count of its two ends
    steepest: float  # the sine of the angle to the tangent plane beyond which an edge leaves a pointed tip


@device_function
def _mark_fan(elements: Table, adjacency: FacetAdjacency, triangle: int, vertex: int, fans: Table) -> None:
    """Give the number `triangle` to the corners at the vertex that it reaches."""
    start = corner_at(widen(elements[adjacency.first + triangle]), vertex)
    fans[3 * triangle + start] = triangle
    for direction in range(1, 3):
        here, corner = triangle, (start + direction) % 3
        while entry(adjacency.partners, here, corner) != ABSENT:
            row = widen(elements[adjacency.first + here])
            shared_vertex = wing_of(row, vertex, pick(row, corner))
            here = entry(adjacency.partners, here, corner)
            row = widen(elements[adjacency.first + here])
            if fans[3 * here + corner_at(row, vertex)] != ABSENT:
                return
            fans[3 * here + corner_at(row, vertex)], corner = triangle, corner_at(row, shared_vertex)


@device_function
def _place_of_normal(outline: Outline, triangle: int, vertex: int) -> int:
    elements, first = outline.stars.elements, outline.adjacency.first
    fan = widen(outline.fans[3 * triangle + corner_at(widen(elements[first + triangle]), vertex)])
    return 3 * fan + corner_at(widen(elements[first + fan]), vertex)


@device_function
def _solve(system: Table) -> None:
    """Eliminate positive definite equations, leaving the unknowns in the last column."""
    for pivot in range(TERMS):
        for row in range(TERMS):
            factor = system[COLUMNS * row + pivot] / system[COLUMNS * pivot + pivot] if row != pivot else 0.0
            for column in range(pivot + 1, COLUMNS):
                system[COLUMNS * row + column] -= factor * system[COLUMNS * pivot + column]
    for row in range(TERMS):
        system[COLUMNS * row + TERMS] /= system[COLUMNS * row + row]


@device_function
def _fit(samples: Table, count: int, rough: Row, stiffness: float) -> Row:
    """Every third sample is a far one. The axes are those in which the samples are spread evenly."""
    u = unit(add_scaled(samples[0], rough, -dot(samples[0], rough)))
    v = cross(rough, u)
    uu = uv = vv = steepest = 0.0
    for k in range(count):
        x, y = dot(samples[k], u), dot(samples[k], v)
        uu, uv, vv = uu + x * x, uv + x * y, vv + y * y
        steepest = max(steepest, abs(dot(unit(samples[k]), rough)))
        facing = cross(samples[k - k % 3], samples[k - k % 3 + 1])
        if abs(dot(facing, rough)) < POINTED * norm(facing):
            return filled(rough, 0.0)
    v = scale(add_scaled(v, u, -uv / uu), math.sqrt(count / (vv - uv * uv / uu)))
    u = scale(u, math.sqrt(count / uu))
    system, curvature, flattest = scratch(ENTRIES, 0.0), 0.0, (0.0, 0.0, 0.0)
    # The second fit prices curvature mainly where the first found least, and takes off the part by which a
    # sphere or a cylinder differs from its parabola.
    for price in (stiffness * count, 0.01 * stiffness * count):
        for place in range(ENTRIES):
            row, column = place // COLUMNS, place % COLUMNS
            directed = stiffness * count * pick(flattest, row) * pick(flattest, column)
            penalty = price * (row == column) * (1 + row % 2)
            system[place] = directed + penalty if max(row, column) < 3 else 0.0
        for k in range(count):
            x, y, z = dot(samples[k], u), dot(samples[k], v), dot(samples[k], rough)
            terms = x * x, 2.0 * x * y, y * y, x, y, z * (1.0 - 0.5 * min(max(curvature * z, 0.0), 1.0))
            weight = (FAR_WEIGHT if k % 3 == 2 else 1.0) / (0.1 + x * x + y * y)
            for row in range(TERMS):
                for column in range(COLUMNS):
                    system[COLUMNS * row + column] += weight * pick(terms, row) * pick(terms, column)
        _solve(system)
        xx, xy, yy = 2.0 * system[5], 2.0 * system[11], 2.0 * system[17]
        values, axes = eigen((xx, xy, yy))
        a, b = axes[0] if abs(values[0]) < abs(values[1]) else axes[1]
        flattest = a * a, 2.0 * a * b, b * b
        total = xx * dot(u, u) + 2.0 * xy * dot(u, v) + yy * dot(v, v)
        product = (xx * yy - xy * xy) * dot(cross(u, v), cross(u, v))
        curvature = total * (total * total - 3.0 * product) / max(total * total - 2.0 * product, 1e-300)
    tilt = add_scaled(scale(u, system[23]), v, system[29])
    # Samples in a row, or nearly, can ask for any tilt.
    slope = norm(tilt)
    return unit(add_scaled(rough, tilt, -min(1.0, 2.0 * steepest / slope))) if slope > 0.0 else rough


@device_function
def _sample(outline: Outline, earlier: Table, triangle: int, vertex: int, point: Row, normal: Row) -> Row:
    """The way to a vertex of a triangle. If `normal` is not zero, less the cubic part of its height.

    That part shows in the `earlier` normals: over a quadric, those at both ends lean equally from the chord.
    """
    way = sub(outline.points[vertex], point)
    if dot(normal, normal) == 0.0 or outline.tips[vertex]:
        return way
    theirs = earlier[_place_of_normal(outline, triangle, vertex)]
    if abs(dot(normal, theirs)) < POINTED:
        return way
    return add_scaled(
        way, normal, dot(add_scaled(normal, theirs, math.copysign(1.0, dot(normal, theirs))), way)
    )


@device_function
def _fan_normal(outline: Outline, vertex: int, corner: int, earlier: Table, again: bool) -> Row:
    """Of the fan whose normal has the place `corner`."""
    points, stars, adjacency, flat, ranks, fans = outline[:6]
    point, samples, count = points[vertex], scratch(MOST_SAMPLES, points[vertex]), 0
    rough = level = filled(point, 0.0)
    before, closed, cubic, quadratic = earlier[corner] if again else rough, True, 0.0, 0.0
    for place in star(stars, vertex):
        member = member_at(stars, place)
        triangle, own = element_of(member) - adjacency.first, corner_of(member)
        if triangle >= 0 and fans[3 * triangle + own] == corner // 3:
            a, b = facet_ends(others(stars.elements, member))
            near, far = sub(points[a], point), sub(points[b], point)
            normal = cross(near, far)
            if (flat[triangle] or not ranks[triangle]) and norm(normal) > norm(level):
                level = normal
            rough = add_scaled(
                rough, normal, math.copysign(1.0 / (norm(near) * norm(far)), dot(rough, normal))
            )
            for k in range(1, 3):
                closed &= entry(adjacency.partners, triangle, (own + k) % 3) != ABSENT
            beyond, wing = entry(adjacency.partners, triangle, own), a
            if beyond != ABSENT:
                wing = wing_of(widen(stars.elements[adjacency.first + beyond]), a, b)
            for k in range(3 if count < MOST_SAMPLES else 0):
                holder = beyond if k == 2 and beyond != ABSENT else triangle
                samples[count + k] = _sample(outline, earlier, holder, pick((a, b, wing), k), point, before)
            if count < MOST_SAMPLES:
                cubic, quadratic = (
                    max(cubic, distance(samples[count], near)),
                    max(quadratic, abs(dot(near, before))),
                )
            count += 3
    if norm(level) > 0.0 or not norm(rough) > 0.0:
        return unit(level)
    told = outline.given[vertex * outline.given_stride]
    if closed and abs(dot(told, unit(rough))) > PLAUSIBLE:
        return told
    if count > MOST_SAMPLES:
        return unit(rough)
    if again and not cubic > UNEVEN * quadratic:
        return before
    fitted = _fit(samples, count, unit(rough), CLOSED_STIFFNESS if closed else OPEN_STIFFNESS)
    # An error that neighbours share comes back from the second fit doubled and reversed.
    return unit(add_scaled(fitted, before, math.copysign(2.0, dot(fitted, before)))) if again else fitted


@device_function
def _spread_of_fan(outline: Outline, vertex: int, corner: int) -> tuple[float, Row, float]:
    """The greatest sine between the tangent plane and an edge of a fan; the way into it; its longest edge."""
    stars, point = outline.stars, outline.points[vertex]
    steepest, inward, longest = 0.0, filled(point, 0.0), 0.0
    for place in star(stars, vertex):
        triangle = element_at(stars, place) - outline.adjacency.first
        if triangle >= 0 and outline.fans[3 * triangle + corner_of(member_at(stars, place))] == corner // 3:
            for other in facet_ends(others_at(stars, place)):
                way, longest = (
                    unit(sub(outline.points[other], point)),
                    max(longest, distance(outline.points[other], point)),
                )
                steepest, inward = max(steepest, abs(dot(outline.normals[corner], way))), add(inward, way)
    return steepest, inward, longest


@device_function
def _share_normal(outline: Outline, vertex: int, first: int, second: int) -> None:
    """Two faces are tangent if their fits differ by less than a fit from one side is wrong by.

    They then share one normal, in which the flatter has the greater say; but not if that would make far
    longer edges bulge. The two are given by the places of their normals.
    """
    own, theirs = outline.normals[first], outline.normals[second]
    sign = math.copysign(1.0, dot(own, theirs))
    near, inward, reach = _spread_of_fan(outline, vertex, first)
    far, onward, length = _spread_of_fan(outline, vertex, second)
    alike = max(reach, length) < UNLIKE * min(reach, length) or min(near, far) < MOST_DOUBT
    tangent = norm(add_scaled(own, theirs, -sign)) < min(TANGENT * (near + far), outline.steepest)
    if alike and tangent and dot(inward, onward) < 0.0:
        both = unit(add_scaled(scale(own, far * far), theirs, sign * near * near))
        outline.normals[first], outline.normals[second] = both, both


@kernel
def find_normals(vertex: int, outline: Outline, classification: Table, earlier: Table, again: int) -> None:
    """`fans` starts as ABSENT. A fan's normal is kept at the place of the corner that it started from."""
    stars, found, first, last = outline.stars, 0, 0, 0
    for place in star(stars, vertex) if classification[vertex] <= ON_FACE else range(0):
        triangle = element_at(stars, place) - outline.adjacency.first
        corner = 3 * triangle + corner_of(member_at(stars, place))
        if triangle >= 0 and rank_of(row_at(stars, place)) == 2:
            if outline.fans[corner] == ABSENT:
                _mark_fan(stars.elements, outline.adjacency, triangle, vertex, outline.fans)
            if outline.fans[corner] == triangle:
                found, first, last = found + 1, last, corner
                outline.normals[corner] = _fan_normal(outline, vertex, corner, earlier, again != 0)
    if found > 1 and classification[vertex] == ON_FACE:  # two faces touch here
        classification[vertex] = FIXED
    elif found == 2:
        _share_normal(outline, vertex, first, last)


@device_function
def normal_at(outline: Outline, triangle: int, vertex: int) -> Row:
    return outline.normals[_place_of_normal(outline, triangle, vertex)]


@kernel
def find_tips(vertex: int, outline: Outline, classification: Table) -> None:
    """A smooth surface leaves both ends of an edge at like angles. At the tip of a cone it does not."""
    stars, excess = outline.stars, 0.0
    for place in star(stars, vertex) if classification[vertex] <= ON_FACE else range(0):
        triangle = element_at(stars, place) - outline.adjacency.first
        if triangle >= 0 and outline.ranks[triangle] == 2:
            for other in facet_ends(others_at(stars, place)):
                chord = unit(sub(outline.points[other], outline.points[vertex]))
                own, theirs = normal_at(outline, triangle, vertex), normal_at(outline, triangle, other)
                excess += abs(dot(chord, own)) - TIP * abs(dot(chord, theirs)) - LEAST_TIP
    outline.tips[vertex] = excess > 0.0
    if excess > 0.0 and classification[vertex] == ON_FACE:
        classification[vertex] = FIXED
