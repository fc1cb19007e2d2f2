import itertools
from dataclasses import replace

import numpy as np
import pytest
from format_samples import assert_same, box, mixed
from solid_shapes import CUBE, assert_conforms, boxes, lone, outer_sides, signed_sizes

from planish import Mesh, PlanishError, adapt
from planish.mesh.mesh import Block, from_blocks
from planish.mesh.solids import SIDES

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("seed", [None, 1, 2])
@pytest.mark.parametrize("shape, is_mixed", [((4, 3), False), ((4, 3, 2), False), ((4, 4, 3), True)])
def test_pieces_conform_and_inherit(shape, is_mixed, seed):
    mesh = boxes(shape, is_mixed, seed)
    cut = mesh.to_simplices()
    assert_conforms(cut)
    assert_same(mesh, boxes(shape, is_mixed, seed))
    sizes = signed_sizes(cut)
    assert np.bincount(cut.tags, sizes)[1:] == pytest.approx([0.5, 0.5])
    assert sizes @ cut.cell_data["middle"] == pytest.approx(0.5)
    assert np.array_equal(cut.points, mesh.points) and np.array_equal(cut.point_data["x"], cut.points[:, 0])
    for name in mesh.names:
        assert np.array_equal(cut.vertices_of(name), mesh.vertices_of(name))


@pytest.mark.parametrize("shape, is_mixed", [((4, 3), False), ((4, 4, 3), True)])
def test_tags_that_only_number_the_cells_do_not_become_materials(shape, is_mixed, device):
    mesh, blocks = boxes(shape, is_mixed), []
    for block in mesh.blocks[: 3 if is_mixed else 1]:
        numbers = np.arange(len(block.vertices), dtype=np.uint8)
        blocks.append(block._replace(tags=numbers, data={"MaterialID": numbers, "own": numbers}))
    mesh = replace(mesh, blocks=blocks)
    cut = mesh.to_simplices()
    assert len(np.unique(cut.tags)) == len(cut.cells) and np.isin(blocks[0].tags, cut.tags).all()
    assert np.array_equal(cut.cell_data["MaterialID"], cut.tags)
    assert len(np.unique(cut.cell_data["own"])) < len(cut.cells) / 1.9
    result = adapt(cut, 1.0, device=device)
    assert result.tags is None and len(result.cells) < len(cut.cells) / 2
    named = replace(mesh, groups=[("grain", len(shape), 3)]).to_simplices()
    assert np.array_equal(named.tags, named.cell_data["own"])


def test_simplices_keep_their_places_and_their_mesh():
    cut = mixed().to_simplices()
    assert cut.cells[:2].tolist() == mixed().cells.tolist() and cut.tags.tolist() == [1, 1, 2, 2]
    assert_same(box(3).to_simplices(), box(3))


@pytest.mark.parametrize("first", range(4))
@pytest.mark.parametrize("turn", [1, -1])
def test_a_dart_is_cut_at_its_reflex_corner_and_stays_turned_as_it_was(first, turn):
    mesh = lone("quad", [[0, 0], [1, 9], [0, 8], [-1, 9]], [np.roll(range(4), first)[::turn]])
    assert signed_sizes(mesh.to_simplices()).tolist() == pytest.approx([4 * turn] * 2)


def warped_layer(mesh, height):
    """Each quad of the wall is warped by far more than the layer is thick."""
    x, y, z = mesh.points.T
    return replace(mesh, points=np.c_[x, y, 0.3 * np.sin(3 * x) * np.sin(4 * y + 1) + height * z])


@pytest.mark.parametrize("seed", range(4))
def test_thin_warped_layers_give_positive_cells_without_new_vertices(seed):
    mesh = boxes((6, 6, 5), seed=seed)
    hexahedra = mesh.blocks[0].vertices
    halved = (mesh.points[hexahedra[:, 0], :2] * 6).round() @ [1, seed] % 3 == 0
    prisms = hexahedra[halved][:, [[0, 1, 2, 4, 5, 6], [0, 2, 3, 4, 6, 7]]].reshape(-1, 6)
    for cells in {"hexahedron": hexahedra}, {"hexahedron": hexahedra[~halved], "wedge": prisms}:
        parts = cells | {("triangle", "quad")[size - 3]: rows for size, rows in outer_sides(cells).items()}
        layer = from_blocks(mesh.points, [Block(kind, rows, None, {}) for kind, rows in parts.items()])
        cut = warped_layer(layer, 1e-6).to_simplices()
        assert_conforms(cut)
        assert len(cut.points) == len(mesh.points) and signed_sizes(cut).sum() == pytest.approx(1e-6)


