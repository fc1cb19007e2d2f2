"""Cubic curves and triangles through points of the model, and how far they stray between those points."""

import math

import numpy as np

from planish.io.cad.atlas import Atlas, Feet, dot, norm, unit
from planish.io.cad.tessellation import NONE, Tessellation, side_keys

MOST_TILT = math.cos(math.radians(20))  # between a triangle and the surface over it
MOST_SKEW = 0.08  # of a control point's foot from its place, in barycentric weights; 1/6 can fold a patch
SLIDE = 0.1  # this times sqrt(tolerance * size) along a tangent plane leaves the surface by next to nothing
STIFFNESS = 1e-4  # keeps the centre from sliding where the surface turns too little for that to gain

# The powers of the three weights for each point of a net; see `geometry.control_points`.
POWERS = np.array(
    [(3, 0, 0, 2, 1, 0, 0, 1, 2, 1), (0, 3, 0, 1, 2, 2, 1, 0, 0, 1), (0, 0, 3, 0, 0, 1, 2, 2, 1, 1)]
).T
_ALONG = np.array([0.11, 0.5, 0.89])  # where the error of a cubic through the thirds is greatest
_ALONG_CURVES = np.array([0.05, 0.12, 0.22, 0.42, 0.5, 0.58, 0.78, 0.88, 0.95])
_WITHIN = np.array([np.roll(w, k) for w in ((0.7, 0.15, 0.15), (0.14, 0.43, 0.43)) for k in range(3)])
_THIRDS = np.array([1, 2]) / 3


def _linear(t: np.ndarray) -> np.ndarray:
    return np.stack([1 - t, t], axis=-1)


def _cubic(t: np.ndarray) -> np.ndarray:
    return np.column_stack([math.comb(3, k) * t**k * (1 - t) ** (3 - k) for k in range(4)])


_THROUGH_THIRDS = np.linalg.inv(_cubic(np.arange(4) / 3))[1:3]
_BASIS_WITHIN = (_WITHIN[:, None] ** POWERS).prod(axis=2) * np.array([1] * 3 + [3] * 6 + [6])


def _feet(
    atlas: Atlas, charts: np.ndarray, start: np.ndarray, targets: np.ndarray, close: np.ndarray
) -> Feet:
    """For several targets of each item."""
    each = targets.shape[1]
    return atlas.project(
        charts.repeat(each), start.reshape(-1, 2), targets.reshape(-1, 3), close.repeat(each)
    )


