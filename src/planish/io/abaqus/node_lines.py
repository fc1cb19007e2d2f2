"""What a deck gives node by node, but means for a whole face or body: supports, forces and temperatures."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from planish.io.abaqus.cards import Card
from planish.io.abaqus.model import SCOPE, Model
from planish.io.abaqus.node_sets import Cover, between, covers, facet_cover, with_ends
from planish.io.abaqus.tractions import SHARES, Face, Traction
from planish.io.ragged import partition
from planish.io.scan import parse
from planish.mesh.blocks import Block, dimension_of, joined
from planish.mesh.members import ascending
from planish.mesh.periodicity import components

_LOADS = ("CLOAD", "CFLUX")
# With any other setting, such as USER or SUBMODEL, a value may depend on the node's number.
_PLAIN = {"OP", "AMPLITUDE", "TIMEDELAY", "LOADCASE", "TYPE", "FIXED", "INPUT", ""}
_FEWEST_FACETS = 2  # the nodes of one may be the points of a support
_FEWEST_NODES = 3  # of that many facets
_MOTIONS = (1, 6)  # the degrees of freedom that a word such as ENCASTRE may stand for
_NONE = np.empty(0, np.int64)


class NodePatch(NamedTuple):
    """Data lines that differ only in their node, and for a `traction` in their value."""

    instance: str
    rest: tuple[str, ...]  # the fields after the node
    vertices: np.ndarray
    cover: Cover | None = None  # unless it is that of a node set
    traction: Traction | None = None


class NodeField(NamedTuple):
    """A data line for every node of the cells."""

    instance: str
    vertices: np.ndarray
    values: np.ndarray  # at all vertices


Entries = list[NodePatch | NodeField | list[str]]  # the lists are the fields of lines that stay as they are


class _Forces(NamedTuple):
    """What one card puts on the nodes of one instance, in one direction."""

    instance: str
    direction: str
    rows: list[list[str]]
    vertices: np.ndarray
    sources: np.ndarray  # the row of each vertex
    values: np.ndarray  # of each row


def _values(fields: list[str]) -> np.ndarray | None:
    values = parse(" ".join(fields).replace("D", "E").encode(), np.float64)
    return values if values is not None and len(values) == len(fields) and np.isfinite(values).all() else None


def _directions(rest: tuple[str, ...]) -> tuple[int, int]:
    """The first and the last degree of freedom of a support."""
    numbers = [int(field) for field in rest[:2] if field.isdecimal()]
    return (numbers[0], numbers[-1]) if numbers else _MOTIONS


class NodeLines:
    """Finds those among the cards of a model.

    Attributes:
        entries: what takes the place of the data lines of each such card, by its position.
        seams: cards, each with the vertices where two sets of one step meet. New nodes would be in neither.
    """

    def __init__(self, model: Model, cells: Sequence[Block]) -> None:
        self._model, self._cells = model, cells
        self.entries: dict[int, Entries] = {}
        # Steps repeat their sets, which are looked at once.
        self._joined: set[tuple[bytes, ...]] = set()
        self._covers: dict[bytes, Cover] = {}
        turned = [
            model.named([card.options.get("NSET", "").upper()], "NSET", scope)
            for card, scope in model.uses
            if card.keyword == "TRANSFORM"
        ]
        self._barred = np.zeros(len(model.points), bool)  # nodes with directions or values of their own
        self._barred[model.nodes.known_rows(joined([_NONE, *turned]))] = True
        loads, step, valued = {}, 0, dict[tuple[int, str], list[tuple[Card, int]]]()
        for card, scope in model.uses:
            plain, step = card.options.keys() <= _PLAIN, step + (card.keyword == "STEP")
            kind = card.options.get("TYPE", "") if card.keyword == "INITIALCONDITIONS" else card.keyword
            if (kind := kind.upper()) in ("BOUNDARY", "TEMPERATURE"):
                valued.setdefault((step, card.keyword), []).append((card, scope))
            if plain and kind == "BOUNDARY":
                self._supports(card, scope, model.deck.fields(card))
            elif plain and kind == "TEMPERATURE":
                self._temperatures(card, scope, model.deck.fields(card))
            elif kind in _LOADS:
                rows = model.deck.fields(card)
                if plain and (forces := self._forces(scope, rows)) is not None:
                    loads[card.line] = forces
                else:
                    named = model.named([row[0] for row in rows], "NSET", scope)
                    self._barred[model.nodes.known_rows(named)] = True
        self._loads(loads)
        self.seams = [(cards[-1][0], nodes) for cards in valued.values() for nodes in self._seams(cards)]

    def _seams(self, cards: list[tuple[Card, int]]) -> Iterator[np.ndarray]:
        model = self._model
        sets: list[tuple[tuple[int, int], np.ndarray]] = []  # each with its directions
        singles: list[tuple[tuple[int, int], np.ndarray]] = []
        for card, scope in cards:
            names: dict[tuple[tuple[int, int], str], list[str]] = {}
            for entry in self.entries.get(card.line) or model.deck.fields(card):
                if isinstance(entry, NodePatch):
                    sets.append((_directions(entry.rest), entry.vertices))
                elif isinstance(entry, list):
                    span = _directions(tuple(entry[1:])) if card.keyword == "BOUNDARY" else _MOTIONS
                    name = "" if model.is_number(entry[0]) else entry[0]
                    names.setdefault((span, name), []).append(entry[0])
            for (span, name), fields in names.items():
                nodes = model.nodes.known_rows(model.named(fields, "NSET", scope))
                (sets if name else singles).append((span, np.unique(nodes)))
        for direction in {first for (first, _), _ in (*sets, *singles)}:
            own, more = ([nodes for (a, b), nodes in each if a <= direction <= b] for each in (sets, singles))
            union = ascending([*own, *more], len(model.points))
            if (
                own
                and len(union) > max(map(len, own))
                and (key := tuple(map(np.ndarray.tobytes, [union, *own]))) not in self._joined
            ):
                self._joined.add(key)
                yield between(own, union, model.points, self._cells)

    def _near(self, vertices: np.ndarray) -> list[Block]:
        marked = np.zeros(len(self._barred), bool)
        marked[vertices] = True
        return [Block(b.kind, b.vertices[marked[b.vertices].any(axis=1)], None, {}) for b in self._cells]

    def _temperatures(self, card: Card, scope: int, rows: list[list[str]]) -> None:
        model = self._model
        if not rows or not all(len(row) == 2 and model.is_number(row[0]) for row in rows):
            return
        instances, values = {model.split(row[0])[0] for row in rows}, _values([row[1] for row in rows])
        ids = np.array([model.number(row[0], scope) for row in rows])
        if values is None or len(instances) > 1 or not model.nodes.has(ids).all():
            return
        vertices, field = model.nodes.rows(ids, ""), np.full(len(model.points), np.nan)
        field[vertices] = values
        if not np.isnan(field[self._in_cells]).any():
            others = [rows[number] for number in np.flatnonzero(~np.isin(vertices, self._in_cells))]
            whole = NodeField(instances.pop(), self._in_cells, np.nan_to_num(field))
            self.entries[card.line] = [whole, *others]

    @cached_property
    def _in_cells(self) -> np.ndarray:
        return ascending((block.vertices for block in self._cells), len(self._model.points))

    def _supports(self, card: Card, scope: int, rows: list[list[str]]) -> None:
        model = self._model
        singles = [number for number, row in enumerate(rows) if model.is_number(row[0])]
        if len(singles) < _FEWEST_NODES:
            return
        ids = np.array([model.number(rows[number][0], scope) for number in singles])
        lines = np.array(singles)[known := model.nodes.has(ids)]
        vertices, kinds = model.nodes.rows(ids[known], ""), dict[tuple[str, ...], int]()
        likenesses = ((model.split(rows[line][0])[0], *rows[line][1:]) for line in lines)
        codes = np.array([kinds.setdefault(likeness, len(kinds)) for likeness in likenesses], int)
        near, names = self._near(vertices), list(kinds)
        stays = self._barred[vertices] | self._at_steps(vertices, codes, names, near)
        alike = [(code, own) for code, own in partition(codes) if (~stays[own]).sum() >= _FEWEST_NODES]
        sets = [np.unique(vertices[own]) for _, own in alike]
        patches, replaced = {}, np.zeros(len(rows), bool)
        for (code, own), nodes, cover in zip(alike, sets, covers(sets, model.points, near), strict=True):
            if sum(map(len, [*cover.facets.values(), *cover.cells])) >= _FEWEST_FACETS:
                nodes = np.setdiff1d(nodes, cover.loose)
                patches[int(lines[own][0])] = NodePatch(names[code][0], names[code][1:], nodes)
                replaced[lines[own]] = ~stays[own] & np.isin(vertices[own], nodes)
        if patches:
            # Of lines that say the same, the last one counts.
            last = {tuple(row): number for number, row in enumerate(rows) if not replaced[number]}
            entries = self.entries[card.line] = []
            for number, row in enumerate(rows):
                entries += [patches[number]] if number in patches else []
                entries += [row] * (last.get(tuple(row)) == number)

    def _at_steps(
        self, vertices: np.ndarray, codes: np.ndarray, kinds: list[tuple[str, ...]], near: list[Block]
    ) -> np.ndarray:
        """Lines that have another value beside them. A new node between the two would get neither."""
        spans = np.array([_directions(kind[1:]) for kind in kinds], int).reshape(-1, 2)[codes]
        found = np.zeros(len(self._barred), bool)
        for direction in np.unique(spans[:, 0]):
            own = (spans[:, 0] <= direction) & (direction <= spans[:, 1])
            low, high = np.full(len(found), len(kinds)), np.full(len(found), -1)
            np.minimum.at(low, vertices[own], codes[own])
            np.maximum.at(high, vertices[own], codes[own])
            for cells in (block.vertices for block in near):
                mixed = cells[low[cells].min(axis=1) < high[cells].max(axis=1)]
                found[mixed[high[mixed] >= 0]] = True
        return found[vertices]

    def _forces(self, scope: int, rows: list[list[str]]) -> list[_Forces] | None:
        """None unless every line has defined nodes of one instance, a direction and a number."""
        model = self._model
        if not all(len(row) == 3 and row[1].isdecimal() for row in rows):
            return None
        alike: dict[tuple[str, str], list[tuple[list[str], np.ndarray]]] = {}
        for row in rows:
            if len(parts := model.by_instance(row[:1], "NSET", scope)) != 1:
                return None
            ((instance, ids),) = parts.items()
            alike.setdefault((instance, str(int(row[1]))), []).append((row, joined([_NONE, *ids])))
        found = []
        for (instance, direction), lines in alike.items():
            own, sets = [row for row, _ in lines], [ids for _, ids in lines]
            values = _values([row[2] for row in own])
            if values is None or not model.nodes.has(joined(sets)).all():
                return None
            sources = np.repeat(np.arange(len(own)), list(map(len, sets)))
            vertices = model.nodes.rows(joined(sets), "")
            pairs = np.unique(np.column_stack([vertices, sources]), axis=0)  # a set has each node once
            found.append(_Forces(instance, direction, own, pairs[:, 0], pairs[:, 1], values))
        return found

    def _faces(self, forces: _Forces, near: list[Block]) -> Iterator[NodePatch]:
        """Each connected face keeps its own total."""
        points, loaded = self._model.points, np.unique(forces.vertices)
        if len(loaded) < _FEWEST_NODES:
            return
        if (cover := self._covers.get(key := loaded.tobytes())) is None:
            # A uniform traction leaves the corners of second-order triangles without a force.
            cover = self._covers[key] = covers([with_ends(loaded, near)], points, near)[0]
        for kind, rows in cover.facets.items() if len(cover.facets) == 1 else ():
            facets = Block(kind, rows, None, {})
            if kind not in SHARES or dimension_of(facets) != dimension_of(near[0]) - 1:
                return
            nodes, local = np.unique(rows, return_inverse=True)
            totals = np.bincount(forces.vertices, forces.values[forces.sources], len(points))
            labels = components(len(nodes), local[:, :-1].ravel(), local[:, 1:].ravel())
            for _, own in partition(labels[local[:, 0]]):
                face = Face.of(points, facets._replace(vertices=rows[own]))
                free = len(rows[own]) >= _FEWEST_FACETS and not self._barred[face.nodes].any()
                if free and (traction := face.traction(totals[face.nodes])) is not None:
                    own_cover = facet_cover({kind: rows[own]}, len(near))
                    yield NodePatch(forces.instance, (forces.direction,), face.nodes, own_cover, traction)

    def _loads(self, cards: dict[int, list[_Forces]]) -> None:
        """A later step replaces a force node by node. So faces that overlap in part cannot be given anew."""
        if not cards:
            return
        near = self._near(joined([_NONE, *(each.vertices for own in cards.values() for each in own)]))
        faces = {line: [list(self._faces(each, near)) for each in own] for line, own in cards.items()}
        pieces: dict[tuple[str, str], dict[tuple[bool, bytes], np.ndarray]] = {}
        for line, own in cards.items():
            for forces, patches in zip(own, faces[line], strict=True):
                rest = np.setdiff1d(forces.vertices, joined([_NONE, *(each.vertices for each in patches)]))
                for nodes in (rest, *(each.vertices for each in patches)):
                    pieces.setdefault(forces[:2], {})[nodes is rest, nodes.tobytes()] = nodes
        counts = {key: np.bincount(joined(list(own.values()))) for key, own in pieces.items()}
        for line, own in cards.items():
            entries: Entries = []
            for forces, patches in zip(own, faces[line], strict=True):
                patches = [each for each in patches if counts[forces[:2]][each.vertices].max() == 1]
                entries += [*patches, *self._other_lines(forces, patches)]
            if any(isinstance(entry, NodePatch) for entry in entries):
                self.entries[line] = entries

    def _other_lines(self, forces: _Forces, patches: list[NodePatch]) -> Iterator[list[str]]:
        spread = np.isin(forces.vertices, joined([_NONE, *(each.vertices for each in patches)]))
        touched = np.bincount(forces.sources[spread], minlength=len(forces.rows)) > 0
        yield from (row for row, gone in zip(forces.rows, touched, strict=True) if not gone)
        left = ~spread & touched[forces.sources]
        before = f"{forces.instance}." * bool(forces.instance)
        numbers = self._model.node_ids[forces.vertices[left]] % SCOPE
        for number, source in zip(numbers.tolist(), forces.sources[left].tolist(), strict=True):
            yield [f"{before}{number}", *forces.rows[source][1:]]
