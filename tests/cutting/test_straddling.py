"""Facets lie astride the level of values, so that each side has the level set's size."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from invariants import measures
from shapes import box

import planish

RADIUS, SIZES = 0.3, {2: 0.1, 3: 0.11}  # facets with their corners on the level lose 2% and 5%


def distance(points, centre=0.5):
    return np.linalg.norm(points - centre, axis=1) - RADIUS


def error_of(mesh):
    dimension = mesh.cells.shape[1] - 1
    whole = np.pi * RADIUS**2 * (4 / 3 * RADIUS) ** (dimension - 2)
    return abs(measures(mesh.points, mesh.cells[mesh.tags == 3]).sum() / whole - 1)


def with_ball(dimension, device):
    mesh = planish.adapt(box(2, dimension), SIZES[dimension], device=device)
    mesh.point_data = {"phi": distance(mesh.points)}
    return mesh


def test_every_verb_keeps_the_size_of_the_body(dimension, device):
    mesh, size = with_ball(dimension, device), SIZES[dimension]
    out = planish.cut(mesh, "phi", device=device)
    assert len(out.cells) < 1.05 * len(mesh.cells)
    finer = planish.adapt(out, size / 2, device=device)
    others = planish.smooth(out, device=device), planish.improve(out, device=device)
    for each in (out, finer, *others, planish.cut(mesh, "phi", keep="inside", size=size, device=device)):
        assert error_of(each) < 0.003
    offsets = [distance(each.points[each.facets.ravel()]).mean() for each in (out, finer)]
    assert offsets[0] > 3 * offsets[1] > 0
    assert np.abs(finer.point_data["phi"] - distance(finer.points))[finer.facets].max() < 0.25 * offsets[0]


@pytest.mark.parametrize("keep", ["both", "inside"])
def test_a_cut_from_a_file_is_refined_towards_the_level(dimension, device, keep, tmp_path):
    planish.write(path := tmp_path / "cut.vtu", planish.cut(with_ball(dimension, device), "phi", keep=keep))
    read = planish.read(path)
    for out in (
        planish.adapt(read, SIZES[dimension] / 2, device=device),
        planish.smooth(read, device=device),
    ):
        assert error_of(out) < 0.005


@pytest.mark.filterwarnings("ignore:.*without their names")
@pytest.mark.parametrize("keep", ["both", "inside"])
def test_a_file_tells_any_level_from_verb_to_verb(dimension, device, keep, tmp_path):
    def bell(distances):
        return 7 - np.exp(-9 * (distances + RADIUS) ** 2)

    mesh = with_ball(dimension, device)
    mesh.point_data["phi"] = bell(mesh.point_data["phi"])
    mesh = planish.cut(mesh, "phi", bell(0.0), keep=keep, device=device)
    for size in SIZES[dimension], SIZES[dimension] / 2:
        planish.write(path := tmp_path / "cut.meshb", mesh)
        mesh = planish.adapt(planish.read(path), size, device=device)
        assert error_of(mesh) < 0.003


def test_one_side_alone_has_true_values_on_the_interface(dimension, device):
    mesh = with_ball(dimension, device)
    mesh.point_data["phi"] += 50
    out = planish.cut(mesh, "phi", 50, keep="inside", device=device)
    corners = out.facets.ravel()
    assert out.point_data["phi"][corners] - 50 == pytest.approx(distance(out.points[corners]), abs=5e-4)


@pytest.mark.parametrize("level", [0.0, 300.0])
def test_a_solution_that_is_nearly_constant_on_an_interface_does_not_move_it(device, level):
    cut = planish.cut(with_ball(2, device), distance, device=device)
    errors = np.random.default_rng(0).normal(0, 1e-3, len(cut.points))
    solved = replace(cut, model=None, level_sets={}, point_data={"T": level + distance(cut.points) + errors})
    out = planish.adapt(solved, 0.02, device=device)
    assert np.abs(distance(out.points[out.facets.ravel()])).max() < 1e-4


def test_the_carried_field_does_not_feed_the_offsets_back(dimension, device):
    mesh = with_ball(dimension, device)
    for _ in range(6):
        mesh = planish.adapt(planish.cut(mesh, "phi", device=device), SIZES[dimension], device=device)
    assert error_of(mesh) < 0.003


def test_nor_does_a_distance_from_the_facets(device):
    mesh = planish.cut(with_ball(2, device), "phi", device=device)
    for step in 0.005 * np.tile([1, -1], 3):
        starts, ends = mesh.points[mesh.facets].transpose(1, 0, 2)
        ways, sides = mesh.points[:, None] - starts, ends - starts
        shares = np.clip((ways * sides).sum(axis=2) / (sides**2).sum(axis=1), 0, 1)
        values = np.linalg.norm(ways - shares[..., None] * sides, axis=2).min(axis=1)
        values[np.unique(mesh.cells[mesh.tags == 3])] *= -1
        mesh = planish.cut(mesh, values + step, device=device)
    assert error_of(mesh) < 0.003


def test_a_body_that_crosses_the_boundary_keeps_its_size(device):
    mesh = with_ball(2, device)
    out = planish.cut(mesh, distance(mesh.points, [0.5, 0.0]), device=device)
    assert error_of(out) == pytest.approx(0.5, abs=0.002)
    assert measures(out.points, out.cells).sum() == pytest.approx(1, abs=1e-13)


def test_exact_zeros_on_a_curve_stay(device):
    mesh = planish.cut(with_ball(2, device), distance, device=device)
    values = distance(mesh.points)
    values[mesh.facets] = 0
    out = planish.cut(mesh, values, device=device)
    assert np.abs(distance(out.points[out.facets.ravel()])).max() < 1e-5


def test_an_earlier_interface_that_is_kept_keeps_its_body(device):
    mesh = planish.cut(with_ball(2, device), "phi", device=device)
    out = planish.cut(mesh, mesh.points[:, 0], 0.1, tags={2: (5, 6)}, interface_tag=11, device=device)
    assert error_of(out) < 0.003


@pytest.mark.parametrize("exact", [False, True])
def test_an_even_polygon_from_a_file_keeps_its_size(device, exact):
    """Its offsets are all alike, so only the level's being round tells them from another level."""

    def bowl(points, centre):
        return ((points - centre) ** 2).sum(axis=1) + 0.5 - 0.3**2

    square = planish.adapt(box(2, 2), 0.06, device=device)
    for centre in [0.42, 0.5], [0.46, 0.55], [0.52, 0.5]:
        mesh = replace(square, point_data={"phi": bowl(square.points, centre)})
        mesh = planish.cut(
            mesh, partial(bowl, centre=centre) if exact else "phi", 0.5, keep="inside", device=device
        )
        mesh = replace(planish.adapt(mesh, 0.07, device=device), model=None, level_sets={})
        out = planish.adapt(mesh, 0.02, device=device)
        assert measures(out.points, out.cells).sum() == pytest.approx(np.pi * 0.3**2, rel=0.002)
