"""The files beside the mesh that a run reads or writes, and what can be refused before any work starts."""

import os
from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from typer import BadParameter

from planish.compute import choose_device
from planish.domain.options import Options
from planish.errors import PlanishError
from planish.io import atomic, formats, read_solution, solutions
from planish.io.medit import solution
from planish.io.source import is_bookkeeping
from planish.mesh.mesh import Mesh
from planish.metric.field import ISOTROPIC
from planish.progress import Progress
from planish.report.quality import cell_kind

SOLUTIONS = (".sol", ".solb")
PAGES = (".html", ".htm")


def check_device(device: str) -> None:
    if device not in ("auto", "cpu"):
        try:
            choose_device(device)
        except PlanishError as error:
            raise BadParameter(str(error), param_hint="--device") from None


def check_outputs(
    mesh: Path | None, page: Path | None, metric: Path | None = None, reconnecting: bool = False
) -> None:
    for path, suffixes in ((mesh, ()), (page, PAGES), (metric, SOLUTIONS)):
        if path is not None:
            with atomic.naming("write", path):
                if not suffixes:
                    formats.check_target(path, reconnecting)
                elif path.suffix.lower() not in suffixes:
                    raise PlanishError(f"the name must end in {' or '.join(suffixes)}")
                else:
                    atomic.check_target(path)


def _is_medit(path: Path) -> bool:
    return formats.BY_SUFFIX.get(path.suffix.lower()) is formats.MEDIT


def _among(path: Path, others: Iterable[Path]) -> bool:
    return os.path.realpath(path) in map(os.path.realpath, others)


def check_solution_output(path: Path, source: Path, metric: Path | None) -> None:
    with atomic.naming("write", path):
        solutions.check_target(path)
    if _among(path, [source]):
        raise PlanishError(f"--write-solution would overwrite the input mesh {path}; choose another name")
    if metric and _among(path, [metric]):
        raise PlanishError(f"--write-solution and --write-metric both name {path}; choose another for one")


def check_simplices(mesh: Mesh) -> None:
    if not len(mesh.cells):
        found = ", ".join(f"{len(block.vertices):,} {block.kind}" for block in mesh.blocks)
        raise PlanishError(f"the mesh has no {cell_kind(mesh)}, but {found}; cut those with --to-simplices")


def as_simplices(mesh: Mesh, to_simplices: bool, order: int | None) -> Mesh:
    """Raising the order is left to the caller."""
    mesh = mesh.with_order(1) if order == 1 else mesh
    check_simplices(mesh := mesh.to_simplices() if to_simplices else mesh)
    return mesh


def check_metric_output(
    path: Path, source: Path, target: Path, given: Iterable[Path | str | None], mesh: Mesh, metric: Any
) -> None:
    """The metric may take the place neither of an input nor of the other fields beside a Medit mesh."""
    inputs = (solution.companions(source) if _is_medit(source) else []) + [
        Path(each) for each in given if each
    ]
    if path.exists() and _among(path, inputs):
        raise PlanishError(f"--write-metric would overwrite the input {path}; choose another name")
    carried = [name for name in mesh.point_data if name != metric and not is_bookkeeping(name)]
    if carried and _is_medit(target) and _among(path, solution.companions(target)):
        raise PlanishError(f"--write-metric: {path} is the name for the fields of {target}; choose another")


def attach_metric(
    mesh: Mesh,
    metric: str | None,
    target: Path | None,
    role: str = "metric",
    read: Callable[[str, Mesh], dict[str, np.ndarray]] = read_solution,
    equal: Callable[[np.ndarray, np.ndarray], bool] = np.array_equal,
) -> str | None:
    """The `metric=` for a `--metric`. A file becomes a vertex field, which the verbs then keep up to date."""
    if metric is None or metric in mesh.point_data or Path(metric).suffix.lower() not in SOLUTIONS:
        return metric
    values, *more = read(metric, mesh).values()
    if more:
        option = f"--{role.replace('_', '-')}"
        raise PlanishError(
            f"{option}: {metric} holds {1 + len(more)} fields, not one. Beside a Medit mesh of the same name "
            f"they are read as sol0, sol1 and so on, and {option} takes one of those names"
        )
    for name, field in mesh.point_data.items():
        if name.startswith("sol") and equal(field, values):  # the file beside the mesh
            return name
    medit = target is not None and _is_medit(target)
    names = (f"sol{k}" if medit else f"{role}{k or ''}" for k in count())
    name = next(name for name in names if name not in mesh.point_data)
    mesh.point_data[name] = values
    return name


def metric_title(given: str | None) -> str:
    """What the cells are measured in, for a `--metric`."""
    return "plain shape" if given in (None, ISOTROPIC) else f"the metric {given}"


def save_report(
    path: Path,
    phases: Progress,
    title: str,
    measured: dict[str, Any],
    notes: list[str],
    options: Options | None = None,
) -> None:
    from planish.report.page import page

    phases.begin("report")
    content = page(title, measured, phases.seconds, notes, options)
    with atomic.naming("write", path):
        atomic.save({path: [content]})
