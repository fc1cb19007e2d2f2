"""Boundary layers: new ones from `first_layer=`, and those that a metric at vertices asks for."""

from dataclasses import replace

import numpy as np
import pytest
import round_shapes
import shapes
import workloads
from invariants import check, measures
from layer_samples import extruded_ring, swept
from scores import scores

import planish


def walled(points, cells, facets):
    return planish.Mesh(points, cells, facets=facets, facet_tags=np.ones(len(facets), int))


def cylinder(flattening=1.0, sides=48):
    return walled(*workloads.ring(sides, np.geomspace(1, 3, 7), flattening))


def first_cells(mesh, tag=1):
    """The heights of the cells on the facets that have a tag, and the centres of those facets."""
    walls, heights, centres = (
        {*map(tuple, np.sort(mesh.facets[np.isin(mesh.facet_tags, tag)]).tolist())},
        [],
        [],
    )
    cells = mesh.cells[np.isin(mesh.cells, list(walls)).sum(axis=1) >= mesh.facets.shape[1]]
    for corner in range(cells.shape[1]):
        sides = np.sort(np.delete(cells, corner, axis=1))
        on_wall = np.array([tuple(side) in walls for side in sides.tolist()])
        heights.append(
            sides.shape[1] * measures(mesh.points, cells[on_wall]) / measures(mesh.points, sides[on_wall])
        )
        centres.append(mesh.points[sides[on_wall]].mean(axis=1))
    return np.concatenate(heights), np.concatenate(centres)


def check_layer(out, height, tag=1, least=(0.4, 0.88, 0.98), predicted=True):
    reached, shares = scores(out, out.summary.metric), first_cells(out, tag)[0] / height
    assert out.summary.converged and not any("reach the geometry" in note for note in out.summary.notes)
    assert reached["min"] > least[0] and reached["mean"] > least[1] and reached["unit"] > least[2]
    assert np.mean((shares > 0.5) & (shares < 1.5)) > 0.95
    assert not predicted or reached["cells"] == pytest.approx(out.summary.predicted_cells, rel=0.25)


@pytest.mark.parametrize("flattening", [1.0, 0.2])
def test_a_first_cell_of_a_millionth_on_a_circle_and_an_ellipse(device, flattening):
    mesh = cylinder(flattening, sides=96)
    out = planish.adapt(mesh, first_layer={1: 1e-6}, layer_growth=1.3, device=device)
    check(mesh, out, tolerance=0.04)
    check_layer(out, 1e-6)
    x, y = out.points[np.unique(out.facets)].T
    assert np.hypot(x, y / flattening) == pytest.approx(1, abs=1e-8 if flattening == 1 else 2e-4)


def test_a_layer_starts_at_the_callers_projection(device):
    def onto_circles(points, where):
        waves = 1 + 4e-4 * np.sin(6 * np.arctan2(points[:, 1], points[:, 0]))  # which 12 vertices do not see
        return points * (np.where(where.tag == 1, waves, 3) / np.linalg.norm(points, axis=1))[:, None]

    mesh = cylinder(sides=12)
    out = planish.adapt(mesh, first_layer={1: 1e-5}, projection=onto_circles, device=device)
    assert np.mean(np.abs(first_cells(out)[0] / 1e-5 - 1) < 0.5) > 0.95


def test_an_aerofoil_has_its_layer_round_the_trailing_edge(device, real_meshes):
    mesh = planish.read(real_meshes / "naca0012_inv.su2")
    out = planish.adapt(mesh, first_layer={"airfoil": 1e-6}, device=device)
    check_layer(out, 1e-6)
    assert np.sort(np.linalg.norm(out.points - [1, 0], axis=1))[4] < 4e-6


@pytest.mark.parametrize("growth", [1.1, 1.5])
def test_cells_grow_by_the_ratio_that_was_asked_for(device, growth):
    out = planish.adapt(
        shapes.with_sides(shapes.box(30, 2)), first_layer={3: 1e-5}, layer_growth=growth, device=device
    )
    heights = out.points[out.cells, 1]
    low, high = heights.min(axis=1), heights.max(axis=1)
    inside = (low > 1e-4) & (high < 1e-2)
    assert np.median(
        (high[inside] + 1e-5 / (growth - 1)) / (low[inside] + 1e-5 / (growth - 1))
    ) == pytest.approx(growth, rel=0.3 * (growth - 1))


