"""The cells on walls: their heights, the facets at a trailing edge, and the vertices round an aerofoil."""

import numpy as np
import pytest
from field_samples import cracked
from invariants import check
from layer_samples import extruded_ring, extruded_slab, first_cells

import planish
from planish.adaptation.walls import centring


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


def ring_and_metric(pointed, far=10.0):
    """Round a circle, or round the Joukowski aerofoil that it maps to, with sizes that vary unevenly."""
    mesh = extruded_ring(0.05, 1.15, far, around=48)
    if pointed:
        circle = -0.1 + 2.2 * mesh.points @ [1, 1j]
        ratio = ((circle - 1) / (circle + 1)) ** 1.9
        mesh.points = (0.5 * (1 + ratio) / (1 - ratio)).view(float).reshape(-1, 2)
    x, y = mesh.points.T
    sizes = (0.05 + 0.1 * np.hypot(x, y)) * (1 + 0.3 * np.sin(9 * np.arctan2(y, x)))
    return mesh, np.diag([1.0, 1.2]) / sizes[:, None, None] ** 2


def offsets(mesh):
    """Of the inner vertices from the centres of their neighbours, in the metric."""
    ways = np.zeros_like(mesh.points)
    np.add.at(ways, mesh.cells, mesh.points[mesh.cells].mean(axis=1, keepdims=True) - mesh.points[mesh.cells])
    counts = np.bincount(mesh.cells.ravel())
    ways *= 1.5 / counts[:, None]
    sides = np.sort(np.stack([mesh.cells, np.roll(mesh.cells, 1, axis=1)], axis=2).reshape(-1, 2), axis=1)
    inner = np.bincount(np.unique(sides, axis=0).ravel()) == counts
    return np.sqrt(np.einsum("ni,nij,nj->n", ways, mesh.summary.metric, ways))[inner]


def with_and_without_centring(mesh, metric, device, monkeypatch):
    out = planish.adapt(mesh, metric, device=device)
    monkeypatch.setattr(centring, "SWEEPS", 0)
    return out, planish.adapt(mesh, metric, device=device)


def test_the_vertices_round_an_aerofoil_are_amid_their_neighbours(device, monkeypatch):
    mesh, metric = ring_and_metric(pointed=True)
    out, plain = with_and_without_centring(mesh, metric, device, monkeypatch)
    check(mesh, out, tolerance=0.1)
    assert np.median(offsets(out)) < np.median(offsets(plain)) / 3
    assert out.summary.worst.quality >= min(0.599, plain.summary.worst.quality)
    after, before = (planish.quality(each, each.summary.metric) for each in (out, plain))
    assert after.min > before.min - 1e-3 and after.unit > before.unit - 1e-3


@pytest.mark.parametrize("shape", [(False,), (True, 2.0)], ids=["no trailing edge", "no far field"])
def test_other_meshes_are_not_centred(shape, device, monkeypatch):
    mesh, metric = ring_and_metric(*shape)
    out, plain = with_and_without_centring(mesh, metric, device, monkeypatch)
    assert np.array_equal(out.points, plain.points)


def test_the_thin_cells_of_a_wake_are_not_drawn_apart(device, monkeypatch):
    mesh, metric = ring_and_metric(pointed=True)
    x, y = mesh.points.T
    metric[(x > 2) & (abs(y) < 0.2 * x), 1, 1] *= 100
    out, plain = with_and_without_centring(mesh, metric, device, monkeypatch)
    values = np.linalg.eigvalsh(plain.summary.metric)
    thin, moved = values[:, 1] > 17 * values[:, 0], (out.points != plain.points).any(axis=1)
    assert thin.sum() > 100 and not moved[thin].any() and moved[~thin].mean() > 0.5
