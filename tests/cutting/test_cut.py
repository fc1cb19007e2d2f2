from dataclasses import replace

import numpy as np
import pytest
from invariants import check, check_identical, facets_of, measures
from layer_samples import extruded_ring, first_cells
from level_sets import density
from round_shapes import ball, skin_of
from shapes import boundary_facets, box, centres, with_halves, with_sheet, with_sides
from workloads import grid_pairs

import planish
from planish import PlanishError
from planish.mesh.mesh import Group

SLOPE = np.array([1.0, 0.37, 0.2])


def round_about(radius, centre=0.5):
    return lambda points: np.linalg.norm(points - centre, axis=1) - radius


def plane(offset):
    return lambda points: points @ SLOPE[: points.shape[1]] - offset


def size_of(mesh, tag):
    return measures(mesh.points, mesh.cells[mesh.tags == tag]).sum()


def interface(mesh, tag=10):
    return mesh.facets[mesh.facet_tags == tag]


def check_cut(before, after, worst=0.4, tolerance=0.0):
    """The same body, whose facets of tag 10 are just those between the cells of tags 3 and 2."""
    rest = {"facets": None, "facet_tags": None}
    if before.facets is not None:
        rest = {name: getattr(after, name)[after.facet_tags != 10] for name in rest}
    check(replace(before, tags=None), replace(after, tags=None, **rest), tolerance=tolerance)
    facets, numbers, _ = facets_of(after.cells)
    between = np.intersect1d(numbers[after.tags == 3], numbers[after.tags == 2])
    assert sorted(np.sort(interface(after)).tolist()) == facets[between].tolist()
    assert planish.quality(after).min >= worst


@pytest.mark.parametrize("radius", [0.3, 0.31, 0.6])
def test_a_sphere_is_cut_at_the_sizes_of_the_input(dimension, device, radius):
    mesh, level_set = with_sides(planish.adapt(box(2, dimension), 0.15)), round_about(radius)
    out = planish.cut(mesh, level_set(mesh.points), device=device)
    check_cut(mesh, out, worst=0.5)
    assert len(out.cells) < 1.25 * len(mesh.cells)
    assert np.abs(level_set(out.points[interface(out).ravel()])).max() < 0.02
    assert np.array_equal(level_set(centres(out)) < 0, out.tags == 3)
    assert len(planish.adapt(out, 0.15, min_size=0.075, device=device).cells) < 2.5 * len(mesh.cells)


def test_a_function_gives_vertices_on_its_level(dimension, device):
    mesh, level_set = box(7, dimension, jitter=0.2), round_about(0.0, centre=0.3)
    out = planish.cut(mesh, level_set, value=0.45, device=device)
    check_cut(mesh, out)
    np.testing.assert_allclose(level_set(out.points[interface(out).ravel()]), 0.45, atol=1e-11)
    assert out.summary.notes == []


def test_the_distance_falls_at_second_order(dimension, device):
    level_set, distances = round_about(0.33), []
    for size in (0.1, 0.05) if dimension == 3 else (0.02, 0.01):
        mesh = planish.adapt(box(2, dimension), size, device=device)
        out = planish.cut(mesh, level_set(mesh.points), device=device)
        distances.append(np.abs(level_set(centres(out, interface(out)))).mean())
    assert distances[0] > 3.3 * distances[1]


def test_cells_far_from_the_level_stay(device):
    mesh = box(12, 3)
    out = planish.cut(mesh, plane(0.3)(mesh.points), device=device)
    far = out.summary.old_to_new[mesh.cells[centres(mesh)[:, 0] > 0.75]]
    assert set(map(tuple, far.tolist())) <= set(map(tuple, out.cells.tolist()))
    assert np.array_equal(out.points[far], mesh.points[mesh.cells[centres(mesh)[:, 0] > 0.75]])


def test_a_plane_is_exact_and_its_facets_face_outward(dimension, device):
    mesh = box(6, dimension, jitter=0.2)
    out = planish.cut(mesh, plane(0.7)(mesh.points), device=device)
    check_cut(mesh, out)
    assert size_of(out, 3) == pytest.approx(0.7 - SLOPE[1:dimension].sum() / 2, abs=1e-13)
    corners = out.points[interface(out)]
    frames = np.concatenate(
        [corners[:, 1:] - corners[:, :1], np.tile(SLOPE[:dimension], (len(corners), 1, 1))], 1
    )
    assert (np.linalg.det(np.roll(frames, 1, axis=1)) > 0).all()


