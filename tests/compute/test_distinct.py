import numpy as np
import pytest

from planish.compute import choose_device
from planish.compute.distinct import SLOTS, distinct, distinct_pairs


@pytest.mark.parametrize("values", [[], [7], [-(2**62), -1, 0, SLOTS, 2 * SLOTS, 2**40], range(3 * SLOTS)])
def test_the_values_are_numpy_s(device, values):
    place, random = choose_device(device), np.random.default_rng(0)
    first, second = (random.permutation(np.repeat(np.array(values, np.int64), 5)) for _ in range(2))
    names, places = distinct(place, first)
    assert names.tolist() == list(values) and np.array_equal(names[place.fetch(places)], first)
    pairs = np.column_stack([first, second])
    assert np.array_equal(distinct_pairs(place, first, second), np.unique(pairs, axis=0))
