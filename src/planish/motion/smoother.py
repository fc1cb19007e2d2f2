"""`planish.Smoother`: a mesh that stays on its device while a solver moves it."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from planish import memory
from planish.compute import select
from planish.domain.entities import source_after_moves
from planish.domain.invariants import FIRST_POINTS
from planish.domain.options import Options, Projection
from planish.domain.scoring import worst_shape
from planish.domain.working import CLASSIFICATION, METRIC
from planish.errors import PlanishError, RemeshNeeded, TangleError
from planish.fields import Carried
from planish.geometry.carried import CarriedModel
from planish.memory import Array
from planish.mesh.mesh import Mesh
from planish.metric.field import field_name, refresh
from planish.metric.packing import unpack
from planish.motion.body import Body
from planish.motion.course import Course
from planish.motion.fields import FieldsInSpace, mark_moved, rides
from planish.motion.model import after_motion, moved_model
from planish.motion.paths import (
    corners_of,
    enclosed_signs,
    inverting_cells,
    refuse_crossing,
    refuse_everted,
    refuse_inverting,
    refuse_thrown,
    set_flags,
)
from planish.motion.sizing.moving import turned
from planish.motion.spreading import spread_straight
from planish.numerics.simplex import FLAT
from planish.smoothing.in_place import CallersPoints
from planish.smoothing.second_order import SecondOrder
from planish.smoothing.smoother import DEFAULT_SWEEPS, Relaxation
from planish.smoothing.sweeps import wake_all

MOST_RETRIES = 4  # of a run, each with more vertices held, before all are
# Valid points are a new start, and no step from the last, if a cell shrinks to this share on the way there.
JUMP = 0.1


class State(NamedTuple):
    """All that it takes to start again from a mesh."""

    points: Array
    metric: Any
    model: CarriedModel | None


class Smoother(Relaxation):
    """Moves and smooths one mesh again and again, for solvers that change it at every time step.

    It takes the options of `smooth`. Arrays come back as the kind that `mesh.points` is: NumPy, or a
    device array of the same library. Use each smoother from one thread at a time.

    No cell inverts on the straight way from the last valid mesh to the one that `move` or `run` leaves.

    Args:
        stream: the CUDA stream on which all work is ordered.
        in_place: work on `mesh.points` itself, which must be writable. Each run first takes up what the
            caller has changed in it, and returns once the new coordinates are there.
    """

    def __init__(
        self,
        mesh: Mesh,
        metric: Any = None,
        *,
        method: str = "newton",
        boundary: str = "slide",
        frozen: Any = None,
        materials: str | None = None,
        feature_angle: float | None = None,
        tolerance: float | None = None,
        projection: Projection | None = None,
        geometry: Mesh | str | os.PathLike[str] | None = None,
        max_deviation: float | Mapping[Any, float] | None = None,
        device: str = "auto",
        threads: int | None = None,
        stream: Any = None,
        in_place: bool = False,
    ) -> None:
        shared = boundary, frozen, materials, feature_angle, tolerance, projection, geometry, max_deviation
        self._asked = Options(device, threads, *shared, stream)
        super().__init__(mesh, metric, method, self._asked)
        self._in_place = CallersPoints(self._device, mesh.points) if in_place else None
        self._in_space, self._loaded = FieldsInSpace(self._input), self._input.points
        self._good: State | None = (
            None  # the last valid mesh, from when the points are set until the next run
        )
        self._has_moved = False  # by `move`, which takes a given geometry along

    cuda_available = staticmethod(memory.cuda_available)

    def _state(self) -> State:
        work, kept = self._work, not callable(self._metric) and self._problem.varying_metric
        model = self._problem.geometry.carried(work)
        return State(self._device.clone(work.points), self._tensors() if kept else self._metric, model)

    def _enter(self, points: Any, metric: Any, model: CarriedModel | None) -> None:
        """A model that does not fit the points is passed over."""
        moved = self._input.moved_to(points)
        self._input = dataclasses.replace(moved, mesh=dataclasses.replace(moved.mesh, model=model))
        self._options = after_motion(self._asked, model) if self._has_moved else self._asked
        self._start(self._input, metric, self._problem.constraints)

    def _return_to(self, state: State) -> None:
        self._enter(self._coordinates(state.points), *state[1:])

    def _try_to_enter(self, before: State, points: Any, metric: Any, model: CarriedModel | None) -> None:
        """If the points or the metric are refused, the smoother goes on with those that it had."""
        try:
            self._enter(points, metric, model)
        except BaseException:
            with contextlib.ExitStack() as failing:
                failing.callback(self.close)
                self._return_to(before)
                failing.pop_all()
            raise

    @property
    def _is_valid(self) -> bool:
        """A surface has no inverted cells, so it has no valid mesh to keep either."""
        if self._work.is_surface:
            return False
        return (self._worst is not None and not self._tangled) or worst_shape(self._work, None) > FLAT

    @property
    def points(self) -> Any:
        """A copy of the coordinates, as float64.

        Setting them makes all vertices active, and finds the geometry afresh if the boundary has moved. A
        metric function is evaluated at the new points; under any other metric each vertex keeps its tensor,
        and these are the background. Fields stay in space.
        """
        return self._copy_of_points()

    @points.setter
    def points(self, points: Any) -> None:
        self._renew(points)
        self._write_back()

    def _renew(self, points: Any) -> None:
        points = points if hasattr(points, "shape") else np.asarray(points, np.float64)
        if tuple(points.shape) != (shape := (self._work.vertex_count, self._input.given.shape[1])):
            raise PlanishError(f"points must have the shape {shape}, not {tuple(points.shape)}")
        before, valid, geometry = self._state(), self._is_valid, self._problem.geometry
        holds = geometry.holds_at(self._work, self._input.moved_to(points).points)
        self._try_to_enter(before, points, before.metric, before.model if holds else None)
        self._in_space.note(before.points, self._work.points, geometry.classification)
        self._good = before if valid else self._good

    @property
    def metric(self) -> Any:
        """The (n, d, d) tensors at the vertices, or None. It can be set to a metric in any form."""
        return super().metric

    @metric.setter
    def metric(self, metric: Any) -> None:
        self._take_up_changes()
        before = self._state()
        self._try_to_enter(before, self._coordinates(before.points), metric, before.model)
        self._metric, self._metric_name = metric, field_name(self._input.mesh, metric)
        self._good = self._good and self._good._replace(metric=self._state().metric)

    def _take_up_changes(self) -> None:
        if self._in_place and (now := self._in_place.changed()) is not None:
            self._renew(now)
            self._in_place.seen = now

    def _write_back(self) -> None:
        if self._in_place:
            self._in_place.write(self._coordinates(self._work.points))

    def _carry(self, body: Body, place: Callable[[float], np.ndarray], is_move: bool) -> None:
        """Spread a body's motion from the present mesh, which is valid. A refusal changes nothing."""
        before, problem = self._state(), self._problem
        spread = spread_straight(problem, before.points, body, place)
        if is_move:
            first, last = (dataclasses.replace(self._input, points=each.points) for each in (before, spread))
            refuse_crossing(first, last)
            refuse_everted(enclosed_signs(first, body), last, body)
        metric, model = (
            before.metric,
            moved_model(self._device, before.model, body, before.points, spread.points),
        )
        if isinstance(metric, Array) and problem.varying_metric:
            rows = turned(self._device, self._work[METRIC], body, before.points, spread)
            metric = unpack(self._device, rows, self._work.space)
        mesh = dataclasses.replace(self._input.mesh, source=source_after_moves(problem.input, spread.points))
        self._input = dataclasses.replace(self._input, mesh=mesh)
        self._has_moved |= is_move
        self._try_to_enter(before, self._coordinates(spread.points), metric, model)

    def move(self, displacement: Any, moving: Any = None, *, fields: str = "stay") -> None:
        """Displace some boundaries from where they are, and carry the mesh along. See `planish.move`.

        Raises:
            RemeshNeeded: cells would invert on the way. The mesh stays as it was.
        """
        riding = rides(fields)
        self._take_up_changes()
        if not self._work.is_surface and not self._is_valid:
            self.run(0)
        start = self._device.clone(self._work.points)
        course = Course(self._input, start, self._asked.materials, displacement, moving)
        if not len(course.body.vertices):
            self._flags.moved.fill(0)
            return
        now = self._fields() if riding else None
        self._carry(course.body, course.at, is_move=True)
        if now:
            mesh = dataclasses.replace(self._input.mesh, point_data=now.point_data, cell_data=now.cell_data)
            self._in_space = FieldsInSpace(dataclasses.replace(self._input, mesh=mesh))
        else:
            self._in_space.displace(course.body.numbers)
        self._good = None
        self._note_moves(start)
        self._write_back()

    def _note_moves(self, start: Array) -> None:
        self._device.run(mark_moved, len(start), start, self._work.points, None, 0.0, self._flags.moved)

    def _follow_boundary(self, good: State, tangled: Array) -> None:
        """Go back to the last valid mesh, and carry it to where the tangled one is bounded or held."""
        device = self._device
        self._return_to(good)
        if self._mid_nodes:
            refuse_inverting(self._input, good.points, tangled)
        changed = device.zeros(len(tangled), np.uint8)
        ends = [good.points, tangled]
        if self._in_place:  # or single precision would make it seem that every wall has moved
            ends = [self._in_place.rounded(points) for points in ends]
        device.run(mark_moved, len(tangled), *ends, self._work.classification, 0.0, changed)
        if len(vertices := device.fetch(select(device, changed))):
            body = Body(self._input, vertices)
            start, end = (device.fetch(body.points_in(points)) for points in (good.points, tangled))
            self._carry(
                body, lambda share: end if share == 1.0 else start + share * (end - start), is_move=False
            )

    def _start_again(self, points: Array, classification: Array) -> None:
        work = self._work
        self._device.copy(points, work.points)
        refresh(work, self._problem.varying_metric, self._device.full(len(points), 1, np.uint8))
        self._mid_nodes = self._mid_nodes and SecondOrder(self._problem, work)
        self._reclassify(classification)
        wake_all(work)

    def _reclassify(self, classification: Array) -> None:
        self._work.attributes[CLASSIFICATION] = classification
        self._work.attributes.pop(FIRST_POINTS, None)
        self._sweeper = self._colours = None

    def _held_to_paths[T](self, sweep: Callable[[], T], earlier: list[Array]) -> T:
        """Sweep a valid mesh, and again with the corners held of any cell that has inverted on the way.

        That is the way from the present points, or from `earlier` ones that lead to these.
        """
        device, start, count = self._device, self._device.clone(self._work.points), self._work.vertex_count
        done, retries = sweep(), 0
        while faults := [cells for each in (start, *earlier) if len(cells := self._inverting(each))]:
            held = device.full(count, (retries := retries + 1) > MOST_RETRIES, np.uint8)
            for corners in map(partial(corners_of, self._input), faults):
                set_flags(device, held, corners)
            self._start_again(start, self._work.holding(held).classification)
            done = sweep()
            if retries > MOST_RETRIES:
                break
        if retries:
            self._reclassify(self._problem.working_mesh().classification)
        return done

    def _inverting(self, origin: Array) -> Array:
        return inverting_cells(self._input, origin, self._work.points)

    def _guarded[T](self, sweep: Callable[[], T]) -> T:
        good, valid = self._good, self._is_valid
        if not (valid or good):
            return sweep()
        if valid or not good:
            stepped = good and not len(inverting_cells(self._input, good.points, self._work.points, JUMP))
            return self._held_to_paths(sweep, [good.points] if good and stepped else [])
        return self._repair(sweep, good)

    def _repair[T](self, sweep: Callable[[], T], good: State) -> T:
        """Untangle the points that were set, or failing that carry the `good` mesh to their boundary."""
        tangled = self._device.clone(self._work.points)
        refuse_throws = partial(refuse_thrown, self._input, self._loaded, good.points, tangled)
        with contextlib.suppress(TangleError):
            done = sweep()
            if self._is_valid and not len(self._inverting(good.points)):
                refuse_throws(self._work.points)
                return done
        self._follow_boundary(good, tangled)
        done = self._held_to_paths(sweep, [good.points])
        try:
            refuse_throws(self._work.points)
        except RemeshNeeded:
            self._return_to(good)
            raise
        self._note_moves(tangled)
        return done

    def _visit[T](self, sweep: Callable[[], T]) -> T:
        try:
            done = self._guarded(sweep)
        except RemeshNeeded:
            self._good = None
            self._write_back()
            raise
        self._good = None
        self._write_back()
        return done

    def run(self, sweeps: int = DEFAULT_SWEEPS, progress: Callable[[int], None] = lambda done: None) -> int:
        """Sweep until no vertex is active, but at most this often, and return how often that was.

        Raises:
            RemeshNeeded: points were set tangled, and cells would invert on the way to any repair, or are
                too worn for one. The mesh is the last valid one again.
        """
        self._take_up_changes()
        return self._visit(partial(super().run, sweeps, progress))

    def run_colour(self, colour: int) -> None:
        """Visit the active vertices of one colour, from 0 to `colour_count - 1`."""
        self._take_up_changes()
        if self._good:
            self._visit(partial(super().run_colour, colour))
        else:  # each cell has one corner that moves, so its size is linear on the way
            super().run_colour(colour)
            self._write_back()

    def _fields(self) -> Carried:
        carried = self._read_fields(self._in_space.mesh)
        point_data = self._in_space.read_at(self._work.points, self._problem.geometry, carried.point_data)
        return carried._replace(point_data=point_data)

    def close(self) -> None:
        """Free the device's memory. Closing twice is harmless."""
        super().close()
        self._in_place = self._good = None
        for name in ("_in_space", "_loaded"):
            vars(self).pop(name, None)
