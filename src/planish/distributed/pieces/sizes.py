"""The size control of a piece, which follows what has been settled for the whole mesh."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from planish.adaptation.cavity.elements import ORIGINS
from planish.adaptation.sizing.budget import MOST_CELLS, Budget
from planish.adaptation.sizing.following import (
    FollowedMetric,
    expected_cells,
    graded_cells,
    needs_cap,
    transition_in,
)
from planish.adaptation.sizing.size_control import SizeControl, SizeOptions
from planish.adaptation.sizing.tag_sizes import TagSizes
from planish.adaptation.tuning import TAG_GRADATION
from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, entry, set_entry
from planish.domain.input import InputMesh
from planish.domain.working import FIXED, ISOTROPIC_METRIC, METRIC, ON_CURVE, WorkingMesh
from planish.memory import Array
from planish.metric.boundary_layer import Layers
from planish.metric.corrections.angles import open_angles
from planish.metric.corrections.curvature import SIZE_GROWTH, TENSOR_GROWTH, resolve_curvature
from planish.metric.corrections.held import find_floors
from planish.metric.corrections.turning import cap_turning, find_turning, most_shear
from planish.metric.field import FunctionMetric, MetricField, refresh
from planish.metric.fronts import Graph, graph_of
from planish.metric.gradation import growth_rate, spread_sizes
from planish.metric.isotropic import as_tensors, metric_rows
from planish.numerics.ellipsoids import intersection
from planish.numerics.tensors import as_metric
from planish.problem import Problem
from planish.topology.adjacency import find_neighbours


@device_function
def _with_seed(row: Row, seed: Row, sizes: Table, vertex: int) -> Row:
    if len(row) == 1:
        return (max(seed[0] / sizes[vertex], 1.0),)
    return as_metric(intersection(row[:-1], seed[:-1]))


@kernel
def _plant(vertex: int, origins: Table, seeds: Table, sizes: Table, rows: Table, flags: Table) -> None:
    """With `sizes`, the rows are shares of those."""
    origin = origins[vertex]
    flags[vertex] = planted = origin >= 0 and seeds[origin][-1] > 0.0
    if planted:
        rows[vertex] = _with_seed(rows[vertex], seeds[origin], sizes, vertex)


@kernel
def _take_shares(vertex: int, shares: Table, base: Table, sizes: Table) -> None:
    sizes[vertex] = max(sizes[vertex], base[vertex] * shares[vertex][0])


def spread_seeds(work: WorkingMesh, seeds: Array, gradation: float | None, base: Array | None) -> None:
    """Let small sizes spread from the input's vertices that have a row in `seeds`, as they do from walls.

    Without a `gradation`, an isotropic metric is graded as shares of its `base`.
    """
    device, count = work.device, work.vertex_count
    flags, neighbours = device.empty(count, np.uint8), find_neighbours(device, work.stars, count, lazily=True)

    def spread(rows: Array, sizes: Array | None, rate: float) -> None:
        device.run(_plant, count, work[ORIGINS], seeds, sizes, rows, flags)
        spread_sizes(device, Graph(work.points, neighbours, sizes, work.stars), rows, rate, None, flags)

    if gradation or work.isotropic is None:
        with as_tensors(work) as rows:
            spread(rows, None, growth_rate(gradation) if gradation else TENSOR_GROWTH)
    else:
        spread(shares := device.full((count, 1), 1.0, np.float64), base, SIZE_GROWTH)
        device.run(_take_shares, count, shares, base, work.isotropic)


class PieceTagSizes(TagSizes):
    def __init__(self, mesh: InputMesh, of_elements: np.ndarray, of_vertices: np.ndarray) -> None:
        self._input, self._of_elements = mesh, of_elements
        self._tables = mesh.device.borrow(of_elements), mesh.device.borrow(of_vertices)

    @staticmethod
    def tables_of(whole: TagSizes) -> list[np.ndarray]:
        return [whole._input.device.fetch(table) for table in whole._tables]


class PieceSizes(SizeControl):
    """`seeds` has a row for each vertex of the input: what other pieces ask of it, or zeros."""

    def __init__(
        self, problem: Problem, asked: SizeOptions, tags: TagSizes | None, layers: Layers | None
    ) -> None:
        assert problem.metric
        self.problem, self.base, self.tags, self.layers = problem, problem.metric, tags, layers
        self.min_size = float(asked.min_size or 0.0)
        self.gradation = asked.gradation or (TAG_GRADATION if tags else None)
        self._regraded = tags is not None or bool(self.gradation and isinstance(self.base, FunctionMetric))
        self.seeds: Array | None = None
        if self.is_composed:
            carried = MetricField(self.base.device, self.base.rows, self.base.isotropic and not layers)
            self.problem = dataclasses.replace(problem, metric=carried)

    @property
    def is_composed(self) -> bool:
        return super().is_composed or self.seeds is not None

    def compose(self, work: WorkingMesh) -> None:
        """Tensors are seeded before the layers are laid on. Sizes wait for `after_curvature`, or that
        would be graded as shares of the seeds, and so twice as steeply."""
        super().compose(work)
        if self.seeds is not None and work.isotropic is None:
            spread_seeds(work, self.seeds, self.gradation if self._regraded else None, None)
        elif self.seeds is not None and work.isotropic is not None:
            self._unseeded = work.device.clone(work.isotropic)

    def after_curvature(self, work: WorkingMesh) -> None:
        if self.seeds is not None and work.isotropic is not None:
            spread_seeds(work, self.seeds, self.gradation if self._regraded else None, self._unseeded)

    def asked_rows(self, work: WorkingMesh) -> Array:
        """What the caller and the geometry ask of the working vertices, but for the layers."""
        view, attribute = work.view(), METRIC if work.isotropic is None else ISOTROPIC_METRIC
        view.add(attribute, work[attribute])
        refresh(view, self.base, work.device.full(work.vertex_count, 1, np.uint8))
        self.compose(view)
        if self.problem.geometry.patches:
            resolve_curvature(view, self.problem.geometry, self.min_size)
        self.after_curvature(view)
        return metric_rows(view)[: work.vertex_count]


class Course(NamedTuple):
    """What has been settled for all pieces about the metric that they follow."""

    scale: float  # a factor on all its sizes
    holding: bool  # whether the caller holds any elements, as cuts do not count
    shear: float = 0.0
    capping: bool = False
    opening: float = 0.0  # the most by which narrow angles of the boundary are opened, if they are
    opened: bool = False  # whether any have been, which a piece beside such an angle cannot see


@kernel
def _coarsen(vertex: int, scale: float, power: float, rows: Table) -> None:
    """The last entry of a row is a density, which falls by this power of the scale."""
    last = len(rows[0]) - 1
    for column in range(last + 1):
        factor = scale**-power if column == last else 1.0 / (scale * scale)
        set_entry(rows, vertex, column, factor * entry(rows, vertex, column))


def coarsen(work: WorkingMesh, scale: float) -> None:
    """Make all sizes so many times larger."""
    table, power = (work[METRIC], work.dimension) if work.isotropic is None else (work.isotropic, 2)
    work.device.run(_coarsen, work.vertex_count, scale, float(power), table.reshape((len(table), -1)))


@kernel
def _restore(vertex: int, origins: Table, kept: Table, rows: Table) -> None:
    origin = origins[vertex]
    if origin >= 0 and kept[origin][-1] > 0.0:
        rows[vertex] = kept[origin]


def restore(work: WorkingMesh, kept: Array) -> None:
    """Give the input's vertices their rows in `kept`, but for those that are zero."""
    with as_tensors(work) as rows:
        work.device.run(_restore, work.vertex_count, work[ORIGINS], kept, rows)


