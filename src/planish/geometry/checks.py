"""Whether a change to a surface or curve keeps it near the recovered surface, unfolded and a manifold."""

import math

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add, dot, filled, pick, scale, sub, substitute, take, widen
from planish.domain.working import Tables, metric_at
from planish.geometry.curvature import FACET_SAG
from planish.geometry.projection import Frame, Geometry, centre_of_patch, off_plane, patch_of, project
from planish.numerics.tensors import solve
from planish.numerics.vectors import distance, perpendicular, unit
from planish.topology.elements import ABSENT, facet_ends, present, rank_of
from planish.topology.location import Background, walk
from planish.topology.stars import Stars, element_at, first_at_edge, others_at, star

CLEARLY = 1.1
UPRIGHT = 0.7  # the least cosine between a triangle's normal and the surface's, or the earlier triangle's
LEANING = 0.85  # and the flat facet's under it, which is itself off the surface's


@device_function
def on_geometry(mesh: Tables | Background, row: Row) -> bool:
    return row[0] != ABSENT and present(row) <= len(mesh.points[0])


@device_function
def _raised(metric: Row, normal: Row) -> Row:
    if metric is None:
        return normal
    return solve(metric, normal)


@device_function
def _cosine(mesh: Tables, vertex: int, first: Row, second: Row) -> float:
    """Between two normals, in the vertex's metric, where a triangle that is thin by design is not.

    In a thin layer that is a little off the triangles' plane, it is near 1 even if one has turned over.
    """
    metric = metric_at(mesh.metric, vertex)
    raised = _raised(metric, second)
    squares = dot(first, _raised(metric, first)) * dot(second, raised)
    return dot(first, raised) / math.sqrt(squares) if squares > 0.0 else 0.0


@device_function
def _normal(points: Table, row: Row) -> Row:
    return perpendicular(sub(points[row[1]], points[row[0]]), sub(points[row[2]], points[row[0]]))


@device_function
def on_surface(points: Table, geometry: Geometry, vertex: int) -> Row:
    return sub(points[vertex], geometry.offsets[vertex])


@device_function
def centre_on_surface(points: Table, geometry: Geometry, row: Row) -> Row:
    both = add(on_surface(points, geometry, row[0]), on_surface(points, geometry, row[1]))
    if row[2] == ABSENT:
        return scale(both, 0.5)
    return scale(add(both, on_surface(points, geometry, row[2])), 1.0 / 3.0)


@device_function
def _squared_tilt(frame: Frame, normal: Row) -> float:
    """Of the sine of the angle between the surface and a triangle, times the length of its normal."""
    return dot(normal, frame.along) ** 2 + dot(normal, frame.across) ** 2


@device_function
def _misfit(points: Table, geometry: Geometry, patch: int, start: Row, row: Row) -> tuple[float, Frame]:
    """How far an element sags and tilts, over what is allowed; and the surface at its centre.

    Two triangles that tilt little from the surface in the middle of their edge cannot meet in a crease.
    """
    worst, triangle, centre = 0.0, rank_of(row) == 2, centre_on_surface(points, geometry, row)
    normal = unit(_normal(points, row)) if triangle else filled(centre, 0.0)
    frame = Frame(centre, centre, centre, patch, 0.0)
    for k in range(4 if triangle else 1):
        a, b = (
            on_surface(points, geometry, pick(row, k % 3)),
            on_surface(points, geometry, pick(row, (k + 1) % 3)),
        )
        probe = scale(add(a, b), 0.5) if k < 3 else centre
        frame = project(geometry, patch, start, probe)
        allowed = min(geometry.tolerances[frame.patch], geometry.turn * distance(a, b) if k < 3 else math.inf)
        tilt = math.sqrt(_squared_tilt(frame, normal))
        worst = max(worst, distance(frame.point, probe) / allowed, tilt / geometry.tilt)
    return worst, frame


@device_function
def _stays_above(was: float, now: float, least: float) -> bool:
    return now * math.copysign(1.0, was) >= min(least, abs(was)) or was == 0.0


@device_function
def keeps_to_surface(mesh: Tables, geometry: Geometry, parent: int, end: int, apex: int) -> bool:
    """Whether the child of a facet or line, with `apex` in place of `end`, is sound or no worse."""
    old, patch = widen(mesh.stars.elements[parent]), patch_of(geometry, parent)
    new, start = substitute(old, end, apex), centre_on_surface(mesh.points, geometry, old)
    upward = _normal(mesh.points, old) if rank_of(old) == 2 else start
    allowed = math.inf
    for before in range(2 if geometry.ranks[patch] else 0):
        misfit, frame = _misfit(mesh.points, geometry, patch, start, old if before else new)
        if before and misfit < allowed:
            return False
        upward, allowed = upward if before else perpendicular(frame.along, frame.across), misfit
        if misfit <= 1.0:
            break
    if rank_of(old) == 1:
        return True
    first, second = _normal(mesh.points, old), _normal(mesh.points, new)
    if dot(first, upward) * dot(second, upward) < 0.0:
        return False
    return _stays_above(_cosine(mesh, apex, first, upward), _cosine(mesh, apex, second, upward), UPRIGHT)


