from dataclasses import replace

import numpy as np
import pytest
from invariants import measures
from round_shapes import ball, skin_of
from shapes import box

import planish


def test_a_carried_level_set_keeps_its_body(device):
    """The circle shrinks and grows back at a constant speed, twice over."""
    mesh = planish.adapt(box(2, 2), 0.04, device=device)
    mesh.point_data = {"phi": np.linalg.norm(mesh.points - 0.5, axis=1) - 0.3}
    start = mesh = planish.cut(mesh, "phi", size=0.04, device=device)
    for step in 0.008 * np.repeat([1, -1, 1, -1], 8):
        mesh.point_data["phi"] = mesh.point_data["phi"] + step
        mesh = planish.cut(mesh, "phi", size=0.04, device=device)
    before, after = (measures(each.points, each.cells[each.tags == 3]).sum() for each in (start, mesh))
    assert after == pytest.approx(before, rel=1e-3)
    assert len(mesh.cells) == pytest.approx(len(start.cells), rel=0.05) and list(mesh.point_data) == ["phi"]


def test_a_linear_level_set_stays_exact(dimension, device):
    mesh = box(6, dimension, jitter=0.2)
    mesh = replace(mesh, points=np.vstack([mesh.points, np.full(dimension, 2.0)]))
    mesh.point_data = {"phi": mesh.points.sum(axis=1)}
    out = planish.cut(mesh, "phi", 0.9, device=device)
    np.testing.assert_allclose(out.point_data["phi"], out.points.sum(axis=1), atol=1e-13)


def test_a_density_keeps_its_bounds_and_its_sides(dimension, device):
    mesh = box(8, dimension)
    mesh.point_data = {"rho": (np.linalg.norm(mesh.points - 0.5, axis=1) > 0.3).astype(np.float32)}
    out = planish.cut(mesh, "rho", 0.5, device=device)
    rho = out.point_data["rho"]
    assert (rho.dtype, rho.min(), rho.max()) == (np.float32, 0, 1)
    assert rho[out.cells[out.tags == 3]].max() <= 0.5 <= rho[out.cells[out.tags == 2]].min()


def bowl(points):
    return ((points - 0.5) ** 2).sum(axis=1) - 0.09


def cut_bowl(dimension, device):
    """With a second field, which is convex too."""
    mesh = box(8, dimension, jitter=0.2)
    mesh.point_data = {"phi": bowl(mesh.points), "other": (mesh.points**2).sum(axis=1)}
    return planish.cut(mesh, "phi", device=device)


def error_of(mesh):
    """Linear interpolation adds about 3e-3."""
    return abs(np.mean(mesh.point_data["phi"] - bowl(mesh.points[:, :2])))


@pytest.mark.parametrize("verb", ["adapt", "transfer", "smooth"])
def test_later_verbs_carry_the_level_set_and_no_other_field(device, verb):
    def carried(mesh):
        if verb == "transfer":
            return planish.transfer(mesh, box(11, 2), device=device)
        return getattr(planish, verb)(mesh, *[0.07] * (verb == "adapt"), device=device)

    mesh = cut_bowl(2, device)
    mesh.point_data["phi"] = bowl(mesh.points) + 0.01  # it has moved on since the cut
    out, linear = carried(mesh), carried(replace(mesh, level_sets={}, facet_tags=mesh.facet_tags + 1))
    assert out.level_sets == {"phi": 0.0}
    errors = [np.mean(each.point_data["phi"] - 0.01 - bowl(each.points)) for each in (out, linear)]
    assert abs(errors[0]) < 0.25 * errors[1]
    assert np.array_equal(out.point_data["other"], linear.point_data["other"])


def test_rounds_of_cutting_and_adapting_keep_the_body(dimension, device):
    mesh, sizes = planish.adapt(box(2, dimension), 0.1, device=device), []
    mesh.point_data = {"phi": bowl(mesh.points)}
    for step in 0.012 * np.tile([1, -1], 6):
        mesh.point_data["phi"] = mesh.point_data["phi"] + step
        mesh = planish.adapt(planish.cut(mesh, "phi", device=device), 0.1, device=device)
        sizes.append(measures(mesh.points, mesh.cells[mesh.tags == 3]).sum())
    assert sizes[-1] == pytest.approx(sizes[1], rel=0.005)
    assert np.abs(mesh.point_data["phi"] - bowl(mesh.points))[mesh.facets].max() < 5e-4


@pytest.mark.parametrize("size", [0.1001, 0.1003, 0.1007])
def test_a_corner_that_moves_straight_off_the_interface_follows_the_slope(device, size):
    mesh = planish.adapt(box(2, 3), size, device=device)
    mesh.point_data = {"phi": bowl(mesh.points)}
    for step in 0.012, -0.012:
        mesh.point_data["phi"] = mesh.point_data["phi"] + step
        mesh = planish.adapt(planish.cut(mesh, "phi", device=device), 0.1, device=device)
    assert np.abs(mesh.point_data["phi"] - bowl(mesh.points))[mesh.facets].max() < 5e-4


def test_the_level_set_of_a_file_is_known_by_its_interface(tmp_path):
    mesh = cut_bowl(2, "cpu")
    mesh.point_data["velocity"] = mesh.point_data["phi"] ** 2 * (mesh.points[:, 0] - 0.5)  # zero there too
    planish.write(tmp_path / "cut.vtu", mesh)
    read = planish.read(tmp_path / "cut.vtu")
    known, out = (planish.adapt(each, 0.07) for each in (replace(read, level_sets={"phi": 0.0}), read))
    np.testing.assert_equal(out.point_data, known.point_data)
    assert error_of(out) < 5e-4


def test_a_level_set_on_a_surface_is_not_carried_linearly(device):
    def level_set(points):
        return points[:, 2] - 0.8

    mesh = skin_of(ball(4, 3))
    mesh.point_data = {"phi": level_set(mesh.points), "copy": level_set(mesh.points)}
    out = planish.cut(mesh, "phi", device=device)
    errors = {name: np.abs(values - level_set(out.points)).mean() for name, values in out.point_data.items()}
    assert errors["phi"] < 0.5 * errors["copy"]


@pytest.mark.parametrize("far", [1e10, np.nan])
def test_what_lies_beyond_a_narrow_band_stays_out_of_it(device, far):
    mesh = planish.adapt(box(2, 2), 0.04, device=device)
    values = np.where(np.abs(bowl(mesh.points)) < 0.07, bowl(mesh.points), far * np.sign(bowl(mesh.points)))
    mesh = replace(mesh, point_data={"phi": values, "copy": values}, level_sets={"phi": 0.0})
    out = planish.transfer(mesh, box(21, 2), device=device)
    within = np.abs(out.point_data["copy"]) < 1
    assert np.abs(out.point_data["phi"] - bowl(out.points))[within].max() < 1e-3


def test_a_wave_does_not_grow_as_it_is_carried(device):
    meshes = [planish.adapt(box(2, 2), size, device=device) for size in (0.04, 0.043)]
    points = meshes[0].points
    wave, extremes = np.sin(10 * points[:, 0]), 3 * (points == 0).all(axis=1) - 3 * (points == 1).all(axis=1)
    mesh = replace(meshes[0], point_data={"phi": wave + extremes}, level_sets={"phi": 9.0})
    for turn in range(1, 21):
        mesh = planish.transfer(mesh, meshes[turn % 2], device=device)
    middle = (np.abs(points - 0.5) < 0.3).all(axis=1)
    carried, wave = mesh.point_data["phi"][middle], wave[middle]
    assert 0.995 < carried @ wave / (wave @ wave) < 1 and np.std(carried - wave) < 0.01
