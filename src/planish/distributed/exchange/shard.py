"""Some cells of a mesh, with their vertices and their boundary elements, in tables that can travel.

A boundary element is in every shard that has all its vertices, so a shard may have one without any of its
cells. Those vertices are shared then, and the element is held wherever it is, so no copy goes stale.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from planish.distributed.exchange.directory import Directory, by_rank, judged, starts_of_runs
from planish.distributed.exchange.team import Team
from planish.topology.elements import ABSENT

Columns = dict[Any, np.ndarray]  # of equal length

ID, POINT = "id", "point"  # of vertices
ROW = "row"  # of elements: their vertices
ORIGIN = "origin"  # of boundary elements: an ancestor in the input


def picked(columns: Columns, rows: np.ndarray) -> Columns:
    rows = np.flatnonzero(rows) if rows.dtype == bool else rows
    return {name: column.take(rows, axis=0) for name, column in columns.items()}


def stacked(tables: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def flagged(count: int, numbers: np.ndarray) -> np.ndarray:
    flags = np.zeros(count, bool)
    flags[numbers] = True
    return flags


def count_in_rows(flags: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """How many of each row's vertices are flagged."""
    counts = np.zeros(len(rows), np.uint8)
    for column in flags.take(rows).T:
        counts += column
    return counts


def places_in(ids: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted id is among these ascending ones, or ABSENT."""
    places = np.searchsorted(ids, wanted)
    return np.where(np.append(ids, ABSENT)[places] == wanted, np.where(wanted < 0, ABSENT, places), ABSENT)


def numbered(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal rows, and the set of each row."""
    order = np.lexsort(rows.T[::-1])
    fresh, sets = starts_of_runs(rows[order]), np.empty(len(rows), np.int64)
    sets[order] = np.cumsum(fresh) - 1
    return order[fresh], sets


class Shard(NamedTuple):
    """Vertices are in the order of their ids. Rows count those from 0, and ridges are padded with ABSENT."""

    vertices: Columns
    cells: Columns
    boundary: Columns

    @property
    def ids(self) -> np.ndarray:
        return self.vertices[ID]

    @property
    def points(self) -> np.ndarray:
        return self.vertices[POINT]

    @property
    def rows(self) -> np.ndarray:
        return self.cells[ROW]

    def with_vertices(self, columns: Columns) -> "Shard":
        return self._replace(vertices=self.vertices | columns)

    def with_cells(self, columns: Columns) -> "Shard":
        return self._replace(cells=self.cells | columns)

    def select(self, chosen: np.ndarray) -> "Shard":
        """These cells, and what they use."""
        cells = picked(self.cells, chosen)
        used = flagged(len(self.ids) + 1, cells[ROW])
        kept = np.flatnonzero(used)
        old_to_new, used[ABSENT] = np.full(len(used), ABSENT, np.int32), True
        old_to_new[kept] = np.arange(len(kept))
        boundary = picked(self.boundary, used[self.boundary[ROW]].all(axis=1))
        tables = (table | {ROW: old_to_new.take(table[ROW])} for table in (cells, boundary))
        return Shard(picked(self.vertices, kept), *tables)

    def emptied(self) -> "Shard":
        return Shard(*({name: column[:0].copy() for name, column in table.items()} for table in self))

    def incidences(self, elements: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of one of these rows, which are not padded, and a cell that has all its vertices."""
        width, marked = elements.shape[1], flagged(len(self.ids), elements)
        cells = np.flatnonzero(count_in_rows(marked, self.rows) >= width)
        faces = list(combinations(range(self.rows.shape[1]), width))
        sides = self.rows[cells][:, faces].reshape(-1, width)
        fitting = np.flatnonzero(marked[sides].all(axis=1))
        sets = numbered(np.sort(np.concatenate([elements, sides[fitting]]), axis=1))[1]
        own, theirs = sets[: len(elements)], sets[len(elements) :]
        order = np.argsort(theirs, kind="stable")
        starts, stops = (np.searchsorted(theirs[order], own, side) for side in ("left", "right"))
        counts = stops - starts
        places = np.arange(counts.sum()) + np.repeat(stops - np.cumsum(counts), counts)
        return np.repeat(np.arange(len(elements)), counts), cells[fitting[order[places]] // len(faces)]


def merged(shards: Sequence[Shard]) -> Shard:
    """The cells of all, in that order. Of a vertex that several have, the first one's columns are kept."""
    shards = [shard for shard in shards if len(shard.ids)] or shards[:1]
    ids = np.concatenate([shard.ids for shard in shards])
    order = np.argsort(ids, kind="stable")
    fresh, old_to_new = starts_of_runs(ids[order]), np.empty(len(ids), np.int32)
    old_to_new[order] = np.cumsum(fresh) - 1
    pieces = np.split(old_to_new, np.cumsum([len(shard.ids) for shard in shards])[:-1])
    maps = [np.append(each, np.int32(ABSENT)) for each in pieces]
    cells, boundary = (
        stacked([table | {ROW: new.take(table[ROW])} for table, new in zip(tables, maps, strict=True)])
        for tables in list(zip(*shards, strict=True))[1:]
    )
    repeated = flagged(len(ids) + 1, np.append(old_to_new[order[~fresh]], ABSENT))
    doubtful = np.flatnonzero(repeated[boundary[ROW]].all(axis=1))
    keys = np.column_stack([np.sort(boundary[ROW][doubtful], axis=1), boundary[ORIGIN][doubtful]])
    copies = flagged(len(boundary[ROW]), np.delete(doubtful, numbered(keys)[0]))
    vertices = picked(stacked([shard.vertices for shard in shards]), order[fresh])
    return Shard(vertices, cells, picked(boundary, ~copies))


def sent(team: Team, shard: Shard, routes: Iterable[tuple[int, np.ndarray]]) -> list[Shard]:
    """Send copies of cells to ranks, and return what arrives here."""
    return list(team.deliver({rank: shard.select(cells) for rank, cells in routes if len(cells)}).values())


def migrated(team: Team, shard: Shard, ranks: np.ndarray) -> Shard:
    """What arrives here if each cell goes to its rank."""
    return merged([shard.emptied(), *sent(team, shard, by_rank(ranks))])


def with_halo(team: Team, shard: Shard, rings: int) -> Shard:
    """The shard's own cells, and after them so many rings of the other ranks' cells round those."""
    wide = shard
    for _ in range(rings):
        theirs = Directory(team, wide.ids).neighbours()
        wanted = {rank: places_in(shard.ids, wide.ids[places]) for rank, places in theirs.items()}
        marks = {rank: flagged(len(shard.ids) + 1, places) for rank, places in wanted.items()}
        routes = ((rank, np.flatnonzero(count_in_rows(flags, shard.rows))) for rank, flags in marks.items())
        wide = merged([shard, *sent(team, shard, routes)])
    return wide


def first_copies(team: Team, rows: np.ndarray) -> np.ndarray:
    """Whether each row of ids is the first of its kind on any rank."""
    return judged(team, rows, lambda met: flagged(len(met), numbered(met)[0]))
