"""The cells on walls: their heights, and the facets at a trailing edge."""

import numpy as np
import pytest
from field_samples import cracked
from invariants import check
from layer_samples import extruded_ring, extruded_slab, first_cells

import planish


def test_the_first_cells_on_a_curved_wall_have_one_height(device):
    mesh = extruded_ring(0.03)
    out = planish.adapt(mesh, first_layer={1: 1e-3}, device=device)
    heights = first_cells(out, out.facets[out.facet_tags == 1]) / 1e-3
    assert np.percentile(heights, [50, 95]) == pytest.approx([1] * 2, abs=0.06)
    assert np.percentile(heights, 25) > 0.9  # of the cells under one vertex, only the highest is level


def test_those_of_a_metric_have_too(dimension, device):
    def layer(points):
        sizes = np.full(points.shape, 0.2)
        sizes[:, -1] = 1e-3 + 0.3 * points[:, -1]
        return np.eye(dimension) / sizes[:, None] ** 2

    mesh = extruded_slab(dimension, 2e-3, rows=8)
    out = planish.adapt(mesh, layer(mesh.points), device=device)
    check(mesh, out)
    heights = first_cells(out, np.flatnonzero(out.points[:, -1] == 0))
    assert np.percentile(heights, [25, 95]) == pytest.approx([np.median(heights)] * 2, rel=0.04)


@pytest.mark.parametrize("skew", [-0.3, 0.2, 0.4])
def test_the_facets_at_a_knife_edge_have_one_length(skew, device):
    mesh = cracked(2)
    on_lips, opening = mesh.points[:, 1] == 0.5, mesh.point_data["opening"]
    mesh.points[:, 1] += 0.1 * opening * on_lips
    sizes = 0.03 * (1 + skew * np.sign(opening)) * (1 + skew * mesh.points[:, 0])
    out = planish.adapt(mesh, np.diag([1.0, 1.2]) / sizes[:, None, None] ** 2, device=device)
    x, y = (out.points - 0.5).T
    upper, lower = (x[(x < 0) & np.isclose(y, side * x, rtol=1e-9, atol=0)].max() for side in (-0.1, 0.1))
    assert upper == pytest.approx(lower, rel=2e-3)


@pytest.mark.parametrize(("wedge", "skew"), [(0.1, -0.3), (0.1, 0.4), (0.02, 0.2), (0.3, 0.3)])
def test_the_fan_at_a_knife_edge_is_its_own_mirror_image(wedge, skew, device):
    mesh, turn = cracked(2), np.array([[0.8, 0.6], [-0.6, 0.8]])
    on_lips, opening = mesh.points[:, 1] == 0.5, mesh.point_data["opening"]
    sizes = 0.03 * (1 + skew * np.sign(opening)) * (1 + skew * mesh.points[:, 0])
    mesh.points[:, 1] += wedge * opening * on_lips
    mesh.points = (mesh.points - 0.5) @ turn
    out = planish.adapt(mesh, np.diag([1.0, 1.2]) / sizes[:, None, None] ** 2, device=device)
    tip = np.linalg.norm(out.points, axis=1).argmin()
    spokes = out.points[np.setdiff1d(out.cells[(out.cells == tip).any(axis=1)], tip)] @ turn.T
    gaps = np.linalg.norm(spokes[:, None] - spokes * [1, -1], axis=2).min(axis=1)
    assert len(spokes) > 4 and (gaps < 2e-3 * np.linalg.norm(spokes, axis=1)).all()
