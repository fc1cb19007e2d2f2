"""From the working tables to the `Mesh` that the caller gets."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from planish.adaptation.cavity.elements import ORIGINS
from planish.compute import Table, kernel, select
from planish.compute.rows import arange, gather, scatter
from planish.domain.entities import Descendants, source_after
from planish.domain.input import InputMesh
from planish.domain.materials import without_cell_numbers
from planish.domain.working import BACKGROUND_CELLS, IMAGES, LEADERS, PARENTS, POINTS, WorkingMesh
from planish.fields import carry_fields
from planish.fields.vertex import Remeshed
from planish.memory import Array
from planish.mesh.exchange import like, on_host
from planish.mesh.mesh import Mesh
from planish.topology.elements import ABSENT, flipped, is_cell
from planish.topology.ordering import renumbered

# From the "cells", "facets" and "edges" of a second-order result to its tables of mid-side nodes.
NodeFinder = Callable[[dict[str, Any]], dict[str, Any]]


@kernel
def _sort_out(element: int, elements: Table, cells: Table, boundary: Table) -> None:
    cells[element] = is_cell(elements[element])
    boundary[element] = elements[element][0] != ABSENT and not is_cell(elements[element])


@kernel
def _renumber(i: int, chosen: Table, elements: Table, old_to_new: Table, rows: Table) -> None:
    rows[i] = renumbered(elements[chosen[i]], old_to_new)


def extract(work: WorkingMesh, vertices: Array) -> tuple[Remeshed, Array]:
    """The mesh of the `live_vertices`, in the same order; and its cells' working numbers."""
    device = work.device
    old_to_new = device.empty(work.vertex_count, np.int32)
    scatter(device, arange(device, len(vertices)), vertices, old_to_new)
    kinds = [device.empty(work.element_count, np.uint8) for _ in range(2)]
    device.run(_sort_out, work.element_count, work.elements, *kinds)
    chosen, elements = [select(device, flags) for flags in kinds], []
    for numbers in chosen:
        rows = device.empty((len(numbers), work.dimension + 1), np.int32)
        device.run(_renumber, len(numbers), numbers, work.elements, old_to_new, rows)
        elements += [rows, gather(device, work[PARENTS], numbers)]
    tables = (gather(device, work[attribute], vertices) for attribute in (POINTS, ORIGINS, BACKGROUND_CELLS))
    return Remeshed(*tables, *elements), chosen[0]


@kernel
def _turn_back(cell: int, origins: Table, turned: Table, cells: Table) -> None:
    if turned[origins[cell]]:
        cells[cell] = flipped(cells[cell])


@kernel
def _invert(new: int, origins: Table, old_to_new: Table) -> None:
    if origins[new] >= 0:
        old_to_new[origins[new]] = new


def vertex_map(input_mesh: InputMesh, remeshed: Remeshed) -> Array:
    old_to_new = input_mesh.device.full(len(input_mesh.mesh.points), ABSENT, np.int32)
    input_mesh.device.run(_invert, len(remeshed.points), remeshed.vertex_origins, old_to_new)
    return old_to_new


def _listed_elements(input_mesh: InputMesh, remeshed: Remeshed) -> dict[str, Any]:
    """Only descendants of listed facets and edges are listed, in the order of their ancestors."""
    mesh, device, first = input_mesh.mesh, input_mesh.device, input_mesh.cell_count
    if not len(input_mesh.labels):
        return {}
    rows, origins = device.fetch(remeshed.boundary), device.fetch(remeshed.boundary_origins)
    order = np.argsort(origins, kind="stable")
    rows, origins, changed = rows[order], origins[order], {}
    for name in ("facet", "edge"):
        if (given := getattr(mesh, f"{name}s")) is None:
            continue
        start, stop = np.searchsorted(origins, [first, first + len(given)])
        parents = origins[start:stop] - first
        first += len(given)

        def inherit(values: Any, parents: np.ndarray = parents) -> Any:
            return None if values is None else like(device, on_host(values)[parents], values)

        changed[f"{name}s"] = like(device, np.ascontiguousarray(rows[start:stop, : given.shape[1]]), given)
        changed[f"{name}_tags"] = inherit(getattr(mesh, f"{name}_tags"))
        data = getattr(mesh, f"{name}_data")
        changed[f"{name}_data"] = {key: inherit(values) for key, values in data.items()}
    return changed


