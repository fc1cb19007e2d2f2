from dataclasses import replace

import moving_body
import numpy as np
import pytest
from channels import along, body_of, channel, turning
from invariants import check, distances, signed_sizes
from moving_body import BODY
from round_shapes import ball
from shapes import boundary_facets, box, centres, hollow, on_boundary, with_halves, without

import planish
from planish import Mesh, PlanishError, RemeshNeeded
from planish.compute import choose_device
from planish.domain.input import load
from planish.mesh.blocks import Block
from planish.motion.course import Course


def volume(mesh):
    return np.abs(signed_sizes(mesh.points, mesh.cells)).sum()


def check_sound(mesh):
    """Conforming, with no inverted cell and no crossing."""
    check(mesh, mesh)
    measured = planish.quality(mesh)
    assert not measured.inverted and measured.min > 0


@pytest.mark.parametrize("dimension, calls", [(2, 1), (2, 12), (3, 1)])
def test_a_body_with_a_layer_turns_fully_and_travels_five_lengths(device, dimension, calls):
    first = channel(dimension)
    for k, mesh in enumerate(moving_body.journey(first, calls, device=device), 1):
        assert planish.quality(mesh, moving_body.layer_metric(first, mesh, k / calls)).min > 0.3
        assert len(mesh.cells) == pytest.approx(len(first.cells), rel=0.25)
    check_sound(mesh)
    assert volume(mesh) == pytest.approx(volume(first), rel=1e-9)
    assert mesh.points[mesh.facets] == pytest.approx(
        first.points[first.facets] + along(dimension, 5), abs=1e-9
    )
    assert moving_body.first_heights(mesh) == pytest.approx(moving_body.first_heights(first), rel=1e-6)


def test_a_short_move_keeps_the_cells_and_none_changes_nothing(device, dimension):
    mesh = channel(dimension, layer=False)
    out = planish.move(mesh, along(dimension, 0.03), BODY, device=device)
    assert np.array_equal(out.cells, mesh.cells) and (out.summary.steps, out.summary.reconnections) == (1, 0)
    near = np.unique(mesh.cells[np.isin(mesh.cells, body_of(mesh)).any(axis=1)])
    assert np.abs((out.points - mesh.points)[near] - along(dimension, 0.03)).max() < 0.003
    for moving in (None, BODY):
        assert np.array_equal(
            planish.move(mesh, along(dimension, 0), moving, device=device).points, mesh.points
        )


def test_every_form_of_a_displacement_gives_the_same_mesh(device):
    mesh, vector = channel(2, layer=False), [0.7, 0.1]
    mask = np.isin(np.arange(len(mesh.points)), body_of(mesh))
    vectors = np.where(mask[:, None], vector, 0.0)
    expected = planish.move(mesh, vector, BODY, device=device)
    assert expected.summary.reconnections
    for displacement, moving in [
        (vectors, None),
        (np.where(mask[:, None], vector, np.nan), mask),
        ("u", "facets:3"),
        (lambda points: np.tile(vector, (len(points), 1)), [BODY]),
        (np.c_[vectors, 0 * mask], BODY),
    ]:
        out = planish.move(replace(mesh, point_data={"u": vectors}), displacement, moving, device=device)
        assert np.array_equal(out.points, expected.points)
    flat = replace(mesh, points=np.c_[mesh.points, np.full(len(mask), 2.0)])
    assert np.array_equal(planish.move(flat, vector, BODY, device=device).points[:, :2], expected.points)


@pytest.mark.parametrize("share", [0.25, 0.5, -0.4])
def test_a_large_turn_that_is_given_by_its_end_goes_along_an_arc(device, share):
    mesh = channel(2)
    vectors = moving_body.displacement(mesh.points, 0, share) - along(2, 5 * share)
    out = planish.move(mesh, vectors, BODY, device=device)
    assert out.points[out.facets] == pytest.approx((mesh.points + vectors)[mesh.facets], abs=1e-12)
    assert moving_body.first_heights(out) == pytest.approx(moving_body.first_heights(mesh), rel=1e-6)
    assert out.summary.worst > 0.3


