"""What the rest of a deck depends on stays where it is, and the files that it names are still found."""

import warnings

import numpy as np
import pytest
from format_samples import box, from_text, nudged, remeshed, saved

import planish
from planish import PlanishError, read, write
from planish.io import FormatWarning, check_writable

GRID = box(2, 4)  # node 1 + 5 i + j is at (i, j) / 4
NODES = "".join(f"{n + 1}, {x}, {y}\n" for n, (x, y) in enumerate(GRID.points))
ELEMENTS = "".join(f"{n + 1}, {a}, {b}, {c}\n" for n, (a, b, c) in enumerate(GRID.cells + 1))
LEFT = [1 + n for n, row in enumerate(GRID.cells.tolist()) if sum(vertex < 5 for vertex in row) == 2]
MESH = f"*NODE\n{NODES}*ELEMENT, TYPE=CPS3, ELSET=all\n{ELEMENTS}*NSET, NSET=left\n1, 2, 3, 4, 5\n"
MESH += f"*ELSET, ELSET=beside\n{str(LEFT)[1:-1]}\n"
EDGE = [1, 2, 3, 4, 5]
SIDE = "S" + str(1 + (GRID.cells[LEFT[0] - 1].argmax() + 1) % 3)
CELL = (GRID.cells[11] + 1).tolist()
STEEL = "*MATERIAL, NAME=steel\n*ELASTIC\n210000., 0.3\n"


def held(folder, text):
    """The nodes, besides the ends of the node set."""
    return set((from_text(folder, "a.inp", MESH + text).pinned + 1).tolist()) - {1, 5}


@pytest.mark.parametrize(
    ("text", "nodes"),
    [
        ("*BOUNDARY\nleft, 1, 2", []),
        ("*IMPERFECTION\n7, 0., 0.01\n13, 0., 0.02", [7, 13]),
        ("*Imperfection, file=buckle, step=1, nset=left\n1, 0.1", EDGE),
        (f"*SURFACE, NAME=end\nbeside, {SIDE}\n*DSLOAD\nend, P, 1.", []),
        (
            f"*SURFACE, NAME=end\nbeside, {SIDE}\n*COUPLING, REF NODE=13, SURFACE=End\n*KINEMATIC\n1, 2",
            [*EDGE, 13],
        ),
        ("*Surface, type=NODE, name=end\nleft, 1.\n*Coupling, surface=end\n*Distributing", EDGE),
        ("*SURFACE, TYPE=NODE, NAME=a\nleft\n*SURFACE, NAME=b, COMBINE=UNION\na\n*COUPLING, SURFACE=b", EDGE),
        ("*KINEMATIC COUPLING, REF NODE=13\nleft, 1, 2", [*EDGE, 13]),
        ("*INITIAL CONDITIONS, TYPE=STRESS\n12, 1, 5., 0., 0.", CELL),
        ("*Initial Conditions, type=Plastic Strain\n12, 0.1", CELL),
        ("*INITIAL CONDITIONS, TYPE=TEMPERATURE\n12, 293.\nleft, 300.", [12]),
        ("*INITIAL CONDITIONS, TYPE=STRESS\nall, 5.", []),
        ("*DISTRIBUTION, NAME=t, LOCATION=NODE\n, 3\n12, 0.2", [12]),
        ("*DISTRIBUTION, NAME=t, LOCATION=ELEMENT\n, 3\n12, 0.2", CELL),
        ("*MODEL CHANGE, TYPE=ELEMENT, REMOVE\n12", CELL),
        ("*NORMAL\n12, 19, 0., 0., 1.", [*CELL, 19]),
        ("*ORIENTATION, NAME=o, DEFINITION=NODES\n7, 9, 13\n3, 0", [7, 9, 13]),
        (
            "*ELSET, ELSET=one\n12\n*ORIENTATION, NAME=o, DEFINITION=OFFSET TO NODES\n2, 3\n"
            "*SOLID SECTION, ELSET=one, ORIENTATION=o",
            CELL,
        ),
        ("*EQUATION\n2\n7, 1, 1., 9, 1, -1.", [7, 9]),
        ("*MATRIX INPUT, NAME=k\n7, 2, 9, 3, 100.", [7, 9]),
        ("*ELEMENT, TYPE=U1\n99, 7, 8,\n9, 13", [7, 8, 9, 13]),
    ],
)
def test_nodes_that_a_keyword_depends_on_are_pinned(tmp_path, text, nodes):
    assert held(tmp_path, text + "\n") == set(nodes) - {1, 5}


