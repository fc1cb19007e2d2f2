"""What must stay as it is: what the file demands, and what `frozen=` adds."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from planish.compute import Device, Table, kernel
from planish.compute.primitives import atomic_max
from planish.errors import PlanishError
from planish.memory import Array
from planish.mesh.exchange import on_host
from planish.mesh.mesh import Mesh
from planish.mesh.parts import Part, find_parts

# How firmly a vertex is held. None of these moves or is removed.
STAYS = 1
KEEPS_WALLS = 2  # a facet or ridge that has only such vertices is kept
KEEPS_CELLS = 3  # and so is such a cell


class Holds(NamedTuple):
    vertices: Array  # int32: 0, or how firmly it is held
    cells: np.ndarray | None  # the numbers of frozen cells
    without_pairs: Array | None  # of a periodic mesh, what `vertices` would be if it were not periodic


@kernel
def _hold(i: int, vertices: Table, level: int, held: Table) -> None:
    atomic_max(held, vertices[i], level)


def _frozen_parts(mesh: Mesh, materials: str | None, frozen: Any) -> list[Part]:
    if frozen is None:
        return []
    if hasattr(frozen, "shape"):
        frozen = on_host(frozen)
    if isinstance(frozen, Mapping):
        raise PlanishError("frozen takes tags, names or a boolean mask, not a mapping")
    several = isinstance(frozen, Iterable) and not isinstance(frozen, str)
    items = np.atleast_1d(frozen) if isinstance(frozen, np.ndarray) else list(frozen) if several else [frozen]
    if not len(items) or not isinstance(items[0], (bool, np.bool_)):
        if (
            len(items) in (len(mesh.points), len(mesh.cells))
            and len(items) > 2
            and all(i in (0, 1) for i in items)
        ):
            raise PlanishError("frozen: integers are tags; if these are a mask, give them as booleans")
        return [part for tag in items for part in find_parts(mesh, materials, tag, "frozen")]
    for group, count in (("vertices", len(mesh.points)), ("cells", len(mesh.cells))):
        if len(items) == count:
            return [(group, np.flatnonzero(items))]
    raise PlanishError(
        f"frozen: the mask has {len(items)} entries, but there are {len(mesh.points)} vertices "
        f"and {len(mesh.cells)} cells"
    )


def find_holds(device: Device, mesh: Mesh, materials: str | None, frozen: Any) -> Holds:
    parts = _frozen_parts(mesh, materials, frozen)
    demands = [
        ("corners", mesh.corners, STAYS),
        ("pinned", mesh.pinned, STAYS),
        ("required", mesh.required, KEEPS_CELLS),
        *((block.kind, block.vertices, KEEPS_WALLS) for block in mesh.blocks),
    ]
    for group, numbers in parts:
        if group == "vertices":
            demands.append(("frozen", numbers, KEEPS_CELLS))
        else:
            demands.append((group, on_host(getattr(mesh, group))[numbers], KEEPS_WALLS))
    count = len(mesh.points)
    held = device.zeros(count, np.int32)

    def hold(name: str, given: Any, level: int) -> None:
        vertices = np.empty(0, np.int64) if given is None else on_host(given).astype(np.int64).ravel()
        if len(strays := vertices[(vertices < 0) | (vertices >= count)]):
            raise PlanishError(f"{name}: there is no vertex {strays[0]}; they run from 0 to {count - 1}")
        if len(vertices):
            device.run(_hold, len(vertices), device.borrow(vertices), level, held)

    for demand in demands:
        hold(*demand)
    without_pairs = None if mesh.periodic is None else device.clone(held)
    hold("periodic", mesh.periodic, KEEPS_WALLS)
    cells = [numbers for group, numbers in parts if group == "cells"]
    return Holds(held, np.concatenate(cells) if cells else None, without_pairs)
