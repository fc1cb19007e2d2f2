"""The subcommands and their options."""

from pathlib import Path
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


@app.callback(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
def planish(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Smooth, repair and adapt triangle and tetrahedral meshes, on a CUDA GPU or on all CPU cores."""


def _run_verb(verb: str, parameters: dict[str, Any]) -> None:
    given = {name: value for name, value in parameters.items() if value is not None and value != []}
    with Console(given.pop("json")) as console:
        from planish.cli.verbs import run

        run(console, verb, **given)


@app.command()
def smooth(
    source: o.Source,
    target: o.Target,
    metric: o.Metric = None,
    method: o.Method = None,
    sweeps: o.Sweeps = None,
    boundary: o.Boundary = None,
    frozen: o.Frozen = None,
    materials: o.Materials = None,
    feature_angle: o.FeatureAngle = None,
    tolerance: o.Tolerance = None,
    device: o.Device = "auto",
    threads: o.Threads = None,
    report: o.Report = None,
    json: o.Json = False,
) -> None:
    """Move vertices to raise quality, and untangle inverted cells."""
    _run_verb("smooth", locals())


@app.command()
def improve(
    source: o.Source,
    target: o.Target,
    metric: o.Metric = None,
    threshold: o.Threshold = None,
    boundary: o.Boundary = None,
    frozen: o.Frozen = None,
    materials: o.Materials = None,
    feature_angle: o.FeatureAngle = None,
    tolerance: o.Tolerance = None,
    device: o.Device = "auto",
    threads: o.Threads = None,
    report: o.Report = None,
    json: o.Json = False,
) -> None:
    """Repair bad cells by reconnecting, at the mesh's own sizes."""
    _run_verb("improve", locals())


@app.command()
def adapt(
    source: o.Source,
    target: o.Target,
    metric: o.Metric = None,
    size: o.Size = None,
    field: o.Field = None,
    cells: o.Cells = None,
    error: o.Error = None,
    norm: o.Norm = None,
    max_stretch: o.MaxStretch = None,
    min_size: o.MinSize = None,
    max_size: o.MaxSize = None,
    gradation: o.Gradation = None,
    max_cells: o.MaxCells = None,
    boundary: o.Boundary = None,
    frozen: o.Frozen = None,
    materials: o.Materials = None,
    feature_angle: o.FeatureAngle = None,
    tolerance: o.Tolerance = None,
    write_metric: o.WriteMetric = None,
    device: o.Device = "auto",
    threads: o.Threads = None,
    report: o.Report = None,
    json: o.Json = False,
) -> None:
    """Refine and coarsen to a size, a metric or a solver's field."""
    parameters = dict(locals())
    if bool(size) + bool(field) + (metric is not None) != 1:
        raise typer.BadParameter("give one of --size, --metric and --field")
    for name in ("cells", "error", "norm", "max_stretch"):
        if not field and parameters[name] is not None:
            raise typer.BadParameter(f"--{name.replace('_', '-')} needs --field")
    _run_verb("adapt", {**parameters, "size": o.parse_sizes(size) if size else None})


@app.command()
def quality(
    source: o.Source,
    target: Annotated[
        Path | None, typer.Argument(metavar="[OUT]", help="Write the mesh with the measures as cell fields.")
    ] = None,
    metric: o.Metric = None,
    least: o.Least = None,
    materials: o.Materials = None,
    device: o.Device = "auto",
    threads: o.Threads = None,
    report: o.Report = None,
    json: o.Json = False,
) -> None:
    """Measure the cells of a mesh."""
    with Console(json) as console:
        from planish.cli.measuring import run

        run(
            console,
            source,
            target,
            metric,
            least,
            report,
            materials=materials,
            device=device,
            threads=threads,
        )


@app.command()
def info(
    source: Annotated[Path | None, typer.Argument(metavar="[IN]", help="A mesh to describe.")] = None,
    json: o.Json = False,
) -> None:
    """Show versions and devices, or a mesh's tags and fields."""
    with Console(json) as console:
        from planish.cli.info import describe_machine, describe_mesh

        console.result(*(describe_machine() if source is None else describe_mesh(source)))


@app.command("compile")
def compile_(
    device: Annotated[
        str, typer.Option(metavar="NAME", help="cpu, cuda, cuda:N, or auto for all here.")
    ] = "auto",
    processes: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many run at once.  [default: by the cores]")
    ] = None,
    json: o.Json = False,
) -> None:
    """Fill the kernel cache, so that no later run has to wait."""
    with Console(json) as console:
        from planish.cli.compiling import run

        run(console, device, processes)
