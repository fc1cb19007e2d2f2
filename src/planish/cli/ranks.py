"""`--mpi`: the verbs and `planish quality` on all ranks, of which the first prints."""

import dataclasses
import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from planish import distributed
from planish.cli import files, verbs
from planish.cli.console import Console, table
from planish.distributed import files as part_files
from planish.distributed.contents import refuse
from planish.distributed.exchange.team import Team, mpi, together
from planish.distributed.measuring import Quality
from planish.errors import PlanishError
from planish.io import ids
from planish.metric.field import ISOTROPIC
from planish.progress import Progress
from planish.report.quality import CELL_MEASURES, cell_kind
from planish.report.text import MATERIALS_SHOWN, TITLES, material, number, position

SERIAL_ONLY = "report", "periodic", "to_simplices", "order", "indicator"
WORST_SHOWN = 5


class RankConsole(Console):
    """Only rank 0 prints. If MPI does not start, every process says so."""

    rank = 0

    def _say(self, line: str) -> None:
        if not self.rank:
            super()._say(line)

    def progress(self, phase: str, done: int = 0, total: int | None = None) -> None:
        if not self.rank:
            super().progress(phase, done, total)

    def finish(self, team: Team, record: dict[str, Any], lines: Iterable[str]) -> None:
        for message in (message for each in team.gather(self.warnings) for message in each):
            self.warn(message)
        if not self.rank:
            self.result(record, lines)


def _attach_metric(team: Team, part: distributed.Part, metric: str | None, target: Path | None) -> str | None:
    """As `files.attach_metric`."""
    assert part.mesh
    fields = part.mesh.point_data
    if metric is None or metric in fields or Path(metric).suffix.lower() not in files.SOLUTIONS:
        return metric
    values, *more = part_files.read_solution(metric, part).values()
    if more:
        raise PlanishError(
            f"--metric: {metric} holds {1 + len(more)} fields, not one; name one of the mesh's"
        )
    for name, field in fields.items():
        if name.startswith("sol") and not team.any(not np.array_equal(field, values)):
            return name
    medit = target is not None and target.suffix.lower() in (".mesh", ".meshb")
    names = (f"sol{k}" if medit else f"metric{k or ''}" for k in count())
    fields[name := next(name for name in names if name not in fields)] = values
    return name


def _figures(measured: Quality, with_unit: bool) -> dict[str, Any]:
    figures = {name: getattr(measured, name) for name in ("cells", "vertices", "min", "mean", "inverted")}
    return figures | {"unit": measured.unit if with_unit else None}


def _verb(
    console: RankConsole,
    team: Team,
    verb: str,
    source: Path,
    target: Path,
    solution: Sequence[Path] = (),
    write_solution: Path | None = None,
    write_metric: Path | None = None,
    binary: bool | None = None,
    format_version: str | None = None,
    **options: Any,
) -> None:
    if not team.rank:
        files.check_outputs(target, None, write_metric, reconnecting=verb != "smooth")
        if write_solution:
            files.check_solution_output(write_solution, source, write_metric)
    phases, given = Progress(console.progress), options.pop("metric", None)
    encoding: dict[str, Any] = {"solution": write_solution, "binary": binary, "version": format_version}
    place: dict[str, Any] = {name: options.get(name) for name in ("device", "threads")}

    phases.begin("read")
    part = distributed.read(source, solution=solution)
    assert part.mesh
    metric: Any = _attach_metric(team, part, given, target)
    titles, kind = verbs._metric_titles(verb, given, options), cell_kind(part.mesh)
    if write_metric and not team.rank:
        fields = [name for name in part.mesh.point_data if name != metric]
        files.check_metric_output(write_metric, source, target, [*solution, *filter(None, [given])], fields)
    part_files.check_writable(target, part, **encoding)
    if "field" in options:
        phases.begin("metric from fields")
        if verbs.STRESS in options["field"] and team.any(ids.is_deck(part.mesh)):
            refuse(f"--field {verbs.STRESS} on a deck")
        wanted = {key: options.pop(key) for key in verbs.FIELD_OPTIONS if key in options}
        wanted |= {key: options[key] for key in ("first_layer", "layer_growth") if key in options}
        if "first_layer" not in options:  # a growth is then for the layer that the mesh has
            options.pop("layer_growth", None)
        metric = distributed.from_field(part, options.pop("field"), **wanted, **place)
    phases.begin(verb)
    result = getattr(distributed, verb)(part, metric, progress=console.progress, **options)
    summary = result.summary

    phases.begin("write")
    distributed.write(target, result, **encoding)
    if write_metric:
        part_files.write_solution(write_metric, {"metric": summary.metric}, result)
    phases.begin("measure")
    metrics = verbs._metrics_to_judge_by(verb, metric, options.get("size"), result.mesh)
    figures = {
        when: _figures(distributed.quality(each, judge, **place), with_unit=verb == "adapt")
        for when, each, judge in zip(("before", "after"), (part, result), metrics, strict=True)
    }
    phases.begin(None)

    elapsed = dataclasses.replace(summary, seconds={verb: phases.seconds[verb]})
    outcome = verbs._outcome(
        verb,
        dataclasses.replace(result.mesh, source=None, summary=elapsed),
        "volume" if kind == "tetrahedra" else "area",
    )
    ending = {f.name: getattr(summary, f.name) for f in dataclasses.fields(summary) if f.repr}
    ending["rounds"] = summary.rounds
    record = {"command": verb, "input": str(source), "output": str(target), **ending, **figures}
    record |= {"measured_in": titles, "seconds": summary.seconds | phases.seconds}
    written = ", ".join(str(path) for path in (target, write_solution, write_metric) if path)
    console.finish(team, record, [*verbs._table(kind, figures, titles), *outcome, f"wrote {written}"])


