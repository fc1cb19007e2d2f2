"""STL and OBJ."""

import numpy as np
import pytest
from format_samples import box, from_text, nudged, remeshed, round_trip, saved

from planish import Mesh, read, write
from planish.io import FormatWarning

OBJ = """mtllib paint.mtl
o lid
v 0 0 0
v 1 0 0
v 1 1 0
vt 0 0
g top
usemtl red
f 1/1 2/1 3/1
v 0 1 1 # raised
g side
f -4 -2 -1
"""


def test_stl_vertices_are_merged_and_solids_named(tmp_path):
    path = saved(tmp_path, box(2), "a.stl")
    mesh = from_text(
        tmp_path, "a.stl", path.read_text().replace("tag_2", "Far field").replace(" 0.0", " -0.0", 9)
    )
    assert len(mesh.points) == 9 and mesh.names == {"tag_1": [(2, 1)], "Far field": [(2, 2)]}
    assert "endsolid Far field\n" in saved(tmp_path, remeshed(mesh), "b.stl").read_text()


def test_stl_triangles_with_two_equal_corners_are_left_out(tmp_path):
    pole = "facet normal 0 0 0\nouter loop\nvertex 0 0 0\nvertex 1 1 0\nvertex 1 1 0\nendloop\nendfacet\n"
    path = saved(tmp_path, box(2), "a.stl")
    mesh = from_text(tmp_path, "b.stl", path.read_text().replace("endsolid", pole + "endsolid"))
    clean = read(path)
    assert np.array_equal(mesh.points[mesh.cells], clean.points[clean.cells])
    assert np.array_equal(mesh.tags, clean.tags)


def test_binary_stl_keeps_its_header_and_attributes(tmp_path):
    content = bytearray(saved(tmp_path, Mesh(np.eye(3), [[0, 1, 2]]), "a.stl").read_bytes())
    content[:9], content[-1] = b"solid lie", 3
    assert saved(tmp_path, from_text(tmp_path, "a.stl", bytes(content)), "b.stl").read_bytes() == content


def test_stl_far_from_the_origin_is_written_as_text(tmp_path):
    mesh = Mesh(1e6 + np.eye(3) / 100, [[0, 1, 2]])
    with pytest.warns(FormatWarning, match="written as text"):
        write(tmp_path / "a.stl", mesh)
    np.testing.assert_array_equal(read(tmp_path / "a.stl").points, mesh.points)


def test_smoothing_an_obj_changes_only_the_moved_vertices(tmp_path):
    mesh = from_text(tmp_path, "a.obj", OBJ)
    assert mesh.cells.tolist() == [[0, 1, 2], [0, 2, 3]] and mesh.names == {"top": [(2, 1)], "side": [(2, 2)]}
    assert saved(tmp_path, nudged(mesh, 1, 1), "b.obj").read_text() == OBJ.replace("v 1 0 0", "v 2.0 0.0 0.0")


def test_obj_groups_and_materials_survive_adaptation(tmp_path):
    back = round_trip(tmp_path, remeshed(from_text(tmp_path, "a.obj", OBJ)), "b.obj")
    assert (back.tags == back.names["top"][0][1]).sum() == 3
    text = (tmp_path / "b.obj").read_text()
    assert text.startswith("mtllib paint.mtl\n") and "o lid\ng side\nusemtl red\n" in text
