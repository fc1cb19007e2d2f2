"""The CAD faces and curves that a mesh's file puts its boundary on, and the normals that it gives."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from planish.compute import Device, Table, device_function, kernel
from planish.compute.primitives import atomic_add, widen
from planish.compute.rows import arange, as_type, convert_into, gather
from planish.domain.input import InputMesh
from planish.io import evidence
from planish.io.evidence import CURVE, ENTITY_BITS, FACE, NUMBER_BITS, Evidence
from planish.memory import Array
from planish.mesh.blocks import ENTITY, with_z
from planish.topology.elements import ABSENT, rank_of


class EntityTables(NamedTuple):
    incidences: Table  # those of `Evidence` that still hold
    single: Table  # for each, whether its entity is a curve of one line
    first_labelled: int
    labels: Table  # what the file calls each element from that one on; it decides between entities
    incidence_count: int
    label_count: int
    space: int


class Entities(NamedTuple):
    device: Device
    tables: EntityTables


class Descendants(NamedTuple):
    """Rows like those of the element table, and the element of the input that each comes from."""

    rows: Array
    origins: Array


@device_function
def _word(vertex: int, rank: int, number: int) -> int:
    return widen(vertex) << ENTITY_BITS | (rank - CURVE) << NUMBER_BITS | number


@device_function
def _first_from(tables: EntityTables, word: int) -> int:
    low, high = 0, widen(tables.incidence_count)
    while low < high:
        middle = (low + high) >> 1
        if tables.incidences[middle] < word:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _find_entity(i: int, tables: EntityTables, elements: Table, first: int, result: Table) -> None:
    """The entity that has all the element's vertices. Of several, the one that has the best claim."""
    row, label, labelled = elements[first + i], 0, first + i - tables.first_labelled
    rank, best, best_claim = widen(rank_of(row)), 0, 0
    if 0 <= labelled < tables.label_count:
        label = tables.labels[labelled]
    if CURVE <= rank < tables.space:
        lowest = _word(row[0], rank, 0)
        for place in range(_first_from(tables, lowest), _first_from(tables, lowest + (1 << NUMBER_BITS))):
            number, shared = tables.incidences[place] - lowest, True
            for vertex in row[1:]:
                if vertex != ABSENT:
                    word = _word(vertex, rank, number)
                    found = min(_first_from(tables, word), tables.incidence_count - 1)
                    shared &= tables.incidences[found] == word
            claim = 3 if number == label else 2 if tables.single[place] else 1
            if shared and claim >= best_claim:
                best, best_claim = number if claim > best_claim else 0, claim
    result[i] = best


@kernel
def _sum_stars(cell: int, cells: Table, stars: Table) -> None:
    total = 1
    for vertex in cells[cell]:
        total += widen(vertex)
    for vertex in cells[cell]:
        atomic_add(stars, vertex, total)