@pytest.mark.parametrize("dimension, least", [(2, (0.4, 0.88, 0.98)), (3, (0.2, 0.85, 0.97))])
@pytest.mark.parametrize("other", [1e-3, 1e-2])
def test_two_walls_meet_at_a_junction(device, dimension, least, other):
    mesh = shapes.with_sides(shapes.box(2, dimension))
    out = planish.adapt(mesh, 0.4 if dimension == 3 else 0.05, first_layer={1: 1e-3, 3: other}, device=device)
    check(mesh, out)
    check_layer(out, 1e-3, least=least, predicted=dimension == 2 or other == 1e-3)
    heights, centres = first_cells(out, 3)
    assert np.median(heights[centres[:, 0] > 0.1]) == pytest.approx(other, rel=0.2)


def test_a_plate_that_starts_on_a_line_of_symmetry(device):
    mesh = shapes.with_sides(shapes.box(10, 2))
    ahead = (mesh.facet_tags == 3) & (shapes.centres(mesh, mesh.facets)[:, 0] < 0.3)
    out = planish.adapt(
        replace(mesh, facet_tags=np.where(ahead, 9, mesh.facet_tags)), first_layer={3: 1e-6}, device=device
    )
    check_layer(out, 1e-6, tag=3)


def test_two_close_walls_share_their_gap(device):
    points, cells, inner = workloads.ring(48, [1, 1.003])
    out = planish.adapt(
        walled(points, cells, np.vstack([inner, inner + 48])), first_layer={1: 1e-4}, device=device
    )
    check_layer(out, 1e-4)


def test_a_layer_inside_a_ball(device):
    ball = round_shapes.ball(4, 3)
    out = planish.adapt(
        walled(ball.points, ball.cells, shapes.boundary_facets(ball)),
        0.6,
        first_layer={1: 0.01},
        device=device,
    )
    check_layer(out, 0.01, least=(0.4, 0.83, 0.97), predicted=False)
    assert round_shapes.off_sphere(out) < 3e-3


def test_a_layer_on_the_border_of_a_surface(device):
    tube = round_shapes.tube(24)
    rims = shapes.boundary_facets(tube)
    out = planish.adapt(walled(tube.points, tube.cells, rims), 0.2, first_layer={1: 2e-3}, device=device)
    shares = first_cells(out)[0] / 2e-3
    assert out.summary.converged and np.mean((shares > 0.5) & (shares < 1.5)) > 0.95


def test_a_new_layer_takes_the_place_of_a_thinner_one(device):
    thin = planish.adapt(cylinder(), first_layer={1: 1e-4}, device=device)
    thick = planish.adapt(thin, first_layer={1: 2e-3}, device=device)
    assert np.median(first_cells(thick)[0]) == pytest.approx(2e-3, rel=0.25) and len(thick.cells) < len(
        thin.cells
    )


def test_a_layer_lies_on_top_of_sizes_by_tag(device):
    out = planish.adapt(cylinder(), size={None: 0.4, 1: 0.005}, first_layer={1: 1e-4}, device=device)
    check_layer(out, 1e-4, predicted=False)
    assert np.median(measures(out.points, out.facets)) == pytest.approx(0.005, rel=0.25)


def test_min_size_leaves_a_layer_its_cap(device):
    check_layer(planish.adapt(cylinder(), first_layer={1: 1e-4}, min_size=0.1, device=device), 1e-4)


@pytest.mark.parametrize("growth", [1.05, 1.1])
def test_a_slow_layer_fills_a_concave_corner(device, growth):
    mesh = shapes.with_sides(shapes.box(10, 2))
    out = planish.adapt(mesh, first_layer={1: 1e-4, 3: 1e-4}, layer_growth=growth, device=device)
    check_layer(out, 1e-4, tag=[1, 3], predicted=False)


def test_both_sides_of_a_baffle_are_counted(device):
    mesh = shapes.with_sheet(shapes.box(8, 2))
    check_layer(planish.adapt(mesh, first_layer={7: 1e-5}, device=device), 1e-5, tag=7)


def test_a_layer_that_meets_a_frozen_side_leaves_no_flat_cell_and_says_so(device):
    out = planish.adapt(
        shapes.with_sides(shapes.box(10, 2)), first_layer={3: 1e-5}, frozen=[1], device=device
    )
    assert out.summary.worst.quality > 0.1 and any(
        "higher than first_layer" in note for note in out.summary.notes
    )


def test_a_field_has_no_step_across_the_first_cell(device):
    mesh = cylinder(sides=16)
    mesh.point_data["u"] = np.linalg.norm(mesh.points, axis=1) - 1
    out = planish.adapt(mesh, first_layer={1: 1e-4}, device=device)
    depths = np.linalg.norm(out.points, axis=1) - 1
    near = (depths > 5e-5) & (depths < 1e-2)
    assert out.point_data["u"][near] == pytest.approx(depths[near], rel=0.1, abs=2e-6)


