"""Undo an earlier cut, so that a moving level leaves no trail of old interfaces."""

import dataclasses
import math
from typing import Any

import numpy as np

from planish.compute import Device, Table, kernel, select
from planish.compute.distinct import distinct
from planish.compute.primitives import set_entry, widen
from planish.compute.rows import as_type, gather
from planish.cutting.tagging.tags import TagPlan
from planish.domain.checks import copy_checked, integers
from planish.domain.options import DEFAULT_ANGLE
from planish.fields.arrays import type_name
from planish.geometry.carried import CarriedModel
from planish.geometry.patches import Patches
from planish.geometry.surroundings import faces_of
from planish.memory import Array
from planish.mesh.blocks import ENTITY
from planish.mesh.exchange import like, on_host
from planish.mesh.mesh import Mesh
from planish.topology.elements import ABSENT, holds_all
from planish.topology.stars import Stars, Topology, element_at, row_at, smallest_star


@kernel
def _mark_bordering(cell: int, cells: Table, on_facets: Table, marks: Table) -> None:
    count = 0
    for vertex in cells[cell]:
        count += on_facets[vertex]
    marks[cell] = count >= len(cells[0]) - 1


@kernel
def _find_cells(i: int, facets: Table, stars: Stars, numbers: Table, cells: Table) -> None:
    facet, found, cells[i] = widen(facets[i][:-1]), 0, (ABSENT, ABSENT)
    for place in smallest_star(stars, facet):
        if holds_all(row_at(stars, place), facet) and found < 2:
            set_entry(cells, i, found, numbers[element_at(stars, place)])
            found += 1


def _checked_rows(device: Device, mesh: Mesh, rows: Any, name: str) -> Array:
    copy_checked(device, mesh, rows, name, table := device.empty((len(rows), mesh.cells.shape[1]), np.int32))
    return table


def cells_beside(device: Device, mesh: Mesh, tag: int) -> tuple[np.ndarray, np.ndarray]:
    """The facets with this tag that lie between two cells, and those cells. Only cells near by are joined."""
    facets = np.flatnonzero(on_host(mesh.facet_tags) == tag) if mesh.facet_tags is not None else ()
    if not (len(facets) and len(mesh.cells)):
        return np.empty(0, np.int64), np.empty((0, 2), np.int32)
    cells = _checked_rows(device, mesh, mesh.cells, "cell")
    rows = gather(
        device, _checked_rows(device, mesh, mesh.facets, "facet"), as_type(device, facets, np.int32)
    )
    on_facets, marks = np.zeros(len(mesh.points), np.uint8), device.empty(len(cells), np.uint8)
    on_facets[device.fetch(rows)[:, :-1]] = 1
    device.run(_mark_bordering, len(cells), cells, device.borrow(on_facets), marks)
    near, found = select(device, marks), device.empty((len(facets), 2), np.int32)
    topology = Topology(device, gather(device, cells, near), len(on_facets), 0.0)
    topology.enter(len(near))
    device.run(_find_cells, len(facets), rows, topology.stars, near, found)
    inner = (beside := device.fetch(found))[:, 1] != ABSENT
    return np.asarray(facets)[inner], beside[inner]


def corners_of(mesh: Mesh, facets: np.ndarray) -> np.ndarray:
    """A flag for each vertex, given the numbers of some facets."""
    flags = np.zeros(len(mesh.points), np.uint8)
    if len(facets):
        flags[on_host(mesh.facets)[facets]] = 1
    return flags


def at_cells(device: Device, column: Array, cells: np.ndarray) -> np.ndarray:
    return device.fetch(gather(device, column, as_type(device, cells.ravel(), np.int32))).reshape(cells.shape)


