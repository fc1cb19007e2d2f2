from dataclasses import replace

import numpy as np
import pytest
from invariants import check, check_identical
from scores import lipnikov, qualities
from shapes import assorted, box, centres, ell, fan, on_boundary, shaken, slanted, wavy_metric, with_sides

import planish
from planish import Mesh, PlanishError
from planish.smoothing.methods import METHODS


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("stretching", [None, 3.0], ids=["plain", "metric"])
def test_random_meshes_stay_valid_and_get_better(device, dimension, method, stretching):
    measure = qualities if method == "newton" else lipnikov
    for seed in range(4 if dimension == 2 else 2):
        mesh = assorted(dimension, seed)
        metric = stretching and wavy_metric(dimension, 0.1 if dimension == 2 else 0.15, stretching, seed)
        metric = metric(mesh.points) if metric and seed % 2 else metric
        result = planish.smooth(mesh, metric, method, device=device)
        check(mesh, result)
        assert result.cells is mesh.cells and result.facet_tags is mesh.facet_tags
        assert (result.points != mesh.points).any(axis=1)[on_boundary(mesh)].mean() > 0.3
        before, after = measure(mesh, metric), measure(result, result.summary.metric)
        assert after.mean() > before.mean()
        assert method == "laplacian" or (after.min() > before.min() and after.mean() > before.mean() + 0.01)


@pytest.mark.parametrize("method", METHODS[:1] + METHODS[2:])
def test_the_worst_cell_of_a_good_mesh_gets_no_worse(device, dimension, method):
    measure = qualities if method == "newton" else lipnikov
    metric = wavy_metric(dimension, 0.05 if dimension == 2 else 0.2)
    mesh = planish.adapt(box(3, dimension), metric, device=device)
    for given in (metric, None):
        result = planish.smooth(mesh, given or "isotropic", method, device=device)
        assert measure(result, given).min() >= measure(mesh, given).min() - 1e-12


def test_laplacian_goes_to_the_centre_of_the_neighbours(device):
    ring = np.array([[0, 0], [2, 0], [3, 2], [1, 4], [-1, 1.0]])
    mesh = Mesh(np.vstack([ring, [0.5, 0.5]]), [[k, (k + 1) % 5, 5] for k in range(5)])
    result = planish.smooth(mesh, method="laplacian", sweeps=1, boundary="fixed", device=device)
    assert result.points[5] == pytest.approx(ring.mean(axis=0))
    metric = wavy_metric(2, 1.0)(mesh.points)
    result = planish.smooth(mesh, metric, "laplacian", sweeps=1, boundary="fixed", device=device)
    weights = metric[:5] + metric[5]
    assert result.points[5] == pytest.approx(
        np.linalg.solve(weights.sum(0), np.einsum("nij,nj->i", weights, ring))
    )


@pytest.mark.parametrize("method", METHODS)
def test_an_l_shape_keeps_its_corners_and_its_size(device, dimension, method):
    mesh = slanted(shaken(ell(8, dimension), 0.05))
    check(mesh, planish.smooth(mesh, method=method, sweeps=100, device=device))


@pytest.mark.parametrize("method", METHODS)
def test_units_and_axes_do_not_matter(device, dimension, method):
    mesh = assorted(dimension)
    expected = qualities(planish.smooth(mesh, method=method, device=device))
    for scale in (1e-9, 1e9):
        moved = slanted(replace(mesh, points=scale * mesh.points), 5)
        reached = qualities(planish.smooth(moved, method=method, device=device))
        assert reached.mean() == pytest.approx(expected.mean(), abs=0.002)


def test_jitter_is_taken_out(device, dimension):
    mesh = box(16, dimension, 0.2)
    assert qualities(planish.smooth(mesh, sweeps=10, device=device)).min() > 0.7


