import struct

import numpy as np
import pytest
from format_samples import assert_same, box, from_text, nudged, remeshed, round_trip, saved

from planish import PlanishError, read, write
from planish.io import FormatWarning, write_solution

FEATURES = """MeshVersionFormatted 2
Dimension
3
Geometry
"a b.geo"
Vertices 5
0 0 0 7  1 0 0 7  0 1 0 7  0 0 1 0  1 1 1 0
Corners 1 1
RequiredVertices 1 5
Edges 2  1 2 4  2 3 5
Ridges 1 2
RequiredEdges 1 1
Triangles 1  1 3 2 9
Normals 2  0 0 -1  0 0 -1
NormalAtVertices 2  2 1  3 2
Tetrahedra 2  1 2 3 4 1  2 3 4 5 2
End
"""


def test_feature_sections_become_parts_of_the_mesh(tmp_path):
    mesh = from_text(tmp_path, "a.mesh", FEATURES)
    assert (mesh.corners.tolist(), mesh.pinned.tolist(), mesh.required.tolist()) == ([0], [4], [0, 1])
    assert mesh.edge_data["medit:ridge"].tolist() == [0, 1] and mesh.labels == ("medit:ridge",)
    assert (mesh.tags.tolist(), mesh.facet_tags.tolist(), mesh.edge_tags.tolist()) == ([1, 2], [9], [4, 5])
    assert mesh.point_data["medit:ref"].tolist() == [7, 7, 7, 0, 0]
    assert_same(round_trip(tmp_path, mesh, "b.meshb"), mesh)
    assert 'Geometry\n"a b.geo"' in saved(tmp_path, mesh, "c.mesh").read_text()


def test_normals_never_go_stale(tmp_path):
    mesh = from_text(tmp_path, "a.mesh", FEATURES)
    with pytest.warns(FormatWarning, match="Normals of the vertices that moved"):
        write(tmp_path / "b.mesh", nudged(mesh, 1))
    assert "NormalAtVertices\n1\n3 1\n" in (tmp_path / "b.mesh").read_text()
    text = saved(tmp_path, remeshed(mesh), "c.mesh").read_text()
    assert "Normals" not in text and "Ridges\n1\n2\n" in text


def test_a_new_inner_vertex_takes_no_reference_from_the_wall(tmp_path):
    back = round_trip(tmp_path, remeshed(from_text(tmp_path, "a.mesh", FEATURES)), "b.mesh")
    assert (back.point_data["medit:ref"] == 7).sum() == 3


TIES = """VerticesOnGeometricVertices 2  1 1  4 2
VerticesOnGeometricEdges 3  1 1 0 1  4 1 0.25 1  5 2 0.5 2
VerticesOnGeometricTriangles 0
VerticesOnGeometricQuadrilaterals 1  4 3 0.5 0.5 0
End
"""
TIED = FEATURES[: FEATURES.index("Normals")].replace('Geometry\n"a b.geo"\n', "")
TIED += "Tetrahedra 2  1 2 3 4 1  2 3 4 5 2\n" + TIES


def ties(mesh):
    return {
        each.name[19:]: sorted(zip(each.places.tolist(), each.numbers, each.parameters.tolist(), strict=True))
        for each in mesh.source.layout.ties
    }


@pytest.mark.parametrize("name", ["b.mesh", "b.meshb"])
def test_cad_parameters_hold_no_vertex_and_come_back(tmp_path, name):
    mesh = from_text(tmp_path, "a.mesh", TIED)
    assert mesh.required.tolist() == [0, 1] and mesh.pinned.tolist() == [4]
    back = round_trip(tmp_path, mesh, name)
    assert ties(back) == ties(mesh) and len(ties(mesh)) == 4
    assert saved(tmp_path, back, f"again{name}").read_bytes() == (tmp_path / name).read_bytes()


def test_cad_parameters_never_go_stale(tmp_path):
    mesh = from_text(tmp_path, "a.mesh", TIED)
    with pytest.warns(FormatWarning, match="VerticesOnGeometricEdges.*left out"):
        write(tmp_path / "b.meshb", nudged(mesh, 3))
    assert ties(read(tmp_path / "b.meshb")) == {
        "Vertices": [([0, 0, 0], 1, [])],
        "Edges": [([0, 0, 0], 1, [0, 1]), ([1, 1, 1], 2, [0.5, 2])],
        "Triangles": [],
    }
    assert ties(round_trip(tmp_path, remeshed(mesh), "c.mesh"))["Vertices"] == ties(mesh)["Vertices"]


