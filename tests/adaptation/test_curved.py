from dataclasses import replace

import invariants
import numpy as np
import pytest
import round_shapes
import scorer
import shapes
import workloads
from internals import working_mesh
from round_shapes import ball, off_sphere, regular_polygon

import planish
from planish import PlanishError
from planish.adaptation.cavity.elements import Candidates
from planish.adaptation.cavity.link_condition import enforce_link_condition
from planish.adaptation.tuning import FINAL_LIMITS
from planish.compute import choose_device


def onto_sphere(points):
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def volume(mesh):
    return invariants.measures(mesh.points, mesh.cells).sum()


def test_a_ball_stays_round_through_refining_and_coarsening(device):
    mesh = planish.adapt(ball(4, 3), 0.3, projection=onto_sphere, device=device)
    assert off_sphere(mesh) < 1e-14
    for size, allowed in ((0.08, 1.5e-3), (0.2, 2e-3), (0.08, 2.5e-3)):
        before, mesh = mesh, planish.adapt(mesh, size, device=device)
        invariants.check(before, mesh, tolerance=0.03)
        assert off_sphere(mesh) < allowed
        assert planish.quality(mesh, device="cpu").min > 0.4


def test_the_error_on_a_circle_falls_at_sixth_order(device):
    errors = [off_sphere(planish.adapt(regular_polygon(n), 0.04, device=device)) for n in (12, 24)]
    assert errors[0] < 1e-6
    assert np.log2(errors[0] / errors[1]) > 5.5


@pytest.mark.parametrize(
    ("coarse", "error", "order"),
    [
        (lambda k: round_shapes.skin_of(ball(3 * k, 3)), lambda p: abs(np.linalg.norm(p, axis=1) - 1), 3.5),
        (lambda k: round_shapes.torus(18 * k), round_shapes.off_torus, 2.7),
    ],
    ids=["sphere", "torus"],
)
def test_the_error_on_a_surface_falls_faster_than_that_of_its_facets(device, coarse, error, order):
    errors = [
        np.mean(error(planish.adapt(coarse(k), 0.04, device=device).points) ** 2) ** 0.5 for k in (1, 2)
    ]
    assert np.log2(errors[0] / errors[1]) > order


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("method", ["newton", "laplacian"])
def test_a_hundred_sweeps_shrink_neither_a_ball_nor_an_ell(device, dimension, method):
    mesh = ball(4, dimension)
    out = planish.smooth(mesh, method=method, sweeps=100, device=device)
    invariants.check(mesh, out, tolerance=0.02)
    assert off_sphere(out) < 5e-4
    assert volume(out) == pytest.approx(volume(mesh), rel=2e-3)
    assert dimension == 2 or (out.points != mesh.points)[shapes.on_boundary(mesh)].any()

    ell = shapes.shaken(shapes.ell(8, dimension), 0.04)
    out = planish.smooth(ell, method=method, sweeps=100, device=device)
    invariants.check(ell, out)


def test_a_body_faceted_beyond_the_angle_keeps_its_facets(device):
    octagon = regular_polygon(8)  # it turns by 45 degrees
    invariants.check(octagon, planish.adapt(octagon, 0.1, device=device))
    assert off_sphere(planish.adapt(octagon, 0.1, feature_angle=50, device=device)) < 1e-4


@pytest.mark.parametrize("options", [{"feature_angle": 0}, {"boundary": "fixed"}])
def test_the_facets_can_be_kept(device, options):
    mesh = ball(3, 3)
    out = planish.adapt(mesh, 0.25, device=device, **options)
    invariants.check(mesh, out)
    if "boundary" in options:
        walls = [
            np.sort(m.points[shapes.boundary_facets(m)].sum(axis=1).round(12), axis=0) for m in (mesh, out)
        ]
        assert np.array_equal(*walls)


def test_straight_sides_stay_exact_beside_round_corners(device):
    angles = np.linspace(0, np.pi / 2, 7)
    arcs = [
        np.c_[x + 0.2 * np.cos(angles + k * np.pi / 2), y + 0.2 * np.sin(angles + k * np.pi / 2)]
        for k, (x, y) in enumerate([(1, 0.5), (-1, 0.5), (-1, -0.5), (1, -0.5)])
    ]
    out = planish.adapt(round_shapes.polygon(np.vstack(arcs)), 0.03, device=device)
    x, y = np.abs(out.points[shapes.on_boundary(out)]).T
    assert (y[x < 1] == 0.7).all() and (x[y < 0.5] == 1.2).all()
    assert np.hypot(x - 1, y - 0.5)[(x > 1) & (y > 0.5)] == pytest.approx(0.2, abs=1e-6)


def test_flat_faces_that_meet_gently_keep_their_crease(device):
    mesh = shapes.box(4, 3)
    mesh.points[:, 2] *= 1 + 0.3 * np.abs(mesh.points[:, 0] - 0.5)
    invariants.check(mesh, planish.adapt(mesh, 0.15, device=device))


