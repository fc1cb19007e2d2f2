import dataclasses
import os
from pathlib import Path

import numpy as np
import pytest
from round_shapes import regular_polygon

import planish
from planish import memory
from planish.io import read_solution, write_solution


def sizes_at(points):
    return 0.1 + 0.04 * points[:, 0]


@pytest.mark.parametrize("words", ["smooth", "improve", "adapt --size 0.1"])
def test_the_figures_are_those_of_the_files(run, plate, words, device):
    record = run(words, "plate.vtu out.msh --json --device", device).json
    for when, name in ("before", "plate.vtu"), ("after", "out.msh"):
        measured = planish.quality(planish.read(name), 0.1 if "size" in words else None)
        expected = {"min": measured.min, "mean": measured.mean, "unit": measured.unit, "inverted": 0}
        expected |= {"cells": len(measured.mesh.cells), "vertices": len(measured.mesh.points)}
        assert record[when] == pytest.approx(expected)
    assert record["after"]["min"] > 5 * record["before"]["min"]
    assert record["device"].startswith(device)
    assert {"read", "write", "measure"} < set(record["seconds"])


@pytest.mark.parametrize("words", ["smooth", "improve", "adapt --size 0.1"])
def test_a_pipe_gets_the_result_and_no_progress(run, plate, words):
    status, out, err = run(words, "plate.vtu out.vtu --threads 1 --report out.html")
    assert (status, err) == (0, [])
    assert [line.split()[0] for line in out.splitlines()[1:3]] == ["before", "after"]
    assert "cpu (1 thread)" in out
    assert Path("out.html").read_text().count("<image") == 6


@pytest.mark.parametrize(
    "words, keywords",
    [
        ("smooth", {}),
        (
            "smooth --method linf --sweeps 0 --boundary fixed",
            {"method": "linf", "sweeps": 0, "boundary": "fixed"},
        ),
        ("smooth --frozen 1 --frozen facets:4", {"frozen": ["1", "facets:4"]}),
        ("improve --threshold 0.3 --feature-angle 0", {"threshold": 0.3, "feature_angle": 0}),
        ("adapt --size 0.2 --tolerance 0.01", {"size": 0.2, "tolerance": 0.01}),
        (
            "adapt --size 0.2 --size 3=0.05 --gradation 1.5",
            {"size": {None: 0.2, "3": 0.05}, "gradation": 1.5},
        ),
    ],
)
def test_only_the_options_that_were_given_reach_the_verb(run, plate, monkeypatch, words, keywords):
    name, calls = words.split()[0], []
    verb = getattr(planish, name)

    def spy(*arguments, progress, **options):
        calls.append(options)
        return verb(*arguments, **options)

    monkeypatch.setitem(vars(planish), name, spy)
    assert run(words, "plate.vtu out.vtu").status == 0
    assert calls == [{**keywords, "device": "auto"}]


@pytest.mark.parametrize("verb", ["smooth", "improve", "adapt"])
def test_a_metric_file_comes_out_beside_a_medit_mesh(run, plate, verb):
    planish.write("bare.mesh", dataclasses.replace(plate, point_data={}))
    write_solution("h.solb", {"h": sizes_at(plate.points)}, plate)
    record = run(verb, "bare.mesh out.mesh --metric h.solb --tolerance 0.005 --json").json
    (sizes,) = read_solution("out.sol").values()
    np.testing.assert_allclose(sizes, sizes_at(planish.read("out.mesh").points), rtol=0.02)
    assert record["warnings"] == []
    again = run(verb, "out.mesh again.mesh --metric out.sol --json").json
    assert list(read_solution("again.sol")) == ["sol0"]
    assert again["before"] == pytest.approx(record["after"])


def test_a_metric_file_replaces_no_field(run, plate):
    planish.write("in.vtu", dataclasses.replace(plate, point_data={"metric": plate.points[:, 0]}))
    write_solution("h.sol", {"h": sizes_at(plate.points)}, plate)
    assert run("smooth in.vtu out.vtu --metric h.sol --boundary fixed").status == 0
    out = planish.read("out.vtu")
    np.testing.assert_allclose(out.point_data["metric"], out.points[:, 0], atol=1e-12)
    assert "metric1" in out.point_data


def test_adapting_to_a_field_meets_the_count_and_writes_the_metric(run, plate, device):
    words = "adapt plate.vtu out.vtu --field front --cells 3000 --write-metric m.sol --json --device"
    after = run(words, device).json["after"]
    assert after["cells"] == pytest.approx(3000, rel=0.1)
    assert "front" in planish.read("out.vtu").point_data
    measured = run("quality out.vtu --metric m.sol --json").json
    assert (measured["min"], measured["unit"]) == pytest.approx((after["min"], after["unit"]))


def test_a_limit_on_the_size_needs_no_size(run, plate):
    record = run("adapt plate.vtu out.vtu --max-size 0.05 --json").json
    assert record["after"]["cells"] == len(planish.adapt(planish.read("plate.vtu"), max_size=0.05).cells)


