"""The numbers of a new mesh's nodes and elements. Those that the deck names are kept, and others fill up."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from planish.errors import PlanishError
from planish.io.abaqus.cards import retyped
from planish.io.abaqus.layout import NAMED_NODES, Kept, Layout
from planish.io.abaqus.model import SCOPE
from planish.io.ragged import distinct, partition
from planish.io.source import checksum
from planish.mesh.blocks import KINDS, MID_EDGES, SETS, SIMPLICES, dimension_of, joined
from planish.mesh.mesh import Block, Mesh

_NONE = np.empty(0, np.int64)


class Run(NamedTuple):
    """Rows of a block that are elements of one type and one part."""

    type: str
    scope: int
    rows: Any


def _default_type(points: np.ndarray, kind: str) -> str:
    size = KINDS[kind].size
    if KINDS[kind].dimension == 3:
        return f"C3D{size}"
    if size == 9:
        return "M3D9"
    if points.shape[1] == 2 or np.ptp(points[:, 2]) == 0:
        return f"CPS{size}"
    return {6: "STRI65", 8: "S8R"}.get(size, f"S{size}")


def given_ids(cells: np.ndarray, layout: Layout | None) -> np.ndarray | None:
    """The ids of the cells, if they are still those that were read."""
    if layout is None or checksum(cells) != layout.cell_checksum:
        return None
    kinds = (kind for kind in SIMPLICES[cells.shape[1] - 1] if kind in layout.element_ids)
    return next((layout.element_ids[kind] for kind in kinds), None)


def _filled(ids: np.ndarray, scopes: np.ndarray, reserved: np.ndarray) -> np.ndarray:
    """In place of each 0, the next id of its scope that is not reserved."""
    vacant = np.flatnonzero(ids == 0)
    for scope, rows in partition(scopes[vacant]):
        own, taken = vacant[rows], reserved[reserved // SCOPE == scope // SCOPE]
        free = scope + np.arange(1, len(own) + len(taken) + 1)
        ids[own] = free[~np.isin(free, taken)][: len(own)] if len(taken) else free
    return ids


class Numbers:
    """Of a host mesh with these blocks, in the deck that it came from or, with no `layout`, in a new file."""

    def __init__(self, mesh: Mesh, blocks: Sequence[Block], layout: Layout | None) -> None:
        self._mesh, self._blocks, self._layout = mesh, blocks, layout
        self._home = int(layout.scopes[0]) if layout else 0
        second_order = mesh.mid_nodes is not None
        self.is_raised = second_order and layout is not None and blocks[0].kind not in layout.element_ids
        self.runs = [self._runs(block) for block in blocks]

    def _runs(self, block: Block) -> list[Run]:
        """A solver wants a section for each element, so bare facets get no type and are left out."""
        layout, labels = self._layout, block.data.get(SETS)
        top = dimension_of(block) == self._mesh.cells.shape[1] - 1
        default = Run(_default_type(self._mesh.points, block.kind) if top else "", self._home, None)
        if (
            layout is None
            or labels is None
            or labels.min() < (0 if top else -1)
            or labels.max() >= len(layout.types)
        ):
            if top and layout and len(set(layout.scopes[np.array(layout.types) != ""])) > 1:
                raise PlanishError(f"the cells have lost the field {SETS!r}, which says what part each is in")
            return [default._replace(rows=slice(None))] * top
        heads: dict[tuple[str, int], int] = {}
        # A facet that is new has the label -1, and is no element.
        origins = [*zip(layout.types, layout.scopes.tolist(), strict=True), ("", 0)]
        codes = np.array([heads.setdefault(head if head[0] else default[:2], len(heads)) for head in origins])
        names = list(heads)
        found = ((*names[code], rows) for code, rows in partition(codes[labels]))
        return [Run(retyped(name, block.kind), scope, rows) for name, scope, rows in found if name]

    def _lost(self, layout: Layout, place: int, fate: str) -> PlanishError:
        card = next(card for card in layout.deck.cards if card.line == layout.named.users[place])
        node = layout.named.ids[place] % SCOPE
        return PlanishError(f"{layout.deck.cited(card)} depends on node {node}, {fate}")

    @cached_property
    def _named_vertices(self) -> np.ndarray:
        """For each node that keeps its number, its vertex or -1. Of several copies, the nearest counts."""
        mesh, layout = self._mesh, self._layout
        if layout is None:
            return _NONE
        found = np.full(len(layout.named.ids), -1)
        if (field := mesh.point_data.get(NAMED_NODES)) is not None:
            held = np.unique(
                joined([_NONE, *(rows for rows in (mesh.pinned, mesh.required) if rows is not None)])
            )
            held = held[(field[held] > 0) & (field[held] <= len(found))]
            places, width = field[held].astype(np.intp) - 1, min(mesh.points.shape[1], layout.points.shape[1])
            gaps = np.linalg.norm(mesh.points[held, :width] - layout.named.points[places, :width], axis=1)
            order = np.argsort(-gaps, kind="stable")
            found[places[order]] = held[order]
        if len(lost := np.flatnonzero((found < 0) & (layout.named.users >= 0))):
            fate = f"which the mesh no longer holds; keep its order, `required` and the field {NAMED_NODES!r}"
            if mesh.mid_nodes is None and self._blocks[0].kind not in layout.element_ids:
                fate = "which a first-order mesh no longer holds; keep the order, or name a corner"
            raise self._lost(layout, int(lost[0]), fate)
        self._check_order(layout, found)
        return found

    def _check_order(self, layout: Layout, vertices: np.ndarray) -> None:
        """A node that is new between two fixed or loaded ones would be neither."""
        mesh = self._mesh
        if mesh.mid_nodes is None or not self.is_raised:
            return
        places = np.full(len(mesh.points), -1)
        places[vertices[layout.named.users >= 0]] = np.flatnonzero(layout.named.users >= 0)
        ends = places[mesh.cells][:, MID_EDGES[: mesh.mid_nodes.shape[1]]].min(axis=2)
        ends[places[mesh.mid_nodes] >= 0] = -1  # the pieces of second-order cells have their nodes
        if ends.max() >= 0:
            fate = "and would miss the new mid-side node beside it; keep the order, or load a *SURFACE"
            raise self._lost(layout, int(ends.max()), fate)

    @cached_property
    def nodes(self) -> np.ndarray:
        """The id of each vertex."""
        ids, scopes = np.zeros(len(self._mesh.points), np.int64), np.full(len(self._mesh.points), self._home)
        if self._layout is None:
            return _filled(ids, scopes, _NONE)
        for block, runs in zip(self._blocks, self.runs, strict=True):
            for run in runs:
                if run.scope != self._home:
                    scopes[block.vertices[run.rows]] = run.scope
        there = self._named_vertices >= 0
        ids[self._named_vertices[there]] = self._layout.named.ids[there]
        return _filled(ids, scopes, joined([self._layout.named.ids, self._layout.reserved_nodes]))

    def _rows_of(self, layout: Layout, kept: Kept) -> tuple[int, np.ndarray]:
        """The block and the rows of elements that keep their numbers."""
        wanted, found = self._named_vertices[kept.nodes], np.full(len(kept.ids), -1)
        number = next((n for n, block in enumerate(self._blocks) if block.kind == kept.kind), -1)
        if number >= 0:
            vertices = self._blocks[number].vertices
            near = np.flatnonzero(np.isin(vertices[:, 0], wanted[:, 0]))
            firsts, which = distinct(list(np.concatenate([vertices[near], wanted]).T))
            found = np.append(near, found)[firsts[which[len(near) :]]]
        if found.min() < 0 or len(np.unique(found)) < len(found):
            first = int(found.argmin())
            fate = f"as one of element {kept.ids[first] % SCOPE}, which the mesh no longer has"
            raise self._lost(layout, int(kept.nodes[first, 0]), fate)
        return number, found

    @cached_property
    def elements(self) -> list[np.ndarray]:
        """For each block, the id of each row, or 0 if that is no element."""
        starts = np.cumsum([0, *(len(block.vertices) for block in self._blocks)])
        ids, scopes, reserved = np.full(starts[-1], -1), np.zeros(starts[-1], np.int64), [_NONE]
        for start, stop, runs in zip(starts, starts[1:], self.runs, strict=False):
            for run in runs:
                ids[start:stop][run.rows], scopes[start:stop][run.rows] = 0, run.scope
        if layout := self._layout:
            reserved += [layout.reserved_elements, *(kept.ids for kept in layout.kept)]
            if (given := given_ids(self._mesh.cells, layout)) is not None:
                ids[: len(given)] = given
                reserved.append(given)
            for kept in layout.kept:
                number, rows = self._rows_of(layout, kept)
                ids[starts[number] + rows] = kept.ids
        return np.split(np.maximum(_filled(ids, scopes, joined(reserved)), 0), starts[1:-1])
