import numpy as np
import pytest
from on_device import metric_rows, per_row, random_tensors, regular_simplex

from planish.compute import kernel
from planish.domain.working import metric_at
from planish.numerics.lipnikov import lipnikov, lipnikov_gradient
from planish.numerics.simplex import spokes_of


@kernel
def score(i, cells, metric, results):
    spokes, own = spokes_of(cells[i]), metric_at(metric, i)
    quality, gradient = lipnikov_gradient(spokes, own)
    results[i] = (lipnikov(spokes, own), quality) + gradient  # noqa: RUF005


def run(backend, corners, tensors):
    corners = np.array(corners)
    metric = None if tensors is None else metric_rows(tensors)
    return per_row(backend, score, 2 + corners.shape[2], corners, metric)


def test_check_values(backend, dimension):
    regular, corner = regular_simplex(dimension), np.vstack([np.zeros(dimension), np.eye(dimension)])
    cells = [regular, 2 * regular, regular / 2, corner, regular[[1, 0, *range(2, dimension + 1)]]]
    expected = [1, 0.421875, 0.421875, {2: 0.8527295839, 3: 0.7351039972}[dimension], -1]
    results = run(backend, cells, np.tile(np.eye(dimension), (5, 1, 1)))
    assert results[:, 0] == pytest.approx(expected, abs=1e-10)


def test_without_a_metric_size_does_not_count(backend):
    regular = regular_simplex(2)
    assert run(backend, [regular, 1e6 * regular, 0 * regular], None)[:, 0] == pytest.approx([1, 1, 0])


def test_a_cell_that_is_unit_in_a_stretched_metric_scores_1(backend, dimension):
    tensors = random_tensors(dimension, 100)
    corners = regular_simplex(dimension) @ np.linalg.inv(np.linalg.cholesky(tensors))
    assert run(backend, corners, tensors)[:, 0] == pytest.approx(1)


def test_the_gradient_agrees_with_differences(backend, dimension):
    tensors, step = random_tensors(dimension, 2), 1e-6
    corners = np.random.default_rng(1).normal(0, 0.4, (50, dimension + 1, dimension))
    results = run(backend, corners, tensors)
    assert results[:, 1] == pytest.approx(results[:, 0])
    for axis in range(dimension):
        shift = np.zeros_like(corners)
        shift[:, 0, axis] = step
        ahead, behind = (run(backend, corners + sign * shift, tensors)[:, 0] for sign in (1, -1))
        assert results[:, 2 + axis] == pytest.approx((ahead - behind) / (2 * step), abs=1e-6)
