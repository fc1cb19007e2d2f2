"""A run on a piece, whose last remedies pass over the cells that a later round will make anew."""

import math
from collections.abc import Callable

import numpy as np

from planish.adaptation import tuning
from planish.adaptation.cavity.elements import ORIGINS
from planish.adaptation.resizing import iterate, renew_metric
from planish.adaptation.rules import polishing_rules, resizing_rules
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import TO_COLLAPSE, TO_SPLIT
from planish.compute import Table, kernel
from planish.compute.primitives import widen
from planish.domain.working import Tables
from planish.memory import Array
from planish.metric.multiscale.knife_edges import is_knife
from planish.topology.elements import ABSENT, is_cell
from planish.topology.location import Background
from planish.topology.stars import others_at, star

PERFECT = 1.0  # a shape
PATIENCE = 10  # iterations; the next round will do better
QUIET = 0.002  # splits and collapses in one iteration, for each vertex


@kernel
def _excuse(element: int, mesh: Tables, origins: Table, excused: Table, shapes: Table) -> None:
    row = mesh.stars.elements[element]
    for vertex in row:
        if is_cell(row) and origins[vertex] >= 0 and excused[origins[vertex]]:
            shapes[element] = PERFECT


@kernel
def _spare_notches(vertex: int, mesh: Background, origins: Table, cut: Table, listed: Table) -> None:
    for place in star(mesh.stars, vertex) if listed[vertex] else range(0):
        for other in others_at(mesh.stars, place):
            on_cut = other != ABSENT and origins[other] >= 0 and cut[origins[other]]
            if on_cut and is_knife(mesh, widen(other), widen(other)):
                listed[vertex] = 0


class Patience:
    """How long a piece is resized while cuts keep it from the metric."""

    def __init__(self) -> None:
        self._done = self._since = self._changes = 0

    def renew(self) -> None:
        """For a new aim, such as another count."""
        self._since = self._done

    def is_spent(self, run: Adaptation, done: int) -> bool:
        """After each iteration. One that is all but settled has twice as long, to get to its count."""
        before, self._changes, self._done = (
            self._changes,
            run.counts[TO_SPLIT] + run.counts[TO_COLLAPSE],
            done,
        )
        settling = self._changes - before <= tuning.SETTLED * run.live_vertices
        return done - self._since >= PATIENCE * (2 if settling else 1)


def calm(run: Adaptation, heed: Callable[[], None]) -> None:
    """Go at once to the rules with which `resize` ends where splits never die down, until all is quiet.

    One process takes scores of iterations to give up those splits. A front that turns freely has by then
    twice its cells, and sheds a fifth of them only while moves are not guarded.
    """
    dimension = run.work.dimension
    lenient = resizing_rules(dimension, tuning.CALM, lenience=math.inf)
    careful = lenient._replace(smooth=polishing_rules(dimension, 0.0, True).smooth)
    unguarded = tuning.CAREFUL_AFTER if run.followed and run.followed.turns_freely else 0
    run.take_urgency()
    for done in range(tuning.MOST_STRAGGLING):
        heed()
        renew_metric(run, final=False)
        changes = iterate(run, lenient if done < unguarded else careful, unit=1.0)
        run.iterations += 1
        if not run.take_urgency() and changes <= QUIET * run.live_vertices:
            return


class PieceAdaptation(Adaptation):
    """The cells at a cut are its worst, and would take all the attention that the others need."""

    _excused: Array | None = None
    _cut: Array | None = None

    def note_cut(self, flags: np.ndarray) -> None:
        """Of the input's vertices."""
        if self.work.dimension == 2 and flags.any():
            self._cut = self.work.device.borrow(flags.astype(np.uint8))

    def veto_steps(self, listed: Array) -> None:
        """A notch in a cut looks like a trailing edge."""
        if self._cut is not None:
            work, mesh = self.work, Background(self.work.points, self.work.stars)
            work.device.run(_spare_notches, work.vertex_count, mesh, work[ORIGINS], self._cut, listed)

    def excuse(self, flags: np.ndarray) -> None:
        """From now on, the cells at these vertices of the input count as perfect."""
        self._excused = self.work.device.borrow(flags.astype(np.uint8)) if flags.any() else None

    @property
    def shapes(self) -> Array:
        work, shapes = self.work, super().shapes
        if self._excused is not None:
            shapes = work.device.clone(shapes)
            work.device.run(_excuse, len(shapes), work.tables, work[ORIGINS], self._excused, shapes)
        return shapes
