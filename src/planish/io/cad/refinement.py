"""Split and flip until every patch is close to the model and a mild graph over its triangle."""

import numpy as np

from planish.io.cad.atlas import Atlas, dot, norm, unit
from planish.io.cad.bodies import body_lengths
from planish.io.cad.fitting import MOST_SKEW, fit_segments, fit_triangles
from planish.io.cad.outline import Outline
from planish.io.cad.tessellation import NONE, Tessellation, side_keys

ACCURACY = 3e-7  # of a body's length
MEASURED = 0.5  # the share of that for the error at the probes, as it may be greater between them
WIDEST_RANGE = 1000  # no body is held to the length of one that is more times smaller
AMPLE_PATCHES = 40_000  # with more, each body is held only to its own length
MOST_PATCHES = 400_000
# No side is split below this share of its body's length, which ends the refinement at cusps and tips, or
# below this times the gap between its curve and its face.
SHORTEST, OVER_GAPS = 5e-6, 4
MOST_ROUNDS = 80
FAR_OFF = 30  # times the tolerance: a triangle then has all its long sides split at once


def shortest_sides(mesh: Tessellation, nodes: np.ndarray) -> np.ndarray:
    """For each triangle, the length below which its sides are not split."""
    gaps = norm(mesh.nodes.points[nodes] - mesh.points[mesh.nodes.vertices[nodes]]).max(axis=1)
    return np.maximum(SHORTEST * mesh.lengths[mesh.nodes.charts[nodes[:, 0]]], OVER_GAPS * gaps)


def _bows(mesh: Tessellation, nodes: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """How far the curve on each side swings into its triangle, over the side's length."""
    nets, corners = mesh.segments.nets[segments], mesh.nodes.points[nodes]
    sides = corners[:, [1, 2, 0]] - corners
    inward = unit(np.cross(mesh.nodes.normals[nodes] + mesh.nodes.normals[nodes[:, [1, 2, 0]]], sides))
    swings = dot(nets[:, :, 1:3] - nets[:, :, ::3], inward[:, :, None])
    swing = np.where(swings.max(axis=2) > -swings.min(axis=2) / 2, swings.max(axis=2), swings.min(axis=2))
    return np.where(segments == NONE, 0, swing / (norm(sides) + 1e-300))


def _sides_to_split(mesh: Tessellation, tolerances: np.ndarray) -> np.ndarray:
    triangles = mesh.triangles
    excess = triangles.errors / tolerances[mesh.nodes.charts[triangles.nodes[:, 0]]]
    rows = np.flatnonzero((excess > 1) | ~triangles.mild)
    nodes, segments = triangles.nodes[rows], triangles.segments[rows]
    corners = mesh.nodes.points[nodes]
    sizes = norm(corners[:, [1, 2, 0]] - corners)
    long = sizes > shortest_sides(mesh, nodes)[:, None]
    lengths = mesh.side_lengths(nodes) * long
    chosen = lengths >= lengths.max(axis=1, keepdims=True) * np.where(excess[rows, None] > FAR_OFF, 0.6, 1)
    # A border that skews a triangle is split first, or it might later swing past a node put beside it.
    bows, tangled = _bows(mesh, nodes, segments), mesh.are_tangled(nodes)[:, None]
    areas = norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
    skewing = np.abs(bows) * sizes * sizes.max(axis=1, keepdims=True) > MOST_SKEW / 2 * areas[:, None]
    skewing &= long & ~triangles.mild[rows, None]
    waiting = (skewing & (bows > 0)).any(axis=1, keepdims=True)
    sides = np.zeros(triangles.nodes.shape, bool)
    sides[rows] = long & (
        skewing | np.where(segments == NONE, chosen & ~waiting & ~tangled, chosen | tangled)
    )
    keys = side_keys(triangles.nodes)
    return sides & ~(np.isin(keys, keys[rows][waiting & (segments == NONE)]))


def _segments_to_split(mesh: Tessellation, tolerances: np.ndarray) -> np.ndarray:
    segments = mesh.segments
    spans = np.diff(segments.parameters, axis=1)[:, 0]
    return (segments.errors > tolerances[segments.charts]) & (spans > 1e-9)


def tessellate(outline: Outline) -> Tessellation:
    lengths = body_lengths(outline)
    own = MEASURED * ACCURACY * lengths
    finest = np.maximum(own.min(), own / WIDEST_RANGE)
    mesh = Tessellation(
        outline, Atlas([part.chart for part in outline.curves + outline.faces], finest), lengths
    )
    for _ in range(MOST_ROUNDS):  # the curves come first, so that no node is put where they will run
        fit_segments(mesh, finest)
        if not (segments := _segments_to_split(mesh, finest)).any():
            break
        mesh.flip()
        mesh.split(np.zeros(mesh.triangles.nodes.shape, bool), segments)
    for remaining in reversed(range(MOST_ROUNDS)):
        fit_segments(mesh, finest)
        mesh.flip()
        fit_triangles(mesh, finest)
        if mesh.relax():
            mesh.flip()
            fit_triangles(mesh, finest)
        count = len(mesh.triangles.nodes) + len(mesh.segments.charts)
        tolerances = finest if count < AMPLE_PATCHES else own
        sides, segments = _sides_to_split(mesh, tolerances), _segments_to_split(mesh, tolerances)
        if not remaining or count > MOST_PATCHES or not (sides.any() or segments.any()):
            break
        mesh.split(sides, segments)
    return mesh
