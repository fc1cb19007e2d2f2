import gc
from dataclasses import replace

import numpy as np
import pytest
from invariants import check, check_identical
from scores import lipnikov, qualities
from shapes import assorted, box, slanted, wavy_metric

import planish
from planish import Mesh, PlanishError, Smoother, memory


def test_it_says_whether_cuda_is_usable_and_where_it_runs(device):
    assert Smoother.cuda_available() is memory.cuda_available()
    assert Smoother(box(2, 2), device=device).device.startswith(device)


def test_a_mesh_is_loaded_once_and_runs_add_up(device, dimension):
    mesh = assorted(dimension)
    metric = wavy_metric(dimension, 0.15)(mesh.points)
    with Smoother(mesh, metric, device=device) as smoother:
        assert np.array_equal(smoother.points, mesh.points) and smoother.metric == pytest.approx(metric)
        assert [smoother.run(2), smoother.run(3)] == [2, 3]
        expected = planish.smooth(mesh, metric, sweeps=5, device=device)
        check_identical(smoother.result(), expected)
        assert np.array_equal(smoother.metric, expected.summary.metric)


@pytest.mark.parametrize("method", ["newton", "linf"])
def test_colour_by_colour_equals_sweeps_and_their_replayed_graph(device, dimension, method):
    mesh = assorted(dimension)
    metric = wavy_metric(dimension, 0.15)(mesh.points)
    stepped, swept = (Smoother(mesh, metric, method=method, device=device) for _ in range(2))
    for colour in 6 * list(range(stepped.colour_count)):
        stepped.run_colour(colour)
    assert swept.run(6) == 6
    assert np.array_equal(stepped.points, swept.points) and np.array_equal(stepped.active, swept.active)


def test_one_colour_moves_only_its_vertices_and_says_which(device, dimension):
    mesh = assorted(dimension)
    smoother = Smoother(mesh, device=device)
    colours = smoother.colours
    assert set(colours) == set(range(-1, smoother.colour_count)) and not smoother.moved.any()
    for colour in (1, 0):
        before = smoother.points
        smoother.run_colour(colour)
        moved = smoother.moved
        assert moved.dtype == bool and np.array_equal(moved, (smoother.points != before).any(axis=1))
        assert set(colours[moved]) == {colour} and moved.view(np.uint8).max() == 1
    for colour in (-1, smoother.colour_count, 0.5):
        with pytest.raises(PlanishError, match="no colour"):
            smoother.run_colour(colour)


def test_the_active_set_empties_and_new_points_fill_it(device):
    mesh = box(10, 2, 0.3)
    smoother = Smoother(mesh, device=device)
    assert np.array_equal(smoother.active, smoother.colours >= 0) and not smoother.converged
    assert smoother.run(1000) < 1000 and smoother.converged and not smoother.active.any()
    smoother.run()
    assert not smoother.moved.any()
    smoother.points = mesh.points
    assert smoother.active.sum() == len(mesh.points) - 4


def test_the_method_can_be_changed_and_qualities_follow_it(device, dimension):
    mesh, metric = assorted(dimension), wavy_metric(dimension, 0.15)
    for given in (None, metric):
        smoother = Smoother(mesh, given, device=device)
        assert smoother.qualities == pytest.approx(qualities(mesh, given))
        with pytest.raises(PlanishError, match="method must be"):
            smoother.method = "simplex"
        assert smoother.method == "newton"
        smoother.method = "linf"
        smoother.run(2)
        check_identical(result := smoother.result(), planish.smooth(mesh, given, "linf", 2, device=device))
        assert smoother.qualities == pytest.approx(lipnikov(result, given))


def test_writing_points_renews_the_walls_and_the_metrics_background(device, dimension):
    mesh = box(6, dimension, 0.3)
    metric = wavy_metric(dimension, 0.15)(mesh.points)
    smoother = Smoother(mesh, metric, device=device)
    for step in range(3):
        smoother.run(4)
        points = smoother.points * 1.1
        moved, metric = slanted(replace(mesh, points=points), step), smoother.metric
        smoother.points = moved.points
        assert np.array_equal(smoother.metric, metric)
        smoother.run(4)
        check(moved, smoother.result())
        check_identical(smoother.result(), planish.smooth(moved, metric, sweeps=4, device=device))