def test_what_is_frozen_or_fixed_keeps_its_bits(device, dimension):
    mesh = assorted(dimension)
    every_third, near = np.arange(len(mesh.points)) % 3 == 0, np.linalg.norm(centres(mesh), axis=1) < 0.5
    for options, held in [
        ({"boundary": "fixed"}, mesh.facets),
        (
            {"frozen": [1, 20]},
            np.r_[mesh.facets[mesh.facet_tags == 1].ravel(), mesh.cells[mesh.tags == 20].ravel()],
        ),
        ({"frozen": every_third}, every_third),
        ({"frozen": near}, mesh.cells[near]),
    ]:
        check(mesh, result := planish.smooth(mesh, device=device, **options))
        assert np.array_equal(result.points[held], mesh.points[held])
        assert qualities(result).mean() > qualities(mesh).mean()
    check_identical(planish.smooth(mesh, frozen=np.ones(len(mesh.points), bool), device=device), mesh)


def test_a_linear_field_stays_exact_and_labels_stay_with_their_vertices(device, dimension):
    mesh = assorted(dimension)
    mesh.point_data = {"linear": 3 * mesh.points + 1, "label": np.arange(len(mesh.points))}
    result = planish.smooth(mesh, device=device)
    assert result.point_data["linear"] == pytest.approx(3 * result.points + 1, abs=1e-10)
    assert np.array_equal(result.point_data["label"], mesh.point_data["label"])


@pytest.mark.parametrize("method", ["newton", "linf"])
def test_a_vertex_with_thousands_of_cells(device, dimension, method):
    mesh = fan(4000 if dimension == 2 else 1000, dimension)
    check(mesh, result := planish.smooth(mesh, method=method, sweeps=3, device=device))
    assert np.abs(result.points[0, :2] - 0.5).max() < 0.02


def test_the_summary_and_the_progress(device):
    mesh, calls = with_sides(box(8, 2, 0.3)), []
    short = planish.smooth(mesh, sweeps=2, device=device, progress=lambda *call: calls.append(call)).summary
    assert (short.sweeps, short.converged, short.method, short.metric) == (2, False, "newton", None)
    assert short.device.startswith(device) and ("smooth", 2, 2) in calls
    assert list(short.seconds) == list(dict.fromkeys(call[0] for call in calls))
    full = planish.smooth(mesh, sweeps=1000, device=device).summary
    assert full.converged and 2 < full.sweeps < 1000
    check_identical(planish.smooth(mesh, sweeps=0, device=device), mesh)


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"method": "Laplacian"}, "one of newton, laplacian, smart-laplacian, smart-laplacian-search, linf"),
        ({"sweeps": -1}, "sweeps must be"),
        ({"sweeps": 2.5}, "sweeps must be"),
    ],
)
def test_a_bad_option_is_refused(options, cause):
    with pytest.raises(PlanishError, match=cause):
        planish.smooth(box(2, 2), **options)


def large(dimension):
    """Each colour has enough vertices to wake the helper threads."""
    return box(120 if dimension == 2 else 27, dimension, 0.4)


@pytest.mark.parametrize("method, stretching", [("newton", None), ("newton", 3.0), ("linf", 3.0)])
def test_runs_and_thread_counts_give_the_same_bits(device, dimension, method, stretching):
    mesh = large(dimension)
    metric = stretching and wavy_metric(dimension, 0.01 if dimension == 2 else 0.04)(mesh.points)
    first, second = (
        planish.smooth(mesh, metric, method, 3, device=device, threads=count) for count in (1, 4)
    )
    check_identical(first, second)


@pytest.mark.gpu
@pytest.mark.parametrize("method", METHODS)
def test_the_gpu_agrees_with_the_cpu(dimension, method):
    mesh = large(dimension)
    for metric in (None, wavy_metric(dimension, 0.01 if dimension == 2 else 0.04)(mesh.points)):
        results = [planish.smooth(mesh, metric, method, device=device) for device in ("cpu", "cuda")]
        on_cpu, on_gpu = (qualities(result, result.summary.metric) for result in results)
        assert on_gpu.mean() == pytest.approx(on_cpu.mean(), abs=1e-3)
        assert on_gpu.min() == pytest.approx(on_cpu.min(), abs=0.03)
