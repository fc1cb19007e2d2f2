"""Results in the forms that CalculiX writes. validation/test_calculix.py reads those of the solver itself."""

import numpy as np
import pytest
from deck_samples import Grid, results
from format_samples import box, saved

from planish import PlanishError, read, write

GRID = Grid(3, 2)
DISP = GRID.points * [-1e-3, 2, -3e5]
STRESS = np.hstack([DISP, -GRID.points])
WHOLE = results(GRID.nodes, GRID.points, {"DISP": DISP})


def solved(folder, data, deck=None):
    (folder / "job.inp").write_text(deck or GRID.text())
    (folder / "job.frd").write_bytes(data)
    return read(folder / "job.inp", solution=folder / "job.frd")


@pytest.mark.parametrize("form", ["text", "windows", "binary"])
def test_the_last_increment_is_read_under_its_own_names(tmp_path, form):
    last = {"DISP": DISP, "STRESS": STRESS, "NDTEMP": DISP[:, :1], "SDV": np.hstack([STRESS, STRESS, DISP])}
    order = np.random.default_rng(0).permutation(len(DISP))
    shuffled = [
        {name: rows[order] for name, rows in step.items()}
        for step in ({"FORC": DISP, "DISP": 2 * DISP}, last)
    ]
    data = results(GRID.nodes[order], GRID.points[order], *shuffled, binary=form == "binary")
    mesh = solved(tmp_path, data.replace(b"\n", b"\r\n") if form == "windows" else data)
    assert [name for name in mesh.point_data if ":" not in name] == list(last)
    for name, rows in last.items():
        np.testing.assert_allclose(mesh.point_data[name], rows.squeeze(), rtol=1e-5)


@pytest.mark.filterwarnings("error")
def test_a_deck_is_written_without_a_word_about_its_results(tmp_path):
    write(tmp_path / "new.inp", solved(tmp_path, results(GRID.nodes, GRID.points, {"DISP": DISP})))
    assert (tmp_path / "new.inp").read_text() == GRID.text()


def test_a_mesh_of_another_format_has_the_numbers_that_it_is_written_with(tmp_path):
    (tmp_path / "job.frd").write_bytes(results(1 + np.arange(27), GRID.points, {"DISP": DISP}))
    mesh = read(saved(tmp_path, box(3), "a.vtu"), solution=tmp_path / "job.frd")
    np.testing.assert_allclose(mesh.point_data["DISP"], DISP, rtol=1e-5)


def test_a_deck_of_one_part_has_the_same_numbers(tmp_path):
    mesh = solved(tmp_path, WHOLE, f"*PART, NAME=a\n{GRID.text()}*END PART\n")
    np.testing.assert_allclose(mesh.point_data["DISP"], DISP, rtol=1e-5)


def test_nodes_without_a_value(tmp_path):
    data = results(GRID.nodes, GRID.points, {"STRESS": STRESS[:9], "CONTACT": STRESS[:9]})
    fields = solved(tmp_path, data, GRID.text() + "*NODE\n1, 5., 5., 5.\n").point_data
    assert np.isnan(fields["STRESS"][9:27]).all() and not fields["STRESS"][27].any()
    assert not fields["CONTACT"][9:].any()


@pytest.mark.parametrize("binary", [False, True])
def test_plane_elements_may_have_been_written_as_solids(tmp_path, binary):
    grid = Grid(2, 2)
    points = np.vstack([np.column_stack([grid.points, np.full(9, z)]) for z in (-0.5, 0.5)])
    prisms = np.column_stack([grid.elements, 1000 + grid.cells, 1009 + grid.cells])
    data = results(1000 + np.arange(18), points, {"DISP": points}, prisms=prisms, binary=binary)
    mesh = solved(tmp_path, data, grid.text())
    np.testing.assert_allclose(mesh.point_data["DISP"], np.column_stack([grid.points, np.zeros(9)]))


def test_a_tie_may_have_moved_the_nodes_of_its_surfaces(tmp_path):
    data = results(GRID.nodes, GRID.points + 0.01 * (GRID.points[:, :1] == 1), {"DISP": DISP})
    deck = f"{GRID.text()}*SURFACE, NAME=a\n{GRID.listed_sides(lambda p: p[0] == 1, '{}, S{}')}"
    assert "DISP" in solved(tmp_path, data, deck + "*TIE, NAME=t\na, b\n").point_data
    with pytest.raises(PlanishError, match=r"9 of its nodes are not where the mesh has them: node 154 is at"):
        solved(tmp_path, data, deck)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (results(GRID.nodes[1:], GRID.points[1:], {"DISP": DISP[1:]}), "it lacks node 100 of the mesh"),
        (results(GRID.nodes, GRID.points), r"no results; ask for them with \*NODE FILE"),
        (WHOLE.removesuffix(b" 9999\n"), "the job is still running, or has failed"),
        (WHOLE[:-40], "a block has no end; the file is cut short"),
        (results(GRID.nodes, GRID.points, {"DISP": DISP}, binary=True)[:-40], "a block has no end"),
        (WHOLE.replace(b"-3.00000E+05", b"-3.00000F+05", 1), r"line \d+: DISP has a damaged line"),
        (WHOLE.replace(b"DISP         4", b"DISP  99999999999"), "cut short or damaged"),
        (b"*NODE\n", "not a file of CalculiX's results"),
    ],
    ids=range(8),
)
def test_errors_name_the_file_and_the_cause(tmp_path, data, message):
    with pytest.raises(PlanishError, match=rf"cannot read .*job\.frd: .*{message}"):
        solved(tmp_path, data)
