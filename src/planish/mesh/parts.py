"""What a user means by a tag or by the name of a group."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from planish.errors import PlanishError
from planish.mesh.exchange import on_host
from planish.mesh.mesh import Block, Mesh

# "cells", "facets", "edges" or "vertices", and the numbers of those that are meant.
Part = tuple[str, np.ndarray]

TAGS_SHOWN = 20


def material_tags(mesh: Mesh, materials: str | None) -> Any:
    """The tags that users mean when they name a material."""
    if materials is None:
        return mesh.tags
    if not isinstance(materials, str):
        raise PlanishError(f"materials must be the name of a cell field, not {type(materials).__name__}")
    if materials not in mesh.cell_data:
        known = ", ".join(map(repr, mesh.cell_data)) or "none"
        raise PlanishError(f"materials: there is no cell field {materials!r}; the mesh has {known}")
    values = mesh.cell_data[materials]
    if tuple(values.shape[1:]) not in ((), (1,)) or "int" not in str(values.dtype):
        raise PlanishError(f"materials: the cell field {materials!r} must hold one integer for each cell")
    return values


def find_parts(mesh: Mesh, materials: str | None, tag: Any, keyword: str) -> list[Part]:
    """`tag` is a number, a name, or a string such as "facets:3"; `keyword` is the option, for errors."""
    if isinstance(tag, (int, np.integer)):
        return [_tagged(mesh, materials, int(tag), keyword, "")]
    if not isinstance(tag, str):
        raise PlanishError(f"{keyword}: {tag!r} is neither a tag nor the name of a group")
    if tag in mesh.names:
        return _named(mesh, tag)
    kind, _, number = tag.rpartition(":")
    if kind in ("", "cells", "facets", "edges") and number.removeprefix("-").isdecimal():
        return [_tagged(mesh, materials, int(number), keyword, kind)]
    known = ", ".join(map(repr, mesh.names)) or "none"
    raise PlanishError(f"{keyword}: there is no group {str(tag)!r}; the mesh has {known}")


def _named(mesh: Mesh, name: str) -> list[Part]:
    vertices, dimension = mesh.vertices_of(name), mesh.cells.shape[1] - 1
    kinds = {dimension: "cells", dimension - 1: "facets"}
    parts = []
    for group in mesh.groups:
        if group.name == name and not group.nodal and (kind := kinds.get(group.dimension)):
            rows = getattr(mesh, kind)
            tags = mesh.tags if kind == "cells" else mesh.facet_tags
            data = mesh.cell_data if kind == "cells" else mesh.facet_data
            if rows is not None:
                labels = {key: on_host(values) for key, values in data.items() if key == group.label}
                block = Block(kind, rows, None if tags is None else on_host(tags), labels)
                parts.append((kind, np.flatnonzero(group.holds(block))))
        elif group.name == name:
            parts.append(("vertices", vertices))
    return parts


def _tagged(mesh: Mesh, materials: str | None, tag: int, keyword: str, only: str) -> Part:
    given = {"cells": material_tags(mesh, materials), "facets": mesh.facet_tags, "edges": mesh.edge_tags}
    tagged = {kind: on_host(tags).ravel() for kind, tags in given.items() if tags is not None}
    found = {kind: np.flatnonzero(tags == tag) for kind, tags in tagged.items() if only in ("", kind)}
    found = {kind: numbers for kind, numbers in found.items() if len(numbers)}
    if len(found) > 1 and len(found.get("cells", ())) == len(mesh.cells):
        del found["cells"]  # nobody means the whole mesh
    if not found:
        known = "; ".join(f"{kind} {np.unique(tags)[:TAGS_SHOWN].tolist()}" for kind, tags in tagged.items())
        kinds = only or "cells, facets or edges"
        raise PlanishError(f"{keyword}: no {kinds} have the tag {tag}; the tags are: {known or 'none'}")
    if len(found) > 1:
        choices = " or ".join(f"'{kind}:{tag}'" for kind in found)
        raise PlanishError(f"{keyword}: {' and '.join(found)} have the tag {tag}; say which with {choices}")
    return next(iter(found.items()))


def frozen_parts(mesh: Mesh, materials: str | None, frozen: Any) -> list[Part]:
    if frozen is None:
        return []
    if hasattr(frozen, "shape"):
        frozen = on_host(frozen)
    if isinstance(frozen, Mapping):
        raise PlanishError("frozen takes tags, names or a boolean mask, not a mapping")
    several = isinstance(frozen, Iterable) and not isinstance(frozen, str)
    items = np.atleast_1d(frozen) if isinstance(frozen, np.ndarray) else list(frozen) if several else [frozen]
    if not len(items) or not isinstance(items[0], (bool, np.bool_)):
        fits_as_mask = len(items) in (len(mesh.points), len(mesh.cells)) and len(items) > 2
        if fits_as_mask and all(i in (0, 1) for i in items):
            raise PlanishError("frozen: integers are tags; if these are a mask, give them as booleans")
        return [part for tag in items for part in find_parts(mesh, materials, tag, "frozen")]
    for group, count in (("vertices", len(mesh.points)), ("cells", len(mesh.cells))):
        if len(items) == count:
            return [(group, np.flatnonzero(items))]
    raise PlanishError(
        f"frozen: the mask has {len(items)} entries, but there are {len(mesh.points)} vertices "
        f"and {len(mesh.cells)} cells"
    )
