"""Kernels that go out of bounds. Only a process with PLANISH_DEBUG=1 may run them."""

from typing import NamedTuple

import numpy as np

from planish.compute import device_function, kernel, team_kernel
from planish.compute.kernel import Pointer
from planish.compute.primitives import (
    atomic_add,
    atomic_max,
    atomic_min,
    entry,
    filled,
    peek,
    prefetch,
    scratch,
    set_entry,
    take,
)
from planish.compute.teams import own_part, team_rank, team_scratch, team_size, team_sum, team_wait

LENGTH, WIDTH, COUNT, BAD_ITEM = 5, 3, 5000, 4321
# For each branch of `access`, what it indexes and the length of that.
ACCESSES = [
    *[("tables.numbers", LENGTH)] * 6,
    *[("tables.rows", LENGTH)] * 5,
    *[("a row of tables.rows", WIDTH)] * 2,
    ("a scratch table", 2),
    ("a scratch table", 4),
    ("words[1]", LENGTH),
]


class Tables(NamedTuple):
    numbers: object
    rows: object


@device_function
def read(table, at):
    return table[at]


@team_kernel
def access(item, way, at, tables, words, out):
    if item != BAD_ITEM:
        return
    numbers, rows = tables
    own, common = scratch(2, 0), team_scratch(4, 0)
    prefetch(numbers, at)
    if way == 0:
        out[0] = read(numbers, at)
    elif way == 1:
        numbers[at] = 7
    elif way == 2:
        atomic_add(numbers, at, 7)
    elif way == 3:
        atomic_min(numbers, at, -7)
    elif way == 4:
        atomic_max(numbers, at, 7)
    elif way == 5:
        out[0] = peek(numbers, at)
    elif way == 6:
        out[0] = rows[at][0]
    elif way == 7:
        rows[at] = 7, 7, 7
    elif way == 8:
        out[0] = take(rows, (0, at))[1][0]
    elif way == 9:
        out[0] = entry(rows, at, 0)
    elif way == 10:
        set_entry(rows, at, 0, 7)
    elif way == 11:
        out[0] = entry(rows, 0, at)
    elif way == 12:
        set_entry(rows, 0, at, 7)
    elif way == 13:
        own[at] = 7
    elif way == 14:
        common[at] = 7
    else:
        words[1][at] = 7


def try_access(device, way, at):
    """The error's message, and whether anything was written in the tables or next to them."""
    numbers, rows = device.zeros(LENGTH + 2, np.int64), device.zeros((LENGTH + 2, WIDTH), np.int64)
    tables = Tables(numbers[1:-1], rows[1:-1])
    words = None, Pointer(tables.numbers.address, numbers.dtype, LENGTH)
    message = outcome(device, access, COUNT, way, at, tables, words, device.zeros(1, np.int64))
    return message, bool(device.fetch(numbers).any() or device.fetch(rows).any())


@kernel
def use_examples(item, rows, out):
    out[item] = len(rows[0]) + filled(rows[0], 1.0)[0]


@kernel
def read_constants(item, rows, numbers, out):
    out[0] = rows[1][0] + numbers[0]


@kernel
def wait_in_vain(item, flags):
    if item == 0:
        flags[-1] = 1
    while peek(flags, 0) == 0:
        pass


@team_kernel
def lose_a_member(item, values):
    """The others would wait for ever for the last member's share."""
    shares = team_scratch(32, 0)
    shares[team_rank()], total = 0, 0
    while total != team_size():
        shares[team_rank()] = values[0 if team_rank() < team_size() - 1 else 1]
        team_wait()
        own = 0
        for member in own_part(range(team_size())):
            own += shares[member]
        total = team_sum(own)


@kernel
def fail(item):
    raise ValueError


def outcome(device, *launch):
    try:
        device.run(*launch)
    except IndexError as error:
        return str(error)
    return None
