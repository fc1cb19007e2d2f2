"""Thin fronts from any start, the metric that is followed for them, and runs that cannot converge."""

import itertools
import re

import numpy as np
import pytest
import workloads
from invariants import check
from scipy.spatial import Delaunay
from scores import qualities, scores
from shapes import box, on_boundary, with_sides

import planish

FIVE_CELLS = [[0, 3, 5, 6], [1, 0, 3, 5], [2, 0, 3, 6], [4, 0, 5, 6], [7, 3, 5, 6]]


def random_front(random, dimension):
    normal, size = (
        random.normal(size=dimension),
        random.uniform(*{2: (0.05, 0.15), 3: (0.3, 0.45)}[dimension]),
    )
    centre, stretching = random.uniform(0.25, 0.75, dimension), 10 ** random.uniform(1, 5)
    return workloads.plane_front(
        centre, normal / np.linalg.norm(normal), size, stretching, random.uniform(0.3, 0.5)
    )


def random_start(random, dimension, kind, device):
    corners = np.array(list(itertools.product([0.0, 1.0], repeat=dimension)))
    if kind == "adapted":
        return planish.adapt(box(2, dimension), random_front(random, dimension), device=device)
    if kind == "Delaunay":
        points = np.vstack([corners, random.uniform(0.02, 0.98, (random.integers(5, 200), dimension))])
        cells = Delaunay(points).simplices
        return planish.Mesh(points, cells[np.abs(workloads.determinants(points, cells)) > 1e-13])
    return planish.Mesh(corners, FIVE_CELLS) if kind == "five" and dimension == 3 else box(1, dimension)


@pytest.mark.parametrize("dimension, runs", [(2, 24), (3, 16)])
def test_random_fronts_converge_from_random_starts(device, dimension, runs):
    worst = []
    for seed, kind in zip(range(runs), itertools.cycle(["box", "five", "Delaunay", "adapted"])):
        random = np.random.default_rng(seed)
        mesh, metric = random_start(random, dimension, kind, device), random_front(random, dimension)
        out = planish.adapt(mesh, metric, device=device)
        check(mesh, out)
        assert out.summary.converged, seed
        assert len(out.cells) == pytest.approx(out.summary.predicted_cells, rel=0.25), seed
        # A front through a corner leaves that an angle in which no cell can be good.
        at_corners = np.linalg.eigvalsh(metric(box(1, dimension).points))
        if (at_corners[:, -1] < 10**2 * at_corners[:, 0]).all():
            assert qualities(out, metric).min() > 0.3, seed
        worst.append(out.summary.worst.quality)
    assert np.median(worst) > 0.55 and min(worst) > 0.1


def test_a_front_through_a_corner_has_its_angle_opened(device):
    normal = np.array([0.73, 0.49, -0.47]) / np.linalg.norm([0.73, 0.49, -0.47])
    metric = workloads.plane_front(np.array([0.0, 0, 1]), normal, 0.25, 2500, 0.3)
    out = planish.adapt(box(1, 3), metric, device=device)
    assert out.summary.converged and out.summary.worst.quality > 0.15
    assert len(out.cells) == pytest.approx(out.summary.predicted_cells, rel=0.25)
    assert any("open an angle" in note for note in out.summary.notes)


def test_the_linear_benchmark_from_six_cells(device):
    out = planish.adapt(box(1, 3), workloads.linear(1), device=device)
    reached = scores(out, workloads.linear(1))
    assert out.summary.converged and not out.summary.notes
    assert reached["min"] > 0.55 and reached["mean"] > 0.88 and reached["unit"] > 0.99
    assert reached["cells"] == pytest.approx(46_000, rel=0.03)
    assert np.allclose(out.summary.metric, workloads.linear(1)(out.points), rtol=1e-9)


def test_a_front_that_turns_moderately_is_followed_as_it_was_given(device):
    out = planish.adapt(box(3, 3), workloads.polar(1), device=device)
    reached = scores(out, workloads.polar(1))
    assert out.summary.converged and not out.summary.notes
    assert reached["min"] > 0.33 and reached["mean"] > 0.705 and reached["unit"] > 0.905
    assert reached["cells"] == pytest.approx(out.summary.predicted_cells, rel=0.25)


def test_a_front_that_turns_too_fast_is_capped_along_itself_and_the_summary_says_where(device):
    centre, radius, thinnest = np.array([0.1, -0.2]), 0.8, 1e-5
    metric = workloads.round_front(centre, radius, 0.1, 0.1 / thinnest, 0.3)
    out = planish.adapt(box(1, 2), metric, device=device)
    reached = scores(out, out.summary.metric)
    assert out.summary.converged and reached["min"] > 0.5 and reached["unit"] > 0.98
    assert reached["cells"] == pytest.approx(out.summary.predicted_cells, rel=0.25)
    (along, across), given = (
        np.linalg.eigvalsh(tensors).T ** -0.5 for tensors in (out.summary.metric, metric(out.points))
    )
    off = np.abs(np.linalg.norm(out.points - centre, axis=1) - radius)
    assert np.median(across / given[1]) == pytest.approx(1, abs=0.02)
    assert np.median(along[off < 1e-3] ** 2 / (across[off < 1e-3] * radius)) == pytest.approx(1.4, rel=0.1)
    assert along[off > 0.2] == pytest.approx(given[0][off > 0.2], rel=1e-14, abs=0)
    (note,) = out.summary.notes
    place = np.array(re.search(r"near \((.*)\)", note)[1].split(","), float)
    assert "curves too much" in note and np.linalg.norm(place - centre) == pytest.approx(radius, abs=1e-3)


