import numpy as np
import pytest
from real_files import NAMES

import planish


def sizes_by_tag(record):
    return {material["tag"]: material["size"] for material in record["materials"]}


@pytest.mark.parametrize(
    "name, options",
    [
        ("onera_m6.meshb", ""),
        ("tinyboxt.mesh", ""),
        ("multimat2d.mesh", ""),
        ("elbow_negative.mesh", ""),
        ("oriented_squares_41.msh", ""),
        ("smooth_2d.vtu", "--metric Metric"),
    ],
)
def test_smoothing_keeps_tags_and_the_size_of_each_material(run, real_meshes, name, options, device):
    source, plain = real_meshes / name, options or "--metric isotropic"
    record = run("smooth", source, name, plain, "--feature-angle 0 --json --device", device).json
    assert record["after"]["min"] >= record["before"]["min"] > 0
    assert record["after"]["mean"] > record["before"]["mean"]
    before, after = planish.read(source), planish.read(name)
    for part in ("cells", "tags", "facets", "facet_tags", "edges", "edge_tags", "corners", "groups"):
        np.testing.assert_equal(getattr(after, part), getattr(before, part))
    old, new = (run("quality", path, options, "--json").json for path in (source, name))
    assert sizes_by_tag(new) == pytest.approx(sizes_by_tag(old), rel=1e-11)
    assert new["mean"] == pytest.approx(record["after"]["mean"])


@pytest.mark.parametrize("name", NAMES)
def test_every_mesh_can_be_described_and_measured(run, real_meshes, name):
    record = run("quality", real_meshes / name, "--json").json
    assert record["cells"] == run("info", real_meshes / name, "--json").json["cells"]
    assert record["inverted"] == 0 < record["min"] <= record["mean"] <= 1


def test_adapting_to_a_metric_file(run, real_meshes, device):
    source = real_meshes / "cube_linear.meshb"
    after = run(
        "adapt", source, "out.meshb --json --device", device, "--metric", source.with_suffix(".solb")
    ).json["after"]
    measured = run("quality out.meshb --metric out.solb --json").json
    assert (measured["min"], measured["unit"]) == pytest.approx((after["min"], after["unit"]))
    assert after["unit"] > 0.9


@pytest.mark.parametrize("name, field", [("naca_multisols.mesh", "sol0"), ("coarse_slab.vtu", "Vm")])
def test_adapting_to_a_flow_field_carries_all_fields(run, real_meshes, name, field, device):
    record = run(
        "adapt", real_meshes / name, name, "--cells 10000 --json --field", field, "--device", device
    ).json
    assert record["after"]["cells"] == pytest.approx(10000, rel=0.1)
    assert list(planish.read(name).point_data) == list(planish.read(real_meshes / name).point_data)
