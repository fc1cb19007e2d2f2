import numpy as np
import pytest
from invariants import signed_sizes
from on_device import metric_rows, per_row, random_tensors, regular_simplex
from scorer import mean_ratios

from planish.compute import kernel
from planish.numerics.simplex import barycentric, edge_length, mean_ratio, shape, size, spokes_of


@kernel
def measure(i, cells, metric, points, results):
    spokes = spokes_of(cells[i])
    quality = mean_ratio(shape(spokes, metric[i]), len(spokes))
    results[i] = (size(spokes), quality) + barycentric(cells[i], points[i])  # noqa: RUF005


@kernel
def length(i, edges, first, second, results):
    results[i] = (edge_length(edges[i], first[i], second[i]),)


def run(backend, corners, tensors, points):
    return per_row(backend, measure, 2 + corners.shape[1], corners, metric_rows(tensors), points)


def test_random_cells_of_either_orientation(backend, dimension):
    random, tensors = np.random.default_rng(0), random_tensors(dimension, 5)
    corners, points = random.normal(size=(50, dimension + 1, dimension)), random.normal(size=(50, dimension))
    vertices, cells = corners.reshape(-1, dimension), np.arange(50 * (dimension + 1)).reshape(50, -1)
    sizes, qualities, *weights = run(backend, corners, tensors, points).T
    assert sizes == pytest.approx(signed_sizes(vertices, cells))
    assert qualities == pytest.approx(mean_ratios(vertices, cells, tensors.repeat(dimension + 1, axis=0)))
    assert np.einsum("kn,nkd->nd", weights, corners) == pytest.approx(points)
    assert sum(weights) == pytest.approx(1)


def test_regular_cells_score_1_in_any_units_and_flat_ones_0(backend, dimension):
    regular = regular_simplex(dimension)
    flat = regular * ([1] * (dimension - 1) + [0])
    corners = np.array([regular, 1e-25 * regular, 1e25 * regular, flat, 0 * regular])
    results = run(backend, corners, np.tile(np.eye(dimension), (5, 1, 1)), corners[:, 0])
    assert results[:, 1] == pytest.approx([1, 1, 1, 0, 0])


def test_length_is_the_logarithmic_mean_of_those_at_the_ends(backend):
    ratios = np.array([1 + 1e-13, 1 + 1e-7, 1.2, 1.23, 0.5, 1e4])
    identity = np.tile(np.eye(2), (len(ratios), 1, 1))
    ends = metric_rows(identity), metric_rows(identity * ratios[:, None, None] ** 2)
    lengths = per_row(backend, length, 1, np.tile([0.6, 0.8], (len(ratios), 1)), *ends)[:, 0]
    assert lengths == pytest.approx((ratios - 1) / np.log(ratios), rel=1e-10)
