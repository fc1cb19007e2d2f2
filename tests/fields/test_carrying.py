import numpy as np
import pytest
from field_samples import annulus, box, cell_sizes, centres, cracked, halves

import planish

both = pytest.mark.parametrize("dimension", [2, 3])


def slanted(points):
    """Sizes from 0.08 to 0.4, so that a mesh is refined in one corner and coarsened in another."""
    return 0.08 + 0.32 * points.mean(axis=1)


VERBS = {
    "smooth": lambda mesh, **options: planish.smooth(mesh, slanted, **options),
    "improve": lambda mesh, **options: planish.improve(mesh, **options),
    "adapt": lambda mesh, **options: planish.adapt(mesh, slanted, **options),
}
verbs = pytest.mark.parametrize("verb", VERBS.values(), ids=VERBS)


def linear(points):
    return points[:, :, None] * [1, -2] + points[:, :1, None] + 3


@both
@verbs
def test_linear_fields_are_exact_integrals_are_kept_and_labels_are_not_averaged(dimension, verb, device):
    mesh, rng = box(dimension), np.random.default_rng(0)
    mesh.point_data = {"linear": linear(mesh.points), "label": rng.choice([0, 10, 20], len(mesh.points))}
    mesh.cell_data = {"mass": rng.random((len(mesh.cells), 2)), "label": rng.choice([0, 10], len(mesh.cells))}
    result = verb(mesh, device=device)
    assert np.abs(result.point_data["linear"] - linear(result.points)).max() < 1e-12
    mass = result.cell_data["mass"]
    assert cell_sizes(result) @ mass == pytest.approx(cell_sizes(mesh) @ mesh.cell_data["mass"], rel=1e-12)
    assert mesh.cell_data["mass"].min() <= mass.min() and mass.max() <= mesh.cell_data["mass"].max()
    assert set(result.point_data["label"]) == {0, 10, 20} and set(result.cell_data["label"]) == {0, 10}


@both
@verbs
def test_nothing_crosses_an_interface(dimension, verb, device):
    mesh = halves(dimension)
    noise = np.random.default_rng(0).random(len(mesh.cells))
    mesh.cell_data = {"stiffness": 0.1 * mesh.tags, "heat": np.where(mesh.tags == 1, noise, np.nan)}
    mesh.cell_data["number"] = np.arange(len(mesh.cells))
    result = verb(mesh, device=device)
    assert np.array_equal(result.cell_data["stiffness"], 0.1 * result.tags)
    assert np.array_equal(mesh.tags[result.cell_data["number"]], result.tags)
    before, after = (np.nansum(cell_sizes(m) * m.cell_data["heat"]) for m in (mesh, result))
    assert after == pytest.approx(before, rel=1e-12)


@both
@verbs
def test_nothing_crosses_a_crack(dimension, verb, device):
    result = verb(cracked(dimension), device=device)
    opening = result.point_data["opening"][result.cells]
    side = np.sign(centres(result)[:, 1:2] - 0.5)
    assert (
        np.abs(opening - side * np.maximum(0.5 - result.points[result.cells, 0], 0))[
            (result.points[result.cells, 0] < 0.375) & (np.abs(result.points[result.cells, 1] - 0.5) < 1e-9)
        ].max()
        < 1e-12
    )


@both
@verbs
def test_no_slip_stays_zero_on_a_slanted_wall_far_from_the_origin(dimension, verb, device):
    flat = box(dimension)
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(dimension, dimension)))[0]
    mesh = planish.Mesh(flat.points @ turn + 1e4, flat.cells, point_data={"speed": flat.points[:, 0]})
    if verb is VERBS["improve"]:
        result = verb(mesh, device=device)
    else:
        call = planish.smooth if verb is VERBS["smooth"] else planish.adapt
        result = call(mesh, lambda points: slanted((points - 1e4) @ turn.T), device=device)
    on_wall = np.abs((result.points - 1e4) @ turn[0]) < 1e-9
    assert on_wall.sum() > 3 and not result.point_data["speed"][on_wall].any()


@both
def test_marks_on_walls_and_corners_do_not_spread(dimension, device):
    def marks(points):
        return (np.abs(points - 0.5) > 0.5 - 1e-12).sum(axis=1)

    mesh = box(dimension, 4)
    mesh.point_data["walls"] = marks(mesh.points)
    result = planish.adapt(mesh, 0.08, device=device)
    # In the cells along two edges of the square, or six of the cube, every corner is on a wall.
    along_diagonal = np.ptp(result.points, axis=1) < 0.5
    assert np.array_equal(result.point_data["walls"][along_diagonal], marks(result.points)[along_diagonal])


