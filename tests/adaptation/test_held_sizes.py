"""Sizes grow from those that are asked for to held edges that are far longer."""

import numpy as np
import pytest
import workloads
from invariants import check
from scores import qualities
from shapes import box, with_sides

import planish
from planish.adaptation import tuning


def followed_sizes(mesh):
    """The least and the greatest at each vertex."""
    values = np.linalg.eigvalsh(mesh.summary.metric)
    return values[:, -1] ** -0.5, values[:, 0] ** -0.5


def test_the_count_does_not_depend_on_the_numbering(device):
    starts = [planish.Mesh(*workloads.shuffled(*workloads.grid(3, 3), seed)) for seed in range(3)]
    results = [planish.adapt(mesh, 0.04, boundary="fixed", device=device) for mesh in starts]
    check(starts[0], results[0])
    counts = [len(each.cells) for each in results]
    assert max(counts) < 1.08 * min(counts)
    assert all(each.summary.converged and qualities(each).min() > 0.55 for each in results)


@pytest.mark.parametrize("dimension, size", [(2, 0.02), (3, 0.07)])
def test_sizes_fall_at_their_rate_to_those_that_were_asked_for(device, dimension, size):
    out = planish.adapt(with_sides(box(3, dimension)), size, frozen="facets:1", device=device)
    sizes, distances = followed_sizes(out)[0], out.points[:, 0]
    on_side = np.sqrt(dimension - 1) / 3 / tuning.HELD_LENGTH[dimension]
    drops = tuning.HELD_RATE[dimension] * distances  # along a straight line; ways along edges are longer
    assert sizes.max() == pytest.approx(on_side, rel=0.2)
    assert (sizes > 0.8 * on_side / np.sqrt(dimension - 1) - 1.5 * drops).all()
    assert sizes[distances > 0.45] == pytest.approx(size)
    far = (distances[out.cells] > 0.5).all(axis=1).sum()
    assert far == pytest.approx(0.5 * out.summary.predicted_cells, rel=0.25)


def test_held_edges_that_are_a_little_too_long_change_no_size(device):
    out = planish.adapt(box(6, 2), 0.05, boundary="fixed", device=device)
    assert followed_sizes(out)[1] == pytest.approx(0.05) and not out.summary.notes


@pytest.mark.parametrize("dimension, size, stretching, worst", [(2, 0.03, 3, 0.23), (3, 0.12, 10, 0.04)])
def test_stretched_cells_converge_and_the_worst_are_lifted(device, dimension, size, stretching, worst):
    metric = np.diag([1.0] * (dimension - 1) + [stretching**2]) / size**2
    out = planish.adapt(box(3, dimension), metric, boundary="fixed", device=device)
    assert out.summary.converged and out.summary.iterations < 30
    assert planish.quality(out, metric, device=device).min > worst
    assert followed_sizes(out)[0].min() == pytest.approx(size / stretching)


def test_a_thin_layer_keeps_its_height_beside_a_frozen_side(device):
    layer = workloads.plane_front(np.zeros(2), np.array([0.0, 1.0]), 0.1, 1e4, 0.3)
    out = planish.adapt(with_sides(box(10, 2)), layer, frozen="facets:1", device=device)
    on_wall = (out.points[:, 1] == 0) & (out.points[:, 0] > 0.3)
    assert followed_sizes(out)[0][on_wall] == pytest.approx(1e-5, rel=0.1)
