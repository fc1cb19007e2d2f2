"""Find the boundary layers that a mesh has, and the height of their first cells.

A mesh that is adapted round after round passes through files that can say nothing of its layer, so each round
must find the height again. First cells scatter about the height that they were made for, and whatever bias
their mean has would add up. So heights are rounded to the rungs of a ladder, which are further apart than
that bias: once for each wall, and in factors of two where a wall's own heights vary.
"""

import math
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from planish.compute import Table, kernel
from planish.compute.primitives import dot, pick, sub, take, widen
from planish.compute.rows import as_type
from planish.domain.input import InputMesh
from planish.geometry.distance import span_of
from planish.metric.inputs import Field
from planish.metric.multiscale.bodies import points_at, wall_numbers
from planish.metric.multiscale.steps import steps_at
from planish.numerics.vectors import distance, norm, perpendicular, unit
from planish.topology.adjacency import corner_off
from planish.topology.elements import ABSENT, holds_all, is_cell, rank_of
from planish.topology.facet_tree import as_triangle
from planish.topology.location import Background
from planish.topology.stars import row_at, smallest_star

STRETCHED = 8.0  # the width of a facet over the height of its cell, which slivers seldom reach side by side
STRETCHED_IF_LEVEL = 4.0  # on a wall of one height; a curved one gets shorter facets than it was given
THIN = 1 / 300  # of the extent of such facets; higher cells follow the field like any others
LEAST_SHARE = 0.2  # of a wall; stretched cells on less of it are taken for chance
WHOLE_SHARE = 0.8  # beyond it the rest has a layer too, whose facets are short, as at a shock or a corner
USUAL = 0.05, 0.85  # the quantiles of a wall's heights beyond which they are flaws, which must not spread
SWEEPS = 8  # of averaging along a wall, which leave the scatter of single cells well within a factor of two
FEWEST = 16  # facets whose median is sure to find its rung; a smaller wall takes that of all the walls
DOUBLING = math.log(2)
A_RUNG = 0.95  # times any power of ten: just below the heights that are usually chosen
ALIKE = 1.6  # cells with one apex whose heights differ by more are on two walls that meet
UPRIGHT = 0.5  # how far, in heights, a cell's last vertex may be from standing over another, in a column
EXTRUDED = 0.9  # the share of such cells in a layer that has been extruded, and whose height is thus exact
LEVEL = 0.03  # half of a level row is so near to its median; of a row that follows a field, a quarter
# By `FirstRow`, the quantile that tells the height. Levelling leaves some cells too low but few too high, and
# hardly any part of an extruded wall is to get higher cells than it has.
TYPICAL = 0.5, 0.75, 0.05
# Likewise, the logarithm of the ladder's steps; the median of a scattered row has been seen off by 12%.
RUNGS = math.log(10) / 7, math.log(10) / 14, math.log(10) / 14
SNUG = RUNGS[0] / 2, 0.07, 0.02  # a height is rounded down, as y+ must not rise, unless a rung is this near
# Where wall friction peaks, as at a leading edge, shorter facets find it higher than the given ones did. So
# that y+ does not rise there, heights fall to this share as a field's slope goes to these times the median.
RELIEF, PEAK = 0.82, (1.5, 2.5)


class FirstRow(IntEnum):
    """The later ones are the surer sign of a design, and tell its height more exactly."""

    SCATTERED = 0
    LEVEL = 1  # as `adapt` leaves a layer that has one height
    EXTRUDED = 2


class FirstHeights(NamedTuple):
    """For each element of the input."""

    heights: np.ndarray  # of the layer on it, or 0
    rows: np.ndarray  # that layer's `FirstRow`


class Facets(NamedTuple):
    """Of the input. A height is infinite where the cell's last vertex is on the boundary too."""

    numbers: np.ndarray  # among the elements
    vertices: np.ndarray
    heights: np.ndarray
    widths: np.ndarray
    upright: np.ndarray  # whether that vertex stands over one of the facet's


