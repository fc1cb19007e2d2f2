"""Scale the optimal metric to a count of cells."""

import math
from functools import partial
from typing import Any

import numpy as np

from planish.compute import reduce
from planish.domain.input import InputMesh
from planish.errors import PlanishError
from planish.geometry.model import GeometryModel
from planish.memory import Array
from planish.metric.fronts import Graph
from planish.metric.gradation import Ellipsoids, new_ellipsoids, spread_sizes
from planish.metric.limits import Limits
from planish.metric.multiscale.bodies import Body
from planish.metric.multiscale.curved_count import CurvedCount
from planish.metric.multiscale.normalisation import find_factor, write_scaled
from planish.metric.multiscale.wall_layers import WallLayers
from planish.metric.packing import row_width
from planish.metric.prediction import Predictor
from planish.topology.adjacency import Neighbours

LARGEST_SHARE = 0.125  # of the bounding box's diagonal: with fewer cells across, counts cannot be foretold
FLAT_SHARE = 0.25  # of the cells: the most that the default largest size may ask for by itself
LEAST_SHARE = 0.2  # of the cells: what the field gets, however many curved boundaries take
COUNT_TOLERANCE = 0.005
GRADED_TOLERANCE = 0.08  # of the sizes. Scaling makes up the rest, and alters the gradation by as much
UNMET = 0.1  # a count that the limits miss by more is refused


class Fitter:
    """Scales ellipsoids into `rows` and `written`, within the limits and the gradation, under `layers`.

    For a mesh that is a part of a greater one, `in_whole`, `total`, `peak` and `spread` must reach the rest.
    """

    def __init__(self, input_mesh: InputMesh, neighbours: Neighbours, rate: float | None) -> None:
        self.input, self.device = input_mesh, input_mesh.device
        self.points = input_mesh.points
        self.dimension, self.cell_count = input_mesh.dimension, input_mesh.cell_count
        self.graph, self.rate = Graph(self.points, neighbours, mixed=1), rate
        self.layers: WallLayers | None = None
        self.curved: CurvedCount | None = None
        self.shrunk = False  # whether the last gradation changed anything
        self.rows = self.device.empty((len(self.points), row_width(self.dimension)), np.float64)
        self.written = new_ellipsoids(self.device, *self.points.shape)
        self.predict = Predictor(self.device, self.points, input_mesh.cells)

    def in_whole(self, model: GeometryModel, body: Body) -> tuple[GeometryModel, Body]:
        """The same, with all the walls."""
        return model, body

    def total(self, cells: float) -> float:
        return cells

    def peak(self, curvatures: Array) -> float:
        return float(reduce(self.device, curvatures, "max").max())

    def spread(self, rate: float) -> bool:
        """Grade the rows, and say whether that has changed any."""
        return spread_sizes(self.device, self.graph, self.rows, rate, self.written)

    def write(self, shapes: Ellipsoids, factor: float, limits: Limits, graded: bool = False) -> None:
        self.device.run(write_scaled, len(self.rows), shapes, factor, limits, self.rows, self.written)
        if graded and self.rate is not None:
            self.shrunk = self.spread(self.rate)
        if self.layers:
            self.layers.lay_over(self.rows)

    def count(self, shapes: Ellipsoids, factor: float, limits: Limits, graded: bool = False) -> float:
        self.write(shapes, factor, limits, graded)
        return self.layers.count(self.rows, self._cells_of) if self.layers else self._cells_of(self.rows)

    def _cells_of(self, rows: Array) -> float:
        return self.total(self.predict(rows) + (self.curved(rows) if self.curved else 0.0))

    def allow_for(
        self, curved: CurvedCount, shapes: Ellipsoids, limits: Limits, cells: float, factor: float
    ) -> float:
        """Count what curved boundaries add, unless that is little at about this factor. Returns the aim."""
        self.write(shapes, factor, limits)
        if self.total(curved(self.rows)) < COUNT_TOLERANCE * cells:
            return cells
        plain, self.curved = self.count(shapes, 1.0, uniform(limits.low)), curved
        alone = self.count(shapes, 1.0, uniform(limits.low))
        return max(cells, alone + min(LEAST_SHARE * cells, cells - plain))

    def volume(self, shapes: Ellipsoids, limits: Limits) -> float:
        """The size of the domain in the metric, in mean cells."""
        self.write(shapes, 1.0, limits)
        return self.total(self.predict(self.rows, in_box=False))

    def meet(self, shapes: Ellipsoids, limits: Limits, cells: float, factor: float) -> None:
        def solve(shapes: Ellipsoids, start: float, graded: bool, tolerance: float) -> float:
            count_at = partial(self.count, shapes, limits=limits, graded=graded)
            return find_factor(count_at, cells, start, 0.5 * self.dimension, tolerance)

        if self.rate is not None:
            factor = solve(shapes, factor, False, GRADED_TOLERANCE)
            factor = solve(shapes, factor, True, self.dimension * GRADED_TOLERANCE)
        if self.shrunk:
            shapes, self.written, factor = self.written, shapes, 1.0
        solve(shapes, factor, False, COUNT_TOLERANCE)


def uniform(value: float) -> Limits:
    return Limits(value, value, 1.0)


def reachable(
    fitter: Fitter, shapes: Ellipsoids, limits: Limits, cells: float, given: dict[str, Any]
) -> float:
    """The count nearest to `cells` that the limits allow, if that is near enough."""
    for name, value, word in (("max_size", limits.low, "least"), ("min_size", limits.high, "most")):
        if given[name]:
            bound = fitter.count(shapes, 1.0, uniform(value))
            excess = math.log(bound / cells) * (1 if word == "least" else -1)
            if excess > UNMET:
                raise PlanishError(
                    f"cells={cells:,.0f} cannot be met: {name}={given[name]:g} makes at {word} {bound:,.0f} "
                    "cells. Change one of the two"
                )
            cells = bound if excess > 0.0 else cells
    return cells


def default_max_size(fitter: Fitter, shapes: Ellipsoids, diagonal: float, cells: float) -> float:
    """It must leave most of the cells for the field."""
    largest = LARGEST_SHARE * diagonal
    while largest < diagonal and fitter.count(shapes, 1.0, uniform(largest**-2.0)) > FLAT_SHARE * cells:
        largest *= math.sqrt(2.0)
    return largest
