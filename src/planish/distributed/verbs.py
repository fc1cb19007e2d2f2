"""`adapt`, `improve` and `smooth` for parts. Every rank of the communicator must make the same call."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from planish.adaptation import verbs as serial_verbs
from planish.adaptation.sizing.size_control import SizeOptions
from planish.distributed.adapting import Adapting
from planish.distributed.checking import valid_result
from planish.distributed.contents import refuse
from planish.distributed.demand import Demand
from planish.distributed.exchange.partition import balanced
from planish.distributed.exchange.team import Team
from planish.distributed.job import Job, check_same
from planish.distributed.part import Part
from planish.distributed.pieces.metric import NONE
from planish.distributed.results import RemeshedSummary, SmoothedSummary, remeshed_part, smoothed_part
from planish.distributed.rounds import Rounds
from planish.distributed.signatures import like
from planish.distributed.tasks import OPERATIONS, Improving, Reconnecting, Smoothing
from planish.domain.checks import check_sweeps, check_threshold, checked_number
from planish.domain.options import IMPROVE_COST, SMOOTH_COST, SMOOTH_WITH_METRIC_COST, Cost, Options
from planish.metric.limits import given_limits
from planish.progress import Callback, Progress
from planish.smoothing.methods import check_method
from planish.smoothing.verb import smooth as serial_smooth

IN_ANY_PHASE = "messages", "waiting"  # among the `seconds` of a summary


def _seconds(job: Job, phases: Progress) -> dict[str, float]:
    """Each phase on the slowest rank; and of all those, the mean time in messages and in waiting."""
    phases.begin(None)
    team = job.team
    spent = team.messaging - job.clock[0], team.waiting - job.clock[1]
    each, *times = zip(*team.gather((phases.seconds, *spent)), strict=True)
    slowest = {phase: max(own[phase] for own in each) for phase in phases.seconds}
    return slowest | {name: sum(own) / team.size for name, own in zip(IN_ANY_PHASE, times, strict=True)}


def _remeshed(
    task: Reconnecting, phases: Progress, progress: Callback | None, layered: bool
) -> tuple[Part, dict[str, Any]]:
    job, rounds = task.job, Rounds(task, progress)
    phases.begin("rounds")
    shard, verdict = valid_result(job, rounds)
    shard = balanced(job.team, shard)
    phases.begin("fields")
    part, summary = remeshed_part(job, shard, verdict, layered)
    summary |= {name: job.team.sum(task.counts[name]) for name in OPERATIONS}
    summary |= {
        "iterations": task.iterations,
        "notes": summary["notes"] + task.notes,
        "rounds": rounds.records,
    }
    return part, summary | {"seconds": _seconds(job, phases)}


def _at_own_sizes(job: Job, cost: Cost, reconnecting: bool) -> None:
    """Pose a job for which a metric says which shapes are good."""
    if job.metric.form == NONE:
        job.home = job.metric.implied(job.host, job.home, job.frame, stretching=True, sizes=False)
    job.home = job.metric.evaluated(job.home, job.local)[0]
    job.pose(
        job.placement.device(job.options.device, cost, job.dimension, job.cell_count),
        job.options,
        reconnecting,
    )


@like(serial_verbs.adapt)
def adapt(team: Team, part: Part, max_cells: Any, progress: Callback | None, **given: Any) -> Part:
    """As `planish.adapt`. The result is balanced, and its ids run from 0.

    Arrays and masks are for this rank's vertices or cells. `max_cells` is for all ranks together.
    """
    (phases := Progress()).begin("load")
    sizing = {field.name: given.pop(field.name) for field in fields(SizeOptions)}
    options, metric = Options(**given), sizing["metric"]
    stand_in = "elsewhere" if team.any(metric is not None) else None  # an empty rank may give none
    asked = SizeOptions(**sizing | {"metric": stand_in})
    check_same(team, **vars(asked), max_cells=max_cells)
    if (size := asked.size.get(None) if isinstance(asked.size, Mapping) else asked.size) is not None:
        metric = checked_number("size", size)
    job = Job(team, part, options, metric, given_limits(asked.min_size, asked.max_size))
    task = Adapting(demand := Demand(job, asked, max_cells))
    result, summary = _remeshed(task, phases, progress, bool(asked.first_layer or job.metric.sagging))
    assert result.mesh
    result.mesh.summary = RemeshedSummary(
        converged=task.converged, predicted_cells=round(demand.predicted), **summary
    )
    return result


@like(serial_verbs.improve)
def improve(
    team: Team,
    part: Part,
    metric: Any,
    threshold: float | None,
    solver: str | None,
    progress: Callback | None,
    **given: Any,
) -> Part:
    """As `planish.improve`, but for `solver`. The result is balanced, and its ids run from 0."""
    (phases := Progress()).begin("load")
    if solver is not None:
        refuse(f"solver={solver!r}")
    check_threshold(threshold)
    check_same(team, threshold=threshold)
    job = Job(team, part, Options(**given, keeps_sizes=True), metric)
    _at_own_sizes(job, IMPROVE_COST, reconnecting=True)
    result, summary = _remeshed(task := Improving(job, threshold), phases, progress, layered=False)
    converged = summary["worst"].quality >= threshold if threshold else task.converged
    if not (converged or threshold):
        summary["notes"].append("refining the thin cells has stopped at its limit")
    assert result.mesh
    result.mesh.summary = RemeshedSummary(converged=converged, predicted_cells=job.cell_count, **summary)
    return result


@like(serial_smooth)
def smooth(
    team: Team, part: Part, metric: Any, method: str, sweeps: int, progress: Callback | None, **given: Any
) -> Part:
    """As `planish.smooth`, with `sweeps` for each round. Each rank keeps its cells and its ids."""
    (phases := Progress()).begin("load")
    check_sweeps(sweeps)
    check_same(team, method=check_method(method), sweeps=sweeps)
    job = Job(team, part, Options(**given), metric)
    _at_own_sizes(
        job, SMOOTH_COST if job.metric.form == NONE else SMOOTH_WITH_METRIC_COST, reconnecting=False
    )
    phases.begin("rounds")
    rounds = Rounds(task := Smoothing(job, method, sweeps), progress)
    shard, verdict = valid_result(job, rounds)
    phases.begin("fields")
    result, summary = smoothed_part(job, balanced(team, shard), verdict)
    summary |= {"seconds": _seconds(job, phases), "rounds": rounds.records}
    assert result.mesh
    result.mesh.summary = SmoothedSummary(
        method=method, sweeps=task.sweeps, converged=task.converged, **summary
    )
    return result
