"""Gmsh itself makes the inputs here, and judges the outputs."""

import dataclasses

import numpy as np
import pytest
from format_samples import assert_same, box, from_text, nudged, places, remeshed, round_trip, saved
from gmsh_opinion import groups_in, pairs_in, running_gmsh

from planish import PlanishError, read, write
from planish.mesh.mesh import to_blocks

ENCODINGS = [(version, binary) for version in ("4.2", "4.1", "2.2") for binary in (False, True)]
each_encoding = pytest.mark.parametrize(("version", "binary"), ENCODINGS)

SPARSE = """$Comments
made by hand
$EndComments
$MeshFormat
2.2 0 8
$EndMeshFormat
$Nodes
5
10 0 0 0
7 1 0 0
3000000 1 1 0
4 0 1 0
5 2 0 0
$EndNodes
$Elements
4
8 2 2 1 1 10 7 3000000
2 1 2 6 3 10 7
9 2 2 0 2 10 3000000 4
5 2 4 1 1 1 3 7 5 3000000
$EndElements
$NodeData
1
"p"
1
0.5
3
2
1
2
4 1.5
7 2.5
$EndNodeData
"""


@pytest.fixture
def gmsh():
    with running_gmsh() as module:
        yield module


def generate(gmsh, path, version, binary, order=1, everything=False):
    """A periodic box. One side lies in two groups, one name serves two dimensions, and a point is tagged."""
    gmsh.model.occ.addBox(0, 0, 0, 1, 1, 1)
    gmsh.model.occ.synchronize()
    gmsh.model.mesh.setPeriodic(2, [2], [1], [1, 0, 0, 1, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1])
    groups = [(3, [1], "été"), (2, [1, 2], "sides"), (2, [2, 3], "été"), (1, [1], ""), (0, [1], "probe")]
    for tag, (dimension, entities, name) in enumerate(groups, 5):
        gmsh.model.addPhysicalGroup(dimension, entities, tag, name)
    options = {"MeshSizeMin": 0.5, "ElementOrder": order, "MshFileVersion": float(version), "Binary": binary}
    for name, value in (options | {"SaveAll": everything}).items():
        gmsh.option.setNumber(f"Mesh.{name}", value)
    gmsh.model.mesh.generate(3)
    gmsh.write(str(path))
    return path


@each_encoding
@pytest.mark.parametrize("order", [1, 2])
def test_gmsh_finds_the_same_groups_and_pairs(tmp_path, gmsh, version, binary, order):
    path = generate(gmsh, tmp_path / "in.msh", version, binary, order)
    groups, pairs, mesh = groups_in(gmsh, path), pairs_in(gmsh, path), read(path)
    assert len(groups) == 5 and pairs
    assert mesh.names == {"probe": [(0, 9)], "sides": [(2, 6)], "été": [(2, 7), (3, 5)]}
    assert len(np.unique(np.sort(mesh.facets), axis=0)) == len(mesh.facets)
    if order == 2:
        ends = mesh.cells[:, [[0, 1], [1, 2], [2, 0], [0, 3], [1, 3], [2, 3]]]
        np.testing.assert_allclose(mesh.points[mesh.mid_nodes], mesh.points[ends].mean(axis=2), atol=1e-9)
    assert_same(round_trip(tmp_path, mesh, "out.msh"), mesh)
    for changed in [mesh, remeshed(mesh)] if order == 1 else [mesh]:
        assert groups_in(gmsh, saved(tmp_path, changed, "out.msh")) == groups
        assert pairs_in(gmsh, tmp_path / "out.msh") == pairs
        back = read(tmp_path / "out.msh")
        assert places(back, back.periodic) == places(mesh, mesh.periodic)
        for other, encoding in ENCODINGS:
            assert (
                groups_in(gmsh, saved(tmp_path, changed, "other.msh", version=other, binary=encoding))
                == groups
            )


def test_elements_outside_groups_stay_ungrouped(tmp_path, gmsh):
    path = generate(gmsh, tmp_path / "in.msh", "4.1", False, everything=True)
    mesh = read(path)
    assert set(mesh.facet_tags) == {0, 6, 7} and len(set(mesh.facet_data["gmsh:geometrical"])) == 6
    assert groups_in(gmsh, saved(tmp_path, remeshed(mesh), "out.msh")) == groups_in(gmsh, path)


