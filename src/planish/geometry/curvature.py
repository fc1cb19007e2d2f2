"""The sizes that each patch allows, if edges are to stay within the tolerance and the turn."""

import math
from typing import NamedTuple

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add, dot, pick, scale, sub
from planish.geometry.projection import Geometry
from planish.geometry.recovery.features import WITHOUT_AREA
from planish.numerics.frames import duals
from planish.numerics.spectral import eigen
from planish.numerics.tensors import add_outer, diagonal
from planish.numerics.vectors import distance, norm, perpendicular, unit

FACET_SAG = 4 / 3  # how far the middle of a regular triangle is from a sphere, beside that of its edges
LONGEST_EDGE = 1.45  # that adaptation leaves
# Edges may be this much longer than a patch, by the turn and, if the patch is within it, by the tolerance.
# With less, each of a series of jobs would refine the lumps and kinks that the last one has found.
OWN_TURN, OWN_SAG = 2.5, 1.9
MOST_OVER_EDGES = 2.0  # a sliver's edges say little of the curvature across it


class CurvatureMetric(NamedTuple):
    """One row for each patch."""

    tensors: Table  # a metric, which may be singular
    finest: Table  # its greatest eigenvalue
    curvatures: Table  # the curvature tensor, with its eigenvalues made positive


@device_function
def _side(net: Row, side: int) -> tuple[Row, Row]:
    """An edge of a patch, and the second derivative of its curve in the middle."""
    start, stop = pick(net, side), pick(net, (side + 1) % 3)
    controls = add(pick(net, 3 + 2 * side), pick(net, 4 + 2 * side))
    return sub(stop, start), scale(sub(add(start, stop), controls), 3.0)


@device_function
def greatest_sag(net: Row) -> float:
    return max(norm(_side(net, 0)[1]), norm(_side(net, 1)[1]), norm(_side(net, 2)[1])) / 8.0


@device_function
def _curvature(net: Row, rank: int) -> tuple[Row, float]:
    """The tensor that gives each edge its curvature, and the greatest of those."""
    (a, bend_a), (b, bend_b), (c, bend_c) = _side(net, 0), _side(net, 1), _side(net, 2)
    if rank == 1:
        curvature = norm(bend_a) / dot(a, a)
        return add_outer(diagonal(a, 0.0), unit(a), curvature), curvature
    normal = unit(perpendicular(a, b))
    qa, qb, qc = dot(bend_a, normal), dot(bend_b, normal), dot(bend_c, normal)
    second, third = duals((a, scale(c, -1.0)))
    tensor = add_outer(diagonal(a, 0.0), add(second, third), 0.5 * (qa + qc - qb))
    tensor = add_outer(add_outer(tensor, second, 0.5 * (qa + qb - qc)), third, 0.5 * (qb + qc - qa))
    return tensor, max(abs(qa) / dot(a, a), abs(qb) / dot(b, b), abs(qc) / dot(c, c))


@device_function
def _turn(net: Row) -> float:
    """The greatest angle between the normals at two corners."""
    a = unit(perpendicular(sub(net[3], net[0]), sub(net[8], net[0])))
    b = unit(perpendicular(sub(net[5], net[1]), sub(net[4], net[1])))
    c = unit(perpendicular(sub(net[7], net[2]), sub(net[6], net[2])))
    return max(distance(a, b), distance(b, c), distance(c, a))


@device_function
def _has_area(net: Row) -> bool:
    a, b = sub(net[1], net[0]), sub(net[2], net[0])
    return norm(perpendicular(a, b)) > WITHOUT_AREA * max(dot(a, a), dot(b, b))


@kernel
def find_curvature_metric(patch: int, geometry: Geometry, result: CurvatureMetric) -> None:
    net, rank = geometry.control_points[patch], geometry.ranks[patch]
    needed, bending, greatest = diagonal(net[0], 0.0), diagonal(net[0], 0.0), 0.0
    if rank:
        tensor, most = _curvature(net, rank)
        (values, axes), turn = eigen(tensor), _turn(net) if rank == 2 else 0.0
        tolerance = geometry.tolerances[patch] / (FACET_SAG if rank == 2 else 1.0)
        resolved = greatest_sag(net) <= tolerance
        for k in range(len(values)):
            axis = pick(axes, k)
            a, b = dot(sub(net[1], net[0]), axis), dot(sub(net[2], net[0]), axis)
            extent = max(abs(a), abs(b), abs(a - b), 1e-100)
            curvature = min(abs(pick(values, k)), MOST_OVER_EDGES * max(most, turn / extent))
            if curvature > 0.0:
                by_turn = max(8.0 * geometry.turn / curvature, OWN_TURN * extent)
                by_sag = max(math.sqrt(8.0 * tolerance / curvature), OWN_SAG * extent * resolved)
                isotropic = (LONGEST_EDGE / min(by_sag, by_turn)) ** 2
                needed, greatest = add_outer(needed, axis, isotropic), max(greatest, isotropic)
                bending = add_outer(bending, axis, curvature)
    if rank == 2 and not _has_area(geometry.control_points[patch]):
        needed, bending, greatest = diagonal(net[0], 0.0), diagonal(net[0], 0.0), 0.0
    result.tensors[patch], result.finest[patch], result.curvatures[patch] = needed, greatest, bending
