import itertools

import numpy as np
import pytest
from invariants import check, check_identical
from scores import scores
from shapes import box, centres, with_halves, with_sides

import planish
from planish import PlanishError


def typical_length(mesh, rows):
    pairs = itertools.combinations(mesh.points[rows].swapaxes(0, 1), 2)
    return np.median([np.linalg.norm(a - b, axis=1) for a, b in pairs])


def sizes_of(result):
    return np.linalg.eigvalsh(result.summary.metric) ** -0.5


def test_one_size(device, dimension):
    mesh = box(3, dimension)
    result = planish.adapt(mesh, size=0.125, device=device)
    check_identical(result, planish.adapt(mesh, 0.125, device=device))
    assert typical_length(result, result.cells) == pytest.approx(0.125, rel=0.1)


@pytest.mark.parametrize("divisions", [2, 12])
def test_a_size_for_each_material(device, dimension, divisions):
    mesh, fine = with_halves(box(divisions, dimension)), 0.02 if dimension == 2 else 0.09
    check(mesh, result := planish.adapt(mesh, size={10: fine, 20: 2 * fine}, device=device))
    assert typical_length(result, result.cells[result.tags == 10]) == pytest.approx(fine, rel=0.12)
    assert typical_length(result, result.cells[centres(result)[:, 0] > 0.8]) == pytest.approx(
        2 * fine, rel=0.15
    )
    assert len(result.cells) == pytest.approx(result.summary.predicted_cells, rel=0.3)


@pytest.mark.parametrize("rest", [{}, {None: 0.15}])
def test_a_size_on_one_side(device, dimension, rest):
    mesh, fine = with_sides(box(4, dimension)), 0.01 if dimension == 2 else 0.06
    check(mesh, result := planish.adapt(mesh, size={1: fine} | rest, device=device))
    assert typical_length(result, result.facets[result.facet_tags == 1]) == pytest.approx(fine, rel=0.2)
    far = typical_length(result, result.facets[result.facet_tags == 2])
    assert far == pytest.approx(rest.get(None, 0.26), rel=0.2)
    assert scores(result, result.summary.metric)["min"] > 0.4


def test_a_gentle_gradation_is_not_predicted_to_reach_beyond_the_mesh(device):
    result = planish.adapt(with_sides(box(4, 2)), size={1: 0.05}, gradation=1.0001, device=device)
    assert len(result.cells) == pytest.approx(result.summary.predicted_cells, rel=0.5)


def steep(points):
    return 1e-4 + 3 * points[:, 0] ** 2


@pytest.mark.parametrize("as_function", [True, False])
def test_limits(device, as_function):
    mesh = box(20, 2)
    metric = steep if as_function else steep(mesh.points)
    result = planish.adapt(mesh, metric, min_size=0.02, max_size=0.1, device=device)
    assert (sizes_of(result).min(), sizes_of(result).max()) == pytest.approx((0.02, 0.1))
    assert scores(result, result.summary.metric)["unit"] > 0.95


def test_limits_apply_to_sizes_by_tag_and_to_the_meshs_own(device):
    mesh = with_sides(box(4, 2))
    assert sizes_of(planish.adapt(mesh, size={1: 1e-6}, min_size=0.05, device=device)).min() == pytest.approx(
        0.05
    )
    result = planish.adapt(mesh, max_size=0.05, device=device)
    assert typical_length(result, result.cells) == pytest.approx(0.05, rel=0.1)


@pytest.mark.parametrize("as_function", [True, False])
def test_gradation_bounds_the_growth_along_every_edge(device, as_function):
    def jump(points):
        return np.where(points[:, 0] < 0.2, 0.01, 0.5)

    mesh = box(50, 2)
    result = planish.adapt(mesh, jump if as_function else jump(mesh.points), gradation=1.2, device=device)
    sizes = sizes_of(result)[:, 0][result.cells]
    assert (sizes.max(axis=1) / sizes.min(axis=1)).max() < 1.2**2
    assert sizes.min() == pytest.approx(0.01) and sizes.max() > 0.1


@pytest.mark.parametrize(
    "options, cause",
    [
        ({}, "needs a metric or a size"),
        ({"metric": 0.1, "size": 0.1}, "not both"),
        ({"size": 0}, "size must be a number above 0"),
        ({"size": np.nan}, "size must be a number above 0"),
        ({"size": "0.1"}, "size must be a number above 0"),
        ({"size": {1: -1}}, "the size for 1 must be"),
        ({"size": {7: 0.1}}, "the tag 7"),
        ({"size": 0.1, "min_size": 2, "max_size": 1}, "above max_size"),
        ({"size": 0.1, "max_size": 0}, "max_size must be"),
        ({"size": 0.1, "gradation": 1}, "gradation must be a number above 1"),
        ({"size": 0.1, "max_cells": 0}, "max_cells must be"),
        ({"size": 0.1, "max_cells": "many"}, "max_cells must be"),
    ],
)
def test_a_bad_option_is_refused(options, cause):
    with pytest.raises(PlanishError, match=cause):
        planish.adapt(with_sides(box(2, 2)), **options)
