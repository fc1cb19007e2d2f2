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
from planish.distributed.verbs import IN_ANY_PHASE
from planish.errors import PlanishError
from planish.mesh.mesh import Mesh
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


class _Steps(verbs.Steps):
    """The meshes that it takes and gives are this rank's, and it keeps the parts that they belong to."""

    def __init__(self, console: Console, team: Team, verb: str, fields: Sequence[str] = ()) -> None:
        super().__init__(console, verb)
        self._team, self._fields, self.checks_outputs = team, fields, not team.rank

    def read(self, source: Path, solution: Sequence[Path]) -> Mesh:
        self.part = distributed.read(source, solution=solution)
        assert self.part.mesh
        if verbs.STRESS in self._fields and self._team.any(verbs.is_solid(self.part.mesh)):
            refuse(f"--field {verbs.STRESS} on a deck")
        return self.part.mesh

    def attach_metric(self, mesh: Mesh, given: str | None, target: Path | None) -> str | None:
        return files.attach_metric(
            mesh,
            given,
            target,
            read=lambda path, _: part_files.read_solution(path, self.part),
            equal=lambda field, values: not self._team.any(not np.array_equal(field, values)),
        )

    def as_simplices(self, mesh: Mesh, to_simplices: bool, order: int | None) -> Mesh:
        """A rank may have no cells, and the verbs refuse other kinds."""
        return mesh

    def check_writable(self, target: Path, mesh: Mesh, **encoding: Any) -> None:
        part_files.check_writable(target, self.part, **encoding)

    def from_field(self, mesh: Mesh, names: list[str], **options: Any) -> Any:
        return distributed.from_field(self.part, names, **options)

    def call(self, mesh: Mesh, metric: Any, **options: Any) -> Mesh:
        self._result = getattr(distributed, self.verb)(self.part, metric, **options)
        return self._result.mesh

    def write(self, target: Path, result: Mesh, **encoding: Any) -> None:
        distributed.write(target, self._result, **encoding)

    def write_metric(self, path: Path, result: Mesh, target: Path) -> None:
        part_files.write_solution(path, {"metric": result.summary.metric}, self._result)

    def compare(
        self, meshes: tuple[Mesh, Mesh], metrics: tuple[Any, Any], in_full: bool, **place: Any
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        measured = {
            when: distributed.quality(part, metric, **place)
            for when, part, metric in zip(
                ("before", "after"), (self.part, self._result), metrics, strict=True
            )
        }
        with_unit = self.verb == "adapt"
        return {
            when: outcome.figures_of(q, q.cells, q.vertices, with_unit) for when, q in measured.items()
        }, {}

    def describe(self, result: Mesh, measure: str) -> list[str]:
        phases = {
            name: seconds for name, seconds in result.summary.seconds.items() if name not in IN_ANY_PHASE
        }
        summary = dataclasses.replace(result.summary, seconds=phases)
        unnamed = dataclasses.replace(result, source=None, summary=summary)  # cells count through the ranks
        return super().describe(unnamed, measure)

    def finish(self, record: dict[str, Any], lines: Iterable[str]) -> None:
        _finish(self.console, self._team, record | {"rounds": self._result.summary.rounds}, lines)


def _finish(console: Console, team: Team, record: dict[str, Any], lines: Iterable[str]) -> None:
    for message in (message for each in team.gather(console.warnings) for message in each):
        console.warn(message)
    if not team.rank:
        console.result(record, lines)


def _verb(console: RankConsole, team: Team, verb: str, **parameters: Any) -> None:
    verbs.follow(_Steps(console, team, verb, parameters.get("field", ())), **parameters)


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
    steps = _Steps(console, team, "quality")
    mesh = steps.read(source, solution)
    measured = distributed.quality(steps.part, steps.attach_metric(mesh, metric, None), **options)
    summary, passed = measured.summary(), least is None or measured.min >= least
    titles = {name: title for name, title in TITLES.items() if name in summary["measures"]}
    record = {"command": "quality", "input": str(source), "device": measured.device, **summary}
    unnamed = dataclasses.replace(mesh, source=None)  # a deck's numbers are for the whole mesh
    lines = measuring.lines_of(source, unnamed, summary, titles, metric, measured.device)
    _finish(console, team, record | {"passed": passed}, lines)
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
