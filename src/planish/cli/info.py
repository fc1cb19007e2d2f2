"""`planish info`. Each function returns a record for JSON, and the same as lines of text."""

import platform
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from planish import __version__, io, memory
from planish.capacity import usable_cores
from planish.cli import files
from planish.cli.console import Console, cuda_cause, table
from planish.compute import cache, choose_device
from planish.errors import PlanishError
from planish.mesh.blocks import dimension_of
from planish.mesh.mesh import Mesh, to_blocks
from planish.report.quality import cell_kind, quality
from planish.report.text import FAULTS, position

GPU_PACKAGES = ("numba-cuda", "cuda-core", "cuda-bindings")
PACKAGES = ("numpy", "numba", "llvmlite", "meshlane", *GPU_PACKAGES, "matplotlib")
TAGS_SHOWN = 20

Description = tuple[dict[str, Any], list[str]]


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _gpus() -> tuple[list[str], str | None]:
    """The GPUs, or why there is none."""
    try:
        return [choose_device(f"cuda:{index}").description for index in range(memory.device_count())], None
    except memory.CudaError as error:
        return [], cuda_cause(error)


def describe_machine() -> Description:
    versions = {"planish": __version__, "python": platform.python_version()}
    packages = {**versions, **{package: _version(package) for package in PACKAGES}}
    (gpus, lack), folder = _gpus(), cache.folder()
    kernels = len(list(folder.glob("planish.*")))
    record = {"versions": packages, "cores": usable_cores(), "gpus": gpus, "no_gpu": lack}
    rows = [[package, version or "not installed"] for package, version in packages.items()]
    rows.append(["cpu", f"{usable_cores()} usable cores, {platform.machine()}"])
    rows += [[f"cuda:{index}", gpu] for index, gpu in enumerate(gpus)] or [["cuda", f"not usable: {lack}"]]
    rows.append(["cache", f"{folder}, {kernels} kernels"])
    return {**record, "cache": {"folder": str(folder), "kernels": kernels}}, table(rows, left=2)


def _tag_counts(tags: np.ndarray | None) -> dict[int, int]:
    if tags is None:
        return {}
    values, counts = np.unique(tags, return_counts=True)
    return dict(zip(values.tolist(), counts.tolist(), strict=True))


def _faults(mesh: Mesh) -> tuple[dict[str, Any], list[list[str]]]:
    """A mesh that cannot be measured is still described."""
    try:
        files.check_simplices(mesh)
        counts = quality(mesh, device="cpu").soundness._asdict()
    except PlanishError as error:
        return dict.fromkeys(FAULTS) | {"invalid": str(error)}, [["invalid", str(error)]]
    return counts | {"invalid": None}, [[title, f"{counts[name]:,}"] for name, title in FAULTS.items()]


def describe_mesh(source: Path, solution: Sequence[Path]) -> Description:
    mesh = io.read(source, solution=solution)
    parts = {"cells": (mesh.cells, mesh.tags), "facets": (mesh.facets, mesh.facet_tags)}
    parts |= {"edges": (mesh.edges, mesh.edge_tags), "corners": (mesh.corners, mesh.corner_tags)}
    counts = {name: 0 if rows is None else len(rows) for name, (rows, _) in parts.items()}
    tags = {name: _tag_counts(given) for name, (_, given) in parts.items()}
    cells = [block for block in to_blocks(mesh) if dimension_of(block) == mesh.cells.shape[1] - 1]
    cell_data = {name: values for block in cells for name, values in block.data.items()}
    fields = {
        place: {name: list(values.shape[1:]) for name, values in data.items()}
        for place, data in (("vertex", mesh.point_data), ("cell", cell_data))
    }
    box = [mesh.points.min(axis=0).tolist(), mesh.points.max(axis=0).tolist()]
    kind = "second-order " * (mesh.mid_nodes is not None) + cell_kind(mesh)
    others = {block.kind: len(block.vertices) for block in mesh.blocks}
    groups = [{"name": g.name, "dimension": g.dimension, "tag": g.tag} for g in mesh.groups if g.name]

    rows = [["format", mesh.source.format], ["vertices", f"{len(mesh.points):,}"]]
    rows.append(["box", " to ".join(map(position, box))])
    for name, count in counts.items():
        listed = [f"{tag} ({own:,})" for tag, own in list(tags[name].items())[:TAGS_SHOWN]]
        listed += [f"and {len(tags[name]) - TAGS_SHOWN:,} more"] * (len(tags[name]) > TAGS_SHOWN)
        text = f"{count:,}" + f" {kind}" * (name == "cells") + f"; tags {', '.join(listed)}" * bool(listed)
        rows += [[name, text]] * (count > 0)
    rows += [["other elements", f"{count:,} {name}"] for name, count in others.items()]
    faults, fault_rows = _faults(mesh)
    rows += fault_rows
    rows += [["group", "{name}: dimension {dimension}, tag {tag}".format(**group)] for group in groups]
    for place, shapes in fields.items():
        rows += [[f"{place} field", f"{name} {shape or ''}"] for name, shape in shapes.items()]
    record = {"input": str(source), "format": mesh.source.format, "kind": kind, "vertices": len(mesh.points)}
    details = {"box": box, "tags": tags, "groups": groups, "other_elements": others, "fields": fields}
    return {**record, **counts, **faults, **details}, table(rows, left=2)


def run(console: Console, source: Path | None = None, solution: Sequence[Path] = ()) -> None:
    console.result(*(describe_machine() if source is None else describe_mesh(source, solution)))
