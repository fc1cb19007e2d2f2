from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from format_samples import saved
from solid_shapes import assert_conforms, boxes
from su2_samples import flow, pressure, restart_text

import planish

GIVEN = "--solution restart.csv --solution flow.vtu"


@pytest.fixture
def quads(tmp_path):
    mesh = boxes((12, 12))
    saved(tmp_path, mesh, "mesh.su2")
    fields = flow(mesh.points)
    (tmp_path / "restart.csv").write_text(restart_text(mesh.points, fields))
    results = {"Mach": np.tanh(9 * (mesh.points @ [-0.4, 1] - 0.3)), "Density": np.zeros(169)}
    bare = [block._replace(tags=None, data={}) for block in mesh.blocks]
    saved(tmp_path, planish.Mesh(mesh.points, mesh.cells, blocks=bare, point_data=results), "flow.vtu")
    return mesh


def test_one_line_is_a_whole_round(run, quads, device):
    words = f"adapt mesh.su2 next.su2 {GIVEN} --field Mach --cells 900 --to-simplices"
    status, out, err = run(words, "--write-solution next.csv --device", device)
    assert (status, err) == (0, []) and "wrote next.su2, next.csv" in out
    mesh = planish.read("next.su2", solution="next.csv")
    assert_conforms(mesh)
    assert list(mesh.names) == list(quads.names) and list(mesh.point_data) == list(flow(mesh.points))
    assert mesh.point_data["Density"].min() >= 0.01 and pressure(mesh.point_data).min() > 0.0099
    np.testing.assert_allclose(mesh.point_data["Nu_Tilde"], mesh.points[:, 0] / 7, atol=1e-12)


@pytest.mark.parametrize(
    "words, before, after",
    [
        ("smooth", "plain shape", "plain shape"),
        ("smooth --metric isotropic", "plain shape", "plain shape"),
        ("smooth --metric Energy", "the metric Energy", "the metric Energy"),
        ("adapt --size 0.2", "the size 0.2", "the metric that adapt worked to"),
        ("adapt --field Mach --cells 200", "the metric from Mach", "the metric that adapt worked to"),
    ],
)
def test_the_table_says_what_it_measures_in(run, quads, words, before, after):
    words += f" mesh.su2 out.vtu {GIVEN} --to-simplices"
    for line, title in zip(run(words).out.splitlines(), ("measured in", before, after), strict=False):
        assert line.endswith(f"   {title}")
    assert run(words, "--json").json["measured_in"] == {"before": before, "after": after}


def test_quality_and_info_take_solutions_and_other_cells(run, quads):
    record = run(f"info mesh.su2 {GIVEN} --json").json
    assert {"Mach", "Energy"} < set(record["fields"]["vertex"]) and record["other_elements"] == {"quad": 144}
    assert "in the metric Energy" in run(f"quality mesh.su2 {GIVEN} --metric Energy --to-simplices").out
    assert (
        "288 triangles and 169 vertices, measured as plain shape"
        in run("quality mesh.su2 --to-simplices").out
    )


def test_boundaries_are_paired_before_they_are_cut(run, tmp_path):
    saved(tmp_path, boxes((3, 3, 3), seed=1), "in.su2")
    assert run("smooth in.su2 out.su2 --to-simplices --periodic inlet=outlet").status == 0
    mesh = planish.read("out.su2")
    sides = (mesh.points[mesh.facets[mesh.facet_tags == tag], 1:].mean(axis=1).round(9) for tag in (1, 2))
    assert len({frozenset(map(tuple, side.tolist())) for side in sides}) == 1


@pytest.mark.parametrize(
    "words, cause",
    [
        ("smooth mesh.su2 out.su2", "no triangles, but 144 quad; cut those with --to-simplices"),
        ("quality mesh.su2", "--to-simplices"),
        ("adapt flow.vtu out.su2 --size 0.1 --to-simplices", "no markers"),
        ("smooth mesh.su2 out.su2 --to-simplices --write-solution s.csv", "no vertex fields"),
        (f"smooth mesh.su2 out.su2 {GIVEN} --write-solution s.txt", "a solution's name"),
        ("smooth flow.vtu out.vtu --write-solution flow.vtu", "overwrite the input"),
        ("adapt flow.vtu out.vtu --size 1 --write-solution s.sol --write-metric s.sol", "both name"),
        ("adapt mesh.su2 out.vtu --size 1 --solution u.sol --write-metric u.sol", "overwrite the input"),
        ("smooth mesh.su2 out.su2 --solution moved.vtu", "not where the mesh has them"),
    ],
)
def test_a_refusal_comes_before_the_work(run, quads, tmp_path, words, cause):
    saved(tmp_path, replace(quads, points=quads.points * 1.001), "moved.vtu")
    planish.io.write_solution("u.sol", quads.point_data, quads)
    files = set(Path().iterdir())
    assert cause in run(words).error
    assert set(Path().iterdir()) == files
