"""`Smoother` while its boundary moves."""

from dataclasses import replace

import moving_body
import numpy as np
import pytest
from channels import along, body_of, channel
from invariants import signed_sizes
from moving_body import BODY
from round_shapes import ball
from shapes import box, on_boundary, with_halves

import planish
from planish import RemeshNeeded, Smoother, TangleError
from planish.domain.input import load
from planish.motion.paths import inverting_cells


def inverted_on_the_way(cells, before, after, samples=41):
    signs = np.sign(signed_sizes(before, cells))
    sizes = [
        signs * signed_sizes(before + share * (after - before), cells) for share in np.linspace(0, 1, samples)
    ]
    return np.flatnonzero(np.min(sizes, axis=0) <= 0)


def test_the_cells_that_invert_on_the_way_are_those_that_sampling_finds(backend, dimension):
    mesh = box(12 if dimension == 2 else 5, dimension)
    after = np.random.default_rng(0).random(mesh.points.shape)
    found = backend.fetch(
        inverting_cells(load(backend, mesh), backend.borrow(mesh.points), backend.borrow(after))
    )
    assert np.array_equal(found, inverted_on_the_way(mesh.cells, mesh.points, after, 2001))
    assert len(found) > len(inverted_on_the_way(mesh.cells, mesh.points, after, 2))
    half_turn = backend.borrow(mesh.points * [-1, -1, 1][:dimension])
    assert len(inverting_cells(load(backend, mesh), backend.borrow(mesh.points), half_turn)) == len(
        mesh.cells
    )


@pytest.mark.parametrize("how", ["move", "set", "in place"])
def test_no_cell_inverts_on_the_way_until_a_new_mesh_is_needed(device, how):
    mesh = channel(2, layer=False)
    mesh, body, step = replace(mesh, points=mesh.points.copy()), body_of(mesh), 0.03
    with Smoother(mesh, frozen=[BODY], device=device, in_place=how == "in place") as smoother:
        with pytest.raises(RemeshNeeded, match="last valid mesh") as caught:
            for k in range(200):
                old = smoother.points
                vectors = moving_body.displacement(old, k * step, (k + 1) * step)
                if how == "move":
                    smoother.move(vectors, BODY)
                    assert not len(inverted_on_the_way(mesh.cells, old, smoother.points))
                    old = smoother.points
                else:
                    points = mesh.points if how == "in place" else smoother.points
                    points[body] += vectors[body]
                    if how == "set":
                        smoother.points = points
                smoother.run(10)
                assert not len(inverted_on_the_way(mesh.cells, old, smoother.points))
        assert k > 10 and isinstance(caught.value, TangleError) and len(caught.value.cells)
        assert np.array_equal(smoother.points, old) and (
            how != "in place" or np.array_equal(mesh.points, old)
        )
        smoother.run(2)
        assert smoother.qualities.min() > 0


def test_a_mesh_that_is_wound_up_is_refused_before_its_vertices_are_thrown(device):
    mesh = channel(2, layer=False)
    body, step = body_of(mesh), 0.015
    with Smoother(mesh, frozen=[BODY], device=device) as smoother:
        with pytest.raises(RemeshNeeded, match="worn out"):
            for k in range(200):
                old, points = smoother.points, smoother.points
                points[body] += moving_body.displacement(old[body], k * step, (k + 1) * step)
                smoother.points = points
                smoother.run(10)
        assert np.array_equal(smoother.points, old) and 0.02 < smoother.qualities.min() < 0.1


def test_a_piston_that_is_set_may_squeeze_the_cells_flat(device):
    mesh = box(8, 2)
    with Smoother(mesh, device=device) as smoother:
        for length in 0.8 ** np.arange(1, 15):
            points = smoother.points
            points[mesh.points[:, 0] == 1, 0] = length
            smoother.points = points
            smoother.run(10)
        assert 0 < smoother.qualities.min() < 0.1


def test_periodic_walls_slide_with_a_piston(device, dimension):
    mesh = box(6, dimension)
    pairs = [
        np.column_stack([np.flatnonzero(mesh.points[:, axis] == x) for x in (1, 0)])
        for axis in range(1, dimension)
    ]
    mesh = replace(mesh, periodic=np.concatenate(pairs))
    with Smoother(mesh, device=device) as smoother:
        smoother.move(
            lambda p: (0.5 + 0.05 * np.sin(2 * np.pi * p[:, 1:2])) * along(dimension, 1),
            mesh.points[:, 0] == 0,
        )
        gaps = (np.diff(points[mesh.periodic], axis=1) for points in (mesh.points, smoother.points))
        assert next(gaps) == pytest.approx(next(gaps), abs=1e-12) and smoother.qualities.min() > 0.3


def test_rounding_to_single_precision_in_place_is_no_motion_of_the_walls(device):
    body, results = body_of(channel(2)), []
    for dtype in (np.float32, np.float64):
        mesh = replace(channel(2), points=channel(2).points.astype(np.float32).astype(dtype))
        with Smoother(mesh, frozen=[BODY], method="linf", in_place=True, device=device) as smoother:
            smoother.move([0.1, 0.1], BODY)
            mesh.points[body] += [0.3, 0.2]
            smoother.run(0)
        results.append(mesh.points)
    assert np.abs(results[0] - results[1]).max() < 1e-3


def test_points_that_are_set_tangled_are_untangled(device, dimension):
    mesh = box(6, dimension)
    noise = np.random.default_rng(0).uniform(-0.2, 0.2, mesh.points.shape)
    tangled = mesh.points + noise * ~on_boundary(mesh)[:, None]
    assert len(inverted_on_the_way(mesh.cells, mesh.points, tangled, 2))
    with Smoother(mesh, device=device) as smoother:
        smoother.points = tangled
        smoother.run()
        assert smoother.qualities.min() > 0.5 and not len(
            inverted_on_the_way(mesh.cells, mesh.points, smoother.points)
        )


