"""What is mended as STL, OBJ and PLY files are read, and what is not."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from format_samples import from_text, round_trip, saved
from round_shapes import skin_of, torus
from shapes import box, rotation

from planish import PlanishError
from planish.io import FormatWarning

SUFFIXES = ["stl", "obj", "ply"]
FAR = np.array([3000.0, -500, 80])


def document(suffix, points, faces, digits="%r"):
    rows = [" ".join(digits % x for x in point) for point in np.asarray(points, float).tolist()]
    if suffix == "stl":
        loops = ("".join(f"vertex {rows[k]}\n" for k in face) for face in faces)
        return (
            "solid\n"
            + "".join(f"facet\nouter loop\n{loop}endloop\nendfacet\n" for loop in loops)
            + "endsolid\n"
        )
    if suffix == "obj":
        lines = [f"v {row}" for row in rows] + ["f " + " ".join(str(k + 1) for k in face) for face in faces]
    else:
        lines = [
            "ply",
            "format ascii 1.0",
            f"element vertex {len(rows)}",
            *(f"property double {x}" for x in "xyz"),
        ]
        lines += [f"element face {len(faces)}", "property list uchar int vertex_indices", "end_header", *rows]
        lines += [" ".join(map(str, [len(face), *face])) for face in faces]
    return "\n".join(lines) + "\n"


@pytest.fixture
def load(tmp_path):
    """Gives the mesh, and what the warnings said."""

    def load(suffix, *content, **options):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            mesh = from_text(tmp_path, f"a.{suffix}", document(suffix, *content, **options))
        assert all(each.category is FormatWarning for each in caught)
        return mesh, " ".join(str(each.message) for each in caught)

    return load


def is_closed(mesh):
    """Each edge is run along once in each direction."""
    faces = [*mesh.cells.tolist(), *(row for block in mesh.blocks for row in block.vertices.tolist())]
    sides = [(face[k - 1], face[k]) for face in faces for k in range(len(face))]
    return len(set(sides)) == len(sides) and set(sides) == {side[::-1] for side in sides}


def areas(mesh):
    a, b, c = mesh.points[mesh.cells.T]
    return np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2


def globe(dtype, quads=False):
    """A sphere from its two angles, with a seam and with a ring of vertices at each pole."""
    turn, tilt = np.meshgrid(
        np.linspace(0, 2 * np.pi, 13, dtype=dtype), np.linspace(0, np.pi, 7, dtype=dtype)
    )
    points = np.stack([np.sin(tilt) * np.cos(turn), np.sin(tilt) * np.sin(turn), np.cos(tilt)], axis=-1)
    faces = np.arange(7 * 13).reshape(7, 13)[:-1, :-1].reshape(-1, 1) + np.array([0, 13, 14, 1])
    whole = len(faces) // 2 * quads
    return points.reshape(-1, 3), [*faces[:whole], *faces[whole:, :3], *faces[whole:, [0, 2, 3]]]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "dtype, digits", [("f8", "%r"), ("f4", "%r"), ("f4", "%.9g"), ("f4", "%.15e"), ("f4", "%e"), ("f8", "%f")]
)
@pytest.mark.parametrize("size", [1, 1e-3, 1e20])
def test_the_seam_and_the_poles_of_a_sphere_are_closed(load, suffix, dtype, digits, size):
    points, faces = globe(dtype)
    mesh, said = load(suffix, points * points.dtype.type(size), faces, digits=digits)
    assert is_closed(mesh) and (len(mesh.points), len(mesh.cells)) == (62, 120)
    assert said == "" if suffix == "stl" else "welded 29 copies" in said and "removed 24 elements" in said


@pytest.mark.parametrize("suffix", ["obj", "ply"])
def test_quads_at_a_pole_become_triangles(load, suffix):
    mesh, _ = load(suffix, *globe("f8", quads=True))
    assert is_closed(mesh) and (len(mesh.cells), len(mesh.blocks[0].vertices)) == (72, 24)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "offset, noise, dtype, digits",
    [
        (0, 1e-15, "f8", "%r"),
        (1e4, 5e-9, "f8", "%r"),
        (0, 1e-7, "f4", "%r"),
        (1, 1e-5, "f4", "%r"),
        (0, 1e-4, "f8", "%.3f"),
        (1, 1e-5, "f8", "%.4f"),
        (0, 1e-6, "f8", "%g"),
        (1, 1e-6, "f8", "%g"),
    ],
)
def test_loose_triangles_are_joined_at_any_precision(load, suffix, offset, noise, dtype, digits):
    whole = torus(8)
    points = (whole.points @ rotation(3) + offset * FAR)[whole.cells].reshape(-1, 3)
    points += np.random.default_rng(0).uniform(-noise, noise, points.shape)
    mesh, _ = load(suffix, points.astype(dtype), np.arange(len(points)).reshape(-1, 3), digits=digits)
    assert is_closed(mesh) and (len(mesh.points), len(mesh.cells)) == (len(whole.points), len(whole.cells))


def apart():
    """Pairs of parts, or single ones, whose vertices are near without being copies."""
    cube, square = skin_of(box(1, 3)), box(4, 2)
    sheet = np.c_[square.points, np.zeros(25)]
    wavy = np.c_[square.points, np.sin(square.points @ [3, 1])].round(4)
    cases = {
        "a tiny part": (cube, cube.points, 1e-9 * cube.points - 2e-9),
        "a tiny open part": (square, sheet, 1e-9 * sheet - 2e-9),
        "closed parts nearly touch": (cube, cube.points, cube.points - [1 + 2.0**-23, 0, 0]),
        "a thin plate": (cube, cube.points * [1, 1, 2.0**-26]),
        "a typed slit": (square, sheet, sheet + np.array([1.001, 0, 0])),
        "a slit far away": (square, sheet + 1e6, sheet + 1e6 + [1.00001, 0, 0]),
        "sheets one digit apart": (square, wavy, (wavy + np.array([0, 0, 1e-4])).round(4)),
    }
    for name, (part, *places) in cases.items():
        faces = np.vstack([part.cells + k * len(part.points) for k in range(len(places))])
        yield pytest.param(np.vstack(places), faces, id=name)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("points, faces", list(apart()))
def test_what_is_apart_stays_apart(load, suffix, points, faces):
    mesh, said = load(suffix, points, faces)
    assert said == "" and len(mesh.points) == len(points)
    np.testing.assert_array_equal(mesh.points[mesh.cells], points[faces])


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("offset, dtype", [(0, "f8"), (1, "f8"), (0, "f4")])
def test_flat_triangles_at_t_junctions_leave_no_slit(load, suffix, offset, dtype):
    """One edge of a tetrahedron is divided at 4 and 5 on its one side, and at 6 on the other."""
    points = (
        np.vstack([np.eye(4, 3, -1), [[0.2, 0, 0], [0.7, 0, 0], [0.5, 0, 0]]]) @ rotation(3) + offset * FAR
    )
    faces = [[0, 2, 4], [4, 2, 5], [5, 2, 1], [0, 6, 3], [6, 1, 3], [1, 2, 3], [0, 3, 2]]
    mesh, said = load(suffix, points.astype(dtype), [*faces, [0, 4, 5], [0, 5, 1], [0, 1, 6]])
    assert is_closed(mesh) and areas(mesh).min() > 0.05 and "removed 3 elements without area" in said
    assert areas(mesh).sum() == pytest.approx(1.5 + 0.75**0.5)


def test_a_flat_triangle_stays_where_a_quad_needs_its_long_edge(load):
    points = [[0, 0, 0], [2, 0, 0], [1, 0, 0], [1, 1, 0], [0, -1, 1], [2, -1, 1]]
    mesh, said = load("obj", points, [[0, 1, 2], [0, 2, 3], [2, 1, 3], [1, 0, 4, 5]])
    assert len(mesh.cells) == 3 and said == ""


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_without_any_area_is_refused(load, suffix):
    with pytest.raises(PlanishError, match="none of its triangles has an area"):
        load(suffix, [[0, 0, 0], [1, 1, 1], [2, 2, 2]], [[0, 1, 2], [0, 1, 1]])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_doubled_faces_are_merged_into_the_first(load, suffix):
    ring = torus(4)
    mesh, said = load(suffix, ring.points, np.vstack([ring.cells, ring.cells[:, ::-1], ring.cells[:3]]))
    np.testing.assert_array_equal(mesh.points[mesh.cells], ring.points[ring.cells])
    assert "merged 67 doubled faces" in said


TWO_SIDED = """v 0 0 0 1 0 0
v 1 0 0 1 0 0
v 1 1 0 1 0 0
v 1e-17 0 0 0 0 1
v 1 1 0 0 0 1
v 0 1 1 0 0 1
usemtl front
f 1 2 3
f 4 5 6
usemtl back
f 3 2 1
"""


def test_data_that_is_overruled_is_named_and_a_smoothed_obj_keeps_it(tmp_path):
    with pytest.warns(
        FormatWarning, match=r"2 copies.*'color'.*1 doubled face.*'tags'.*1 group named 'back'"
    ):
        mesh = from_text(tmp_path, "a.obj", TWO_SIDED)
    assert mesh.cells.tolist() == [[0, 1, 2], [0, 2, 3]] and list(mesh.names) == ["front"]
    assert saved(tmp_path, mesh, "b.obj").read_text() == TWO_SIDED
    lines = (
        saved(tmp_path, replace(mesh, points=mesh.points + np.eye(4, 3, 2)), "b.obj").read_text().splitlines()
    )
    assert (lines[0], lines[3]) == ("v 0.0 0.0 1.0 1.0 0.0 0.0", "v 0.0 0.0 1.0 0.0 0.0 1.0")
    assert lines[4:] == TWO_SIDED.splitlines()[4:]


def test_the_tags_of_the_groups_that_are_left_come_back(tmp_path):
    with pytest.warns(FormatWarning, match="1 group named 'back'"):
        mesh = from_text(tmp_path, "a.obj", TWO_SIDED + "usemtl lid\nf 2 3 6\n")
    back = round_trip(tmp_path, replace(mesh, cells=mesh.cells[:, ::-1]), "b.obj")
    assert back.names == mesh.names == {"front": [(2, 1)], "lid": [(2, 2)]} and back.tags.tolist() == [
        1,
        1,
        2,
    ]
