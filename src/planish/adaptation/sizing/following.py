"""The metric that the passes follow: what was asked for, corrected so that the mesh can attain it.

While there is a correction, the metric is made afresh before each iteration, and within that each vertex
keeps its tensor. Otherwise it is read wherever a vertex goes.
"""

import math
from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from planish.adaptation import tuning
from planish.adaptation.sizing.size_control import SizeControl
from planish.adaptation.tuning import NOTICEABLE
from planish.compute import Table, kernel, reduce
from planish.compute.rows import select_between
from planish.domain.constraints import CONSTRAINTS
from planish.domain.working import METRIC, Tables, WorkingMesh
from planish.memory import Array
from planish.metric.corrections.angles import open_angles
from planish.metric.corrections.curvature import resolve_curvature
from planish.metric.corrections.held import Transition, find_floors, raise_to, reach_layer
from planish.metric.corrections.kept import PartlyKeptMetric
from planish.metric.corrections.periodic import share_with_images
from planish.metric.corrections.steps import hold_back
from planish.metric.corrections.turning import cap_turning, most_shear
from planish.metric.field import refresh
from planish.metric.isotropic import metric_rows
from planish.metric.prediction import Predictor, predicted_cells
from planish.problem import Problem
from planish.topology.stars import star_size


class Cause(Enum):
    CURVATURE = "made smaller to keep within the tolerance on curved boundaries"
    PERIODIC = "made smaller to match their periodic images"
    ANGLES = "shortened so as to open an angle of the boundary that the stretching closes"
    HELD = "left larger than was asked, on the way to held edges that could not be split"
    STEPS = "left larger than was asked, beside edges that could not be split"
    TURNING = "shortened along a thin layer or front that curves too much for them"


class Departure(NamedTuple):
    """How a correction has changed the metric. `factor` is the most by which it has changed a density."""

    cause: Cause
    vertices: int
    factor: float
    position: tuple[float, ...]


@kernel
def _compare(vertex: int, before: Table, after: Table, changes: Table) -> None:
    change = abs(after[vertex][-1] / before[vertex][-1] - 1.0)
    changes[vertex] = (change > 1e-9) + (change > NOTICEABLE)


@kernel
def _find_factors(
    vertex: int, mesh: Tables, before: Table, after: Table, power: float, factors: Table
) -> None:
    ratio = (after[vertex][-1] / before[vertex][-1]) ** power
    factors[vertex] = max(ratio, 1.0 / ratio) if star_size(mesh.stars, vertex) else 1.0


def _densities(work: WorkingMesh) -> Array:
    """Rows whose last entry grows with the density of the metric."""
    table = work[METRIC] if work.isotropic is None else work.isotropic
    return table.reshape((len(table), -1))[: work.vertex_count]


def _snapshot(work: WorkingMesh) -> Array:
    """A copy of only that entry."""
    return work.device.clone(_densities(work)[:, -1:])


def expected_cells(work: WorkingMesh, elements: Array | None = None) -> float:
    """How many cells the working metric asks for, in the whole mesh or in some rows of its elements."""
    elements = work.elements[: work.element_count] if elements is None else elements
    rows = _densities(work) if work.is_surface else metric_rows(work)[: work.vertex_count]
    return predicted_cells(work.device, work.points, elements, rows)


def graded_cells(work: WorkingMesh, rows: Array | None = None) -> float:
    """The same with sizes interpolated, which does not overrate a steep cap; or for other `rows`."""
    predict = Predictor(work.device, work.points[: work.vertex_count], work.elements[: work.element_count])
    return predict(_densities(work) if rows is None else rows, graded=True)


def affords_opening(cells: float, opened: float) -> bool:
    """Given the counts before and after narrow angles are opened."""
    return opened < max(tuning.MOST_FOR_ANGLES * cells, tuning.FEWEST_CELLS)


def needs_cap(work: WorkingMesh, anywhere: float, on_walls: float) -> bool:
    """Given the greatest shears."""
    return anywhere > tuning.FREE_SHEAR[work.dimension] or on_walls > tuning.WALL_SHEAR


def transition_in(work: WorkingMesh) -> Transition:
    dimension = work.dimension
    return Transition(tuning.HELD_TOLERATED, tuning.HELD_LENGTH[dimension], tuning.HELD_RATE[dimension])


