"""Where a set of walls ends or bends, so that a layer on them must turn a corner."""

import math

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add, add_scaled, contains, dot, filled, scale, sub, widen
from planish.domain.working import FIXED
from planish.geometry.distance import POINT, on_patches
from planish.geometry.model import GeometryModel
from planish.geometry.projection import Frame, Geometry
from planish.memory import Array
from planish.numerics.vectors import norm, unit
from planish.topology.elements import ABSENT, facet_ends, is_cell, member_of, others, rank_of, wing_of
from planish.topology.location import Background
from planish.topology.stars import element_at, first_at_edge, row_at, smallest_star

LEAST_BEND = math.sin(math.radians(15))  # between two walls; a layer follows less by its own turning
OPEN_ANGLE = math.radians(150)  # that the cells fill at a wall's rim, beyond which the layer wraps round it


@device_function
def _way_off(points: Table, a: int, b: int, wing: int) -> Row:
    """The unit vector from the side ab towards a vertex. For a line's side, a and b are one vertex."""
    side, way = unit(sub(points[b], points[a])), sub(points[wing], points[a])
    return unit(add_scaled(way, side, -dot(way, side)))


@device_function
def _angle_at_side(points: Table, cell: Row, a: int, b: int) -> float:
    first, angle = filled(points[a], 0.0), 0.0
    for corner in cell:
        if corner != a and corner != b:
            way = _way_off(points, a, b, corner)
            angle, first = math.acos(min(max(dot(first, way), -1.0), 1.0)), way
    return angle


@device_function
def angle_in(points: Table, cell: Row, a: int, b: int) -> float:
    if a != b or len(cell) == 3:
        return _angle_at_side(points, cell, a, b)
    excess = -math.pi  # a solid angle is that of its three dihedral ones
    for corner in cell:
        excess += _angle_at_side(points, cell, a, corner) if corner != a else 0.0
    return excess


@device_function
def filled_angle(mesh: Background, a: int, b: int) -> float:
    """That the cells fill round an edge of a volume; or round a vertex, if a is b."""
    angle = 0.0
    for place in smallest_star(mesh.stars, (a, b)):
        row = widen(row_at(mesh.stars, place))
        if is_cell(row) and contains(row, a) and contains(row, b):
            angle += angle_in(mesh.points, row, a, b)
    return angle


@device_function
def _leaving(mesh: Background, geometry: Geometry, patch: int, a: int, b: int, wing: int) -> Row:
    """The way in which an element leaves its side, on the geometry."""
    way, middle = _way_off(mesh.points, a, b, wing), scale(add(mesh.points[a], mesh.points[b]), 0.5)
    frame = on_patches(geometry, patch, Frame(middle, way, filled(way, 0.0), POINT, 0.0), middle)
    return unit(add_scaled(scale(frame.along, dot(way, frame.along)), frame.across, dot(way, frame.across)))


@device_function
def _walls_at_edge(
    mesh: Background, geometry: Geometry, places: Row, chosen: Table, rank: int, ends: Row
) -> int:
    """How many chosen elements of this rank meet at a side, or 0 if a layer can go straight on there."""
    (a, b), walls = ends, 0
    bend = filled(mesh.points[a], 0.0)
    for place in smallest_star(mesh.stars, ends):
        element, row = element_at(mesh.stars, place), widen(row_at(mesh.stars, place))
        if contains(row, a) and contains(row, b) and chosen[element] and rank_of(row) == rank:
            patch = widen(places[0][element]) - places[1]
            walls, bend = walls + 1, add(bend, _leaving(mesh, geometry, patch, a, b, wing_of(row, a, b)))
    if walls == 1:
        return int(rank < len(mesh.stars.elements[0]) - 2 or filled_angle(mesh, a, b) > OPEN_ANGLE)
    return walls * (walls > 2 or norm(bend) > LEAST_BEND)


@kernel
def _mark(element: int, mesh: Background, geometry: Geometry, places: Row, rank: int, flags: Row) -> None:
    (classification, chosen, corners), row = flags, mesh.stars.elements[element]
    for corner in range(rank + 1 if rank_of(row) == rank and chosen[element] else 0):
        a, b = facet_ends(others(mesh.stars.elements, member_of(element, corner)))
        ridge = first_at_edge(mesh.stars, a, b, 2, 2) if rank == 2 else ABSENT
        sharp = ridge != ABSENT if rank == 2 else classification[a] == FIXED
        walls = _walls_at_edge(mesh, geometry, places, chosen, rank, (a, b)) if sharp else 0
        if walls and rank == 2:
            chosen[ridge] = min(walls, 255)
        elif walls:
            corners[a] = min(walls, 255)


def mark_edges(model: GeometryModel, chosen: Array, corners: Array) -> None:
    """Add sharp ridges to the flags on the input's boundary elements, and corners to those on vertices.

    Each new flag is the number of walls, or of sharp ridges, that end there.
    """
    mesh, flags = model.input, (model.classification, chosen, corners)
    for rank in range(mesh.dimension - 1, 0, -1):
        tables = mesh.background, model.patches, model.binding.places_of_input(), rank, flags
        mesh.device.run(_mark, mesh.element_count, *tables)
