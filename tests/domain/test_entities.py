import dataclasses

import numpy as np
import pytest
from format_samples import from_text, round_trip
from gmsh_opinion import groups_in, running_gmsh

import planish
from planish.domain.entities import entities_of, find_entities, given_normals
from planish.domain.input import load
from planish.geometry.recovery.features import find_features

SIDES = 8


def known(backend, mesh):
    """The corners and the entity of each element of the geometry, by its number of vertices."""
    input_mesh = find_features(load(backend, mesh), 60.0).input
    if (entities := find_entities(input_mesh)) is None:
        return None
    first, stop = 0 if input_mesh.is_surface else input_mesh.cell_count, input_mesh.element_count
    rows = backend.fetch(input_mesh.elements[first:stop])
    numbers = backend.fetch(entities_of(entities, input_mesh.elements, first, stop))
    sizes = (rows >= 0).sum(axis=1)
    return {size: (mesh.points[rows[sizes == size, :size]], numbers[sizes == size]) for size in (2, 3)}


def half_disc(version="4.1", arc_ends="2 1 -2"):
    """As Gmsh saves it if only the surface has a group. Curve 3 is the arc, and curve 4 one straight line."""
    angles = np.pi * np.array([0, 4, 1, 2, 3]) / 4
    rim = [f"{np.cos(angle):.16g} {np.sin(angle):.16g} 0" for angle in angles]
    return f"""$MeshFormat\n{version} 0 8\n$EndMeshFormat
$Entities\n2 2 1 0\n1 1 0 0 0\n2 -1 0 0 0
3 -1.0000001 -1e-7 -1e-7 1.0000001 1.0000001 1e-7 0 {arc_ends}\n4 -1 0 0 1 0 0 0 2 2 -1
1 -1 0 0 1 1 0 1 1 2 3 4\n$EndEntities
$Nodes\n4 6 1 6\n0 1 0 1\n1\n{rim[0]}\n0 2 0 1\n2\n{rim[1]}\n1 3 0 3\n3 4 5\n{" ".join(rim[2:])}
2 1 0 1\n6\n0 0.4 0\n$EndNodes
$Elements\n1 5 1 5\n2 1 2 5\n1 1 3 6\n2 3 4 6\n3 4 5 6\n4 5 2 6\n5 2 1 6\n$EndElements
"""


def assert_half_disc(backend, mesh):
    corners, numbers = known(backend, mesh)[2]
    assert numbers.tolist() == np.where(corners[:, :, 1].max(axis=1) > 1e-9, 3, 4).tolist()


def test_a_mesh_without_a_file_has_no_evidence(backend):
    input_mesh = load(backend, planish.Mesh(np.eye(3), [[0, 1, 2]]))
    assert find_entities(input_mesh) is None and given_normals(input_mesh) is None


def test_curves_that_were_not_saved_are_known_and_outlast_verbs_and_files(tmp_path, backend, device):
    mesh = from_text(tmp_path, "a.msh", half_disc())
    assert_half_disc(backend, mesh)
    mesh = planish.smooth(planish.adapt(mesh, size=0.2, device=device), device=device)
    assert len(mesh.cells) > 20
    assert_half_disc(backend, mesh)
    assert_half_disc(backend, round_trip(tmp_path, mesh, "b.msh"))
    assert b"$Comments" not in (tmp_path / "b.msh").read_bytes()


def test_an_affine_map_keeps_the_evidence(tmp_path, backend):
    mesh = from_text(tmp_path, "a.msh", half_disc())
    mesh.points = (mesh.points * (1000, 300, 1) + (5, 0, 0)).astype(np.float32)
    assert_half_disc(backend, mesh)


def test_a_vertex_that_the_caller_moves_is_on_no_curve(tmp_path, backend):
    mesh = from_text(tmp_path, "a.msh", half_disc())
    mesh.points[3] *= 1.1
    corners, numbers = known(backend, mesh)[2]
    assert ((numbers == 0) == (corners[:, :, 1].max(axis=1) > 1)).all()
    assert set(known(backend, round_trip(tmp_path, mesh, "b.msh"))[2][1]) == {0, 4}


def test_a_cut_between_vertices_of_a_curve_is_not_on_it(tmp_path, backend):
    mesh = from_text(tmp_path, "a.msh", half_disc())
    cells = np.array([[0, 2, 5], [2, 4, 5], [4, 1, 5], [1, 0, 5], [2, 3, 4]])
    cut = dataclasses.replace(mesh, cells=cells[:4], tags=None, cell_data={})
    corners, numbers = known(backend, cut)[2]
    assert numbers[corners[:, :, 1].min(axis=1) > 0.5].tolist() == [0]
    smaller = dataclasses.replace(cut, points=mesh.points[:3], cells=[[0, 1, 2]], pinned=None)
    assert known(backend, smaller) is None


def test_a_curve_without_ends_is_not_of_a_cad_model(tmp_path, backend):
    assert 3 not in known(backend, from_text(tmp_path, "a.msh", half_disc(arc_ends="0")))[2][1]


@pytest.mark.parametrize("version", ["4.1", "2.2"])
def test_entities_that_we_make_from_tags_prove_nothing(tmp_path, backend, version):
    """The numbering is the one that Gmsh would give."""
    disc = from_text(tmp_path, "a.msh", half_disc())
    facets = [[0, 2], [2, 3], [3, 4], [4, 1], [1, 0]]
    mesh = planish.Mesh(disc.points, disc.cells, facets=facets, facet_tags=[7, 7, 7, 7, 8])
    for name in ("b.msh", "c.msh"):
        planish.write(tmp_path / name, mesh, version=version)
        mesh = planish.read(tmp_path / name)
        assert known(backend, mesh) is None


