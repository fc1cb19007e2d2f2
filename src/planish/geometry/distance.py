"""The nearest point of a part of the geometry, from anywhere in the domain.

A tree over the input's flat elements finds the nearest of those. Close to it, where its sag counts, the point
is then projected onto the patches.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from planish.compute import Table, device_function, kernel, reduce
from planish.compute.primitives import Row, add_scaled, dot, filled, scale, sub, widen
from planish.compute.rows import as_type, gather
from planish.geometry.model import GeometryModel
from planish.geometry.projection import Frame, Geometry, centre_of_patch, off_plane, project
from planish.memory import Array
from planish.numerics.nearest import nearest
from planish.numerics.simplex import blend
from planish.numerics.vectors import distance, perpendicular, unit
from planish.topology.elements import ABSENT
from planish.topology.facet_tree import FacetTree, corners_at, facet_tree, nearest_facet
from planish.topology.tree import place_near

CROWDED = 4.0  # a gap, over a sag, below which the nearest flat facet may belong to the other wall
POINT = -1  # in place of the patch of a wall that is a single vertex


class Walls(NamedTuple):
    """Facets, ridges or vertices of the input."""

    search: FacetTree
    patches: Table  # for each of `search.elements`
    geometry: Any  # a `Geometry`, or None if all is flat
    crowding: float = 0.0  # the greatest sag of a facet that is not much further from the next wall than that
    ridges: Any = None  # the `Walls` of the curved ones, if these are all the facets of a volume


class Foot(NamedTuple):
    """`frame` has as many tangents as the wall has dimensions, and the others are zero."""

    frame: Frame
    distance: float
    flat: Row  # the nearest point of the flat element
    corners: Row  # of that element; see `as_triangle`
    place: int  # and its place in the tree


@device_function
def span_of(corners: Row) -> float:
    a, b, c = corners
    return max(distance(a, b), distance(b, c), distance(c, a))


@device_function
def flat_frame(corners: Row, point: Row) -> Frame:
    first, second = sub(corners[1], corners[0]), sub(corners[2], corners[1])
    along = unit(first)
    return Frame(point, along, unit(add_scaled(second, along, -dot(second, along))), POINT, 0.0)


@device_function
def on_patches(geometry: Geometry, patch: int, flat: Frame, point: Row) -> Frame:
    """The frame nearest to a point that is near a patch, or `flat` where nothing is curved."""
    if geometry is None:
        return flat
    if patch == POINT or not geometry.ranks[patch]:
        return flat
    return project(geometry, patch, centre_of_patch(geometry, patch), point)


@device_function
def _foot_near(walls: Walls, probe: Row, point: Row) -> Foot:
    """A point's foot on the wall whose flat elements are nearest to `probe`."""
    search = walls.search
    place = nearest_facet(search, probe, place_near(search.tree, probe), 0.0)[1]
    corners = corners_at(search, place)
    flat = blend(corners, nearest(corners, len(point), point)[0])
    frame, gap = flat_frame(corners, flat), distance(point, flat)
    if gap < span_of(corners):
        frame = on_patches(walls.geometry, widen(walls.patches[search.elements[place]]), frame, point)
        gap = math.hypot(distance(point, frame.point), frame.beyond)
    return Foot(frame, gap, flat, corners, place)


@device_function
def foot_on(walls: Walls, point: Row) -> Foot:
    """Where walls are closer than their facets sag, those to either side are tried too."""
    best, aside = _foot_near(walls, point, point), filled(point, 0.0)
    for side in range(2 if distance(point, best.flat) < 2.0 * walls.crowding else 0):
        aside = scale(aside, -1.0) if side else unit(perpendicular(best.frame.along, best.frame.across))
        other = _foot_near(walls, add_scaled(point, aside, 2.0 * walls.crowding), point)
        best = other if other.distance < best.distance else best
    return best


@device_function
def middle_of(walls: Walls, place: int) -> Foot:
    """The foot of an element's own centre."""
    corners, vertices = corners_at(walls.search, place), walls.search.rows[place]
    centre = blend(
        corners, (0.5, 0.5, 0.0) if vertices[1] == vertices[2] else (1.0 / 3.0, 1.0 / 3.0, 1.0 / 3.0)
    )
    patch = widen(walls.patches[walls.search.elements[place]])
    return Foot(
        on_patches(walls.geometry, patch, flat_frame(corners, centre), centre), 0.0, centre, corners, place
    )


@device_function
def fading(corners: Row, depth: float) -> float:
    """From 1 on an element to 0 at the distance of its length."""
    return max(1.0 - depth / span_of(corners), 0.0)


