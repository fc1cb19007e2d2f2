"""An interface that was cut along the linear interpolant of a level set, and left as it was."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from invariants import measures
from shapes import box, centres

import planish
from planish.compute import choose_device
from planish.domain.input import load
from planish.geometry.recovery.raw_cuts import find_raw_cuts


def raw_cut(mesh, values):
    points, cells = mesh.points, mesh.cells
    for a, b in sorted({edge for cell in np.sort(cells).tolist() for edge in combinations(cell, 2)}):
        if values[a] * values[b] < 0:
            share, new = values[a] / (values[a] - values[b]), len(points)
            points = np.vstack([points, points[a] + share * (points[b] - points[a])])
            around = (cells == a).any(axis=1) & (cells == b).any(axis=1)
            halves = [np.where(cells[around] == end, new, cells[around]) for end in (a, b)]
            cells, values = np.vstack([cells[~around], *halves]), np.append(values, 0.0)
    return planish.Mesh(points, cells, tags=np.where(values[cells].min(axis=1) < 0, 3, 2))


def inside_of(mesh):
    return measures(mesh.points, mesh.cells[mesh.tags == 3]).sum()


@pytest.mark.parametrize("centre", [0.5, 0.2])
def test_its_tiny_edges_and_bends_are_not_geometry(dimension, device, centre):
    size = 0.15 if dimension == 3 else 0.05
    mesh = planish.adapt(box(2, dimension), size, device=device)
    raw = raw_cut(mesh, np.linalg.norm(mesh.points - centre, axis=1) - 0.32)
    raw = replace(raw, points=raw.points.astype(np.float32))
    adapted, improved = planish.adapt(raw, size, device=device), planish.improve(raw, device=device)
    assert len(adapted.cells) < 1.2 * len(mesh.cells) and adapted.summary.worst.quality > 0.5
    assert len(improved.cells) < 1.1 * len(raw.cells) and improved.summary.worst.quality > 0.3
    for out in (adapted, improved):
        assert inside_of(out) == pytest.approx(inside_of(raw), rel=0.05)


@pytest.mark.parametrize("grading", [1.0, 1.6])
def test_a_staircase_in_a_lattice_is_none(dimension, device, grading):
    mesh = box(10, dimension)
    voxels = np.floor(10 * centres(mesh)) + 0.5
    mesh = planish.Mesh(mesh.points**grading, mesh.cells, tags=1 * (np.linalg.norm(voxels - 5, axis=1) < 3.7))
    assert find_raw_cuts(load(choose_device(device), mesh)) is None
