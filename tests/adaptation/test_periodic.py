from dataclasses import replace

import numpy as np
import pytest
from gmsh_opinion import check_periodic_file, running_gmsh
from invariants import check, check_identical
from shapes import (
    boundary_facets,
    box,
    centres,
    renumbered,
    rotation,
    tensor,
    wavy_metric,
    with_halves,
    with_sides,
    without,
)

import planish
from planish.smoothing.methods import METHODS

SIZES = {2: 0.05, 3: 0.15}


def translations(dimension, count):
    return [lambda points, step=step: points + step for step in np.eye(dimension)[:count]]


def turn(degrees):
    def turned(points):
        plane = (points[:, 0] + 1j * points[:, 1]) * np.exp(1j * np.radians(degrees))
        return np.column_stack([plane.real, plane.imag, points[:, 2:]])

    return turned


def pairs_under(motion, mesh):
    """(image, original) for all vertices of the boundary whose image is one too."""
    rim = np.unique(boundary_facets(mesh))
    skew = np.sqrt([2, 3, 5])[: mesh.points.shape[1]]
    rim = rim[np.argsort(mesh.points[rim] @ skew)]
    moved = motion(mesh.points[rim])
    images = rim[np.searchsorted(mesh.points[rim] @ skew, moved @ skew - 1e-9) % len(rim)]
    found = (np.abs(mesh.points[images] - moved).max(axis=1) < 1e-9) & (images != rim)
    return np.column_stack([images, rim])[found]


def paired(mesh, motions):
    return replace(mesh, periodic=np.concatenate([pairs_under(motion, mesh) for motion in motions]))


def as_set(rows):
    return set(map(tuple, rows.tolist()))


def check_periodic(mesh, motions, sides):
    """The facets of each side are carried onto facets, and exactly the pairs that do so are listed."""
    facets = boundary_facets(mesh)
    for motion, on_side in zip(motions, sides, strict=True):
        pairs = pairs_under(motion, mesh)
        images = np.arange(len(mesh.points))
        images[pairs[:, 1]] = pairs[:, 0]
        own = facets[on_side(mesh.points)[facets].all(axis=1)]
        assert len(own) and not as_set(np.sort(images[own], axis=1)) & as_set(own)
        assert as_set(np.sort(images[own], axis=1)) <= as_set(facets)
    assert sorted(mesh.periodic.tolist()) == sorted(paired(mesh, motions).periodic.tolist())


def low_sides(count):
    return [lambda points, axis=axis: np.abs(points[:, axis]) < 1e-9 for axis in range(count)]


def wall_lengths(mesh, where):
    facets = boundary_facets(mesh)
    corners = mesh.points[facets[where(mesh.points)[facets].all(axis=1)]]
    return np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2)


@pytest.mark.parametrize("verb", [planish.smooth, planish.improve])
def test_smooth_and_improve_keep_the_pairs(dimension, verb, device):
    motions = translations(dimension, 2)
    mesh = paired(box(5, dimension, 0.35), motions)
    result = verb(mesh, device=device)
    check(mesh, result)
    check_periodic(result, motions, low_sides(2))
    assert planish.quality(result).mean > planish.quality(mesh).mean


def shaken_alike(divisions, dimension, seed=0):
    """A periodic box whose boundary is as poor as its inside."""
    mesh = paired(with_sides(box(divisions, dimension)), translations(dimension, dimension))
    places = np.round(mesh.points * divisions).astype(int) % divisions
    shifts = np.random.default_rng(seed).uniform(-0.23, 0.23, (divisions,) * dimension + (dimension,))
    mesh.points += np.where(places == 0, 0, shifts[*places.T]) / divisions
    return mesh


def check_periodic_box(before, after):
    dimension = before.points.shape[1]
    check(before, after)
    check_periodic(after, translations(dimension, dimension), low_sides(dimension))


