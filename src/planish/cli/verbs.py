"""`planish smooth`, `improve` and `adapt`: read, run the verb, write, and say how it went."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import planish
from planish import io
from planish.cli import files, outcome
from planish.cli.console import Console
from planish.domain.options import Options
from planish.errors import PlanishError
from planish.io import formats, ids, preparing, solutions
from planish.mesh.mesh import Mesh, host_arrays
from planish.progress import Progress
from planish.report.quality import Quality, quality, result_range

FIELD_OPTIONS = ("cells", "error", "norm", "max_stretch", "min_size", "max_size", "gradation")
LAYER_OPTIONS = ("first_layer", "layer_growth")
STRESS = "STRESS"  # as CalculiX calls it
SOLID_STRETCH = 2.0  # solid elements that are stretched further lock
SHAPE_OPTIONS = ("materials", "feature_angle", "geometry")
CURVE_OPTIONS = (*SHAPE_OPTIONS, "boundary", "tolerance", "max_deviation")


def _take_field_options(options: dict[str, Any]) -> dict[str, Any]:
    """Takes out of `options` those that a metric from fields or errors uses up."""
    wanted = {key: options.pop(key) for key in FIELD_OPTIONS if key in options}
    return wanted | {"device": options["device"], "threads": options.get("threads")}


def _take_layer_options(options: dict[str, Any]) -> dict[str, Any]:
    """Those for `from_field`. A growth without a `first_layer` is only for the layer that the mesh has."""
    wanted = {key: options[key] for key in LAYER_OPTIONS if key in options}
    if "first_layer" not in options:
        options.pop("layer_growth", None)
    return wanted


def is_solid(mesh: Mesh) -> bool:
    """Whether its STRESS is a structural solver's."""
    return ids.is_deck(mesh) or STRESS in solutions.names_of_calculix(mesh)


class Steps:
    """Those of `follow` that `cut`, `move` or many ranks take in their own way."""

    checks_outputs = True

    def __init__(self, console: Console, verb: str) -> None:
        self.console, self.verb = console, verb

    def read(self, source: Path, solution: Sequence[Path]) -> Mesh:
        return io.read(source, solution=solution)

    def attach_metric(self, mesh: Mesh, given: str | None, target: Path | None) -> str | None:
        return files.attach_metric(mesh, given, target)

    def as_simplices(self, mesh: Mesh, to_simplices: bool, order: int | None) -> Mesh:
        return files.as_simplices(mesh, to_simplices, order)

    def check_writable(self, target: Path, mesh: Mesh, **encoding: Any) -> None:
        io.check_writable(target, mesh, **encoding)

    def from_field(self, mesh: Mesh, names: list[str], **options: Any) -> Any:
        return planish.metric.from_field(mesh, names, **options)

    def call(self, mesh: Mesh, metric: Any, **options: Any) -> Mesh:
        return getattr(planish, self.verb)(mesh, metric, **options)

    def write(self, target: Path, result: Mesh, **encoding: Any) -> None:
        io.write(target, result, **encoding)

    def write_metric(self, path: Path, result: Mesh, target: Path) -> None:
        metric = host_arrays(result.summary.metric)
        if formats.format_of(target) is formats.ABAQUS:
            form, job = preparing.prepare(target, result, None, None)
            metric = metric if (order := preparing.vertex_order(job, form)) is None else metric[order]
        io.write_solution(path, {"metric": metric})

    def compare(
        self, meshes: tuple[Mesh, Mesh], metrics: tuple[Any, Any], in_full: bool, **place: Any
    ) -> tuple[dict[str, Any], dict[str, Quality]]:
        """The figures before and after, and the measures that were needed for them."""
        (mesh, result), with_unit = meshes, self.verb == "adapt"
        if place["device"] == "auto":  # where the verb ran
            place["device"] = result.summary.device.split()[0]
        measured = {"before": quality(mesh, metrics[0], **place)}
        if in_full or with_unit:
            measured["after"] = quality(result, metrics[1], **place)
        figures = {
            when: outcome.figures_of(q, len(q.mesh.cells), len(q.mesh.points), with_unit)
            for when, q in measured.items()
        }
        if "after" not in figures:
            ratios = result_range(measured["before"], result, metrics[1])
            counts = {"cells": len(result.cells), "vertices": len(result.points)}
            figures["after"] = (
                figures["before"] | counts | {"min": ratios.min, "mean": ratios.mean, "inverted": 0}
            )
        return figures, measured

    def describe(self, result: Mesh, measure: str) -> list[str]:
        return outcome.describe(self.verb, result, measure)

    def finish(self, record: dict[str, Any], lines: Iterable[str]) -> None:
        self.console.result(record, lines)


