"""Whether a surface, or the boundary of a plane mesh or a volume, is closed and clear of itself."""

from typing import NamedTuple

import numpy as np

from planish.domain.input import InputMesh
from planish.domain.materials import side_by_side, vertex_parts
from planish.io.surfaces.precision import precision_of
from planish.io.surfaces.welding import edge_counts, ends_of, sides_of
from planish.mesh.blocks import KINDS
from planish.mesh.mesh import Mesh
from planish.topology.crossings import find_crossings

ROUNDED = ("STL", "OBJ", "ply")  # formats whose coordinates seldom have all their digits


class Soundness(NamedTuple):
    open_edges: int
    non_manifold_edges: int
    crossings: int


def _faces_per_edge(given: InputMesh, mesh: Mesh) -> np.ndarray:
    others = [block.vertices for block in mesh.blocks if KINDS[block.kind].dimension == given.dimension]
    if given.dimension == 2:
        return edge_counts(sides_of([given.device.fetch(given.cells), *others]))[1]
    skin = given.device.fetch(given.elements[given.cell_count : given.facets_end])[:, :3]
    keys, counts = edge_counts(sides_of([skin]))
    # Where other cells adjoin, the skin of the tetrahedra is not the boundary.
    adjoining = np.concatenate([np.empty(0, int), *(rows.ravel() for rows in others)])
    return counts[~np.isin(ends_of(keys), adjoining).all(axis=1)]


def _rounding(given: InputMesh, mesh: Mesh) -> float:
    source = mesh.source
    rounded = source is not None and (source.single or source.format in ROUNDED or source.version in ROUNDED)
    if not rounded and "32" not in str(mesh.points.dtype):
        return 0.0
    return float(np.linalg.norm(precision_of(given.device.fetch(given.points)).steps)) / 2


def soundness_of(given: InputMesh, mesh: Mesh) -> Soundness:
    """`given` was loaded from the points and cells of `mesh` alone."""
    counts, elements = _faces_per_edge(given, mesh), given.elements[: given.facets_end]
    points = side_by_side(given.device, given.points, vertex_parts(mesh))
    crossings = find_crossings(given.device, points, elements, _rounding(given, mesh)).total
    return Soundness(int(np.count_nonzero(counts == 1)), int(np.count_nonzero(counts > 2)), crossings)
