from dataclasses import replace

import numpy as np
import pytest
from invariants import check, check_identical, signed_sizes
from scores import qualities
from shapes import assorted, box, on_boundary, slanted, wavy_metric, with_sides

import planish
from planish import Mesh, PlanishError, TangleError


@pytest.mark.parametrize(
    "dimension, seed", [(2, seed) for seed in range(6)] + [(3, seed) for seed in range(2)]
)
def test_random_meshes_get_better_at_their_own_sizes(device, dimension, seed):
    mesh = assorted(dimension, seed)
    for metric in (None, wavy_metric(dimension, 1e-3, 3.0, seed)):
        check(mesh, result := planish.improve(mesh, metric, device=device))
        before, after = qualities(mesh, metric), qualities(result, metric)
        assert after.min() > max(before.min(), 0.45) and after.mean() > max(before.mean(), 0.8)
        assert len(result.cells) == pytest.approx(len(mesh.cells), rel=0.1)


def test_a_graded_mesh_stays_graded(device, dimension):
    mesh = planish.adapt(
        box(2, dimension), lambda points: 0.01 * dimension**1.7 + 0.2 * points[:, 0], device=device
    )
    result = planish.improve(mesh, device=device)
    old, new = (np.histogram(part.points[:, 0], [0, 0.1, 0.4, 1])[0] for part in (mesh, result))
    assert new == pytest.approx(old, rel=0.15)


def test_tetrahedra_with_no_faces_stored_find_their_boundary_and_get_no_worse(device):
    mesh = slanted(box(6, 3, 0.5))
    for _ in range(3):
        check(mesh, result := planish.improve(mesh, device=device))
        assert qualities(result).min() >= qualities(mesh).min() - 1e-12 and result.facets is None
        mesh = result


def test_a_sliver_that_lies_on_a_flat_face(device):
    mesh = with_sides(box(4, 3))
    above = np.flatnonzero((mesh.points == [0.5, 0.5, 0.25]).all(axis=1))
    mesh.points[above, 2] = 1e-6
    assert qualities(mesh).min() < 0.001
    for options in ({}, {"boundary": "fixed"}, {"threshold": 0.3}):
        check(mesh, result := planish.improve(mesh, device=device, **options))
        assert qualities(result).min() > 0.3


def test_a_sliver_with_all_its_corners_on_a_flat_face(device):
    mesh = box(4, 3)
    square = [
        np.flatnonzero((mesh.points == [x, y, 0]).all(axis=1))[0] for x in (0.25, 0.5) for y in (0.25, 0.5)
    ]
    mesh = Mesh(mesh.points, np.vstack([mesh.cells, square]))
    result = planish.improve(mesh, device=device)
    check(box(4, 3), result)
    assert qualities(result).min() > 0.3


@pytest.mark.parametrize("verb", [planish.smooth, planish.improve])
def test_a_cell_of_zero_size_inside_is_repaired(device, dimension, verb):
    mesh = box(4, dimension)
    first, second = np.flatnonzero(~on_boundary(mesh))[:2]
    mesh.points[first] = mesh.points[second]
    check(mesh, result := verb(mesh, device=device))
    assert qualities(result).min() > 0.5


def test_a_cell_of_zero_size_on_a_wall_is_repaired_or_else_reported(device, dimension):
    mesh = box(4, dimension)
    mesh.points[1] = mesh.points[2]
    flat = np.flatnonzero(signed_sizes(mesh.points, mesh.cells) == 0).tolist()
    result = planish.improve(mesh, device=device)
    check(box(4, dimension), result)
    assert qualities(result).min() > 0.5
    with pytest.raises(TangleError, match=rf"cell {flat[0]} at \(") as caught:
        planish.improve(mesh, boundary="fixed", device=device)
    assert sorted(caught.value.cells) == flat


def test_a_threshold_touches_only_the_bad_cells_and_their_neighbours(device, dimension):
    mesh = box(16 if dimension == 2 else 10, dimension)
    check_identical(planish.improve(mesh, threshold=0.3, device=device), mesh)
    culprit = np.argmin(np.linalg.norm(mesh.points - 0.3, axis=1))
    mesh.points[culprit] += 0.92 * (mesh.points[culprit + 1] - mesh.points[culprit])
    bad = qualities(mesh) < 0.4
    check(mesh, result := planish.improve(mesh, threshold=0.4, device=device))
    assert bad.any() and result.summary.converged and qualities(result).min() >= 0.4
    beside = np.isin(mesh.cells, mesh.cells[bad]).any(axis=1)  # a swap may pass the fault on to these
    others, new = np.setdiff1d(mesh.cells, mesh.cells[beside]), result.summary.old_to_new
    assert np.array_equal(result.points[new[others]], mesh.points[others])
    far = mesh.cells[np.isin(mesh.cells, others).all(axis=1)]
    assert set(map(tuple, new[far].tolist())) <= set(map(tuple, result.cells.tolist()))


def test_a_threshold_that_cannot_be_met_is_not_called_converged(device):
    mesh = box(4, 2, 0.3)
    thin = replace(mesh, points=mesh.points @ [[1, 0], [0.99, 0.1]])
    assert not planish.improve(thin, "isotropic", threshold=0.5, device=device).summary.converged


@pytest.mark.parametrize("threshold", [0, 1, -0.5, np.nan, "0.3"])
def test_a_bad_threshold_is_refused(threshold):
    with pytest.raises(PlanishError, match="threshold must be"):
        planish.improve(box(2, 2), threshold=threshold)
