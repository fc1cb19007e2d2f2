from dataclasses import replace

import numpy as np
import pytest
from invariants import check, signed_sizes
from shapes import assorted, box, on_boundary, renumbered, turned

import planish
from planish import Mesh
from planish.domain.input import load


def at_random(mesh):
    return np.random.default_rng(0).random(len(mesh.cells)) < 0.5


def test_negative_and_mixed_cells_are_ordinary_input(device, dimension):
    positive = assorted(dimension)
    expected = planish.smooth(positive, device=device).points
    for mesh in (turned(positive), turned(positive, at_random(positive))):
        check(mesh, result := planish.smooth(mesh, device=device))
        assert np.array_equal(result.cells, mesh.cells) and np.array_equal(result.points, expected)
        check(mesh, planish.adapt(mesh, 0.15, device=device))


def test_connectivity_tells_a_tangle_from_mixed_orientation(backend, dimension):
    mesh = renumbered(box(8, dimension))
    inner = ~on_boundary(mesh)
    mesh.points[inner] = np.random.default_rng(0).random((inner.sum(), dimension))
    assert (signed_sizes(mesh.points, mesh.cells) < 0).mean() > 0.3
    for which in (at_random(mesh), np.ones(len(mesh.cells), bool), np.zeros(len(mesh.cells), bool)):
        assert np.array_equal(backend.fetch(load(backend, turned(mesh, which)).turned), which)


def test_each_connected_part_has_its_own_orientation(device, dimension):
    first = box(4, dimension)
    first.points[np.flatnonzero(~on_boundary(first))[0]] += 0.4
    second = turned(replace(first, points=first.points + 2))
    cells = np.vstack([first.cells, second.cells + len(first.points)])
    result = planish.smooth(Mesh(np.vstack([first.points, second.points]), cells), device=device)
    sizes = signed_sizes(result.points, cells).reshape(2, -1)
    assert sizes[0].min() > 0 > sizes[1].max() and sizes.sum(axis=1) == pytest.approx([1, -1])


def test_a_moebius_strip_is_refused(device):
    angles = 2 * np.pi * np.arange(5) / 5
    strip = Mesh(np.column_stack([np.cos(angles), np.sin(angles)]), (np.arange(5)[:, None] + [0, 1, 2]) % 5)
    with pytest.raises(planish.PlanishError, match="Möbius"):
        planish.smooth(strip, device=device)
