import itertools
from dataclasses import replace

import numpy as np
import pytest
from internals import problem_of
from round_shapes import ball, torus
from shapes import box, centres, renumbered, shaken, slanted, with_halves, with_sides

from planish.compute import choose_device
from planish.domain.changes import deviation, size_change
from planish.domain.input import load
from planish.domain.working import PARENTS, POINTS, WorkingMesh
from planish.mesh.mesh import Mesh


def moved(backend, mesh, points):
    """As smoothing leaves them: the input with its ridges, and the same elements elsewhere."""
    given = problem_of(backend, mesh).input
    work = WorkingMesh(given.topology)
    work.add(POINTS, backend.borrow(points))
    return given, work


def boundary_of(mesh):
    """The corners of the lines, and those of the triangles."""
    points, rows = mesh.device.fetch(mesh.points), mesh.device.fetch(mesh.elements)[: mesh.element_count]
    return [points[rows[(rows >= 0).sum(axis=1) == count, :count]] for count in range(2, mesh.space + 1)]


def furthest(sampled, other):
    """By a trial of every sample against every edge and triangle."""

    def edges(groups):
        pairs = [g[:, pair] for g in groups for pair in itertools.combinations(range(g.shape[1]), 2)]
        return np.concatenate(pairs)

    samples = [
        edges(sampled).mean(axis=1),
        *(group.mean(axis=1) for group in sampled),
        *np.vstack(edges(sampled)),
    ]
    samples, least = np.unique(np.vstack(samples), axis=0), np.inf
    for group in (edges(other), *other[1:]):
        spokes, ways = group[:, 1:] - group[:, :1], samples[:, None] - group[:, 0]
        weights = np.einsum("sed,edk->sek", ways, np.linalg.pinv(spokes)).clip(0)
        weights /= np.maximum(weights.sum(axis=2, keepdims=True), 1)
        misses = ways - np.einsum("sek,ekd->sed", weights, spokes)
        least = np.minimum(least, np.linalg.norm(misses, axis=2).min(axis=1))
    return least.max()


def expected_deviation(given, work):
    old, new = boundary_of(given), boundary_of(work)
    return max(furthest(old, new), furthest(new, old))


@pytest.mark.parametrize("mesh", [ball(8, 2), renumbered(ball(2, 3)), torus(7), with_halves(box(2, 3))])
@pytest.mark.parametrize("seed", range(3))
def test_the_deviation_is_that_of_a_trial_of_all_pairs(backend, mesh, seed):
    points = mesh.points + np.random.default_rng(seed).normal(size=mesh.points.shape) * 0.02
    turn = np.eye(mesh.points.shape[1])
    turn[:2, :2] = [[np.cos(seed), -np.sin(seed)], [np.sin(seed), np.cos(seed)]]
    pair = moved(backend, mesh, points @ turn)
    assert deviation(*pair) == pytest.approx(expected_deviation(*pair), rel=1e-9)


@pytest.mark.parametrize("size, offset", [(1, 0), (1e-20, 0), (1e20, 0), (1, 1e7)])
def test_sliding_within_flat_faces_changes_nothing(backend, dimension, size, offset):
    mesh = with_sides(with_halves(box(4, dimension)))
    mesh = replace(mesh, points=mesh.points**1.3 * (mesh.points > 0.6) + mesh.points * (mesh.points < 0.6))
    old, new = (slanted(each).points * size + offset for each in (mesh, shaken(mesh, 0.05)))
    pair = moved(backend, replace(mesh, points=old), new)
    assert deviation(*pair) == 0
    assert size_change(*pair) == pytest.approx({10: 0, 20: 0}, abs=1e-14 * offset)


def test_a_spike_that_is_gone_counts_though_the_rest_lies_on_the_input(backend):
    points = np.array([[0, 0], [1, 0], [1, 1], [0.51, 1], [0.5, 1.7], [0.49, 1], [0, 1]])
    cells = np.array([[0, 1, 3], [1, 2, 3], [0, 3, 5], [0, 5, 6], [3, 4, 5]])
    given, square = load(backend, Mesh(points, cells)), load(backend, Mesh(points, [[0, 1, 2], [0, 2, 6]]))
    old, new = (each.device.fetch(each.elements)[: each.element_count].tolist() for each in (given, square))
    parents = [old.index(row if row in old else [2, 3, -1]) if -1 in row else 0 for row in new]
    work = WorkingMesh(square.topology)
    work.add(POINTS, square.points)
    work.add(PARENTS, backend.borrow(np.array(parents, np.int32)))
    assert deviation(given, work) == pytest.approx(0.7)
    assert size_change(given, work) == pytest.approx({None: -0.007 / 1.007})


@pytest.mark.parametrize("tags", [(10, 20), (-5, 10**12)])
def test_each_material_has_its_own_change(backend, dimension, tags):
    mesh = box(8, dimension)
    side = (centres(mesh)[:, 0] > 0.5).astype(int)
    mesh = replace(mesh, tags=np.array(tags)[side], cell_data={"part": 3 + side})
    points = mesh.points + 0.05 * (mesh.points[:, :1] == 0.5) * np.eye(dimension)[0]
    pair = moved(backend, mesh, points)
    assert deviation(*pair) == pytest.approx(0.05)
    assert size_change(*pair) == pytest.approx(dict(zip(tags, (0.1, -0.1), strict=True)))
    assert size_change(*pair, "part") == pytest.approx({3: 0.1, 4: -0.1})


def test_a_surface_has_an_area_and_a_numbering_is_no_material(backend):
    mesh = replace(torus(7), tags=np.arange(196))
    assert size_change(*moved(backend, mesh, 1.1 * mesh.points)) == pytest.approx({None: 0.21})


def test_the_results_repeat_on_any_number_of_threads():
    mesh = torus(40)
    points = mesh.points + np.random.default_rng(0).normal(size=mesh.points.shape) * 0.01
    pairs = [moved(choose_device("cpu", threads), mesh, points) for threads in (1, 2, 5)]
    assert len({(deviation(*pair), size_change(*pair)[None]) for pair in pairs}) == 1
