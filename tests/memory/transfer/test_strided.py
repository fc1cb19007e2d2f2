"""The arithmetic of device copies, carried out on the host."""

import ctypes

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

from planish.memory.allocation.layout import region_of
from planish.memory.transfer.host import as_bytes, cut
from planish.memory.transfer.strided import _starts, plan

SHAPE = (5, 4, 6)
views = given(basic_indices(SHAPE, min_dims=1), st.randoms(use_true_random=False))
seeded = settings(derandomize=True, deadline=None, database=None)


def pick(array, key, order):
    return array[key].transpose(order)


@seeded
@views
def test_a_plan_moves_each_item_to_its_place(key, random):
    values, target = np.arange(120, dtype="u2").reshape(SHAPE), np.zeros(SHAPE, "u2")
    order = random.sample(range(values[key].ndim), values[key].ndim)
    source = pick(values, key, order).copy(random.choice("CF"))
    if source.size:
        copy = plan(region_of(source), region_of(pick(target, key, order)))
        for start, end in _starts(copy, copy.axes):
            ctypes.memmove(end, start, copy.width)
    assert np.array_equal(target[key], values[key]) and target.sum() == values[key].sum()


@seeded
@views
def test_pieces_cover_an_array_in_order(key, random):
    values = np.arange(120, dtype="u8").reshape(SHAPE)[key]
    array, most, packed = as_bytes(values), random.randint(48, 500), b""
    for offset, index in cut(array.shape, array.itemsize, most):
        assert offset == len(packed) and array[index].nbytes <= most
        packed += array[index].tobytes()
    assert packed == values.tobytes()