def _strays(feet: Feet, targets: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    gaps = norm(feet.points.reshape(targets.shape) - targets)
    return (gaps + feet.slides.reshape(gaps.shape) ** 2 / sizes[:, None]).max(axis=1)


def _on_chords(ends: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Two points of each chord. A cubic whose thirds are at their feet meets a circle to sixth order."""
    offsets = (1 - np.minimum(turns, 1) ** 2 / 12) / 6
    return _linear(0.5 + offsets[:, None] * np.array([-1, 1])) @ ends


def _curves(ends: np.ndarray, feet: Feet) -> np.ndarray:
    points = np.concatenate([ends[:, :1], feet.points.reshape(-1, 2, 3), ends[:, 1:]], axis=1)
    inner = ends[:, :1] + _THROUGH_THIRDS @ (points - ends[:, :1])
    return np.concatenate([ends[:, :1], inner, ends[:, 1:]], axis=1)


def fit_segments(mesh: Tessellation, tolerances: np.ndarray) -> None:
    """Those that are new."""
    segments, atlas = mesh.segments, mesh.atlas
    rows = np.flatnonzero(np.isnan(segments.errors))
    charts, spans = segments.charts[rows], np.full((len(rows), 2, 2), 0.5)
    spans[:, :, 0] = segments.parameters[rows]
    ends, tangents = atlas.evaluate(charts.repeat(2), spans.reshape(-1, 2))
    ends, tangents = ends.reshape(-1, 2, 3), unit(tangents[:, 0]).reshape(-1, 2, 3)
    sizes = norm(ends[:, 1] - ends[:, 0]) + tolerances[charts]
    close = SLIDE * np.sqrt(tolerances[charts] * sizes)
    targets = _on_chords(ends, norm(tangents[:, 1] - tangents[:, 0]))
    nets = _curves(ends, _feet(atlas, charts, _linear(_THIRDS) @ spans, targets, close))
    probes = _cubic(_ALONG_CURVES) @ nets
    feet = _feet(atlas, charts, _linear(_ALONG_CURVES) @ spans, probes, close)
    segments.nets[rows], segments.errors[rows] = nets, _strays(feet, probes, sizes)


def _fit_edges(
    mesh: Tessellation, pairs: np.ndarray, segments: np.ndarray, tolerances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The curve on the face between each pair of nodes, and its error. On a border it follows the segment."""
    charts, ends, normals = (
        mesh.nodes.charts[pairs[:, 0]],
        mesh.nodes.points[pairs],
        mesh.nodes.normals[pairs],
    )
    chords = ends[:, 1] - ends[:, 0]
    sizes = norm(chords) + tolerances[charts]
    close, change = SLIDE * np.sqrt(tolerances[charts] * sizes), normals[:, 1] - normals[:, 0]
    at_pole = ~mesh.nodes.bound[pairs].all(axis=(1, 2))
    targets = _on_chords(ends, np.where(at_pole, 2 * np.abs(dot(change, chords)) / sizes, norm(change)))
    on = np.flatnonzero(segments != NONE)
    nets = mesh.segments.nets[segments[on]]
    backward = mesh.segments.vertices[segments[on], 0] != mesh.nodes.vertices[pairs[on, 0]]
    nets[backward] = nets[backward, ::-1]
    targets[on] = _cubic(_THIRDS) @ nets + _linear(_THIRDS) @ (ends[on] - nets[:, ::3])
    curves = _curves(ends, _feet(mesh.atlas, charts, mesh.blend(pairs, _linear(_THIRDS)), targets, close))
    probes = _cubic(_ALONG) @ curves
    feet = _feet(mesh.atlas, charts, mesh.blend(pairs, _linear(_ALONG)), probes, close)
    return curves, _strays(feet, probes, sizes)


def _fit_centres(
    mesh: Tessellation, nodes: np.ndarray, nets: np.ndarray, tolerances: np.ndarray
) -> np.ndarray:
    """Set the last point of each net by least squares, and return the errors within the patches."""
    charts, bubble = mesh.nodes.charts[nodes[:, 0]], _BASIS_WITHIN[:, 9]
    nets[:, 9] = nets[:, 3:9].sum(axis=1) / 4 - nets[:, :3].sum(axis=1) / 6
    sizes = norm(nets[:, :3] - nets[:, [1, 2, 0]]).min(axis=1) + tolerances[charts]
    probes, close = _BASIS_WITHIN @ nets, SLIDE * np.sqrt(tolerances[charts] * sizes)
    feet = _feet(mesh.atlas, charts, mesh.blend(nodes, _WITHIN), probes, close)
    normals = feet.normals.reshape(probes.shape)
    gaps, rates = dot(feet.points.reshape(probes.shape) - probes, normals), normals * bubble[:, None]
    mean = unit(normals.sum(axis=1))
    matrices = rates.transpose(0, 2, 1) @ rates
    matrices += STIFFNESS * (bubble @ bubble) * ((1 + 1e-9) * np.eye(3) - mean[:, :, None] * mean[:, None])
    shifts = np.linalg.solve(matrices, rates.transpose(0, 2, 1) @ gaps[:, :, None])[:, :, 0]
    nets[:, 9] += shifts
    slides = feet.slides.reshape(gaps.shape) + bubble * norm(np.cross(shifts, mean))[:, None]
    return (np.abs(gaps - dot(rates, shifts[:, None])) + slides**2 / sizes[:, None]).max(axis=1)


def _are_upright(mesh: Tessellation, nodes: np.ndarray) -> np.ndarray:
    corners, normals = mesh.nodes.points[nodes], mesh.nodes.normals[nodes]
    flat = unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
    return (dot(normals, flat[:, None]) >= MOST_TILT * dot(normals, normals)).all(axis=1)


def _skews(nets: np.ndarray) -> np.ndarray:
    u, v = nets[:, 1] - nets[:, 0], nets[:, 2] - nets[:, 0]
    normals = np.cross(u, v)
    duals = np.stack([np.cross(u - v, normals), np.cross(v, normals), np.cross(normals, u)], axis=2)
    shifts = (nets - POWERS / 3 @ nets[:, :3]) @ duals
    return np.abs(shifts).max(axis=(1, 2)) / np.maximum(dot(normals, normals), 1e-300)


def fit_triangles(mesh: Tessellation, tolerances: np.ndarray) -> None:
    """Those that are new. One that is tilted is not worth it, and gets an error of 0."""
    triangles = mesh.triangles
    rows = np.flatnonzero(np.isnan(triangles.errors))
    triangles.errors[rows], triangles.mild[rows] = 0.0, False
    rows = rows[_are_upright(mesh, triangles.nodes[rows])]
    nodes = triangles.nodes[rows]
    keys, firsts, edges = np.unique(side_keys(nodes).ravel(), return_index=True, return_inverse=True)
    pairs, edges = np.column_stack(np.divmod(keys, 1 << 32)), edges.reshape(-1, 3)
    curves, errors = _fit_edges(mesh, pairs, triangles.segments[rows].ravel()[firsts], tolerances)
    inner, backward = curves[edges, 1:3], pairs[edges, 0] != nodes
    inner[backward] = inner[backward, ::-1]
    nets = np.empty((len(rows), 10, 3))
    nets[:, :3], nets[:, 3:9] = mesh.nodes.points[nodes], inner.reshape(-1, 6, 3)
    triangles.errors[rows] = np.maximum(
        errors[edges].max(axis=1), _fit_centres(mesh, nodes, nets, tolerances)
    )
    triangles.nets[rows], triangles.mild[rows] = nets, _skews(nets) <= MOST_SKEW
