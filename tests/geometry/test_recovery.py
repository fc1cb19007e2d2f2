"""The part that comes out is the part that went in, with nothing to go by but the mesh."""

import invariants
import numpy as np
import parts
import pytest
import round_shapes
import shapes
from gmsh_opinion import running_gmsh

import planish


def slope(degrees):
    return np.tan(np.radians(degrees))


OUTLINES = {
    "chamfer": [(0, 0), (40, 0), (40, 10 - 4 * slope(30)), (36, 10), (0, 10)],
    "wide chamfer": [(0, 0), (40, 0), (40, 10 - 18 * slope(20)), (22, 10), (0, 10)],
    "parting line": [(0, 0), (40, 0), (40 + 10 * slope(2), 10), (40, 20), (0, 20), (-10 * slope(7), 10)],
    "slight kink": [(0, 0), (40, 0), (40, 10), (20, 10 + 20 * slope(0.1)), (0, 10)],
    "two chamfers": [(0, 0), (40, 0), (40, 8), (35, 10), (5, 10), (0, 8)],
    "shallow roof": [(0, 0), (40, 0), (40, 8), (30, 10), (10, 10), (0, 8)],
    "bevelled ridge": [(0, 0), (40, 0), (40, 5), (22, 12), (18, 12), (0, 5)],
}
PROFILES = {
    "tapered shaft": [(0, 0), (20, 0), (20, 40), (10, 80), (10, 120), (0, 120)],
    "flat cone": [(0, 0), (50, 0), (0, 12)],
    "slender cone": [(0, 0), (20, 0), (0, 80)],
    "pencil": [(0, 0), (15, 0), (15, 60), (0, 100)],
    "barrel": [(0, 0), (25, 0), (30, 40), (25, 80), (0, 85)],
}


@pytest.mark.parametrize("name", OUTLINES)
def test_flat_faces_are_exact(device, name):
    for mesh in (
        shapes.slanted(parts.extruded(OUTLINES[name])),
        round_shapes.polygon(np.array(OUTLINES[name])),
    ):
        out = planish.adapt(mesh, 2.5, device=device)
        invariants.check(mesh, out)
        assert out.summary.deviation == 0 and out.summary.size_change == {None: 0}


@pytest.mark.parametrize("segments", [24, 150])
@pytest.mark.parametrize("name", PROFILES)
def test_turned_parts_keep_their_profile_in_any_order_of_their_triangles(device, name, segments):
    mesh = parts.turned(PROFILES[name], segments)
    sag = np.max(PROFILES[name], axis=0)[0] * (1 - np.cos(np.pi / segments))
    for order in (mesh, parts.shuffled(mesh, segments)):
        out = planish.adapt(order, 5.0, max_cells=6000, device=device)
        assert parts.off_turned(out, PROFILES[name]) < 0.5 * sag
        assert out.points[:, 2].max() == pytest.approx(mesh.points[:, 2].max(), rel=1e-14)
        assert planish.quality(out, device="cpu").mean > 0.85


@pytest.mark.parametrize("segments", [4, 16])
def test_a_shaft_stays_straight_between_its_fillets(device, segments):
    def profile(count):
        fillets = parts.arc((16, 4), 4, -90, 0, count), parts.arc((16, 76), 4, 0, 90, count)
        return np.vstack([(0, 0), *fillets, (0, 80)])

    out = planish.adapt(parts.turned(profile(segments), 60), 4.0, device=device)
    assert parts.off_turned(out, profile(50)) < 0.02
    assert planish.quality(out, device="cpu").min > 0.5


def test_a_rough_surface_gets_no_net_of_ridges(device):
    mesh = round_shapes.skin_of(round_shapes.ball(12, 3))
    mesh.points *= 1 + np.random.default_rng(0).normal(0, 1.5e-3, (len(mesh.points), 1))
    out = planish.adapt(mesh, 0.2, device=device)
    assert planish.quality(out, device="cpu").min > 0.6


@pytest.mark.parametrize("version", [2.2, 4.1])
def test_a_hole_of_seven_segments_is_round_if_the_file_says_so(device, tmp_path, version):
    with running_gmsh() as gmsh:
        occ = gmsh.model.occ
        occ.cut([(2, occ.addRectangle(-50, -50, 0, 100, 100))], [(2, occ.addDisk(0, 0, 0, 2, 2))])
        occ.synchronize()
        gmsh.option.setNumber("Mesh.MeshSizeMax", 5)
        gmsh.option.setNumber("Mesh.MshFileVersion", version)
        gmsh.model.mesh.generate(2)
        gmsh.write(str(tmp_path / "plate.msh"))
    mesh = planish.read(tmp_path / "plate.msh")

    def radii(**options):
        out = planish.adapt(
            mesh, lambda points: 0.1 * np.linalg.norm(points, axis=1), device=device, **options
        )
        lengths = np.linalg.norm(out.points[shapes.on_boundary(out)], axis=1)
        return lengths[lengths < 10]

    assert radii() == pytest.approx(2, abs=1e-4)
    assert radii(feature_angle=40).min() < 1.85


@pytest.mark.parametrize("facet", [0, 20, 50])
def test_a_facet_without_area_on_a_curved_volume_is_removed(device, facet):
    ball = round_shapes.ball(3, 3)
    (a, b, c), middle = shapes.boundary_facets(ball)[facet], len(ball.points)
    at_edge = np.isin(ball.cells, (a, b)).sum(axis=1) == 2
    halves = [np.where(ball.cells[at_edge] == end, middle, ball.cells[at_edge]) for end in (a, b)]
    points = np.vstack([ball.points, ball.points[[a, b]].mean(axis=0)])
    mesh = planish.Mesh(points, np.vstack([ball.cells[~at_edge], *halves, [a, middle, b, c]]))
    out = planish.adapt(mesh, 0.3, device=device)
    assert len(out.cells) < 4000 and planish.quality(out, device="cpu").min > 0.5