class Floors(NamedTuple):
    """For each vertex of a piece's input."""

    held: Table  # whether the caller holds it, as cuts do not count
    seeds: Table  # the floors that come from beyond the cuts, or zeros


@kernel
def _plant_floors(vertex: int, origins: Table, given: Floors, classification: Table, floors: Table) -> None:
    origin = origins[vertex]
    classification[vertex] = FIXED if origin >= 0 and given.held[origin] else ON_CURVE
    if origin >= 0:
        floors[vertex] = given.seeds[origin]


class SharedFollowing(FollowedMetric):
    """A piece that is `alone` sees for itself whether the metric must be capped, and its angles opened.

    `kept` has the rows of finished vertices, which their cells were made for. Sizes are graded towards held
    edges once there are `given_floors`, and `floors` are then those of the last renewal.
    """

    def __init__(
        self, sizes: PieceSizes, work: WorkingMesh, course: Course, alone: bool, kept: Array | None
    ) -> None:
        super().__init__(sizes, work, sizes.problem)
        self._seeding, self._course, self._alone, self._kept = sizes, course, alone, kept
        self._shear, self.capping = course.shear, self.capping or course.capping
        self.opening = course.opening
        self._steps_stay &= course.holding
        self.grading = False
        self.given_floors: Floors | None = None
        self.floors: Array | None = None
        self._altered = self._lasting = self._lasting or course.scale != 1.0

    def _meet_geometry(self, noting: bool) -> None:
        super()._meet_geometry(noting)
        self._seeding.after_curvature(self._work)
        if self._course.scale != 1.0:
            coarsen(self._work, self._course.scale)

    def _find_floors(self, work: WorkingMesh) -> Array | None:
        device, count = work.device, work.vertex_count
        classification, self.floors = (
            device.empty(count, np.uint8),
            device.zeros((count, work.space), np.float64),
        )
        device.run(_plant_floors, count, work[ORIGINS], self.given_floors, classification, self.floors)
        return self.floors if find_floors(work, transition_in(work), classification, self.floors) else None

    def asked_floors(self) -> Array:
        """For the vertices as they are now."""
        work, kept = self._work, self._work.device.clone(metric_rows(self._work))
        self._read_base()
        self._meet_geometry(noting=False)
        self._find_floors(work)
        with as_tensors(work) as rows:
            work.device.copy(kept, rows)
        assert self.floors is not None
        return self.floors

    def _make_attainable(self, far: bool, noting: bool, step: float) -> bool:
        self._opening |= self.opening > 0.0
        corrected = super()._make_attainable(far, noting, step)
        if self._kept is not None and (corrected or self._lasting or self._course.opened):
            restore(self._work, self._kept)
            return corrected or self._course.opened
        return corrected

    def _open_if_cheap(self, work: WorkingMesh) -> bool:
        if self._alone:
            return super()._open_if_cheap(work)
        return self.opening > 0.0 and open_angles(work, self.opening, self._sizes.min_size)

    def _look_at_turning(self) -> None:
        if self._alone:
            super()._look_at_turning()

    @property
    def turning(self) -> tuple[float, bool]:
        return self._shear, self.capping