def test_an_interface_is_curved_too(device):
    mesh = ball(8, 2)
    mesh = replace(
        mesh, tags=(np.linalg.norm(mesh.points, axis=1)[mesh.cells].max(axis=1) > 0.51).astype(np.int32)
    )
    out = planish.adapt(mesh, 0.03, device=device)
    invariants.check(mesh, out, tolerance=0.005)
    between = np.intersect1d(out.cells[out.tags == 0], out.cells[out.tags == 1])
    assert len(between) > 90
    assert np.linalg.norm(out.points[between], axis=1) == pytest.approx(0.5, abs=1e-6)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
@pytest.mark.parametrize("tolerance", [1e-3, 1e-4])
def test_the_tolerance_bounds_the_sag_whatever_the_units(device, scale, tolerance):
    disc = regular_polygon(40)
    out = planish.adapt(replace(disc, points=scale * disc.points), scale, tolerance=tolerance, device=device)
    sags = 1 - np.linalg.norm(shapes.centres(out, shapes.boundary_facets(out)), axis=1) / scale
    allowed = tolerance * 8**0.5
    assert 0.3 * allowed < sags.max() <= 1.02 * allowed
    assert planish.quality(out, device="cpu").min > 0.5


def test_a_small_hole_in_a_large_domain_stays_round(device):
    def ring(angle, share):
        return 1000.0 ** (share[:, None] - 1) * np.c_[np.cos(angle), np.sin(angle)]

    out = planish.adapt(round_shapes.wrapped(48, 50, ring), 0.3, device=device)
    radii = np.linalg.norm(out.points[shapes.on_boundary(out)], axis=1)
    assert 10 <= np.count_nonzero(radii < 0.5) <= 24
    assert radii[radii < 0.5] == pytest.approx(1e-3, rel=1e-4)
    assert planish.quality(out, device="cpu").min > 0.5


def test_a_thin_layer_makes_way_for_the_wall_that_bulges_into_it(device):
    def ring(angle, share):
        return (1 + 1e-3 * (2000**share - 1))[:, None] * np.c_[np.cos(angle), np.sin(angle)]

    def layer(points):
        radius = np.linalg.norm(points, axis=1)
        axes = np.stack([points, points[:, ::-1] * (-1, 1)], axis=2) / radius[:, None, None]
        return shapes.tensor(np.c_[2e-3 + 0.3 * np.abs(radius - 1), 0.05 + 0 * radius], axes)

    mesh = round_shapes.wrapped(16, 12, ring)
    out = planish.adapt(mesh, layer, device=device)
    invariants.check(mesh, out, tolerance=0.06)
    radii = np.linalg.norm(out.points[shapes.on_boundary(out)], axis=1)
    assert np.count_nonzero(radii < 2) > 90 and not out.summary.notes
    assert radii[radii < 2] == pytest.approx(1, abs=1e-5)


def test_a_projection_rounds_what_the_facets_alone_would_not(device):
    out = planish.adapt(regular_polygon(4), 0.1, projection=onto_sphere, device=device)
    assert off_sphere(out) < 1e-14
    assert volume(out) == pytest.approx(np.pi, rel=0.01)


@pytest.mark.parametrize("verb", ["smooth", "improve"])
def test_moved_vertices_end_on_the_projection(device, verb):
    mesh = ball(3, 3)
    out = getattr(planish, verb)(mesh, projection=onto_sphere, device=device)
    assert off_sphere(out) < 1e-14
    assert planish.quality(out, device="cpu").mean > planish.quality(mesh, device="cpu").mean


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"feature_angle": 120}, "feature_angle"),
        ({"feature_angle": -1}, "feature_angle"),
        ({"tolerance": 0}, "tolerance"),
        ({"projection": 3}, "projection must be a function"),
        ({"projection": lambda points: points[:, :1]}, "shape"),
        ({"projection": lambda points: points * np.nan}, "not finite at"),
        ({"projection": lambda points: points[:, :1].tolist()}, "shape"),
    ],
)
def test_bad_geometry_options_are_named(options, cause):
    with pytest.raises(PlanishError, match=cause):
        planish.adapt(regular_polygon(12), 0.2, **options)


def test_curved_results_repeat_on_any_number_of_threads():
    mesh = ball(4, 3)
    invariants.check_identical(*(planish.adapt(mesh, 0.11, device="cpu", threads=count) for count in (1, 3)))


def test_a_cylinder_in_a_thin_layer_beats_the_published_result(device, real_meshes):
    mesh, metric = planish.read(real_meshes / "cube_cylinder.meshb"), workloads.linear(1)
    out = planish.adapt(mesh, metric, device=device)
    scores = scorer.score(out.points, out.cells, metric)
    assert scores["min"] > 0.30 and scores["unit"] > 0.96
    assert planish.quality(out, out.summary.metric, device="cpu").min > 0.45  # which curvature has shrunk


