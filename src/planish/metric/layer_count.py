"""How many cells boundary layers add, from a column over each element of their walls."""

import math

import numpy as np

from planish.compute import Table, device_function, kernel, reduce
from planish.compute.primitives import Row, add_scaled, dot, pick, scale, sub, take, widen
from planish.geometry.distance import POINT, Foot, foot_on, middle_of
from planish.geometry.model import GeometryModel
from planish.geometry.wall_edges import filled_angle
from planish.memory import Array
from planish.metric.boundary_layer import Layer, Layers, across_wall
from planish.metric.corrections.turning import CAPPED_CELLS, SHEAR, together
from planish.metric.prediction import MEAN_CELL
from planish.numerics.ellipsoids import intersection
from planish.numerics.simplex import blend, cell_density, spokes_of
from planish.numerics.spectral import eigen, exponential, logarithm
from planish.numerics.tensors import as_metric, diagonal, trace
from planish.numerics.vectors import norm, perpendicular, unit
from planish.topology.adjacency import corner_off
from planish.topology.elements import holds_all, is_cell
from planish.topology.location import Background, first_cell
from planish.topology.stars import count_at, row_at, smallest_star

DEPTH_STEP = 0.25  # of the distance from the wall
MET, REACH_STEP = 0.8, 1.5  # a column has met another once a wall is nearer than this share of its depth
JUNCTION_CELLS = 1.25, 1.7  # in 2D and 3D, where the thin direction jumps, over what the metric implies
NARROWEST = 0.1  # of a column on a hollow wall


@device_function
def _girth(dimension: int, rank: int, corners: Row, depth: float, angle: float, more: float) -> float:
    """The size of the set of points at this distance from a wall's element, within an angle round it."""
    first, second = sub(corners[1], corners[0]), sub(corners[2], corners[0])
    own = 1.0 if rank == 0 else norm(first) if rank == 1 else 0.5 * norm(perpendicular(first, second))
    around = dimension - 1 - rank
    return own * (1.0 if around == 0 else (angle * depth + more) * depth ** (around - 1))


@device_function
def _curvature_of(curvatures: Table, patch: int, like: Row) -> Row:
    if curvatures is None:
        return diagonal(like, 0.0)
    return diagonal(like, 0.0) if patch == POINT else curvatures[patch]


@device_function
def _inward(mesh: Background, facet: Row, foot: Foot) -> Row:
    inward = unit(perpendicular(foot.frame.along, foot.frame.across))
    for place in smallest_star(mesh.stars, facet):
        row = widen(row_at(mesh.stars, place))
        if is_cell(row) and holds_all(row, facet):
            apex = mesh.points[pick(row, corner_off(row, facet))]
            inward = scale(inward, math.copysign(1.0, dot(inward, sub(apex, foot.flat))))
    return inward


@device_function
def _reach(layer: Layer, foot: Foot, inward: Row, deepest: float) -> float:
    """About how far a layer on a facet goes before it meets the one from across the domain."""
    depth = layer.first
    while (
        depth < deepest
        and foot_on(layer.walls, add_scaled(foot.frame.point, inward, depth)).distance > MET * depth
    ):
        depth *= REACH_STEP
    return min(depth * MET / math.sqrt(REACH_STEP), deepest)


@kernel
def _measure(
    i: int, mesh: Background, layer: Layer, rows: Table, curvatures: Table, deepest: float, sizes: Table
) -> None:
    """What the layer adds over one element, to the size of the domain in the metric."""
    foot, vertices = middle_of(layer.walls, i), widen(layer.walls.search.rows[i])
    a, b, c = take(rows, vertices)
    base = as_metric(
        exponential(blend((logarithm(a[:-1]), logarithm(b[:-1]), logarithm(c[:-1])), (1 / 3, 1 / 3, 1 / 3)))
    )
    across = across_wall(layer.rank, foot, foot.flat)
    bends = _curvature_of(curvatures, foot.frame.patch, foot.flat)
    dimension, sides = len(mesh.stars.elements[0]) - 1, 1
    if layer.rank == dimension - 1:
        sides = count_at(mesh.stars, vertices, dimension + 1)  # two for an interface or a baffle
    angle = filled_angle(mesh, vertices[0], vertices[1]) if layer.rank < dimension - 1 else 0.0
    convexity, ending = trace(bends), layer.beside * pick(JUNCTION_CELLS, dimension - 2)
    if layer.rank == len(foot.flat) - 1:
        inward = _inward(mesh, vertices, foot)
        deepest = _reach(layer, foot, inward, deepest)
        convexity *= (sides == 1) * math.copysign(1.0, dot(inward, sub(foot.frame.point, foot.flat)))
    bends = scale(bends, together(eigen(bends)[0]))
    spokes = spokes_of(take(mesh.points, mesh.stars.elements[first_cell(mesh.stars, vertices[0], 0)]))
    low, total, added = 0.0, 0.0, 1.0
    while low < deepest and added > 0.0:
        step = DEPTH_STEP * (low + layer.first / layer.rate)
        depth = low + 0.5 * step
        size = layer.first + layer.rate * depth
        widening = max(1.0 + convexity * depth, NARROWEST)
        cap = scale(bends, 1.0 / (SHEAR * size * widening))
        layered = as_metric(intersection(base[:-1], add_scaled(cap, across, size**-2.0)))
        added = cell_density(spokes, layered) - cell_density(spokes, base)
        # Round an edge, the layers of the walls that end there are cut as finely across as the edge asks.
        beside = ending * (size * math.log(size / layer.first) - size + layer.first)
        girth = _girth(dimension, layer.rank, foot.corners, depth, angle, beside) * widening
        total, low = total + added * step * girth, low + step
    sizes[i] = total * sides


def layer_cells(model: GeometryModel, layers: Layers, rows: Array) -> float:
    """Beyond those that these rows at the input's vertices ask for."""
    mesh, device, total = model.input, model.input.device, 0.0
    curvatures = model.curvature_metric.curvatures if model.patches else None
    deepest = math.dist(*mesh.box) / 2
    for layer in layers.each:
        sizes = device.empty(len(layer.walls.search.rows), np.float64)
        device.run(_measure, len(sizes), mesh.background, layer, rows, curvatures, deepest, sizes)
        total += float(reduce(device, sizes, "sum"))
    return CAPPED_CELLS[mesh.dimension] * total / MEAN_CELL[mesh.dimension + 1]
