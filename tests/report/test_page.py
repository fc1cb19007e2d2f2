import base64
import dataclasses
import io
from html.parser import HTMLParser

import numpy as np
import pytest
from samples import tiny_mesh

from planish import Mesh
from planish.mesh.mesh import Group
from planish.report import camera, graphics
from planish.report.page import page
from planish.report.quality import quality


class Parsed(HTMLParser):
    def __init__(self, content):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(content.decode())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_holds_its_pictures_and_figures(mesh, device):
    image = pytest.importorskip("matplotlib.image")
    measured = quality(mesh, 0.3, device=device)
    parsed = Parsed(page("title", {"before": measured, "after": measured}, {"smooth": 1.25}, ["a note"]))
    for text in (
        f"{measured.min:.3g}",
        f"{measured.unit:.1%}",
        str(measured.worst(1)[0].cell),
        "1.250",
        "a note",
    ):
        assert text in parsed.texts
    assert len(parsed.links) == (6 if camera.is_plane(measured) else 8)
    for link in parsed.links[:4]:
        pixels = image.imread(io.BytesIO(base64.b64decode(link.removeprefix("data:image/png;base64,"))))
        assert pixels[..., 3].mean() > 0.1 and len(np.unique(pixels[..., 0])) > 5


def test_users_text_stays_text():
    name, mesh = "<script>alert(1)</script> & \udcff\x1b", tiny_mesh("plane")
    mesh = dataclasses.replace(mesh, tags=np.arange(len(mesh.cells)) % 2, groups=(Group(name, 2, 1),))
    parsed = Parsed(page(name, {"": quality(mesh)}, {name: 0.0}, [name]))
    assert "script" not in parsed.tags
    assert sum(r"<script>alert(1)</script> & \udcff\x1b" in text for text in parsed.texts) == 5


def test_the_bars_count_every_cell_and_edge(mesh):
    measured = quality(mesh, 0.1)
    for charts, total in (
        (graphics.quality_charts, len(mesh.cells)),
        (graphics.length_charts, len(measured.edge_length)),
    ):
        (chart,) = charts([measured])
        assert sum(int(part.split("<")[0].replace(",", "")) for part in chart.split("<title>")[1:]) == total


@pytest.mark.parametrize(
    "points", [[[0, 0], [1, 0], [2, 0]], [[0, 0], [0, 0], [1, 1]], np.eye(4, 3) * (1, 1, 0)]
)
def test_a_mesh_of_one_flat_cell_has_a_page(points):
    measured = quality(Mesh(points, [list(range(len(points)))]))
    assert Parsed(page("flat", {"": measured}, {})).texts.count("flat or inverted") == 2


def test_six_pictures_of_pure_noise_stay_within_five_megabytes():
    noise = np.random.default_rng(0).integers(0, 256, (camera.HEIGHT, camera.WIDTH), np.uint8)
    assert 6 * len(base64.b64encode(graphics._png(noise, np.zeros((256, 3), np.uint8)))) < 4.6e6
