"""What is geometry and what is noise; and the sizes that a cut keeps."""

from dataclasses import replace

import numpy as np
import pytest
from invariants import measures
from round_shapes import ball
from shapes import box

import planish


def radii(points, centre=0.0):
    return np.linalg.norm(points - centre, axis=1)


def inside_of(mesh):
    return measures(mesh.points, mesh.cells[mesh.tags == 3]).sum()


def annulus(size, device):
    """Between the radii 0.4 and 1."""
    own = np.arange(32)
    ring, onward = np.column_stack([np.cos(own * np.pi / 16), np.sin(own * np.pi / 16)]), np.roll(own, -1)
    cells = np.hstack([[own, onward, own + 32], [onward, onward + 32, own + 32]]).T
    return planish.adapt(planish.Mesh(np.vstack([0.4 * ring, ring]), cells), size, device=device)


@pytest.mark.parametrize("size", [None, 0.08])
@pytest.mark.parametrize(("thickness", "noise"), [(0.01, 0.0), (0.004, 0.0), (0.01, 0.002)])
def test_a_coating_keeps_its_thickness(device, size, thickness, noise):
    mesh, radius = annulus(0.08, device), 0.4 + thickness
    values = radii(mesh.points) - radius + np.random.default_rng(0).normal(0, noise, len(mesh.points))
    out = planish.cut(mesh, values, size=size, device=device)
    assert inside_of(out) == pytest.approx(np.pi * (radius**2 - 0.16), rel=0.1)
    assert np.abs(radii(out.points[out.facets.ravel()]) - radius).max() < 2e-4 + 4 * noise


def test_a_coating_on_a_ball_is_as_round_as_the_ball(device):
    mesh = planish.adapt(ball(4, 3), 0.25, device=device)
    out = planish.adapt(planish.cut(mesh, 0.98 - radii(mesh.points), device=device), 0.2, device=device)
    assert np.abs(radii(out.points[out.facets.ravel()]) - 0.98).max() < 2e-3


def noisy_ball(dimension, device):
    size = 0.03 if dimension == 2 else 0.1
    mesh = planish.adapt(box(2, dimension), size, device=device)
    noise = np.random.default_rng(0).normal(0, 0.3 * size, len(mesh.points))
    return mesh, radii(mesh.points, 0.5) - 0.3 + noise, size


def test_noise_is_not_refined(dimension, device):
    mesh, values, size = noisy_ball(dimension, device)
    first = planish.cut(mesh, values, size=size, device=device)
    later = planish.adapt(planish.cut(mesh, values, device=device), size, device=device)
    for out in (first, later, planish.adapt(later, size, device=device)):
        assert len(out.cells) < 1.12 * len(mesh.cells) and out.summary.worst.quality > 0.4


def test_a_tolerance_that_is_given_is_refined_for_in_noise_too(device):
    mesh, values, size = noisy_ball(2, device)
    counts = [
        len(planish.cut(mesh, values, size=size, max_deviation=share * size, device=device).facets)
        for share in (1.0, 0.15, 0.005)
    ]
    assert counts[0] < 1.2 * counts[1] and counts[2] > 2 * counts[1]


def test_smooth_values_are_refined_for_their_curvature(device):
    mesh = planish.adapt(box(2, 2), 0.03, device=device)
    out = planish.cut(mesh, radii(mesh.points, 0.5) - 0.1, size=0.2, device=device)
    assert len(out.facets) >= 10


@pytest.mark.parametrize("remembering", [True, False])
def test_many_cuts_keep_the_count(device, remembering):
    start = mesh = planish.adapt(box(2, 2), 0.05, device=device)
    for angle in 0.25 * np.arange(60):
        values = radii(mesh.points, 0.5 + 0.15 * np.array([np.cos(angle), np.sin(angle)])) - 0.25
        mesh = planish.cut(mesh if remembering else replace(mesh, summary=None), values, device=device)
    assert len(mesh.cells) == pytest.approx(len(start.cells), rel=0.02 if remembering else 0.04)


def test_the_small_cells_of_an_earlier_cut_do_not_stay(device):
    mesh = planish.adapt(box(2, 2), 0.1, device=device)
    least = measures(mesh.points, mesh.cells).min()
    for value in (1e-3, 0.06, 0.13):
        mesh = planish.cut(mesh, mesh.points.sum(axis=1), value, device=device)
    assert measures(mesh.points, mesh.cells).min() > 0.4 * least
