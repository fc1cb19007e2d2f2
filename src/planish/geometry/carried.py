"""The model that a result carries, so that the next job goes on with it and a loop does not drift."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from planish.compute import Device, Table, kernel, reduce, select
from planish.compute.primitives import substitute, widen
from planish.compute.rows import arange, gather, scatter, select_between
from planish.domain.input import InputMesh
from planish.domain.periodicity import Periodicity
from planish.domain.working import FIXED, PARENTS, Tables, WorkingMesh
from planish.geometry.checks import on_geometry
from planish.geometry.patches import PLACES, Binding, Patches
from planish.geometry.recovery.features import ANY_BEND, divide_boundary
from planish.memory import Array
from planish.numerics.vectors import distance
from planish.topology.elements import ABSENT, holds_all, present
from planish.topology.ordering import renumbered
from planish.topology.stars import Stars, element_at, row_at, smallest_star


@dataclass(frozen=True, repr=False, eq=False)
class CarriedModel:
    """On the host. It holds for as long as the mesh has these boundary elements at these points."""

    patches: Patches | None
    rows: np.ndarray  # the facets and ridges
    places: np.ndarray  # the patch under each
    vertices: np.ndarray  # theirs
    points: np.ndarray
    corners: np.ndarray
    given: bool
    adrift: bool
    has_mid_nodes: bool = False  # whether those of the boundary are among `vertices`

    def with_mid_nodes(self, nodes: np.ndarray, points: np.ndarray) -> "CarriedModel":
        """`nodes` rise, and are beyond all corners."""
        more = np.concatenate([self.vertices, nodes]), np.concatenate([self.points, points])
        return dataclasses.replace(self, vertices=more[0], points=more[1], has_mid_nodes=True)

    def renumbered(self, old_to_new: np.ndarray) -> "CarriedModel | None":
        """For the mesh without its mid-side nodes, whose new numbers are ABSENT."""
        new = np.append(old_to_new, ABSENT).astype(np.int32)
        if self.vertices[-1] >= len(old_to_new) or (new[self.rows[self.rows != ABSENT]] == ABSENT).any():
            return None
        kept, corners = new[self.vertices] != ABSENT, new[self.corners[self.corners < len(old_to_new)]]
        changed = {"rows": new[self.rows], "vertices": new[self.vertices[kept]], "points": self.points[kept]}
        return dataclasses.replace(self, **changed, corners=corners[corners != ABSENT], has_mid_nodes=False)


class Survivors(NamedTuple):
    kept: Array  # the working number of each vertex of the result
    old_to_new: Array  # from the input to the result


@kernel
def _compare(i: int, vertices: Table, then: Table, now: Table, moved: Table) -> None:
    if distance(then[i], now[vertices[i]]) != 0.0:
        moved[0] = 1


@kernel
def _find_rows(i: int, stars: Stars, rows: Table, places: Table, found: Table, missing: Table) -> None:
    row, missing[i] = widen(rows[i]), 1
    for place in smallest_star(stars, row[:2]):
        other = row_at(stars, place)
        if present(other) == present(row) and holds_all(other, substitute(row[:3], ABSENT, row[0])):
            found[element_at(stars, place)], missing[i] = places[i], 0


def any_moved(device: Device, vertices: Array, then: Array, now: Array) -> bool:
    """`then` has a point for each of these vertices, and `now` one for each of the mesh's."""
    device.run(_compare, len(vertices), vertices, then, now, moved := device.zeros(1, np.uint8))
    return bool(device.fetch(moved)[0])


def is_unmoved(input_mesh: InputMesh, model: CarriedModel) -> bool:
    device, shapes = input_mesh.device, (model.rows.shape[1], model.points.shape[1])
    alike = shapes == (input_mesh.dimension + 1, input_mesh.space)
    if not alike or model.vertices[-1] >= input_mesh.vertex_count:
        return False
    return not any_moved(
        device, device.borrow(model.vertices), device.borrow(model.points), input_mesh.points
    )


