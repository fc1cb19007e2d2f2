import dataclasses
import itertools
import json
import math

import numpy as np
import pytest
from samples import tiny_mesh

import planish
from planish import Mesh, PlanishError, memory
from planish.mesh.mesh import Group
from planish.report.quality import CELL_MEASURES, quality, result_range

TRIANGLE = np.array([[0, 0], [1, 0], [0.5, 0.75**0.5]])
TETRAHEDRON = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / 8**0.5


def one_cell(points):
    return Mesh(points, [list(range(len(points)))])


def sizes_of(corners):
    spokes = corners[:, 1:] - corners[:, :1]
    return np.sqrt(np.linalg.det(spokes @ spokes.transpose(0, 2, 1))) / math.factorial(spokes.shape[1])


def random_tensors(mesh):
    count, side = mesh.points.shape
    factors = np.random.default_rng(1).normal(size=(count, side, side)) + 4 * np.eye(side)
    return factors @ factors.transpose(0, 2, 1)


def edges_of(mesh):
    return np.unique(
        np.sort(np.vstack([np.c_[pair] for pair in itertools.combinations(mesh.cells.T, 2)])), axis=0
    )


@pytest.mark.parametrize("points, angle", [(TRIANGLE, 60), (TETRAHEDRON, math.degrees(math.acos(1 / 3)))])
def test_a_regular_cell_is_perfect(points, angle, device):
    measured = quality(one_cell(points), 1.0, device=device)
    assert (measured.min, measured.mean, measured.lipnikov[0]) == pytest.approx((1, 1, 1))
    assert (measured.min_angle[0], measured.max_angle[0]) == pytest.approx((angle, angle))
    assert (measured.skewness[0], measured.non_orthogonality[0]) == pytest.approx((0, 0), abs=1e-12)
    assert (measured.unit, measured.inverted, measured.size_jump[0]) == (1, 0, 1)
    assert quality(one_cell(2 * points), 1.0, device=device).lipnikov[0] == pytest.approx(0.421875)


@pytest.mark.parametrize("in_metric", [False, True])
def test_mean_ratio_is_taken_in_the_densest_vertex_metric(mesh, in_metric, device):
    tensors, corners = random_tensors(mesh), mesh.points[mesh.cells]
    if in_metric:
        densest = mesh.cells[np.arange(len(corners)), np.linalg.det(tensors)[mesh.cells].argmax(axis=1)]
        corners = corners @ np.linalg.cholesky(tensors[densest])
    squares = ((corners[:, None] - corners[:, :, None]) ** 2).sum(axis=(1, 2, 3)) / 2
    sizes = sizes_of(corners)
    expected = (4 * 3**0.5 * sizes if corners.shape[1] == 3 else 12 * (3 * sizes) ** (2 / 3)) / squares
    measured = quality(mesh, tensors if in_metric else None, device=device)
    np.testing.assert_allclose(measured.values, expected, rtol=1e-10)
    assert (measured.min, measured.mean) == pytest.approx((expected.min(), expected.mean()))
    assert result_range(measured, mesh, tensors if in_metric else None) == pytest.approx(
        measured.range_of("mean_ratio")
    )


def test_angles_and_sizes(mesh, device):
    corners = mesh.points[mesh.cells]
    inward = np.linalg.pinv(corners[:, 1:] - corners[:, :1]).transpose(0, 2, 1)
    inward = np.concatenate([-inward.sum(axis=1, keepdims=True), inward], axis=1)
    inward /= np.linalg.norm(inward, axis=2, keepdims=True)
    i, j = np.triu_indices(corners.shape[1], 1)
    angles = np.degrees(np.arccos(-(inward[:, i] * inward[:, j]).sum(axis=2)))
    measured = quality(mesh, device=device)
    np.testing.assert_allclose(measured.min_angle, angles.min(axis=1))
    np.testing.assert_allclose(measured.max_angle, angles.max(axis=1))
    np.testing.assert_allclose(measured.size, sizes_of(corners))


