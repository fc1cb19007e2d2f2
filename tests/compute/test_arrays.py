"""Scans, reductions, sorting and the moving of rows, against NumPy."""

import numpy as np
import pytest

from planish.compute import choose_device, exclusive_scan, reduce, select, sort_by_key
from planish.compute.rows import arange, as_type, gather, scatter

# For each device, either side of one block and of the most blocks that one level takes.
COUNTS = [0, 1, 33, 1024, 1025, 16_384, 16_385, 65_536, 65_537, 524_288, 524_289]


@pytest.mark.parametrize("count", COUNTS)
def test_scan_and_select(backend, count):
    values = np.random.default_rng(count).integers(0, 2, count) * 2**33
    offsets, total = exclusive_scan(backend, backend.borrow(values))
    assert np.array_equal(backend.fetch(offsets), np.r_[0, values.cumsum()]) and total == values.sum()
    chosen = select(backend, backend.borrow((values > 0).astype(np.uint8)))
    assert np.array_equal(backend.fetch(chosen), np.flatnonzero(values))


@pytest.mark.parametrize("count", COUNTS[1:])
def test_reductions_of_columns(backend, count):
    values = np.random.default_rng(count).normal(size=(count, 3))
    for how in ("sum", "min", "max"):
        expected = getattr(values, how)(axis=0)
        assert reduce(backend, backend.borrow(values), how) == pytest.approx(expected, rel=1e-10)
    assert reduce(backend, backend.full(count, 255, np.uint8), "sum") == 255 * count


@pytest.mark.parametrize("place", [0, 128, 999])
def test_a_nan_spreads_through_every_reduction(backend, place):
    values = np.ones(1000)
    values[place] = np.nan
    assert np.isnan([reduce(backend, backend.borrow(values), how) for how in ("sum", "min", "max")]).all()


def test_a_sum_has_the_same_bits_on_any_number_of_threads():
    values = np.random.default_rng(0).normal(size=1_000_000)
    devices = [choose_device("cpu", threads) for threads in (1, 2, 7)]
    assert len({float(reduce(device, device.borrow(values), "sum")) for device in devices}) == 1


@pytest.mark.parametrize("count, bits", [(0, 3), (1, 0), (513, 6), (5000, 7), (70_000, 30)])
def test_the_sort_is_stable(backend, count, bits):
    keys = np.random.default_rng(bits).integers(0, 2**bits, count, np.int32)
    ordered, origins = map(backend.fetch, sort_by_key(backend, backend.borrow(keys), bits))
    assert np.array_equal(origins, np.argsort(keys, kind="stable")) and np.array_equal(ordered, keys[origins])


@pytest.mark.parametrize("dtype, row", [(np.uint8, (3,)), (np.int16, ()), (np.float64, (2, 2))])
def test_rows_of_any_type_are_gathered_and_scattered(backend, dtype, row):
    random = np.random.default_rng(0)
    values, order = random.integers(0, 200, (50, *row)).astype(dtype), random.permutation(50).astype(np.int32)
    gathered = gather(backend, backend.borrow(values), backend.borrow(order))
    assert np.array_equal(backend.fetch(gathered), values[order])
    back = backend.zeros(values.shape, dtype)
    scatter(backend, gathered, backend.borrow(order), back)
    assert np.array_equal(backend.fetch(back), values)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "g", "?"])
def test_strided_arrays_of_any_number_type_are_converted(backend, dtype):
    values = np.arange(24).reshape(4, 6).astype(dtype).T[::-2]
    assert np.array_equal(backend.fetch(as_type(backend, values, np.float64)), values)


def test_arange(backend):
    assert np.array_equal(backend.fetch(arange(backend, 5000)), np.arange(5000))
