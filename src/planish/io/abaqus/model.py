"""The nodes, elements and sets that a deck defines."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from planish.errors import PlanishError
from planish.io.abaqus.cards import BEAMS, LINE3_ORDER, Card, Deck, kind_of
from planish.io.abaqus.layout import Section
from planish.io.ragged import gather, partition
from planish.io.scan import Numbering, parse
from planish.mesh.blocks import KINDS, joined
from planish.mesh.members import Index

_GENERATORS = ("NGEN", "NFILL", "NCOPY", "NMAP", "ELGEN", "ELCOPY", "SYSTEM", "IMPORT")
_BLANK_FIELD = re.compile(rb",[ \t]*,[ \t]*[-+.0-9]")
_NUMBER = re.compile(r"[0-9]{1,12}")
SCOPE = 2**40  # parts number their nodes and elements apart: an id is its number plus a multiple of this
_NONE = np.empty(0, np.int64)


class Elements(NamedTuple):
    type: str
    kind: str | None
    ids: np.ndarray
    nodes: np.ndarray
    card: Card
    scope: int


# Ids by the name of the instance that they are given for, or "". Instances of one part share its ids.
ByInstance = dict[str, list[np.ndarray]]


def all_ids(parts: ByInstance) -> np.ndarray:
    return joined([ids for own in parts.values() for ids in own] or [_NONE])


def _first_of_each(ids: np.ndarray) -> np.ndarray:
    return ids[np.sort(np.unique(ids, return_index=True)[1])]


class Members(NamedTuple):
    name: str
    parts: ByInstance
    cards: list[Card]  # that add to the set

    @property
    def ids(self) -> np.ndarray:
        return all_ids(self.parts)


class Model:
    def __init__(self, deck: Deck) -> None:
        self.deck = deck
        self.node_cards: list[tuple[Card, int]] = []  # with their scopes
        self.elements: list[Elements] = []
        self.sets: dict[str, dict[tuple[int, str], Members]] = {"NSET": {}, "ELSET": {}}
        self.listed: set[tuple[int, str]] = set()  # element sets with a keyword of their own
        self.sections: dict[tuple[int, str], Section] = {}  # by their element sets
        self.uses: list[tuple[Card, int]] = []  # all other cards, with their scopes
        self.held_nodes: list[tuple[Card, np.ndarray]] = []  # by an element or by their own line
        self.unread: list[tuple[Card, str]] = []  # what lines of nodes and elements say beyond a mesh
        self.placed = False  # whether instances move or repeat their parts
        self.dimension = 2
        self._scopes: dict[str | int, int] = {}  # by a part's name, or by an independent instance's place
        self.instances: dict[str, int] = {}  # the scope of each
        self.owners: dict[int, str] = {}  # the name of each scope's part, or of its independent instance
        self._coordinates: list[np.ndarray] = []
        self._node_ids: list[np.ndarray] = []
        self._sorted_ids: dict[tuple[str, int], np.ndarray] = {}
        self._element_indices: dict[int, Index] = {}
        # An independent instance has a mesh of its own, in place of its part's.
        outline = [card for card in deck.cards if card.keyword in ("INSTANCE", "ELEMENT", "ENDINSTANCE")]
        self._independent = {card.line for card, after in pairwise(outline) if after.keyword == "ELEMENT"}
        scope = 0
        for card in deck.cards:
            scope = self._scope_after(card, scope)
            self._read(card, scope)
        if not self._node_ids or not self.elements:
            raise PlanishError("it has no *NODE or no *ELEMENT; the file is cut short or holds no mesh")
        self.points = joined(self._coordinates)[:, : self.dimension]
        self.node_ids = joined(self._node_ids)
        self.nodes = Numbering(self.node_ids, "node", SCOPE)

    def _scope_of(self, owner: str | int) -> int:
        return self._scopes.setdefault(owner, (len(self._scopes) + 1) * SCOPE)

    def _scope_after(self, card: Card, scope: int) -> int:
        name = card.options.get("NAME", "").upper()
        if card.keyword == "PART":
            self.owners[self._scope_of(name)] = card.options.get("NAME", "")
            return self._scope_of(name)
        if card.keyword == "INSTANCE":
            owner = card.line if card.line in self._independent else card.options.get("PART", "").upper()
            part = self._scope_of(owner)
            self.owners.setdefault(part, card.options.get("NAME", ""))
            moved = self.deck.scanner.numbers(card.start, card.end, np.float64).any()
            self.placed |= bool(moved) or part in self.instances.values()
            self.instances[name] = part
            return part
        return 0 if card.keyword in ("ENDPART", "ENDINSTANCE") else scope

    def _read(self, card: Card, scope: int) -> None:
        deck, options = self.deck, card.options
        if card.keyword in _GENERATORS and deck.fields(card):
            raise deck.error(
                card, f"*{card.keyword} is not supported; list the nodes and elements themselves"
            )
        if card.keyword == "NODE" and options.get("SYSTEM", "R").upper() != "R":
            raise deck.error(card, "SYSTEM= is not supported; use Cartesian coordinates")
        if card.keyword == "NODE":
            self._add("NSET", card, scope, {"": [self._read_nodes(card, scope)]})
        elif card.keyword == "ELEMENT":
            self._add("ELSET", card, scope, {"": [self._read_elements(card, scope)]})
        elif card.keyword in self.sets:
            if not options.get(card.keyword):
                raise deck.error(card, f"*{card.keyword} needs a name")
            instance = name if (name := options.get("INSTANCE", "").upper()) in self.instances else ""
            parts = self._read_set(card, self.instances[instance] if instance else scope)
            self._add(card.keyword, card, scope, {inner or instance: ids for inner, ids in parts.items()})
            self.listed.add((scope, options.get("ELSET", "").upper()))
        else:
            self.uses.append((card, scope))
            if card.keyword.endswith("SECTION"):
                material, axes = (options.get(key, "").upper() for key in ("MATERIAL", "ORIENTATION"))
                thickness = b" ".join(deck.scanner.data[card.start : card.end].split())
                self.sections[scope, options.get("ELSET", "").upper()] = Section(material, axes, thickness)

    def _add(self, keyword: str, card: Card, scope: int, parts: ByInstance) -> None:
        if name := card.options.get(keyword):
            members = self.sets[keyword].setdefault((scope, name.upper()), Members(name, {}, []))
            members.cards.append(card)
            for instance, ids in parts.items():
                members.parts.setdefault(instance, []).extend(ids)

    def _read_nodes(self, card: Card, scope: int) -> np.ndarray:
        scanner = self.deck.scanner
        if gap := _BLANK_FIELD.search(self.deck.clean, card.start, card.end):
            raise scanner.error("a coordinate is left blank; write 0 there", gap.end())
        values, offsets = scanner.rows(card.start, card.end, np.float64)
        ids = scanner.integers(values[offsets[:-1]], "node numbers", card.start)
        points = np.zeros((len(ids), 3))
        for width, rows in partition(np.minimum(np.diff(offsets) - 1, 3)):
            if width < 2:
                raise self.deck.error(card, f"node {ids[rows][0]} has fewer than two coordinates")
            points[rows, :width] = gather(values, offsets[:-1][rows] + 1, width)
            self.dimension = max(self.dimension, width)
        if not np.isfinite(points).all():
            node = ids[np.isfinite(points).all(axis=1).argmin()]
            raise self.deck.error(card, f"node {node} has a coordinate that is not finite")
        for beyond in range(4, 7):  # the normal of a shell, which holds only at its place
            longer = np.flatnonzero(np.diff(offsets) > beyond)
            self._hold(card, ids[longer[values[offsets[longer] + beyond] != 0]] + scope, "normals")
        self.node_cards.append((card, scope))
        self._coordinates.append(points)
        self._node_ids.append(ids + scope)
        return ids + scope

    def _read_elements(self, card: Card, scope: int) -> np.ndarray:
        name = card.options.get("TYPE", "").upper()
        kind = kind_of(name)
        if kind is None:
            if not name or name.startswith(("C3D", "DC3D")):
                raise self.deck.error(card, f"the element type {name!r} is not supported")
            rows = self.deck.fields(card)
            # A line may go on from the one before, so that its first field is a node too.
            goes_on = re.search(rb",[ \t\r]*\n\s*\S", self.deck.clean[card.start : card.end])
            ids = self.named([row[0] for row in rows], "", scope)
            nodes = self.named([field for row in rows for field in row[0 if goes_on else 1 :]], "", scope)
            self.held_nodes.append((card, nodes))
        else:
            width = 1 + KINDS[kind].size
            if re.match(BEAMS, name):
                values = self._without_directions(card, scope, width)
            else:
                values = self.deck.scanner.numbers(card.start, card.end, np.int64)
            if len(values) % width:
                cause = f"not every {name} element has {width - 1} nodes; is the file cut short?"
                raise self.deck.error(card, cause)
            table = values.reshape(-1, width) + scope if scope else values.reshape(-1, width)
            ids, nodes = table[:, 0], table[:, 1:][:, LINE3_ORDER] if kind == "line3" else table[:, 1:]
        self.elements.append(Elements(name, kind, ids, nodes, card, scope))
        return ids

    def _hold(self, card: Card, nodes: np.ndarray, cause: str) -> None:
        if len(nodes):
            self.held_nodes.append((card, nodes))
            self.unread.append((card, cause))

    def _without_directions(self, card: Card, scope: int, width: int) -> np.ndarray:
        """The numbers of beams. One that has an orientation node stays, and so does that node."""
        values, offsets = self.deck.scanner.rows(card.start, card.end, np.int64)
        last = offsets[1:][np.diff(offsets) == width + 1] - 1
        nodes = values[last[values[last] != 0, None] - np.arange(width)]
        self._hold(card, nodes.ravel() + scope, "orientation nodes")
        return np.delete(values, last)

    def _nodes_of(self, ids: np.ndarray) -> Iterator[np.ndarray]:
        for number, run in enumerate(self.elements):
            if run.kind:
                yield run.nodes[self._element_indices.setdefault(number, Index(run.ids)).places(ids)].ravel()

    def _read_set(self, card: Card, scope: int) -> ByInstance:
        if card.keyword == "NSET" and card.options.get("ELSET"):
            chosen = self.by_instance([card.options["ELSET"].upper()], "ELSET", scope)
            return {name: [_NONE, *self._nodes_of(joined(ids))] for name, ids in chosen.items()}
        if "GENERATE" in card.options:
            return {"": [_NONE, *self._ranges(card, scope)]}
        numbers = parse(self.deck.scanner.data[card.start : card.end], np.int64)
        if numbers is not None:
            return {"": [numbers + scope]}
        fields = [field for row in self.deck.fields(card) for field in row if field]
        for field in fields:
            key = self.key(field, scope)
            if not _NUMBER.fullmatch(key[1]) and key not in self.sets[card.keyword]:
                raise self.deck.error(card, f"{field!r} is neither a number nor a set that is defined above")
        parts = self.by_instance(fields, card.keyword, scope)
        return {instance: [_first_of_each(joined(ids))] for instance, ids in parts.items()}

    def _ranges(self, card: Card, scope: int) -> Iterator[np.ndarray]:
        """A range may span gaps in the numbering, so pick from the ids that exist."""
        defined = self._node_ids if card.keyword == "NSET" else [run.ids for run in self.elements]
        if (key := (card.keyword, len(defined))) not in self._sorted_ids:
            self._sorted_ids[key] = np.sort(joined([_NONE, *defined]))
        ids = self._sorted_ids[key]
        values, offsets = self.deck.scanner.rows(card.start, card.end, np.int64)
        for row in np.split(values, offsets[1:-1]) if len(values) else ():
            if len(row) not in (2, 3) or row.min() < 1 or row.max() >= SCOPE:
                raise self.deck.error(card, "GENERATE takes a first number, a last number and a step")
            first, last, step = [*row, 1][:3]
            inside = ids[slice(*np.searchsorted(ids, [scope + first, scope + last + 1]))]
            yield inside[(inside - scope - first) % step == 0]

    def split(self, field: str) -> tuple[str, str]:
        """The instance that a field starts with, or "", and the rest."""
        instance, _, rest = field.partition(".")
        return (instance, rest) if instance and rest and instance in self.instances else ("", field)

    def key(self, field: str, scope: int) -> tuple[int, str]:
        """The scope and the bare name of a field, which may start with the name of an instance."""
        instance, name = self.split(field)
        return self.instances[instance] if instance else scope, name

    def is_number(self, field: str) -> bool:
        return bool(_NUMBER.fullmatch(self.split(field)[1]))

    def number(self, field: str, scope: int) -> int:
        """The id of a field that `is_number`."""
        own, name = self.key(field, scope)
        return own + int(name)

    def by_instance(self, fields: list[str], keyword: str, scope: int) -> ByInstance:
        """The ids that fields stand for: numbers, and sets of the kind that `keyword` says, if any."""
        numbers: dict[str, list[int]] = {}
        parts: ByInstance = {}
        sets = self.sets.get(keyword, {})
        for instance, name in map(self.split, dict.fromkeys(fields)):
            key = self.instances[instance] if instance else scope, name
            if _NUMBER.fullmatch(name):
                numbers.setdefault(instance, []).append(key[0] + int(name))
            elif key in sets:
                for inner, ids in sets[key].parts.items():
                    parts.setdefault(inner or instance, []).extend(ids)
        for instance, own in numbers.items():
            parts.setdefault(instance, []).append(np.array(own, np.int64))
        return parts

    def named(self, fields: list[str], keyword: str, scope: int) -> np.ndarray:
        """The same, of all instances."""
        return all_ids(self.by_instance(fields, keyword, scope))