def test_a_path_that_returns_to_its_start_is_followed(device):
    mesh = channel(2, layer=False)
    out = planish.move(mesh, lambda _, share: [np.sin(np.pi * share), 0], BODY, device=device)
    assert out.summary.reconnections and out.points[out.facets] == pytest.approx(mesh.points[mesh.facets])


@pytest.mark.parametrize("scale, bend", [(1, 1.0), (2, 0), (0.5, 0)])
def test_a_body_that_bends_or_swells_keeps_its_layer(device, scale, bend):
    mesh = channel(2)
    offsets = mesh.points - 1.5
    out = planish.move(mesh, (scale - 1) * offsets + bend * offsets[:, :1] ** 2 * [0, 1], BODY, device=device)
    check_sound(out)
    near = np.setdiff1d(mesh.cells[np.isin(mesh.cells, body_of(mesh)).any(axis=1)], body_of(mesh))
    heights = distances(mesh.points[near], mesh.points, mesh.facets)
    now = distances(out.points[out.summary.old_to_new[near]], out.points, out.facets)
    assert now == pytest.approx(heights, rel=0.1)


def test_a_layer_gives_way_where_a_strong_bend_would_crush_it(device):
    mesh = channel(2)
    out = planish.move(mesh, 3 * (mesh.points[:, :1] - 1.5) ** 2 * [0, 1], BODY, device=device)
    check_sound(out)
    assert np.median(moving_body.first_heights(out) / moving_body.first_heights(mesh)) == pytest.approx(
        1, rel=0.1
    )


def test_cells_that_were_poor_already_fail_only_when_they_get_worse(device):
    mesh = box(8, 2, 0.45)
    piston = mesh.points[:, 0] == 0
    out = planish.move(mesh, [1e-4, 0], piston, device=device)
    assert out.summary.worst < 0.5 and np.array_equal(out.cells, mesh.cells)
    mesh = box(8, 2)
    for _ in range(30):
        mesh = planish.move(
            mesh, lambda p: p * [0.05, 0], np.ptp(mesh.points[:, 0]) == mesh.points[:, 0], device=device
        )
        assert planish.quality(mesh).min > 0.4


@pytest.mark.parametrize("stroke", [0.5, -1.5])
def test_walls_slide_with_a_piston_and_the_sizes_stay(device, dimension, stroke):
    mesh = box(10 if dimension == 2 else 5, dimension, 0.2)
    out = planish.move(mesh, along(dimension, stroke), mesh.points[:, 0] == 0, device=device)
    squeezed = replace(mesh, points=mesh.points * [1 - stroke, 1, 1][:dimension] + along(dimension, stroke))
    check(squeezed, out)
    assert (volume(out) * len(mesh.cells) / len(out.cells)) ** (1 / dimension) == pytest.approx(1, rel=0.2)
    assert out.summary.worst > 0.3


def cylinder():
    mesh = box(6, 3)
    x, y, z = (2 * mesh.points - 1).T
    return replace(mesh, points=np.c_[x, y * np.sqrt(1 - z * z / 2), z * np.sqrt(1 - y * y / 2)])


@pytest.mark.parametrize("stroke", [1.2, -1.2])
def test_a_curved_wall_slides_and_grows_with_a_piston(device, stroke):
    mesh = planish.adapt(cylinder(), 0.35, device=device)
    out = planish.move(mesh, along(3, stroke), mesh.points[:, 0] == -1, device=device)
    check_sound(out)
    side = on_boundary(out) & (out.points[:, 0] > stroke - 1 + 1e-6) & (out.points[:, 0] < 1)
    assert np.abs(np.hypot(*out.points[side, 1:].T) - 1).max() < 0.005
    assert volume(out) == pytest.approx(volume(mesh) * (1 - stroke / 2), rel=0.01) and out.summary.worst > 0.3


