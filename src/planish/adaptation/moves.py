"""Smoothing as a pass of adaptation: only where something has changed, and noting whom that concerns."""

from typing import Any

import numpy as np

from planish.adaptation.cavity.elements import COLOURS
from planish.adaptation.state import Adaptation
from planish.adaptation.tuning import SNAP_FLOOR, STRADDLE_FLOOR
from planish.adaptation.work_lists import TO_SMOOTH
from planish.compute import Table, kernel, select
from planish.compute.kernel import Kernel
from planish.compute.rows import scatter
from planish.domain.working import FIXED, Tables
from planish.geometry.model import PENDING
from planish.geometry.snapping import approach
from planish.geometry.straddling import find_straddling, free_to_straddle
from planish.memory import Array
from planish.metric.field import refresh
from planish.numerics.simplex import shape_at
from planish.smoothing.newton import newton
from planish.smoothing.sweeps import Method, Sweeper
from planish.smoothing.visit import Flags, confirm_shape
from planish.topology.colouring import UNCOLOURED, colour, group_by_colour
from planish.topology.orbits import Periodic, leader_of


@kernel
def _list_leaders(vertex: int, periodic: Periodic, listed: Table) -> None:
    if listed[vertex]:
        listed[leader_of(periodic, vertex)] = 1


@kernel
def _enlist(vertex: int, listed: Table, mesh: Tables, colours: Table, flags: Flags, to_colour: Table) -> None:
    leader = leader_of(mesh.periodic, vertex)
    flags.active[vertex] = wanted = listed[leader] and mesh.classification[vertex] != FIXED
    to_colour[vertex] = wanted and colours[leader] == UNCOLOURED
    flags.moved[vertex] = flags.refusals[vertex] = 0


def smooth_listed(run: Adaptation, tuning: Any, choose: Kernel = newton) -> int:
    """Smooth the vertices on the work list, and return how many they were. `tuning` is for `choose`."""
    work, device, colours, count = run.work, run.work.device, run.work[COLOURS], run.work.vertex_count
    active, moved, refusals, uncoloured = (device.empty(count, np.uint8) for _ in range(4))
    flags = Flags(active, moved, refusals, waking=0)
    if work.periodic:
        device.run(_list_leaders, count, work.periodic, work[TO_SMOOTH])
    device.run(_enlist, count, work[TO_SMOOTH], work.tables, colours, flags, uncoloured)
    work[TO_SMOOTH].fill(0)
    if not len(vertices := select(device, active)):
        return 0
    colour(work.topology, work.periodic, select(device, uncoloured), colours)
    groups = group_by_colour(work.device, work.periodic, vertices, colours)
    method = Method(choose, confirm_shape, tuning)
    # Unless it bears on a guarded shape, the metric is read once for all the moves, not by colour.
    early, late = (None, run.metric) if work.metric is None or not tuning.guard else (run.metric, None)
    Sweeper(work, early, method, groups, flags, run.problem.geometry).sweep()
    refresh(work, late, moved)
    run.assess(moved=moved)
    return len(vertices)


def snap_pending(run: Adaptation) -> int:
    """Try again to bring the vertices that are off the geometry onto it, and return how many they were."""
    work, geometry = run.work, run.problem.geometry
    if not len(vertices := geometry.pending(work)):
        return 0
    moved = work.device.zeros(work.vertex_count, np.uint8)
    colour(work.topology, work.periodic, vertices, work[COLOURS])
    for group in group_by_colour(work.device, work.periodic, vertices, work[COLOURS]):
        geometry.snap(work, group, max(SNAP_FLOOR, run.snap_floor), moved)
    refresh(work, run.metric, moved)
    run.assess(moved=moved)
    return len(vertices)


def _set_pending(run: Adaptation, vertices: Array, flag: int) -> None:
    scatter(run.work.device, run.work.device.full(len(vertices), flag, np.uint8), vertices, run.work[PENDING])


def drop_offsets(run: Adaptation) -> None:
    """Undo `straddle`, whose offsets would be spikes among finer facets."""
    geometry = run.problem.geometry
    if (straddled := geometry.straddled) is not None:
        _set_pending(run, free_to_straddle(run.work, geometry.on(run.work), straddled)[0], 1)
        snap_pending(run)


def straddle(run: Adaptation) -> None:
    """Give the vertices of a level set's interface their offsets, as far as the worst cell gets no worse."""
    if (straddled := run.problem.geometry.straddled) is None:
        return
    work, device, geometry = run.work, run.work.device, run.problem.geometry.on(run.work)
    vertices, free = free_to_straddle(work, geometry, straddled)
    if not len(vertices):
        return
    moved = device.zeros(work.vertex_count, np.uint8)
    least = max(run.worst(), shape_at(STRADDLE_FLOOR, work.dimension))
    colour(work.topology, work.periodic, vertices, work[COLOURS])
    _set_pending(run, vertices, 1)
    for group in group_by_colour(device, work.periodic, vertices, work[COLOURS]):
        targets = device.empty((len(group), work.space), np.float64)
        device.run(find_straddling, len(group), group, work.tables, geometry, free, targets)
        device.run(approach, len(group), group, work.tables, geometry, targets, least, moved)
    _set_pending(run, vertices, 0)
    refresh(work, run.metric, moved)
    run.assess(moved=moved)