def _state(
    input_mesh: InputMesh, points: Array, cells: Array, vertices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The places of these vertices, and their `Evidence.stars`."""
    device = input_mesh.device
    chosen, stars = as_type(device, vertices, np.int32), device.zeros(len(points), np.int64)
    device.run(_sum_stars, len(cells), cells, stars)
    return device.fetch(gather(device, points, chosen)), device.fetch(gather(device, stars, chosen))


def _checked(input_mesh: InputMesh) -> tuple[Evidence, np.ndarray, np.ndarray | None] | None:
    """The mesh's evidence, and what `Evidence.compare` says of it."""
    known = getattr(input_mesh.mesh.source, "evidence", None)
    if known is None or known.vertices[-1] >= input_mesh.vertex_count:
        return None
    return known, *known.compare(*_state(input_mesh, input_mesh.given, input_mesh.cells, known.vertices))


def _first(input_mesh: InputMesh) -> int:
    """The first element that can be on an entity."""
    return 0 if input_mesh.is_surface else input_mesh.cell_count


def _labels(input_mesh: InputMesh) -> Array:
    mesh, device = input_mesh.mesh, input_mesh.device
    parts = [(mesh.cells, mesh.tags, mesh.cell_data)] if input_mesh.is_surface else []
    parts += [(mesh.facets, mesh.facet_tags, mesh.facet_data), (mesh.edges, mesh.edge_tags, mesh.edge_data)]
    parts = [part for part in parts if part[0] is not None]
    labels, start = device.zeros(sum(len(part[0]) for part in parts), np.int64), 0
    for rows, tags, data in parts:
        column = data.get(ENTITY, tags)
        if len(rows) and column is not None and tuple(column.shape) == (len(rows),):
            convert_into(device, as_type(device, column, np.int64), labels[start : start + len(rows)])
        start += len(rows)
    return labels


def find_entities(input_mesh: InputMesh) -> Entities | None:
    """None if the file names no CAD entities, or none of what it says is still true."""
    if (checked := _checked(input_mesh)) is None:
        return None
    (known, holds, _), device = checked, input_mesh.device
    if not len(incidences := known.incidences_at(holds)):
        return None
    on_curves = known.incidences[evidence.dimensions_in(known.incidences) == CURVE]
    curves, sizes = np.unique(evidence.codes_in(on_curves), return_counts=True)
    single = np.isin(evidence.codes_in(incidences), curves[sizes == 2]).astype(np.uint8)
    first, labels = _first(input_mesh), _labels(input_mesh)
    counts = len(incidences), len(labels), input_mesh.space
    tables = EntityTables(device.borrow(incidences), device.borrow(single), first, labels, *counts)
    return Entities(device, tables)


def entities_of(entities: Entities, elements: Array, first: int, stop: int) -> Array:
    """For these rows of the input's table, the number of the CAD face or curve that each is on, or 0.

    Faces and curves are numbered apart. Rows that have been appended to the table may be among them.
    """
    result = entities.device.empty(stop - first, np.int64)
    entities.device.run(_find_entity, stop - first, entities.tables, elements, first, result)
    return result


def _normals(input_mesh: InputMesh) -> tuple[np.ndarray, np.ndarray] | None:
    """The vertices that have one that holds, and those normals."""
    known = getattr(input_mesh.mesh.source, "evidence", None)
    if known is None or known.normals is None or (checked := _checked(input_mesh)) is None:
        return None
    (_, holds, matrix), normals = checked, known.normals
    if not holds.all():  # a normal is no better than the facets round it
        rows = input_mesh.device.fetch(input_mesh.elements[_first(input_mesh) : input_mesh.facets_end])
        holds = holds & ~np.isin(known.vertices, rows[np.isin(rows, known.vertices[~holds]).any(axis=1)])
    if matrix is not None:
        if np.linalg.matrix_rank(matrix) < input_mesh.space:
            return None
        normals = normals @ np.linalg.pinv(matrix).T
    lengths = np.linalg.norm(normals, axis=1)
    holds = holds & (lengths > 0)
    return (known.vertices[holds], normals[holds] / lengths[holds, None]) if holds.any() else None


def given_normals(input_mesh: InputMesh) -> Array | None:
    """(n, 3) unit normals, to either side, and zero where the file has none or they are stale."""
    if (found := _normals(input_mesh)) is None:
        return None
    normals = np.zeros((input_mesh.vertex_count, 3))
    normals[found[0]] = found[1]
    return input_mesh.device.borrow(normals)


def _incidences(rows: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    ranks = (rows != ABSENT).sum(axis=1) - 1
    return evidence.merged(
        evidence.incidences_of(rank, rows[ranks == rank, : rank + 1], numbers[ranks == rank])
        for rank in (CURVE, FACE)
    )


def _inherited(input_mesh: InputMesh, entities: Entities, parts: list[Descendants]) -> np.ndarray:
    """Faces that no ridge has kept apart are forgotten, as vertices have slid from one to the other."""
    device, first, stop = input_mesh.device, _first(input_mesh), input_mesh.element_count
    rows = device.fetch(input_mesh.elements[first:stop])
    numbers = device.fetch(entities_of(entities, input_mesh.elements, first, stop))
    is_face = rows[:, 2] != ABSENT
    faces = _incidences(rows[is_face], numbers[is_face])
    vertices = evidence.vertices_in(faces)
    loose = np.setdiff1d(vertices[1:][np.diff(vertices) == 0], rows[~is_face, :2])
    mingled = evidence.numbers_in(faces[np.isin(vertices, loose)])
    numbers = np.where(is_face & np.isin(numbers, mingled), 0, numbers)
    return evidence.merged(
        _incidences(device.fetch(part.rows), numbers[device.fetch(part.origins) - first]) for part in parts
    )


def source_after(
    input_mesh: InputMesh, points: Array, cells: Descendants, boundary: Descendants, old_to_new: Array
) -> Any:
    """The `source` of a verb's result, with the evidence that its elements inherit.

    `input_mesh` has its ridges, and `points` all the caller's coordinates.
    """
    source, device = input_mesh.mesh.source, input_mesh.device
    if getattr(source, "evidence", None) is None:
        return source
    entities, given = find_entities(input_mesh), _normals(input_mesh)
    parts = [cells, boundary] if input_mesh.is_surface else [boundary]
    incidences = _inherited(input_mesh, entities, parts) if entities else evidence.merged([])
    vertices, normals = evidence.sorted_set(evidence.vertices_in(incidences)), None
    if given:
        new = device.fetch(old_to_new)[given[0]]
        same = device.fetch(points)[new] == device.fetch(input_mesh.given)[given[0]]
        still = (new != ABSENT) & same.all(axis=1)
        vertices = evidence.merged([vertices, new[still]])
        normals = np.zeros((len(vertices), 3))
        normals[np.searchsorted(vertices, new[still])] = given[1][still]
    if not len(vertices):
        return dataclasses.replace(source, evidence=None)
    places, stars = _state(input_mesh, points, cells.rows, vertices)
    return dataclasses.replace(
        source, evidence=Evidence(incidences, vertices, with_z(places), stars, normals)
    )


def source_after_moves(input_mesh: InputMesh, points: Array) -> Any:
    """As `source_after`, for working points of the same elements."""
    source, device, count = input_mesh.mesh.source, input_mesh.device, input_mesh.cell_count
    if getattr(source, "evidence", None) is None:
        return source
    cells, boundary = (
        Descendants(input_mesh.elements[start:stop], arange(device, stop - start, start))
        for start, stop in ((0, count), (count, input_mesh.element_count))
    )
    points = input_mesh.with_height(points[: input_mesh.vertex_count], own_rows=True)
    return source_after(input_mesh, points, cells, boundary, arange(device, len(points)))
