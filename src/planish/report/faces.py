"""The finite-volume measures of a facet, as OpenFOAM's checkMesh defines them. A cell gets its worst facet's.

Each cell's centre is taken as a height above the facet and an offset along it. On a surface, that unfolds
the two triangles of an edge into one plane.
"""

import math
from typing import NamedTuple

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add_scaled, dot, entry, scale, sub, take, widen
from planish.numerics.simplex import total
from planish.numerics.skewness import face_skewness
from planish.numerics.vectors import cross, norm, unit
from planish.report.measures import DEGREES, ENDLESS
from planish.topology.elements import ABSENT, corner_of, element_of, member_of, others


class FaceMeasures(NamedTuple):
    non_orthogonality: Table
    skewness: Table
    size_jump: Table


@device_function
def _span(corners: Row) -> Row:
    """A vector as long as the facet is large: along an edge, or normal to a triangle."""
    if len(corners) == 2:
        return sub(corners[1], corners[0])
    return scale(cross(sub(corners[1], corners[0]), sub(corners[2], corners[0])), 0.5)


@device_function
def _along(corners: Row, direction: Row, vector: Row) -> Row:
    """The part of a vector that lies in the facet."""
    part = scale(direction, dot(direction, vector))
    return part if len(corners) == 2 else sub(vector, part)


@device_function
def _facet(points: Table, elements: Table, sizes: Table, member: int, facing: int) -> Row:
    """The cosine of the non-orthogonality, with its sign but squared; the skewness; and the size jump."""
    corners = take(points, others(elements, member))
    dimension, span = len(corners), _span(corners)
    centre, direction = scale(total(corners), 1.0 / dimension), unit(span)
    own, theirs = sizes[element_of(member)], sizes[element_of(facing)]
    apex = points[entry(elements, element_of(member), corner_of(member))]
    far_apex = points[entry(elements, element_of(facing), corner_of(facing))]
    offset = _along(corners, direction, scale(sub(apex, centre), 1.0 / (dimension + 1)))
    slip = _along(corners, direction, scale(sub(far_apex, apex), 1.0 / (dimension + 1)))
    height = (own + theirs) * dimension / ((dimension + 1) * norm(span))
    if not 0.0 < abs(height) < ENDLESS:
        return 0.0, ENDLESS, ENDLESS
    square = height * height + dot(slip, slip)
    skewness = face_skewness(
        corners, centre, add_scaled(offset, slip, own / (own + theirs)), math.sqrt(square)
    )
    jump = max(own, theirs) / min(own, theirs) if min(own, theirs) > 0.0 else ENDLESS
    return height * abs(height) / square, skewness, jump


@kernel
def measure_faces(
    cell: int, points: Table, elements: Table, opposite: Table, sizes: Table, results: FaceMeasures
) -> None:
    least, skewness, jump = 1.0, 0.0, 1.0
    for member in range(member_of(cell, 0), member_of(cell, len(elements[0]))):
        facing = widen(opposite[member])
        # Beyond the boundary lies the cell's mirror image.
        facet = _facet(points, elements, sizes, member, member if facing == ABSENT else facing)
        skewness = max(skewness, facet[1])
        if facing != ABSENT:
            least, jump = min(least, facet[0]), max(jump, facet[2])
    results.non_orthogonality[cell] = DEGREES * math.acos(math.copysign(math.sqrt(abs(least)), least))
    results.skewness[cell], results.size_jump[cell] = skewness, jump
