"""Tags and labels that differ for each cell, and so only number the cells."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from planish.mesh.blocks import ENTITY, Block, compact, dimension_of, joined, with_field
from planish.mesh.tagging import TAG_FIELDS

# A handful of cells that all differ is a toy with that many materials, not a numbering.
FEWEST_NUMBERED_CELLS = 5


def are_named(groups: Iterable[Any], dimension: int) -> bool:
    """Tags that groups use are materials, however many there are."""
    return any((group.name or group.values) and group.dimension == dimension for group in groups)


def _columns(blocks: Sequence[Block], name: str | None) -> dict[int, np.ndarray]:
    """A field of single integers, or the tags, by the place of each block of cells that has it."""
    top = max(map(dimension_of, blocks))
    found = {k: block.tags if name is None else block.data.get(name) for k, block in enumerate(blocks)}
    return {
        k: rows
        for k, rows in found.items()
        if rows is not None
        and dimension_of(blocks[k]) == top
        and rows.dtype.kind in "iu"
        and rows.size == len(rows) > 0
    }


def _are_numbers(columns: Iterable[np.ndarray]) -> bool:
    """Each kind of cell may have a count of its own."""
    distinct = []
    for rows in columns:
        if int(rows.max()) - int(rows.min()) + 1 < len(rows) or len(own := np.unique(rows)) < len(rows):
            return False
        distinct.append(own)
    return bool(distinct) and len(np.unique(joined(distinct))) >= FEWEST_NUMBERED_CELLS


def numbered_on(old: Sequence[Block], pieces: Sequence[Block], labels: Sequence[str]) -> list[Block]:
    """The pieces of `old`, which would be taken for a material if they shared the number of their cell.

    So the first piece keeps it, and the others get new ones.
    """
    tag_fields = {name for block in old for name in block.data if str(name).lower() in TAG_FIELDS}
    names = {ENTITY, *labels, *(tag_fields if _are_numbers(_columns(old, None).values()) else ())}
    result = list(pieces)
    for name in (None, *names):
        if not _are_numbers(_columns(old, name).values()):
            continue
        columns = _columns(result, name)
        numbers = np.concatenate([rows.ravel() for rows in columns.values()], dtype=np.int64)
        repeated = np.ones(len(numbers), bool)
        repeated[np.unique(numbers, return_index=True)[1]] = False
        numbers[repeated] = numbers.max() + 1 + np.arange(np.count_nonzero(repeated))
        parts = np.split(compact(numbers), np.cumsum(list(map(len, columns.values())))[:-1])
        for (k, rows), own in zip(columns.items(), parts, strict=True):
            own = own.reshape(rows.shape)
            result[k] = result[k]._replace(tags=own) if name is None else with_field(result[k], name, own)
    return result
