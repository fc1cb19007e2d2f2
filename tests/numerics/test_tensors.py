import numpy as np
import pytest
from on_device import packed, per_row, random_tensors

from planish.compute import kernel
from planish.numerics.tensors import add_outer, as_metric, solve, squared_length, times, trace


@kernel
def algebra(i, tensors, vectors, results):
    tensor, vector = tensors[i], vectors[i]
    numbers = squared_length(tensor, vector), trace(tensor), as_metric(tensor)[-1]
    results[i] = numbers + times(tensor, vector) + solve(tensor, vector) + add_outer(tensor, vector, 2.0)


def run(backend, tensors, vectors):
    width = 3 + 2 * vectors.shape[1] + packed(tensors).shape[1]
    return per_row(backend, algebra, width, packed(tensors), vectors)


@pytest.mark.parametrize("stretching, error", [(3, 1e-12), (1e4, 1e-6)])
def test_the_algebra_agrees_with_numpy(backend, dimension, stretching, error):
    tensors = random_tensors(dimension, stretching)
    vectors = np.random.default_rng(0).normal(size=(len(tensors), dimension))
    images = (tensors @ vectors[..., None])[..., 0]
    expected = [
        (images * vectors).sum(axis=1),
        np.trace(tensors, axis1=1, axis2=2),
        np.sqrt(np.linalg.det(tensors)),
        images,
        np.linalg.solve(tensors, vectors[..., None])[..., 0],
        packed(tensors + 2 * vectors[:, :, None] * vectors[:, None]),
    ]
    assert run(backend, tensors, vectors) == pytest.approx(np.column_stack(expected), rel=error, abs=error)


def test_a_tensor_that_is_not_definite_has_no_density(backend, dimension):
    values = np.array([[1, 1, 0], [1, 1, -1], [1, -1, -1], [0, 0, 0], [1, np.nan, 1]])[:, -dimension:]
    tensors = values[:, None] * np.eye(dimension)
    assert not run(backend, tensors, values)[:, 2].any()
