import numpy as np
import pytest
from field_samples import layered, sizes_of
from scorer import mean_ratios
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
