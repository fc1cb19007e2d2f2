"""The formats, what each can hold, and what to say when a mesh holds more."""

import os
from collections.abc import Container
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from planish.errors import PlanishError
from planish.io import atomic
from planish.io.source import Job, is_bookkeeping, listed
from planish.mesh.blocks import KINDS, LINEAR, dimension_of, field_names


class Format(NamedTuple):
    """A module with `read(path, data)`, `write(job)` and, if it has more to refuse, `check(job)`.

    One that lists the vertices in an order of its own has `vertex_order(job)`.

    OpenFOAM's mesh is a folder, so its module has `read(path)` and `save(job)` in place of the first two.
    """

    name: str
    module: str
    kinds: frozenset[str]
    keeps: str  # the words that `losses` looks for; a writer warns of whatever else it leaves out
    binary: bool | None = None  # the default; None where the writer has no choice
    versions: tuple[str, ...] = ()  # the default first

    def load(self) -> ModuleType:
        return import_module(f"planish.io.{self.module}")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_POLYGONS = frozenset(kind for kind in KINDS if kind.startswith("polygon"))
_ALL = frozenset(KINDS)
_LINEAR = frozenset(LINEAR)
_SECOND = _words("line3 triangle6 tetra10")
_FIELDS = "point_data cell_data facet_data tags names points"
_VTK = _ALL - {"pyramid14"}
_MEDIT_KINDS = _LINEAR | _SECOND | _words("vertex quad9")
_ABAQUS_KINDS = _ALL - _POLYGONS - _words("pyramid13 pyramid14 wedge18 hexahedron27")
_MEDIT_KEEPS = "point_data cell_data tags periodic"

MEDIT = Format("Medit", "medit.mesh", _MEDIT_KINDS, _MEDIT_KEEPS, None, ("2", "1", "3", "4"))
GMSH = Format("Gmsh", "gmsh", _ALL - _POLYGONS, f"{_FIELDS} overlaps periodic", True, ("4.1", "4.2", "2.2"))
VTU = Format("VTU", "vtk.vtu", _VTK, _FIELDS, True)
VTK = Format("VTK", "vtk.legacy", _VTK, _FIELDS, True, ("4.2", "5.1"))
# DOLFINx opens only HDF5 unless it is told otherwise, but h5py is an extra.
XDMF = Format("XDMF", "vtk.xdmf", _VTK, _FIELDS, find_spec("h5py") is not None)
SU2 = Format("SU2", "su2.native", _LINEAR, "names overlaps")
ABAQUS = Format("Abaqus", "abaqus", _ABAQUS_KINDS, "tags names overlaps nodal")
STL = Format("STL", "surfaces.stl", _words("triangle"), "tags names", True)
OBJ = Format("OBJ", "surfaces.obj", _words("vertex line triangle quad") | _POLYGONS, "tags names point_data")
_FOAM_KINDS = _LINEAR - {"line"} | {"vertex"}
OPENFOAM = Format(
    "OpenFOAM", "openfoam", _FOAM_KINDS, "tags names overlaps nodal periodic", True, ("Int32", "Int64")
)
EITHER_HANDEDNESS = VTU, VTK, SU2  # of prisms
# These have a table of their own, and say what they lose when they are written.
OTHER = Format("meshlane", "others.adapter", _ALL, f"{_FIELDS} overlaps nodal periodic")

BY_SUFFIX = {
    **{".mesh": MEDIT, ".meshb": MEDIT, ".msh": GMSH, ".vtu": VTU, ".vtk": VTK, ".xdmf": XDMF, ".xmf": XDMF},
    **{".su2": SU2, ".inp": ABAQUS, ".stl": STL, ".obj": OBJ, ".pvtu": VTU, ".foam": OPENFOAM},
}
STEP_SUFFIXES, BREP_SUFFIXES = (".step", ".stp"), (".brep", ".brp")


