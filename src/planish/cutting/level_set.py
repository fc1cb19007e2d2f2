"""The caller's level set: checked values at the vertices and, of a function, the roots between them."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from planish.compute import Table, kernel, reduce, select
from planish.compute.rows import as_type
from planish.cutting.tuning import ROOT_STEPS, ROOT_TOLERANCE, ROUNDING, SAME_VALUES
from planish.domain.input import InputMesh
from planish.errors import PlanishError
from planish.fields.level_sets import as_stored
from planish.geometry.patches import Patches
from planish.memory import Array
from planish.mesh.exchange import on_host
from planish.mesh.level_sets import may_be_level_set
from planish.mesh.mesh import Mesh
from planish.numerics.vectors import higher, lower


def field_of(mesh: Mesh, level_set: Any) -> str | None:
    """The vertex field that the level set is, if it is one."""
    if not isinstance(level_set, str):
        return next((name for name, values in mesh.point_data.items() if values is level_set), None)
    if level_set not in mesh.point_data:
        known = ", ".join(map(repr, mesh.point_data)) or "none"
        raise PlanishError(f"level_set: there is no vertex field {level_set!r}; the mesh has {known}")
    return level_set


def checked_value(value: Any) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise PlanishError(f"value must be a finite number, not {value!r}")
    return float(value)


@kernel
def _subtract(i: int, given: Table, value: float, levels: Table, faults: Table) -> None:
    levels[i] = given[i] - value
    faults[i] = not math.isfinite(levels[i])


@kernel
def _clamp(i: int, points: Table, box: Table, clamped: Table) -> None:
    clamped[i] = lower(higher(points[i], box[0]), box[1])


class LevelSet:
    """A level is the caller's number less `value`: negative inside, and positive outside.

    A function may be known only on the mesh, as an interpolant is, so it is not asked beyond the mesh's box.
    """

    def __init__(self, input_mesh: InputMesh, given: Any, value: float) -> None:
        self._input, self._value = input_mesh, value
        self._box = input_mesh.box[:, : input_mesh.space]
        self.function: Callable[[Any], Any] | None = given if callable(given) else None
        if self.function:
            given = self._call(input_mesh.points)
        elif name := field_of(input_mesh.mesh, given):
            given = input_mesh.mesh.point_data[name]
            self._value = as_stored(value, given)
        self.at_vertices = self._levels(given, input_mesh.points, "vertex")

    def sampled_field(self) -> str | None:
        """The vertex field that holds the values of a function, if there is one."""
        fields = self._input.mesh.point_data if self.function else {}
        for name in (name for name, field in fields.items() if may_be_level_set(field)):
            own = self._input.device.fetch(self.at_vertices)
            if np.abs(on_host(fields[name]).ravel() - self._value - own).max() < SAME_VALUES * np.ptp(own):
                return name
        return None

    def allow_for(self, patches: Patches | None) -> None:
        """Open the sides of the box through which a curved boundary bulges."""
        if patches and self.function:
            nets = patches.nets.reshape((-1, self._input.space))
            hull = np.array([reduce(self._input.device, nets, how) for how in ("min", "max")])
            outward, slack = np.array([[-1.0], [1.0]]), ROUNDING * np.abs(hull).max()
            self._box = np.where(outward * (hull - self._box) > slack, outward * math.inf, self._box)

    def _call(self, points: Array) -> Any:
        assert self.function
        device, clamped = self._input.device, self._input.device.empty(points.shape, np.float64)
        device.run(_clamp, len(points), points, device.borrow(np.ascontiguousarray(self._box)), clamped)
        return self.function(self._input.hand_back(self._input.with_height(clamped)))

    def _levels(self, given: Any, points: Array, noun: str, finite: bool = True) -> Array:
        device, count = self._input.device, len(points)
        given = given if hasattr(given, "shape") else np.asarray(given)
        if not any(kind in str(given.dtype) for kind in ("float", "int", "bool")):
            raise PlanishError("level_set must be real numbers, the name of a vertex field, or a function")
        if tuple(given.shape) not in ((count,), (count, 1)):
            raise PlanishError(
                f"level_set must give one number for each {noun}, {count:,} in all, but its shape is "
                f"{tuple(given.shape)}"
            )
        levels, faults = device.empty(count, np.float64), device.empty(count, np.uint8)
        device.run(
            _subtract,
            count,
            as_type(device, given, np.float64).reshape((count,)),
            self._value,
            levels,
            faults,
        )
        if finite and len(wrong := select(device, faults)):
            first = int(device.fetch(wrong)[0])
            level, place = (device.fetch(table[first : first + 1])[0] for table in (levels, points))
            where = f"vertex {first}, at" if noun == "vertex" else "the point"
            raise PlanishError(
                f"level_set is {level} at {where} ({', '.join(f'{x:.6g}' for x in place)}), and not finite "
                f"in {len(wrong):,} of {count:,} places; give a finite number everywhere"
            )
        return levels

    def at(self, points: np.ndarray, finite: bool = True) -> np.ndarray:
        """Of a function, at working points on the host. Those of a search need not give `finite` levels."""
        if not len(points):
            return np.empty(0)
        return self._input.device.fetch(self.on_device(self._input.device.borrow(points), finite))

    def on_device(self, points: Array, finite: bool = True) -> Array:
        return self._levels(self._call(points), points, "point", finite)

    def roots(self, starts: np.ndarray, ends: np.ndarray, near: np.ndarray, far: np.ndarray) -> np.ndarray:
        """The share of each segment at which a function is zero, given its opposite levels at the ends.

        This is regula falsi with Anderson and Björck's weights.
        """
        shares, left, ways = np.empty(len(starts)), np.arange(len(starts)), ends - starts
        kept, latest = np.zeros(len(starts)), np.ones(len(starts))
        for _ in range(ROOT_STEPS):
            shares[left] = trial = latest + (kept - latest) * (far / (far - near))
            level = self.at(starts[left] + trial[:, None] * ways[left])
            passed, weight = (level < 0) != (far < 0), 1 - level / far
            near = np.where(passed, far, near * np.where(weight > 0, weight, 0.5))
            going = (level != 0) & (np.abs(trial - latest) > ROOT_TOLERANCE)
            state = left, np.where(passed, latest, kept), trial, near, level
            left, kept, latest, near, far = (column[going] for column in state)
            if not len(left):
                break
        return shares
