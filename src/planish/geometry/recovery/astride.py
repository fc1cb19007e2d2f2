"""Recover an interface that `cut` has left astride its level, and that has lost its model in a file.

The surface through its corners is too large by their offsets, so it goes through their feet on the level.
"""

import dataclasses

import numpy as np

from planish.compute import Table, kernel
from planish.compute.primitives import add_scaled, dot
from planish.compute.rows import as_type, scatter
from planish.domain.input import InputMesh
from planish.domain.level_sets.finding import Astride
from planish.domain.level_sets.parabolas import Samples
from planish.geometry.patches import Binding


@kernel
def _step_to_level(i: int, corners: Table, samples: Samples, gradients: Table, feet: Table) -> None:
    vertex = corners[i]
    slope = gradients[vertex]
    if dot(slope, slope) > 0.0:
        feet[vertex] = add_scaled(
            feet[vertex], slope, (samples.level - samples.values[vertex]) / dot(slope, slope)
        )


def at_feet(mesh: InputMesh, astride: Astride) -> InputMesh:
    feet, corners = mesh.device.clone(mesh.points), astride.corners
    mesh.device.run(_step_to_level, len(corners), corners, astride.samples, astride.gradients, feet)
    return dataclasses.replace(mesh, points=feet)


def at_corners(binding: Binding, mesh: InputMesh, astride: Astride) -> Binding:
    """Given the binding of the mesh `at_feet`."""
    device, patches = mesh.device, binding.patches
    if patches:
        flags, facets = device.zeros(len(patches.ranks), np.uint8), as_type(device, astride.facets, np.int32)
        scatter(device, device.full(len(facets), 1, np.uint8), facets, flags)
        patches = patches._replace(straddled=flags)
    return binding._replace(input=dataclasses.replace(binding.input, points=mesh.points), patches=patches)
