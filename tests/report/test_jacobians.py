from dataclasses import replace

import numpy as np
import pytest
from curved_solids import gmsh_jacobians, round_ball
from invariants import signed_sizes
from shapes import box, rotation, turned

import planish
from planish.report.page import page


def bent(dimension):
    mesh = box(3, dimension, 0.2).with_order(2)
    nodes = np.unique(mesh.mid_nodes)
    mesh.points[nodes] += np.random.default_rng(0).uniform(-0.06, 0.06, (len(nodes), dimension))
    return mesh


def test_the_scaled_jacobian_is_the_least_that_gmsh_finds_anywhere_in_the_cell(dimension, device):
    mesh = bent(dimension)
    straight = signed_sizes(mesh.points, mesh.cells) * (2, 6)[dimension - 2]
    expected = gmsh_jacobians(mesh, "minDetJac") / straight
    measured = planish.quality(mesh, device=device)
    np.testing.assert_allclose(measured.scaled_jacobian, expected, atol=0.004)
    assert 0 < measured.inverted == np.count_nonzero(expected < 0) < len(mesh.cells)
    assert np.array_equal(measured.values < 0, expected < 0) and measured.min < 0
    assert measured.worst(1, "scaled_jacobian")[0].cell == expected.argmin()


def test_sizes_are_those_of_the_curved_cells(dimension, device):
    mesh = box(2, dimension).with_order(2)
    x, y = mesh.points[:, :2].T
    mesh.points[:, 1] += (y == 1) * x**2  # a parabola, under which there is 1/3
    assert planish.quality(mesh, device=device).size.sum() == pytest.approx(4 / 3, abs=1e-14)


def test_a_least_value_between_the_nodes_is_found(device):
    points = [[0, 0], [1, 0], [0, 1], [0.27, 0.13], [0.5, 0.5], [0, 0.5]]
    generator = np.random.default_rng(1)
    trials = np.tile(np.array(points), (400, 1, 1))
    trials[:, 3:] += generator.uniform(-0.4, 0.4, (400, 3, 2))
    numbers = np.arange(trials.size // 2).reshape(-1, 6)
    mesh = planish.Mesh(trials.reshape(-1, 2), numbers[:, :3], mid_nodes=numbers[:, 3:])
    least = gmsh_jacobians(mesh, "minDetJac")
    found = planish.quality(mesh, device=device).scaled_jacobian
    np.testing.assert_allclose(found, least, atol=0.01)
    assert (gmsh_jacobians(mesh)[found > 0] < 0).any()  # the Bézier bound alone would have failed these


def test_neither_the_order_of_the_corners_nor_the_plane_matters(device):
    mesh = bent(2)
    expected = planish.quality(mesh, device=device).scaled_jacobian
    reverse = replace(turned(mesh), mid_nodes=mesh.mid_nodes[:, [0, 2, 1]])
    slanted = replace(mesh, points=np.pad(mesh.points, ((0, 0), (0, 1))) @ rotation(3))
    for other in (reverse, slanted):
        np.testing.assert_allclose(
            planish.quality(other, device=device).scaled_jacobian, expected, atol=0.002
        )


def test_it_is_listed_for_second_order_alone(device):
    curved, plain = (planish.quality(mesh, device=device) for mesh in (round_ball(2, 2), box(2, 2)))
    assert curved.material_sizes[None] == pytest.approx(np.pi, rel=1e-4)
    assert 0.5 < curved.summary()["measures"]["scaled_jacobian"]["min"] <= 1
    assert (
        "scaled_jacobian" in curved.cell_data() and "scaled Jacobian" in page("", {"": curved}, {}).decode()
    )
    assert "scaled_jacobian" not in plain.cell_data() and (plain.scaled_jacobian == 1).all()
