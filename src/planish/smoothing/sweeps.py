"""The sweep loop: one colour after another, in place, until no vertex is active."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from planish.compute import Table, kernel, reduce
from planish.compute.kernel import Kernel
from planish.domain.working import PINNED, WorkMesh
from planish.geometry.model import Surface
from planish.memory import Array
from planish.metric.field import Sizing, new_probes
from planish.smoothing.sliding import slide
from planish.smoothing.visit import Flags, Trials

EVERY_FREEDOM = 4


class Rule(NamedTuple):
    """A method, ready to run on one mesh."""

    choose: Kernel
    confirm: Kernel | None  # judges trials once the metric has been read at them
    settings: Any


@kernel
def _wake_free(vertex: int, freedom: Table, active: Table) -> None:
    active[vertex] = freedom[vertex] != PINNED


def new_flags(work: WorkMesh) -> Flags:
    """All active that can move, and none moved."""
    active, moved, refusals = (work.device.zeros(work.vertex_count, np.uint8) for _ in range(3))
    work.device.run(_wake_free, work.vertex_count, work.freedom, active)
    return Flags(active, moved, refusals)


class Sweeper:
    """Applies a rule to groups of vertices. It holds the mesh's arrays as they are when it is made."""

    def __init__(
        self,
        work: WorkMesh,
        sizing: Sizing | None,
        rule: Rule,
        groups: list[Array],
        flags: Flags,
        surface: Surface | None = None,
    ) -> None:
        self._device, self._tables, self._rule, self._groups = work.device, work.tables, rule, groups
        self._flags, self._vertex_count = flags, work.vertex_count
        self._sizing = sizing if sizing and sizing.varies and rule.confirm else None
        self._sliding = (surface.skin, surface.projection is not None) if surface else None
        self._trials = None
        if rule.confirm:
            below = EVERY_FREEDOM if self._sizing else work.points.shape[1] if surface else 0
            rows = max(map(len, groups), default=0) if below else 0
            homes = None if work.metric is None else work.homes
            self._trials = Trials(below, new_probes(work, rows), work.device.empty(rows, np.float64), homes)
        self._replay: Callable[[], None] | None = None
        self._swept = 0

    def run_colour(self, colour: int) -> None:
        vertices = self._groups[colour]
        arguments = len(vertices), vertices, self._tables, self._flags, self._trials
        self._device.run(self._rule.choose, *arguments, self._rule.settings, len(vertices))
        if self._trials and self._trials.below and self._rule.confirm:
            if self._sliding:
                self._device.run(slide, *arguments, *self._sliding)
            if self._sizing:
                self._sizing.sample(self._trials.probes, len(vertices))
            self._device.run(self._rule.confirm, *arguments)

    def _all_colours(self) -> None:
        for colour in range(len(self._groups)):
            self.run_colour(colour)

    def sweep(self) -> None:
        """From the third on, sweeps replay as one graph, unless they call the user's function."""
        self._swept += 1
        if self._swept == 3 and self._groups and (not self._sizing or self._sizing.recordable):
            self._replay = self._device.record(self._all_colours)
        (self._replay or self._all_colours)()

    def run(self, sweeps: int, after_each: Callable[[int], None] = lambda done: None) -> int:
        """Sweep at most this often, and return how often that was."""
        for done in range(sweeps):
            if done and not self.active_count():
                return done
            self.sweep()
            after_each(done + 1)
        return sweeps

    def active_count(self) -> int:
        return int(reduce(self._device, self._flags.active[: self._vertex_count], "sum"))