@each_encoding
def test_gmsh_reads_a_mesh_from_python(tmp_path, gmsh, version, binary):
    mesh = dataclasses.replace(box(3), periodic=np.column_stack([np.arange(18, 27), np.arange(9)]))
    mesh.point_data, mesh.cell_data = {"x": mesh.points[:, 0]}, {"stress": np.ones((48, 3, 3))}
    groups = groups_in(gmsh, saved(tmp_path, mesh, "a.msh", version=version, binary=binary))
    assert groups == {
        (2, 11): ("inlet", 1, 1),
        (2, 12): ("outlet", 1, 1),
        (3, 1): ("", 1, 0.5),
        (3, 2): ("", 1, 0.5),
    }
    assert [len(pairs) for pairs in pairs_in(gmsh, tmp_path / "a.msh").values()] == [9]
    first, second = (gmsh.view.getHomogeneousModelData(view, 0) for view in gmsh.view.getTags())
    assert first[2].tolist() == mesh.points[first[1] - 1, 0].tolist() and second[2].tolist() == [1] * 48 * 9


@each_encoding
def test_fields_that_gmsh_saves_are_read(tmp_path, gmsh, version, binary):
    path = generate(gmsh, tmp_path / "a.msh", version, binary)
    ids, coordinates, _ = gmsh.model.mesh.getNodes()
    view = gmsh.view.add("u")
    for step in range(2):
        gmsh.view.addHomogeneousModelData(view, step, "", "NodeData", ids, coordinates * (step + 1), step, 3)
    gmsh.view.write(view, str(path))
    mesh = read(path)
    np.testing.assert_allclose(
        [mesh.point_data["u"], mesh.point_data["u@1"] / 2], [mesh.points] * 2, atol=1e-14
    )
    assert_same(round_trip(tmp_path, mesh, "b.msh"), mesh)


@pytest.mark.parametrize("binary", [False, True])
def test_embedded_entities_and_numbered_edges_stay(tmp_path, gmsh, binary):
    shapes, meshing = gmsh.model.occ, gmsh.model.mesh
    shapes.addBox(0, 0, 0, 1, 1, 1)
    point, sheet = shapes.addPoint(0.3, 0.3, 0.3), shapes.addRectangle(0.2, 0.2, 0.7, 0.3, 0.3)
    shapes.synchronize()
    meshing.embed(0, [point], 3, 1)
    meshing.embed(2, [sheet], 3, 1)
    gmsh.option.setNumber("Mesh.MeshSizeMin", 0.5)
    gmsh.option.setNumber("Mesh.Binary", binary)
    meshing.generate(3)
    meshing.createEdges()
    edges = len(meshing.getAllEdges()[0])
    gmsh.write(str(tmp_path / "a.msh"))
    mesh = read(tmp_path / "a.msh")
    groups_in(gmsh, saved(tmp_path, mesh, "b.msh"))
    assert set(meshing.getEmbedded(3, 1)) == {(0, point), (2, sheet)}
    assert len(meshing.getAllEdges()[0]) == edges
    with pytest.warns(UserWarning, match=r"embedded entities|no longer fit") as caught:
        write(tmp_path / "c.msh", mesh, version="4.1")
    assert len(caught) == 2
    assert_same(read(tmp_path / "c.msh"), mesh)


def test_polygons_are_refused(tmp_path, gmsh):
    gmsh.model.addDiscreteEntity(2, 1)
    gmsh.model.mesh.addNodes(2, 1, range(1, 6), [0, 0, 0, 1, 0, 0, 2, 1, 0, 1, 2, 0, 0, 2, 0])
    gmsh.model.mesh.addPolygons(1, [], range(1, 6), [5])
    gmsh.write(str(tmp_path / "a.msh"))
    with pytest.raises(PlanishError, match="polygons"):
        read(tmp_path / "a.msh")


@pytest.mark.parametrize("binary", [False, True])
def test_partial_fields_pass_through_version_4_2(tmp_path, binary):
    mesh = from_text(tmp_path, "a.msh", SPARSE)
    mesh.cell_data.pop("gmsh:partition")
    for values in ([1.5, np.nan, np.nan, 2.5, np.nan], [np.nan] * 5):
        mesh.point_data["p"] = np.array(values)
        back = round_trip(tmp_path, mesh, "b.msh", version="4.2", binary=binary)
        np.testing.assert_equal(back.point_data["p"], np.array(values)[[3, 4, 1, 0, 2]])


def test_changed_tags_become_new_groups(tmp_path, gmsh):
    mesh = round_trip(tmp_path, box(3), "a.msh")
    mesh.tags[:6] = 9
    assert groups_in(gmsh, saved(tmp_path, mesh, "b.msh"))[3, 9] == ("", 1, 0.125)


