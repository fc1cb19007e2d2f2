"""Vertex fields, read from the input mesh at new points."""

from typing import Any

import numpy as np

from planish.compute import Device, Table, kernel
from planish.compute.primitives import pick
from planish.compute.rows import as_type
from planish.memory import Array
from planish.mesh.exchange import like
from planish.mesh.location import Background, first_cell, walk


@kernel
def _interpolate(
    vertex: int, source: Background, points: Table, width: int, values: Table, result: Table
) -> None:
    if points[vertex] != source.points[vertex]:
        cell, weights, _ = walk(source, first_cell(source.stars, vertex), points[vertex])
        corners = source.stars.elements[cell]
        for column in range(width):
            value = 0.0
            for corner in range(len(corners)):
                value += pick(weights, corner) * values[pick(corners, corner) * width + column]
            result[vertex * width + column] = value


def moved_fields(device: Device, source: Background, points: Array, fields: dict[str, Any]) -> dict[str, Any]:
    """The vertex fields of a mesh whose vertices have moved from `source.points` to `points`."""
    carried = dict(fields)
    for name, given in fields.items():
        if "float" in str(given.dtype):
            values = as_type(device, given, np.float64)
            result, flat = device.clone(values), (values.size,)
            width = values.size // len(points)
            device.run(
                _interpolate, len(points), source, points, width, values.reshape(flat), result.reshape(flat)
            )
            carried[name] = like(device, result, given)
    return carried
