"""Meshes with boundary layers, and the heights of their first cells."""

import numpy as np
from field_samples import cell_sizes
from workloads import grid, positive

import planish


def extruded_ring(first, growth=1.3, far=5.0, around=96):
    """Round a circle of radius 0.5, whose facets have the tag 1. `first` may be a function of the angle."""
    angles = 2 * np.pi * np.arange(around) / around
    heights = first(angles) if callable(first) else np.full(around, first)
    rows = int(np.log(1 + far * (growth - 1) / heights.min()) / np.log(growth))
    depths = (growth ** np.arange(rows + 1)[:, None] - 1) / (growth - 1) * heights
    points = (0.5 + depths)[..., None] * np.c_[np.cos(angles), np.sin(angles)]
    here = np.arange((rows + 1) * around)
    sides = np.c_[here, here - here % around + (here + 1) % around]
    (a, b), (d, c) = sides[:-around].T, sides[around:].T
    cells = np.r_[np.c_[a, d, c], np.c_[a, c, b]]
    return planish.Mesh(points.reshape(-1, 2), cells, facets=sides[:around], facet_tags=np.ones(around, int))


def extruded_slab(dimension, first, growth=1.3, rows=14):
    """Over the unit line or square at the height 0, with no tags."""
    points, cells = grid(rows, dimension)
    points[:, -1] = first * (growth ** np.round(points[:, -1] * rows) - 1) / (growth - 1)
    return planish.Mesh(points, cells)


def first_cells(mesh, wall):
    """The heights of the cells that have a facet with all its vertices among these."""
    on_wall, dimension = np.isin(mesh.cells, wall), mesh.cells.shape[1] - 1
    chosen = on_wall.sum(axis=1) == dimension
    corners = mesh.points[mesh.cells[chosen][on_wall[chosen]].reshape(-1, dimension)]
    spokes = corners[:, 1:] - corners[:, :1]
    bases = np.sqrt(np.linalg.det(spokes @ spokes.transpose(0, 2, 1))) / (dimension - 1)
    return dimension * cell_sizes(mesh)[chosen] / bases


def swept(section, ends):
    """The prisms that triangles sweep from each shift in space to the next, in three tetrahedra each."""
    count = len(section.points)
    points = np.concatenate([np.c_[section.points, np.zeros(count)] + shift for shift in ends])
    low = (np.sort(section.cells, axis=1) + count * np.arange(len(ends) - 1)[:, None, None]).reshape(-1, 3)
    cells = np.c_[low, low + count][:, [0, 1, 2, 5, 0, 1, 4, 5, 0, 3, 4, 5]].reshape(-1, 4)
    return planish.Mesh(points, positive(points, cells))
