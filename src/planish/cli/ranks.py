"""`--mpi`: the verbs and `planish quality` on all ranks, of which the first prints."""

import dataclasses
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from planish import distributed
from planish.cli import files, measuring, outcome, verbs
from planish.cli.console import Console
from planish.distributed import files as part_files
from planish.distributed.contents import refuse
from planish.distributed.exchange.team import Team, mpi, together
from planish.distributed.measuring import Quality
from planish.errors import PlanishError
from planish.io import ids
from planish.progress import Progress
from planish.report.text import TITLES

SERIAL_ONLY = "report", "periodic", "to_simplices", "order", "indicator"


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
    assert part.mesh
    return files.attach_metric(
        part.mesh,
        metric,
        target,
        read=lambda path, _: part_files.read_solution(path, part),
        equal=lambda field, values: not team.any(not np.array_equal(field, values)),
    )


def _figures(measured: Quality, with_unit: bool) -> dict[str, Any]:
    return outcome.figures_of(measured, measured.cells, measured.vertices, with_unit)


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
    files.check_device(options["device"])
    phases, given = Progress(console.progress), options.pop("metric", None)
    encoding: dict[str, Any] = {"solution": write_solution, "binary": binary, "version": format_version}
    place: dict[str, Any] = {name: options.get(name) for name in ("device", "threads")}

    phases.begin("read")
    part = distributed.read(source, solution=solution)
    assert part.mesh
    metric: Any = _attach_metric(team, part, given, target)
    titles = outcome.metric_titles(verb, given, options)
    if write_metric and not team.rank:
        files.check_metric_output(write_metric, source, target, [*solution, given], part.mesh, metric)
    part_files.check_writable(target, part, **encoding)
    if "field" in options:
        phases.begin("metric from fields")
        if verbs.STRESS in options["field"] and team.any(ids.is_deck(part.mesh)):
            refuse(f"--field {verbs.STRESS} on a deck")
        wanted = verbs.take_field_options(options) | verbs.take_layer_options(options)
        metric = distributed.from_field(part, options.pop("field"), **wanted)
    phases.begin(verb)
    result = getattr(distributed, verb)(part, metric, progress=console.progress, **options)
    summary = result.summary

    phases.begin("write")
    distributed.write(target, result, **encoding)
    if write_metric:
        part_files.write_solution(write_metric, {"metric": summary.metric}, result)
    phases.begin("measure")
    metrics = outcome.metrics_to_judge_by(verb, metric, options.get("size"), result.mesh)
    figures = {
        when: _figures(distributed.quality(each, judge, **place), with_unit=verb == "adapt")
        for when, each, judge in zip(("before", "after"), (part, result), metrics, strict=True)
    }
    phases.begin(None)

    elapsed = dataclasses.replace(summary, seconds={verb: phases.seconds[verb]})
    unnamed = dataclasses.replace(result.mesh, source=None, summary=elapsed)  # cells count through the ranks
    sentences = outcome.describe(verb, unnamed, outcome.measure_of(unnamed))
    paths = source, target, write_solution, write_metric
    record, lines = outcome.record_and_lines(verb, result.mesh, paths, figures, titles, sentences)
    console.finish(
        team, record | {"rounds": summary.rounds, "seconds": summary.seconds | phases.seconds}, lines
    )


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
    files.check_device(options["device"])
    part = distributed.read(source, solution=solution)
    assert part.mesh
    measured = distributed.quality(part, _attach_metric(team, part, metric, None), **options)
    summary, passed = measured.summary(), least is None or measured.min >= least
    titles = {name: title for name, title in TITLES.items() if name in summary["measures"]}
    record = {"command": "quality", "input": str(source), "device": measured.device, **summary}
    unnamed = dataclasses.replace(part.mesh, source=None)  # a deck's numbers are for the whole mesh
    lines = measuring.lines_of(source, unnamed, summary, titles, metric, measured.device)
    console.finish(team, record | {"passed": passed}, lines)
    if least is not None and not passed:
        below, (worst,) = team.sum(int(np.count_nonzero(measured.values < least))), measured.worst(1)
        raise PlanishError(f"{source}: {measuring.shortfall(below, least, worst.cell, worst)}")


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
