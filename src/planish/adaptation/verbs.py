"""`planish.adapt` and `planish.improve`."""

from collections.abc import Mapping
from typing import Any

from planish.adaptation.budget import cell_limit, refuse_beyond
from planish.adaptation.periodic import PeriodicState
from planish.adaptation.periodic_sizes import PeriodicSteering
from planish.adaptation.preparation import load, untangled_state
from planish.adaptation.result import Ending, result
from planish.adaptation.schedule import catch_up, mend, polish, resize
from planish.adaptation.size_control import Steering
from planish.adaptation.tuning import MEND_BELOW
from planish.domain.checks import checked_number
from planish.errors import PlanishError
from planish.geometry.features import DEFAULT_ANGLE
from planish.geometry.model import Projection, recover
from planish.mesh.mesh import Mesh
from planish.metric.curvature import least_facets
from planish.metric.field import sizing_for
from planish.numerics.simplex import shape_at
from planish.progress import Callback, Progress, interruptible

CELLS_PER_VERTEX = {2: 2.0, 3: 5.5}
OVERSHOOT = 1.5  # a mesh on its way may have this many more cells than it ends with
ADAPT_POLISH, IMPROVE_POLISH = 3, 8  # rounds
# For `device="auto"`: seconds on one core for each cell, and what a GPU adds to a tiny job.
ADAPT_SECONDS, IMPROVE_SECONDS = {2: 4e-6, 3: 10e-6}, {2: 1e-6, 3: 3e-6}
ADAPT_LAUNCHES, IMPROVE_LAUNCHES = 0.02, 0.005


@interruptible()
def adapt(
    mesh: Mesh,
    metric: Any = None,
    *,
    size: float | Mapping[Any, float] | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    gradation: float | None = None,
    max_cells: int | None = None,
    boundary: str = "slide",
    frozen: Any = None,
    materials: str | None = None,
    feature_angle: float = DEFAULT_ANGLE,
    tolerance: float | None = None,
    projection: Projection | None = None,
    device: str = "auto",
    threads: int | None = None,
    progress: Callback | None = None,
) -> Mesh:
    """Split, collapse, swap and smooth until edges have unit length in a metric, and return a new mesh.

    Its `summary` says how that ended, and maps the old vertices to the new. See `smooth` for the options
    that the verbs share.

    Args:
        size: instead of a metric, one edge length; or lengths by tag or name, where the key None stands for
            the rest, which otherwise keeps its sizes.
        min_size, max_size: limits on the sizes that the metric asks for.
        gradation: the most that size may grow from one cell to the next, such as 1.3.
        max_cells: refuse a job that would make more. By default, what fits the free memory.
    """
    phases = Progress(progress)
    phases.begin("load")
    options = {"boundary": boundary, "frozen": frozen, "materials": materials, "feature_angle": feature_angle}
    loaded = load(mesh, device, threads, ADAPT_SECONDS, ADAPT_LAUNCHES, options)
    steer = Steering if mesh.periodic is None else PeriodicSteering
    steering = steer(loaded, metric, size, min_size, max_size, gradation)
    predicted = steering.predict()
    # Only now is the size of the job known.
    if (
        larger := load(mesh, device, threads, ADAPT_SECONDS, ADAPT_LAUNCHES, options, predicted, loaded)
    ) is not loaded:
        loaded, steering = larger, steer(larger, metric, size, min_size, max_size, gradation)
    limit = cell_limit(loaded.device, max_cells)
    refuse_beyond(limit, predicted, "asks for")
    state = untangled_state(loaded, steering.sizing, recover(loaded, tolerance, projection))
    if state.surface:
        facets = least_facets(state.work, state.surface, min_size or 0.0)
        refuse_beyond(limit, facets, "asks for", "the tolerance on curved walls", "raise it")

    def before_each() -> None:
        """The prediction misses a front that is too thin for its samples."""
        if state.live_vertices > len(mesh.points):
            refuse_beyond(
                limit, state.live_vertices * CELLS_PER_VERTEX[loaded.dimension] / OVERSHOOT, "has made"
            )
        steering.renew(state)
        if isinstance(state, PeriodicState):
            state.resize_walls()

    phases.begin("resize")
    iterations, converged = resize(state, phases, before_each)
    if state.surface and max_cells is not None:
        made = state.count_cells()
        if made > OVERSHOOT * predicted:
            refuse_beyond(limit, made, "has made", "the tolerance on curved walls", "raise it")
    phases.begin("polish")
    steering.renew(state)
    polish(state, ADAPT_POLISH, unit_lengths=True)
    mend(state, shape_at(MEND_BELOW, loaded.dimension), unit_lengths=True)
    ending = Ending(converged, iterations, predicted, catch_up(state, unit_lengths=True))
    return result(state, phases, ending, metric, with_tensors=True)


@interruptible()
def improve(
    mesh: Mesh,
    metric: Any = None,
    *,
    threshold: float | None = None,
    boundary: str = "slide",
    frozen: Any = None,
    materials: str | None = None,
    feature_angle: float = DEFAULT_ANGLE,
    tolerance: float | None = None,
    projection: Projection | None = None,
    device: str = "auto",
    threads: int | None = None,
    progress: Callback | None = None,
) -> Mesh:
    """Repair bad cells and raise quality at the sizes that the mesh has, and return a new mesh.

    A metric says which shapes are good, not which sizes. See `smooth` for the options that the verbs share.

    Args:
        threshold: touch only the cells whose mean ratio is below this, and their close neighbours.
            The result has converged if none is left.
    """
    phases = Progress(progress)
    phases.begin("load")
    if threshold is not None and checked_number("threshold", threshold) >= 1:
        raise PlanishError(f"threshold must be a mean ratio between 0 and 1, not {threshold!r}")
    options = {"boundary": boundary, "frozen": frozen, "materials": materials, "feature_angle": feature_angle}
    loaded = load(mesh, device, threads, IMPROVE_SECONDS, IMPROVE_LAUNCHES, options)
    state = untangled_state(
        loaded, sizing_for(loaded, metric, reconnecting=True), recover(loaded, tolerance, projection)
    )
    poor = shape_at(threshold or MEND_BELOW, loaded.dimension)
    phases.begin("polish")
    rounds = 0 if threshold else polish(state, IMPROVE_POLISH, unit_lengths=False)
    rounds += mend(state, poor, unit_lengths=False)
    stranded = catch_up(state, unit_lengths=False)
    ending = Ending(not threshold or state.worst() >= poor, rounds, loaded.cell_count, stranded)
    return result(state, phases, ending, metric, with_tensors=metric is not None)
