"""`planish quality`."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from planish import io
from planish.cli import files
from planish.cli.console import Console, table
from planish.domain.options import Options
from planish.errors import PlanishError
from planish.io import ids
from planish.mesh.mesh import Mesh
from planish.progress import Progress
from planish.report.quality import BadCell, Quality, cell_kind, quality
from planish.report.text import FAULTS, MATERIALS_SHOWN, material, number, position

PREFIX = "quality:"  # of the cell fields, so that they replace none of the user's


def lines_of(
    source: Path, mesh: Mesh, summary: dict[str, Any], titles: dict[str, str], metric: str | None, device: str
) -> Iterator[str]:
    counts = f"{summary['cells']:,} {cell_kind(mesh)} and {summary['vertices']:,} vertices"
    within = "as plain shape" if summary["unit"] is None else f"in the metric {metric}"
    yield f"{source}: {counts}, measured {within} on {device}"
    if others := ", ".join(f"{len(block.vertices):,} {block.kind}" for block in mesh.blocks):
        yield f"not measured: {others}"
    yield ""
    ranges = [[title, *map(number, summary["measures"][name].values())] for name, title in titles.items()]
    yield from table([["", "min", "mean", "max"], *ranges])
    yield ""
    yield f"flat or inverted cells: {summary['inverted']:,}"
    yield from (f"{title}: {summary[name]:,}" for name, title in FAULTS.items() if name in summary)
    if summary["unit"] is not None:
        yield f"unit edges: {summary['unit']:.1%}"
    yield ""
    sizes = [[material(m["tag"], m["name"]), f"{m['size']:.10g}"] for m in summary["materials"]]
    yield from table([["material", "size"], *sizes[:MATERIALS_SHOWN]])
    if len(sizes) > MATERIALS_SHOWN:
        yield f"and {len(sizes) - MATERIALS_SHOWN:,} more, which --json lists"
    yield ""
    named = zip(ids.cell_numbers(mesh, [c["cell"] for c in summary["worst"]]), summary["worst"], strict=True)
    worst = [[name, number(c["quality"]), position(c["position"])] for name, c in named]
    yield from table([[f"worst {ids.cell_word(mesh)}", "mean ratio", "centre"], *worst], left=3)


def shortfall(count: int, least: float, cell: Any, worst: BadCell, what: str = "") -> str:
    return (
        f"{count:,} {'cell is' if count == 1 else 'cells are'} below --min {least:g}; "
        f"the worst, {cell} at {position(worst.position)}, has {what}{worst.quality:.4g}"
    )


def _with_measures(mesh: Mesh, measured: Quality) -> Mesh:
    # Not every reader of text files takes "inf".
    largest = float(np.finfo(np.float32).max)
    fields = {PREFIX + name: np.minimum(values, largest) for name, values in measured.cell_data().items()}
    return dataclasses.replace(mesh, cell_data={**mesh.cell_data, **fields})


def _below(measured: Quality, least: float) -> str | None:
    """What is below a `--min`, which second-order cells must also meet with their Jacobians."""
    for name, what in (("mean_ratio", ""), ("scaled_jacobian", "the scaled Jacobian ")):
        if name in measured.measures and not measured.range_of(name).min >= least:
            count, (worst,) = int(np.count_nonzero(measured.fetch(name) < least)), measured.worst(1, name)
            (cell,) = ids.cell_numbers(measured.mesh, [worst.cell])
            return shortfall(count, least, cell, worst, what)
    return None


def run(
    console: Console,
    source: Path,
    target: Path | None = None,
    report: Path | None = None,
    metric: str | None = None,
    solution: Sequence[Path] = (),
    to_simplices: bool = False,
    order: int | None = None,
    least: float | None = None,
    binary: bool | None = None,
    format_version: str | None = None,
    **options: Any,
) -> None:
    files.check_outputs(target, report)
    files.check_device(options["device"])
    phases = Progress(console.progress)

    phases.begin("read")
    with_metric, given = io.read(source, solution=solution), metric
    own = list(with_metric.point_data)
    metric = files.attach_metric(with_metric, given, None)
    with_metric = files.as_simplices(with_metric, to_simplices, order)
    with_metric = with_metric.with_order(2) if order == 2 else with_metric
    mesh = dataclasses.replace(with_metric, point_data={name: with_metric.point_data[name] for name in own})
    if target:
        io.check_writable(target, mesh, binary=binary, version=format_version)
    phases.begin("measure")
    measured = quality(with_metric, metric, **options)
    summary = measured.summary()
    if target:
        phases.begin("write")
        io.write(target, _with_measures(mesh, measured), binary=binary, version=format_version)
    if report:
        notes = [f"measured on {measured.device}", *console.warnings]
        title, geometry = f"planish quality: {source.name}", Options(materials=options.get("materials"))
        files.save_report(report, phases, title, {"": measured}, notes, geometry)
    phases.begin(None)

    record = {"command": "quality", "input": str(source), "device": measured.device, **summary}
    failure = None if least is None else _below(measured, least)
    passed = failure is None
    lines = lines_of(source, measured.mesh, summary, measured.titles, given, measured.device)
    console.result({**record, "passed": passed, "seconds": phases.seconds}, lines)
    if not passed:
        raise PlanishError(f"{source}: {failure}")