@device_function
def bulged(foot: Foot, point: Row) -> Row:
    """Where a point of the flat domain goes when the facets, with their layers, become their patches."""
    return add_scaled(
        point, sub(foot.frame.point, foot.flat), fading(foot.corners, distance(point, foot.flat))
    )


@device_function
def _faded_sag(foot: Foot) -> Row:
    sag = off_plane(flat_frame(foot.corners, foot.flat), foot.frame.point)
    return scale(sag, fading(foot.corners, foot.distance))


@device_function
def flattened(foot: Foot, point: Row) -> Row:
    """The reverse of `bulged`, but for the `ridge_sag`."""
    return sub(point, _faded_sag(foot))


@device_function
def near_ridge(ridges: Walls | None, point: Row) -> bool:
    if ridges is None:
        return False
    foot = _foot_near(ridges, point, point)
    return fading(foot.corners, foot.distance) > 0.0


@device_function
def ridge_sag(ridges: Walls | None, foot: Foot, point: Row) -> Row:
    """The part of the nearest ridge's sag that lies along the wall of a point's foot.

    A face that ends on a curved wall, as a symmetry plane does, is the nearer to points in that wall's layer.
    """
    if ridges is None:
        return filled(point, 0.0)
    sag = _faded_sag(_foot_near(ridges, point, point))
    return sub(sag, off_plane(flat_frame(foot.corners, filled(point, 0.0)), sag))


@kernel
def _measure_crowding(place: int, walls: Walls, gaps: Table, sags: Table) -> None:
    foot = middle_of(walls, place)
    sag = distance(foot.frame.point, foot.flat)
    sags[place] = sag if foot.frame.patch != POINT and gaps[foot.frame.patch] < CROWDED * sag else 0.0


def walls_of(model: GeometryModel, elements: np.ndarray) -> Walls:
    """Of these elements of the input."""
    mesh, device, (places, first) = model.input, model.input.device, model.binding.places_of_input()
    chosen = as_type(device, elements, np.int32)
    search = facet_tree(device, mesh.points, gather(device, mesh.elements, chosen), with_ridges=True)
    patches = device.fetch(gather(device, places, chosen)) - first
    walls = Walls(search, device.borrow(patches.astype(np.int32)), model.patches)
    if not (model.patches and model.binding.patches):
        return walls
    sags = device.empty(len(elements), np.float64)
    device.run(_measure_crowding, len(sags), walls, model.binding.patches.gaps, sags)
    return walls._replace(crowding=float(reduce(device, sags, "max")))


def walls_at(model: GeometryModel, vertices: np.ndarray) -> Walls:
    """Of these single vertices."""
    mesh, device = model.input, model.input.device
    rows = np.full((len(vertices), mesh.elements.shape[1]), ABSENT, np.int32)
    rows[:, :2] = vertices[:, None]
    search = facet_tree(device, mesh.points, device.borrow(rows), with_ridges=True)
    return Walls(search, device.full(len(rows), POINT, np.int32), model.patches)


def _curved_ridges(model: GeometryModel) -> Walls | None:
    assert model.patches
    mesh, fetch, (places, first) = model.input, model.input.device.fetch, model.binding.places_of_input()
    ranks = fetch(model.patches.ranks)[fetch(places[mesh.cell_count : mesh.element_count]) - first]
    return walls_of(model, ridges + mesh.cell_count) if len(ridges := np.flatnonzero(ranks == 1)) else None


def boundary_walls(model: GeometryModel) -> Walls:
    """All the facets of a mesh that has patches and is no surface."""
    mesh = model.input
    rows = mesh.device.fetch(mesh.elements[mesh.cell_count : mesh.facets_end])
    walls = walls_of(model, np.flatnonzero(rows[:, mesh.space - 1] != ABSENT) + mesh.cell_count)
    return walls._replace(ridges=_curved_ridges(model)) if mesh.space == 3 else walls


@kernel
def _flatten(vertex: int, walls: Walls, origins: Table, points: Table) -> None:
    if origins[vertex] < 0 or points[vertex] != walls.search.points[origins[vertex]]:
        point = points[vertex]
        foot = foot_on(walls, point)
        points[vertex] = sub(flattened(foot, point), ridge_sag(walls.ridges, foot, point))


def flattened_points(model: GeometryModel, points: Array, origins: Array) -> Array:
    """Where new vertices are in the input, if its layers follow the patches. Its own stay where they are."""
    device = model.input.device
    device.run(_flatten, len(points), boundary_walls(model), origins, result := device.clone(points))
    return result
