from dataclasses import replace

import numpy as np
import pytest
from curved_solids import SOLIDS, bare, check_nodes, gmsh_jacobians, meshed, offsets, round_ball, wall_nodes
from invariants import check, check_identical
from round_shapes import RING, TUBE, ball, off_torus, torus
from shapes import box, centres, shaken, turned, with_halves, with_sides

import planish
from planish import Mesh
from planish.errors import TangleError

SIZES = {2: 0.09, 3: 0.2}


def quadratic(points):
    return np.column_stack([points[:, 0] * points[:, -1] - points[:, 1], (points**2).sum(axis=1)])


def off_sphere(mesh):
    return np.abs(np.linalg.norm(mesh.points[wall_nodes(mesh)], axis=1) - 1).max()


def both_verbs(mesh, size, **options):
    return planish.improve(mesh, **options), planish.adapt(mesh, size, **options)


def test_straight_cells_stay_straight_and_carry_quadratic_fields_exactly(dimension, device):
    mesh = turned(shaken(with_sides(with_halves(box(4, dimension, 0.0))), 0.1), slice(None, None, 3))
    mesh = replace(mesh, points=mesh.points ** np.array([1, 1.5, 1.3])[:dimension]).with_order(2)
    mesh.point_data = {"u": quadratic(mesh.points), "id": np.arange(len(mesh.points))}
    for result in (
        *both_verbs(mesh, SIZES[dimension], device=device),
        planish.adapt(mesh, 0.6, device=device),
    ):
        check(mesh, result)
        check_nodes(result)
        assert np.abs(offsets(result)).max() < 1e-15
        np.testing.assert_allclose(result.point_data["u"], quadratic(result.points), atol=1e-12)
        left = np.flatnonzero(result.summary.old_to_new >= 0)
        assert np.array_equal(result.point_data["id"][result.summary.old_to_new[left]], left)
        assert result.summary.deviation == 0 and not any(result.summary.size_change.values())


def test_the_corners_are_as_good_as_those_of_first_order(dimension, device):
    plain = box(5, dimension, 0.3)
    first, second = (
        planish.adapt(mesh, SIZES[dimension], device=device) for mesh in (plain, plain.with_order(2))
    )
    assert len(second.cells) == pytest.approx(len(first.cells), rel=0.1)
    assert planish.quality(second).mean == pytest.approx(planish.quality(first).mean, abs=0.02)


def test_the_metric_may_be_given_at_all_nodes_and_comes_back_at_all(device):
    mesh = box(4, 2).with_order(2)
    mesh.point_data["h"] = 0.05 * np.exp(mesh.points[:, 0])
    result = planish.adapt(mesh, "h", device=device)
    np.testing.assert_allclose(result.point_data["h"], 0.05 * np.exp(result.points[:, 0]), rtol=0.02)
    assert result.summary.metric.shape == (len(result.points), 2, 2)
    assert planish.quality(result, "h").unit > 0.95


def test_mid_side_nodes_give_the_geometry_where_the_corners_do_not(dimension, device):
    mesh = round_ball(1, dimension)  # its facets meet at 45 degrees
    mesh.point_data["radius"] = np.linalg.norm(mesh.points, axis=1).round(12)
    result = planish.adapt(mesh, 1.5 * SIZES[dimension], device=device)
    check_nodes(result)
    assert off_sphere(result) < {2: 1e-5, 3: 0.005}[dimension]
    assert np.abs(result.point_data["radius"][wall_nodes(result)] - 1).max() < 1e-12
    before, after = (planish.quality(each).material_sizes[None] for each in (mesh, result))
    assert after == pytest.approx(np.pi * (1, 4 / 3)[dimension - 2], rel=0.006)
    assert result.summary.size_change[None] == pytest.approx(after / before - 1)
    assert 1e-4 < result.summary.deviation < 0.005


def test_a_crease_that_the_nodes_show_is_kept_however_gentle(device):
    """Two arcs meet at 23 degrees in each tip of this lens, whose facets meet at much the same angles."""
    mesh, radius = round_ball(2, 2), 1.02
    wall, depth = wall_nodes(mesh), np.sqrt(radius**2 - 1)
    x, y = mesh.points[wall].T
    mesh.points[wall, 1] = np.sign(y) * (np.sqrt(radius**2 - x**2) - depth)
    result = planish.adapt(mesh, 0.07, device=device)
    x, y = result.points[wall_nodes(result)].T
    assert np.abs(np.hypot(x, np.abs(y) + depth) - radius).max() < 1e-5
    assert (x.min(), x.max()) == (-1, 1)


