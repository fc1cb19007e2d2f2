import numpy as np
import pytest
from shapes import box, centres

import planish
from planish import PlanishError
from planish.metric import from_error, predicted_cells


def sizes_of(tensors):
    assert np.allclose(tensors, tensors[:, :1, :1] * np.eye(tensors.shape[1]), atol=1e-9 * tensors.max())
    return tensors[:, 0, 0] ** -0.5


@pytest.mark.parametrize("order", [1, 2, 3])
def test_sizes_make_the_errors_of_the_new_cells_equal(device, dimension, order):
    mesh = box(8, dimension)
    indicator = np.where(centres(mesh)[:, 0] < 0.5, 1e-20, -16e-20)
    metric = from_error(mesh, indicator, cells=1e5, order=order, gradation=None, device=device)
    left, right = (sizes_of(metric)[mesh.points[:, 0] == x] for x in (0.25, 0.75))
    np.testing.assert_allclose(left / right, 16 ** (2 / (2 * order + dimension)))
    assert predicted_cells(mesh, metric, device=device) == pytest.approx(1e5, rel=0.01)


def test_adapt_makes_the_count_with_limits_and_gradation(device, dimension):
    mesh = box(8, dimension)
    mesh.cell_data["error"] = np.linalg.norm(centres(mesh), axis=1) ** -4.0
    metric = from_error(mesh, "error", cells=3000, min_size=0.02, max_size=0.3, device=device)
    assert (sizes_of(metric).min(), sizes_of(metric).max() <= 0.3 + 1e-9) == (pytest.approx(0.02), True)
    assert len(planish.adapt(mesh, metric, device=device).cells) == pytest.approx(3000, rel=0.12)


def test_no_error_gives_one_size_and_one_error_leaves_cells_for_the_rest(device):
    mesh = planish.adapt(box(4, 2), lambda points: 0.03 + 0.2 * points[:, 0], device=device)
    indicator = np.zeros(len(mesh.cells))
    assert np.ptp(sizes_of(from_error(mesh, indicator, device=device))) < 1e-12
    indicator[0] = 1
    assert sizes_of(from_error(mesh, indicator, cells=5000, device=device)).max() <= 2**0.5 / 8 + 1e-12


def test_second_order_cells_set_the_order_and_their_nodes_get_sizes(device):
    linear = box(4, 2)
    mesh, indicator = linear.with_order(2), 0.1 + centres(linear)[:, 0]
    sizes = sizes_of(from_error(mesh, indicator, cells=900, device=device))
    np.testing.assert_allclose(sizes[:25], sizes_of(from_error(linear, indicator, cells=900, order=2)))
    np.testing.assert_allclose(sizes[mesh.mid_nodes[:, 0]], sizes[mesh.cells[:, :2]].min(axis=1))


def test_a_surface_has_sizes_too(device):
    plane = box(4, 2)
    mesh = planish.Mesh(np.column_stack([plane.points, plane.points[:, 0]]), plane.cells)
    metric = from_error(mesh, 0.1 + centres(mesh)[:, 0], cells=800, device=device)
    assert predicted_cells(mesh, metric, device=device) == pytest.approx(800, rel=0.01)


@pytest.mark.parametrize(
    ("indicator", "options", "message"),
    [
        ("eta", {}, "there is no field 'eta'; the vertex fields are 'u'"),
        ("u", {}, "the indicator 'u' has a value for each vertex, but needs an error for each cell"),
        (np.ones((32, 2)), {}, "one real number for each cell"),
        (np.ones(31), {}, "of the 32 cells"),
        (np.r_[np.ones(31), np.nan], {}, "not finite at cell 31"),
        (np.ones(32), {"order": 0}, "order"),
        (np.ones(32), {"cells": np.inf}, "cells must be finite"),
        (np.ones(32), {"cells": 1e4, "min_size": 0.1}, "min_size=0.1 makes at most"),
        (np.ones(32), {"cells": 10, "max_size": 0.1}, "max_size=0.1 makes at least"),
    ],
)
def test_refusals(indicator, options, message):
    mesh = box(4, 2)
    mesh.point_data["u"] = mesh.points[:, 0]
    with pytest.raises(PlanishError, match=message):
        from_error(mesh, indicator, **options)
