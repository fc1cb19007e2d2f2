import os
import sys

import numpy as np
import pytest

import planish
from planish.io import FormatWarning
from planish.io.cad import is_cad, read_cad, refinement
from planish.io.cad.fitting import POWERS

OCP = pytest.importorskip("OCP")
Point, Build, Solids = OCP.gp.gp_Pnt, OCP.BRepBuilderAPI, OCP.BRepPrimAPI
ACCURACY = 3e-7
STEPS = 6
LATTICE = np.array([(i, j, STEPS - i - j) for i in range(STEPS + 1) for j in range(STEPS + 1 - i)]) / STEPS


def box(*low, sides=(1, 1, 1)):
    return Solids.BRepPrimAPI_MakeBox(Point(*low), *sides).Shape()


def ball(radius):
    return Solids.BRepPrimAPI_MakeSphere(radius).Shape()


def cylinder(radius, height, *base):
    axes = OCP.gp.gp_Ax2(Point(*base), OCP.gp.gp_Dir(0, 0, 1))
    return Solids.BRepPrimAPI_MakeCylinder(axes, radius, height).Shape()


def cut(shape, tool):
    return OCP.BRepAlgoAPI.BRepAlgoAPI_Cut(shape, tool).Shape()


def together(shapes):
    compound, builder = OCP.TopoDS.TopoDS_Compound(), OCP.BRep.BRep_Builder()
    builder.MakeCompound(compound)
    for shape in shapes:
        builder.Add(compound, shape)
    return compound


def parts(shape, kind):
    found = OCP.collections.IndexedMap_TopoDS_Shape_TopTools_ShapeMapHasher()
    OCP.TopExp.TopExp.MapShapes_s(shape, getattr(OCP.TopAbs, f"TopAbs_{kind.upper()}"), found)
    return [getattr(OCP.TopoDS.TopoDS, kind)(found.FindKey(i + 1)) for i in range(found.Extent())]


def save(path, shape):
    if path.suffix == ".brep":
        OCP.BRepTools.BRepTools.Write_s(shape, str(path))
    else:
        writer = OCP.STEPControl.STEPControl_Writer()
        writer.Transfer(shape, OCP.STEPControl.STEPControl_AsIs)
        writer.Write(str(path))
    return path


def points_on(nets, weights=LATTICE):
    return (weights[:, None] ** POWERS).prod(axis=2) * np.array([1] * 3 + [3] * 6 + [6]) @ nets


def patches(model, face=None):
    nets = model.nets[: len(model.triangles)]
    return nets if face is None else nets[model.faces == face]


def sides_of(model):
    return model.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)


def assert_sound(model, volume):
    """Closed, turned outwards, with lines between its faces, and no patch that leans or folds."""
    sides = sides_of(model).tolist()
    faces = dict(zip(map(tuple, sides), model.faces.repeat(3).tolist(), strict=True))
    assert len(faces) == len(sides)
    borders = {(a, b) for a, b in faces if a < b and faces[a, b] != faces[b, a]}
    assert borders == set(map(tuple, np.sort(model.lines).tolist()))
    corners, nets = model.points[model.triangles], patches(model)
    assert np.abs(nets[:, :3] - corners).max() < 1e-5
    assert np.linalg.det(corners).sum() / 6 == pytest.approx(volume, rel=0.03)
    flat = np.cross(nets[:, 1] - nets[:, 0], nets[:, 2] - nets[:, 0])[:, None]
    here = points_on(nets)
    normals = np.cross(
        *(points_on(nets, LATTICE + 1e-3 * np.array(way)) - here for way in ([-1, 1, 0], [-1, 0, 1]))
    )
    upward = (normals * flat).sum(axis=2)
    assert (upward > 0.9 * np.linalg.norm(normals, axis=2) * np.linalg.norm(flat, axis=2)).all()
    assert (upward > 0.3e-6 * (flat * flat).sum(axis=2)).all()


def test_a_box_is_twelve_exact_triangles(tmp_path, capfd):
    path = save(tmp_path / "box.step", box(0, 0, 0, sides=(1, 2, 3)))
    capfd.readouterr()
    model = read_cad(path, 3)
    assert capfd.readouterr() == ("", "")
    assert_sound(model, 6)
    assert model.faces.tolist() == np.repeat(range(1, 7), 2).tolist()
    assert model.curves.tolist() == list(range(1, 13)) and len(model.corners) == len(model.points) == 8
    assert all(np.ptp(patches(model, face), axis=(0, 1)).min() == 0 for face in range(1, 7))


