from dataclasses import replace

import numpy as np
import pytest
from invariants import measures
from shapes import box, centres, with_halves, with_sheet

import planish
from planish import PlanishError
from planish.cli import main
from planish.io import write_solution
from planish.mesh.mesh import Group

pytestmark = pytest.mark.filterwarnings("ignore::planish.io.FormatWarning")


def sizes(mesh):
    return {tag: measures(mesh.points, mesh.cells[mesh.tags == tag]).sum() for tag in set(mesh.tags.tolist())}


def cut_file(source, target, value, *options):
    """By the command, at this y."""
    mesh = planish.read(source)
    write_solution(values := source.with_name("y.sol"), {"y": mesh.points[:, 1]}, mesh)
    with pytest.raises(SystemExit) as ended:
        main(["cut", str(source), str(target), "--level-set", str(values), "--value", str(value), *options])
    assert ended.value.code == 0
    return planish.read(target)


@pytest.mark.parametrize("suffix", [".mesh", ".msh", ".vtu"])
def test_materials_come_through_files_and_further_cuts(tmp_path, capsys, suffix):
    first, second, third = (tmp_path / f"{name}{suffix}" for name in "abc")
    planish.write(first, replace(with_halves(box(6, 2)), groups=[Group("left", 2, 10)]))
    assert sizes(cut_file(first, second, 0.4)) == pytest.approx({110: 0.2, 10: 0.3, 120: 0.2, 20: 0.3})
    assert "110 and 10, 120 and 20" in " ".join("".join(capsys.readouterr()).split())
    out = cut_file(second, third, 0.7)
    assert sizes(out) == pytest.approx({110: 0.35, 10: 0.15, 120: 0.35, 20: 0.15})
    np.testing.assert_allclose(out.points[out.facets[out.facet_tags == 10], 1], 0.7)
    if suffix != ".mesh":
        assert np.array_equal(out.vertices_of("left"), np.flatnonzero(out.points[:, 0] <= 0.5))


@pytest.mark.parametrize(("left", "right", "offset"), [(2, 3, 100), (0, 1, 100), (1, 101, 1000)])
def test_a_material_that_was_all_inside_gets_its_tag_back(device, left, right, offset):
    mesh = box(6, 2)
    mesh.tags = np.where(centres(mesh)[:, 0] < 0.5, left, right)
    out = planish.cut(mesh, mesh.points[:, 0], 0.7, device=device)
    assert sizes(out) == pytest.approx({left + offset: 0.5, right + offset: 0.2, right: 0.3})
    out = planish.cut(out, out.points[:, 0], 0.2, device=device)
    assert sizes(out) == pytest.approx({left + offset: 0.2, left: 0.3, right: 0.5})


@pytest.mark.parametrize(("keep", "size"), [("inside", 0.2), ("outside", 0.3)])
def test_one_side_alone_keeps_the_tags_of_its_materials(device, keep, size):
    mesh = with_halves(box(6, 2))
    out = planish.cut(mesh, mesh.points[:, 1], 0.4, keep, device=device)
    assert sizes(out) == pytest.approx({10: size, 20: size})


def test_a_cut_that_runs_along_the_border_of_two_materials_is_undone(device):
    mesh = with_halves(box(6, 2))
    mesh = planish.cut(mesh, np.maximum(mesh.points[:, 0] - 0.5, mesh.points[:, 1] - 0.5), device=device)
    out = planish.cut(mesh, mesh.points[:, 1], 0.8, device=device)
    assert sizes(out) == pytest.approx({110: 0.4, 10: 0.1, 120: 0.4, 20: 0.1})
    np.testing.assert_allclose(out.points[out.facets.ravel(), 1], 0.8)


def test_another_interface_tag_keeps_an_earlier_cut(device):
    mesh = planish.cut(square := box(6, 2), square.points[:, 0], 0.3, device=device)
    out = planish.cut(mesh, mesh.points[:, 1], 0.4, interface_tag=11, device=device)
    assert sizes(out) == pytest.approx({103: 0.12, 3: 0.18, 102: 0.28, 2: 0.42})


@pytest.mark.parametrize("tag", [-1, 2**31 - 1])
def test_tags_that_leave_no_room_are_refused(tag):
    mesh = with_halves(box(4, 2))
    with pytest.raises(PlanishError, match="give each a pair"):
        planish.cut(replace(mesh, tags=np.where(mesh.tags == 10, tag, 1)), mesh.points[:, 1], 0.4)


def test_a_group_that_holds_facets_by_a_label_does_not_gain_the_interface():
    mesh = with_sheet(box(4, 2))
    mesh = replace(mesh, facet_data={"k": mesh.facet_tags}, groups=[Group("sheet", 1, 10, "k", (7,))])
    with pytest.raises(PlanishError, match="choose another with interface_tag"):
        planish.cut(mesh, mesh.points[:, 1], 0.4)


def numbered(rows, start=1):
    return [", ".join(map(str, [k, *row])) for k, row in enumerate(rows.tolist(), start)]