def _old_interface(
    device: Device, mesh: Mesh, plan: TagPlan, facets: np.ndarray, cells: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of these facets and their cells, those that part an inside from an outside, of any materials."""
    if mesh.tags is None or not len(facets):
        return facets[:0], cells[:0]
    rows = at_cells(device, plan.choices, cells)
    sides = at_cells(device, device.borrow(mesh.tags), cells)[..., None] == plan.pairs[rows]
    between = (rows > 0).all(axis=1) & sides.any(axis=1).all(axis=1)
    return facets[between], cells[between]


def _joined_entities(device: Device, entities: Any, cells: np.ndarray) -> Any:
    """A Gmsh file has given each side entities of its own. Those that met take their lowest number."""
    names, numbers = distinct(device, entities)
    meeting, roots = np.unique(at_cells(device, numbers, cells), axis=0), np.arange(len(names))
    while np.ptp(roots[meeting], axis=1).any():
        np.minimum.at(roots, meeting, roots[meeting].min(axis=1, keepdims=True))
    joined = gather(device, device.borrow(names[roots].astype(type_name(entities))), numbers)
    return like(device, joined, entities)


def _is_corner(model: CarriedModel, rows: np.ndarray, faces: np.ndarray, vertices: np.ndarray) -> np.ndarray:
    """Of these vertices, all but those that one curve passes through without a sharp bend."""
    lines = np.flatnonzero((rows != ABSENT).sum(axis=1) == 2)
    ends, others = rows[lines, :2].ravel(), rows[lines, 1::-1].ravel()
    ways = np.subtract(*(model.points[np.searchsorted(model.vertices, each)] for each in (others, ends)))
    turns, size = np.zeros((model.vertices[-1] + 1, ways.shape[1])), model.vertices[-1] + 1
    np.add.at(turns, ends, ways / np.linalg.norm(ways, axis=1, keepdims=True))
    lowest, highest = np.full(size, len(faces) + faces.max(initial=0)), np.full(size, -1)
    np.minimum.at(lowest, ends, np.repeat(faces[lines], 2))
    np.maximum.at(highest, ends, np.repeat(faces[lines], 2))
    gentle = np.linalg.norm(turns, axis=1) < 2 * math.sin(math.radians(DEFAULT_ANGLE) / 2)
    return ~((np.bincount(ends, minlength=size) == 2) & (lowest == highest) & gentle)[vertices]


def _model_without(device: Device, model: CarriedModel | None, facets: np.ndarray) -> CarriedModel | None:
    """Without the faces and curves that have only vertices of these facets. None if all else is flat."""
    if model is None or model.patches is None or facets.max() > model.vertices[-1]:
        return None
    faces = device.fetch(faces_of(device, model.patches.borrowed(device))) // 2
    elsewhere = ~np.isin(model.rows, np.append(facets, ABSENT)).all(axis=1)
    if not (staying := np.isin(faces, faces[model.places[elsewhere]]))[model.patches.curved > 0].any():
        return None
    kept = staying[model.places]
    staying[-1] |= model.patches.ranks[-1] == 0  # a given model ends with a flat patch
    rows, numbers = model.rows[kept], np.append(np.cumsum(staying) - 1, ABSENT).astype(np.int32)
    patches = Patches._make(None if table is None else table[staying] for table in model.patches)
    used = np.isin(model.vertices, rows)
    corners = model.corners[np.isin(model.corners, rows)]
    real = ~np.isin(corners, facets) | _is_corner(model, rows, faces[model.places[kept]], corners)
    return dataclasses.replace(
        model,
        patches=patches._replace(partners=numbers[patches.partners]),
        rows=rows,
        places=numbers[model.places[kept]],
        vertices=model.vertices[used],
        points=model.points[used],
        corners=corners[real],
    )


@kernel
def _join_sides(cell: int, choices: Table, pairs: Table, tags: Table) -> None:
    inside, outside = pairs[choices[cell]]
    if choices[cell] and tags[cell] == inside:
        tags[cell] = outside


def without_earlier_cut(
    device: Device, mesh: Mesh, plan: TagPlan, beside: tuple[np.ndarray, np.ndarray]
) -> Mesh:
    """Both sides of an old interface get the outside's tag, and its facets are no longer listed."""
    facets, cells = _old_interface(device, mesh, plan, *beside)
    if not len(facets):
        return mesh
    tags, cell_data = device.clone(integers(device, mesh.tags, "tags")), dict(mesh.cell_data)
    device.run(_join_sides, len(tags), plan.choices, device.borrow(plan.pairs), tags)
    if ENTITY in mesh.labels and ENTITY in cell_data:
        rows = at_cells(device, plan.choices, cells)
        cell_data[ENTITY] = _joined_entities(device, cell_data[ENTITY], cells[rows[:, 0] == rows[:, 1]])

    def rest(values: Any) -> Any:
        return like(device, np.delete(on_host(values), facets, axis=0), values)

    return dataclasses.replace(
        mesh,
        tags=like(device, tags, mesh.tags),
        cell_data=cell_data,
        facets=rest(mesh.facets),
        facet_tags=rest(mesh.facet_tags),
        facet_data={name: rest(values) for name, values in mesh.facet_data.items()},
        model=_model_without(device, mesh.model, on_host(mesh.facets)[facets]),
    )
