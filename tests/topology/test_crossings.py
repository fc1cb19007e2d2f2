import itertools

import numpy as np
import pytest
from round_shapes import ball, skin_of, torus
from shapes import boundary_facets, box, rotation

from planish.compute import kernel
from planish.domain.input import load
from planish.topology.crossings import find_crossings, first_hit
from planish.topology.facet_tree import facet_tree


def table(facets, width):
    return np.pad(facets, ((0, 0), (0, width - facets.shape[1])), constant_values=-1).astype(np.int32)


def flagged(backend, points, rows, **options):
    flags, total = find_crossings(backend, backend.borrow(points), backend.borrow(rows), **options)
    assert total == backend.fetch(flags).sum()
    return backend.fetch(flags).astype(bool)


def shares(starts, ends, corners):
    """For each segment and facet, where the one goes through the other; infinite if it does not."""
    sides = np.broadcast_to(corners[:, 1:] - corners[:, :1], (len(starts), *corners[:, 1:].shape))
    ways = np.broadcast_to((starts - ends)[:, None, None], sides[:, :, :1].shape)
    matrices = np.concatenate([ways, sides], axis=2).mT
    matrices[np.abs(np.linalg.det(matrices)) < 1e-14] = 1e-30 * np.eye(starts.shape[1])
    found = np.linalg.solve(matrices, (starts[:, None] - corners[:, 0])[..., None])[..., 0]
    inside = (found > 0).all(axis=2) & (found[..., 0] < 1) & (found[..., 1:].sum(axis=2) < 1)
    return np.where(inside, found[..., 0], np.inf)


def crossing_by_all_pairs(points, facets):
    crossing = np.zeros(len(facets), bool)
    for ends in itertools.combinations(facets.T, 2):
        apart = ~(np.array(ends).T[:, None, :, None] == facets[:, None]).any(axis=(2, 3))
        pairs = np.isfinite(shares(*points[list(ends)], points[facets])) & apart
        crossing |= pairs.any(axis=0) | pairs.any(axis=1)
    return crossing


def crumpled(dimension):
    mesh = ball(20, 2) if dimension == 2 else ball(2, 3)
    shift = np.random.default_rng(0).normal(size=mesh.points.shape) * (0.03 if dimension == 2 else 0.15)
    return mesh.points + shift, boundary_facets(mesh)


@pytest.mark.parametrize("size, offset", [(1, 0), (1e-20, 0), (1e20, 0), (1, 1e7)])
def test_the_flags_are_those_of_a_trial_of_all_pairs(backend, dimension, size, offset):
    points, facets = crumpled(dimension)
    expected = crossing_by_all_pairs(points, facets)
    assert 10 < expected.sum() < len(facets) - 10
    assert (flagged(backend, points * size + offset, table(facets, dimension + 1)) == expected).all()


def test_cells_ridges_dead_rows_and_spare_points_are_skipped(backend):
    points, facets = crumpled(3)
    dead = np.c_[np.full(len(facets), -1), facets]
    rows = np.vstack([table(ball(2, 3).cells, 4), dead, table(facets[:, :2], 4), table(facets, 4)])
    flags = flagged(backend, np.vstack([points, np.full((3, 3), np.nan)]), rows.astype(np.int32))
    assert (flags[-len(facets) :] == crossing_by_all_pairs(points, facets)).all()
    assert not flags[: -len(facets)].any() and not flagged(backend, points, dead.astype(np.int32)).any()
    assert not flagged(backend, points, table(facets[:1], 4)).any()


def test_sound_meshes_have_none(backend):
    for mesh in (ball(4, 2), ball(3, 3), skin_of(box(4, 3)), torus(12)):
        given = load(backend, mesh)
        assert find_crossings(backend, given.points, given.elements[: given.element_count]).total == 0


@pytest.mark.parametrize("offset", [0, 1e7])
def test_bodies_that_touch_do_not_cross_until_one_is_pushed_in(backend, dimension, offset):
    first, second = box(5, dimension), box(7, dimension)
    facets = np.vstack([boundary_facets(first), boundary_facets(second) + len(first.points)])

    def count(depth, **options):
        shifted = second.points + [1 - depth, 0.123, 0.217][:dimension]
        points = np.vstack([first.points, shifted]) @ rotation(dimension).T + offset
        return flagged(backend, points, table(facets, dimension + 1), **options).sum()

    assert count(0) == 0 and count(1e-5) > 0 and count(1e-5, rounding=1e-5) == 0


@kernel
def shoot(i, facets, starts, ends, hits, reached):
    hits[i], reached[i] = first_hit(facets, starts[i], ends[i], hits[i])


def shot(backend, points, facets, starts, ends, ignored):
    rows = backend.borrow(table(facets, points.shape[1] + 1))
    hits, reached = backend.clone(backend.borrow(ignored)), backend.empty(len(starts), np.float64)
    tree = facet_tree(backend, backend.borrow(points), rows)
    backend.run(shoot, len(starts), tree, backend.borrow(starts), backend.borrow(ends), hits, reached)
    return backend.fetch(hits), backend.fetch(reached)


def test_a_segment_hits_the_first_facet_that_is_not_ignored(backend, dimension):
    points, facets = crumpled(dimension)
    starts, ends = np.random.default_rng(1).uniform(-1.3, 1.3, (2, 300, dimension))
    expected, ignored = shares(starts, ends, points[facets]), np.full(300, -1)
    for _ in range(2):
        hits, reached = shot(backend, points, facets, starts, ends, ignored)
        missed = np.isinf(expected.min(axis=1))
        assert 0 < missed.sum() < 300 and (hits == np.where(missed, -1, expected.argmin(axis=1))).all()
        assert np.allclose(reached, np.minimum(expected.min(axis=1), 1))
        ignored, expected[np.arange(300), hits] = hits, np.inf


def test_a_segment_from_a_vertex_does_not_slip_through_the_opposite_one(backend, dimension):
    mesh = ball(3, dimension)
    points, facets = mesh.points @ rotation(dimension).T, boundary_facets(mesh)
    starts = points[np.unique(facets)]
    hits, reached = shot(backend, points, facets, starts, -3 * starts, np.full(len(starts), -1))
    assert hits.min() >= 0 and np.allclose(reached, 0.5)