@pytest.mark.parametrize("verb", [planish.smooth, planish.improve])
def test_smooth_and_improve_repair_periodic_boundaries(dimension, verb, device):
    mesh = shaken_alike(6, dimension)
    result, fixed = verb(mesh, device=device), verb(mesh, boundary="fixed", device=device)
    check_periodic_box(mesh, result)
    found, held, lattice = map(planish.quality, (result, fixed, box(6, dimension)))
    assert found.mean > max(held.mean, lattice.mean - 0.002) and found.min > held.min


@pytest.mark.parametrize("method", METHODS)
def test_every_method_moves_images_alike_and_lowers_no_worst_cell(method, device):
    mesh = shaken_alike(8, 2)
    with planish.Smoother(mesh, wavy_metric(2, 0.12), method=method, device=device) as smoother:
        before = smoother.qualities.min()
        smoother.run()
        assert smoother.moved[mesh.periodic].mean() > 0.3
        assert method == "laplacian" or smoother.qualities.min() >= before
        assert np.array_equal(*smoother.colours[mesh.periodic.T])
        check_periodic_box(mesh, smoother.result())


@pytest.mark.parametrize("method", METHODS)
def test_images_that_share_cells_move_together(method, device):
    x = np.arange(9) + np.r_[0, np.random.default_rng(0).uniform(-0.4, 0.4, 7), 0]
    cells = [[k, k + 1, k + 10] for k in range(8)] + [[k, k + 10, k + 9] for k in range(8)]
    pairs = np.c_[np.arange(9, 18), np.arange(9)]
    strip = planish.Mesh(np.c_[np.tile(x, 2), np.repeat([0, 1], 9)], cells, periodic=pairs)
    with planish.Smoother(strip, np.full(18, 1.1), method=method, device=device) as smoother:
        before = smoother.qualities.min()
        smoother.run()
        points = smoother.points
        assert smoother.qualities.min() > before
    assert np.allclose(points[9:] - points[:9], [0, 1], rtol=0, atol=1e-14)
    assert np.diff(points[:9, 0]).std() < np.diff(x).std()


@pytest.mark.parametrize("verb", [planish.smooth, planish.improve])
def test_freezing_the_originals_keeps_their_images_in_place(verb, device):
    mesh = shaken_alike(8, 2)
    result = verb(mesh, frozen=np.isin(np.arange(len(mesh.points)), mesh.periodic[:, 1]), device=device)
    assert np.array_equal(result.points[result.periodic], mesh.points[mesh.periodic])
    assert planish.quality(result).mean > planish.quality(mesh).mean


def test_a_smoother_keeps_a_sheared_box_periodic(device):
    mesh, shear = shaken_alike(8, 2), np.array([[1, 0], [0.3, 1]])
    with planish.Smoother(mesh, device=device) as smoother:
        smoother.points = mesh.points @ shear
        smoother.run()
        assert smoother.moved[mesh.periodic].any()
        check_periodic_box(mesh, replace(mesh, points=smoother.points @ np.linalg.inv(shear)))


@pytest.mark.parametrize("verb", [planish.smooth, planish.improve])
def test_a_large_shuffled_mesh_stays_periodic_while_it_is_reordered(verb, device, monkeypatch):
    monkeypatch.setattr("planish.topology.ordering.FEWEST_SCATTERED", 2000)
    mesh = paired(renumbered(shaken_alike(40, 2)), translations(2, 2))
    check_periodic_box(mesh, result := verb(mesh, device=device))
    assert planish.quality(result).min > 0.75


def test_a_tangle_is_opened_in_a_periodic_mesh(device):
    mesh = shaken_alike(8, 2)
    mesh.points[np.abs(mesh.points - [0.125, 0.5]).sum(axis=1).argmin(), 0] += 0.3
    check_periodic_box(mesh, planish.smooth(mesh, device=device))