def test_a_tangle_is_counted_before_and_gone_after(run, plate):
    plate.points[400] = plate.points[403]
    planish.write("tangled.vtu", plate)
    record = run("smooth tangled.vtu out.vtu --json").json
    assert record["before"]["inverted"] > 0 > record["before"]["min"]
    assert record["after"]["min"] > 0 == planish.quality(planish.read("out.vtu")).inverted


def test_what_a_format_loses_is_a_warning(run, plate):
    ended = run("smooth plate.vtu out.su2 --json")
    assert "'front'" in ended.json["warnings"][0]
    assert ended.err == [f"planish: warning: {warning}" for warning in ended.json["warnings"]]


@pytest.mark.parametrize(
    "words, cause",
    [
        ("smooth missing.vtu out.vtu", "cannot read missing.vtu"),
        ("smooth missing.vtu nowhere/out.vtu", "cannot write nowhere/out.vtu"),
        ("smooth plate.vtu out.xyz1", "unknown extension"),
        ("smooth plate.vtu out.vtu --report plate.vtu", "must end in .html"),
        ("smooth plate.vtu out.vtu --report nowhere/page.html", "does not exist"),
        ("smooth plate.vtu out.vtu --metric mach", "no vertex field 'mach'; the mesh has 'front'"),
        ("smooth plate.vtu out.vtu --metric front", "is not positive"),
        ("smooth plate.vtu out.vtu --metric missing.sol", "cannot read missing.sol"),
        ("smooth plate.vtu out.vtu --metric two.sol", "holds 2 fields"),
        ("smooth plate.vtu out.vtu --metric short.sol", "values for 3 vertices"),
        ("smooth plate.vtu out.vtu --frozen wing", "no group 'wing'"),
        ("adapt plate.vtu out.vtu --field mach --cells 100", "'front'"),
        ("adapt plate.vtu out.vtu --size 0.001 --max-cells 1000", "1,000"),
        ("adapt plate.vtu out.vtu --size 0.1 --write-metric m.txt", "must end in .sol"),
        ("adapt plate.vtu out.mesh --size 0.1 --write-metric out.sol", "the name for the fields"),
        ("adapt plate.vtu out.vtu --metric h.sol --write-metric ./h.sol", "overwrite the input"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_no_file(run, plate, words, cause):
    sizes = sizes_at(plate.points)
    for name, fields in {
        "h": {"a": sizes},
        "two": {"a": sizes, "b": sizes},
        "short": {"a": sizes[:3]},
    }.items():
        write_solution(f"{name}.sol", fields)
    files = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in run(words).error
    assert {path: path.read_bytes() for path in Path().iterdir()} == files


@pytest.mark.parametrize(
    "failure, cause",
    [
        (KeyboardInterrupt(), "interrupted"),
        (MemoryError(), "not enough memory"),
        (OSError(28, "No space left on device", "somewhere"), "somewhere: No space left"),
        (memory.CudaError(700, "CUDA_ERROR_ILLEGAL_ADDRESS", "bad access", "cuLaunchKernel"), "bad access"),
    ],
)
def test_a_failure_during_the_work_is_one_line(run, plate, monkeypatch, failure, cause):
    def fail(*arguments, **options):
        raise failure

    monkeypatch.setitem(vars(planish), "smooth", fail)
    assert cause in run("smooth plate.vtu out.vtu").error
    assert os.listdir() == ["plate.vtu"]


@pytest.mark.skipif(memory.cuda_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_refused_before_reading(run):
    assert "--device cpu" in run("smooth missing.vtu out.vtu --device cuda").error


@pytest.mark.parametrize(
    "words",
    [
        "smooth in.vtu",
        "smooth in.vtu out.vtu --method magic",
        "smooth in.vtu out.vtu --threads 0",
        "smooth in.vtu out.vtu --device abacus",
        "adapt in.vtu out.vtu --size fine",
        "adapt in.vtu out.vtu --size wing=-1",
        "adapt in.vtu out.vtu --size 1 --size 2",
        "adapt in.vtu out.vtu --size 1 --min-size nan",
        "adapt in.vtu out.vtu",
        "adapt in.vtu out.vtu --size 1 --cells 100",
        "adapt in.vtu out.vtu --field mach --metric h.sol",
        "quality in.vtu --min nan",
    ],
)
def test_wrong_usage_exits_with_2(run, words):
    status, out, err = run(words)
    assert (status, out) == (2, "")
    assert err[-1].startswith("Error: ")


def test_the_geometry_options_are_passed_on_and_the_changes_printed(run):
    planish.write("coarse.mesh", regular_polygon(5))
    planish.write("circle.mesh", regular_polygon(360))
    words = "adapt coarse.mesh out.mesh --size 1 --geometry circle.mesh --max-deviation 1e-3"
    record = run(words, "--json").json
    assert record["deviation"] == pytest.approx(1 - np.cos(np.pi / 5), rel=0.01)
    assert list(record["size_change"].values()) == pytest.approx([0.321], abs=2e-3)
    assert "the boundary moved by up to 0.19" in run(words).out
    assert "the boundary kept its shape, and no area changed" in run("smooth coarse.mesh out.mesh").out
