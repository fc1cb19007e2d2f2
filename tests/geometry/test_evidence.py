"""A given geometry, the model that a result carries, and what a projection is told."""

import copy
import pickle
from dataclasses import replace

import invariants
import numpy as np
import parts
import pytest
import round_shapes
import shapes
from round_shapes import ball, off_sphere, regular_polygon

import planish
from planish import PlanishError

DRUM = [(0, 0), (1, 0), (1, 1), (0.8, 2), (0, 2)]


def scaled(mesh, factor):
    return replace(mesh, points=factor * mesh.points)


def test_a_given_geometry_rounds_what_the_facets_alone_would_not(device):
    out = planish.adapt(regular_polygon(5), 0.1, geometry=regular_polygon(200), device=device)
    assert off_sphere(out) < 1e-7
    assert out.summary.deviation == pytest.approx(1 - np.cos(np.pi / 5), rel=0.02)
    assert out.summary.size_change[None] == pytest.approx(np.pi / 2.5 / np.sin(0.4 * np.pi) - 1, rel=0.02)


@pytest.mark.parametrize("verb", ["smooth", "improve", "adapt"])
def test_vertices_that_have_drifted_come_back(device, verb):
    skin, size = round_shapes.skin_of(ball(16, 3)), [0.3] * (verb == "adapt")
    out = getattr(planish, verb)(scaled(ball(3, 3), 0.99), *size, geometry=skin, device=device)
    assert off_sphere(out) < 1e-5


def test_ridges_are_those_of_the_geometry(device, tmp_path):
    planish.write(tmp_path / "drum.stl", parts.turned(DRUM, 120))
    out = planish.adapt(parts.turned(DRUM, 6), 0.15, geometry=tmp_path / "drum.stl", device=device)
    assert parts.off_turned(out, DRUM) < 1e-4
    for radius, height in DRUM[1:-1]:
        rim = np.hypot(np.hypot(*out.points[:, :2].T) - radius, out.points[:, 2] - height) < 1e-5
        assert np.count_nonzero(rim) > 25
    assert planish.quality(out, device="cpu").min > 0.6


def test_the_tip_of_a_given_cone_stays(device):
    cone = [(0, 0), (1, 0), (0, 0.4)]
    out = planish.adapt(parts.turned(cone, 8), 0.1, geometry=parts.turned(cone, 90), device=device)
    assert parts.off_turned(out, cone) < 5e-4 and out.points[:, 2].max() == 0.4


def test_the_two_sides_of_a_thin_body_are_told_apart(device):
    def lens(count):
        radii = np.linspace(0, 1, count + 1)
        lower, upper = (np.c_[radii, -0.3 * radii**2 + side * (1 - radii**2)] for side in (-0.005, 0.005))
        return np.vstack([lower, upper[-2::-1]])

    mesh = parts.turned(lens(4), 12)
    out = planish.adapt(mesh, 0.12, geometry=parts.turned(lens(24), 96), device=device)
    volumes = [np.linalg.det(each.points[each.cells]).sum() / 6 for each in (out, parts.turned(lens(24), 96))]
    assert volumes[0] == pytest.approx(volumes[1], rel=0.1)


def test_a_border_of_tags_that_the_geometry_lacks_lies_on_its_face(device):
    mesh = round_shapes.skin_of(ball(4, 3))
    mesh = replace(mesh, tags=(shapes.centres(mesh)[:, 2] > 0).astype(np.int32))
    out = planish.adapt(mesh, 0.1, geometry=round_shapes.skin_of(ball(16, 3)), device=device)
    assert np.linalg.norm(out.points, axis=1) == pytest.approx(1, abs=1e-5)
    assert np.array_equal(out.tags == 1, shapes.centres(out)[:, 2] > 0)


@pytest.mark.parametrize(
    ("geometry", "cause"),
    [
        (
            scaled(parts.turned(DRUM, 60), 25.4),
            r"does not fit the mesh: the boundary at \(.+\) is [\d.]+ away",
        ),
        (scaled(parts.turned(DRUM, 60), 1e-3), "does not fit"),
        (parts.turned([(0, 0), (1, 0), (1, 2), (0, 2)], 60), r"at \(.+, 2\) is 0.2 away|is 0.1\d* away"),
        (parts.turned(DRUM[:-1], 60), r"at \(.+, 2\) is 0.8 away"),
        (regular_polygon(12), "the geometry is in 2D, but the mesh in 3D"),
        (3, "geometry must be a Mesh or a path"),
    ],
    ids=["inches", "metres", "another part", "no lid", "planar", "a number"],
)
def test_a_geometry_that_does_not_fit_is_refused(device, geometry, cause):
    with pytest.raises(PlanishError, match=cause):
        planish.adapt(parts.turned(DRUM, 12), 0.3, geometry=geometry, device=device)


