import numpy as np
import pytest
from field_samples import box, centres, layered
from workloads import grid

import planish
from planish.metric import hessian

both = pytest.mark.parametrize("dimension", [2, 3])


def quadratic(dimension):
    half = np.random.default_rng(1).normal(size=(dimension, dimension))
    return half + half.T, lambda p: np.einsum("ni,ij,nj->n", p, half, p) + 3 * p[:, 0] - 1


@both
@pytest.mark.parametrize("divisions", [2, 7])
def test_a_quadratic_is_exact_everywhere(dimension, divisions, device):
    mesh, (exact, field) = box(dimension, divisions), quadratic(dimension)
    assert np.abs(hessian(mesh, field(mesh.points), device=device) - exact).max() < 1e-8


@both
def test_a_quadratic_on_cells_is_exact(dimension, device):
    mesh, (exact, field) = box(dimension), quadratic(dimension)
    assert np.abs(hessian(mesh, field(centres(mesh)), device=device) - exact).max() < 1e-7


@both
def test_stretched_and_turned_cells_cost_no_accuracy(dimension, device):
    flat = layered(dimension, 1e4, 1.5, jitter=0.2)[0]
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(dimension, dimension)))[0]
    found = hessian(planish.Mesh(flat.points @ turn, flat.cells), flat.points[:, -1] ** 2, device=device)
    assert np.abs(found - 2 * np.outer(turn[-1], turn[-1])).max() < 1e-4


@both
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rounding_is_not_curvature(dimension, dtype, device):
    mesh = box(dimension)
    assert not hessian(mesh, (7 + mesh.points.sum(axis=1)).astype(dtype), device=device).any()


def test_single_precision_keeps_a_small_wave_on_a_large_mean():
    mesh = box(2, 32)
    found = hessian(mesh, (101325 + 200 * mesh.points[:, 0] ** 2).astype(np.float32))
    assert np.median(found[:, 0, 0]) == pytest.approx(400, rel=0.02)


def test_the_error_falls_with_the_cell_size():
    def error(divisions):
        mesh = box(2, divisions)
        wave = np.sin(3 * mesh.points[:, 0] + mesh.points[:, 1])
        return np.sqrt(np.mean((hessian(mesh, wave)[:, 0, 0] + 9 * wave) ** 2))

    assert error(64) < error(16) / 3.5


def test_each_component_has_its_own(device):
    mesh = box(2)
    mesh.point_data["flow"] = (mesh.points**2 * [1, 3])[:, :, None]
    found = hessian(mesh, "flow", device=device)
    assert found.shape == (len(mesh.points), 2, 1, 2, 2)
    assert np.allclose(found[:, :, 0], [np.diag([2, 0]), np.diag([0, 6])], atol=1e-8)


def test_a_plate_of_one_layer_and_a_vertex_without_cells():
    points, cells = grid(6, 3)
    plate = planish.Mesh(points, cells[points[cells][:, :, 2].max(axis=1) < 0.2])
    found, used = hessian(plate, points[:, 0] ** 2), points[:, 2] < 0.2
    assert np.allclose(found[used], np.diag([2, 0, 0]), atol=1e-8)
    assert not found[~used].any()


def test_a_vertex_with_thousands_of_cells():
    count = 3000
    angle, rim = np.linspace(0, 2 * np.pi, count, endpoint=False), 1 + np.arange(count)
    circle, onward = np.c_[np.cos(angle), np.sin(angle)], np.roll(rim, -1)
    cells = np.r_[np.c_[0 * rim, rim, onward], np.c_[rim, rim + count, onward]]
    cells = np.r_[cells, np.c_[onward, rim + count, onward + count]]
    mesh, (exact, field) = planish.Mesh(np.r_[[[0, 0]], circle, 1.01 * circle], cells), quadratic(2)
    assert np.abs(hessian(mesh, field(mesh.points)) - exact).max() < 1e-4
