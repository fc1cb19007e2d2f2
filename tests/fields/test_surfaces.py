"""Triangles in space, at the level of the kernels."""

import numpy as np
import pytest
from field_samples import box, cell_sizes, centres

from planish.compute import choose_device
from planish.compute.rows import arange
from planish.fields import moved_fields
from planish.fields.cellwise import centres_of, read_cell_fields
from planish.fields.source import Source
from planish.mesh.loading import Loaded
from planish.mesh.location import Background
from planish.metric.gradation import grade
from planish.metric.packing import pack, unpack
from planish.metric.prediction import MEAN_CELL, predicted_cells

TILT = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]


def tilted(points):
    return points @ TILT[:2]


def rolled(points):
    """Three quarters of a cylinder, whose sides face each other."""
    angle = 1.5 * np.pi * points[:, 0]
    return np.c_[np.cos(angle), np.sin(angle), 5 * points[:, 1]]


def lifted(mesh, lift, device):
    loaded = Loaded(choose_device(device), mesh)
    return loaded, Background(loaded.device.borrow(lift(mesh.points)), loaded.work.stars)


@pytest.mark.parametrize(("lift", "tolerance"), [(tilted, 1e-12), (rolled, 3e-3)])
@pytest.mark.parametrize("divisions", [24, 1])
def test_fields_are_carried(lift, tolerance, divisions, device):
    old, shaken = box(2, 24), box(2, 24, seed=1)
    new = shaken if divisions == 24 else box(2, 1 if lift is tilted else 12)
    loaded, background = lifted(old, lift, device)
    place = loaded.device
    carried = moved_fields(place, background, place.borrow(lift(shaken.points)), {"uv": old.points})
    assert np.abs(carried["uv"] - shaken.points).max() < tolerance

    source, points, cells = Source(place, background), *map(place.borrow, (lift(new.points), new.cells))
    places = centres_of(place, points, cells, arange(place, len(cells)))
    source.locate(places)
    fields, notes = read_cell_fields(source, points, cells, places, {"uv": centres(old)})
    assert np.abs(fields["uv"] - centres(new)).max() < 0.02
    assert cell_sizes(new) @ fields["uv"] == pytest.approx(0.5, rel=tolerance)
    assert bool(notes) == (lift is rolled)


def test_prediction_counts_only_the_tangent_plane_and_gradation_works(device):
    mesh = box(2)
    loaded, background = lifted(mesh, tilted, device)
    place, work = loaded.device, loaded.work
    rows = pack(place, TILT.T @ np.diag([1e2, 1e4, 1e8]) @ TILT, background.points, str)
    found = predicted_cells(place, background.points, work.elements[: work.element_count], rows)
    assert found == pytest.approx(1e3 / MEAN_CELL[3], rel=1e-6)

    work.points, x = background.points, mesh.points[:, 0]
    rows = pack(place, np.where(x == 0, 0.01, 10.0), work.points, str)
    assert grade(work, rows, 1.3)
    assert np.allclose(place.fetch(unpack(place, rows, 3))[:, 0, 0] ** -0.5, 0.01 + np.log(1.3) * x, rtol=0.2)