@pytest.mark.parametrize(
    ("keyword", "lines", "nodes"),
    [
        ("*EQUATION", "2\r\n** tied\r\n7, 1, 1., 9, 1, -1.", [7, 9]),
        ("*Cload", "7, 2, 1.\n9, 2, 1.\n", [7, 9]),
        ("*INITIAL CONDITIONS,\n TYPE=STRESS", "12, 5.\n", CELL),
    ],
)
def test_data_lines_may_be_in_another_file(tmp_path, keyword, lines, nodes):
    (tmp_path / "Data, 1.txt").write_bytes(lines.encode())
    assert held(tmp_path, f'{keyword}, Input="Data, 1.txt"\n') == set(nodes)
    with pytest.raises(PlanishError, match=r"'gone\.txt' is missing"):
        held(tmp_path, f"{keyword}, INPUT=gone.txt\n")


def test_tied_nodes_stay_when_the_others_are_smoothed(tmp_path):
    (tmp_path / "ties.txt").write_text("2\n7, 1, 1., 9, 1, -1.\n")
    mesh = from_text(tmp_path, "a.inp", MESH + "*EQUATION, INPUT=ties.txt\n")
    mesh = nudged(mesh, [6, 8, 12], 0.1)
    moved = (planish.smooth(mesh, device="cpu").points != mesh.points).any(axis=1)
    assert moved[[6, 8, 12]].tolist() == [False, False, True]


def test_values_from_another_job_hold_every_node(tmp_path):
    with pytest.warns(FormatWarning, match=r"'\*TEMPERATURE' takes values by number .* no node can move"):
        assert len(held(tmp_path, "*TEMPERATURE, FILE=heat.frd\n")) == 23
    assert not held(tmp_path, "*TEMPERATURE, FILE=heat, INTERPOLATE\n")


def test_beams_keep_the_node_that_orients_them(tmp_path):
    text = (
        MESH + "*ELEMENT, TYPE=B31, ELSET=beam\n101, 7, 8, 19\n102, 8, 9, 19\n103, 12, 13\n104, 13, 14, 0\n"
    )
    mesh = from_text(tmp_path, "a.inp", text)
    assert (mesh.facets[:4] + 1).tolist() == [[7, 8], [8, 9], [12, 13], [13, 14]]
    assert (mesh.pinned + 1).tolist() == [1, 5, 7, 8, 9, 19]
    assert saved(tmp_path, mesh, "b.inp").read_text() == text
    with pytest.raises(PlanishError, match="orientation nodes"):
        check_writable(tmp_path / "b.inp", remeshed(mesh))


def test_nodes_with_normals_stay(tmp_path):
    mesh = from_text(tmp_path, "a.inp", MESH.replace("13, 0.5, 0.5", "13, 0.5, 0.5, 0., 0., 0.6, 0.8"))
    assert (mesh.pinned + 1).tolist() == [1, 5, 13] and "normals" in mesh.source.fixed_topology


@pytest.mark.parametrize("folder", ["out", "in/out", "a b/out"])
def test_a_deck_in_another_folder_names_the_same_files(tmp_path, folder):
    home, target = tmp_path / "in", tmp_path / folder
    for path in (home, target):
        path.mkdir(parents=True, exist_ok=True)
    files = {"the steel.inp": STEEL, "loads.txt": "7, 1, 1.\n", "buckle.fil": ""}
    for name, text in files.items():
        (home / name).write_text(text)
    rest = (
        '** *INCLUDE, INPUT=loads.txt\n* Include, input="{0}the steel.inp" \r\n'
        "*CLOAD, INPUT={0}loads.txt, OP=NEW\n"
        f"*IMPERFECTION, NSET=left,\nFILE={{0}}buckle\n*INCLUDE, INPUT={home / 'the steel.inp'}\n"
    )
    mesh = from_text(home, "a.inp", MESH + rest.format(""))
    with warnings.catch_warnings(action="error"):
        write(target / "a.inp", mesh)
    way = {"out": "../in/", "in/out": "../", "a b/out": "../../in/"}[folder]
    assert (target / "a.inp").read_bytes().decode() == MESH + rest.format(way)
    np.testing.assert_array_equal(read(target / "a.inp").pinned, mesh.pinned)


