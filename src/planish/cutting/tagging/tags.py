"""Which materials are cut, and the tags and groups that they have afterwards."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import count
from numbers import Integral
from typing import Any

import numpy as np

from planish.compute import Device, Table, kernel, select
from planish.compute.distinct import distinct, distinct_pairs
from planish.compute.rows import as_type, gather, scatter
from planish.cutting.crossings import INSIDE, OUTSIDE, UNCUT
from planish.domain.checks import integers
from planish.domain.materials import find_materials
from planish.errors import PlanishError
from planish.io.abaqus.layout import Layout
from planish.memory import Array
from planish.mesh.blocks import SETS
from planish.mesh.exchange import on_host
from planish.mesh.mesh import Group, Mesh
from planish.mesh.parts import PartFinder, material_tags
from planish.mesh.tagging import TAG_FIELDS

USUAL_PAIR = 3, 2  # MMG's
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


def _distinct_tags(device: Device, tags: Any) -> tuple[np.ndarray, Array]:
    return distinct(device, np.empty(0, np.int64) if tags is None else tags)


def _values_by_key(device: Device, keys: Any, values: Any) -> dict[int, list[int]]:
    pairs = distinct_pairs(device, keys, values)
    starts = np.flatnonzero(np.diff(pairs[:, 0], prepend=~pairs[:1, 0]))
    runs = zip(pairs[starts, 0].tolist(), np.split(pairs[:, 1], starts[1:]), strict=False)
    return {key: run.tolist() for key, run in runs}


@dataclasses.dataclass(frozen=True)
class TagPlan:
    """For each cell of a mesh, the pair of tags that it takes one of.

    Attributes:
        pairs: a row of the inside's and the outside's tag for each distinct pair, after one for no cut.
        choices: for each cell, its row.
        keeps_tags: whether the inside takes the outside's tag, as only one of them stays.
    """

    pairs: np.ndarray
    choices: Array
    keeps_tags: bool = False

    @classmethod
    def by_tag(cls, device: Device, pairs: np.ndarray, places: Array, keeps_tags: bool = False) -> "TagPlan":
        """From any pairs, and the place of each cell's among them."""
        unlike, rows = np.unique(pairs, axis=0, return_inverse=True)
        choices = gather(device, device.borrow((rows.ravel() + 1).astype(np.int32)), places)
        return cls(np.vstack([(0, 0), unlike]).astype(np.int32), choices, keeps_tags)

    @classmethod
    def asked(
        cls, device: Device, mesh: Mesh, materials: str | None, tags: Any, beside: Any = ()
    ) -> "TagPlan":
        """Cells that have a tag of a pair are from an earlier cut, if its material is gone or they lie
        `beside` an old interface, which has these cells. Else they are another material."""
        given = tags if isinstance(tags, Mapping) else {None: tags}
        asked = {key: _checked_pair(pair) for key, pair in given.items()}
        rows = [None, *dict.fromkeys(filter(None, asked.values()))]
        choices = device.full(len(mesh.cells), rows.index(asked.pop(None, None)), np.int32)
        own, places = _distinct_tags(device, mesh.tags if asked else None)
        present, kinds = (
            _distinct_tags(device, material_tags(mesh, materials)) if asked and materials else (own, places)
        )

        def cells_with(numbers: Array, chosen: np.ndarray) -> Array:
            return select(device, gather(device, device.borrow(chosen.view(np.uint8)), numbers))

        finder, earlier, named = PartFinder(mesh, materials, "tags"), [], []
        parted = np.zeros(len(own), bool)
        if len(own) and len(beside):
            parted[device.fetch(gather(device, places, as_type(device, beside.ravel(), np.int32)))] = True
        for key, pair in asked.items():
            gone = isinstance(key, Integral) and int(key) not in present
            if (was_cut := np.isin(own, pair or ()) & (parted | gone)).any():
                earlier.append((pair, cells_with(places, was_cut)))
            if isinstance(key, Integral) and not gone:
                named.append((pair, cells_with(kinds, present == key)))
            elif not (was_cut.any() and isinstance(key, Integral)):
                for kind, cells in finder.find(key, "cells"):
                    if kind != "cells":
                        raise PlanishError(f"tags: {key!r} names {kind}, and not a material")
                    named.append((pair, as_type(device, cells, np.int32)))
        for pair, chosen in earlier + named:
            scatter(device, device.full(len(chosen), rows.index(pair), np.int32), chosen, choices)
        return cls(np.array([pair or (0, 0) for pair in rows], np.int32), choices)

    @property
    def final_pairs(self) -> np.ndarray:
        return self.pairs[:, 1:].repeat(2, axis=1) if self.keeps_tags else self.pairs

    def sides(self, device: Device) -> Array:
        """As the cut starts with them."""
        sides = np.array([UNCUT, *[OUTSIDE] * (len(self.pairs) - 1)], np.int32)
        return gather(device, device.borrow(sides), self.choices)

    def tags_of(self, device: Device, parents: Array, sides: Array, old: Any) -> Array:
        """Of cells with these parents and sides, which have inherited the tags `old`."""
        tags = (
            device.zeros(len(sides), np.int32) if old is None else device.clone(integers(device, old, "tags"))
        )
        device.run(
            _choose_tags, len(tags), parents, sides, self.choices, device.borrow(self.final_pairs), tags
        )
        return tags

    def materials(self, device: Device, tags: Any) -> dict[int, list[int]]:
        """For each row of `pairs` that is used, the tags of its cells."""
        return {} if tags is None else _values_by_key(device, self.choices, tags)


