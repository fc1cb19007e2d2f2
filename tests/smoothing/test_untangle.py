from dataclasses import replace

import numpy as np
import pytest
from invariants import check, check_identical, signed_sizes, walls_of
from scores import qualities
from shapes import assorted, box, ell, hollow, on_boundary, turned, wavy_metric

import planish
from planish import TangleError


def inside(mesh, move):
    """The mesh with its inner points replaced by a function of them."""
    points, inner = mesh.points.copy(), ~on_boundary(mesh)
    points[inner] = move(points[inner], np.random.default_rng(0))
    return replace(mesh, points=points)


def shuffled(mesh):
    return inside(mesh, lambda points, random: random.permutation(points))


def with_body_moved(mesh, shift=0.0, degrees=0.0):
    """Only the walls of the hollow move."""
    points = mesh.points - 0.5
    body = on_boundary(mesh) & (np.abs(points).max(axis=1) < 0.25)
    sine, cosine = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    points[body, :2] = points[body, :2] @ [[cosine, sine], [-sine, cosine]] + shift
    return replace(mesh, points=points + 0.5)


def squeezed(mesh):
    """Only the boundary is, so that most inner vertices are left outside."""
    points = mesh.points.copy()
    points[on_boundary(mesh), 0] *= 0.4
    return replace(mesh, points=points)


TANGLES = {
    "noise": lambda n, d: inside(box(n, d), lambda points, random: random.normal(points, 0.6 / n)),
    "shuffled": lambda n, d: shuffled(box(n, d)),
    "shuffled L": lambda n, d: shuffled(ell(n, d)),
    "shuffled round a hole": lambda n, d: shuffled(hollow(n, d)),
    "all at one point outside": lambda n, d: inside(box(n, d), lambda points, random: 30.0),
    "body shifted": lambda n, d: with_body_moved(hollow(n, d), shift=0.25),
    "body turned": lambda n, d: with_body_moved(hollow(n, d), degrees=80),
    "squeezed": lambda n, d: squeezed(box(n, d)),
}


@pytest.mark.parametrize("name", TANGLES)
@pytest.mark.parametrize("divisions, dimension", [(16, 2), (80, 2), (8, 3)])
def test_a_tangle_that_can_be_undone_is(device, name, divisions, dimension):
    mesh = TANGLES[name](divisions, dimension)
    assert signed_sizes(mesh.points, mesh.cells).min() < 0
    check(mesh, result := planish.smooth(mesh, device=device))
    assert qualities(result).min() > 0.02 and qualities(result).mean() > 0.5


def test_a_deep_tangle_of_tetrahedra(device):
    mesh = with_body_moved(hollow(16, 3), shift=0.3)
    check(mesh, result := planish.smooth(mesh, device=device))
    assert qualities(result).min() > 0.1


def test_untangling_gives_the_same_bits_on_any_thread_count(device):
    mesh = with_body_moved(hollow(80, 2), shift=0.25)
    check_identical(*(planish.smooth(mesh, device=device, threads=threads) for threads in (1, 4)))


@pytest.mark.parametrize("verb", [planish.smooth, planish.improve, planish.adapt])
def test_every_verb_untangles_negative_cells_with_materials_and_a_metric(device, dimension, verb):
    mesh = assorted(dimension)
    metric = wavy_metric(dimension, 0.15, 2.0)
    walls = np.isin(np.arange(len(mesh.points)), walls_of(mesh))
    mesh.points[~walls] += np.random.default_rng(0).normal(0, 0.08, mesh.points[~walls].shape)
    mesh = turned(mesh)
    check(mesh, result := verb(mesh, metric, device=device))
    assert result.summary.metric == pytest.approx(metric(result.points))


def test_a_small_tangle_leaves_the_far_field_alone(device):
    mesh = box(40, 2)
    mesh.points[(mesh.points == 0.25).all(axis=1)] += 0.06
    check(mesh, result := planish.smooth(mesh, sweeps=0, device=device))
    far = np.abs(mesh.points - 0.25).max(axis=1) > 0.4
    assert np.array_equal(result.points[far], mesh.points[far])


@pytest.mark.parametrize("verb", [planish.smooth, planish.improve])
def test_a_tangle_that_remains_is_an_error_that_names_its_cells(device, dimension, verb):
    mesh = box(4, dimension)
    mesh.points[(mesh.points == 0.5).all(axis=1), 0] += 0.3
    inverted = np.flatnonzero(signed_sizes(mesh.points, mesh.cells) <= 0).tolist()
    with pytest.raises(TangleError, match=rf"cell {inverted[0]} at \(0\.\d+, 0\.\d+") as caught:
        verb(mesh, frozen=np.ones(len(mesh.points), bool), device=device)
    assert list(caught.value.cells) == inverted


def test_walls_that_cross_are_reported_where_they_cross(device):
    mesh = with_body_moved(hollow(24, 2), shift=0.45)
    with pytest.raises(TangleError, match="check the boundary") as caught:
        planish.smooth(mesh, device=device)
    assert 0 < len(caught.value.cells) <= (signed_sizes(mesh.points, mesh.cells) <= 0).sum()


def test_other_methods_refer_a_tangle_to_newton(device):
    with pytest.raises(TangleError, match="try the method newton"):
        planish.smooth(shuffled(box(12, 2)), method="smart-laplacian", device=device)