def test_a_front_across_periodic_boundaries(device):
    def front(points):
        return tensor(np.c_[np.full((len(points), 2), 0.2), 0.01 + 0.2 * np.abs(points[:, 2] - 0.5)])

    mesh = paired(box(3, 3), translations(3, 3))
    check_periodic_box(mesh, result := planish.adapt(mesh, front, device=device))
    found = planish.quality(result, front)
    assert result.summary.converged and found.min > 0.45 and found.unit > 0.98


@pytest.mark.parametrize("degrees", [15, 40])
def test_a_wedge_is_refined_up_to_its_axis_though_cells_there_touch_both_sides(dimension, degrees, device):
    points = np.r_[np.eye(3)[[2, 0], :2], turn(degrees)(np.eye(1, 2))]
    cells = [[0, 1, 2]]
    if dimension == 3:
        points = np.r_[np.c_[points, np.zeros(3)], np.c_[points, np.ones(3)]]
        points = np.r_[points, points[None, [0, 1, 1, 2, 4, 5]].mean(axis=1)]
        facets = [[0, 1, 2], [3, 4, 5], [0, 1, 4], [0, 4, 3], [0, 2, 5], [0, 5, 3], [1, 2, 5], [1, 5, 4]]
        cells = [[*facet, 6] for facet in facets]
    mesh, size = paired(planish.Mesh(points, cells), [turn(degrees)]), SIZES[dimension] / 2
    check(mesh, result := planish.adapt(mesh, size, device=device))
    check_periodic(result, [turn(degrees)], low_sides(2)[1:])
    assert wall_lengths(result, low_sides(2)[1]).max() < 2 * size


def test_a_twisted_passage_is_coarsened_on_its_curved_sides(device):
    mesh = paired(box(24, 2), translations(2, 1))
    mesh.points[:, 0] += 0.1 * np.sin(3 * mesh.points[:, 1])
    result = planish.adapt(mesh, 0.15, device=device)
    check(mesh, result, tolerance=0.01)
    images, originals = result.points[result.periodic.T]
    assert len(images) < 12 and np.allclose(images - originals, [1, 0], rtol=0, atol=1e-12)
    assert np.abs(originals[:, 0] - 0.1 * np.sin(3 * originals[:, 1])).max() < 1e-4


@pytest.mark.parametrize(("dimension", "directions"), [(2, 1), (2, 2), (3, 1), (3, 2), (3, 3)])
@pytest.mark.parametrize("divisions", [1, 2])
def test_refined_walls_match_and_are_nearly_as_good_as_free_ones(dimension, directions, divisions, device):
    motions, plain = translations(dimension, directions), renumbered(with_sides(box(divisions, dimension)))
    mesh, size = paired(plain, motions), SIZES[dimension]
    result, free = (planish.adapt(given, size, device=device) for given in (mesh, plain))
    check(mesh, result)
    check_periodic(result, motions, low_sides(directions))
    assert result.summary.converged and wall_lengths(result, low_sides(1)[0]).max() < 1.6 * size
    assert planish.quality(result).mean > planish.quality(free).mean - 0.04
    assert planish.quality(result).min > 0.4


def test_walls_are_coarsened_and_keep_their_tags(dimension, device):
    motions = translations(dimension, dimension)
    mesh = paired(with_sides(with_halves(box(32 if dimension == 2 else 12, dimension))), motions)
    mesh.point_data["u"] = mesh.points @ np.arange(1, dimension + 1)
    result = planish.adapt(mesh, 0.3, device=device)
    check(mesh, result)
    check_periodic(result, motions, low_sides(dimension))
    assert np.median(wall_lengths(result, low_sides(1)[0])) == pytest.approx(0.3, rel=0.3)
    assert planish.quality(result).min > 0.4
    np.testing.assert_allclose(
        result.point_data["u"], result.points @ np.arange(1, dimension + 1), atol=1e-12
    )


