"""The arguments and options of the command. An option that is not given is None, and is not passed on."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise BadParameter(f"{value} is not a positive number")
    return value


def _number(value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise BadParameter("nan is not a number")
    return value


def _amount(text: str, metavar: str = "X") -> Any:
    return Option(help=text, metavar=metavar, callback=_positive)


Source = Annotated[Path, Argument(metavar="IN", help="The mesh to read.")]
Target = Annotated[Path, Argument(metavar="OUT", help="The mesh to write; its extension chooses the format.")]

Metric = Annotated[
    str | None,
    Option(metavar="SOURCE", help="A .sol or .solb file, the name of a vertex field, or 'isotropic'."),
]
Boundary = Annotated[
    Literal["slide", "fixed"] | None,
    Option(help="Whether vertices may move within the boundary.  [default: slide]"),
]
Frozen = Annotated[
    list[str] | None,
    Option(metavar="TAG", help="Leave a tag, a group or a part like facets:3 as it is. Repeatable."),
]
Materials = Annotated[str | None, Option(metavar="FIELD", help="An integer cell field that holds materials.")]
FeatureAngle = Annotated[
    float | None,
    Option(
        metavar="DEGREES", callback=_number, help="A sharper bend in the boundary is a ridge.  [default: 40]"
    ),
]
Tolerance = Annotated[
    float | None,
    Option(
        metavar="X",
        callback=_number,
        help="How far facets may be from a curved boundary, as a share of the diagonal.",
    ),
]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="CPU threads.  [default: one for each core]")]
Report = Annotated[Path | None, Option(metavar="PAGE.html", help="Write a page of pictures and figures.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]

Method = Annotated[
    Literal["newton", "laplacian", "smart-laplacian", "smart-laplacian-search", "linf"] | None,
    Option(help="[default: newton]"),
]
Sweeps = Annotated[int | None, Option(min=0, metavar="N", help="The most times that a vertex is visited.")]
Threshold = Annotated[float | None, _amount("Touch only the cells whose mean ratio is below this.", "Q")]

Size = Annotated[
    list[str] | None,
    Option(metavar="[TAG=]H", help="The edge length everywhere, or on a tag or group. Repeatable."),
]
MinSize = Annotated[float | None, _amount("The shortest edge to ask for.", "H")]
MaxSize = Annotated[float | None, _amount("The longest edge to ask for.", "H")]
Gradation = Annotated[
    float | None, _amount("The most that size grows from one edge to the next, such as 1.3.")
]
MaxCells = Annotated[
    int | None, Option(min=1, metavar="N", help="Refuse a job that needs more cells.  [default: what fits]")
]
Field = Annotated[list[str] | None, Option(metavar="NAME", help="Adapt to this field. Repeatable.")]
Cells = Annotated[int | None, Option(min=1, metavar="N", help="With --field: the number of cells to aim at.")]
Error = Annotated[float | None, _amount("With --field: the interpolation error to aim at.")]
Norm = Annotated[
    float | None,
    Option(metavar="P", callback=_number, help="With --field: the Lp norm of the error, or inf."),
]
MaxStretch = Annotated[float | None, _amount("With --field: the most that a cell is stretched.")]
WriteMetric = Annotated[
    Path | None, Option(metavar="FILE.sol", help="Write the metric at the vertices of the new mesh.")
]

Least = Annotated[
    float | None,
    Option("--min", metavar="Q", callback=_number, help="Exit with 1 if a cell's mean ratio is below this."),
]


def parse_sizes(entries: Sequence[str]) -> float | dict[str | None, float]:
    """The `size=` of `adapt`, from entries such as "0.1" and "airfoil=0.01"."""
    sizes: dict[str | None, float] = {}
    for entry in entries:
        name, separator, value = entry.rpartition("=")
        try:
            size = float(value)
        except ValueError:
            size = math.nan
        if not 0 < size < math.inf or (separator and not name):
            raise BadParameter(f"{entry!r} is neither a positive size nor TAG=SIZE", param_hint="--size")
        if sizes.setdefault(name or None, size) != size:
            raise BadParameter(f"two sizes are given for {name or 'the whole mesh'}", param_hint="--size")
    return sizes[None] if list(sizes) == [None] else sizes