def _places(mesh: InputMesh, model: CarriedModel) -> tuple[Array, np.ndarray]:
    """The patch under each element, or ABSENT; and the rows of the model that the mesh lacks."""
    device, count = mesh.device, len(model.rows)
    found, missing = device.full(mesh.element_count, ABSENT, np.int32), device.empty(count, np.uint8)
    device.run(_find_rows, count, mesh.stars, *map(device.borrow, (model.rows, model.places)), found, missing)
    return found, model.rows[device.fetch(select(device, missing))]


def resume(input_mesh: InputMesh, model: CarriedModel, periodicity: Periodicity | None) -> Binding | None:
    """For a mesh that `is_unmoved`. None if it has other facets by now, or other borders between tags."""
    device, topology = input_mesh.device, input_mesh.topology.extension()
    ridges = _places(input_mesh, model)[1]
    if (ridges[:, input_mesh.space - 1] != ABSENT).any():
        return None
    if len(ridges):
        topology.reserve_elements(len(ridges))
        device.copy(device.borrow(ridges), topology.stars.elements[topology.element_count :][: len(ridges)])
        topology.enter(len(ridges))
    mesh = dataclasses.replace(input_mesh, topology=topology)
    mesh, classification, adjacency = divide_boundary(mesh, periodicity, ANY_BEND, lambda *_: None)
    places = _places(mesh, model)[0]
    if reduce(device, places[adjacency.first :], "min") == ABSENT:
        return None
    corners = device.borrow(model.corners)
    scatter(device, device.full(len(corners), FIXED, np.uint8), corners, classification)
    patches = model.patches and model.patches.borrowed(device)
    return Binding(mesh, classification, patches, places, model.given, model.adrift)


@kernel
def _mark_boundary(element: int, mesh: Tables, flags: Table, vertices: Table) -> None:
    row = mesh.stars.elements[element]
    flags[element] = on_geometry(mesh, row)
    for vertex in row:
        if flags[element] and vertex != ABSENT:
            vertices[vertex] = 1


@kernel
def _renumber(i: int, old_to_new: Table, rows: Table) -> None:
    rows[i] = renumbered(rows[i], old_to_new)


def numbers_among(work: WorkingMesh, kept: Array) -> Array:
    """For each vertex its place among those that are kept, or ABSENT."""
    numbers = work.device.full(work.vertex_count, ABSENT, np.int32)
    scatter(work.device, arange(work.device, len(kept)), kept, numbers)
    return numbers


def _patches_under(binding: Binding, work: WorkingMesh, elements: Array) -> np.ndarray:
    device = work.device
    if PLACES in work.attributes:
        return device.fetch(gather(device, work[PLACES], elements))
    table, first = binding.places_of_input()
    ancestors = gather(device, work[PARENTS], elements) if PARENTS in work.attributes else elements
    return device.fetch(gather(device, table, ancestors)) - first


def carry(binding: Binding, work: WorkingMesh, renumbering: Survivors | None) -> CarriedModel:
    """The patches of `binding` are on the host."""
    device = work.device
    flags, used = device.empty(work.element_count, np.uint8), device.zeros(work.vertex_count, np.uint8)
    device.run(_mark_boundary, work.element_count, work.tables, flags, used)
    elements, vertices = select(device, flags), select(device, used)
    places, points = (
        _patches_under(binding, work, elements),
        device.fetch(gather(device, work.points, vertices)),
    )
    rows, numbers = gather(device, work.elements, elements), vertices
    corners = select_between(device, binding.classification, FIXED, FIXED)
    if renumbering:
        new = numbers_among(work, renumbering.kept)
        device.run(_renumber, len(rows), new, rows)
        numbers, corners = gather(device, new, vertices), gather(device, renumbering.old_to_new, corners)
    host_rows, host_numbers, host_corners = map(device.fetch, (rows, numbers, corners))
    ending = host_corners[host_corners != ABSENT], binding.given, binding.adrift
    return CarriedModel(binding.patches, host_rows, places, host_numbers, points, *ending)
