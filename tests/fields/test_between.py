import dataclasses

import numpy as np
import pytest
from field_samples import annulus, box, cell_sizes, centres, cracked, halves, layered
from workloads import grid

import planish
from planish import transfer
from planish.domain.input import load
from planish.fields.source import Source, new_places
from planish.mesh.mesh import Block, Group

both = pytest.mark.parametrize("dimension", [2, 3])


@both
@pytest.mark.parametrize("divisions", [1, 5, 11])
def test_unrelated_meshes(dimension, divisions, device):
    source, target = box(dimension, 8), box(dimension, divisions, seed=1)
    source.point_data["x"] = source.points
    source.cell_data["mass"] = np.random.default_rng(0).random(len(source.cells))
    target.point_data["own"] = np.zeros(len(target.points))
    result = transfer(source, target, device=device)
    assert list(result.point_data) == ["own", "x"] and list(target.point_data) == ["own"]
    assert np.abs(result.point_data["x"] - target.points).max() < 1e-12
    before, after = (cell_sizes(mesh) @ mesh.cell_data["mass"] for mesh in (source, result))
    assert after == pytest.approx(before, rel=1e-12) and result.summary.notes == []


def test_ids_are_not_transferred_unless_named(device):
    source, target = box(2, 3), box(2, 5)
    source.point_data["GlobalNodeId"] = source.point_data["label"] = np.arange(len(source.points))
    assert list(transfer(source, target, device=device).point_data) == ["label"]
    assert list(transfer(source, target, "GlobalNodeId", device=device).point_data) == ["GlobalNodeId"]


def test_walks_start_near_their_ends_in_a_mesh_of_any_size(backend):
    """Else the walks grow with the mesh, and the time faster than its size."""
    mesh, points = box(2, 100), np.random.default_rng(0).random((5000, 2))
    source = Source(backend, load(backend, mesh).background)
    places = new_places(backend, backend.borrow(points), 3)
    source.start_nearby(places)
    gaps = np.linalg.norm(centres(mesh)[backend.fetch(places.elements)] - points, axis=1)
    assert gaps.mean() < 5 / 100  # so many cells


@both
def test_each_overlap_is_exact(dimension, device):
    """The indicator of one old cell must give its own size back, however the new cells cut it."""
    source, target = box(dimension, 2), box(dimension, 3, seed=1)
    source.cell_data["each"] = np.eye(len(source.cells))
    shares = transfer(source, target, device=device).cell_data["each"]
    assert np.allclose(cell_sizes(target) @ shares, cell_sizes(source), rtol=1e-12, atol=0)
    assert np.allclose(shares.sum(axis=1), 1, rtol=1e-13) and shares.min() >= 0


@both
def test_lattices_with_common_planes_overlap_exactly_and_cells_that_touch_do_not(dimension, device):
    source, target = (planish.Mesh(*grid(divisions, dimension)) for divisions in (2, 6))
    target.points[:, 0] = 1 - target.points[:, 0]  # so that the diagonals cross
    source.cell_data["each"] = np.eye(len(source.cells))
    source.cell_data["nan"] = np.where(source.cell_data["each"] > 0, np.nan, 0.0)
    result = transfer(source, target, device=device)
    shares = result.cell_data["each"]
    assert np.allclose(np.abs(cell_sizes(target)) @ shares, cell_sizes(source), rtol=1e-13, atol=0)
    assert np.array_equal(np.isnan(result.cell_data["nan"]), shares > 1e-6)


@both
@pytest.mark.parametrize("divisions", [1, 3, 9])
def test_constants_at_the_ends_of_the_range_keep_their_bits(dimension, divisions, device):
    source, target = box(dimension, 8), box(dimension, divisions, seed=1)
    constants = np.array([-0.0, 5e-324, 0.1, np.finfo(float).max, -np.inf])
    source.cell_data["constants"] = np.tile(constants, (len(source.cells), 1))
    with np.errstate(all="ignore"):  # their integrals may overflow
        found = transfer(source, target, device=device).cell_data["constants"]
    assert (found.view(np.int64) == constants.view(np.int64)).all()


@both
def test_a_thin_layer_across_another(dimension, device):
    source = layered(dimension, 1e4, 2.5, divisions=12)[0]
    source.points /= source.points.max(axis=0)
    target = planish.Mesh(source.points[:, ::-1], source.cells)
    source.cell_data["mass"] = np.random.default_rng(0).random(len(source.cells)) / cell_sizes(source)
    result = transfer(source, target, device=device)
    before, after = (cell_sizes(mesh) @ mesh.cell_data["mass"] for mesh in (source, result))
    assert after == pytest.approx(before, rel=1e-9)


