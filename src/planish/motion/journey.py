"""One run of `move`: steps along the course, with a reconnection after each that calls for one."""

import dataclasses
from collections import Counter
from typing import Any

import numpy as np

from planish.adaptation.result import result
from planish.adaptation.state import Adaptation
from planish.compute import reduce, select
from planish.compute.rows import as_type
from planish.domain.constraints import FROZEN_PART, LAYER, with_more
from planish.domain.entities import source_after_moves
from planish.domain.input import InputMesh, load
from planish.domain.options import Options
from planish.domain.scoring import centre_of, refuse_tangle
from planish.errors import RemeshNeeded
from planish.memory import Array
from planish.mesh.exchange import on_host
from planish.mesh.parts import frozen_parts
from planish.metric.field import ISOTROPIC, MetricField
from planish.metric.packing import pack
from planish.metric.stretching import STRETCHING_KEPT
from planish.motion.body import vertices_in
from planish.motion.course import Course
from planish.motion.fields import with_rows, without_continuous
from planish.motion.model import after_motion, moved_model
from planish.motion.paths import corners_of, set_flags, strains, volume_of
from planish.motion.reconnection import (
    Measured,
    Step,
    holding_solids,
    in_layer,
    reconnect,
    spoilt_cells,
    unstrained,
)
from planish.motion.rim import Rim
from planish.motion.sizing.moving import MovingMetric
from planish.motion.sizing.start import Start, memory_of
from planish.motion.spreading import Spread, Spreader
from planish.problem import Problem, pose
from planish.progress import Progress
from planish.topology.elements import ABSENT

KEPT, AIMED_AT = (
    0.3,
    0.45,
)  # the share of its size and shape that each cell must keep in a step, and is meant to
SHORTEST_STEP = 1e-6  # of the way; steps towards a collision shrink without end
MOST_GROWTH, MOST_SHORTENING = 2.0, 0.1  # from one try to the next
MOST_STEPS = 100_000


