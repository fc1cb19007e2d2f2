"""Reduce tags and labels to one number for each element, equal for those that belong together."""

from typing import Any

import numpy as np

from planish.compute import Device, Table, kernel, reduce
from planish.domain.checks import integers
from planish.memory import Array
from planish.mesh.mesh import Mesh
from planish.mesh.parts import material_tags
from planish.topology.elements import scramble

# A handful of cells that all differ is a toy with that many materials, not a numbering.
FEWEST_NUMBERED_CELLS = 5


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


def _divides(device: Device, labels: Array, named: bool) -> bool:
    """Labels that are all alike divide nothing. Those unique to each cell are data, unless they are named."""
    count = len(labels)
    span = int(reduce(device, labels, "max")) - int(reduce(device, labels, "min")) + 1
    if named or span < count or count < FEWEST_NUMBERED_CELLS:
        return span > 1
    ordered = np.sort(device.fetch(labels))
    return bool((ordered[1:] == ordered[:-1]).any())


def find_materials(device: Device, mesh: Mesh, materials: str | None) -> Array | None:
    """An int64 for each cell, or None if all are of one material."""
    count = len(mesh.cells)
    given = label_columns(mesh, mesh.tags, mesh.cell_data)
    columns = [integers(device, column, "tags").reshape((count,)) for column in given]
    named = any(group.name and group.dimension == mesh.cells.shape[1] - 1 for group in mesh.groups)
    columns = [column for column in columns if _divides(device, column, named)]
    if materials is not None:
        columns.append(material_tags(mesh, materials))
    return kinds_of(device, columns, device.zeros(count, np.int64)) if columns else None
