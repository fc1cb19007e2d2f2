"""Extruded layers whose first cells are far thinner than the sag of their wall."""

import numpy as np
import pytest
from invariants import measures, signed_sizes
from layer_samples import extruded_ring, first_cells
from scipy.spatial import ConvexHull

import planish

FIRST = 1e-4
SLOPE = np.array([1.0, 0.37, 0.2])


def extruded_ball(count=150, rows=15, growth=1.6):
    """Prisms of three tetrahedra round a ball of radius 0.5, whose facets have the tag 1."""
    turns, heights = np.arange(count) * np.pi * (3 - 5**0.5), (2 * np.arange(count) + 1) / count - 1
    rays = np.c_[np.c_[np.cos(turns), np.sin(turns)] * np.sqrt(1 - heights**2)[:, None], heights]
    facets = np.sort(ConvexHull(rays).simplices, axis=1)
    radii = 0.5 + FIRST * (growth ** np.arange(rows + 1) - 1) / (growth - 1)
    points = (radii[:, None, None] * rays).reshape(-1, 3)
    low = (facets + count * np.arange(rows)[:, None, None]).reshape(-1, 3)
    cells = np.c_[low, low + count][:, [0, 1, 2, 5, 0, 1, 4, 5, 0, 3, 4, 5]].reshape(-1, 4)
    inverted = signed_sizes(points, cells) < 0
    cells[inverted] = cells[inverted][:, [1, 0, 2, 3]]
    return planish.Mesh(points, cells, facets=facets, facet_tags=np.ones(len(facets), int))


def check_layer(mesh):
    wall = np.unique(mesh.facets[mesh.facet_tags == 1])
    heights = first_cells(mesh, wall) / FIRST
    assert heights.min() > 1 / 1.5 and heights.max() < 1.5
    assert np.abs(np.linalg.norm(mesh.points[wall], axis=1) - 0.5).max() < FIRST
    assert signed_sizes(mesh.points, mesh.cells).min() > 0


@pytest.mark.parametrize("offset", [0.21, 0.31])
def test_the_first_cells_keep_their_height(dimension, device, offset):
    mesh = extruded_ring(FIRST, far=0.3, around=48) if dimension == 2 else extruded_ball()
    out = planish.cut(mesh, mesh.points @ SLOPE[:dimension], offset, device=device)
    check_layer(out)
    sizes = measures(out.points, out.facets[out.facet_tags == 1])
    assert sizes.min() > 0.1 * np.median(sizes)
    check_layer(planish.improve(out, device=device))
    check_layer(planish.cut(out, out.points[:, 1], -0.2, device=device))


@pytest.mark.parametrize("offset", [0.21, 0.31])
def test_the_columns_end_on_a_function(device, offset):
    mesh = extruded_ring(FIRST, far=0.3, around=48)
    out = planish.cut(mesh, lambda points: points @ SLOPE[:2], offset, device=device)
    check_layer(out)
    assert np.abs(out.points[out.facets[out.facet_tags == 10]] @ SLOPE[:2] - offset).max() < 1e-10
    assert not any("off the level" in note for note in out.summary.notes)


def test_a_level_may_run_along_the_rows(device):
    def depth(points):
        return np.linalg.norm(points, axis=1) - 0.5

    mesh = extruded_ring(FIRST, far=0.3, around=48)
    for level_set in (depth, depth(mesh.points)):
        check_layer(out := planish.cut(mesh, level_set, 1e-3, device=device))
        coating = measures(out.points, out.cells[out.tags == 3]).sum()
        assert coating == pytest.approx(np.pi * 1e-3, rel=0.01)


@pytest.mark.parametrize("offset", [0.21, 0.31])
def test_fields_are_read_by_the_distance_from_the_wall(device, offset):
    mesh = extruded_ring(FIRST, far=0.3, around=48)
    mesh.point_data["depth"] = np.hypot(*mesh.points.T) - 0.5
    out = planish.cut(mesh, mesh.points @ SLOPE[:2], offset, device=device)
    depths = np.hypot(*out.points.T) - 0.5
    thin = depths < 10 * FIRST
    assert out.point_data["depth"][thin] == pytest.approx(depths[thin], rel=0.1, abs=0.01 * FIRST)
