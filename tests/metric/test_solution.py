import numpy as np
import pytest
from field_samples import box, cell_sizes, centres, sizes_of

import planish
from planish.metric import from_field, predicted_cells

both = pytest.mark.parametrize("dimension", [2, 3])


def front(points):
    return np.tanh(25 * (np.linalg.norm(points, axis=1) - 0.6))


def layer(points):
    return np.exp(-25 * points[:, -1]) + 0.2 * np.sin(3 * points[:, 0]) * np.cos(2 * points[:, 1])


def interpolation_error(mesh, field):
    """In L2, from random points in each cell."""
    weights = np.random.default_rng(0).dirichlet(np.ones(mesh.cells.shape[1]), 12)
    corners, values = mesh.points[mesh.cells], field(mesh.points)[mesh.cells]
    squares = np.mean([(field(row @ corners) - values @ row) ** 2 for row in weights], axis=0)
    return np.sqrt(squares @ cell_sizes(mesh))


def adapted(mesh, field, rounds, device="cpu", **options):
    for _ in range(rounds):
        mesh = planish.adapt(
            mesh, from_field(mesh, field(mesh.points), device=device, **options), device=device
        )
    return mesh


@pytest.mark.parametrize(
    ("dimension", "field", "counts"), [(2, front, (2000, 8000, 32000)), (3, layer, (3000, 24000))]
)
def test_the_error_falls_at_the_optimal_rate_and_the_count_is_met(dimension, field, counts, device):
    mesh, made, errors = adapted(box(dimension), field, 1, device, cells=counts[0]), [], []
    for count in counts:
        mesh = adapted(mesh, field, 2, device, cells=count)
        made.append(len(mesh.cells))
        errors.append(interpolation_error(mesh, field))
    assert made == pytest.approx(counts, rel=0.1)
    assert np.polyfit(np.log(made), np.log(errors), 1)[0] < -0.95 * 2 / dimension
    assert errors[-1] < interpolation_error(box(dimension, {2: 126, 3: 16}[dimension]), field) / 5


@both
def test_a_parabola_meets_the_count_within_limits(dimension, device):
    mesh = box(dimension)
    mesh.point_data["u"] = mesh.points[:, 0] ** 2
    tensors = from_field(mesh, "u", cells=4000, min_size=0.002, max_size=0.15, device=device)
    assert np.allclose(sizes_of(tensors)[:, :-1], 0.15) and sizes_of(tensors).min() > 0.002
    assert len(planish.adapt(mesh, tensors, device=device).cells) == pytest.approx(4000, rel=0.1)


@both
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"gradation": 1.1},
        {"gradation": None, "norm": np.inf},
        {"min_size": 0.015, "max_stretch": 2, "norm": 1},
    ],
)
def test_the_prediction_meets_the_count_after_limits_and_gradation(dimension, options, device):
    mesh = box(dimension, {2: 40, 3: 10}[dimension])
    tensors = from_field(mesh, front(mesh.points), cells=5000, device=device, **options)
    sizes = sizes_of(tensors)
    assert predicted_cells(mesh, tensors, device=device) == pytest.approx(5000, rel=0.01)
    assert sizes.min() > 0.999 * options.get("min_size", 0)
    assert (sizes[:, 0] / sizes[:, -1]).max() < 1.001 * options.get("max_stretch", 1000)


@pytest.mark.parametrize("error", [1e-3, 1e-4])
def test_an_error_is_met_as_a_share_of_the_range(error):
    def bowl(points):
        return 50 * np.exp(2 * points[:, 0]) + 100 * points[:, 1] ** 2

    mesh = adapted(box(2), bowl, 2, error=error)
    assert interpolation_error(mesh, bowl) / np.ptp(bowl(mesh.points)) == pytest.approx(error, rel=0.25)