def test_a_column_of_darts_is_cut_at_their_reflex_corners():
    for seed in range(6):
        mesh = boxes((2, 2, 8), seed=seed)
        mesh.points[(mesh.points[:, :2] == 0.5).all(axis=1), :2] = 0.15, 0.15 + 0.7 * (seed % 2)
        assert_conforms(mesh.to_simplices())


def test_mirrored_and_collapsed_cells_give_positive_pieces():
    assert signed_sizes(lone("hexahedron", CUBE * [1, 1, -1], [range(8)]).to_simplices()).min() > 0
    prisms = [[0, 1, 2, 2, 4, 5, 6, 6], [0, 2, 3, 3, 4, 6, 7, 7]]
    cut = lone("hexahedron", CUBE, prisms).to_simplices()
    assert signed_sizes(cut) == pytest.approx([1 / 6] * 6)
    assert len(outer_sides({"tetra": cut.cells})[3]) == 12
    assert len(lone("quad", CUBE[:4], [[0, 1, 2, 2]]).to_simplices().cells) == 1


@pytest.mark.parametrize("bits", list(itertools.product((0, 1), repeat=3)))
def test_the_diagonals_of_tetrahedra_are_followed_with_a_new_vertex_if_need_be(bits):
    points, cells = CUBE[[0, 1, 3, 4, 5, 7]].astype(float), []
    for side, bit in zip(SIDES["wedge"][2:], bits, strict=True):
        a, b, c, d = np.roll(side, bit)
        cells += [[a, b, c, len(points)], [a, c, d, len(points)]]
        outwards = np.cross(points[b] - points[a], points[c] - points[a])
        points = np.vstack([points, points[list(side)].mean(axis=0) + 0.2 * outwards])
    fields = {"x": points[:, 0].astype(np.float32), "mark": np.full(9, 7)}
    cut = Mesh(points, cells, point_data=fields, blocks=[Block("wedge", np.arange(6)[None], None, {})])
    cut = cut.to_simplices()
    assert len(outer_sides({"tetra": cut.cells})[3]) == 14 and signed_sizes(cut).min() > 0
    assert len(cut.points) == 9 + (len(set(bits)) == 1)
    assert cut.point_data["x"] == pytest.approx(cut.points[:, 0]) and set(cut.point_data["mark"]) == {7}
    assert cut.point_data["x"].dtype == np.float32


def paired(mesh, axes):
    number = {tuple(point): k for k, point in enumerate(mesh.points.round(9).tolist())}
    shifted = ((k, tuple(np.add(point, np.eye(3)[axis]))) for point, k in number.items() for axis in axes)
    return np.array([(number[image], k) for k, image in shifted if image in number])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape, axes", [((3, 3, 3), (0, 1, 2)), ((1, 2, 3), (0, 1, 2)), ((4, 4, 2), (0,))])
def test_periodic_images_are_cut_alike(shape, axes, seed):
    mesh = boxes(shape, mixed=len(axes) == 1, seed=seed)
    mesh.periodic = paired(mesh, axes)
    cut = mesh.to_simplices()
    assert_conforms(cut)
    assert np.array_equal(cut.periodic, mesh.periodic)
    corners = cut.points[cut.facets].round(9)
    for axis in axes:
        sides = (np.delete(corners[(corners[..., axis] == x).all(axis=1)], axis, axis=2) for x in (0, 1))
        first, second = (sorted(map(sorted, side.tolist())) for side in sides)
        assert first == second


@pytest.mark.parametrize("angle", [0.5, np.pi])
def test_rotated_images_are_cut_alike(angle):
    mesh = boxes((8, 3, 3), mixed=True, seed=3)
    x, y, z = mesh.points.T
    mesh.periodic = paired(mesh, [0])
    mesh.points = np.c_[(1 + y) * np.sin(angle * x), (1 + y) * np.cos(angle * x), z]
    cut, images = mesh.to_simplices(), np.full(len(x), -1)
    images[mesh.periodic[:, 1]] = mesh.periodic[:, 0]
    inlet, outlet = images[cut.facets[cut.facet_tags == 11]], cut.facets[cut.facet_tags == 12]
    assert sorted(np.sort(inlet).tolist()) == sorted(np.sort(outlet).tolist())
    assert_conforms(cut)


def test_a_tangled_cell_is_named():
    points = CUBE * 1.0
    points[[2, 6], 2] = 0.8, 0.2
    with pytest.warns(UserWarning, match="hexahedron 0 at .* is flat or tangled"):
        cut = lone("hexahedron", points, [range(8)]).to_simplices()
    assert len(outer_sides({"tetra": cut.cells})[3]) == 12 and signed_sizes(cut).min() < 0


def test_what_cannot_be_cut_is_refused():
    with pytest.raises(PlanishError, match="uses vertex 8"):
        lone("hexahedron", CUBE, [range(1, 9)]).to_simplices()
