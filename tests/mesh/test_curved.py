"""Second-order quads and solids, cut into second-order simplices."""

import numpy as np
import pytest
from deck_samples import Reading
from format_samples import saved
from gmsh_opinion import running_gmsh

from planish import read
from planish.mesh.blocks import MID_EDGES, keys_of_edges
from planish.mesh.mesh import Block, from_blocks


def meshed(path, dimension, quads, complete):
    """The unit square or cube, with the side x = 1 named, and periodic in y."""
    with running_gmsh() as gmsh:
        gmsh.model.occ.addRectangle(0, 0, 0, 1, 1)
        if dimension == 3:
            gmsh.model.occ.extrude([(2, 1)], 0, 0, 1, [2], recombine=True)
        gmsh.model.occ.synchronize()
        for _, curve in gmsh.model.getBoundary([(2, 1)], oriented=False):
            gmsh.model.mesh.setTransfiniteCurve(curve, 3)
        gmsh.model.mesh.setTransfiniteSurface(1)
        if quads:
            gmsh.model.mesh.setRecombine(2, 1)
        gmsh.model.addPhysicalGroup(dimension, [1], name="body")
        for name, axis, at in (("end", 0, 1), ("floor", 1, 0), ("roof", 1, 1)):
            box = np.repeat([-1.0, 2.0], 3)
            box[[axis, axis + 3]] = at - 0.01, at + 0.01
            sides = gmsh.model.getEntitiesInBoundingBox(*box, dimension - 1)
            gmsh.model.addPhysicalGroup(dimension - 1, [tag for _, tag in sides], name=name)
        gmsh.option.setNumber("Mesh.SecondOrderIncomplete", int(not complete))
        gmsh.model.mesh.generate(dimension)
        gmsh.model.mesh.setOrder(2)
        gmsh.write(str(path))
        gmsh.option.setNumber("Mesh.SecondOrderIncomplete", 0)
    return read(path)


def bent(points):
    return points + 0.1 * points[:, [1, 0, 0]] ** 2 * [1, 1, points[:, 2].any()]


def assert_on_the_map(cut, flat):
    ends = cut.cells[:, MID_EDGES[: cut.mid_nodes.shape[1]]]
    np.testing.assert_allclose(flat[cut.mid_nodes], flat[ends].mean(axis=2), atol=1e-9)
    np.testing.assert_allclose(cut.points, bent(flat), atol=1e-9)
    edges = np.unique(np.column_stack([keys_of_edges(cut.cells).ravel(), cut.mid_nodes.ravel()]), axis=0)
    assert len(edges) == len(set(edges[:, 0])) == len(cut.points) - len(np.unique(cut.cells))


@pytest.mark.parametrize("complete", [False, True])
@pytest.mark.parametrize(("dimension", "quads"), [(2, True), (3, True), (3, False)])
def test_the_pieces_lie_on_the_curved_cells(tmp_path, dimension, quads, complete):
    mesh = meshed(tmp_path / "a.msh", dimension, quads, complete)
    mesh.point_data["flat"], mesh.points = mesh.points, bent(mesh.points)
    cut = mesh.to_simplices()
    assert not cut.blocks and np.array_equal(cut.points[: len(mesh.points)], mesh.points)
    assert_on_the_map(cut, flat := cut.point_data["flat"])
    assert np.array_equal(cut.vertices_of("end"), np.flatnonzero(np.isclose(flat[:, 0], 1)))


def test_a_pyramid_gets_a_node_on_its_base():
    corners = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0.5, 0.5, 1]])
    edges = [(k, (k + 1) % 4) for k in range(4)] + [(k, 4) for k in range(4)]
    flat = np.vstack([corners, corners[edges].mean(axis=1)])
    pyramid = Block("pyramid13", np.arange(13)[None], None, {})
    cut = from_blocks(bent(flat), [pyramid], point_data={"flat": flat}).to_simplices()
    assert_on_the_map(cut, cut.point_data["flat"])


def test_new_nodes_are_paired(tmp_path):
    cut = meshed(tmp_path / "a.msh", 3, True, False).with_periodic("floor", "roof").to_simplices()
    assert len(cut.periodic) == 25
    np.testing.assert_allclose(
        np.abs(np.diff(cut.points[cut.periodic], axis=1)), [[[0, 1, 0]]] * 25, atol=1e-9
    )


@pytest.mark.filterwarnings("ignore::planish.io.FormatWarning")
def test_a_deck_goes_from_hexahedra_to_tetrahedra_of_second_order(tmp_path):
    mesh = read(saved(tmp_path, meshed(tmp_path / "a.msh", 3, True, False), "a.inp"))
    deck = Reading(saved(tmp_path, mesh.to_simplices(), "b.inp").read_text())
    assert len(deck.rows("*ELEMENT, TYPE=C3D10")) == 48
    assert deck.members("NSET", "end") == deck.nodes_where(lambda p: p[0] > 0.99)
    np.testing.assert_allclose(deck.resultant("*SURFACE, NAME=end"), [1, 0, 0], atol=1e-9)
