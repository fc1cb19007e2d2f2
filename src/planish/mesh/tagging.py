"""Tags and groups, to and from the fields and sets that stand for them elsewhere."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from planish.mesh.blocks import NODE_SETS, Block, column, compact, dimension_of, field_names, with_field

# The values of a `Group`: name, dimension, tag, label, values and nodal. `Mesh` makes groups of such rows.
GroupRow = tuple[str, int, int, str | None, tuple[int, ...], bool]
# The name and tag of a set, and whether it is one of nodes.
NamedSet = tuple[str, int, bool]

# Integer cell fields that hold materials where a format has no tags, best first, in lower case.
TAG_FIELDS = (
    *("planish:tags", "gmsh:physical", "medit:ref", "mat_id", "materialid", "materialids", "material_id"),
    *("material", "cellentityids", "cell_tags", "su2:tag", "ugrid:ref", "tetgen:ref", "nastran:ref"),
    *("avsucd:material", "netgen:index", "attribute", "region", "regionid", "subdomains", "elementblockids"),
    "physical_region",
)


def tag_field(blocks: Sequence[Block]) -> str | None:
    """The name of the cell field that holds materials, if there is a usual one."""
    columns = ((name, rows) for block in blocks for name, rows in block.data.items())
    names = {name.lower(): name for name, c in columns if c.dtype.kind in "iu" and c.size == len(c)}
    return next((names[name] for name in TAG_FIELDS if name in names), None)


def tags_from_field(blocks: Sequence[Block], name: str | None) -> list[Block]:
    if name is None:
        return list(blocks)
    tags = [compact(rows.reshape(-1)) for rows in column(blocks, name)]
    return [block._replace(tags=rows) for block, rows in zip(blocks, tags, strict=True)]


def tags_to_field(blocks: Sequence[Block], name: str = "MaterialID") -> list[Block]:
    """Blocks in which `tag_field` finds the tags. No field is overwritten."""
    if all(block.tags is None for block in blocks):
        return list(blocks)
    tags, present = column(blocks, None), tag_field(blocks)
    pairs = [(block, rows) for block, rows in zip(blocks, tags, strict=True) if present in block.data]
    if present and all(np.array_equal(block.data[present].reshape(-1), rows) for block, rows in pairs):
        name = present
    elif present or name in field_names(blocks):
        name = TAG_FIELDS[0]
    return [
        block if name == present != TAG_FIELDS[0] and name in block.data else with_field(block, name, rows)
        for block, rows in zip(blocks, tags, strict=True)
    ]


def further_name(name: str, dimension: int, tag: int) -> str:
    """For a name that stands for several tags, as field data has each name once."""
    return f"{name} (tag {tag} in {dimension}D)"


def groups_from_field_data(field_data: dict[str, Any]) -> list[GroupRow]:
    """Names stored the way meshio stores them: each as an array of its tag and dimension."""
    pairs = {name: np.ravel(value) for name, value in field_data.items() if isinstance(value, np.ndarray)}
    return [
        (name.removesuffix(further_name("", pair[1], pair[0])), int(pair[1]), int(pair[0]), None, (), False)
        for name, pair in pairs.items()
        if pair.shape == (2,) and pair.dtype.kind in "iu" and 0 <= pair[1] <= 3
    ]


def groups_to_field_data(groups: Iterable[GroupRow]) -> dict[str, np.ndarray]:
    named = [(name, dimension, tag) for name, dimension, tag, *_ in groups if name]
    last = {name: (dimension, tag) for name, dimension, tag in named}
    further = [row for row in named if row[1:] != last[row[0]]]
    pairs = last | {further_name(name, dimension, tag): (dimension, tag) for name, dimension, tag in further}
    return {name: np.array([tag, dimension]) for name, (dimension, tag) in pairs.items()}


class Memberships:
    """Overlapping sets as one integer for each member, which new elements can inherit.

    Members get the same integer if they have the same origin, such as an element type, and the same sets.
    """

    def __init__(self, origins: np.ndarray, origin_count: int) -> None:
        self.values = origins.astype(np.int32)
        self.origins = list(range(origin_count))
        self.sets: list[tuple[NamedSet, ...]] = [()] * origin_count
        self.added: list[NamedSet] = []

    def extend(self, count: int, origin: int) -> np.ndarray:
        """The rows of some new members."""
        self.values = np.concatenate([self.values, np.full(count, origin, np.int32)])
        return np.arange(len(self.values) - count, len(self.values))

    def add(self, name: str, tag: int, rows: np.ndarray, nodal: bool = False) -> None:
        before, which = np.unique(self.values[rows], return_inverse=True)
        self.values[rows] = len(self.sets) + which
        self.sets += [(*self.sets[value], (name, tag, nodal)) for value in before]
        self.origins += [self.origins[value] for value in before]
        self.added.append((name, tag, nodal))

    def apply(
        self, blocks: Sequence[tuple[Block, np.ndarray]], label: str
    ) -> tuple[list[Block], list[GroupRow]]:
        """Tag and label blocks, given with their rows. An element's tag is that of its first set."""
        top = max(dimension_of(block) for block, _ in blocks)
        found: dict[tuple[str, int, int, bool], set[int]] = {}
        labelled = []
        for block, rows in blocks:
            values, dimension = self.values[rows], dimension_of(block)
            tags = np.zeros(len(self.sets), np.int32)
            for value in np.flatnonzero(np.bincount(values)).tolist():
                sets = self.sets[value]
                tags[value] = next((tag for _, tag, nodal in sets if not nodal or dimension < top), 0)
                for name, tag, nodal in sets:
                    others = found.setdefault((name, dimension, tag, nodal), set())
                    others.update([value] * int(tag != tags[value]))
            tagged = block._replace(tags=tags[values] if tags.any() else None)
            labelled.append(with_field(tagged, label, values))
        return labelled, [
            (name, dimension, tag, label if others else None, tuple(sorted(others)), nodal)
            for (name, dimension, tag, nodal), others in found.items()
        ]

    def vertex_groups(self) -> list[GroupRow]:
        found: dict[NamedSet, list[int]] = {named: [] for named in self.added}
        for value in np.unique(self.values).tolist():
            for named in self.sets[value]:
                found[named].append(value)
        return [
            (name, 0, tag, NODE_SETS, tuple(values), nodal) for (name, tag, nodal), values in found.items()
        ]
