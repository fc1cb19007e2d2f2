"""The only module that knows OpenCASCADE."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from itertools import chain
from typing import Any

import numpy as np
from OCP.BinTools import BinTools
from OCP.Bnd import Bnd_Box
from OCP.BRep import BRep_Builder, BRep_Tool
from OCP.BRepAdaptor import BRepAdaptor_Curve, BRepAdaptor_Surface
from OCP.BRepAlgoAPI import BRepAlgoAPI_BuilderAlgo
from OCP.BRepBndLib import BRepBndLib
from OCP.BRepBuilderAPI import BRepBuilderAPI_Sewing
from OCP.BRepMesh import BRepMesh_IncrementalMesh
from OCP.BRepTools import BRepTools
from OCP.collections import Array1_double, IndexedMap_TopoDS_Shape_TopTools_ShapeMapHasher, List_TopoDS_Shape
from OCP.GCPnts import GCPnts_TangentialDeflection
from OCP.GeomAbs import (
    GeomAbs_C1,
    GeomAbs_CN,
    GeomAbs_Cylinder,
    GeomAbs_Line,
    GeomAbs_Plane,
    GeomAbs_SurfaceOfExtrusion,
)
from OCP.IFSelect import IFSelect_RetDone
from OCP.Message import Message
from OCP.ShapeBuild import ShapeBuild_ReShape
from OCP.ShapeUpgrade import ShapeUpgrade_ShapeDivideContinuity
from OCP.STEPConstruct import STEPConstruct_UnitContext
from OCP.STEPControl import STEPControl_Reader
from OCP.StepData import StepData_Factors
from OCP.StepShape import StepShape_ShapeRepresentation
from OCP.TopAbs import TopAbs_EDGE, TopAbs_FACE, TopAbs_REVERSED, TopAbs_SHAPE, TopAbs_SOLID, TopAbs_VERTEX
from OCP.TopExp import TopExp, TopExp_Explorer
from OCP.TopLoc import TopLoc_Location
from OCP.TopoDS import TopoDS, TopoDS_Compound, TopoDS_Shape

from planish.errors import PlanishError
from planish.io.cad.atlas import norm, unit
from planish.io.cad.outline import Chart, Curve, Face, Outline
from planish.io.scan import shown

# What a first tessellation may sag, over the size of each edge, and turn, in radians. The later ones are for
# models with a face so narrow that its coarse border crosses itself.
DEFLECTIONS = (0.05, 0.7), (0.002, 0.2), (1e-4, 0.05)
SEWING_GAP = 2e-7  # of the model's diagonal, unless its own tolerances are greater
CREASE = 0.005  # radians
SLIVER = 1e-6  # of a parameter's range; a knot this near its end is passed over


@contextmanager
def _quietly() -> Iterator[None]:
    """Keep OpenCASCADE off the standard output. Its exceptions share no base class but `Exception`."""
    messenger = Message.DefaultMessenger_s()
    printers = list(messenger.Printers())
    for printer in printers:
        messenger.RemovePrinter(printer)
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith("OCP"):
            raise
        raise PlanishError(f"OpenCASCADE fails on it, with {type(error).__name__}: {error}") from None
    finally:
        for printer in printers:
            messenger.AddPrinter(printer)


def _length_unit(model: Any) -> float:
    """That of a STEP file's first shape, in millimetres."""
    for entity in map(model.Value, range(1, model.NbEntities() + 1)):
        if isinstance(entity, StepShape_ShapeRepresentation):
            context, units = entity.ContextOfItems(), STEPConstruct_UnitContext()
            if hasattr(context, "GlobalUnitAssignedContext"):
                units.ComputeFactors(context.GlobalUnitAssignedContext(), StepData_Factors())
                if units.LengthDone():
                    return units.LengthFactor()
    return 1.0


def _read_step(data: bytes) -> Any:
    reader = STEPControl_Reader()
    if reader.ReadStream("model", BytesIO(data)) != IFSelect_RetDone:
        raise PlanishError(f"not a whole STEP file; it starts with {shown(data)}")
    reader.SetSystemLengthUnit(_length_unit(reader.StepModel()))
    reader.TransferRoots()
    return reader.OneShape()


