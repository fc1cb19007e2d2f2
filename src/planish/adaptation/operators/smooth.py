"""Smoothing as a pass of adaptation: only where something has changed, and noting whom that concerns."""

import numpy as np

from planish.adaptation.state import State
from planish.compute import Table, kernel, select
from planish.domain.working import PINNED
from planish.smoothing.newton import Tuning, confirm_shape, newton
from planish.smoothing.sweeps import Rule, Sweeper
from planish.smoothing.visit import Flags
from planish.topology.colouring import UNCOLOURED, colour, group_by_colour

SNAP_FLOOR = 0.01  # a shape, below which repeated tries do not squeeze a cell


@kernel
def _enlist(
    vertex: int, asked: Table, freedom: Table, colours: Table, flags: Flags, uncoloured: Table
) -> None:
    flags.active[vertex] = wanted = asked[vertex] and freedom[vertex] != PINNED
    uncoloured[vertex] = wanted and colours[vertex] == UNCOLOURED
    asked[vertex] = flags.moved[vertex] = flags.refusals[vertex] = 0


def relax(state: State, tuning: Tuning) -> int:
    """Smooth the vertices that are asked to, and return how many they were."""
    work, device, register, count = state.work, state.device, state.register, state.work.vertex_count
    active, moved, refusals = (device.empty(count, np.uint8) for _ in range(3))
    flags, uncoloured = Flags(active, moved, refusals, waking=0), device.empty(count, np.uint8)
    device.run(_enlist, count, state.agenda.smooth, work.freedom, register.colours, flags, uncoloured)
    vertices = select(device, flags.active)
    if len(vertices):
        colour(work, select(device, uncoloured), register.colours)
        groups = group_by_colour(work, vertices, register.colours)
        # Unless it bears on a guarded shape, the metric is read once for all the moves, not by colour.
        late = (
            state.sizing
            if state.sizing and state.sizing.varies and (work.metric is None or not tuning.guard)
            else None
        )
        Sweeper(
            work,
            None if late else state.sizing,
            Rule(newton, confirm_shape, tuning),
            groups,
            flags,
            state.surface,
        ).sweep()
        if late:
            late.refresh(flags.moved)
        state.assess(moved=flags.moved)
    return len(vertices)


def snap_pending(state: State) -> int:
    """Try again to bring the vertices that are off the geometry onto it, and return how many they were."""
    if not state.surface or not len(vertices := state.surface.pending()):
        return 0
    work, colours, moved = (
        state.work,
        state.register.colours,
        state.device.zeros(state.work.vertex_count, np.uint8),
    )
    colour(work, vertices, colours)
    for group in group_by_colour(work, vertices, colours):
        state.surface.snap(group, SNAP_FLOOR, moved)
    if state.sizing and state.sizing.varies:
        state.sizing.refresh(moved)
    state.assess(moved=moved)
    return len(vertices)
