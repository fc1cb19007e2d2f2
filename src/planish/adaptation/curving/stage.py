"""Curve the cells, and repair those that fold: by bending edges, then by halving them, then by giving way."""

import dataclasses
from typing import NamedTuple

import numpy as np

from planish.adaptation.cavity.elements import ORIGINS
from planish.adaptation.curving.bending import BARELY_OPEN, bend, straighten
from planish.adaptation.curving.placing import HELD, INNER, Curved, exact_geometry, place_nodes
from planish.adaptation.moves import smooth_listed, snap_pending
from planish.adaptation.operators.halve import HalveRule
from planish.adaptation.passes import run_pass
from planish.adaptation.rules import polishing_rules
from planish.adaptation.stages import snap
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import focus
from planish.compute import Table, device_function, kernel, reduce, select
from planish.compute.primitives import add, atomic_max, entry, pick, scale, widen
from planish.compute.rows import gather
from planish.domain.constraints import AT_FOLD, with_more
from planish.domain.scoring import cells_below, centre_of
from planish.domain.working import ON_CURVE, PARENTS, Tables
from planish.errors import TangleError
from planish.memory import Array
from planish.numerics.quadratic import cell_net, node_of, solid_net, straight_jacobian
from planish.numerics.simplex import determinant, spokes_of
from planish.numerics.vectors import distance
from planish.problem import Problem
from planish.topology.elements import ABSENT, is_cell, rank_of
from planish.topology.stars import Stars, row_at, star

POOR_JACOBIAN = 0.1  # below this, a cell is worth further vertices
HALVING_ROUNDS, HALVING_PASSES = 5, 4  # each round leaves a quarter of an edge's sag
SMOOTHING_SWEEPS = 3  # after a round. Swaps might undo it
MOST_ATTEMPTS = 3  # at the whole job, each with more of the input's cells kept


class Curving(NamedTuple):
    curved: Curved
    folded: Array  # cells
    straightened: int  # how many nodes have left the geometry


@device_function
def _edge(curved: Curved, cell: int, i: int, j: int) -> int:
    return node_of(curved.nodes, cell, i, j) - curved.first


@device_function
def _rank(mesh: Tables, curved: Curved, edge: int) -> int:
    """Of the curve, face or region that an edge is on."""
    return rank_of(mesh.stars.elements[curved.supports[edge]])


@device_function
def _across_flat_corner(mesh: Tables, curved: Curved, cell: int, corner: int) -> int:
    """A corner is flat at any size if two of its edges are on one smooth curve, or all on one smooth face.

    Halving an edge across from it gives it another. Returns the freest of those edges, or ABSENT.
    """
    corners, best, most = len(curved.nodes.cells[0]), widen(ABSENT), (0, 0.0)
    on_curve = mesh.classification[entry(curved.nodes.cells, cell, corner)] <= ON_CURVE
    on_face = corners == 4
    for other in range(corners):
        on_face &= other == corner or _rank(mesh, curved, _edge(curved, cell, corner, other)) <= 2
    for i in range(corners):
        for j in range(i):
            if i == corner or j == corner:
                continue
            near, far = _edge(curved, cell, corner, i), _edge(curved, cell, corner, j)
            closing = on_curve and _rank(mesh, curved, near) == _rank(mesh, curved, far) == 1
            edge = _edge(curved, cell, i, j)
            a, b = curved.edges.ends[edge]
            merit = _rank(mesh, curved, edge) + corners * closing, distance(mesh.points[a], mesh.points[b])
            if (closing or on_face) and curved.freedoms[edge] != HELD and merit > most:
                best, most = edge, merit
    return best


@device_function
def _most_bent(mesh: Tables, curved: Curved, cell: int) -> int:
    """Of the cell's edges that are on the geometry and not held, or ABSENT."""
    best, most = widen(ABSENT), 0.0
    for node in curved.nodes.mids[cell]:
        edge = node - curved.first
        a, b = curved.edges.ends[edge]
        sag = distance(curved.points[node], scale(add(mesh.points[a], mesh.points[b]), 0.5))
        if sag > most and curved.freedoms[edge] != HELD and _rank(mesh, curved, edge) < len(mesh.points[0]):
            best, most = edge, sag
    return best


@device_function
def _beside_held(mesh: Tables, curved: Curved, cell: int) -> int:
    """The longest inner edge of a cell that has a held one, or ABSENT. Its middle is free to move away."""
    best, most, held = widen(ABSENT), 0.0, False
    for node in curved.nodes.mids[cell]:
        edge = node - curved.first
        a, b = curved.edges.ends[edge]
        held |= curved.freedoms[edge] == HELD
        if curved.freedoms[edge] == INNER and distance(mesh.points[a], mesh.points[b]) > most:
            best, most = edge, distance(mesh.points[a], mesh.points[b])
    return best if held else widen(ABSENT)


