"""Which materials are cut, and the tags and groups that they have afterwards."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import count
from numbers import Integral
from typing import Any

import numpy as np

from planish.compute import Device, Table, kernel
from planish.compute.rows import as_type, gather
from planish.cutting.crossings import INSIDE, OUTSIDE, UNCUT
from planish.domain.materials import find_materials
from planish.errors import PlanishError
from planish.memory import Array
from planish.mesh.blocks import SETS
from planish.mesh.exchange import on_host
from planish.mesh.mesh import Group, Mesh
from planish.mesh.parts import PartFinder, material_tags
from planish.mesh.tagging import TAG_FIELDS

USUAL_PAIR, USUAL_INTERFACE = (3, 2), 10  # MMG's
OLD_TAGS = "old_tags"  # the label that keeps apart the materials that get the same pair
TAG_RANGE = np.iinfo(np.int32)

Pair = tuple[int, int]


def checked_tag(name: str, tag: Any) -> int:
    if not isinstance(tag, Integral) or not TAG_RANGE.min <= int(tag) <= TAG_RANGE.max:
        raise PlanishError(f"{name} must be an integer of at most 32 bits, not {tag!r}")
    return int(tag)


def _checked_pair(pair: Any) -> Pair | None:
    if pair is None:
        return None
    if np.shape(pair) != (2,) or pair[0] == pair[1]:
        raise PlanishError(f"tags: {pair!r} is not two different tags, for the inside and the outside")
    return checked_tag("the inside's tag", pair[0]), checked_tag("the outside's tag", pair[1])


@kernel
def _choose_tags(cell: int, parents: Table, sides: Table, choices: Table, pairs: Table, tags: Table) -> None:
    if sides[cell] != UNCUT:
        inside, outside = pairs[choices[parents[cell]]]
        tags[cell] = inside if sides[cell] == INSIDE else outside


@dataclasses.dataclass(frozen=True)
class TagPlan:
    """For each cell of a mesh, the pair of tags that it takes one of.

    Attributes:
        pairs: a row of the inside's and the outside's tag for each distinct pair, after one for no cut.
        choices: for each cell, its row.
        keeps_tags: whether the inside takes the outside's tag, as only one of them stays.
    """

    pairs: np.ndarray
    choices: np.ndarray
    keeps_tags: bool = False

    @classmethod
    def by_tag(cls, pairs: np.ndarray, places: np.ndarray, keeps_tags: bool = False) -> "TagPlan":
        """From any pairs, and the place of each cell's among them."""
        distinct, rows = np.unique(pairs, axis=0, return_inverse=True)
        choices = (rows.ravel() + 1).astype(np.int32)[places]
        return cls(np.vstack([(0, 0), distinct]).astype(np.int32), choices, keeps_tags)

    @classmethod
    def asked(cls, mesh: Mesh, materials: str | None, tags: Any) -> "TagPlan":
        given = tags if isinstance(tags, Mapping) else {None: tags}
        asked = {key: _checked_pair(pair) for key, pair in given.items()}
        rows = [None, *dict.fromkeys(filter(None, asked.values()))]
        choices = np.full(len(mesh.cells), rows.index(asked.pop(None, None)), np.int32)
        own = None if mesh.tags is None or not asked else on_host(mesh.tags)
        present = material_tags(mesh, materials) if asked else None
        finder, named = PartFinder(mesh, materials, "tags"), []
        for key, pair in asked.items():
            earlier = np.isin(own, pair) if own is not None and pair else np.zeros(0, bool)
            choices[np.flatnonzero(earlier)] = rows.index(pair)
            if not (earlier.any() and isinstance(key, Integral) and int(key) not in on_host(present)):
                named += [(key, pair, *part) for part in finder.find(key, "cells")]
        for key, pair, kind, cells in named:
            if kind != "cells":
                raise PlanishError(f"tags: {key!r} names {kind}, and not a material")
            choices[cells] = rows.index(pair)
        return cls(np.array([pair or (0, 0) for pair in rows], np.int32), choices)

    @property
    def final_pairs(self) -> np.ndarray:
        return self.pairs[:, 1:].repeat(2, axis=1) if self.keeps_tags else self.pairs

    def sides(self, device: Device) -> Array:
        """As the cut starts with them."""
        sides = np.array([UNCUT, *[OUTSIDE] * (len(self.pairs) - 1)], np.int32)
        return gather(device, device.borrow(sides), device.borrow(self.choices))

    def tags_of(self, device: Device, parents: Array, sides: Array, old: Any) -> Array:
        """Of cells with these parents and sides, which have inherited the tags `old`."""
        kind = np.int64 if old is not None and "64" in str(old.dtype) else np.int32
        tags = device.zeros(len(sides), kind) if old is None else device.clone(as_type(device, old, kind))
        device.run(
            _choose_tags,
            len(tags),
            parents,
            sides,
            *map(device.borrow, (self.choices, self.final_pairs)),
            tags,
        )
        return tags

    def materials(self, tags: np.ndarray | None) -> dict[int, list[int]]:
        """For each row of `pairs` that is used, the tags of its cells."""
        if tags is None:
            return {}
        own, places = np.unique(tags, return_inverse=True)
        rows, places = np.divmod(np.unique(self.choices.astype(np.int64) * len(own) + places), len(own))
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        runs = zip(rows[starts].tolist(), np.split(own[places], starts[1:]), strict=False)
        return {row: run.tolist() for row, run in runs}


