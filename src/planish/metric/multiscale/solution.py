"""`planish.metric.from_field` and `planish.metric.hessian`."""

import math
from functools import partial
from typing import Any

import numpy as np

from planish.domain.checks import checked_number
from planish.domain.input import InputMesh
from planish.errors import PlanishError
from planish.memory import Array
from planish.mesh.mesh import Mesh
from planish.metric.algebra import load_for_metric, tensors_of
from planish.metric.gradation import Ellipsoids, Graph, growth_rate, new_ellipsoids, spread_sizes
from planish.metric.inputs import Field, take_field, take_fields
from planish.metric.limits import Limits, limits_for
from planish.metric.multiscale.normalisation import find_factor, merge_curvature, optimal_shapes, write_scaled
from planish.metric.multiscale.recovery import Noise, recover
from planish.metric.packing import row_width, unpack
from planish.metric.prediction import Predictor
from planish.topology.adjacency import Neighbours, find_neighbours

MAX_STRETCH = 1000.0
GRADATION = 1.5
LARGEST_SHARE = 0.125  # of the bounding box's diagonal: with fewer cells across, counts cannot be foretold
FLAT_SHARE = 0.25  # of the cells: the most that the default largest size may ask for by itself
PRINTED = 1e-10  # of a field's range: what a text file may have lost of it
COUNT_TOLERANCE = 0.005
GRADED_TOLERANCE = 0.1  # what is left is made up by scaling, which alters the gradation by a few per cent
UNMET = 0.1  # a count that the limits miss by more is refused


def _neighbours(input_mesh: InputMesh) -> Neighbours:
    points, stars = input_mesh.background
    if points.shape[1] == stars.elements.shape[1]:
        raise PlanishError("Hessians cannot be recovered on a surface in 3D: give sizes or tensors instead")
    return find_neighbours(input_mesh.device, stars, len(points))


def _hessians(input_mesh: InputMesh, neighbours: Neighbours, field: Field, floor: float = 0.0) -> Array:
    noise = Noise(floor * field.span, *field.rounding)
    return recover(input_mesh.device, input_mesh.background, neighbours, field.columns, field.on_cells, noise)


def hessian(mesh: Mesh, values: Any, *, device: str = "auto", threads: int | None = None) -> Any:
    """The second derivatives of a field at the vertices. They are exact for a quadratic.

    Args:
        values: a vertex or cell field, or its name. Rows of shape s give a result of shape (n, *s, d, d).
    """
    input_mesh = load_for_metric(mesh, device, threads)
    field = take_field(input_mesh, values)
    if field.columns.shape[1] != math.prod(field.row_shape):
        raise PlanishError("the field is complex: give its real and imaginary parts")
    rows, dimension = _hessians(input_mesh, _neighbours(input_mesh), field), input_mesh.dimension
    tensors = unpack(input_mesh.device, rows, dimension)
    return input_mesh.hand_back(tensors.reshape((len(mesh.points), *field.row_shape, dimension, dimension)))


class _Fitter:
    """Scales ellipsoids into `rows` and `written`, within the limits and the gradation."""

    def __init__(self, input_mesh: InputMesh, neighbours: Neighbours, rate: float | None) -> None:
        self.device = input_mesh.device
        self.points = input_mesh.points
        self.dimension = input_mesh.dimension
        self.graph, self.rate = Graph(self.points, neighbours), rate
        self.shrunk = False  # whether the last gradation changed anything
        self.rows = self.device.empty((len(self.points), row_width(self.dimension)), np.float64)
        self.written = new_ellipsoids(self.device, *self.points.shape)
        self.predict = Predictor(self.device, self.points, input_mesh.cells)

    def write(self, shapes: Ellipsoids, factor: float, limits: Limits, graded: bool = False) -> None:
        self.device.run(write_scaled, len(self.rows), shapes, factor, limits, self.rows, self.written)
        if graded and self.rate is not None:
            self.shrunk = spread_sizes(self.device, self.graph, self.rows, self.rate, self.written)

    def count(self, shapes: Ellipsoids, factor: float, limits: Limits, graded: bool = False) -> float:
        self.write(shapes, factor, limits, graded)
        return self.predict(self.rows)

    def volume(self, shapes: Ellipsoids, limits: Limits) -> float:
        """The size of the domain in the metric, in mean cells."""
        self.write(shapes, 1.0, limits)
        return self.predict(self.rows, in_box=False)

    def meet(self, shapes: Ellipsoids, limits: Limits, cells: float, factor: float) -> None:
        def solve(shapes: Ellipsoids, start: float, graded: bool, tolerance: float) -> float:
            count_at = partial(self.count, shapes, limits=limits, graded=graded)
            return find_factor(count_at, cells, start, 0.5 * self.dimension, tolerance)

        if self.rate is not None:
            factor = solve(shapes, factor, False, GRADED_TOLERANCE)
            factor = solve(shapes, factor, True, GRADED_TOLERANCE)
        if self.shrunk:
            shapes, self.written, factor = self.written, shapes, 1.0
        solve(shapes, factor, False, COUNT_TOLERANCE)