@kernel
def _choose_edges(i: int, cells: Table, mesh: Tables, curved: Curved, others: Table) -> None:
    cell, edge = widen(cells[i]), widen(ABSENT)
    net = solid_net(cell_net(curved.points, curved.nodes, cell))
    for corner in range(len(net)):
        if edge == ABSENT and abs(
            determinant(spokes_of(pick(net, corner)))
        ) < POOR_JACOBIAN * straight_jacobian(net):
            edge = _across_flat_corner(mesh, curved, cell, corner)
    edge = _most_bent(mesh, curved, cell) if edge == ABSENT else edge
    edge = _beside_held(mesh, curved, cell) if edge == ABSENT else edge
    if edge != ABSENT:
        atomic_max(others, entry(curved.edges.ends, edge, 0), entry(curved.edges.ends, edge, 1))


def _halve_edges(run: Adaptation, curved: Curved, cells: Array) -> bool:
    """One of each of these cells. Says whether any could be halved."""
    work, device, halved = run.work, run.work.device, 0
    others = device.zeros(work.vertex_count, np.int32)  # the higher end of an edge is never 0
    device.run(_choose_edges, len(cells), cells, work.tables, curved, others)
    vertices, rules = select(device, others), polishing_rules(work.dimension, 0.0, run.sizes is not None)
    run.thresholds, stranded = rules.thresholds, len(run.problem.geometry.pending(work))
    focus(work, cells)
    for _ in range(HALVING_PASSES):
        halved += run_pass(run, HalveRule(others), vertices)
    for _ in range(SMOOTHING_SWEEPS if halved else 0):
        smooth_listed(run, rules.smooth)
        snap_pending(run)
    if len(run.problem.geometry.pending(work)) > stranded:  # as in a wall that is thinner than its chords sag
        snap(run)
    return halved > 0


def curve(run: Adaptation) -> Curving:
    run.progress.begin("curve")
    work, last, futile = run.work, None, 0
    for done in range(HALVING_ROUNDS + 1):
        curved = place_nodes(run.problem, work)
        visits = bend(work, exact_geometry(run.problem, work), curved)
        poor = cells_below(work, visits.jacobians, POOR_JACOBIAN)
        now = len(poor), float(reduce(work.device, visits.jacobians, "min"))
        futile += last is not None and now[0] >= last[0] and now[1] <= last[1]
        stuck = futile > (now[1] <= BARELY_OPEN)  # a fold is worth a second try
        if not len(poor) or stuck or done == HALVING_ROUNDS or not _halve_edges(run, curved, poor):
            break
        last = now
    straightened = len(straighten(work, curved, visits)) if len(poor) else 0
    return Curving(curved, cells_below(work, visits.jacobians, 0.0), straightened)


@kernel
def _mark_old_cells(i: int, rows: Table, origins: Table, stars: Stars, marks: Table) -> None:
    """The corners of the input's cells at those of the vertices in `rows` that it has."""
    for vertex in rows[i]:
        for place in star(stars, widen(origins[vertex])) if origins[vertex] >= 0 else range(0):
            for corner in row_at(stars, place):
                if is_cell(row_at(stars, place)):
                    marks[corner] = 1


def after_folds(run: Adaptation, folded: Array, attempt: int) -> Problem:
    """The problem to try instead.

    What is still folded has a curved edge that is held. The input's own cells may well fit there.
    """
    problem, work, device = run.problem, run.work, run.work.device
    if attempt + 1 >= MOST_ATTEMPTS:
        cells = sorted(set(device.fetch(gather(device, work[PARENTS], folded)).tolist()))
        place = ", ".join(f"{x:.6g}" for x in centre_of(work, int(device.fetch(folded)[0])))
        more = f" and in {len(folded) - 1} more" if len(folded) > 1 else ""
        cause = (
            ", as surfaces would have crossed otherwise. Give a finer mesh of that place."
            if problem.attempt
            else ": frozen, pinned, or on a fixed boundary, a crack or a contact face. "
            "Free them, or correct them in the input."
        )
        raise TangleError(
            f"the Jacobian is negative in the second-order cell at ({place}){more}, and the nodes that "
            f"fold it are held{cause}",
            cells,
        )
    marks, rows = device.zeros(problem.input.vertex_count, np.uint8), gather(device, work.elements, folded)
    device.run(_mark_old_cells, len(rows), rows, work[ORIGINS], problem.input.stars, marks)
    held = with_more(problem.input, problem.periodicity, problem.constraints, select(device, marks), AT_FOLD)
    return dataclasses.replace(problem, constraints=held)
