"""Ridges and corners: where faces meet, end, change their tag or bend. They classify the vertices."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add_scaled, dot, entry, filled, sub, widen
from planish.compute.rows import gather, scatter
from planish.domain.entities import Entities, entities_of, find_entities
from planish.domain.input import InputMesh
from planish.domain.materials import kinds_of
from planish.domain.options import DEFAULT_ANGLE
from planish.domain.periodicity import Periodicity
from planish.domain.working import FIXED, ON_CURVE, ON_FACE, Tables
from planish.geometry.recovery.adjacency import (
    FIRST_SHARP,
    MOST_DOUBT,
    SHARP,
    UNLISTED,
    FacetAdjacency,
    Labels,
    find_adjacency,
)
from planish.geometry.recovery.creases import cut_creases
from planish.geometry.recovery.flats import cut_round_flats
from planish.geometry.recovery.raw_cuts import find_raw_cuts, nonzero, rejoin, resolutions_of
from planish.memory import Array
from planish.numerics.frames import apply_matrix
from planish.numerics.vectors import exact_unit, norm, perpendicular
from planish.topology.elements import ABSENT, corner_of, facet_ends, is_cell, present, rank_of
from planish.topology.facets import add_sides
from planish.topology.location import Background
from planish.topology.orbits import Orbit
from planish.topology.stars import Stars, element_at, member_at, others_at, row_at, star, star_size

ENTITY_ANGLE = 55.0  # Gmsh gives a small circle seven segments, which turn by 51°
ANY_BEND = 180.0, 180.0  # the angles for a mesh whose creases a model knows
WITHOUT_AREA = 1e-5  # the height over the length of a triangle of a surface whose normal means nothing
COLLINEAR = 1e-12  # the like for a facet of a volume, which a boundary layer may make far thinner


class Features(NamedTuple):
    input: InputMesh  # with the ridges among its elements
    classification: Array
    adjacency: FacetAdjacency
    flat: Array  # for each element of the geometry: whether it is part of a flat beside something bent
    bent: bool  # whether any two elements meet neither sharply nor level
    told: bool  # whether a file's entities have set the angle
    raw: Array | None = None  # see `find_raw_cuts`


@kernel
def _mark_ridges(i: int, adjacency: FacetAdjacency, sides: Table) -> None:
    a, b, c = adjacency.kinds[i]
    sides[i] = (a == FIRST_SHARP) | (b == FIRST_SHARP) << 1 | (c == FIRST_SHARP) << 2


@device_function
def guide(points: Table, stars: Stars, vertex: int, classification: int) -> Row:
    """The unit tangent of the line that a vertex is on, or the unit normal of its face.

    A step along the one or across the other keeps the size of every material.
    """
    point = points[vertex]
    total = filled(point, 0.0)
    for place in star(stars, vertex):
        rest = others_at(stars, place)
        if present(rest) == classification:
            a, b = facet_ends(rest)
            part = sub(points[a], point)
            if classification == ON_FACE:
                part = perpendicular(part, sub(points[b], point))
            total = add_scaled(total, part, math.copysign(1.0, dot(total, part)))
    return exact_unit(total)


@device_function
def moves_as_one(mesh: Tables, orbit: Orbit) -> bool:
    """Whether each image of a vertex may make the vertex's moves: none is held, or on a curve of its own."""
    vertex, alike = orbit.ends[0][0], orbit.complete
    dimension = widen(mesh.classification[vertex])
    for image in range(1, orbit.size):
        other = orbit.ends[image][0]
        alike &= mesh.classification[other] == dimension
        if alike and dimension == ON_CURVE:
            own = apply_matrix(orbit.rotations[image], guide(mesh.points, mesh.stars, vertex, dimension))
            theirs = guide(mesh.points, mesh.stars, other, dimension)
            alike = abs(dot(own, theirs)) > 1.0 - MOST_DOUBT * MOST_DOUBT
    return alike


@device_function
def _dimension_at(points: Table, stars: Stars, adjacency: FacetAdjacency, vertex: int, limit: float) -> int:
    point, classification = points[vertex], ON_FACE
    for place in star(stars, vertex):
        if rank_of(row_at(stars, place)) == 1:
            line = element_at(stars, place) - adjacency.first
            far_corner = 1 - corner_of(member_at(stars, place))
            if entry(adjacency.partners, line, far_corner) == ABSENT:
                return FIXED
            classification = ON_CURVE
    # The tip of a cone is pinned too, and so is a point where a line or another face only touches a face.
    allowed = guide(points, stars, vertex, classification)
    for place in star(stars, vertex) if len(point) == 3 else range(0):
        rest = others_at(stars, place)
        if present(rest) == 2:
            a, b = facet_ends(rest)
            near, far = sub(points[a], point), sub(points[b], point)
            normal = perpendicular(near, far)
            lean = dot(normal, allowed)
            misfit = abs(lean) if classification == ON_CURVE else norm(add_scaled(normal, allowed, -lean))
            rounding = WITHOUT_AREA * norm(near) * norm(far) * (limit > 0.0)
            if misfit > max(limit, MOST_DOUBT) * norm(normal) + rounding:
                return FIXED
    return classification


@kernel
def _classify(vertex: int, mesh: Background, adjacency: FacetAdjacency, limit: float, result: Table) -> None:
    stars, places = mesh.stars, star(mesh.stars, vertex)
    if not star_size(stars, vertex) or not is_cell(row_at(stars, places.start)):
        result[vertex] = FIXED
    elif element_at(stars, places.stop - 1) < adjacency.first:
        result[vertex] = len(stars.elements[0]) - 1
    else:
        result[vertex] = _dimension_at(mesh.points, stars, adjacency, vertex, limit)