@pytest.mark.parametrize("pull", [1e-4, 5e-3])
def test_a_body_slides_far_along_a_wall_that_it_pulls_slightly(device, pull):
    mesh = box(24, 2)
    x, y = centres(mesh).T
    mesh = replace(mesh, tags=1 * ((np.abs(x - 1 / 6) < 1 / 24) & (y < 0.5)))
    out = planish.move(mesh, [0.65, pull], 1, device=device)
    flap = np.unique(mesh.cells[mesh.tags == 1])
    assert np.array_equal(out.points[out.summary.old_to_new[flap]], mesh.points[flap] + [0.65, pull])
    floor = out.points[on_boundary(out) & (out.points[:, 1] < 0.01)]
    assert not floor[np.abs(floor[:, 0] - 0.65 - 1 / 6) > 0.15, 1].any() and out.summary.worst > 0.3


def test_what_is_fixed_or_frozen_stays(device):
    mesh = channel(2, layer=False)
    walls = on_boundary(mesh) & ~np.isin(np.arange(len(mesh.points)), body_of(mesh))
    far = mesh.points[:, 0] > 5
    for options, held in [
        ({"boundary": "fixed"}, walls),
        ({"frozen": far}, far),
        ({"frozen": far[mesh.cells].all(axis=1)}, mesh.points[:, 0] > 5.5),
    ]:
        out = planish.move(mesh, [2.6, 0.3], BODY, device=device, **options)
        assert out.summary.reconnections > 1 and out.summary.worst > 0.3
        assert np.array_equal(out.points[out.summary.old_to_new[held]], mesh.points[held])


def test_a_layer_on_a_wall_that_stays_is_kept(device):
    mesh = channel(2, layer=False)
    floor = boundary_facets(mesh)
    floor = floor[(mesh.points[floor, 1] == 0).all(axis=1)]
    tagged = replace(
        mesh, facets=np.r_[mesh.facets, floor], facet_tags=np.r_[mesh.facet_tags, [5] * len(floor)]
    )
    mesh = planish.adapt(tagged, first_layer={5: 1e-4}, layer_growth=1.5, device=device)
    out = planish.move(mesh, [4, 0], BODY, device=device)
    heights = [moving_body.first_heights(replace(m, facet_tags=m.facet_tags - 2)) for m in (mesh, out)]
    assert heights[1] == pytest.approx(heights[0], rel=0.1) and out.summary.worst > 0.3


def test_two_bodies_pass_each_other(device):
    mesh = box(24, 2)
    places = np.array([[0.25, 1 / 3], [0.75, 2 / 3]])
    mesh = replace(mesh, tags=(np.abs(centres(mesh)[:, None] - places).max(axis=2) < 1 / 12) @ [1, 2])
    out = planish.move(mesh, lambda points: np.sign(0.5 - points[:, :1]) * [0.5, 0], [1, 2], device=device)
    check_sound(out)
    for tag, place in zip((1, 2), places, strict=True):
        assert centres(out)[out.tags == tag].mean(axis=0) == pytest.approx([1 - place[0], place[1]])
    assert out.summary.worst > 0.3


def test_a_solid_turns_with_its_surface(device):
    mesh = box(16, 2)
    mesh = replace(mesh, tags=1 * (np.abs(centres(mesh) - 0.5).max(axis=1) < 3 / 16))
    out = planish.move(mesh, lambda points: 1 - 2 * points, 1, device=device)
    solid = np.unique(mesh.cells[mesh.tags == 1])
    assert out.points[out.summary.old_to_new[solid]] == pytest.approx(1 - mesh.points[solid])
    assert out.summary.worst > 0.3


@pytest.mark.parametrize("axis", [0, 1])
def test_an_interface_that_ends_on_the_body_bends_only_if_it_must(device, dimension, axis):
    mesh = with_halves(hollow(8, dimension))
    hole = on_boundary(mesh) & (np.abs(mesh.points - 0.5).max(axis=1) < 0.3)
    out = planish.move(mesh, along(dimension, 0.15, axis), hole, device=device)
    check_sound(out)
    interface = np.intersect1d(*(out.cells[out.tags == tag] for tag in np.unique(out.tags)))
    assert np.ptp(out.points[interface, 0]) == pytest.approx(0.15 * (axis == 0)) and out.summary.worst > 0.3


