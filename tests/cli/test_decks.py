import re

import numpy as np
import pytest
from deck_samples import Grid, Reading, results, write_job

import planish


@pytest.mark.parametrize(
    ("order", "more", "regular"),
    [(1, "", True), (2, "", True), (1, "--order 2", True), (1, "--max-stretch 50", False)],
)
def test_a_stress_on_a_deck_gives_regular_cells_where_its_error_is(run, tmp_path, order, more, regular):
    write_job(tmp_path, order)
    ended = run("adapt job.inp next.inp --solution job.frd --field STRESS --cells 900", more)
    assert (ended.status, ended.err) == (0, [])
    mesh = planish.read("next.inp")
    assert len(mesh.cells) == pytest.approx(900, rel=0.1)
    assert (np.abs(mesh.points[mesh.cells, 0].mean(axis=1) - 0.5) < 0.25).mean() > 0.65
    assert (planish.quality(mesh).mean > 0.9) == regular


def test_an_indicator_is_a_cell_field(run, plate):
    plate.cell_data["eta"] = 1.0 + 99 * (
        plate.points[plate.cells, 0].mean(axis=1) < plate.points[:, 0].mean()
    )
    planish.write("eta.vtu", plate)
    record = run("adapt eta.vtu out.vtu --indicator eta --cells 3000 --json").json
    assert record["after"]["cells"] == pytest.approx(3000, rel=0.1)
    out = planish.read("out.vtu")
    assert (out.points[:, 0] < plate.points[:, 0].mean()).mean() > 0.8
    assert "needs an error for each cell" in run("adapt eta.vtu out.vtu --indicator front").error
    assert (
        "cannot count" in run("adapt eta.vtu out.vtu --indicator eta --cells 99 --first-layer 1=1e-3").error
    )
    for words in ("--indicator eta --field front", "--indicator eta --norm 2"):
        assert run("adapt eta.vtu out.vtu", words).status == 2


def test_messages_and_the_report_give_the_numbers_of_the_deck(run, tmp_path):
    grid = Grid(2)
    grid.points[12] += [0.2, 0.02]
    (tmp_path / "job.inp").write_text(f"*PART, NAME=Plate\n{grid.text()}*END PART\n")
    worst = grid.elements[planish.quality(planish.read("job.inp")).worst(1)[0].cell]
    ended = run("quality job.inp --min 0.9 --report page.html")
    assert (
        re.search(rf"worst element .*\n *{worst} of Plate ", ended.out)
        and f"{worst} of Plate at" in ended.err[0]
    )
    assert f"<td>{worst} of Plate</td>" in (tmp_path / "page.html").read_text()

    number, *centre = re.search(
        r"worst element is (\d+) of Plate at \((.*), (.*?)\):", run("adapt job.inp new.inp --size 0.1").out
    ).groups()
    corners = Reading((tmp_path / "new.inp").read_text()).corners_of(number)
    np.testing.assert_allclose(corners.mean(axis=0), list(map(float, centre)), atol=1e-3)
    assert "the worst cell is" in run("adapt job.inp new.vtu --size 0.1").out


def test_faults_name_the_elements_of_the_deck(run, tmp_path):
    grid = Grid(2)
    (tmp_path / "twice.inp").write_text(
        f"{grid.text()}*ELEMENT, TYPE=CPS3\n7, {str(grid.nodes[grid.cells[0]].tolist())[1:-1]}\n"
    )
    for command in ("smooth twice.inp out.inp", "quality twice.inp"):
        assert re.search(r"element 1\d\d and two or more others", run(command).error)
    grid.points[grid.cells[10]] = [[0.3, 0.3], [0.4, 0.4], [0.5, 0.5]]
    held = "".join(f"{node}, 1\n" for node in grid.nodes[grid.cells[10]])
    (tmp_path / "flat.inp").write_text(f"{grid.text()}*BOUNDARY\n{held}")
    for verb in ("smooth", "improve"):
        assert "element 120 at" in run(verb, "flat.inp out.inp").error


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("*NODE\n7, nan, 0.", "node 7 has a coordinate that is not finite"),
        ("*NODE\n7, 1e35, 0.", "node 7 is at"),
        ("*ELEMENT, TYPE=CPS6\n7, 100, 103, 103, 1, 2, 3", "element 7 has the nodes [100, 103, 103]"),
        ("*ELEMENT, TYPE=CPS6\n7, 100, 112, 1, 2, 3, 4", "the facet with the nodes [100, 112]"),
        ("*ELEMENT, TYPE=CPS6\n7, 127, 1, 2, 3, 4, 5", "node 127 is the middle of an edge and also"),
        ("*ELEMENT, TYPE=CPS6\n7, 100, 103, 1, 5, 3, 4", "node 5 at ("),
    ],
)
def test_faults_name_the_nodes_of_the_deck(run, tmp_path, more, message):
    nodes = "*NODE\n1, -1., 0.\n2, -1., 1.\n3, -0.5, 0.25\n4, -0.5, 0.\n5, 0., 0.25\n"
    (tmp_path / "job.inp").write_text(f"{Grid(2, 2, 2).text()}{nodes}{more}\n")
    assert message in run("improve job.inp out.inp").error


def test_the_stress_of_calculix_gives_regular_cells_in_any_format(run, tmp_path):
    write_job(tmp_path)
    job = planish.read("job.inp", solution="job.frd")
    planish.write("job.msh", planish.Mesh(job.points, job.cells))
    ids, points = 1 + np.arange(len(job.points)), np.pad(job.points, [(0, 0), (0, 3 - job.points.shape[1])])
    (tmp_path / "job.frd").write_bytes(results(ids, points, {"STRESS": job.point_data["STRESS"]}))
    assert run("adapt job.msh next.msh --solution job.frd --field STRESS --cells 900").status == 0
    assert planish.quality(planish.read("next.msh")).mean > 0.9


def test_a_file_of_fields_need_not_keep_the_deck(run, tmp_path):
    write_job(tmp_path)
    ended = run("smooth job.inp next.inp --solution job.frd --write-solution next.vtu")
    assert (ended.status, ended.err) == (0, []) and "STRESS" in planish.read("next.vtu").point_data


@pytest.mark.parametrize("name", ["next.sol", "next.vtu"])
def test_files_of_fields_list_the_nodes_part_by_part_as_the_deck_does(run, tmp_path, name):
    parts = (f"*PART, NAME=P{k}\n{Grid(2, shift=2.0 * k).text()}*END PART\n" for k in range(2))
    (tmp_path / "job.inp").write_text("".join(parts))
    job = planish.read("job.inp")
    planish.io.write_solution("size.sol", {"size": 0.1 + 0.05 * job.points[:, 0]}, job)
    words = f"--solution size.sol --metric sol0 --write-solution {name} --write-metric metric.sol"
    assert run("adapt job.inp next.inp", words).status == 0
    mesh = planish.read("next.inp", solution=name)
    np.testing.assert_allclose(sizes := mesh.point_data["sol0"], 0.1 + 0.05 * mesh.points[:, 0], rtol=0.01)
    (metric,) = planish.io.read_solution("metric.sol", mesh).values()
    np.testing.assert_allclose(metric[:, 0, 0] ** -0.5, sizes, rtol=0.02)
