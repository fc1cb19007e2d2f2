"""Small meshes and metrics for the tests."""

import itertools
from dataclasses import replace

import numpy as np
from invariants import facets_of, signed_sizes
from workloads import grid, jittered

from planish import Mesh


def box(divisions, dimension, jitter=0.0, seed=0):
    """The unit square or cube, without tags. Inner vertices are off the grid by up to `jitter` steps."""
    return Mesh(*(jittered(divisions, dimension, jitter, seed) if jitter else grid(divisions, dimension)))


def centres(mesh, rows=None):
    return mesh.points[mesh.cells if rows is None else rows].mean(axis=1)


def boundary_facets(mesh):
    facets, _, counts = facets_of(mesh.cells)
    return facets[counts == 1]


def on_boundary(mesh):
    return np.isin(np.arange(len(mesh.points)), boundary_facets(mesh))


def with_sides(mesh):
    """List the boundary of a unit box: tag 1 at x = 0, 2 at x = 1, 3 at y = 0 ...; 9 for any other wall."""
    facets = boundary_facets(mesh)
    tags = np.full(len(facets), 9, np.int32)
    for axis, end in itertools.product(range(mesh.cells.shape[1] - 1), (0, 1)):
        tags[(mesh.points[facets, axis] == end).all(axis=1)] = 1 + 2 * axis + end
    return replace(mesh, facets=facets, facet_tags=tags)


def with_sheet(mesh, tag=7, where=lambda points: points[:, 0] == 0.5):
    """Also list the facets whose vertices all satisfy `where`."""
    facets = facets_of(mesh.cells)[0]
    facets = facets[where(mesh.points)[facets].all(axis=1)]
    tags = np.full(len(facets), tag, np.int32)
    if mesh.facets is not None:
        facets, tags = np.vstack([mesh.facets, facets]), np.concatenate([mesh.facet_tags, tags])
    return replace(mesh, facets=facets, facet_tags=tags)


def with_halves(mesh):
    """Material 10 where x < 0.5, and 20 beyond."""
    return replace(mesh, tags=np.where(centres(mesh)[:, 0] < 0.5, 10, 20).astype(np.int32))


def shaken(mesh, amount, seed=0):
    """Move vertices by up to `amount`, within the planes at 0, ¼, ½, ¾ and 1 that the mesh has walls on."""
    shift = np.random.default_rng(seed).uniform(-amount, amount, mesh.points.shape)
    shift[np.isin(mesh.points, [0, 0.25, 0.5, 0.75, 1])] = 0
    least = 0.05 * np.abs(signed_sizes(mesh.points, mesh.cells)).min()
    while (crushed := signed_sizes(mesh.points + shift, mesh.cells) < least).any():
        shift[np.unique(mesh.cells[crushed])] *= 0.8
    return replace(mesh, points=mesh.points + shift)


def without(mesh, dropped):
    """Take out some cells of a mesh without tags, and the vertices that only they used."""
    used, cells = np.unique(mesh.cells[~dropped], return_inverse=True)
    return Mesh(mesh.points[used], cells.reshape(-1, mesh.cells.shape[1]).astype(np.int32))


def ell(divisions, dimension):
    """The unit box less the quarter where x and y are above 0.5."""
    mesh = box(divisions, dimension)
    return without(mesh, (centres(mesh)[:, :2] > 0.5).all(axis=1))


def hollow(divisions, dimension, radius=0.125):
    """The unit box less a box of half-width `radius` about its centre."""
    mesh = box(divisions, dimension)
    return without(mesh, (np.abs(centres(mesh) - 0.5) < radius).all(axis=1))


def fan(spokes, dimension):
    """The unit square cut into triangles about vertex 0; in 3D, the two pyramids on it."""
    along = np.arange(spokes // 4) / (spokes // 4)
    rim = np.hstack(
        [[along, 0 * along], [1 + 0 * along, along], [1 - along, 1 + 0 * along], [0 * along, 1 - along]]
    )
    points, ring = np.vstack([[0.4, 0.45], rim.T]), 1 + np.arange(rim.shape[1])
    cells = np.column_stack([0 * ring, ring, np.roll(ring, -1)])
    if dimension == 3:
        points = np.vstack([np.pad(points, ((0, 0), (0, 1))), [[0.5, 0.5, 0.5], [0.5, 0.5, -0.5]]])
        tips = np.full((len(ring), 1), len(ring) + 1)
        cells = np.vstack([np.hstack([cells, tips]), np.hstack([cells[:, [1, 0, 2]], tips + 1])])
    return Mesh(points, cells.astype(np.int32))


def rotation(dimension, seed=0):
    matrix = np.linalg.qr(np.random.default_rng(seed).normal(size=(dimension, dimension)))[0]
    matrix[0] *= np.linalg.det(matrix).round()
    return matrix


def slanted(mesh, seed=0):
    return replace(mesh, points=mesh.points @ rotation(mesh.points.shape[1], seed).T)


def turned(mesh, which=slice(None)):
    """Reverse the orientation of some cells."""
    cells = mesh.cells.copy()
    cells[which, :2] = cells[which, 1::-1]
    return replace(mesh, cells=cells)


def renumbered(mesh, seed=0):
    """The same vertices, cells and facets in a random order."""
    random = np.random.default_rng(seed)
    new_to_old, order = random.permutation(len(mesh.points)), random.permutation(len(mesh.cells))
    old_to_new = np.argsort(new_to_old).astype(np.int32)
    return replace(
        mesh,
        points=mesh.points[new_to_old],
        cells=old_to_new[mesh.cells[order]],
        tags=None if mesh.tags is None else mesh.tags[order],
        facets=None if mesh.facets is None else old_to_new[mesh.facets],
    )


def tensor(sizes, axes=None):
    """The metric that asks for these sizes along the columns of `axes`."""
    axes = np.eye(np.shape(sizes)[-1]) if axes is None else axes
    return (axes / np.square(sizes)[..., None, :]) @ np.swapaxes(axes, -1, -2)


def wavy_metric(dimension, size, stretching=3.0, seed=0):
    """A random smooth function from points to tensors, whose sizes are within `stretching` of `size`."""
    random = np.random.default_rng(seed)
    waves, phases = random.uniform(-4, 4, (dimension, dimension**2)), random.uniform(0, 6, dimension**2)

    def metric(points):
        entries = np.sin(points[:, :dimension] @ waves + phases).reshape(-1, dimension, dimension)
        values, axes = np.linalg.eigh(entries + entries.mT)
        return tensor(size * stretching ** (values / (2 * dimension)), axes)

    return metric


def assorted(dimension, seed=0):
    """A poor mesh with slanted tagged sides, two materials and a tagged inner sheet, in no order."""
    mesh = with_sides(with_halves(box(12 if dimension == 2 else 8, dimension)))
    mesh = with_sheet(mesh, where=lambda points: (points[:, 1] == 0.25) & (points[:, 0] <= 0.75))
    return renumbered(slanted(shaken(mesh, 0.035 if dimension == 2 else 0.05, seed), seed), seed)
