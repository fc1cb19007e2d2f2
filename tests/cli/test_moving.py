from dataclasses import replace

import numpy as np
import pytest
from channels import body_of, channel

import planish
from planish.io import read_solution, write_solution


@pytest.fixture
def mesh(run):
    """In in.vtu, with the displacement of its body as a field and in a file."""
    mesh = channel(2, layer=False)
    vectors = np.isin(np.arange(len(mesh.points)), body_of(mesh))[:, None] * np.array([1.0, 0.2])
    planish.write("in.vtu", mesh := replace(mesh, point_data={"u": vectors}))
    write_solution("u.sol", {"u": vectors}, mesh)
    return mesh


@pytest.mark.parametrize("words", ["1,0.2 --moving 3", "u", "u.sol --moving facets:3"])
def test_a_displacement_is_a_vector_a_field_or_a_file(run, mesh, device, words):
    record = run(
        f"move in.vtu out.vtu --write-metric m.sol --json --device {device} --displacement {words}"
    ).json
    out = planish.read("out.vtu")
    assert out.points[out.facets, :2] == pytest.approx(mesh.points[mesh.facets] + [1, 0.2])
    assert (
        record["reconnections"]
        and record["after"]["cells"] == len(out.cells)
        and record["after"]["min"] > 0.3
    )
    assert len(read_solution("m.sol").popitem()[1]) == len(out.points)


def test_it_says_how_it_went_and_fields_can_ride(run, mesh):
    ended = run("move in.vtu out.vtu --displacement -0.01,0 --moving 3 --fields ride --report page.html")
    assert ended.status == 0 and "1 step, the same cells" in ended.out
    assert np.array_equal(planish.read("out.vtu").point_data["u"][:, :2], mesh.point_data["u"])


def test_refusals_name_their_cause(run, mesh):
    write_solution("two.sol", {"a": mesh.points, "b": mesh.points}, mesh)
    for words, cause in [
        ("v", "no vertex field 'v'"),
        ("two.sol", "2 fields"),
        ("0,3 --moving 3", "stops at"),
    ]:
        assert cause in run(f"move in.vtu out.vtu --displacement {words}").error