def _is_whole(text: bytes) -> bool:
    """Each shape ends with a star, and the last is followed by the number of the whole."""
    if not (found := re.search(rb"TShapes\s+(\d{1,10})", text)):
        return False
    ending = re.match(rb"\*\s+[-+ie]\d+\s+\d", text[text.rfind(b"*") :])
    return bool(ending) and text.count(b"*", found.end()) == int(found[1])


def _read_brep(data: bytes) -> Any:
    shape = TopoDS_Shape()
    if b"Open CASCADE Topology V" in data[:100]:
        BinTools.Read_s(shape, BytesIO(data))
    elif b"CASCADE Topology V" in data[:100]:
        if not _is_whole(data):  # OpenCASCADE would wait for the rest for ever
            raise PlanishError("the list of shapes has no end; the file is cut short")
        BRepTools.Read_s(shape, BytesIO(data), BRep_Builder())
    else:
        raise PlanishError(f"not a BREP file; it starts with {shown(data)}")
    return shape


def _parts(shape: Any, kind: Any, outside: Any = TopAbs_SHAPE) -> Iterator[Any]:
    explorer = TopExp_Explorer(shape, kind, outside)
    while explorer.More():
        yield explorer.Current()
        explorer.Next()


def _numbered(shape: Any, kind: Any) -> Any:
    found = IndexedMap_TopoDS_Shape_TopTools_ShapeMapHasher()
    TopExp.MapShapes_s(shape, kind, found)
    return found


def _each(numbered: Any) -> Iterator[Any]:
    return map(numbered.FindKey, range(1, numbered.Extent() + 1))


def _compound(shapes: list[Any]) -> Any:
    compound, builder = TopoDS_Compound(), BRep_Builder()
    builder.MakeCompound(compound)
    for shape in shapes:
        builder.Add(compound, shape)
    return compound


def _sewn(faces: list[Any]) -> Any:
    """In the same order."""
    box, whole = Bnd_Box(), _compound(faces)
    BRepBndLib.Add_s(whole, box, False)
    gap = max(SEWING_GAP * box.SquareExtent() ** 0.5, 2 * BRep_Tool.MaxTolerance_s(whole, TopAbs_EDGE))
    sewing = BRepBuilderAPI_Sewing(gap)
    sewing.SetNonManifoldMode(True)
    for face in faces:
        sewing.Add(face)
    sewing.Perform()
    return _compound([sewing.Modified(face) for face in faces])


def _joined(shape: Any) -> Any:
    """Give the parts that touch one face, edge or vertex where they do, as a mesh of them has."""
    pieces = list(_parts(shape, TopAbs_SOLID))
    if loose := list(_parts(shape, TopAbs_FACE, TopAbs_SOLID)):
        pieces.append(_sewn(loose) if len(loose) > 1 else loose[0])
    pieces += _parts(shape, TopAbs_EDGE, TopAbs_FACE)
    if len(pieces) > 1:
        arguments, fusion = List_TopoDS_Shape(), BRepAlgoAPI_BuilderAlgo()
        for piece in pieces:
            arguments.Append(piece)
        fusion.SetArguments(arguments)
        fusion.SetNonDestructive(True)
        fusion.Build()
        if fusion.IsDone():
            return fusion.Shape()
    return _compound(pieces)


def _is_creased(face: Any) -> bool:
    """Whether the normal jumps at a knot."""
    surface = BRepAdaptor_Surface(face)
    if surface.NbUIntervals(GeomAbs_C1) == surface.NbVIntervals(GeomAbs_C1) == 1:
        return False
    chart = _surface_chart(surface)
    for axis, (across, along) in enumerate((chart.breaks, chart.breaks[::-1])):
        offsets = SLIVER / 2 * np.array([-1, 0, 1])
        grid = [
            across[1:-1, None] + offsets * np.ptp(across),
            (along[1:, None] + along[:-1, None]) / 2 + offsets[1:] * np.ptp(along),
        ]
        points = chart.on_grid(*(each.ravel() for each in grid[:: 1 - 2 * axis])).swapaxes(0, axis)
        points = points.reshape(*grid[0].shape, *grid[1].shape, 3)
        normals = unit(
            np.cross(np.diff(points[:, :, :, 0], axis=1), np.diff(points[:, 1:2], axis=3)[:, :, :, 0])
        )
        if (norm(normals[:, 1] - normals[:, 0]) > CREASE).any():
            return True
    return False


