"""The few values that a long column of labels has, found without bringing the column to the host."""

from typing import Any

import numpy as np

from planish.compute.device import Device
from planish.compute.kernel import Table, device_function, kernel
from planish.compute.primitives import atomic_min, peek
from planish.compute.rows import as_type, gather
from planish.compute.scan import select
from planish.memory import Array

SLOTS, SPREAD = 16381, 127  # primes. Pairs that meet in a slot only leave more rows for the host to sort


@device_function
def _slot_of(first: Table, second: Table, i: int) -> int:
    return (first[i] % SLOTS * SPREAD + second[i] % SLOTS) % SLOTS


@kernel
def _claim_slots(i: int, first: Table, second: Table, owners: Table) -> None:
    if i < peek(owners, _slot_of(first, second, i)):
        atomic_min(owners, _slot_of(first, second, i), i)


@kernel
def _mark_unlike_owner(i: int, first: Table, second: Table, owners: Table, marks: Table) -> None:
    owner = owners[_slot_of(first, second, i)]
    marks[i] = owner == i or first[i] != first[owner] or second[i] != second[owner]


def _column(device: Device, labels: Any) -> Array:
    return as_type(device, labels, np.int64).reshape((len(labels),))


def distinct_pairs(device: Device, first: Any, second: Any) -> np.ndarray:
    """The rows that two columns of integers make, each once and in rising order."""
    columns, count = [_column(device, first), _column(device, second)], len(first)
    owners, marks = device.full(SLOTS, count, np.int64), device.empty(count, np.uint8)
    device.run(_claim_slots, count, *columns, owners)
    device.run(_mark_unlike_owner, count, *columns, owners, marks)
    rows = select(device, marks)
    pairs = np.column_stack([device.fetch(gather(device, column, rows)) for column in columns])
    pairs = pairs[np.lexsort(pairs.T[::-1])]
    return pairs[np.diff(pairs, axis=0, prepend=~pairs[:1]).any(axis=1)]


@kernel
def _bisect(i: int, labels: Table, names: Table, count: int, places: Table) -> None:
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if names[middle] < labels[i] else (low, middle)
    places[i] = low


def distinct(device: Device, labels: Any) -> tuple[np.ndarray, Array]:
    """The rising values of a column of integers, and for each row the int32 place of its own among them."""
    column, places = _column(device, labels), device.empty(len(labels), np.int32)
    names = distinct_pairs(device, column, column)[:, 0].copy()
    device.run(_bisect, len(column), column, device.borrow(names), len(names), places)
    return names, places
