"""Lay boundary layers over the metric from a field: those that the mesh has, and those that `adapt` adds."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from planish.compute import Table, kernel
from planish.compute.primitives import scale
from planish.errors import PlanishError
from planish.geometry.model import GeometryModel
from planish.memory import Array
from planish.metric.boundary_layer import (
    DEFAULT_GROWTH,
    MADE,
    Layers,
    flag_walls,
    rate_for,
    rate_round_edges,
    wall_size,
)
from planish.metric.corrections import turning
from planish.metric.corrections.caps import impose_caps
from planish.metric.fronts import Graph
from planish.metric.gradation import Ellipsoids
from planish.metric.inputs import Field
from planish.metric.layer_count import layer_cells
from planish.metric.limits import at_least, free_along
from planish.metric.multiscale.first_heights import FirstHeights, FirstRow, first_heights
from planish.metric.multiscale.layer_origin import is_deliberate
from planish.metric.multiscale.nearness import Nearness, nearness_to, normal_of
from planish.metric.multiscale.wall_hessians import smooth_along_walls
from planish.numerics.tensors import add_outer, as_metric, squared_length
from planish.topology.elements import ABSENT

# The field may not make a layer finer up to this many first heights from its wall. That bound then falls by
# so much for each further height, which ends it within the last of these depths.
HELD, RELEASE, RELEASED = 8.0, 0.4, 20.0
# A layer that is kept takes the gentlest of these growths that leaves it no more than a share of the cells.
GROWTHS, MOST_SHARE = (DEFAULT_GROWTH, 1.25, 1.3, 1.4, 1.5), 0.6
UNEVEN = {2: 1.08, 3: 1.0}  # the cells that `adapt` makes where it caps a metric, over what that implies


class LayerOptions(NamedTuple):
    """See `from_field`."""

    heights: Mapping[Any, float] | None
    growth: float | None
    keep: bool


class Profile(NamedTuple):
    """The size across a layer is `first + rate × depth`, all in first heights."""

    first: float
    rate: float


@kernel
def _bound_near_wall(vertex: int, near: Nearness, profile: Profile, both_ways: int, rows: Table) -> None:
    """Keep the size across the wall from falling below the profile, and perhaps from rising above it."""
    height, depth = near.heights[vertex], near.depths[vertex]
    if depth < RELEASED:
        tensor, normal = rows[vertex][:-1], normal_of(near, vertex)
        size, own = profile.first + profile.rate * depth, squared_length(tensor, normal) ** -0.5 / height
        own = max(own, size - (profile.rate + RELEASE) * max(depth - HELD, 0.0))
        own = min(own, size) if both_ways else own
        rows[vertex] = as_metric(add_outer(free_along(tensor, normal), normal, (own * height) ** -2.0))


@kernel
def _impose(vertex: int, near: Nearness, profile: Profile, rows: Table) -> None:
    size = (profile.first + profile.rate * near.depths[vertex]) * near.heights[vertex]
    rows[vertex] = at_least(rows[vertex], scale(near.across[vertex], size**-2.0))


def _given_heights(model: GeometryModel, heights: Mapping[Any, float]) -> np.ndarray:
    """For each element of the input. Where tags overlap the lower counts, as it does in `adapt`."""
    given, mesh = np.zeros(model.input.element_count), model.input
    for tag, height in sorted(heights.items(), key=lambda item: -item[1]):
        given[flag_walls(model, [tag])[0] > 0] = height
    rows = mesh.device.fetch(mesh.elements[mesh.cell_count : mesh.element_count])
    given[mesh.cell_count :][rows[:, mesh.dimension - 1] == ABSENT] = 0.0  # an edge in 3D has no normal
    return given


class WallLayers:
    """What layers do to metric rows at the input's vertices, and to their count."""

    def __init__(self, model: GeometryModel, graph: Graph, kept: list[Nearness], asked: LayerOptions) -> None:
        """`kept` is the nearness to the layers that stay, and to their edges and corners."""
        self._model, self._graph, self._mesh, self._kept = model, graph, model.input, kept
        self._new_growth = asked.growth or DEFAULT_GROWTH
        self._new = Layers(model, asked.heights, self._new_growth, False) if asked.heights else None
        self._near_new = next(nearness_to(model, _given_heights(model, asked.heights or {})), None)
        self._growths = (asked.growth,) if asked.growth else GROWTHS
        self._growth = self._growths[0]

    def smooth(self, shapes: Ellipsoids) -> None:
        """Rid the field's ellipsoids of the noise in the layers, in place."""
        for near in filter(None, (self._near_new, *self._kept[:1])):
            smooth_along_walls(self._mesh.device, near, self._graph.neighbours, shapes)

    def lay_over(self, rows: Array) -> None:
        """Change the rows in place. New layers only get room, as the mesh may be too coarse to hold them."""
        device, dimension = self._mesh.device, self._mesh.dimension
        if self._near_new:
            rate = rate_for(self._new_growth, dimension)
            profile = Profile(wall_size(rate, dimension), rate)
            device.run(_bound_near_wall, len(rows), self._near_new, profile, 0, rows)
        rate = rate_for(self._growth, dimension)
        profile = Profile(wall_size(rate, dimension) / MADE[dimension], rate)
        for near in self._kept[:1]:
            device.run(_bound_near_wall, len(rows), near, profile, 1, rows)
        for near in self._kept:
            device.run(_impose, len(rows), near, profile, rows)
            profile = profile._replace(rate=rate_round_edges(rate))

    def count(self, rows: Array, predict: Callable[[Array], float]) -> float:
        """The cells that `adapt` makes of rows that the layers lie over, with its caps and the new layers."""
        device, capped = self._mesh.device, self._mesh.device.clone(rows)
        caps = turning.find_turning(device, self._graph, capped)[0]
        impose_caps(device, caps, capped, 0.0, self._graph, turning.GROWTH)
        cells = UNEVEN[self._mesh.dimension] * predict(capped)
        return cells + (layer_cells(self._model, self._new, capped) if self._new else 0.0)

    def make_room(self, alone: Callable[[], float], cells: float, given: bool) -> float:
        """Choose the growth, and return the count to aim at. `alone` counts the layers without the field."""
        for growth in self._growths:
            self._growth = growth
            if (least := alone()) <= MOST_SHARE * cells:
                return cells
        if given and least > cells:
            heights = [np.median(self._mesh.device.fetch(near.heights)) for near in self._kept[:1]]
            kept = f", to keep the mesh's first height of about {heights[0]:.2g}" if heights else ""
            raise PlanishError(
                f"cells={cells:,.0f} cannot be met: the boundary layer alone takes about {least:,.0f} cells"
                f"{kept}. Ask for more cells, or give its walls a higher first_layer"
            )
        return cells if given else least / MOST_SHARE


def _kept_layers(
    model: GeometryModel, found: FirstHeights, fields: list[Field], asked: LayerOptions
) -> list[Nearness]:
    """All, if they look designed or a growth has been given for them; or else the surer ones alone."""
    heights = np.where(_given_heights(model, asked.heights or {}) > 0.0, 0.0, found.heights)
    while near := list(nearness_to(model, heights)):
        row = FirstRow(found.rows[heights > 0.0].min())
        if asked.growth or is_deliberate(model.input, near[0].depths, fields, row):
            break
        heights = heights * (found.rows > row)
    return near


def find_layers(
    model: GeometryModel, graph: Graph, fields: list[Field], asked: LayerOptions
) -> WallLayers | None:
    found = first_heights(model.input, fields) if asked.keep else None
    kept = _kept_layers(model, found, fields, asked) if found else []
    return WallLayers(model, graph, kept, asked) if kept or asked.heights else None
