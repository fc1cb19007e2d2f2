"""Split and flip until every patch is close to the model and a mild graph over its triangle."""

import numpy as np

from planish.io.cad.atlas import Atlas, norm
from planish.io.cad.bodies import body_lengths
from planish.io.cad.fitting import fit_segments, fit_triangles
from planish.io.cad.outline import Outline
from planish.io.cad.tessellation import NONE, Tessellation

ACCURACY = 3e-7  # of a body's length
MEASURED = 0.5  # the share of that for the error at the probes, as it may be greater between them
WIDEST_RANGE = 1000  # no body is held to the length of one that is more times smaller
AMPLE_PATCHES = 40_000  # with more, each body is held only to its own length
MOST_PATCHES = 400_000
SHORTEST = 3e-5  # of a body's length: no shorter edge is split, which ends the refinement at cusps and creases
MOST_ROUNDS = 80
FAR_OFF = 30  # times the tolerance: a triangle then has all its long sides split at once
BOWED = 1e-3  # of its length: a segment that strays so far from its chord may be what skews a patch


def _sides_to_split(mesh: Tessellation, tolerances: np.ndarray) -> np.ndarray:
    triangles = mesh.triangles
    excess = triangles.errors / tolerances[mesh.nodes.charts[triangles.nodes[:, 0]]]
    rows = np.flatnonzero((excess > 1) | ~triangles.mild)
    nodes, segments = triangles.nodes[rows], triangles.segments[rows]
    corners = mesh.nodes.points[nodes]
    long = norm(corners[:, [1, 2, 0]] - corners) > SHORTEST * mesh.lengths[mesh.nodes.charts[nodes]]
    lengths = mesh.side_lengths(nodes) * long
    chosen = lengths >= lengths.max(axis=1, keepdims=True) * np.where(excess[rows, None] > FAR_OFF, 0.6, 1)
    nets = mesh.segments.nets
    chords = nets[:, 3] - nets[:, 0]
    bowed = norm(np.cross(nets[:, 1:3] - nets[:, :1], chords[:, None])).max(axis=1) > BOWED * norm(chords) ** 2
    chosen |= (segments != NONE) & bowed[segments] & ~triangles.mild[rows, None] & (lengths > 0.1 * lengths.max(axis=1, keepdims=True))
    sides = np.zeros(triangles.nodes.shape, bool)
    sides[rows] = chosen & long
    return sides


def _segments_to_split(mesh: Tessellation, tolerances: np.ndarray) -> np.ndarray:
    segments = mesh.segments
    spans = np.diff(segments.parameters, axis=1)[:, 0]
    return (segments.errors > tolerances[segments.charts]) & (spans > 1e-9)


def tessellate(outline: Outline) -> Tessellation:
    lengths = body_lengths(outline)
    own = MEASURED * ACCURACY * lengths
    finest = np.maximum(own.min(), own / WIDEST_RANGE)
    mesh = Tessellation(outline, Atlas([part.chart for part in outline.curves + outline.faces], finest), lengths)
    for remaining in reversed(range(MOST_ROUNDS)):
        mesh.flip()
        fit_segments(mesh, finest)
        fit_triangles(mesh, finest)
        count = len(mesh.triangles.nodes) + len(mesh.segments.charts)
        tolerances = finest if count < AMPLE_PATCHES else own
        sides, segments = _sides_to_split(mesh, tolerances), _segments_to_split(mesh, tolerances)
        if not remaining or count > MOST_PATCHES or not (sides.any() or segments.any()):
            break
        mesh.split(sides, segments)
    return mesh
