from typing import NamedTuple

import numpy as np
import pytest

from planish.compute import device_function, kernel
from planish.compute.kernel import returns_scratch
from planish.compute.primitives import atomic_add, atomic_max, atomic_min, scratch

TABLE = np.array([1.0, 2.0])


class Line(NamedTuple):
    slope: float
    offsets: object


@device_function
def offset_at(offsets, i):
    if offsets is None:
        return 0.0
    return offsets[i]


@kernel
def evaluate(i, line, first, rows):
    rows[i] = first + i, line.slope * i + offset_at(line.offsets, i)


@kernel
def tally(i, visits, totals):
    own = scratch(2, 0)
    own[0], own[1] = i, -i
    atomic_add(visits, i, 1)
    atomic_add(totals, 0, own[0])
    atomic_min(totals, 1, own[1])
    atomic_max(totals, 2, own[0])


def unmarked(i):
    return i


@kernel
def calls_unmarked(i, values):
    values[i] = unmarked(i)


@kernel
def reads_an_array(i, values):
    values[i] = TABLE[0]


def test_numbers_tuples_arrays_and_none_reach_a_kernel(backend):
    rows = backend.zeros((4, 2), np.float64)
    backend.run(evaluate, 3, Line(0.5, None), 2**40, rows)
    assert backend.fetch(rows).tolist() == [[2**40, 0], [2**40 + 1, 0.5], [2**40 + 2, 1], [0, 0]]
    backend.run(evaluate, 2, Line(2.0, backend.borrow(TABLE)), -1, rows)
    assert backend.fetch(rows)[:2].tolist() == [[-1, 1], [0, 4]]


@pytest.mark.parametrize("count", [0, 1, 15, 17, 2048, 100_003])
def test_each_item_runs_once_in_every_launch(backend, count):
    visits, totals = backend.zeros(count + 1, np.int32), backend.zeros(3, np.int64)
    for _ in range(50):
        backend.run(tally, count, visits, totals)
    assert np.array_equal(backend.fetch(visits), [50] * count + [0])
    last = max(count - 1, 0)
    assert backend.fetch(totals).tolist() == [25 * count * last, -last, last]


def test_recorded_launches_replay(backend):
    visits, totals = backend.zeros(100, np.int32), backend.zeros(3, np.int64)

    def launches():
        backend.run(tally, 100, visits, totals)
        backend.run(tally, 1, visits, totals)

    launches()
    replay = backend.record(launches)
    replay()
    replay()
    assert backend.fetch(visits).tolist() == [6] + [3] * 99


def test_code_whose_changes_the_cache_could_miss_is_refused(backend):
    values, factor = backend.zeros(1, np.float64), 2.0

    @kernel
    def closure(i, values):
        values[i] = factor

    for bad, cause in (
        (closure, "closure"),
        (calls_unmarked, "@device_function"),
        (reads_an_array, "may not use"),
    ):
        with pytest.raises(Exception, match=cause):
            backend.run(bad, 1, values)


@device_function
def fill_multiples(table, factor, count):
    for k in range(count - 1):
        table[k] = k * factor
    table[count - 1] = (count - 1) * factor  # dead, if the table ended with the function that made it
    return table


@returns_scratch
def multiples(factor, count):
    return fill_multiples(scratch(16, 0), factor, count)


@kernel
def add_multiples(i, count, sums):
    first, second = multiples(2, count), multiples(100, count)
    sums[i] = first[i] + second[i]


def test_two_scratch_tables_outlive_the_function_that_made_them(backend):
    sums = backend.zeros(16, np.int64)
    backend.run(add_multiples, 16, 16, sums)
    assert backend.fetch(sums).tolist() == [102 * i for i in range(16)]


@returns_scratch
def new_line():
    return Line(2.0, scratch(4, 0.0))


@kernel
def store_and_load(i, values):
    line = new_line()
    line.offsets[i] = 7.0
    values[i] = line.offsets[i]


def test_a_store_to_a_table_of_a_local_tuple_is_kept(backend):
    values = backend.zeros(4, np.float64)
    backend.run(store_and_load, 4, values)
    assert backend.fetch(values).tolist() == [7.0] * 4
