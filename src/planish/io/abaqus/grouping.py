"""A deck's sets, surfaces and loaded sides as groups of a mesh, and the plan for writing them again."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from planish.io.abaqus.cards import Card
from planish.io.abaqus.layout import (
    ElementTables,
    FieldLines,
    Item,
    Key,
    Lining,
    LoadLines,
    NodeTable,
    NumberLines,
    Section,
    SetList,
    SideLines,
    quoted,
)
from planish.io.abaqus.model import SCOPE, Members, Model
from planish.io.abaqus.node_lines import NodeField, NodePatch
from planish.io.abaqus.node_sets import Cover, covers, facet_cover
from planish.io.abaqus.references import Lines, Patch, References
from planish.io.abaqus.sides import SIDES, Facets, by_kind, corners_of, handedness, side_kind
from planish.io.naming import tags_for
from planish.io.ragged import same_vertices
from planish.io.render import encode
from planish.io.scan import Numbering
from planish.mesh.blocks import KINDS, SETS, SIMPLICES, Block, dimension_of, joined
from planish.mesh.tagging import GroupRow, Memberships

ROW = "\0row"  # a field of blocks while they are read: each element's place among all
_NONE = np.empty(0, np.int32)
TEMPERATURES = "abaqus:temperature_"  # and the number of the card, among those that become vertex fields
_SET_FLAGS = ("INTERNAL", "UNSORTED")


class _Set(NamedTuple):
    """What a set has of one instance."""

    keyword: str
    scope: int
    instance: str
    members: Members
    key: Key
    ids: np.ndarray

    @property
    def name(self) -> tuple[int, str]:
        return self.scope, self.members.name.upper()

    @property
    def head(self) -> bytes:
        words = [f"*{self.keyword}", f"{self.keyword}={quoted(self.members.name)}"]
        words += [f"INSTANCE={quoted(self.instance)}"] * bool(self.instance)
        words += [flag for flag in _SET_FLAGS if flag in self.members.cards[0].options]
        return encode(", ".join(words) + "\n")


def _is_spare(members: Members, references: References) -> bool:
    """Whether nothing takes an element set as a region."""
    listed = all(card.keyword == "ELSET" for card in members.cards)
    return listed and members.name.upper() not in references.names


def _sets(model: Model, references: References) -> list[_Set]:
    """Without those that only come with a side, and so have become patches."""
    found = [
        (keyword, scope, instance, members, joined(ids or [_NONE]))
        for keyword in ("ELSET", "NSET")
        for (scope, name), members in model.sets[keyword].items()
        if not ((scope, name) in references.with_sides and _is_spare(members, references))
        for instance, ids in (members.parts or {"": []}).items()
    ]
    tags = tags_for([members.name for *_, members, _ in found])
    return [_Set(*row[:4], (row[3].name, tag), row[4]) for row, tag in zip(found, tags, strict=True)]


def places_in(block: Block, rows: np.ndarray) -> np.ndarray:
    """Where a block has these of all elements, or -1."""
    places = np.searchsorted(block.data[ROW], rows)
    return np.where(block.data[ROW].take(places, mode="clip") == rows, places, -1)


def _line(fields: list[str] | tuple[str, ...]) -> str:
    return ", ".join(map(quoted, fields))


class Grouping:
    """Labels the elements and the nodes, and adds to `blocks` the facets that sets and surfaces cover.

    Attributes:
        ends, loose: vertices at the ends of a node set's lines, and those on none of its facets or cells.
        coupled: vertices of the surfaces that a coupling holds, with their cards.
        staying: rows of the elements that a card can only name as they are, with that card.
    """

    def __init__(
        self,
        model: Model,
        references: References,
        blocks: dict[str, Block],
        top: int,
        elements: Numbering,
        labels: Memberships,
    ) -> None:
        self._model, self._references, self._blocks, self._top = model, references, blocks, top
        self._elements, self._labels = elements, labels
        self._cells = [b for b in blocks.values() if dimension_of(b) == top and b.kind in SIDES]
        self._unread = {run.card.line: run.ids for run in model.elements if run.kind is None}
        others = joined([_NONE, *self._unread.values()])
        self._others = Numbering(np.unique(others[~elements.has(others)]), "element")  # springs and the like
        self._untyped = len(labels.origins) - 1
        self._empty: list[GroupRow] = []
        self.node_labels = Memberships(np.zeros(len(model.points), np.int32), 1)
        self.coupled: list[tuple[Card, np.ndarray]] = []
        self.staying: list[tuple[Card, np.ndarray]] = []
        self.sections: list[tuple[Key, Section]] = []
        self.fields: dict[str, np.ndarray] = {}
        self.plan: dict[int, list[Item]] = {}
        self._plan_tables()

        sets = _sets(model, references)
        self._tags = itertools.count(max([0, *(each.key[1] for each in sets)]) + 1)
        self._node_sets = [each for each in sets if each.keyword == "NSET"]
        self._nodes = {each.key: self._vertices(each) for each in self._node_sets}
        self._sides: dict[Key, Facets] = {}
        self._wholes: dict[Key, np.ndarray] = {}
        self._covers: dict[Key, Cover] = {}
        self._faces: dict[tuple[bool, bytes], Key] = {}
        for lines in references.lines:
            self.plan[lines.card.line] = [model.deck.head(lines.card), *self._items(lines)]
        self._cover_namesakes()
        sought = {key: nodes for key, nodes in self._nodes.items() if key not in self._covers}
        found = covers(list(sought.values()), model.points, self._cells)
        self._covers = dict(zip(sought, found, strict=True)) | self._covers
        found = list(self._covers.values())
        self.ends, self.loose = [cover.ends for cover in found], [cover.loose for cover in found]
        self._element_sets([each for each in sets if each.keyword == "ELSET"])
        self._label_the_rest()

    def _plan_tables(self) -> None:
        """The first card of each scope gets all its nodes, or elements."""
        element_cards = [(run.card, run.scope) for run in self._model.elements if run.kind]
        for cards, table in ((self._model.node_cards, NodeTable), (element_cards, ElementTables)):
            firsts = {scope: card for card, scope in reversed(cards)}
            for card, scope in cards:
                self.plan[card.line] = [table(scope)] if firsts[scope] is card else []
        for card in self._model.deck.cards:
            if card.keyword in self._model.sets:
                self.plan[card.line] = []

    def _vertices(self, each: _Set) -> np.ndarray:
        return np.unique(self._model.nodes.rows(each.ids, f"the set {each.members.name!r}"))

    def _cover_namesakes(self) -> None:
        """A node set with the name and the nodes of a surface covers that, even between two cells."""
        surfaces = {name: facets for (name, _), facets in self._sides.items() if name}
        for each in self._node_sets:
            if facets := surfaces.get(each.key[0]):
                nodes = np.unique(joined([rows.ravel() for rows in facets.values()]))
                if np.array_equal(nodes, self._nodes[each.key]):
                    self._covers[each.key] = facet_cover(facets, len(self._cells))

    def _new_key(self, lines: Lines) -> Key:
        return lines.card.options.get("NAME", "") * (lines.card.keyword == "SURFACE"), next(self._tags)

    def _items(self, lines: Lines) -> Iterator[Item]:
        for entry in lines.entries:
            if isinstance(entry, list):
                yield encode(_line(entry) + "\n")
                continue
            before = f"{quoted(entry.instance)}." if entry.instance else ""
            if isinstance(entry, NodeField):
                self.fields[name := f"{TEMPERATURES}{len(self.fields) + 1}"] = entry.values
                yield FieldLines(name, before)
                continue
            after = f", {_line(entry.rest)}" if entry.rest else ""
            if isinstance(entry, NodePatch):
                yield self._node_item(lines, entry, before, after)
            else:
                yield from self._element_items(lines, entry, before, after)

    def _node_item(self, lines: Lines, patch: NodePatch, before: str, after: str) -> Item:
        """The directions and the steps of one support or load share a group."""
        face = patch.cover is None, patch.vertices.tobytes()
        if lines.card.keyword == "SURFACE":
            key = self._new_key(lines)
        else:
            key = self._faces[face] = self._faces.get(face) or self._new_key(lines)
        self._nodes[key] = patch.vertices
        if patch.cover is None or patch.traction is None:
            return NumberLines(True, key, before, after)
        self._covers[key] = patch.cover
        ((kind, rows),) = patch.cover.facets.items()
        return LoadLines(key, before, after, patch.traction, Block(kind, rows, None, {}))

    def _element_items(self, lines: Lines, patch: Patch, before: str, after: str) -> Iterator[Item]:
        known = self._elements.has(patch.ids)
        rows, sides = self._elements.rows(patch.ids[known], ""), patch.sides[known]
        follows, pieces = np.full(len(rows), not patch.label and not lines.rigid), []
        for block in self._cells if patch.label else ():
            places = places_in(block, rows)
            for number, side in enumerate(SIDES[block.kind]):
                follows |= (chosen := (places >= 0) & (sides == number))
                pieces.append((side_kind(block.kind, side), block.vertices[places[chosen]][:, side]))
        self.staying.append((lines.card, rows[~follows]))
        stays = self._others.has(patch.ids)
        stays[known] = ~follows
        for number, side in zip(
            (patch.ids[stays] % SCOPE).tolist(), patch.sides[stays].tolist(), strict=True
        ):
            yield encode(f"{before}{number}{f', {patch.label.of(side)}' if patch.label else ''}{after}\n")
        if follows.any() and patch.label:
            self._sides[key := self._new_key(lines)] = facets = by_kind(pieces)
            self.coupled += [(lines.card, own.ravel()) for own in facets.values() if lines.rigid]
            yield SideLines(key, True, before, patch.label, after)
        elif follows.any():
            self._wholes[key := self._new_key(lines)] = rows
            yield NumberLines(False, key, before, after)

    def _place(self, each: _Set, item: Item) -> None:
        """At the first card of the set that is written anew."""
        if card := next((card for card in each.members.cards if card.line in self.plan), None):
            self.plan[card.line].append(item)

    def _element_sets(self, sets: list[_Set]) -> None:
        """Sets that only list the cells along a face would be materials with a jagged border."""
        model, references, candidates = self._model, self._references, []
        namesakes = {(each.name, each.instance): each.key for each in self._node_sets}
        for each in sets:
            foreign = self._others.has(each.ids)
            rows = self._elements.rows(each.ids[~foreign], f"the set {each.members.name!r}")
            needed = each.name[1] in references.names
            spare = _is_spare(each.members, references) and not foreign.any()
            namesake = namesakes.get((each.name, each.instance))
            if spare and namesake and (corners := self._lining(rows, namesake)):
                self._place(each, Lining(each.head, namesake, corners))
                continue
            stated = [self._unread.get(card.line, _NONE) for card in each.members.cards]
            fixed = np.setdiff1d(each.ids[foreign], joined([_NONE, *stated]))
            self._place(each, SetList("ELSET", each.head, each.key, fixed, needed))
            if each.name in model.sections:
                self.sections.append((each.key, model.sections[each.name]))
            # An element's tag is its material's set, or else the smallest set that was listed on its own.
            rank = each.name not in model.sections, each.name not in model.listed, len(rows)
            candidates.append((rank, each.key, rows))
        for _, (name, tag), rows in sorted(candidates, key=lambda candidate: candidate[0]):
            self._labels.add(name, tag, rows)
            self._empty += [(name, self._top, tag, None, (), False)] * (not len(rows))

    def _lining(self, rows: np.ndarray, nodes: Key) -> int:
        """The fewest corners that these cells have in a node set, if they all lie along it; or else 0."""
        simplices = next((block for block in self._cells if block.kind in SIMPLICES[self._top]), None)
        if simplices is None or not len(rows) or any(map(len, self._covers[nodes].cells)):
            return 0
        cells = places_in(simplices, rows)
        hits = np.isin(simplices.vertices[cells, : self._top + 1], self._nodes[nodes]).sum(axis=1)
        fewest = int((hits * (cells >= 0)).min())
        return fewest if fewest > 1 else 0

    def _listed(self, facets: list[Facets]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Add those that are missing. For each list: their rows, and which face as the listed ones do."""
        found = [(_NONE, np.empty(0, bool))] * len(facets)
        for kind in dict.fromkeys(kind for each in facets for kind in each):
            empty = np.empty((0, KINDS[kind].size), np.int32)
            more = self._listed_of(kind, [each.get(kind, empty) for each in facets])
            found = [(np.append(a, c), np.append(b, d)) for (a, b), (c, d) in zip(found, more, strict=True)]
        return found

    def _listed_of(self, kind: str, facets: list[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
        known = self._blocks.get(kind, Block(kind, facets[0][:0], None, {ROW: _NONE}))
        found, count = np.concatenate([known.vertices, *facets]), len(known.vertices)
        firsts, which = same_vertices(found)
        fresh = firsts[firsts >= count]
        rows = np.concatenate([known.data[ROW], np.zeros(len(found) - count, np.int64)])
        rows[fresh] = self._labels.extend(len(fresh), self._untyped)
        kept = np.concatenate([np.arange(count), fresh])
        self._blocks[kind] = Block(kind, found[kept], None, {ROW: rows[kept]})
        facing = handedness(corners_of(Block(kind, found, None, {})))
        ends = np.cumsum([count, *map(len, facets)])
        columns = rows[firsts[which]], facing == facing[firsts[which]]
        return list(zip(*(np.split(column, ends)[1:-1] for column in columns), strict=True))

    def _label_the_rest(self) -> None:
        listed = self._listed([*self._sides.values(), *(cover.facets for cover in self._covers.values())])
        by_name: dict[str, tuple[Key, np.ndarray]] = {}
        for (key, cover), (rows, _) in zip(self._covers.items(), listed[len(self._sides) :], strict=True):
            cells = [block.data[ROW][own] for block, own in zip(self._cells, cover.cells, strict=True)]
            self._labels.add(*key, np.concatenate([*cells, rows]), nodal=True)
            self.node_labels.add(*key, self._nodes[key], nodal=True)
            by_name[key[0]] = key, rows
        for key, rows in self._wholes.items():
            self._labels.add(*key, rows)
        groups: dict[Key, list[tuple[Key, bool]]] = {}
        for key, (rows, alike) in zip(self._sides, listed, strict=False):
            namesake, covered = by_name.get(key[0], (key, _NONE))
            if alike.all() and np.array_equal(np.sort(covered), np.unique(rows)):
                groups[key] = [(namesake, True)]  # one face under one name is one group
                continue
            for own, behind in ((key, True), ((key[0], next(self._tags)), False)):
                if len(chosen := rows[alike == behind]):
                    self._labels.add(*own, chosen)
                    groups.setdefault(key, []).append((own, behind))
        for lines in self._references.lines:
            self.plan[lines.card.line] = list(self._by_facing(self.plan[lines.card.line], groups))

    @staticmethod
    def _by_facing(items: list[Item], groups: dict[Key, list[tuple[Key, bool]]]) -> Iterator[Item]:
        for item in items:
            if isinstance(item, SideLines):
                yield from (item._replace(key=key, behind=behind) for key, behind in groups[item.key])
            else:
                yield item

    def plan_node_sets(self, needed: np.ndarray) -> None:
        """A set of nodes that are all `needed` is written as it was, since its count and order may matter."""
        for each in self._node_sets:
            exact = len(each.ids) and needed[self._nodes[each.key]].all()
            key, fixed = (None, each.ids) if exact else (each.key, _NONE)
            self._place(
                each, SetList("NSET", each.head, key, fixed, each.name[1] in self._references.node_sets)
            )

    def labelled(self) -> tuple[list[Block], list[GroupRow]]:
        rows = [(block._replace(data={}), block.data[ROW]) for block in self._blocks.values()]
        blocks, groups = self._labels.apply(rows, SETS)
        return blocks, groups + self._empty + self.node_labels.vertex_groups()