def test_a_mesh_that_was_raised_gets_its_nodes_on_the_geometry(dimension, device):
    mesh = ball(3, dimension).with_order(2)
    assert off_sphere(mesh) > 0.008
    assert all(off_sphere(result) < 0.002 for result in both_verbs(mesh, 0.3, device=device))


def test_a_loop_does_not_drift_and_moved_nodes_replace_the_model(device):
    mesh = round_ball(1, 2)
    for size in (0.1, 0.5, 0.07, 0.4, 0.1):
        mesh = planish.adapt(mesh, size, device=device)
    assert off_sphere(mesh) < 1e-5
    nodes = np.intersect1d(wall_nodes(mesh), mesh.mid_nodes)
    mesh.points[nodes] *= 1.004
    assert 0.0035 < off_sphere(planish.adapt(mesh, 0.02, device=device)) < 0.0045


def test_the_callers_geometry_overrules_the_nodes(device):
    mesh = round_ball(2, 2)
    mesh.points[np.intersect1d(wall_nodes(mesh), mesh.mid_nodes)] *= 0.995

    def onto_circle(points):
        return points / np.linalg.norm(points, axis=1, keepdims=True)

    for options, slack in (({"projection": onto_circle}, 1e-12), ({"geometry": round_ball(4, 2)}, 1e-6)):
        assert all(off_sphere(result) < slack for result in both_verbs(mesh, 0.2, device=device, **options))


def test_a_surface(device):
    mesh = torus(7).with_order(2)
    ring = mesh.points * (1, 1, 0)
    ring *= RING / np.linalg.norm(ring, axis=1, keepdims=True)
    mesh.points = ring + TUBE * (mesh.points - ring) / np.linalg.norm(
        mesh.points - ring, axis=1, keepdims=True
    )
    mesh.point_data["x"] = mesh.points[:, 0]
    for result in both_verbs(mesh, 0.15, device=device):
        check_nodes(result)
        assert off_torus(result.points).max() < 0.01
        assert gmsh_jacobians(result).min() > 0.3
        np.testing.assert_allclose(result.point_data["x"], result.points[:, 0], atol=0.01)


@pytest.mark.parametrize("name", SOLIDS)
def test_gmsh_finds_no_negative_jacobian(name, tmp_path, device):
    for seed, size in enumerate((0.45, 0.25)):
        mesh = meshed(tmp_path, name, size, seed, 2 if name == "plate" else 3)
        mesh = bare(mesh) if seed else mesh
        results = (
            *both_verbs(mesh, 0.15 if seed else 1.0, device=device),
            planish.improve(mesh, threshold=0.2),
        )
        for result in results:
            check_nodes(result)
            assert gmsh_jacobians(result).min() > 0
            assert max(map(abs, result.summary.size_change.values())) < 0.02


@pytest.mark.parametrize("name", ["cross-drilled", "inclusion"])
def test_folded_cells_are_repaired_with_their_nodes_left_on_the_geometry(name, tmp_path, device):
    mesh = meshed(tmp_path, name, 0.4)
    assert gmsh_jacobians(mesh).min() < 0
    result = planish.improve(mesh, device=device)
    assert gmsh_jacobians(result).min() > 0.1
    assert result.summary.deviation < 0.01 and not result.summary.notes


def test_an_inner_edge_that_a_swap_lays_bare_gets_its_node_on_the_geometry(tmp_path, device):
    mesh = bare(meshed(tmp_path, "torus", 0.35, seed=1))
    assert planish.improve(mesh, device=device).summary.deviation < 0.03


def test_halving_leaves_no_vertex_off_the_geometry(tmp_path, device):
    result = planish.improve(meshed(tmp_path, "inclusion", 0.7, seed=3), device=device)
    assert not result.summary.notes and planish.quality(result).min > 0.2


def test_folds_at_a_fixed_boundary_are_opened_from_within(tmp_path, device):
    mesh = bare(meshed(tmp_path, "torus", 0.3))
    assert gmsh_jacobians(mesh).min() < 0
    result, wall = planish.improve(mesh, boundary="fixed", device=device), wall_nodes(mesh)
    assert gmsh_jacobians(result).min() > 0
    assert np.array_equal(result.points[result.summary.old_to_new[wall]], mesh.points[wall])


