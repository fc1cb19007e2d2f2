"""`planish.cut`."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from planish.adaptation.schedule import follow
from planish.adaptation.sizing.budget import Budget
from planish.adaptation.sizing.forecast import forecast
from planish.adaptation.sizing.size_control import SizeControl, SizeOptions
from planish.adaptation.verbs import check_reconnectable
from planish.compute.rows import scatter, select_between
from planish.cutting.crossings import touched_vertices
from planish.cutting.layers.columns import IS_THIN, find_thin_rows
from planish.cutting.level_set import LevelSet, checked_value, field_of
from planish.cutting.result import DISCARDED, Wanted, cut_result
from planish.cutting.stages import Cutting, schedule_for
from planish.cutting.tagging.defaults import check_unused, default_interface, default_plan
from planish.cutting.tagging.earlier import cells_beside, corners_of, without_earlier_cut
from planish.cutting.tagging.tags import TagPlan, checked_tag, copies_of_tags, with_materials_kept
from planish.domain.attributes import Attribute
from planish.domain.checks import checked_mesh, checked_number
from planish.domain.constraints import FREE, LAYER, with_more
from planish.domain.input import InputMesh, load
from planish.domain.level_sets.parabolas import Samples
from planish.domain.options import ADAPT_COST, IMPROVE_COST, Options
from planish.errors import PlanishError
from planish.memory import Array
from planish.mesh.level_sets import USUAL_INTERFACE, may_be_level_set
from planish.mesh.mesh import Mesh
from planish.metric.field import vertex_metric
from planish.metric.isotropic import as_rows, implied_isotropic
from planish.metric.stretching import deliberate_stretching
from planish.problem import Problem, pose
from planish.progress import Callback, Progress, interruptible

NO_LAYER = {"first_layer": None, "layer_growth": None}


def _check(mesh: Mesh, keep: Any, min_island: Any) -> None:
    if checked_mesh(mesh).mid_nodes is not None:
        raise PlanishError("second-order cells cannot be cut; cut mesh.with_order(1), or give --order 1")
    check_reconnectable(mesh)
    if found := ", ".join(
        f"{len(block.vertices):,} {block.kind}" for block in mesh.blocks if len(block.vertices)
    ):
        raise PlanishError(
            f"only triangles and tetrahedra can be cut, but the mesh has {found}; divide those first, with "
            "mesh.to_simplices() or --to-simplices"
        )
    if not isinstance(keep, str) or keep not in DISCARDED:
        raise PlanishError(f"keep must be 'both', 'inside' or 'outside', not {keep!r}")
    if checked_number("min_island", min_island, or_equal=True) >= 1:
        raise PlanishError(f"min_island must be a share of the mesh, below 1, not {min_island!r}")


def _at_own_sizes(
    input_mesh: InputMesh, options: Options, samples: Samples
) -> tuple[Problem, dict[Attribute, Array]]:
    """And the thin rows, which the cut holds by itself.

    The rest of a layer that `improve` would hold is released on the level, where tensors keep it stretched.
    """
    device, whole = input_mesh.device, pose(input_mesh, options, None, reconnecting=True)
    if not whole.metric:
        return whole, {}
    problem = pose(input_mesh, options, whole.metric, reconnecting=True)
    reasons, thin_rows = (
        device.clone(whole.constraints.vertices),
        find_thin_rows(whole.input, whole.metric.rows),
    )
    thin = [select_between(device, thin_rows[IS_THIN], 1, 1)] if thin_rows else []
    for released in (touched_vertices(input_mesh, samples), *thin):
        scatter(device, device.full(len(released), FREE, np.int32), released, reasons)
    held = select_between(device, reasons, LAYER, LAYER)
    constraints = with_more(problem.input, problem.periodicity, problem.constraints, held, LAYER)
    return replace(problem, constraints=constraints), thin_rows


def _own_sizes(input_mesh: InputMesh, options: Options) -> SizeControl:
    """Those of the input, and its stretching, for the curvature to refine."""
    stretched = deliberate_stretching(input_mesh)
    rows = as_rows(input_mesh, implied_isotropic(input_mesh)) if stretched is None else stretched
    metric = vertex_metric(input_mesh, rows, stretched is None, None, None)
    return SizeControl(input_mesh, SizeOptions(metric, None, None, None, None, **NO_LAYER), options)


def _part_tolerances(options: Options, tag: int) -> tuple[Options, Options]:
    """Those for the input, which does not have the interface's tag yet, and those for the interface."""
    rest = dict(options.max_deviation) if isinstance(options.max_deviation, Mapping) else {}
    if not (own := [rest.pop(key) for key in (tag, str(tag), f"facets:{tag}") if key in rest]):
        return options, options
    return replace(options, max_deviation=rest), replace(options, max_deviation=min(own))


