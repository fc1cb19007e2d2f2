"""An input file as a mesh: sets become groups, and what loads depend on is pinned."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from planish.io.abaqus.cards import MESH_KEYWORDS, Card, Deck
from planish.io.abaqus.model import SCOPE, Model
from planish.io.abaqus.node_sets import SIDE_KINDS, SIDES, border_of, covers
from planish.io.abaqus.references import References
from planish.io.naming import tags_for
from planish.io.ragged import same_vertices
from planish.io.scan import Numbering
from planish.io.source import Source, listed, warn, warn_if_unended
from planish.mesh.blocks import MID_EDGES, NODE_SETS, SETS, SIMPLICES, dimension_of, joined, merge_kinds
from planish.mesh.mesh import Block, Group, Mesh, from_blocks
from planish.mesh.tagging import Memberships

# These name sets at most, so they hold for any mesh with the same sets.
_PORTABLE = (
    *("HEADING", "PREPRINT", "MATERIAL", "DENSITY", "ELASTIC", "PLASTIC", "HYPERELASTIC", "EXPANSION"),
    *("CONDUCTIVITY", "SPECIFICHEAT", "DAMPING", "SOLIDSECTION", "SHELLSECTION", "MEMBRANESECTION"),
)
_ROW = "\0row"
_NONE = np.empty(0, np.int32)


class Layout(NamedTuple):
    original: bytes
    deck: Deck
    node_cards: list[Card]
    points: np.ndarray
    types: list[str]  # of each value of the label; empty for facets that only stand for a node set
    before: bytes
    after: bytes


def read(path: Path, data: bytes) -> Mesh:
    deck = Deck(path, data)
    model = Model(deck)
    runs = [run for run in model.elements if run.kind and len(run.ids)]
    bounds = np.cumsum([0, *(len(run.ids) for run in runs)])
    elements = Numbering(joined([_NONE, *(run.ids for run in runs)]), "element", SCOPE)
    vertices = [model.nodes.rows(run.nodes, f"a {run.type} element") for run in runs]
    blocks = merge_kinds(
        Block(str(run.kind), rows, None, {_ROW: np.arange(*span)})
        for run, rows, span in zip(runs, vertices, pairwise(bounds), strict=True)
    )
    top = max([2, *map(dimension_of, blocks.values())])
    kind = next((kind for kind in reversed(SIMPLICES[top]) if kind in blocks), SIMPLICES[top][0])
    blocks.setdefault(kind, Block(kind, np.empty((0, top + 1), np.int32), None, {_ROW: _NONE}))
    if not runs:
        return from_blocks(model.points, [])  # which refuses that
    names = [members.name for keyword in ("ELSET", "NSET") for members in model.sets[keyword].values()]
    tags = iter(tags_for(names))
    types = list(dict.fromkeys(run.type for run in runs))
    labels = Memberships(np.repeat([types.index(run.type) for run in runs], np.diff(bounds)), len(types) + 1)
    others = joined([_NONE, *(run.ids for run in model.elements if run.kind is None)])
    unread = Numbering(np.unique(others[~elements.has(others)]), "element")
    candidates = []
    for key, members in model.sets["ELSET"].items():
        ids = joined(members.ids)
        rows = elements.rows(ids[~unread.has(ids)] if len(others) else ids, f"the set {members.name!r}")
        # An element's tag is its material's set, or else the smallest set that was listed on its own.
        rank = (key not in model.sections, key not in model.listed, len(rows))
        candidates.append((rank, members.name, next(tags), rows))
    sets = _NodeSets(model, blocks, kind, labels, len(types))
    for _, name, tag, rows in sorted(candidates, key=lambda candidate: candidate[0]):
        labels.add(name, tag, rows)
    sets.add([next(tags) for _ in model.sets["NSET"]])
    tagged, groups = labels.apply([(b._replace(data={}), b.data[_ROW]) for b in blocks.values()], SETS)
    groups += [Group(name, top, tag) for _, name, tag, rows in candidates if not len(rows)]
    held = [_NONE, *sets.borders, *_depended_on(path, model, elements, blocks, kind)]
    source = _source(model, data, [[*types, ""][origin] for origin in labels.origins])
    mesh = from_blocks(
        model.points,
        tagged,
        point_data={NODE_SETS: sets.labels.values} if model.sets["NSET"] else {},
        groups=sorted(map(Group._make, groups + sets.labels.vertex_groups()), key=lambda group: group.tag),
        pinned=_with_ends(np.unique(joined(held)), blocks[kind]),
        required=_with_ends(np.unique(joined([_NONE, *sets.loose])), blocks[kind]),
        source=source,
    )
    warn_if_unended(path, data)
    return mesh


class _NodeSets:
    """Adds the facets that node sets cover to the blocks, and labels them, the cells and the nodes."""

    def __init__(
        self, model: Model, blocks: dict[str, Block], kind: str, elements: Memberships, untyped: int
    ) -> None:
        self.elements, count = elements, len(model.points)
        self.labels = Memberships(np.zeros(count, np.int32), 1)
        self.names = [members.name for members in model.sets["NSET"].values()]
        self.nodes = [
            np.unique(model.nodes.rows(joined(members.ids), f"the set {members.name!r}"))
            for members in model.sets["NSET"].values()
        ]
        parts = covers(self.nodes, blocks[kind].vertices, kind, count)
        self.borders, self.loose = [part.border for part in parts], [part.loose for part in parts]
        self.rows = [blocks[kind].data[_ROW][part.cells] for part in parts]
        if any(len(part.facets) for part in parts):
            facet_kind = SIDE_KINDS[kind]
            known = blocks.get(facet_kind, Block(facet_kind, parts[0].facets[:0], None, {_ROW: _NONE}))
            found = np.concatenate([known.vertices, *(part.facets for part in parts)])
            firsts, which = same_vertices(found)
            fresh = firsts[firsts >= len(known.vertices)]
            rows = np.concatenate([known.data[_ROW], np.zeros(len(found) - len(known.vertices), np.int64)])
            rows[fresh] = elements.extend(len(fresh), untyped)
            kept = np.concatenate([np.arange(len(known.vertices)), fresh])
            blocks[facet_kind] = Block(facet_kind, found[kept], None, {_ROW: rows[kept]})
            ends = np.cumsum([len(known.vertices), *(len(part.facets) for part in parts)])
            facet_rows = np.split(rows[firsts[which]], ends)[1:-1]
            self.rows = [np.concatenate(pair) for pair in zip(self.rows, facet_rows, strict=True)]

    def add(self, tags: list[int]) -> None:
        for name, tag, nodes, rows in zip(self.names, tags, self.nodes, self.rows, strict=True):
            self.elements.add(name, tag, rows, nodal=True)
            self.labels.add(name, tag, nodes, nodal=True)


def _depended_on(
    path: Path, model: Model, elements: Numbering, blocks: dict[str, Block], kind: str
) -> Iterator[np.ndarray]:
    """The vertices that the rest of the deck needs where they are."""
    references = References(model)
    if references.everywhere:
        cause = f"{listed(references.everywhere)} takes values by number from the results of another job"
        warn(path, f"{cause}, so no node can move; run that job on the new mesh instead")
        yield np.arange(len(model.points))
    yield model.nodes.known_rows(joined([_NONE, *references.nodes]))
    whole = elements.known_rows(joined([_NONE, *references.elements]))
    for block in blocks.values() if len(whole) else ():
        yield block.vertices[np.isin(block.data[_ROW], whole)].ravel()
    cells, sides = blocks[kind], SIDES[kind]
    places = np.full(len(elements.ids), -1)
    places[cells.data[_ROW]] = np.arange(len(cells.vertices))
    for patch in references.patches:
        chosen = [(places[elements.known_rows(ids)], side) for ids, side in patch.sides if side < len(sides)]
        if facets := [cells.vertices[np.unique(rows[rows >= 0])][:, sides[side]] for rows, side in chosen]:
            yield joined(facets).ravel() if patch.rigid else border_of(joined(facets), kind)


def _with_ends(nodes: np.ndarray, cells: Block) -> np.ndarray | None:
    """A mid-side node follows the ends of its edge, so those must stay too."""
    if cells.kind in ("triangle6", "tetra10"):
        corners = dimension_of(cells) + 1
        cell, edge = np.nonzero(np.isin(cells.vertices[:, corners:], nodes))
        nodes = np.union1d(nodes, cells.vertices[cell[:, None], MID_EDGES[edge]])
    return nodes.astype(np.int32) if len(nodes) else None


def _source(model: Model, data: bytes, types: list[str]) -> Source:
    deck, source = model.deck, Source("Abaqus")
    others = [card for card in deck.cards if card.keyword not in MESH_KEYWORDS]
    bound = [f"*{card.keyword}" for card in others if card.keyword not in _PORTABLE]
    bound += model.unread
    if bound:
        source.fixed_topology = (
            f"the input is a solver deck whose {listed(bound)} may depend on its nodes and elements; "
            "smooth it, or adapt a file with only the mesh and its sets"
        )
    if rest := bound + [f"*{card.keyword}" for card in others if card.keyword != "HEADING"]:
        source.extras.append(f"the keywords {listed(rest)}")
    if model.placed:
        source.fixed_format = (
            "the deck moves or repeats its parts with *INSTANCE, which only Abaqus files can say"
        )
    texts = {card.line: deck.text[card.line : card.end].rstrip() + b"\n" for card in others}
    before = b"".join(text for line, text in texts.items() if line < model.node_cards[0].line)
    after = b"".join(texts.values())[len(before) :]
    source.layout = Layout(data, deck, model.node_cards, model.points.copy(), types, before, after)
    return source
