import dataclasses

import numpy as np
import pytest
from format_samples import box, from_text, nudged, places, remeshed, round_trip, saved

from planish import PlanishError, read, write
from planish.io import FormatWarning, check_writable

GRID = box(2, 4)  # node 101 + 5 i + j is at (i, j) / 4
NODES = "".join(f"{101 + n:6}, {x:.3E}, {y:.3E}\n" for n, (x, y) in enumerate(GRID.points))
ELEMENTS = "".join(f"{n + 1}, {a}, {b}, {c}\n" for n, (a, b, c) in enumerate(GRID.cells + 101))
MESH = f"""*Heading
 a plate
*Node, nset=All
** x, y
{NODES}*Element, type=CPE3,
  elset=Plate
{ELEMENTS}*Elset, elset=Steel, generate
1, 16, 1
*Elset, elset="Near left"
1, 2, 17
*Nset, nset=Left
101, 102, 103,
104
*Nset, nset=Probe
113
*Solid Section, elset=steel, material=S235
"""
STEP = """*Surface, name=top
32, S2
*Equation
2
107, 1, 1.0, 109, 1, -1.0
*Step
*Boundary
Left, 1, 2
*Cload
117, 2, -1.
*End Step
"""


def test_sets_become_groups_and_their_rims_are_pinned(tmp_path):
    mesh = from_text(tmp_path, "a.inp", MESH)
    assert mesh.source.fixed_topology is None
    assert mesh.vertices_of("Left").tolist() == [0, 1, 2, 3] and len(mesh.vertices_of("All")) == 25
    assert mesh.pinned.tolist() == [0, 3] and mesh.required.tolist() == [12]
    assert (mesh.tags[:16] == mesh.names["Steel"][0][1]).all()
    assert mesh.vertices_of("Near left").tolist() == np.unique(GRID.cells[[0, 1, 16]]).tolist()


def test_a_plain_mesh_keeps_its_sets_and_types_when_adapted(tmp_path):
    mesh = from_text(tmp_path, "a.inp", MESH)
    back = round_trip(tmp_path, remeshed(mesh), "b.inp")
    for name in ("Left", "Probe"):  # the new vertex copied the label of a node in Left
        assert places(back, back.vertices_of(name)) == places(mesh, mesh.vertices_of(name))
    assert [len(back.vertices_of(name)) for name in ("All", "Plate", "Steel")] == [26, 26, 16]
    text = (tmp_path / "b.inp").read_text()
    assert text.count("*ELEMENT") == text.count("TYPE=CPE3") == 1
    assert text.startswith("*Heading\n a plate\n") and text.endswith("material=S235\n")


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_smoothing_a_deck_changes_only_coordinates(tmp_path, end):
    text = (MESH + STEP).replace("\n", end)
    mesh = from_text(tmp_path, "a.inp", text)
    assert mesh.pinned.tolist() == [0, 3, 6, 8, 16] and len(mesh.vertices_of("top")) == 2
    expected = text.replace("112, 5.000E-01, 2.500E-01", "112, 0.5078125, 0.25")
    assert saved(tmp_path, nudged(mesh, 11), "b.inp").read_bytes() == expected.encode() != text.encode()


def test_a_deck_with_an_unknown_keyword_refuses_other_changes(tmp_path):
    mesh = from_text(tmp_path, "a.inp", MESH + STEP + "*Map Solution\n")
    assert "*Map Solution on line 85 of 'a.inp'" in mesh.source.fixed_topology
    for changed in (remeshed(mesh), dataclasses.replace(mesh, tags=mesh.tags + 1)):
        with pytest.raises(PlanishError, match="cannot be carried"):
            check_writable(tmp_path / "b.inp", changed)
    with pytest.warns(FormatWarning, match=r"the keywords .*'\*CLOAD'"):
        write(tmp_path / "b.msh", mesh)


def test_numbers_fit_the_twenty_columns_that_solvers_read(tmp_path):
    mesh = box(3)
    mesh.points = -np.random.default_rng(0).random((27, 3)) * 10.0 ** np.arange(-120, 150, 10)[:, None]
    path = saved(tmp_path, mesh, "a.inp")
    assert (
        max(len(field.strip()) for line in path.read_text().splitlines()[1:28] for field in line.split(","))
        == 20
    )
    np.testing.assert_allclose(read(path).points, mesh.points, rtol=1e-12)