def _cut_at_creases(shape: Any) -> Any:
    """No patch can follow a crease within a face, so it becomes an edge."""
    creased = [face for face in _each(_numbered(shape, TopAbs_FACE)) if _is_creased(TopoDS.Face(face))]
    if not creased:
        return shape
    changes, cutter = ShapeBuild_ReShape(), ShapeUpgrade_ShapeDivideContinuity(_compound(creased))
    cutter.SetContext(changes)
    cutter.Perform(False)
    return changes.Apply(shape)


def _breaks(low: float, high: float, count: int, fill: Any) -> np.ndarray:
    found = Array1_double(1, count + 1)
    fill(found, GeomAbs_CN)
    knots, margin = np.array([found.Value(i + 1) for i in range(count + 1)]), SLIVER * (high - low)
    return np.r_[low, knots[(knots > low + margin) & (knots < high - margin)], high]


def _coordinates(points: Any) -> np.ndarray:
    return np.fromiter(chain.from_iterable(point.Coord() for point in points), np.float64)


def _curve_chart(curve: Any) -> Chart:
    def on_grid(u: np.ndarray, v: np.ndarray) -> np.ndarray:
        return np.repeat(_coordinates(map(curve.Value, u.tolist())).reshape(-1, 1, 3), len(v), axis=1)

    span = curve.FirstParameter(), curve.LastParameter()
    return Chart(on_grid, (_breaks(*span, curve.NbIntervals(GeomAbs_CN), curve.Intervals), np.arange(2.0)))


def _surface_chart(surface: Any) -> Chart:
    def on_grid(u: np.ndarray, v: np.ndarray) -> np.ndarray:
        points = map(surface.Value, np.repeat(u, len(v)).tolist(), v.tolist() * len(u))
        return _coordinates(points).reshape(len(u), len(v), 3)

    u = surface.FirstUParameter(), surface.LastUParameter(), surface.NbUIntervals(GeomAbs_CN)
    v = surface.FirstVParameter(), surface.LastVParameter(), surface.NbVIntervals(GeomAbs_CN)
    return Chart(on_grid, (_breaks(*u, surface.UIntervals), _breaks(*v, surface.VIntervals)))


class _Untessellated(PlanishError):
    def __init__(self, number: int) -> None:
        super().__init__(f"OpenCASCADE cannot tessellate face {number}; repair it in a CAD program")


