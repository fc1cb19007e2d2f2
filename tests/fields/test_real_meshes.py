import numpy as np
import pytest
from field_samples import cell_sizes, centres

import planish


@pytest.mark.parametrize(
    ("name", "field", "cells"), [("naca_multisols.mesh", 0, 20_000), ("coarse_slab.vtu", "Vm", 15_000)]
)
def test_a_solution_steers_its_own_mesh_and_comes_along(real_meshes, name, field, cells, device):
    mesh = planish.read(real_meshes / name)
    fields = dict(mesh.point_data)
    assert len(fields) >= 9
    mesh.point_data["position"], mesh.cell_data["x"] = mesh.points, centres(mesh)[:, 0]
    field = field if isinstance(field, str) else list(fields)[field]
    result = planish.adapt(
        mesh, planish.metric.from_field(mesh, field, cells=cells, device=device), device=device
    )
    assert len(result.cells) == pytest.approx(cells, rel=0.1)
    for key, old in fields.items():
        new = result.point_data[key]
        assert new.dtype == old.dtype and new.shape == (len(result.points), *old.shape[1:])
        assert (new >= old.min(axis=0)).all() and (new <= old.max(axis=0)).all()
    assert np.abs(result.point_data["position"] - result.points).max() < 0.01 * np.ptp(
        mesh.points
    )  # curved walls move
    before, after = (cell_sizes(m) @ m.cell_data["x"] for m in (mesh, result))
    assert abs(after - before) < 1e-9 * cell_sizes(mesh) @ np.abs(mesh.cell_data["x"]) or result.summary.notes
