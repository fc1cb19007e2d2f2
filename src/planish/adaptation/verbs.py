"""`planish.adapt` and `planish.improve`."""

import dataclasses
import itertools
import os
from collections.abc import Mapping
from typing import Any

from planish.adaptation.curving.stage import Curving, after_folds, curve
from planish.adaptation.finite_volume import for_solver, with_verdict
from planish.adaptation.result import result
from planish.adaptation.schedule import ADAPT, IMPROVE, IMPROVE_BELOW_THRESHOLD, Schedule, follow
from planish.adaptation.sizing.budget import Budget
from planish.adaptation.sizing.forecast import forecast
from planish.adaptation.sizing.size_control import SizeControl, SizeOptions
from planish.adaptation.state import Adaptation
from planish.domain.checks import check_threshold, checked_mesh
from planish.domain.input import load
from planish.domain.options import ADAPT_COST, IMPROVE_COST, Options, Projection
from planish.errors import PlanishError
from planish.mesh.mesh import Mesh
from planish.problem import pose
from planish.progress import Callback, Progress, interruptible


def check_reconnectable(mesh: Mesh) -> None:
    if reason := getattr(checked_mesh(mesh).source, "fixed_topology", None):
        raise PlanishError(f"the cells cannot be changed, as {reason}; smooth only moves vertices")


def _valid_run(schedule: Schedule, run: Adaptation) -> tuple[Adaptation, Curving | None]:
    """Start again, with more held, for as long as surfaces cross or second-order cells fold."""
    folds = itertools.count()
    while True:
        follow(schedule, run)
        curving = None if run.problem.input.mesh.mid_nodes is None else curve(run)
        problem = run.problem.after_check(run.work)
        if not problem and curving and len(curving.folded):
            problem = after_folds(run, curving.folded, next(folds))
        if not problem:
            return run, curving
        run = dataclasses.replace(run, problem=problem)


@interruptible()
def adapt(
    mesh: Mesh,
    metric: Any = None,
    *,
    size: float | Mapping[Any, float] | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    gradation: float | None = None,
    first_layer: Mapping[Any, float] | None = None,
    layer_growth: float | None = None,
    max_cells: int | None = None,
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
        first_layer: the height of the first cells on walls, by tag or name. It may stand alone, and then
            the rest keeps its sizes, or lie on top of a metric or a size.
        layer_growth: the ratio of the heights of two cells in such a layer; 1.2 by default.
        max_cells: refuse a job that would make more. By default, what fits the free memory.
    """
    phases = Progress(progress)
    phases.begin("load")
    check_reconnectable(mesh)
    shape = feature_angle, tolerance, projection, geometry, max_deviation
    options = Options(device, threads, boundary, frozen, materials, *shape)
    asked = SizeOptions(metric, size, min_size, max_size, gradation, first_layer, layer_growth)
    sizes = SizeControl(load(options.device_for(mesh, ADAPT_COST), mesh, materials), asked, options)
    counts = forecast(sizes)
    # Only now is the size of the job known.
    if (suited := options.device_for(mesh, ADAPT_COST, sum(counts))).name != sizes.problem.input.device.name:
        sizes = SizeControl(load(suited, mesh, materials), asked, options)
    budget = Budget(sizes.problem.input, max_cells, counts)
    run, curving = _valid_run(ADAPT, Adaptation(sizes.problem, phases, sizes, budget))
    return result(run, metric, curving)


@interruptible()
def improve(
    mesh: Mesh,
    metric: Any = None,
    *,
    threshold: float | None = None,
    solver: str | None = None,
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
    progress: Callback | None = None,
) -> Mesh:
    """Repair bad cells and raise quality at the sizes that the mesh has, and return a new mesh.

    A metric says which shapes are good, not which sizes. See `smooth` for the options that the verbs share.

    Args:
        threshold: touch only the cells whose mean ratio is below this, and their close neighbours.
            The result has converged if none is left.
        solver: "openfoam", to aim at what its checkMesh tests too. The result has converged if that is met.
    """
    phases = Progress(progress)
    phases.begin("load")
    check_threshold(threshold)
    check_reconnectable(mesh)
    schedule = for_solver(solver, mesh, IMPROVE_BELOW_THRESHOLD if threshold else IMPROVE)
    shape = feature_angle, tolerance, projection, geometry, max_deviation
    options = Options(device, threads, boundary, frozen, materials, *shape, keeps_sizes=True)
    input_mesh = load(options.device_for(mesh, IMPROVE_COST), mesh, materials)
    run = Adaptation(pose(input_mesh, options, metric, reconnecting=True), phases, threshold=threshold)
    run, curving = _valid_run(schedule, run)
    return with_verdict(result(run, metric, curving), run)
