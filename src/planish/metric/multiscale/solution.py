"""`planish.metric.from_field` and `planish.metric.hessian`."""

import math
import os
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from planish.domain.checks import checked_number
from planish.domain.input import InputMesh, load
from planish.domain.options import METRIC_COST, Options
from planish.domain.periodicity import find_periodicity
from planish.errors import PlanishError
from planish.geometry.model import GeometryModel, build_geometry
from planish.memory import Array
from planish.mesh.mesh import Mesh
from planish.metric.algebra import load_for_metric, tensors_of
from planish.metric.boundary_layer import check_layer_options
from planish.metric.gradation import growth_rate
from planish.metric.inputs import Field, take_field, take_fields
from planish.metric.limits import limits_for
from planish.metric.multiscale.bodies import Body, find_body, sharpen_body
from planish.metric.multiscale.curved_count import CurvedCount
from planish.metric.multiscale.fitting import Fitter, default_max_size, reachable, uniform
from planish.metric.multiscale.knife_edges import sharpen_knife_edges
from planish.metric.multiscale.normalisation import merge_curvature, optimal_shapes
from planish.metric.multiscale.recovery import Noise, recover
from planish.metric.multiscale.shocks import blunt_shocks
from planish.metric.multiscale.wall_layers import LayerOptions, WallLayers, find_layers
from planish.metric.packing import row_width, unpack
from planish.topology.adjacency import Neighbours, find_neighbours

MAX_STRETCH = 1000.0
GRADATION = 1.5
# The p of the norm of the error. Round a body the L2 norm spends a third of the cells on the far wake.
NORM, FLOW_NORM = 2.0, 4.0
PRINTED = 1e-10  # of a field's range: what a text file may have lost of it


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


def merged_curvatures(input_mesh: InputMesh, neighbours: Neighbours, fields: list[Field]) -> Array:
    """The intersection of |H| for every column of every field, each over the field's range."""
    shape = input_mesh.vertex_count, row_width(input_mesh.dimension) - 1
    merged = input_mesh.device.zeros(shape, np.float64)
    for field in fields:
        if field.span > 0.0:
            hessians, width = _hessians(input_mesh, neighbours, field, PRINTED), field.columns.shape[1]
            input_mesh.device.run(merge_curvature, len(merged), hessians, width, 1.0 / field.span, merged)
    return merged


class Goal(NamedTuple):
    """See `from_field`."""

    cells: float | None
    error: float | None
    norm: float | None
    min_size: float | None
    max_size: float | None
    max_stretch: float | None

    def checked(self) -> "Goal":
        if self.cells is not None and self.error is not None:
            raise PlanishError("give either cells or error, not both")
        for name, number in (("cells", self.cells), ("error", self.error)):
            if number is not None and math.isinf(checked_number(name, number)):
                raise PlanishError(f"{name} must be finite")
        norm = None if self.norm is None else checked_number("norm", self.norm, 1, or_equal=True)
        limits_for(self.min_size, self.max_size, self.max_stretch)
        return self._replace(norm=norm)


