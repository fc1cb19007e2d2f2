"""What the tests check on real ranks. `python on_ranks.py NAME...` runs these functions on each.

Starting a rank costs more than most of them, so several share one `mpiexec`.
"""

import dataclasses
import json
import os
import signal
import sys
import warnings
import zlib
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import field_samples
import invariants
import numpy as np
import parts
import pytest
import round_shapes
import shapes
import workloads
from mpi4py import MPI

import planish
from planish import Mesh, PlanishError, distributed
from planish.adaptation import tuning
from planish.cli.app import app
from planish.distributed import Part, growth, multiscale, rounds
from planish.distributed.contents import contents_of
from planish.distributed.exchange.directory import Directory
from planish.distributed.exchange.partition import bisect
from planish.distributed.exchange.seams import by_seams
from planish.distributed.exchange.shard import migrated
from planish.distributed.exchange.team import together
from planish.io import FormatWarning, evidence
from planish.mesh.mesh import Group

WORLD = MPI.COMM_WORLD
RANK, SIZE = WORLD.rank, WORLD.size
PLACE = {"device": os.environ.get("RANKS_DEVICE", "cpu"), "threads": 1}
rounds.FEWEST_CELLS = growth.FEWEST_CELLS = multiscale.FEWEST_CELLS = 60  # so that tiny meshes are cut too


def of_all(value):
    with together() as team:
        return team.gather(value)


def by_hand(mesh, ranks, ids=None):
    """This rank's part, given a rank for each cell. Each lists all the facets whose vertices it has."""
    own = ranks == RANK
    vertices, cells = np.unique(mesh.cells[own], return_inverse=True)
    given = {"point_data": {name: rows[vertices] for name, rows in mesh.point_data.items()}}
    given["cell_data"] = {name: rows[own] for name, rows in mesh.cell_data.items()}
    if mesh.facets is not None:
        near = np.isin(mesh.facets, vertices).all(axis=1)
        given |= {"facets": np.searchsorted(vertices, mesh.facets[near]), "facet_tags": mesh.facet_tags[near]}
    tags = None if mesh.tags is None else mesh.tags[own]
    local = Mesh(mesh.points[vertices], cells.reshape(-1, mesh.cells.shape[1]), tags=tags, **given)
    return Part(local, vertices if ids is None else ids[vertices])


def with_fields(mesh):
    mesh.point_data["linear"] = mesh.points @ np.arange(1, 1 + mesh.points.shape[1])
    mesh.cell_data["density"] = np.random.default_rng(0).random(len(mesh.cells))
    return mesh


def mass(mesh):
    return np.abs(invariants.signed_sizes(mesh.points, mesh.cells)) @ mesh.cell_data["density"]


def checked(mesh, part, **how):
    """The whole of a result on all ranks, once that and its layout have been checked."""
    counts, ids = of_all(len(part.mesh.cells)), of_all(part.ids)
    assert max(counts) <= 1.05 * np.mean(counts) + 2
    whole = of_all(distributed.gather(part))[0]
    assert np.array_equal(np.concatenate(of_all(part.ids[part.owners == RANK])), np.arange(len(whole.points)))
    assert np.array_equal(whole.points[part.ids], part.mesh.points)
    for rank in set(range(SIZE)) - {RANK}:
        shared = part.shared.get(rank, [])
        assert np.array_equal(np.sort(part.ids[shared]), np.intersect1d(part.ids, ids[rank]))
    theirs = of_all({rank: part.ids[vertices] for rank, vertices in part.shared.items()})
    assert all(np.array_equal(theirs[rank][RANK], own) for rank, own in theirs[RANK].items())
    if not RANK:
        invariants.check(mesh, whole, **how)
    return whole


def assert_like_serial(part, serial, count=0.08, mean=0.01):
    ours = distributed.quality(part, part.summary.metric, **PLACE)
    theirs = planish.quality(serial, serial.summary.metric, **PLACE)
    assert ours.cells == pytest.approx(len(serial.cells), rel=count), (ours, theirs)
    assert ours.mean > theirs.mean - mean and ours.min > 0.75 * theirs.min, (ours, theirs)
    assert ours.min == pytest.approx(part.summary.worst.quality)


