"""`planish.metric.stress_error`: the error of a solution, from its stress as averaged at the nodes.

Elements of order p have a stress of degree p − 1, and the averaged one has degree p. Its terms of that degree
are what the elements miss, as in Zienkiewicz and Zhu's estimate.
"""

import math
from typing import Any

import numpy as np

from planish.domain.checks import checked_mesh
from planish.errors import PlanishError
from planish.io.abaqus.sections import cell_materials
from planish.io.source import is_bookkeeping, listed
from planish.mesh.blocks import MID_EDGES
from planish.mesh.mesh import Mesh, host_arrays, host_mesh

_COMPONENTS = np.sqrt([1, 1, 1, 2, 2, 2])  # xx, yy, zz, xy, yz, zx: a tensor has each of the last three twice


def _stress(mesh: Mesh, stress: Any) -> np.ndarray:
    title = f"the field {stress!r}" if isinstance(stress, str) else "the stress"
    if isinstance(stress, str) and stress not in mesh.point_data:
        known = listed(name for name in mesh.point_data if not is_bookkeeping(name)) or "none"
        raise PlanishError(
            f"there is no vertex field {stress!r}; the mesh has {known}. CalculiX writes STRESS if the step "
            "has *EL FILE with S, and --solution or `solution=` reads it"
        )
    values = np.asarray(mesh.point_data[stress] if isinstance(stress, str) else host_arrays(stress))
    if values.dtype.kind not in "iuf" or values.shape[:1] != mesh.points.shape[:1] or not values.size:
        raise PlanishError(
            f"{title} must have real numbers for each of the {len(mesh.points)} vertices, "
            f"but it has {values.dtype} in the shape {values.shape}"
        )
    values = values.reshape(len(values), -1).astype(np.float64)
    if len(wrong := np.flatnonzero(~np.isfinite(values).all(axis=1))):
        raise PlanishError(
            f"{title} is not finite at {len(wrong):,} vertices, such as that at "
            f"{tuple(mesh.points[wrong[0]].tolist())}; it must be written for all nodes"
        )
    return values * _COMPONENTS if values.shape[1] == len(_COMPONENTS) else values


def _sizes(mesh: Mesh) -> np.ndarray:
    corners = mesh.cells.shape[1]
    if corners == mesh.points.shape[1] and np.ptp(mesh.points[:, 2]) > 0:
        raise PlanishError("the error of shells cannot be found from their stress; give an indicator instead")
    points = mesh.points[:, : corners - 1].astype(np.float64)
    return np.abs(np.linalg.det(points[mesh.cells[:, 1:]] - points[mesh.cells[:, :1]])) / math.factorial(
        corners - 1
    )


def _missed(mesh: Mesh, values: np.ndarray) -> np.ndarray:
    """The sum of squares of the terms of highest degree, along each cell's edges."""
    corners, total = mesh.cells.shape[1], np.zeros(len(mesh.cells))
    for edge, (i, j) in enumerate(MID_EDGES[: math.comb(corners, 2)]):
        a, b = values[mesh.cells[:, i]], values[mesh.cells[:, j]]
        missed = a - b if mesh.mid_nodes is None else values[mesh.mid_nodes[:, edge]] - 0.5 * (a + b)
        total += np.einsum("ij,ij->i", missed, missed)
    return total


def _beside_interfaces(mesh: Mesh, materials: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """An average over two materials has smeared a true jump. Cells there take their neighbours' rates."""
    count, cells = len(mesh.points), mesh.cells
    one = np.empty(count, materials.dtype)
    one[cells] = materials[:, None]
    shared = np.zeros(count, bool)
    shared[cells[one[cells] != materials[:, None]]] = True
    smeared = shared[cells].any(axis=1)
    sound = cells[~smeared].ravel()
    sums = np.bincount(sound, np.repeat(rates[~smeared], cells.shape[1]), count)[cells[smeared]].sum(axis=1)
    weights = np.bincount(sound, minlength=count)[cells[smeared]].sum(axis=1)
    rates = rates.copy()
    rates[smeared] = np.minimum(rates[smeared], np.where(weights > 0, sums / np.maximum(weights, 1), np.inf))
    return rates


def stress_error(mesh: Mesh, stress: Any = "STRESS") -> np.ndarray:
    """An indicator for `from_error`: each cell's error in the energy norm, up to a factor for all.

    Args:
        stress: a vertex field or its name, with rows of any shape; six values are xx, yy, zz, xy, yz, zx.
            On a deck, each material counts by its Young's modulus.
    """
    mesh = host_mesh(checked_mesh(mesh))
    values, sizes = _stress(mesh, stress), _sizes(mesh)
    materials, moduli = cell_materials(mesh)
    squares = _missed(mesh, values)
    if materials.min() < materials.max():
        order, dimension = 1 if mesh.mid_nodes is None else 2, mesh.cells.shape[1] - 1
        scale = np.maximum(sizes ** (2 * order / dimension), np.finfo(float).tiny)
        squares = _beside_interfaces(mesh, materials, squares / scale) * scale
    return np.sqrt(squares * sizes / moduli)
