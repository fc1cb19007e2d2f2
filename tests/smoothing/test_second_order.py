import itertools
from dataclasses import replace

import numpy as np
import pytest
from curved_solids import offsets
from invariants import check, signed_sizes
from shapes import boundary_facets, box, shaken, turned, with_halves

import planish
from planish import Mesh, PlanishError, Smoother
from planish.errors import TangleError
from planish.mesh.blocks import MID_EDGES


def raised(mesh):
    return mesh.with_order(2)


def least_jacobians(mesh, steps=8):
    """Sampled from the Lagrange shape functions, over the Jacobian of the straight cell."""
    corners, mids = mesh.points[mesh.cells], mesh.points[mesh.mid_nodes]
    size, least = mesh.cells.shape[1], np.inf
    for counts in itertools.combinations_with_replacement(range(size), steps):
        weights = np.bincount(counts, minlength=size) / steps
        slopes = corners * (4 * weights - 1)[:, None]
        for edge, (a, b) in enumerate(MID_EDGES[: mids.shape[1]]):
            slopes[:, a] += 4 * weights[b] * mids[:, edge]
            slopes[:, b] += 4 * weights[a] * mids[:, edge]
        straight = np.linalg.det(corners[:, 1:] - corners[:, :1])
        least = np.minimum(least, np.linalg.det(slopes[:, 1:] - slopes[:, :1]) / straight)
    return least


def bowed(mesh, depth):
    """Push the mid-side nodes of the side y = 0 into their cells."""
    points = mesh.points.copy()
    nodes = np.unique(mesh.mid_nodes)
    points[nodes[(points[nodes, 1] == 0) & (points[nodes, 0] % 1 > 0)], 1] += depth
    return replace(mesh, points=points)


@pytest.mark.parametrize("method", ["newton", "smart-laplacian"])
def test_straight_cells_stay_straight_and_gain_what_first_order_ones_do(dimension, method, device):
    plain = turned(shaken(with_halves(box(6, dimension)), 0.08), slice(None, None, 3))
    mesh = raised(plain)
    result = planish.smooth(mesh, method=method, device=device)
    check(mesh, result)
    assert np.abs(offsets(result)).max() < 1e-15
    assert planish.quality(result).mean == pytest.approx(
        planish.quality(planish.smooth(plain, method=method, device=device)).mean, abs=0.002
    )
    assert planish.quality(result).mean > planish.quality(mesh).mean


def test_curved_walls_stay_and_moves_that_would_fold_cells_are_cut_short(dimension, device):
    plain = box(4, dimension)
    plain.points[plain.points[:, 1] == 0.25, 1] = 0.45
    mesh = bowed(raised(plain), 0.1 if dimension == 2 else 0.08)
    assert least_jacobians(mesh).min() > 0
    result = planish.smooth(mesh, device=device)
    bottom = mesh.points[:, 1] < 0.11
    assert np.array_equal(result.points[bottom], mesh.points[bottom])
    np.testing.assert_allclose(offsets(result), offsets(mesh), atol=1e-15)
    assert least_jacobians(result).min() > 0
    assert planish.quality(result).mean > planish.quality(mesh).mean + 0.02

    careless = raised(planish.smooth(replace(plain, pinned=np.flatnonzero(plain.points[:, 1] == 0))))
    careless.points[mesh.mid_nodes] += offsets(mesh)
    assert least_jacobians(careless).min() < 0


@pytest.mark.parametrize("seed", range(3))
def test_no_jacobian_turns_negative_where_every_edge_is_bent(dimension, seed, device):
    mesh = raised(box(5, dimension, 0.3, seed))
    noise = np.zeros_like(mesh.points)
    noise[mesh.mid_nodes] = np.random.default_rng(seed).uniform(-0.04, 0.04, offsets(mesh).shape)
    while (folded := least_jacobians(bent := replace(mesh, points=mesh.points + noise)) < 0.05).any():
        noise[mesh.mid_nodes[folded]] *= 0.7
    result = planish.smooth(bent, device=device)
    assert least_jacobians(result).min() > 0
    assert planish.quality(result).min >= planish.quality(bent).min
    assert planish.quality(result).mean > planish.quality(bent).mean