def test_a_far_field_is_as_exact_as_the_body_in_it(tmp_path):
    model = read_cad(save(tmp_path / "far.brep", cut(ball(10), ball(0.5))), 3)
    assert_sound(model, 4189)
    for face, radius in ((1, 10), (2, 0.5)):
        assert np.abs(np.linalg.norm(points_on(patches(model, face)), axis=2) - radius).max() < ACCURACY
    assert len(model.triangles) < 5000 and len(model.lines) == len(model.corners) == 0


def test_a_cone_has_a_tip_and_no_seam(tmp_path):
    model = read_cad(save(tmp_path / "cone.step", Solids.BRepPrimAPI_MakeCone(1, 0, 2).Shape()), 3)
    assert_sound(model, 2 * np.pi / 3)
    x, y, z = points_on(patches(model, 1)).T
    assert np.abs(np.hypot(x, y) - 1 + z / 2).max() < 2 * ACCURACY
    assert np.allclose(model.points[model.corners], [[0, 0, 2]]) and len(set(model.curves)) == 1


def test_a_line_fills_its_net_as_a_triangle_with_a_double_corner(tmp_path):
    model = read_cad(save(tmp_path / "rod.brep", cylinder(1, 2, 0, 0, 0)), 3)
    nets = model.nets[len(model.triangles) :]
    assert np.allclose(nets[:, :2], model.points[model.lines])
    assert (nets[:, [2, 5, 6, 7, 8]] == nets[:, [1, 1, 1, 4, 3]]).all()
    on_edge = points_on(nets, LATTICE[LATTICE[:, 2] == 0])
    assert np.abs(np.linalg.norm(on_edge[:, :, :2], axis=2) - 1).max() < 2 * ACCURACY


def rounded_box():
    shape = box(0, 0, 0, sides=(10, 20, 30))
    maker = OCP.BRepFilletAPI.BRepFilletAPI_MakeFillet(shape)
    for edge in parts(shape, "Edge"):
        maker.Add(1.0, edge)
    return maker.Shape()


def ellipsoid():
    stretch = OCP.gp.gp_GTrsf()
    stretch.SetValue(1, 1, 2.0)
    return Build.BRepBuilderAPI_GTransform(ball(1), stretch, True).Shape()


def drilled_plate():
    holes = [cylinder(0.5, 7, 10 + 20 * i, 10 + 20 * j, -1) for i in range(3) for j in range(3)]
    return cut(box(0, 0, 0, sides=(60, 60, 5)), together(holes))


@pytest.mark.parametrize(
    ("make", "length", "volume", "most"),
    [
        (rounded_box, 30, 5950, 1000),
        (ellipsoid, 4, 8.38, 8000),
        (drilled_plate, 5, 17965, 1500),
        (lambda: cut(cylinder(1, 1, 0, 0, 0), box(0.4, 0.2, 0.5)), 2, 3.0, 600),
        (lambda: cut(box(0, 0, 0), cylinder(1, 3, 0, 0, -1)), 1, 1 - np.pi / 4, 800),  # it has cusps
    ],
)
def test_patches_lie_on_their_faces(tmp_path, make, length, volume, most):
    model = read_cad(save(tmp_path / "part.brep", shape := make()), 3)
    assert_sound(model, volume)
    assert len(model.triangles) < most
    random = np.random.default_rng(0)
    for number, face in enumerate(parts(shape, "Face"), 1):
        surface = OCP.BRep.BRep_Tool.Surface_s(face)
        nets = random.choice(patches(model, number), 10)
        for point in points_on(nets, random.dirichlet([1, 1, 1], 3)).reshape(-1, 3):
            nearest = OCP.GeomAPI.GeomAPI_ProjectPointOnSurf(Point(*point), surface, 1e-12)
            assert nearest.LowerDistance() < ACCURACY * length


def test_loose_faces_are_sewn(tmp_path):
    faces = [Build.BRepBuilderAPI_Copy(face).Shape() for face in parts(cylinder(1, 2, 0, 0, 0), "Face")]
    model = read_cad(save(tmp_path / "loose.step", together(faces)), 3)
    assert_sound(model, 2 * np.pi)
    assert np.ptp(patches(model, 1)[:, :, 2]) == pytest.approx(2)


def test_solids_that_touch_share_a_face(tmp_path):
    model = read_cad(save(tmp_path / "two.step", together([box(0, 0, 0), box(1, 0, 0), box(5, 0, 0)])), 3)
    assert (len(model.points), model.faces.max(), len(model.lines)) == (20, 17, 32)


def test_a_crease_within_a_face_becomes_a_line(tmp_path):
    poles = OCP.collections.Array2_gp_Pnt(1, 3, 1, 2)
    for i, j in np.ndindex(3, 2):
        poles.SetValue(i + 1, j + 1, Point(i, j, abs(i - 1) / 2))
    surface = OCP.GeomAPI.GeomAPI_PointsToBSplineSurface(poles, 1, 1, OCP.GeomAbs.GeomAbs_C0, 1e-9).Surface()
    model = read_cad(save(tmp_path / "roof.brep", Build.BRepBuilderAPI_MakeFace(surface, 1e-7).Shape()), 3)
    assert (len(model.triangles), len(model.lines)) == (4, 7)


