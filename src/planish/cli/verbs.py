"""`planish smooth`, `improve` and `adapt`: read, run the verb, write, and say how it went."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import planish
from planish import io
from planish.cli import files
from planish.cli.console import Console, table
from planish.domain.options import Options
from planish.io import formats, ids
from planish.mesh.mesh import Mesh
from planish.metric.field import ISOTROPIC
from planish.progress import Progress
from planish.report.quality import Quality, cell_kind, quality, result_range
from planish.report.text import number, position

FIELD_OPTIONS = ("cells", "error", "norm", "max_stretch", "min_size", "max_size", "gradation")
LAYER_OPTIONS = ("first_layer", "layer_growth")
STRESS = "STRESS"  # as CalculiX calls it
SOLID_STRETCH = 2.0  # solid elements that are stretched further lock
MATERIALS_SHOWN = 8
SHAPE_OPTIONS = ("materials", "feature_angle", "geometry")


def _field_metric(mesh: Mesh, solved: Mesh, options: dict[str, Any]) -> Any:
    """Takes out of `options` those that the metric uses up. `solved` lacks the nodes that --order adds."""
    names = options.pop("field", [])
    wanted = {key: options.pop(key) for key in FIELD_OPTIONS if key in options}
    wanted |= {"device": options["device"], "threads": options.get("threads")}
    order = 1 if solved.mid_nodes is None else 2
    if "indicator" in options:
        return planish.metric.from_error(mesh, options.pop("indicator"), order=order, **wanted)
    if ids.is_deck(mesh) and STRESS in names:
        if names == [STRESS] and not wanted.keys() & {"error", "norm", "max_stretch"}:
            return planish.metric.from_error(mesh, planish.metric.stress_error(solved), order=order, **wanted)
        wanted.setdefault("max_stretch", SOLID_STRETCH)
    wanted |= {key: options[key] for key in LAYER_OPTIONS if key in options}
    if "first_layer" not in options:  # the growth was meant for the layer that the mesh has
        options.pop("layer_growth", None)
    return planish.metric.from_field(mesh, names, **wanted)


def _metrics_to_judge_by(verb: str, metric: Any, size: Any, result: Mesh) -> tuple[Any, Any]:
    """Before and after. With no metric both are plain shape, which is what `planish quality` would print."""
    if isinstance(metric, str) and metric == ISOTROPIC:
        metric = None
    if verb == "adapt":
        return (size if metric is None and isinstance(size, float) else metric), result.summary.metric
    return metric, None if metric is None else result.point_data[metric]


def _metric_titles(verb: str, given: str | None, options: dict[str, Any]) -> dict[str, str]:
    """What `_metrics_to_judge_by` gives, in words."""
    before = files.metric_title(given)
    if "field" in options or "indicator" in options:
        before = f"the metric from {', '.join(options.get('field') or [options['indicator']])}"
    elif isinstance(options.get("size"), float):
        before = f"the size {options['size']:g}"
    return {"before": before, "after": "the metric that adapt worked to" if verb == "adapt" else before}


def _figures(mesh: Mesh, least: float, mean: float, inverted: int, unit: float | None) -> dict[str, Any]:
    counts = {"cells": len(mesh.cells), "vertices": len(mesh.points)}
    return {**counts, "min": least, "mean": mean, "inverted": inverted, "unit": unit}


def _compare(
    verb: str, mesh: Mesh, result: Mesh, metric: Any, options: dict[str, Any], in_full: bool
) -> tuple[dict[str, Any], dict[str, Quality]]:
    """The figures before and after, found where the verb ran, and the measures that were needed for them."""
    device = result.summary.device.split()[0] if options["device"] == "auto" else options["device"]
    place = {"device": device, "threads": options.get("threads"), "materials": options.get("materials")}
    metrics = _metrics_to_judge_by(verb, metric, options.get("size"), result)
    measured = {"before": quality(mesh, metrics[0], **place)}
    if in_full or verb == "adapt":
        measured["after"] = quality(result, metrics[1], **place)
    figures = {
        when: _figures(q.mesh, q.min, q.mean, q.inverted, q.unit if verb == "adapt" else None)
        for when, q in measured.items()
    }
    if "after" not in figures:
        ratios = result_range(measured["before"], result, metrics[1])
        figures["after"] = _figures(result, ratios.min, ratios.mean, 0, None)
    return figures, measured


def _changes(summary: Any, measure: str) -> str:
    shares = sorted(summary.size_change.items(), key=lambda item: -abs(item[1]))
    moved = (
        f"the boundary moved by up to {summary.deviation:.3g}"
        if summary.deviation
        else "the boundary kept its shape"
    )
    if not shares or not shares[0][1]:
        return f"{moved}, and no {measure} changed"
    if len(shares) == 1:
        return f"{moved}, and the {measure} changed by {100 * shares[0][1]:+.2g}%"
    listed = [f"{100 * share:+.2g}% (tag {tag})" for tag, share in shares[:MATERIALS_SHOWN]]
    rest = [f"and less in {len(shares) - len(listed):,} more"] * (len(shares) > len(listed))
    return f"{moved}, and the {measure} changed by {', '.join(listed + rest)}"


def _outcome(verb: str, result: Mesh, measure: str) -> list[str]:
    summary = result.summary
    seconds = f"{verb} took {sum(summary.seconds.values()):.2f} s on {summary.device}"
    if verb == "smooth":
        ending = "converged" if summary.converged else "some vertices could still move"
        return [
            f"{seconds}: {summary.sweeps} sweeps of {summary.method}, {ending}",
            _changes(summary, measure),
            *summary.notes,
        ]
    counts = ", ".join(f"{getattr(summary, name):,} {name}" for name in ("splits", "collapses", "swaps"))
    ending = f"{seconds}: {counts}, {'converged' if summary.converged else 'not converged'}"
    (cell,) = ids.cell_numbers(result, [summary.worst.cell])
    worst = f"the worst {ids.cell_word(result)} is {cell} at {position(summary.worst.position)}"
    return [ending, f"{worst}: {summary.worst.pinned_by}", _changes(summary, measure), *summary.notes]


def _table(kind: str, figures: dict[str, Any], titles: dict[str, str]) -> list[str]:
    rows = [["", kind, "vertices", "min quality", "mean quality", "inverted", "unit edges"]]
    for when, own in figures.items():
        counts = number(own["cells"]), number(own["vertices"])
        unit = "" if own["unit"] is None else f"{own['unit']:.1%}"
        inverted = number(own["inverted"]) if figures["before"]["inverted"] else ""
        rows.append([when, *counts, f"{own['min']:#.3g}", f"{own['mean']:#.3g}", inverted, unit])
    lines = table(list(zip(*(column for column in zip(*rows, strict=True) if any(column[1:])), strict=True)))
    return table(list(zip(lines, ["measured in", *map(titles.get, figures)], strict=True)), left=2)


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
    describe: Callable[[str, Mesh, str], list[str]] = _outcome,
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
    metric, titles = files.attach_metric(mesh, given, target), _metric_titles(verb, given, options)
    if write_metric:
        fields = [name for name in mesh.point_data if name != metric]
        files.check_metric_output(write_metric, source, target, [*solution, *filter(None, [given])], fields)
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
    outcome = describe(verb, result, "volume" if mesh.cells.shape[1] == 4 else "area")
    if report:
        title = f"planish {verb}: {source.name} to {target.name}"
        files.save_report(
            report,
            phases,
            title,
            measured,
            outcome + console.warnings,
            Options(**{key: options[key] for key in SHAPE_OPTIONS if key in options}),
        )
    phases.begin(None)

    ending = {f.name: getattr(summary, f.name) for f in dataclasses.fields(summary) if f.repr}
    record = {"command": verb, "input": str(source), "output": str(target), **ending, **figures}
    written = ", ".join(str(path) for path in (target, write_solution, write_metric, report) if path)
    lines = [*_table(cell_kind(mesh), figures, titles), *outcome, f"wrote {written}"]
    console.result({**record, "measured_in": titles, "seconds": phases.seconds}, lines)
