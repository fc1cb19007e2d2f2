"""From the working tables to the `Mesh` that the caller gets."""

import dataclasses
from typing import Any

import numpy as np

from planish.adaptation.compaction import live_vertices
from planish.adaptation.state import State
from planish.compute import Table, kernel, select
from planish.compute.primitives import entry, set_entry
from planish.compute.rows import arange, gather, scatter
from planish.domain.input import Loaded
from planish.fields import carry_fields
from planish.fields.remeshed import Remeshed
from planish.memory import Array
from planish.mesh.exchange import like, on_host
from planish.mesh.mesh import Mesh
from planish.topology.elements import ABSENT, is_cell
from planish.topology.ordering import renumbered


@kernel
def _sort_out(element: int, elements: Table, cells: Table, walls: Table) -> None:
    cells[element] = is_cell(elements[element])
    walls[element] = elements[element][0] != ABSENT and not is_cell(elements[element])


@kernel
def _renumber(i: int, chosen: Table, elements: Table, old_to_new: Table, rows: Table) -> None:
    rows[i] = renumbered(elements[chosen[i]], old_to_new)


def compact(state: State) -> tuple[Remeshed, Array, Array]:
    """The mesh without what was removed, in the same order; and its vertices' and cells' working numbers."""
    work, device = state.work, state.device
    vertices, old_to_new = live_vertices(state), device.empty(work.vertex_count, np.int32)
    scatter(device, arange(device, len(vertices)), vertices, old_to_new)
    kinds = [device.empty(work.element_count, np.uint8) for _ in range(2)]
    device.run(_sort_out, work.element_count, work.elements, *kinds)
    chosen, elements = [select(device, flags) for flags in kinds], []
    for numbers in chosen:
        rows = device.empty((len(numbers), work.dimension + 1), np.int32)
        device.run(_renumber, len(numbers), numbers, work.elements, old_to_new, rows)
        elements += [rows, gather(device, state.ledger.origins, numbers)]
    tables: tuple[Any, ...] = work.points, work.freedom, state.register.origins, work.homes
    return Remeshed(*(gather(device, table, vertices) for table in tables), *elements), vertices, chosen[0]


@kernel
def _turn_back(cell: int, origins: Table, turned: Table, cells: Table) -> None:
    if turned[origins[cell]]:
        first = entry(cells, cell, 0)
        set_entry(cells, cell, 0, entry(cells, cell, 1))
        set_entry(cells, cell, 1, first)


@kernel
def _invert(new: int, origins: Table, old_to_new: Table) -> None:
    if origins[new] >= 0:
        old_to_new[origins[new]] = new


def vertex_map(loaded: Loaded, remeshed: Remeshed) -> Array:
    old_to_new = loaded.device.full(len(loaded.mesh.points), ABSENT, np.int32)
    loaded.device.run(_invert, len(remeshed.points), remeshed.vertex_origins, old_to_new)
    return old_to_new


def _listed_walls(loaded: Loaded, remeshed: Remeshed) -> dict[str, Any]:
    """Only descendants of listed facets and edges are listed, in the order of their ancestors."""
    mesh, device, first = loaded.mesh, loaded.device, loaded.cell_count
    if not loaded.walls.listed:
        return {}
    rows, origins = device.fetch(remeshed.walls), device.fetch(remeshed.wall_origins)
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
        changed[f"{name}_data"] = {
            key: inherit(values) for key, values in getattr(mesh, f"{name}_data").items()
        }
    return changed


def _held_parts(loaded: Loaded, old_to_new: Array) -> dict[str, Any]:
    """What names vertices that were held, and so are all still there."""
    mesh, device = loaded.mesh, loaded.device
    given = {name: getattr(mesh, name) for name in ("corners", "pinned", "required", "periodic")}
    given = {name: vertices for name, vertices in given.items() if vertices is not None}
    if not given and not mesh.blocks:
        return {}
    new = device.fetch(old_to_new)
    changed = {name: like(device, new[on_host(vertices)], vertices) for name, vertices in given.items()}
    return changed | {"blocks": tuple(block._replace(vertices=new[block.vertices]) for block in mesh.blocks)}


def to_mesh(loaded: Loaded, remeshed: Remeshed, old_to_new: Array) -> tuple[Mesh, list[str]]:
    """The new mesh, and what the transfer of its fields has to say. `remeshed.cells` is used up."""
    mesh, device = loaded.mesh, loaded.device
    point_data, cell_data, notes = carry_fields(loaded, remeshed)
    device.run(_turn_back, len(remeshed.cells), remeshed.cell_origins, loaded.turned, remeshed.cells)
    tags = (
        None
        if mesh.tags is None
        else like(device, gather(device, device.borrow(mesh.tags), remeshed.cell_origins), mesh.tags)
    )
    changed = _listed_walls(loaded, remeshed) | _held_parts(loaded, old_to_new)
    points, cells = (
        loaded.hand_back(loaded.with_height(remeshed.points)),
        like(device, remeshed.cells, mesh.cells),
    )
    return dataclasses.replace(
        mesh, points=points, cells=cells, tags=tags, point_data=point_data, cell_data=cell_data, **changed
    ), notes
