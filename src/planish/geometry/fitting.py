"""Lay a mesh on a geometry that was not made from it: find the patch under each element, and the ridges."""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, kernel, reduce
from planish.compute.primitives import (
    Row,
    add,
    add_scaled,
    dot,
    entry,
    filled,
    pick,
    scale,
    set_entry,
    sub,
    widen,
)
from planish.compute.rows import select_between
from planish.domain.input import InputMesh
from planish.domain.periodicity import Periodicity
from planish.domain.working import FIXED, ON_FACE
from planish.errors import PlanishError
from planish.geometry.given import GivenModel
from planish.geometry.patches import Binding, Facets, Patches, facets_under
from planish.geometry.projection import Frame, Geometry, off_plane, patch_of, project
from planish.geometry.recovery.adjacency import ROUNDED, FacetAdjacency
from planish.geometry.recovery.bends import hinge_at
from planish.geometry.recovery.creases import SURE, cut_marked
from planish.geometry.recovery.features import ANY_BEND, divide_boundary
from planish.geometry.surroundings import measured
from planish.memory import Array
from planish.numerics.vectors import distance, norm, perpendicular
from planish.topology.elements import ABSENT, corner_at, facet_ends, member_of, others, rank_of
from planish.topology.location import Background
from planish.topology.stars import Stars, element_at, first_at_edge, star
from planish.topology.tree import build_tree, corners_of, find_nearest

# A vertex may be off by the sum of these shares of its face's size and of its element's longest edge.
FACE_REACH, EDGE_REACH = 0.01, 0.02
NEAR_CORNER = 0.9  # how far from its element's centre towards a corner a probe is
CENTRE_WEIGHT = 0.01  # the corners of a coarse facet are on the geometry, but its centre is not
ASKEW = 0.5  # the sine of the angle beyond which an element does not lie along its patch
SAME_PLACE = 0.02  # of a side's element: two searches that end this close have found the same
FOLDED = math.sqrt(2)  # the chord of a right angle: past it, both sides of a thin edge find the same place
ONE_NORMAL = 0.97  # a cosine between the normals of two patches at one vertex


class Match(NamedTuple):
    patch: int
    miss: float  # how far the element is from the geometry
    excess: float  # the same, over what is allowed
    place: Row


@device_function
def _centre(corners: Row, rank: int) -> Row:
    return scale(add_scaled(add(corners[0], corners[1]), corners[2], rank - 1.0), 1.0 / (rank + 1))


@device_function
def _miss(frame: Frame, point: Row) -> float:
    return math.hypot(distance(frame.point, point), frame.beyond)


@device_function
def _match(facets: Facets, geometry: Geometry, corners: Row, rank: int, strict: bool) -> Match:
    """On a thin body the nearest patch may be of the wrong side, so searches start near every corner.

    The tolerances of `geometry` are the sizes of its faces. If `strict`, it is not enough for the corners to
    be on it, as they are round a face that is missing: the element must also lie along it.
    """
    centre, longest = _centre(corners, rank), 0.0
    for k in range(3):
        longest = max(longest, distance(pick(corners, k), pick(corners, (k + 1) % 3)))
    best, least, previous = Match(ABSENT, math.inf, math.inf, centre), math.inf, 0
    for probe in range(rank + 2):
        start = add_scaled(centre, sub(pick(corners, max(probe - 1, 0)), centre), NEAR_CORNER * (probe > 0))
        previous = find_nearest(facets.mesh, facets.tree, previous, start)[0]
        middle = project(geometry, widen(facets.patches[previous]), start, centre)
        if middle.patch != best.patch:
            miss, place, askew = 0.0, centre, False
            for k in range(rank + 1):
                corner = pick(corners, k)
                off = _miss(project(geometry, middle.patch, centre, corner), corner)
                miss, place = (off, corner) if off > miss else (miss, place)
                side = sub(pick(corners, (k + 1) % (rank + 1)), corner)
                askew |= norm(off_plane(middle, add(middle.point, side))) > ASKEW * longest
            cost = miss + CENTRE_WEIGHT * _miss(middle, centre)
            if strict and askew and _miss(middle, centre) > miss:
                miss, place = _miss(middle, centre), centre
            if cost < least:
                reach = FACE_REACH * geometry.tolerances[middle.patch] + EDGE_REACH * longest
                best, least = Match(middle.patch, miss, miss / reach, place), cost
    return best


@kernel
def _match_elements(
    i: int,
    mesh: Background,
    first: int,
    rank: int,
    facets: Facets,
    geometry: Geometry,
    strict: int,
    found: Row,
) -> None:
    places, excesses, misses = found
    if rank_of(mesh.stars.elements[first + i]) == rank:
        match = _match(facets, geometry, corners_of(mesh, first + i), rank, strict != 0)
        places[first + i], excesses[i], misses[i] = match.patch, match.excess, (match.miss, *match.place)


@device_function
def _leads_over(mesh: Background, geometry: Geometry, own: int, other: int, middle: Row) -> bool:
    """Whether the way from one element to the next, over the middle of their side, stays on one face."""
    rank = rank_of(mesh.stars.elements[own])
    start, end = _centre(corners_of(mesh, own), rank), _centre(corners_of(mesh, other), rank)
    halfway = project(geometry, patch_of(geometry, own), start, middle)
    reached, wanted = (
        project(geometry, halfway.patch, middle, end),
        project(geometry, patch_of(geometry, other), end, end),
    )
    return reached.patch == wanted.patch or _miss(reached, wanted.point) < SAME_PLACE * distance(middle, end)