def test_a_wall_that_is_bent_later_keeps_its_new_crease(device, dimension):
    mesh = box(6, dimension)
    smoother = Smoother(mesh, device=device)
    smoother.run(4)
    bent = replace(mesh, points=mesh.points.copy())
    bent.points[:, 1] += np.abs(mesh.points[:, 0] - 0.5)
    smoother.points = bent.points
    smoother.run()
    check(bent, smoother.result())


def test_the_metric_can_be_written_in_any_form(device):
    mesh = assorted(2)
    smoother, function = Smoother(mesh, device=device), wavy_metric(2, 0.1)
    assert smoother.metric is None
    for metric in (function(mesh.points), function, 0.1, None):
        start = smoother.result()
        smoother.metric = metric
        smoother.run(4)
        expected = planish.smooth(start, metric, sweeps=4, device=device)
        check_identical(smoother.result(), expected)
        assert np.array_equal(smoother.metric, expected.summary.metric)


def test_what_is_refused_changes_nothing(device, dimension):
    mesh = assorted(dimension)
    mesh.point_data["x"] = mesh.points[:, 0]

    def metric(points):
        return 0.1 + 0.02 * points[:, 0] - (np.abs(points[:, 0]) > 5)

    smoother = Smoother(mesh, metric, device=device)
    for name, value, cause in [
        ("points", mesh.points[1:], "must have the shape"),
        ("points", mesh.points * np.nan, "finite"),
        ("points", mesh.points + 9, "not positive"),
        ("metric", -1.0, "not positive"),
        ("metric", "pressure", "no vertex field"),
    ]:
        smoother.run(3)
        points, tensors = smoother.points, smoother.metric
        with pytest.raises(PlanishError, match=cause):
            setattr(smoother, name, value)
        assert np.array_equal(smoother.points, points) and np.array_equal(smoother.metric, tensors)
    smoother.run(3)
    check(mesh, result := smoother.result())
    assert result.point_data["x"] == pytest.approx(result.points[:, 0], abs=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_in_place_takes_up_what_the_caller_changes(device, dimension, dtype, order):
    start = box(6, dimension, 0.4)
    points, cells = start.points.astype(dtype, order), start.cells.astype(np.int64)
    smoother = Smoother(Mesh(points, cells), device=device, in_place=True)
    for _ in range(3):
        expected = planish.smooth(Mesh(points.copy(), cells), sweeps=4, device=device).points
        smoother.run(4)
        assert np.array_equal(points, expected.astype(dtype))
        points[:, 0] *= 1.25
    smoother.points = start.points
    assert np.array_equal(points, start.points.astype(dtype))


def test_in_place_needs_writable_points(device):
    mesh = box(2, 2)
    mesh.points.flags.writeable = False
    with pytest.raises(PlanishError, match="in_place"):
        Smoother(mesh, device=device, in_place=True)


def test_several_live_at_once(device):
    meshes = [assorted(2), assorted(3), assorted(2, 1)]
    smoothers = [Smoother(mesh, device=device) for mesh in meshes]
    for smoother in 5 * smoothers:
        smoother.run(1)
    for mesh, smoother in zip(meshes, smoothers, strict=True):
        check_identical(smoother.result(), planish.smooth(mesh, sweeps=5, device=device))
        smoother.close()


def test_closing_is_final_and_can_be_repeated(device):
    with Smoother(box(4, 2, 0.3), 0.25, device=device) as smoother:
        smoother.run()
        points = smoother.points
    smoother.close()
    assert points.min() == 0 and points.max() == 1
    for name in ("points", "metric", "colours", "colour_count", "qualities", "moved", "active", "converged"):
        with pytest.raises(PlanishError, match="closed"):
            getattr(smoother, name)
    for call in (smoother.run, smoother.result, lambda: smoother.run_colour(0)):
        with pytest.raises(PlanishError, match="closed"):
            call()


@pytest.mark.gpu
def test_closing_frees_the_memory():
    mesh, pool = box(300, 2), memory.pool()
    gc.collect()
    before = pool.statistics().used
    smoother = Smoother(mesh, np.full(len(mesh.points), 0.01), device="cuda")
    smoother.run(3)
    assert pool.statistics().used > before + mesh.cells.nbytes
    smoother.close()
    assert pool.statistics().used < before + 100_000