def test_no_slip_stays_zero_on_a_curved_wall(device):
    result = planish.adapt(annulus(40), 0.05, device=device)
    on_wall = np.linalg.norm(result.points, axis=1) < 1.001
    assert on_wall.sum() > 80 and not result.point_data["speed"][on_wall].any()


@verbs
def test_types_shapes_constants_and_unmoved_vertices_are_kept(verb, device):
    mesh = box(2)
    kinds = "f2", "f4", ">f8", "c8", "c16", "u1", "i2", "?", "U3", "O"
    for data, count in ((mesh.point_data, len(mesh.points)), (mesh.cell_data, len(mesh.cells))):
        data |= {
            kind: np.full((count, 2, 3), 1 + 0.1j if "c" in kind else 1.1).astype(kind) for kind in kinds
        }
        data["nothing"] = np.empty((count, 0))
    mesh.point_data["noise"] = np.random.default_rng(0).normal(size=len(mesh.points))
    result = verb(mesh, device=device)
    for old, new in ((mesh.point_data, result.point_data), (mesh.cell_data, result.cell_data)):
        assert list(new) == list(old) and new["nothing"].shape == (len(new["O"]), 0)
        for kind in kinds:
            assert new[kind].dtype == old[kind].dtype and new[kind].shape[1:] == (2, 3)
            assert (new[kind] == old[kind][0]).all()
    new, old = np.nonzero((result.points[:, None] == mesh.points).all(axis=2))
    assert len(new) >= 4 and np.array_equal(result.point_data["noise"][new], mesh.point_data["noise"][old])


def test_big_endian_floats_are_interpolated(device):
    mesh = box(2)
    mesh.point_data["x"] = mesh.points.astype(">f4")
    result = planish.adapt(mesh, slanted, device=device)
    assert np.abs(result.point_data["x"] - result.points).max() < 1e-6


@both
def test_nan_stays_where_it_is(dimension, device):
    mesh = halves(dimension)
    mesh.tags = None
    mesh.point_data["u"] = np.where(mesh.points[:, 0] > 0.5, np.nan, 1)
    mesh.cell_data["u"] = np.where(centres(mesh)[:, 0] > 0.5, np.nan, 1)
    result = planish.adapt(mesh, 0.09, device=device)
    x = result.points[:, 0]
    assert np.array_equal(np.isnan(result.point_data["u"]), x > 0.5 + 1e-12)
    assert np.array_equal(np.isnan(result.cell_data["u"]), x[result.cells].max(axis=1) > 0.5 + 1e-12)


@both
def test_heavy_coarsening_keeps_the_integral(dimension, device):
    mesh = box(dimension, {2: 60, 3: 12}[dimension])
    mesh.cell_data["x"] = centres(mesh)[:, 0]
    result = planish.adapt(mesh, 0.8, device=device)
    assert len(mesh.cells) > 200 * len(result.cells)
    assert cell_sizes(result) @ result.cell_data["x"] == pytest.approx(0.5, rel=1e-12)
    assert np.abs(result.cell_data["x"] - centres(result)[:, 0]).max() < 0.02
    assert result.summary.notes == []


def test_any_number_of_threads_gives_the_same_bits():
    mesh = box(3, 10)
    mesh.point_data["u"], mesh.cell_data["u"] = np.sin(9 * mesh.points), np.sin(9 * centres(mesh))
    one, three = (planish.adapt(mesh, 0.08, device="cpu", threads=threads) for threads in (1, 3))
    assert np.array_equal(one.point_data["u"], three.point_data["u"])
    assert np.array_equal(one.cell_data["u"], three.cell_data["u"])


@pytest.mark.gpu
def test_fields_on_the_device_stay_there():
    from planish import memory

    host = box(3)
    fields = {"u": host.points.astype(np.float32), "label": np.arange(len(host.points))}
    mesh = planish.Mesh(
        memory.upload(host.points),
        memory.upload(host.cells),
        point_data={name: memory.upload(field) for name, field in fields.items()},
        cell_data={"u": memory.upload(np.full((len(host.cells), 2), 1 + 2j))},
    )
    tensors = planish.metric.from_field(mesh, "u", cells=3000)
    result = planish.adapt(mesh, tensors)
    assert tensors.kind == result.point_data["label"].kind == "device"
    assert np.allclose(result.point_data["u"].download(), result.points.download(), atol=1e-6)
    assert result.point_data["u"].dtype == np.float32 and (result.cell_data["u"].download() == 1 + 2j).all()