def assert_like_serial_on_average(mesh, metric, count, mean, **options):
    """Beside held facets, rounding alone moves the count of one run by more than `count`."""
    draws = []
    for nudge in 1 + 3e-4 * np.arange(6):
        part = distributed.adapt(distributed.scatter(mesh), metric * nudge, **options, **PLACE)
        serial = planish.adapt(mesh, metric * nudge, **options, **PLACE)
        ours = distributed.quality(part, part.summary.metric, **PLACE)
        theirs = planish.quality(serial, serial.summary.metric, **PLACE)
        assert part.summary.converged and max(each.pieces for each in part.summary.rounds) == SIZE
        assert ours.min == pytest.approx(part.summary.worst.quality)
        draws.append([(ours.cells, ours.mean, ours.min), (len(serial.cells), theirs.mean, theirs.min)])
    assert draws[0][0][2] > 0.75 * draws[0][1][2], draws  # the worst cells of the job as it was given
    ours, theirs = np.mean(draws, axis=0)
    assert ours[0] == pytest.approx(theirs[0], rel=count), draws
    assert ours[1] > theirs[1] - mean and ours[2] > 0.75 * theirs[2], draws


def raised(kind, match, call, *arguments, **options):
    """Outside any block, as a user's call is."""
    with pytest.raises(kind, match=match):
        call(*arguments, **options)


def tags_fields_and_large_ids_come_through():
    mesh = with_fields(shapes.assorted(2))
    ids = 2**40 + 2**33 * np.arange(len(mesh.points))
    # Cells are dealt out at random, and the last rank of many gets none.
    part = by_hand(mesh, np.random.default_rng(0).integers(max(SIZE - 1, 1), size=len(mesh.cells)), ids)
    result = distributed.adapt(part, 0.035, **PLACE)
    whole = checked(mesh, result)
    np.testing.assert_allclose(whole.point_data["linear"], whole.points @ [1, 2], atol=1e-12)
    assert mass(whole) == pytest.approx(mass(mesh), rel=1e-11) and not result.summary.notes
    kept = result.summary.old_to_new >= 0
    moves = whole.points[result.summary.old_to_new[kept]] - part.mesh.points[kept]
    assert np.abs(moves).max(initial=0) < 0.2 and any(of_all(kept.any()))
    assert max(each.pieces for each in result.summary.rounds) == SIZE
    assert_like_serial(result, planish.adapt(mesh, 0.035, **PLACE))
    return f"{zlib.crc32(whole.points.tobytes() + whole.cells.tobytes())}"


def two_cells_grow_to_a_front():
    def metric(points):
        return shapes.tensor(
            np.column_stack([0.002 + 0.15 * np.abs(points[:, 0] - 0.4), np.full(len(points), 0.04)])
        )

    mesh = shapes.box(1, 2)
    part = by_hand(mesh, np.array([0, SIZE - 1]))
    result = distributed.adapt(part if len(part.mesh.cells) else Part(None), metric, **PLACE)
    checked(mesh, result)
    assert_like_serial(result, planish.adapt(mesh, metric, **PLACE))


def triangles_are_as_many_as_in_one_process():
    mesh = shapes.box(20, 2, jitter=0.3)
    result = distributed.adapt(distributed.scatter(mesh), 0.017, **PLACE)
    assert max(each.pieces for each in result.summary.rounds) == SIZE
    assert_like_serial(result, planish.adapt(mesh, 0.017, **PLACE), count=0.02, mean=0.005)


def a_refined_lattice_is_as_dense_at_the_cuts_as_elsewhere():
    result = distributed.adapt(distributed.scatter(shapes.box(7, 3)), 0.107, **PLACE)
    sizes = distributed.quality(result, **PLACE).array("size")
    at_cuts = np.isin(result.mesh.cells, np.concatenate(list(result.shared.values()))).any(axis=1)
    assert sizes[at_cuts].mean() == pytest.approx(sizes[~at_cuts].mean(), rel=0.1)


def levels_are_subdivided_through_the_cuts():
    mesh = with_fields(shapes.with_sides(round_shapes.ball(2, 3)))
    mesh.tags, mesh.point_data["size"] = 1 + (shapes.centres(mesh)[:, 0] > 0), 0.11 + 0.01 * mesh.points[:, 0]
    options = {"metric": "size", "max_deviation": 0.1} | PLACE
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(tuning.LEVELS, 3, ((100, 1.35), (100, 1.35)))
        result, serial = (
            distributed.adapt(distributed.scatter(mesh), **options),
            planish.adapt(mesh, **options),
        )
    whole, summary = checked(mesh, result, tolerance=0.1), result.summary
    wholes = [each for each in summary.rounds if each.kind == "whole"]
    assert [each.pieces for each in wholes[-2:]] == [SIZE, SIZE] and 8 * wholes[-2].cells < len(whole.cells)
    assert len(whole.points) == len(mesh.points) + summary.splits - summary.collapses
    assert summary.deviation == pytest.approx(serial.summary.deviation, rel=0.1)
    assert_like_serial(result, serial, count=0.02, mean=0.005)