def _labels(input_mesh: InputMesh, periodicity: Periodicity | None) -> Labels:
    """A surface's cells have their materials for labels. A periodic facet adds its motion and its image's."""
    device, count, given = input_mesh.device, input_mesh.cell_count, input_mesh.labels
    if periodicity:
        kinds = device.full(len(periodicity.sides), UNLISTED, np.int64)
        device.copy(given, kinds[: len(given)])
        given = kinds_of(device, [periodicity.labels, gather(device, kinds, periodicity.partners)], kinds)
    if not input_mesh.is_surface:
        return Labels(count, len(given), given, None)
    kinds = device.zeros(count + len(given), np.int64)
    device.copy(given, kinds[count:])
    if input_mesh.materials is not None:
        device.copy(input_mesh.materials, kinds[:count])
    return Labels(0, len(kinds), kinds, None)


def chord_of(degrees: float) -> float:
    return 2 * math.sin(math.radians(degrees) / 2)


# Given the mesh as far as it is built, a rank, its adjacency and whether that has any bends, cuts some more.
Cutter = Callable[[InputMesh, int, FacetAdjacency, Array, bool], None]


def divide_boundary(
    input_mesh: InputMesh,
    periodicity: Periodicity | None,
    angles: tuple[float, float],
    cut: Cutter,
    entities: Entities | None = None,
    raw: Array | None = None,
) -> tuple[InputMesh, Array, FacetAdjacency]:
    """Join facets into faces, add the ridges between those, join them into curves, and classify the vertices.

    Args:
        angles: the sharpest bend that is smooth, elsewhere and within one of the file's entities.
        raw: see `find_raw_cuts`. Those have no creases and no tips.
    """
    device, topology = input_mesh.device, input_mesh.topology.extension()
    labels, mesh = _labels(input_mesh, periodicity), dataclasses.replace(input_mesh, topology=topology)
    limits = *map(chord_of, angles), WITHOUT_AREA if mesh.is_surface else COLLINEAR
    lenient = *map(chord_of, ANY_BEND), limits[2]
    adjacency = FacetAdjacency(labels.first, device.empty((0, 3), np.int32), device.empty((0, 3), np.uint8))
    for rank in range(mesh.space - 1, 0, -1):
        count, known, bent = (
            mesh.element_count - labels.first,
            len(adjacency.kinds),
            device.zeros(1, np.uint8),
        )
        partners, kinds = (device.clone(table, count) for table in adjacency[1:])
        partners[known:].fill(ABSENT)
        kinds[known:].fill(SHARP)
        adjacency = FacetAdjacency(labels.first, partners, kinds)
        told = entities and entities_of(entities, mesh.elements, labels.first, mesh.element_count)
        labels = labels._replace(entities=device.zeros(count, np.int64) if told is None else told)
        device.run(find_adjacency, count, mesh.background, labels, rank, limits, (adjacency, bent))
        cut(mesh, rank, adjacency, labels.entities, bool(device.fetch(bent)[0]))
        if raw is not None:
            uncut = FacetAdjacency(labels.first, *(device.clone(table) for table in adjacency[1:]))
            device.run(find_adjacency, count, mesh.background, labels, rank, lenient, (uncut, bent))
            device.run(rejoin, count, resolutions_of(mesh, raw), uncut, adjacency)
        if rank == 2:
            sides = device.empty(count, np.uint8)
            device.run(_mark_ridges, count, adjacency, sides)
            add_sides(topology, adjacency.first, sides)
    classification = device.empty(mesh.vertex_count, np.uint8)
    device.run(_classify, len(classification), mesh.background, adjacency, limits[0], classification)
    if raw is not None:
        free, vertices = device.empty(mesh.vertex_count, np.uint8), nonzero(device, raw)
        device.run(_classify, len(free), mesh.background, adjacency, lenient[0], free)
        scatter(device, gather(device, free, vertices), vertices, classification)
    return mesh, classification, adjacency


def find_features(
    input_mesh: InputMesh, angle: float | None, periodicity: Periodicity | None = None
) -> Features:
    """A bend of more than `angle` degrees is a crease. With None, that depends on what the file says."""
    device, angles = input_mesh.device, (DEFAULT_ANGLE, ENTITY_ANGLE) if angle is None else (angle, angle)
    flat, any_bent = device.empty(0, np.uint8), False

    def cut(mesh: InputMesh, rank: int, adjacency: FacetAdjacency, entities: Array, bent: bool) -> None:
        nonlocal flat, any_bent
        known, flat, any_bent = len(flat), device.clone(flat, len(entities)), any_bent or bent
        flat[known:].fill(0)
        if bent:
            cut_round_flats(device, mesh.background, rank, adjacency, flat)
            cut_creases(device, mesh.background, rank, adjacency, entities, chord_of(angles[0]))

    entities = find_entities(input_mesh)
    raw = find_raw_cuts(input_mesh) if angle is None else None
    divided = divide_boundary(input_mesh, periodicity, angles, cut, entities, raw)
    if raw is not None:
        rough = nonzero(device, resolutions_of(divided[0], raw))
        scatter(device, device.zeros(len(rough), np.uint8), rough, flat)
    return Features(*divided, flat, any_bent, entities is not None and angle is None, raw)
