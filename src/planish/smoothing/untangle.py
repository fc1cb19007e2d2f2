"""Newton's method on a distortion that stays finite for inverted cells.

The determinant V is replaced by (V + √(V² + 4δ²))/2, after Escobar and others (2003). δ is 0 in a valid
star, so the tangle spreads only as far as it needs room.
"""

import math

import numpy as np

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add_scaled, dot, filled, scale, sub, take
from planish.domain.scoring import cells_below, shapes_of
from planish.domain.working import FIXED, LEADERS, ON_CURVE, Tables, WorkingMesh, corner_metric, metric_at
from planish.memory import Array
from planish.metric.field import refresh
from planish.numerics.distortion import add_derivatives, distortion_terms
from planish.numerics.simplex import FLAT, regular_determinant, spokes_to
from planish.numerics.tensors import diagonal
from planish.numerics.vectors import distance, perpendicular, unit
from planish.problem import Problem
from planish.smoothing.sweeps import Method, Sweeper
from planish.smoothing.unfold import softened, unfold
from planish.smoothing.visit import MOVE, NUDGE, Flags, Visits, allowed_step, move, take_turn
from planish.topology.colouring import colour_all
from planish.topology.elements import ABSENT, facet_ends, is_cell, present
from planish.topology.stars import others_at, star

SOFTEST = 0.3  # δ, as a share of the mean size in the star
HARDEST = 1e-4
HARDENING = 0.7  # of δ, from each round to the next
SWEEPS_PER_ROUND = 4
PATIENCE = 30  # rounds without a new low in the number of tangled cells
MOST_ROUNDS = 200
SHALLOW = 8  # rounds; a tangle that outlasts them is too deep to undo one vertex at a time
FACET_KEPT = 0.5  # the least share of its size that one move leaves a facet
STEPS = 2
HALVINGS = 8
WAKE = 1e-4  # the share of a valid star's cost that a move must gain to wake the neighbours


@device_function
def _softness(mesh: Tables, vertex: int, share: float) -> float:
    point, own = mesh.points[vertex], metric_at(mesh.metric, vertex)
    sizes, regular, cells, least, valid = 0.0, 0.0, 0, 0.0, True
    for place in star(mesh.stars, vertex):
        rest = others_at(mesh.stars, place)
        if is_cell(rest):
            spokes = spokes_to(point, take(mesh.points, rest))
            volume, _, squares, _ = distortion_terms(spokes, corner_metric(mesh.metric, vertex, own, rest))
            ideal = regular_determinant(spokes, squares)
            sizes, regular, cells, least = sizes + abs(volume), regular + ideal, cells + 1, min(least, volume)
            valid &= volume > 100.0 * FLAT * ideal
    return 0.0 if valid else max(share * max(sizes, 1e-6 * regular) / cells, -0.1 * least)


@device_function
def _model(mesh: Tables, vertex: int, point: Row, delta: float) -> tuple[float, Row]:
    """The cost, and its gradient and Hessian."""
    own, cost, sums = metric_at(mesh.metric, vertex), 0.0, (filled(point, 0.0), diagonal(point, 0.0))
    for place in star(mesh.stars, vertex):
        rest = others_at(mesh.stars, place)
        if not is_cell(rest):
            continue
        spokes = spokes_to(point, take(mesh.points, rest))
        metric = corner_metric(mesh.metric, vertex, own, rest)
        terms = distortion_terms(spokes, metric)
        if terms.spread > 0.0:
            soft, root = softened(terms.volume, delta)
            distortion = regular_determinant(spokes, terms.spread) / soft
            reciprocals = (1.0 / root, 1.0 / terms.spread)
            sums = add_derivatives(sums, spokes, metric, terms, reciprocals, (distortion, distortion, 0.0))
            cost += distortion
    return cost, sums


@device_function
def _on_fold(mesh: Tables, vertex: int) -> bool:
    """Whether a flat face has doubled back at this vertex, which must then pass its neighbours after all."""
    here, classification = mesh.points[vertex], mesh.classification[vertex]
    onward, angles = filled(here, 0.0), 0.0
    for place in star(mesh.stars, vertex):
        rest = others_at(mesh.stars, place)
        if present(rest) == classification and not is_cell(rest):
            a, b = facet_ends(rest)
            near, far = unit(sub(mesh.points[a], here)), unit(sub(mesh.points[b], here))
            onward = add_scaled(onward, near, 1.0)
            angles = angles + 2.0 * math.asin(min(0.5 * distance(near, far), 1.0))
    return dot(onward, onward) > 0.5 if classification == ON_CURVE else abs(angles - 2.0 * math.pi) > 1e-6


