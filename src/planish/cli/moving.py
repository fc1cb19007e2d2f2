"""`planish move`: what it adds to the other verbs."""

from pathlib import Path
from typing import Any

import planish
from planish.cli import files, verbs
from planish.cli.console import Console
from planish.errors import PlanishError
from planish.io import read_solution
from planish.mesh.mesh import Mesh


def _displacement(mesh: Mesh, given: str) -> Any:
    """The `displacement` for a `--displacement`."""
    if given in mesh.point_data:
        return given
    if Path(given).suffix.lower() in files.SOLUTIONS:
        values, *more = read_solution(given, mesh).values()
        if more:
            raise PlanishError(
                f"--displacement: {given} holds {1 + len(more)} fields, not one. Give it as --solution, and "
                "the field's name here"
            )
        return values
    try:
        return [float(number) for number in given.split(",")]
    except ValueError:
        return given


class _Steps(verbs.Steps):
    def __init__(self, console: Console, displacement: str) -> None:
        super().__init__(console, "move")
        self._displacement = displacement

    def call(self, mesh: Mesh, metric: Any, **options: Any) -> Mesh:
        return planish.move(mesh, _displacement(mesh, self._displacement), metric=metric, **options)

    def describe(self, result: Mesh, measure: str) -> list[str]:
        summary = result.summary
        counts = ", ".join(f"{getattr(summary, name):,} {name}" for name in ("splits", "collapses", "swaps"))
        steps = f"{summary.steps:,} step{'s' * (summary.steps != 1)}"
        changes = (
            f"{summary.reconnections:,} with reconnecting; {counts}"
            if summary.reconnections
            else "the same cells"
        )
        return [
            f"move took {sum(summary.seconds.values()):.2f} s on {summary.device}: {steps}, {changes}",
            *summary.notes,
        ]


def run(console: Console, displacement: str, **parameters: Any) -> None:
    verbs.follow(_Steps(console, displacement), **parameters)