@both
def test_constant_and_linear_fields_give_one_size(dimension, device):
    mesh = box(dimension)
    linear = 5 + mesh.points @ np.arange(1, dimension + 1)
    for values in (0 * linear, 0 * linear + 3, linear, linear.astype(np.float32), centres(mesh)[:, 0]):
        tensors = from_field(mesh, values, device=device)
        assert np.allclose(tensors, tensors[0, 0, 0] * np.eye(dimension))
        assert predicted_cells(mesh, tensors, device=device) == pytest.approx(len(mesh.cells), rel=0.01)
        assert np.ptp(sizes_of(from_field(mesh, values, error=0.01, device=device))) < 1e-12


def test_several_fields_count_alike_whatever_their_units(device):
    mesh = box(2, 40)
    mesh.point_data["across"] = 1e6 * np.tanh(20 * (mesh.points[:, 0] - 0.5))
    along = 1e-6 * np.tanh(20 * (centres(mesh)[:, 1] - 0.5))
    tensors = from_field(mesh, ["across", along], cells=5000, device=device)
    assert 0.5 < tensors[:, 0, 0].mean() / tensors[:, 1, 1].mean() < 2


def test_a_vector_is_resolved_like_its_components(device):
    mesh = box(2, 40)
    flow = np.tanh(20 * (mesh.points - 0.5))
    expected = from_field(mesh, [flow[:, 0], flow[:, 1]], device=device)
    assert np.allclose(from_field(mesh, flow, device=device), expected, rtol=1e-6, atol=1e-3)
    assert np.allclose(from_field(mesh, flow.tolist(), device=device), expected, rtol=1e-6, atol=1e-3)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_no_tolerance_is_absolute(scale):
    mesh = box(2, 30)
    values = front(mesh.points)
    scaled = from_field(planish.Mesh(scale * mesh.points, mesh.cells), values / scale)
    assert np.allclose(sizes_of(scaled) / scale, sizes_of(from_field(mesh, values)), rtol=0.02)


def test_any_number_of_threads_gives_the_same_bits():
    mesh = box(3, 14)
    one, three = (from_field(mesh, front(mesh.points), device="cpu", threads=threads) for threads in (1, 3))
    assert np.array_equal(one, three)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ("mach", {}, "no field 'mach'; the vertex fields are 'u', 'holed', and the cell fields 'rho'"),
        ("holed", {}, "the field 'holed' is not finite at vertex 7"),
        (["u", "rho"], {}, "the field 'rho' is not finite at cell 3"),
        (np.zeros(5), {}, "one row for each of the 289 vertices or of the 512 cells"),
        (np.full(289, "a"), {}, "must hold numbers"),
        ([], {}, "empty"),
        ("u", {"cells": 100, "error": 0.1}, "either cells or error"),
        ("u", {"cells": -1}, "cells must be a number above 0"),
        ("u", {"norm": 0.5}, "norm must be a number of at least 1"),
        ("u", {"cells": 100, "max_size": 0.01}, "max_size=0.01 makes at least 2"),
        ("u", {"cells": 10**6, "min_size": 0.01}, "min_size=0.01 makes at most 2"),
    ],
)
def test_refusals(values, options, message):
    mesh = box(2)
    mesh.point_data = {"u": front(mesh.points), "holed": np.where(np.arange(289) == 7, np.nan, 1)}
    mesh.cell_data = {"rho": np.where(np.arange(512) == 3, np.inf, 1)}
    with pytest.raises(planish.PlanishError, match=message):
        from_field(mesh, values, **options)


def test_solving_and_adapting_beats_uniform_refinement_tenfold():
    pytest.importorskip("skfem")
    import boundary_layer

    results = boundary_layer.main(divisions=128, cells=1500)
    assert results["adapted"][0] < results["uniform"][0] / 10
    assert results["adapted"][1] < results["uniform"][1]


@pytest.mark.parametrize("extent", [(1, 0.001), (1, 1, 0.002)])
def test_a_plate_that_is_thinner_than_its_cells_gets_about_the_count(extent, device):
    flat = box(len(extent))
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(len(extent),) * 2))[0]
    mesh = planish.Mesh(flat.points * extent @ turn, flat.cells)
    tensors = from_field(mesh, np.sin(4 * flat.points[:, 0]), cells=3000, device=device)
    assert len(planish.adapt(mesh, tensors, device=device).cells) == pytest.approx(3000, rel=0.25)