def _groups(
    device: Device, mesh: Mesh, plan: TagPlan, materials: dict[int, list[int]], label: str | None
) -> Iterator[tuple[Group, Group]]:
    """Each group with what it becomes. Its name stays with its cells, and a side's tag brings it no more."""
    sets = _values_by_key(device, mesh.tags, mesh.cell_data[SETS]) if label == SETS else {}
    top, pairs = mesh.cells.shape[1] - 1, plan.final_pairs.tolist()
    taken = Counter(tag for pair in pairs[1:] for tag in set(pair))
    rows = {tag: row for row, own in materials.items() for tag in own}
    spare = count(max([0, *taken, *rows, *(group.tag for group in mesh.groups)]) + 1)
    for group in mesh.groups:
        row = rows.get(group.tag)
        if group.dimension != top or row == 0 or (row is None and group.tag not in taken):
            yield group, group
            continue
        alone = row is not None and len(materials[row]) == 1 and group.tag in pairs[row]
        moved = group._replace(tag=next(spare)) if taken[group.tag] > alone else group
        if label == SETS:
            values = sorted({*group.values, *sets.get(group.tag, ())})
            yield group, moved._replace(label=SETS, values=tuple(values))
            continue
        if group.values:
            yield group, moved
        if row and len(materials[row]) > 1:
            yield group, moved._replace(label=label, values=(group.tag,))
        elif row:
            yield from (
                (group, group._replace(tag=tag, label=None, values=()))
                for tag in pairs[row]
                if not (group.values and tag == moved.tag)
            )


def with_materials_kept(device: Device, mesh: Mesh, plan: TagPlan) -> Mesh:
    """The mesh with the groups of the result, and a label if the new tags would join any materials.

    A deck's label tells its materials apart already, and its sections need each set to stay one group.
    """
    materials = plan.materials(device, mesh.tags)
    label = SETS if SETS in mesh.labels and SETS in mesh.cell_data and materials else None
    joins = any(row and len(own) > 1 for row, own in materials.items())
    if joins and not label and find_materials(device, mesh, None) is not None:
        label = next(name for k in count() if (name := f"{OLD_TAGS}{k or ''}") not in mesh.cell_data)
        mesh = dataclasses.replace(
            mesh, cell_data=mesh.cell_data | {label: mesh.tags}, labels=(*mesh.labels, label)
        )
    changes, source = list(_groups(device, mesh, plan, materials, label)), mesh.source
    if isinstance(layout := getattr(source, "layout", None), Layout):
        source = dataclasses.replace(source, layout=layout.following(changes))
    return dataclasses.replace(mesh, groups=tuple(dict.fromkeys(new for _, new in changes)), source=source)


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
