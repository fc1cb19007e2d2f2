"""The qualities that PRAgMaTIc's own tests demand of its smoothers."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from invariants import check
from scores import lipnikov, shock_metric, wall_sizes
from shapes import box
from workloads import determinants

import planish

# The mean and the least Lipnikov quality after two sweeps.
DEMANDS = {
    "laplacian": (0.4, 0.0),
    "smart-laplacian": (0.7, 0.1),
    "smart-laplacian-search": (0.7, 0.2),
    "linf": (0.7, 0.3),
}


@cache
def roughly_adapted():
    """Adapted to a shock, and then shaken until it meets only the first demand."""
    grid = box(100, 2, 0.2)
    mesh = planish.adapt(grid, shock_metric(grid, 0.002, 1), device="cpu")
    tensors = mesh.summary.metric
    noise = np.random.default_rng(0).uniform(-0.3, 0.3, mesh.points.shape)
    shift = np.linalg.solve(np.linalg.cholesky(tensors).mT, noise[..., None])[..., 0]
    shift[np.isin(mesh.points, [0, 1]).any(axis=1)] = 0
    while True:
        rough = replace(mesh, points=mesh.points + shift)
        inverted = determinants(rough.points, rough.cells) * determinants(mesh.points, mesh.cells) <= 0
        if not (crushed := inverted | (lipnikov(rough, tensors) < 0.08)).any():
            break
        shift[np.unique(mesh.cells[crushed])] *= 0.8
    assert lipnikov(rough, tensors).min() < 0.1
    return rough, tensors


def check_demand(mesh, metric, method, device):
    check(mesh, result := planish.smooth(mesh, metric, method, sweeps=2, device=device))
    reached = lipnikov(result, result.summary.metric)
    assert reached.mean() > DEMANDS[method][0] and reached.min() > DEMANDS[method][1]


@pytest.mark.parametrize("method", DEMANDS)
def test_two_sweeps_on_a_shock(device, method):
    check_demand(*roughly_adapted(), method, device)


@pytest.mark.parametrize("method", DEMANDS)
def test_two_sweeps_on_pragmatics_own_mesh(real_meshes, device, method):
    check_demand(planish.read(real_meshes / "smooth_2d.vtu"), "Metric", method, device)


@pytest.mark.parametrize(
    "divisions, dimension, sweeps, least", [(50, 2, (100, 2000, 4000), 0.01), (10, 3, (100, 200, 400), 0)]
)
def test_long_runs_towards_the_walls(device, divisions, dimension, sweeps, least):
    mesh = box(divisions, dimension)
    with planish.Smoother(mesh, wall_sizes(mesh.points), device=device) as smoother:
        for method, count in zip(("laplacian", "smart-laplacian", "linf"), sweeps, strict=True):
            smoother.method = method
            smoother.run(count)
            check(mesh, result := smoother.result())
            assert lipnikov(result, smoother.metric).min() > (0 if method == "laplacian" else least)