def test_includes_are_written_out_where_their_path_would_have_a_blank(tmp_path):
    (home := tmp_path / "my decks").mkdir()
    (home / "steel.inp").write_text(STEEL)
    with pytest.warns(FormatWarning, match="written into this one"):
        write(tmp_path / "a.inp", from_text(home, "a.inp", MESH + "*INCLUDE, INPUT=steel.inp\n"))
    assert (tmp_path / "a.inp").read_text() == MESH + STEEL


def test_includes_within_includes_are_written_out_in_another_folder(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "loads.txt").write_text("7, 1, 1.\n")
    (tmp_path / "step.inp").write_text("*CLOAD, INPUT=loads.txt\n")
    mesh = from_text(tmp_path, "a.inp", MESH + "*INCLUDE, INPUT=step.inp\n")
    assert saved(tmp_path, mesh, "b.inp").read_text() == MESH + "*INCLUDE, INPUT=step.inp\n"
    with pytest.warns(FormatWarning, match="written into this one"):
        write(tmp_path / "out/a.inp", mesh)
    assert (tmp_path / "out/a.inp").read_text() == MESH + "*CLOAD, INPUT=../loads.txt\n"


def test_a_deck_does_not_replace_a_file_that_it_includes(tmp_path):
    (tmp_path / "steel.inp").write_text(STEEL)
    with pytest.raises(PlanishError, match=r"steel\.inp: the input deck reads this file"):
        write(tmp_path / "steel.inp", from_text(tmp_path, "a.inp", MESH + "*INCLUDE, INPUT=steel.inp\n"))
    assert (tmp_path / "steel.inp").read_text() == STEEL


def test_very_long_lines_are_no_burden(tmp_path):
    """Each would take hours if the time grew with the square of its length."""
    with pytest.raises(PlanishError, match="is missing") as caught:
        held(tmp_path, "*INCLUDE, INPUT=a" + " " * 10**6 + 'x"y\n')
    assert len(str(caught.value)) < 1000
    assert len(from_text(tmp_path, "a.inp", MESH.replace("*ELEMENT", "," * 10**6 + "\n*ELEMENT")).cells) == 32


def test_many_node_sets_cover_their_own_cells(tmp_path):
    sets = "".join(f"*NSET, NSET=n{n}\n{a}, {b}, {c}\n" for n, (a, b, c) in enumerate(GRID.cells + 1))
    back = read(saved(tmp_path, remeshed(from_text(tmp_path, "a.inp", MESH + sets)), "b.inp"))
    assert [len(back.vertices_of(f"n{n}")) for n in range(32)] == [4] + [3] * 31


@pytest.mark.parametrize("head", ["*NODE, INPUT=n.txt, NSET=all", '*Node, nset=all,\r\n input="n.txt" \r'])
def test_nodes_and_elements_may_be_in_files_of_their_own(tmp_path, head):
    (tmp_path / "n.txt").write_text("1, 0, 0\n2, 1, 0\n3, 0, 1")
    (tmp_path / "e.txt").write_text("1, 1, 2, 3\n")
    mesh = from_text(tmp_path, "a.inp", f"{head}\n*ELEMENT, TYPE=CPS3, INPUT=e.txt")
    assert mesh.cells.tolist() == [[0, 1, 2]] and len(mesh.vertices_of("all")) == 3
    mesh.points[2] = 0, 2
    with pytest.warns(FormatWarning, match="written into this one"):
        write(tmp_path / "b.inp", mesh)
    assert "input" not in (tmp_path / "b.inp").read_text().lower()
    np.testing.assert_array_equal(read(tmp_path / "b.inp").points, mesh.points)


def test_errors_count_the_lines_of_each_file_apart(tmp_path):
    deck = "*HEADING\n*NODE\n*INCLUDE, INPUT=n.txt\n*ELEMENT, TYPE=CPS3\n1, 1, 2, x\n"
    for last, place in (("1", "line 5: "), ("y", "line 3 of 'n.txt': ")):
        (tmp_path / "n.txt").write_text(f"1, 0, 0\n2, 1, 0\n3, 0, {last}\n")
        with pytest.raises(PlanishError, match=place):
            from_text(tmp_path, "a.inp", deck)
