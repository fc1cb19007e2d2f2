"""The formats that go through meshlane, and the table of what they keep."""

import dataclasses
import warnings

import meshlane
import numpy as np
import pytest
from format_samples import box, mixed, round_trip

from planish import Mesh, PlanishError, read, write
from planish.io import check_writable
from planish.io.formats import BY_SUFFIX
from planish.io.others.adapter import OWN_WRITERS, formats_of
from planish.io.others.table import KEEPS, PACKAGES
from planish.io.source import Source
from planish.mesh.blocks import KINDS, MID_EDGES, Block
from planish.mesh.mesh import Group, to_blocks

# For each format a file name, and what comes back of a tagged mesh with facets, names and fields.
SAMPLES = {
    "ansys": ("a.msh", "tags facets names"),
    "ansysInp": ("a.cdb", "facets names"),
    "avsucd": ("a.avs", "tags point_data cell_data"),
    "cgns": ("a.cgns", "tags facets names point_data cell_data"),
    "dolfin-xml": ("a.xml", "tags cell_data"),
    "exodus": ("a.e", "tags facets names point_data cell_data"),
    "flac3d": ("a.f3grid", "tags"),
    "h5m": ("a.h5m", "facets point_data"),
    "hmf": ("a.hmf", "tags point_data cell_data"),
    "mdpa": ("a.mdpa", "tags facets"),
    "med": ("a.med", "facets names point_data cell_data"),
    "nastran": ("a.bdf", "tags facets"),
    "netgen": ("a.vol", "tags facets names"),
    "off": ("a.off", ""),
    "permas": ("a.post", "facets"),
    "ply": ("a.ply", "facets point_data"),
    "tecplot": ("a.dat", "point_data cell_data"),
    "tetgen": ("a.node", "tags facets point_data cell_data"),
    "ugrid": ("a.ugrid", "facets"),
    "wkt": ("a.wkt", ""),
}
pytestmark = pytest.mark.filterwarnings("ignore:.*are left out")
POINTS = np.random.default_rng(0).integers(1, 999, (27, 3)) / 8


@pytest.fixture(params=list(KEEPS))
def name(request):
    pytest.importorskip(PACKAGES.get(request.param, "meshlane"))
    return request.param


def written(folder, mesh, name):
    """The mesh that comes back, and the warnings."""
    if name == "ansys":  # only a Fluent mesh becomes one
        mesh = dataclasses.replace(mesh, source=Source("meshlane", version=name, layout={}))
    with warnings.catch_warnings(record=True, action="always") as caught:
        write(folder / SAMPLES[name][0], mesh)
    return read(folder / SAMPLES[name][0]), " ".join(str(warning.message) for warning in caught)


def sample(name):
    return box(3 if KEEPS[name].holds("tetra") else 2, 4)


def test_the_table_has_every_format_that_can_be_written(tmp_path):
    suffixes = set(meshlane.extension_to_filetypes) - set(BY_SUFFIX)
    found = {name for suffix in suffixes for name in formats_of(tmp_path / f"a{suffix}")[:1]}
    assert found - {"openfoam"} | {"ansys"} == set(KEEPS) == set(SAMPLES)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [kind for kind in KINDS if "polygon" not in kind] + ["polygon5"])
def test_the_kinds_are_those_that_meshlane_gives_back(tmp_path, name, kind):
    if name in OWN_WRITERS:
        pytest.skip("meshlane does not write it")
    path, vertices = tmp_path / SAMPLES[name][0], np.arange(KINDS[kind].size, dtype=np.int32)[None]
    given = "polygon" if kind == "polygon5" else kind
    cells = [(given, vertices)]
    if name == "tecplot" and kind not in ("triangle", "tetra"):  # a zone has one kind, and a mesh simplices
        cells.append(("tetra", [[0, 1, 2, 3]]) if KINDS[kind].dimension == 3 else ("triangle", [[0, 1, 2]]))
    try:
        meshlane.write(path, meshlane.Mesh(POINTS, cells), name)
        back = [(block.type, np.shape(block.data)) for block in meshlane.read(path, name).cells]
    except (Exception, SystemExit):
        back = []
    assert KEEPS[name].holds(kind) == ((given, vertices.shape) in back)


def test_each_part_comes_back_or_is_named_as_lost(tmp_path, name, monkeypatch):
    mesh, writes, real = sample(name), [], meshlane.write
    monkeypatch.setattr(meshlane, "write", lambda *arguments: writes.append(real(*arguments)))
    mesh.point_data["speed"], mesh.cell_data["mass"] = mesh.points[:, 0], np.arange(len(mesh.cells)) / 4
    back, lost = written(tmp_path, mesh, name)
    cell, facet = (block.kind for block in to_blocks(mesh))
    found = {
        "tags": (np.array_equal(back.tags, mesh.tags), f"the tags of the elements of type {cell}"),
        "facets": (back.facets is not None, f"{len(mesh.facets)} elements of type {facet}"),
        "names": ("inlet" in back.names, "'inlet'"),
        "point_data": ("speed" in back.point_data, "'speed'"),
        "cell_data": ("mass" in back.cell_data, "'mass'"),
    }
    assert [part for part, (kept, _) in found.items() if kept] == SAMPLES[name][1].split()
    assert all(kept != (words in lost) for kept, words in found.values()), lost
    assert len(writes) == (name not in OWN_WRITERS) and len(back.cells) == len(mesh.cells)