def a_long_mesh_is_cut_into_slices_that_never_meet():
    """Its cells are to become many. If they are to stay, slices would be too thin."""
    box = shapes.box(20, 3, jitter=0.3)
    mesh = Mesh(box.points, box.cells[(shapes.centres(box)[:, 1:] < 0.5).all(axis=1)])
    with together() as team:
        shard = contents_of(team, by_hand(mesh, np.arange(len(mesh.cells)) % SIZE))[0].shard
        for weight, slices in ((64.0, True), (1.0, False)):
            piece = migrated(team, shard, bisect(team, shard, np.full(len(shard.rows), weight), SIZE))
            assert (max(team.gather(len(Directory(team, piece.ids).neighbours()))) == 2) == slices


def a_corner_that_a_front_closes_is_opened():
    def front(offset, thinnest, rate, size):
        def metric(points):
            dimension = points.shape[1]
            across = np.minimum(thinnest + rate * np.abs(points.sum(axis=1) - offset), size)
            return np.eye(dimension) / size**2 + (across**-2 - size**-2)[:, None, None] / dimension

        return metric

    for mesh, metric in (
        (shapes.box(8, 2), front(0, 1e-4, 0.1, 0.1)),
        (shapes.box(4, 3), front(1, 0.003, 0.12, 0.17)),
    ):
        result = distributed.adapt(distributed.scatter(mesh), metric, **PLACE)
        checked(mesh, result)
        assert_like_serial(result, planish.adapt(mesh, metric, **PLACE))


def a_capped_front_is_predicted_and_braked_as_a_whole():
    """It has many times the cells that are asked of any piece before the cap."""
    front, square = workloads.round_front(0.1, 0.6, 0.2, 5000, 0.5), shapes.box(4, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "SPARE_CELLS", 200)
        coarse = planish.adapt(square, lambda points: front(points) / 2.25, **PLACE)
        sampled = Mesh(coarse.points, coarse.cells, point_data={"front": front(coarse.points)})
        for mesh, metric in ((square, front), (sampled, "front")):
            result = distributed.adapt(distributed.scatter(mesh), metric, **PLACE)
            serial = planish.adapt(mesh, metric, **PLACE)
            assert result.summary.converged
            assert result.summary.predicted_cells == pytest.approx(serial.summary.predicted_cells, rel=0.05)
            assert_like_serial(result, serial, count=0.03, mean=0.005)
        patch.setattr(tuning, "RUNAWAY", 0.5)
        braked = distributed.adapt(distributed.scatter(square), front, **PLACE).summary
    assert not braked.converged and any("refinement was stopped" in note for note in braked.notes)


def triangles_are_not_quartered_after_a_capped_level():
    front = workloads.round_front(np.array([0.4, 0.3]), 0.35, 0.04, 50, 0.2)
    coarse = planish.adapt(shapes.box(4, 2), lambda points: front(points) / 4, **PLACE)
    mesh = Mesh(coarse.points, coarse.cells, point_data={"front": front(coarse.points)})
    result = distributed.adapt(distributed.scatter(mesh), "front", **PLACE)
    assert_like_serial(result, planish.adapt(mesh, "front", **PLACE), count=0.025, mean=0.005)


def pieces_that_never_settle_are_calmed():
    """At a front that turns too fast but is not capped, and at one that meets held facets."""
    for mesh, front, boundary in (
        (shapes.box(6, 3), workloads.round_front(-0.1, 0.7, 0.28, 15, 0.6), "slide"),
        (shapes.box(4, 3), workloads.plane_front(0.5, np.eye(3)[2], 0.2, 30, 0.35), "fixed"),
    ):
        result = distributed.adapt(distributed.scatter(mesh), front, boundary=boundary, **PLACE)
        assert result.summary.converged and result.summary.iterations < tuning.FINAL_LIMITS.iterations
        assert result.summary.worst.quality > 0.385  # nine tenths of that in one process


def bands_press_no_cells_against_held_facets():
    mesh = shapes.with_sides(shapes.box(4, 3))
    assert_like_serial_on_average(mesh, 0.09, count=0.05, mean=0.005, frozen="facets:1")


def sizes_grow_to_held_facets_through_the_cuts():
    for metric, count in ((0.07, 0.06), (np.diag([1, 1, 9]) / 0.12**2, 0.08)):
        assert_like_serial_on_average(shapes.box(3, 3), metric, count, mean=0.02, boundary="fixed")


