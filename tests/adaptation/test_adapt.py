"""One call reaches the metric, from any start, and says how it ended."""

from dataclasses import replace

import numpy as np
import pytest
from invariants import check, check_identical
from scores import qualities, scores
from shapes import assorted, box, centres, fan, rotation, slanted, tensor, wavy_metric, with_sides
from workloads import grid, linear

import planish


def check_unit(mesh, metric, **options):
    """Adapt, and demand what any metric that the walls allow should get."""
    check(mesh, result := planish.adapt(mesh, metric, **options))
    reached = scores(result, metric if callable(metric) else result.summary.metric)
    assert result.summary.converged
    assert reached["min"] > 0.35 and reached["mean"] > 0.83 and reached["unit"] > 0.93
    return result


@pytest.mark.parametrize(
    "dimension, seed", [(2, seed) for seed in range(12)] + [(3, seed) for seed in range(4)]
)
def test_random_meshes_and_metrics(device, dimension, seed):
    mesh = assorted(dimension, seed)
    size = np.random.default_rng(seed).uniform(*{2: (0.02, 0.1), 3: (0.1, 0.16)}[dimension])
    metric = wavy_metric(dimension, size, 4.0, seed)
    given = metric(mesh.points) if seed % 2 else metric
    result = check_unit(mesh, given, device=device)
    assert len(result.cells) == pytest.approx(result.summary.predicted_cells, rel=0.25)
    check_identical(result, planish.adapt(mesh, given, device=device))


@pytest.mark.parametrize(
    "dimension, seed", [(2, seed) for seed in range(8)] + [(3, seed) for seed in range(4)]
)
def test_wild_metrics_still_end_with_a_valid_mesh(device, dimension, seed):
    mesh, random = assorted(dimension, seed), np.random.default_rng(seed)
    count = len(mesh.points)
    axes = np.linalg.qr(random.normal(size=(count, dimension, dimension)))[0]
    sizes = (0.1 if dimension == 2 else 0.5) * np.exp(random.normal(0, 1.2, (count, dimension)))
    check(mesh, planish.adapt(mesh, tensor(sizes, axes), device=device))


def test_far_too_coarse_and_far_too_fine(device, dimension):
    size = 0.01 if dimension == 2 else 0.07
    fine = check_unit(slanted(with_sides(box(1, dimension))), size, device=device)
    coarse = check_unit(fine, 0.3, device=device)
    assert len(coarse.cells) < len(fine.cells) / 50


def test_a_layer_of_10000_to_1_that_the_input_does_not_see(device, dimension):
    def layer(points):
        sizes = np.full(points.shape, 0.3)
        sizes[:, 1] = np.minimum(0.3, 3e-5 + 0.3 * np.abs(points[:, 1] - 0.37))
        return tensor(sizes)

    result = check_unit(with_sides(box(2, dimension)), layer, device=device)
    assert np.ptp(result.points[result.cells, 1], axis=1).min() < 6e-5


def test_10000_to_1_at_a_slant(device, dimension):
    axes, sizes = rotation(dimension), np.array([1e-4, 1, 1][:dimension])
    mesh = with_sides(box(2, dimension))
    check_unit(replace(mesh, points=7 * mesh.points * sizes @ axes.T), tensor(sizes, axes), device=device)


def test_a_metric_that_the_walls_cannot_follow_still_ends(device):
    mesh = with_sides(box(2, 2))
    check(mesh, planish.adapt(mesh, tensor([1e-3, 10], rotation(2)), device=device))


def test_the_linear_benchmark(device):
    result = check_unit(planish.Mesh(*grid(3, 3)), linear(1), device=device)
    reached = scores(result, linear(1))
    assert reached["min"] >= 0.5 and reached["mean"] >= 0.86 and reached["unit"] >= 0.97


def test_the_linear_cube_adapts_to_its_metric_file(real_meshes, device):
    mesh = planish.read(real_meshes / "cube_linear.meshb")
    assert len(np.unique(mesh.tags)) == len(mesh.cells)  # they number the cells, and are no materials
    result = planish.adapt(mesh, "sol0", device=device)
    check_identical(replace(result, tags=None), check_unit(replace(mesh, tags=None), "sol0", device=device))