@kernel
def _measure(i: int, mesh: Background, first: int, on_boundary: Table, found: Table) -> None:
    """Of a facet's lowest cell, the height and the shortest edge to its apex; its width; and that apex."""
    row, height, shortest, top = widen(mesh.stars.elements[first + i]), math.inf, math.inf, ABSENT
    vertices = as_triangle(row)
    a, b, c = corners = take(mesh.points, vertices)
    normal = perpendicular(sub(b, a), sub(c, a))
    for place in smallest_star(mesh.stars, vertices) if rank_of(row) == len(a) - 1 else range(0):
        cell = widen(row_at(mesh.stars, place))
        if is_cell(cell) and holds_all(cell, vertices):
            last = pick(cell, corner_off(cell, vertices))
            apex = mesh.points[last]
            own = abs(dot(sub(apex, a), unit(normal)))
            if own < height and not on_boundary[last]:
                height, top = own, last
                shortest = min(distance(apex, a), distance(apex, b), distance(apex, c))
    width = norm(normal)
    found[i] = (
        height,
        shortest,
        width if len(a) == 2 or width == 0.0 else width / span_of(corners),
        float(top),
    )


def _facets_of(mesh: InputMesh) -> Facets:
    device, first = mesh.device, mesh.cell_count
    found = device.empty((mesh.facets_end - first, 4), np.float64)
    device.run(_measure, len(found), mesh.background, first, mesh.facets_at(), found)
    measures = device.fetch(found)
    kept = np.flatnonzero((measures[:, :3] > 0.0).all(axis=1))
    heights, shortest, widths, tops = measures[kept].T
    # On a curved wall, cells that share an apex differ in height. The highest is the one that was levelled.
    apexes, shared = np.unique(tops, return_inverse=True)
    highest = np.zeros(len(apexes))
    np.maximum.at(highest, shared, heights)
    heights = np.where(highest[shared] < ALIKE * heights, highest[shared], heights)
    vertices = device.fetch(mesh.elements[first : mesh.facets_end])[kept, : mesh.dimension]
    return Facets(kept + first, vertices, heights, widths, shortest < math.hypot(1.0, UPRIGHT) * heights)


def _averaged(values: np.ndarray, vertices: np.ndarray, walls: np.ndarray) -> np.ndarray:
    """Over neighbouring facets of one wall. Infinite values are passed over, unless all near are such."""
    keys = walls[:, None] * (int(vertices.max()) + 1) + vertices
    nodes = np.unique(keys, return_inverse=True)[1].reshape(vertices.shape)
    counts, known = np.bincount(nodes.ravel()), np.isfinite(values)

    def spread(each: np.ndarray) -> np.ndarray:
        for _ in range(SWEEPS):
            at_nodes = np.bincount(nodes.ravel(), np.repeat(each, vertices.shape[1])) / counts
            each = at_nodes[nodes].mean(axis=1)
        return each

    weights = spread(known * 1.0)
    sums = spread(np.where(known, values, 0.0))
    return np.divide(sums, weights, out=np.full(len(sums), math.inf), where=weights > 0.0)


def _quantiles(values: np.ndarray, walls: np.ndarray, weights: np.ndarray, share: float = 0.5) -> np.ndarray:
    """For each facet, of the weighted values of its wall; or of all, if few of those have a weight."""
    chosen = np.flatnonzero(weights)
    order = chosen[np.lexsort((values[chosen], walls[chosen]))]
    totals = np.bincount(walls, weights)
    places = np.searchsorted(np.cumsum(weights[order]), np.cumsum(totals) - (1.0 - share) * totals)
    of_all = np.quantile(values[chosen], share, weights=weights[chosen], method="inverted_cdf")
    own = values[order[np.minimum(places, len(order) - 1)]]
    return np.where(np.bincount(walls, weights > 0.0) >= FEWEST, own, of_all)[walls]