def from_field(
    mesh: Mesh,
    values: Any,
    *,
    cells: float | None = None,
    error: float | None = None,
    norm: float | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    max_stretch: float | None = MAX_STRETCH,
    gradation: float | None = GRADATION,
    first_layer: Mapping[Any, float] | None = None,
    layer_growth: float | None = None,
    keep_layers: bool = True,
    boundary: str = "slide",
    materials: str | None = None,
    feature_angle: float | None = None,
    tolerance: float | None = None,
    geometry: Mesh | str | os.PathLike[str] | None = None,
    max_deviation: float | Mapping[Any, float] | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Any:
    """The (n, d, d) metric in which `adapt` makes the mesh that interpolates a field best.

    Args:
        values: a vertex or cell field with rows of any shape, its name, or a list of such. Each is measured
            against its own range of values, and every component is resolved.
        cells: how many cells the adapted mesh is to have, with limits, gradation, boundary layers and
            curved boundaries. By default, as many as the mesh has now.
        error: instead of `cells`, the interpolation error to aim at, as a share of the field's range.
        norm: the p of the Lp norm of the error. 1 attends to weak features, and `inf` to the strongest only.
            By default 2; but for a count, 4 round a body in a far field or with a boundary layer.
        min_size, max_size: bounds on the length of edges. By default the largest is an eighth of the
            diagonal of the bounding box, or more where `cells` or `min_size` needs that.
        max_stretch: the greatest ratio of two sizes at one point, or None.
        gradation: the factor by which size may grow over one edge, or None.
        first_layer, layer_growth: those that `adapt` will be given. The metric leaves their layers room in
            the count, and does not keep the layers that those walls have now.
        keep_layers: whether the boundary layers that the mesh has keep their first height.
        boundary, materials, feature_angle, tolerance, geometry, max_deviation: those that `adapt` will be
            given. The count includes the cells that they ask for on curved boundaries.

    Raises:
        PlanishError: a field is unknown or not finite, or the limits or the layers rule out the count.
    """
    goal = Goal(cells, error, norm, min_size, max_size, max_stretch).checked()
    check_layer_options(first_layer, layer_growth, may_be_kept=True)
    rate = None if gradation is None else growth_rate(gradation)
    shape = feature_angle, tolerance, None, geometry, max_deviation
    options = Options(device, threads, boundary, None, materials, *shape, stretches=True)
    input_mesh = load(options.device_for(mesh, METRIC_COST), mesh, materials)
    fields, neighbours = take_fields(input_mesh, values), _neighbours(input_mesh)
    model = build_geometry(input_mesh, options, find_periodicity(input_mesh))
    fitter = Fitter(input_mesh, neighbours, rate)
    asked = LayerOptions(first_layer, layer_growth, keep_layers)
    layers, body = find_layers(model, fitter.graph, fields, asked), find_body(input_mesh)
    fit(fitter, model, fields, goal, body, layers)
    return tensors_of(input_mesh, fitter.rows)


def fit(
    fitter: Fitter,
    model: GeometryModel,
    fields: list[Field],
    goal: Goal,
    body: Body | None,
    layers: WallLayers | None,
) -> None:
    """Write the metric into the fitter's rows."""
    cells, error, norm, min_size, max_size, max_stretch = goal
    input_mesh, neighbours, dimension = fitter.input, fitter.graph.neighbours, fitter.dimension
    limits = limits_for(min_size, max_size, max_stretch)
    norm = norm or (FLOW_NORM if error is None and (layers or body) else NORM)

    merged, diagonal = merged_curvatures(input_mesh, neighbours, fields), math.dist(*input_mesh.box)
    if body and not layers and error is None:
        blunt_shocks(*fitter.in_whole(model, body), fitter.points, merged)
    sharpen_knife_edges(input_mesh, merged, norm, body.extent if body else diagonal)
    if body and not layers:
        sharpen_body(input_mesh, body, merged, norm)
    peak = fitter.peak(merged)
    shapes = optimal_shapes(input_mesh.device, merged, peak, diagonal, norm, limits)
    if layers:
        layers.smooth(shapes)

    if not (complexity := fitter.volume(shapes, limits_for())) > 0.0:
        raise PlanishError("all cells of the mesh are flat")
    wanted = float(fitter.cell_count if cells is None else cells)
    if max_size is None:
        largest = default_max_size(fitter, shapes, diagonal, wanted if error is None else math.inf)
        limits = limits._replace(low=min(largest**-2.0, limits.high))
    if error is None:
        wanted = reachable(fitter, shapes, limits, wanted, {"min_size": min_size, "max_size": max_size})
        fitter.layers = layers
        if layers:
            alone = partial(fitter.count, shapes, 1.0, uniform(limits.low))
            wanted = layers.make_room(alone, wanted, cells is not None)
        factor = (wanted / complexity) ** (2.0 / dimension)
        if model.patches:
            curved = CurvedCount(model, fitter.predict, min_size or 0.0)
            wanted = fitter.allow_for(curved, shapes, limits, wanted, factor)
        fitter.meet(shapes, limits, wanted, factor)
    else:
        # A unit cell's mean error is trace(M⁻¹|H|) / 4(d + 2).
        mean = complexity / fitter.volume(shapes, uniform(1.0))
        factor = dimension / (4 * (dimension + 2)) * peak / error * mean ** (1 / norm)
        fitter.write(shapes, factor, limits, True)
        fitter.layers = layers
        fitter.write(fitter.written, 1.0, limits)
