"""A mesh that stays on its device between calls."""

import contextlib
import dataclasses
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np

from planish import memory
from planish.compute import Table, choose_device, kernel, reduce
from planish.compute.rows import gather, scatter
from planish.domain.input import Loaded, checked_mesh
from planish.domain.scoring import rate, refuse_tangle, shapes_of, worst_shape
from planish.errors import PlanishError
from planish.fields import moved_cell_fields, moved_fields
from planish.geometry.features import DEFAULT_ANGLE
from planish.geometry.model import Projection, recover
from planish.memory import Array
from planish.mesh.mesh import Mesh
from planish.metric.field import ISOTROPIC, STRETCHING_KEPT, attach, field_name, sizing_for, with_metric_field
from planish.metric.packing import unpack
from planish.numerics.simplex import FLAT
from planish.smoothing.in_place import CallersPoints
from planish.smoothing.methods import check_method, rule_for
from planish.smoothing.patch import score_lipnikov
from planish.smoothing.second_order import SecondOrder
from planish.smoothing.sweeps import Sweeper, new_flags
from planish.smoothing.untangle import open_tangles
from planish.smoothing.visit import Flags
from planish.topology.colouring import colour_all
from planish.topology.ordering import in_curve_order, is_scattered

DEFAULT_SWEEPS = 20
CORE_SECONDS_PER_CELL = {3: 0.4e-6, 4: 1.0e-6}  # of a default run, by the corners of a cell
WORTH_REORDERING = 3  # sweeps
METRIC_COST = 3
LAUNCH_SECONDS = 0.002


@kernel
def _as_mask(i: int, flags: Table, mask: Table) -> None:
    mask[i] = flags[i] != 0