@device_function
def joined_on_geometry(mesh: Tables, a: int, b: int) -> bool:
    """Whether a surface or a curve has this edge already, so that making it would pinch it."""
    return first_at_edge(mesh.stars, a, b, 2, len(mesh.points[0])) != ABSENT


@device_function
def patch_at(stars: Stars, geometry: Geometry, vertex: int, classification: int) -> int:
    """The patch of one of the elements that a vertex slides in."""
    for place in star(stars, vertex):
        element = element_at(stars, place)
        if rank_of(stars.elements[element]) == classification:
            return patch_of(geometry, element)
    return ABSENT


@device_function
def folds(mesh: Tables, vertex: int, point: Row, upright: float) -> bool:
    """Whether moving a vertex turns any of its surface triangles by more than the angle with this cosine."""
    here = mesh.points[vertex]
    for place in star(mesh.stars, vertex) if len(point) == 3 else range(0):
        rest = others_at(mesh.stars, place)
        if present(rest) == 2:
            a, b = facet_ends(rest)
            side = sub(mesh.points[b], mesh.points[a])
            before = perpendicular(sub(mesh.points[a], here), side)
            after = perpendicular(sub(mesh.points[a], point), side)
            if dot(before, after) < 0.0 or _cosine(mesh, vertex, before, after) < upright:
                return True
    return False


@device_function
def leans_over(metric: Table, mesh: Tables, geometry: Geometry, vertex: int, point: Row) -> bool:
    """Whether a move leans a surface triangle too far from the facet under it, and further than it did.

    A sliver under a chord can be regular in a thin layer's `metric`, so a few moves would roll it over.
    """
    if metric is None:
        return False
    for place in star(mesh.stars, vertex) if len(point) == 3 else range(0):
        rest, patch = others_at(mesh.stars, place), patch_of(geometry, element_at(mesh.stars, place))
        if present(rest) == 2 and geometry.ranks[patch]:
            (a, b), net = take(mesh.points, facet_ends(rest)), geometry.control_points[patch]
            upward = unit(perpendicular(sub(net[1], net[0]), sub(net[2], net[0])))
            was = dot(upward, unit(perpendicular(sub(a, mesh.points[vertex]), sub(b, a))))
            if not _stays_above(was, dot(upward, unit(perpendicular(sub(a, point), sub(b, a)))), LEANING):
                return True
    return False


@device_function
def _raised_to(worst: float, square: float, allowed: float) -> float:
    """The greater of `worst` and the quotient of the other two, which it seldom needs."""
    return square / allowed if square > worst * allowed else worst


@device_function
def sag_round(mesh: Tables, geometry: Geometry, vertex: int, frame: Frame) -> float:
    """How far edges sag and triangles tilt from the tangent plane at a vertex, over what is allowed.

    That is given as a square, and as 1 if all are within bounds.
    """
    worst, classification = 1.0, mesh.classification[vertex]
    most = (geometry.tolerances[frame.patch] / FACET_SAG) ** 2
    for place in star(mesh.stars, vertex):
        rest = others_at(mesh.stars, place)
        if present(rest) == classification:
            a, b = facet_ends(rest)
            ends = on_surface(mesh.points, geometry, a), on_surface(mesh.points, geometry, b)
            for end in ends:
                sag, way = scale(off_plane(frame, end), 0.25), sub(end, frame.point)
                worst = _raised_to(worst, dot(sag, sag), min(most, geometry.turn**2 * dot(way, way)))
            if classification == 2:
                normal = perpendicular(sub(ends[0], frame.point), sub(ends[1], frame.point))
                allowed = geometry.tilt**2 * dot(normal, normal)
                worst = _raised_to(worst, _squared_tilt(frame, normal), allowed)
    return worst


@kernel
def update_parents(i: int, first: int, points: Table, elements: Table, geometry: Geometry) -> None:
    """Tie a new element to the input facet under its centre, so that later walks are short."""
    row = widen(elements[first + i])
    if row[0] != ABSENT and present(row) <= len(points[0]) and geometry.ranks[patch_of(geometry, first + i)]:
        patch = patch_of(geometry, first + i)
        start = centre_of_patch(geometry, patch)
        patch, _, _ = walk(None, geometry, patch, start, centre_on_surface(points, geometry, row))
        geometry.parents[first + i] = geometry.first + patch


@kernel
def mark_beyond(element: int, mesh: Tables, geometry: Geometry, flags: Table) -> None:
    """Flag the facets whose centre is clearly further from the surface than the tolerance."""
    row, flags[element] = widen(mesh.stars.elements[element]), 0
    if (
        row[0] != ABSENT
        and present(row) == len(mesh.points[0])
        and geometry.ranks[patch_of(geometry, element)]
    ):
        centre = centre_on_surface(mesh.points, geometry, row)
        frame = project(geometry, patch_of(geometry, element), centre, centre)
        flags[element] = distance(frame.point, centre) > CLEARLY * geometry.tolerances[frame.patch]