def test_a_corner_that_a_front_closes_is_opened(device):
    metric = workloads.plane_front(np.full(3, 0.012), np.array([0.6, 0.48, 0.64]), 0.3, 1e3, 0.3)
    out = planish.adapt(box(1, 3), metric, device=device)
    assert out.summary.worst.quality > 0.3 and any("open an angle" in note for note in out.summary.notes)


def test_a_thin_front_is_refused_by_its_true_count(device):
    metric = workloads.round_front(np.array([0.1, -0.2, 0.3]), 0.8, 0.1, 1e4, 0.3)
    with pytest.raises(planish.PlanishError, match=r"curve too much .* asks for about 1[\d,]{9} cells"):
        planish.adapt(box(1, 3), metric, max_cells=200_000, device=device)


def test_refinement_stops_where_the_thin_direction_jumps(device):
    def metric(points):
        tensors = np.tile(np.diag([0.5**-2, 0.5**-2, 2e-3**-2]), (len(points), 1, 1))
        turn = np.array([[0.8, 0, 0.6], [0, 1, 0], [-0.6, 0, 0.8]])
        tensors[points[:, 0] > 0.5] = turn @ tensors[0] @ turn.T
        return tensors

    out = planish.adapt(box(2, 3), metric, device=device)
    check(box(2, 3), out)
    assert not out.summary.converged and len(out.cells) < 12 * out.summary.predicted_cells + 50_000
    note = out.summary.notes[0]
    assert "turns too sharply" in note and float(re.search(r"near \((.*?),", note)[1]) == pytest.approx(
        0.5, abs=0.1
    )


@pytest.mark.parametrize("dimension, seed", list(itertools.product((2, 3), range(3))))
def test_no_cell_is_flattened_against_a_fixed_boundary(device, dimension, seed):
    random, mesh = np.random.default_rng(seed), box(3, dimension)
    normal = random.normal(size=dimension)
    metric = workloads.plane_front(np.full(dimension, 0.5), normal / np.linalg.norm(normal), 0.8, 40, 0.0)
    out = planish.adapt(mesh, metric, boundary="fixed", device=device)
    assert on_boundary(out).sum() == on_boundary(mesh).sum()
    assert qualities(out, metric).min() > 0.5 * qualities(mesh, metric).min()
    assert any("could not be split" in note for note in out.summary.notes)


def test_the_count_is_led_to_the_prediction_beside_a_frozen_side(device):
    mesh = with_sides(box(8, 3))
    free, held = (planish.adapt(mesh, 0.088, frozen=frozen, device=device) for frozen in (None, ["facets:1"]))
    assert len(held.cells) == pytest.approx(len(free.cells), rel=0.08)
    assert len(held.cells) == pytest.approx(held.summary.predicted_cells, rel=0.12)


def test_curvature_on_the_coarse_side_of_a_jump_does_not_refine_the_fine_side(device):
    mesh = planish.Mesh(*workloads.ring(24, [1, 1.5, 2])[:2])
    out = planish.adapt(mesh, lambda points: np.where(points[:, 0] > 0, 0.05, 10.0), device=device)
    assert np.linalg.eigvalsh(out.summary.metric).max() ** -0.5 == pytest.approx(0.05, rel=0.01)
    assert len(out.cells) == pytest.approx(out.summary.predicted_cells, rel=0.35)


def test_a_small_source_in_a_large_settled_mesh_is_resolved_in_full(device):
    def sizes(points):
        return np.minimum(1e-6 + 0.3 * np.linalg.norm(points - (0.31, 0.57), axis=1), 0.01)

    out = planish.adapt(planish.adapt(box(2, 2), 0.01, device=device), sizes, device=device)
    near = planish.Mesh(out.points, out.cells[(sizes(out.points)[out.cells] < 1e-3).all(axis=1)])
    assert out.summary.converged and sizes(out.points).min() < 2e-6
    assert scores(near, sizes)["unit"] > 0.97


def test_a_result_that_held_facets_keep_coarse_says_so(device):
    mesh = box(1, 3)
    where, note = planish.adapt(mesh, 0.1, boundary="fixed", device=device).summary.notes
    assert "on the way to held edges" in where
    assert "cells where the sizes ask for" in note and note.endswith("on the fixed boundary")
    assert not planish.adapt(mesh, 0.8, boundary="fixed", device=device).summary.notes


def test_round_tensors_make_no_needles_on_a_fixed_boundary(device):
    out = planish.adapt(box(3, 2), np.eye(2) / 0.02**2, boundary="fixed", device=device)
    assert planish.quality(out).min > 0.25 and len(out.cells) > 0.5 * out.summary.predicted_cells
