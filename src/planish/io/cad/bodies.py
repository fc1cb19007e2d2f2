"""The lengths that tolerances are shares of.

A body is a connected set of curved faces and curves. Planes and straight edges join nothing, so a wing on a
plane of symmetry is one body, and its far field another.
"""

import numpy as np

from planish.io.cad.outline import Outline

SAMPLES = 64  # of a face's nodes, for its box


def _root(parents: list[int], item: int) -> int:
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item


def body_lengths(outline: Outline) -> np.ndarray:
    """For each curve and then each face, the longest side of its body's box, or of the model's."""
    curves, faces = outline.curves, outline.faces
    samples = [curve.chart.on_grid(curve.parameters, np.zeros(1))[:, 0] for curve in curves]
    curved = [not curve.straight for curve in curves] + [face.plane is None for face in faces]
    ends = [list(curve.ends) for curve in curves]
    for face in faces:
        nodes = face.parameters[: None if face.plane is None else 0 : len(face.parameters) // SAMPLES + 1]
        inner = [face.chart.on_grid(node[:1], node[1:])[0] for node in nodes]
        samples.append(np.concatenate(inner + [samples[curve] for curve, _ in face.borders]))
        ends.append([end for curve, _ in face.borders for end in ends[curve]] + [v for v, _ in face.poles])
        for curve, _ in face.borders:
            curved[curve] |= face.plane is None
    count = len(samples)
    parents = list(range(count + len(outline.vertices)))
    for item in np.flatnonzero(curved).tolist():
        for vertex in ends[item]:
            parents[_root(parents, count + vertex)] = _root(parents, item)
    bodies = np.array([_root(parents, item) for item in range(count)])
    low, high = np.full((len(parents), 3), np.inf), np.full((len(parents), 3), -np.inf)
    np.minimum.at(low, bodies, [points.min(axis=0) for points in samples])
    np.maximum.at(high, bodies, [points.max(axis=0) for points in samples])
    return np.where(curved, (high - low)[bodies].max(axis=1), (high.max(axis=0) - low.min(axis=0)).max())