def roof(references):
    """Two faces of a surface that meet at 11 degrees, as refine writes them."""
    points = "  ".join(f"{x} {y} {-0.1 * abs(x)} 0" for x in (-1, 0, 1) for y in (0, 1))
    a, b = references
    on_faces = "  ".join(f"{v} {face} 0 0 0" for face in (1, 2) for v in range(2 * face - 1, 2 * face + 3))
    return f"""MeshVersionFormatted 2\nDimension 3\nVertices 6\n{points}
Triangles 4\n1 3 4 {a}  1 4 2 {a}  3 5 6 {b}  3 6 4 {b}
VerticesOnGeometricEdges 2\n1 9 0 0  2 9 1 0\nVerticesOnGeometricTriangles 8\n{on_faces}
Normals 3\n-0.2 0 2  0.1 0 1  0 0 0\nNormalAtVertices 6\n1 1  3 1  3 2  4 3  5 2  6 2\nEnd
"""


def assert_roof(backend, mesh):
    corners, numbers = known(backend, mesh)[3]
    assert numbers.tolist() == (1 + (corners[:, :, 0].mean(axis=1) > 0)).tolist()


@pytest.mark.parametrize("references", [(1, 2), (0, 0), (2, 1)])
def test_medit_ties_vertices_to_faces_and_curves(tmp_path, backend, references):
    mesh = from_text(tmp_path, "a.mesh", roof(references))
    assert_roof(backend, mesh)
    corners, numbers = known(backend, mesh)[2]
    assert numbers.tolist() == (9 * (corners[:, :, 0] == -1).all(axis=1)).tolist()


def test_medit_references_carry_the_faces_through_a_file(tmp_path, backend, device):
    mesh = planish.adapt(from_text(tmp_path, "a.mesh", roof((1, 2))), size=0.3, device=device)
    assert_roof(backend, mesh)
    assert_roof(backend, round_trip(tmp_path, mesh, "b.meshb"))


def test_normals_are_given_only_where_they_hold(tmp_path, backend):
    def normals(points):
        return backend.fetch(given_normals(load(backend, dataclasses.replace(mesh, points=points))))

    mesh = from_text(tmp_path, "a.mesh", roof((1, 2)))
    expected = np.array([[-0.1, 0, 1], *[[0, 0, 0]] * 3, *[[0.1, 0, 1]] * 2]) / 1.01**0.5
    assert np.allclose(normals(mesh.points), expected)
    assert np.allclose(normals(3 * mesh.points[:, [1, 2, 0]]), expected[:, [1, 2, 0]])
    mesh.points[1, 2] += 0.3
    assert np.allclose(normals(mesh.points), expected * (np.arange(6) > 0)[:, None])


@pytest.fixture
def gmsh():
    with running_gmsh() as module:
        yield module


def saved_by(gmsh, path, version=4.1):
    gmsh.option.setNumber("Mesh.MshFileVersion", version)
    gmsh.write(str(path))
    return planish.read(path)


def mesh_cylinder(gmsh):
    gmsh.model.occ.addCylinder(0, 0, 0, 0, 0, 2, 1)
    gmsh.model.occ.synchronize()
    gmsh.option.setNumber("Mesh.MeshSizeMin", 2 * np.pi / SIDES)
    gmsh.model.mesh.generate(3)


def assert_cylinder(backend, mesh):
    corners, numbers = known(backend, mesh)[3]
    heights = corners[:, :, 2].mean(axis=1)
    assert numbers.tolist() == (1 + (heights > 2 - 1e-9) + 2 * (heights < 1e-9)).tolist()


@pytest.mark.parametrize(("version", "grouped"), [(4.1, True), (4.1, False), (2.2, False)])
def test_the_faces_of_gmsh_outlast_adapt_and_a_file(tmp_path, backend, device, gmsh, version, grouped):
    mesh_cylinder(gmsh)
    if grouped:
        gmsh.model.addPhysicalGroup(3, [1], 1)
    mesh = saved_by(gmsh, tmp_path / "a.msh", version)
    assert_cylinder(backend, mesh)
    assert set(known(backend, mesh)[2][1]) >= {1, 3}
    mesh = planish.adapt(mesh, size=0.6, feature_angle=60, device=device)
    assert_cylinder(backend, mesh)
    assert_cylinder(backend, round_trip(tmp_path, mesh, "b.msh"))
    groups_in(gmsh, tmp_path / "b.msh")


@pytest.mark.parametrize(
    ("through", "step", "version"),
    [
        *(("a.stl", step, version) for step in ("", "classify") for version in (4.1, 2.2)),
        *(("a.mesh", step, 4.1) for step in ("", "topology")),
    ],
)
def test_the_discrete_entities_of_gmsh_prove_nothing(tmp_path, backend, gmsh, through, step, version):
    mesh_cylinder(gmsh)
    gmsh.write(str(tmp_path / through))
    gmsh.clear()
    gmsh.merge(str(tmp_path / through))
    if step == "classify":
        gmsh.model.mesh.classifySurfaces(1.0)
        gmsh.model.mesh.createGeometry()
    elif step == "topology":
        gmsh.model.mesh.createTopology()
    mesh = saved_by(gmsh, tmp_path / "a.msh", version)
    planish.write(tmp_path / "same.msh", mesh)
    for each in (mesh, planish.read(tmp_path / "same.msh"), round_trip(tmp_path, mesh, "b.msh", binary=True)):
        found = known(backend, each)
        assert found is None or not found[3][1].any()
