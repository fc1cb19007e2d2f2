"""The formats, what each can hold, and what to say when a mesh holds more."""

from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from planish.errors import PlanishError
from planish.io.source import Job, is_bookkeeping, listed
from planish.mesh.blocks import KINDS, dimension_of, field_names


class Format(NamedTuple):
    """A module with `read(path, data)`, `write(job)` and, if it has more to refuse, `check(job)`."""

    name: str
    module: str
    kinds: frozenset[str]
    keeps: frozenset[str]
    binary: bool | None = None  # the default; None where the writer has no choice
    versions: tuple[str, ...] = ()  # the default first

    def load(self) -> ModuleType:
        return import_module(f"planish.io.{self.module}")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_POLYGONS = frozenset(kind for kind in KINDS if kind.startswith("polygon"))
_ALL = frozenset(KINDS)
_LINEAR = _words("line triangle quad tetra pyramid wedge hexahedron")
_SECOND = _words("line3 triangle6 tetra10")
_FIELDS = _words("point_data cell_data facet_data tags")
_VTK = _ALL - {"pyramid14"}

MEDIT = Format(
    "Medit",
    "medit.mesh",
    _LINEAR | _SECOND | _words("vertex quad9"),
    _words("point_data cell_data tags pinned"),
    versions=("2", "1", "3", "4"),
)
GMSH = Format(
    "Gmsh", "gmsh", _ALL - _POLYGONS, _FIELDS | _words("names overlaps periodic"), True, ("4.1", "4.2", "2.2")
)
VTU = Format("VTU", "vtk.vtu", _VTK, _FIELDS | {"names"}, True)
VTK = Format("VTK", "vtk.legacy", _VTK, _FIELDS | {"names"}, True, ("4.2", "5.1"))
XDMF = Format("XDMF", "vtk.xdmf", _VTK, _FIELDS | {"names"}, False)
SU2 = Format("SU2", "su2.native", _LINEAR, _words("names overlaps"))
ABAQUS = Format(
    "Abaqus",
    "abaqus",
    _ALL - _POLYGONS - _words("pyramid13 pyramid14 wedge18 hexahedron27"),
    _words("tags names overlaps nodal"),
)
STL = Format("STL", "surfaces.stl", _words("triangle"), _words("tags names"), True)
OBJ = Format("OBJ", "surfaces.obj", _words("vertex line triangle quad") | _POLYGONS, _words("tags names"))
EITHER_HANDEDNESS = VTU, VTK, SU2  # of prisms
# These have a table of their own, and say what they lose when they are written.
OTHER = Format("meshlane", "others.adapter", _ALL, _FIELDS | _words("names overlaps nodal"))

BY_SUFFIX = {
    **{".mesh": MEDIT, ".meshb": MEDIT, ".msh": GMSH, ".vtu": VTU, ".vtk": VTK, ".xdmf": XDMF, ".xmf": XDMF},
    **{".su2": SU2, ".inp": ABAQUS, ".stl": STL, ".obj": OBJ},
}


def format_of(path: Path) -> Format:
    suffix = path.suffix.lower()
    if suffix in BY_SUFFIX:
        return BY_SUFFIX[suffix]
    if suffix in (".sol", ".solb"):
        raise PlanishError("this name is that of a field file; a Medit mesh ends in .mesh or .meshb")
    if not OTHER.load().formats_of(path):
        found = f"unknown extension {path.suffix!r}" if suffix else "the name has no extension"
        raise PlanishError(f"{found}; use one of {', '.join(BY_SUFFIX)}, or another that meshlane knows")
    return OTHER


def check_kinds(job: Job, target: Format) -> None:
    """Refuse to leave holes in the domain."""
    for block in job.blocks:
        if block.kind not in target.kinds and dimension_of(block) == job.mesh.cells.shape[1] - 1:
            raise PlanishError(
                f"{target.name} files cannot hold cells of type {block.kind}; "
                f"write {'.msh' if block.kind in GMSH.kinds else '.vtu'} instead"
            )


def losses(job: Job, target: Format) -> list[str]:
    """What the mesh has and the format has no place for."""
    mesh, top = job.mesh, job.mesh.cells.shape[1] - 1
    converted = mesh.source is not None and mesh.source is not job.source
    tag_field = mesh.source and mesh.source.tag_field
    written = [block for block in job.blocks if block.kind in target.kinds]
    cells = [block for block in written if dimension_of(block) == top]
    lower = [block for block in written if dimension_of(block) < top]
    fields = {
        "point_data": ("vertex", list(mesh.point_data)),
        "cell_data": ("cell", field_names(cells)),
        "facet_data": ("facet and edge", field_names(lower)),
    }
    lost = [f"{len(b.vertices)} elements of type {b.kind}" for b in job.blocks if b.kind not in target.kinds]
    for key, (place, names) in fields.items():
        names = [n for n in names if (not is_bookkeeping(n) or n == "medit:ref") and n != tag_field]
        if names and key not in target.keeps and not (target is OBJ and key == "point_data"):
            lost.append(f"the {place} fields {listed(names)}")
    if "tags" not in target.keeps and any(b.tags is not None and b.tags.min() < b.tags.max() for b in cells):
        lost.append("the materials of the cells")
    named = [group.name for group in mesh.groups if group.name]
    if named and "names" not in target.keeps:
        lost.append(f"the names {listed(named)} (their tags are kept)")
    shared = [group.name or str(group.tag) for group in mesh.groups if group.values and not group.nodal]
    if shared and "overlaps" not in target.keeps:
        lost.append(f"the overlap of the groups {listed(shared)} with others")
    nodal = [group.name for group in mesh.groups if group.nodal]
    if nodal and "nodal" not in target.keeps:
        lost.append(f"the node sets {listed(nodal)} (the boundary facets that they cover are kept)")
    if mesh.periodic is not None and len(mesh.periodic) and "periodic" not in target.keeps:
        lost.append(f"{len(mesh.periodic)} periodic pairs")
    return lost + (mesh.source.extras if converted else [])