def a_seam_goes_whole_to_one_rank_if_it_fits():
    mesh = shapes.box(30, 2)
    centres = shapes.centres(mesh)
    ranks = np.random.default_rng(0).integers(SIZE, size=len(centres))
    names = np.digitize(centres[:, 1], [0.1, 0.2, 0.3, 0.4, 0.5])  # the last has half the cells
    with together() as team:
        shard = contents_of(team, by_hand(mesh, ranks))[0].shard
        dealt = np.empty_like(ranks)
        dealt[np.argsort(ranks, kind="stable")] = np.concatenate(
            team.gather(by_seams(team, shard, names[ranks == RANK], SIZE))
        )
    assert [len(set(dealt[names == name])) > 1 for name in range(6)] == [False] * 5 + [True]
    assert np.bincount(dealt).max() < 1.2 * len(dealt) / SIZE


def a_ball_stays_round_under_a_metric_at_vertices():
    mesh = round_shapes.ball(3, 3)
    mesh.point_data["size"] = 0.27 + 0.08 * mesh.points[:, 0]
    mesh.tags = 1 + (shapes.centres(mesh)[:, 0] > 0)
    result, serial = (
        verbs.adapt(each, "size", max_deviation=0.05, **PLACE)
        for verbs, each in ((distributed, distributed.scatter(mesh)), (planish, mesh))
    )
    whole = checked(mesh, result, tolerance=0.05)
    off = [
        np.abs(np.linalg.norm(each.points[shapes.on_boundary(each)], axis=1) - 1).max()
        for each in (whole, serial)
    ]
    assert off[0] < 1.2 * off[1] and result.summary.deviation == pytest.approx(
        serial.summary.deviation, rel=0.3
    )
    assert result.summary.size_change == pytest.approx(serial.summary.size_change, abs=0.005)
    inner = np.linalg.norm(whole.points, axis=1) < 0.9  # where it is read as it is, and was never blurred
    logarithms = dataclasses.replace(mesh, point_data={"exact": np.log(mesh.point_data["size"])})
    exact = np.exp(planish.transfer(logarithms, whole, "exact", **PLACE).point_data["exact"])
    np.testing.assert_allclose(whole.point_data["size"][inner], exact[inner], rtol=1e-9)
    assert_like_serial(result, serial)


def a_loop_keeps_its_geometry():
    part = distributed.scatter(round_shapes.ball(6, 2))
    coarse = distributed.adapt(part, 0.5, tolerance=0.02, **PLACE)
    whole = of_all(distributed.gather(distributed.adapt(coarse, 0.08, tolerance=0.02, **PLACE)))[0]
    for each in (whole, planish.adapt(of_all(distributed.gather(coarse))[0], 0.08, tolerance=0.02, **PLACE)):
        assert np.abs(np.linalg.norm(each.points[shapes.on_boundary(each)], axis=1) - 1).max() < 2e-5


def a_cut_keeps_the_size_of_its_body():
    square = planish.adapt(shapes.box(2, 2), 0.08, **PLACE)
    cut = planish.cut(square, np.linalg.norm(square.points - 0.5, axis=1) - 0.3, **PLACE)
    for verb, *size in ((distributed.smooth,), (distributed.improve,), (distributed.adapt, 0.04)):
        sizes = distributed.quality(verb(distributed.scatter(cut), *size, **PLACE), **PLACE).material_sizes
        assert sizes[3] == pytest.approx(np.pi * 0.3**2, rel=0.002)


def small_sizes_spread_from_a_curved_wall_through_the_cuts():
    mesh, options = round_shapes.ball(8, 2), {"size": 1.0, "max_deviation": 1e-4} | PLACE
    result = distributed.adapt(distributed.scatter(mesh), **options)
    checked(mesh, result, tolerance=0.01)
    assert_like_serial(result, planish.adapt(mesh, **options), count=0.04)