@both
def test_outside_the_source_the_nearest_values_hold_and_the_change_is_reported(dimension, device):
    source, target = box(dimension), box(dimension, 5, seed=1)
    source.point_data["x"], source.cell_data["one"] = source.points, np.ones(len(source.cells))
    target.points = 2 * target.points - 0.5
    result = transfer(source, target, device=device)
    assert np.abs(result.point_data["x"] - np.clip(target.points, 0, 1)).max() < 1e-12
    assert (result.cell_data["one"] == 1).all()
    assert result.summary.notes == [
        f"the integral of the cell field 'one' changed by {100 * (2**dimension - 1)}%"
    ]


def test_a_hole_does_not_stop_the_search_and_walls_can_be_matched(device):
    source, target = annulus(30), annulus(47, 5)
    inner = target.point_data["speed"] == 0
    source.point_data["x"] = source.points
    result = transfer(source, target, device=device)
    assert np.abs(result.point_data["x"] - target.points)[target.point_data["speed"] < 1].max() < 1e-12
    assert result.point_data["speed"][inner].any()
    assert (
        not transfer(source, target, "speed", same_walls=True, device=device).point_data["speed"][inner].any()
    )


@both
@pytest.mark.parametrize("same_walls", [False, True])
def test_each_side_of_a_crack_reads_its_own(dimension, same_walls, device):
    source, target = cracked(dimension, 4), cracked(dimension, 6)
    lips = target.points[:, 1] == 0.5
    result = transfer(source, target, same_walls=same_walls, device=device)
    assert np.allclose(result.point_data["opening"][lips], target.point_data["opening"][lips])


@both
def test_a_cell_reads_its_own_material_where_the_interfaces_differ(dimension, device):
    source, target = halves(dimension, 4), halves(dimension, 5)
    source.cell_data["stiffness"] = 0.1 * source.tags
    assert np.array_equal(transfer(source, target, device=device).cell_data["stiffness"], 0.1 * target.tags)
    target.tags = None
    mixed = transfer(source, target, device=device).cell_data["stiffness"]
    assert cell_sizes(target) @ mixed == pytest.approx(0.15, rel=1e-12)


def test_integers_come_from_the_nearest_corner_and_from_the_cell_at_the_centre(device):
    source, target = planish.Mesh(*grid(4, 2)), box(2, 9)
    source.point_data["x"], source.cell_data["x"] = (
        (4 * source.points[:, 0]).astype(int),
        centres(source) > 0.5,
    )
    result = transfer(source, target, device=device)
    assert np.abs(result.point_data["x"] - 4 * target.points[:, 0]).max() < 0.67
    assert np.array_equal(result.cell_data["x"], centres(target) > 0.5)


def test_refusals():
    source = box(2, point_data={"u": np.zeros(289)})
    with pytest.raises(planish.PlanishError, match="no field 'v'; the source has 'u'"):
        transfer(source, source, ["v"])
    with pytest.raises(planish.PlanishError, match="2D cells in 2D space and the target 3D cells"):
        transfer(source, box(3))
    with pytest.raises(planish.PlanishError, match="the source has quad elements"):
        transfer(box(2, blocks=[Block("quad", np.array([[0, 1, 2, 3]]), None, {})]), source)


def test_a_cell_that_is_a_material_by_itself_keeps_its_value(device):
    source = box(2, 3)
    source.tags = np.arange(1, len(source.cells) + 1)
    source.groups = tuple(Group(f"part {tag}", 2, tag) for tag in source.tags.tolist())
    target = dataclasses.replace(source, points=box(2, 3, seed=1).points, cell_data={})
    source.cell_data["density"] = 1.5 * source.tags
    found = transfer(source, target, device=device).cell_data["density"]
    assert found == pytest.approx(source.cell_data["density"])


def test_a_second_order_source_is_read_with_its_own_shape_functions(dimension, device):
    source, target = (box(dimension, divisions=count).with_order(2) for count in (3, 4))
    source.point_data["u"] = source.points * source.points[:, ::-1]
    for same_walls in (False, True):
        result = planish.transfer(source, target, same_walls=same_walls, device=device)
        np.testing.assert_allclose(result.point_data["u"], target.points * target.points[:, ::-1], atol=1e-12)
