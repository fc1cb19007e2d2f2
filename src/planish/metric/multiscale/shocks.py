"""Keep the shocks round a body from taking ever thinner cells.

A captured shock is a few cells wide however thin those are, so each round would refine it again. That adds
nothing to the forces. And a shock moves by less than a cell in one of the solver's iterations, so in very
thin cells it stays where the last round left it, while the forces look steady.
"""

import numpy as np

from planish.compute import Table, kernel
from planish.compute.primitives import add_scaled
from planish.geometry.model import GeometryModel
from planish.memory import Array
from planish.metric.multiscale.bodies import Body
from planish.metric.multiscale.nearness import Nearness, nearness_to
from planish.numerics.ellipsoids import combine, in_frame, is_definite, unit_frame
from planish.numerics.spectral import eigen
from planish.numerics.tensors import add_diagonal, add_outer, diagonal, times

# Of the body: a feature counts as no sharper than if the field's whole range were spent over this width.
# On an aerofoil, a shock then gets cells of 0.003 chords when there are 10,000 in all.
WIDTH = 0.03
NEAREST = 1e-7  # of the body: the distance that a vertex on a wall is taken to have


@kernel
def _allow(vertex: int, near: Nearness, nearest: float, allowances: Table) -> None:
    """A boundary layer may be as thin as its wall is near, and the flow round a sharp edge likewise."""
    curvature = max(near.depths[vertex], nearest) ** -2.0
    allowances[vertex] = add_scaled(allowances[vertex], near.across[vertex], curvature)


@kernel
def _blunt(vertex: int, allowances: Table, width: float, curvatures: Table) -> None:
    """In the frame in which the bound is the identity, eigenvalues are lowered to 1."""
    most, tensor = add_diagonal(allowances[vertex], width**-2.0), curvatures[vertex]
    if is_definite(add_scaled(most, tensor, -1.0)):
        return
    frame = unit_frame(most)
    values, axes = eigen(in_frame(tensor, frame))
    tensor = diagonal(values, 0.0)
    for k in range(len(values)):
        tensor = add_outer(tensor, times(most, combine(frame, axes[k])), min(abs(values[k]), 1.0))
    curvatures[vertex] = tensor


def blunt_shocks(model: GeometryModel, body: Body, points: Array, curvatures: Array) -> None:
    """Lower the curvatures at these points, which are over the field's range, in place."""
    mesh, device = model.input, model.input.device
    facets = device.fetch(mesh.elements[mesh.cell_count : mesh.facets_end])[:, : mesh.dimension]
    heights = np.zeros(mesh.element_count)  # of 1 on the body, so that depths are distances
    heights[mesh.cell_count : mesh.facets_end] = np.isin(facets, device.fetch(body.vertices)).all(axis=1)
    allowances = device.zeros(curvatures.shape, np.float64)
    for near in nearness_to(model, heights, points):
        device.run(_allow, len(curvatures), near, NEAREST * body.extent, allowances)
    device.run(_blunt, len(curvatures), allowances, WIDTH * body.extent, curvatures)