def test_quadratic_fields_are_exact_and_linear_ones_in_curved_cells_too(dimension, device):
    straight = raised(shaken(with_halves(box(6, dimension)), 0.06))
    cases = (straight, lambda p: p * p[:, ::-1] - p), (bowed(straight, 0.01), lambda p: 3 * p[:, 1] - p[:, 0])
    for mesh, field in cases:
        mesh.point_data = {"u": field(mesh.points), "id": np.arange(len(mesh.points))}
        result = planish.smooth(mesh, device=device)
        np.testing.assert_allclose(result.point_data["u"], field(result.points), atol=1e-12)
        assert np.array_equal(result.point_data["id"], mesh.point_data["id"])


def test_the_metric_is_read_at_moved_mid_side_nodes(device):
    mesh = raised(box(6, 2, 0.3))
    mesh.point_data["h"] = 0.1 * np.exp(mesh.points[:, 0])
    result = planish.smooth(mesh, "h", device=device)
    np.testing.assert_allclose(result.point_data["h"], 0.1 * np.exp(result.points[:, 0]))


def test_a_frozen_mid_side_node_stays(device):
    mesh = raised(box(4, 2, 0.3))
    frozen = np.arange(len(mesh.points)) == mesh.mid_nodes[13, 0]
    assert not np.array_equal(planish.smooth(mesh).points[frozen], mesh.points[frozen])
    assert np.array_equal(
        planish.smooth(mesh, frozen=frozen, device=device).points[frozen], mesh.points[frozen]
    )


def test_a_tangle_of_straight_cells_is_undone(device):
    plain = box(6, 2)
    plain.points[24] += 0.3
    mesh = raised(plain)
    assert signed_sizes(mesh.points, mesh.cells).min() < 0
    result = planish.smooth(mesh, device=device)
    check(mesh, result)
    assert np.abs(offsets(result)).max() < 1e-15


def test_a_smoother_keeps_the_nodes_in_step_at_every_call(device):
    mesh = raised(box(5, 2, 0.3))
    with Smoother(mesh, in_place=True, device=device) as smoother:
        for step in (lambda: smoother.run_colour(0), lambda: smoother.run(2)):
            mesh.points[:, 0] *= 1.1
            before = mesh.points.copy()
            step()
            assert np.array_equal(smoother.moved, (mesh.points != before).any(axis=1))
            assert smoother.moved[mesh.mid_nodes].any() and np.abs(offsets(mesh)).max() < 1e-15


def test_a_quarter_point_cell_is_kept_and_a_folded_one_is_named(device):
    mesh = raised(Mesh([[0, 0], [1, 0], [0, 1]], [[0, 1, 2]]))
    mesh.points[mesh.mid_nodes[0, [0, 2]]] /= 2
    assert np.array_equal(planish.smooth(mesh, device=device).points, mesh.points)
    mesh.points[mesh.mid_nodes[0, 0]] /= 2
    mesh.points[mesh.mid_nodes[0, 2]] *= 2
    with pytest.raises(TangleError, match="Jacobian is negative in the second-order cell 0 at"):
        planish.smooth(mesh, device=device)


@pytest.mark.parametrize(("node", "message"), [(99, "they run from 0 to 8"), (0, "node 0 is the middle")])
def test_impossible_node_numbers_are_refused(node, message):
    mesh = raised(box(1, 2))
    mesh.mid_nodes[1, 1] = node
    with pytest.raises(PlanishError, match=message):
        planish.smooth(mesh)


def test_a_surface_is_smoothed_only_where_it_is_flat(device):
    plain = box(8, 2, 0.3)
    mesh = raised(Mesh(np.pad(plain.points, ((0, 0), (0, 1))), plain.cells))
    mesh.points[:, 2] = np.maximum(mesh.points[:, 0] - 0.7, 0) ** 2
    mesh.point_data["u"] = mesh.points[:, 0] * mesh.points[:, 1]
    result = planish.smooth(mesh, device=device)
    moved = (result.points != mesh.points).any(axis=1)
    assert moved.any() and np.abs(result.points[moved, 2]).max() < 1e-15
    np.testing.assert_allclose(offsets(result), offsets(mesh), atol=1e-15)
    np.testing.assert_allclose(result.point_data["u"], result.points[:, 0] * result.points[:, 1], atol=1e-12)


def test_a_real_sphere_keeps_its_surface(real_meshes, device):
    mesh = planish.read(real_meshes / "sphere_tet10_41.msh")
    result = planish.smooth(mesh, device=device)
    wall = np.union1d(boundary_facets(mesh), mesh.facet_mid_nodes)
    assert np.array_equal(result.points[wall], mesh.points[wall])
    np.testing.assert_allclose(offsets(result), offsets(mesh), atol=1e-15)
    assert least_jacobians(result).min() > 0
    assert planish.quality(result).mean > planish.quality(mesh).mean