def test_a_vertex_with_thousands_of_cells(device, dimension):
    check_unit(fan(4000 if dimension == 2 else 1000, dimension), 0.15, device=device)


def test_units_do_not_matter(device, dimension):
    mesh, size = box(8, dimension, 0.4), 0.01 if dimension == 2 else 0.08
    metric = wavy_metric(dimension, size)(mesh.points)
    scaled = {scale: replace(mesh, points=scale * mesh.points) for scale in (1e-3, 1, 1e3)}
    adapted = [planish.adapt(mesh, metric / scale**2, device=device) for scale, mesh in scaled.items()]
    improved = [planish.improve(mesh, device=device) for mesh in scaled.values()]
    for results in (adapted, improved):
        counts = [len(result.cells) for result in results]
        assert np.ptp(counts) <= 0.02 * min(counts)
        assert np.ptp([qualities(result, result.summary.metric).mean() for result in results]) <= 0.005


def test_the_summary_and_the_progress(device, dimension):
    mesh, metric, calls = assorted(dimension), wavy_metric(dimension, 0.12), []
    result = planish.adapt(mesh, metric, device=device, progress=lambda *call: calls.append(call))
    summary, values = result.summary, qualities(result, metric)
    assert summary.device.startswith(device) and ("resize", summary.iterations, None) in calls
    assert min(summary.splits, summary.collapses, summary.swaps) > 0
    assert len(result.points) == len(mesh.points) + summary.splits - summary.collapses
    worst = summary.worst
    assert worst.quality == pytest.approx(values.min()) == values[worst.cell]
    assert worst.position == pytest.approx(centres(result)[worst.cell])
    kept = summary.old_to_new[summary.old_to_new >= 0]
    assert len(summary.old_to_new) == len(mesh.points) > len(kept) == len(set(kept)) > 0


def test_the_summary_says_what_pins_the_worst_cell(device):
    wedge = planish.Mesh([[0, 0], [1, 0], [1, 0.05]], [[0, 1, 2]])
    assert "at a corner" in planish.adapt(wedge, 0.02, device=device).summary.worst.pinned_by
    frozen = planish.adapt(wedge, 0.02, frozen=np.array([True]), device=device)
    assert frozen.summary.worst.pinned_by == "it is frozen"


def large_job(dimension):
    """Its passes have enough work to wake the helper threads."""
    mesh = box(120 if dimension == 2 else 18, dimension, 0.4)
    return mesh, wavy_metric(dimension, 0.007 if dimension == 2 else 0.07)(mesh.points)


@pytest.mark.parametrize("verb", [planish.adapt, planish.improve])
def test_thread_counts_give_the_same_bits(device, dimension, verb):
    check_identical(*(verb(*large_job(dimension), device=device, threads=threads) for threads in (1, 4)))


@pytest.mark.gpu
@pytest.mark.parametrize("verb", [planish.adapt, planish.improve])
def test_the_gpu_agrees_with_the_cpu(dimension, verb):
    results = [verb(*large_job(dimension), device=device) for device in ("cpu", "cuda")]
    on_cpu, on_gpu = (scores(result, result.summary.metric) for result in results)
    assert on_gpu["cells"] == pytest.approx(on_cpu["cells"], rel=0.02)
    assert on_gpu["mean"] == pytest.approx(on_cpu["mean"], abs=0.005)
    assert on_gpu["min"] == pytest.approx(on_cpu["min"], abs=0.12)


@pytest.mark.gpu
def test_both_devices_refine_a_lattice_alike():
    """Its many ties fall by the vertices' numbers, so the two must renumber at the same moments."""
    on_cpu, on_gpu = (planish.adapt(box(3, 2), 0.0108, device=device) for device in ("cpu", "cuda"))
    assert len(on_gpu.cells) == pytest.approx(len(on_cpu.cells), rel=0.02)
