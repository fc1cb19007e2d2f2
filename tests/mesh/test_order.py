from dataclasses import replace

import numpy as np
import pytest
from curved_solids import check_nodes, meshed, offsets
from invariants import check_identical
from shapes import box, with_halves, with_sides

import planish
from planish import PlanishError
from planish.io.evidence import entities_in, whole_entities
from planish.mesh.blocks import Block


def test_raising_puts_one_node_on_each_edge_and_lowering_undoes_it(dimension):
    mesh = replace(with_sides(with_halves(box(2, dimension, 0.2))), groups=[("inlet", dimension - 1, 1)])
    mesh.point_data = {"u": mesh.points.astype(np.float32), "mark": 7 * (mesh.points[:, 0] == 0)}
    raised = mesh.with_order(2)
    check_nodes(raised)
    assert not offsets(raised).any() and raised.with_order(2).mid_nodes is raised.mid_nodes
    np.testing.assert_allclose(raised.point_data["u"], raised.points, atol=1e-6)
    assert raised.point_data["u"].dtype == np.float32
    assert np.array_equal(raised.point_data["mark"], 7 * (raised.points[:, 0] == 0))
    assert np.array_equal(raised.vertices_of("inlet"), np.flatnonzero(raised.points[:, 0] == 0))
    lowered = raised.with_order(1)
    check_identical(mesh, lowered)
    assert lowered.mid_nodes is None and lowered.facet_mid_nodes is None
    assert np.array_equal(lowered.point_data["u"], mesh.point_data["u"])


def test_periodic_pairs_and_held_vertices_follow(dimension):
    mesh = box(2, dimension)
    mesh.periodic = np.column_stack([np.flatnonzero(mesh.points[:, 0] == x) for x in (1, 0)])
    raised = mesh.with_order(2)
    images, originals = raised.points[raised.periodic.T]
    assert len(images) == 5 ** (dimension - 1) and np.allclose(images - originals, np.eye(dimension)[0])
    lowered = replace(raised, pinned=[4, raised.mid_nodes[0, 0]]).with_order(1)
    assert np.array_equal(lowered.periodic, mesh.periodic) and lowered.pinned.tolist() == [4]


def test_a_node_joins_the_node_sets_that_hold_its_edge(dimension, tmp_path):
    other = box(2, dimension).to_meshio()
    other.point_sets = {name: np.flatnonzero(other.points[:, k] == 0) for k, name in enumerate("xy")}
    raised = planish.Mesh.from_meshio(other).with_order(2)
    planish.write(tmp_path / "raised.exo", raised)
    for mesh in (raised, planish.read(tmp_path / "raised.exo"), planish.adapt(raised, 0.3)):
        for k, name in enumerate("xy"):
            assert np.array_equal(mesh.vertices_of(name), np.flatnonzero(mesh.points[:, k] == 0))


def test_lowering_keeps_what_the_file_says_of_the_cad_model(tmp_path):
    mesh = meshed(tmp_path, "drilled", 0.4)
    lowered = mesh.with_order(1)
    assert np.array_equal(lowered.points[lowered.cells], mesh.points[mesh.cells])
    before, after = (entities_in(whole_entities(each, each.source.evidence)) for each in (mesh, lowered))
    assert before == after and len(after) > 20
    planish.write(tmp_path / "lowered.msh", lowered)
    assert len(planish.read(tmp_path / "lowered.msh").points) == len(np.unique(mesh.cells))


def test_lowering_keeps_the_model_of_a_result(tmp_path):
    result = planish.improve(meshed(tmp_path, "ball", 0.4)).with_order(1)
    radii = np.linalg.norm((finer := planish.adapt(result, 0.15)).points[finer.facets], axis=2)
    assert np.abs(radii - 0.5).max() < 0.01


def test_what_cannot_change_its_order_is_refused():
    mesh = box(2, 2)
    for order in (0, 3, "2", True):
        with pytest.raises(PlanishError, match="order must be 1 or 2"):
            mesh.with_order(order)
    with pytest.raises(PlanishError, match="first cut the quad with to_simplices"):
        replace(mesh, blocks=[Block("quad", np.array([[0, 1, 4, 3]]), None, {})]).with_order(2)
    with pytest.raises(PlanishError, match="the tagged point 9 is a mid-side node"):
        replace(mesh.with_order(2), corners=[9]).with_order(1)


def test_other_cells_are_lowered_too(tmp_path):
    points = [[0, 0], [1, 0], [1, 1], [0, 1], [0.5, 0], [1, 0.5], [0.5, 1], [0, 0.5]]
    mesh = planish.Mesh(points, np.empty((0, 3), int), blocks=[Block("quad8", np.arange(8)[None], None, {})])
    planish.write(tmp_path / "quad.vtu", mesh)
    cut = planish.read(tmp_path / "quad.vtu").with_order(1).to_simplices()
    assert len(cut.points) == 4 and len(cut.cells) == 2
