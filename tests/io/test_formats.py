"""What holds for every format."""

import dataclasses
import subprocess
import sys
import warnings

import numpy as np
import pytest
from format_samples import (
    ENCODINGS,
    assert_same,
    box,
    curved_tetrahedron,
    mixed,
    nudged,
    places,
    remeshed,
    round_trip,
    saved,
)
from real_files import NAMES, NO_SIMPLICES

from planish import Mesh, PlanishError, read, write
from planish.io import FormatWarning, check_writable

SURFACES = ("stl", "stlb", "obj")
WITH_FIELDS = [key for key in ENCODINGS if key not in (*SURFACES, "su2", "abaqus")]
CASES = [(key, d) for key in ENCODINGS for d in (2, 3) if d == 2 or key not in SURFACES]


@pytest.mark.parametrize(("key", "dimension"), CASES)
@pytest.mark.parametrize("bare", [False, True])
def test_a_mesh_from_python_fits_every_format(tmp_path, key, dimension, bare):
    mesh = Mesh(box(dimension).points, box(dimension).cells) if bare else box(dimension)
    name, options = ENCODINGS[key]
    if bare and key == "su2":
        mesh.facets = box(dimension).facets  # a file without markers is refused
    back = round_trip(tmp_path, mesh, name, **options)
    np.testing.assert_array_equal(back.points[back.cells][..., :dimension], mesh.points[mesh.cells])
    assert back.cells.dtype == np.int32 and back.points.dtype == np.float64
    assert back.cells.flags.writeable and back.points.flags.writeable
    if not bare and key not in ("su2", "stlb"):
        np.testing.assert_array_equal(back.tags, mesh.tags)
    if not bare and not key.startswith(("medit", "stl")):
        assert (back.points[back.vertices_of("outlet"), 0] == 1).sum() == 3 ** (dimension - 1)


@pytest.mark.parametrize(("key", "dimension"), CASES)
def test_a_file_comes_back_in_its_own_encoding(tmp_path, key, dimension):
    name, options = ENCODINGS[key]
    first = round_trip(tmp_path, box(dimension), name, **options)
    moved = nudged(first, 4)
    with warnings.catch_warnings(action="error"):
        write(tmp_path / name, moved)
    second = read(tmp_path / name)
    assert_same(second, moved)
    assert (second.source.binary, second.source.version) == (first.source.binary, first.source.version)


@pytest.mark.parametrize(("key", "dimension"), CASES)
def test_names_survive_a_change_of_topology(tmp_path, key, dimension):
    name, options = ENCODINGS[key]
    adapted = remeshed(round_trip(tmp_path, box(dimension), name, **options))
    back = round_trip(tmp_path, adapted, name)
    assert len(back.cells) == len(adapted.cells) and back.names == adapted.names
    for group in adapted.names if key != "stlb" else ():
        assert places(back, back.vertices_of(group)) == places(adapted, adapted.vertices_of(group))


@pytest.mark.parametrize("key", WITH_FIELDS)
def test_fields_come_back_bit_for_bit(tmp_path, key):
    mesh, random = box(3), np.random.default_rng(0)
    tensors = random.normal(size=(27, 3, 3))
    mesh.points = mesh.points + random.normal(size=(27, 3)) / 99
    mesh.point_data = {"p": random.normal(size=27) * 1e-200, "é u": mesh.points, "m": tensors + tensors.mT}
    mesh.cell_data = {"1 <&>": random.normal(size=48)}
    back = round_trip(tmp_path, mesh, ENCODINGS[key][0], **ENCODINGS[key][1])
    np.testing.assert_array_equal(back.points, mesh.points)
    for place in ("point_data", "cell_data"):
        written, found = getattr(mesh, place), getattr(back, place)
        names = list(found) if key.startswith("medit") else written
        for name, rows in zip(names, written.values(), strict=True):
            np.testing.assert_array_equal(found[name].reshape(rows.shape), rows)


