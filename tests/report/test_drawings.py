import base64
import io
import re

import numpy as np
import pytest
from round_shapes import ball, regular_polygon, skin_of
from shapes import box, with_halves

from planish import Mesh, quality
from planish.domain.options import Options
from planish.report import camera, drawings, page
from planish.report.features import features_of
from planish.report.raster import SAMPLES


def inks_at(svg, view, points):
    """The numbers of the colours within two samples of each point."""
    image = pytest.importorskip("matplotlib.image")
    pixels = image.imread(io.BytesIO(base64.b64decode(re.search('base64,([^"]*)', svg)[1])))[..., :3] * 255
    for column, row in (SAMPLES * np.array([view.project(point) for point in points])).astype(int):
        near = pixels[row - 2 : row + 3, column - 2 : column + 3].reshape(-1, 1, 3)
        yield set(np.abs(near - drawings.COLOURS).sum(axis=2).argmin(axis=1).tolist())


@pytest.mark.parametrize("mesh", [box(3, 3), skin_of(box(3, 3))], ids=["volume", "surface"])
def test_a_cube_shows_its_edges_and_corners_and_the_hidden_ones_pale(mesh, device):
    measured = quality(mesh, device=device)
    features, view = features_of(measured, Options()), camera.overview(measured, False, (3, 2, 1.5))
    assert (len(features.ridges), len(features.corners)) == (36, 8)
    svg = drawings.ridges_and_corners(features, view, measured)
    near, far, front, back, face = inks_at(
        svg, view, [(1, 1, 1), (0, 0, 0), (1, 1, 0.5), (0, 0, 0.25), (1, 0.8, 0.1)]
    )
    assert near == {drawings.CORNER} and far == {drawings.HIDDEN_CORNER} and max(face) < drawings.SHADES
    assert max(front) == drawings.RIDGE and max(back) == drawings.HIDDEN_RIDGE


def test_the_page_shows_what_the_options_find():
    measured = quality(regular_polygon(12))
    for options, count in (None, 0), (Options(feature_angle=20), 12):
        assert f"corners: {count}<" in page.page("", {"": measured}, {}, options=options).decode()
    assert len(features_of(quality(with_halves(box(4, 2))), Options()).corners) == 6


def test_the_worst_cells_stand_alone_in_the_silhouette_of_a_smooth_body():
    measured = quality(ball(4, 3))
    features, view, worst = (
        features_of(measured, Options()),
        camera.overview(measured, False),
        measured.worst(3),
    )
    assert not len(features.ridges)
    svg = drawings.cells_in_outline(measured, features, view, worst, 1)
    on_rim = features.points[features.silhouette(view)].mean(axis=1)
    assert np.abs(on_rim @ view.axes[2]).max() < 0.3 and np.ptp(on_rim @ view.axes[:2].T, axis=0).min() > 1.9
    *rim, inside = inks_at(svg, view, [*on_rim, (0, 0, 0)])
    assert all(drawings.OUTLINE in inks for inks in rim) and inside == {drawings.PAPER}
    drawn = np.array(re.findall(r"([\d.]+),([\d.]+)", svg.split("/>", 1)[1]), float)
    corners = np.array(
        [view.project(point) for point in np.vstack(measured.corners([bad.cell for bad in worst]))]
    )
    assert len(drawn) == 3 * 4 * 3 and np.abs(drawn[:, None] - corners).sum(axis=2).min(axis=0).max() < 0.11


def test_lines_far_longer_than_the_picture_are_clipped():
    measured = quality(box(1, 2))
    view = camera.overview(measured).zoomed((0.5, 0), 1e-9)
    svg = drawings.ridges_and_corners(features_of(measured, Options()), view, None)
    on, off = inks_at(svg, view, [(0.5 + 1e-9, 0), (0.5, 5e-10)])
    assert drawings.RIDGE in on and off == {drawings.PAPER}


def test_the_rest_of_the_page_stays_if_there_can_be_no_drawings(monkeypatch):
    square = box(2, 2)
    unmatched = quality(Mesh(square.points, square.cells, facets=[[0, 99]]))
    assert b"None could be found" in page.page("", {"": unmatched}, {})
    monkeypatch.setattr(page, "MOST_BYTES", 0)
    assert page.page("", {"": quality(square)}, {}).count(b"<image") == 2
