"""Files may list elements of different kinds in any order; a mesh holds one array for each kind."""

from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from planish.errors import PlanishError
from planish.mesh.blocks import joined


def partition(codes: np.ndarray) -> list[tuple[int, Any]]:
    """Each distinct code, in order of first appearance, with a slice or the indices of its rows."""
    if len(codes) == 0:
        return []
    starts = np.flatnonzero(np.concatenate([[True], codes[1:] != codes[:-1]]))
    heads = codes[starts].tolist()
    if len(set(heads)) == len(heads):
        bounds = [*starts.tolist(), len(codes)]
        return [(code, slice(bounds[run], bounds[run + 1])) for run, code in enumerate(heads)]
    order = np.argsort(codes, kind="stable")
    pieces = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
    return [(int(codes[rows[0]]), rows) for rows in sorted(pieces, key=lambda rows: rows[0])]


def distinct(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The first row with each distinct combination of values, in order, and the combination of each row."""
    changes = np.zeros(len(columns[0]), bool)
    changes[:1] = True
    for values in columns:
        changes[1:] |= values[1:] != values[:-1]
    starts = np.flatnonzero(changes)
    order = np.lexsort([values[starts] for values in columns])
    fresh = np.zeros(len(starts), bool)
    fresh[:1] = True
    for values in columns:
        ordered = values[starts[order]]
        fresh[1:] |= ordered[1:] != ordered[:-1]
    firsts = starts[order[fresh]]
    combination = np.empty(len(starts), np.int32)
    combination[order] = np.argsort(np.argsort(firsts))[np.cumsum(fresh) - 1]
    return np.sort(firsts), np.repeat(combination, np.diff(starts, append=len(changes)))


def same_vertices(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`distinct` for elements, whatever the order of their vertices."""
    return distinct(list(np.sort(rows, axis=1).T))


def gather(values: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    """`width` values from each start: a view, if the starts are evenly spaced."""
    windows = np.lib.stride_tricks.sliding_window_view(values, width)
    steps = np.diff(starts)
    if len(steps) and steps[0] > 0 and (steps == steps[0]).all():
        return windows[starts[0] : starts[-1] + 1 : steps[0]]
    return windows[starts]


def record_starts(
    values: np.ndarray,
    count: int | None,
    length_at: Callable[[int], int],
    what: str,
    counted: Container[int] = (),
) -> np.ndarray:
    """Where records start, given that each begins with what decides its length.

    That is the first value, and also the second if the first is among `counted`.
    Long runs of records that begin alike are found at once, and not one record at a time.
    """
    lengths: list[int] = []
    repeats, start, streak = [], 0, 0
    while start < len(values):
        length = length_at(start)
        if length < 2 or start + length > len(values):
            raise PlanishError(f"{what}: the entry at value {start} has an impossible length")
        streak = streak + 1 if lengths[-1:] == [length] else 0
        repeat = 1
        if streak > 8:
            ahead = values[start:][: length * min(1 << min(streak, 30), (len(values) - start) // length)]
            alike = ahead[::length] == ahead[0]
            if int(ahead[0]) in counted:
                alike &= ahead[1::length] == ahead[1]
            repeat, streak = (len(alike), streak) if alike.all() else (int(alike.argmin()), 0)
        lengths.append(length)
        repeats.append(repeat)
        start += repeat * length
    if count is not None and count != sum(repeats):
        raise PlanishError(f"{what} declares {count} cells, but lists {sum(repeats)}")
    sizes = np.repeat(np.array(lengths, np.int64), repeats)
    return np.cumsum(sizes) - sizes


def interleave(columns: Sequence[np.ndarray], positions: Sequence[np.ndarray] | None) -> np.ndarray:
    """One array from those of the kinds, with each row at its position in the file."""
    rows = joined(columns)
    if positions is None:
        return rows
    merged = np.empty_like(rows)
    merged[np.concatenate(positions)] = rows
    return merged


def interleave_tables(
    tables: Sequence[np.ndarray], positions: Sequence[np.ndarray] | None
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of different widths in one flat array, and the offset at which each row ends."""
    ends = np.cumsum(interleave([np.full(len(rows), rows.shape[1]) for rows in tables], positions))
    if positions is None:
        return joined([rows.ravel() for rows in tables]), ends
    values = np.empty(ends[-1], np.result_type(*tables))
    for rows, places in zip(tables, positions, strict=True):
        values[ends[places, None] + np.arange(-rows.shape[1], 0)] = rows
    return values, ends