def _stretched(mesh: InputMesh, facets: Facets, walls: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Which facets are among thin, stretched cells, given the mean logarithms of their heights."""
    heights = np.log(facets.heights)
    of_wall = partial(_quantiles, walls=walls, weights=facets.widths * np.isfinite(heights))
    least = np.where(of_wall(np.abs(heights - of_wall(heights))) < LEVEL, STRETCHED_IF_LEVEL, STRETCHED)
    found = _averaged(np.log(facets.widths), facets.vertices, walls) - means > np.log(least)
    if found.any():
        corners = points_at(mesh, facets.vertices[found].ravel())
        found &= means < math.log(THIN * math.hypot(*np.ptp(corners, axis=0)))
    return found


def _layered(mesh: InputMesh, facets: Facets, walls: np.ndarray, means: np.ndarray) -> np.ndarray:
    stretched, sizes = _stretched(mesh, facets, walls, means), facets.widths ** (mesh.dimension - 1)
    shares = (np.bincount(walls, sizes * stretched) / np.bincount(walls, sizes))[walls]
    return (shares >= WHOLE_SHARE) | (stretched & (shares >= LEAST_SHARE))


def _surveyed(mesh: InputMesh) -> tuple[Facets, np.ndarray, np.ndarray] | None:
    """The facets, their walls and the mean logarithms of their heights; unless none is stretched."""
    facets = _facets_of(mesh)
    if not (facets.widths > STRETCHED_IF_LEVEL * facets.heights).any():
        return None
    walls = np.unique(wall_numbers(mesh)[facets.numbers - mesh.cell_count], return_inverse=True)[1]
    return facets, walls, _averaged(np.log(facets.heights), facets.vertices, walls)


def may_have_layer(mesh: InputMesh) -> bool:
    found = _surveyed(mesh)
    return found is not None and bool(_stretched(mesh, *found).any())


def _rounded(heights: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Of logarithms."""
    rung, origin = np.take(RUNGS, row), math.log(A_RUNG)
    return np.floor((heights + np.take(SNUG, row) - origin) / rung) * rung + origin


def _relief(mesh: InputMesh, facets: Facets, walls: np.ndarray, weights: np.ndarray, field: Field) -> Any:
    """The logarithm of a factor on the heights, which is below 1 where the field is steepest on its wall."""
    corners = as_type(mesh.device, facets.vertices.ravel(), np.int32)
    steps = steps_at(mesh, corners, field.columns, field.on_cells).reshape(facets.vertices.shape)
    slopes = _averaged(steps.mean(axis=1) / facets.heights, facets.vertices, walls)
    usual = _quantiles(slopes, walls, weights)
    ratios = np.divide(slopes, usual, out=np.ones(len(slopes)), where=usual > 0.0)
    return np.interp(ratios, PEAK, (0.0, math.log(RELIEF)))


def first_heights(mesh: InputMesh, fields: list[Field]) -> FirstHeights | None:
    if not (found := _surveyed(mesh)):
        return None
    (facets, walls, means), layered = found, _layered(mesh, *found)
    heights = np.log(facets.heights)
    if not (measured := layered & np.isfinite(heights)).any():
        return None
    # By their width, so that the many facets in the fan of a corner do not decide.
    of_wall = partial(_quantiles, walls=walls, weights=(weights := facets.widths * measured))
    usual = np.clip(means, *(of_wall(means, share=share) for share in USUAL))
    doublings = np.round((usual - of_wall(heights)) / DOUBLING) * DOUBLING
    typical = [of_wall(heights - doublings, share=share) for share in TYPICAL]
    level = of_wall(np.abs(heights - doublings - typical[FirstRow.SCATTERED])) < LEVEL
    extruded = of_wall(facets.upright * 1.0, share=1.0 - EXTRUDED) > 0.0
    row = np.select([extruded, level], [FirstRow.EXTRUDED, FirstRow.LEVEL], FirstRow.SCATTERED)
    rungs = _rounded(np.choose(row, typical), row)
    fitting = np.floor((usual - rungs + SNUG[FirstRow.EXTRUDED]) / DOUBLING) * DOUBLING
    doublings = np.where(extruded, fitting, doublings)
    relief = np.min([_relief(mesh, facets, walls, weights, field) for field in fields], axis=0)
    result, rows = np.zeros(mesh.element_count), np.zeros(mesh.element_count, np.uint8)
    result[facets.numbers[layered]] = np.exp(rungs + doublings + relief)[layered]
    rows[facets.numbers] = row
    return FirstHeights(result, rows)