def deck(path, materials, spare_sets=0):
    """A cube of one material or two, which a skin of shells covers at x = 0."""
    mesh = with_halves(box(4, 3))
    faces = mesh.cells[:, [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]]].reshape(-1, 3)
    skin = faces[(mesh.points[faces, 0] == 0).all(axis=1)]
    halves = {"LEFT": mesh.tags == 10, "RIGHT": mesh.tags == 20}
    sets = {"ALL": mesh.tags > 0, **halves}
    lines = ["*NODE", *numbered(mesh.points), "*ELEMENT, TYPE=C3D4", *numbered(mesh.cells + 1)]
    for name, chosen in sets.items():
        lines += [f"*ELSET, ELSET={name}", *map(str, np.flatnonzero(chosen) + 1)]
    for k in range(spare_sets):
        lines += [f"*ELSET, ELSET=COAT{k}", f"{len(mesh.cells) + 1 + k}"]
    lines += ["*ELEMENT, TYPE=S3, ELSET=SKIN", *numbered(skin + 1, len(mesh.cells) + 1)]
    lines += ["*MATERIAL, NAME=STEEL", "*SHELL SECTION, ELSET=SKIN, MATERIAL=STEEL", "0.01"]
    lines += [f"*SOLID SECTION, ELSET={name}, MATERIAL=STEEL" for name in materials]
    lines += ["*STEP", "*STATIC", "*EL PRINT, ELSET=LEFT", "S", "*EL PRINT, ELSET=RIGHT", "S", "*END STEP"]
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.mark.parametrize("materials", [["ALL"], ["LEFT", "RIGHT"]])
@pytest.mark.parametrize(("keep", "share"), [("both", 1.0), ("inside", 0.4)])
def test_a_deck_keeps_its_shells_and_sets(tmp_path, materials, keep, share):
    out = cut_file(deck(tmp_path / "in.inp", materials), tmp_path / "out.inp", 0.4, "--keep", keep)
    table = (tmp_path / "out.inp").read_text().split("*ELEMENT, TYPE=S3\n")[1].split("*")[0]
    shells = np.loadtxt(table.splitlines(), int, delimiter=",")[:, 1:] - 1
    assert measures(out.points, shells).sum() == pytest.approx(share)
    assert np.array_equal(out.vertices_of("SKIN"), np.flatnonzero(out.points[:, 0] == 0))
    assert np.array_equal(out.vertices_of("LEFT"), np.flatnonzero(out.points[:, 0] <= 0.5))
    assert np.array_equal(out.vertices_of("RIGHT"), np.flatnonzero(out.points[:, 0] >= 0.5))
    np.testing.assert_allclose(out.points[out.vertices_of("tag_10"), 1], 0.4)


@pytest.mark.parametrize("materials", [["ALL"], ["LEFT", "RIGHT"]])
def test_a_deck_is_written_after_several_cuts(tmp_path, materials):
    mesh = planish.read(deck(tmp_path / "in.inp", materials))
    for value in (0.7, 0.2):
        mesh = planish.cut(mesh, mesh.points[:, 0], value)
    planish.write(tmp_path / "out.inp", mesh)
    out = planish.read(tmp_path / "out.inp")
    assert np.array_equal(out.vertices_of("LEFT"), np.flatnonzero(out.points[:, 0] <= 0.5))
    np.testing.assert_allclose(out.points[out.vertices_of("tag_10"), 0], 0.2)


@pytest.mark.parametrize("materials", [["ALL"], ["LEFT", "RIGHT"]])
def test_the_sides_may_take_the_tags_of_a_deck_s_sets(tmp_path, materials):
    mesh = planish.read(deck(tmp_path / "in.inp", materials))
    assert {2, 3} <= {group.tag for group in mesh.groups if group.dimension == 3}
    for value in (0.7, 0.4):
        mesh = planish.cut(mesh, mesh.points[:, 1], value, tags=(3, 2))
    planish.write(tmp_path / "out.inp", mesh)
    out = planish.read(tmp_path / "out.inp")
    x, y, _ = out.points.T
    sets = {"ALL": x < 2, "LEFT": x <= 0.5, "RIGHT": x >= 0.5, "tag_3": y < 0.401, "tag_2": y > 0.399}
    assert set(out.names) == {*sets, "SKIN", "tag_10"}
    for name, chosen in sets.items():
        assert np.array_equal(out.vertices_of(name), np.flatnonzero(chosen))


def test_the_interface_takes_a_tag_that_no_set_of_a_deck_has(tmp_path):
    out = cut_file(deck(tmp_path / "in.inp", ["ALL"], spare_sets=8), tmp_path / "out.inp", 0.4)
    assert not any(out.points[out.vertices_of(f"COAT{k}"), 0].any() for k in range(8))
    np.testing.assert_allclose(out.points[out.vertices_of("tag_13"), 1], 0.4)


def test_a_side_may_join_a_material_that_stays_uncut(device):
    mesh = with_halves(box(8, 2))
    out = planish.cut(mesh, mesh.points[:, 1], 0.3, tags={10: (20, 10)}, device=device)
    sizes = [measures(out.points, out.cells[out.tags == tag]).sum() for tag in (10, 20)]
    assert sizes == pytest.approx([0.35, 0.65])


@pytest.mark.filterwarnings("ignore:.*not written as elements")
def test_a_deck_that_was_read_again_may_be_cut_across_its_interface(tmp_path, dimension):
    mesh = box(4, dimension)
    for axis in (0, 1):
        planish.write(path := tmp_path / f"{axis}.inp", planish.cut(mesh, mesh.points[:, axis], 0.4))
        mesh = planish.read(path)
    assert mesh.required is None
    for axis, name in enumerate(("tag_10", "tag_11")):
        assert np.array_equal(mesh.vertices_of(name), np.flatnonzero(np.isclose(mesh.points[:, axis], 0.4)))
