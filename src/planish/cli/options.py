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


def _real(metavar: str, text: str, check: Any = _positive) -> Any:
    return Option(metavar=metavar, help=text, callback=check)


def _count(text: str, least: int = 1) -> Any:
    return Option(metavar="N", help=text, min=least)


def _text(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text)


Real = float | None
Text = str | None
Texts = list[str] | None
File = Path | None

Source = Annotated[Path, Argument(metavar="IN", help="The mesh to read.")]
Target = Annotated[Path, Argument(metavar="OUT", help="The mesh to write; its name chooses the format.")]
Measured = Annotated[File, Argument(metavar="[OUT]", help="Write the mesh with the measures as cell fields.")]
Described = Annotated[File, Argument(metavar="[IN]", help="A mesh to describe.")]

Metric = Annotated[Text, _text("SOURCE", "A .sol or .solb file, the name of a vertex field, or 'isotropic'.")]
Solution = Annotated[
    list[Path] | None, _text("FILE", "Fields for IN: an SU2 restart, a .frd, .sol or mesh file. Repeatable.")
]
WriteSolution = Annotated[File, _text("FILE", "Write the fields on OUT to a restart, .sol or mesh file.")]
ToSimplices = Annotated[
    bool, Option("--to-simplices", help="First cut quads, prisms, pyramids and hexahedra.")
]
_ORDER = "First add mid-side nodes (2) or drop them (1)."
Order = Annotated[int | None, Option(metavar="N", help=_ORDER, min=1, max=2)]
_SLIDING = "Whether vertices may move within the boundary.  [default: slide]"
Boundary = Annotated[Literal["slide", "fixed"] | None, Option(help=_SLIDING)]
Frozen = Annotated[Texts, _text("TAG", "Leave a tag, a group or a part like facets:3 as it is. Repeatable.")]
Periodic = Annotated[Texts, _text("A=B", "Keep two boundaries matched, by tag or name. Repeatable.")]
Materials = Annotated[Text, _text("FIELD", "An integer cell field that holds materials.")]
_RIDGE = "A sharper bend in the boundary is a ridge.  [default: 40, or 55 within a CAD entity]"
FeatureAngle = Annotated[Real, _real("DEGREES", _RIDGE, _number)]
_SAG = "How far facets may be from a curved boundary, as a share of the diagonal."
Tolerance = Annotated[Real, _real("X", _SAG, _number)]
Geometry = Annotated[File, _text("FILE", "The true boundary: a mesh, or a STEP or BREP file.")]
MaxDeviation = Annotated[Texts, _text("[TAG=]D", "How far facets may be from it, as a length. Repeatable.")]
Device = Annotated[str, _text("NAME", "auto, cpu, cuda or cuda:N.")]
Threads = Annotated[int | None, _count("CPU threads.  [default: one for each core]")]
Report = Annotated[File, _text("PAGE.html", "Write a page of pictures and figures.")]
_ENCODING = "How OUT is encoded.  [default: as IN, if that has the same format]"
Binary = Annotated[bool | None, Option("--binary/--text", help=_ENCODING, show_default=False)]
FormatVersion = Annotated[Text, _text("V", "The version of OUT's format, such as 2.2 for Gmsh.")]
Mpi = Annotated[bool, Option("--mpi", help="Share the work among the ranks that mpiexec has started.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]

Methods = Literal["newton", "laplacian", "smart-laplacian", "smart-laplacian-search", "linf"]
Method = Annotated[Methods | None, Option(help="[default: newton]")]
Sweeps = Annotated[int | None, _count("The most times that a vertex is visited.", least=0)]
Threshold = Annotated[Real, _real("Q", "Touch only the cells whose mean ratio is below this.")]
Solver = Annotated[
    Literal["openfoam"] | None, Option("--for", help="Also aim at this solver's check of a mesh.")
]

Size = Annotated[Texts, _text("[TAG=]H", "The edge length everywhere, or on a tag or group. Repeatable.")]
MinSize = Annotated[Real, _real("H", "The shortest edge to ask for.")]
MaxSize = Annotated[Real, _real("H", "The longest edge to ask for.")]
Gradation = Annotated[Real, _real("X", "The most that size grows from one edge to the next, such as 1.3.")]
FirstLayer = Annotated[Texts, _text("TAG=H", "The height of the first cells on a wall. Repeatable.")]
LayerGrowth = Annotated[
    Real, _real("X", "How much each cell of that layer is higher than the last.  [default: 1.2]")
]
MaxCells = Annotated[int | None, _count("Refuse a job that needs more cells.  [default: what fits]")]
Field = Annotated[Texts, _text("NAME", "Adapt to this field. Repeatable.")]
Indicator = Annotated[Text, _text("NAME", "Spread evenly the error that this cell field estimates.")]
Cells = Annotated[int | None, _count("With --field or --indicator: the number of cells to aim at.")]
Error = Annotated[Real, _real("X", "With --field: the interpolation error to aim at.")]
Norm = Annotated[Real, _real("P", "With --field: the Lp norm of the error, or inf.", _number)]
MaxStretch = Annotated[Real, _real("X", "With --field: the most that a cell is stretched.")]
WriteMetric = Annotated[File, _text("FILE.sol", "Write the metric at the vertices of the new mesh.")]

LevelSet = Annotated[Text, _text("SOURCE", "A vertex field or a .sol file.  [default: the one scalar field]")]
Value = Annotated[Real, _real("X", "The level; the inside is below it.  [default: 0]", _number)]
Keep = Annotated[Literal["both", "inside", "outside"] | None, Option(help="[default: both]")]
SideTags = Annotated[
    Texts,
    _text(
        "[TAG=]IN,OUT",
        "The tags of the two sides, or TAG=uncut. Repeatable.  [default: 3,2, or a pair for each material]",
    ),
]
InterfaceTag = Annotated[int | None, Option(metavar="N", help="The tag of the new facets.  [default: 10]")]
MinIsland = Annotated[Real, _real("X", "Remove the parts of either side below this share of the mesh.")]

_VECTORS = "One vector, as in 0.5,0; the name of a vertex field; or a .sol or .solb file."
Displacement = Annotated[str, _text("SOURCE", _VECTORS)]
Moving = Annotated[Texts, _text("TAG", "What is displaced. Repeatable.  [default: all that is not 0]")]
_RIDING = "Whether fields stay in space or ride with the vertices.  [default: stay]"
Fields = Annotated[Literal["stay", "ride"] | None, Option(help=_RIDING)]

_FAILING = "Exit with 1 if a cell's mean ratio is below this."
Least = Annotated[Real, Option("--min", metavar="Q", callback=_number, help=_FAILING)]
Devices = Annotated[str, _text("NAME", "cpu, cuda, cuda:N, or auto for all here.")]
Processes = Annotated[int | None, _count("How many run at once.  [default: by the cores]")]


def parse_pair(entry: str, option: str) -> tuple[str, str]:
    if len(names := entry.split("=")) != 2 or not all(names):
        raise BadParameter(f"{entry!r} is not two tags or names, as in inlet=outlet", param_hint=option)
    return names[0], names[1]


def parse_lengths(entries: Sequence[str], option: str) -> float | dict[str | None, float]:
    """One length or lengths by tag, from entries such as "0.1" and "airfoil=0.01"."""
    lengths: dict[str | None, float] = {}
    for entry in entries:
        name, separator, value = entry.rpartition("=")
        try:
            length = float(value)
        except ValueError:
            length = math.nan
        if not 0 < length < math.inf or (separator and not name):
            raise BadParameter(f"{entry!r} is neither a positive size nor TAG=SIZE", param_hint=option)
        if lengths.setdefault(name or None, length) != length:
            raise BadParameter(f"two sizes are given for {name or 'the whole mesh'}", param_hint=option)
    return lengths[None] if list(lengths) == [None] else lengths