def _held_parts(input_mesh: InputMesh, old_to_new: Array) -> dict[str, Any]:
    """What names vertices that were held, and so are all still there."""
    mesh, device = input_mesh.mesh, input_mesh.device
    given = {name: getattr(mesh, name) for name in ("corners", "pinned", "required")}
    given = {name: vertices for name, vertices in given.items() if vertices is not None}
    if not given and not mesh.blocks:
        return {}
    new = device.fetch(old_to_new)
    changed = {name: like(device, new[on_host(vertices)], vertices) for name, vertices in given.items()}
    return changed | {"blocks": tuple(block._replace(vertices=new[block.vertices]) for block in mesh.blocks)}


def periodic_pairs(input_mesh: InputMesh, work: WorkingMesh, vertices: Array, old_to_new: Array) -> Any:
    """The given pairs that are left, and those of the new ones among the live `vertices`."""
    device, given = work.device, on_host(input_mesh.mesh.periodic)
    pairs = device.fetch(old_to_new)[given]
    pairs = pairs[(pairs != ABSENT).all(axis=1)]
    if work.periodic:
        leaders, origins = (device.fetch(gather(device, work[each], vertices)) for each in (LEADERS, ORIGINS))
        new, numbers = np.flatnonzero((leaders != ABSENT) & (origins == ABSENT)), device.fetch(vertices)
        images = device.fetch(gather(device, work[IMAGES], device.borrow(numbers[new])))
        own, motions = np.nonzero(images != ABSENT)
        found = np.column_stack([np.searchsorted(numbers, images[own, motions]), new[own]])
        found[motions % 2 == 1] = found[motions % 2 == 1, ::-1]  # every second motion is an inverse
        # Vertices on an axis are listed as their own images only if the caller's were.
        found = found[(found[:, 0] != found[:, 1]) | (given[:, 0] == given[:, 1]).any()]
        keys = np.unique(found[:, 0] * len(numbers) + found[:, 1])
        pairs = np.concatenate([pairs, np.column_stack(np.divmod(keys, len(numbers)))])
    return like(device, pairs.astype(np.int32), input_mesh.mesh.periodic)


def to_mesh(
    input_mesh: InputMesh, remeshed: Remeshed, old_to_new: Array, mid_nodes: NodeFinder | None = None
) -> tuple[Mesh, list[str]]:
    """The new mesh, and what the transfer of its fields has to say. `remeshed.cells` is used up."""
    device = input_mesh.device
    mesh, cleared = without_cell_numbers(device, input_mesh.mesh, input_mesh.materials)
    point_data, cell_data, notes = carry_fields(input_mesh, remeshed)
    cell_data, notes = {name: cell_data[name] for name in mesh.cell_data}, cleared + notes
    device.run(_turn_back, len(remeshed.cells), remeshed.cell_origins, input_mesh.turned, remeshed.cells)
    changed = _listed_elements(input_mesh, remeshed) | _held_parts(input_mesh, old_to_new)
    if mid_nodes:
        changed |= mid_nodes(changed | {"cells": remeshed.cells})
    if mesh.tags is not None:
        tags = gather(device, device.borrow(mesh.tags), remeshed.cell_origins)
        changed["tags"] = like(device, tags, mesh.tags)
    points, cells = (
        input_mesh.with_height(remeshed.points),
        Descendants(remeshed.cells, remeshed.cell_origins),
    )
    boundary = Descendants(remeshed.boundary, remeshed.boundary_origins)
    changed["source"] = source_after(input_mesh, points, cells, boundary, old_to_new)
    changed["points"] = input_mesh.hand_back(points)
    changed["cells"] = like(device, remeshed.cells, mesh.cells)
    return dataclasses.replace(mesh, point_data=point_data, cell_data=cell_data, **changed), notes
