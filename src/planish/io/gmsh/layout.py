"""Gmsh's element types, and what a file holds beyond the arrays of a mesh."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

PARTITION = "gmsh:partition"

TYPES = {
    **{1: "line", 2: "triangle", 3: "quad", 4: "tetra", 5: "hexahedron", 6: "wedge", 7: "pyramid"},
    **{8: "line3", 9: "triangle6", 10: "quad9", 11: "tetra10", 12: "hexahedron27", 13: "wedge18"},
    **{14: "pyramid14", 15: "vertex", 16: "quad8", 17: "hexahedron20", 18: "wedge15", 19: "pyramid13"},
}
CODES = {kind: code for code, kind in TYPES.items()}

# For each of our nodes, its place in Gmsh's element.
_HEXAHEDRON = [*range(8), 8, 11, 13, 9, 16, 18, 19, 17, 10, 12, 14, 15]
_WEDGE = [*range(6), 6, 9, 7, 12, 14, 13, 8, 10, 11]
_PYRAMID = [*range(5), 5, 8, 10, 6, 7, 9, 11, 12]
_PLACES = {
    "tetra10": [*range(8), 9, 8],
    "hexahedron20": _HEXAHEDRON,
    "hexahedron27": [*_HEXAHEDRON, 22, 23, 21, 24, 20, 25, 26],
    "wedge15": _WEDGE,
    "wedge18": [*_WEDGE, 15, 17, 16],
    "pyramid13": _PYRAMID,
    "pyramid14": [*_PYRAMID, 13],
}


def from_gmsh_order(kind: str, nodes: np.ndarray) -> np.ndarray:
    return nodes[:, _PLACES[kind]] if kind in _PLACES else nodes


def to_gmsh_order(kind: str, nodes: np.ndarray) -> np.ndarray:
    return nodes[:, np.argsort(_PLACES[kind])] if kind in _PLACES else nodes


Key = tuple[int, int]  # an entity's dimension and number


class Entity(NamedTuple):
    box: tuple[float, ...]
    physicals: tuple[int, ...] = ()
    boundary: tuple[int, ...] = ()
    embedded: tuple[int, ...] = ()  # in version 4.2, the dimension and number of each entity that lies within


class Link(NamedTuple):
    """An entity that is the periodic image of another. `places` holds the coordinates of the pairs."""

    dimension: int
    image: int
    original: int
    affine: np.ndarray
    pairs: np.ndarray
    places: np.ndarray = np.empty((0, 2, 3))


class View(NamedTuple):
    """The header of a data section."""

    strings: list[bytes]
    reals: list[bytes]
    step: int = 0
    partial: bool = False  # rows that the file left out are NaN in the mesh


@dataclass
class Layout:
    size_bytes: int = 8
    entities: dict[Key, Entity] = field(default_factory=dict)
    node_ids: np.ndarray | None = None
    node_blocks: list[tuple[Key, np.ndarray]] = field(default_factory=list)
    geometry_points: dict[tuple[float, ...], int] = field(default_factory=dict)
    parametric: bool = False
    element_ids: dict[str, np.ndarray] = field(default_factory=dict)
    shared_entities: bool = False  # version 2 lets the elements of one entity lie in different groups
    ghosts: bool = False
    links: list[Link] = field(default_factory=list)
    views: dict[tuple[str, str], View] = field(default_factory=dict)
    rest: list[tuple[str, bytes]] = field(default_factory=list)