def test_a_loop_does_not_drift(device):
    mesh, counts = round_shapes.torus(30), []
    first = round_shapes.off_torus(planish.adapt(mesh, 0.05, device=device).points).max()
    for size in (0.3, 0.1) * 3:
        mesh = planish.smooth(planish.adapt(mesh, size, device=device), device=device)
        counts.append(len(mesh.cells))
    assert round_shapes.off_torus(mesh.points).max() < 1.2 * first
    assert counts[-2:] == pytest.approx(counts[:2], rel=0.1)


def test_a_result_keeps_a_given_geometry_through_copies_and_new_tags(device):
    out = planish.adapt(regular_polygon(5), 1.0, geometry=regular_polygon(200), tolerance=0.1, device=device)
    facets = shapes.boundary_facets(out)
    tagged = replace(out, facets=facets, facet_tags=np.arange(len(facets)))
    held = planish.adapt(out, 0.3, boundary="fixed", device=device)
    for mesh in (pickle.loads(pickle.dumps(out)), copy.deepcopy(out), tagged, held):
        assert off_sphere(planish.adapt(mesh, 0.05, device=device)) < 1e-7


def test_the_model_is_built_anew_for_a_moved_boundary_or_a_feature_angle(device):
    out = planish.adapt(regular_polygon(24), 0.2, device=device)
    larger = planish.adapt(scaled(out, 1.001), 0.05, device=device)
    assert off_sphere(scaled(larger, 1 / 1.001)) < 1e-6
    invariants.check(out, planish.adapt(out, 0.05, feature_angle=0, device=device))
    out.points[shapes.on_boundary(out)] *= 1.01
    assert off_sphere(scaled(planish.adapt(out, 0.05, device=device), 1 / 1.01)) < 1e-6


def test_a_new_border_of_tags_on_a_result_is_a_curve(device):
    mesh = round_shapes.tube(24)
    mesh = replace(mesh, points=mesh.points * (1, 1, 0.5))
    out = planish.adapt(mesh, 0.25, device=device)
    tagged = replace(out, tags=(shapes.centres(out)[:, 2] > 0.7).astype(np.int32))
    invariants.check(tagged, planish.adapt(tagged, 0.15, device=device), tolerance=0.04)


def test_a_projection_may_ask_for_the_face(device):
    def ring(angle, share):
        return (1 + share[:, None]) * np.c_[np.cos(angle), np.sin(angle)]

    def onto_ring(points, where):
        assert (where.dimension == 1).all() and np.array_equal(where.tag, where.other_tag)
        return points * (where.tag / 10 / np.linalg.norm(points, axis=1))[:, None]

    mesh = round_shapes.wrapped(6, 2, ring)
    facets = shapes.boundary_facets(mesh)
    tags = np.rint(10 * np.linalg.norm(mesh.points[facets[:, 0]], axis=1)).astype(np.int32)
    out = planish.adapt(
        replace(mesh, facets=facets, facet_tags=tags), 0.2, projection=onto_ring, device=device
    )
    assert 10 * np.linalg.norm(out.points[out.facets[:, 0]], axis=1) == pytest.approx(out.facet_tags)


def test_corners_are_brought_onto_a_given_geometry(device, dimension):
    out = planish.adapt(
        scaled(shapes.box(3, dimension), 1.005), 0.4, geometry=shapes.box(1, dimension), device=device
    )
    assert out.points.max(axis=0) == pytest.approx(1, abs=1e-12)


def test_a_smoother_keeps_its_model_until_the_boundary_is_moved(device):
    mesh = planish.adapt(regular_polygon(5), 0.3, geometry=regular_polygon(200), device=device)
    with planish.Smoother(mesh, lambda points: 0.3 + 0.2 * points[:, 0], device=device) as smoother:
        smoother.run()
        smoother.metric = 0.3
        smoother.run()
        smoother.points = smoother.points * np.where(shapes.on_boundary(mesh), 1, 0.99)[:, None]
        smoother.run()
        assert smoother.result().model.given and off_sphere(smoother.result()) < 1e-7
        smoother.points = 2 * smoother.points
        smoother.run()
        assert off_sphere(scaled(smoother.result(), 0.5)) < 1e-4
