"""Layers and profiles that are thinner than the cells."""

import numpy as np
import pytest
from invariants import measures
from round_shapes import ball
from shapes import box

import planish
from planish import PlanishError


def radii(points, centre=0.0):
    return np.linalg.norm(points - centre, axis=1)


def inside_of(mesh):
    return measures(mesh.points, mesh.cells[mesh.tags == 3]).sum()


@pytest.mark.parametrize("as_function", [False, True])
def test_a_coating_thinner_than_the_sag_keeps_its_volume(device, as_function):
    def level_set(points):
        return 0.988 - radii(points)

    mesh = planish.adapt(ball(4, 3), 0.4, max_deviation=0.05, device=device)
    out = planish.cut(mesh, level_set if as_function else level_set(mesh.points), device=device)
    assert inside_of(out) == pytest.approx(4 / 3 * np.pi * (1 - 0.988**3), rel=0.05)
    assert "refined along a thin layer" in out.summary.notes[0]


@pytest.mark.parametrize("size", [0.43, 0.5])
def test_a_coating_is_not_dented_where_its_values_fit_less_well(device, size):
    mesh = planish.adapt(ball(4, 3), size, max_deviation=0.07, device=device)
    out = planish.cut(mesh, 0.985 - radii(mesh.points), device=device)
    assert inside_of(out) == pytest.approx(4 / 3 * np.pi * (1 - 0.985**3), rel=0.1)


def test_a_coating_that_may_not_be_refined_is_refused(device):
    mesh = planish.adapt(ball(8, 2), 0.2, device=device)
    with pytest.raises(PlanishError, match=r"the inside is a layer about .* thick"):
        planish.cut(mesh, 0.999 - radii(mesh.points), size=0.2, min_size=0.2, device=device)
    core = planish.cut(
        mesh, 0.999 - radii(mesh.points), keep="outside", size=0.2, min_size=0.2, device=device
    )
    assert len(core.cells) < 1.5 * len(mesh.cells)


def test_a_function_that_passes_between_the_vertices_is_refused(device):
    def ring(points):
        return np.abs(radii(points, 0.5) - 0.3) - 0.015

    mesh = box(8, 2)
    with pytest.raises(PlanishError, match="of the inside is too thin for the cells"):
        planish.cut(mesh, ring, device=device)
    assert inside_of(planish.cut(mesh, ring, size=0.02, device=device)) == pytest.approx(
        0.018 * np.pi, rel=0.01
    )


@pytest.mark.parametrize(
    ("profile", "depth"),
    [(lambda y: 0.5 - np.exp(-y), np.log(2)), (lambda y: np.tanh(y) - 0.5, np.arctanh(0.5))],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_steep_profile_at_a_wall(dimension, device, profile, depth, sign):
    mesh = box(6, dimension, jitter=0.2)
    out = planish.cut(mesh, sign * profile(mesh.points[:, 0] / 0.05), device=device)
    assert (inside_of(out) if sign > 0 else 1 - inside_of(out)) == pytest.approx(0.05 * depth, rel=1e-3)


def test_a_sharp_phase_field_is_cut_as_well_as_a_distance(device):
    mesh = box(20, 2, jitter=0.2)
    out = planish.cut(mesh, np.tanh((radii(mesh.points, 0.5) - 0.3) / 0.015), device=device)
    out = planish.adapt(out, 0.012, device=device)  # whose facets are so short that their corners are on it
    assert np.abs(radii(out.points[out.facets.ravel()], 0.5) - 0.3).max() < 2e-4
