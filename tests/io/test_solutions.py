from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from format_samples import box, nudged, remeshed, saved
from solid_shapes import boxes
from su2_samples import flow, restart_bytes, restart_text

from planish import PlanishError, read, write
from planish.io import FormatWarning, check_writable, read_solution, write_solution

pytestmark = pytest.mark.filterwarnings("error")


def case(dimension=2):
    """Saves m.su2, r.csv and r.dat. No coordinate is a short number."""
    mesh = replace(box(dimension, 3), tags=None)
    mesh.points = mesh.points * np.pi - np.sin(np.arange(mesh.points.size)).reshape(mesh.points.shape) / 9
    fields = flow(mesh.points)
    write("m.su2", mesh)
    Path("r.csv").write_text(restart_text(mesh.points, fields))
    Path("r.dat").write_bytes(restart_bytes(mesh.points, fields))
    return mesh, fields


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_fields(found, expected):
    assert list(found) == list(expected)
    for name, rows in expected.items():
        np.testing.assert_allclose(found[name], rows, rtol=1e-15)


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("first, second", [("r.csv", "s.dat"), ("r.dat", "s.CSV")])
def test_a_restart_goes_back_with_its_own_columns(dimension, first, second):
    mesh, fields = case(dimension)
    write("flow.vtu", replace(mesh, point_data={"Mach": mesh.points[:, 0], "Density": fields["Energy"]}))
    both = read("m.su2", solution=[first, Path("flow.vtu")])
    assert_fields(both.point_data, fields | {"Mach": mesh.points[:, 0]})
    write("n.su2", new := remeshed(both), solution=second)
    assert_fields(read("n.su2", solution=second).point_data, {name: new.point_data[name] for name in fields})


def test_the_files_are_laid_out_as_those_of_su2():
    case()
    mesh = read("m.su2", solution="r.dat")
    write("n.su2", mesh, solution="s.dat")
    write("n.su2", mesh, solution="s.csv")
    assert Path("s.dat").read_bytes() == Path("r.dat").read_bytes()
    assert Path("s.csv").read_text().splitlines()[0] == Path("r.csv").read_text().splitlines()[0]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace('"', "").replace(",", " ,\t").replace("PointID", "pointid"),
        lambda text: text.replace('","', '" , "').replace("\n", ",\n").replace("e+", "E+"),
        lambda text: "".join([(lines := text.splitlines(True))[0], *sorted(lines[1:])]),
    ],
)
def test_a_text_restart_may_be_untidy(change):
    _, fields = case()
    Path("r.csv").write_bytes(change(Path("r.csv").read_text()).encode())
    assert_fields(read("m.su2", solution="r.csv").point_data, fields)


@pytest.mark.parametrize(
    "name, change, cause",
    [
        ("r.csv", lambda data: data[:-30], "row 16 below the heading has 7 numbers for 8 columns"),
        ("r.csv", lambda data: data[: data.index(b"\n15,") + 1], "15 vertices, but the mesh has 16"),
        ("r.csv", lambda data: data[: data.index(b"\n") + 1], "0 vertices"),
        ("r.csv", lambda data: data.replace(b"\n3, ", b"\n3, x"), "line 5: expected a number"),
        ("r.csv", lambda data: data.replace(b"\n3,", b"\n33,"), "not a file of its surface"),
        ("r.csv", lambda data: data.replace(b",", b";"), "commas between them"),
        ("r.csv", lambda data: data.replace(b'"x"', b'"u"'), "begin with the coordinates"),
        ("r.csv", lambda data: data.replace(b"Nu_Tilde", b"Energy"), "a name of its own"),
        ("r.dat", lambda data: data[:-1], "cut short"),
        ("r.dat", lambda data: data[:8] + b"\xff\xff\xff\x7f" + data[12:], "cut short"),
        ("r.dat", lambda data: b'"PointID"\t"x"\t"y"\n0\t0\t0\n', "SU2 7 or later"),
    ],
)
def test_a_damaged_restart_is_refused(name, change, cause):
    case()
    Path(name).write_bytes(change(Path(name).read_bytes()))
    with pytest.raises(PlanishError, match=f"^cannot read {name}: .*{cause}"):
        read("m.su2", solution=name)


@pytest.mark.parametrize(
    "number, kind, shift",
    [
        ("%.15e", float, 1e-11),
        ("%.15e", "f4", 2e-6),
        ("%g", float, 1e-4),
        ("%g", "f4", 1e-4),
        ("%.4f", float, 3e-4),
    ],
)
def test_coordinates_must_agree_as_far_as_the_file_has_them(number, kind, shift):
    mesh, fields = case()

    def save(points):
        rounded = np.char.mod(number, points).astype(kind)
        Path("r.dat").write_bytes(restart_bytes(rounded, fields))

    save(mesh.points)
    assert_fields(read("m.su2", solution="r.dat").point_data, fields)
    save(nudged(mesh, 5, shift).points)
    with pytest.raises(PlanishError, match="1 of its vertices are not where the mesh has them: number 5"):
        read("m.su2", solution="r.dat")