def _groups(mesh: Mesh, plan: TagPlan, materials: dict[int, list[int]], label: str | None) -> Iterator[Group]:
    """Each name stays with its cells, and a group gains none because its tag is now that of a side."""
    top, pairs = mesh.cells.shape[1] - 1, plan.final_pairs.tolist()
    taken = Counter(tag for pair in pairs[1:] for tag in set(pair))
    rows = {tag: row for row, own in materials.items() for tag in own}
    spare = count(max([0, *taken, *rows, *(group.tag for group in mesh.groups)]) + 1)
    for group in mesh.groups:
        row = rows.get(group.tag)
        if group.dimension != top or row == 0 or (row is None and group.tag not in taken):
            yield group
            continue
        alone = row is not None and len(materials[row]) == 1 and group.tag in pairs[row]
        moved = group._replace(tag=next(spare)) if taken[group.tag] > alone else group
        if label == SETS:
            sets = np.unique(on_host(mesh.cell_data[SETS])[on_host(mesh.tags) == group.tag]).tolist()
            yield moved._replace(label=SETS, values=tuple(sorted({*group.values, *sets})))
            continue
        if group.values:
            yield moved
        if row and len(materials[row]) > 1:
            yield moved._replace(label=label, values=(group.tag,))
        elif row:
            yield from (
                group._replace(tag=tag, label=None, values=())
                for tag in pairs[row]
                if not (group.values and tag == moved.tag)
            )


def with_materials_kept(device: Device, mesh: Mesh, plan: TagPlan) -> Mesh:
    """The mesh with the groups of the result, and a label if the new tags would join any materials.

    A deck's label tells its materials apart already, and its sections need each set to stay one group.
    """
    materials = plan.materials(None if mesh.tags is None else on_host(mesh.tags))
    label = SETS if SETS in mesh.labels and SETS in mesh.cell_data and materials else None
    joins = any(row and len(own) > 1 for row, own in materials.items())
    if joins and not label and find_materials(device, mesh, None) is not None:
        label = next(name for k in count() if (name := f"{OLD_TAGS}{k or ''}") not in mesh.cell_data)
        mesh = dataclasses.replace(
            mesh, cell_data=mesh.cell_data | {label: mesh.tags}, labels=(*mesh.labels, label)
        )
    return dataclasses.replace(mesh, groups=tuple(dict.fromkeys(_groups(mesh, plan, materials, label))))


def copies_of_tags(mesh: Mesh, materials: str | None) -> list[str]:
    """The cell fields that a file had its tags in."""
    return [
        name
        for name, field in mesh.cell_data.items()
        if name.lower() in TAG_FIELDS
        and name != materials
        and mesh.tags is not None
        and np.array_equal(on_host(field).ravel(), on_host(mesh.tags))
    ]