@pytest.mark.parametrize("method", ["newton", "linf"])
def test_a_wall_that_is_set_beyond_its_layer_takes_that_along(device, method):
    mesh = channel(2)
    points = mesh.points.copy()
    points[body_of(mesh)] += [0.3, 0.2]
    with Smoother(mesh, frozen=[BODY], method=method, device=device) as smoother:
        smoother.points = points
        smoother.run(3)
        out = smoother.result()
    assert np.array_equal(out.points[out.facets], points[mesh.facets])
    assert not len(inverted_on_the_way(mesh.cells, mesh.points, out.points))
    assert np.median(moving_body.first_heights(out) / moving_body.first_heights(mesh)) == pytest.approx(
        1, rel=0.1
    )


def test_held_vertices_that_are_set_stay_where_they_were_put(device):
    mesh = box(12, 2)
    hub = np.abs(mesh.points - 0.5).max(axis=1) < 0.1
    points = mesh.points + hub[:, None] * [0.2, 0.1]
    with Smoother(mesh, frozen=hub, method="linf", device=device) as smoother:
        smoother.points = points
        smoother.run()
        assert np.array_equal(smoother.points[hub], points[hub]) and smoother.qualities.min() > 0


def test_a_long_run_holds_the_vertices_whose_cells_would_turn_over_on_the_way(device):
    mesh, hub = box(16, 2), np.abs(box(16, 2).points - 0.5).max(axis=1) < 0.1
    with Smoother(mesh, boundary="fixed", frozen=hub, device=device) as smoother:
        for _ in range(36):
            smoother.move(lambda points: (points - 0.5) @ [[-0.011, 0.15], [-0.15, -0.011]], hub)
            smoother.run()
        mesh = smoother.result()
    free = planish.smooth(mesh, sweeps=1000, boundary="fixed", device=device)
    assert len(inverted_on_the_way(mesh.cells, mesh.points, free.points))
    with Smoother(mesh, boundary="fixed", device=device) as smoother:
        before, colours = smoother.qualities, smoother.colours
        smoother.run(1000)
        assert not len(inverted_on_the_way(mesh.cells, mesh.points, smoother.points))
        assert smoother.moved.any() and smoother.qualities.min() >= before.min()
        assert np.array_equal(smoother.colours, colours)


def test_a_move_carries_the_layer_and_its_metric_rigidly(device, dimension):
    mesh = channel(dimension)
    vectors, body = moving_body.displacement(mesh.points, 0, 0.05), body_of(mesh)
    with Smoother(mesh, mesh.summary.metric, device=device) as smoother:
        smoother.move(vectors, BODY)
        out = smoother.result()
        assert np.array_equal(smoother.moved, (out.points != mesh.points).any(axis=1))
        expected = moving_body.layer_metric(mesh, out, 0.05)[body]
        assert np.abs(smoother.metric[body] - expected).max() < 1e-6 * np.abs(expected).max()
    assert np.array_equal(out.points[body], (mesh.points + vectors)[body])
    assert moving_body.first_heights(out) == pytest.approx(moving_body.first_heights(mesh), rel=1e-6)


def test_a_given_geometry_moves_along_and_later_runs_keep_to_it(device):
    with Smoother(ball(4, 2), geometry=ball(32, 2), device=device) as smoother:
        for _ in range(2):
            smoother.move([2, 0])
            smoother.run()
        out = smoother.result()
    assert out.model.given
    assert np.abs(np.linalg.norm(out.points[on_boundary(out)] - [4, 0], axis=1) - 1).max() < 1e-5


def test_fields_stay_in_space_when_points_are_set(device, dimension):
    mesh = box(6, dimension, 0.3)
    mesh.point_data["x"] = mesh.points.copy()
    mesh.cell_data["right"] = 1.0 * (mesh.points[mesh.cells, 0].mean(axis=1) > 0.5)
    with Smoother(mesh, device=device) as smoother:
        smoother.run()
        expected = smoother.result()
        smoother.points = smoother.points
        assert np.array_equal(smoother.result().point_data["x"], expected.point_data["x"])
        assert np.array_equal(smoother.result().cell_data["right"], expected.cell_data["right"])
        smoother.points = 0.1 + 0.7 * smoother.points
        smoother.run()
        out = smoother.result()
    assert out.point_data["x"] == pytest.approx(out.points, abs=1e-12)


def test_a_move_leaves_fields_in_space_or_takes_them_along(device, dimension):
    mesh = box(5, dimension, 0.3)
    mesh.point_data["x"], piston = mesh.points.copy(), mesh.points[:, 0] == 0
    with Smoother(mesh, device=device) as smoother:
        smoother.move(along(dimension, 0.2), piston)
        before = smoother.result()
        assert before.point_data["x"] == pytest.approx(before.points, abs=1e-12)
        smoother.move(along(dimension, 0.2), piston, fields="ride")
        assert np.array_equal(smoother.result().point_data["x"], before.point_data["x"])
        assert smoother.points[:, 0].min() == 0.4 and np.ptp(smoother.points[:, 1]) == 1


def test_fields_stay_in_space_while_an_interface_moves(device, dimension):
    mesh = with_halves(box(6, dimension))
    mesh.point_data["x"] = mesh.points.copy()
    with Smoother(mesh, device=device) as smoother:
        smoother.move(along(dimension, 0.3), mesh.points[:, 0] == 0.5)
        out = smoother.result()
    assert out.point_data["x"] == pytest.approx(out.points, abs=1e-12)
