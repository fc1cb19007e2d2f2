import dataclasses
from pathlib import Path

import numpy as np
import pytest

import planish
from planish.mesh.mesh import Group


def test_json_holds_the_summary(run, plate, device):
    record, measured = run("quality plate.vtu --json --device", device).json, planish.quality(plate)
    assert (record["min"], record["mean"]) == pytest.approx((measured.min, measured.mean))
    assert record["measures"]["skewness"]["max"] == pytest.approx(measured.skewness.max())
    assert {m["tag"]: m["size"] for m in record["materials"]} == pytest.approx(measured.material_sizes)
    assert record["worst"][0]["cell"] == measured.values.argmin()


def test_min_fails_only_below_the_bar(run, plate):
    values = np.sort(planish.quality(plate).values)
    assert run(f"quality plate.vtu --min {values[0] * 0.999}").status == 0
    status, out, (error,) = run(f"quality plate.vtu --min {values[2] * 1.0001}")
    assert status == 1 and "non-orthogonality" in out
    assert "3 cells are below" in error


def test_the_measures_become_cell_fields(run, plate):
    assert run("quality plate.vtu out.vtu --report page.html").status == 0
    fields = planish.read("out.vtu").cell_data
    for name, values in planish.quality(plate).cell_data().items():
        np.testing.assert_allclose(fields[f"quality:{name}"], values)
    assert Path("page.html").read_text().count("<image") == 3


def test_a_flat_cell_gives_strict_json_and_finite_fields(run):
    planish.write("flat.vtu", planish.Mesh([[0, 0], [1, 0], [2, 0], [1, 1]], [[0, 1, 2], [0, 2, 3]]))
    record = run("quality flat.vtu out.vtu --json").json
    assert (record["inverted"], record["measures"]["size_jump"]["max"]) == (1, None)
    assert all(np.isfinite(values).all() for values in planish.read("out.vtu").cell_data.values())


@pytest.mark.parametrize("command", ["quality", "info"])
def test_names_reach_the_terminal_as_text(run, plate, command):
    planish.write("named.msh", dataclasses.replace(plate, groups=(Group("[red]steel\u202e", 2, 1),)))
    assert r"[red]steel\u202e" in run(command, "named.msh").out


def test_info_lists_what_the_options_can_name(run, plate):
    record = run("info plate.vtu --json").json
    assert record["tags"]["facets"] == {"3": 64, "4": 64}
    assert (record["cells"], record["fields"]["vertex"]) == (len(plate.cells), {"front": []})


def test_info_describes_the_machine(run):
    record = run("info --json").json
    assert record["versions"]["planish"] == planish.__version__
    assert bool(record["gpus"]) == planish.memory.cuda_available() != bool(record["no_gpu"])
    assert record["cache"]["folder"] in run("info").out


@pytest.mark.parametrize("command", ["quality", "info"])
def test_open_edges_and_crossings_are_counted(run, command):
    points = [[0, 0, 0], [2, 0, 0], [0, 2, 0], [0.5, 0.5, -1], [0.5, 0.5, 1], [3, 3, 0]]
    planish.write("two.vtu", planish.Mesh(points, [[0, 1, 2], [3, 4, 5]]))
    record = run(command, "two.vtu --json").json
    assert (record["open_edges"], record["non_manifold_edges"], record["crossings"]) == (6, 0, 2)
    assert "crossing facets 2" in " ".join(run(command, "two.vtu").out.replace(":", "").split())


def test_info_describes_a_mesh_that_cannot_be_measured(run):
    points = [[0, 0], [1, 0], [0, 1], [0, -1], [1, 1]]
    planish.write("bad.vtu", planish.Mesh(points, [[0, 1, 2], [1, 0, 3], [0, 1, 4]]))
    record = run("info bad.vtu --json").json
    assert (record["cells"], record["crossings"]) == (3, None) and "share the facet" in record["invalid"]