@interruptible()
def cut(
    mesh: Mesh,
    level_set: Any,
    value: float = 0.0,
    keep: str = "both",
    *,
    tags: tuple[int, int] | Mapping[Any, tuple[int, int] | None] | None = None,
    interface_tag: int | None = None,
    min_island: float = 0.0,
    metric: Any = None,
    size: float | Mapping[Any, float] | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    gradation: float | None = None,
    max_cells: int | None = None,
    boundary: str = "slide",
    frozen: Any = None,
    materials: str | None = None,
    feature_angle: float | None = None,
    tolerance: float | None = None,
    geometry: Mesh | str | os.PathLike[str] | None = None,
    max_deviation: float | Mapping[Any, float] | None = None,
    device: str = "auto",
    threads: int | None = None,
    progress: Callback | None = None,
) -> Mesh:
    """Make a level set an interface of the mesh, and return a new mesh.

    It keeps the input's sizes, unless it is given a metric or any of the sizes that `adapt` takes, or a thin
    coating needs finer ones. An interface that an earlier cut has left is removed. See `smooth` for the
    options that the verbs share.

    Args:
        level_set: a number for each vertex, the name of a vertex field, or a function of (n, d) points.
        value: the level. The inside is where the level set is below it.
        keep: "both" sides, the "inside" or the "outside".
        tags: those of the inside and the outside; or such pairs by material, where the key None stands for
            the rest, and one without a pair is left uncut. By default one material gets (3, 2). Of several,
            each keeps its tag outside, and adds 100 or a higher power of ten to it inside.
        interface_tag: that of the new facets: by default 10, or in a deck the next that no set has.
        min_island: a part of either side that is smaller than this share of the mesh joins the other.
    """
    phases = Progress(progress)
    phases.begin("load")
    _check(mesh, keep, min_island)
    value = checked_value(value)
    tag = default_interface(mesh) if interface_tag is None else checked_tag("interface_tag", interface_tag)
    limits = {"size": size, "min_size": min_size, "max_size": max_size, "gradation": gradation}
    resizing = any(option is not None for option in (metric, *limits.values()))
    shape = feature_angle, tolerance, None, geometry, max_deviation
    options = Options(device, threads, boundary, frozen, materials, *shape, keeps_sizes=not resizing)
    options, tolerances = _part_tolerances(options, tag)
    place = options.device_for(mesh, (ADAPT_COST if resizing else IMPROVE_COST)._replace(job="cut"))
    field, tag_fields = field_of(mesh, level_set), copies_of_tags(mesh, materials)
    if field := field if field and may_be_level_set(mesh.point_data[field]) else None:
        mesh = replace(mesh, level_sets=mesh.level_sets | {field: value})
    beside = cells_beside(place, mesh, tag)
    if tags is None:
        plan, notes = default_plan(place, mesh, beside[1], keep == "both")
    else:
        plan, notes = TagPlan.asked(place, mesh, materials, tags, beside[1]), []
    earlier = place.borrow(corners_of(mesh, beside[0]))
    mesh = without_earlier_cut(place, mesh, plan, beside)
    if interface_tag is None:
        check_unused(mesh, tag)
        notes += [f"the interface has the tag {tag}, as the mesh's sets have lower ones"] * (
            tag != USUAL_INTERFACE
        )
    input_mesh = load(place, with_materials_kept(place, mesh, plan), materials)
    levels, sides = LevelSet(input_mesh, level_set, value), plan.sides(place)
    if sampled := levels.sampled_field():
        field, known = sampled, input_mesh.mesh.level_sets | {sampled: value}
        input_mesh = replace(input_mesh, mesh=replace(input_mesh.mesh, level_sets=known))
    samples = Samples(levels.at_vertices, 0.0, sides, 1)
    start = partial(
        Cutting, progress=phases, level_set=levels, sides=sides, earlier=earlier, min_island=min_island
    )

    def attempt(sizes: SizeControl | None, tolerances: Options) -> Cutting:
        budget = Budget(sizes.problem.input, max_cells, forecast(sizes)) if sizes else None
        problem: Problem | None
        problem, thin_rows = (sizes.problem, {}) if sizes else _at_own_sizes(input_mesh, options, samples)
        while problem:
            run = start(problem, sizes=sizes, budget=budget, tolerances=tolerances, thin_rows=thin_rows)
            follow(schedule_for(levels, sizes is not None), run)
            problem = problem.after_check(run.work)
        return run

    sizes = SizeControl(input_mesh, SizeOptions(metric, **limits, **NO_LAYER), options) if resizing else None
    run, retries = attempt(sizes, tolerances), 0
    while coating := run.faulty_coating(DISCARDED[keep]):
        deviation = min(
            coating.closer(retries, input_mesh.dimension), tolerances.general_deviation or math.inf
        )
        notes += [coating.note] * (not retries)
        sizes, retries = sizes or _own_sizes(input_mesh, replace(options, keeps_sizes=False)), retries + 1
        run = attempt(sizes, replace(tolerances, max_deviation=deviation, keeps_sizes=False))
    return cut_result(run, metric, Wanted(plan, tag, keep, field, value, tag_fields, notes))