def test_a_corner_that_is_flat_at_any_size_gets_another_edge(device):
    angles = np.linspace(0, 2 * np.pi, 13)[:-1]
    points = np.vstack([np.column_stack([np.cos(angles), np.sin(angles)]), [0, 0]])
    even = np.arange(0, 12, 2)
    cells = np.vstack([np.c_[even, even + 1, (even + 2) % 12], np.c_[even, (even + 2) % 12, 0 * even + 12]])
    mesh = Mesh(points, cells).with_order(2)
    wall = wall_nodes(mesh)
    mesh.points[wall] /= np.linalg.norm(mesh.points[wall], axis=1, keepdims=True)
    assert gmsh_jacobians(mesh).min() < 0.05
    result = planish.improve(mesh, threshold=0.01, device=device)
    assert gmsh_jacobians(result).min() > 0.1 and off_sphere(result) < 1e-6


def test_a_boundary_layer_bends_with_its_wall(device):
    mesh = round_ball(2, 2).with_order(1)
    mesh = with_sides(mesh).with_order(2)
    mesh.points = round_ball(2, 2).points
    result = planish.adapt(mesh, 0.3, first_layer={9: 1e-3}, device=device)
    assert gmsh_jacobians(result).min() > 0.1 and off_sphere(result) < 1e-5


@pytest.mark.parametrize("size", [0.08, 0.2])
def test_a_fixed_boundary_keeps_every_node(dimension, size, device):
    mesh = round_ball(1, dimension)
    result = planish.adapt(mesh, size * (dimension - 1), boundary="fixed", device=device)
    wall = wall_nodes(mesh)
    assert np.array_equal(np.sort(result.summary.old_to_new[wall]), wall_nodes(result))
    assert np.array_equal(result.points[result.summary.old_to_new[wall]], mesh.points[wall])
    assert gmsh_jacobians(result).min() > 0 and len(result.cells) > len(mesh.cells)


def test_the_old_cells_stay_where_no_new_ones_fit_a_held_curve(device):
    mesh = box(2, 2).with_order(2)
    mesh.points[(mesh.points[:, 1] == 0) & (mesh.points[:, 0] % 0.5 > 0), 1] = 0.1
    result = planish.adapt(mesh, np.diag([100.0, 1600.0]), boundary="fixed", device=device)
    assert gmsh_jacobians(result).min() > 0.1 and len(result.cells) > 200


def test_nodes_leave_the_geometry_only_as_the_last_resort_and_say_so(device):
    """The two sides of this cusp cross beside its tip."""
    points = [[0, 0], [np.sin(0.5), 0], [np.sin(0.5), 1 - np.cos(0.5)]]
    mesh = Mesh(points, [[0, 1, 2]]).with_order(2)
    mesh.points[mesh.mid_nodes[0, 2]] = np.sin(0.25), 0.02
    result = planish.improve(mesh, device=device)
    assert gmsh_jacobians(result).min() > 0
    assert any("mid-side nodes are off the geometry" in note for note in result.summary.notes)


def test_a_metric_from_a_field_serves_all_nodes(device):
    mesh = round_ball(6, 2)
    mesh.point_data["u"] = np.tanh(4 * mesh.points[:, 0])
    result = planish.adapt(
        mesh, planish.metric.from_field(mesh, "u", cells=1000, device=device), device=device
    )
    assert 700 < len(result.cells) < 1500 and gmsh_jacobians(result).min() > 0.1


def test_a_held_node_stays_the_middle_of_its_edge(dimension, device):
    mesh = box(3, dimension, 0.2).with_order(2)
    mesh.pinned, mesh.corners = mesh.mid_nodes[[0, 8], 0], mesh.mid_nodes[13:14, 1]
    for size in (SIZES[dimension], 0.9):
        result = planish.adapt(mesh, size, device=device)
        check(mesh, result)
        check_nodes(result)
        assert np.isin([*result.pinned, *result.corners], result.mid_nodes).all()


def test_quarter_points_stay(device):
    mesh = box(4, 2).with_order(2)
    tip = mesh.points[12].copy()
    spokes = (mesh.cells[:, [[0, 1], [1, 2], [2, 0]]] == 12).any(axis=2)
    nodes = np.unique(mesh.mid_nodes[spokes])
    mesh.points[nodes] = (mesh.points[nodes] + tip) / 2
    for result in both_verbs(mesh, 0.15, device=device):
        assert np.array_equal(result.points[result.summary.old_to_new[nodes]], mesh.points[nodes])
        assert planish.quality(result).inverted == 0


