"""The qualities that PRAgMaTIc's own tests demand of its adaptation, on meshes like its own."""

import numpy as np
from invariants import check
from scores import lipnikov, shock_metric, shock_tensors
from shapes import box, with_sides

import planish


def adapted(mesh, metric, device):
    check(mesh, result := planish.adapt(mesh, metric, device=device))
    return result


def test_a_shock_in_2d(device):
    mesh = with_sides(box(158, 2, 0.2))
    result = adapted(mesh, shock_metric(mesh, 0.001, 2), device)
    alone = lipnikov(result, result.summary.metric)
    assert alone.mean() > 0.85 and (alone <= 0.55).mean() < 2e-4
    # PRAgMaTIc's loop ends with these sweeps. They see the spikes in size that the mean ratio does not.
    result = planish.smooth(result, result.summary.metric, "linf", 20, device=device)
    reached = lipnikov(result, result.summary.metric)
    assert reached.mean() > 0.85 and reached.min() > 0.55


def test_adapting_again_and_then_many_linf_sweeps(device):
    mesh = box(100, 2, 0.2)
    mesh = adapted(mesh, shock_metric(mesh, 0.002, 1), device)
    mesh = adapted(mesh, shock_metric(mesh, 0.002, 1), device)
    result = planish.smooth(mesh, mesh.summary.metric, "linf", 200, device=device)
    reached = lipnikov(result, result.summary.metric)
    assert reached.mean() > 0.9 and reached.min() > 0.6


def test_a_shock_in_3d(device):
    mesh = with_sides(box(20, 3))
    result = adapted(mesh, shock_tensors(mesh.points, 0.1), device)
    reached = lipnikov(result, result.summary.metric)
    assert reached.mean() > 0.63 and reached.min() > 0.07


def test_coarsening_leaves_exactly_two_triangles(device):
    assert len(adapted(with_sides(box(158, 2, 0.3)), np.eye(2) / 2, device).cells) == 2
