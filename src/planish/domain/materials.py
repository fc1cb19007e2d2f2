"""Reduce tags and labels to one number for each element, equal for those that belong together."""

import dataclasses
from typing import Any

import numpy as np

from planish.compute import Device, Table, kernel, reduce
from planish.domain.checks import integers
from planish.io.ids import deck_layout, has_deck_cells
from planish.memory import Array
from planish.mesh.blocks import ENTITY, SETS
from planish.mesh.cell_numbers import FEWEST_NUMBERED_CELLS, are_named
from planish.mesh.mesh import Mesh, host_arrays
from planish.mesh.parts import material_tags
from planish.mesh.tagging import TAG_FIELDS
from planish.topology.elements import scramble


@kernel
def _fold_in(i: int, labels: Table, kinds: Table) -> None:
    kinds[i] = np.int64(scramble(kinds[i]) + np.uint64(labels[i]))


def kinds_of(device: Device, columns: list[Any], kinds: Array) -> Array:
    """Mix each column of labels into `kinds`, which it returns."""
    for column in columns:
        device.run(_fold_in, len(kinds), integers(device, column, "labels").reshape((len(kinds),)), kinds)
    return kinds


def label_columns(mesh: Mesh, tags: Any, data: dict[str, Any]) -> list[Any]:
    return [column for column in (tags, *map(data.get, mesh.labels)) if column is not None]


def _span(device: Device, labels: Array) -> int:
    return int(reduce(device, labels, "max")) - int(reduce(device, labels, "min")) + 1


def _all_differ(device: Device, labels: Array) -> bool:
    if len(labels) < FEWEST_NUMBERED_CELLS or _span(device, labels) < len(labels):
        return False
    ordered = np.sort(device.fetch(labels))
    return bool((ordered[1:] != ordered[:-1]).all())


def find_materials(device: Device, mesh: Mesh, materials: str | None) -> Array | None:
    """An int64 for each cell, or None if all are of one material.

    Labels that are all alike divide nothing. Nor do those unique to each cell, unless groups use them.
    """
    count = len(mesh.cells)
    given = label_columns(mesh, mesh.tags, mesh.cell_data)
    columns = [integers(device, column, "tags").reshape((count,)) for column in given]
    named = are_named(mesh.groups, mesh.cells.shape[1] - 1)
    columns = [c for c in columns if _span(device, c) > 1 and (named or not _all_differ(device, c))]
    if materials is not None:
        columns.append(material_tags(mesh, materials))
    return kinds_of(device, columns, device.zeros(count, np.int64)) if columns else None


def vertex_parts(mesh: Mesh) -> np.ndarray | None:
    """The part that each vertex is in, if a deck gives each part coordinates of its own."""
    layout, labels = deck_layout(mesh), mesh.cell_data.get(SETS)
    if layout is None or labels is None or not layout.placed:
        return None
    parts = np.zeros(len(mesh.points), np.int64)
    parts[host_arrays(mesh.cells)] = layout.scopes.take(host_arrays(labels), mode="clip")[:, None]
    return parts


def side_by_side(device: Device, points: Array, parts: np.ndarray | None) -> Array:
    """The points with each of the `vertex_parts` shifted clear of the others, which it cannot meet."""
    if parts is None:
        return points
    shifted = np.array(device.fetch(points[: len(parts)]))
    shifted[:, 0] += 2 * np.ptp(shifted, axis=0).max() * np.unique(parts, return_inverse=True)[1]
    return device.borrow(shifted)


def listed_nodes(mesh: Mesh) -> np.ndarray:
    """The vertices that a deck fixes, loads or heats node by node, while the cells are still its own."""
    layout = deck_layout(mesh)
    nodes = np.asarray(layout.listed_nodes if layout else (), np.int32)
    return nodes if len(nodes) and has_deck_cells(mesh) else nodes[:0]


def without_cell_numbers(device: Device, mesh: Mesh, materials: Array | None) -> tuple[Mesh, list[str]]:
    """The mesh without tags and labels that only number its cells, and a note if it had any.

    Once cells share the number of their ancestor, the next job would take such numbers for materials.
    """

    def numbers_cells(column: Any) -> bool:
        if column is None or column.shape[1:] not in ((), (1,)) or "int" not in str(column.dtype):
            return False
        return _all_differ(device, integers(device, column, "tags").reshape((len(mesh.cells),)))

    in_tags = numbers_cells(mesh.tags)
    fields = [
        name
        for name, column in mesh.cell_data.items()
        if (name in (ENTITY, *mesh.labels) or (in_tags and name.lower() in TAG_FIELDS))
        and numbers_cells(column)
    ]
    if not (in_tags or fields) or (materials is not None and _all_differ(device, materials)):
        return mesh, []
    kept = {name: column for name, column in mesh.cell_data.items() if name not in fields}
    what = " and ".join(["the tags"] * in_tags + [f"the field {name!r}" for name in fields])
    note = f"{what} only numbered the cells, so the result has no such numbers"
    return dataclasses.replace(mesh, tags=None if in_tags else mesh.tags, cell_data=kept), [note]
