"""The subcommands and their options."""

from importlib import import_module
from inspect import Signature, signature
from typing import Annotated, Any

import typer

from planish import __version__
from planish.cli import options as o
from planish.cli.console import Console

# Plain help needs no Rich, which would double its time.
app = typer.Typer(
    add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"planish {__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")


@app.callback(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
def planish(version: Annotated[bool, _VERSION] = False) -> None:
    """Smooth, repair and adapt triangle and tetrahedral meshes, on a CUDA GPU or on all CPU cores."""


def _common(
    source: o.Source,
    target: o.Target,
    metric: o.Metric = None,
    *,
    solution: o.Solution = None,
    write_solution: o.WriteSolution = None,
    to_simplices: o.ToSimplices = False,
    order: o.Order = None,
    boundary: o.Boundary = None,
    frozen: o.Frozen = None,
    periodic: o.Periodic = None,
    materials: o.Materials = None,
    feature_angle: o.FeatureAngle = None,
    tolerance: o.Tolerance = None,
    geometry: o.Geometry = None,
    max_deviation: o.MaxDeviation = None,
    device: o.Device = "auto",
    threads: o.Threads = None,
    binary: o.Binary = None,
    format_version: o.FormatVersion = None,
    report: o.Report = None,
    mpi: o.Mpi = False,
    json: o.Json = False,
) -> None:
    """The parameters of every verb. Its own come in place of the star."""


def _verb(function: Any) -> Any:
    """Make a command of a function that takes a verb's own options, and the others as `**common`."""
    parameters = [*signature(_common).parameters.values(), *signature(function).parameters.values()][:-1]
    function.__signature__ = Signature(sorted(parameters, key=lambda parameter: parameter.kind))
    return app.command()(function)


def _run(module: str, json: bool, **parameters: Any) -> None:
    if entries := parameters.get("max_deviation"):
        parameters["max_deviation"] = o.parse_lengths(entries, "--max-deviation")
    if entries := parameters.get("periodic"):
        parameters["periodic"] = [o.parse_pair(entry, "--periodic") for entry in entries]
    given = {name: value for name, value in parameters.items() if value is not None and value != []}
    if given.pop("mpi", False):
        return import_module("planish.cli.ranks").run(json, module, **given)
    with Console(json) as console:
        import_module(f"planish.cli.{module}").run(console, **given)


@_verb
def smooth(method: o.Method = None, sweeps: o.Sweeps = None, **common: Any) -> None:
    """Move vertices to raise quality, and untangle inverted cells."""
    _run("verbs", verb="smooth", method=method, sweeps=sweeps, **common)


@_verb
def improve(threshold: o.Threshold = None, solver: o.Solver = None, **common: Any) -> None:
    """Repair bad cells by reconnecting, at the mesh's own sizes."""
    _run("verbs", verb="improve", threshold=threshold, solver=solver, **common)


@_verb
def adapt(
    size: o.Size = None,
    field: o.Field = None,
    indicator: o.Indicator = None,
    cells: o.Cells = None,
    error: o.Error = None,
    norm: o.Norm = None,
    max_stretch: o.MaxStretch = None,
    min_size: o.MinSize = None,
    max_size: o.MaxSize = None,
    gradation: o.Gradation = None,
    first_layer: o.FirstLayer = None,
    layer_growth: o.LayerGrowth = None,
    max_cells: o.MaxCells = None,
    write_metric: o.WriteMetric = None,
    **common: Any,
) -> None:
    """Refine and coarsen to a size, a metric or a solver's field."""
    own = {name: value for name, value in locals().items() if name != "common"}
    sources = bool(size) + bool(field) + (indicator is not None) + (common["metric"] is not None)
    if sources > 1 or not (sources or first_layer or min_size or max_size):
        raise typer.BadParameter(
            "give one of --size, --metric, --field and --indicator, or only a layer or limits on size"
        )
    if layer_growth is not None and not (first_layer or field):
        raise typer.BadParameter("--layer-growth needs --first-layer or --field")
    own["first_layer"] = heights = o.parse_lengths(first_layer, "--first-layer") if first_layer else None
    if isinstance(heights, float) or None in (heights or ()):
        raise typer.BadParameter("name the wall, as in airfoil=1e-5", param_hint="--first-layer")
    for name in ("cells", "error", "norm", "max_stretch"):
        if not field and own[name] is not None and (name != "cells" or indicator is None):
            raise typer.BadParameter(f"--{name.replace('_', '-')} needs --field")
    own["size"] = o.parse_lengths(size, "--size") if size else None
    _run("verbs", verb="adapt", **own, **common)


@_verb
def cut(
    level_set: o.LevelSet = None,
    value: o.Value = None,
    keep: o.Keep = None,
    tags: o.SideTags = None,
    interface_tag: o.InterfaceTag = None,
    min_island: o.MinIsland = None,
    size: o.Size = None,
    min_size: o.MinSize = None,
    max_size: o.MaxSize = None,
    gradation: o.Gradation = None,
    max_cells: o.MaxCells = None,
    **common: Any,
) -> None:
    """Make a level set an interface of the mesh."""
    own = {name: given for name, given in locals().items() if name != "common"}
    own["size"] = o.parse_lengths(size, "--size") if size else None
    _run("cutting", **own, **common)


@_verb
def move(
    *,
    displacement: o.Displacement,
    moving: o.Moving = None,
    fields: o.Fields = None,
    write_metric: o.WriteMetric = None,
    **common: Any,
) -> None:
    """Displace some boundaries, and carry the mesh along."""
    _run(
        "moving", displacement=displacement, moving=moving, fields=fields, write_metric=write_metric, **common
    )


@app.command()
def quality(
    source: o.Source,
    target: o.Measured = None,
    metric: o.Metric = None,
    solution: o.Solution = None,
    to_simplices: o.ToSimplices = False,
    order: o.Order = None,
    least: o.Least = None,
    materials: o.Materials = None,
    device: o.Device = "auto",
    threads: o.Threads = None,
    binary: o.Binary = None,
    format_version: o.FormatVersion = None,
    report: o.Report = None,
    mpi: o.Mpi = False,
    json: o.Json = False,
) -> None:
    """Measure the cells of a mesh."""
    if target is None and (binary is not None or format_version is not None):
        raise typer.BadParameter("--binary, --text and --format-version need OUT")
    _run("measuring", **locals())


@app.command()
def info(source: o.Described = None, solution: o.Solution = None, json: o.Json = False) -> None:
    """Show versions and devices, or a mesh's tags and fields."""
    if solution and source is None:
        raise typer.BadParameter("--solution needs IN")
    _run("info", json, source=source, solution=solution)


@app.command("compile")
def compile_(device: o.Devices = "auto", processes: o.Processes = None, json: o.Json = False) -> None:
    """Fill the kernel cache, so that no later run has to wait."""
    _run("compiling", json, device=device, processes=processes)
