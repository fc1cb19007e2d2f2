"""Bring a caller's coordinates and vertex numbers to a device, and refuse those that kernels cannot use."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from planish.compute import Device, Table, kernel, reduce
from planish.compute.primitives import atomic_min, entry, set_entry
from planish.compute.rows import as_type
from planish.errors import PlanishError
from planish.io.ids import cell_name, vertex_names
from planish.memory import Array
from planish.mesh.exchange import on_host
from planish.mesh.mesh import Mesh
from planish.topology.elements import ABSENT
from planish.topology.faults import Faults

# Qualities are ratios of sixth powers of lengths, which must neither overflow nor vanish.
LARGEST_COORDINATE = 1e30
SMALLEST_EXTENT = 1e-30

OUT_OF_RANGE, REPEATED = range(2)


def checked_points(device: Device, mesh: Mesh, points: Any) -> tuple[Array, np.ndarray]:
    """The coordinates as float64, perhaps still the caller's own, and their lowest and highest values."""
    array = as_type(device, points, np.float64)
    box = np.array([reduce(device, array, "min"), reduce(device, array, "max")])
    if not (np.abs(box) <= LARGEST_COORDINATE).all():
        values = device.fetch(array)
        vertex = int(np.argmin((np.abs(values) <= LARGEST_COORDINATE).all(axis=1)))
        raise PlanishError(
            f"{vertex_names(mesh, [vertex])} is at {tuple(values[vertex].tolist())}: "
            f"coordinates must be finite, and at most {LARGEST_COORDINATE:g} in size"
        )
    if math.dist(*box) < SMALLEST_EXTENT:
        raise PlanishError(f"the mesh has no extent: all its vertices are at {tuple(box[0].tolist())}")
    return array, box


@kernel
def _copy_rows(i: int, given: Table, width: int, vertex_count: int, rows: Table, faults: Table) -> None:
    for column in range(len(rows[0])):
        vertex = given[i * width + column] if column < width else ABSENT
        if column < width and not 0 <= vertex < vertex_count:
            atomic_min(faults, OUT_OF_RANGE, i)
        for earlier in range(column if column < width else 0):
            if entry(rows, i, earlier) == vertex:
                atomic_min(faults, REPEATED, i)
        set_entry(rows, i, column, vertex)


def integers(device: Device, values: Any, name: str) -> Array:
    """Whole numbers as int32 or int64 on the device."""
    array = device.borrow(values)
    if array.dtype.kind not in "iub" and array.nbytes:
        raise PlanishError(f"{name} must be integers, not {array.dtype}")
    return array if array.dtype == np.int32 else as_type(device, array, np.int64)


def copy_checked(device: Device, mesh: Mesh, given: Any, name: str, rows: Array) -> None:
    """Fill `rows` with the vertex numbers of cells, facets or edges, padded with ABSENT."""
    array = integers(device, given, f"{name}s")
    (count, width), vertex_count = array.shape, len(mesh.points)
    faults = Faults(device, 2)
    device.run(_copy_rows, count, array.reshape((count * width,)), width, vertex_count, rows, faults.table)
    causes = f"but they run from 0 to {vertex_count - 1}", "which names one of them twice"
    for number, cause in zip(faults.first(), causes, strict=True):
        if number is not None:
            vertices = vertex_names(mesh, device.fetch(array[number : number + 1])[0].tolist())
            owner = cell_name(mesh, number) if given is mesh.cells else f"{name} {number}"
            raise PlanishError(f"{owner} has {vertices}, {cause}")


def checked_number(name: str, value: Any, above: float = 0.0, *, or_equal: bool = False) -> float:
    if not isinstance(value, Real) or not (float(value) >= above if or_equal else float(value) > above):
        bound = f"of at least {above:g}" if or_equal else f"above {above:g}"
        raise PlanishError(f"{name} must be a number {bound}, not {value!r}")
    return float(value)


def check_threshold(threshold: Any) -> None:
    if threshold is not None and checked_number("threshold", threshold) >= 1:
        raise PlanishError(f"threshold must be a mean ratio between 0 and 1, not {threshold!r}")


def check_sweeps(sweeps: Any) -> None:
    if not isinstance(sweeps, Integral) or sweeps < 0:
        raise PlanishError(f"sweeps must be a whole number that is not negative, not {sweeps!r}")


def checked_mesh(mesh: Any) -> Mesh:
    if not isinstance(mesh, Mesh):
        raise PlanishError(f"expected a planish.Mesh, not {type(mesh).__name__}")
    return mesh


def checked_vertices(name: str, given: Any, count: int) -> np.ndarray:
    vertices = on_host(given).astype(np.int64)
    if len(strays := vertices[(vertices < 0) | (vertices >= count)]):
        raise PlanishError(f"{name}: there is no vertex {strays[0]}; they run from 0 to {count - 1}")
    return vertices