@pytest.mark.parametrize("as_face", [True, False])
def test_a_planar_model_has_only_lines(tmp_path, as_face):
    plate = cut(box(-2, -2, 0, sides=(4, 4, 1)), cylinder(1, 3, 0, 0, -1))
    face = next(f for f in parts(plate, "Face") if len(parts(f, "Edge")) == 5)
    edges = [Build.BRepBuilderAPI_Copy(edge).Shape() for edge in parts(face, "Edge")]
    model = read_cad(save(tmp_path / "plane.brep", face if as_face else together(edges)), 2)
    assert model.triangles.shape == (0, 3) and len(model.nets) == len(model.lines)
    assert len(set(model.curves)) == 5 and (np.bincount(model.lines.ravel()) == 2).all()
    assert np.abs(model.points[model.corners, :2]).tolist() == [[2, 2]] * 4


@pytest.mark.parametrize("unit", ["metre", "inch"])
def test_a_step_file_keeps_its_unit(tmp_path, unit):
    path = save(tmp_path / "a.STP", box(0, 0, 0))
    text, millimetre = path.read_text(), "LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT(.MILLI.,.METRE.) );"
    assert millimetre in text
    units = {
        "metre": millimetre.replace(".MILLI.", "$"),
        "inch": "CONVERSION_BASED_UNIT('Zoll',#9001) LENGTH_UNIT() NAMED_UNIT(#9003) );\n"
        f"#9001 = LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE(25.4),#9002);\n#9002 = ( {millimetre}\n"
        "#9003 = DIMENSIONAL_EXPONENTS(1.,0.,0.,0.,0.,0.,0.);",
    }
    path.write_text(text.replace(millimetre, units[unit]))
    assert np.ptp(read_cad(path, 3).points, axis=0).tolist() == [1, 1, 1]


def test_a_model_is_remembered_until_its_file_changes(tmp_path, monkeypatch):
    path = save(tmp_path / "a.brep", box(0, 0, 0))
    read_cad(path, 3).points[:] = 7
    with monkeypatch.context() as patch:
        patch.setattr("planish.io.cad.model.tessellate", None)
        assert read_cad(path, 3).points.max() == 1
    save(path, box(1, 1, 1))
    os.utime(path, (1, 1))
    assert read_cad(path, 3).points.max() == 2


def test_a_model_with_too_much_detail_says_how_close_it_is(tmp_path, monkeypatch):
    monkeypatch.setattr(refinement, "MOST_PATCHES", 10)
    with pytest.warns(FormatWarning, match="face 1 is followed only to within"):
        read_cad(save(tmp_path / "a.brep", ball(1)), 3)


@pytest.mark.parametrize("name", ["a.step", "a.brep"])
@pytest.mark.parametrize("share", [0, 0.01, 0.2, 0.5, 0.9])
def test_a_file_that_is_cut_short_is_refused_quietly(tmp_path, capfd, name, share):
    data = save(tmp_path / name, cylinder(1, 1, 0, 0, 0)).read_bytes()
    (tmp_path / name).write_bytes(data[: int(share * len(data))])
    capfd.readouterr()
    with pytest.raises(planish.PlanishError, match=name):
        read_cad(tmp_path / name, 3)
    assert capfd.readouterr().out == ""


def test_a_binary_brep_file_is_read_if_it_is_whole(tmp_path):
    OCP.BinTools.BinTools.Write_s(cylinder(1, 1, 0, 0, 0), str(path := tmp_path / "a.brep"))
    assert_sound(read_cad(path, 3), np.pi)
    data = path.read_bytes()
    for length in range(50, len(data) - 10, 37):
        path.write_bytes(data[:length])
        with pytest.raises(planish.PlanishError):
            read_cad(path, 3)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "planish.io.cad.opencascade", None)
    with pytest.raises(planish.PlanishError, match=r"planish\[cad\]"):
        read_cad(save(tmp_path / "a.brep", box(0, 0, 0)), 3)


def test_a_cad_file_is_not_a_mesh(tmp_path):
    assert is_cad("a.STEP") and is_cad(tmp_path / "a.brep") and not is_cad("a.stl")
    with pytest.raises(planish.PlanishError, match="geometry="):
        planish.read(save(tmp_path / "a.step", box(0, 0, 0)))
    with pytest.raises(planish.PlanishError, match=r"none\.step"):
        read_cad(tmp_path / "none.step", 3)
