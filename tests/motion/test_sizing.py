"""The sizes that a moving mesh keeps, over many calls and in a wake."""

from dataclasses import replace

import moving_body
import numpy as np
import pytest
from channels import along, channel, turning
from invariants import check
from moving_body import BODY
from shapes import boundary_facets, box, centres, on_boundary, without

import planish
from planish import Mesh


def bare(mesh):
    return Mesh(mesh.points, mesh.cells, facets=mesh.facets, facet_tags=mesh.facet_tags)


@pytest.mark.parametrize("dimension, calls", [(2, 8), (3, 2)])
def test_a_body_that_swings_keeps_the_count_though_each_call_gets_only_cells(device, dimension, calls):
    mesh = first = channel(dimension)
    for k in range(calls):
        mesh = planish.move(bare(mesh), along(dimension, 2.5 * (-1) ** k), BODY, device=device)
        assert mesh.summary.reconnections and mesh.summary.worst > 0.3
        assert len(mesh.points) == pytest.approx(len(first.points), rel=0.02)
    check(mesh, mesh)
    assert moving_body.first_heights(mesh) == pytest.approx(moving_body.first_heights(first), rel=1e-6)


def test_the_shear_of_many_short_turns_is_not_taken_for_a_layer(device):
    mesh = first = channel(2)
    for _ in range(24):
        mesh = planish.move(bare(mesh), turning(np.pi / 6, 1.5), BODY, device=device)
    assert planish.quality(mesh, moving_body.layer_metric(first, mesh, 0)).min > 0.3


@pytest.mark.parametrize("suffix", ["vtu", "vtk", "xdmf", "msh"])
@pytest.mark.parametrize("layer", [False, True])
def test_sizes_come_through_a_file_as_they_do_with_the_result(device, tmp_path, suffix, layer):
    moved = planish.move(channel(2, layer), [0.5, 0], BODY, device=device)
    planish.write(path := tmp_path / f"moved.{suffix}", moved)
    assert not moved.point_data
    direct, filed = (
        planish.move(mesh, [0, 0], f"facets:{BODY}", device=device) for mesh in (moved, planish.read(path))
    )
    assert filed.summary.metric == pytest.approx(direct.summary.metric, rel=1e-6, abs=1e-6)
    assert "move:metric" not in filed.point_data


@pytest.mark.filterwarnings("error")
def test_stored_sizes_yield_to_a_later_adaptation_and_trouble_no_format(device, tmp_path):
    mesh = replace(mesh := box(6, 2), facets=boundary_facets(mesh))
    planish.write(tmp_path / "a.vtu", planish.move(mesh, [0.1, 0], device=device))
    finer = planish.adapt(stored := planish.read(tmp_path / "a.vtu"), 0.05, device=device)
    sizes = planish.move(finer, [0.1, 0], device=device).summary.metric[:, 0, 0] ** -0.5
    assert "move:metric" in finer.point_data and np.median(sizes) == pytest.approx(0.05, rel=0.1)
    for name in ("b.su2", "b.mesh"):
        planish.write(tmp_path / name, stored)
        assert not planish.read(tmp_path / name).point_data.keys() & {"sol0", "move:metric"}


def plate_with_wake(spans):
    """A grid that is drawn together to 1e-6 along a thin body and its line, and a mask of the body."""
    mesh = box(40, 2)
    x, y = centres(mesh).T
    mesh = without(mesh, (np.abs(x - 0.5) < 0.05) & (np.abs(y - 0.5) < 0.025))
    body = on_boundary(mesh) & (np.abs(mesh.points - 0.5) < 0.1).all(axis=1)
    x, rows = 20 * mesh.points[:, 0] - 10, np.rint(40 * mesh.points[:, 1] - 20)
    points = np.c_[x, np.sign(rows) * 1e-6 * (2.2 ** np.abs(rows) - 1)]
    if not spans:
        return Mesh(points, mesh.cells), body
    count, cells = len(points), np.sort(mesh.cells)
    points = np.concatenate([np.c_[points, np.full(count, 0.1 * k)] for k in range(spans + 1)])
    prisms = np.concatenate([np.c_[cells[:, : j + 1], cells[:, j:] + count] for j in range(3)])
    cells = np.concatenate([prisms + k * count for k in range(spans)])
    return Mesh(points, cells), np.tile(body, spans + 1)


@pytest.mark.parametrize("spans", [0, 1, 2])
@pytest.mark.parametrize("shift, angle", [(0.5, 0), (0, 0.15)])
def test_a_wake_bends_with_the_mesh_and_keeps_its_cells(device, spans, shift, angle):
    mesh, body = plate_with_wake(spans)
    shifts = turning(angle, 0)(mesh.points) + along(mesh.points.shape[1], shift, 1)
    out = planish.move(mesh, shifts, body, device=device)
    assert np.array_equal(out.cells, mesh.cells) and out.summary.worst > 0.5
    old, new = (m.points[m.cells[:, 1:]] - m.points[m.cells[:, :1]] for m in (mesh, out))
    stretches = np.linalg.svd(np.linalg.solve(old, new), compute_uv=False)
    assert np.abs(stretches[np.abs(centres(mesh)[:, 1]) < 0.05] - 1).max() < 0.1


def test_a_stretched_grid_is_reconnected_once_many_short_moves_have_squeezed_it(device):
    mesh = box(12, 2)
    mesh = first = replace(mesh, points=mesh.points * [1, 0.01])
    for _ in range(10):
        piston = mesh.points[:, 0] == mesh.points[:, 0].min()
        mesh = planish.move(mesh, [0.085, 0], piston, device=device)
    assert len(mesh.cells) < len(first.cells) and mesh.summary.worst > 0.3


def test_a_stretched_grid_keeps_its_stretching_where_a_piston_has_made_room(device):
    mesh = box(16, 2)
    mesh = replace(mesh, points=mesh.points * [1, 0.1])
    out = planish.move(mesh, [-3, 0], mesh.points[:, 0] == 0, device=device)
    assert planish.quality(out, np.diag([1.0, 100.0])).min > 0.3
    assert len(out.cells) == pytest.approx(4 * len(mesh.cells), rel=0.15)