def test_a_layer_on_a_periodic_channel_is_periodic(device):
    mesh = shapes.with_sides(shapes.box(8, 2)).with_periodic(1, 2)
    out = planish.adapt(mesh, first_layer={3: 1e-5, 4: 1e-5}, device=device)
    check_layer(out, 1e-5, tag=[3, 4])
    assert np.abs(np.diff(out.points[out.periodic, 1])).max() < 1e-14 and len(out.periodic) > 50


@pytest.mark.parametrize("form", ["exact", "implied"])
def test_a_layer_that_is_thinner_than_the_sag_of_its_facets_keeps_its_height_and_its_wall(device, form):
    mesh = walled(*workloads.ring(96, 0.5 + 1e-5 * (1.25 ** np.arange(52) - 1) / 0.25))
    exact = workloads.round_front(np.zeros(2), 0.5, 0.04, 4000, 0.25)
    out = planish.adapt(
        mesh, exact(mesh.points) if form == "exact" else planish.metric.implied(mesh), device=device
    )
    check_layer(out, 1e-5)
    assert np.linalg.norm(out.points[np.unique(out.facets)], axis=1) == pytest.approx(0.5, abs=1e-8)


@pytest.mark.parametrize("sweep", [0.0, 0.5])
def test_a_layer_keeps_its_height_and_its_fields_on_a_plane_of_symmetry(device, sweep):
    def depths_and_normals(points):
        rays = points[:, :2] - [sweep, 0] * points[:, 2:]
        radii = np.linalg.norm(rays, axis=1)
        normals = np.c_[rays, -sweep * rays[:, 0]]
        return radii - 0.5, normals / np.linalg.norm(normals, axis=1)[:, None]

    first, along = 4e-4, 0.08
    wing = swept(extruded_ring(first, far=0.1, around=24), [(0, 0, 0), (0.1 * sweep, 0, 0.1)])
    wing = shapes.renumbered(wing)
    depths, normals = depths_and_normals(wing.points)
    wing.point_data["depth"] = depths
    thin = (first + 0.3 * depths)[:, None, None] ** -2 * normals[:, :, None] * normals[:, None]
    out = planish.adapt(wing, np.eye(3) / along**2 + thin, device=device)
    depths = depths_and_normals(out.points)[0]
    chosen = (depths < 5 * first) & (out.points[:, 2] == 0)
    heights = np.linalg.eigvalsh(out.summary.metric[chosen])[:, -1] ** -0.5
    assert chosen.sum() > 100 and heights == pytest.approx(first + 0.3 * depths[chosen], rel=0.5)
    assert not any("would have crossed" in note for note in out.summary.notes)
    assert out.point_data["depth"][chosen] == pytest.approx(depths[chosen], abs=0.5 * first)


def test_a_function_is_predicted_on_the_true_wall(device):
    def metric(points):
        radii = np.linalg.norm(points, axis=1)
        outward = points[:, :, None] * points[:, None] / radii[:, None, None] ** 2
        across = np.minimum(1e-5 + 0.3 * np.maximum(radii - 1, 0), 0.2)
        return outward / across[:, None, None] ** 2 + (np.eye(2) - outward) / 0.2**2

    check_layer(planish.adapt(cylinder(), metric, device=device), 1e-5)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"first_layer": 1e-5}, "heights by tag or name"),
        ({"first_layer": {1: 0}}, "the first_layer of 1"),
        ({"first_layer": {1: np.inf}}, "must be finite"),
        ({"first_layer": {2: 1e-3}}, "no cells, facets or edges have the tag 2"),
        ({"first_layer": {"cells:5": 1e-3}}, "names cells"),
        ({"first_layer": {1: 1e-14}}, "too thin for the digits"),
        ({"first_layer": {1: 1e-3}, "layer_growth": 1}, "layer_growth"),
        ({"first_layer": {1: 1e-3}, "layer_growth": 3}, "at most 2"),
        ({"size": 0.1, "layer_growth": 1.2}, "needs a first_layer"),
        ({"first_layer": {1: 1e-9}, "max_cells": 10**6}, "first_layer asks for about"),
    ],
)
def test_a_layer_that_cannot_be_had_is_refused(options, message):
    mesh = cylinder()
    with pytest.raises(planish.PlanishError, match=message):
        planish.adapt(replace(mesh, tags=np.full(len(mesh.cells), 5)), device="cpu", **options)