class Journey:
    """A mesh on its way. Its floating-point fields are `riding` with the vertices, or are left behind.

    Attributes:
        mesh: as it is by now, without the ridges.
        done: the share of the way that is behind it.
        old_to_new: for each vertex of the first mesh its number now, or ABSENT.
    """

    def __init__(self, mesh: InputMesh, options: Options, course: Course, start: Start, riding: bool) -> None:
        self.mesh = mesh if riding else dataclasses.replace(mesh, mesh=without_continuous(mesh.mesh))
        self._options, self._course, self._body = options, course, course.body
        self._device, self._length = mesh.device, 1.0
        self.done, self.counts, self.notes = 0.0, Counter[str](), dict[str, None]()
        self.old_to_new = np.arange(mesh.vertex_count, dtype=np.int32)
        self._density = mesh.vertex_count / volume_of(mesh) if start.is_implied else None
        self.problem = pose(mesh, options, ISOTROPIC, reconnecting=False)
        refuse_tangle(
            self.problem.working_mesh(), mesh.mesh, "Repair the mesh with improve before it is moved."
        )
        self._rim = Rim(self.problem, self._body)
        self._frozen = None  # the vertices of a mask, which unlike a tag must be renumbered
        if options.frozen is not None and on_host(options.frozen).dtype == bool:
            parts = frozen_parts(mesh.mesh, options.materials, options.frozen)
            self._frozen = vertices_in(mesh.mesh, parts)
        self._metric = MovingMetric(
            mesh, start, self._body, self._body.surroundings(self.problem.input).apart
        )
        self._wakes = self._metric.wakes
        self._rows = self.mesh, start.metric.rows
        by_walls = in_layer(mesh, start.metric.rows, self._metric.by_wall)  # those that stay
        self._layers = self._device.fetch(select(self._device, by_walls))
        self.problem = self._holding(self.problem, self._layers, LAYER)

    def _holding(self, problem: Problem, vertices: Any, reason: int) -> Problem:
        held = as_type(self._device, vertices, np.int32)
        constraints = with_more(problem.input, problem.periodicity, problem.constraints, held, reason)
        return dataclasses.replace(problem, constraints=constraints)

    def _posed(self, metric: Any, reconnecting: bool) -> Problem:
        options = after_motion(self._options, self.mesh.mesh.model)
        if self._frozen is not None:
            options = dataclasses.replace(
                options, frozen=np.isin(np.arange(self.mesh.vertex_count), self._frozen)
            )
        return self._holding(pose(self.mesh, options, metric, reconnecting), self._layers, LAYER)

    def _longest_step(self) -> tuple[Spread, Array]:
        """That leaves every cell enough of itself, with the `strains` of those."""
        spreader = Spreader(self.problem, self.mesh.points, self._body)
        while True:
            goal = 1.0 if self.done + self._length > 1.0 - SHORTEST_STEP else self.done + self._length
            while not self._course.is_direct(self.done, goal):
                goal = (self.done + goal) / 2
            places = self._course.at(goal)
            pulls, slight = self._rim.pulls(places - self._course.start)
            spread = spreader.to(places - pulls if slight and goal < 1.0 else places)
            changes = strains(self.mesh, spread.points)
            kept = float(reduce(self._device, changes, "min")[2])
            factor = (1 - AIMED_AT) / max(1 - kept, 1e-300) if np.isfinite(kept) else 0.0
            self._length = (goal - self.done) * min(max(factor, MOST_SHORTENING), MOST_GROWTH)
            if kept >= KEPT and self.counts["steps"] < MOST_STEPS:
                self.done = goal
                return spread, changes
            if self._length < SHORTEST_STEP or self.counts["steps"] >= MOST_STEPS:
                self._course.refuse_jump(self._device.fetch(self._body.points_in(self.mesh.points)), goal)
                cell = np.nan_to_num(self._device.fetch(changes)[:, 2], nan=-1.0).argmin()
                place = ", ".join(f"{x:.6g}" for x in centre_of(self.mesh, int(cell)))
                raise RemeshNeeded(
                    f"the motion stops at {self.done:.2%} of its way, as the cells near ({place}) are "
                    "crushed however they are joined. Check whether the boundary runs into itself there or "
                    "into something that stays, or pulls a wall sideways that should be named as moving."
                )

    def _go_to(self, points: Array, share: float) -> None:
        problem, mesh = self.problem, self.mesh
        model = moved_model(
            self._device,
            problem.geometry.carried(problem.working_mesh()),
            self._body,
            mesh.points,
            points,
            share,
        )
        source, coordinates = (
            source_after_moves(problem.input, points),
            mesh.with_height(points, own_rows=True),
        )
        moved = dataclasses.replace(mesh.mesh, points=mesh.hand_back(coordinates), model=model, source=source)
        self.mesh = dataclasses.replace(mesh.moved_to(coordinates), mesh=moved)

    def _reconnect(self, cells: Array, pinned: Array, held: list[Array], changes: Array) -> None:
        """Neither kind of vertex moves or goes, but the cells between `pinned` ones may be joined anew."""
        device, before = self._device, self.mesh.mesh
        problem = self._posed(MetricField(device, self.rows, self._metric.isotropic), reconnecting=True)
        problem = self._holding(problem, self._body.vertices, FROZEN_PART)
        problem = self._holding(problem, pinned, FROZEN_PART)
        if not self._rim.pulls(self._course.at(self.done) - self._course.start)[1]:
            # If the facets that the pull has tilted were split, the next step would tilt a shorter piece.
            problem = self._holding(problem, np.unique(self._body.meeting(self.mesh)), FROZEN_PART)
        for vertices in held:
            problem = self._holding(problem, vertices, LAYER)
        moving = device.borrow(self._body.flags(self.mesh.vertex_count).view(np.uint8))
        attempt: Problem | None = holding_solids(problem, changes, moving)
        count = None if self._density is None else round(self._density * volume_of(self.mesh))
        while attempt:
            reconnect(run := Adaptation(attempt, Progress()), cells, count)
            attempt = attempt.after_check(run.work)
        mesh = result(run, problem.metric if self._wakes else None)
        summary, mesh.summary = mesh.summary, None
        self.counts.update({name: getattr(summary, name) for name in ("splits", "collapses", "swaps")})
        self.notes |= dict.fromkeys(note for note in summary.notes if note != STRETCHING_KEPT)
        new = on_host(summary.old_to_new)
        kept = np.flatnonzero(new != ABSENT)
        mesh.point_data = with_rows(device, mesh.point_data, new[kept], before.point_data, kept)
        self.old_to_new = np.where(self.old_to_new == ABSENT, self.old_to_new, new[self.old_to_new])
        self._body.vertices, self._layers = new[self._body.vertices], new[self._layers]
        if self._frozen is not None:
            self._frozen = new[self._frozen]
        self.mesh = load(device, mesh, self._options.materials)
        if self._wakes:
            self._rows = self.mesh, pack(device, summary.metric, self.mesh.points)
            self._wakes.renumber(self.rows, *(as_type(device, each, np.int32) for each in (kept, new[kept])))

    @property
    def rows(self) -> Array:
        """The metric at the vertices as they are now."""
        if self._rows[0] is not self.mesh:
            self._rows = self.mesh, self._metric.at(self.mesh.points)
        return self._rows[1]

    @property
    def memory(self) -> np.ndarray:
        frames = self._wakes.frames if self._wakes else None
        return memory_of(self.mesh, self.rows, self._metric.isotropic, frames)

    def step(self) -> None:
        start = self.done
        spread, changes = self._longest_step()
        device, before = self._device, Measured(self.mesh.points, self.rows)
        self._go_to(spread.points, self.done - start)
        self.counts["steps"] += 1
        spared = device.clone(spread.rigid)
        if self._wakes:
            self._wakes.follow(self.mesh, before.points, self.rows, spared)
        step = Step(before, Measured(self.mesh.points, self.rows), changes)
        spoilt = spoilt_cells(self.mesh, step, layer := in_layer(self.mesh, self.rows, spared))
        if len(spoilt.failing):
            pinned = select(device, layer)
            set_flags(device, layer, corners_of(self.mesh, spoilt.pinched), 0)
            held = [select(device, layer), unstrained(self.mesh, changes, spread.rigid)]
            self._reconnect(spoilt.worn, pinned, held, changes)
            self.counts["reconnections"] += 1
        self.problem = self._posed(ISOTROPIC, reconnecting=False)
