"""Meshes from other projects, through every verb and back into their own format."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from gmsh_opinion import check_periodic_file, groups_in, pairs_in, running_gmsh
from invariants import check, facets_of, measures
from real_files import NAMES

import planish
from planish.io import FormatWarning, write_solution

VERBS = ("smooth", "improve", "adapt")
CELLS = 3000  # about what `adapt` is asked for
SAG = 0.015  # of the diagonal: the coarsest of these spheres is that far from round
SAGS = {"hemisphere_coarse.meshb": 0.02}  # its far field is 4.7 from round, in a diagonal of 245
JOBS = [(name, verb) for name in NAMES for verb in VERBS]


def apply(verb, mesh, **options):
    if verb != "adapt":
        return getattr(planish, verb)(mesh, **options)
    dimension = mesh.cells.shape[1] - 1
    cells = CELLS if abs(np.log(len(mesh.cells) / CELLS)) > 0.5 else 3 * CELLS
    mean = measures(mesh.points, mesh.cells).sum() / cells
    return planish.adapt(mesh, (mean / {2: 0.43, 3: 0.09}[dimension]) ** (1 / dimension), **options)


def on_simplices(mesh):
    return np.isin(mesh.facets, mesh.cells).all(axis=1)


def check_simplices(before, after, tolerance):
    """References that differ in each cell are no materials, and some facets belong to other cells."""
    if before.tags is not None and len(np.unique(before.tags)) == len(before.tags) > 20:
        before, after = (replace(mesh, tags=None) for mesh in (before, after))
    if before.blocks:
        np.testing.assert_equal(
            *((m.points[m.facets[~on_simplices(m)]], m.facet_tags[~on_simplices(m)]) for m in (before, after))
        )
        before, after = (
            replace(mesh, facets=mesh.facets[own], facet_tags=mesh.facet_tags[own], facet_data={})
            for mesh in (before, after)
            for own in [on_simplices(mesh)]
        )
    check(before, after, tolerance=tolerance)


def check_parts(before, after):
    """Whatever is not a simplex is the same, and nothing has lost its name or its data."""
    assert after.groups == before.groups and after.labels == before.labels
    for name in ("point_data", "cell_data", "facet_data", "edge_data", "corner_data"):
        assert list(getattr(after, name)) == list(getattr(before, name))
    np.testing.assert_equal((after.corner_tags, after.corner_data), (before.corner_tags, before.corner_data))
    for part in ("cell", "facet", "edge"):
        old, new = (getattr(mesh, f"{part}_data") for mesh in (before, after))
        for label in set(before.labels) & set(old):
            assert set(new[label].tolist()) == set(old[label].tolist()), label
    for old, new in zip(before.blocks, after.blocks, strict=True):
        np.testing.assert_equal(
            (new.kind, after.points[new.vertices], new.tags, new.data),
            (old.kind, before.points[old.vertices], old.tags, old.data),
        )
    for name in before.names:
        assert bool(len(after.vertices_of(name))) == bool(len(before.vertices_of(name))), name


def shared_facets(mesh):
    """The places of the facets between the simplices and the other cells."""
    facets, _, counts = facets_of(mesh.cells)
    others = np.concatenate([block.vertices.ravel() for block in mesh.blocks])
    shared = facets[(counts == 1) & np.isin(facets, others).all(axis=1)]
    return {frozenset(map(tuple, corners)) for corners in mesh.points[shared].tolist()}


def check_file(source, path, mesh):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FormatWarning)
        planish.write(path, mesh)
        back = planish.read(path)
    for name in ("format", "version", "binary", "byte_order"):
        assert getattr(back.source, name) == getattr(mesh.source, name)
    assert back.names == mesh.names and back.points.shape[1] == mesh.points.shape[1]
    assert set(mesh.point_data) <= set(back.point_data)
    for part in ("cells", "facets", "edges", "corners", "periodic"):
        counts = [0 if rows is None else len(rows) for rows in (getattr(mesh, part), getattr(back, part))]
        assert counts[0] == counts[1], part
    assert [len(block.vertices) for block in back.blocks] == [len(block.vertices) for block in mesh.blocks]
    for part in ("tags", "facet_tags", "edge_tags"):
        if (tags := getattr(mesh, part)) is not None:
            assert np.array_equal(np.sort(getattr(back, part)), np.sort(tags))
    sizes = [np.sort(measures(each.points, each.cells)) for each in (mesh, back)]
    np.testing.assert_allclose(*sizes, rtol=0.01)
    if path.suffix == ".msh":
        check_with_gmsh(source, path, mesh)
    elif path.suffix in (".mesh", ".meshb"):
        check_with_mmg(path, back)


def check_with_gmsh(source, path, mesh):
    with running_gmsh() as gmsh:
        given, found = groups_in(gmsh, source), groups_in(gmsh, path)
        assert found.keys() == given.keys()
        for key, (name, entities, size) in given.items():
            assert found[key] == (name, entities, pytest.approx(size, rel=0.15))  # a coarse sphere fills out
        assert pairs_in(gmsh, path).keys() == pairs_in(gmsh, source).keys()
        if mesh.periodic is not None:
            check_periodic_file(gmsh, path, mesh)


def check_with_mmg(path, mesh):
    mmgpy = pytest.importorskip("mmgpy")
    space, corners = mesh.points.shape[1], mesh.cells.shape[1]
    peer = {(2, 3): mmgpy.MmgMesh2D, (3, 3): mmgpy.MmgMeshS, (3, 4): mmgpy.MmgMesh3D}[space, corners](path)
    np.testing.assert_allclose(peer.get_vertices(), mesh.points, rtol=1e-7)  # version 1 has 32 bits
    cells = peer.get_tetrahedra() if corners == 4 else peer.get_triangles()
    np.testing.assert_array_equal(np.sort(cells), np.sort(mesh.cells))
    scales = 1.0 + np.arange(len(mesh.points))
    metric = path.with_name("metric").with_suffix(path.suffix.replace("mesh", "sol"))
    write_solution(metric, {"metric": scales[:, None, None] * np.eye(space)}, mesh)
    peer.load_sol(metric, "tensor")
    np.testing.assert_array_equal(peer["tensor"][:, 0], scales)


@pytest.mark.filterwarnings("ignore:.*no End keyword")
@pytest.mark.parametrize(("name", "verb"), JOBS)
def test_every_mesh_goes_through_every_verb(real_meshes, name, verb, device, tmp_path):
    mesh = planish.read(real_meshes / name)
    result = apply(verb, mesh, device=device)
    check_simplices(mesh, result, SAGS.get(name, SAG) * np.linalg.norm(np.ptp(mesh.points, axis=0)))
    check_parts(mesh, result)
    assert planish.quality(result).inverted == 0 < planish.quality(mesh).min
    if verb == "adapt":
        assert abs(np.log(len(result.cells) / len(mesh.cells))) > 0.1
    if mesh.blocks:
        assert shared_facets(result) == shared_facets(mesh) != set()
    check_file(real_meshes / name, tmp_path / name, result)


@pytest.mark.parametrize("name", ["onera_m6.meshb", "innersphere_22.msh", "rae2822_turb.su2"])
def test_without_a_feature_angle_curved_boundaries_keep_their_facets(real_meshes, name, device):
    mesh = planish.read(real_meshes / name)
    check_simplices(mesh, apply("adapt", mesh, feature_angle=0, device=device), 0.0)


def test_the_markers_of_an_aerofoil_come_back(real_meshes, tmp_path, device):
    mesh = planish.read(real_meshes / "naca0012_inv.su2")
    result = planish.adapt(mesh, lambda p: 0.01 + 0.2 * np.hypot(p[:, 0] - 0.5, p[:, 1]), device=device)
    planish.write(tmp_path / "out.su2", result)
    back = planish.read(tmp_path / "out.su2")
    assert list(back.names) == ["airfoil", "farfield"]
    radii = [np.linalg.norm(back.points[back.vertices_of(name)], axis=1) for name in back.names]
    assert radii[0].max() < 1.01 and radii[1].min() > 10
    assert len(back.facets) == np.count_nonzero(facets_of(back.cells)[2] == 1)


def test_the_feature_sections_of_a_medit_file_survive(real_meshes, tmp_path, device):
    mesh = planish.read(real_meshes / "tinyboxt.mesh")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FormatWarning)
        planish.write(tmp_path / "out.mesh", apply("adapt", mesh, device=device))
    back = planish.read(tmp_path / "out.mesh")
    for part in ("corners", "pinned"):
        assert np.array_equal(back.points[getattr(back, part)], mesh.points[getattr(mesh, part)])
    old, new = (measures(m.points, m.edges[m.edge_data["medit:ridge"] != 0]).sum() for m in (mesh, back))
    assert new == pytest.approx(old, rel=0.01)