def test_single_vertices_can_be_dragged(device):
    mesh = box(8, 2)
    middle = (mesh.points == 0.5).all(axis=1)
    out = planish.move(mesh, [0.3, 0.1], middle, device=device)
    check(mesh, out)
    assert (
        out.points[out.summary.old_to_new[middle][0]] == pytest.approx([0.8, 0.6]) and out.summary.worst > 0.5
    )


def test_periodic_sides_stay_matched(device):
    mesh = box(12, 2)
    pairs = np.column_stack([np.flatnonzero(mesh.points[:, 0] == x) for x in (1, 0)])
    mesh = replace(mesh, periodic=pairs, tags=1 * (np.abs(centres(mesh) - 0.5).max(axis=1) < 1 / 12))
    out = planish.move(mesh, [0.25, 0.2], 1, device=device)
    assert out.summary.reconnections and len(out.periodic) == (out.points[:, 0] == 0).sum()
    assert np.abs(np.diff(out.points[out.periodic], axis=1) - [-1, 0]).max() < 1e-12


def test_a_displacement_that_parts_periodic_images_is_refused(device):
    mesh = box(6, 2)
    mesh = replace(mesh, periodic=np.column_stack([np.flatnonzero(mesh.points[:, 0] == x) for x in (1, 0)]))
    top = mesh.points[:, 1] == 1
    out = planish.move(mesh, np.cos(2 * np.pi * mesh.points[:, :1]) * [0, 0.05], top, device=device)
    assert np.abs(np.diff(out.points[out.periodic], axis=1) - [-1, 0]).max() < 1e-12
    with pytest.raises(PlanishError, match="parts the periodic vertices 48 and 6"):
        planish.move(mesh, mesh.points[:, :1] * [0, 0.05], top, device=device)


def with_fields(mesh):
    point_data = {"x": mesh.points.copy(), "number": np.arange(len(mesh.points))}
    return replace(mesh, point_data=point_data, cell_data={"one": np.ones(len(mesh.cells), np.float32)})


@pytest.mark.parametrize("length", [0.05, 1.5])
def test_fields_stay_in_space(device, dimension, length):
    mesh = with_fields(channel(dimension, layer=False))
    out = planish.move(mesh, along(dimension, length), BODY, device=device)
    covered = np.linalg.norm((out.points - 1.5) / moving_body.AXES[:dimension], axis=1) > 1.02
    assert out.point_data["x"][covered] == pytest.approx(out.points[covered], abs=1e-10)
    assert out.cell_data["one"] == pytest.approx(1) and out.cell_data["one"].dtype == np.float32
    kept = np.flatnonzero(out.summary.old_to_new >= 0)
    assert np.array_equal(out.point_data["number"][out.summary.old_to_new[kept]], kept)


def test_fields_ride_with_the_vertices_if_asked(device):
    mesh = with_fields(channel(2, layer=False))
    out = planish.move(mesh, [1.5, 0], BODY, fields="ride", device=device)
    kept = np.flatnonzero(out.summary.old_to_new >= 0)
    assert len(kept) < len(mesh.points) and out.cell_data["one"] == pytest.approx(1)
    assert np.array_equal(out.point_data["x"][out.summary.old_to_new[kept]], mesh.points[kept])


def test_a_metric_turns_with_the_body_and_a_function_stays_in_space(device):
    mesh = replace(channel(2), point_data={"m": channel(2).summary.metric})
    out = planish.move(mesh, moving_body.displacement(mesh.points, 0, 0.25), BODY, metric="m", device=device)
    tensors = out.point_data["m"][out.summary.old_to_new[body_of(mesh)]]
    assert tensors[:, 1, 1] == pytest.approx(mesh.point_data["m"][body_of(mesh), 0, 0], rel=1e-5)

    def sizes(points):
        return 0.2 + 0.03 * points[:, 0]

    out = planish.move(channel(2, layer=False), [2, 0], BODY, metric=sizes, device=device)
    assert out.summary.metric[:, 0, 0] == pytest.approx(sizes(out.points) ** -2)
    assert planish.move(box(4, 2), [1, 0], metric=0.25, device=device).summary.metric[
        :, 0, 0
    ] == pytest.approx(16)


