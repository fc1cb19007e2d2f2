"""Find a body in a far field, and give its walls finer cells.

What is wanted of such a flow is the force on the body. That is an integral over its walls, where a solver's
stencils are one-sided and least accurate, while a norm over the volume gives most cells to the wake.
"""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Table, kernel
from planish.compute.primitives import scale
from planish.compute.rows import as_type, gather
from planish.domain.input import InputMesh
from planish.memory import Array
from planish.metric.multiscale.normalisation import gain_for
from planish.topology.components import find_components, find_partners
from planish.topology.elements import ABSENT

SMALL = 1 / 8  # of the domain's diagonal: the most that a body, or a group of bodies, extends
FINER = {2: 3.0, 3: 2.0}  # sizes on its walls; it costs more cells in 3D


def wall_numbers(mesh: InputMesh) -> np.ndarray:
    """For each of the input's facets and listed edges. A wall is a face or a curve with one tag."""
    device, span = mesh.device, (mesh.cell_count, mesh.facets_end)
    faces = device.fetch(find_components(device, find_partners(device, mesh.background, *span), *span))
    labels = np.zeros(len(faces), np.int64)
    labels[: len(mesh.labels)] = np.unique(device.fetch(mesh.labels), return_inverse=True)[1]
    return np.unique(labels * (int(faces.max()) + 1) + faces, return_inverse=True)[1]


class Body(NamedTuple):
    vertices: Array
    extent: float


def find_body(mesh: InputMesh) -> Body | None:
    """All the small walls, if they are close together."""
    device, reach = mesh.device, SMALL * math.dist(*mesh.box)
    rows = device.fetch(mesh.elements[mesh.cell_count : mesh.facets_end])[:, : mesh.dimension]
    facets = rows[:, -1] != ABSENT
    rows, walls = rows[facets], np.unique(wall_numbers(mesh)[facets], return_inverse=True)[1]
    order = np.argsort(walls, kind="stable")
    corners, starts = points_at(mesh, rows[order]), np.flatnonzero(np.diff(walls[order], prepend=-1))
    lows = np.minimum.reduceat(corners.min(axis=1), starts)
    highs = np.maximum.reduceat(corners.max(axis=1), starts)
    small = np.linalg.norm(highs - lows, axis=1) < reach
    if not small.any() or (extent := math.dist(lows[small].min(axis=0), highs[small].max(axis=0))) > reach:
        return None
    return Body(as_type(device, np.unique(rows[small[walls]]), np.int32), extent)


def points_at(mesh: InputMesh, vertices: np.ndarray) -> np.ndarray:
    """`points[vertices]` on the host, without fetching the rest."""
    chosen = gather(mesh.device, mesh.points, as_type(mesh.device, vertices.ravel(), np.int32))
    return mesh.device.fetch(chosen).reshape(*vertices.shape, mesh.space)


@kernel
def _raise(i: int, vertices: Table, gain: float, curvatures: Table) -> None:
    curvatures[vertices[i]] = scale(curvatures[vertices[i]], gain)


def sharpen_body(mesh: InputMesh, body: Body, curvatures: Array, norm: float) -> None:
    """Raise the curvatures in place."""
    gain = gain_for(FINER[mesh.dimension], mesh.dimension, norm, mesh.dimension)
    mesh.device.run(_raise, len(body.vertices), body.vertices, gain, curvatures)