def test_cad_parameters_under_the_singular_name_never_go_stale(tmp_path):
    mesh = from_text(tmp_path, "a.mesh", TIED.replace(TIES, "VertexOnGeometricEdge 2  1 1 0  4 1 0.5\nEnd\n"))
    assert "VertexOnGeometricEdge\n1\n1 1 0" in saved(tmp_path, nudged(mesh, 3), "b.mesh").read_text()
    with pytest.warns(FormatWarning, match="VertexOnGeometricEdge"):
        write(tmp_path / "b.meshb", mesh)


def packed(order, version):
    real, integer, position = "fddd"[version - 1], "iiiq"[version - 1], "iiqq"[version - 1]
    sections = [
        (3, struct.pack(order + "i", 2)),
        (4, struct.pack(order + integer + (2 * real + integer) * 3, 3, 0, 0, 0, 1, 0, 0, 0, 1, 0)),
        (6, struct.pack(order + integer * 5, 1, 1, 2, 3, 8)),
        (50, struct.pack(order + real * 4, 0, 1, 0, 1)),
    ]
    data = struct.pack(order + "ii", 1, version)
    for code, body in sections:
        end = len(data) + struct.calcsize(order + "i" + position) + len(body)
        data += struct.pack(order + "i" + position, code, end) + body
    return data + struct.pack(order + "i" + position, 54, 0)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_every_binary_layout_comes_back_byte_for_byte(tmp_path, order, version):
    mesh = from_text(tmp_path, "a.meshb", packed(order, version))
    assert mesh.points.tolist() == [[0, 0], [1, 0], [0, 1]] and mesh.tags.tolist() == [8]
    assert saved(tmp_path, mesh, "b.meshb").read_bytes() == packed(order, version)


def test_single_precision_gives_way_where_it_would_distort_cells(tmp_path):
    mesh = from_text(tmp_path, "a.meshb", packed("<", 1))
    assert round_trip(tmp_path, nudged(mesh, 1, 0.1), "b.meshb").source.version == "1"
    mesh.points = 1000 + mesh.points * 1e-4
    with pytest.warns(FormatWarning, match="64 bits"), pytest.warns(FormatWarning, match="no longer fit"):
        write(tmp_path / "b.meshb", mesh)
    np.testing.assert_array_equal(read(tmp_path / "b.meshb").points, mesh.points)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2 3 4 5 2", "2 3 4 6 2", "Tetrahedra entry 2 uses vertex 6, but the vertices are numbered 1 to 5"),
        ("Tetrahedra 2", "Tetrahedra 3", "line 16: Tetrahedra declares 3 entries"),
        ("Ridges 1 2", "Ridges 1 3", "Ridges lists number 3"),
        ("1 1 1 0", "1 nan 1 0", "vertex 4 .* is not finite"),
        ("End", "TetrahedraP3 0\nEnd", "higher-order"),
    ],
)
def test_errors_name_the_place(tmp_path, old, new, message):
    with pytest.raises(PlanishError, match=message):
        from_text(tmp_path, "a.mesh", FEATURES.replace(old, new))


@pytest.mark.parametrize("binary", ["", "b"])
@pytest.mark.parametrize("dimension", [2, 3])
def test_mmg_reads_the_mesh_and_the_metric(tmp_path, dimension, binary):
    mmgpy = pytest.importorskip("mmgpy")
    mesh = box(dimension)
    metric = np.array([[9.0, 1, 2], [1, 8, 3], [2, 3, 7]])[:dimension, :dimension]
    write_solution(tmp_path / f"metric.sol{binary}", {"m": np.tile(metric, (len(mesh.points), 1, 1))})
    peer = (mmgpy.MmgMesh2D if dimension == 2 else mmgpy.MmgMesh3D)(saved(tmp_path, mesh, f"a.mesh{binary}"))
    np.testing.assert_array_equal(peer.get_vertices(), mesh.points)
    cells, tags = peer.get_triangles_with_refs() if dimension == 2 else peer.get_tetrahedra_with_refs()
    np.testing.assert_equal((cells, tags), (mesh.cells, mesh.tags))
    peer.load_sol(tmp_path / f"metric.sol{binary}", "tensor")
    assert peer["tensor"][0].tolist() == metric[np.triu_indices(dimension)].tolist()
