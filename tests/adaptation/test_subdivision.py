"""Red refinement, and the coarser levels that `adapt` goes through with it."""

from dataclasses import replace

import numpy as np
import pytest
from internals import problem_of
from invariants import check, check_identical, signed_sizes
from scores import scores
from shapes import box, slanted, wavy_metric, with_halves, with_sides
from workloads import blast, grid_pairs

import planish
from planish.adaptation import levels, tuning
from planish.adaptation.state import Adaptation
from planish.adaptation.subdivision import subdivide
from planish.domain.invariants import check_invariants
from planish.domain.working import PARENTS
from planish.progress import Progress

SIZES = {2: 0.015, 3: 0.085}  # for a unit box, which then has one level


@pytest.fixture
def subdivisions(monkeypatch):
    """The cells of each mesh that has been subdivided."""
    counts = []
    monkeypatch.setattr(levels, "subdivide", lambda run: (counts.append(run.count_cells()), subdivide(run)))
    return counts


@pytest.mark.parametrize("periodic", [False, True])
def test_the_children_fill_their_parents_and_fit_each_other(backend, dimension, periodic):
    mesh = with_halves(box(4, dimension, 0.3))
    mesh = replace(mesh, periodic=grid_pairs(4, dimension)) if periodic else mesh
    run = Adaptation(problem_of(backend, mesh, reconnecting=True), Progress())
    work, before = run.work, backend.fetch(run.work.elements)[: run.work.element_count].copy()
    subdivide(run)
    check_invariants(work, "the test")
    rows, parents = (
        backend.fetch(table)[len(before) : work.element_count] for table in (work.elements, work[PARENTS])
    )
    assert np.array_equal(np.bincount(parents), 2 ** ((before >= 0).sum(axis=1) - 1))
    cells = (rows >= 0).all(axis=1)
    sizes = signed_sizes(backend.fetch(work.points), rows[cells])
    assert sizes.min() > 0
    assert np.allclose(np.bincount(parents[cells], sizes), np.abs(signed_sizes(mesh.points, mesh.cells)))


def test_a_level_gives_better_cells_at_the_same_count(device, dimension, subdivisions, monkeypatch):
    mesh = slanted(with_sides(with_halves(box(2, dimension))))
    metric = wavy_metric(dimension, SIZES[dimension], 2.0)
    check(mesh, result := planish.adapt(mesh, metric, device=device))
    assert len(subdivisions) == 1 and result.summary.converged
    check_identical(result, planish.adapt(mesh, metric, device=device))
    monkeypatch.setitem(tuning.LEVELS, dimension, ())
    direct = planish.adapt(mesh, metric, device=device)
    ours, theirs = scores(result, metric), scores(direct, metric)
    assert ours["mean"] > theirs["mean"] and ours["min"] > 0.55 and ours["unit"] > 0.99
    assert len(result.cells) == pytest.approx(result.summary.predicted_cells, rel=0.1)


def test_a_periodic_box_keeps_its_pairs(device, dimension, subdivisions):
    mesh = replace(box(3, dimension, 0.3), periodic=grid_pairs(3, dimension))
    check(mesh, result := planish.adapt(mesh, SIZES[dimension], device=device))
    assert subdivisions
    points = result.points
    for axis in range(dimension):
        low, high = (np.delete(points[points[:, axis] == end], axis, axis=1).round(9) for end in (0, 1))
        assert np.array_equal(np.unique(low, axis=0), np.unique(high, axis=0))
    assert np.array_equal(
        np.unique(result.periodic), np.flatnonzero(((points == 0) | (points == 1)).any(axis=1))
    )


def test_a_lattice_of_right_triangles_is_not_handed_on(device):
    assert scores(planish.adapt(box(30, 2), 1 / 60, device=device), 1 / 60)["mean"] > 0.95


def test_nor_is_one_that_is_only_a_little_better(device):
    mesh = box(30, 2)
    rows = np.column_stack([mesh.points[:, 0] - 0.15 * mesh.points[:, 1], mesh.points[:, 1]])
    assert 0.9 < planish.quality(leaning := replace(mesh, points=rows)).mean < 0.95
    assert scores(planish.adapt(leaning, 1 / 60, device=device), 1 / 60)["mean"] > 0.95


def test_a_level_that_a_curved_front_overfills_is_given_up(device, subdivisions, monkeypatch):
    def metric(points):
        return blast(points) / 4

    def iterations():
        return planish.adapt(box(2, 3), metric, device=device).summary.iterations

    with_level = iterations()
    monkeypatch.setitem(tuning.LEVELS, 3, ())
    assert not subdivisions and with_level <= iterations() + 3


def test_held_facets_are_not_divided(device, subdivisions):
    result = planish.adapt(mesh := box(8, 2), SIZES[2], boundary="fixed", device=device)
    check(mesh, result)
    assert not subdivisions and ((result.points == 0) | (result.points == 1)).any(axis=1).sum() == 32


def test_levels_lie_between_the_input_and_the_result():
    def units(*counts):
        return [round(level.unit) for level in levels.levels_between(3, *counts)]

    assert (units(6, 5e3), units(6, 1e4), units(6, 1e6), units(1e5, 1e6), units(1e6, 1e6)) == (
        [],
        [2],
        [4, 2],
        [2],
        [],
    )