def walls_that_would_cross_are_held():
    turns, rings = np.exp(1j * np.random.default_rng(0).uniform(-0.05, 0.05, 40)), []
    for inner, outer in ((0.8, 1), (1 + 1e-5, 1.5)):
        ring = field_samples.annulus(40, rings=1)
        places = (ring.points[:40] @ [1, 1j]) * turns * [[inner], [outer]]
        rings.append(Mesh(places.ravel().view(float).reshape(-1, 2), ring.cells))
    mesh = parts.together(*rings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("planish.geometry.surroundings.NO_GAP", 1.0)  # so that no gap is seen
        result = distributed.adapt(distributed.scatter(mesh), 0.3, **PLACE)
    assert not planish.quality(checked(mesh, result, tolerance=0.03), **PLACE).crossings
    assert any("would have crossed" in note for note in result.summary.notes)


def a_tangle_across_the_cuts_is_opened():
    mesh = shapes.box(16, 2)
    inner = ~shapes.on_boundary(mesh)
    mesh.points[inner] += np.random.default_rng(0).uniform(-0.06, 0.06, (inner.sum(), 2))
    part = distributed.scatter(mesh)
    result = distributed.smooth(part, **PLACE)
    assert distributed.quality(part).inverted > 20 and distributed.quality(result).min > 0.5
    assert [each.kind for each in result.summary.rounds].count("whole") > 1


def layers_sizes_by_tag_and_held_parts_are_as_on_one_rank():
    mesh = shapes.with_sides(shapes.with_halves(shapes.box(16, 2)))
    mesh.groups, mesh.pinned, mesh.corners = (Group("floor", 1, 3),), np.array([40]), np.array([60])
    options = {"size": {1: 0.01, None: 0.07}, "first_layer": {"floor": 0.004}, "frozen": "facets:2"} | PLACE
    result = distributed.adapt(distributed.scatter(mesh), **options)
    whole = checked(mesh, result)
    assert np.count_nonzero(whole.facet_tags == 2) == 16 and whole.groups == mesh.groups
    assert_like_serial(result, planish.adapt(mesh, **options))


def improve_and_smooth_are_as_good_as_on_one_rank():
    mesh = with_fields(shapes.with_sides(shapes.box(18, 2, jitter=0.45)))
    mesh.points = np.column_stack([mesh.points, np.full(len(mesh.points), 7.0)])
    ranks = np.minimum(shapes.centres(mesh)[:, 1] ** 2 * SIZE, SIZE - 1).astype(int)
    part = by_hand(mesh, ranks)
    frozen = part.mesh.points[:, 0] < 0.1
    improved, smoothed = (
        verb(part, frozen=frozen, **PLACE) for verb in (distributed.improve, distributed.smooth)
    )
    whole = checked(mesh, improved)
    assert np.array_equal(whole.points[improved.summary.old_to_new[frozen]], part.mesh.points[frozen])
    assert smoothed.mesh.cells is part.mesh.cells and smoothed.ids is part.ids
    assert np.array_equal(smoothed.mesh.points[frozen], part.mesh.points[frozen])
    for result, verb in ((improved, planish.improve), (smoothed, planish.smooth)):
        whole = of_all(distributed.gather(result))[0]
        serial = planish.quality(verb(mesh, frozen=mesh.points[:, 0] < 0.1, **PLACE))
        assert planish.quality(whole).mean > serial.mean - 0.01 and mass(whole) == pytest.approx(mass(mesh))
        np.testing.assert_allclose(whole.point_data["linear"], whole.points[:, :2] @ [1, 2], atol=1e-12)


def quality_is_that_of_the_whole():
    mesh, metric = shapes.assorted(3), shapes.wavy_metric(3, 0.15)
    ranks = (shapes.centres(mesh)[:, 0] * 3).astype(int) % SIZE
    ours, whole = (
        distributed.quality(by_hand(mesh, ranks), metric, **PLACE),
        planish.quality(mesh, metric, **PLACE),
    )
    assert (ours.cells, ours.vertices, ours.inverted) == (len(mesh.cells), len(mesh.points), 0)
    assert (ours.min, ours.mean, ours.unit) == pytest.approx((whole.min, whole.mean, whole.unit))
    assert ours.material_sizes == pytest.approx(whole.material_sizes)
    assert ours.range_of("edge_length") == pytest.approx(whole.range_of("edge_length"))
    np.testing.assert_allclose(ours.array("size_jump"), whole.size_jump[ranks == RANK])
    assert [bad.quality for bad in ours.worst(3)] == pytest.approx([bad.quality for bad in whole.worst(3)])
    (worst,) = distributed.quality(distributed.scatter(mesh), metric, **PLACE).worst(1)
    assert whole.mean_ratio[worst.cell] == pytest.approx(whole.min)


def the_metric_from_a_field_is_that_of_the_whole():
    plain, layered = shapes.box(24, 2, jitter=0.2), shapes.box(24, 2)
    layered.points[:, 1] **= 3  # which rank 0 takes alone
    for mesh in (plain, layered):
        ranks = np.minimum(shapes.centres(mesh)[:, 0] * SIZE, SIZE - 1).astype(int)
        mesh.point_data["front"] = np.tanh(20 * (mesh.points[:, 1] - mesh.points[:, 0] ** 2))
        part, waves = by_hand(mesh, ranks), np.sin(5 * shapes.centres(mesh)[:, 0])
        ours = distributed.from_field(part, ["front", waves[ranks == RANK]], cells=3000, **PLACE)
        theirs = planish.metric.from_field(mesh, ["front", waves], cells=3000, **PLACE)[part.ids]
        ratios = np.linalg.eigvals(np.linalg.solve(theirs, ours)).real ** 0.5
        assert np.abs(np.log(ratios)).mean() < 0.01 and np.abs(np.log(ratios)).max() < 0.15
    raised(PlanishError, "'absent' must be there on every rank", distributed.from_field, part, "absent")


def the_metric_from_a_field_leaves_room_for_curved_walls():
    mesh = round_shapes.ball(14, 2)
    mesh.cell_data["half"] = (shapes.centres(mesh)[:, 0] > 0).astype(np.int32)
    mesh.point_data["front"] = np.tanh(8 * mesh.points[:, 1])
    part, asked = distributed.scatter(mesh), {"cells": 4000, "materials": "half"} | PLACE
    loose, tight = (planish.metric.from_field(mesh, "front", max_deviation=d, **asked) for d in (0.1, 2e-5))
    assert np.linalg.det(tight).sum() < 0.7 * np.linalg.det(loose).sum()
    ours = distributed.from_field(part, part.mesh.point_data["front"].tolist(), max_deviation=2e-5, **asked)
    np.testing.assert_allclose(np.linalg.det(ours), np.linalg.det(tight[part.ids]), rtol=0.1)


def an_error_on_one_rank_is_raised_on_all():
    mesh, last = shapes.box(16, 2), RANK == SIZE - 1
    part = distributed.scatter(mesh)
    sizes = np.where(last & (np.arange(len(part.ids)) == 3), np.nan, 0.1)
    bad_id = of_all(int(part.ids[3]))[-1]
    raised(
        PlanishError,
        f"the vertex with the id {bad_id} is not finite",
        distributed.adapt,
        part,
        sizes,
        **PLACE,
    )

    def failing(kind, match, action):
        rounds_begun = []

        def metric(points):
            if last and rounds_begun:
                action()
            return np.full(len(points), 0.05)

        raised(
            kind,
            match,
            distributed.adapt,
            part,
            metric,
            progress=lambda *step: rounds_begun.append(step),
            **PLACE,
        )

    class Unpicklable(Exception):
        pass

    def throw():
        raise Unpicklable("its class is local")

    failing(MemoryError, "allocate", lambda: np.empty(2**59))
    failing(KeyboardInterrupt, None, lambda: signal.raise_signal(signal.SIGINT))
    failing(Exception, "its class is local", throw)
    raised(
        PlanishError,
        "asks for about .* that max_cells allows",
        distributed.adapt,
        part,
        0.01,
        max_cells=999,
        **PLACE,
    )
    raised(PlanishError, "free memory", distributed.adapt, part, 1e-7, **PLACE)
    raised(
        PlanishError, "no cells, facets or edges have the tag 5", distributed.improve, part, frozen=5, **PLACE
    )
    raised(TypeError, "sweep", distributed.smooth, part, **({"sweep": 1} if last else {}))
    assert distributed.quality(part).cells == len(mesh.cells)  # the ranks are still in step


def mistakes_and_other_kinds_of_mesh_are_refused():
    mesh, last = shapes.with_sides(shapes.box(6, 2)), RANK == SIZE - 1
    part = distributed.scatter(mesh)

    def refused(match, **changes):
        ids = changes.pop("ids", part.ids)
        changed = Part(dataclasses.replace(part.mesh, **changes), ids) if last else Part(part.mesh, part.ids)
        raised(PlanishError, match, distributed.adapt, changed, 0.2, **PLACE)

    count = len(part.ids)
    refused("periodic boundaries cannot be handled on many ranks", periodic=[[0, 1]])
    refused("second-order cells cannot", mid_nodes=part.mesh.cells)
    refused("two vertices with the id 0", ids=np.zeros(count, int))
    refused("ids must be one integer for each", ids=part.ids[1:])
    refused("there is no vertex", cells=part.mesh.cells + 1)
    refused("ids must name the same vertex on all ranks", points=part.mesh.points + 0.01)
    refused("differ in their field 'u'", point_data={"u": np.zeros(count)})
    refused("facets that are on no cell", facets=[[0, count - 1]], facet_tags=[1])
    raised(
        PlanishError,
        "listed twice|on two ranks|to one rank only",
        distributed.smooth,
        Part(mesh, np.arange(len(mesh.points))),
    )
    raised(
        PlanishError,
        "gradation must be the same on all ranks",
        distributed.adapt,
        part,
        0.2,
        gradation=2 + RANK,
    )
    raised(PlanishError, "surfaces cannot", distributed.improve, distributed.scatter(round_shapes.torus(6)))
    raised(PlanishError, "solver='openfoam' cannot", distributed.improve, part, solver="openfoam")
    raised(PlanishError, "expected a planish.distributed.Part", distributed.smooth, mesh if last else part)
    raised(PlanishError, "no triangles or tetrahedra on any rank", distributed.smooth, Part(None))


def assert_same(first, second):
    invariants.check_identical(first, second)
    for name in ("corners", "pinned", "required"):
        assert np.array_equal(getattr(first, name), getattr(second, name)), name
    for name in ("point_data", "cell_data", "edge_data"):
        np.testing.assert_equal(getattr(first, name), getattr(second, name))


def sample_for_files():
    mesh = shapes.with_sides(shapes.with_halves(shapes.box(4, 3, jitter=0.2)))
    mesh.points = np.vstack([mesh.points, [[2, 2, 2]]])  # which is in no cell
    count, random = len(mesh.points), np.random.default_rng(0)
    mesh.edges, mesh.edge_tags, mesh.corners, mesh.pinned = [[0, 1], [1, 2]], [8, 9], [0, count - 1], [7, 70]
    mesh.edge_data = {"medit:ridge": np.array([0, 1], np.int32)}
    mesh.point_data = {
        "medit:ref": np.arange(count, dtype=np.int32) % 3,
        "sol0": shapes.wavy_metric(3, 0.3)(mesh.points),
    }
    mesh.point_data["sol1"] = mesh.point_data["sol0"] + (np.arange(count) == 5)[:, None, None] * np.tri(3)
    return dataclasses.replace(mesh, cell_data={"cell_sol0": random.random(len(mesh.cells))})


def medit_files_go_through_all_ranks_unchanged():
    with together():
        if not RANK:
            planish.write("a.meshb", sample_for_files(), solution="a.solb")
            Path("a.sol").unlink(missing_ok=True)
    serial, part = planish.read("a.meshb"), distributed.read("a.meshb")
    assert not part.mesh.source.fingerprint, "it has passed through the serial reader"
    assert_same(of_all(distributed.gather(part))[0], serial)
    for name, version in (("b: é.meshb", None), ("c.meshb", "4")):
        distributed.write(name, part, version=version)
        assert_same(planish.read(name), serial)
    distributed.write("d.meshb", Part(part.mesh, part.ids * 2**35, numbers=part.numbers))
    assert_same(planish.read("d.meshb"), serial)
    distributed.write("e.mesh", part)
    assert_same(of_all(distributed.gather(distributed.read("e.mesh")))[0], serial)

    with together():
        if not RANK:
            Path("short.meshb").write_bytes(Path("a.meshb").read_bytes()[:5000])
    raised(PlanishError, "cannot read short.meshb", distributed.read, "short.meshb")
    raised(PlanishError, "cannot read absent.meshb", distributed.read, "absent.meshb")
    raised(PlanishError, "cannot write no/a.meshb: the folder", distributed.write, "no/a.meshb", part)


def ties_to_a_cad_model_come_through():
    mesh = round_shapes.ball(6, 2)
    mesh.facets = shapes.boundary_facets(mesh)
    mesh.facet_tags = 1 + (shapes.centres(mesh, mesh.facets)[:, 1] > 0)
    with together():
        if not RANK:
            planish.write("disc.mesh", mesh)
            ends = {
                (vertex + 1, tag)
                for row, tag in zip(mesh.facets, mesh.facet_tags, strict=True)
                for vertex in row
            }
            ties = "".join(f"{vertex} {tag} {mesh.points[vertex - 1, 0]} 0\n" for vertex, tag in sorted(ends))
            text = Path("disc.mesh").read_text()
            Path("disc.mesh").write_text(
                text.replace("End", f"VerticesOnGeometricEdges {len(ends)}\n{ties}End")
            )
    part = distributed.adapt(distributed.read("disc.mesh"), 0.1, **PLACE)
    with warnings.catch_warnings(action="ignore", category=FormatWarning):  # of the vertices that have moved
        distributed.write("finer.meshb", part)
    for whole in (of_all(distributed.gather(part))[0], planish.read("finer.meshb")):
        on_curves = evidence.whole_entities(whole, whole.source.evidence)
        assert evidence.entities_in(on_curves) == {(1, 1), (1, 2)}
        assert np.array_equal(np.unique(evidence.vertices_in(on_curves)), np.unique(whole.facets))
    (ties,) = whole.source.layout.ties
    assert len(ties.vertices) >= 4 and np.array_equal(ties.parameters[:, 0], ties.places[:, 0])


def a_write_that_fails_on_one_rank_leaves_the_old_files():
    import resource

    part = distributed.scatter(sample_for_files())
    for name in ("old.meshb", "old.pvtu"):
        distributed.write(name, part)
        before, limits = (
            {path: path.read_bytes() for path in Path().iterdir()},
            resource.getrlimit(resource.RLIMIT_FSIZE),
        )
        of_all(None)
        if RANK == SIZE - 1:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        moved = dataclasses.replace(part, mesh=dataclasses.replace(part.mesh, points=2 * part.mesh.points))
        raised(PlanishError, f"cannot write {name}", distributed.write, name, moved)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert {path: path.read_bytes() for path in Path().iterdir()} == before
        of_all(None)


def pvtu_has_a_piece_for_each_rank():
    mesh = with_fields(shapes.with_sides(shapes.with_halves(shapes.box(4, 3))))
    mesh.groups = (Group("inlet", 2, 1),)
    distributed.write("run.pvtu", distributed.scatter(mesh))
    assert len(list(Path().glob("run_*.vtu"))) == SIZE
    alone = distributed.read("run.pvtu", MPI.COMM_SELF)
    assert not alone.mesh.source.fingerprint, "it has passed through the serial reader"
    for whole in (
        planish.read("run.pvtu"),
        alone.mesh,
        of_all(distributed.gather(distributed.read("run.pvtu")))[0],
    ):
        invariants.check(mesh, whole)
        assert (len(whole.points), len(whole.facets), whole.names) == (
            len(mesh.points),
            len(mesh.facets),
            mesh.names,
        )
        assert mass(whole) == pytest.approx(mass(mesh))


def command(line):
    with (
        redirect_stdout(StringIO()) as out,
        redirect_stderr(StringIO()) as errors,
        pytest.raises(SystemExit) as end,
    ):
        app([*line.split(), "--mpi", "--threads", "1", "--device", PLACE["device"]])
    assert not RANK or not out.getvalue() + errors.getvalue()
    return end.value.code, *of_all((out.getvalue(), errors.getvalue()))[0]


def the_command_prints_once():
    mesh = shapes.with_sides(shapes.box(12, 2))
    with together():
        if not RANK:
            planish.write("in.meshb", mesh)
            planish.write("in.inp", mesh)
            with open("in.inp", "a") as deck:
                deck.write("*STEP\n*STATIC\n*CLOAD\n100,1,5.\n*END STEP\n")
            for name in ("sizes.solb", "sizes.sol"):
                planish.io.write_solution(name, {"size": 0.04 + 0.04 * mesh.points[:, 0]}, mesh)
    code, printed, _ = command("adapt in.meshb out.meshb --metric sizes.solb --write-metric used.solb --json")
    record, result = json.loads(printed), planish.read("out.meshb")
    assert code == 0 and record["after"]["cells"] == len(result.cells) and record["rounds"]
    invariants.check(planish.read("in.meshb"), result)
    (used,) = planish.io.read_solution("used.solb", result).values()
    np.testing.assert_allclose(used[:, 0, 0], result.point_data["sol0"] ** -2)
    assert planish.quality(result, used).mean == pytest.approx(record["after"]["mean"])
    assert "wrote out.vtu" in command("smooth in.meshb out.vtu --metric sizes.sol")[1]
    assert np.array_equal(planish.read("out.vtu").cells, mesh.cells)
    code, printed, errors = command("quality out.meshb --metric sol0 --min 0.99")
    assert code == 1 and f"{len(result.cells):,} triangles" in printed and "below --min" in errors
    assert "from sol0" in command("adapt out.meshb again.pvtu --field sol0 --cells 200")[1]
    assert command("improve in.meshb out.su2")[0] == 0 and len(planish.read("out.su2").facets)
    assert command("adapt in.inp out.inp --size 0.05")[0] == 0
    nodes = Path("out.inp").read_text().partition("*ELEMENT")[0].splitlines()
    (loaded,) = (line.split(",")[1:3] for line in nodes if line.split(",")[0].strip() == "100")
    assert list(map(float, loaded)) == pytest.approx(mesh.points[99])
    code, _, errors = command("improve in.meshb never.meshb --report page.html")
    assert code == 1 and errors.count("error: --report cannot") == 1 and not Path("never.meshb").exists()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        outcome = globals()[name]()
        if len(set(of_all(outcome))) == 1 and not RANK:
            print(name, outcome or "passed", flush=True)
