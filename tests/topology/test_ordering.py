import invariants
import numpy as np
import pytest
import round_shapes
import shapes

import planish
from planish.domain.input import load
from planish.topology import ordering


@pytest.fixture(autouse=True)
def small_meshes_count(monkeypatch):
    monkeypatch.setattr(ordering, "FEWEST_SCATTERED", 2000)


def test_only_a_shuffled_mesh_is_scattered(backend):
    mesh = shapes.box(40, 2, 0.3)
    loaded = [load(backend, given) for given in (mesh, shapes.renumbered(mesh))]
    assert [ordering.is_scattered(backend, each.points, each.cells) for each in loaded] == [False, True]


@pytest.mark.parametrize("verb", ["smooth", "improve", "adapt"])
def test_a_shuffled_mesh_keeps_its_own_numbers(device, verb):
    mesh = shapes.renumbered(shapes.with_halves(shapes.with_sides(shapes.shaken(shapes.box(40, 2), 0.01))))
    mesh.point_data["x"] = mesh.points[:, 0].copy()
    frozen = mesh.points[:, 1] > 0.9
    out = getattr(planish, verb)(mesh, 0.02 + 0.01 * mesh.points[:, 0], frozen=frozen, device=device)
    invariants.check(mesh, out)
    kept = np.flatnonzero(frozen) if verb == "smooth" else out.summary.old_to_new[frozen]
    assert np.array_equal(out.points[kept], mesh.points[frozen])
    assert out.point_data["x"] == pytest.approx(out.points[:, 0])
    assert out.summary.metric[:, 0, 0] ** -0.5 == pytest.approx(0.02 + 0.01 * out.points[:, 0], rel=1e-3)


def test_a_shuffled_curved_wall_slides_on_its_own_patches(device):
    mesh = shapes.renumbered(round_shapes.ball(20, 2))
    with planish.Smoother(mesh, device=device) as smoother:
        smoother.run()
        assert np.array_equal(smoother.moved, (smoother.points != mesh.points).any(axis=1))
        assert round_shapes.off_sphere(smoother.result()) < 1e-9


@pytest.mark.parametrize(("dimension", "levels"), [(2, 30), (3, 20)])
def test_a_key_interleaves_the_bits_of_the_coordinates(backend, dimension, levels):
    places = np.random.default_rng(0).integers(1 << levels, size=(100, dimension))
    box = np.array([[0.0] * dimension, [2.0**levels] * dimension])
    keys = ordering.curve_keys(backend, backend.borrow(places + 0.5), box, levels)
    bits = (places[:, None, :] >> np.arange(levels)[:, None] & 1).reshape(len(places), -1)
    assert np.array_equal(backend.fetch(keys), bits @ (1 << np.arange(levels * dimension)))