def _field_metric(steps: Steps, mesh: Mesh, solved: Mesh, options: dict[str, Any]) -> Any:
    """`solved` lacks the nodes that --order adds."""
    names, wanted = options.pop("field", []), _take_field_options(options)
    order = 1 if solved.mid_nodes is None else 2

    def from_error(errors: Any) -> Any:
        if "cells" in wanted and "first_layer" in options:
            raise PlanishError(
                "--cells cannot count a --first-layer beside an error estimate; leave out one of the two"
            )
        return planish.metric.from_error(mesh, errors, order=order, **wanted)

    if "indicator" in options:
        return from_error(options.pop("indicator"))
    if STRESS in names and is_solid(mesh):
        if names == [STRESS] and not wanted.keys() & {"error", "norm", "max_stretch"}:
            return from_error(planish.metric.stress_error(solved))
        wanted.setdefault("max_stretch", SOLID_STRETCH)
    wanted |= {key: options[key] for key in CURVE_OPTIONS if key in options}
    return steps.from_field(mesh, names, **wanted, **_take_layer_options(options))


def run(console: Console, verb: str, **parameters: Any) -> None:
    follow(Steps(console, verb), **parameters)


def follow(
    steps: Steps,
    source: Path,
    target: Path,
    report: Path | None = None,
    solution: Sequence[Path] = (),
    write_solution: Path | None = None,
    to_simplices: bool = False,
    write_metric: Path | None = None,
    order: int | None = None,
    binary: bool | None = None,
    format_version: str | None = None,
    periodic: Sequence[tuple[str, str]] = (),
    **options: Any,
) -> None:
    """`options` holds only what the user gave, and the device."""
    console, verb = steps.console, steps.verb
    if steps.checks_outputs:
        reconnecting = verb != "smooth" or to_simplices or bool(order)
        files.check_outputs(target, report, write_metric, reconnecting)
        if write_solution:
            files.check_solution_output(write_solution, source, write_metric)
    files.check_device(options["device"])
    phases = Progress(console.progress)
    encoding: dict[str, Any] = {"solution": write_solution, "binary": binary, "version": format_version}

    phases.begin("read")
    mesh, given = steps.read(source, solution), options.pop("metric", None)
    metric, titles = steps.attach_metric(mesh, given, target), outcome.metric_titles(verb, given, options)
    if write_metric and steps.checks_outputs:
        files.check_metric_output(write_metric, source, target, [*solution, given], mesh, metric)
    # Pairs that only the solver's settings name are no loss to a file that cannot keep any.
    drops_pairs = mesh.periodic is None and "periodic" not in formats.format_of(target).keeps
    for a, b in periodic:
        mesh = mesh.with_periodic(a, b)
    solved = steps.as_simplices(mesh, to_simplices, order)  # after the pairing, so that images are cut alike
    mesh = solved.with_order(2) if order == 2 else solved
    steps.check_writable(target, mesh, **encoding)
    if "field" in options or "indicator" in options:
        phases.begin("metric from fields")
        metric = _field_metric(steps, mesh, solved, options)
    phases.begin(None)

    result = steps.call(mesh, metric, progress=console.progress, **options)
    for phase, seconds in result.summary.seconds.items():
        phases.seconds[phase] = phases.seconds.get(phase, 0.0) + seconds

    phases.begin("write")
    steps.write(target, dataclasses.replace(result, periodic=None) if drops_pairs else result, **encoding)
    if write_metric:
        steps.write_metric(write_metric, result, target)
    phases.begin("measure")
    result = ids.as_written(result, formats.format_of(target).name)
    metrics = outcome.metrics_to_judge_by(verb, metric, options.get("size"), result)
    place = {key: options.get(key) for key in ("device", "threads", "materials")}
    figures, measured = steps.compare((mesh, result), metrics, report is not None, **place)
    sentences = steps.describe(result, outcome.measure_of(mesh))
    if report:
        title = f"planish {verb}: {source.name} to {target.name}"
        files.save_report(
            report,
            phases,
            title,
            measured,
            sentences + console.warnings,
            Options(**{key: options[key] for key in SHAPE_OPTIONS if key in options}),
        )
    phases.begin(None)

    paths = source, target, write_solution, write_metric, report
    record, lines = outcome.record_and_lines(verb, result, paths, figures, titles, sentences)
    steps.finish(record | {"seconds": phases.seconds}, lines)
