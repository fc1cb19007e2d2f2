"""Parts as CAD programs tessellate them: with no vertex but on the edges of their faces."""

from dataclasses import replace

import invariants
import numpy as np
import shapes

from planish import Mesh


def extruded(outline, length=30.0):
    """The closed surface over a convex outline."""
    count, here = len(outline), np.arange(len(outline))
    points = np.vstack([np.c_[outline, np.full(count, height)] for height in (0.0, length)])
    after, inner = np.roll(here, -1), here[1:-1]
    sides = np.c_[here, after, after + count], np.c_[here, after + count, here + count]
    lids = np.c_[0 * inner, inner + 1, inner], np.c_[0 * inner, inner, inner + 1] + count
    return Mesh(points, np.vstack([*sides, *lids]).astype(np.int32))


def turned(profile, segments):
    """The closed surface that a profile of radii and heights sweeps. It starts and ends on the axis."""
    angles, (radii, heights) = 2 * np.pi * np.arange(segments) / segments, np.transpose(profile)
    rings = np.stack(
        [np.outer(radii, np.cos(angles)), np.outer(radii, np.sin(angles)), np.outer(heights, angles * 0 + 1)],
        -1,
    )
    points, numbers = np.unique(rings.reshape(-1, 3) + 0.0, axis=0, return_inverse=True)
    numbers = numbers.reshape(len(radii), segments)
    a, d = numbers[:-1], numbers[1:]
    b, c = np.roll(a, -1, axis=1), np.roll(d, -1, axis=1)
    cells = np.vstack([np.stack(corners, -1).reshape(-1, 3) for corners in ((a, b, c), (a, c, d))])
    return Mesh(points, cells[(cells != np.roll(cells, 1, axis=1)).all(axis=1)].astype(np.int32))


def arc(centre, radius, start, stop, segments):
    angles = np.radians(np.linspace(start, stop, segments + 1))
    return centre + radius * np.c_[np.cos(angles), np.sin(angles)]


def off_line(points, line):
    """How far the furthest of some points is from an open polygon."""
    ends = np.arange(len(line) - 1)
    return invariants.distances(points, np.asarray(line, float), np.c_[ends, ends + 1]).max()


def off_turned(mesh, profile):
    return off_line(np.c_[np.hypot(*mesh.points[:, :2].T), mesh.points[:, 2]], profile)


def shuffled(mesh, seed):
    """The same triangles in another order, each from another corner."""
    mesh, random = shapes.renumbered(mesh, seed), np.random.default_rng(seed)
    corners = (np.arange(3) + random.integers(3, size=(len(mesh.cells), 1))) % 3
    return replace(mesh, cells=np.take_along_axis(mesh.cells, corners, axis=1))


def together(*meshes):
    """Separate bodies in one mesh, tagged from 1."""
    firsts = np.cumsum([0, *(len(mesh.points) for mesh in meshes)])
    cells = np.vstack([mesh.cells + first for mesh, first in zip(meshes, firsts, strict=False)])
    tags = np.repeat(1 + np.arange(len(meshes)), [len(mesh.cells) for mesh in meshes])
    return Mesh(
        np.vstack([mesh.points for mesh in meshes]), cells.astype(np.int32), tags=tags.astype(np.int32)
    )
