"""Tables in binary files, of which each rank reads or writes one run of rows, through MPI-IO.

Each rank opens the file by itself: a collective call that fails on one rank may never return on the others.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from planish.distributed.exchange.directory import by_rank
from planish.distributed.exchange.shard import Columns, picked, stacked
from planish.distributed.exchange.team import LONGEST_MESSAGE, Team, mpi


@contextmanager
def opened(path: Path, writing: bool = False) -> Iterator[Any]:
    library = mpi()
    try:
        file = library.File.Open(
            library.COMM_SELF, str(path), library.MODE_WRONLY if writing else library.MODE_RDONLY
        )
        try:
            yield file
            if writing:
                file.Sync()
        finally:
            file.Close()
    except library.Exception as error:
        raise OSError(library.Get_error_string(error.Get_error_class()).strip()) from error


def _move(operation: Any, offset: int, data: np.ndarray) -> None:
    status, raw = mpi().Status(), data.view(np.uint8)
    for first in range(0, len(raw), LONGEST_MESSAGE):
        operation(offset + first, piece := raw[first : first + LONGEST_MESSAGE], status)
        if status.Get_count() != len(piece):
            raise OSError("the file ends too soon, or the disk is full")


def read_rows(file: Any, offset: int, dtype: np.dtype, rows: range) -> np.ndarray:
    _move(file.Read_at, offset + rows.start * dtype.itemsize, table := np.empty(len(rows), dtype))
    return table


def write_bytes(file: Any, offset: int, data: np.ndarray | bytes) -> None:
    _move(file.Write_at, offset, np.frombuffer(data, np.uint8))


def own_rows(team: Team, count: int) -> range:
    step = -(-count // team.size)
    return range(min(team.rank * step, count), min((team.rank + 1) * step, count))


def fetched(team: Team, table: Columns, count: int, wanted: np.ndarray) -> Columns:
    """Any rows of a table of so many, of which each rank has its `own_rows`."""
    routes = dict(by_rank(wanted // max(-(-count // team.size), 1)))
    asked, first = (
        team.deliver({rank: wanted[places] for rank, places in routes.items()}),
        own_rows(team, count).start,
    )
    answers = team.deliver({rank: picked(table, rows - first) for rank, rows in asked.items()})
    order = np.concatenate([wanted[:0], *routes.values()])
    return picked(stacked([picked(table, order[:0]), *answers.values()]), np.argsort(order, kind="stable"))


def in_order(team: Team, table: Columns, keys: np.ndarray) -> tuple[Columns, np.ndarray]:
    """The rows of all ranks, and their keys, sorted through the ranks. Of equal keys the first is kept."""
    top = max(team.gather(int(keys.max(initial=0))))
    routes = by_rank(keys // (top // team.size + 1))
    received = team.deliver({rank: (picked(table, places), keys[places]) for rank, places in routes})
    tables, parts = zip((picked(table, keys[:0]), keys[:0]), *received.values(), strict=True)
    keys, firsts = np.unique(np.concatenate(parts), return_index=True)
    return picked(stacked(tables), firsts), keys