def test_finite_volume_measures_follow_from_centres_and_face_areas(solid, device):
    corners, dimension = solid.points[solid.cells], solid.points.shape[1]
    centres, sizes, faces = corners.mean(axis=1), sizes_of(corners), {}
    for cell, row in enumerate(solid.cells):
        for face in itertools.combinations(sorted(row), dimension):
            faces.setdefault(face, []).append(cell)
    angle, skew, jump = np.zeros(len(sizes)), np.zeros(len(sizes)), np.ones(len(sizes))
    shadows = np.zeros_like(centres)
    for face, cells in faces.items():
        points = solid.points[list(face)]
        normal = np.linalg.svd(points[1:] - points[0])[2][-1]
        shadows[cells] += abs(normal) * sizes_of(points[None])
        to_face = points.mean(axis=0) - centres[cells[0]]
        step = np.diff(centres[cells], axis=0)[0] if len(cells) == 2 else 2 * normal * (normal @ to_face)
        miss = to_face - step * (normal @ to_face) / (normal @ step)
        extent = abs((points - points.mean(axis=0)) @ miss).max() / max(np.linalg.norm(miss), 1e-300)
        skew[cells] = np.maximum(skew[cells], np.linalg.norm(miss) / max(0.2 * np.linalg.norm(step), extent))
        lean = np.degrees(np.arccos(min(1, abs(normal @ step) / np.linalg.norm(step))))
        angle[cells] = np.maximum(angle[cells], lean)
        jump[cells] = np.maximum(jump[cells], sizes[cells].max() / sizes[cells].min())
    aspect = shadows.max(axis=1) / shadows.min(axis=1)
    if dimension == 3:
        aspect = np.maximum(aspect, shadows.sum(axis=1) / (6 * sizes ** (2 / 3)))
    measured = quality(solid, device=device)
    np.testing.assert_allclose(measured.non_orthogonality, angle, atol=1e-5)
    np.testing.assert_allclose(measured.skewness, skew, atol=1e-12)
    np.testing.assert_allclose(measured.size_jump, jump)
    np.testing.assert_allclose(measured.aspect_ratio, aspect)


def test_folding_a_surface_changes_no_measure(device):
    points, cells = np.array([[0, 0], [1, 0], [0.2, 0.7], [0.9, -0.4]]), [[0, 1, 2], [1, 0, 3]]
    folded = np.c_[points, np.zeros(4)]
    folded[3, 1:] = 0, 0.4
    flat, bent = quality(Mesh(points, cells), device=device), quality(Mesh(folded, cells), device=device)
    for name in set(CELL_MEASURES) - {"aspect_ratio"}:
        np.testing.assert_allclose(getattr(bent, name), getattr(flat, name), err_msg=name)
    assert bent.aspect_ratio[1] == pytest.approx(1 / 0.4)


def test_each_edge_has_the_logarithmic_mean_of_its_lengths(mesh, device):
    tensors, edges = random_tensors(mesh), edges_of(mesh)
    vectors = mesh.points[edges[:, 0]] - mesh.points[edges[:, 1]]
    a, b = (np.sqrt(np.einsum("ni,nij,nj->n", vectors, tensors[end], vectors)) for end in edges.T)
    expected = (a - b) / np.log(a / b)
    measured = quality(mesh, tensors, device=device)
    np.testing.assert_allclose(np.sort(measured.edge_length), np.sort(expected))
    assert 0 < measured.unit == np.mean((expected >= 0.5**0.5) & (expected <= 2**0.5)) < 1


def test_a_vertex_of_many_edges_counts_each_once(device):
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    rim = np.random.default_rng(0).permutation(200)
    fan = Mesh(
        np.r_[[[0, 0]], np.c_[np.cos(angles), np.sin(angles)]], np.c_[0 * rim, 1 + rim, 1 + (rim + 1) % 200]
    )
    measured = quality(fan, device=device)
    assert np.isclose(measured.edge_length, 1).sum() == 200 == len(measured.edge_length) / 2
    assert measured.unit is None