def _uniform(value: float) -> Limits:
    return Limits(value, value, 1.0)


def _reachable(
    fitter: _Fitter, shapes: Ellipsoids, limits: Limits, cells: float, given: dict[str, Any]
) -> float:
    """The count nearest to `cells` that the limits allow, if that is near enough."""
    for name, value, word in (("max_size", limits.low, "least"), ("min_size", limits.high, "most")):
        if given[name]:
            bound = fitter.count(shapes, 1.0, _uniform(value))
            excess = math.log(bound / cells) * (1 if word == "least" else -1)
            if excess > UNMET:
                raise PlanishError(
                    f"cells={cells:,.0f} cannot be met: {name}={given[name]:g} makes at {word} {bound:,.0f} "
                    "cells. Change one of the two"
                )
            cells = bound if excess > 0.0 else cells
    return cells


def from_field(
    mesh: Mesh,
    values: Any,
    *,
    cells: float | None = None,
    error: float | None = None,
    norm: float = 2,
    min_size: float | None = None,
    max_size: float | None = None,
    max_stretch: float | None = MAX_STRETCH,
    gradation: float | None = GRADATION,
    device: str = "auto",
    threads: int | None = None,
) -> Any:
    """The (n, d, d) metric in which `adapt` makes the mesh that interpolates a field best.

    Args:
        values: a vertex or cell field with rows of any shape, its name, or a list of such. Each is measured
            against its own range of values, and every component is resolved.
        cells: how many cells the adapted mesh is to have, with limits and gradation applied. By default, as
            many as the mesh has now.
        error: instead of `cells`, the interpolation error to aim at, as a share of the field's range.
        norm: the p of the Lp norm of the error. 1 attends to weak features, and `inf` to the strongest only.
        min_size, max_size: bounds on the length of edges. By default the largest is an eighth of the
            diagonal of the bounding box, or more where `cells` or `min_size` needs that.
        max_stretch: the greatest ratio of two sizes at one point, or None.
        gradation: the factor by which size may grow over one edge, or None.

    Raises:
        PlanishError: a field is unknown or not finite, or the limits rule out the count.
    """
    if cells is not None and error is not None:
        raise PlanishError("give either cells or error, not both")
    for name, number in (("cells", cells), ("error", error)):
        if number is not None and math.isinf(checked_number(name, number)):
            raise PlanishError(f"{name} must be finite")
    norm, limits = checked_number("norm", norm, 1, or_equal=True), limits_for(min_size, max_size, max_stretch)
    rate = None if gradation is None else growth_rate(gradation)
    input_mesh = load_for_metric(mesh, device, threads)
    fields = take_fields(input_mesh, values)
    neighbours = _neighbours(input_mesh)
    dimension = input_mesh.dimension
    merged = input_mesh.device.zeros((len(mesh.points), row_width(dimension) - 1), np.float64)
    for field in fields:
        if field.span > 0.0:
            hessians, width = _hessians(input_mesh, neighbours, field, PRINTED), field.columns.shape[1]
            input_mesh.device.run(merge_curvature, len(merged), hessians, width, 1.0 / field.span, merged)
    shapes, peak = optimal_shapes(input_mesh.device, merged, dimension, norm, limits)

    fitter, diagonal = _Fitter(input_mesh, neighbours, rate), math.dist(*input_mesh.box)
    complexity, largest = fitter.volume(shapes, limits_for()), LARGEST_SHARE * diagonal
    if not complexity > 0.0:
        raise PlanishError("all cells of the mesh are flat")
    wanted = float(input_mesh.cell_count if cells is None else cells)
    if max_size is None:
        # The largest size must leave most of the cells for the field.
        while (
            error is None
            and largest < diagonal
            and fitter.count(shapes, 1.0, _uniform(largest**-2.0)) > FLAT_SHARE * wanted
        ):
            largest *= math.sqrt(2.0)
        limits = limits._replace(low=min(largest**-2.0, limits.high))
    if error is None:
        wanted = _reachable(fitter, shapes, limits, wanted, {"min_size": min_size, "max_size": max_size})
        fitter.meet(shapes, limits, wanted, (wanted / complexity) ** (2.0 / dimension))
    else:
        # A unit cell's mean error is trace(M⁻¹|H|) / 4(d + 2).
        mean = complexity / fitter.volume(shapes, _uniform(1.0))
        factor = dimension / (4 * (dimension + 2)) * peak / error * mean ** (1 / norm)
        fitter.write(shapes, factor, limits, True)
        fitter.write(fitter.written, 1.0, limits)
    return tensors_of(input_mesh, fitter.rows)