@device_function
def _keeps_facets(mesh: Tables, vertex: int, point: Row) -> bool:
    """Inverted cells do not stop a sliding vertex from passing its neighbours, which would fold its face."""
    here, kept = mesh.points[vertex], True
    for place in star(mesh.stars, vertex):
        rest = others_at(mesh.stars, place)
        if not is_cell(rest):
            a, b = facet_ends(rest)
            old, new = sub(mesh.points[a], here), sub(mesh.points[a], point)
            if a != b:
                old = perpendicular(old, sub(mesh.points[b], here))
                new = perpendicular(new, sub(mesh.points[b], point))
            kept &= dot(old, new) >= FACET_KEPT * dot(old, old)
    return kept


@kernel
def _untangle(i: int, mesh: Tables, visits: Visits, share: Table) -> None:
    vertex = take_turn(mesh, visits, i)
    if vertex == ABSENT:
        return
    delta = _softness(mesh, vertex, share[0])
    unfolding = mesh.classification[vertex] < len(mesh.points[0]) and _on_fold(mesh, vertex)
    best = trial = step = mesh.points[vertex]
    first = least = math.inf
    steps = 0
    for _ in range(STEPS + HALVINGS):
        cost, (gradient, hessian) = _model(mesh, vertex, trial, delta)
        if cost < least and (unfolding or _keeps_facets(mesh, vertex, trial)):
            first, least, best = cost if steps == 0 else first, cost, trial
            steps += 1
            step = allowed_step(mesh, vertex, hessian, scale(gradient, -1.0))
            if steps > STEPS or not -dot(gradient, step) > 0.1 * WAKE * cost:
                break
            step = scale(step, 1.5)
        else:
            step = scale(step, 0.4)
        trial = add_scaled(best, step, 1.0)
    if steps > 1 or delta > 0.0:
        move(mesh, visits.flags, vertex, best, MOVE if delta > 0.0 or first - least > WAKE * first else NUDGE)


@kernel
def _wake_corners(i: int, cells: Table, elements: Table, classification: Table, active: Table) -> None:
    for vertex in elements[cells[i]]:
        active[vertex] = classification[vertex] != FIXED


def untangle(work: WorkingMesh, groups: list[Array], moved: Array) -> bool:
    """Move vertices until no cell is flat or inverted, or no headway is made; and say if it was the first.

    Each vertex keeps the metric that it has, so the caller must read it again where `moved` gets set.
    """
    device = work.device
    flags = Flags(device.zeros(work.vertex_count, np.uint8), moved, device.empty(0, np.uint8))
    share = device.empty(1, np.float64)
    sweeper = Sweeper(work, None, Method(_untangle, None, share), groups, flags)

    def in_rounds(most: int) -> bool:
        fewest, stalled, softness, rounds = math.inf, 0, SOFTEST, 0
        while len(tangled := _tangled(work)):
            fewest, stalled = (len(tangled), 0) if len(tangled) < fewest else (fewest, stalled + 1)
            if not stalled:
                best = device.clone(work.points)
            if stalled > PATIENCE or (rounds := rounds + 1) > most:
                device.copy(best, work.points)  # a tangle that cannot be undone spreads, and hides its cause
                return False
            if stalled:
                softness = softness * HARDENING if softness > HARDEST else SOFTEST
            share.fill(softness)
            device.run(_wake_corners, len(tangled), tangled, work.elements, work.classification, flags.active)
            sweeper.run(SWEEPS_PER_ROUND)
        return True

    if not work.is_surface:
        start = device.clone(work.points)
        if in_rounds(SHALLOW):
            return True
        # A deep tangle drags the boundary along with it, so those rounds are taken back.
        device.copy(start, work.points)
        flags.active.fill(0)
        unfold(work, _tangled(work), moved)
    return in_rounds(MOST_ROUNDS)


def _tangled(work: WorkingMesh) -> Array:
    return cells_below(work, shapes_of(work, None), FLAT)


def open_tangles(problem: Problem, work: WorkingMesh, moved: Array) -> bool:
    """`untangle` with curved and periodic boundaries held, and the metric read again where vertices moved."""
    if work.is_surface:  # its triangles cannot be inverted, and those without area need reconnecting
        return False
    held = work.holding(problem.geometry.curved_vertices())
    if work.periodic:
        held = held.holding(work[LEADERS], unless=ABSENT)
        held.rotations = None
    opened = untangle(held, colour_all(held.topology, held.periodic, held.classification)[1], moved)
    refresh(work, problem.varying_metric, moved)
    return opened