def test_parts_number_their_nodes_apart(tmp_path):
    part = f"*Part, name={{}}\n*Node\n{NODES}*Element, type=CPS3\n{ELEMENTS}*End Part\n"
    instances = (
        "*Instance, name=i, part=A\n*End Instance\n*Instance, name=j, part=B\n2., 0., 0.\n*End Instance\n"
    )
    assembly = (
        f"*Assembly\n{instances}*Nset, nset=tip, instance=j\n113\n*End Assembly\n*Cload\ni.107, 1, 1.\n"
    )
    mesh = from_text(tmp_path, "a.inp", part.format("A") + part.format("B") + assembly)
    assert mesh.cells[32:].min() == 25 and mesh.required.tolist() == [6, 37] and mesh.pinned.tolist() == [6]
    with pytest.raises(PlanishError, match="INSTANCE"):
        write(tmp_path / "b.vtu", mesh)


def independent_instances(elements, offset=""):
    instance = f"*Instance, name={{}}, part=A\n{{}}*Node\n{NODES}{elements}*End Instance\n"
    instances = instance.format("i", "") + instance.format("j", offset)
    return (
        f"*Part, name=A\n*End Part\n*Assembly\n{instances}*Nset, nset=tip, instance=j\n113\n*End Assembly\n"
    )


def test_independent_instances_of_one_part_number_their_nodes_apart(tmp_path):
    text = independent_instances(f"*Element, type=CPS3\n{ELEMENTS}", "2., 0., 0.\n")
    mesh = from_text(tmp_path, "a.inp", text)
    assert mesh.cells[32:].min() == 25 and mesh.vertices_of("tip").tolist() == [37]
    assert saved(tmp_path, mesh, "b.inp").read_text() == text
    with pytest.raises(PlanishError, match="INSTANCE"):
        write(tmp_path / "b.vtu", mesh)


@pytest.mark.parametrize(
    ("elements", "message"),
    [("T2D2\n1, 101, 102", "found 2 line"), ("CPS3\n1, 101, 102, 999", "refers to node 999,")],
)
def test_instances_are_refused_for_their_true_cause(tmp_path, elements, message):
    with pytest.raises(PlanishError, match=message):
        from_text(tmp_path, "a.inp", independent_instances(f"*Element, type={elements}\n"))


def test_included_files(tmp_path):
    (tmp_path / "step.inp").write_text(STEP)
    mesh = from_text(tmp_path, "a.inp", MESH + "*Include, input=step.inp\n")
    assert 16 in mesh.pinned
    text = saved(tmp_path, nudged(mesh, 24), "b.inp").read_text()
    assert text.endswith("*Include, input=step.inp\n") and "125, 1.0078125, 1.0\n*Element" in text
    (tmp_path / "mesh.inp").write_text(MESH)
    mesh = from_text(tmp_path, "a.inp", "*Include, input=mesh.inp\n" + STEP)
    with pytest.warns(FormatWarning, match="included files are written into this one"):
        write(tmp_path / "b.inp", mesh)
    assert (tmp_path / "b.inp").read_text() == MESH + STEP
    with pytest.raises(PlanishError, match="include itself"):
        from_text(tmp_path, "loop.inp", "*Include, input=loop.inp\n")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("*Nset, nset=Probe", "*Ngen", r"line \d+: \*NGEN is not supported"),
        ("Probe\n113", "Probe\n999", "the set 'Probe' refers to node 999"),
        ("1, 2, 17", "1, 2, Missing", "'MISSING' is neither a number nor a set"),
        ("CPE3", "CPE4", "not every CPE4 element has 4 nodes"),
        ("101, 0.000E+00,", "101, ,", "line 5: a coordinate is left blank"),
    ],
)
def test_errors_name_the_cause(tmp_path, old, new, message):
    with pytest.raises(PlanishError, match=message):
        from_text(tmp_path, "a.inp", MESH.replace(old, new))
