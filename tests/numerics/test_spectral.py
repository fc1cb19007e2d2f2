import numpy as np
import pytest
from on_device import packed, per_row, random_tensors

from planish.compute import kernel
from planish.numerics.spectral import compose, eigen, exponential, logarithm


@kernel
def functions(i, tensors, results):
    values, axes = eigen(tensors[i])
    logged = logarithm(tensors[i])
    results[i] = compose(values, axes) + logged + exponential(logged) + values


def check(backend, tensors, error):
    rows, dimension = packed(tensors), tensors.shape[1]
    results = per_row(backend, functions, 3 * rows.shape[1] + dimension, rows)
    composed, logged, restored = np.split(results[:, :-dimension], 3, axis=1)
    values, axes = np.linalg.eigh(tensors)
    largest = values.max()
    assert np.sort(results[:, -dimension:]) == pytest.approx(values, rel=error, abs=0)
    assert composed == pytest.approx(rows, abs=1e-14 * largest)
    assert logged == pytest.approx(packed((axes * np.log(values)[:, None]) @ axes.mT), abs=error)
    assert restored == pytest.approx(rows, abs=1e-10 * largest)


@pytest.mark.parametrize("stretching, error", [(1, 1e-12), (1 + 1e-9, 1e-12), (10, 1e-12), (1e4, 1e-6)])
@pytest.mark.parametrize("unit", [1e-20, 1, 1e20])
def test_turned_tensors_in_any_units(backend, dimension, stretching, error, unit):
    check(backend, unit * random_tensors(dimension, stretching), error)


def test_diagonal_tensors_and_repeated_eigenvalues(backend):
    check(backend, np.array([np.diag([3.0, 1, 2]), np.eye(3), np.eye(3) + 1, np.diag([5.0, 5, 1])]), 1e-13)