def sharp_corners(mesh, degrees):
    """The wall vertices of a 2D mesh, or the wall edges of a 3D one, whose facets meet at less than this."""
    facets = shapes.boundary_facets(mesh)
    sides = np.vstack([np.delete(facets, k, axis=1) for k in range(facets.shape[1])])
    order = np.lexsort(sides.T)
    sides, wings = sides[order], facets.T.ravel()[order]
    along = mesh.points[sides[:, -1]] - mesh.points[sides[:, 0]]
    along /= np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-300)
    ways = mesh.points[wings] - mesh.points[sides[:, 0]]
    ways = onto_sphere(ways - along * np.sum(ways * along, axis=1, keepdims=True))
    return sides[::2][np.sum(ways[::2] * ways[1::2], axis=1) > np.cos(np.radians(degrees))]


@pytest.mark.parametrize("name", ["naca0012_inv.su2", "onera_m6.meshb"])
def test_trailing_edges_stay_sharp_through_refinement(device, real_meshes, name):
    read = planish.read(real_meshes / name)
    mesh = replace(read, point_data={})
    out = planish.adapt(mesh, planish.metric.implied(mesh) * 2.5, device=device)
    old, new = sharp_corners(mesh, 30), sharp_corners(out, 30)
    assert len(old) and len(out.cells) > 2 * len(mesh.cells)
    if old.shape[1] == 1:
        assert np.array_equal(mesh.points[old], out.points[new])
    else:
        length = invariants.measures(mesh.points, old).sum()
        assert invariants.measures(out.points, new).sum() == pytest.approx(length, rel=0.02)
        assert invariants.distances(mesh.points[old[:, 0]], out.points, new).max() < 2e-3 * length


def test_a_stretched_metric_stays_long_along_a_tube_that_is_too_tight_for_it(device):
    out = planish.adapt(round_shapes.tube(48, length=20.0), shapes.tensor([3.0, 3.0, 2.0]), device=device)
    assert len(out.cells) < 600  # cells as short along the tube as round it would be three times as many
    assert np.hypot(*shapes.centres(out)[:, :2].T).min() > 0.9


def test_two_flips_do_not_make_the_same_edge(device):
    rim = [[1, 0, -0.1], [0, 1, -0.1], [-1, 0, -0.1], [0, -1, -0.1]]
    mesh = planish.Mesh(np.array([[0, 0, 0], *rim]), [[0, 1 + k, 1 + (k + 1) % 4] for k in range(4)])
    work = working_mesh(place := choose_device(device, None), mesh)
    # The opposite spokes 1-0 and 3-0 would each give way to the edge 2-4.
    vertices, targets = (place.borrow(np.array(rows, np.int32)) for rows in ([1, 3], [[0, 2], [0, 4]]))
    needs = place.full(2, 1, np.int64)
    enforce_link_condition(place, Candidates(vertices, targets, None, None, None), work.tables, needs)
    assert place.fetch(needs).sum() == 1


def test_a_layer_far_thinner_than_the_sag_of_its_wall_ends_valid_before_the_last_iteration(device):
    def layer(points):
        radii = np.linalg.norm(points, axis=1, keepdims=True) + 1e-12
        across = np.minimum(0.002 + 0.5 * np.abs(0.25 - radii), 0.2)
        outward = points / radii * np.sqrt(across**-2 - 0.2**-2)
        return np.eye(3) / 0.2**2 + outward[:, :, None] * outward[:, None, :]

    mesh = ball(4, 3)
    mesh = replace(mesh, points=0.25 * mesh.points)
    out = planish.adapt(mesh, layer, device=device)
    invariants.check(mesh, out, tolerance=0.01)
    assert out.summary.iterations < FINAL_LIMITS.iterations


def test_a_front_across_a_curved_wall_leaves_it_smooth_for_the_next_run(device):
    def front(points):
        normal = np.array([0.8, 0.36, 0.48])
        across = np.minimum(0.002 + 0.4 * np.abs(points @ normal - 0.13), 0.3)
        return np.eye(3) / 0.3**2 + (across**-2 - 0.3**-2)[:, None, None] * np.outer(normal, normal)

    out = planish.adapt(ball(4, 3), front, device=device)
    assert not len(sharp_corners(out, 140))
    again = planish.adapt(replace(out, model=None), 0.25, device=device)  # as if through a file
    assert len(again.cells) < 1.3 * again.summary.predicted_cells and off_sphere(again) < 3e-3


@pytest.mark.parametrize(
    ("dimension", "metric", "options"),
    [
        (2, 1.0, {"tolerance": 1e-9}),
        (3, 1.0, {"tolerance": 1e-9}),
        (3, np.diag([1.0, 1, 2]), {"tolerance": 1e-9}),
        (3, 1.0, {}),
    ],
)
def test_max_cells_counts_what_curvature_asks_for(device, dimension, metric, options):
    with pytest.raises(PlanishError, match=r"tolerance on curved boundaries .* max_cells"):
        planish.adapt(ball(4, dimension), metric, max_cells=1000, device=device, **options)
