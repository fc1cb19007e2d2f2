import numpy as np
import pytest
from shapes import box, with_sides

import planish


@pytest.fixture
def square(tmp_path):
    planish.write(tmp_path / "in.mesh", with_sides(box(4, 2)))


@pytest.mark.parametrize("rest", ["", "--size 0.1"])
def test_a_layer_alone_and_over_a_size(run, square, rest):
    assert run(f"adapt in.mesh out.mesh --first-layer 3=1e-4 --layer-growth 1.3 {rest}").status == 0
    mesh = planish.read("out.mesh")
    heights = np.sort(mesh.points[mesh.cells, 1], axis=1)
    assert np.median(heights[heights[:, 1] == 0, 2]) == pytest.approx(1e-4, rel=0.2)


@pytest.mark.parametrize(
    "options, message",
    [("--first-layer 1e-4", "name the wall"), ("--size 1 --layer-growth 1.3", "needs --first-layer")],
)
def test_a_layer_needs_its_wall(run, square, options, message):
    ended = run(f"adapt in.mesh out.mesh {options}")
    assert ended.status == 2 and message in " ".join(ended.err)


def test_with_a_field_the_count_includes_the_layer_and_the_next_round_keeps_it(run, square):
    mesh = planish.read("in.mesh")
    mesh.point_data["u"] = (mesh.points**2).sum(axis=1)
    planish.write("0.vtu", mesh)
    assert run("adapt 0.vtu 1.vtu --field u --cells 3000 --first-layer 3=1e-4").status == 0
    assert run("adapt 1.vtu 2.vtu --field u --cells 3000 --layer-growth 1.3").status == 0
    for mesh in map(planish.read, ("1.vtu", "2.vtu")):
        heights = np.sort(mesh.points[mesh.cells, 1], axis=1)
        assert np.median(heights[heights[:, 1] == 0, 2]) == pytest.approx(1e-4, rel=0.2)
        assert len(mesh.cells) == pytest.approx(3000, rel=0.15)
