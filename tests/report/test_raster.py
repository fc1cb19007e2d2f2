import numpy as np
import pytest
from samples import tiny_mesh

from planish import Mesh
from planish.report import camera
from planish.report.quality import quality
from planish.report.raster import draw


def test_each_pixel_of_a_plane_shows_the_cell_that_lies_there(device):
    mesh = tiny_mesh("plane")
    measured = quality(mesh, device=device)
    view = camera.overview(measured)
    cells, shades = draw(measured, view)
    for cell, centre in enumerate(mesh.points[mesh.cells].mean(axis=1)):
        column, row = map(int, view.project(centre))
        assert (cells[row, column], shades[row, column]) == (cell, pytest.approx(1))
    areas = np.bincount(cells[cells >= 0]) * view.pixel**2
    np.testing.assert_allclose(areas, measured.size, rtol=0.05)
    assert shades.min() < 0.7


def test_a_bad_cell_smaller_than_a_pixel_still_shows(device):
    mesh = tiny_mesh("plane", 30)
    measured = quality(mesh, device=device)
    far = camera.overview(measured).zoomed((0.5, 0.5), 200)
    assert measured.worst(1)[0].cell in draw(measured, far).cells


def test_a_cut_shows_the_cells_on_its_plane_and_leaves_no_hole(device):
    mesh = tiny_mesh("volume", 8)
    measured = quality(mesh, device=device)
    view = camera.overview(measured, cut=("x", 0.45), view=(1, 0, 0))
    cells = draw(measured, view).cells
    x = mesh.points[mesh.cells[cells[cells.shape[0] // 3 : -cells.shape[0] // 3, 40:-40]], 0]
    assert (cells[cells.shape[0] // 3 : -cells.shape[0] // 3, 40:-40] >= 0).all()
    assert (x.min(axis=-1) < 0.45).all() and (x.max(axis=-1) >= 0.45).all()


def test_the_nearer_of_two_sheets_hides_the_other(device):
    corners = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0.1]])
    measured = quality(
        Mesh(np.r_[corners, corners + np.array([0, 0, 1])], [[0, 1, 2], [3, 4, 5]]), device=device
    )
    for towards, cell in (1, 1), (-1, 0):
        assert set(np.unique(draw(measured, camera.overview(measured, view=(0, 0, towards))).cells)) == {
            -1,
            cell,
        }


def test_a_close_up_has_its_cell_in_the_middle(mesh, device):
    measured = quality(mesh, device=device)
    for cell in (0, len(mesh.cells) // 2):
        cells = draw(measured, camera.close_up(measured, camera.overview(measured), cell)).cells
        assert cells[camera.HEIGHT // 2, camera.WIDTH // 2] == cell


def test_a_crowd_gets_a_picture_only_where_the_overview_hides_it():
    even = tiny_mesh("plane", 20)
    graded = quality(Mesh(np.sinh(12 * (even.points - 0.5)), even.cells))
    assert camera.crowd(graded, camera.overview(graded)).pixel < camera.overview(graded).pixel / 4
    assert camera.crowd(quality(even), camera.overview(quality(even))) is None
