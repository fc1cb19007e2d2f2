"""One run of `adapt` or `improve`: its working mesh, and the few numbers that the stages hand on."""

import copy
import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from planish.adaptation.cavity.elements import COLOURS, ORIGINS, REMOVED, SHAPES
from planish.adaptation.cavity.selection import CLAIMS
from planish.adaptation.sizing.budget import Budget
from planish.adaptation.sizing.following import FollowedMetric
from planish.adaptation.sizing.size_control import SizeControl
from planish.adaptation.work_lists import CHECKED, TO_COLLAPSE, TO_SPLIT, WORK_LISTS, Thresholds, assess
from planish.compute import reduce
from planish.compute.rows import arange, scatter
from planish.domain.attributes import Attribute
from planish.domain.scoring import cells_below
from planish.memory import Array
from planish.problem import Problem
from planish.progress import Progress

ABOVE_ANY_SHAPE = 1.5  # and below `NOT_A_CELL`


@dataclass(eq=False)
class Adaptation:
    """Without `sizes` the mesh keeps its own. With a `threshold`, only cells below that mean ratio change."""

    problem: Problem
    progress: Progress
    sizes: SizeControl | None = None
    budget: Budget | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        self.work = work = self.problem.working_mesh()
        for attribute in (SHAPES, CLAIMS, COLOURS, CHECKED, *WORK_LISTS):
            work.add(attribute)
        work.add(ORIGINS, arange(work.device, work.vertex_count))
        if len(nodes := self.problem.input.mid_node_numbers):  # the passes know only corners
            scatter(work.device, work.device.full(len(nodes), REMOVED, np.int32), nodes, work[ORIGINS])
        self.metric = self.problem.varying_metric  # None if vertices keep their tensors as they move
        self.followed = self.sizes and FollowedMetric(self.sizes, work, self.problem)
        self.thresholds = Thresholds(math.inf, 0.0, 0.0)
        self.urgent = work.device.zeros(1, np.uint8)  # see `Candidates`
        self.tick = 1  # see `select_winners`
        self.counts = Counter[Attribute]()  # of operations, by their work list
        self.compact_elements = work.element_count  # as of the last compaction
        self.far_too_coarse = True  # as far as is known
        self.subdivided = False
        self.iterations = self.rounds = 0  # of resizing; and of polishing and removing slivers
        self.converged = True
        self.snap_floor = 0.0  # a shape. With one, new vertices wait for `snap_pending`, which keeps it

    def copy(self) -> "Adaptation":
        """With a mesh of its own, so that either can go on."""
        other = copy.copy(self)
        other.work, other.counts = (work := self.work.view()), self.counts.copy()
        work.topology = work.topology.copy()
        work.attributes = {
            attribute: work.device.clone(array) for attribute, array in work.attributes.items()
        }
        return other

    def assess(self, first: int = -1, moved: Array | None = None) -> None:
        assess(self.work, self.thresholds, first, moved)

    def review(self, thresholds: Thresholds) -> None:
        """Look at the whole mesh again, with these thresholds."""
        self.thresholds = thresholds
        self.work[CHECKED].fill(0)
        self.assess(0)

    def veto_steps(self, listed: Array) -> None:
        """Strike off the vertices whose steps were planned for what is no wall; a whole mesh has none."""

    def take_urgency(self) -> bool:
        urgent = bool(self.work.device.fetch(self.urgent)[0])
        self.urgent.fill(0)
        return urgent

    @property
    def live_vertices(self) -> int:
        return self.problem.input.corner_count + self.counts[TO_SPLIT] - self.counts[TO_COLLAPSE]

    @property
    def shapes(self) -> Array:
        return self.work[SHAPES][: self.work.element_count]

    def count_cells(self) -> int:
        return len(cells_below(self.work, self.shapes, ABOVE_ANY_SHAPE))

    def worst(self) -> float:
        return float(reduce(self.work.device, self.shapes, "min"))