@pytest.mark.parametrize("key", [key for key in ENCODINGS if not key.startswith("stl")])
def test_quads_pass_through(tmp_path, key):
    mesh = dataclasses.replace(mixed(), facets=[[0, 1]])
    back = round_trip(tmp_path, mesh, ENCODINGS[key][0], **ENCODINGS[key][1])
    assert [(block.kind, block.vertices.tolist()) for block in back.blocks] == [("quad", [[1, 4, 5, 2]])]


@pytest.mark.parametrize("key", [*WITH_FIELDS, "abaqus"])
def test_second_order_cells_keep_their_node_order(tmp_path, key):
    back = round_trip(tmp_path, curved_tetrahedron(), ENCODINGS[key][0], **ENCODINGS[key][1])
    assert back.cells.tolist() == [[0, 1, 2, 3]] and back.mid_nodes.tolist() == [[4, 5, 6, 7, 8, 9]]


@pytest.mark.parametrize(
    ("mesh", "name", "message"),
    [
        (box(3), "a.stl", "STL files cannot hold cells of type tetra"),
        (mixed(), "a.stl", "cells of type quad"),
        (curved_tetrahedron(), "a.su2", "cells of type tetra10"),
        (Mesh(np.eye(3), [[0, 1, 2]]), "a.su2", "surface in 3D"),
        (mixed(), "a.su2", "no markers.*--solution"),
        (box(3), "a.off", "off"),
        (box(2), "a.xyz", "unknown extension '.xyz'"),
        (box(2), "a", "no extension"),
        (box(2), "a.sol", "field file"),
        (box(2), "missing/a.msh", "does not exist"),
        (Mesh(np.eye(3), [[0, 1, 3]]), "a.msh", "triangle 0 uses vertex 3"),
        (Mesh(np.eye(3) * np.nan, [[0, 1, 2]]), "a.msh", "vertex 0 is not finite"),
        (Mesh(np.eye(3), [[0, 1, 2]], cell_data={"s": ["text"]}), "a.vtu", "real numbers"),
    ],
)
def test_impossible_outputs_are_refused_up_front(tmp_path, mesh, name, message):
    for function in (check_writable, write):
        with pytest.raises(PlanishError, match=f"{name}: .*{message}"):
            function(tmp_path / name, mesh)
    assert not list(tmp_path.iterdir())


def test_losses_are_named(tmp_path):
    mesh = dataclasses.replace(box(2), point_data={"mach": np.zeros(9)}, periodic=[[6, 0]])
    with pytest.warns(FormatWarning, match="vertex fields 'mach'; the materials of the cells; 1 periodic"):
        write(tmp_path / "a.su2", mesh)
    with pytest.warns(FormatWarning, match="the names 'inlet', 'outlet'"):
        write(tmp_path / "a.mesh", box(2))


def test_unreadable_paths_are_named(tmp_path):
    (tmp_path / "folder.msh").mkdir()
    for name, message in (("missing.msh", "No such file"), ("folder.msh", "it is a folder")):
        with pytest.raises(PlanishError, match=f"{name}: {message}"):
            read(tmp_path / name)


@pytest.mark.parametrize("name", ["Ünï côde.MSH", "网格.VTU", "a.b.MESHB"])
def test_any_name_will_do(tmp_path, name):
    assert len(round_trip(tmp_path, box(3), name).cells) == 48


@pytest.mark.parametrize(("name", "dimension"), [("a.ply", 2), ("a.off", 2), ("a.vol", 3), ("a.node", 3)])
def test_other_formats_pass_through_meshlane(tmp_path, name, dimension, capsys):
    mesh = Mesh(box(dimension).points, box(dimension).cells)
    back = round_trip(tmp_path, mesh, name)
    np.testing.assert_array_equal(back.points[back.cells][..., :dimension], mesh.points[mesh.cells])
    assert capsys.readouterr() == ("", "")


