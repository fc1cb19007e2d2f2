"""What the reader remembers of a deck, so that it can be written for another mesh."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from planish.io.abaqus.cards import Card, Deck
from planish.io.abaqus.sides import Label
from planish.io.abaqus.tractions import Traction
from planish.mesh.blocks import Block
from planish.mesh.mesh import Group

# A vertex field: from 1, the place in `Named` of each node that keeps its number. Others copy such values.
NAMED_NODES = "abaqus:nodes"

Key = tuple[str, int]  # the name and the tag of a mesh's groups


class NodeTable(NamedTuple):
    scope: int


class ElementTables(NamedTuple):
    scope: int


class SetList(NamedTuple):
    """An *NSET or *ELSET with the members of a group, if any, and some that keep their numbers."""

    keyword: str
    head: bytes
    key: Key | None
    fixed: np.ndarray
    needed: bool  # whether another keyword may name it


class Lining(NamedTuple):
    """An *ELSET of the cells that have at least so many corners in a node set."""

    head: bytes
    key: Key
    corners: int


class NumberLines(NamedTuple):
    """A data line for each node or element of a group."""

    nodal: bool
    key: Key
    before: str
    after: str


class LoadLines(NamedTuple):
    """A data line for each node of a group of facets, with its part of a traction."""

    key: Key
    before: str
    after: str
    traction: Traction
    facets: Block  # as they were read


class FieldLines(NamedTuple):
    """A data line for each node of the cells, with its value in a vertex field."""

    name: str
    before: str


class SideLines(NamedTuple):
    """A data line for each facet of a group, which names the cell behind it or else the one before it."""

    key: Key
    behind: bool
    before: str
    label: Label
    after: str


Item = bytes | NodeTable | ElementTables | SetList | Lining | NumberLines | LoadLines | FieldLines | SideLines


class Section(NamedTuple):
    """The stress jumps between cells that differ in any of these."""

    material: str
    orientation: str
    thickness: bytes


class Named(NamedTuple):
    """The nodes that keep their numbers."""

    ids: np.ndarray
    points: np.ndarray
    users: np.ndarray  # for each, the position of a card that depends on it, or -1


class Kept(NamedTuple):
    """Elements of one kind that keep their numbers. Their nodes are places in `Named`."""

    kind: str
    ids: np.ndarray
    nodes: np.ndarray


class Layout(NamedTuple):
    """Cards are known by their positions in the deck's text.

    Attributes:
        element_ids: for each kind, those of the first rows of its block. Other facets are no elements.
        cell_checksum: that of the corners of the cells.
        types, scopes: of each value of the elements' label. Facets that are no elements have no type.
        owners: the name of each part or instance, by its scope.
        placed: whether instances move their parts, each of which then has coordinates of its own.
        reserved_nodes, reserved_elements: ids that cards name and the mesh lacks, which nothing new may take.
        plan: what takes the place of each card that lists nodes or elements.
        keys: all groups that the plan writes.
        sections: the groups that have a section, each with that.
        listed_nodes: the vertices whose own lines are written anew for a new mesh.
        fields: the vertex fields that the plan writes, with the checksum of each as it was read.
        retagged: for a group that has had to give up its tag, the key that it was read with.
    """

    original: bytes
    deck: Deck
    node_cards: list[Card]
    points: np.ndarray
    node_ids: np.ndarray
    element_ids: dict[str, np.ndarray]
    cell_checksum: int
    types: list[str]
    scopes: np.ndarray
    owners: dict[int, str]
    placed: bool
    named: Named
    kept: list[Kept]
    reserved_nodes: np.ndarray
    reserved_elements: np.ndarray
    plan: dict[int, list[Item]]
    keys: set[Key]
    sections: list[tuple[Key, Section]]
    listed_nodes: np.ndarray
    fields: dict[str, int]
    retagged: Mapping[Key, Key] = {}

    def key_of(self, group: Group) -> Key:
        return self.retagged.get((group.name, group.tag), (group.name, group.tag))

    def following(self, changes: Iterable[tuple[Group, Group]]) -> "Layout":
        """For a mesh in which the first group of each pair has become the second."""
        return self._replace(retagged={(new.name, new.tag): self.key_of(old) for old, new in changes})


def quoted(name: str) -> str:
    return f'"{name}"' if re.search(r"[\s,]", name) else name
