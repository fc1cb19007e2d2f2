"""Points of the model project onto themselves, and no move turns a facet over."""

import numpy as np
import round_shapes
from internals import problem_of
from on_device import metric_rows

import planish
from planish.compute import kernel
from planish.compute.primitives import widen
from planish.domain.working import METRIC
from planish.geometry.checks import UPRIGHT, folds
from planish.geometry.patches import evaluate
from planish.geometry.projection import centre_of_patch, project
from planish.numerics.vectors import distance


@kernel
def project_own_points(i, geometry, patches, starts, weights, misses):
    point, start = evaluate(geometry.control_points[patches[i]], weights[i])[0], widen(starts[i])
    misses[i] = distance(project(geometry, start, centre_of_patch(geometry, start), point).point, point)


@kernel
def try_moves(i, mesh, points, refused):
    refused[i] = folds(mesh, 0, points[i], UPRIGHT)


def test_points_beside_the_edges_of_coarse_patches_project_onto_themselves(backend):
    geometry = problem_of(backend, round_shapes.torus(12), stretches=True).geometry.patches
    random, count, partners = np.random.default_rng(0), 20_000, backend.fetch(geometry.partners)
    patches = random.choice(np.flatnonzero(backend.fetch(geometry.ranks) == 2), count).astype(np.int32)
    starts = partners[patches, random.integers(3, size=count)]
    tables = patches, np.where(starts < 0, patches, starts), random.dirichlet([0.4] * 3, count)
    misses = backend.empty(count, np.float64)
    backend.run(project_own_points, count, geometry, *map(backend.borrow, tables), misses)
    assert backend.fetch(misses).max() < 1e-6


def test_a_facet_that_leans_from_a_thin_layer_cannot_turn_over(backend):
    points = np.array([[0, 0.1, 0.005], [1, 0, 0], [-1, 0, 0], [0, -1, 0]])
    work = problem_of(backend, planish.Mesh(points, [[0, 2, 1], [1, 2, 3]])).working_mesh()
    work.add(METRIC, backend.borrow(metric_rows(np.tile(np.diag([1, 1, 1e8]), (4, 1, 1)))))
    moves, refused = np.array([[0, 0.05, 0.005], [0, -0.1, 0.005]]), backend.empty(2, np.uint8)
    backend.run(try_moves, 2, work.tables, backend.borrow(moves), refused)
    assert backend.fetch(refused).tolist() == [0, 1]