@kernel
def _find_borders(
    i: int,
    mesh: Background,
    adjacency: FacetAdjacency,
    rank: int,
    lines: Facets,
    geometry: Geometry,
    cuts: Table,
) -> None:
    """Where a line has no curve under it, any bend is a corner, so that it keeps its course."""
    elements, element = mesh.stars.elements, adjacency.first + i
    for corner in range(rank + 1 if rank_of(elements[element]) == rank else 0):
        partner = entry(adjacency.partners, i, corner)
        if partner > i:
            a, b = facet_ends(others(elements, member_of(element, corner)))
            hinge = hinge_at(mesh, adjacency, partner, a, b, entry(elements, element, corner))
            ends, other = (mesh.points[a], mesh.points[b], mesh.points[a]), adjacency.first + partner
            ranks = geometry.ranks[patch_of(geometry, element)], geometry.ranks[patch_of(geometry, other)]
            if ranks[0] != rank or ranks[1] != rank:
                cut = ranks[0] != ranks[1] or entry(adjacency.kinds, i, corner) > ROUNDED
            else:
                cut = norm(hinge.turn) > FOLDED or not _leads_over(
                    mesh, geometry, element, other, _centre(ends, 1)
                )
                cut = cut and (rank == 1 or _match(lines, geometry, ends, 1, rank == 2).excess <= 1.0)
            if cut:
                set_entry(cuts, i, corner, SURE)
                set_entry(cuts, partner, corner_at(widen(elements[other]), hinge.wing), SURE)


@kernel
def _place_strays(i: int, stars: Stars, first: int, excesses: Table, nowhere: int, places: Table) -> None:
    """A line that has no curve under it stays on its face."""
    row = stars.elements[first + i]
    if rank_of(row) == 1 and excesses[i] > 1.0:
        facet = first_at_edge(stars, widen(row[0]), widen(row[1]), 3, 3)
        places[first + i] = nowhere if facet == ABSENT else places[facet]


@kernel
def pin_tips(vertex: int, mesh: Background, geometry: Geometry, classification: Table) -> None:
    point = mesh.points[vertex]
    earlier = filled(point, 0.0)
    for place in star(mesh.stars, vertex) if classification[vertex] == ON_FACE else range(0):
        element = element_at(mesh.stars, place)
        if rank_of(mesh.stars.elements[element]) == 2:
            centre = _centre(corners_of(mesh, element), 2)
            near = add_scaled(point, sub(centre, point), 1e-3)
            frame = project(geometry, patch_of(geometry, element), centre, near)
            normal = perpendicular(frame.along, frame.across)
            earlier = normal if dot(earlier, earlier) == 0.0 else earlier
            if abs(dot(normal, earlier)) < ONE_NORMAL:
                classification[vertex] = FIXED


def _searches(input_mesh: InputMesh, patches: Patches, rank: int) -> Facets | None:
    if not (facets := facets_under(input_mesh, patches, rank)):
        return None
    device = input_mesh.device
    return facets._replace(
        tree=build_tree(device, facets.mesh, 0, device.zeros(len(facets.patches), np.int32))
    )


def _refuse_misfit(device: Device, excesses: Array, misses: Array) -> None:
    if not (worst := reduce(device, excesses, "max")) <= 1.0:
        miss, *place = device.fetch(misses)[device.fetch(excesses).argmax()]
        count = len(select_between(device, excesses, 1.0, math.inf))
        where = ", ".join(f"{x:.6g}" for x in place)
        raise PlanishError(
            f"the geometry does not fit the mesh: the boundary at ({where}) is {miss:.3g} away from it, "
            f"where {miss / worst:.3g} would pass, and {count:,} facets are off. Check that both are in the "
            "same units and place, and that the geometry has every face and interface of the mesh"
        )


def fit(input_mesh: InputMesh, model: GivenModel, periodicity: Periodicity | None) -> Binding:
    device, top = input_mesh.device, input_mesh.space - 1
    patches, places = model.patches.borrowed(device), device.empty(0, np.int32)
    if not (faces := _searches(input_mesh, patches, top)):
        raise PlanishError(f"the geometry has no {'faces' if top == 2 else 'curves'}")
    lines, patches = faces if top == 1 else _searches(input_mesh, patches, 1), measured(input_mesh, patches)
    closed = Geometry(0, patches.partners, patches.ranks, patches.nets, patches.sizes, 0.0, 0.0)
    opened = closed._replace(partners=device.borrow(model.gentle_partners))

    def cut(mesh: InputMesh, rank: int, adjacency: FacetAdjacency, *_: object) -> None:
        nonlocal places
        first, count, places = adjacency.first, len(adjacency.kinds), device.clone(places, mesh.element_count)
        excesses, misses = device.zeros(count, np.float64), device.empty((count, mesh.space + 1), np.float64)
        elements, found = (count, mesh.background, first, rank), (places, excesses, misses)
        if rank == top:
            places.fill(0)
            device.run(_match_elements, *elements, faces, opened, model.has_rim, found)
            _refuse_misfit(device, excesses, misses)
        if search := faces if rank == top else lines:
            device.run(_match_elements, *elements, search, closed, rank < top, found)
        else:
            excesses.fill(math.inf)
        if rank < top:
            device.run(_place_strays, count, mesh.stars, first, excesses, len(patches.ranks) - 1, places)
        if lines or rank == 1:
            cuts, tied = device.zeros((count, 3), np.uint8), closed._replace(parents=places)
            device.run(_find_borders, count, mesh.background, adjacency, rank, lines or faces, tied, cuts)
            device.run(cut_marked, count, adjacency, cuts)

    mesh, classification, _ = divide_boundary(input_mesh, periodicity, ANY_BEND, cut)
    if top == 2:
        device.run(
            pin_tips, mesh.vertex_count, mesh.background, closed._replace(parents=places), classification
        )
    return Binding(
        mesh, classification, patches._replace(partners=opened.partners), places, True, adrift=True
    )
