"""Names and sets from one format to another."""

import dataclasses

import numpy as np
import pytest
from deck_samples import Grid, Reading, lines
from format_samples import box, from_text
from gmsh_opinion import running_gmsh

from planish import read, write
from planish.io import FormatWarning
from planish.mesh.mesh import Group

pytestmark = pytest.mark.filterwarnings("ignore::planish.io.FormatWarning")


def through(folder, mesh, *names):
    for name in names:
        write(folder / name, mesh)
        mesh = read(folder / name)
    return mesh


def members(mesh):
    return {name: mesh.vertices_of(name).tolist() for name in mesh.names}


@pytest.fixture
def deck(tmp_path):
    """As Gmsh writes one, with a node set for each element set."""
    grid = Grid(3, 2)
    left, near = grid.nodes_where(lambda p: p[0] == 0), grid.nodes_where(lambda p: p[0] <= 0.5)
    text = f"{grid.text()}*ELSET, ELSET=steel\n{lines(grid.elements_where(lambda p: p[0] < 0.5))}"
    text += f"*NSET, NSET=steel\n{lines(near)}*NSET, NSET=left\n{lines(left)}"
    text += f"*NSET, NSET=tip\n{grid.node_at(1, 1, 1)}\n"
    return from_text(
        tmp_path, "a.inp", text + f"*SURFACE, NAME=left\n{grid.listed_sides(lambda p: p[0] == 0, '{}, S{}')}"
    )


@pytest.mark.parametrize("name", ["b.vtu", "b.vtk", "b.xdmf", "b.msh"])
def test_the_sets_of_a_deck_name_the_same_vertices(tmp_path, deck, name):
    before, back = members(deck), through(tmp_path, deck, name)
    assert {name: members(back)[name] for name in ("steel", "left", "tip")}.items() <= before.items()
    assert all(members(back).values()) and all(len(tags) == 1 for tags in back.names.values())
    assert members(deck) == before


def test_a_name_may_stand_for_tags_of_two_dimensions(tmp_path):
    mesh = dataclasses.replace(
        box(3), groups=(Group("part", 3, 1), Group("part", 2, 12), Group("part", 3, 12))
    )
    for name in ("a.vtu", "a.vtk"):
        assert set(through(tmp_path, mesh, name).groups) == set(mesh.groups)


def test_gmsh_opens_a_legacy_vtk_file_with_names(tmp_path):
    assert through(tmp_path, mesh := box(3), "a.vtk").names == mesh.names
    with running_gmsh() as gmsh:
        gmsh.open(str(tmp_path / "a.vtk"))
        assert len(gmsh.model.mesh.getElementsByType(4)[0]) == len(mesh.cells)


@pytest.mark.parametrize("name", ["b.su2", "b.inp", "b.vtu", "b.msh", "b.cgns", "b.vol"])
def test_the_groups_of_a_med_file_name_its_families(tmp_path, name):
    pytest.importorskip("h5py")
    mesh = box(3)
    back = through(tmp_path, mesh, "a.med", name)
    assert len(back.facets) == len(mesh.facets) and members(mesh).items() <= members(back).items()
    assert not [name for name in back.names if name.startswith("tag_")]


def test_nastran_gets_positive_properties(tmp_path):
    mesh = box(3)
    mesh.tags, mesh.facet_tags = np.where(mesh.tags == 1, -5, 5), -mesh.facet_tags
    with pytest.warns(FormatWarning, match="the numbers of the tags"):
        back = through(tmp_path, mesh, "a.bdf")
    assert np.array_equal(back.facet_tags, -mesh.facet_tags)
    assert np.array_equal(back.tags, np.where(mesh.tags == 5, 5, 13))


def test_su2_gets_one_marker_of_a_name(tmp_path):
    mesh = box(2)
    mesh.facet_data["side"] = np.arange(len(mesh.facets))
    mesh.groups = (Group("inlet", 1, 11), Group("inlet", 1, 20, "side", (0,)), Group("inlet", 1, 12))
    back = through(tmp_path, mesh, "a.su2")
    assert back.names == {"inlet": [(1, 1)]} and len(back.facets) == len(mesh.facets)
    mesh.groups = (Group("inlet", 1, 11), Group("jet", 1, 20, "side", (0,)), Group("outlet", 1, 12))
    with pytest.warns(FormatWarning, match="the markers 'inlet', 'jet' share facets"):
        write(tmp_path / "a.su2", mesh)


@pytest.mark.parametrize(("name", "package"), [("b.med", "h5py"), ("b.exo", "netCDF4")])
def test_a_surface_with_a_node_set_of_its_name_stays_both(tmp_path, deck, name, package):
    pytest.importorskip(package)
    back = through(tmp_path, deck, name)
    assert {(g.dimension, g.nodal) for g in back.groups if g.name == "left"} == {(2, False), (0, True)}
    assert members(back)["left"] == members(deck)["left"]


def test_a_node_set_keeps_its_name_in_a_new_deck(tmp_path):
    mesh = box(3)
    chosen = {"inlet": mesh.vertices_of("inlet"), "outlet": mesh.vertices_of("outlet")[:1]}
    mesh.required = np.concatenate(list(chosen.values()))
    mesh.point_data["sets"] = sum(k * np.isin(range(27), own) for k, own in enumerate(chosen.values(), 1))
    mesh.groups += tuple(Group(name, 0, 20 + k, "sets", (k,), True) for k, name in enumerate(chosen, 1))
    write(tmp_path / "a.inp", mesh)
    text = (tmp_path / "a.inp").read_text()
    assert [len(Reading(text).members("NSET", name)) for name in ("inlet", "outlet", "outlet_2")] == [9, 1, 9]
    assert "inlet_2" not in text
