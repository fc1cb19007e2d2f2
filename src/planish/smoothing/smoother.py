"""A mesh that stays on its device while it is smoothed: what `smooth` and `Smoother` have in common."""

import dataclasses
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np

from planish.compute import reduce
from planish.compute.rows import arange, mark_nonzero, scatter
from planish.domain.attributes import VERTICES
from planish.domain.checks import check_sweeps
from planish.domain.constraints import Constraints
from planish.domain.entities import source_after_moves
from planish.domain.input import InputMesh, load
from planish.domain.options import SMOOTH_COST, SMOOTH_WITH_METRIC_COST, Options
from planish.domain.scoring import rate, refuse_tangle, shapes_of, worst_shape
from planish.domain.working import METRIC, WorkingMesh
from planish.errors import PlanishError
from planish.fields import Carried, moved_cell_fields, moved_fields
from planish.geometry.markers import broken_matches
from planish.memory import Array
from planish.mesh.mesh import Mesh
from planish.metric.field import ISOTROPIC, field_name, refresh, with_metric_field
from planish.metric.packing import unpack
from planish.metric.stretching import STRETCHING_KEPT
from planish.numerics.simplex import FLAT
from planish.problem import Changes, Problem, pose
from planish.smoothing.methods import check_method, method_for
from planish.smoothing.patch import score_lipnikov
from planish.smoothing.second_order import SecondOrder
from planish.smoothing.sweeps import Sweeper, flags_of, wake_all
from planish.smoothing.untangle import open_tangles
from planish.smoothing.visit import Flags
from planish.topology.colouring import colour_all
from planish.topology.location import Background
from planish.topology.ordering import is_scattered

DEFAULT_SWEEPS = 20
WORTH_REORDERING = 3  # sweeps