def is_cad(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in STEP_SUFFIXES + BREP_SUFFIXES


def is_openfoam(path: Path) -> bool:
    """A polyMesh, which need not exist yet; a copy of one under another name; or a case or its .foam file."""
    marks = "owner", "owner.gz", "constant/polyMesh", "system/controlDict"
    named = path.name == "polyMesh" or BY_SUFFIX.get(path.suffix.lower()) is OPENFOAM
    return named or any(os.path.exists(path / mark) for mark in marks)


def format_of(path: Path) -> Format:
    suffix = path.suffix.lower()
    if is_openfoam(path):
        return OPENFOAM
    if suffix in BY_SUFFIX:
        return BY_SUFFIX[suffix]
    if suffix in (".sol", ".solb"):
        raise PlanishError("this name is that of a field file; a Medit mesh ends in .mesh or .meshb")
    if is_cad(path):
        raise PlanishError(
            "this name is that of a CAD file, which holds no mesh; give it as `geometry=` with a mesh of it"
        )
    if not OTHER.load().formats_of(path):
        found = f"unknown extension {path.suffix!r}" if suffix else "the name has no extension"
        raise PlanishError(
            f"{found}; use one of {', '.join(BY_SUFFIX)}, another that meshlane knows, or a folder polyMesh"
        )
    return OTHER


def check_target(path: Path, reconnecting: bool = False) -> None:
    """Refuse a name that no mesh can be written to; or, if `reconnecting`, none with new cells."""
    if format_of(path) is not OPENFOAM:
        atomic.check_target(path)
        return
    from planish.io.openfoam import case

    case.check_target(path)
    if reconnecting:
        case.refuse_renumbering(case.mesh_folder(path))


def check_kinds(job: Job, target: Format) -> None:
    """Refuse to leave holes in the domain."""
    for block in job.blocks_of(job.top):
        if block.kind not in target.kinds:
            other = ".msh" if block.kind in GMSH.kinds else ".vtu"
            raise PlanishError(
                f"{target.name} files cannot hold cells of type {block.kind}; write {other} instead"
            )


def losses(job: Job, target: Format, elsewhere: Container[str] = (), only_fields: bool = False) -> list[str]:
    """What the mesh has and the format has no place for, but for the fields that are `elsewhere`."""
    mesh, top, keeps = job.mesh, job.top, target.keeps.split()
    converted = mesh.source is not None and mesh.source is not job.source
    written = [block for block in job.blocks if block.kind in target.kinds]
    cells = [block for block in written if dimension_of(block) == top]
    lower = [block for block in written if dimension_of(block) < top]
    fields = {
        "point_data": ("vertex", list(mesh.point_data)),
        "cell_data": ("cell", field_names(cells)),
        "facet_data": ("facet and edge", field_names(lower)),
    }
    lost = [f"{len(b.vertices)} elements of type {b.kind}" for b in job.blocks if b.kind not in target.kinds]
    lost = [] if only_fields else lost
    for key, (place, names) in fields.items():
        names = [n for n in names if (not is_bookkeeping(n) or n == "medit:ref") and n != job.tag_field]
        names = [name for name in names if name not in elsewhere]
        if names and key not in keeps:
            lost.append(f"the {place} fields {listed(names)}")
    if only_fields:
        return lost
    if "tags" not in keeps and any(b.tags is not None and b.tags.min() < b.tags.max() for b in cells):
        lost.append("the materials of the cells")
    named = [group.name for group in mesh.groups if group.name]
    if named and "names" not in keeps:
        lost.append(f"the names {listed(named)} (their tags are kept)")
    shared = [group.name or str(group.tag) for group in mesh.groups if group.values and not group.nodal]
    if shared and "overlaps" not in keeps:
        lost.append(f"the overlap of the groups {listed(shared)} with others")
    nodal = [group.name for group in mesh.groups if group.nodal and group.name]
    if nodal and "nodal" not in keeps:
        lost.append(f"the node sets {listed(nodal)} (the boundary facets that they cover are kept)")
    if mesh.periodic is not None and len(mesh.periodic) and "periodic" not in keeps:
        lost.append(f"{len(mesh.periodic)} periodic pairs")
    return lost + (mesh.source.extras if converted else [])