def test_a_fold_that_is_frozen_is_named(device):
    mesh = box(3, 2).with_order(2)
    mesh.points[mesh.mid_nodes[8]] += 0.4 * (mesh.points[mesh.cells[8, 2]] - mesh.points[mesh.cells[8, 0]])
    assert gmsh_jacobians(planish.improve(mesh, device=device)).min() > 0.1
    with pytest.raises(TangleError, match=r"Jacobian is negative in the second-order cell at \(") as caught:
        planish.improve(mesh, frozen=np.arange(len(mesh.cells)) == 8, device=device)
    assert 8 in caught.value.cells


def test_an_edge_with_two_nodes_is_refused(device):
    points = [[0, 0], [1, 0], [1, 1], [0, 1], [0.5, 0], [1, 0.5], [0.5, 0.5], [0.5, 0.5], [0.5, 1], [0, 0.5]]
    mesh = Mesh(points, [[0, 1, 2], [0, 2, 3]], mid_nodes=[[4, 5, 6], [7, 8, 9]])
    with pytest.raises(
        planish.PlanishError, match=r"node 7 at \(0.5, 0.5\) is the middle of an edge for which"
    ):
        planish.improve(mesh, device=device)


def test_a_beam_that_is_on_no_cell_keeps_its_node(device):
    plain = box(2, 3)
    mesh = replace(plain, points=np.vstack([plain.points, [2, 2, 2]]), edges=np.array([[26, 27], [0, 1]]))
    result = planish.adapt(mesh.with_order(2), 0.25, device=device)
    check_nodes(result, spare=2)
    assert np.allclose(result.points[result.edge_mid_nodes[:, 0]], result.points[result.edges].mean(axis=1))


def test_periodic_nodes_are_paired_and_match(dimension, device):
    plain = box(4, dimension)
    sides = [np.flatnonzero(plain.points[:, 0] == x) for x in (1, 0)]
    mesh = replace(plain, periodic=np.column_stack(sides)).with_order(2)
    mesh.points[:, 0] += 0.1 * np.sin(3 * mesh.points[:, 1])
    result = planish.adapt(mesh, lambda points: SIZES[dimension] * (0.7 + points[:, 0]), device=device)
    images, originals = result.points[result.periodic.T]
    assert np.abs(images - originals - np.eye(dimension)[0]).max() < 1e-14
    x = result.points[:, 0] - 0.1 * np.sin(3 * result.points[:, 1])
    assert np.array_equal(np.sort(result.periodic[:, 1]), np.flatnonzero(np.abs(x) < 1e-3))
    assert len(result.periodic) > len(mesh.periodic) and gmsh_jacobians(result).min() > 0.3


def test_groups_reach_the_new_nodes_and_a_file(tmp_path, device):
    plain = with_sides(with_halves(box(2, 3)))
    mesh = replace(plain, groups=[("inlet", 2, 1), ("steel", 3, 20)]).with_order(2)
    planish.write(tmp_path / "out.msh", planish.adapt(mesh, 0.25, device=device))
    result = planish.read(tmp_path / "out.msh")
    check_nodes(result)
    assert np.array_equal(result.vertices_of("inlet"), np.flatnonzero(result.points[:, 0] == 0))
    assert np.array_equal(result.vertices_of("steel"), np.flatnonzero(result.points[:, 0] >= 0.5))
    assert np.array_equal(result.tags == 20, centres(result)[:, 0] > 0.5)


def test_any_number_of_threads_gives_the_same_bits(tmp_path):
    mesh = meshed(tmp_path, "tube", 0.4)
    first, second = (planish.improve(mesh, device="cpu", threads=threads) for threads in (1, 3))
    check_identical(first, second)
    assert np.array_equal(first.mid_nodes, second.mid_nodes)


def test_a_real_sphere_keeps_its_shape(real_meshes, device):
    mesh = planish.read(real_meshes / "sphere_tet10_41.msh")
    for result in both_verbs(mesh, 0.07 * np.ptp(mesh.points), device=device):
        check_nodes(result)
        assert gmsh_jacobians(result).min() > 0.3
        assert abs(max(result.summary.size_change.values())) < 1e-3
