"""Carry the field that is the level set by the parabolas that the cut reads it as.

Linear interpolation overrates a convex field, so a body would shrink a little with each cut. With weights w,
corners x and their gradients g, the parabolas add the sum of w g·(p - x) / 2 at the point p. That needs only
g and g·x there, which travel as one more field.
"""

import dataclasses

import numpy as np

from planish.cutting.crossings import gradients_of
from planish.cutting.level_set import LevelSet
from planish.cutting.tuning import MOST_CORRECTION
from planish.domain.input import InputMesh
from planish.mesh.exchange import like, on_host
from planish.mesh.mesh import Mesh
from planish.topology.elements import ABSENT

SLOPES = "\0slopes"  # no file has a field of this name


def _offsets(input_mesh: InputMesh, mesh: Mesh) -> np.ndarray:
    """From a corner of the box, so that a mesh far from the origin loses no digits."""
    return on_host(mesh.points)[:, : input_mesh.space] - input_mesh.box[0, : input_mesh.space]


def with_slopes(input_mesh: InputMesh, level_set: LevelSet) -> InputMesh:
    """A surface gets none, as a gradient at a ridge mixes those of two faces."""
    if input_mesh.is_surface:
        return input_mesh
    mesh, gradients = input_mesh.mesh, input_mesh.device.fetch(gradients_of(input_mesh, level_set))
    slopes = np.column_stack([gradients, np.einsum("ij,ij->i", gradients, _offsets(input_mesh, mesh))])
    fields = mesh.point_data | {SLOPES: like(input_mesh.device, slopes, mesh.points)}
    return dataclasses.replace(input_mesh, mesh=dataclasses.replace(mesh, point_data=fields))


def correct_field(input_mesh: InputMesh, mesh: Mesh, name: str, value: float, on_level: np.ndarray) -> None:
    """No vertex changes sides, one that has not moved keeps its bits, and there is no new extreme."""
    values = on_host(mesh.point_data[name]).copy()
    if SLOPES in mesh.point_data:
        slopes, flat = on_host(mesh.point_data.pop(SLOPES)), values.reshape(-1)
        change = (np.einsum("ij,ij->i", slopes[:, :-1], _offsets(input_mesh, mesh)) - slopes[:, -1]) / 2
        new = on_host(mesh.summary.old_to_new)
        old = np.flatnonzero(new != ABSENT)
        stayed = (on_host(input_mesh.mesh.points)[old] == on_host(mesh.points)[new[old]]).all(axis=1)
        change[new[old[stayed]]] = 0.0
        most, given = MOST_CORRECTION * np.abs(flat - value), on_host(input_mesh.mesh.point_data[name])
        flat[:] = np.clip(flat + np.clip(change, -most, most), given.min(), given.max())
    values[on_level] = value
    mesh.point_data[name] = like(input_mesh.device, values, mesh.point_data[name])
