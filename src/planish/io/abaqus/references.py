"""The nodes and elements that a deck's loads, constraints and initial values depend on."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from planish.io.abaqus import vocabulary as words
from planish.io.abaqus.cards import Card
from planish.io.abaqus.model import Model
from planish.io.abaqus.node_lines import NodeField, NodeLines, NodePatch
from planish.io.abaqus.sides import Label, parsed_label
from planish.mesh.blocks import Block

_WITH_NODE = re.compile(r"[A-Z]+[1-6]?(NP|FC)\w*")  # P2NP, F1FC: the value is that at a node of a network


class Patch(NamedTuple):
    """Data lines that differ only in their element and in its side. Those follow a new mesh."""

    instance: str
    label: Label | None  # None for lines without a side
    rest: tuple[str, ...]  # the fields after those
    ids: np.ndarray
    sides: np.ndarray


class Lines(NamedTuple):
    """A card that has patches, and between them the fields of its other lines."""

    card: Card
    scope: int
    entries: Sequence[Patch | NodePatch | NodeField | list[str]]
    rigid: bool = False  # whether a coupling holds all its nodes


class _Likeness(NamedTuple):
    label: Label | None
    rest: tuple[str, ...]
    layer: tuple[bool, int] | None


def _option(card: Card, key: str) -> str:
    return "".join(card.options.get(key, "").split()).upper()


class References:
    """Ids, some of which may be undefined, each with the card that names them.

    Attributes:
        nodes, elements: those that must stay as they are, with their numbers.
        everywhere: the cards that hold every node.
        unknown: the cards of which it cannot be said what they depend on.
        names: every word that may be the name of an element set, but for those that only come with a side.
        node_sets: the same for node sets.
        with_sides: the element sets that come with a side.
        listed_nodes: the vertices whose own lines are written anew for a new mesh.
    """

    def __init__(self, model: Model, cells: list[Block], shells: bool) -> None:
        self.nodes = list(model.held_nodes)
        self.elements: list[tuple[Card, np.ndarray]] = []
        self.lines: list[Lines] = []
        self.everywhere: list[Card] = []
        self.unknown = [card for card, _ in model.uses if card.keyword not in words.KNOWN]
        self.names: set[str] = set()
        self.node_sets: set[str] = set()
        self.with_sides: set[tuple[int, str]] = set()
        self.listed_nodes: list[np.ndarray] = []
        self._model, self._shells = model, shells
        self._by_node = (by_node := NodeLines(model, cells)).entries
        self.nodes += [(card, model.node_ids[vertices]) for card, vertices in by_node.seams]
        self._coupled = {
            model.key(card.options.get("SURFACE", "").upper(), scope)
            for card, scope in model.uses
            if card.keyword == "COUPLING"
        }
        self._local_axes = {
            _option(card, "NAME")
            for card, _ in model.uses
            if card.keyword == "ORIENTATION" and _option(card, "DEFINITION") == "OFFSETTONODES"
        }
        for card, scope in reversed(model.uses):  # a combined surface before its parts
            self._from_options(card, scope)
            self._from_lines(card, scope)
        self.lines.reverse()

    def _bare(self, fields: list[str]) -> set[str]:
        return {self._model.key(field, 0)[1] for field in set(fields) if not field.isdecimal()}

    def _note(self, fields: list[str]) -> None:
        self.names |= self._bare(fields)

    def _hold_nodes(self, card: Card, scope: int, fields: list[str], sets: str = "NSET") -> None:
        self.node_sets |= self._bare(fields)
        self.nodes.append((card, self._model.named(fields, sets, scope)))

    def _hold_elements(self, card: Card, scope: int, fields: list[str], sets: str = "ELSET") -> None:
        self.elements.append((card, self._model.named(fields, sets, scope)))

    def _from_options(self, card: Card, scope: int) -> None:
        options = {key: value.upper() for key, value in card.options.items()}
        self._note([value for key, value in options.items() if not key.endswith(("NAME", "NSET"))])
        self.node_sets |= self._bare([value for key, value in options.items() if key.endswith("NSET")])
        self._hold_nodes(card, scope, [options[key] for key in options if key.endswith("NODE")])
        if "ELEMENT" in options:
            self._hold_elements(card, scope, [options["ELEMENT"]])
        if "ELSET" in options and _option(card, "ORIENTATION") in self._local_axes:
            self._hold_elements(card, scope, [options["ELSET"]])
        by_number = card.keyword in words.FROM_RESULTS and "FILE" in options and "INTERPOLATE" not in options
        if by_number and card.keyword == "IMPERFECTION" and "NSET" in options:
            self._hold_nodes(card, scope, [options["NSET"]])
        elif by_number or (card.keyword == "VIEWFACTOR" and "READ" in options):
            self.everywhere.append(card)
        elif card.keyword == "RESTART" and "READ" in options:
            self.unknown.append(card)

    def _from_lines(self, card: Card, scope: int) -> None:
        keyword, kind = card.keyword, _option(card, "TYPE")
        if keyword == "SURFACE":
            self._surface(card, scope)
        elif keyword in words.ON_SIDES:
            self._sides(card, scope, rigid=False)
        elif keyword == "DISTRIBUTION" and _option(card, "LOCATION") == "NODE":
            self._hold_nodes(card, scope, self._fields(card, slice(1)), "")
        elif keyword in words.ON_ELEMENTS or (
            keyword == "INITIALCONDITIONS" and kind in words.INITIAL_IN_ELEMENTS
        ):
            self._hold_elements(card, scope, self._fields(card, slice(1)), "")
        elif keyword in words.LISTS_OF_ELEMENTS:
            self._hold_elements(card, scope, self._fields(card, slice(None)), "")
        elif keyword in words.ON_NODES or keyword in words.ON_EACH_NODE:
            sets = "NSET" if keyword in words.ON_EACH_NODE else ""
            self._hold_nodes(card, scope, self._single_nodes(card, scope), sets)
        else:
            rows = self._model.deck.fields(card, linked=False)
            self._note(fields := [field for row in rows for field in row])
            if keyword == "ORIENTATION" and _option(card, "DEFINITION") == "NODES":
                self._hold_nodes(card, scope, rows[0] if rows else [], "")
            elif keyword == "SUBMODEL":
                self._hold_nodes(card, scope, fields, "")
        if keyword in words.ON_SEVERAL_NODES:
            self._hold_nodes(card, scope, self._fields(card, words.ON_SEVERAL_NODES[keyword]))

    def _fields(self, card: Card, chosen: slice, may_be_elements: bool = True) -> list[str]:
        rows = (
            row for row in self._model.deck.fields(card) if row[1:] or card.keyword not in words.EQUATIONS
        )
        fields = [field for row in rows for field in row[chosen]]
        self._note(fields if may_be_elements else [])
        return fields

    def _single_nodes(self, card: Card, scope: int) -> list[str]:
        if (entries := self._by_node.get(card.line)) is None:
            return self._fields(card, slice(1), may_be_elements=False)
        self.lines.append(Lines(card, scope, entries))
        self.listed_nodes += [entry.vertices for entry in entries if not isinstance(entry, list)]
        return [entry[0] for entry in entries if isinstance(entry, list)]

    def _surface(self, card: Card, scope: int) -> None:
        rigid = (scope, card.options.get("NAME", "").upper()) in self._coupled
        if "COMBINE" in card.options or "CROP" in card.options:
            parts = self._fields(card, slice(None)) if rigid else []
            self._coupled |= {self._model.key(name, scope) for name in parts}
        elif _option(card, "TYPE") == "NODE" and rigid:
            self._hold_nodes(card, scope, self._fields(card, slice(1), may_be_elements=False))
        elif _option(card, "TYPE") == "NODE":
            self._node_surface(card, scope)
        elif _option(card, "TYPE") in ("", "ELEMENT"):
            self._sides(card, scope, rigid)

    def _node_surface(self, card: Card, scope: int) -> None:
        """Bare numbers are a set without a name. A node that comes with its area stays."""
        model, rows = self._model, self._model.deck.fields(card)
        bare = [row[0] for row in rows if len(row) == 1 and model.is_number(row[0])]
        others = [row for row in rows if len(row) > 1 or not model.is_number(row[0])]
        self._hold_nodes(card, scope, [row[0] for row in others], "")
        parts = model.by_instance(bare, "", scope).items()
        if patches := [NodePatch(name, (), np.unique(model.nodes.known_rows(ids))) for name, (ids,) in parts]:
            self.lines.append(Lines(card, scope, [*others, *patches]))

    def _sides(self, card: Card, scope: int, rigid: bool) -> None:
        model, seen = self._model, Counter[tuple[str, ...]]()
        alike: dict[_Likeness, dict[int, list[str]]] = {}
        order: list[_Likeness | list[str]] = []
        for row in model.deck.fields(card):
            name, *rest = row
            label, side = parsed_label("".join(rest[:1]), card.keyword, self._shells)
            if rest[1:] and _WITH_NODE.fullmatch(rest[0]):
                self._hold_nodes(card, scope, rest[1:2], "")
            if label and model.key(name, scope) in model.sets["ELSET"]:
                self.with_sides.add(model.key(name, scope))
            elif not model.is_number(name):
                self._note([name])
                self._hold_elements(card, scope, [name] * rigid)
                order.append(row)
                continue
            # Loads add up. So a line that comes again is another patch, and so is each set.
            line = tuple(row if (single := model.is_number(name)) else rest)
            layer = (single, seen[line]) if card.keyword != "SURFACE" else None
            key = _Likeness(label, tuple(rest[1:] if label else rest), layer)
            seen[line] += 1
            if key not in alike:
                order.append(key)
            alike.setdefault(key, {}).setdefault(side, []).append(name)
        entries: list[Patch | list[str]] = []
        for entry in order:
            entries += [entry] if isinstance(entry, list) else self._patches(entry, alike[entry], scope)
        if alike:
            self.lines.append(Lines(card, scope, entries, rigid))

    def _patches(self, like: _Likeness, names: dict[int, list[str]], scope: int) -> list[Patch]:
        found: dict[str, list[np.ndarray]] = {}
        for side, own in names.items():
            for instance, parts in self._model.by_instance(own, "ELSET", scope).items():
                found.setdefault(instance, []).extend(np.stack([ids, ids * 0 + side]) for ids in parts)
        return [
            Patch(instance, like.label, like.rest, *np.hstack(parts)) for instance, parts in found.items()
        ]