def turning_within(work: WorkingMesh, cut: np.ndarray) -> tuple[float, bool]:
    """The greatest shear, and whether it needs a cap. At a cut, a star is too lopsided to tell."""
    shears = find_turning(work.device, graph_of(work), metric_rows(work)[: work.vertex_count])[1]
    shear = float(work.device.fetch(shears)[~cut].max(initial=0.0))
    return shear, needs_cap(work, shear, most_shear(work)[1])


def added_by_caps(work: WorkingMesh, min_size: float) -> float:
    """How many more cells the working metric asks for once it is capped."""
    rows = work[METRIC][: work.vertex_count]
    kept, asked = work.device.clone(rows), expected_cells(work)
    cap_turning(work, min_size)
    capped = expected_cells(work)
    work.device.copy(kept, rows)
    return capped - asked


def cells_if_opened(work: WorkingMesh, min_size: float, factors: Sequence[float]) -> list[float]:
    """How many the working metric asks for with its angles opened by each factor; none if that is idle."""
    device, rows, counts = work.device, work[METRIC][: work.vertex_count], []
    kept = device.clone(rows)
    for factor in factors:
        if not open_angles(work, factor, min_size):
            break
        counts.append(graded_cells(work))
        device.copy(kept, rows)
    return counts


class SharedBudget(Budget):
    """For all ranks together, or for one."""

    def __init__(self, mesh: InputMesh, limit: tuple[float, str], cause: str) -> None:
        self._input, self._cause, self._given, self.predicted = mesh, cause, False, 0.0
        self._limit: Any = int(min(limit[0], math.ldexp(1, 62))), limit[1]

    def check(self, cells: float, verb: str) -> None:
        self._check(cells, verb, self._cause)

    @staticmethod
    def of_rank(mesh: InputMesh, limit: tuple[float, str], cause: str) -> "SharedBudget":
        return SharedBudget(
            mesh, min(limit, (MOST_CELLS, "that 32-bit numbers can index on one rank")), cause
        )