@pytest.mark.parametrize("name", ["f.vtu", "f.msh", "f.xdmf", "f.dat"])
def test_a_mesh_file_brings_its_fields_but_not_its_tags(name):
    mesh, fields = case()
    middles, order = mesh.points[mesh.cells, 0].mean(axis=1), np.arange(len(mesh.cells))[::-1]
    other = replace(mesh, cells=mesh.cells[order], point_data=fields, cell_data={"middle": middles[order]})
    saved(Path(), other if name == "f.dat" else replace(other, tags=order % 2), name)
    found = read("m.su2", solution=name)
    assert found.tags is None and found.names == read("m.su2").names
    assert_fields(found.point_data | found.cell_data, fields | {"middle": middles})
    saved(Path(), remeshed(other), name)
    with pytest.raises(PlanishError, match="17 vertices, but the mesh has 16"):
        read("m.su2", solution=name)


def test_cell_fields_reach_other_cells_only_if_those_are_the_same():
    mesh = boxes((2, 2, 2), mixed=True)
    saved(Path(), mesh, "m.su2")
    write("f.vtu", mesh)
    cut = read("m.su2", solution="f.vtu").to_simplices()
    assert np.array_equal(cut.cell_data["middle"], mesh.to_simplices().cell_data["middle"])
    write("f.vtu", cut)
    with pytest.warns(FormatWarning, match="cell fields 'middle' are left out"):
        assert list(read("m.su2", solution="f.vtu").point_data) == ["x"]


def test_sol_files_are_numbered_on_and_take_the_place_of_the_meshs_own_fields():
    mesh, _ = case()
    x, y = mesh.points.T
    write("m.vtu", replace(mesh, point_data={"sol0": 0 * x, "own": x}))
    write_solution("a.sol", {"a": x, "b": mesh.points})
    write_solution("b.solb", {"c": y}, mesh)
    found = read("m.vtu", solution=("a.sol", "b.solb"))
    assert_fields(found.point_data, {"sol0": x, "own": x, "sol1": mesh.points, "sol2": y})
    write("n.vtu", found, solution="n.sol")
    assert_fields(read_solution("n.sol"), {"sol0": x, "sol1": mesh.points})


def test_the_solution_may_be_the_file_beside_a_medit_mesh():
    mesh = replace(box(2), groups=(), point_data={"sol0": np.arange(9.0)})
    write("n.mesh", mesh, solution=Path("n.sol").absolute())
    assert sorted(path.name for path in Path().iterdir()) == ["n.mesh", "n.sol"]
    assert_fields(read("n.mesh").point_data, mesh.point_data)


def test_a_restart_is_made_from_the_fields_of_a_file_for_paraview():
    mesh, fields = case()
    momentum = np.column_stack([fields["Momentum_x"], fields["Momentum_y"], np.zeros(16)])
    given = {name: fields[name] for name in ("Nu_Tilde", "Energy", "Density")} | {"Momentum": momentum}
    write("n.su2", replace(mesh, point_data=given), solution="flow.vtu")
    write("n.su2", read("n.su2", solution="flow.vtu"), solution="s.csv")
    assert_fields(read("n.su2", solution="s.csv").point_data, fields)


@pytest.mark.parametrize(
    "name, fields, cause",
    [
        ("s.csv", {"Density": -1.0}, "density is not a positive number at 16 vertices"),
        ("s.dat", {"Energy": 1.0}, "pressure is not a positive number"),
        ("s.dat", {"Momentum_y": np.nan}, "pressure is not a positive number"),
        ("s.csv", {"Energy": None}, "came with the fields 'Energy'"),
        ("n.su2", {}, "another name"),
        ("s.inp", {}, "fields cannot be written"),
        ("s.txt", {}, "a solution's name ends in"),
        ("nowhere/s.csv", {}, "does not exist"),
    ],
)
def test_a_solution_that_cannot_be_written_leaves_no_mesh_either(name, fields, cause):
    case()
    mesh = read("m.su2", solution="r.csv")
    changed = mesh.point_data | fields
    mesh.point_data = {key: np.broadcast_to(rows, 16) for key, rows in changed.items() if rows is not None}
    for function in (check_writable, write):
        with pytest.raises(PlanishError, match=f"^cannot write {name}: .*{cause}"):
            function("n.su2", mesh, solution=name)
    assert not Path("n.su2").exists()


def test_a_fluid_whose_energy_came_negative_keeps_it():
    mesh, fields = case()
    fields["Energy"] -= 10 * fields["Density"]
    Path("r.dat").write_bytes(restart_bytes(mesh.points, fields))
    write("n.su2", read("m.su2", solution="r.dat"), solution="s.dat")
    assert Path("s.dat").read_bytes() == Path("r.dat").read_bytes()


def test_results_in_feet_fit_an_su2_mesh_in_inches():
    mesh, fields = case()
    Path("r.dat").write_bytes(restart_bytes(mesh.points / 12, fields))
    write("n.su2", read("m.su2", solution="r.dat"), solution="s.dat")
    assert Path("s.dat").read_bytes() == Path("r.dat").read_bytes()
    with pytest.raises(PlanishError, match="not where the mesh has them"):
        read(saved(Path(), mesh, "m.vtu"), solution="r.dat")


def test_other_fields_are_still_named_as_lost():
    case()
    mesh = read("m.su2", solution="r.csv")
    mesh.point_data["mine"] = np.zeros(16)
    with pytest.warns(FormatWarning, match="the vertex fields 'mine'$"):
        write("n.su2", mesh, solution="s.csv")


def test_what_is_no_solution_is_refused():
    case()
    for solution, cause in ("m.su2", "holds no fields"), ("none.csv", "No such file"), ({"u": 1}, "not dict"):
        with pytest.raises(PlanishError, match=cause):
            read("m.su2", solution=solution)
    with pytest.raises(PlanishError, match="no vertex fields"):
        write("n.su2", read("m.su2"), solution="s.csv")
