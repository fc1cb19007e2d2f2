"""Meshes of curved bodies, whose wall vertices lie exactly on the geometry."""

import numpy as np
import shapes

from planish import Mesh

TUBE, RING = 0.4, 1.0  # the radii of the torus


def ball(divisions, dimension):
    """The unit disc or ball: a grid whose concentric boxes are blown up into spheres."""
    mesh = shapes.box(divisions, dimension)
    # Mirroring one orthant makes every diagonal point outwards, so that no cell lies along the wall.
    signs = np.indices((2,) * dimension).reshape(dimension, -1).T * 2 - 1
    points, numbers = np.unique(
        (signs[:, None] * mesh.points).reshape(-1, dimension) + 0.0, axis=0, return_inverse=True
    )
    cells = numbers.reshape(len(signs), -1)[:, mesh.cells].reshape(-1, dimension + 1)
    shell = np.abs(points).max(axis=1, keepdims=True)
    spread = np.tan(np.pi / 4 * points / np.maximum(shell, 1e-300))
    points = shell * spread / np.maximum(np.linalg.norm(spread, axis=1, keepdims=True), 1e-300)
    return shapes.turned(Mesh(points, cells.astype(np.int32)), shapes.signed_sizes(points, cells) < 0)


def skin_of(mesh):
    used, cells = np.unique(shapes.boundary_facets(mesh), return_inverse=True)
    return Mesh(mesh.points[used], cells.reshape(-1, 3).astype(np.int32))


def wrapped(around, along, place, closed=False, jitter=0.0):
    """A surface from `place(angle, share)`: round in the first, and in the second too if it is closed."""
    rows = along if closed else along + 1
    i, j = np.indices((around, along)).reshape(2, -1)
    a, b, c, d = ((i + di) % around * rows + (j + dj) % rows for di, dj in ((0, 0), (1, 0), (1, 1), (0, 1)))
    u, v = np.indices((around, rows)).reshape(2, -1) + np.random.default_rng(0).uniform(
        -jitter, jitter, (2, around * rows)
    )
    return Mesh(
        place(2 * np.pi * u / around, v / along), np.r_[np.c_[a, b, c], np.c_[a, c, d]].astype(np.int32)
    )


def torus(divisions, jitter=0.15):
    def place(angle, share):
        radius = RING + TUBE * np.cos(2 * np.pi * share)
        return np.c_[radius * np.cos(angle), radius * np.sin(angle), TUBE * np.sin(2 * np.pi * share)]

    return wrapped(2 * divisions, divisions, place, closed=True, jitter=jitter)


def off_torus(points):
    return np.abs(np.hypot(np.hypot(points[:, 0], points[:, 1]) - RING, points[:, 2]) - TUBE)


def tube(sides, length=3.0):
    """As a CAD system exports it: with vertices only at its rims."""
    return wrapped(sides, 1, lambda angle, share: np.c_[np.cos(angle), np.sin(angle), length * share])


def polygon(corners):
    """A fan of triangles about the centre of these corners."""
    ring = 1 + np.arange(len(corners))
    return Mesh(
        np.vstack([np.mean(corners, axis=0), corners]),
        np.c_[0 * ring, ring, np.roll(ring, -1)].astype(np.int32),
    )


def regular_polygon(sides):
    angles = 2 * np.pi * np.arange(sides) / sides
    return polygon(np.c_[np.cos(angles), np.sin(angles)])


def off_sphere(mesh):
    """How far the furthest boundary vertex is from the unit sphere."""
    return np.abs(np.linalg.norm(mesh.points[shapes.on_boundary(mesh)], axis=1) - 1).max()
