"""Each form in which a metric can be given, and how it is read at new points."""

from dataclasses import replace

import numpy as np
import pytest
from invariants import check_identical
from scores import tensors_at
from shapes import box, rotation, tensor, wavy_metric

import planish
from planish import PlanishError


def test_forms_of_one_metric_agree(device, dimension):
    mesh = box(6, dimension, 0.3)
    count, one = len(mesh.points), np.eye(dimension) * 16
    sizes, tensors = np.full(count, 0.25), np.tile(one, (count, 1, 1))
    forms = [
        np.float32(0.25),
        sizes,
        sizes[:, None],
        list(sizes),
        one,
        tensors,
        tensors.reshape(count, -1),
        "h",
    ]
    forms += [lambda points: 0.25, lambda points: np.tile(one, (len(points), 1, 1))]
    expected = planish.smooth(mesh, 0.25, device=device)
    for form in forms:
        result = planish.smooth(replace(mesh, point_data={"h": sizes}), form, device=device)
        assert result.summary.metric == pytest.approx(tensors)
        assert np.abs(result.points - expected.points).max() < 0.02


def test_a_planar_mesh_takes_the_upper_left_of_3_by_3_tensors(device):
    mesh = box(6, 2, 0.3)
    tensors = wavy_metric(2, 0.2)(mesh.points)
    padded = np.pad(tensors, ((0, 0), (0, 1), (0, 1)))
    check_identical(*(planish.smooth(mesh, form, device=device) for form in (tensors, padded)))


@pytest.mark.parametrize("verb", [planish.smooth, planish.improve, planish.adapt])
def test_the_logarithm_is_interpolated_in_the_input_mesh(device, dimension, verb):
    def exact(points):
        return tensor(0.1 * np.exp(points[:, ::-1] * [1.0, -0.3, 0.6][:dimension]), rotation(dimension))

    mesh = box(5, dimension, 0.4)
    mesh.point_data["metric"] = exact(mesh.points)
    result = verb(mesh, "metric", device=device)
    assert result.summary.metric == pytest.approx(exact(result.points), rel=1e-9, abs=1e-9)
    assert np.array_equal(result.point_data["metric"], result.summary.metric)


@pytest.mark.parametrize("verb", [planish.smooth, planish.adapt])
def test_a_function_gets_batches_of_numpy_points_that_it_may_spoil(device, dimension, verb):
    wavy, batches = wavy_metric(dimension, 0.02 if dimension == 2 else 0.12), []

    def metric(points):
        assert type(points) is np.ndarray and points.shape[1:] == (dimension,)
        batches.append(len(points))
        tensors = wavy(points)
        points[:] = np.nan
        return tensors

    result = verb(box(40 if dimension == 2 else 10, dimension, 0.3), metric, device=device)
    assert result.summary.metric == pytest.approx(tensors_at(result, wavy))
    assert min(batches) > 0 and np.mean(batches) > 20


def spoiled(values, value):
    values = np.array(np.broadcast_to(values, (25, *np.shape(values))), float)
    values[17] = value
    return values


@pytest.mark.parametrize(
    "metric, cause",
    [
        (spoiled(0.1, np.nan), "size at vertex 17 is not finite"),
        (spoiled(0.1, 0), "size at vertex 17 is not positive"),
        (spoiled(0.1, -0.1), "size at vertex 17 is not positive"),
        (spoiled(np.eye(2), [[1, 0], [0, np.inf]]), "vertex 17 is not finite"),
        (spoiled(np.eye(2), [[1, 2], [2, 1]]), "vertex 17 is not positive definite"),
        (spoiled(np.eye(2), [[1, 1], [1, 1]]), "vertex 17 is not positive definite"),
        (spoiled(np.eye(2), -np.eye(2)), "vertex 17 is not positive definite"),
        (spoiled(np.eye(2), [[2, 1], [0, 2]]), "vertex 17 is not symmetric"),
        (-1.0, "size is not positive"),
        (1e-200, "too far from 1"),
        (np.ones(24), r"\(25, 2, 2\) of tensors, not \(24,\)"),
        (np.ones(25, complex), "real numbers"),
        (np.array(["fine"] * 25), "sizes or tensors"),
        ({1: 0.1}, "sizes or tensors"),
        ("pressure", "no vertex field 'pressure'"),
        (lambda points: points, r"not \(25, 2\)"),
        (lambda points: 0.9 - points[:, 0], r"at the point \(1.0, 0.0\) is not positive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("verb", [planish.smooth, planish.improve, planish.adapt])
def test_a_bad_metric_is_refused(device, verb, metric, cause):
    with pytest.raises(PlanishError, match=cause):
        verb(box(4, 2), metric, device=device)
