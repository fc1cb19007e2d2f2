"""Tags for formats that have only names, and names for meshes that have only tags."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from planish.io.ragged import partition
from planish.io.source import Job
from planish.mesh.blocks import column, dimension_of
from planish.mesh.mesh import Block, Group


def tags_for(names: Sequence[str]) -> list[int]:
    """1, 2, 3, ... in order, except that the name `tag_7` gives 7 back."""
    stated: dict[int, int] = {}
    for place, name in enumerate(names):
        if found := re.fullmatch(r"tag_(-?[0-9]{1,9})", name):
            stated.setdefault(int(found[1]), place)
    by_place = {place: tag for tag, place in stated.items()}
    free = (tag for tag in itertools.count(1) if tag not in stated)
    return [by_place[place] if place in by_place else next(free) for place in range(len(names))]


def named_groups(job: Job, dimension: int) -> list[Group]:
    """The mesh's groups of one dimension, and one for each other tag, 0 included. All have names."""
    groups = [group for group in job.mesh.groups if group.dimension == dimension]
    tags = column(job.blocks_of(dimension), None)
    used = set(np.unique(np.concatenate(tags)).tolist()) if tags else set()
    groups += [Group("", dimension, tag) for tag in sorted(used - {group.tag for group in groups})]
    return [group._replace(name=group.name or f"tag_{group.tag}") for group in groups]


class Members:
    """The rows of a group in each block, without a pass over all elements for every group."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        tags = column(blocks, None)
        self.blocks = [block._replace(tags=rows) for block, rows in zip(blocks, tags, strict=True)]
        self.by_tag = [dict(partition(rows)) for rows in tags]

    def of(self, group: Group) -> list[tuple[int, Any]]:
        return [
            (index, group.holds(block) if group.values else self.by_tag[index].get(group.tag, slice(0)))
            for index, block in enumerate(self.blocks)
            if dimension_of(block) == group.dimension
        ]


def distinct_names(names: Iterable[str]) -> list[str]:
    """Names that differ even where letter case does not count."""
    taken: dict[str, str] = {}
    for name in names:
        options = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        free = next(option for option in options if option.upper() not in taken)
        taken[free.upper()] = free
    return list(taken.values())
