"""For tests of the functions that kernels share: a way to call them, and arguments for them."""

import numpy as np


def per_row(backend, kernel, width, *arrays):
    """The kernel takes the arrays, as float64 or None, and a table of results with `width` columns."""
    results = backend.empty((len(arrays[0]), width), np.float64)
    tables = [None if array is None else backend.borrow(np.asarray(array, np.float64)) for array in arrays]
    backend.run(kernel, len(results), *tables, results)
    return backend.fetch(results)


def packed(tensors):
    return tensors[:, *np.triu_indices(tensors.shape[-1])]


def metric_rows(tensors):
    return np.column_stack([packed(tensors), np.sqrt(np.linalg.det(tensors))])


def random_tensors(dimension, stretching, count=50):
    """Turned at random, with sizes from 1 / `stretching` to 1."""
    random = np.random.default_rng(dimension)
    axes = np.linalg.qr(random.normal(size=(count, dimension, dimension)))[0]
    values = stretching ** random.uniform(0, 2, (count, 1, dimension))
    values[..., :2] = 1, stretching**2
    return (axes * values) @ axes.mT


def regular_simplex(dimension):
    """Positive, with edges of length 1."""
    corners = [[0, 0, 0], [1, 0, 0], [0.5, 0.75**0.5, 0], [0.5, 12**-0.5, (2 / 3) ** 0.5]]
    return np.array(corners)[: dimension + 1, :dimension]
