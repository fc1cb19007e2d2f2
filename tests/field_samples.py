"""Meshes and measures for the tests of metrics and of field transfer."""

import numpy as np
from workloads import determinants, grid, jittered

import planish


def box(dimension, divisions=None, seed=0, **parts):
    """The unit square or cube, with its inner vertices off the grid."""
    return planish.Mesh(*jittered(divisions or {2: 16, 3: 6}[dimension], dimension, 0.3, seed), **parts)


def centres(mesh):
    return mesh.points[mesh.cells].mean(axis=1)


def cell_sizes(mesh):
    return np.abs(determinants(mesh.points, mesh.cells)) / (2 if mesh.cells.shape[1] == 3 else 6)


def sizes_of(tensors):
    """The edge lengths that tensors ask for along their axes, the longest first."""
    return np.linalg.eigvalsh(tensors) ** -0.5


def random_tensors(count, dimension, stretch=10.0, seed=0):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(count, dimension, dimension)))[0]
    values = (0.3 / stretch ** rng.random((count, dimension))) ** -2.0
    return np.einsum("nik,nk,njk->nij", axes, values, axes)


def halves(dimension, divisions=8):
    """Two materials that meet at x = 0.5."""
    mesh = planish.Mesh(*grid(divisions, dimension))
    mesh.tags = 1 + (centres(mesh)[:, 0] > 0.5)
    return mesh


def cracked(dimension, divisions=8):
    """Cut along y = 0.5 from x = 0 to 0.5. Its vertex field `opening` jumps across the cut."""
    points, cells = grid(divisions, dimension)
    lips = np.flatnonzero((points[:, 1] == 0.5) & (points[:, 0] < 0.5))
    twins = np.arange(len(points))
    twins[lips] = len(points) + np.arange(len(lips))
    above = points[cells].mean(axis=1)[:, 1] > 0.5
    cells[above] = twins[cells[above]]
    side = np.r_[np.where(points[:, 1] > 0.5, 1.0, -1.0), np.ones(len(lips))]
    points = np.vstack([points, points[lips]])
    return planish.Mesh(points, cells, point_data={"opening": side * np.maximum(0.5 - points[:, 0], 0)})


def annulus(around, rings=6):
    """Between the radii 1 and 2. Its vertex field `speed` is zero on the inner wall."""
    ring, spoke = np.divmod(np.arange((rings + 1) * around), around)
    radius, angle = 1 + ring / rings, 2 * np.pi * spoke / around
    here = np.arange(rings * around)
    onward = here - spoke[here] + (spoke[here] + 1) % around
    cells = np.r_[np.c_[here, here + around, onward], np.c_[onward, here + around, onward + around]]
    points = radius[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    return planish.Mesh(points, cells, point_data={"speed": radius - 1})


def layered(dimension, stretch, growth, jitter=0.0, bend=0.0, divisions=None):
    """A boundary layer on the wall where the last coordinate is 0, bent by `bend` radians.

    Returns the mesh, and for each vertex its layer's number and its wall vertex.
    """
    count = divisions or {2: 32, 3: 12}[dimension]
    points, cells = jittered(count, dimension, jitter)
    heights = np.r_[0, np.cumsum(np.minimum(float(growth) ** np.arange(count) / stretch, 1))] / count
    points[:, -1] = np.interp(points[:, -1] * count, np.arange(count + 1), heights)
    if bend:
        angle, radius = bend * points[:, 0], 1 / bend + points[:, -1]
        points[:, 0], points[:, -1] = radius * np.sin(angle), radius * np.cos(angle)
    layers = np.arange(len(points)) % (count + 1)
    return planish.Mesh(points, cells), layers, np.arange(len(points)) - layers
