"""Fields and metrics on triangles in space."""

import numpy as np
import pytest
from field_samples import box, centres, sizes_of

import planish
from planish import metric
from planish.metric.prediction import MEAN_CELL

TILT = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]


def tilted(points):
    return points @ TILT[:2]


def rolled(points):
    """Three quarters of a cylinder, whose sides face each other."""
    angle = 1.5 * np.pi * points[:, 0]
    return np.c_[np.cos(angle), np.sin(angle), 5 * points[:, 1]]


def lifted(lift, divisions=24, seed=0):
    flat = box(2, divisions, seed)
    mesh = planish.Mesh(lift(flat.points), flat.cells, point_data={"uv": flat.points})
    mesh.cell_data["uv"] = centres(flat)
    return mesh


def integral(mesh):
    a, b, c = mesh.points[mesh.cells].transpose(1, 0, 2)
    return np.linalg.norm(np.cross(b - a, c - a), axis=1) @ mesh.cell_data["uv"]


VERBS = {
    "smooth": lambda mesh, lift, device: planish.smooth(mesh, device=device),
    "refine": lambda mesh, lift, device: planish.adapt(mesh, np.ptp(mesh.points) / 40, device=device),
    "coarsen": lambda mesh, lift, device: planish.adapt(mesh, 10.0, device=device),
    "transfer": lambda mesh, lift, device: planish.transfer(mesh, lifted(lift, 17, 1), device=device),
}


@pytest.mark.parametrize(("lift", "tolerance"), [(tilted, 1e-12), (rolled, 0.03)])
@pytest.mark.parametrize("verb", VERBS.values(), ids=VERBS)
def test_fields_are_carried(lift, tolerance, verb, device):
    mesh = lifted(lift)
    result = verb(mesh, lift, device)
    assert np.abs(lift(result.point_data["uv"]) - result.points).max() < tolerance
    assert np.abs(result.cell_data["uv"] - result.point_data["uv"][result.cells].mean(axis=1)).max() < 0.04
    assert integral(result) == pytest.approx(integral(mesh), rel=tolerance)
    assert any("'uv' changed" in note for note in result.summary.notes) == (lift is rolled)


def test_the_prediction_counts_only_the_tangent_plane(device):
    found = metric.predicted_cells(lifted(tilted), TILT.T @ np.diag([1e2, 1e4, 1e8]) @ TILT, device=device)
    assert found == pytest.approx(1e3 / MEAN_CELL[3], rel=1e-6)


def test_gradation_follows_the_surface_and_does_not_jump_the_gap(device):
    mesh = lifted(rolled)
    u = mesh.point_data["uv"][:, 0]
    found = metric.grade(mesh, np.where(u == 0, 0.01, 10.0), 1.3, device=device)
    assert np.allclose(sizes_of(found), (0.01 + np.log(1.3) * 1.5 * np.pi * u)[:, None], rtol=0.2)


def test_the_implied_metric_gives_the_cell_count(device):
    mesh = lifted(rolled)
    found = metric.predicted_cells(mesh, metric.implied(mesh, device=device), device=device)
    assert found == pytest.approx(len(mesh.cells), rel=0.15)


def test_hessians_are_refused():
    with pytest.raises(planish.PlanishError, match="on a surface in 3D"):
        metric.from_field(lifted(rolled), "uv")