def test_the_model_of_the_boundary_moves_along(device, dimension):
    fine, coarse = ball(16, dimension), ball(4, dimension)
    vector = along(dimension, 3.0)
    out = planish.move(coarse, vector, geometry=fine, device=device)
    assert out.points == pytest.approx(coarse.points + vector) and out.model.given
    finer = planish.adapt(out, 0.25, device=device)
    assert np.abs(np.linalg.norm(finer.points[on_boundary(finer)] - vector, axis=1) - 1).max() < 2e-4


def test_a_given_model_bends_with_the_body(device, dimension):
    def bend(points):
        return 0.4 * points[:, :1] ** 2 * along(dimension, 1, 1)

    mesh = ball(4, dimension)
    for _ in range(2):
        geometry = None if mesh.model else ball(16, dimension)
        mesh = planish.move(mesh, lambda p: bend(p) / 2, on_boundary(mesh), geometry=geometry, device=device)
    assert mesh.model.given
    finer = planish.adapt(mesh, 0.25, device=device)
    wall = finer.points[on_boundary(finer)]
    assert np.abs(np.linalg.norm(wall - bend(wall), axis=1) - 1).max() < 5e-4


def test_a_flat_face_of_a_given_model_bends_unless_it_gets_a_crease(device):
    mesh = planish.adapt(box(2, 2), 0.1, geometry=box(1, 2), device=device)
    out = planish.move(mesh, lambda p: np.sin(np.pi * p[:, :1]) * (p[:, 1:] == 1) * [0, 0.2], device=device)
    finer = planish.adapt(out, 0.03, device=device)
    x, y = finer.points[on_boundary(finer)].T
    assert np.abs(y - 1 - 0.2 * np.sin(np.pi * x))[y > 1].max() < 1e-3 and finer.model.given
    assert ((x == 0) | (x == 1) | (y == 0) | (y > 1)).all()
    out = planish.move(
        mesh, lambda p: (0.5 - np.abs(p[:, :1] - 0.5)) * (p[:, 1:] == 1) * [0, 1], device=device
    )
    assert not out.model.given


def test_a_collision_is_refused_with_its_place(device):
    with pytest.raises(RemeshNeeded, match=r"stops at (6[45])\.\d+% of its way.*near \(1\.\d+, [23]"):
        planish.move(channel(2, layer=False), [0, 2], BODY, device=device)


def test_a_boundary_that_passes_through_itself_is_refused(device):
    left = box(2, 2)
    mesh = Mesh(
        np.r_[left.points, np.add(left.points, [2, 0.2])], np.r_[left.cells, left.cells + len(left.points)]
    )
    with pytest.raises(PlanishError, match="through itself"):
        planish.move(mesh, [1.3, 0], mesh.points[:, 0] < 1.5, device=device)
    with planish.Smoother(mesh, device=device) as smoother:
        with pytest.raises(PlanishError, match="through itself"):
            smoother.move([1.3, 0], mesh.points[:, 0] < 1.5)
        assert np.array_equal(smoother.points, mesh.points)


def test_bad_input_is_refused_by_its_cause(device):
    mesh = with_halves(box(3, 2))
    holed = np.where(np.arange(16)[:, None] == 4, np.nan, np.ones((16, 2)))
    tangled = replace(mesh, points=np.where(np.arange(16)[:, None] == 5, 0.9, mesh.points))
    surface = replace(mesh, points=np.c_[mesh.points, mesh.points[:, 0] ** 2])
    hybrid = replace(mesh, blocks=(Block("quad", np.array([[0, 1, 5, 4]]), None, {}),))
    for given, displacement, options, cause in [
        (mesh, holed, {}, "not finite at vertex 4"),
        (mesh, np.ones((5, 2)), {}, r"shape \(16, 2\), not \(5, 2\)"),
        (mesh, 0.1, {}, "one vector"),
        (mesh, [0, 0, 1], {}, "leaves the plane"),
        (mesh, "u", {}, "no vertex field 'u'"),
        (mesh, {"wall": 1}, {}, "must be numbers"),
        (mesh, [1, 0], {"moving": 9}, "moving: no cells, facets or edges have the tag 9"),
        (mesh, [1, 0], {"moving": []}, "no vertex is named"),
        (mesh, [1, 0], {"fields": "go"}, "'stay' or 'ride'"),
        (tangled, [1, 0], {}, "improve before"),
        (surface, [1, 0, 0], {}, "no volume"),
        (hybrid, [1, 0], {"moving": mesh.points[:, 0] == 0}, "quad 0"),
    ]:
        with pytest.raises(PlanishError, match=cause):
            planish.move(given, displacement, device=device, **options)


