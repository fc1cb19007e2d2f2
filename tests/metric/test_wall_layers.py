import numpy as np
import pytest
from field_samples import box, centres, sizes_of
from layer_samples import extruded_ring, extruded_slab, first_cells
from workloads import grid

import planish
from planish.metric import from_field


def off_circle(points):
    return np.maximum(np.hypot(*points.T) - 0.5, 0)


def off_floor(points):
    return points[:, -1]


def log_law(depths, height):
    """It changes by a twelfth of its range across a first cell of this height."""
    return np.tanh(np.log1p(depths / height) / 8)


def on_wall(mesh, distance, height):
    return np.flatnonzero(distance(mesh.points) < 0.3 * height)


def next_round(mesh, values, device="cpu", **options):
    """Through a file, as it were: nothing is carried but points and cells."""
    out = planish.adapt(mesh, from_field(mesh, values, device=device, **options), device=device)
    return planish.Mesh(out.points, out.cells)


@pytest.mark.parametrize(
    ("mesh", "distance", "height", "cells"),
    [
        (extruded_ring(2e-4), off_circle, 2e-4, 7000),
        (extruded_slab(2, 1e-4, rows=30), off_floor, 1e-4, 2000),
        (extruded_slab(3, 1e-3), off_floor, 1e-3, 12000),
    ],
    ids=["circle", "line", "plane"],
)
def test_a_first_height_does_not_creep_in_ten_rounds(mesh, distance, height, cells, device):
    heights = []
    for _ in range(10):
        values = log_law(distance(mesh.points), height) * (1 + 0.1 * np.sin(3 * mesh.points[:, 0]))
        mesh = next_round(mesh, values, device, cells=cells)
        heights.append(np.median(first_cells(mesh, on_wall(mesh, distance, height))))
        assert len(mesh.cells) == pytest.approx(cells, rel=0.15)
    assert heights == pytest.approx([height] * 10, rel=0.15)
    assert heights[-1] == pytest.approx(heights[1], rel=0.05)


def test_the_layers_of_a_duct_keep_their_height_beside_its_corners():
    def distance(points):
        return np.minimum(points, 1 - points).min(axis=1)

    rim = np.array([[0, 1], [1, 2], [2, 3], [3, 0]])
    square = planish.Mesh(
        [[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 1, 2], [0, 2, 3]], facets=rim, facet_tags=[1] * 4
    )
    mesh = planish.adapt(square, 0.25, first_layer={1: 1e-4})
    for _ in range(6):
        mesh = next_round(mesh, log_law(distance(mesh.points).clip(0), 1e-4), cells=8000)
    assert np.median(first_cells(mesh, on_wall(mesh, distance, 1e-4))) == pytest.approx(1e-4, rel=0.2)


def test_a_height_that_varies_along_the_wall_is_kept_within_a_factor():
    def height(angles):
        return 2e-4 * 3 ** np.cos(angles)

    mesh = extruded_ring(height, far=1.0)
    for _ in range(4):
        mesh = next_round(mesh, log_law(off_circle(mesh.points), 1e-3), cells=8000)
    wall = on_wall(mesh, off_circle, 1e-4)
    for side, angle in (mesh.points[wall, 0] > 0.45, 0.25), (mesh.points[wall, 0] < -0.45, np.pi - 0.25):
        assert 0.55 < np.median(first_cells(mesh, wall[side])) / height(angle) < 1.5


def test_an_extruded_layer_is_rounded_down():
    for height in 1.2e-4, 1.5e-4, 1.7e-4:
        mesh = extruded_slab(2, height, rows=30)
        out = next_round(mesh, mesh.points[:, 0] ** 2)
        assert 0.82 < np.median(first_cells(out, on_wall(out, off_floor, height))) / height < 1.02


def test_a_field_on_cells_finds_the_layer_too():
    mesh = next_round(start := extruded_slab(2, 1e-4, rows=30), log_law(off_floor(start.points), 1e-3))
    mesh = next_round(mesh, log_law(off_floor(centres(mesh)), 1e-3), cells=1000)
    assert np.median(first_cells(mesh, on_wall(mesh, off_floor, 1e-4))) == pytest.approx(1e-4, rel=0.15)


def test_a_wall_layer_leaves_the_far_field_coarse():
    mesh = extruded_ring(1e-4, far=500.0)
    depths = off_circle(mesh.points)
    out = next_round(mesh, 1 - (1 - log_law(depths, 1e-4)) * (1 - depths).clip(0) ** 3, cells=25000)
    assert (off_circle(centres(out)) > 20).mean() < 0.03


def test_a_count_that_the_layer_alone_exceeds_is_refused_with_the_figure():
    mesh = extruded_ring(1e-4)
    values = log_law(off_circle(mesh.points), 1e-4)
    with pytest.raises(planish.PlanishError, match=r"cells=2,000 .* alone takes about 4,\d+ .* 9\.5e-05"):
        from_field(mesh, values, cells=2000)
    dropped = from_field(mesh, off_circle(mesh.points) ** 2, cells=2000, keep_layers=False)
    assert sizes_of(dropped).min() > 0.01
    with pytest.raises(planish.PlanishError, match="alone takes about"):
        from_field(mesh, values, cells=2000, first_layer={1: 1e-5})


