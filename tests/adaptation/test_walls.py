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
    assert np.percentile(heights, [25, 50, 95]) == pytest.approx([1] * 3, abs=0.06)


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
    sizes = 0.03 * (1 + skew * np.sign(mesh.point_data["opening"]))
    out = planish.adapt(mesh, np.diag([1.0, 1.2]) / sizes[:, None, None] ** 2, device=device)
    lips = np.sort(out.points[(out.points[:, 1] == 0.5) & (out.points[:, 0] < 0.5), 0])
    assert 0.5 - lips[-1] == pytest.approx(0.5 - lips[-2], rel=2e-3)