class Relaxation:
    """The sweeps over one mesh, and what can be asked about them."""

    def __init__(self, mesh: Mesh, metric: Any, method: str, options: Options) -> None:
        self._options, self._method = options, check_method(method)
        cost = SMOOTH_COST if metric is None else SMOOTH_WITH_METRIC_COST
        self._device = options.device_for(mesh, cost)
        self._input: InputMesh = load(self._device, mesh, options.materials)
        self._metric, self._metric_name = metric, field_name(mesh, metric)
        self._plain = False  # a mesh found to have no layers gets none from a boundary that squeezes it
        self.notes: list[str] = []  # what the last `result` has to say
        self._start(self._input, metric, None)

    def _start(self, input_mesh: InputMesh, metric: Any, earlier: Constraints | None) -> None:
        """Take these coordinates as the metric's background, with all vertices active."""
        metric = ISOTROPIC if metric is None and self._plain else metric
        problem = pose(input_mesh, self._options, metric, False, earlier)
        self._plain |= metric is None and problem.metric is None
        self._take(problem)

    def _take(self, problem: Problem) -> None:
        self._problem = problem
        self._open: WorkingMesh | None = problem.working_mesh()
        self._mid_nodes = None if problem.input.mesh.mid_nodes is None else SecondOrder(problem, self._work)
        wake_all(self._work)
        self._colours: tuple[Array, list[Array]] | None = None
        self._sweeper: Sweeper | None = None
        self._worst: float | None = None  # of the shapes, once they have been looked at and untangled

    @property
    def _work(self) -> WorkingMesh:
        if self._open is None:
            raise PlanishError("this Smoother is closed")
        return self._open

    @property
    def _flags(self) -> Flags:
        return flags_of(self._work)

    def _hand_back(self, array: Array) -> Any:
        return self._problem.input.hand_back(array)

    def _coordinates(self, points: Array) -> Array:
        return self._problem.input.with_height(points, own_rows=True)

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
        wake_all(self._work)

    def _copy_of_points(self) -> Any:
        return self._hand_back(self._coordinates(self._device.clone(self._work.points)))

    @property
    def metric(self) -> Any:
        """The (n, d, d) tensors at the vertices, or None."""
        given = self._work.metric is not None and self._metric is not None
        return self._hand_back(self._tensors()) if given else None

    def _tensors(self) -> Array:
        return unpack(self._device, self._work[METRIC], self._work.space)

    def _colouring(self) -> tuple[Array, list[Array]]:
        if not self._colours:
            self._colours = colour_all(self._work.topology, self._work.periodic, self._work.classification)
        return self._colours

    def _prepare(self) -> None:
        work = self._work
        self._flags.moved.fill(0)
        if self._worst is None:
            worst = worst_shape(work, None)
            self._tangled = not worst > FLAT
            if self._tangled and self._method == "newton":
                if not open_tangles(self._problem, work, self._flags.moved):
                    advice = "Moving vertices does not repair that; check the boundary there, or try improve."
                    refuse_tangle(work, self._input.mesh, advice)
                self._tangled = False
            self._worst = worst if work.metric is None else worst_shape(work, work.metric)

    def _new_sweeper(self, work: WorkingMesh, groups: list[Array], flags: Flags) -> Sweeper:
        method = method_for(self._method, work, self._worst or 0.0)
        return Sweeper(work, self._problem.varying_metric, method, groups, flags, self._problem.geometry)

    def _lasting_sweeper(self) -> Sweeper:
        self._sweeper = self._sweeper or self._new_sweeper(self._work, self._colouring()[1], self._flags)
        return self._sweeper

    def _run_reordered(self, sweeps: int, progress: Callable[[int], None]) -> int:
        """Sweeps wait on memory several times as long if neighbours in space are not so in the arrays."""
        own, work, device = self._work, self._work.view(), self._device
        new_to_old = work.reorder(arange(device, work.vertex_count), self._input.box, (1, 1, 1))
        groups = colour_all(work.topology, work.periodic, work.classification)[1]
        done = self._new_sweeper(work, groups, flags_of(work)).run(sweeps, progress)
        for attribute, array in work.attributes.items():
            if attribute.on == VERTICES and not attribute.names_vertices:
                scatter(device, array, new_to_old, own[attribute])
        return done

    def _snap(self, colours: slice) -> None:
        """Bring the boundary vertices that have moved onto the caller's geometry."""
        if self._problem.geometry.projection or len(self._problem.geometry.pending(self._work)):
            for vertices in self._colouring()[1][colours]:
                self._problem.geometry.snap(self._work, vertices, 0.0, self._flags.moved)
            refresh(self._work, self._problem.varying_metric, self._flags.moved)

    def _sweep(self, sweeps: int, progress: Callable[[int], None]) -> int:
        self._prepare()
        many = sweeps >= WORTH_REORDERING
        scattered = many and is_scattered(self._device, self._work.points, self._input.cells)
        done = (self._run_reordered if scattered else self._lasting_sweeper().run)(sweeps, progress)
        self._snap(slice(None))
        return done

    def run(self, sweeps: int = DEFAULT_SWEEPS, progress: Callable[[int], None] = lambda done: None) -> int:
        """Sweep until no vertex is active, but at most this often, and return how often that was."""
        check_sweeps(sweeps)
        done = self._sweep(int(sweeps), progress)
        while problem := self._problem.after_check(self._work):
            self._take(problem)
            done = self._sweep(int(sweeps), progress)
        if self._tangled:
            advice = f"The method {self._method} did not repair that; try the method newton."
            refuse_tangle(self._work, self._input.mesh, advice)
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

    @property
    def colour_count(self) -> int:
        return len(self._colouring()[1])

    @property
    def colours(self) -> Any:
        """For each vertex its colour, or -1 if it cannot move. No cell has two vertices of one colour."""
        colours = self._device.clone(self._colouring()[0])
        return self._hand_back(colours)

    @property
    def qualities(self) -> Any:
        """For each cell, the method's own measure: mean ratio for `newton`, else the Lipnikov quality."""
        work = self._work
        values = shapes_of(work, work.metric)[: self._input.cell_count]
        if self._method == "newton":
            self._device.run(rate, len(values), values, work.dimension, True)
        else:
            self._device.run(score_lipnikov, len(values), work.points, work.metric, work.elements, values)
        return self._hand_back(values)

    def _mask(self, flags: Array) -> Any:
        mask = self._device.empty(len(flags), np.uint8)
        self._device.run(mark_nonzero, len(flags), flags, mask)
        return self._hand_back(mask.view(np.bool_))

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
        return not reduce(self._device, self._flags.active, "sum")

    def _read_fields(self, given: InputMesh) -> Carried:
        """The fields of a mesh with the same cells, which belong to its coordinates, at the present ones."""
        work, source = self._work, Background(given.points, self._work.stars)
        if self._mid_nodes:
            point_data = self._mid_nodes.fields(source)
        else:
            point_data = moved_fields(given, source, work.points)
        return Carried(point_data, *moved_cell_fields(given, source, work.points))

    def _fields(self) -> Carried:
        return self._read_fields(self._input)

    def result(self) -> Mesh:
        """The mesh as it is now, with its floating-point fields interpolated."""
        work, input_mesh = self._work, self._problem.input
        point_data, cell_data, self.notes = self._fields()
        if work.metric is not None:
            point_data = with_metric_field(input_mesh, self._metric_name, work.metric, point_data)
        if self._metric is None and self._problem.metric:
            self.notes.append(STRETCHING_KEPT)
        self.notes += self._problem.notes(work)
        changed = {"points": self._copy_of_points(), "point_data": point_data, "cell_data": cell_data}
        changed["source"] = source_after_moves(input_mesh, work.points)
        model = self._problem.geometry.carried(work)
        result = dataclasses.replace(input_mesh.mesh, **changed, model=model, summary=None)
        self.notes += broken_matches(input_mesh, self._problem.periodicity, result)
        return result

    def changes(self) -> Changes:
        """The `deviation` and the `size_change` since the points or the metric were last set."""
        return self._problem.changes(self._work)

    def close(self) -> None:
        """Free the device's memory. Closing twice is harmless."""
        self._open = self._sweeper = self._colours = self._mid_nodes = None
        for name in ("_input", "_problem"):
            vars(self).pop(name, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
