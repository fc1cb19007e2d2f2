"""What a user means by a tag or by the name of a group."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from planish.errors import PlanishError
from planish.mesh.blocks import SIMPLICES
from planish.mesh.exchange import on_host
from planish.mesh.members import Index, Members, by_name, held_vertices
from planish.mesh.mesh import Block, Group, Mesh, host_mesh, to_blocks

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


class PartFinder:
    """Looks up any number of tags and names. `keyword` is the option that gave them, for errors."""

    def __init__(self, mesh: Mesh, materials: str | None, keyword: str) -> None:
        self._mesh, self._materials, self._keyword = mesh, materials, keyword

    @cached_property
    def _groups(self) -> dict[str, list[Group]]:
        return by_name(self._mesh.groups)

    @cached_property
    def _tags(self) -> dict[str, Index]:
        mesh, cells = self._mesh, material_tags(self._mesh, self._materials)
        given = {"cells": cells, "facets": mesh.facet_tags, "edges": mesh.edge_tags}
        return {kind: Index(on_host(tags)) for kind, tags in given.items() if tags is not None}

    @cached_property
    def _members(self) -> tuple[Members, Members]:
        """Among the cells and facets alone, and among all elements."""
        mesh = host_mesh(self._mesh)
        top = mesh.cells.shape[1] - 1
        simplices = [Block(SIMPLICES[top][0], mesh.cells, mesh.tags, mesh.cell_data)]
        if mesh.facets is not None:
            simplices.append(Block(SIMPLICES[top - 1][0], mesh.facets, mesh.facet_tags, mesh.facet_data))
        held = held_vertices(mesh.point_data, mesh.pinned, mesh.required)
        return Members(simplices), Members([*to_blocks(mesh), held])

    def find(self, tag: Any, usual: str = "") -> list[Part]:
        """`tag` is a number, a name, or a string such as "facets:3". A number prefers the `usual` kind."""
        if isinstance(tag, (int, np.integer)):
            return [self._tagged(int(tag), "", usual)]
        if not isinstance(tag, str):
            raise PlanishError(f"{self._keyword}: {tag!r} is neither a tag nor the name of a group")
        if tag in self._groups:
            return self._named(self._groups[tag])
        kind, _, number = tag.rpartition(":")
        if kind in ("", "cells", "facets", "edges") and number.removeprefix("-").isdecimal():
            return [self._tagged(int(number), kind, usual)]
        known = ", ".join(map(repr, self._groups)) or "none"
        raise PlanishError(f"{self._keyword}: there is no group {str(tag)!r}; the mesh has {known}")

    def _named(self, groups: list[Group]) -> list[Part]:
        (simplices, elements), top = self._members, self._mesh.cells.shape[1] - 1
        whole = [group for group in groups if not group.nodal and group.dimension in (top, top - 1)]
        parts = [(("cells", "facets")[block], rows) for group in whole for block, rows in simplices.of(group)]
        if len(whole) < len(groups):
            parts.append(("vertices", elements.vertices(groups, len(self._mesh.points))))
        return parts

    def _tagged(self, tag: int, only: str, usual: str) -> Part:
        tagged, keyword = self._tags, self._keyword
        found = {kind: index.places([tag]) for kind, index in tagged.items() if only in ("", kind)}
        found = {kind: numbers for kind, numbers in found.items() if len(numbers)}
        if usual in found:
            return usual, found[usual]
        if len(found) > 1 and len(found.get("cells", ())) == len(self._mesh.cells):
            del found["cells"]  # nobody means the whole mesh
        if not found:
            shown = {kind: np.unique(index.values)[:TAGS_SHOWN].tolist() for kind, index in tagged.items()}
            known = "; ".join(f"{kind} {tags}" for kind, tags in shown.items())
            kinds = only or "cells, facets or edges"
            raise PlanishError(f"{keyword}: no {kinds} have the tag {tag}; the tags are: {known or 'none'}")
        if len(found) > 1:
            kinds, choices = " and ".join(found), " or ".join(f"'{kind}:{tag}'" for kind in found)
            raise PlanishError(f"{keyword}: {kinds} have the tag {tag}; say which with {choices}")
        return next(iter(found.items()))


def frozen_parts(mesh: Mesh, materials: str | None, frozen: Any, keyword: str = "frozen") -> list[Part]:
    if frozen is None:
        return []
    if hasattr(frozen, "shape"):
        frozen = on_host(frozen)
    if isinstance(frozen, Mapping):
        raise PlanishError(f"{keyword} takes tags, names or a boolean mask, not a mapping")
    several = isinstance(frozen, Iterable) and not isinstance(frozen, str)
    items = np.atleast_1d(frozen) if isinstance(frozen, np.ndarray) else list(frozen) if several else [frozen]
    if not len(items) or not isinstance(items[0], (bool, np.bool_)):
        fits_as_mask = len(items) in (len(mesh.points), len(mesh.cells)) and len(items) > 2
        if fits_as_mask and all(i in (0, 1) for i in items):
            raise PlanishError(f"{keyword}: integers are tags; if these are a mask, give them as booleans")
        finder = PartFinder(mesh, materials, keyword)
        return [part for tag in items for part in finder.find(tag)]
    for group, count in (("vertices", len(mesh.points)), ("cells", len(mesh.cells))):
        if len(items) == count:
            return [(group, np.flatnonzero(items))]
    raise PlanishError(
        f"{keyword}: the mask has {len(items)} entries, but there are {len(mesh.points)} vertices "
        f"and {len(mesh.cells)} cells"
    )