def with_posts(divisions, dimension, *places):
    """The unit box less a column of cells round each place, and a mask of the vertices on those."""

    def within(points):
        return np.any([np.abs(points[:, :2] - place).max(axis=1) < 1.001 / divisions for place in places], 0)

    mesh = box(divisions, dimension)
    mesh = without(mesh, within(centres(mesh)))
    return mesh, within(mesh.points)


@pytest.mark.parametrize("dimension, places", [(2, [(1 / 3, 0.5), (2 / 3, 0.5)]), (3, [(0.5, 0.5)])])
def test_a_rotor_turns_as_one_and_between_end_walls(device, dimension, places):
    mesh, posts = with_posts(12 if dimension == 2 else 6, dimension, *places)
    out = planish.move(mesh, half_turn := turning(np.pi, 0.5), posts, device=device)
    check_sound(out)
    assert volume(out) == pytest.approx(volume(mesh))
    moved = out.points[out.summary.old_to_new[posts]]
    assert moved == pytest.approx(mesh.points[posts] + half_turn(mesh.points[posts]))


def test_a_hinge_is_part_of_the_body_though_it_is_not_displaced(device):
    mesh, post = with_posts(12, 2, (0.5, 0.5))
    shifts = post[:, None] * turning(1.5, (0.5, 7 / 12))(mesh.points)
    out, named = (planish.move(mesh, shifts, moving, device=device) for moving in (None, post))
    assert np.array_equal(out.points, named.points)


def test_a_thin_body_that_ends_up_inside_out_is_refused(device):
    mesh = box(8, 2)
    crack = np.flatnonzero((mesh.points[:, 1] == 0.5) & (np.abs(mesh.points[:, 0] - 0.5) < 0.2))
    upper = np.arange(len(mesh.points))
    upper[crack] = len(mesh.points) + np.arange(len(crack))
    cells = np.where(centres(mesh)[:, 1:] > 0.5, upper[mesh.cells], mesh.cells)
    mesh = Mesh(np.vstack([mesh.points, mesh.points[crack] + [0, 0.02]]), cells)
    shifts = np.zeros(mesh.points.shape)
    shifts[upper[crack], 1] = -0.04
    moving = on_boundary(mesh) & (np.abs(mesh.points - 0.5) < 0.3).all(axis=1)
    with pytest.raises(PlanishError, match="inside out"):
        planish.move(mesh, shifts, moving, device=device)
    with planish.Smoother(mesh, device=device) as smoother, pytest.raises(PlanishError, match="inside out"):
        smoother.move(shifts, moving)


def test_a_path_that_jumps_is_refused_as_such(device):
    mesh, post = with_posts(12, 2, (0.5, 0.5))
    with pytest.raises(PlanishError, match=r"jumps by 0\.4 at 0\.00%"):
        planish.move(mesh, lambda points, share: [0.4, 0], post, device=device)
    with pytest.raises(PlanishError, match="is beyond"):
        planish.move(mesh, [1e300, 0], post, device=device)


def test_bodies_far_apart_go_straight_though_they_spin_alike(device):
    mesh, posts = with_posts(16, 2, (0.25, 0.375), (0.75, 0.625))
    left = mesh.points[:, :1] < 0.5
    first, second = (turning(-2.6, centre)(mesh.points) for centre in ((0.25, 0.375), (0.75, 0.625)))
    shifts = np.where(left, first, second) + np.where(left, 1, -1) * along(2, 0.5)
    course = Course(loaded := load(choose_device(device), mesh), loaded.points, None, shifts, posts)
    assert course.at(0.5)[left[posts, 0]].mean(axis=0) == pytest.approx([0.5, 0.375])