class Smoother:
    """Smooths one mesh again and again, for solvers that move it at every time step.

    It takes the options of `smooth`. Arrays come back as the kind that `mesh.points` is: NumPy, or a
    device array of the same library. Use each smoother from one thread at a time.

    Args:
        stream: the CUDA stream on which all work is ordered.
        in_place: work on `mesh.points` itself, which must be writable. Each run first takes up what the
            caller has changed in it, and ends by writing the new coordinates there.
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
        feature_angle: float = DEFAULT_ANGLE,
        tolerance: float | None = None,
        projection: Projection | None = None,
        device: str = "auto",
        threads: int | None = None,
        stream: Any = None,
        in_place: bool = False,
    ) -> None:
        checked_mesh(mesh)
        self._method = check_method(method)
        seconds = (
            len(mesh.cells)
            * CORE_SECONDS_PER_CELL[mesh.cells.shape[1]]
            * (1 if metric is None else METRIC_COST)
        )
        self._device = choose_device(
            device,
            threads,
            data=mesh.points,
            stream=stream,
            core_seconds=seconds,
            launch_seconds=LAUNCH_SECONDS,
        )
        self._open: Loaded | None = Loaded(
            self._device,
            mesh,
            materials=materials,
            frozen=frozen,
            boundary=boundary,
            feature_angle=feature_angle,
        )
        self.notes: list[str] = []  # what the last `result` has to say
        self._in_place = CallersPoints(self._device, mesh.points) if in_place else None
        self._colours: tuple[Array, list[Array]] | None = None
        self._as_given = self._loaded.background
        self._plain = False  # a mesh found to have no layers gets none from a wall that squeezes it
        self._geometry = tolerance, projection
        self._metric = metric
        self._metric_field = field_name(self._loaded, metric)
        self._start(metric)

    cuda_available = staticmethod(memory.cuda_available)

    @property
    def _loaded(self) -> Loaded:
        if self._open is None:
            raise PlanishError("this Smoother is closed")
        return self._open

    def _start(self, metric: Any) -> None:
        """Take the present coordinates as the input: the metric's background, and all vertices active."""
        work = self._loaded.work
        self._sizing = sizing_for(self._loaded, ISOTROPIC if metric is None and self._plain else metric)
        self._plain |= metric is None and self._sizing is None
        self._surface = recover(self._loaded, *self._geometry)
        attach(work, self._sizing)
        second_order = self._loaded.mesh.mid_nodes is not None
        self._mid_nodes = SecondOrder(self._loaded, self._sizing, self._surface) if second_order else None
        self._flags = new_flags(work)
        self._sweeper: Sweeper | None = None
        self._worst: float | None = None  # of the shapes, once they have been looked at and untangled

    @property
    def device(self) -> str:
        """Where the work runs, such as "cpu (8 threads)"."""
        return self._device.description

    @property
    def method(self) -> str:
        """Setting it makes all vertices active."""
        return self._method

    @method.setter
    def method(self, method: str) -> None:
        self._method, self._sweeper, self._worst = check_method(method), None, None
        self._flags = new_flags(self._loaded.work)

    @property
    def points(self) -> Any:
        """A copy of the coordinates, as float64.

        Setting them finds the walls afresh and makes all vertices active. A metric function is evaluated at
        the new points; under any other metric each vertex keeps its tensor, and these are the new background.
        """
        loaded = self._loaded
        return loaded.hand_back(loaded.with_height(self._device.clone(loaded.work.points), own_rows=True))

    @points.setter
    def points(self, points: Any) -> None:
        self._renew(points)
        self._write_back()

    def _renew(self, points: Any) -> None:
        loaded = self._loaded
        points = points if hasattr(points, "shape") else np.asarray(points, np.float64)
        if tuple(points.shape) != loaded.given.shape:
            raise PlanishError(f"points must have the shape {loaded.given.shape}, not {tuple(points.shape)}")
        self._restart(points)
        self._as_given = loaded.background

    def _restart(self, points: Any, *new_metric: Any) -> None:
        """If the points or the metric are refused, the smoother goes on with those that it had."""
        loaded, metric = self._loaded, self._metric
        if metric is not None and not callable(metric) and self._sizing and self._sizing.varies:
            metric = self._tensors()
        before = loaded.with_height(self._device.clone(loaded.work.points), own_rows=True)

        def start_from(points: Any, metric: Any) -> None:
            loaded.move_to(before if points is None else points)
            self._as_given, self._colours = self._as_given._replace(stars=loaded.background.stars), None
            self._start(metric)

        try:
            start_from(points, *(new_metric or [metric]))
        except BaseException:
            with contextlib.ExitStack() as failing:
                failing.callback(self.close)
                start_from(None, metric)
                failing.pop_all()
            raise

    @property
    def metric(self) -> Any:
        """The (n, d, d) tensors at the vertices, or None. It can be set to a metric in any form."""
        given = self._loaded.work.metric is not None and self._metric is not None
        return self._loaded.hand_back(self._tensors()) if given else None

    @metric.setter
    def metric(self, metric: Any) -> None:
        loaded = self._loaded
        self._take_up_changes()
        self._restart(None, metric)
        self._metric, self._metric_field = metric, field_name(loaded, metric)

    def _tensors(self) -> Array:
        work = self._loaded.work
        assert work.metric is not None
        return unpack(self._device, work.metric, work.points.shape[1])

    def _take_up_changes(self) -> None:
        if self._in_place and (now := self._in_place.changed()) is not None:
            self._renew(now)
            self._in_place.seen = now

    def _write_back(self) -> None:
        if self._in_place:
            self._in_place.write(self._loaded.with_height(self._loaded.work.points, own_rows=True))

    def _colouring(self) -> tuple[Array, list[Array]]:
        self._colours = self._colours or colour_all(self._loaded.work)
        return self._colours

    def _prepare(self) -> None:
        work = self._loaded.work
        self._take_up_changes()
        self._flags.moved.fill(0)
        if self._worst is None:
            worst = worst_shape(work, None)
            self._tangled = not worst > FLAT
            if self._tangled and self._method == "newton":
                if not open_tangles(work, self._sizing, self._surface, self._flags.moved):
                    refuse_tangle(
                        work, "Moving vertices does not mend that; check the boundary there, or try improve."
                    )
                self._tangled = False
            self._worst = worst if work.metric is None else worst_shape(work, work.metric)

    def _new_sweeper(self, groups: list[Array], flags: Flags) -> Sweeper:
        work = self._loaded.work
        return Sweeper(
            work, self._sizing, rule_for(self._method, work, self._worst or 0.0), groups, flags, self._surface
        )

    def _lasting_sweeper(self) -> Sweeper:
        self._sweeper = self._sweeper or self._new_sweeper(self._colouring()[1], self._flags)
        return self._sweeper

    def _run_reordered(self, sweeps: int, progress: Callable[[int], None]) -> int:
        """Sweeps wait on memory several times as long if neighbours in space are not so in the arrays."""
        work, device = self._loaded.work, self._device
        with in_curve_order(work, self._loaded.box) as new_to_old:
            flags = Flags._make([*(gather(device, table, new_to_old) for table in self._flags[:3]), 1])
            done = self._new_sweeper(colour_all(work)[1], flags).run(sweeps, progress)
        for table, own in zip(flags[:3], self._flags[:3], strict=True):
            scatter(device, table, new_to_old, own)
        return done

    def _snap(self, colours: slice) -> None:
        """Bring the wall vertices that have moved onto the caller's geometry."""
        if self._surface and self._surface.projection:
            for vertices in self._colouring()[1][colours]:
                self._surface.snap(vertices, 0.0, self._flags.moved)
            if self._sizing and self._sizing.varies:
                self._sizing.refresh(self._flags.moved)

    def run(self, sweeps: int = DEFAULT_SWEEPS, progress: Callable[[int], None] = lambda done: None) -> int:
        """Sweep until no vertex is active, but at most this often, and return how often that was."""
        if not isinstance(sweeps, Integral) or sweeps < 0:
            raise PlanishError(f"sweeps must be a whole number that is not negative, not {sweeps!r}")
        self._prepare()
        loaded = self._loaded
        scattered = sweeps >= WORTH_REORDERING and is_scattered(loaded.work, loaded.cell_count)
        done = (self._run_reordered if scattered else self._lasting_sweeper().run)(int(sweeps), progress)
        self._snap(slice(None))
        if self._tangled:
            refuse_tangle(loaded.work, f"The method {self._method} did not mend that; try the method newton.")
            self._tangled = False
        self._finish_moves()
        return done

    def run_colour(self, colour: int) -> None:
        """Visit the active vertices of one colour, from 0 to `colour_count - 1`."""
        self._prepare()
        if not (isinstance(colour, Integral) and 0 <= colour < self.colour_count):
            raise PlanishError(f"there is no colour {colour!r}; they run from 0 to {self.colour_count - 1}")
        self._lasting_sweeper().run_colour(colour)
        self._snap(slice(colour, colour + 1))
        self._finish_moves()

    def _finish_moves(self) -> None:
        if self._mid_nodes:
            self._mid_nodes.follow(self._flags.moved)
        self._write_back()

    @property
    def colour_count(self) -> int:
        return len(self._colouring()[1])

    @property
    def colours(self) -> Any:
        """For each vertex its colour, or -1 if it cannot move. No cell has two vertices of one colour."""
        return self._loaded.hand_back(self._device.clone(self._colouring()[0]))

    @property
    def qualities(self) -> Any:
        """For each cell, the method's own measure: mean ratio for `newton`, else the Lipnikov quality."""
        loaded, work = self._loaded, self._loaded.work
        values = shapes_of(work, work.metric)[: loaded.cell_count]
        if self._method == "newton":
            self._device.run(rate, len(values), values, work.dimension, True)
        else:
            self._device.run(score_lipnikov, len(values), work.points, work.metric, work.elements, values)
        return loaded.hand_back(values)

    def _mask(self, flags: Array) -> Any:
        mask = self._loaded.device.empty(len(flags), np.uint8)
        self._device.run(_as_mask, len(flags), flags, mask)
        return self._loaded.hand_back(mask.view(np.bool_))

    @property
    def moved(self) -> Any:
        """For each vertex, whether the last `run` or `run_colour` moved it."""
        return self._mask(self._flags.moved)

    @property
    def active(self) -> Any:
        """For each vertex, whether the next sweep will visit it."""
        return self._mask(self._flags.active)

    @property
    def converged(self) -> bool:
        """Whether no vertex is active."""
        return not reduce(self._loaded.device, self._flags.active, "sum")

    def result(self) -> Mesh:
        """The mesh as it is now, with its floating-point vertex fields interpolated.

        The fields of the mesh that was loaded are taken to belong to the coordinates that were last given.
        """
        loaded = self._loaded
        work = loaded.work
        if self._mid_nodes:
            point_data = self._mid_nodes.fields(self._as_given)
        else:
            point_data = moved_fields(
                self._device, self._as_given, work.points, loaded.mesh.point_data, loaded.materials
            )
        if work.metric is not None:
            point_data = with_metric_field(loaded, self._metric_field, work.metric, point_data)
        cell_data, self.notes = moved_cell_fields(loaded, self._as_given, work.points)
        if self._metric is None and self._sizing:
            self.notes.append(STRETCHING_KEPT)
        changed = {"points": self.points, "point_data": point_data, "cell_data": cell_data}
        return dataclasses.replace(loaded.mesh, **changed, summary=None)

    def close(self) -> None:
        """Free the device's memory. Closing twice is harmless."""
        self._open = self._sweeper = self._sizing = self._surface = None
        self._colours = self._in_place = self._mid_nodes = None
        self._flags = Flags(None, None, None)
        self.__dict__.pop("_as_given", None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