def test_by_default_the_count_makes_room_for_the_layer():
    mesh = extruded_ring(1e-4, around=24)
    out = next_round(mesh, log_law(off_circle(mesh.points), 1e-4))
    assert len(out.cells) > 2 * len(mesh.cells)


@pytest.mark.parametrize(("old", "new"), [(1e-4, 1e-3), (1e-3, 2e-4), (0.03, 1e-3)])
def test_first_layer_sets_the_height_and_is_counted(old, new, device):
    mesh, layer = extruded_ring(old), {1: new}
    values = log_law(off_circle(mesh.points), 1e-4)
    tensors = from_field(mesh, values, cells=12000, first_layer=layer, device=device)
    out = planish.adapt(mesh, tensors, first_layer=layer, device=device)
    assert np.median(first_cells(out, out.facets[out.facet_tags == 1])) == pytest.approx(new, rel=0.2)
    assert len(out.cells) == pytest.approx(12000, rel=0.15)


def test_layer_growth_sets_that_of_a_layer_that_is_kept():
    mesh = extruded_slab(2, 1e-4, rows=30)
    row = np.argmin(np.abs(mesh.points[:, 1] - 0.01))
    slow, fast = (from_field(mesh, mesh.points[:, 0] ** 2, layer_growth=g)[row, 1, 1] for g in (1.1, 1.4))
    assert np.sqrt(slow / fast) == pytest.approx(np.log(1.4) / np.log(1.1), rel=0.1)


@pytest.mark.parametrize("waves", [4, 0])
@pytest.mark.parametrize("thickness", [1e-2, 1e-3, 1e-4])
def test_thin_cells_that_a_field_has_asked_for_go_on_following_it(thickness, waves):
    mesh, heights = box(2), {}
    for cells in (1000,) * 6 + (16000,) * 2 + (300,):
        values = np.exp(-mesh.points[:, 1] / thickness) * (2 + np.sin(waves * mesh.points[:, 0]))
        mesh = next_round(mesh, values, cells=cells)
        heights[cells] = np.median(first_cells(mesh, np.flatnonzero(mesh.points[:, 1] == 0)))
    assert heights[16000] < heights[1000] / 2.5 and heights[300] > heights[1000]


def test_an_evenly_stretched_grid_has_no_layer_but_a_slow_growth_is_one():
    points, cells = grid(40, 2)
    even, slow = planish.Mesh(points * (1, 0.02), cells), extruded_slab(2, 5e-4, growth=1.03, rows=40)
    for mesh, has_layer in (even, False), (slow, True):
        values = np.exp(-mesh.points[:, 1] / 1e-3)
        plain = from_field(mesh, values, keep_layers=False)
        assert np.array_equal(from_field(mesh, values), plain) != has_layer


def wall_function(depths, height):
    """Half of its range lies across a first cell of this height, as at a y+ of 50."""
    return np.log1p(450 * depths / height)


@pytest.mark.parametrize(
    ("mesh", "distance", "height", "cells"),
    [
        (extruded_ring(1e-3), off_circle, 1e-3, 4000),
        (extruded_ring(4e-3, around=48), off_circle, 4e-3, 3500),
        (extruded_slab(2, 2e-4, rows=28), off_floor, 2e-4, 1000),
        (extruded_slab(3, 1e-3), off_floor, 1e-3, 6000),
    ],
    ids=["circle", "short facets", "line", "plane"],
)
def test_a_layer_for_wall_functions_keeps_its_height(mesh, distance, height, cells):
    for _ in range(5):
        mesh = next_round(mesh, wall_function(distance(mesh.points).clip(0), height), cells=cells)
        assert np.median(first_cells(mesh, on_wall(mesh, distance, height))) == pytest.approx(
            height, rel=0.15
        )


def test_no_first_cell_is_higher_than_those_given_and_they_are_lower_where_friction_peaks():
    mesh, height = extruded_ring(1e-3), 1e-3
    for _ in range(10):
        peak = 1 + 3 * np.exp(-20 * (mesh.points[:, 0] / np.hypot(*mesh.points.T) + 1))
        mesh = next_round(mesh, np.tanh(10 * peak * off_circle(mesh.points)), cells=4000)
        wall = on_wall(mesh, off_circle, height)
        heights, at_peak = (
            first_cells(mesh, some) / height for some in (wall, wall[mesh.points[wall, 0] < -0.49])
        )
        assert np.percentile(heights, 75) > 0.9 and np.percentile(heights, 99) < 1.05 and at_peak.max() < 0.85


def test_a_layer_that_was_made_by_first_layer_is_kept_for_wall_functions():
    mesh = planish.adapt(extruded_ring(0.03), first_layer={1: 1.25e-3})
    for _ in range(3):
        mesh = next_round(mesh, wall_function(off_circle(mesh.points), 1e-3), cells=4000)
    assert 0.85 < np.median(first_cells(mesh, on_wall(mesh, off_circle, 1e-3))) / 1.25e-3 < 1.05
