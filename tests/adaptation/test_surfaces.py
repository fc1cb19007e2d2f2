import weakref
from dataclasses import replace

import invariants
import numpy as np
import pytest
import round_shapes
import shapes

import planish
from planish import Mesh
from planish.compute import Device


def in_space(mesh, place):
    return replace(mesh, points=np.column_stack(place(*mesh.points.T)))


def euler_number(mesh):
    return len(np.unique(mesh.cells)) - len(invariants.facets_of(mesh.cells)[0]) + len(mesh.cells)


@pytest.mark.parametrize("verb", ["smooth", "improve", "adapt"])
def test_every_verb_betters_a_torus_and_keeps_it_one(device, verb):
    mesh = round_shapes.torus(20, jitter=0.3)
    out = getattr(planish, verb)(mesh, 0.1 if verb == "adapt" else None, device=device)
    invariants.check(mesh, out, tolerance=0.025)
    assert euler_number(out) == 0 and (invariants.facets_of(out.cells)[2] == 2).all()
    assert round_shapes.off_torus(out.points).max() < 3e-3
    before, after = (planish.quality(m, device="cpu") for m in (mesh, out))
    assert after.min > before.min and after.mean > before.mean


def test_a_box_stays_a_box_at_any_size(device):
    mesh = shapes.slanted(round_shapes.skin_of(shapes.box(3, 3)))
    fine = planish.adapt(mesh, 0.07, device=device)
    invariants.check(mesh, fine)
    assert planish.quality(fine, device="cpu").min > 0.6
    coarse = planish.adapt(fine, 5.0, device=device)
    invariants.check(mesh, coarse)
    assert len(coarse.cells) == 12


def test_a_sphere_is_not_coarsened_away(device):
    out = planish.adapt(round_shapes.skin_of(round_shapes.ball(5, 3)), 100.0, tolerance=1.0, device=device)
    assert euler_number(out) == 2 and 50 < len(out.cells) < 300
    assert np.linalg.norm(out.points, axis=1) == pytest.approx(1, abs=1e-3)


def test_a_tube_with_vertices_only_at_its_rims_does_not_bulge(device):
    out = planish.adapt(round_shapes.tube(24), 0.1, device=device)
    assert np.hypot(*out.points[:, :2].T) == pytest.approx(1, abs=5e-4)
    assert set(out.points[shapes.on_boundary(out), 2]) == {0.0, 3.0}
    assert planish.quality(out, device="cpu").min > 0.6


def test_sheets_that_meet_in_one_line_stay_joined_and_tagged(device):
    leaf = shapes.box(3, 2)
    pages = [in_space(leaf, lambda x, y, a=a: (x * np.cos(a), x * np.sin(a), y)).points for a in (0, 2, 4)]
    points, numbers = np.unique(np.vstack(pages) + 0.0, axis=0, return_inverse=True)
    cells = numbers.reshape(3, -1)[:, leaf.cells].reshape(-1, 3).astype(np.int32)
    mesh = Mesh(points, cells, tags=np.repeat([1, 2, 3], len(leaf.cells)))
    out = planish.adapt(mesh, 0.08, device=device)
    invariants.check(mesh, out)
    edges, _, counts = invariants.facets_of(out.cells)
    assert invariants.measures(out.points, edges[counts == 3]).sum() == pytest.approx(1)
    assert np.count_nonzero(counts == 3) > 8


def test_the_tip_of_a_cone_stays_pointed(device):
    fan = round_shapes.regular_polygon(24)
    mesh = in_space(fan, lambda x, y: (x, y, 2 * (1 - np.hypot(x, y))))
    out = planish.adapt(mesh, 0.1, device=device)
    assert out.points[:, 2].max() == mesh.points[0, 2]
    assert np.hypot(*out.points[:, :2].T) == pytest.approx(1 - out.points[:, 2] / 2, abs=0.01)


def test_only_the_part_of_a_tensor_in_the_surface_counts(device):
    mesh = in_space(shapes.box(4, 2), lambda x, y: (x, 0 * x, y))
    counts = [
        len(planish.adapt(mesh, shapes.tensor([0.02, across, 0.1]), device=device).cells)
        for across in (1e-3, 1)
    ]
    assert counts == pytest.approx([4 / 3**0.5 / 0.002] * 2, rel=0.12)


def test_a_triangle_without_area_is_mended_or_named(device):
    points = np.array([[0, 0, 0], [2, 0, 0], [1, 0, 0], [1, 1, 0], [1, 0, -1]], float)
    mesh = Mesh(points, np.array([[0, 1, 2], [0, 2, 3], [2, 1, 3], [1, 0, 4]], np.int32))
    out = planish.improve(mesh, device=device)
    assert invariants.measures(out.points, out.cells).sum() == pytest.approx(2)
    assert planish.quality(out, device="cpu").min > 0.3
    with pytest.raises(planish.TangleError, match=r"cell 0 at \(1, 0, 0\)"):
        planish.smooth(mesh, device=device)


def test_fields_are_carried_on_a_surface(device):
    mesh = round_shapes.torus(20)
    mesh = replace(
        mesh, point_data={"x": mesh.points[:, 0].copy()}, cell_data={"one": np.ones(len(mesh.cells))}
    )
    out = planish.adapt(mesh, 0.08, device=device)
    assert out.point_data["x"] == pytest.approx(out.points[:, 0], abs=0.02)
    assert out.cell_data["one"] == pytest.approx(1)


@pytest.mark.parametrize("name", ["teapot.mesh", "featuretype.stl"])
def test_real_surfaces_are_remeshed_with_their_features(device, real_meshes, name):
    mesh = planish.read(real_meshes / name)
    diagonal = np.linalg.norm(np.ptp(mesh.points, axis=0))
    out = planish.adapt(mesh, diagonal / 100, device=device)
    invariants.check(mesh, out, tolerance=0.005 * diagonal)
    assert euler_number(out) == euler_number(mesh)
    scores = planish.quality(out, device="cpu")
    assert scores.min > max(0.3, planish.quality(mesh, device="cpu").min) and scores.mean > 0.955


def test_a_surface_needs_at_most_250_bytes_a_cell(monkeypatch):
    """Of the device's tables. On the CPU the result would keep some of them alive, unless it were copied."""
    empty, live, totals = Device.empty, weakref.WeakKeyDictionary(), []

    def counted(device, shape, dtype):
        array = empty(device, shape, dtype)
        live[array._block] = array.nbytes
        totals.append(sum(live.values()))
        return array

    monkeypatch.setattr(Device, "empty", counted)
    monkeypatch.setattr(Device, "fetch", lambda _, array: np.array(array))
    out = planish.adapt(round_shapes.torus(20), 0.03, device="cpu")
    assert 100 < max(totals) / len(out.cells) <= 250