def test_what_meshlane_loses_is_found_out(tmp_path):
    with pytest.warns(FormatWarning, match="4 elements of type line"):
        write(tmp_path / "a.off", box(2))
    with pytest.raises(PlanishError, match=r"b\.off"):
        write(tmp_path / "b.off", box(3))
    (tmp_path / "c.ply").write_text("nonsense\n")
    with pytest.raises(PlanishError, match=r"c\.ply: not a PLY file"):
        read(tmp_path / "c.ply")
    (tmp_path / "c.off").write_text("nonsense\n")
    with pytest.raises(PlanishError, match=r"c\.off: not an OFF file"):
        read(tmp_path / "c.off")


@pytest.mark.parametrize("name", ["a.dat", "a.ugrid", "a.f3grid", "a.xml", "a.bdf"])
def test_a_writer_that_fails_on_facets_or_names_still_gets_the_cells(tmp_path, name):
    with pytest.warns(FormatWarning, match="does not keep"):
        write(tmp_path / name, box(3))
    assert len(read(tmp_path / name).cells) == 48


@pytest.mark.filterwarnings("ignore::planish.io.FormatWarning")
@pytest.mark.parametrize("origin", ["vtu", "msh", "mesh", "bdf", "med", "avs", "vol"])
def test_materials_pass_from_any_format_to_any_other(tmp_path, origin):
    mesh = round_trip(tmp_path, box(3), f"in.{origin}")
    for shift in 0, 20:  # the field that the tags were read from is then outdated
        mesh.tags = mesh.tags + shift
        for target in "vtu", "msh", "mesh", "inp", "bdf", "med", "avs", "vol":
            write(path := tmp_path / f"{target}{shift}.{target}", mesh)
            back = read(path)
            assert len(set(zip(back.tags, mesh.tags, strict=True))) == len(set(back.tags)) > 1, target
            if {origin, target}.isdisjoint(["inp", "med"]):  # those number their groups themselves
                assert set(back.tags) == set(mesh.tags), target


def test_ugrid_keeps_its_boundary_tags(tmp_path):
    mesh = round_trip(tmp_path, box(3), "a.ugrid")
    assert round_trip(tmp_path, remeshed(mesh), "b.ugrid").facet_tags.tolist() == box(3).facet_tags.tolist()


def test_reading_loads_only_the_format_at_hand(tmp_path):
    path = saved(tmp_path, box(2), "a.meshb")
    code = f"import planish, sys; planish.read({str(path)!r}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert "planish.io.medit" in loaded
    assert not {"meshlane", "numba", "planish.io.gmsh", "planish.memory", "planish.compute"} & set(loaded)


@pytest.mark.gpu
def test_device_arrays_are_downloaded(tmp_path):
    from planish import memory

    mesh = box(3)
    back = round_trip(tmp_path, Mesh(memory.upload(mesh.points), memory.upload(mesh.cells)), "a.vtu")
    np.testing.assert_array_equal(back.points[back.cells], mesh.points[mesh.cells])


@pytest.mark.filterwarnings("ignore::planish.io.FormatWarning")
@pytest.mark.parametrize("name", NAMES)
def test_real_meshes_come_back_as_they_were(tmp_path, real_meshes, name):
    mesh = read(real_meshes / name)
    assert_same(round_trip(tmp_path, mesh, name), mesh)
    for other in ("other.vtu", "other.msh"):
        if name == "cae_tet10.inp":  # its instance is shifted
            with pytest.raises(PlanishError, match="moves or repeats its parts"):
                write(tmp_path / other, mesh)
        else:
            np.testing.assert_array_equal(round_trip(tmp_path, mesh, other).cells, mesh.cells)


@pytest.mark.parametrize(("name", "count"), NO_SIMPLICES.items())
def test_real_meshes_without_simplices_can_be_cut(real_meshes, name, count):
    mesh = read(real_meshes / name)
    assert (len(mesh.cells), len(mesh.to_simplices().cells)) == (0, count)
