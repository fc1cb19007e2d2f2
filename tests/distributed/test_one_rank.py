"""What a rank does by itself, which needs no MPI."""

import math

import numpy as np
import pytest
import shapes

from planish import Mesh
from planish.adaptation.cavity.elements import ORIGINS
from planish.adaptation.sizing.size_control import SizeOptions
from planish.compute.rows import arange
from planish.distributed.exchange.overlap import boxes_round, cells_in
from planish.distributed.exchange.placement import Seat, threads_for
from planish.distributed.exchange.shard import ID, ORIGIN, POINT, ROW, Shard, merged
from planish.distributed.measuring import measure_edges
from planish.distributed.pieces.adaptation import PieceAdaptation
from planish.distributed.pieces.sizes import (
    Course,
    Floors,
    PieceSizes,
    SharedFollowing,
    coarsen,
    restore,
    spread_seeds,
)
from planish.domain.input import load
from planish.domain.options import Options
from planish.metric.isotropic import metric_rows, store_isotropic
from planish.problem import pose
from planish.progress import Progress


def shard_of(mesh):
    facets = shapes.boundary_facets(mesh).astype(np.int32)
    vertices = {ID: 2**40 + np.arange(len(mesh.points)), POINT: mesh.points}
    return Shard(vertices, {ROW: mesh.cells}, {ROW: facets, ORIGIN: np.arange(len(facets))})


def test_shards_that_were_cut_apart_merge_into_the_whole(dimension):
    whole = shard_of(shapes.box(3, dimension))
    chosen = np.random.default_rng(0).random(len(whole.rows)) < 0.5
    parts = whole.select(chosen), whole.emptied(), whole.select(~chosen)
    again = merged(parts)
    assert np.array_equal(again.ids, whole.ids) and np.array_equal(again.points, whole.points)
    assert np.array_equal(again.rows, np.concatenate([whole.rows[chosen], whole.rows[~chosen]]))
    assert sum(len(part.boundary[ROW]) for part in parts) > len(whole.boundary[ROW])
    assert np.array_equal(again.boundary[ROW][np.argsort(again.boundary[ORIGIN])], whole.boundary[ROW])


def test_the_cells_under_a_region_are_found_and_few_others(backend, dimension):
    background, other = shard_of(shapes.box(8, dimension, jitter=0.3)), shapes.box(12, dimension)
    region = shard_of(other).select(np.linalg.norm(shapes.centres(other), axis=1) < 0.6)
    boxes = boxes_round(region)
    found = np.isin(np.arange(len(background.rows)), cells_in(backend, background, boxes, 0.0))
    nearest = np.linalg.norm(background.points, axis=1)[background.rows].min(axis=1)
    assert (
        found[nearest < 0.5].all() and not found[nearest > 0.95].any() and len(boxes) < len(region.rows) / 5
    )


def test_floors_come_through_a_cut_whose_own_edges_set_none(backend, dimension):
    mesh = shapes.box(4, dimension)
    problem = pose(load(backend, mesh), Options(boundary="fixed"), 0.01, reconnecting=True)
    sizes = PieceSizes(problem, SizeOptions(0.01, *[None] * 6), None, None)
    work, seeds = problem.working_mesh(), np.zeros_like(mesh.points)
    work.add(ORIGINS, arange(backend, work.vertex_count))
    seeds[0] = 0.3
    followed = SharedFollowing(sizes, work, Course(1.0, holding=True), alone=False, kept=None)
    followed.given_floors = Floors(backend.zeros(len(seeds), np.uint8), backend.borrow(seeds))
    floors, distances = backend.fetch(followed.asked_floors()), np.linalg.norm(mesh.points, axis=1)
    assert (floors[0] == 0.3).all() and (floors[distances == 0.25] > 0.03).all()
    assert (floors[distances > 0.6] < 0.01).all()


@pytest.mark.parametrize("as_sizes", [False, True])
def test_a_metric_is_seeded_scaled_and_restored(backend, dimension, as_sizes):
    mesh = shapes.box(4, dimension)
    work = pose(load(backend, mesh), Options(), 0.5, reconnecting=True).working_mesh()
    work.add(ORIGINS, arange(backend, work.vertex_count))
    if as_sizes:
        store_isotropic(work)

    def sizes():
        rows = backend.fetch(metric_rows(work))[: len(mesh.points)]
        np.testing.assert_allclose(rows[:, -1], rows[:, 0] ** (dimension / 2))
        return rows[:, 0] ** -0.5

    seeds = np.zeros_like(backend.fetch(metric_rows(work)))
    seeds[0] = np.append(np.eye(dimension)[np.triu_indices(dimension)] * 0.01**-2, 0.01**-dimension)
    spread_seeds(work, backend.borrow(seeds), None, work.isotropic)
    assert sizes()[0] == pytest.approx(0.01) and 0.05 < sizes()[1] < 0.15
    spread_seeds(work, backend.borrow(seeds), 1.1, None)
    graded = sizes()
    assert graded[1] == pytest.approx(0.01 + 0.25 * math.log(1.1))
    coarsen(work, 2.0)
    restore(work, backend.borrow(seeds))
    np.testing.assert_allclose(sizes(), [0.01, *2 * graded[1:]])


def test_the_cells_at_a_cut_are_not_the_worst(backend, dimension):
    mesh = shapes.box(4, dimension, jitter=0.3)
    run = PieceAdaptation(pose(load(backend, mesh), Options(), None, reconnecting=True), Progress())
    run.review(run.thresholds)
    own = backend.fetch(run.shapes)[: len(mesh.cells)].copy()
    cut = np.arange(len(mesh.points)) == mesh.cells[own.argmin(), 0]
    run.excuse(cut)
    assert run.worst() == own[~cut[mesh.cells].any(axis=1)].min() > own.min()
    assert run.count_cells() == len(mesh.cells)


@pytest.mark.parametrize("held, vetoed", [(0, True), (3, False)])
def test_a_notch_in_a_cut_is_no_trailing_edge(backend, held, vetoed):
    rim = np.exp(1j * np.linspace(0.1, 2 * np.pi - 0.1, 7))
    mesh = Mesh(np.append(0, rim).view(float).reshape(-1, 2), [[0, k, k + 1] for k in range(1, 7)])
    run = PieceAdaptation(pose(load(backend, mesh), Options(), None, reconnecting=True), Progress())
    run.note_cut(np.arange(8) == held)
    run.veto_steps(listed := backend.full(8, 1, np.uint8))
    assert backend.fetch(listed).tolist() == [1] + [not vetoed] * 7


def test_edges_are_measured(backend):
    points, edges = backend.borrow(np.array([[0.0, 0], [3, 4]])), backend.borrow(np.array([[0, 1]], np.int32))
    backend.run(measure_edges, 1, points, None, edges, lengths := backend.empty(1, np.float64))
    assert backend.fetch(lengths)[0] == 5


def test_ranks_share_out_the_cores_of_their_node():
    free, quota = Seat("a", frozenset(range(16)), 16), Seat("b", frozenset(range(64)), 6)
    bound = [Seat("c", frozenset(range(8 * k, 8 * k + 8)), 8) for k in (0, 0, 1)]
    seats = [free] * 3 + [quota] * 2 + bound + [free._replace(node="d")] * 20
    assert [threads_for(seat, seats) for seat in seats[:9]] == [5, 5, 5, 3, 3, 4, 4, 8, 1]


def test_importing_does_not_start_mpi(output_of):
    assert (
        output_of("import sys, planish.distributed, planish.bridges; print('mpi4py.MPI' in sys.modules)")
        == "False"
    )