def test_noise_leaves_no_poor_cell(device):
    mesh = box(10, 3)
    out = planish.cut(mesh, density(mesh.points), device=device)
    check_cut(mesh, out)
    check_identical(out, planish.cut(mesh, density(mesh.points), device=device, threads=1))


@pytest.mark.parametrize("as_function", [False, True])
def test_exact_zeros(dimension, device, as_function):
    def cube(points):
        return np.abs(points - 0.5).max(axis=1) - 0.25

    def half(points):
        return points[:, 0] - 0.5

    mesh = box(4 if as_function else 8, dimension)
    for level_set, size in ((cube, 0.5**dimension), (half, 0.5)):
        out = planish.cut(mesh, level_set if as_function else level_set(mesh.points), device=device)
        check_cut(mesh, out)
        assert size_of(out, 3) == pytest.approx(size, rel=1e-13)


def test_a_level_on_listed_facets_leaves_them_their_tag(dimension, device):
    mesh = with_sheet(box(4, dimension))
    out = planish.cut(mesh, mesh.points[:, 0], 0.5, device=device)
    assert set(out.facet_tags) == {7} and size_of(out, 3) == pytest.approx(0.5)


def test_a_level_that_touches_the_boundary(dimension, device):
    mesh = box(8, dimension)
    check_cut(mesh, planish.cut(mesh, round_about(0.5)(mesh.points), device=device), worst=0.3)


def test_a_field_of_one_sign(dimension, device):
    mesh = box(3, dimension)
    x = mesh.points[:, 0]
    for values, tag in ((x + 1, 2), (x - 2, 3), (x, 2), (-x, 3), (0 * x, 2), (np.maximum(x - 0.5, 0), 2)):
        out = planish.cut(mesh, values, device=device)
        assert set(out.tags) == {tag} and out.facets is None and "no interface" in out.summary.notes[0]
        assert np.array_equal(out.points, mesh.points) and np.array_equal(out.cells, mesh.cells)
    with pytest.raises(PlanishError, match="no cell is inside"):
        planish.cut(mesh, x + 1, keep="inside", device=device)


@pytest.mark.parametrize(("keep", "tag", "far_end"), [("inside", 3, 2), ("outside", 2, 1)])
def test_one_side_is_kept_with_its_tags_and_fields(dimension, device, keep, tag, far_end):
    mesh = with_sides(box(5, dimension))
    mesh.point_data = {"phi": plane(0.7)(mesh.points), "u": mesh.points[:, 1].copy()}
    mesh.cell_data, mesh.facet_data = {"p": np.full(len(mesh.cells), 4.0)}, {"g": 1.0 * mesh.facet_tags}
    mesh.corners, mesh.corner_tags = np.array([0, len(mesh.points) - 1]), np.array([3, 2])
    both, out = (planish.cut(mesh, "phi", keep=each, device=device) for each in ("both", keep))
    assert set(out.tags) == {tag} and size_of(out, tag) == pytest.approx(size_of(both, tag))
    assert len(np.unique(out.cells)) == len(out.points)
    assert sorted(np.sort(out.facets).tolist()) == sorted(np.sort(boundary_facets(out)).tolist())
    assert far_end not in out.facet_tags and out.corner_tags.tolist() == [tag]
    np.testing.assert_allclose(out.point_data["u"], out.points[:, 1], atol=1e-13)
    np.testing.assert_allclose(out.cell_data["p"], 4.0)
    assert np.array_equal(out.facet_data["g"], out.facet_tags % 10)
    assert not out.point_data["phi"][interface(out)].any()
    assert not [note for note in out.summary.notes if "integral" in note]
    assert size_of(planish.adapt(out, 0.3, device=device), tag) == pytest.approx(size_of(out, tag))