@pytest.mark.parametrize("stored_positive", [False, True])
def test_a_tangle_is_reported_however_its_cells_are_stored(solid, stored_positive, device):
    def signs(points):
        return np.sign(np.linalg.det(points[solid.cells[:, 1:]] - points[solid.cells[:, :1]]))

    points, cells = solid.points.copy(), solid.cells.copy()
    points[len(points) // 2, 0] += 0.4
    inverted = signs(points) != signs(solid.points)
    if stored_positive:
        cells[signs(points) < 0, :2] = cells[signs(points) < 0, 1::-1]
    measured = quality(Mesh(points, cells), device=device)
    np.testing.assert_array_equal(measured.values < 0, inverted)
    assert measured.inverted == inverted.sum() > 0
    assert f"{measured.inverted} inverted" in repr(measured)
    assert measured.material_sizes[None] == pytest.approx(sizes_of(solid.points[solid.cells]).sum())


def test_a_cell_of_no_size_gives_no_nan(solid, device):
    points = solid.points.copy()
    points[solid.cells[len(solid.cells) // 2, :2]] = points[solid.cells[len(solid.cells) // 2, 0]]
    measured = quality(Mesh(points, solid.cells), device=device)
    assert measured.inverted > 0
    assert not any(np.isnan(values).any() for values in measured.cell_data().values())
    assert (measured.min_angle.min(), measured.size_jump.max()) == (0, np.inf)


def test_worst_cells_come_in_order_with_their_centres(mesh, device):
    measured = quality(mesh, device=device)
    worst, order = measured.worst(4), np.argsort(measured.values, kind="stable")[:4]
    assert [cell.cell for cell in worst] == order.tolist()
    np.testing.assert_allclose([cell.position for cell in worst], mesh.points[mesh.cells[order]].mean(axis=1))
    assert worst[0].quality == measured.min
    assert (len(measured.worst(10**6)), measured.worst(0)) == (len(mesh.cells), [])


def test_sizes_per_material(mesh):
    sizes, tags = sizes_of(mesh.points[mesh.cells]), np.arange(len(mesh.cells)) // 3 % 2 + 5
    expected = pytest.approx({5: sizes[tags == 5].sum(), 6: sizes[tags == 6].sum()})
    named = dataclasses.replace(mesh, tags=tags, groups=(Group("steel", mesh.cells.shape[1] - 1, 6),))
    assert quality(named).material_sizes == expected
    assert [m["name"] for m in json.loads(json.dumps(quality(named).summary()))["materials"]] == ["", "steel"]
    assert quality(dataclasses.replace(mesh, cell_data={"m": tags}), materials="m").material_sizes == expected
    numbered = dataclasses.replace(mesh, tags=np.arange(len(tags)))
    assert quality(numbered).material_sizes == pytest.approx({None: sizes.sum()})


def test_every_form_of_a_metric_gives_the_same():
    flat = tiny_mesh("plane")
    sizes = 0.2 + 0.1 * flat.points[:, 0]
    mesh = Mesh(np.c_[flat.points, np.full(len(sizes), 3.0)], flat.cells, point_data={"h": sizes})
    expected = quality(flat, sizes).lipnikov
    for metric in (
        "h",
        sizes,
        np.eye(3) / sizes[:, None, None] ** 2,
        lambda points: 0.2 + 0.1 * points[:, 0],
    ):
        np.testing.assert_allclose(quality(mesh, metric).lipnikov, expected)


def test_without_a_metric_a_stretched_mesh_is_poor():
    mesh = tiny_mesh("plane")
    layer = Mesh(mesh.points * (1, 0.01), mesh.cells)
    assert quality(layer).mean == quality(layer, "isotropic").mean < 0.05


def test_later_changes_to_the_arrays_do_not_reach_the_measures(mesh):
    expected, measured = quality(mesh).skewness, quality(mesh)
    mesh.points[:], mesh.cells[:] = 0, 0
    np.testing.assert_array_equal(measured.skewness, expected)


def test_threads_change_no_bit():
    mesh = tiny_mesh("volume", 12)
    assert quality(mesh, 0.1, threads=1).summary() == quality(mesh, 0.1, threads=3).summary()


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ({"metric": "nothing"}, "no vertex field 'nothing'"),
        ({"metric": -1.0}, "not positive"),
        ({"materials": "nothing"}, "no cell field 'nothing'"),
        ({"device": "abacus"}, "device must be"),
        ({"mesh": "wing.msh"}, "expected a planish.Mesh"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(PlanishError, match=cause):
        planish.quality(**{"mesh": one_cell(TRIANGLE), **arguments})


@pytest.mark.gpu
def test_device_arrays_stay_on_the_device(mesh):
    resident = Mesh(memory.upload(mesh.points), memory.upload(mesh.cells))
    measured, expected = quality(resident), quality(mesh, device="cpu")
    assert measured.device.startswith("cuda")
    for name, values in measured.cell_data().items():
        np.testing.assert_allclose(values.download(), getattr(expected, name), rtol=1e-9, atol=1e-9)
    assert measured.worst(1)[0].cell == expected.worst(1)[0].cell
