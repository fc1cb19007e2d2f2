"""One judge for every tool, in NumPy alone, as the Unstructured Grid Adaptation Working Group scores."""

import itertools

import numpy as np
from workloads import determinants

BATCH = 1_000_000  # cells, to bound the memory


def mean_ratios(points, cells, tensors=None):
    """Each cell is measured in the metric of its vertex with the largest determinant."""
    dimension = cells.shape[1] - 1
    densities = None if tensors is None else np.sqrt(np.linalg.det(tensors))
    parts = []
    for batch in np.split(cells, range(BATCH, len(cells), BATCH)):
        sizes, squares = determinants(points, batch), 0
        if tensors is not None:
            densest = batch[np.arange(len(batch)), densities[batch].argmax(axis=1)]
            metric = tensors[densest]
            spokes = points[batch[:, 1:]] - points[batch[:, :1]]
            on_surface = dimension < points.shape[1]
            sizes = (
                np.sqrt(np.linalg.det(spokes @ metric @ spokes.mT))
                if on_surface
                else sizes * densities[densest]
            )
        for a, b in itertools.combinations(batch.T, 2):
            edges = points[a] - points[b]
            measured = edges if tensors is None else np.einsum("nij,nj->ni", metric, edges)
            squares = squares + np.einsum("ni,ni->n", edges, measured)
        parts.append(
            (2 * 3**0.5 * sizes if dimension == 2 else 12 * np.sign(sizes) * np.cbrt(sizes / 2) ** 2)
            / squares
        )
    return np.concatenate(parts)


def edge_lengths(points, cells, tensors):
    pairs = itertools.combinations(cells.T.astype(np.int64), 2)
    keys = np.sort(np.concatenate([np.minimum(a, b) * len(points) + np.maximum(a, b) for a, b in pairs]))
    ends = np.divmod(keys[np.r_[True, keys[1:] != keys[:-1]]], len(points))
    edges = points[ends[0]] - points[ends[1]]
    a, b = (
        np.sqrt(np.einsum("ni,ni->n", edges, np.einsum("nij,nj->ni", tensors[end], edges))) for end in ends
    )
    alike = np.abs(a - b) < 1e-9 * a
    return np.where(alike, a, (a - b) / np.log(np.where(alike, 2, a / b)))


def score(points, cells, metric=None):
    """`metric` is None, tensors at the vertices, or a function that is evaluated afresh."""
    tensors = metric(points) if callable(metric) else metric
    ratios = mean_ratios(points, cells, tensors)
    scores = {"cells": len(cells), "min": float(ratios.min()), "mean": float(ratios.mean())}
    if tensors is not None:
        lengths = edge_lengths(points, cells, tensors)
        scores["unit"] = float(np.mean((lengths >= 0.5**0.5) & (lengths <= 2**0.5)))
    return scores
