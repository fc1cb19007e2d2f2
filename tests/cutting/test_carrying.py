from dataclasses import replace

import numpy as np
import pytest
from invariants import measures
from shapes import box

import planish


def test_a_carried_level_set_keeps_its_body(device):
    """The circle shrinks and grows back at a constant speed, twice over."""
    mesh = planish.adapt(box(2, 2), 0.04, device=device)
    mesh.point_data = {"phi": np.linalg.norm(mesh.points - 0.5, axis=1) - 0.3}
    start = mesh = planish.cut(mesh, "phi", size=0.04, device=device)
    for step in 0.008 * np.repeat([1, -1, 1, -1], 8):
        mesh.point_data["phi"] = mesh.point_data["phi"] + step
        mesh = planish.cut(mesh, "phi", size=0.04, device=device)
    before, after = (measures(each.points, each.cells[each.tags == 3]).sum() for each in (start, mesh))
    assert after == pytest.approx(before, rel=1e-3)
    assert len(mesh.cells) == pytest.approx(len(start.cells), rel=0.05) and list(mesh.point_data) == ["phi"]


def test_a_linear_level_set_stays_exact(dimension, device):
    mesh = box(6, dimension, jitter=0.2)
    mesh = replace(mesh, points=np.vstack([mesh.points, np.full(dimension, 2.0)]))
    mesh.point_data = {"phi": mesh.points.sum(axis=1)}
    out = planish.cut(mesh, "phi", 0.9, device=device)
    np.testing.assert_allclose(out.point_data["phi"], out.points.sum(axis=1), atol=1e-13)


def test_a_density_keeps_its_bounds_and_its_sides(dimension, device):
    mesh = box(8, dimension)
    mesh.point_data = {"rho": (np.linalg.norm(mesh.points - 0.5, axis=1) > 0.3).astype(np.float32)}
    out = planish.cut(mesh, "rho", 0.5, device=device)
    rho = out.point_data["rho"]
    assert (rho.dtype, rho.min(), rho.max()) == (np.float32, 0, 1)
    assert rho[out.cells[out.tags == 3]].max() <= 0.5 <= rho[out.cells[out.tags == 2]].min()