class _Walk:
    """Collects the outline of a shape."""

    def __init__(self, shape: Any) -> None:
        self.vertices, self.edges = _numbered(shape, TopAbs_VERTEX), _numbered(shape, TopAbs_EDGE)
        self.faces = [TopoDS.Face(face) for face in _each(_numbered(shape, TopAbs_FACE))]
        self.curves: list[Curve] = []
        self.places: dict[int, int] = {}
        self.plain: set[int] = set()  # the edges that some face has other than as a seam
        self.seams: set[int] = set()
        for face in self.faces:
            for edge in map(TopoDS.Edge, _parts(face, TopAbs_EDGE)):
                closing = BRepTools.IsReallyClosed_s(edge, face)
                (self.seams if closing else self.plain).add(self.edges.FindIndex(edge))

    def ends(self, edge: Any) -> tuple[int, int]:
        first, last = TopExp.FirstVertex_s(edge), TopExp.LastVertex_s(edge)
        if first.IsNull() or last.IsNull():
            raise PlanishError(f"edge {self.edges.FindIndex(edge)} has no end; trim it in a CAD program")
        return self.vertices.FindIndex(first) - 1, self.vertices.FindIndex(last) - 1

    def curve(self, edge: Any, parameters: list[float]) -> int:
        if (number := self.edges.FindIndex(edge)) not in self.places:
            self.places[number], curve = len(self.curves), BRepAdaptor_Curve(edge)
            kind = curve.GetType() == GeomAbs_Line, number in self.seams and number not in self.plain
            self.curves.append(
                Curve(number, _curve_chart(curve), self.ends(edge), np.array(parameters), *kind)
            )
        return self.places[number]

    def face(self, number: int, face: Any) -> Face:
        location = TopLoc_Location()
        if (mesh := BRep_Tool.Triangulation_s(face, location)) is None or not mesh.NbTriangles():
            raise _Untessellated(number)
        borders, poles = [], []
        for edge in map(TopoDS.Edge, _parts(face, TopAbs_EDGE)):
            if (polygon := BRep_Tool.PolygonOnTriangulation_s(edge, mesh, location)) is None:
                raise _Untessellated(number)
            steps, (first, last) = range(1, polygon.NbNodes() + 1), self.ends(edge)
            nodes = np.array([polygon.Node(step) for step in steps]) - 1
            if BRep_Tool.Degenerated_s(edge) or (first == last and len(nodes) < 4):
                poles.append((first, nodes))
                continue
            place = self.curve(edge, [polygon.Parameter(step) for step in steps])
            if len(self.curves[place].parameters) != len(nodes):
                raise _Untessellated(number)
            borders.append((place, nodes))
        parameters = _coordinates(map(mesh.UVNode, range(1, mesh.NbNodes() + 1))).reshape(-1, 2)
        triangles = np.array([mesh.Triangle(i + 1).Get() for i in range(mesh.NbTriangles())]) - 1
        surface, plane = BRepAdaptor_Surface(face), None
        if surface.GetType() == GeomAbs_Plane:
            flat = surface.Plane()
            plane = _coordinates([flat.Location(), flat.Axis().Direction()]).reshape(2, 3)
        extruded = surface.GetType() in (GeomAbs_Cylinder, GeomAbs_SurfaceOfExtrusion)
        kind = face.Orientation() == TopAbs_REVERSED, plane, extruded
        return Face(_surface_chart(surface), parameters, triangles, borders, poles, *kind)

    def outline(self, with_faces: bool) -> Outline:
        faces = [self.face(i + 1, face) for i, face in enumerate(self.faces)] if with_faces else []
        bordering = self.plain | self.seams if with_faces else set()
        for number, edge in enumerate(map(TopoDS.Edge, _each(self.edges)), 1):
            if number not in bordering and not BRep_Tool.Degenerated_s(edge):
                self.ends(edge)
                curve = BRepAdaptor_Curve(edge)
                least = 2 if curve.GetType() == GeomAbs_Line else 4
                steps = GCPnts_TangentialDeflection(curve, DEFLECTIONS[0][1] / 2, 1e100, least)
                self.curve(edge, [steps.Parameter(i + 1) for i in range(steps.NbPoints())])
        points = _coordinates(BRep_Tool.Pnt_s(TopoDS.Vertex(vertex)) for vertex in _each(self.vertices))
        return Outline(points.reshape(-1, 3), self.curves, faces)


def read_outline(data: bytes, is_step: bool, with_faces: bool) -> Outline:
    with _quietly():
        shape = _read_step(data) if is_step else _read_brep(data)
        if shape.IsNull() or not _numbered(shape, TopAbs_EDGE).Extent():
            raise PlanishError("it holds no curves or faces; it may be cut short, or have only facets")
        shape = _cut_at_creases(_joined(shape))
        for sag, turn in DEFLECTIONS:
            if with_faces:
                BRepTools.Clean_s(shape)
                BRepMesh_IncrementalMesh(shape, sag, True, turn, False)
            try:
                return _Walk(shape).outline(with_faces)
            except _Untessellated as error:
                reason = str(error)
        raise PlanishError(reason)