@pytest.mark.parametrize("form", ["function", "vertices", "tag"])
def test_a_size_asked_for_on_one_side_holds_on_both(dimension, form, device, tmp_path):
    motions, fine = translations(dimension, 1), SIZES[dimension] / 2
    mesh = paired(with_sides(box(4, dimension)), motions)

    def sizes(points):
        return fine + 0.4 * points[:, 0]

    asked = {
        "function": {"metric": sizes},
        "vertices": {"metric": sizes(mesh.points)},
        "tag": {"size": {1: fine}},
    }
    result = planish.adapt(mesh, device=device, **asked[form])
    check(mesh, result)
    check_periodic(result, motions, low_sides(1))
    assert np.median(wall_lengths(result, lambda points: points[:, 0] == 1)) == pytest.approx(fine, rel=0.3)
    assert planish.quality(result).min > 0.4
    planish.write(tmp_path / "out.msh", result)
    back = planish.read(tmp_path / "out.msh")
    assert as_set(back.periodic) == as_set(result.periodic)


@pytest.mark.parametrize("divisions", [2, 4])
def test_a_quarter_turn_about_an_axis_whose_vertices_are_not_listed(dimension, divisions, device):
    motions = [turn(90), *translations(3, 3)[2:dimension]]
    plain = box(divisions, dimension)
    mesh = paired(plain, motions)
    mesh.periodic[::3] = mesh.periodic[::3, ::-1].copy()
    stretched = tensor(SIZES[dimension] * np.array([1.0, 2.0, 1.5])[:dimension])
    for result in (planish.adapt(mesh, stretched, device=device), planish.improve(mesh, device=device)):
        check(mesh, result)
        either_way = as_set(np.sort(result.periodic, axis=1))
        assert either_way == as_set(np.sort(paired(result, motions).periodic, axis=1))
        check_periodic(paired(result, motions), motions, low_sides(3)[1:dimension])


def test_the_axis_of_a_half_turn_stays_though_the_wall_is_flat_there(device):
    plain = box(4, 2, 0.3)
    plain.points[:, 0] -= 0.5
    mesh = paired(plain, [turn(180)])
    for verb in (
        planish.smooth,
        planish.improve,
        lambda mesh, device: planish.adapt(mesh, 0.1, device=device),
    ):
        result = verb(mesh, device=device)
        check(mesh, result)
        half = [lambda points: (np.abs(points[:, 1]) < 1e-9) & (points[:, 0] > -1e-9)]
        check_periodic(result, [turn(180)], half)
        assert np.hypot(*result.points[:, :2].T).min() < 1e-15


def test_facets_whose_diagonals_do_not_match_gain_no_unpaired_vertex(device):
    plain = box(4, 3)
    plain.points[:, 0] -= 0.5
    mesh = paired(plain, [turn(180)])
    result = planish.adapt(mesh, 0.15, device=device)
    check(mesh, result)
    assert as_set(result.points[result.points[:, 1] < 1e-9]) == as_set(mesh.points[mesh.points[:, 1] == 0])


def test_the_curved_walls_of_a_sector_stay_round(dimension, device):
    plain = box(8 if dimension == 2 else 4, dimension)
    radii, angles = 1 + plain.points[:, 0], np.radians(40 * plain.points[:, 1])
    plain.points[:, :2] = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    motions = [turn(40), *translations(3, 3)[2:dimension]]
    mesh = paired(plain, motions)
    result = planish.adapt(mesh, SIZES[dimension], device=device)
    check(mesh, result, tolerance=0.01)
    check_periodic(result, motions, low_sides(3)[1:dimension])
    assert wall_lengths(result, low_sides(2)[1]).max() < 1.6 * SIZES[dimension]
    radii = np.hypot(*result.points[np.unique(boundary_facets(result)), :2].T)
    assert np.abs(radii[radii > 1.98] - 2).max() < 1e-3