def test_materials_are_mapped_or_left_uncut(dimension, device):
    mesh = replace(with_halves(box(6, dimension)), groups=[Group("left", dimension, 10)])
    out = planish.cut(mesh, mesh.points[:, 1], 0.4, tags={"left": (7, 8)}, interface_tag=5, device=device)
    assert [size_of(out, tag) for tag in (7, 8, 20)] == pytest.approx([0.2, 0.3, 0.5])
    assert measures(out.points, interface(out, 5)).sum() == pytest.approx(0.5)
    assert np.array_equal(out.vertices_of("left"), np.flatnonzero(out.points[:, 0] <= 0.5))
    for key in ("left", 10):
        again = planish.cut(out, out.points[:, 1], 0.8, tags={key: (7, 8)}, interface_tag=5, device=device)
        assert [size_of(again, tag) for tag in (7, 8, 20)] == pytest.approx([0.4, 0.1, 0.5])
        assert measures(again.points, again.facets).sum() == pytest.approx(0.5)


def test_materials_that_share_a_pair_stay_apart(device):
    mesh = with_halves(box(6, 2))
    mesh = replace(mesh, tags=mesh.tags // 10 + 1, groups=[Group("left", 2, 2), Group("right", 2, 3)])
    out = planish.cut(mesh, round_about(0.3)(mesh.points), tags=(3, 2), device=device)
    out = planish.cut(out, round_about(0.4)(out.points), device=device)
    assert list(out.cell_data) == ["old_tags"]
    assert np.array_equal(out.cell_data["old_tags"], np.where(centres(out)[:, 0] < 0.5, 2, 3))
    assert np.array_equal(out.vertices_of("right"), np.flatnonzero(out.points[:, 0] >= 0.5))


def test_small_islands_of_either_side_are_removed(dimension, device):
    def level_set(points):
        shell = np.maximum(round_about(0.3, 0.6)(points), -round_about(0.07, 0.6)(points))
        return np.minimum(shell, round_about(0.07, 0.2)(points))

    mesh = box(10, dimension)
    out = planish.cut(mesh, level_set(mesh.points), min_island=0.02, device=device)
    check_cut(mesh, out)
    assert out.summary.notes == ["2 islands were removed"]
    assert np.abs(round_about(0.3, 0.6)(out.points[out.facets.ravel()])).max() < 0.02


def test_a_curved_boundary_keeps_its_shape(dimension, device):
    mesh = ball(8 if dimension == 2 else 4, dimension)
    out = planish.cut(mesh, plane(0.1), device=device)
    check_cut(mesh, out, tolerance=0.02)
    assert np.abs(round_about(1, 0)(out.points[boundary_facets(out).ravel()])).max() < 2e-4
    assert np.abs(plane(0.1)(out.points[out.facets.ravel()])).max() < 1e-11


def test_a_boundary_that_was_fixed_is_still_curved_to_the_next_verb(device):
    out = planish.cut(ball(8, 2), round_about(0.5, 0), boundary="fixed", device=device)
    out = planish.adapt(out, 0.05, device=device)
    assert np.abs(round_about(1, 0)(out.points[boundary_facets(out).ravel()])).max() < 1e-4


def test_a_surface(device):
    mesh = skin_of(ball(4, 3))
    for level_set in (plane(0.1), plane(0.1)(mesh.points)):
        out = planish.cut(mesh, level_set, device=device)
        check_cut(mesh, out, tolerance=0.02)
        height = 1 + 0.1 / np.linalg.norm(SLOPE)
        assert size_of(out, 3) == pytest.approx(2 * np.pi * height, rel=0.02)
        assert np.abs(round_about(1, 0)(out.points)).max() < 2e-4


def test_a_function_is_cut_at_sizes_that_the_input_is_far_from(dimension, device):
    mesh, level_set = box(1, dimension), round_about(0.3)
    out = planish.cut(mesh, level_set, size=0.15, device=device)
    check_cut(mesh, out)
    assert np.abs(level_set(out.points[out.facets.ravel()])).max() < 1e-11
    assert out.summary.converged and out.summary.metric is not None


def test_the_interface_has_a_tolerance_of_its_own(device):
    mesh, level_set = box(16, 2), round_about(0.3)
    out = planish.cut(mesh, level_set, size=0.2, max_deviation={10: 1e-3}, device=device)
    assert np.abs(level_set(centres(out, out.facets))).max() < 1e-3


def test_a_layer_stays_stretched(device):
    mesh = box(12, 2)
    mesh.points[:, 1] = (1.6 ** (12 * mesh.points[:, 1]) - 1) / (1.6**12 - 1)
    out = planish.cut(mesh, mesh.points[:, 0], 0.3, device=device)
    check_cut(mesh, out, worst=0.0)
    assert len(out.cells) < 1.3 * len(mesh.cells) and size_of(out, 3) == pytest.approx(0.3)
    far = (mesh.points[:, 0] > 0.9) & (mesh.points[:, 1] < 0.01)
    assert np.array_equal(out.points[out.summary.old_to_new[far]], mesh.points[far])


def test_periodic_boundaries_stay_matched(device):
    mesh = replace(box(12, 2), periodic=grid_pairs(12, 2))
    out = planish.cut(mesh, np.sin(2 * np.pi * mesh.points + 0.3).sum(axis=1), -0.4, device=device)
    check_cut(mesh, out)
    assert set(out.periodic.ravel()) == set(boundary_facets(out).ravel())
    np.testing.assert_allclose(np.abs(np.diff(out.points[out.periodic], axis=1)).sum(axis=2), 1.0)
    with pytest.raises(PlanishError, match="level_set is not periodic"):
        planish.cut(mesh, mesh.points[:, 0], 0.4, device=device)


def test_held_parts(device):
    mesh = with_sides(box(8, 2))
    out = planish.cut(mesh, mesh.points[:, 0], 0.3, boundary="fixed", device=device)
    check_cut(mesh, out)
    assert len(boundary_facets(out)) == len(mesh.facets) + 2
    with pytest.raises(PlanishError, match=r"as one at \(0.25, 0\), which is frozen"):
        planish.cut(mesh, mesh.points[:, 0], 0.3, frozen=[3], device=device)


@pytest.mark.parametrize("curved", [False, True])
def test_a_moving_level_leaves_no_trail(device, curved):
    mesh, counts = planish.adapt(ball(8, 2) if curved else box(2, 2), 0.08, device=device), []
    for angle in np.linspace(0, 2, 12):
        level_set = round_about(0.4, 0.7 * np.array([np.cos(angle), np.sin(angle)]))
        mesh = planish.adapt(planish.cut(mesh, level_set(mesh.points), device=device), 0.08, device=device)
        assert np.abs(level_set(mesh.points[mesh.facets.ravel()])).max() < 0.01
        counts.append(len(mesh.cells))
    assert max(counts) < 1.12 * min(counts) and len(mesh.model.corners) <= 6
    if curved:
        assert np.abs(round_about(1, 0)(mesh.points[boundary_facets(mesh).ravel()])).max() < 1e-4


@pytest.mark.filterwarnings("ignore::planish.io.FormatWarning")
@pytest.mark.parametrize("name", ["cut.msh", "cut.mesh", "cut.vtu"])
def test_an_earlier_cut_is_undone_after_a_file(tmp_path, name):
    mesh = box(8, 2)
    planish.write(tmp_path / name, planish.cut(mesh, mesh.points[:, 0], 0.3))
    read = planish.read(tmp_path / name)
    out = planish.cut(read, read.points[:, 0], 0.31)
    assert planish.quality(out).min > 0.5 and size_of(out, 3) == pytest.approx(0.31)
    planish.write(tmp_path / name, out)
    assert np.array_equal(np.sort(planish.read(tmp_path / name).tags), np.sort(out.tags))


def test_the_sets_of_a_deck_keep_their_cells(tmp_path):
    planish.write(
        tmp_path / "in.inp", replace(with_halves(box(4, 3)), groups=[Group("A", 3, 10), Group("B", 3, 20)])
    )
    mesh = planish.read(tmp_path / "in.inp")
    planish.write(tmp_path / "out.inp", planish.cut(mesh, mesh.points[:, 1], 0.4))
    out = planish.read(tmp_path / "out.inp")
    assert np.array_equal(out.vertices_of("A"), np.flatnonzero(out.points[:, 0] <= 0.5))
    assert np.array_equal(out.vertices_of("B"), np.flatnonzero(out.points[:, 0] >= 0.5))


X = box(2, 2).points[:, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level_set": np.where(np.arange(9) == 4, np.nan, X)}, r"nan at vertex 4, at \(0.5, 0.5\)"),
        ({"level_set": lambda p: np.where(p[:, 0] % 0.5, np.inf, p[:, 0] - 0.3)}, "inf at the point"),
        ({"level_set": X[1:]}, "one number for each vertex, 9 in all"),
        ({"level_set": "phi"}, "no vertex field 'phi'"),
        ({"level_set": None}, "must be real numbers"),
        ({"value": np.nan}, "value must be a finite number"),
        ({"keep": "left"}, "keep must be"),
        ({"tags": (4, 4)}, "two different tags"),
        ({"tags": {5: (1, 2)}}, "have the tag 5"),
        ({"interface_tag": 1.5}, "interface_tag must be an integer"),
        ({"min_island": 2}, "below 1"),
        ({"mesh": with_sheet(box(2, 2), 10)}, "choose another with interface_tag"),
        ({"mesh": box(2, 2).with_order(2)}, r"with_order\(1\)"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(PlanishError, match=message):
        planish.cut(**{"mesh": box(2, 2), "level_set": X} | options)


def test_values_far_from_the_level_may_be_anything_of_their_sign(device):
    mesh = box(14, 3)
    radii = np.linalg.norm(mesh.points - 0.5, axis=1)
    volumes = []
    for values in (radii - 0.3, np.where(radii < 0.45, radii - 0.3, 1e10)):
        out = planish.cut(mesh, values, device=device)
        volumes.append(measures(out.points, out.cells[out.tags == 3]).sum())
    assert volumes[1] == pytest.approx(volumes[0], rel=0.01)


@pytest.mark.parametrize("far", [1e30, 1e308])
def test_huge_values_beside_a_narrow_band_do_not_make_it_rounding(device, far):
    mesh = box(20, 2, jitter=0.2)
    values = round_about(0.3)(mesh.points)
    out = planish.cut(mesh, np.where(np.abs(values) < 0.09, values, far * np.sign(values)), device=device)
    assert size_of(out, 3) == pytest.approx(np.pi * 0.3**2, rel=2e-3)


def test_a_plateau_of_zeros_is_outside(dimension, device):
    mesh = box(8, dimension, jitter=0.2)
    values = np.minimum(round_about(0.3)(mesh.points), 0.0)
    below = mesh.cells[(values[mesh.cells] < 0).any(axis=1)]
    out = planish.cut(mesh, values, device=device)
    assert size_of(out, 3) == pytest.approx(measures(mesh.points, below).sum(), rel=0.02)


def test_a_function_is_not_asked_beyond_flat_walls(dimension, device):
    def on_grid(points):
        assert points.min() >= 0.0 and points.max() <= 1.0
        return round_about(0.52)(points)

    out = planish.cut(box(7, dimension, jitter=0.2), on_grid, device=device)
    assert np.abs(round_about(0.52)(out.points[interface(out).ravel()])).max() < 1e-3


def test_a_function_may_be_unknown_outside_the_mesh(device):
    def inside_only(points):
        return np.where(np.abs(points @ turn.T - 0.5).max(axis=1) < 0.5 + 1e-9, level_set(points), np.nan)

    turn, square = np.array([[0.8, 0.6], [-0.6, 0.8]]), box(7, 2, jitter=0.2)
    level_set = round_about(0.49, np.full(2, 0.5) @ turn)
    out = planish.cut(replace(square, points=square.points @ turn), inside_only, device=device)
    assert np.abs(level_set(out.points[interface(out).ravel()])).max() < 1e-8


def test_a_thin_layer_on_a_curved_wall_changes_only_where_it_is_cut(device):
    mesh = extruded_ring(1e-4, far=0.3, around=48)
    out = planish.cut(mesh, mesh.points[:, 1], 0.1, device=device)
    far = np.flatnonzero((np.abs(mesh.points[:, 1] - 0.1) > 0.15) & (np.hypot(*mesh.points.T) < 0.51))
    assert np.array_equal(out.points[out.summary.old_to_new[far]], mesh.points[far])
    assert np.count_nonzero(first_cells(out, np.unique(interface(out, 1))) > 1.1e-4) < 48 / 4


@pytest.mark.parametrize("size", [None, 0.07])
def test_pure_noise_leaves_no_poor_cell_at_its_necks_and_pinches(device, size):
    mesh = box(12, 3)
    out = planish.cut(mesh, np.random.default_rng(4).normal(size=len(mesh.points)), size=size, device=device)
    check_cut(mesh, out, worst=0.45)
    assert not any("could not reach" in note for note in out.summary.notes)
