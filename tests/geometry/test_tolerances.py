"""How far facets may be from the geometry, and that surfaces never come to cross."""

from dataclasses import replace

import invariants
import numpy as np
import parts
import pytest
import round_shapes
import shapes
from internals import problem_of

import planish
from planish import PlanishError
from planish.compute import choose_device
from planish.domain.input import load
from planish.geometry import surroundings
from planish.topology.crossings import find_crossings


def annulus(inner, outer, segments=100, turn=0.0):
    def ring(angle, share):
        return (inner + (outer - inner) * share[:, None]) * np.c_[np.cos(angle + turn), np.sin(angle + turn)]

    return round_shapes.wrapped(segments, 1, ring)


def with_rims(mesh):
    facets = shapes.boundary_facets(mesh)
    tags = np.rint(np.linalg.norm(mesh.points[facets[:, 0]], axis=1)).astype(np.int32)
    return replace(mesh, facets=facets, facet_tags=tags)


def sags(mesh, tag):
    return tag - np.linalg.norm(shapes.centres(mesh, mesh.facets[mesh.facet_tags == tag]), axis=1).min()


@pytest.mark.parametrize(
    ("given", "inner", "outer"),
    [(1e-3, 1e-3, 1e-3), ({2: 1e-4}, 1e-4, 0.07), ({5: 0.1, None: 1e-3}, 1e-3, 0.1)],
)
def test_max_deviation_is_a_length_or_lengths_by_tag(device, given, inner, outer):
    out = planish.adapt(with_rims(annulus(2, 5)), 10.0, max_deviation=given, device=device)
    assert 0.3 * inner < sags(out, 2) <= 1.02 * inner and sags(out, 5) <= 1.02 * outer
    assert sags(out, 5) > 0.1 * outer


def test_max_deviation_of_a_material_bounds_its_faces_and_ridges(device):
    drum = parts.turned([(0, 0), (1, 0), (1, 1), (0, 1)], 200)
    mesh = parts.together(drum, replace(drum, points=drum.points + np.array([0, 0, 5.0])))
    out = planish.adapt(mesh, 1.0, max_deviation={1: 1e-3}, device=device)
    edges = out.points[np.vstack([out.cells[:, :2], out.cells[:, 1:], out.cells[:, ::2]])]
    round_ones = edges[(np.hypot(edges[..., 0], edges[..., 1]) > 1 - 1e-5).all(axis=1)].mean(axis=1)
    depths = 1 - np.hypot(*round_ones[:, :2].T)
    on_side = abs(round_ones[:, 2] % 5 - 0.5) < 0.499
    assert depths[on_side & (round_ones[:, 2] < 2)].max() < 1e-3 < 3e-3 < depths[on_side].max()


@pytest.mark.parametrize(
    ("given", "cause"), [(0, "max_deviation must"), ({2: -1}, "of 2"), ({7: 1}, "tag 7")]
)
def test_a_bad_max_deviation_is_named(given, cause):
    with pytest.raises(PlanishError, match=cause):
        planish.adapt(with_rims(annulus(2, 5)), 1.0, max_deviation=given)


def crossings(mesh):
    own = load(choose_device("cpu"), mesh)
    return find_crossings(own.device, own.points, own.elements[: own.element_count]).total


@pytest.mark.parametrize(("gap", "size"), [(1e-3, 0.1), (0.01, 0.4)])
def test_a_shaft_stays_clear_of_its_bore(device, gap, size):
    out = planish.adapt(
        parts.together(annulus(0.5, 1), annulus(1 + gap, 1.5, turn=0.02)), size, device=device
    )
    assert not crossings(out) and not any("would have crossed" in note for note in out.summary.notes)


@pytest.mark.parametrize("verb", ["smooth", "adapt"])
def test_the_last_check_stands_behind_the_tolerances(device, verb, monkeypatch):
    monkeypatch.setattr(surroundings, "NO_GAP", 1.0)  # so that no gap is seen
    random = np.random.default_rng(0)

    def ring(inner, outer, turns):
        mesh = annulus(inner, outer, 40)
        angles = np.arctan2(*mesh.points.T[::-1]) + turns.repeat(2)
        radii = np.linalg.norm(mesh.points, axis=1, keepdims=True)
        return replace(mesh, points=radii * np.c_[np.cos(angles), np.sin(angles)])

    turns = random.uniform(-0.05, 0.05, 40)
    mesh = parts.together(ring(0.8, 1, turns), ring(1 + 1e-5, 1.5, turns))
    out = getattr(planish, verb)(mesh, *[0.3] * (verb == "adapt"), device=device)
    invariants.check(mesh, out, tolerance=0.03)
    assert not crossings(out) and any("would have crossed" in note for note in out.summary.notes)


def test_faces_that_cross_already_are_not_held_for_it(device):
    mesh = parts.together(annulus(0.5, 1, 30), annulus(1, 1.5, 47, turn=0.01))
    assert crossings(mesh)
    assert not any(
        "would have crossed" in note for note in planish.adapt(mesh, 0.1, device=device).summary.notes
    )


@pytest.mark.parametrize("seed", range(24))
def test_random_tessellations_fans_thin_bodies_and_gaps_end_valid(device, seed):
    random = np.random.default_rng(seed)
    segments, thin = int(random.choice([12, 31, 90])), 10 ** random.uniform(-3, -1.5)
    heights = np.cumsum(random.uniform(0.1, 1, random.integers(2, 5)))
    sides = np.c_[random.uniform(0.5, 1, len(heights)), heights]
    solid = np.vstack(
        [(0, heights[0] - random.uniform(0, 0.5)), sides, (0, heights[-1] + random.uniform(0, 2))]
    )
    if seed % 4 == 0:
        mesh = parts.turned(solid, segments)
    elif seed % 4 == 1:  # a thin wall round it
        mesh = parts.turned(np.vstack([sides, sides[::-1] + np.array([thin, 0]), sides[:1]]), segments)
    elif seed % 4 == 2:  # and a sleeve, a little way off
        sleeve = np.vstack(
            [sides + np.array([thin, 0]), (2, heights[-1]), (2, heights[0]), sides[0] + (thin, 0)]
        )
        mesh = parts.together(parts.turned(solid, segments), parts.turned(sleeve, segments))
    else:  # a box that is squashed until its faces meet gently
        axes = shapes.rotation(3, seed)
        mesh = shapes.box(3, 3, 0.3, seed)
        mesh = replace(mesh, points=mesh.points @ axes @ np.diag([thin, 1, 1]) @ axes.T)
    size = shapes.tensor([0.3 * thin, 0.3, 0.3], axes) if seed % 4 == 3 else random.uniform(0.15, 0.5)
    out = planish.adapt(mesh, size, device=device)
    invariants.check(mesh, out, tolerance=0 if seed % 4 == 3 else 0.08)
    assert not crossings(out)
    assert invariants.facets_of(out.cells)[2].max() == 2


def test_a_max_deviation_that_improve_does_not_meet_is_told(device):
    mesh = round_shapes.regular_polygon(12)
    assert (
        "12 facets are further" in planish.improve(mesh, max_deviation=1e-3, device=device).summary.notes[0]
    )
    assert not planish.improve(mesh, max_deviation=0.1, device=device).summary.notes


def test_flat_faces_far_from_the_origin_are_checked_as_curved_ones_are(backend):
    mesh = shapes.slanted(shapes.box(3, 3))
    assert not problem_of(backend, mesh).geometry.patches
    assert problem_of(backend, replace(mesh, points=mesh.points + 1e7)).geometry.patches