def test_pairs_may_name_one_original_for_all_images_in_any_position(device):
    plain, matrix = box(3, 3), rotation(3)
    originals = np.abs(plain.points[:, None] % 1 - plain.points).sum(axis=2).argmin(axis=1)
    pairs = np.column_stack([np.arange(len(originals)), originals])[originals != np.arange(len(originals))]
    mesh = replace(plain, points=plain.points @ matrix + 100, periodic=pairs)
    result = planish.adapt(mesh, 0.15, device=device)
    check(mesh, result)
    upright = replace(result, points=(result.points - 100) @ matrix.T)
    shifts = np.diff(upright.points[upright.periodic], axis=1)
    assert np.abs(shifts - shifts.round()).max() < 1e-9 and len(result.periodic) > 3 * len(pairs)
    check_periodic(paired(upright, translations(3, 3)), translations(3, 3), low_sides(3))


def test_a_side_that_is_frozen_freezes_its_image(dimension, device):
    motions = translations(dimension, 2)
    mesh = paired(with_sides(box(4, dimension)), motions)
    result = planish.adapt(mesh, SIZES[dimension], frozen=[1], device=device)
    check(mesh, result)
    check_periodic(result, motions, low_sides(2))
    counts = [np.bincount(each.facet_tags) for each in (mesh, result)]
    assert np.array_equal(counts[0][1:3], counts[1][1:3]) and counts[1][3] > counts[0][3]


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("turning", [False, True])
def test_gmsh_takes_the_new_pairs(dimension, listed, turning, tmp_path):
    motions = [turn(90), *translations(3, 3)[2:dimension]] if turning else translations(dimension, dimension)
    mesh = paired(with_sides(box(3, dimension)) if listed else box(3, dimension), motions)
    for size in (0.2, 0.13):
        mesh = planish.adapt(mesh, size)
        planish.write(tmp_path / "out.msh", mesh)
        with running_gmsh() as gmsh:
            check_periodic_file(gmsh, tmp_path / "out.msh", mesh)
        mesh = planish.read(tmp_path / "out.msh")


def test_walls_that_no_rigid_motion_relates_are_left_as_they_are(device):
    mesh = paired(box(4, 2), translations(2, 1))
    mesh.points[:, 1] *= 1 + mesh.points[:, 0]
    result = planish.adapt(mesh, 0.1, device=device)
    check(mesh, result)
    assert np.array_equal(result.points[result.periodic], mesh.points[mesh.periodic])
    assert np.count_nonzero(result.points[:, 0] % 1 == 0) == mesh.periodic.size


def test_a_fixed_boundary_and_pairs_on_no_facet_stay(dimension, device):
    mesh = paired(box(4, dimension), translations(dimension, 1))
    inner = np.flatnonzero((mesh.points % 1 > 0).all(axis=1))
    cases = [
        (mesh, "fixed"),
        *((replace(mesh, periodic=pair), "slide") for pair in (inner[None, :2], [[0, 0]])),
    ]
    for given, boundary in cases:
        result = planish.adapt(given, 0.15, boundary=boundary, device=device)
        check(given, result)
        assert np.array_equal(result.points[result.periodic], given.points[given.periodic])


@pytest.mark.parametrize("seed", range(2))
def test_any_metric_and_any_spacing_of_the_walls(dimension, seed, device):
    motions = translations(dimension, dimension)
    mesh = paired(with_sides(box(5, dimension, 0.3, seed)), motions)
    mesh.points[:] **= 1.5
    for size in (SIZES[dimension] * 1.3, 0.3):
        mesh, given = planish.adapt(mesh, wavy_metric(dimension, size, 4, seed), device=device), mesh
        check(given, mesh)
        check_periodic(mesh, motions, low_sides(dimension))
        assert mesh.summary.converged and mesh.summary.worst.quality > 0.3


def test_a_hole_through_the_wall_and_any_number_of_threads():
    plain = box(8, 3)
    plain = without(plain, (np.abs(centres(plain)[:, 1:] - 0.5) < 0.25).all(axis=1))
    mesh = paired(plain, translations(3, 1))
    first, second = (planish.adapt(mesh, 0.09, device="cpu", threads=threads) for threads in (1, 3))
    check(mesh, first)
    check_periodic(first, translations(3, 1), low_sides(1))
    check_identical(first, second)
