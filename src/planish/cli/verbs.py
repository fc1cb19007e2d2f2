"""`planish smooth`, `improve` and `adapt`: read, run the verb, write, and say how it went."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import planish
from planish import io
from planish.cli import files, outcome
from planish.cli.console import Console
from planish.domain.options import Options
from planish.io import formats, ids
from planish.mesh.mesh import Mesh
from planish.progress import Progress
from planish.report.quality import Quality, quality, result_range

FIELD_OPTIONS = ("cells", "error", "norm", "max_stretch", "min_size", "max_size", "gradation")
LAYER_OPTIONS = ("first_layer", "layer_growth")
STRESS = "STRESS"  # as CalculiX calls it
SOLID_STRETCH = 2.0  # solid elements that are stretched further lock
SHAPE_OPTIONS = ("materials", "feature_angle", "geometry")
CURVE_OPTIONS = (*SHAPE_OPTIONS, "boundary", "tolerance", "max_deviation")


def take_field_options(options: dict[str, Any]) -> dict[str, Any]:
    """Takes out of `options` those that a metric from fields or errors uses up."""
    wanted = {key: options.pop(key) for key in FIELD_OPTIONS if key in options}
    return wanted | {"device": options["device"], "threads": options.get("threads")}


def take_layer_options(options: dict[str, Any]) -> dict[str, Any]:
    """Those for `from_field`. A growth without a `first_layer` is only for the layer that the mesh has."""
    wanted = {key: options[key] for key in LAYER_OPTIONS if key in options}
    if "first_layer" not in options:
        options.pop("layer_growth", None)
    return wanted


def _field_metric(mesh: Mesh, solved: Mesh, options: dict[str, Any]) -> Any:
    """`solved` lacks the nodes that --order adds."""
    names, wanted = options.pop("field", []), take_field_options(options)
    order = 1 if solved.mid_nodes is None else 2
    if "indicator" in options:
        return planish.metric.from_error(mesh, options.pop("indicator"), order=order, **wanted)
    if ids.is_deck(mesh) and STRESS in names:
        if names == [STRESS] and not wanted.keys() & {"error", "norm", "max_stretch"}:
            return planish.metric.from_error(mesh, planish.metric.stress_error(solved), order=order, **wanted)
        wanted.setdefault("max_stretch", SOLID_STRETCH)
    wanted |= {key: options[key] for key in CURVE_OPTIONS if key in options}
    return planish.metric.from_field(mesh, names, **wanted, **take_layer_options(options))


def _compare(
    verb: str, mesh: Mesh, result: Mesh, metric: Any, options: dict[str, Any], in_full: bool
) -> tuple[dict[str, Any], dict[str, Quality]]:
    """The figures before and after, found where the verb ran, and the measures that were needed for them."""
    device = result.summary.device.split()[0] if options["device"] == "auto" else options["device"]
    place = {"device": device, "threads": options.get("threads"), "materials": options.get("materials")}
    metrics = outcome.metrics_to_judge_by(verb, metric, options.get("size"), result)
    measured = {"before": quality(mesh, metrics[0], **place)}
    if in_full or verb == "adapt":
        measured["after"] = quality(result, metrics[1], **place)
    figures = {
        when: outcome.figures_of(q, len(q.mesh.cells), len(q.mesh.points), with_unit=verb == "adapt")
        for when, q in measured.items()
    }
    if "after" not in figures:
        ratios = result_range(measured["before"], result, metrics[1])
        counts = {"cells": len(result.cells), "vertices": len(result.points)}
        figures["after"] = (
            figures["before"] | counts | {"min": ratios.min, "mean": ratios.mean, "inverted": 0}
        )
    return figures, measured


def run(
    console: Console,
    verb: str,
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
    prepare: Callable[[Mesh, dict[str, Any]], None] | None = None,
    call: Callable[..., Mesh] | None = None,
    describe: Callable[[str, Mesh, str], list[str]] = outcome.describe,
    **options: Any,
) -> None:
    """`options` holds only what the user gave, and the device.

    `prepare` adds what depends on the mesh, and `call` stands in for the verb's function.
    """
    files.check_outputs(
        target, report, write_metric, reconnecting=verb != "smooth" or to_simplices or bool(order)
    )
    if write_solution:
        files.check_solution_output(write_solution, source, write_metric)
    files.check_device(options["device"])
    phases = Progress(console.progress)

    phases.begin("read")
    mesh, given = io.read(source, solution=solution), options.pop("metric", None)
    if prepare:
        prepare(mesh, options)
    metric, titles = files.attach_metric(mesh, given, target), outcome.metric_titles(verb, given, options)
    if write_metric:
        files.check_metric_output(write_metric, source, target, [*solution, given], mesh, metric)
    # Pairs that only the solver's settings name are no loss to a file that cannot keep any.
    drops_pairs = mesh.periodic is None and "periodic" not in formats.format_of(target).keeps
    for a, b in periodic:
        mesh = mesh.with_periodic(a, b)
    solved = files.as_simplices(mesh, to_simplices, order)  # after the pairing, so that images are cut alike
    mesh = solved.with_order(2) if order == 2 else solved
    io.check_writable(target, mesh, solution=write_solution, binary=binary, version=format_version)
    if "field" in options or "indicator" in options:
        phases.begin("metric from fields")
        metric = _field_metric(mesh, solved, options)
    phases.begin(None)

    result = (call or getattr(planish, verb))(mesh, metric, progress=console.progress, **options)
    summary = result.summary
    for phase, seconds in summary.seconds.items():
        phases.seconds[phase] = phases.seconds.get(phase, 0.0) + seconds

    phases.begin("write")
    written_mesh = dataclasses.replace(result, periodic=None) if drops_pairs else result
    io.write(target, written_mesh, solution=write_solution, binary=binary, version=format_version)
    if write_metric:
        io.write_solution(write_metric, {"metric": summary.metric})
    phases.begin("measure")
    result = ids.as_written(result, formats.format_of(target).name)
    figures, measured = _compare(verb, mesh, result, metric, options, in_full=report is not None)
    sentences = describe(verb, result, outcome.measure_of(mesh))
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
    console.result(record | {"seconds": phases.seconds}, lines)
