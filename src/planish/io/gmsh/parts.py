"""Entities and physical groups for elements, from nothing but their tags and labels."""

from typing import NamedTuple

import numpy as np

from planish.io.gmsh.layout import Key, Layout
from planish.io.ragged import distinct
from planish.io.source import Job
from planish.mesh.blocks import ENTITY, column, dimension_of
from planish.mesh.members import Members
from planish.mesh.mesh import Block, Group


class Part(NamedTuple):
    entity: int
    physicals: tuple[int, ...]
    reversals: tuple[bool, ...]  # for each of those; the mesh has the elements as they are in the first


class Parts:
    """`of_block[b][which[b][e]]` is the part of element `e` in block `b`."""

    def __init__(self, job: Job, layout: Layout) -> None:
        self.of_block: list[list[Part]] = []
        self.which: list[np.ndarray] = []
        self._may_share = layout.shared_entities and job.version.startswith("2")
        self._lowest = 0 if job.source.layout and job.version.startswith("2") else 1
        self._reversed_in = layout.reversed_in
        self._job = job
        self._taken: dict[Key, tuple[int, ...]] = {}
        self._made: dict[tuple, int] = {}
        self._last = [0, 0, 0, 0]
        known = [*layout.entities, *(key for key, _ in layout.node_blocks)]
        known += [(link.dimension, max(link.image, link.original)) for link in layout.links]
        known += [(dimension_of(b), int(b.data[ENTITY].max())) for b in job.blocks if _has_entities(b)]
        for dimension, number in known:
            self._last[dimension] = max(self._last[dimension], number)
        overlapping = [group for group in job.mesh.groups if group.values]
        for block in job.blocks:
            self._add(block, [g for g in overlapping if g.dimension == dimension_of(block)])

    def fresh(self, dimension: int) -> int:
        self._last[dimension] += 1
        return self._last[dimension]

    def _add(self, block: Block, overlapping: list[Group]) -> None:
        dimension, count = dimension_of(block), len(block.vertices)
        tags = column([block], None)[0]
        entities = block.data[ENTITY] if _has_entities(block) else np.broadcast_to(-1, count)
        labels = {g.label: block.data[g.label] for g in overlapping if g.label in block.data}
        # A point entity is one point.
        separate = [np.arange(count)] if dimension == 0 and not _has_entities(block) else []
        firsts, which = distinct([tags, entities, *labels.values(), *separate])
        sample = Block(block.kind, firsts, tags[firsts], {key: rows[firsts] for key, rows in labels.items()})
        physicals, members = [[tag] if tag else [] for tag in tags[firsts].tolist()], Members([sample])
        for group in overlapping:
            rows = members.of(group)[0][1]
            for index in rows[tags[firsts[rows]] != group.tag]:
                physicals[index].append(group.tag)
        parts = []
        for first, own in zip(firsts.tolist(), physicals, strict=True):
            number, groups = int(entities[first]), tuple(physical_tag(self._job, tag) for tag in own)
            reversals = tuple((dimension, number, tag) in self._reversed_in for tag in own)
            if number < self._lowest or not (
                self._taken.setdefault((dimension, number), groups) == groups or self._may_share
            ):
                key = (dimension, number, groups, first if separate else 0)
                number = self._made.get(key) or self._made.setdefault(key, self.fresh(dimension))
            parts.append(Part(number, groups, reversals))
        self.of_block.append(parts)
        self.which.append(which)


def _has_entities(block: Block) -> bool:
    return ENTITY in block.data and block.data[ENTITY].dtype.kind in "iu" and block.data[ENTITY].ndim == 1


def physical_tag(job: Job, tag: int) -> int:
    """In version 4 a minus sign would reverse the entity."""
    return tag if job.version == "2.2" else abs(tag)
