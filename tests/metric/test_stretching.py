import numpy as np
import pytest
from field_samples import layered, sizes_of
from round_shapes import ball, skin_of, wrapped
from scorer import mean_ratios
from shapes import tensor, without
from workloads import grid, jittered

import planish
from planish.compute import choose_device
from planish.domain.input import load
from planish.metric.packing import unpack
from planish.metric.stretching import deliberate_stretching

both = pytest.mark.parametrize("dimension", [2, 3])


def tensors_for(mesh, device):
    loaded = load(choose_device(device), mesh)
    rows = deliberate_stretching(loaded)
    return None if rows is None else loaded.device.fetch(unpack(loaded.device, rows, loaded.dimension))


@both
def test_grids_jitter_and_tangles_are_not_stretched(dimension, device):
    divisions = {2: 150, 3: 16}[dimension]
    points, cells = grid(divisions, dimension)
    inner = ((points > 0) & (points < 1)).all(axis=1, keepdims=True)
    tangled = points + inner * np.random.default_rng(0).normal(0, 1 / divisions, points.shape)
    for moved in (points, jittered(divisions, dimension)[0], tangled):
        assert tensors_for(planish.Mesh(moved, cells), device) is None


@both
@pytest.mark.parametrize("shift", [-2.0, -0.5, 0.9 / 8, 0.3])
def test_the_ring_of_cells_at_a_moved_wall_is_not_a_layer(dimension, shift, device):
    points, cells = grid(8, dimension)
    points[points[:, 0] == 0, 0] = shift
    assert tensors_for(planish.Mesh(points, cells), device) is None


@both
def test_a_layer_is_stretched_and_the_rest_is_round(dimension, device):
    mesh, layers, _ = layered(dimension, 100, 2, jitter=0.2)
    tensors = tensors_for(mesh, device)
    sizes = sizes_of(tensors[layers == 0])
    assert np.median(sizes[:, 0] / sizes[:, -1]) == pytest.approx(120, rel=0.4)
    far = tensors[layers > 9]
    assert np.mean((far == far[:, :1, :1] * np.eye(dimension)).all(axis=(1, 2))) > 0.95


@both
@pytest.mark.parametrize("verb", ["smooth", "improve"])
@pytest.mark.parametrize(
    ("stretch", "growth", "bend"), [(100, 1.5, 0), (100, 1.2, 1), (1e4, 2, 1), (100, 100, 0)]
)
def test_the_first_cell_keeps_its_height(dimension, verb, stretch, growth, bend, device):
    mesh, layers, feet = layered(dimension, stretch, growth, bend=bend)
    result = getattr(planish, verb)(mesh, device=device)
    points = result.points if verb == "smooth" else result.points[result.summary.old_to_new]
    before, after = (np.linalg.norm(p - p[feet], axis=1)[layers == 1] for p in (mesh.points, points))
    assert np.allclose(after, before, rtol=0.1, atol=0)
    assert any("'isotropic'" in note for note in result.summary.notes)


@both
def test_noise_in_a_layer_is_still_repaired(dimension, device):
    clean, layers, _ = layered(dimension, 100, 1.3)
    noisy = layered(dimension, 100, 1.3, jitter=0.35)[0]
    heights = clean.points[layers.max() >= np.arange(len(layers)), -1]

    def quality(points):
        """With the layers pulled to an even height."""
        even = np.interp(points[:, -1], heights, np.linspace(0, 1, len(heights)))
        return mean_ratios(np.c_[points[:, :-1], even], clean.cells).min()

    smoothed = planish.smooth(noisy, device=device).points
    assert quality(noisy.points) < 0.1 and quality(smoothed) > 0.25
    assert smoothed[layers == 1, -1].mean() == pytest.approx(heights[1], rel=0.1)


def test_isotropic_asks_for_regular_cells():
    mesh, layers, _ = layered(2, 100, 1.5)
    assert planish.smooth(mesh, "isotropic").points[layers == 1, -1].mean() > 2 * mesh.points[1, -1]


def swept(mesh, length):
    """Longer along its first axis."""
    return planish.Mesh(mesh.points * np.r_[length, np.ones(mesh.points.shape[1] - 1)], mesh.cells)


def test_needles_are_meant_where_they_are_deep_but_not_in_a_sheath(device):
    points, cells = grid(8, 3)
    assert tensors_for(swept(planish.Mesh(points, cells), 10), device) is not None
    steps = np.r_[0, np.cumsum(0.02 * np.minimum(4.0 ** np.arange(8), 50))]
    sheath = np.c_[8 * points[:, 0], steps[np.rint(8 * points[:, 1:]).astype(int)]]
    sheath = planish.Mesh(sheath, cells)
    around = (points[cells, 1:] < 0.3).all(axis=(1, 2))
    assert tensors_for(without(sheath, ~around), device) is None


@both
def test_one_layer_of_cells_between_two_walls_is_a_gap(dimension, device):
    mesh, layers, _ = layered(dimension, 100, 100)
    assert tensors_for(mesh, device) is not None
    assert tensors_for(without(mesh, (layers[mesh.cells] > 1).any(axis=1)), device) is None


def test_on_a_tube_a_layer_at_the_end_is_meant_and_strips_are_not(device):
    def tube(around, heights):
        def place(angle, share):
            return np.c_[
                np.cos(angle), np.sin(angle), heights[np.rint(share * (len(heights) - 1)).astype(int)]
            ]

        return wrapped(around, len(heights) - 1, place)

    assert tensors_for(tube(32, np.cumsum(0.002 * 1.3 ** np.arange(18))), device) is not None
    assert tensors_for(tube(64, np.arange(12.0)), device) is None


def test_a_front_on_a_curved_surface_is_meant(device):
    def metric(points):
        across = np.minimum(0.01 + 0.2 * np.abs(points[:, 2] - 0.2), 0.15)
        return tensor(np.c_[0.15 + 0 * across, 0.15 + 0 * across, across])

    assert tensors_for(planish.adapt(skin_of(ball(4, 3)), metric, device=device), device) is not None


@both
@pytest.mark.parametrize("growth", [2, 100])
def test_outside_a_layer_the_worst_cell_never_falls(dimension, growth, device):
    mesh = layered(dimension, 100, growth, bend=1)[0]
    for _ in range(2):
        tensors, result = tensors_for(mesh, device), planish.improve(mesh, device=device)
        plain = (tensors == tensors[:, :1, :1] * np.eye(dimension)).all(axis=(1, 2))
        still_plain = np.isin(np.arange(len(result.points)), result.summary.old_to_new[plain])
        before, after = (
            np.abs(mean_ratios(each.points, each.cells[outside[each.cells].all(axis=1)])).min()
            for each, outside in ((mesh, plain), (result, still_plain))
        )
        assert after >= before - 1e-9
        mesh = result