@pytest.mark.parametrize("label", ["a b", "a/b", "é网", "n" * 90, 'a,"b"=(c)', "x", "a\nb"])
def test_no_name_stops_a_file(tmp_path, name, label):
    mesh = sample(name)
    top = mesh.cells.shape[1] - 1
    mesh.point_data[label], mesh.cell_data[label] = mesh.points[:, 0], mesh.tags + 2
    mesh.groups = (Group(label, top, 1), Group(f"{label}s", top - 1, 11, nodal=True), Group("none", top, 9))
    assert len(written(tmp_path, mesh, name)[0].cells) == len(mesh.cells)


@pytest.mark.parametrize("dtype", ["?", "f2", ">f8", "u8"])
@pytest.mark.parametrize("shape", [(), (1,), (3, 3)])
def test_no_field_stops_a_file(tmp_path, name, dtype, shape):
    plain = sample(name)
    fields = [{"f": np.ones((len(rows), *shape), dtype)} for rows in (plain.points, plain.cells)]
    mesh = Mesh(plain.points, plain.cells, point_data=fields[0], cell_data=fields[1])
    assert len(written(tmp_path, mesh, name)[0].cells) == len(mesh.cells)


def test_cells_that_have_no_place_are_refused_up_front(tmp_path):
    with pytest.raises(PlanishError, match="flac3d files cannot hold cells of type triangle"):
        check_writable(tmp_path / "a.f3grid", box(2))
    with pytest.raises(PlanishError, match="tetgen files cannot hold a surface in 3D"):
        check_writable(tmp_path / "a.node", Mesh(np.eye(3), [[0, 1, 2]]))


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_is_read_or_refused_in_plain_words(tmp_path, name):
    written(tmp_path, sample(name), name)
    data = (path := tmp_path / SAMPLES[name][0]).read_bytes()
    refusals = []
    for end in range(1, len(data), len(data) // 7):
        garbled = [] if name in PACKAGES else [data[:end] + b"?" + data[end + 1 :]]  # HDF5 trusts its bytes
        for damaged in (data[:end], *garbled):
            path.write_bytes(damaged)
            try:
                read(path)
            except PlanishError as error:
                refusals.append(str(error))
    assert refusals and not any("Error" in refusal for refusal in refusals)


def test_ugrid_keeps_the_tags_of_triangles_and_quads(tmp_path):
    mesh = dataclasses.replace(box(3), blocks=(Block("quad", np.array([[0, 1, 4, 3]]), np.array([5]), {}),))
    back = round_trip(tmp_path, round_trip(tmp_path, mesh, "a.ugrid"), "b.ugrid")
    assert back.facet_tags.tolist() == mesh.facet_tags.tolist() and back.blocks[0].tags.tolist() == [5]


@pytest.mark.parametrize("dimension", [2, 3])
def test_mid_side_nodes_come_back_on_their_edges(tmp_path, name, dimension):
    mesh = box(dimension).with_order(2)
    if not KEEPS[name].holds(to_blocks(mesh)[0].kind):
        pytest.skip("the format has no such cells")
    back = written(tmp_path, mesh, name)[0]
    ends = back.cells[:, MID_EDGES[: back.mid_nodes.shape[1]]]
    np.testing.assert_allclose(back.points[back.mid_nodes], back.points[ends].mean(axis=2))


def test_a_nastran_mesh_with_bars_can_be_raised(tmp_path):
    mesh = written(tmp_path, box(2), "nastran")[0]
    back, lost = written(tmp_path, mesh.with_order(2), "nastran")
    assert back.mid_nodes is not None and "elements of type line3" in lost


def test_a_med_field_on_several_kinds_is_one_field(tmp_path):
    pytest.importorskip("h5py")
    mesh = mixed()
    mesh.cell_data["mass"] = np.arange(len(mesh.cells)) + 0.5
    mesh.blocks = tuple(
        block._replace(data={"mass": np.full(len(block.vertices), 7.0)}) for block in mesh.blocks
    )
    for _ in range(2):
        back = written(tmp_path, mesh, "med")[0]
        assert np.array_equal(back.cell_data["mass"], mesh.cell_data["mass"])
        assert all((block.data["mass"] == 7).all() for block in back.blocks) and back.blocks
        mesh = back


def test_a_tecplot_variable_may_have_several_words(tmp_path):
    mesh = box(2)
    mesh.point_data["wall shear, x"] = mesh.points[:, 0]
    assert np.array_equal(written(tmp_path, mesh, "tecplot")[0].point_data["wall_shear_x"], mesh.points[:, 0])


@pytest.mark.parametrize("name", ["ansysInp", "flac3d", "mdpa"])
def test_materials_without_names_stay_apart(tmp_path, name):
    mesh = dataclasses.replace(box(3), groups=())
    back = written(tmp_path, mesh, name)[0]
    assert len(set(zip(mesh.tags.tolist(), back.tags.tolist(), strict=True))) == len(set(back.tags)) == 2


def test_cgns_gets_the_components_of_a_vector(tmp_path):
    pytest.importorskip("h5py")
    mesh = box(3)
    mesh.point_data["Velocity"] = mesh.points
    back, said = written(tmp_path, mesh, "cgns")
    assert np.array_equal(np.column_stack([back.point_data[f"Velocity{x}"] for x in "XYZ"]), mesh.points)
    assert "one scalar for each component" in said and said.count("Velocity") == 1


def test_a_new_field_does_not_stop_a_mesh_from_going_back(tmp_path, name):
    mesh = written(tmp_path, sample(name), name)[0]
    mesh.point_data["stress"] = np.ones((len(mesh.points), 3, 3))
    mesh.cell_data |= {"flux": np.ones((len(mesh.cells), 3)), "error": np.ones(len(mesh.cells))}
    (tmp_path / "next").mkdir()
    assert len(written(tmp_path / "next", mesh, name)[0].cells) == len(mesh.cells)
