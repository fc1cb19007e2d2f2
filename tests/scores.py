"""Qualities in NumPy alone, and the fields of PRAgMaTIc's tests, whose thresholds planish must clear."""

import itertools

import numpy as np
from invariants import signed_sizes
from scorer import mean_ratios, score

import planish


def tensors_at(mesh, metric):
    """Tensors at the vertices, from a metric in any form but a name."""
    count, dimension = len(mesh.points), mesh.cells.shape[1] - 1
    values = np.asarray(metric(mesh.points) if callable(metric) else metric)
    if values.ndim < 2:
        values = np.eye(dimension) / values[..., None, None] ** 2
    return np.broadcast_to(values, (count, dimension, dimension))


def qualities(mesh, metric=None):
    return np.abs(mean_ratios(mesh.points, mesh.cells, None if metric is None else tensors_at(mesh, metric)))


def scores(mesh, metric):
    """The `min` and `mean` of the mean ratio, and the share of edges that are `unit`."""
    return score(mesh.points, mesh.cells, tensors_at(mesh, metric))


def lipnikov(mesh, metric=None):
    dimension = mesh.cells.shape[1] - 1
    tensors = tensors_at(mesh, 1.0 if metric is None else metric)[mesh.cells].mean(axis=1)
    corners = mesh.points[mesh.cells, :dimension].swapaxes(0, 1)
    edges = np.array([a - b for a, b in itertools.combinations(corners, 2)])
    length = np.sqrt(np.einsum("eni,nij,enj->en", edges, tensors, edges)).mean(axis=0)
    size = np.abs(signed_sizes(mesh.points, mesh.cells)) * np.sqrt(np.linalg.det(tensors))
    shape = size / {2: 3**0.5 / 4, 3: 72**-0.5}[dimension] / length**dimension
    fit = 1.0 if metric is None else np.minimum(length, 1 / length)
    return shape * (fit * (2 - fit)) ** 3


def _definite(tensors, stretching):
    values, axes = np.linalg.eigh(tensors)
    values = np.abs(values) + 1e-6
    return (axes * np.maximum(values, values.max(axis=1, keepdims=True) / stretching**2)[:, None]) @ axes.mT


def shock_metric(mesh, error, norm):
    x, y = 2 * mesh.points.T - 1
    field = 0.1 * np.sin(50 * x) + np.arctan2(-0.1, 2 * x - np.sin(5 * y))
    hessians = _definite(planish.metric.hessian(mesh, field), 1e4)
    return np.linalg.det(hessians)[:, None, None] ** (-1 / (2 * norm + 2)) * hessians / error


def shock_tensors(points, error):
    x, y = 2 * points[:, 0] - 1, 2 * points[:, 1]
    sine, cosine = np.sin(5 * y), np.cos(5 * y)
    level = 2 * x - sine
    width = level**2 + 0.01
    tensors = np.tile(np.eye(3), (len(points), 1, 1))
    tensors[:, 0, 0] = (-0.8 * level / width**2 - 250 * np.sin(50 * x)) / error
    tensors[:, 0, 1] = tensors[:, 1, 0] = 2 * level * cosine / width**2 / error
    tensors[:, 1, 1] = (-5 * level * cosine**2 / width**2 + 2.5 * sine / width) / error
    return _definite(tensors, 10)


def wall_sizes(points):
    depth = (1 - np.abs(2 * points - 1)).min(axis=1)
    return 0.02 + 0.18 * depth if points.shape[1] == 2 else 0.05 + 0.45 * depth