class FollowedMetric:
    """It changes the metric of one working mesh.

    Attributes:
        live: what the passes are to read as vertices move, or None if those keep their tensors.
        grading: whether held edges put floors under the sizes; beside a thin layer, only the steps stay.
        raised: whether any sizes are on those floors.
        restorable: whether `restore_stretching` would then come near to the metric that was given.
        stepping: whether it is held back anywhere.
        capping: whether it turns so fast that it is capped.
        holds: whether any elements may not change.
        frozen: whether it has been given up, and is not renewed any more.
        departures: those of the last renewal that was `final`.
    """

    def __init__(self, sizes: SizeControl, work: WorkingMesh, problem: Problem) -> None:
        self._sizes, self._work, self._problem = sizes, work, problem
        self.live, self.departures = problem.varying_metric, list[Departure]()
        # Whether the working metric differs from the base; and whether it will to the end.
        self._altered = self._lasting = sizes.is_composed
        self.raised = self.restorable = self.stepping = self.frozen = self._opening = False
        self.capping = sizes.layers is not None
        self.holds = bool(reduce(work.device, work[CONSTRAINTS][: work.element_count], "max"))
        self._steps_stay, self.grading = self.holds, self.holds and sizes.layers is None
        self._restored = 1.0  # see `raise_to`
        self._openings = list(tuning.OPENINGS) * sizes.base.varies  # those that may still be affordable
        self._shear, self._last_look = 0.0, (0, 0)  # the vertices at `_look_at_turning`, and the calls since

    @property
    def turns_freely(self) -> bool:
        """Whether the metric turns too fast for its long sizes, but not so fast as to be capped."""
        return not self.capping and self._shear > tuning.TOLERATED_SHEAR

    def renew(
        self, far: bool, final: bool = False, step: float | None = None, unit: float = 1.0
    ) -> Array | None:
        """How much each vertex's metric has changed, as `moved` flags; or None if none has.

        `far` says that the mesh may be far from the metric, in which its edges are to be `unit` long.
        """
        work, device, was_altered = self._work, self._work.device, self._altered
        far = (far or self.stepping) and work.metric is not None
        depends_on_mesh = self.capping or self.grading or self._problem.geometry.patches or work.periodic
        if self.frozen or not (was_altered or far or depends_on_mesh):
            return None
        before, self.departures = _snapshot(work), []
        changes = self._read_base()
        keeping = final and work.metric is not None and self._problem.varying_metric
        uncorrected = _snapshot(work) if keeping else None
        self._meet_geometry(final)
        self.raised = self.grading and self._correct(Cause.HELD, final, self._meet_held)
        step = step or unit * (tuning.STEP_IF_HELD if self._steps_stay else tuning.STEP)
        corrected = self._make_attainable(far, final, step)
        self._altered = self._lasting or corrected
        self.live = None if self._altered else self._problem.varying_metric
        if self._altered and uncorrected is not None:
            self.live = PartlyKeptMetric(work, self._sizes.base, uncorrected)
        if not (self._altered or was_altered):
            return None
        device.run(_compare, len(before), before, _densities(work), changes)
        return changes

    def freeze(self) -> Array | None:
        """Keep from now on about the sizes that the mesh has. Returns what `renew` does."""
        changes = self.renew(far=True, final=True, step=tuning.LAST_STEP)
        self.frozen, self.live = True, None
        return changes

    def restore_stretching(self) -> Array | None:
        """Until the next renewal, give back some of what the floors have taken. Returns what `renew` does."""
        self._restored = tuning.RESTORED
        changes = self.renew(far=False, final=True, step=tuning.STEP_IF_RESTORED)
        self._restored = 1.0
        return changes

    def asked_cells(self) -> float:
        """How many the caller and the geometry ask for, by what the mesh resolves of that now."""
        kept = self._work.device.clone(_densities(self._work))
        self._read_base()
        self._meet_geometry(noting=False)
        count = expected_cells(self._work)
        self._work.device.copy(kept, _densities(self._work))
        return count

    def _read_base(self) -> Array:
        """Returns a flag for each vertex."""
        everywhere = self._work.device.full(self._work.vertex_count, 1, np.uint8)
        if self._altered:
            refresh(self._work, self._sizes.base, everywhere)
        return everywhere

    def _meet_geometry(self, noting: bool) -> None:
        """The layers come after the curvature, whose gradation would spread their thin sizes sideways."""
        work, sizes, geometry = self._work, self._sizes, self._problem.geometry
        sizes.compose(work)
        if geometry.patches:
            self._lasting |= self._correct(
                Cause.CURVATURE, noting, resolve_curvature, geometry, sizes.min_size
            )
        if sizes.layers:
            sizes.layers.impose(work.points, _densities(work))
        if work.periodic:
            self._lasting |= self._correct(Cause.PERIODIC, noting, share_with_images, geometry.input.box)

    def _find_floors(self, work: WorkingMesh) -> Array | None:
        floors = work.device.zeros((work.vertex_count, work.space), np.float64)
        return floors if find_floors(work, transition_in(work), work.classification, floors) else None

    def _meet_held(self, work: WorkingMesh) -> bool:
        if (floors := self._find_floors(work)) is None:
            return False
        self.grading = not reach_layer(work, floors, tuning.THIN_LAYER)
        self.restorable = work.metric is not None and not reach_layer(work, floors, tuning.WORTH_RESTORING)
        return self.grading and raise_to(work, floors, self._restored)

    def _make_attainable(self, far: bool, noting: bool, step: float) -> bool:
        """The caps come after the step, so that they are those of the layer as thin as it is by now."""
        min_size = 0.0 if self._sizes.layers else self._sizes.min_size  # a layer cannot do without its cap
        if far and not self.capping and self._sizes.base.varies:
            self._look_at_turning()
        stepped = far or self.raised  # or flat cells breed where the floors fall within one cell
        self.stepping = stepped and self._correct(Cause.STEPS, noting, hold_back, step, self._steps_stay)
        capped = self.capping and self._correct(Cause.TURNING, noting, cap_turning, min_size)
        arrived = far and not (self.raised or self.stepping) and bool(self._openings)
        self._opening = (arrived or self._opening) and self._correct(
            Cause.ANGLES, noting, self._open_if_cheap
        )
        return self.raised or self.stepping or capped or self._opening

    def _open_if_cheap(self, work: WorkingMesh) -> bool:
        """Where the stretching closes angles everywhere, it is what the caller wants."""
        before = work.device.clone(_densities(work))
        while self._openings and open_angles(work, self._openings[0], self._sizes.min_size):
            if self._opening:
                return True
            if affords_opening(graded_cells(work, before), graded_cells(work)):
                return True
            work.device.copy(before, _densities(work))
            self._openings = self._openings[1:]
        return False

    def _look_at_turning(self) -> None:
        """At the start, and again whenever the mesh has come to resolve the metric much better."""
        work, (vertices, calls) = self._work, self._last_look
        self._last_look = vertices, calls + 1
        if work.vertex_count > tuning.LOOK_AT_GROWTH * vertices or calls >= tuning.LOOK_AFTER:
            self._last_look, (self._shear, on_walls) = (work.vertex_count, 0), most_shear(work)
            self.capping = needs_cap(work, self._shear, on_walls)

    def _correct(self, cause: Cause, noting: bool, correction: Callable[..., bool], *arguments: Any) -> bool:
        work, device = self._work, self._work.device
        before = _snapshot(work) if noting else None
        if (changed := correction(work, *arguments)) and before is not None:
            factors = device.empty(len(before), np.float64)
            power = 1.0 if work.isotropic is None else work.dimension / 2
            device.run(_find_factors, len(factors), work.tables, before, _densities(work), power, factors)
            if count := len(select_between(device, factors, tuning.WORTH_TELLING, math.inf)):
                self.departures.append(Departure(cause, count, *peak_of(work, factors)[::2]))
        return changed


def peak_of(work: WorkingMesh, values: Array) -> tuple[float, int, tuple[float, ...]]:
    """The greatest of a number at the vertices, its vertex, and where that is."""
    device, most = work.device, float(reduce(work.device, values, "max"))
    vertex = int(device.fetch(select_between(device, values, most, math.inf)[:1])[0])
    return most, vertex, tuple(device.fetch(work.points[vertex : vertex + 1])[0].tolist())
