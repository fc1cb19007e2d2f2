import dataclasses
import sys

import numpy as np
import pytest
from samples import tiny_mesh

import planish

matplotlib = pytest.importorskip("matplotlib")
matplotlib.use("agg")


@pytest.fixture(autouse=True)
def no_figures_left():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def test_the_picture_can_be_saved(mesh, tmp_path, device):
    ax = planish.plot(mesh, device=device)
    ax.figure.savefig(tmp_path / "mesh.png", dpi=30)
    assert 0.2 < ax.images[0].get_array()[..., 3].mean() < 1
    assert ax.figure.axes[1].get_ylabel() == "mean ratio"


def test_a_plane_keeps_its_coordinates():
    ax = planish.plot(tiny_mesh("plane"), centre=(0.25, 0.5), radius=0.125, colorbar=False)
    assert ax.get_ylim() == pytest.approx((0.375, 0.625))
    assert np.mean(ax.get_xlim()) == pytest.approx(0.25)


def test_colour_follows_a_measure_a_field_or_an_array():
    mesh = tiny_mesh("plane")
    mesh = dataclasses.replace(mesh, point_data={"$x^": mesh.points[:, 0]})
    centres = mesh.points[mesh.cells, 0].mean(axis=1)
    for color, values in ("$x^", centres), (centres, centres), ("skewness", planish.quality(mesh).skewness):
        figure = planish.plot(mesh, color=color).figure
        figure.draw_without_rendering()
        assert figure.axes[1].get_ylim() == pytest.approx((values.min(), values.max()))


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"color": "mach"}, "no measure or field 'mach'"),
        ({"color": [1, 2]}, "a number for each cell"),
        ({"cut": "w"}, "cut must be"),
        ({"view": (0, 0, 0)}, "view must be"),
        ({"centre": (0, 0, 0)}, "positive radius"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(planish.PlanishError, match=cause):
        planish.plot(tiny_mesh("volume"), **options)


def test_without_matplotlib_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(planish.PlanishError, match=r"planish\[plot\]"):
        planish.plot(tiny_mesh("plane"))
