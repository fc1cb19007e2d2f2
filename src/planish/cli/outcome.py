"""What the verbs print and record, in one process or on many ranks."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from planish.cli import files
from planish.cli.console import table
from planish.io import ids
from planish.mesh.mesh import Mesh
from planish.metric.field import ISOTROPIC
from planish.report.quality import cell_kind
from planish.report.text import number, position

CHANGES_SHOWN = 8  # of materials


def metrics_to_judge_by(verb: str, metric: Any, size: Any, result: Mesh) -> tuple[Any, Any]:
    """Before and after. With no metric both are plain shape, which is what `planish quality` would print."""
    if isinstance(metric, str) and metric == ISOTROPIC:
        metric = None
    if verb == "adapt":
        return (size if metric is None and isinstance(size, float) else metric), result.summary.metric
    return metric, None if metric is None else result.point_data[metric]


def metric_titles(verb: str, given: str | None, options: dict[str, Any]) -> dict[str, str]:
    """What `metrics_to_judge_by` gives, in words."""
    before = files.metric_title(given)
    if "field" in options or "indicator" in options:
        before = f"the metric from {', '.join(options.get('field') or [options['indicator']])}"
    elif isinstance(options.get("size"), float):
        before = f"the size {options['size']:g}"
    return {"before": before, "after": "the metric that adapt worked to" if verb == "adapt" else before}


def figures_of(measured: Any, cells: int, vertices: int, with_unit: bool) -> dict[str, Any]:
    ratios = {"min": measured.min, "mean": measured.mean, "inverted": measured.inverted}
    return {"cells": cells, "vertices": vertices, **ratios, "unit": measured.unit if with_unit else None}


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
    listed = [f"{100 * share:+.2g}% (tag {tag})" for tag, share in shares[:CHANGES_SHOWN]]
    rest = [f"and less in {len(shares) - len(listed):,} more"] * (len(shares) > len(listed))
    return f"{moved}, and the {measure} changed by {', '.join(listed + rest)}"


def describe(verb: str, result: Mesh, measure: str) -> list[str]:
    summary = result.summary
    seconds = f"{verb} took {sum(summary.seconds.values()):.2f} s on {summary.device}"
    if verb == "smooth":
        ending = "converged" if summary.converged else "some vertices could still move"
        return [
            f"{seconds}: {summary.sweeps} sweep{'s' * (summary.sweeps != 1)} of {summary.method}, {ending}",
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


def measure_of(mesh: Mesh) -> str:
    return "volume" if mesh.cells.shape[1] == 4 else "area"


def record_and_lines(
    verb: str,
    result: Mesh,
    paths: Sequence[Path | None],
    figures: dict[str, Any],
    titles: dict[str, str],
    sentences: Iterable[str],
) -> tuple[dict[str, Any], list[str]]:
    """`paths` are the input, the output, and the further files that may have been written."""
    summary, (source, target, *_) = result.summary, paths
    ending = {f.name: getattr(summary, f.name) for f in dataclasses.fields(summary) if f.repr}
    record = {"command": verb, "input": str(source), "output": str(target), **ending, **figures}
    written = ", ".join(str(path) for path in paths[1:] if path)
    lines = [*_table(cell_kind(result), figures, titles), *sentences, f"wrote {written}"]
    return record | {"measured_in": titles}, lines
