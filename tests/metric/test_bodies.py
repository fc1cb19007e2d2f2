import numpy as np
import pytest
from field_samples import box, cracked, sizes_of
from layer_samples import extruded_ring

import planish
from planish.metric import from_field


def bowl(mesh):
    return (mesh.points**2).sum(axis=1)


@pytest.mark.parametrize("dimension", [2, 3])
def test_cells_are_finer_across_a_knife_edge(dimension, device):
    mesh = cracked(dimension)
    sizes = sizes_of(from_field(mesh, bowl(mesh), cells=20000, gradation=None, device=device))
    tip = (mesh.points[:, :2] == 0.5).all(axis=1)
    assert np.allclose(sizes[~tip], sizes[0, 0], rtol=1e-3)
    assert np.allclose(sizes[tip, -2:], sizes[0, 0] / 3, rtol=1e-3)
    assert dimension == 2 or (sizes[tip, 0] >= sizes[0, 0]).all()


@pytest.mark.parametrize("dimension", [2, 3])
def test_an_interface_is_no_knife_edge_and_a_flat_field_has_none(dimension):
    mesh, split = cracked(dimension), box(dimension)
    split.tags = 1 + np.arange(len(split.cells)) % 2
    for sizes in sizes_of(from_field(mesh, mesh.points[:, 0])), sizes_of(from_field(split, bowl(split))):
        assert np.allclose(sizes, sizes[0, 0], rtol=1e-3)


@pytest.mark.parametrize(("far", "finer"), [(20.0, 3), (2.0, 1)])
def test_the_wall_of_a_body_in_a_far_field_is_finer(far, finer, device):
    mesh = extruded_ring(0.05, 1.15, far, around=48)
    sizes = sizes_of(from_field(mesh, bowl(mesh), cells=20000, gradation=None, device=device))
    assert np.allclose(sizes[:48], sizes[-1, 0] / finer, rtol=1e-3)


def test_a_shock_asks_for_no_thinner_cells_once_it_is_resolved(device):
    """The curvature of this jump is that of the cells that it is sampled on."""
    mesh, least = extruded_ring(0.05, 1.15, 20.0, around=48), []
    for _ in range(5):
        x, y = mesh.points.T
        values = (x > 0.1) * np.exp(-((y - 1) ** 2)) + 1 / bowl(mesh)
        tensors = from_field(mesh, values, cells=3000, device=device)
        least.append(sizes_of(tensors)[(abs(x - 0.1) < 0.2) & (abs(y - 1.2) < 0.4)].min())
        mesh = planish.adapt(mesh, tensors, device=device)
    assert least[-1] > 0.8 * least[-2] > 0.002


def test_a_thin_layer_on_a_body_is_no_shock(device):
    mesh = extruded_ring(2e-4, 1.2, 20.0, around=192)
    depths = np.sqrt(bowl(mesh)) - 0.5
    tensors = from_field(mesh, np.exp(-depths / 2e-3), keep_layers=False, gradation=None, device=device)
    (near, *_), (far, *_) = (sizes_of(tensors)[depths > depth, -1] for depth in (1e-3, 5e-3))
    assert far / near > 1.5


@pytest.mark.parametrize(("far", "goal", "norm"), [(20.0, {}, 4), (2.0, {}, 2), (20.0, {"error": 1e-3}, 2)])
def test_the_norm_is_4_for_a_count_round_a_body(far, goal, norm):
    mesh = extruded_ring(0.05, 1.15, far, around=48)
    values = 1 / bowl(mesh)
    assert np.array_equal(from_field(mesh, values, **goal), from_field(mesh, values, norm=norm, **goal))


@pytest.mark.parametrize(
    "options", [{"tolerance": 4e-5}, {"max_deviation": {1: 4e-5}}, {"tolerance": 4e-5, "boundary": "fixed"}]
)
def test_the_count_includes_the_cells_that_curved_boundaries_add(options, device):
    mesh = extruded_ring(0.05, 1.15, 1.0)
    tensors = from_field(mesh, mesh.points[:, 0], cells=5000, device=device, **options)
    assert len(planish.adapt(mesh, tensors, device=device, **options).cells) == pytest.approx(5000, rel=0.15)


def test_so_it_does_on_a_wing_where_they_are_half_of_it(real_meshes, device):
    mesh = planish.read(real_meshes / "onera_m6.meshb")
    tensors = from_field(mesh, 1 / (1 + bowl(mesh)), cells=18000, device=device)
    assert len(planish.adapt(mesh, tensors, device=device).cells) == pytest.approx(18000, rel=0.08)


def test_the_field_keeps_a_share_of_a_count_that_curved_boundaries_exceed():
    mesh = extruded_ring(0.05, 1.15, 1.0)
    tensors = from_field(mesh, bowl(mesh), cells=1000, tolerance=1e-6)
    assert 200 < planish.metric.predicted_cells(mesh, tensors) < 1000
