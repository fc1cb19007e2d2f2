"""Know an interface that `cut` has left astride its level, though it has lost its model in a file.

The surface through its corners is too large by their offsets. The level set tells those: at each corner it is
off its level by the excess over the mean of its facets. No other field follows the facets' sizes like that.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from planish.compute import Table, kernel
from planish.compute.primitives import add_scaled, dot, widen
from planish.compute.rows import as_type, gather, scatter
from planish.domain.input import InputMesh
from planish.domain.parabolas import Samples, excess_at, recover_gradients, with_neighbours
from planish.geometry.patches import Binding
from planish.memory import Array
from planish.mesh.exchange import on_host
from planish.mesh.level_sets import may_be_level_set, usual_interface
from planish.topology.location import Background

FEWEST_CORNERS = 8
UNEXPLAINED = 0.5  # the share of the values' squares that the excess may leave; any other field has over 1
MOST_SPREAD = 0.2  # of the values at the corners, over that with their neighbours


class Astride(NamedTuple):
    feet: Array  # the mesh's points, with the interface's corners on the level
    facets: np.ndarray  # the interface's, among those that are listed


@kernel
def _find_excess(
    i: int, corners: Table, mesh: Background, gradients: Table, marks: Table, found: Table
) -> None:
    found[i] = excess_at(mesh, gradients, marks, widen(corners[i]))


@kernel
def _step_to_level(i: int, corners: Table, samples: Samples, gradients: Table, feet: Table) -> None:
    vertex = corners[i]
    slope = gradients[vertex]
    if dot(slope, slope) > 0.0:
        feet[vertex] = add_scaled(
            feet[vertex], slope, (samples.level - samples.values[vertex]) / dot(slope, slope)
        )


def _level_of(values: np.ndarray, excess: np.ndarray) -> float | None:
    """Zero shows itself by the values' sizes, and any other level only by how they vary."""
    for level, about in ((0.0, 0.0), (float(np.mean(values - excess)), values.mean())):
        if np.sum((values - excess - level) ** 2) < UNEXPLAINED * np.sum((values - about) ** 2):
            return level
    return None


def find_astride(mesh: InputMesh) -> Astride | None:
    given, device = mesh.mesh, mesh.device
    fields = list(filter(may_be_level_set, given.point_data.values()))
    if not fields or mesh.is_surface or given.mid_nodes is not None:
        return None
    if not len(facets := usual_interface(given)):
        return None
    counts = np.bincount(on_host(given.facets)[facets].ravel(), minlength=mesh.vertex_count)
    inner = np.flatnonzero((counts > 0) & (counts == device.fetch(mesh.facets_at())))
    if len(inner) < FEWEST_CORNERS:
        return None
    corners, marks = as_type(device, inner, np.int32), as_type(device, counts > 0, np.uint8)
    near = with_neighbours(device, mesh.stars, corners, mesh.vertex_count)
    for field in fields:
        values = as_type(device, field, np.float64).reshape((mesh.vertex_count,))
        own, round_them = (device.fetch(gather(device, values, chosen)) for chosen in (corners, near))
        if not (np.isfinite(round_them).all() and 0.0 < np.ptp(own) < MOST_SPREAD * np.ptp(round_them)):
            continue
        samples = Samples(values, float(own.mean()), device.full(1, 1, np.int32), 0)
        excess = device.empty(len(own), np.float64)
        band = with_neighbours(device, mesh.stars, near, mesh.vertex_count)
        gradients = recover_gradients(device, mesh.background, samples, band)
        device.run(_find_excess, len(own), corners, mesh.background, gradients, marks, excess)
        if (level := _level_of(own, device.fetch(excess))) is not None:
            feet = device.clone(mesh.points)
            device.run(_step_to_level, len(own), corners, samples._replace(level=level), gradients, feet)
            return Astride(feet, facets)
    return None


def at_corners(binding: Binding, mesh: InputMesh, astride: Astride) -> Binding:
    """Given the binding of the mesh at its `feet`."""
    device, patches = mesh.device, binding.patches
    if patches:
        flags, facets = device.zeros(len(patches.ranks), np.uint8), as_type(device, astride.facets, np.int32)
        scatter(device, device.full(len(facets), 1, np.uint8), facets, flags)
        patches = patches._replace(straddled=flags)
    return binding._replace(input=dataclasses.replace(binding.input, points=mesh.points), patches=patches)