def test_real_groups_survive(tmp_path, gmsh, real_meshes):
    for path in real_meshes.glob("*.msh"):
        mesh, groups = read(path), groups_in(gmsh, path)
        pairs = pairs_in(gmsh, path)
        for changed in [mesh, remeshed(mesh)] if mesh.mid_nodes is None else [mesh]:
            assert groups_in(gmsh, saved(tmp_path, changed, path.name)) == groups, path.name
            assert pairs_in(gmsh, tmp_path / path.name) == pairs, path.name


@pytest.mark.parametrize("binary", [False, True])
def test_ids_order_and_partial_fields_stay(tmp_path, binary):
    mesh = from_text(tmp_path, "a.msh", SPARSE)
    assert mesh.cells.tolist() == [[0, 1, 2], [0, 2, 3], [1, 4, 2]] and mesh.tags.tolist() == [1, 0, 1]
    np.testing.assert_equal(mesh.point_data["p"], [np.nan, 2.5, np.nan, 1.5, np.nan])
    between = round_trip(tmp_path, nudged(mesh, 4), "b.msh", binary=binary)
    text = saved(tmp_path, between, "c.msh", binary=False).read_text()
    assert "made by hand" in text and '"p"\n1\n0.5\n3\n2\n1\n2\n7 2.5\n4 1.5\n' in text
    assert [line.split()[0] for line in text.split("$Elements\n4\n")[1].splitlines()[:4]] == [
        "8",
        "2",
        "9",
        "5",
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2.2 0 8", "4 0 8", "line 5: .*have Gmsh save version 4.2, 4.1 or 2.2"),
        ("1 1 10 7 3000000", "1 1 10 7 6", "a triangle refers to node 6"),
        ("1 1 10 7 3000000", "1 1 10 7", "element 8 does not have the 3 nodes"),
        ("4 0 1 0", "7 0 1 0", "node 7 is defined twice"),
        ("8 2 2", "8 21 2", "type 21 is not supported"),
        ("$Elements\n4", "$Elements\n5", "declares 5 elements, but has 4"),
    ],
)
def test_errors_name_the_cause(tmp_path, old, new, message):
    with pytest.raises(PlanishError, match=message):
        from_text(tmp_path, "a.msh", SPARSE.replace(old, new))


@pytest.mark.parametrize(
    ("suffix", "order"), [(".vtk", 1), (".su2", 1), (".inp", 1), (".vtk", 2), (".inp", 2)]
)
@pytest.mark.filterwarnings("ignore:.*no NMARK")
def test_every_format_gives_the_nodes_of_an_element_in_one_order(tmp_path, gmsh, suffix, order):
    gmsh.model.occ.addBox(0, 0, 0, 1, 1, 1)
    gmsh.model.occ.extrude([(2, 6)], 0, 0, 0.25, [1], recombine=True)
    gmsh.model.occ.synchronize()
    for name, value in {"MeshSizeMin": 1, "ElementOrder": order, "SecondOrderIncomplete": 1}.items():
        gmsh.option.setNumber(f"Mesh.{name}", value)
    gmsh.model.mesh.generate(3)
    found = []
    for path in (tmp_path / "a.msh", tmp_path / f"a{suffix}"):
        gmsh.write(str(path))
        mesh = read(path)
        if path.suffix == ".su2":
            mesh.facets = mesh.cells[:1, :3]  # a file without markers is refused
        mesh = round_trip(tmp_path, mesh, path.name)
        found.append([mesh.points[block.vertices] for block in to_blocks(mesh)[:2]])
    for first, second in zip(*found, strict=True):
        np.testing.assert_allclose(first, second, atol=1e-9)


@pytest.mark.parametrize("prism", ["0 1 2 3 4 5", "0 2 1 3 5 4"])
def test_prisms_of_either_handedness_are_upright_and_go_back_as_they_came(tmp_path, gmsh, prism):
    points = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 1\n0 1 1\n0 0 2\n"
    markers = "NMARK= 1\nMARKER_TAG= floor\nMARKER_ELEMS= 1\n5 0 2 1\n"
    mesh = from_text(
        tmp_path, "a.su2", f"NDIME= 3\nNELEM= 2\n13 {prism}\n10 3 4 5 6\nNPOIN= 7\n{points}{markers}"
    )
    assert f"13 {prism}" in " ".join(saved(tmp_path, mesh, "b.su2").read_text().split())
    assert "6 0 2 1 3 5 4" in " ".join(saved(tmp_path, mesh, "b.vtk", binary=False).read_text().split())
    gmsh.open(str(saved(tmp_path, mesh, "b.msh")))
    assert gmsh.model.mesh.getElementQualities(gmsh.model.mesh.getElementsByType(6)[0], "minDetJac") > 0
