"""The metric of `first_layer=`: thin across each wall, and growing with the distance from it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from planish.compute import Table, device_function, kernel, select
from planish.compute.primitives import Row, add, dot, filled, scale, sub
from planish.compute.rows import as_type, gather
from planish.domain.checks import checked_number
from planish.domain.input import InputMesh
from planish.errors import PlanishError
from planish.geometry.callback import asks_where, locate_on, true_points
from planish.geometry.distance import (
    Foot,
    Walls,
    fading,
    foot_on,
    span_of,
    walls_at,
    walls_of,
)
from planish.geometry.model import GeometryModel
from planish.geometry.wall_edges import mark_edges
from planish.memory import Array
from planish.mesh.parts import PartFinder
from planish.metric.limits import at_least
from planish.numerics.ellipsoids import greatest, least
from planish.numerics.spectral import compose, eigen
from planish.numerics.tensors import add_outer, as_metric, diagonal
from planish.numerics.vectors import lower, unit
from planish.topology.elements import ABSENT

DEFAULT_GROWTH = 1.2
CELL_HEIGHT = {2: 0.87, 3: 0.82}  # of a unit cell
MADE = {2: 1.0, 3: 0.89}  # the median height of first cells, over what they are made for. Measured
MOST_GROWTH = 2.0  # from one cell to the next; the cells of a steeper layer cannot all be of unit size
AROUND_EDGES = 0.4  # the rate round edges and corners, to save cells; but at most twice the wall's
OLD_CORNERS = 4.0  # first heights: up to this size, all that an old layer has made finer is undone
THINNEST = 1e-12  # of the largest coordinate


class Layer(NamedTuple):
    """Across `walls`, the size is `first + rate × distance`."""

    walls: Walls
    first: float
    rate: float
    rank: int
    beside: float  # the walls that end at each, over their rate; for the count


@device_function
def across_wall(rank: int, foot: Foot, point: Row) -> Row:
    """The projector onto the directions that leave the wall."""
    if rank == len(point) - 1 and foot.distance >= span_of(foot.corners):
        return add_outer(diagonal(point, 0.0), unit(sub(point, foot.flat)), 1.0)
    return add_outer(add_outer(diagonal(point, 1.0), foot.frame.along, -1.0), foot.frame.across, -1.0)


@kernel
def _impose(i: int, points: Table, layer: Layer, rows: Table) -> None:
    point = points[i]
    foot = foot_on(layer.walls, point)
    needed = scale(across_wall(layer.rank, foot, point), (layer.first + layer.rate * foot.distance) ** -2.0)
    rows[i] = at_least(rows[i], needed)


@kernel
def _clear(i: int, points: Table, layer: Layer, rows: Table) -> None:
    """Within a layer, raise the least size of a tensor to its next."""
    point, (values, axes) = points[i], eigen(rows[i][:-1])
    foot, others = foot_on(layer.walls, point), dot(values, filled(values, 1.0)) - greatest(values)
    following = max(others - least(values), least(values))
    size = layer.first + layer.rate * foot.distance
    if size < OLD_CORNERS * layer.first:
        following = min(following, size**-2.0)
    if size * size * following <= 1.0 + 1e-9:
        rows[i] = as_metric(compose(lower(values, filled(values, following)), axes))


def check_layer_options(heights: Any, growth: Any, may_be_kept: bool = False) -> None:
    """`may_be_kept` says that the growth may be meant for a layer that the mesh has."""
    if heights is None and growth is not None and not may_be_kept:
        raise PlanishError("layer_growth needs a first_layer")
    if growth is not None and checked_number("layer_growth", growth, 1) > MOST_GROWTH:
        raise PlanishError(f"layer_growth must be at most {MOST_GROWTH:g}, not {growth!r}")
    if heights is None:
        return
    if not isinstance(heights, Mapping) or not heights or None in heights:
        raise PlanishError(
            f"first_layer must give heights by tag or name, such as {{'wall': 1e-5}}, not {heights!r}"
        )
    for tag, height in heights.items():
        if checked_number(f"the first_layer of {tag!r}", height) == math.inf:
            raise PlanishError(f"the first_layer of {tag!r} must be finite")


def _flag_walls(
    mesh: InputMesh, finder: PartFinder, tag: Any, elements: np.ndarray, vertices: np.ndarray
) -> None:
    for kind, numbers in finder.find(tag, usual="facets"):
        if kind == "cells":
            raise PlanishError(
                f"first_layer: {tag!r} names cells, but a layer grows from tagged facets or edges"
            )
        if kind == "vertices":  # a set of nodes stands for the facets and ridges that it spans
            rows = mesh.device.fetch(mesh.elements[mesh.cell_count : mesh.element_count])
            spanned = np.isin(rows, [*numbers, ABSENT]).all(axis=1)
            ranks = np.where(spanned, (rows != ABSENT).sum(axis=1), 0)
            elements[mesh.cell_count :] |= spanned & (ranks == ranks.max())
            vertices[np.setdiff1d(numbers, rows[spanned])] = 1
        else:
            elements[mesh.first_of(kind) + numbers] = 1


def flag_walls(model: GeometryModel, tags: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
    """A flag for each element of the input and for each vertex, on the parts that these tags name."""
    mesh = model.input
    flags = np.zeros(mesh.element_count, np.uint8), np.zeros(mesh.vertex_count, np.uint8)
    finder = PartFinder(mesh.mesh, model.options.materials, "first_layer")
    for tag in tags:
        _flag_walls(mesh, finder, tag, *flags)
    return flags


def rate_for(growth: float, dimension: int) -> float:
    """How fast the size across a layer rises with the distance from its wall."""
    return math.log(growth) / CELL_HEIGHT[dimension]


def wall_size(rate: float, dimension: int) -> float:
    """The size across a layer on its wall, over the height of its first cells."""
    return 1 / CELL_HEIGHT[dimension] - rate / 2


def rate_round_edges(rate: float) -> float:
    return min(max(rate, AROUND_EDGES), 2 * rate)


class WallPart(NamedTuple):
    """Walls, their sharp edges or their corners."""

    walls: Walls
    rank: int
    numbers: np.ndarray  # of its elements, or of its vertices
    ending: float  # how many of the rank above end at each of those, on average


def wall_parts(model: GeometryModel, given: tuple[np.ndarray, np.ndarray]) -> Iterator[WallPart]:
    """Of the walls that `flag_walls` has flagged, the highest rank first."""
    mesh, device = model.input, model.input.device
    flags = [device.clone(device.borrow(table)) for table in given]
    mark_edges(model, *flags)
    counts = [device.fetch(table) for table in flags]
    elements, corners = map(np.flatnonzero, counts)
    rows = device.fetch(gather(device, mesh.elements, as_type(device, elements, np.int32)))
    ranks = (rows != ABSENT).sum(axis=1) - 1
    for rank in range(ranks.max(initial=0), -1, -1):
        if len(chosen := elements[ranks == rank] if rank else corners):
            walls = walls_of(model, chosen) if rank else walls_at(model, chosen)
            yield WallPart(walls, int(rank), chosen, float(counts[0 if rank else 1][chosen].mean()))


def _layers_of(
    model: GeometryModel, tags: list[Any], height: float, growth: float
) -> Iterator[tuple[Layer, np.ndarray]]:
    """On the walls, round their sharp edges and round their corners; each with the numbers of those."""
    rate = rate_for(growth, model.input.dimension)
    first = height * wall_size(rate, model.input.dimension)
    for k, part in enumerate(wall_parts(model, flag_walls(model, tags))):
        own, beside = (rate_round_edges(rate), part.ending / rate) if k else (rate, 0.0)
        yield Layer(part.walls, first, own, part.rank, beside), part.numbers


@kernel
def _find_feet(i: int, points: Table, walls: Walls, feet: Table, elements: Table, near: Table) -> None:
    foot = foot_on(walls, points[i])
    feet[i], elements[i] = foot.frame.point, walls.search.elements[foot.place]
    near[i] = fading(foot.corners, foot.distance) > 0.0 and foot.frame.beyond == 0.0


@kernel
def _shift(i: int, vertices: Table, feet: Table, true: Table, points: Table) -> None:
    points[vertices[i]] = add(points[vertices[i]], sub(feet[i], true[i]))


class Layers:
    """`replacing` says that the metric which they are laid over has the mesh's own old layers."""

    def __init__(
        self, model: GeometryModel, heights: Mapping[Any, float], growth: float, replacing: bool
    ) -> None:
        self._model, self._device, self._replacing = model, model.input.device, replacing
        self.each, least_height = list[Layer](), THINNEST * np.abs(model.input.box).max()
        self._elements = list[np.ndarray]()  # of the input, under each
        for height in sorted(set(map(float, heights.values()))):
            if height < least_height:
                raise PlanishError(
                    f"first_layer: {height:g} is too thin for the digits of these coordinates, which "
                    f"allow {least_height:.1e}; check its unit, or move the mesh to the origin"
                )
            tags = [tag for tag, own in heights.items() if float(own) == height]
            for layer, elements in _layers_of(model, tags, height, growth):
                self.each.append(layer)
                self._elements.append(elements)

    def clear(self, points: Array, rows: Array) -> None:
        """Take the old layers out of the rows, where the new ones are to be."""
        for layer in self.each if self._replacing else ():
            if layer.rank == self._model.input.dimension - 1:
                self._device.run(_clear, len(rows), points, layer, rows)

    def impose(self, points: Array, rows: Array) -> None:
        for layer, elements in zip(self.each, self._elements, strict=True):
            places = self._over_model(points[: len(rows)], layer, elements)
            self._device.run(_impose, len(rows), places, layer, rows)

    def _over_model(self, points: Array, layer: Layer, elements: np.ndarray) -> Array:
        """The points, moved by as much as the model is off the caller's `projection` under each."""
        model, device, count = self._model, self._device, len(points)
        if not (model.projection and model.patches and layer.rank):
            return points
        feet, shifted = device.empty(points.shape, np.float64), device.clone(points)
        under, near = device.empty(count, np.int32), device.empty(count, np.uint8)
        device.run(_find_feet, count, points, layer.walls, feet, under, near)
        if len(chosen := select(device, near)):
            feet, where = gather(device, feet, chosen), None
            if asks_where(model.projection):
                own = elements[device.fetch(gather(device, under, chosen))]
                where = locate_on(model.input, model.options.materials, own)
            true = true_points(model.input, model.projection, feet, where)
            device.run(_shift, len(chosen), chosen, feet, true, shifted)
        return shifted