def _quality(
    console: RankConsole,
    team: Team,
    source: Path,
    target: Path | None = None,
    metric: str | None = None,
    solution: Sequence[Path] = (),
    least: float | None = None,
    **options: Any,
) -> None:
    if target:
        refuse("a file of measures")
    part = distributed.read(source, solution=solution)
    assert part.mesh
    measured = distributed.quality(part, _attach_metric(team, part, metric, None), **options)
    ranges, worst = (
        {name: measured.range_of(name) for name in (*CELL_MEASURES, "edge_length")},
        measured.worst(WORST_SHOWN),
    )
    record = {
        "command": "quality",
        "input": str(source),
        "device": measured.device,
        **_figures(measured, True),
    }
    record |= {"measures": ranges, "worst": worst, "passed": least is None or measured.min >= least}
    record["materials"] = [{"tag": tag, "size": size} for tag, size in measured.material_sizes.items()]
    within = "as plain shape" if metric in (None, ISOTROPIC) else f"in the metric {metric}"
    counts = f"{measured.cells:,} {cell_kind(part.mesh)} and {measured.vertices:,} vertices"
    sizes = [[material(tag, ""), f"{size:.10g}"] for tag, size in measured.material_sizes.items()]
    lines = [
        f"{source}: {counts}, measured {within}",
        "",
        *table(
            [
                ["", "min", "mean", "max"],
                *([title, *map(number, ranges[name])] for name, title in TITLES.items() if name in ranges),
            ]
        ),
        "",
        f"flat or inverted cells: {measured.inverted:,}",
        *([] if measured.unit is None else [f"unit edges: {measured.unit:.1%}"]),
        "",
        *table([["material", "size"], *sizes[:MATERIALS_SHOWN]]),
        "",
        *table(
            [
                ["worst mean ratio", "centre"],
                *([number(bad.quality), position(bad.position)] for bad in worst),
            ],
            left=2,
        ),
    ]
    console.finish(team, record, lines)
    if not record["passed"]:
        below = team.sum(int(np.count_nonzero(measured.values < least)))
        raise PlanishError(
            f"{source}: {below:,} {'cell is' if below == 1 else 'cells are'} below --min {least:g}; "
            f"the worst, at {position(worst[0].position)}, has {worst[0].quality:.4g}"
        )


COMMANDS: dict[str, Callable[..., None]] = {"verbs": _verb, "measuring": _quality}


def run(as_json: bool, module: str, **parameters: Any) -> None:
    """`parameters` are those of `run` in the module that has the serial command."""
    with RankConsole(as_json) as console:
        console.rank = mpi().COMM_WORLD.Get_rank()
        try:
            with together() as team:
                for name in SERIAL_ONLY:
                    if parameters.pop(name, None):
                        refuse(f"--{name.replace('_', '-')}")
                if module not in COMMANDS:
                    refuse("cutting or moving")
                COMMANDS[module](console, team, **parameters)
        except BaseException:
            if console.rank:
                sys.exit(1)
            raise
